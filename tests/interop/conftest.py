import os
import subprocess
from contextlib import ExitStack

import pytest

from harness import INTEROP, PROJECT
from harness.apache import Apache
from harness.cluster import Howdah
from harness.jvm import Programs
from harness.nodes import Nodes


@pytest.fixture(scope="session")
def java():
    """The programs under java/, compiled."""
    return Programs(INTEROP / "java")


@pytest.fixture
def start_howdah(tmp_path_factory):
    """Starts a cluster for one test: `start_howdah(datanodes=1, regionservers=1, settings={})`."""
    with ExitStack() as running:

        def start(**options):
            cluster = running.enter_context(Howdah(tmp_path_factory.mktemp("howdah"), **options))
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
    with Apache(tmp_path_factory.mktemp("apache")) as cluster:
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
