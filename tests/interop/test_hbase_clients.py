"""The stock hbase-client. The slow tier holds Apache's servers to the same expectations."""

import pytest

CALLS = """\
create=done
create again=TableExistsException
create in no namespace=NamespaceNotFoundException
create without families=DoNotRetryIOException
exists=[true, false]
available=true
list=[calls]
list namespace=true
describe=ada 3
describe missing=TableNotFoundException
regions=[c, c,d, ]
put=done
put batch=done
put no family=NoSuchColumnFamilyException
get batch=z:4 - a:1
get missing table=TableNotFoundException
delete=done
row exists=[true, false]
scan=a:1 c:2 c,d:3
scan range=c:2
flush=done
flush missing=TableNotFoundException
flush by procedure=done
flush region=true
delete enabled=TableNotDisabledException
enable enabled=TableNotDisabledException
disable=done
disable again=TableNotEnabledException
disabled=true
get disabled=TableNotEnabledException
enable=done
scan enabled=a:1 c:2 c,d:3
drop=done
get dropped=TableNotFoundException
async create=done
async put=done
async flush=done
async scan=b:5 y:6
async drop=done
async exists=false
"""


@pytest.fixture(params=["howdah", pytest.param("apache", marks=pytest.mark.slow)])
def cluster(request, start_howdah):
    if request.param == "apache":
        return request.getfixturevalue("apache")
    # Small enough that a million rows end up in several store files and a memstore.
    return start_howdah(regionservers=2, settings={"hbase.hregion.memstore.flush.size": 16 << 20})


@pytest.mark.long
def test_a_million_rows_come_back_in_order_and_as_they_were_when_the_scan_opened(cluster, java):
    output = java.run("ManyRows", f"zookeeper={cluster.zookeeper}", 1_000_000)
    assert output.splitlines() == ["1000000 rows in order", "changed", "added"]


@pytest.mark.long
def test_one_call_of_put_takes_any_number_of_rows(cluster, java):
    assert java.run("OneBatch", f"zookeeper={cluster.zookeeper}", 600_000) == "600000 rows\n"


@pytest.mark.parametrize("way", ["zookeeper", "registry"])
def test_each_call_in_the_life_of_a_table_ends_as_on_apache(cluster, java, way):
    address = cluster.zookeeper if way == "zookeeper" else cluster.hbase
    assert java.run("TableCalls", f"{way}={address}") == CALLS
