"""`howdah fs` as a user runs it, with Hadoop's shell as the witness."""

import json
import os
import random
import signal
import subprocess

import pytest

from harness.cluster import howdah_binary

CONTENTS = random.Random(2).randbytes((2 << 20) + 5)


class Command:
    def __init__(self, url, folder):
        self.url = url
        self.line = [howdah_binary(), "fs", "--fs", url]
        self.options = {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    def start(self, *arguments):
        return subprocess.Popen([*self.line, *arguments], stdin=subprocess.PIPE, **self.options)

    def attempt(self, *arguments, stdin=b""):
        return subprocess.run([*self.line, *arguments], input=stdin, timeout=60, **self.options)

    def __call__(self, *arguments, stdin=b""):
        done = self.attempt(*arguments, stdin=stdin)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    def refusal(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 1
        return done.stderr.decode()

    def paths(self, directory):
        return [json.loads(line)["path"] for line in self("ls", "--json", directory).splitlines()]


@pytest.fixture
def cluster(start_howdah):
    return start_howdah(regionservers=0)


@pytest.fixture
def fs(cluster, tmp_path):
    (tmp_path / "local é").write_bytes(CONTENTS)
    return Command(cluster.hdfs, tmp_path)


def test_files_go_in_and_out_unchanged_and_are_listed_as_hadoop_lists_them(fs, java, tmp_path):
    fs("put", "-D", "dfs.blocksize=1m", "local é", "/in/")
    fs("-put", "-", "/in/deep/piped", stdin=b"piped")
    fs("put", "-", f"{fs.url}/in/deep/../empty")

    assert fs("-cat", "/in/deep/piped", "/in/empty", "/in/local é") == b"piped" + CONTENTS
    assert fs("get", "/in/deep/piped", "-") == b"piped"
    fs("-get", "/in/local é", "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENTS

    listed = ("-ls", "/in", "/in/deep/piped")
    assert fs(*listed).decode() == java.run("org.apache.hadoop.fs.FsShell", "-fs", fs.url, *listed)
    entry = json.loads(fs("ls", "--json", "/in/local é"))
    assert (entry["type"], entry["length"], entry["block_size"]) == ("file", len(CONTENTS), 1 << 20)


def test_a_relative_path_is_in_the_users_home(fs):
    fs("put", "local é")
    [home] = fs.paths("/user")
    assert fs.paths(".") == [f"{home}/local é"]


def test_nothing_is_replaced_without_force(fs, tmp_path):
    fs("put", "-", "/file", stdin=b"old")
    assert "-f replaces it" in fs.refusal("put", "local é", "/file")
    assert "-f replaces it" in fs.refusal("get", "/file", "local é")
    assert (fs("cat", "/file"), (tmp_path / "local é").read_bytes()) == (b"old", CONTENTS)

    (tmp_path / "link").symlink_to("local é")
    fs("put", "-f", "-", "/file", stdin=b"new")
    fs("get", "-f", "/file", "link")
    assert (tmp_path / "local é").read_bytes() == b"new"
    assert (fs.paths("/"), sorted(os.listdir(tmp_path))) == (["/file"], ["link", "local é"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_put_leaves_the_old_file_under_its_name(fs, stop):
    fs("put", "-", "/file", stdin=b"old")
    with fs.start("put", "-f", "-", "/file") as put:
        # Far more than a pipe holds, so the copy is under way when this returns.
        put.stdin.write(CONTENTS)
        put.stdin.flush()
        put.send_signal(stop)
        assert put.wait(60) == (130 if stop == signal.SIGINT else -stop)

    assert fs("cat", "/file") == b"old"
    drafts = [path for path in fs.paths("/") if path.endswith("._COPYING_")]
    assert len(drafts) == (0 if stop == signal.SIGINT else 1)


def test_a_get_that_fails_leaves_nothing(fs, cluster, tmp_path):
    fs("put", "local é", "/file")
    [block] = [file for file in cluster.data.rglob("blk_*") if file.suffix != ".meta"]
    block.write_bytes(CONTENTS[:-1] + bytes([CONTENTS[-1] ^ 1]))

    assert "checksum mismatch" in fs.refusal("get", "/file", "copy")
    assert os.listdir(tmp_path) == ["local é"]


def test_a_reader_that_has_seen_enough_ends_cat_quietly(fs):
    fs("put", "local é", "/file")
    with fs.start("cat", "/file") as cat:
        assert cat.stdout.read(10) == CONTENTS[:10]
        cat.stdout.close()
        assert (cat.wait(60), cat.stderr.read()) == (0, b"")


def test_an_error_names_its_cause(fs, cluster):
    assert "/missing" in fs.refusal("cat", "/missing")
    assert "/missing" in fs.refusal("ls", "/missing")
    assert 'cannot read "missing"' in fs.refusal("put", "missing", "/")
    assert "it is a directory" in fs.refusal("put", ".", "/")
    assert "has no name" in fs.refusal("put", "-", "/")
    assert "name its file system with --fs" in fs.refusal("ls", f"{fs.url}0/")
    assert fs.paths("/") == []

    cluster.kill()
    assert "Start a cluster with `howdah up`" in fs.refusal("ls", "/")
