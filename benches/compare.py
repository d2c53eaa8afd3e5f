"""Starts Howdah and Apache in turn, gives each the same work from the stock Java clients, and prints a table.

Every run has a new cluster of one DataNode and one RegionServer, and does all the work twice: once to warm up the
client's and the servers' JVMs, once to measure. `howdah.durability=flush` promises what Apache does by default.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import jvm
from harness.apache import Apache
from harness.cluster import Cluster, Howdah

Figures = dict[str, float]

BASELINE, CONTENDER = "Apache", "Howdah, `flush`"
SYSTEMS: dict[str, Callable[[Path], Cluster]] = {
    BASELINE: Apache,
    CONTENDER: lambda home: Howdah(home, settings={"howdah.durability": "flush"}),
    "Howdah, `fsync`": lambda home: Howdah(home, settings={"howdah.durability": "fsync"}),
}
# All but the first are rates, under the names that Workloads.java prints.
ROWS = {
    "ready": "Launch to ready, ms",
    "write": "Streaming write, MiB/s",
    "read": "Streaming read, MiB/s",
    "create": "4 KiB files written and closed, 16 writers, files/s",
    "put": "Batched put of 1,000-byte rows, 4 writers, rows/s",
    "scan": "Scan, rows/s",
}


def measure(system: str, client: jvm.Programs, scale: float, parent: Path | None) -> Figures:
    with tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as home:
        # No run pays for writing back what the one before it left in the page cache.
        os.sync()
        launched = time.monotonic()
        with SYSTEMS[system](Path(home)) as cluster:
            ready = (time.monotonic() - launched) * 1000
            output = client.run("Workloads", cluster.hdfs, cluster.zookeeper, scale, timeout=600 * max(1, scale))
    return {"ready": ready} | {name: float(rate) for name, rate in map(str.split, output.splitlines())}


def table(runs: dict[str, list[Figures]]) -> str:
    lines = [["Median (range)", *runs, "`flush` against Apache"], ["---", *["---:"] * (len(runs) + 1)]]
    for name, title in ROWS.items():
        samples = {system: [figures[name] for figures in runs[system]] for system in runs}
        medians = {system: statistics.median(values) for system, values in samples.items()}
        cells = [f"{medians[system]:,.0f} ({min(seen):,.0f} to {max(seen):,.0f})" for system, seen in samples.items()]
        ratio = medians[CONTENDER] / medians[BASELINE]
        lines.append([title, *cells, f"{1 / ratio if name == 'ready' else ratio:,.1f} times as fast"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs of each system (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="1 is 512 MiB, 3 s of small files and 200,000 rows")
    parser.add_argument("--data", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be above 0")

    client = jvm.Programs(Path(__file__).resolve().parent / "java", options=["-Xmx2g"])
    runs: dict[str, list[Figures]] = {system: [] for system in SYSTEMS}
    for run in range(options.runs):
        for system in SYSTEMS:
            figures = measure(system, client, options.scale, options.data)
            runs[system].append(figures)
            print(f"run {run + 1}, {system}:", *(f"{name}={figures[name]:.0f}" for name in ROWS), file=sys.stderr)
    print(table(runs))


if __name__ == "__main__":
    main()
