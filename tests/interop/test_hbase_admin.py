"""The stock Admin, synchronous and asynchronous."""

import pytest

CALLS = """\
create namespace=done
create namespace again=NamespaceExistException
modify namespace=ada
list namespaces=true
describe no namespace=NamespaceNotFoundException
balancer was on=true
delete full namespace=ConstraintException
add family=done
add family again=InvalidFamilyOperationException
modify family=2
delete family=done
put to deleted family=NoSuchColumnFamilyException
delete last family=InvalidFamilyOperationException
rows of a family that came back while disabled=0
put to read-only table=DoNotRetryIOException
modify table=done
modify no table=TableNotFoundException
coprocessor=DoNotRetryIOException
files=4
files after major compaction=2
compact=done
compact no table=TableNotFoundException
compactions were on=[true, true]
split was on=[true, false]
split while off=DoNotRetryIOException
merge was on=[false, true]
split at a key=[2, 5, ]
merge strangers=MergeRegionException
merge=[2, ]
split in the middle=4 regions, 1000 rows
move=4 regions, 1000 rows
move no region=UnknownRegionException
unassign and assign=[3, 4]
balance while off=[false, false]
balance=[false, true]
status=[true, 2, [], true, 2.6, true, true]
truncate enabled=TableNotDisabledException
truncate=4 regions, 0 rows
truncate=1 regions, 0 rows
delete namespace=done
delete namespace again=NamespaceNotFoundException
delete default namespace=ConstraintException
"""


@pytest.mark.parametrize("client", ["sync", "async"])
def test_each_call_does_its_work_or_fails_with_the_class_that_clients_expect(start_howdah, java, client):
    cluster = start_howdah(regionservers=2, settings={"hbase.regionserver.msginterval": 500})
    assert java.run("AdminCalls", f"zookeeper={cluster.zookeeper}", client).splitlines() == CALLS.splitlines()
