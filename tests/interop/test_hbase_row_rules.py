"""The stock client finds the order of its mutations kept, its deletes final, and its options and rights respected."""

from test_hbase_rows import way_in
from test_hdfs_clients import outcomes


def test_order_deletes_options_and_bulk_loads(start_howdah, java):
    cluster, other = start_howdah(), start_howdah()
    assert outcomes(java.run("RowRules", way_in(cluster), cluster.hdfs, other.hdfs)) == {
        "batch": "r/f:q/1",
        "row mutations": "r/f:q/234",
        "checked": "r/f:q/5",
        "deleted and compacted": "r/f:/2",
        "marker": "r/f:/",
        "replicas": "2",
        "erasure coding": "refused",
        "past the quota": "QuotaExceededException",
        "without a timestamp": "r/f:q/loaded",
        "without a timestamp, compacted": "r/f:q/loaded",
        "without a timestamp, deleted": "",
        "pointer": "refused",
        "acl": "refused",
        "bob moves": "refused",
        "bob copies": "r/f:q/alice's, copied",
        "bob moves, sticky": "refused",
        "bob copies a secret": "refused",
        "alice moves, sticky": "r/f:q/alice's, moved",
        "from another cluster": "r/f:q/there, copied",
        "namesake": "true",
        "by another name": "r/f:q/here, moved",
        "left in staging": "0",
    }
