"""Snapshots of directories, through Hadoop's shell and tools."""

import json
import os
import subprocess

import pytest

from harness.apache import Apache
from harness.cluster import howdah_binary
from harness.shells import HowdahShell, hadoop_shell

SETTINGS = {"dfs.namenode.fs-limits.min-block-size": 0, "dfs.heartbeat.interval": 1, "dfs.replication": 1}
ROUNDS = int(os.environ.get("ROUNDS", 12))


def done(result):
    assert result.status == 0
    return result.output.decode()


@pytest.mark.parametrize("scheme", ["hdfs", pytest.param("webhdfs", marks=pytest.mark.long)])
def test_hadoops_shell_takes_reads_renames_and_deletes_snapshots(start_howdah, java, scheme):
    cluster = start_howdah(regionservers=0)
    ours, url = HowdahShell(cluster.hdfs), cluster.hdfs if scheme == "hdfs" else cluster.http.replace("http", scheme)
    done(ours("mkdir", "/d"))
    done(ours("put", "-", "/d/f", stdin=b"as it was"))
    done(ours("put", "-", "/d/gone", stdin=b"deleted"))
    with hadoop_shell(java, url) as hadoop:
        assert hadoop("-createSnapshot", "/d", "s").status == 1
        done(ours("allowSnapshot", "/d"))
        assert done(hadoop("-createSnapshot", "/d", "s")) == "Created snapshot /d/.snapshot/s\n"
        done(hadoop("-truncate", "-w", "2", "/d/f"))
        done(hadoop("-appendToFile", "-", "/d/f", stdin=b" it is"))
        done(hadoop("-rm", "/d/gone"))
        done(hadoop("-renameSnapshot", "/d", "s", "old"))
        assert done(hadoop("-cat", "/d/f", "/d/.snapshot/*/f", "/d/.snapshot/old/gone")) == "as it isas it wasdeleted"
        assert hadoop("-rm", "/d/.snapshot/old/f").status == hadoop("-rm", "-r", "/d").status == 1
        for words in [
            ("-ls", "-R", "/d/.snapshot"),
            ("-du", "-s", "/d"),
            ("-du", "-s", "-x", "/d"),
            ("-count", "-x", "/d"),
        ]:
            assert done(hadoop(*words)) == done(ours(*words))
        assert done(ours("snapshotDiff", "/d", "old", ".")).splitlines()[1:] == ["M\t.", "M\t./f", "-\t./gone"]
        assert done(ours("lsSnapshottableDir")) == "/d\n"
        fsck = subprocess.check_output([howdah_binary(), "admin", "fsck", "--json", "--fs", cluster.hdfs])
        assert json.loads(fsck).items() >= {"files": 1, "snapshots": 1, "snapshot_blocks": 2}.items()
        done(hadoop("-deleteSnapshot", "/d", "old"))
        done(hadoop("-rm", "-r", "/d"))


@pytest.mark.long
@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_distcp_brings_a_copy_up_to_date_from_a_diff(start_howdah, java, scheme, tmp_path):
    cluster = start_howdah(regionservers=0)
    ours, url = HowdahShell(cluster.hdfs), cluster.hdfs if scheme == "hdfs" else cluster.http.replace("http", scheme)

    def distcp(*words):
        java.run("org.apache.hadoop.tools.DistCp", f"-Dhadoop.tmp.dir={tmp_path}", "-update", *words, f"{url}/to")

    done(ours("mkdir", "-p", "/from/old", "/to"))
    for name in ["old/moved", "appended", "deleted", "rewritten"]:
        done(ours("put", "-", f"/from/{name}", stdin=name.encode()))
    for words in ["allowSnapshot /from", "allowSnapshot /to", "createSnapshot /from a"]:
        done(ours(*words.split()))
    distcp(f"{url}/from/.snapshot/a")
    for words in ["createSnapshot /to a", "mv /from/old /from/new", "rm /from/deleted", "truncate 2 /from/rewritten"]:
        done(ours(*words.split()))
    # The last has its old length again, which Apache's diff takes for no change.
    for name in ["new/moved", "appended", "made", "rewritten"]:
        done(ours("appendToFile", "-", f"/from/{name}", stdin=b"+1 more"))
    done(ours("createSnapshot", "/from", "b"))
    distcp("-diff", "a", "b", f"{url}/from")
    assert done(ours("find", "/to")).replace("/to", "/from") == done(ours("find", "/from"))
    assert done(ours("cat", "/to/[amr]*", "/to/new/*")) == done(ours("cat", "/from/[amr]*", "/from/new/*"))


@pytest.mark.slow
def test_listings_bytes_diffs_and_usage_agree_with_apache(start_howdah, java, tmp_path):
    howdah = start_howdah(regionservers=0, settings=SETTINGS)
    with Apache(tmp_path, regionservers=0, settings=SETTINGS) as apache:
        report = java.run(
            "SnapshotDifferential", apache.hdfs, howdah.hdfs, os.environ.get("SEED", 0), ROUNDS, timeout=900
        )
    print(report)
    assert report.splitlines()[-1] == f"{ROUNDS} of {ROUNDS} rounds agree"
