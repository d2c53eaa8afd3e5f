"""Real processes die, and disks rot and fill, under a stock Java client. Nothing acknowledged is lost, and every block
gets back to its number of replicas."""

import errno
import subprocess
from contextlib import suppress

import pytest

from harness.session import BLOCK_SIZE, eventually, replica_file, session, stored

# A silent DataNode is dead after five seconds.
BRISK = {
    "dfs.heartbeat.interval": "300ms",
    "dfs.namenode.heartbeat.recheck-interval": 1000,
    "dfs.namenode.redundancy.interval.seconds": 1,
    "dfs.namenode.reconstruction.pending.timeout-sec": 5,
}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def client(java):
    with session(java) as running:
        yield running


def start(nodes, datanodes, **settings):
    nodes.settings |= BRISK | settings
    return nodes.add("namenode"), [nodes.add("datanode") for _ in range(datanodes)]


def open_past_first_block(client, url):
    client.ask("create", url, 3)
    return int(client.ask("write", url, BLOCK_SIZE + 100_000))


def assert_sound(client, url, length, live):
    assert client.read(url) == length
    eventually(lambda: client.is_replicated(url, 3, live), "three equal replicas of each block")
    assert client.read(url) == length


@pytest.mark.parametrize("position", [pytest.param(0, marks=slow), 1, pytest.param(2, marks=slow)])
def test_a_write_outlives_any_node_of_its_pipeline(nodes, client, position):
    _, datanodes = start(nodes, 4)
    url = f"{nodes.hdfs}/file"
    length = open_past_first_block(client, url)
    address = client.ask("pipeline", url).split(",")[position]
    victim = next(node for node in datanodes if node.address == address)

    client.send("write", url, 1_500_000)
    victim.kill()
    client.answer()
    client.ask("write", url, 100_000)
    survivors = [node for node in datanodes if node is not victim]
    assert set(client.ask("pipeline", url).split(",")) == {node.address for node in survivors}
    client.ask("write", url, BLOCK_SIZE)
    client.ask("close", url)
    length += 1_600_000 + BLOCK_SIZE
    assert_sound(client, url, length, survivors)

    # It comes back with one replica too many and one that is stale.
    victim.start()
    assert_sound(client, url, length, datanodes)
    eventually(lambda: not list(victim.data.glob("current/*/current/rbw/blk_*")), "the stale replica is deleted")


@slow
def test_what_a_killed_writer_flushed_is_recovered(nodes, java, client):
    _, datanodes = start(nodes, 3)
    url = f"{nodes.hdfs}/file"
    with session(java) as writer:
        acknowledged = open_past_first_block(writer, url)
        writer.send("write", url, 20 * BLOCK_SIZE)
        eventually(lambda: client.read(url) > acknowledged, "the writer goes on")
    visible = client.read(url)

    client.ask("recover", url)
    eventually(lambda: client.ask("closed", url) == "true", "the file is closed")
    length = client.read(url)
    assert length >= visible > acknowledged
    client.ask("append", url)
    client.ask("write", url, 1000)
    client.ask("close", url)
    assert_sound(client, url, length + 1000, datanodes)


@slow
def test_a_write_outlives_the_namenode(nodes, client):
    namenode, datanodes = start(nodes, 3)
    closed, url = f"{nodes.hdfs}/closed", f"{nodes.hdfs}/open"
    client.put(closed, 5000)
    length = open_past_first_block(client, url)

    client.send("write", url, 1_000_000)
    namenode.kill()
    client.answer()
    namenode.start()

    def has_heard_of_all():
        # Java's client does not repeat a call that meets the old connection, or safe mode.
        with suppress(RuntimeError):
            return client.is_replicated(closed, 3, datanodes)

    eventually(has_heard_of_all, "the DataNodes have reported")
    assert client.read(url) == length + 1_000_000
    client.ask("write", url, BLOCK_SIZE)
    client.ask("close", url)
    assert_sound(client, url, length + 1_000_000 + BLOCK_SIZE, datanodes)
    assert_sound(client, closed, 5000, datanodes)


def flip_a_bit(node, name):
    with replica_file(node, name).open("r+b") as replica:
        replica.seek(70_000)
        byte = replica.read(1)[0]
        replica.seek(70_000)
        replica.write(bytes([byte ^ 4]))


def test_the_scrubber_finds_a_flipped_bit_and_the_replica_is_replaced(nodes, client):
    _, datanodes = start(nodes, 3, **{"dfs.datanode.scan.period.hours": "1s"})
    url = f"{nodes.hdfs}/file"
    client.put(url, 100_000)
    (name,) = client.blocks(url)
    sound = stored(datanodes[0], name)
    flip_a_bit(datanodes[0], name)
    eventually(lambda: stored(datanodes[0], name) == sound, "the replica is replaced")
    assert_sound(client, url, 100_000, datanodes)


@slow
def test_a_reader_gets_past_flipped_bits_and_has_them_mended(nodes, client):
    _, datanodes = start(nodes, 3, **{"dfs.datanode.scan.period.hours": -1})
    url = f"{nodes.hdfs}/file"
    client.put(url, 100_000)
    eventually(lambda: client.is_replicated(url, 3, datanodes), "all replicas are reported")
    # A reader meets only those that are listed before a sound one.
    name, listed = client.ask("blocks", url).split("=")
    for node in datanodes:
        if node.address in listed.split(",")[:2]:
            flip_a_bit(node, name)
    eventually(lambda: client.read(url) and client.is_replicated(url, 3, datanodes), "both replicas are replaced")
    assert client.read(url) == 100_000


@pytest.fixture
def small_disk(tmp_path):
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", tmp_path], capture_output=True)
    if mounted.returncode:
        pytest.skip(f"a tmpfs cannot be mounted here: {mounted.stderr.decode().strip()}")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@slow
def test_a_disk_that_fills_during_a_write_is_used_again_when_it_has_room(small_disk, nodes, client):
    _, datanodes = start(nodes, 2)
    datanodes.append(nodes.add("datanode", data=small_disk / "data"))
    url, ballast = f"{nodes.hdfs}/file", small_disk / "ballast"
    length = open_past_first_block(client, url)
    # With three nodes and none to spare, Java's client would end the write.
    spare = nodes.add("datanode")
    with pytest.raises(OSError) as full:
        ballast.write_bytes(bytes(32 << 20))
    assert full.value.errno == errno.ENOSPC

    client.ask("write", url, 2 * BLOCK_SIZE)
    client.ask("close", url)
    length += 2 * BLOCK_SIZE
    assert_sound(client, url, length, [*datanodes, spare])

    spare.kill()
    ballast.unlink()
    assert_sound(client, url, length, datanodes)
