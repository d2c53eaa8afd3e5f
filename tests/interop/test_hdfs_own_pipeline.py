"""Howdah's client rebuilds a pipeline of Apache's DataNodes."""

import random
import subprocess

import pytest

from harness.cluster import howdah_binary


def open_bytes(node):
    return sum(path.stat().st_size for path in node.data.glob("current/*/current/rbw/blk_*"))


@pytest.mark.slow
def test_a_spare_node_takes_the_place_of_one_that_is_killed(nodes):
    nodes.add("namenode", "apache")
    datanodes = [nodes.add("datanode", "apache", wait=False) for _ in range(3)]
    for node in datanodes:
        node.wait()
    contents, fs = random.Random(1).randbytes(6 << 20), [howdah_binary(), "fs", "--fs", nodes.hdfs]

    with subprocess.Popen([*fs, "-D", "dfs.replication=2", "put", "-", "/file"], stdin=subprocess.PIPE) as put:
        put.stdin.write(contents[: 3 << 20])
        put.stdin.flush()
        nodes.wait_for("namenode0", lambda: sum(open_bytes(node) > 1 << 20 for node in datanodes) == 2, timeout=120)
        victim = next(filter(open_bytes, datanodes))
        victim.kill()
        put.communicate(contents[3 << 20 :], timeout=300)
    assert put.returncode == 0

    for node in set(datanodes) - {victim}:
        (replica,) = [path for path in node.data.glob("**/finalized/**/blk_*") if not path.suffix]
        assert replica.read_bytes() == contents
    assert subprocess.run([*fs, "cat", "/file"], stdout=subprocess.PIPE, check=True).stdout == contents
