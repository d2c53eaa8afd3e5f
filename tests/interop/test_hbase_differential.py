"""The same random mutations, gets, scans, filters, flushes and compactions give the same cells as on Apache HBase.

`HOWDAH_SEEDS=7` or `HOWDAH_SEEDS=100-200` plays other rounds. A failure shows the simplest read that still differs, or
the writes to the row that does.
"""

import os

import pytest

from harness import INTEROP
from harness.jvm import Programs
from test_hdfs_clients import outcomes

STEPS = 800


@pytest.mark.slow
def test_random_calls_give_apaches_cells(start_howdah, apache):
    seeds = os.environ.get("HOWDAH_SEEDS", "1-12").split("-")
    rounds = int(seeds[-1]) - int(seeds[0]) + 1
    arguments = (start_howdah().zookeeper, apache.zookeeper, seeds[0], seeds[-1], STEPS)

    report = Programs(INTEROP / "tables").run("CompareTables", *arguments, timeout=120 * rounds)

    print(report)
    assert "DIFFERENT" not in report
    counts = {name: int(count) for name, count in outcomes(report).items()}
    assert counts["rounds that agree"] == rounds
    assert counts["reads with cells"] > rounds * STEPS / 5
    assert min(counts["flushes"], counts["compactions"]) >= rounds
