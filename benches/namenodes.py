"""A NameNode alone, Apache's or Howdah's, under the simulated DataNodes of `fleet`."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from harness import jvm
from harness.apache import ANY_PORT, HOST, NAMENODE, Apache, free_port
from harness.cluster import Cluster, howdah_binary, howdah_command
from systems import APACHE, APACHE_SETTINGS, settle

TIMEOUT = 3600
NAME_DIR = "namenode/dfs/name"
Stretch = dict[str, float]


class ApacheNameNode(Apache):
    def start(self) -> None:
        self.endpoints = {"hdfs": f"hdfs://{HOST}:{free_port()}"}
        self.launch("namenode", {"dfs.namenode.http-address": ANY_PORT}, NAMENODE)


class HowdahNameNode(Cluster):
    def start(self) -> None:
        address = f"{HOST}:{free_port()}"
        self.endpoints = {"hdfs": f"hdfs://{address}"}
        settings = {"dfs.namenode.rpc-address": address}
        ready_file = self.home / "ready.json"
        self.spawn("namenode", howdah_command("namenode", self.home / "data", ready_file, ["--free-ports"], settings))


def namenode(system: str, home: Path) -> Cluster:
    """Its `with` block begins at the launch, without waiting for it."""
    return ApacheNameNode(home, 3, 0, APACHE_SETTINGS) if system == APACHE else HowdahNameNode(home)


def fleet(cluster: Cluster, datanodes: int, files: int, work: str) -> dict[str, Stretch]:
    sizes = f"--namenode {cluster.hdfs.removeprefix('hdfs://')} --datanodes {datanodes} --files {files}"
    output = subprocess.check_output([howdah_binary().with_name("fleet"), *f"{sizes} {work}".split()], timeout=TIMEOUT)
    return {stretch.pop("work"): stretch for stretch in map(json.loads, output.splitlines())}


def run_howdah(*words: object) -> None:
    subprocess.run([howdah_binary(), *map(str, words)], check=True, stdout=subprocess.DEVNULL)


@cache
def imaged(parent: Path | None, files: int) -> "tempfile.TemporaryDirectory[str]":
    folder = tempfile.TemporaryDirectory(prefix="bench-", dir=parent)
    home = Path(folder.name)
    Apache(home).launch("namenode", {"fs.defaultFS": f"hdfs://{HOST}:1"}, NAMENODE, "-format").wait()
    programs = jvm.Programs(Path(__file__).resolve().parent / "apache", options=[])
    programs.run("NameImage", home / NAME_DIR / "current", files, timeout=TIMEOUT)
    return folder


@contextmanager
def filled(system: str, parent: Path | None, files: int) -> Iterator[Path]:
    """The home of a NameNode with an image of so many files, which is the same for both systems."""
    source = Path(imaged(parent, files).name) / NAME_DIR
    with tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as folder:
        home = Path(folder)
        if system == APACHE:
            shutil.copytree(source, home / NAME_DIR)
        else:
            run_howdah("migrate", "import", "--name-dir", source, "--data", home / "data")
        settle()
        yield home


def live_heap_bytes(pid: int) -> int:
    """After a full collection."""
    histogram = subprocess.check_output(["jcmd", str(pid), "GC.class_histogram"], text=True, timeout=TIMEOUT)
    return int(re.findall(r"^Total +\d+ +(\d+)", histogram, re.MULTILINE)[0])
