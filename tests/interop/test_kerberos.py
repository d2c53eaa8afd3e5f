"""Stock clients with tickets of MIT's KDC, and with the delegation tokens that they get by those."""

import hashlib
import json
import random
import sys
from contextlib import ExitStack

import pytest

from harness import INTEROP
from harness.apache import ANY_PORT, DATANODE
from harness.cluster import Howdah
from harness.jvm import Programs
from harness.kerberized import KerberizedApache
from harness.secured import Secured, User
from test_tokens import NATIVE

LEVELS = ["authentication", "integrity", "privacy"]
SHELL = "org.apache.hadoop.fs.FsShell"


@pytest.fixture
def kerberized(tmp_path):
    """Starts a cluster, and gives it with the user ada."""
    with ExitStack() as running:

        def start(**options):
            cluster = running.enter_context(Secured(tmp_path / "cluster", "kerberos", **options))
            running.callback(
                lambda: print(*(it for it in cluster.log("howdah").splitlines() if "allowed=true" not in it), sep="\n")
            )
            return cluster, cluster.superuser.with_ticket("ada", tmp_path / "ada")

        yield start


def at_level(level):
    keys = ("hadoop.rpc.protection", "hbase.rpc.protection", "dfs.data.transfer.protection")
    return dict.fromkeys(keys, level) | {"dfs.encrypt.data.transfer": "false"}


def give_table(cluster):
    cluster.superuser.howdah("table", "create", "t", "f")
    cluster.superuser.howdah("table", "grant", "ada", "RW", "t")


@pytest.mark.parametrize("level", [*(pytest.param(level, marks=pytest.mark.long) for level in LEVELS[:2]), "privacy"])
def test_java_hdfs_native_curl_and_howdah_come_in_by_ticket(kerberized, java, level):
    cluster, ada = kerberized(datanodes=2, settings=at_level(level))
    give_table(cluster)
    said = ada.java(java, "SignedIn", "use", "value", "t", cluster.hdfs, cluster.http.replace("http", "webhdfs"))
    assert said.splitlines() == ["ada value", "ada value", "value"]
    assert ada.run(sys.executable, "-c", NATIVE, "value") == "ada value\n"
    assert ada.howdah("fs", "cat", "by-native") == "value"
    assert "value" in ada.howdah("table", "get", "t", "java")

    curl, url = ["curl", "-sSfL", "--negotiate", "-u:"], f"{cluster.http}/webhdfs/v1/user/ada/by-native?op=OPEN"
    assert ada.run(*curl, url) == ada.run(*curl, url.replace("http", "https")) == "value"
    assert ada.run(*curl, "-HAccept:application/octet-stream", f"{cluster.endpoints['rest']}/t/java/f:q") == "value"
    assert "401" in ada.attempt("curl", "-sSf", url).stderr
    assert "ugi=ada@HOWDAH.TEST (auth:KERBEROS)" in cluster.log("howdah")


def as_job(cluster, ada, java, tmp_path):
    """With ada's delegation tokens, and no ticket."""
    give_table(cluster)
    kinds = ada.java(java, "SignedIn", "delegate", tmp_path / "job", cluster.http.replace("http", "webhdfs"))
    assert kinds.splitlines() == ["HBASE_AUTH_TOKEN", "HDFS_DELEGATION_TOKEN", "WEBHDFS delegation"]
    return User(ada.directory, {"KRB5CCNAME": tmp_path / "none", "HADOOP_TOKEN_FILE_LOCATION": tmp_path / "job"})


@pytest.mark.long
def test_a_job_works_by_delegation_tokens(kerberized, java, tmp_path):
    cluster, ada = kerberized()
    job = as_job(cluster, ada, java, tmp_path)
    said = job.java(java, "SignedIn", "use", "value", "t", cluster.hdfs, cluster.http.replace("http", "webhdfs"))
    assert said.splitlines() == ["ada value", "ada value", "value"]
    assert "value" in job.howdah("table", "get", "t", "java")


@pytest.mark.long
def test_a_proxy_user_acts_only_for_those_whom_the_settings_name(kerberized, java):
    rules = {"hadoop.proxyuser.ada.users": "bob", "hadoop.proxyuser.ada.hosts": "127.0.0.1"}
    cluster, ada = kerberized(regionservers=0, settings=rules)
    cluster.superuser.make_home("bob")
    ada.variables["HADOOP_PROXY_USER"] = "bob"
    ada.java(java, SHELL, "-touchz", "mine")
    assert cluster.superuser.howdah("fs", "stat", "%u", "/user/bob/mine") == "bob\n"
    assert "ugi=bob (auth:PROXY) via ada@HOWDAH.TEST" in cluster.log("howdah")
    ada.variables["HADOOP_PROXY_USER"] = "eve"
    assert "ada is not allowed to impersonate eve" in ada.attempt(*ada.java_command(java, SHELL, "-ls", "/")).stderr


