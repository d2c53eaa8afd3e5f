"""A real disk fills up under a stock Java client, which then gets out of that with no restart. It needs root."""

import errno
import json
import subprocess
from contextlib import suppress

import pytest

from harness.cluster import Howdah, howdah_binary
from harness.session import Session, eventually

MIB = 1 << 20
DISK_MIB = 100


@pytest.fixture
def cluster(tmp_path):
    """Not started. Only its data is on the small disk."""
    cluster = Howdah(tmp_path)
    cluster.data.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_MIB}m,mode=700", "tmpfs", cluster.data]
    if (mounted := subprocess.run(mount, capture_output=True)).returncode:
        pytest.skip(f"a tmpfs cannot be mounted here: {mounted.stderr.decode().strip()}")
    yield cluster
    cluster.kill()
    subprocess.run(["umount", "--lazy", cluster.data], check=True)
    print(cluster.log("howdah")[-8000:])


def fill(ballast):
    with pytest.raises(OSError) as full, ballast.open("ab", buffering=0) as file:
        for _ in range(DISK_MIB + 1):
            file.write(bytes(MIB))
    assert full.value.errno == errno.ENOSPC


def problems(cluster):
    report = [howdah_binary(), "admin", "--fs", cluster.hdfs, "--json", "report"]
    return " ".join(json.loads(subprocess.run(report, stdout=subprocess.PIPE).stdout)["problems"])


def restart(cluster, client, meanwhile=lambda: None):
    cluster.kill()
    meanwhile()
    cluster.start()
    client.ask("connect", f"{cluster.hdfs},{cluster.zookeeper}")
    # The port is the same, so Hadoop uses its dead connection for one more call.
    with suppress(RuntimeError):
        client.ask("rm", "/nothing")


def assert_refused(client, *call):
    with pytest.raises(RuntimeError, match="No space left"):
        client.ask(*call)


def assert_writes_resume(client):
    def succeed():
        with suppress(RuntimeError):
            client.ask("write", "/resumed", 2)
            client.ask("put", "small", 1)
            return True

    eventually(succeed, "writes resume", timeout=30)


@pytest.mark.long
def test_a_disk_that_is_filled_with_files_with_rows_or_by_another_program(cluster, java):
    ballast = cluster.data / "ballast"
    with java.start("FullDisk", timeout=300) as process:
        client = Session(process)
        ballast.write_bytes(bytes((DISK_MIB - 32) * MIB))
        restart(cluster, client)
        for table in ("small", "large"):
            client.ask("create", table)
        client.ask("write", "/kept", 1)
        assert_writes_resume(client)
        ballast.unlink()

        assert_refused(client, "write", "/huge", DISK_MIB)
        assert client.read("/kept") == MIB
        client.ask("rm", "/huge")
        assert_writes_resume(client)

        before = int(client.ask("acknowledged", "-"))
        assert_refused(client, "put", "large", DISK_MIB)
        rows = int(client.ask("count", "large"))
        assert rows >= int(client.ask("acknowledged", "-")) - before > 100 * DISK_MIB * 0.7
        assert "No space left" in problems(cluster)
        restart(cluster, client)
        assert int(client.ask("count", "large")) == rows
        client.ask("truncate", "large")
        assert_writes_resume(client)

        # These rows are in the log alone when the last byte is taken.
        client.ask("put", "large", 10)
        restart(cluster, client, meanwhile=lambda: fill(ballast))
        assert client.ask("count", "large") == "1000"
        # The recovery has left some of the space that was set aside for it.
        assert_refused(client, "write", "/huge", DISK_MIB)
        fill(ballast)
        eventually(lambda: "No space left" in problems(cluster), "health says so")
        assert_refused(client, "write", "/refused", 1)
        assert_refused(client, "create", "refused")
        assert client.read("/kept") == MIB
        client.ask("rm", "/kept")
        client.ask("drop", "large")
        ballast.unlink()
        assert_writes_resume(client)
        assert problems(cluster) == ""
