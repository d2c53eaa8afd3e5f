"""A table far larger than memory loads and scans within the memory budget.

HOWDAH_TEST_MIB and HOWDAH_TEST_VALUE_BYTES give the size of the table and of each value.
"""

import os
import re
from pathlib import Path

import pytest

TABLE_MIB = int(os.environ.get("HOWDAH_TEST_MIB", 5 * 1024))
VALUE_BYTES = int(os.environ.get("HOWDAH_TEST_VALUE_BYTES", 1024))
BUDGET_MIB = 256
LIMIT_MIB = 512


def peak_resident_mib(cluster):
    status = Path(f"/proc/{cluster.processes['howdah'].pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) // 1024


@pytest.mark.slow
def test_a_large_table_loads_recovers_and_scans_in_twice_the_budget(start_howdah, java):
    cluster = start_howdah(settings={"howdah.memory.budget": f"{BUDGET_MIB}m"})
    rows = (TABLE_MIB << 20) // VALUE_BYTES
    peaks = {}

    def run(action, stage):
        printed = java.run("LargeTable", f"zookeeper={cluster.zookeeper}", action, rows, VALUE_BYTES, timeout=3600)
        peaks[stage] = peak_resident_mib(cluster)
        return printed.strip()

    run("load", "after the load")
    assert run("scan", "after the scan") == str(rows)
    cluster.kill()
    cluster.start()
    assert run("scan", "after a kill, the replay and a scan") == str(rows)
    print(f"peak resident MiB with {TABLE_MIB} MiB of values: {peaks}")
    assert max(peaks.values()) < LIMIT_MIB
