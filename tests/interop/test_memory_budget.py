"""Crowds of large and stalled requests: each is served or refused by name, within twice the memory budget.

Run with `-s` to see the peaks.
"""

import base64
import http.client
import json
import re
import socket
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import happybase  # noqa: F401 - it makes the next module
import Hbase_thrift as wire
import pytest
import requests

from harness.gateways import thrift
from harness.shells import SUPERUSER

BUDGET = "howdah.memory.budget"
BUDGET_MIB = 256
MIB = 1 << 20
LARGE_ROW = {b"f:%d" % number: bytes([number]) * (9 * MIB) for number in range(6)}
JSON = {"Accept": "application/json", "Content-Type": "application/json"}


@pytest.fixture
def cluster(start_howdah, request):
    running = start_howdah(settings={BUDGET: f"{BUDGET_MIB}m", "howdah.durability": "flush"})
    thrift(running).create_table("t", {"f": {"max_versions": 1}})
    yield running
    status = Path(f"/proc/{running.processes['howdah'].pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) // 1024
    print(f"\n{request.node.name}: a peak of {peak} MiB")
    assert peak < 2 * BUDGET_MIB
    assert "ERROR" not in running.log("howdah")


def table_of(cluster):
    return thrift(cluster).table("t")


def address_of(url):
    return urlsplit(url).hostname, urlsplit(url).port


def send(address, request):
    """A client that reads nothing until it is told to."""
    client = socket.create_connection(address, timeout=300)
    client.sendall(request)
    return client


def ask(url, method="GET", headers=""):
    target = url.split("/", 3)[3]
    return send(address_of(url), f"{method} /{target} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())


def outcome(client, is_whole=lambda body: True):
    """What became of an HTTP request."""
    with client:
        response = http.client.HTTPResponse(client)
        response.begin()
        try:
            body = response.read()
        except (http.client.IncompleteRead, ConnectionResetError):
            return "cut off"
    if response.status < 300:
        assert is_whole(body)
        return "served"
    assert BUDGET.encode() in body, (response.status, body)
    return "refused"


def together(work, items):
    with ThreadPoolExecutor(20) as threads:
        return Counter(threads.map(work, items))


def file_url(cluster, name, op):
    return f"{cluster.http}/webhdfs/v1/tmp/{name}?op={op}&data=true&user.name={SUPERUSER}"


def serves_others(cluster):
    """Writes that reach the log, reads that are not tiny, and files."""
    value, table = b"v" * 100_000, table_of(cluster)
    table.put(b"other", {b"f:q": value})
    assert table.row(b"other") == {b"f:q": value}
    requests.put(file_url(cluster, "other", "CREATE&overwrite=true"), data=value).raise_for_status()
    assert requests.get(file_url(cluster, "other", "OPEN")).content == value


def await_answers(clients):
    """Until each has been sent something, which it does not take."""
    for client in clients:
        client.recv(1, socket.MSG_PEEK)


def test_stalled_downloads_all_go_on(cluster):
    content = bytes(range(256)) * (16 * MIB // 256)
    requests.put(file_url(cluster, "large", "CREATE"), data=content).raise_for_status()
    clients = [ask(file_url(cluster, "large", "OPEN")) for _ in range(400)]
    await_answers(clients)
    time.sleep(3)
    serves_others(cluster)
    assert together(lambda client: outcome(client, content.__eq__), clients[::20]) == {"served": 20}


@pytest.mark.slow
def test_stalled_uploads_all_go_on(cluster):
    def begin(number):
        client = ask(file_url(cluster, number, "CREATE"), "PUT", f"Content-Length: {3 * MIB + 1}\r\n")
        client.sendall(bytes(3 * MIB))
        return client

    with ThreadPoolExecutor(100) as threads:
        clients = list(threads.map(begin, range(400)))
    time.sleep(3)
    serves_others(cluster)
    assert together(lambda client: client.sendall(b"!") or outcome(client), clients) == {"served": 400}
    assert requests.get(file_url(cluster, 399, "OPEN")).content == bytes(3 * MIB) + b"!"


@pytest.mark.slow
@pytest.mark.parametrize("port", ["thrift", "rest"])
def test_large_writes_take_turns(cluster, port):
    cells = [{"column": base64.b64encode(name).decode(), "$": "A" * (9 * MIB)} for name in LARGE_ROW]
    body = json.dumps({"Row": [{"Cell": cells}]}).encode()

    def write(number):
        if port == "rest":
            response = requests.put(f"{cluster.endpoints['rest']}/t/{number}", data=body, headers=JSON)
            assert response.ok or (response.status_code, BUDGET in response.text) == (503, True), response.text
            return "served" if response.ok else "refused"
        try:
            table_of(cluster).put(b"%d" % number, LARGE_ROW)
            return "served"
        except wire.IOError as refusal:
            assert BUDGET in str(refusal.message)
            return "refused"

    outcomes = together(write, range(20))
    print(outcomes)
    assert len(list(table_of(cluster).scan(filter="KeyOnlyFilter()"))) == outcomes["served"] > 1


def thrift_get(row):
    fields = b"".join(struct.pack(">bhi", 11, id, len(text)) + text for id, text in [(1, b"t"), (2, row)])
    return b"\x80\x01\0\x01\0\0\0\x06getRow\0\0\0\0" + fields + b"\0"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def sized(data):
    return varint(len(data)) + data


def message(*fields):
    """Protobuf, from pairs of a field's number and its integer or bytes."""
    return b"".join(
        varint(id << 3) + varint(value) if isinstance(value, int) else varint(id << 3 | 2) + sized(value)
        for id, value in fields
    )


def hbase_scan(cluster):
    """The address of the table's server, and the bytes of a connection that asks it for all rows."""
    region = requests.get(f"{cluster.endpoints['rest']}/t/regions", headers=JSON).json()["Region"][0]
    header = message((2, b"ClientService"), (3, b"org.apache.hadoop.hbase.codec.KeyValueCodec"))
    request = message((1, message((1, 1), (2, region["name"].encode()))), (2, b""), (4, 1000))
    call = sized(message((1, 1), (3, b"Scan"), (4, 1))) + sized(request)
    frames = b"".join(struct.pack(">i", len(frame)) + frame for frame in [header, call])
    return address_of("//" + region["location"]), b"HBas\0\x50" + frames


@pytest.mark.slow
@pytest.mark.parametrize("port", ["rest", "rest scan", "thrift", "hbase"])
def test_stalled_readers_of_a_large_row_give_way(cluster, port):
    table_of(cluster).put(b"large", LARGE_ROW)
    if port == "hbase":
        clients = [send(*hbase_scan(cluster)) for _ in range(20)]
    elif port == "thrift":
        clients = [send(address_of("//" + cluster.endpoints["thrift"]), thrift_get(b"large")) for _ in range(20)]
    else:
        clients = [ask(f"{cluster.endpoints['rest']}/t/{'large' if port == 'rest' else 'l*'}") for _ in range(20)]
    serves_others(cluster)
    await_answers(clients)
    assert table_of(cluster).row(b"large") == LARGE_ROW
    assert f"stalled clients are cut off, since others wait for their memory ({BUDGET})" in cluster.log("howdah")
    if port.startswith("rest"):
        print(together(outcome, clients))


@pytest.mark.slow
def test_stalled_block_readers_hold_next_to_nothing(cluster):
    requests.put(file_url(cluster, "large", "CREATE"), data=bytes(16 * MIB)).raise_for_status()
    located = requests.get(file_url(cluster, "large", "GET_BLOCK_LOCATIONS")).json()["LocatedBlocks"]
    block, (node,) = located["locatedBlocks"][0]["block"], located["locatedBlocks"][0]["locations"]
    named = message((1, block["blockPoolId"].encode()), (2, block["blockId"]), (3, block["generationStamp"]))
    op = message((1, message((1, message((1, named))), (2, b"reader"))), (2, 0), (3, 16 * MIB))
    clients = [send((node["ipAddr"], node["xferPort"]), b"\0\x1c\x51" + sized(op)) for _ in range(400)]
    await_answers(clients)
    serves_others(cluster)
    assert len(clients[0].makefile("rb").read(16 * MIB)) == 16 * MIB


@pytest.mark.parametrize("rows", [100, 2000], ids=["of one reply", "of many"])
@pytest.mark.parametrize("port", ["rest", "thrift"])
def test_idle_scanners_give_up_their_rows_and_keep_their_snapshots(cluster, port, rows):
    def fill(letter):
        with table_of(cluster).batch() as batch:
            for number in range(rows):
                batch.put(b"%04d" % number, {b"f:a": letter * 1000, b"f:b": letter * 1000})

    def values(scanner, count):
        if port == "thrift":
            return [cell.value for row in client.scannerGetList(scanner, count) for cell in row.columns.values()]
        response = session.get(scanner, params={"c": count}, headers=JSON)
        found = response.json()["Row"] if response.status_code != 204 else []
        return [base64.b64decode(cell["$"]) for row in found for cell in row["Cell"]]

    fill(b"o")
    connection, session, given = thrift(cluster), requests.Session(), {}
    client = connection.client
    for _ in range(1000):
        if port == "thrift":
            scanner = client.scannerOpen(b"t", b"", [], {})
        else:
            scanner = session.put(f"{cluster.endpoints['rest']}/t/scanner", data="{}", headers=JSON).headers["Location"]
        given[scanner] = values(scanner, 3)
    fill(b"n")
    client.majorCompact(b"t")
    for scanner in list(given)[::111]:
        while more := values(scanner, 1001):
            given[scanner] += more
        assert given[scanner] == [b"o" * 1000] * (2 * rows)


def test_a_request_that_is_larger_than_the_budget_is_refused_by_name(start_howdah):
    cluster = start_howdah(settings={BUDGET: "64m"})
    thrift(cluster).create_table("t", {"f": {}})
    with pytest.raises(wire.IllegalArgument, match=f"{BUDGET} allows 67108864"):
        table_of(cluster).put(b"large", LARGE_ROW)
    response = requests.put(f"{cluster.endpoints['rest']}/t/large", data=bytes(54 * MIB), headers=JSON)
    assert (response.status_code, BUDGET in response.text) == (413, True)
    for column, value in LARGE_ROW.items():
        table_of(cluster).put(b"large", {column: value})
    response = requests.get(f"{cluster.endpoints['rest']}/t/large", headers=JSON)
    assert (response.status_code, BUDGET in response.text) == (400, True)
    assert table_of(cluster).row(b"large", [b"f:0"]) == {b"f:0": LARGE_ROW[b"f:0"]}
