"""Shows how Howdah's cost grows: each work at a usual size, and at ten times that."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clients import GENERATOR, STOCK, Round, drive
from report import number, table
from systems import DEFAULTS, FLUSH, settle, started


class Case(NamedTuple):
    what: str
    flag: str
    usual: int
    setup: str
    """Works that come first, and are not shown."""
    works: str
    flags: str = ""
    client: str = GENERATOR


CASES = (
    Case("Files", "--files", 100_000, "", "create"),
    Case("Files", "--files", 5_000, "small-files", "locate"),
    Case("Entries in one directory", "--files", 100_000, "", "create rename delete", "--entries 1000000 --shuffled"),
    Case("Connections", "--clients", 100, "small-files", "stat", "--files 1000"),
    Case("Connections", "--clients", 100, "load", "ycsb-b"),
    Case("Rows", "--rows", 100_000, "", "load ycsb-b"),
    Case("Rows, 12 s after their load", "--rows", 100_000, f"load{' ycsb-b' * 4}", "ycsb-b"),
    Case("Regions", "--regions", 50, "load", "ycsb-a"),
    Case("Open scanners", "--scanners", 1_000, "load", "ycsb-a"),
    Case("Tables", "--tables", 200, "", "create-tables", "--regions 1", STOCK),
    Case("Thousands of regions", "--tables", 10, "", "create-tables touch-regions", "--regions 1000", STOCK),
    Case(
        "Family deletes of a row",
        "--deletes",
        900,
        "create-tables",
        "family-deletes get-deleted",
        "--tables 1 --regions 1",
        STOCK,
    ),
)


def rows_of(case: Case, data: Path | None, scale: float) -> Iterator[list[str]]:
    works, usual, runs = f"{case.setup} {case.works}", math.ceil(case.usual * scale), []
    has_tables = works.split()[0] in ("load", "create-tables")
    for size in (usual, 10 * usual):
        settle()
        with started(FLUSH, data, regionservers=int(has_tables), tuning=DEFAULTS) as cluster:
            flags = f"{case.flag} {size} {case.flags} --seconds {max(0.1, 3 * scale)}"
            runs.append(drive(cluster, case.client, [Round(works, flags)]))
    for work in case.works.split():
        small, large = (run[work] for run in runs)
        pairs = zip(*((it.rate, it.p99_ms, it.peak_mib, it.cpu_micros) for it in (small, large)), strict=True)
        cells = (" → ".join(map(number, pair)) for pair in pairs)
        yield [f"{case.what}: {usual:,}", work, *cells, f"{large.cpu_micros / small.cpu_micros:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run growth", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size and time (default: 1)")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose name starts so")
    parser.add_argument("--data", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    options = parser.parse_args()
    cases = (case for case in CASES if case.what.startswith(options.only))
    rows = [row for case in cases for row in rows_of(case, options.data, options.scale)]
    heading = ["Ten times the", "Work", "Rate", "p99, ms", "Peak memory, MiB", "Server CPU, µs", "Times the CPU"]
    print(table(heading, rows, 2), end="")


if __name__ == "__main__":
    main()
