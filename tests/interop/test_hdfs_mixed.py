"""Clusters of Howdah's nodes and Apache's."""

import json
import signal
import urllib.request
from collections import defaultdict

import pytest

from harness.session import BLOCK_SIZE, eventually, session

pytestmark = pytest.mark.slow

BRISK = {"dfs.heartbeat.interval": 1, "dfs.namenode.redundancy.interval.seconds": 1}


@pytest.fixture(scope="module")
def client(java):
    with session(java) as running:
        yield running


def incremental_reports(namenode):
    """How many an Apache NameNode has counted."""
    url = f"{namenode.endpoints['http']}/jmx?qry=Hadoop:service=NameNode,name=NameNodeActivity"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return json.load(reply)["beans"][0]["BlockReceivedAndDeletedOps"]


def checksums(client, url, length):
    return [
        client.ask(mode, url, part) for mode in ("MD5MD5CRC", "COMPOSITE_CRC") for part in (700, length - 9, length)
    ]


def write_append_and_truncate(client, url, replication, datanodes):
    client.put(url, BLOCK_SIZE + 1000, replication)
    client.ask("append", url)
    client.ask("write", url, 100_000)
    client.ask("close", url)
    assert client.read(url) == BLOCK_SIZE + 101_000
    assert client.ask("truncate", url, BLOCK_SIZE + 777) == "false"
    eventually(lambda: client.ask("closed", url) == "true", "the truncate is done")
    assert client.read(url) == BLOCK_SIZE + 777
    eventually(lambda: client.is_replicated(url, replication, datanodes), "equal replicas")


def copy_to_a_new_node(client, url, replication, datanodes):
    client.ask("replicate", url, replication)
    eventually(lambda: client.is_replicated(url, replication, datanodes), "the new node has a copy")


@pytest.mark.parametrize(("maker", "other"), [("apache", "howdah"), ("howdah", "apache")])
def test_datanodes_of_the_other_make_serve_a_namenode_alone_and_beside_its_own(nodes, client, maker, other):
    # Among so few nodes, Apache's NameNode takes one with a connection or two for too busy to be written to.
    nodes.settings |= BRISK | {"dfs.namenode.redundancy.considerLoad": "false"}
    namenode, guest = nodes.add("namenode", maker), nodes.add("datanode", other)
    alone, shared, repaired = (f"{nodes.hdfs}/{name}" for name in ("alone", "shared", "repaired"))
    write_append_and_truncate(client, alone, 1, [guest])
    guest_checksums = checksums(client, alone, BLOCK_SIZE + 777)
    if maker == "apache":
        eventually(lambda: incremental_reports(namenode) >= 3, "Apache's metrics show the reports")

    own = nodes.add("datanode", maker)
    copy_to_a_new_node(client, alone, 2, [guest, own])
    datanodes = [guest, own, nodes.add("datanode")]
    write_append_and_truncate(client, shared, 3, datanodes)

    # The client has a survivor copy the open replica to the node that takes the place of a dead one.
    client.ask("create", repaired, 3)
    client.ask("write", repaired, 100_000)
    victim = datanodes.pop()
    datanodes.append(nodes.add("datanode", other))
    victim.kill()
    client.ask("write", repaired, 100_000)
    client.ask("close", repaired)
    assert client.read(repaired) == 200_000
    eventually(lambda: client.is_replicated(repaired, 3, datanodes), "the new node has joined the pipeline")

    guest.kill()
    assert checksums(client, alone, BLOCK_SIZE + 777) == guest_checksums
    assert client.read(alone) == BLOCK_SIZE + 777


def test_a_datanode_serves_two_namenodes_and_losing_one_holds_up_no_report_to_the_other(nodes, client):
    # Heartbeats are too rare to carry a report.
    nodes.settings |= {"howdah.cluster.id": "CID-shared", "dfs.heartbeat.interval": 600}
    ours, theirs = nodes.add("namenode"), nodes.add("namenode", "apache")
    nodes.add("datanode", namenodes=[ours, theirs])
    for namenode in (ours, theirs):
        client.put(f"{namenode.hdfs}/before", 1000, replication=1)

    # A file closes only once its block is reported. A stopped process keeps its sockets and answers nothing.
    client.ask("create", f"{theirs.hdfs}/unreported", 1)
    client.ask("write", f"{theirs.hdfs}/unreported", 1000)
    nodes.processes[theirs.name].send_signal(signal.SIGSTOP)
    client.ask("write", f"{theirs.hdfs}/unreported", BLOCK_SIZE - 1000)
    client.put(f"{ours.hdfs}/while-stopped", 1000, replication=1)
    theirs.kill()
    client.put(f"{ours.hdfs}/while-dead", 1000, replication=1)
    assert [client.read(f"{ours.hdfs}/{name}") for name in ("before", "while-stopped", "while-dead")] == [1000] * 3


def test_a_datanode_takes_over_the_directory_of_an_apache_one(nodes, java, client):
    nodes.settings |= BRISK
    nodes.add("namenode")
    theirs = nodes.add("datanode", "apache")
    closed, unclosed = f"{nodes.hdfs}/closed", f"{nodes.hdfs}/unclosed"
    client.put(closed, BLOCK_SIZE + 1000, replication=1)
    with session(java) as writer:
        writer.ask("create", unclosed, 1)
        writer.ask("write", unclosed, 70_000)
    theirs.kill()

    ours = nodes.add("datanode", data=theirs.data)
    assert client.is_replicated(closed, 1, [ours])
    client.ask("recover", unclosed)
    eventually(lambda: client.ask("closed", unclosed) == "true", "the open file is recovered")
    client.ask("append", closed)
    client.ask("write", closed, 1000)
    client.ask("close", closed)
    assert (client.read(closed), client.read(unclosed)) == (BLOCK_SIZE + 2000, 70_000)

    def dfsadmin(*arguments):
        address = ours.endpoints["datanode_ipc"]
        return java.run("org.apache.hadoop.hdfs.tools.DFSAdmin", "-fs", nodes.hdfs, *arguments, address)

    assert "Blocks: 3" in dfsadmin("-getVolumeReport")
    assert "Software version: 3.4.2" in dfsadmin("-getDatanodeInfo")
    assert "Triggering a full block report" in dfsadmin("-triggerBlockReport")
    dfsadmin("-shutdownDatanode")
    assert nodes.processes[ours.name].wait(timeout=60) == 0
    assert "shut it down" in ours.log()


def test_apache_hbase_on_howdah_loses_no_row_with_its_regionserver(nodes, java):
    nodes.settings |= {"zookeeper.session.timeout": 20_000}
    nodes.add("namenode")
    for _ in range(3):
        nodes.add("datanode")
    nodes.add_hbase()
    way, acknowledged = f"zookeeper={nodes.zookeeper}", defaultdict(set)
    with java.start("TableWriters", way) as writers:
        for kind, name in map(str.split, writers.stdout):
            acknowledged[kind].add(name)
            if "regionserver0" in nodes.processes and len(acknowledged["put"]) >= 300 and acknowledged["create"]:
                command = nodes.processes["regionserver0"].args
                nodes.kill("regionserver0")
                # What is in the pipe was acknowledged too, so reading goes on.
                writers.kill()
    assert "regionserver0" not in nodes.processes, "the writers stopped by themselves"

    nodes.spawn("regionserver1", command)
    found = set(java.run("TableChecker", way, timeout=900).split())
    assert (acknowledged["put"] | acknowledged["batch"] | acknowledged["create"]) - found == set()
    assert acknowledged["delete"] & found == set()
