"""The fixture `howdah`, which pytest finds once this package is installed."""

import sys
from collections.abc import Iterator

import pytest

from howdah import Cluster


def pytest_configure(config: pytest.Config) -> None:
    options = "datanodes, regionservers, namenodes, masters, settings, copy_of, faults, auth"
    config.addinivalue_line("markers", f"howdah({options}): what the cluster of the howdah fixture is to be like")


@pytest.fixture
def howdah(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Cluster]:
    """A new HDFS and HBase cluster for this test, with the variables that `howdah exec` sets."""
    outermost_first = reversed(list(request.node.iter_markers("howdah")))
    with Cluster(**{key: value for marker in outermost_first for key, value in marker.kwargs.items()}) as cluster:
        for name, value in cluster.env.items():
            monkeypatch.setenv(name, value)
        yield cluster
        # pytest shows this when the test has failed.
        print(cluster.log(), end="", file=sys.stderr)
