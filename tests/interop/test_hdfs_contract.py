"""Hadoop's own tests of what a FileSystem must do."""

import pytest

from harness import INTEROP
from harness.jvm import Programs


@pytest.mark.slow
def test_every_contract_test_that_passes_on_apache_hdfs_passes(start_howdah, tmp_path, monkeypatch):
    cluster = start_howdah(regionservers=0, settings={"dfs.namenode.fs-limits.min-block-size": 0})
    # The suites leave files in the working directory.
    monkeypatch.chdir(tmp_path)
    contract = Programs(INTEROP / "contract")
    report = contract.run("org.apache.hadoop.fs.contract.hdfs.HDFSContract", cluster.hdfs, timeout=900)
    assert report.splitlines()[-1] == "247 passed, 0 failed, 3 skipped", report
