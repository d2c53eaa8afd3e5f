"""YCSB's core workloads through the stock client, with YCSB's own check of every value that is read."""

import re
from collections import Counter

import pytest

from harness import INTEROP
from harness.jvm import Programs

RECORDS, OPERATIONS = 20_000, 10_000
# In the order that YCSB advises: the two that insert come last.
WORKLOADS = {
    "A": ("zipfian", {"read": 0.5, "update": 0.5}),
    "B": ("zipfian", {"read": 0.95, "update": 0.05}),
    "C": ("zipfian", {"read": 1}),
    "F": ("zipfian", {"read": 0.5, "readmodifywrite": 0.5}),
    "D": ("latest", {"read": 0.95, "insert": 0.05}),
    "E": ("zipfian", {"scan": 0.95, "insert": 0.05}),
}


@pytest.mark.slow
def test_workloads_a_to_f_run_without_an_error(start_howdah):
    # Small enough that regions flush, compact and split meanwhile.
    sizes = {"hbase.hregion.memstore.flush.size": "2m", "hbase.hregion.max.filesize": "6m"}
    cluster = start_howdah(regionservers=2, settings=sizes)
    java = Programs(INTEROP / "ycsb", pom=INTEROP / "ycsb/pom.xml", shared=[INTEROP / "java/Tables.java"])

    def ycsb(phase, **properties):
        """How often each operation ended in each way."""
        properties |= {"workload": "site.ycsb.workloads.CoreWorkload", "way": f"zookeeper={cluster.zookeeper}"}
        properties |= {"recordcount": RECORDS, "operationcount": OPERATIONS, "dataintegrity": "true"}
        flags = [word for key, value in properties.items() for word in ("-p", f"{key}={value}")]
        report = java.run("site.ycsb.Client", phase, "-db", "HBaseBinding", "-threads", 8, *flags, timeout=900)
        ends = re.findall(r"\[(\S+)\], Return=(\w+), (\d+)", report)
        assert {end for _, end, _ in ends} == {"OK"}, report
        return Counter({operation: int(count) for operation, _, count in ends})

    assert ycsb("-load") == {"INSERT": RECORDS}
    for name, (distribution, mix) in WORKLOADS.items():
        shares = {f"{operation}proportion": share for operation, share in ({"read": 0, "update": 0} | mix).items()}
        done = ycsb("-t", requestdistribution=distribution, maxscanlength=100, **shares)
        assert done["VERIFY"] == done["READ"], name
        assert done["READ"] + done["SCAN"] + done["INSERT"] + (name != "F") * done["UPDATE"] == OPERATIONS, name
