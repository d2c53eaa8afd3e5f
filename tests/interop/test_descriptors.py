"""Java writers and idle readers, on a cluster that is short of file descriptors."""

import pytest

from harness.cluster import Howdah
from harness.gateways import thrift


class Limited(Howdah):
    descriptors = 1024

    def spawn(self, name, command):
        return super().spawn(name, ["sh", "-c", f'ulimit -n {self.descriptors} && exec "$0" "$@"', *command])


def test_writers_are_refused_at_the_open_or_finish_whatever_the_readers_take(tmp_path, java):
    with Limited(tmp_path) as cluster:
        thrift(cluster).create_table("t", {"f": {}})
        thrift(cluster).table("t").put(b"before", {b"f:q": b"1"})
        written, refusal = java.run("ManyFiles", cluster.hdfs, 400, 250, (1 << 20) + 1, timeout=600).split(" ", 1)
        assert 200 < int(written) < 400
        assert "limit of 1024 open files (ulimit -n)" in refusal
        thrift(cluster).table("t").put(b"after", {b"f:q": b"1"})
        log = cluster.log("howdah")
        assert "the limit of 1024 open files (ulimit -n) is near, so idle connections are closed" in log
        assert "ERROR" not in log and "Too many open files" not in log


@pytest.mark.slow
def test_five_thousand_files_are_open_at_once(tmp_path, java):
    cluster = Limited(tmp_path, settings={"howdah.durability": "flush"})
    cluster.descriptors = 20_000
    with cluster:
        assert java.run("ManyFiles", cluster.hdfs, 5000, 0, 1000, timeout=1200).strip() == "5000 none"
