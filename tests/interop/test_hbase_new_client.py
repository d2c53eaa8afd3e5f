"""The client of HBase 3. Its scans that meet a fault are in test_hbase_scans.py."""

from broken_scans import new_client

CALLS = """\
regions=2
get batch=bb:3 aa:1
check=false
check=true
append=aa:56
scan=aa:56 ab:2 bb:3
reversed=bb:3 ab:2
all fixed=ab:2
one free=ab:2 bb:3
all free=aa:56 ab:2 bb:3
list=ab:2
increment=7
exists=false
"""


def test_it_creates_writes_and_reads(start_howdah):
    client = new_client()
    # In a JVM that opens no packages to it, it sends a fuzzy filter's mask as the user wrote it.
    client.opened = ()
    assert client.run("NewClient", f"registry={start_howdah().hbase}") == CALLS
