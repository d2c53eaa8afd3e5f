"""The stock hbase-client reads and writes rows."""

import pytest

from harness.apache import Apache
from test_hdfs_clients import outcomes

SHORT_LEASE = {"hbase.client.scanner.timeout.period": 2000}
# What Apache HBase answers too.
EVERYDAY_CALLS = {
    "get": "a/f:q/1",
    "get of no row": "true",
    "gets": "c/f:q/3 a/f:q/1",
    "exists": "[true, false]",
    "get of no family": "NoSuchColumnFamilyException",
    "range": "b/f:q/2 c/f:q/3",
    "prefix": "b/f:q/2",
    "limit": "a/f:q/1 b/f:q/2",
    "tiny replies": "a/f:q/1 b/f:q/2 c/f:q/3",
    "renewed and expired": "true a/f:q/1 b/f:q/2 c/f:q/3",
    "without its latest version": "v/g:q/t2 v/g:q/t1",
    "row mutations": "v/f:q/new",
    "batch with a bad put": "1 NoSuchColumnFamilyException",
    "async scan": "a/f:q/1 c/f:q/3 e/f:q/5 v/f:q/new",
}


@pytest.fixture(scope="module")
def apache_hbase(tmp_path_factory):
    with Apache(tmp_path_factory.mktemp("apache"), settings=SHORT_LEASE) as cluster:
        yield cluster


def way_in(cluster):
    return f"zookeeper={cluster.zookeeper}"


@pytest.mark.parametrize("cells", ["codec", "inline"])
@pytest.mark.parametrize("servers", ["howdah", pytest.param("apache", marks=pytest.mark.slow)])
def test_everyday_calls_end_as_on_apache(request, start_howdah, java, servers, cells):
    cluster = request.getfixturevalue("apache_hbase") if servers == "apache" else start_howdah(settings=SHORT_LEASE)
    assert outcomes(java.run("RowCalls", way_in(cluster), cells)) == EVERYDAY_CALLS
