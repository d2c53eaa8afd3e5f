"""Hadoop's shell on the trash that our NameNode keeps."""

import pytest

from harness.shells import SUPERUSER, HowdahShell, hadoop_shell


@pytest.mark.slow
def test_expunge_keeps_a_fresh_checkpoint_east_of_greenwich(start_howdah, java, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    cluster = start_howdah(regionservers=0, settings={"fs.trash.interval": 360, "fs.trash.checkpoint.interval": 1})
    ours, trash = HowdahShell(cluster.hdfs), f"/user/{SUPERUSER}/.Trash"
    with hadoop_shell(java, cluster.hdfs) as hadoop:
        assert hadoop("-touchz", "/precious").status == hadoop("-rm", "/precious").status == 0
        cluster.wait_for("howdah", lambda: b"Current" not in ours("ls", trash).output, timeout=180)
        # The shell goes by its own interval, not by the NameNode's.
        assert hadoop("-D", "fs.trash.interval=360", "-expunge").status == 0
        assert b"precious" in ours("ls", "-R", trash).output
