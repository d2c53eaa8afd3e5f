"""Clients and tools beyond the usual ones. Each test also runs on Apache's servers, and expects the same of them."""

import re
import shutil
import subprocess

import pytest
from hdfs_native import Client, WriteOptions

from harness import INTEROP, jvm
from harness.apache import Apache
from harness.cluster import Howdah, howdah_binary
from harness.tools import tool

pytestmark = pytest.mark.slow
TOOLS = INTEROP / "tools"


class ApacheWithEndpoints(Apache):
    pom = TOOLS / "pom.xml"


@pytest.fixture(scope="module", params=[Howdah, ApacheWithEndpoints], ids=["Howdah", "Apache"])
def cluster(request, tmp_path_factory):
    settings = {"dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 25}
    with request.param(tmp_path_factory.mktemp("tools"), regionservers=2, settings=settings) as running:
        yield running


def howdah(cluster, verb, *words):
    return subprocess.check_output([howdah_binary(), verb, "--hbase", cluster.hbase, *words], text=True)


@pytest.fixture
def table(request, cluster):
    """Of three regions."""
    howdah(cluster, "table", "create", request.node.originalname, "f", "--split", "1", "--split", "2")
    return request.node.originalname


@pytest.fixture(scope="module")
def programs():
    return jvm.Programs(TOOLS, pom=TOOLS / "pom.xml", shared=[INTEROP / "java/Tables.java"])


def test_asynchbase(cluster, table):
    client = jvm.Programs(INTEROP / "asynchbase", pom=INTEROP / "asynchbase/pom.xml")
    expected = ["v7+", "5", "true", "false", "007", "107", "117", "207", "217"]
    assert client.run("AsyncRows", cluster.zookeeper, table).split() == expected


def test_node(cluster, table):
    def install(folder):
        shutil.copytree(INTEROP / "node", folder, dirs_exist_ok=True)
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)

    folder = jvm.built("node", sorted((INTEROP / "node").iterdir()), install)
    printed = subprocess.check_output(["node", folder / "rows.js", cluster.zookeeper, table], text=True, timeout=120)
    assert printed.split() == ["v7", "2", "true", "false", "001", "007", "207"]


def test_the_stock_endpoints(cluster, programs):
    expected = ["[90, 4905, 10, 99, 54.5, 26, 50]", "49.5", "made", "refused", "5882"]
    assert programs.run("Endpoints", f"zookeeper={cluster.zookeeper}").splitlines() == expected


def test_hbck(cluster, table):
    howdah(cluster, "table", "put", table, "15", "f:q", "v")
    report = tool(cluster, "hbase.util.HBaseFsck", "-details")
    assert "0 inconsistencies detected.\nStatus: OK" in report
    assert f"Table {table} is okay.\n    Number of regions: 3" in report and "Table hbase:meta is okay." in report


def test_the_canary(cluster, table):
    log = tool(cluster, "hbase.tool.CanaryTool", "-writeSniffing", "-failureAsError")
    assert len(re.findall(f"Read from {table},", log)) == 3 and "Write to hbase:canary," in log
    assert not re.search(r"(Read from|Write to) .* failed", log)


def test_region_mover(cluster, table, tmp_path):
    def regions_by_server():
        rows = (line.split() for line in howdah(cluster, "admin", "regions", table).splitlines()[1:])
        return {word for row in rows for word in row if re.fullmatch(r"[\w.]+:\d+", word)}

    servers = regions_by_server()
    assert len(servers) == 2
    mover = ["hbase.util.RegionMover", "-r", min(servers), "-f", tmp_path / "regions", "-o"]
    tool(cluster, *mover, "unload")
    assert regions_by_server() == {max(servers)}
    tool(cluster, *mover, "load")
    assert regions_by_server() == servers


