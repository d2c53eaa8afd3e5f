"""`howdah admin` on Howdah's servers and on Apache's."""

import json
import os
import subprocess

import pytest

from harness.cluster import howdah_binary
from harness.gateways import thrift
from harness.session import eventually, session
from harness.shells import SUPERUSER, HowdahShell
from harness.web import metrics

BRISK = {
    "dfs.heartbeat.interval": "200ms",
    "dfs.namenode.redundancy.interval.seconds": "200ms",
    "hbase.regionserver.msginterval": 200,
}
HOSTILE = "/data/\x1bc\nmissing  forged"


class Command:
    """Runs `howdah` against the cluster as it is now, and keeps the last standard error."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.errors = ""

    def run(self, *words, status=0, user=SUPERUSER):
        places = {"HOWDAH_HDFS": self.cluster.hdfs, "HOWDAH_HBASE": self.cluster.endpoints.get("hbase", "none")}
        environment = os.environ | places | {"HADOOP_USER_NAME": user}
        done = subprocess.run([howdah_binary(), *words], env=environment, capture_output=True, text=True, timeout=120)
        self.errors = done.stderr
        assert status in (None, done.returncode), done
        return done.stdout

    def text(self, *words, **options):
        return self.run("admin", *words, **options)

    def __call__(self, *words, **options):
        return [json.loads(line) for line in self.text("--json", *words, **options).splitlines()]

    def report(self):
        return self("report", status=None)[0]

    def findings(self, *words, **options):
        return [(line["state"], line["path"]) for line in self("fsck", *words, **options)[:-1]]

    def put(self, path, replication):
        shell = HowdahShell(self.cluster.hdfs)
        assert shell("mkdir", "-p", path.rpartition("/")[0]).status == 0
        assert shell("-D", f"dfs.replication={replication}", "put", "-", path, stdin=b"x" * 1000).status == 0

    def replica(self, path):
        """The file of its one block, on the one DataNode that has it."""
        name = self("fsck", "--all", path)[0]["block"].rpartition("_")[0]
        (file,) = self.cluster.home.rglob(name)
        return file


def check_damage(admin, notice_loss):
    """What any cluster with one DataNode says of a corrupt block, a missing one and an under-replicated one."""
    for path, replication in [("/data/sound", 1), ("/data/deep/short", 2), ("/data/rotten", 1), (HOSTILE, 1)]:
        admin.put(path, replication)
    assert admin.findings("/data/") == [("under-replicated", "/data/deep/short")]
    assert admin("fsck", "--quick", "/data") == [{"status": "healthy", "damaged_files": 0}]

    admin.replica(HOSTILE).unlink()
    notice_loss()
    admin.replica("/data/rotten").write_bytes(bytes(1000))
    admin.run("fs", "cat", "/data/rotten", status=1)
    expected = [("missing", HOSTILE), ("corrupt", "/data/rotten"), ("under-replicated", "/data/deep/short")]
    eventually(lambda: admin.findings("/data", status=None) == expected, "both losses are known", timeout=60)
    totals = admin("fsck", "/data", status=3)[-1]
    assert totals == {
        "snapshots": 0,
        "snapshot_blocks": 0,
        "status": "damaged",
        "directories": 2,
        "files": 4,
        "open_files": 0,
        "damaged_files": 2,
        "bytes": 4000,
        "blocks": 4,
        "missing_blocks": 1,
        "corrupt_blocks": 1,
        "under_replicated_blocks": 1,
        "unchecked_paths": 0,
    }
    text = admin.text("fsck", "/data", status=3)
    assert "/data/\\x1Bc\\x0Amissing  forged: blk_" in text and "\x1b" not in text
    assert "restore or delete" in admin.errors
    assert admin.findings("--quick", "/data", status=3) == [("damaged", HOSTILE), ("damaged", "/data/rotten")]
    assert admin.findings("--all", "/data/sound") == [("sound", "/data/sound")]
    (report,) = admin("report", status=3)
    assert (report["missing_blocks"], report["healthy"]) == (2, False)
    assert "howdah admin fsck" in admin.text("report", status=3)

    admin.run("fs", "rm", "-r", "--skip-trash", "/data")
    assert admin("fsck", "/data", status=1) == [] and "does not exist" in admin.errors


def check_open_files(admin, java):
    url = f"{admin.cluster.hdfs}/logs/open"
    with session(java) as client:
        client.ask("create", url, 1)
        client.ask("write", url, 5000)
        (file,) = admin("open-files", "/logs")
        assert (file["path"], file["lease"], file["machine"]) == ("/logs/open", "held", "127.0.0.1")
        assert file["holder"].startswith("DFSClient_") and file["holder"] in admin.text("leases")
        assert admin.findings("--all", "/logs") == [("open", "/logs/open")]
        assert admin("open-files", "--blocking-decommission") == []
        assert admin("recover", "/logs/open") == [{"path": "/logs/open", "length": 5000}]
        assert admin("open-files", "/logs") == [] and client.read(url) == 5000
    admin("open-files", "/lgos", status=1)
    admin.run("fs", "rm", "-r", "--skip-trash", "/logs")


def check_safe_mode(admin):
    admin("safemode", "enter", user="eve", status=1)
    assert "HADOOP_USER_NAME" in admin.errors
    for way_out in ("leave", "force-exit"):
        assert admin("safemode", "enter")[0]["safe_mode"]
        assert admin.text("safemode").startswith("Safe mode is ON\n") and admin.report()["safe_mode"]
        admin("safemode", "wait", "--timeout", "0", status=3)
        assert admin("checkpoint")[0]["transaction"] > 0
        assert admin("safemode", way_out) == admin("safemode", "wait") == [{"safe_mode": False, "cause": None}]


def check_regions(admin):
    admin.run("table", "create", "watched", "f", "--split", r"m\x00")
    for row in "abcde":
        admin.run("table", "put", "watched", row, "f:q", "value")
    admin.run("table", "flush", "watched")
    eventually(lambda: admin("regions", "watched")[0]["files"] == 1, "the Master has heard of the flush")
    first, second = admin("regions", "watched")
    assert [(it["start_key"], it["end_key"]) for it in (first, second)] == [("", r"m\x00"), (r"m\x00", "")]
    (tables,) = admin("report", "--tables")
    assert (first["state"], first["server"]) == ("OPEN", tables["regionservers"][0]["address"])
    assert first["file_bytes"] > 0 == second["file_bytes"]
    assert first["region"] in admin.text("regions") and tables["master"] in admin.text("report", "--tables")
    admin("regions", "absent", status=1)
    assert "howdah table list" in admin.errors
    return first


def test_fsck_and_report_tell_damage_from_health_and_from_not_knowing(nodes):
    nodes.settings |= BRISK | {"dfs.ls.limit": 2}
    nodes.add("namenode")
    datanode, admin = nodes.add("datanode"), Command(nodes)
    check_damage(admin, notice_loss=lambda: (datanode.stop(), datanode.start()))
    assert admin("report")[0]["healthy"]

    for path in ("/own/file", "/own/closed/file"):
        admin.put(path, 1)
    admin.run("fs", "chmod", "700", "/own/file", "/own/closed")
    assert admin.findings("/own", user="eve", status=1) == [("unchecked", "/own/file"), ("unchecked", "/own/closed")]
    admin("fsck", "relative", status=2)

    reader, writer = os.pipe()
    os.close(reader)
    unread = subprocess.run([howdah_binary(), "admin", "--fs", admin.cluster.hdfs, "fsck"], stdout=writer)
    os.close(writer)
    assert unread.returncode == 141


def test_with_no_cluster_it_says_how_to_start_one(start_howdah):
    admin = Command(start_howdah())
    admin.cluster.kill()
    for command in ("report", "fsck", "regions", "scanners"):
        assert admin(command, status=5) == [] and "howdah up" in admin.errors


def test_leases_safe_mode_and_checkpoints(start_howdah, java):
    admin = Command(start_howdah(regionservers=0, settings=BRISK))
    check_open_files(admin, java)
    check_safe_mode(admin)
    admin.put("/after/file", 1)
    (image,) = admin("checkpoint")
    assert (admin.cluster.data / f"namenode/current/image_{image['transaction']:019}").exists()
    assert "as an operator asked" in admin("safemode", "enter")[0]["cause"]


def test_regions_and_a_live_scanner(start_howdah):
    admin = Command(start_howdah(settings=BRISK))
    region = check_regions(admin)
    assert admin("scanners") == []
    connection = thrift(admin.cluster)
    rows = connection.table("watched").scan(batch_size=2)
    next(rows)
    (scanner,) = admin("scanners", "watched")
    assert (scanner["table"], scanner["region"], scanner["server"]) == ("watched", region["region"], region["server"])
    assert scanner["position"] == "abcde"[scanner["rows_sent"] - 1] and scanner["user"] == SUPERUSER
    assert int(scanner["read_point"]) > 0 and 0 < scanner["lease_left_millis"] <= 60_000
    assert scanner["id"] in admin.text("scanners")
    rows.close()
    eventually(lambda: admin("scanners") == [], "the scanner is closed")
    admin.run("table", "disable", "watched")
    eventually(lambda: {(it["state"], it["server"]) for it in admin("regions")} == {("CLOSED", None)}, "closed")


def test_a_node_under_tables_is_decommissioned_across_a_restart_and_taken_back(start_howdah):
    admin = Command(start_howdah(datanodes=3, settings=BRISK | {"dfs.replication": 2}))
    admin.run("table", "create", "kept", "f")
    admin.run("table", "put", "kept", "before", "f:q", "1")
    (log, *_) = [line for line in admin("fsck", "--all", "/hbase")[:-1] if line["state"] == "open"]
    address = log["datanodes"][0]
    admin("decommission", "127.0.0.1", status=1)
    assert "fits several DataNodes" in admin.errors
    admin("decommission", *(node["uuid"] for node in admin.report()["datanodes"]), status=1)
    assert {node["service"] for node in admin("refresh-nodes")} == {"in-service"}

    (node,) = admin("decommission", address, "--wait", "--timeout", "1", status=3)
    assert node["service"] == "decommissioning" and "--evict-writers" in admin.errors
    assert log["path"] in [file["path"] for file in admin("open-files", "--blocking-decommission")]
    assert admin("decommission", address, "--wait", "--evict-writers")[0]["service"] == "decommissioned"
    admin.run("table", "put", "kept", "after", "f:q", "2")
    assert admin.findings() == []

    admin.cluster.kill()
    admin.cluster.start()
    eventually(lambda: len(admin.report()["datanodes"]) == 3, "all nodes are back")
    assert [it["uuid"] for it in admin.report()["datanodes"] if it["service"] != "in-service"] == [node["uuid"]]
    assert admin("recommission", node["uuid"])[0]["service"] == "in-service"
    assert admin.run("table", "count", "kept").split()[0] == "2"


def test_block_reports_reach_the_namenode_and_a_dead_node_is_named(nodes):
    # A silent DataNode is dead after three seconds.
    nodes.settings |= BRISK | {"dfs.namenode.heartbeat.recheck-interval": 500}
    nodes.add("namenode")
    kept, doomed = nodes.add("datanode"), nodes.add("datanode")
    admin = Command(nodes)
    reports = 'rpc_calls_total{role="namenode",service="DatanodeProtocol",method="blockReport"}'
    before = metrics(nodes.http)[reports]
    assert {it["address"] for it in admin("block-report", "--incremental")} == {kept.address, doomed.address}
    assert admin("block-report", kept.address) == [{"address": kept.address, "report": "full"}]
    eventually(lambda: metrics(nodes.http)[reports] == before + 1, "just the one full report has come")
    doomed.kill()
    eventually(lambda: not admin.report()["healthy"], "the node is dead")
    assert f"The DataNode {doomed.address} is dead" in admin.text("report", status=3)
    assert [it["address"] for it in admin("block-report", kept.address, doomed.address, status=5)] == [kept.address]
    assert doomed.address in admin.errors
    admin("decommission", doomed.address, "--wait")
    assert admin("report")[0]["healthy"]


@pytest.mark.slow
def test_apaches_servers_answer_all_that_their_protocols_can(apache, java):
    admin = Command(apache)
    # First, while HBase has nothing to write.
    check_safe_mode(admin)
    (node,) = admin.report()["datanodes"]
    assert admin("block-report") == [{"address": node["address"], "report": "full"}]
    assert admin("block-report", "--incremental", node["uuid"])[0]["report"] == "incremental"
    check_damage(admin, notice_loss=lambda: admin.run("fs", "cat", HOSTILE, status=1))
    check_open_files(admin, java)
    admin("checkpoint", status=1)
    assert "safemode enter" in admin.errors
    check_regions(admin)
    admin.run("table", "drop", "watched")

    assert admin("scanners", status=1) == [] and "only Howdah's can" in admin.errors
    admin("decommission", node["address"], status=1)
    assert "dfs.hosts.exclude" in admin.errors
    assert admin("refresh-nodes")[0]["service"] == admin("recommission", node["address"])[0]["service"] == "in-service"
