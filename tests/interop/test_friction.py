"""What spares people a surprise: steady ports, questions before a loss, and the strict setting."""

import json
import os
import pty
import socket
import subprocess

import pytest
from hdfs_native import Client, WriteOptions

from harness.apache import free_port, write_site
from harness.cluster import howdah_binary
from harness.gateways import thrift
from harness.web import metrics


def test_up_keeps_its_free_ports_and_its_regionservers(start_howdah):
    named = free_port()
    cluster = start_howdah(regionservers=2, settings={"hbase.rest.port": named})
    first = cluster.endpoints
    assert first["rest"] == f"http://127.0.0.1:{named}"
    cluster.kill()
    ready = cluster.home / "again.json"
    with socket.create_server(("127.0.0.1", int(first["thrift"].split(":")[1]))):
        cluster.spawn("howdah", [howdah_binary(), "up", "--data", cluster.data, "--free-ports", "--ready-file", ready])
        cluster.wait_for("howdah", ready.exists, timeout=120)
    again = json.loads(ready.read_text())
    assert {key for key in first if again[key] != first[key]} == {"thrift", "rest"}
    assert "so it gets another port" in cluster.log("howdah")
    assert metrics(again["http"])['role_up{role="regionserver-1"}'] == 1


def test_exec_passes_the_other_site_files_on(tmp_path):
    write_site(tmp_path / "core-site.xml", {"fs.defaultFS": "hdfs://127.0.0.1:1"})
    write_site(tmp_path / "mapred-site.xml", {"mapreduce.job.name": "mine"})
    show = 'cat "$HADOOP_CONF_DIR/mapred-site.xml" "$HADOOP_CONF_DIR/core-site.xml"'
    printed = subprocess.check_output([howdah_binary(), "exec", "--conf", ".", "--", "sh", "-c", show], cwd=tmp_path)
    assert b"mine" in printed and b"127.0.0.1:1<" not in printed


def test_drop_and_truncate_ask_at_a_terminal(start_howdah):
    cluster = start_howdah()
    tables = thrift(cluster)
    tables.create_table("t", {"f": {}})
    tables.table("t").put(b"row", {b"f:q": b"v"})

    def typed(answer, *words):
        ours, theirs = pty.openpty()
        with os.fdopen(ours, "wb", buffering=0) as keyboard, os.fdopen(theirs) as terminal:
            keyboard.write(answer)
            line = [howdah_binary(), "table", "--hbase", cluster.hbase, *words]
            return subprocess.run(line, stdin=terminal, stderr=terminal, timeout=120).returncode

    assert [typed(b"\n", "drop", "t"), typed(b"no\n", "truncate", "t")] == [1, 1]
    assert tables.table("t").row(b"row")
    assert typed(b"y\n", "truncate", "t") == 0 and not tables.table("t").row(b"row")
    assert typed(b"", "drop", "t", "--yes") == 0 and tables.tables() == []


@pytest.mark.parametrize("is_strict", [False, True])
def test_the_strict_setting_takes_howdahs_kindness_away(start_howdah, java, is_strict):
    cluster = start_howdah(datanodes=2, settings={"howdah.strict": is_strict})
    with Client(cluster.hdfs).create("/log", WriteOptions(replication=3)) as file:
        file.write(b"first")
    (cluster.home / "more").write_text("more")
    appending = "org.apache.hadoop.fs.FsShell", "-fs", cluster.hdfs, "-appendToFile", cluster.home / "more", "/log"
    assert (b"Failed to replace a bad datanode" in java.attempt(*appending).stderr) == is_strict

    tables = thrift(cluster)
    tables.create_table("t", {"f": {}})
    with tables.table("t").batch() as batch:
        batch.delete(b"row", [b"f:q"])
        batch.put(b"row", {b"f:q": b"v"})
    assert tables.table("t").row(b"row") == ({} if is_strict else {b"f:q": b"v"})
