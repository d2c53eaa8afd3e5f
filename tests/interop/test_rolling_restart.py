"""Every role restarts in turn under stock clients' writes, and then any one disk is lost."""

import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import howdah_binary


def howdah(*words):
    return subprocess.run([howdah_binary(), *words], capture_output=True, text=True, check=True, timeout=120).stdout


def kill_all(nodes):
    for node in nodes.members:
        node.kill()


def wait_out_a_former_master(node):
    """A Master that has lost its disk is a stranger to its own lock. So it is started again, as its unit would do."""
    deadline = time.monotonic() + 120
    while True:
        try:
            return node.wait()
        except RuntimeError as ended:
            if "another Master holds" not in str(ended) or time.monotonic() > deadline:
                raise
        time.sleep(5)
        node.start(wait=False)


def write_through_a_rolling_restart(nodes, java):
    """The acknowledged rows, and the last acknowledged length of each file."""
    rows, lengths, counts = set(), {}, Counter()

    def collect(lines):
        for kind, name, length in map(str.split, lines):
            if kind == "put":
                rows.add(name)
            else:
                lengths[name] = int(length)
            counts[kind] += 1

    def await_progress():
        before, deadline = counts.copy(), time.monotonic() + 120
        while any(counts[kind] < before[kind] + 3 for kind in ("put", "hsync", "close")):
            assert time.monotonic() < deadline, f"a writer is stuck: {before}, then {counts}"
            time.sleep(0.05)

    with (
        ThreadPoolExecutor() as pool,
        java.start("SteadyWriters", f"zookeeper={nodes.zookeeper}", nodes.hdfs) as writers,
    ):
        collected = pool.submit(collect, writers.stdout)
        await_progress()
        # The DataNodes come last, so that no restart of a RegionServer gives the tables a fresh log after them.
        for node in sorted(nodes.members, key=lambda node: node.role == "datanode"):
            assert node.stop() == 0
            node.start()
            await_progress()
        kill_all(nodes)
        writers.kill()
        collected.result()
    return rows, lengths


@pytest.mark.long
def test_a_rolling_restart_and_the_loss_of_any_one_disk_lose_nothing(nodes, java, tmp_path):
    nodes.settings["dfs.replication"] = 3
    name_directories = [nodes.home / "names0", nodes.home / "names1"]
    nodes.add("namenode", settings={"dfs.namenode.name.dir": ",".join(map(str, name_directories))})
    for role in ("datanode", "datanode", "datanode", "secondary"):
        nodes.add(role)
    nodes.add_hbase(2, "howdah")
    rows, lengths = write_through_a_rolling_restart(nodes, java)
    disks = name_directories + [node.data for node in nodes.members if node.data.exists()]
    for disk in disks:
        shutil.copytree(disk, tmp_path / "kept" / disk.name)

    for lost in disks:
        for disk in disks:
            shutil.rmtree(disk, ignore_errors=True)
            if disk != lost:
                shutil.copytree(tmp_path / "kept" / disk.name, disk)
        for node in nodes.members:
            node.start(wait=False)
        for node in nodes.members:
            wait_out_a_former_master(node)
        assert rows - set(java.run("TableChecker", f"zookeeper={nodes.zookeeper}").split()) == set(), lost
        found = dict(map(str.split, java.run("FileChecker", nodes.hdfs, "/steady").splitlines()))
        assert {path: length for path, length in lengths.items() if int(found.get(path, -1)) < length} == {}, lost
        kill_all(nodes)


def test_a_regionserver_follows_its_only_datanode_to_another_port(nodes):
    nodes.settings["dfs.replication"] = 1
    nodes.add("namenode")
    datanode = nodes.add("datanode")
    nodes.add_hbase(1, "howdah")
    table = ("table", "--hbase", nodes.hbase)
    howdah(*table, "create", "t", "f")
    howdah(*table, "put", "t", "before", "f:q", "v")
    logs = howdah("fs", "--fs", nodes.hdfs, "ls", "-C", "/hbase/WALs/*")

    datanode.stop()
    datanode.endpoints.clear()
    datanode.start()
    howdah(*table, "put", "t", "after", "f:q", "v")
    assert logs.split()[-1] in howdah("fs", "--fs", nodes.hdfs, "ls", "-C", "/hbase/WALs/*")
    assert all(row in howdah(*table, "scan", "t") for row in ("before", "after"))
