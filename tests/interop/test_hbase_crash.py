"""`kill -9` while stock clients write tables and files at once: all that either was told is stored is there."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from test_hdfs_crash import read_back, write_until_killed

# How many acknowledgements of each kind come before the file writers, which end in the kill, begin.
ENOUGH = {"put": 50, "batch": 1000, "delete": 20, "create": 2}


def write_both_until_killed(cluster, java):
    """The acknowledged names of each kind of table writer, and the acknowledged length of each file."""
    names, under_way = defaultdict(set), threading.Event()

    def collect(lines):
        for kind, name in map(str.split, lines):
            names[kind].add(name)
            if all(len(names[kind]) >= enough for kind, enough in ENOUGH.items()):
                under_way.set()

    with ThreadPoolExecutor() as pool, java.start("TableWriters", f"zookeeper={cluster.zookeeper}") as writers:
        collected = pool.submit(collect, writers.stdout)
        assert under_way.wait(timeout=120), "the table writers made too little progress"
        lengths = write_until_killed(cluster, java)
        writers.kill()
        collected.result()
    return names, lengths


@pytest.mark.parametrize(("datanodes", "durability"), [(3, "fsync"), (1, "flush")])
def test_everything_acknowledged_is_there_after_each_kill(start_howdah, java, datanodes, durability):
    cluster = start_howdah(datanodes=datanodes, regionservers=2, settings={"howdah.durability": durability})
    names, lengths = write_both_until_killed(cluster, java)

    for regionservers in (1, 3):
        cluster.regionservers = regionservers
        cluster.start()
        found = set(java.run("TableChecker", f"zookeeper={cluster.zookeeper}").split())
        assert (names["put"] | names["batch"] | names["create"]) - found == set()
        assert names["delete"] & found == set()
        files = read_back(cluster, java)
        assert {path: length for path, length in lengths.items() if files.get(path, -1) < length} == {}
        cluster.kill()