@pytest.mark.slow
def test_spark_works_by_delegation_tokens(kerberized, java, tmp_path):
    cluster, ada = kerberized()
    job = as_job(cluster, ada, java, tmp_path)
    job.variables |= {"INTEROP_PACKAGES": "spark", "SPARK_LOCAL_IP": "127.0.0.1"}
    sums = job.run(INTEROP / "python", INTEROP / "spark/job.py", f"{cluster.hdfs}/user/ada/table", cwd=tmp_path)
    assert json.loads(sums)["0"] == sum(range(0, 120_000, 4))


@pytest.mark.slow
@pytest.mark.parametrize("level", [None, *LEVELS])
def test_the_go_client_comes_in_by_ticket(kerberized, tmp_path, level):
    settings = at_level(level) | {"hadoop.rpc.protection": f"{level},authentication"} if level else {}
    cluster, ada = kerberized(datanodes=3, regionservers=0, settings=settings)
    contents, source = random.Random(1).randbytes(2_200_000), tmp_path / "source"
    source.write_bytes(contents)
    said = ada.run("go", "run", ".", cluster.hdfs, "/user/ada/file", source, cwd=INTEROP / "go")
    assert f"sha256 {hashlib.sha256(contents).hexdigest()}" in said


@pytest.mark.slow
@pytest.mark.parametrize("level", LEVELS[1:])
def test_the_go_clients_unprotected_calls_are_refused_and_the_log_says_why(kerberized, level):
    cluster, ada = kerberized(regionservers=0, settings=at_level(level))
    line = ["go", "run", ".", cluster.hdfs.removeprefix("hdfs://"), "/user/ada/file", "main.go"]
    # It shows only the kind of a refusal.
    assert "permission denied" in ada.attempt(*line, cwd=INTEROP / "go").stderr
    assert "add `authentication` to the servers'" in cluster.log("howdah")
    ada.variables |= {"HOWDAH_AUTH": "none", "HADOOP_CONF_DIR": ""}
    assert "permission denied" in ada.attempt(*line, cwd=INTEROP / "go").stderr
    assert cluster.superuser.howdah("fs", "ls", "/user/ada").count("file") == 0


@pytest.mark.slow
def test_the_contract_tests_pass(kerberized, tmp_path):
    cluster, _ = kerberized(regionservers=0, settings={"dfs.namenode.fs-limits.min-block-size": 0})
    main = "org.apache.hadoop.fs.contract.hdfs.HDFSContract"
    line = cluster.superuser.java_command(Programs(INTEROP / "contract"), main, cluster.hdfs)
    report = cluster.superuser.run(*line, cwd=tmp_path)
    assert report.splitlines()[-1] == "247 passed, 0 failed, 3 skipped", report


@pytest.mark.slow
def test_an_apache_datanode_joins_and_serves_in_a_pipeline(kerberized, java, tmp_path):
    cluster, ada = kerberized(regionservers=0, settings={"dfs.replication": 2})
    own = {f"dfs.datanode.{kind}address": ANY_PORT for kind in ("", "ipc.", "http.")}
    own |= {"dfs.datanode.data.dir": tmp_path / "blocks", "dfs.datanode.hostname": "localhost"}
    own |= {"ignore.secure.ports.for.testing": "true"}
    line = cluster.superuser.java_command(java, DATANODE, *(f"-D{key}={value}" for key, value in own.items()))
    cluster.spawn("apache", cluster.superuser.line(*(word.replace("=ERROR", "=INFO") for word in line)))
    cluster.wait_for("apache", lambda: "Successfully sent block report" in cluster.log("apache"), timeout=300)

    (tmp_path / "source").write_text(text := "line\n" * 100_000)
    for number in range(3):
        ada.howdah("fs", "put", tmp_path / "source", f"by-howdah-{number}")
    ada.java(java, SHELL, "-put", tmp_path / "source", "by-java")
    replicas = [path for path in (tmp_path / "blocks").rglob("blk_*") if path.suffix != ".meta"]
    assert [path.read_text() == text for path in replicas] == [True] * 4
    assert ada.java(java, SHELL, "-cat", "by-*") == ada.howdah("fs", "cat", "by-*") == text * 4


@pytest.mark.slow
def test_howdahs_client_and_its_tables_work_on_a_kerberized_apache_hdfs(kerberized, java, tmp_path, monkeypatch):
    realm, _ = kerberized(regionservers=0)
    with KerberizedApache(tmp_path / "apache", realm, regionservers=0) as apache:
        (tmp_path / "source").write_text(text := "line\n" * 100_000)
        apache.superuser.howdah("fs", "put", tmp_path / "source", "/file")
        assert (
            apache.superuser.howdah("fs", "cat", "/file") == apache.superuser.java(java, SHELL, "-cat", "/file") == text
        )

        for name, value in apache.variables.items():
            monkeypatch.setenv(name, value)
        for words in (["create", "t", "f"], ["put", "t", "row", "f:q", "value"], ["flush", "t"], ["scan", "t"]):
            with Howdah(tmp_path / "tables", settings=apache.security, storage=apache.hdfs) as tables:
                said = User(tables.data / "client-conf").howdah("table", *words)
        assert "value" in said
        assert "/hbase/data/default/t" in apache.superuser.howdah("fs", "ls", "/hbase/data/default")
