"""Shows how Howdah's cost grows: each work at a usual size, and at ten times that."""

import argparse
from pathlib import Path

from clients import GENERATOR, Round, drive
from report import number, table
from systems import FLUSH, settle, started

# What grows, its flag and its usual size, the works to run, and other flags. The last work is the one that is shown.
CASES = (
    ("Files", "--files", 100_000, "create", ""),
    ("Files", "--files", 5_000, "small-files locate", ""),
    ("Entries in one directory", "--files", 50_000, "create rename", "--entries 1000000"),
    ("Connections", "--clients", 100, "small-files stat", "--files 1000"),
    ("Connections", "--clients", 100, "load ycsb-b", ""),
    ("Rows", "--rows", 100_000, "load", ""),
    ("Rows", "--rows", 100_000, "load ycsb-b", ""),
    ("Regions", "--regions", 50, "load ycsb-a", ""),
    ("Open scanners", "--scanners", 1_000, "load ycsb-a", ""),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run growth", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    data = parser.parse_args().data
    rows = []
    for what, flag, usual, works, flags in CASES:
        shown, figures = works.split()[-1], []
        for size in (usual, 10 * usual):
            settle()
            with started(FLUSH, data, regionservers=int("load" in works)) as cluster:
                figures.append(drive(cluster, GENERATOR, [Round(works, f"{flag} {size} {flags} --seconds 3")])[shown])
        by_quantity = zip(*((it.rate, it.p99_ms, it.cpu_micros, it.peak_mib) for it in figures), strict=True)
        rows.append([f"{what}: {usual:,}", shown, *(" → ".join(map(number, pair)) for pair in by_quantity)])
    print(table(["Ten times the", "Work", "Rate", "p99, ms", "Server CPU, µs", "Peak memory, MiB"], rows, 2), end="")


if __name__ == "__main__":
    main()
