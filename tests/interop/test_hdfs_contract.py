"""Hadoop's own tests of what a FileSystem must do."""

import subprocess

import pytest

from harness import INTEROP
from harness.cluster import howdah_binary
from harness.jvm import Programs


@pytest.mark.slow
@pytest.mark.parametrize("namenodes", [1, 3], ids=["alone", "through_a_follower"])
def test_every_contract_test_that_passes_on_apache_hdfs_passes(start_howdah, tmp_path, monkeypatch, namenodes):
    settings = {"dfs.namenode.fs-limits.min-block-size": 0}
    cluster = start_howdah(regionservers=0, settings=settings, flags=["--namenodes", str(namenodes)])
    if namenodes > 1:
        transfer = [howdah_binary(), "admin", "--fs", cluster.hdfs, "namenodes", "transfer"]
        members = subprocess.run(transfer, capture_output=True, text=True, check=True).stdout.splitlines()
        assert [cluster.hdfs.removeprefix("hdfs://"), "follower"] in [member.split()[:2] for member in members]
    # The suites leave files in the working directory.
    monkeypatch.chdir(tmp_path)
    contract = Programs(INTEROP / "contract")
    report = contract.run("org.apache.hadoop.fs.contract.hdfs.HDFSContract", cluster.hdfs, timeout=900)
    assert report.splitlines()[-1] == "247 passed, 0 failed, 3 skipped", report
