"""Drives a cluster with `howdah bench` or with the stock Java clients. Both take the same rounds of work."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from costs import Meter
from harness import jvm
from harness.cluster import Cluster, howdah_binary
from harness.secured import User

GENERATOR, STOCK = "howdah bench", "stock"
TIMEOUT = 3600


@dataclass
class Figure:
    """One run of one work."""

    rate: float
    p50_ms: float
    p99_ms: float
    cpu_micros: float
    """Of the servers, for each unit of the rate."""
    peak_mib: float
    ended: float


@dataclass
class Round:
    """Works on one new directory or table. Of a work that comes again, only the last run counts."""

    works: str
    flags: str
    label: str | None = ""
    """Follows the name of each work in the results. None makes the whole round a warm-up."""


@cache
def java() -> jvm.Programs:
    folder = Path(__file__).resolve().parent / "java"
    return jvm.Programs(folder, options=["-Xms1g", "-Xmx2g", "-XX:+UseParallelGC"], pom=folder / "pom.xml")


def words(cluster: Cluster, round: Round) -> list[str]:
    if cluster.regionservers:
        address = f"--hbase {cluster.hbase} -D hbase.zookeeper.quorum={cluster.zookeeper}"
    else:
        address = f"--fs {cluster.hdfs} -D dfs.replication={cluster.datanodes}"
    return f"{address} {round.flags} {round.works}".split()


def drive(cluster: Cluster, client: str, rounds: Sequence[Round], user: User | None = None) -> dict[str, Figure]:
    with Meter(process.pid for process in cluster.processes.values()) as meter:
        if client == STOCK:
            lines = [" ".join(words(cluster, round)) for round in rounds]
            output = user.java(java(), "Bench", *lines) if user else java().run("Bench", *lines, timeout=TIMEOUT)
        else:
            bench = [*(user.line() if user else []), str(howdah_binary()), "bench", "--json"]
            commands = ([*bench, *words(cluster, round)] for round in rounds)
            output = "".join(subprocess.check_output(command, text=True, timeout=TIMEOUT) for command in commands)
    figures: dict[str, Figure] = {}
    labels = [round.label for round in rounds for _ in round.works.split()]
    for label, report in zip(labels, map(json.loads, output.splitlines()), strict=True):
        began = report["began_millis"] / 1000
        ended = began + report["seconds"]
        cpu_seconds, peak = meter.spent(began, ended)
        latencies = report["p50_micros"] / 1000, report["p99_micros"] / 1000
        if label is not None:
            cpu_micros = 1e6 * cpu_seconds / report["count"]
            figures[report["work"] + label] = Figure(report["rate"], *latencies, cpu_micros, peak / 2**20, ended)
    return figures
