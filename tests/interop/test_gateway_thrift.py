"""happybase, and the Thrift client under it, against the Thrift port."""

import struct
import time
from concurrent.futures import ThreadPoolExecutor

import happybase
import Hbase_thrift as wire
import pytest

from harness.cluster import Howdah
from harness.gateways import thrift, thrift_address

FORMS = [(transport, protocol) for transport in ("buffered", "framed") for protocol in ("binary", "compact")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Howdah(tmp_path_factory.mktemp("howdah")) as running:
        yield running


@pytest.fixture(params=FORMS, ids="-".join)
def connection(request, cluster):
    """Each test and form has its own prefix for tables."""
    transport, protocol = request.param
    prefix = f"{request.node.originalname}_{transport}_{protocol}"
    opened = thrift(cluster, transport=transport, protocol=protocol, table_prefix=prefix)
    yield opened
    opened.close()


@pytest.fixture
def table(connection):
    connection.create_table("t", {"f": {}, "g": {"max_versions": 1}})
    return connection.table("t")


def keys(rows):
    return b" ".join(key for key, _ in rows).decode()


def fill(table, count):
    with table.batch() as batch:
        for number in range(count):
            batch.put(b"%04d" % number, {b"f:q": b"%d" % number})


def test_tables(connection):
    options = {"max_versions": 7, "compression": "GZ", "in_memory": True, "bloom_filter_type": "ROWCOL"}
    options |= {"block_cache_enabled": True, "time_to_live": 600}
    connection.create_table("t", {"plain": None, "tuned:": options})
    assert connection.tables() == [b"t"]
    plain = {"name": b"plain:", "max_versions": 3, "compression": b"NONE", "in_memory": False}
    plain |= {"bloom_filter_type": b"NONE", "bloom_filter_vector_size": 0, "bloom_filter_nb_hashes": 0}
    plain |= {"block_cache_enabled": False, "time_to_live": 2**31 - 1}
    tuned = plain | options | {"name": b"tuned:", "compression": b"GZ", "bloom_filter_type": b"ROWCOL"}
    table = connection.table("t")
    assert table.families() == {b"plain": plain, b"tuned": tuned}
    [region] = table.regions()
    assert (region["start_key"], region["end_key"], region["version"]) == (b"", b"", 1)
    assert region["name"].startswith(b"%s,,%d." % (table.name, region["id"])) and region["port"] > 0
    assert connection.client.getRegionInfo(table.name + b",a,b,99999999999999").name == region["name"]
    connection.compact_table("t")
    connection.compact_table("t", major=True)
    connection.client.majorCompact(region["name"])

    with pytest.raises(wire.AlreadyExists):
        connection.create_table("t", {"f": {}})
    with pytest.raises(wire.IOError, match="TableNotDisabledException"):
        connection.delete_table("t")
    connection.disable_table("t")
    assert not connection.is_table_enabled("t")
    with pytest.raises(wire.IOError, match="TableNotEnabledException"):
        table.row(b"r")
    connection.enable_table("t")
    assert connection.is_table_enabled("t")
    connection.delete_table("t", disable=True)
    assert (connection.tables(), table.regions()) == ([], [])
    with pytest.raises(wire.IOError, match=r"org.apache.hadoop.hbase.TableNotFoundException"):
        table.row(b"r")
    connection.close()
    connection.open()
    assert connection.tables() == []


def test_rows_and_versions(table):
    for timestamp in (10, 20, 30):
        table.put(b"a", {b"f:q": b"v%d" % timestamp}, timestamp=timestamp)
    table.put(b"a", {b"f:": b"", b"g:x:y": b"1"}, timestamp=25, wal=False)
    table.put(b"b", {b"g:z": b"2"}, timestamp=5)
    whole = {b"f:": b"", b"f:q": b"v30", b"g:x:y": b"1"}
    assert (table.row(b"a"), table.row(b"none")) == (whole, {})
    assert table.row(b"a", columns=[b"f:", b"g"]) == {b"f:": b"", b"g:x:y": b"1"}
    assert table.row(b"a", timestamp=20, include_timestamp=True) == {b"f:q": (b"v10", 10)}
    assert table.rows([b"b", b"none", b"a"]) == [(b"b", {b"g:z": b"2"}), (b"a", whole)]
    assert table.rows([b"a", b"b"], columns=[b"g"], timestamp=25) == [(b"b", {b"g:z": b"2"})]
    assert table.cells(b"a", b"f:q") == [b"v30", b"v20", b"v10"]
    assert table.cells(b"a", b"f:q", versions=1, timestamp=30, include_timestamp=True) == [(b"v20", 20)]

    table.delete(b"a", columns=[b"f:q"], timestamp=20)
    assert table.cells(b"a", b"f:q") == [b"v30"]
    table.delete(b"a", columns=[b"f"], wal=False)
    assert table.row(b"a") == {b"g:x:y": b"1"}
    table.delete(b"a")
    assert keys(table.scan()) == "b"
    table.put(b"a", {b"f:q": b"back"})
    assert table.row(b"a") == {b"f:q": b"back"}


def test_batches_and_counters(table):
    batch = table.batch(timestamp=7, batch_size=2)
    for key in (b"a", b"b", b"c"):
        batch.put(key, {b"f:q": key})
    assert keys(table.scan()) == "a b"
    batch.delete(b"a")
    batch.send()
    assert [row for _, row in table.scan(include_timestamp=True)] == [{b"f:q": (b"b", 7)}, {b"f:q": (b"c", 7)}]
    with pytest.raises(KeyError), table.batch(transaction=True) as batch:
        batch.put(b"never", {b"f:q": b""})
        raise KeyError
    with table.batch() as batch:
        batch.delete(b"d", columns=[b"f:q"])
        batch.put(b"d", {b"f:q": b"after the delete"}, wal=False)
        batch.put(b"e", {b"f:q": b"before the delete"})
        batch.delete(b"e")
    assert keys(table.scan()) == "b c d"

    assert table.counter_get(b"n", b"f:n") == 0
    table.counter_set(b"n", b"f:n", 2**40)
    assert (table.counter_inc(b"n", b"f:n"), table.counter_dec(b"n", b"f:n", 2**41)) == (2**40 + 1, 1 - 2**40)
    with pytest.raises(wire.IOError):
        table.counter_inc(b"b", b"f:q")


def test_scans(table):
    fill(table, 2500)
    table.put(b"0001", {b"g:b": b"", b"f:z": b"", b"g:a": b""}, timestamp=5)
    assert keys(table.scan(batch_size=700)) == " ".join(f"{number:04}" for number in range(2500))
    assert keys(table.scan(row_start=b"0998", row_stop=b"1001", batch_size=1)) == "0998 0999 1000"
    assert keys(table.scan(row_prefix=b"249", limit=2)) == "2490 2491"
    assert keys(table.scan(row_start=b"0002", row_stop=b"0000", reverse=True)) == "0002 0001"
    assert list(table.scan(columns=[b"g:a"], timestamp=6, include_timestamp=True)) == [(b"0001", {b"g:a": (b"", 5)})]
    [(_, row)] = table.scan(row_prefix=b"0001", sorted_columns=True)
    assert list(row) == [b"f:q", b"f:z", b"g:a", b"g:b"]
    assert [len(row) for _, row in table.scan(row_stop=b"0002", scan_batching=3)] == [1, 3, 1]
    assert (
        keys(table.scan(filter="PrefixFilter('12') AND ValueFilter(=, 'regexstring:(.)\\1$')", limit=2)) == "1200 1211"
    )
    with pytest.raises(wire.IOError, match="no filter named Prefix, at byte 6"):
        list(table.scan(filter="SKIP Prefix('1')"))


def test_calls_that_happybase_leaves_to_its_client(table):
    client, name = table.connection.client, table.name

    def put(column, value):
        return wire.Mutation(column=column, value=value)

    def drain(scanner):
        rows = client.scannerGet(scanner) + client.scannerGetList(scanner, 10)
        assert client.scannerGetList(scanner, 10) == []
        client.scannerClose(scanner)
        return b" ".join(result.row for result in rows)

    for timestamp, key in enumerate((b"a", b"ab", b"b"), 1):
        client.mutateRowTs(name, key, [put(b"f:q", key), put(b"g:q", key)], timestamp, {})
    assert [(cell.value, cell.timestamp) for cell in client.get(name, b"ab", b"f:q", {})] == [(b"ab", 2)]
    assert [cell.value for cell in client.getRowOrBefore(name, b"az", b"f")] == [b"ab"]
    assert [len(client.getRow(name, b"b", {})), len(client.getRowTs(name, b"b", 3, {}))] == [1, 0]
    assert [len(client.getRows(name, [b"a", b"b"], {})), len(client.getRowsTs(name, [b"a", b"b"], 3, {}))] == [2, 1]
    assert drain(client.scannerOpen(name, b"ab", [], {})) == b"ab b"
    assert drain(client.scannerOpenTs(name, b"", [b"f"], 3, {})) == b"a ab"
    assert drain(client.scannerOpenWithStop(name, b"", b"b", [], {})) == b"a ab"
    assert drain(client.scannerOpenWithStopTs(name, b"", b"b", [], 2, {})) == b"a"
    assert drain(client.scannerOpenWithPrefix(name, b"a", [], {})) == b"a ab"

    client.deleteAllTs(name, b"b", b"f:q", 2, {})
    client.deleteAll(name, b"b", b"g", {})
    client.deleteAllRowTs(name, b"a", 1, {})
    client.deleteAllRow(name, b"ab", {})
    assert list(table.scan()) == [(b"b", {b"f:q": b"b"})]
    client.mutateRow(
        name, b"b", [put(b"f:gone", b""), wire.Mutation(isDelete=True, column=b"f"), put(b"f:new", b"x")], {}
    )
    assert table.row(b"b") == {b"f:new": b"x"}

    assert [cell.value for cell in client.append(wire.TAppend(name, b"b", [b"f:new"], [b"y"]))] == [b"xy"]
    checks = [(b"f:new", b"x"), (b"f:new", None), (b"f:new", b"xy"), (b"f:none", None)]
    assert [client.checkAndPut(name, b"b", *check, put(b"g:q", b""), {}) for check in checks] == [
        False,
        False,
        True,
        True,
    ]
    client.increment(wire.TIncrement(name, b"n", b"f:n", 2))
    client.incrementRows([wire.TIncrement(name, b"n", b"f:n", 3)] * 2)
    assert table.counter_get(b"n", b"f:n") == 8
    client.mutateRowTs(name, b"expired", [put(b"f:q", b"")], 1000, {b"_ttl": struct.pack(">q", 1000)})
    assert table.row(b"expired") == {}


def test_bad_calls_name_their_cause_and_change_nothing(table):
    client = table.connection.client
    with pytest.raises(wire.IllegalArgument, match="not FAMILY:QUALIFIER"), table.batch() as batch:
        batch.put(b"a", {b"f:q": b"1"})
        batch.put(b"b", {b"f": b"2"})
    with pytest.raises(wire.IllegalArgument, match="row key"):
        table.put(b"", {b"f:q": b""})
    with pytest.raises(wire.IOError, match="NoSuchColumnFamilyException"):
        table.put(b"a", {b"nope:q": b""})
    with pytest.raises(wire.IOError, match="VISIBILITY is not served"):
        client.getRow(table.name, b"a", {b"VISIBILITY": b"secret"})
    with pytest.raises(wire.IllegalArgument, match="scanner ID is invalid"):
        client.scannerGetList(0, 1)
    with pytest.raises(wire.IllegalArgument, match="no good"):
        client.createTable(b"no good", [wire.ColumnDescriptor(b"f:")])
    assert list(table.scan()) == []


def test_large_values(table):
    value = bytes(range(256)) * (4 << 12)
    table.put(b"r", {b"f:q": value})
    assert table.row(b"r") == dict(table.scan())[b"r"] == {b"f:q": value}


@pytest.mark.parametrize("compat", ["0.90", "0.92", "0.96"])
def test_older_modes(cluster, compat):
    connection = thrift(cluster, compat=compat, table_prefix=f"compat{compat}")
    connection.create_table("t", {"f": {}})
    fill(connection.table("t"), 5)
    assert keys(connection.table("t").scan(row_start=b"0001", row_stop=b"0003")) == "0001 0002"


def test_a_pool_counts_exactly(cluster):
    pool = happybase.ConnectionPool(4, **thrift_address(cluster))
    with pool.connection() as connection:
        connection.create_table("pooled", {"f": {}})

    def count(_):
        with pool.connection() as connection:
            return connection.table("pooled").counter_inc(b"r", b"f:n")

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(count, range(200))) == list(range(1, 201))


