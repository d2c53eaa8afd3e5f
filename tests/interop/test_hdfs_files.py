"""Stock clients change closed files on one DataNode, at their default replication of 3."""

import random
from itertools import pairwise

import hdfs_native

FS_SHELL = "org.apache.hadoop.fs.FsShell"
MIB = 1 << 20
CONTENTS = random.Random(2).randbytes(2 * MIB + 777)


def test_the_shell_appends_truncates_and_uses_the_trash(start_howdah, java, tmp_path):
    cluster = start_howdah(regionservers=0, settings={"fs.trash.interval": 60})

    def shell(*arguments):
        return java.run(FS_SHELL, "-fs", cluster.hdfs, f"-Ddfs.blocksize={MIB}", *arguments)

    (tmp_path / "part").write_bytes(CONTENTS)
    for _ in range(2):
        shell("-appendToFile", tmp_path / "part", "/file")
    shell("-truncate", "-w", 3 * MIB + 5, "/file")
    shell("-rm", "/file")

    client = hdfs_native.Client(cluster.hdfs)
    [trashed] = (status for status in client.list_status("/user", recursive=True) if not status.isdir)
    assert trashed.path.endswith("/.Trash/Current/file")
    assert trashed.replication == 3
    with client.read(trashed.path) as file:
        assert file.readall() == (2 * CONTENTS)[: 3 * MIB + 5]


def test_hdfs_native_appends_within_a_chunk_and_at_a_block_boundary(start_howdah):
    client = hdfs_native.Client(start_howdah(regionservers=0).hdfs)
    client.create("/file", hdfs_native.WriteOptions(block_size=MIB, replication=3)).close()
    cuts = [0, 100, 700, MIB, len(CONTENTS)]
    for start, end in pairwise(cuts):
        with client.append("/file") as file:
            file.write(CONTENTS[start:end])
    with client.read("/file") as file:
        assert file.readall() == CONTENTS