def test_fsck_and_groups(cluster):
    files = Client(cluster.hdfs)
    for name, size, replication in [("one", 10, 1), ("d/short", (1 << 20) + 1, 2), ("empty", 0, 1)]:
        with files.create(f"/checked/{name}", WriteOptions(block_size=1 << 20, replication=replication)) as file:
            file.write(bytes(size))
    port = (
        cluster.http.split(":")[2]
        if "http" in cluster.endpoints
        else re.search(r"Jetty bound to port (\d+)", cluster.log("namenode"))[1]
    )
    arguments = ["hdfs.tools.DFSck", f"-Ddfs.namenode.http-address=127.0.0.1:{port}"]
    report = re.sub(r"[ \t]+", " ", tool(cluster, *arguments, "/checked", "-files", "-blocks", "-locations"))
    for line in [
        "/checked/one 10 bytes, replicated: replication=1, 1 block(s): OK",
        "Target Replicas is 2 but found 1 live replica(s)",
        "Total size: 1048587 B",
        "Total files: 3",
        "Total dirs: 2",
        "Total blocks (validated): 3 (avg. block size 349529 B)",
        "Under-replicated blocks: 2 (66.66",
        "Missing replicas: 2 (40.0 %)",
        "The filesystem under path '/checked' is HEALTHY",
    ]:
        assert line in report
    assert "has 0 CORRUPT" in tool(cluster, *arguments, "/checked", "-list-corruptfileblocks")
    assert "root : root" in tool(cluster, "hdfs.tools.GetGroups", "root")


def test_the_java_clients_of_thrift_2_and_rest_get_what_the_usual_one_gets(start_howdah, programs):
    cluster = start_howdah()
    addresses = (
        f"zookeeper={cluster.zookeeper}",
        cluster.endpoints["thrift"],
        cluster.endpoints["rest"].removeprefix("http://"),
    )
    assert programs.run("Gateways", *addresses) == "alike\n"


def test_load_test_tool(start_howdah):
    load = "-write", "3:100:2", "-update", "20:2", "-read", "100:2", "-num_keys", "2000", "-num_regions_per_server", "2"
    cluster = start_howdah(regionservers=2)
    log = tool(cluster, "hbase.util.LoadTestTool", *load, pom=TOOLS / "pom.xml")
    assert "Failed to write keys: 0" in log and "Failed to update keys: 0" in log
    assert howdah(cluster, "table", "count", "cluster_test").split()[0] == "2000"


def test_mapreduce_tools(start_howdah):
    cluster = start_howdah(regionservers=2)
    with Client(cluster.hdfs).create("/rows.tsv", WriteOptions()) as file:
        file.write("".join(f"{number:03}\tv{number}\n" for number in range(300)).encode())
    for name in ("put", "loaded", "imported", "copied", "synced"):
        howdah(cluster, "table", "create", name, "f", "--split", "150")

    def job(name, *arguments):
        local = f"-Dhadoop.tmp.dir={cluster.home}/tmp", "-Dmapreduce.client.completion.pollinterval=100"
        return tool(cluster, f"hbase.mapreduce.{name}", *local, *arguments)

    tsv = "-Dimporttsv.columns=HBASE_ROW_KEY,f:q", "-Dimporttsv.timestamp=7"
    job("ImportTsv", *tsv, "put", "/rows.tsv")
    job("ImportTsv", *tsv, "-Dimporttsv.bulk.output=/bulk", "loaded", "/rows.tsv")
    tool(cluster, "hbase.tool.LoadIncrementalHFiles", "/bulk", "loaded")
    assert "ROWS=300" in job("RowCounter", "put")
    assert "CELLS=300" in job("CellCounter", "put", "/counted")
    job("Export", "put", "/exported")
    tool(cluster, "tools.DistCp", f"-Dhadoop.tmp.dir={cluster.home}/tmp", "-p", "/exported", "/moved")
    job("Import", "imported", "/moved")
    job("CopyTable", "--new.name=copied", "put")
    job("HashTable", "put", "/hashes")
    job("SyncTable", "/hashes", "put", "synced")
    rows = {howdah(cluster, "table", "scan", name) for name in ("put", "loaded", "imported", "copied", "synced")}
    assert len(rows) == 1 and rows.pop().count("\tv") == 300
