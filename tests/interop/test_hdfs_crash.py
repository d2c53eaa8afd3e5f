"""What stock Java writers were told is stored outlives `kill -9`, with no step between the restart and reading it."""

from collections import Counter

import pytest

# How many acknowledgements of each kind come before the kill. The flushed files are past their first block by then.
ENOUGH = {"hflush": 100, "hsync": 100, "small": 20, "large": 2}


def write_until_killed(cluster, java):
    """The last acknowledged length of each file."""
    acknowledged, counts = {}, Counter()
    with java.start("FileWriters", cluster.hdfs) as writers:
        for line in writers.stdout:
            kind, path, length = line.split()
            acknowledged[path] = int(length)
            counts[kind] += 1
            if cluster.processes and all(counts[kind] >= enough for kind, enough in ENOUGH.items()):
                cluster.kill()
                # What is in the pipe was acknowledged too, so reading goes on.
                writers.kill()
    assert not cluster.processes, f"the writers stopped by themselves after {counts}"
    return acknowledged


def read_back(cluster, java):
    lines = java.run("FileChecker", cluster.hdfs, "/hflush", "/hsync", "/small", "/large").splitlines()
    return {path: int(length) for path, length in map(str.split, lines)}


@pytest.mark.parametrize(("datanodes", "durability"), [(3, "fsync"), (1, "flush")])
def test_everything_acknowledged_is_there_after_a_kill(start_howdah, java, datanodes, durability):
    cluster = start_howdah(datanodes=datanodes, regionservers=0, settings={"howdah.durability": durability})
    acknowledged = write_until_killed(cluster, java)

    cluster.start()
    found = read_back(cluster, java)
    assert {path: length for path, length in acknowledged.items() if found.get(path, -1) < length} == {}

    cluster.kill()
    cluster.start()
    assert read_back(cluster, java) == found