def test_a_slow_scan_outlives_its_lease_and_keeps_its_snapshot(start_howdah):
    connection = thrift(start_howdah(settings={"hbase.client.scanner.timeout.period": 500}))
    connection.create_table("t", {"f": {}})
    table = connection.table("t")
    fill(table, 100)
    scan = table.scan(batch_size=5)
    assert next(scan)[0] == b"0000"
    table.delete(b"0099")
    time.sleep(2)
    assert keys(scan) == " ".join(f"{number:04}" for number in range(1, 100))


def test_a_scan_that_has_failed_never_looks_finished(cluster):
    connection = thrift(cluster)
    connection.create_table("doomed", {"f": {}})
    fill(connection.table("doomed"), 100)
    scanner = connection.client.scannerOpenWithScan(b"doomed", wire.TScan(caching=1), {})
    connection.delete_table("doomed", disable=True)
    for _ in range(2):
        with pytest.raises(wire.IOError):
            connection.client.scannerGetList(scanner, 100)


@pytest.mark.parametrize("transport", ["buffered", "framed"])
def test_limits_are_named(start_howdah, transport):
    settings = {"howdah.gateway.max-request-size": "64k", "howdah.gateway.max-scanners": 1}
    connection = thrift(start_howdah(settings=settings), transport=transport)
    connection.create_table("t", {"f": {}})
    connection.client.scannerOpen(b"t", b"", [], {})
    with pytest.raises(wire.IOError, match=r"howdah.gateway.max-scanners"):
        connection.client.scannerOpen(b"t", b"", [], {})
    with pytest.raises(wire.IllegalArgument, match=r"howdah.gateway.max-request-size"):
        connection.table("t").put(b"r", {b"f:q": bytes(8 << 20)})
