"""/metrics, /jmx and the logs, as docs/reference/metrics.md and docs/guides/monitoring.md have them."""

import getpass
import json
import re
import shutil
import subprocess

from hdfs_native import Client

from harness import PROJECT
from harness.gateways import curl, thrift
from harness.shells import HowdahShell
from harness.web import fault, get, metrics, until

BEANS = "Hadoop:service=NameNode,name="


def work(cluster):
    files, tables = Client(cluster.hdfs), thrift(cluster)
    with files.create("/file") as file:
        file.write(bytes(1 << 20))
    assert len(files.read("/file").read()) == 1 << 20
    tables.create_table("t", {"f": {}})
    tables.table("t").put(b"row", {b"f:q": b"v"})
    assert len(list(tables.table("t").scan())) == 1


def test_metrics_follow_the_work_and_each_is_documented(start_howdah):
    cluster = start_howdah(flags=["--faults"])
    work(cluster)
    assert HowdahShell(cluster.hdfs)("mkdir", "/denied", user="nobody").status == 1
    seen = metrics(cluster.http)
    assert seen['rpc_errors_total{role="namenode",service="ClientProtocol",method="mkdirs"}'] == 1
    scans = '{role="regionserver-0",service="ClientService",method="Scan"}'
    assert seen[f"rpc_calls_total{scans}"] >= seen[f"rpc_latency_seconds_count{scans}"] > 0
    assert all(
        seen[f'{way}_bytes_total{{role="datanode-0",port="datanode"}}'] > 1 << 20 for way in ("sent", "received")
    )
    assert seen['datanodes{role="namenode",state="live"}'] == seen['regions{role="regionserver-0"}'] == 1

    text = get(f"{cluster.http}/metrics")[1]
    assert text.endswith("\n# EOF\n") and text.count("# EOF") == 1
    kinds = re.findall(r"^# TYPE howdah_(\w+) (\w+)$", text, re.MULTILINE)
    served = sorted(name + ("_total" if kind == "counter" else "") for name, kind in kinds)
    section = (PROJECT / "docs/reference/metrics.md").read_text().split("\n## Series")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`[^|]+)\|", section, re.MULTILINE)
    documented = set(re.findall(r"`(\w+)`", "".join(cells)))
    absent_until_counted = {"rpc_unknown_calls_total", "connections_evicted_total"}
    of_a_group = {"namenode_member_up", "namenode_member_lag"}
    of_a_peer = {"replication_lag_seconds", "replication_log_files", "replication_failing"}
    assert len(served) == len(set(served)) and {*served, *absent_until_counted, *of_a_group, *of_a_peer} == documented

    fault(cluster.http, "kill", role="namenode")
    seen = metrics(cluster.http)
    assert seen['role_up{role="namenode"}'] == 0 and 'missing_blocks{role="namenode"}' not in seen


def test_jmx_answers_as_health_scripts_expect(start_howdah):
    settings = {"dfs.heartbeat.interval": "300ms", "dfs.namenode.heartbeat.recheck-interval": 1000}
    cluster = start_howdah(datanodes=2, regionservers=0, settings=settings, flags=["--faults"])
    assert HowdahShell(cluster.hdfs)("put", "-", "/file", stdin=b"x").status == 0

    def bean(name):
        [found] = curl("GET", f"{cluster.http}/jmx?qry={BEANS}{name}").json["beans"]
        return found

    assert len(curl("GET", f"{cluster.http}/jmx?qry={BEANS}*").json["beans"]) == 4
    assert '"State" : "active"' in get(f"{cluster.http}/jmx?qry={BEANS}NameNodeStatus")[1]
    one = curl("GET", f"{cluster.http}/jmx?get={BEANS}FSNamesystemState::FSState").json
    assert one == {"beans": [{"name": f"{BEANS}FSNamesystemState", "FSState": "Operational"}]}
    for query, status in [(f"get={BEANS}FSNamesystem::None", 404), ("get=x", 400), ("qry=x", 400)]:
        assert get(f"{cluster.http}/jmx?{query}")[0] == status

    fault(cluster.http, "kill", role="datanode-1")
    until(lambda: bean("FSNamesystemState")["NumDeadDataNodes"] == bean("FSNamesystemState")["NumLiveDataNodes"] == 1)
    names = ("FilesTotal", "BlocksTotal", "UnderReplicatedBlocks", "MissingBlocks")
    assert [bean("FSNamesystem")[name] for name in names] == [2, 1, 1, 0]
    info = bean("NameNodeInfo")
    [live], [dead] = (json.loads(info[key]).values() for key in ("LiveNodes", "DeadNodes"))
    assert (live["numBlocks"], live["adminState"], info["Safemode"]) == (1, "In Service", "")
    assert dead["lastContact"] >= 5 and info["Total"] == live["capacity"] > 0


def test_the_audit_log_has_a_line_for_each_call_whatever_its_path(start_howdah, monkeypatch):
    monkeypatch.setenv("HOWDAH_LOG", "info,audit=debug")
    cluster = start_howdah(regionservers=0)
    monkeypatch.delenv("HOWDAH_LOG")
    files = Client(cluster.hdfs)
    files.mkdirs("/a\tb\nallowed=true\x1b", 0o750, True)
    files.rename("/a\tb\nallowed=true\x1b", "/c", False)
    assert curl("GET", f"{cluster.http}/webhdfs/v1/c?op=LISTSTATUS&user.name=eve").status == 403
    lines = [line.split("audit] ")[1].split("\t") for line in cluster.log("howdah").splitlines() if "audit] " in line]

    def line(allowed, user, command, source, target, permission):
        fields = {"allowed": allowed, "ugi": f"{user} (auth:SIMPLE)", "ip": "/127.0.0.1", "cmd": command}
        fields |= {"src": source, "dst": target, "perm": permission, "proto": "rpc"}
        return [f"{key}={value}" for key, value in fields.items()]

    me, escaped = getpass.getuser(), r"/a\tb\nallowed=true\u001B"
    assert [fields for fields in lines if fields[3] != "cmd=getfileinfo"] == [
        line("true", me, "mkdirs", escaped, "null", f"{me}:supergroup:rwxr-x---"),
        line("true", me, "rename (options=[NONE])", escaped, "/c", f"{me}:supergroup:rwxr-x---"),
        line("false", "eve", "listStatus", "/c", "null", "null"),
    ]


def test_nothing_is_logged_while_all_is_well(start_howdah, monkeypatch):
    monkeypatch.delenv("HOWDAH_LOG", raising=False)
    cluster = start_howdah(datanodes=2, settings={"dfs.heartbeat.interval": "1s"})
    beats = 'rpc_calls_total{role="namenode",service="DatanodeProtocol",method="sendHeartbeat"}'
    before = metrics(cluster.http)[beats]
    work(cluster)
    for path in ("", "readyz", "healthz", "jmx", "console/files", "console/tables", "console/scanners"):
        assert get(f"{cluster.http}/{path}")[0] == 200
    until(lambda: metrics(cluster.http)[beats] >= before + 6)
    assert re.findall(r"^\[\d.*", cluster.log("howdah"), re.MULTILINE) == []


def test_the_images_health_check_follows_readyz(start_howdah):
    cluster = start_howdah(regionservers=0, flags=["--faults"])
    [check] = re.findall(r"^HEALTHCHECK .* CMD (.*)", (PROJECT / "Dockerfile").read_text(), re.MULTILINE)
    assert check.count("/9870 ") == 1
    command = json.loads(check.replace("/9870 ", f"/{cluster.http.rpartition(':')[2]} "))
    assert subprocess.run(command).returncode == 0
    fault(cluster.http, "kill", role="datanode-0")
    assert subprocess.run(command).returncode == 1


def test_jmx_has_the_beans_of_the_other_servers(start_howdah):
    cluster = start_howdah(flags=["--masters", "2"])
    tables = thrift(cluster)
    tables.create_table("t", {"f": {}})
    with tables.table("t").batch() as batch:
        for row in range(2000):
            batch.put(b"%d" % row, {b"f:q": b"v"})
    beans = {it["name"].removeprefix("Hadoop:service="): it for it in curl("GET", f"{cluster.http}/jmx").json["beans"]}
    server = beans["HBase,name=RegionServer,sub=Server"]
    assert (server["regionCount"], server["writeRequestCount"]) == (1, 2000) and server["memStoreSize"] > 0
    assert beans["HBase,name=RegionServer,sub=IPC"]["TotalCallTime_num_ops"] > 0
    masters = [beans[f"HBase,name={name},sub=Server"] for name in ("Master", "Master-1")]
    assert sorted((it["tag.isActiveMaster"], it["numRegionServers"]) for it in masters) == [("false", 1), ("true", 1)]
    dataset = beans["DataNode,name=FSDatasetState"]
    assert dataset["Capacity"] > dataset["Remaining"] > 0 == dataset["NumFailedVolumes"]
    assert [it["BytesWritten"] > 2000 for name, it in beans.items() if "DataNodeActivity-127" in name] == [True]


def test_the_dashboard_and_the_alerts_use_only_series_that_exist(start_howdah, tmp_path):
    cluster = start_howdah(flags=["--namenodes", "3"])
    work(cluster)
    folder = PROJECT / "packaging/monitoring"
    used = {name for file in folder.iterdir() for name in re.findall(r"howdah_(\w+)", file.read_text())}
    # There is no peer here, and tests/cluster/tables/replication.rs sees that one.
    assert used - {name.split("{")[0] for name in metrics(cluster.http)} == {"replication_lag_seconds"}
    if not shutil.which("promtool"):
        return
    panels = json.loads((folder / "dashboard.json").read_text().replace("$__rate_interval", "1m"))["panels"]
    rules = [
        {"record": "panel", "expr": it["expr"], "labels": {"n": f"{panel['id']}{it['refId']}"}}
        for panel in panels
        for it in panel["targets"]
    ]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    subprocess.run(["promtool", "check", "rules", folder / "alerts.yml", tmp_path / "panels.yml"], check=True)
