import os
import subprocess
from contextlib import ExitStack

import pytest

from harness import INTEROP, PROJECT
from harness.apache import Apache
from harness.cluster import Howdah, howdah_binary
from harness.jvm import Programs
from harness.nodes import Nodes


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker("never_repeated")
        elif item.get_closest_marker("long"):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def java():
    """The programs under java/, compiled. INTEROP_HBASE_CLIENT names a folder with the pom of other jars to run on."""
    programs = Programs(INTEROP / "java")
    if folder := os.environ.get("INTEROP_HBASE_CLIENT"):
        programs.pom = INTEROP / folder / "pom.xml"
    return programs


@pytest.fixture
def start_howdah(tmp_path_factory):
    """Starts a cluster for one test: `start_howdah(datanodes=1, regionservers=1, settings={}, flags=[])`.

    INTEROP_TABLES_ON names another HDFS for its tables, whose /hbase is emptied first.
    """
    storage = os.environ.get("INTEROP_TABLES_ON")
    with ExitStack() as running:

        def start(**options):
            if storage:
                subprocess.run([howdah_binary(), "fs", "--fs", storage, "rm", "-r", "-f", "/hbase"], check=True)
            cluster = running.enter_context(Howdah(tmp_path_factory.mktemp("howdah"), storage=storage, **options))
            # pytest shows this when the test has failed.
            running.callback(lambda: print(cluster.log("howdah")))
            return cluster

        yield start


@pytest.fixture
def nodes(tmp_path_factory):
    """An empty cluster for one test, to add single roles to: `nodes.add("datanode", "apache")`."""
    with Nodes(tmp_path_factory.mktemp("nodes")) as cluster:
        yield cluster
    for node in cluster.members:
        print(f"--- {node.name}\n{cluster.log(node.name)[-6000:]}")


@pytest.fixture(scope="session")
def apache(tmp_path_factory):
    """Apache HDFS and HBase, shared by the `slow` tests."""
    # Otherwise each file that HBase closes, and so each flush, costs 400 ms.
    settings = {"dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 25}
    with Apache(tmp_path_factory.mktemp("apache"), settings=settings) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def cargo_test():
    """Runs one module of tests/cluster with more environment variables: `cargo_test("files", NAME=value)`."""

    def run(module, **variables):
        command = ["cargo", "test", "--test", "cluster", f"{module}::"]
        done = subprocess.run(command, cwd=PROJECT, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
        assert done.returncode == 0, done.stdout
        assert "ok. 0 passed" not in done.stdout

    return run
