"""Shows a NameNode under 1,000 simulated DataNodes: what batched incremental reports save, and a storm of full ones."""

import argparse
import math
import tempfile
from pathlib import Path

from costs import Meter
from namenodes import filled, fleet, namenode
from report import number, table
from systems import APACHE, FLUSH, settle

INTERVALS_MILLIS = (0, 100, 300, 1000)
FEW_DATANODES = 10
FILES_A_SECOND = 2000
WRITING_SECONDS = 10
STORM_SECONDS = 5


def intervals(data: Path | None, datanodes: int, files: int) -> str:
    rows = []
    for nodes, interval in ((min(FEW_DATANODES, datanodes), 0), *((datanodes, it) for it in INTERVALS_MILLIS)):
        with tempfile.TemporaryDirectory(prefix="bench-", dir=data) as home, namenode(FLUSH, Path(home)) as cluster:
            with Meter([cluster.processes["namenode"].pid]) as meter:
                work = f"write --interval-millis {interval} --rate {FILES_A_SECOND}"
                run = fleet(cluster, nodes, files, work)["write"]
            cpu_seconds, _ = meter.spent(run["began_millis"] / 1000, run["ended_millis"] / 1000)
        costs = (run["incremental_reports"] / files, 1e6 * cpu_seconds / files)
        latencies = (run["p50_micros"] / 1000, run["p99_micros"] / 1000)
        rows.append([f"{nodes:,}", f"{interval:,}", *map(number, (*costs, *latencies))])
    heading = [
        "DataNodes",
        "Interval, ms",
        "Reports a file",
        "NameNode CPU a file, µs",
        "`complete` p50, ms",
        "p99, ms",
    ]
    return table(heading, rows, 0)


def storms(data: Path | None, datanodes: int, files: int, millis: int) -> str:
    rows = []
    for system, name in ((APACHE, "Apache"), (FLUSH, "Howdah")):
        with filled(system, data, files) as home, namenode(system, home) as cluster:
            runs = fleet(cluster, datanodes, files, f"report --storm-millis {millis}")
        for weather in ("calm", "storm"):
            run = runs[weather]
            replicas = run["full_reports"] * 3 * files / datanodes * 1000 / (run["ended_millis"] - run["began_millis"])
            latencies = (number(run[f"{which}_micros"] / 1000) for which in ("p50", "p99", "most"))
            rows.append([f"{name}, {weather}", number(replicas or None), *latencies])
    return table(["", "Replicas reported a second", "Lookup p50, ms", "p99, ms", "Longest, ms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run datanodes", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size and time (default: 1)")
    parser.add_argument("--data", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    options = parser.parse_args()

    def scaled(size: int) -> int:
        return max(3, math.ceil(size * options.scale))

    settle()
    print(intervals(options.data, scaled(1000), scaled(FILES_A_SECOND * WRITING_SECONDS)))
    print(storms(options.data, scaled(1000), scaled(1_000_000), scaled(1000 * STORM_SECONDS)), end="")


if __name__ == "__main__":
    main()
