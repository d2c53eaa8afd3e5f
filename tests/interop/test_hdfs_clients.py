"""Stock HDFS clients on three DataNodes. The slow tier holds Apache's servers to the same expectations."""

import random

import hdfs_native
import pytest

from harness.apache import Apache

MIB = 1 << 20
CONTENTS = random.Random(1).randbytes(3 * MIB + 12_345)
FS_SHELL = "org.apache.hadoop.fs.FsShell"
DENIED = "AccessControlException"


@pytest.fixture(scope="module")
def apache_hdfs(tmp_path_factory):
    # Apache would leave a DataNode out of a pipeline for being busier than the other two.
    settings = {"dfs.namenode.redundancy.considerLoad": "false"}
    with Apache(tmp_path_factory.mktemp("apache"), datanodes=3, regionservers=0, settings=settings) as cluster:
        yield cluster


@pytest.fixture(params=["howdah", pytest.param("apache", marks=pytest.mark.slow)])
def cluster(request, start_howdah):
    if request.param == "apache":
        return request.getfixturevalue("apache_hdfs")
    return start_howdah(datanodes=3, regionservers=0)


def outcomes(output):
    return dict(line.split("=", 1) for line in output.splitlines())


def replicas_on_disk(cluster, contents):
    """How many block files hold exactly these bytes."""
    candidates = (file for file in cluster.home.rglob("blk_*") if file.suffix != ".meta")
    return sum(file.stat().st_size == len(contents) and file.read_bytes() == contents for file in candidates)


def test_the_shell_puts_lists_reads_moves_and_removes_a_file_of_several_blocks(cluster, java, tmp_path):
    def shell(*arguments):
        return java.run(FS_SHELL, "-fs", cluster.hdfs, f"-Ddfs.blocksize={MIB}", "-Ddfs.replication=3", *arguments)

    (tmp_path / "original").write_bytes(CONTENTS)
    shell("-mkdir", "-p", "/shell/in")
    shell("-put", tmp_path / "original", "/shell/in/file")

    mode, replication, _, _, length, _, _, path = shell("-ls", "/shell/in").splitlines()[1].split()
    assert (mode, replication, int(length), path) == ("-rw-r--r--", "3", len(CONTENTS), "/shell/in/file")
    assert replicas_on_disk(cluster, CONTENTS[MIB : 2 * MIB]) == 3

    shell("-mv", "/shell/in/file", "/shell/moved")
    shell("-get", "/shell/moved", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENTS

    assert shell("-rm", "/shell/moved") == "Deleted /shell/moved\n"
    assert shell("-ls", "-R", "-C", "/shell") == "/shell/in\n"


def test_hdfs_native_puts_lists_reads_moves_and_removes_a_file_of_several_blocks(cluster):
    contents = CONTENTS[::-1]
    client = hdfs_native.Client(cluster.hdfs)
    client.mkdirs("/native/in", create_parent=True)
    with client.create("/native/in/file", hdfs_native.WriteOptions(block_size=MIB, replication=3)) as file:
        file.write(contents)

    listed = [(status.path, status.length, status.replication) for status in client.list_status("/native/in")]
    assert listed == [("/native/in/file", len(contents), 3)]
    assert replicas_on_disk(cluster, contents[MIB : 2 * MIB]) == 3

    client.rename("/native/in/file", "/native/moved")
    with client.read("/native/moved") as file:
        assert file.readall() == contents
        assert file.read_range(MIB - 700, 1500) == contents[MIB - 700 : MIB + 800]

    assert client.delete("/native/moved")
    assert [status.path for status in client.list_status("/native", recursive=True)] == ["/native/in"]
    with pytest.raises(FileNotFoundError):
        client.get_file_info("/native/moved")


def test_owners_and_permissions_are_enforced(cluster, java):
    assert outcomes(java.run("Permissions", cluster.hdfs)) == {
        "owner creates": "allowed",
        "new file": "rw-r--r-- alice staff",
        "other reads": "allowed",
        "other creates": DENIED,
        "other overwrites": DENIED,
        "other deletes": DENIED,
        "other renames": DENIED,
        "other changes mode": DENIED,
        "owner gives away": DENIED,
        "other reads private": DENIED,
        "superuser reads private": "allowed",
        "other lists private": DENIED,
        "other looks through private": DENIED,
        "other deletes under sticky bit": DENIED,
        "owner deletes under sticky bit": "allowed",
    }


def test_an_open_file_shows_what_was_flushed_and_recovering_its_lease_shuts_the_writer_out(cluster, java):
    length = str(1024 + MIB)
    assert outcomes(java.run("OpenFile", cluster.hdfs, "/open")) == {
        **{f"read after {flushed}": flushed for flushed in ("100", "300", "1024", length)},
        "closed while written": "false",
        "second create": "remote AlreadyBeingCreatedException",
        "closed after recovery": "true",
        "recover again": "true",
        "old writer": "refused",
        "length": length,
        "read after recovery": length,
    }
