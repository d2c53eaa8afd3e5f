"""The same random calls, through the Java client, to Howdah and to Apache."""

import os

import pytest

from harness.apache import Apache

SETTINGS = {
    "dfs.namenode.fs-limits.min-block-size": 0,
    "dfs.heartbeat.interval": 1,
    "dfs.replication": 1,
    "hadoop.user.group.static.mapping.overrides": "ada=staff;bob=staff,ops;eve=guests",
}
ROUNDS = 20


@pytest.mark.slow
def test_results_and_exception_classes_agree_with_apache(start_howdah, java, tmp_path):
    howdah = start_howdah(regionservers=0, settings=SETTINGS)
    with Apache(tmp_path, regionservers=0, settings=SETTINGS) as apache:
        report = java.run("Differential", apache.hdfs, howdah.hdfs, os.environ.get("SEED", 0), ROUNDS, timeout=900)
    print(report)
    assert report.splitlines()[-1] == f"{ROUNDS} of {ROUNDS} rounds agree"
