"""Starts Apache and Howdah in turn, gives each the same work, and writes tables and a chart of the figures."""

import argparse
import json
import sys
from pathlib import Path

import report
from clients import GENERATOR, STOCK
from harness import PROJECT
from results import Results
from scenarios import SAME_WITH_FSYNC, SCENARIOS, Setup
from systems import FSYNC, SYSTEMS, settle


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each scenario on each system (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size and time (default: 1)")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS, help="the last two are Howdah")
    parser.add_argument("--no-stock", action="store_true", help="leave the stock Java clients out")
    parser.add_argument("--data", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    parser.add_argument("--out", type=Path, default=PROJECT / "target/bench", help="(default: target/bench)")
    parser.add_argument("--add", action="store_true", help="keep the runs that are in --out already")
    options = parser.parse_args()
    if options.runs < 0 or options.scale <= 0:
        parser.error("--runs cannot be negative, and --scale must be above 0")

    options.out.mkdir(parents=True, exist_ok=True)
    saved = options.out / "runs.json"
    results = Results(json.loads(saved.read_text()) if options.add and saved.exists() else {})
    for scenario in options.scenarios:
        for run in range(options.runs):
            for system in options.systems:
                if system == FSYNC and scenario in SAME_WITH_FSYNC:
                    continue
                print(f"{scenario}, run {run + 1}, {system}", file=sys.stderr)
                settle()
                clients = [GENERATOR] if options.no_stock or system == FSYNC else [GENERATOR, STOCK]
                figures = SCENARIOS[scenario](Setup(system, options.data, options.scale, clients))
                results.runs.setdefault(system, []).append(figures)
                saved.write_text(json.dumps(results.runs))
    (options.out / "chart.svg").write_text(report.chart(results))
    (options.out / "tables.md").write_text(tables := report.markdown(results))
    print(tables, end="")


if __name__ == "__main__":
    main()
