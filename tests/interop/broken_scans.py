"""Scans of 2,000 rows with stock clients, each of which meets a fault.

`tests/interop/python -m broken_scans` prints what the application gets from Howdah and from Apache HBase.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import INTEROP
from harness.cluster import Settings
from harness.jvm import Programs
from harness.nodes import Maker, Nodes

CASES = {
    "old-lost": "1.2, two replies in a row lost",
    "old-expiry": "1.2, lease expires",
    "async-cut": "2.6 async, connection cut",
    "page-lost": "2.6 sync, one reply lost, `PageFilter(1000)`",
    "page-expiry": "2.6 sync, lease expires, `PageFilter(1000)`",
    "expiry": "2.6 sync, lease expires, then flush and major compaction",
    "async-expiry": "2.6 async, lease expires, then the same",
    "v3-async-expiry": "3.0, lease expires, then the same",
    "disable": "2.6 sync, table disabled and enabled, then the same",
    "split": "2.6 sync, region splits in the middle, then the same",
    "split-expiry": "2.6 sync, region splits and lease expires, then the same",
    "move": "2.6 sync, region moves, then the same",
    "async-move": "2.6 async, region moves, then the same",
    "kill": "2.6 sync, server killed, then the same",
}
LEASE_MILLIS = 4000
LEASE_SETTING = "hbase.client.scanner.timeout.period"
# Apache then notices an expired lease, and a dead server, within seconds.
APACHE_SETTINGS = {"hbase.server.thread.wakefrequency": 500, "zookeeper.session.timeout": 10_000}
REPLAY_OFF = {"howdah.scanner.replay": "false"}


def old_client() -> Programs:
    """The programs for hbase-shaded-client 1.2."""
    shared = [INTEROP / "java" / name for name in ("LossySockets.java", "ScanTally.java")]
    return Programs(INTEROP / "hbase1", pom=INTEROP / "hbase1/pom.xml", shared=shared)


def new_client() -> Programs:
    """The programs for hbase-client 3."""
    shared = [INTEROP / "java" / f"{name}.java" for name in ("BrokenScans", "LossySockets", "ScanTally", "Tables")]
    return Programs(INTEROP / "hbase3", pom=INTEROP / "hbase3/pom.xml", shared=shared)


@contextmanager
def cluster(home: Path, maker: Maker, settings: Settings | None = None) -> Iterator[Nodes]:
    """Two RegionServers, each in a process of its own."""
    common = {LEASE_SETTING: LEASE_MILLIS, "dfs.replication": 1, **(APACHE_SETTINGS if maker == "apache" else {})}
    with Nodes(home, {**common, **(settings or {})}) as nodes:
        nodes.add("namenode", maker)
        nodes.add("datanode", maker)
        nodes.add_hbase(2, maker)
        yield nodes


def outcomes(zookeeper: str, cases: Sequence[str], kill: Callable[[int], None]) -> dict[str, str]:
    """What the application gets in each case. `kill` ends the RegionServer that has a port."""
    lines = []
    for case in (case for case in cases if case.startswith("old-")):
        lines += old_client().run("OldClient", zookeeper, case, LEASE_MILLIS).splitlines()
    if newest := [case for case in cases if case.startswith("v3-")]:
        lines += new_client().run("BrokenScans", f"zookeeper={zookeeper}", LEASE_MILLIS, *newest).splitlines()
    if others := [case for case in cases if not case.startswith(("old-", "v3-"))]:
        java = Programs(INTEROP / "java")
        with java.start("BrokenScans", f"zookeeper={zookeeper}", LEASE_MILLIS, *others, timeout=900) as program:
            for line in program.stdout or ():
                if line.startswith("server to kill="):
                    kill(int(line.partition("=")[2]))
                    print(file=program.stdin, flush=True)
                else:
                    lines.append(line.rstrip("\n"))
    found = dict(line.split("=", 1) for line in lines)
    return {case: found[case] for case in cases}


def main() -> None:
    systems: dict[str, tuple[Maker, Settings]] = {
        "apache": ("apache", {}),
        "howdah": ("howdah", {}),
        "howdah-without-replay": ("howdah", REPLAY_OFF),
    }
    parser = argparse.ArgumentParser(description="Breaks scans of stock clients, and prints what they return.")
    parser.add_argument("--on", nargs="+", choices=systems, default=["apache", "howdah"])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    # The last case leaves one server.
    cases = [case for case in CASES if case in options.cases]
    columns = []
    for system in options.on:
        with tempfile.TemporaryDirectory(prefix="scans-") as home, cluster(Path(home), *systems[system]) as nodes:
            columns.append(outcomes(nodes.zookeeper, cases, nodes.kill_regionserver))
    print("| Client and event |", " | ".join(options.on), "|")
    print("|---" * (1 + len(columns)) + "|")
    for case in cases:
        print("|", CASES[case], "|", " | ".join(column[case] for column in columns), "|")


if __name__ == "__main__":
    main()
