"""The commands of docs/guides/faults.md, and stock clients under faults that come over HTTP."""

import json
import re
import subprocess
import urllib.error
import urllib.request

import pytest
from hdfs_native import Client

from harness import docs
from harness.cluster import howdah_binary
from harness.session import session


def post(cluster, **order):
    with urllib.request.urlopen(f"{cluster.http}/faults", json.dumps(order).encode()) as answer:
        return answer.read().decode()


def test_every_classic_failure_is_taken(start_howdah):
    cluster = start_howdah(datanodes=3, regionservers=2, flags=["--faults", "--namenodes", "3"])
    for path in ("/logs/current", "/data/part-0"):
        with Client(cluster.hdfs).create(path) as file:
            file.write(bytes(2000))
    commands = re.findall(r"`howdah (fault [^`]+)`", docs.section("docs/guides/faults.md", "Classic failures"))
    assert len(commands) > 10
    for command in commands:
        subprocess.run([howdah_binary(), *command.split(), "--http", cluster.http], check=True)
        post(cluster, fault="clear")


def test_the_java_client_reads_past_bit_rot_and_writes_past_a_full_disk_until_it_loses_its_lease(start_howdah, java):
    cluster = start_howdah(datanodes=2, regionservers=0, flags=["--faults"])
    with session(java) as client:
        client.put(f"{cluster.hdfs}/rotten", 5000, replication=2)
        post(cluster, fault="corrupt", path="/rotten", offset=4000)
        assert client.read(f"{cluster.hdfs}/rotten") == 5000

        post(cluster, fault="fill-disk", role="datanode-0")
        client.put(f"{cluster.hdfs}/squeezed", 5000, replication=2)
        assert [len(holders) for holders in client.blocks(f"{cluster.hdfs}/squeezed").values()] == [1]

        client.ask("create", f"{cluster.hdfs}/taken", 1)
        post(cluster, fault="expire-lease", path="/taken")
        with pytest.raises(RuntimeError, match=r"(?i)lease|not open"):
            client.ask("write", f"{cluster.hdfs}/taken", 10)
            client.ask("close", f"{cluster.hdfs}/taken")


def test_a_web_page_cannot_send_a_fault(start_howdah):
    cluster = start_howdah(regionservers=0, flags=["--faults"])
    order = json.dumps({"fault": "kill", "role": "namenode"}).encode()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(urllib.request.Request(f"{cluster.http}/faults", order, {"Origin": "http://a.example"}))
    assert post(cluster, fault="list") == "no fault is in force\n"
