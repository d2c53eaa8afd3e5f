"""What `howdah fs` does beyond `hadoop fs`. test_hdfs_command_parity.py compares the two."""

import json
import os
import pty
import random
import re
import signal
import subprocess
from contextlib import suppress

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


def test_files_go_in_and_out_unchanged(fs, tmp_path):
    fs("mkdir", "-p", "/in/deep")
    fs("put", "-D", "dfs.blocksize=1m", "local é", "/in/")
    fs("-put", "-", "/in/deep/piped", stdin=b"piped")
    fs("put", "-", f"{fs.url}/in/deep/../empty")

    assert fs("-cat", "/in/deep/piped", "/in/empty", "/in/local é") == b"piped" + CONTENTS
    assert fs("get", "/in/deep/piped", "-") == b"piped"
    fs("-get", "/in/local é", "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENTS

    entry = json.loads(fs("ls", "--json", "/in/local é"))
    assert (entry["type"], entry["length"], entry["block_size"]) == ("file", len(CONTENTS), 1 << 20)


def test_a_relative_path_is_in_the_users_home(fs):
    assert "`mkdir -p` makes it" in fs.refusal("put", "local é")
    fs("mkdir", "-p", ".")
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


def test_a_tree_is_copied_around_what_cannot_be(fs, tmp_path):
    tree = tmp_path / "tree"
    (tree / "deep").mkdir(parents=True)
    for number in range(40):
        (tree / f"deep/{number}").write_text(str(number))
    (tree / "deep/loop").symlink_to("..")
    (tree / "dangling").symlink_to("nowhere")
    (tree / "a:colon").touch()
    (tree / os.fsdecode(b"\xff")).touch()
    os.mkfifo(tree / "pipe")

    complaints = fs.refusal("put", "tree", "/").splitlines()
    causes = ["a link to a directory above it", "dangling", "a:colon", "not UTF-8", "neither a file nor a directory"]
    assert [sum(cause in line for line in complaints) for cause in causes] == [1] * len(complaints), complaints
    assert fs.paths("/tree") == ["/tree/deep"]
    fs("get", "/tree/deep", "back")
    assert {path.name: path.read_text() for path in (tmp_path / "back").iterdir()} == {
        str(n): str(n) for n in range(40)
    }


def test_two_sources_with_one_name_do_not_race(fs, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/local é").write_bytes(b"second")
    assert "another file goes to" in fs.refusal("put", "local é", "other/local é", "/")
    assert fs("cat", "/local é") == CONTENTS
    assert fs.attempt("put", "-f", "local é", "other/local é", "/").returncode == 0
    assert fs("cat", "/local é") == b"second"


def test_touchz_spares_a_file_that_is_being_written(fs):
    with fs.start("appendToFile", "-", "/log") as append:
        append.stdin.write(CONTENTS)
        append.stdin.flush()
        fs("touchz", "/log")
        append.stdin.close()
        assert append.wait(60) == 0
    assert fs("cat", "/log") == CONTENTS


def test_setrep_waits_in_hadoops_words(start_howdah, tmp_path):
    hurried = {"dfs.heartbeat.interval": "100ms", "dfs.namenode.redundancy.interval.seconds": "100ms"}
    fs = Command(start_howdah(datanodes=2, regionservers=0, settings=hurried).hdfs, tmp_path)
    fs("put", "-D", "dfs.replication=1", "-", "/file", stdin=b"x")
    assert re.fullmatch(rb"Replication 2 set: /file\nWaiting for /file \.{3,} done\n", fs("setrep", "-w", "2", "/file"))


def test_times_and_modes_survive_a_round_trip(fs, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").touch()
    for path, mode in ("tree/file", 0o400), ("tree", 0o750):
        os.utime(tmp_path / path, (5, 1_000_000_000))
        os.chmod(tmp_path / path, mode)
    fs("put", "-p", "tree", "/")
    fs("get", "-p", "/tree", "back")
    found = [(tmp_path / path).stat() for path in ("back/file", "back")]
    assert [(one.st_mode & 0o777, one.st_mtime) for one in found] == [(0o400, 1e9), (0o750, 1e9)]


def test_tail_follows_a_file(fs):
    fs("put", "-", "/log", stdin=b"first\n")
    with fs.start("tail", "-f", "-s", "20", "/log") as tail:
        try:
            assert tail.stdout.readline() == b"first\n"
            fs("appendToFile", "-", "/log", stdin=b"second\n")
            assert tail.stdout.readline() == b"second\n"
        finally:
            tail.kill()


def test_an_interrupted_append_leaves_the_file_to_the_next_writer(fs):
    with fs.start("appendToFile", "-", "/log") as append:
        append.stdin.write(CONTENTS)
        append.stdin.flush()
        append.terminate()
        assert append.wait(60) == 143
    fs("appendToFile", "-", "/log", stdin=b"end")
    kept = fs("cat", "/log")
    assert kept == CONTENTS[: len(kept) - 3] + b"end"


def test_the_trash_keeps_every_version(start_howdah, tmp_path):
    fs = Command(start_howdah(regionservers=0, settings={"fs.trash.interval": 60}).hdfs, tmp_path)
    for path in "/a", "/a", "/a/b":
        fs("appendToFile", "-", path, stdin=b"x")
        assert fs.attempt("rm", path).stderr.startswith(f'howdah: moved "{path}" to "/user/'.encode())
    assert fs("cat", ".Trash/Current/{a,a[0-9]*/b}") == b"xx"
    assert fs("count", "--json", ".Trash").count(b'"files":3') == 1
    assert "-skipTrash" in fs.refusal("rm", "-r", "/user")
    assert fs("rm", "-r", ".Trash") == b"Deleted .Trash\n"


def test_reports_come_as_json_lines(fs):
    def report(*arguments):
        return [json.loads(line) for line in fs(*arguments, "--json").splitlines()]

    fs("put", "-", "/line\nbreak", stdin=b"12345")
    fs("setfattr", "-n", "user.a", "-v", "b", "/*")
    for command in ["ls", "/"], ["find", "/", "-name", "l*"], ["stat", "/*"], ["du", "/"], ["count", "-v", "/*"]:
        assert [(entry["path"], entry["length"]) for entry in report(*command)] == [("/line\nbreak", 5)]
    assert report("getfattr", "-d", "/*") == [{"path": "/line\nbreak", "name": "user.a", "value": "b"}]
    assert report("getfacl", "/*")[0]["entries"] == ["user::rw-", "group::r--", "other::r--"]
    assert report("checksum", "/*")[0]["algorithm"] == "MD5-of-0MD5-of-512CRC32C"
    assert report("df")[0]["capacity"] > 0
    assert report("rm", "/*") == []


def test_a_terminal_gets_progress_but_no_control_characters_of_a_name(fs):
    def on_terminal(*arguments):
        screen, terminal = pty.openpty()
        options = fs.options | {"stdout": terminal, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
        with subprocess.Popen([*fs.line, *arguments], **options), open(screen, "rb", buffering=0) as output:
            os.close(terminal)
            shown = b""
            # Reading fails once the command has ended.
            with suppress(OSError):
                while piece := output.read(4096):
                    shown += piece
            return shown

    assert b"of 2.00 MiB" in on_terminal("put", "local é", "/\x1b(0")
    assert on_terminal("ls", "-C", "/") == b"/?(0\r\n"


def test_an_error_names_its_cause(fs, cluster):
    assert "/missing" in fs.refusal("cat", "/missing")
    assert "/missing" in fs.refusal("ls", "/missing")
    assert 'cannot read "missing"' in fs.refusal("put", "missing", "/")
    assert "`mkdir -p` makes it" in fs.refusal("put", "local é", "/missing/file")
    assert "nothing matches" in fs.refusal("rm", "/*.csv")
    assert "more than 10000 alternatives" in fs.refusal("ls", "/" + "{a,b}" * 40)
    assert "name its file system with --fs" in fs.refusal("rm", "file:///tmp")
    assert "has no name" in fs.refusal("put", "-", "/")
    assert "name its file system with --fs" in fs.refusal("ls", f"{fs.url}0/")
    assert fs.paths("/") == []

    cluster.kill()
    assert "Start a cluster with `howdah up`" in fs.refusal("ls", "/")
