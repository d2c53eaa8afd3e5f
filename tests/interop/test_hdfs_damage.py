"""Damaged replicas, lost disks and unusual streams under a stock Java client, and the commands that give a way on."""

import subprocess

import pytest

from harness.cluster import howdah_binary
from harness.session import BLOCK_SIZE, eventually, replica_file, session, stored
from test_admin_command import Command

BRISK = {"dfs.heartbeat.interval": "200ms", "dfs.namenode.redundancy.interval.seconds": "200ms"}


@pytest.fixture(scope="module")
def client(java):
    with session(java) as running:
        yield running


def flip(node, name, offset):
    with replica_file(node, name).open("r+b") as replica:
        replica.seek(offset)
        byte = replica.read(1)[0]
        replica.seek(offset)
        replica.write(bytes([byte ^ 1]))


def test_a_late_fsync_an_unverified_read_and_a_second_try_at_a_pipeline(start_howdah, java):
    cluster = start_howdah(datanodes=3, regionservers=0, flags=["--faults"])
    for fault in (["delay", "fsync", "--millis", "300"], ["kill", "datanode-1"]):
        subprocess.run([howdah_binary(), "fault", *fault, "--http", cluster.http], check=True)
    *pipelines, unverified, raced = java.run("AwkwardStreams", cluster.hdfs).splitlines()
    assert pipelines == ["pipeline 2"] * 12
    assert unverified == "unverified true"
    while_open, closed, read = map(int, raced.split()[1:])
    assert while_open <= closed == read == 1_200_000


def test_two_damaged_replicas_make_a_sound_block_and_what_is_damaged_in_both_can_be_left_out(nodes, client):
    nodes.settings |= BRISK
    nodes.add("namenode")
    datanodes, url = [nodes.add("datanode") for _ in range(2)], f"{nodes.hdfs}/file"
    client.put(url, 1_000_000, replication=2)
    eventually(lambda: client.is_replicated(url, 2, datanodes), "both replicas are reported")
    name, listed = client.ask("blocks", url).split("=")
    first, second = sorted(datanodes, key=lambda node: listed.split(",").index(node.address))
    sound = stored(first, name)
    flip(first, name, 100)
    flip(second, name, 900_000)
    client.ask("head", url, 200)
    eventually(lambda: stored(first, name) == stored(second, name) == sound, "both replicas are rebuilt")
    assert client.read(url) == 1_000_000

    for node in datanodes:
        flip(node, name, 5000)
    command = Command(nodes)
    assert command.text("rescue", "/file", "/copy", status=3).splitlines()[0] == "lost  512 bytes from byte 4608"
    copy = subprocess.run([howdah_binary(), "fs", "--fs", nodes.hdfs, "cat", "/copy"], capture_output=True, check=True)
    assert copy.stdout == sound[:4608] + bytes(512) + sound[5120:]
    assert command.text("fsck", "/file", status=3).startswith("corrupt           /file:")


def is_told_to_retry(client, url):
    try:
        client.ask("head", url, 1)
    except RuntimeError as refusal:
        return "RetriableException" in str(refusal)
    return False


def test_an_open_block_outlasts_a_start_without_its_directory_and_can_be_given_up(nodes, client, tmp_path):
    disks = [tmp_path / "one", tmp_path / "two"]
    nodes.settings |= BRISK
    nodes.add("namenode")
    datanode = nodes.add("datanode", settings={"dfs.datanode.data.dir": ",".join(map(str, disks))})
    command, length = Command(nodes), BLOCK_SIZE + 1000
    # New replicas go to the directories in turn, so both open blocks are in the same one.
    for name in ("awaited", "lost"):
        client.ask("create", f"{nodes.hdfs}/{name}", 1)
        client.ask("write", f"{nodes.hdfs}/{name}", length)
    (disk,) = (disk for disk in disks if any(disk.glob("**/rbw/blk_*")))
    datanode.kill()
    disk.rename(tmp_path / "unmounted")
    datanode.start()

    awaited, lost = f"{nodes.hdfs}/awaited", f"{nodes.hdfs}/lost"
    assert client.ask("recover", awaited) == "false"
    eventually(lambda: "recover --give-up" in datanode.log(), "a recovery has found no replica")
    assert client.ask("closed", awaited) == "false"
    eventually(lambda: not is_told_to_retry(client, awaited), "the NameNode expects no more DataNodes back")
    assert int(client.ask("head", awaited, BLOCK_SIZE)) == BLOCK_SIZE
    with pytest.raises(RuntimeError, match="BlockMissingException"):
        client.read(awaited)
    assert command.text("fsck", status=3).startswith("missing           /awaited:")
    assert "2 block(s) have no sound replica" in command.text("report", status=3)

    assert f"from byte {BLOCK_SIZE} on is lost: at least 1000 bytes" in command.text("recover", "--give-up", "/lost")
    assert client.read(lost) == BLOCK_SIZE

    datanode.kill()
    disk.rename(tmp_path / "stand-in")
    (tmp_path / "unmounted").rename(disk)
    datanode.start()
    command.text("recover", "/awaited")
    assert client.read(awaited) == length
    command.text("fsck")
