"""One bad byte on the only disk of the tables' log: what a stock client and an operator see, and the way on."""

from harness.gateways import thrift
from harness.web import get
from test_admin_command import Command

ROWS = [b"row%02d" % number for number in range(40)]


def replicas_with(cluster, text):
    return [path for path in cluster.data.rglob("blk_*") if text in path.read_bytes()]


def test_a_bad_byte_in_the_log_closes_one_table_until_it_is_salvaged(start_howdah):
    cluster = start_howdah()
    admin, client = Command(cluster), thrift(cluster)
    for name in ("b", "a"):
        client.create_table(name, {"f": {}})
        for row in ROWS:
            client.table(name).put(row, {b"f:q": b"%s of %s" % (row, name.encode())})
        if name == "b":
            client.disable_table("b")
            client.enable_table("b")
    cluster.kill()
    (replica,) = replicas_with(cluster, b"row20 of a")
    replica.write_bytes(replica.read_bytes().replace(b"row20 of a", b"row20 of A"))

    cluster.start()
    client = thrift(cluster)
    assert [row for row, _ in client.table("b").scan()] == ROWS
    status, reason = get(f"{cluster.http}/readyz")
    assert status == 503 and "howdah admin salvage a" in reason
    (report,) = admin("report", "--tables", status=3)
    assert len(report["problems"]) == 1 and ".wal" in report["problems"][0]

    (region,) = admin("salvage", "a")
    assert region["lost"] and all(".wal" in loss for loss in region["lost"])
    # The chunk of 512 bytes that the file system refuses touches a few records.
    lost = set(ROWS) - {row for row, _ in client.table("a").scan()}
    assert b"row20" in lost and lost <= set(ROWS[15:26])
    assert get(f"{cluster.http}/readyz")[0] == 200 and admin("report", "--tables")[0]["healthy"]
    assert admin("salvage", "a") == [] and "nothing was done" in admin.errors
