"""curl against the REST port, and the same rows over REST, Thrift and RPC."""

import json
from base64 import urlsafe_b64encode
from urllib.parse import quote

import pytest

from harness.cluster import Howdah
from harness.gateways import b64, curl, thrift

RAW = "application/octet-stream"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Howdah(tmp_path_factory.mktemp("howdah")) as running:
        yield running


@pytest.fixture
def table(request, cluster):
    """The URL of a new table with the families f and g."""
    url = f"{cluster.endpoints['rest']}/{request.node.name}"
    assert curl("PUT", f"{url}/schema", {"ColumnSchema": [{"name": "f", "VERSIONS": 3}, {"name": "g"}]}).status == 201
    return url


def cell_set(*rows):
    """Each row is its key, and then cells as (column, value) or (column, value, timestamp)."""

    def cell(column, value, timestamp=None):
        return {"column": b64(column), "$": b64(value), "timestamp": timestamp}

    return {"Row": [{"key": b64(key), "Cell": [cell(*given) for given in cells]} for key, *cells in rows]}


def values(url, **headers):
    return b" ".join(value for *_, value in curl("GET", url, **headers).cells).decode()


def fill(table):
    """The rows a, ab, b and c. A value is its row, its qualifier and its timestamp."""
    columns = [("f:x", 1), ("f:x", 2), ("g:y", 3)]
    rows = [(key, *((name, f"{key}{name[2:]}{time}", time) for name, time in columns)) for key in ("a", "ab", "b", "c")]
    assert curl("PUT", f"{table}/any", cell_set(*rows)).status == 200


def open_scanner(table, **model):
    reply = curl("POST", f"{table}/scanner", model)
    assert reply.status == 201, reply
    return reply.headers["location"]


def test_cluster_namespaces_and_schemas(cluster):
    root = cluster.endpoints["rest"]
    assert curl("GET", f"{root}/version").json["REST"] == "0.0.3"
    assert curl("GET", f"{root}/version/cluster").json["Version"].startswith("2.")
    assert len(curl("GET", f"{root}/status/cluster").json["LiveNodes"]) == 1
    space, url = f"{root}/namespaces/shop", f"{root}/shop:items"
    assert [curl(method, space).status for method in ("GET", "PUT", "POST", "POST")] == [404, 403, 201, 403]
    assert curl("PUT", space, {"properties": {"owner": "me"}}).status == 200
    assert curl("GET", space).json == {"properties": {"owner": "me"}}
    assert "shop" in curl("GET", f"{root}/namespaces").json["Namespace"]

    def versions():
        return {family["name"]: family["VERSIONS"] for family in curl("GET", f"{url}/schema").json["ColumnSchema"]}

    assert curl("GET", f"{url}/exists").status == 404
    assert curl("POST", f"{url}/schema", {"@name": "shop:items", "ColumnSchema": [{"name": "f"}]}).status == 201
    assert curl("POST", f"{url}/schema", {"ColumnSchema": [{"name": "g", "VERSIONS": "5"}]}).status == 200
    assert curl("PUT", f"{url}/schema", curl("GET", f"{url}/schema").json).status == 201
    assert versions() == {"f": "1", "g": "5"}
    assert curl("PUT", f"{url}/schema", {"ColumnSchema": [{"name": "g"}]}).status == 201
    assert curl("PUT", f"{url}/schema", {}).status == 400
    assert versions() == {"g": "1"}
    assert curl("GET", f"{url}/exists").status == 200
    assert [(region["startKey"], region["endKey"]) for region in curl("GET", f"{url}/regions").json["Region"]] == [
        ("", "")
    ]
    assert curl("GET", f"{space}/tables").json == {"table": [{"name": "items"}]}
    assert {"name": "shop:items"} in curl("GET", root).json["table"]
    assert b"shop:items" in curl("GET", root, accept="*/*").body.splitlines()
    assert [curl("DELETE", it).status for it in (space, f"{url}/schema", f"{url}/schema", space)] == [
        400,
        200,
        404,
        200,
    ]


def test_reads(table):
    fill(table)
    assert curl("GET", f"{table}/a/g").json == cell_set(("a", ("g:y", "ay3", 3)))
    expected = {
        "a": "ax2 ay3",
        "a/f:x?v=5": "ax2 ax1",
        "a/f,g:y/1": "ax1",
        "a//1,3?v=2": "ax2 ax1",
        "a,b/g": "ay3 aby3",
        "a*/f:x": "ax2 abx2",
        "*?column=g&startrow=ab&endrow=c": "aby3 by3",
        "*?column=g&startrow=ab&endrow=c&includeStartRow=false&includeStopRow=true": "by3 cy3",
        "*?column=g:y&reversed=true&limit=2": "cy3 by3",
        "b*?maxversions=2&starttime=1&endtime=3&batchsize=1": "bx2 bx1",
        "*?filter=" + quote("ValueFilter(=,'substring:BY')"): "aby3 by3",
        "a*?filter_b64=" + urlsafe_b64encode(b"FirstKeyOnlyFilter()").decode(): "ax2 abx2",
        "multiget?row=c&row=none&row=a/g": "cx2 cy3 ay3",
        "multiget/f:x?row=b&row=a&v=2": "bx2 bx1 ax2 ax1",
        "z*": "",
    }
    assert {path: values(f"{table}/{path}") for path in expected} == expected
    raw = curl("GET", f"{table}/a/f:x", accept=RAW)
    assert (raw.body, raw.headers["x-timestamp"]) == (b"ax2", "2")
    missing = ["z", "z*/f", "a/f:none", "a/nofamily:x", "multiget?row=z"]
    assert [curl("GET", f"{table}/{path}").status for path in missing] == [404] * len(missing)
    assert curl("GET", f"{table}_not/a").status == 404


def test_writes(table):
    def check(kind, *cells):
        return curl("PUT", f"{table}/r?check={kind}", cell_set(("r", *cells)))

    assert curl("POST", f"{table}/r/f:q/5", b"five").status == 200
    assert curl("PUT", f"{table}/other", b"six", x_row="r", x_column="f:q", x_timestamp="6").status == 200
    assert curl("PUT", f"{table}/r/g:q", {"Row": [{"Cell": [{"$": b64("path")}]}]}).status == 200
    assert values(f"{table}/r?v=9") == "six five path"
    assert [check("put", ("f:q", "new"), ("f:q", old)).status for old in ("five", "six")] == [304, 200]
    assert check("append&rr=true", ("f:q", "er")).cells == [(b"r", b"f:q", b"newer")]
    assert check("increment&rr=true", ("g:n", "-2")).cells == [(b"r", b"g:n", (-2).to_bytes(8, "big", signed=True))]
    assert [check("delete", ("g", ""), ("f:q", value)).status for value in ("new", "newer")] == [304, 200]
    assert curl("DELETE", f"{table}/r/f:q/6").status == 200
    assert values(f"{table}/r?v=9") == "newer new"
    assert check("delete", ("f:q", "newer")).status == 200
    assert curl("GET", f"{table}/r").status == 404
    fill(table)
    assert [curl("DELETE", f"{table}/{path}").status for path in ("a", "ab/f", "b/f:x,g:y")] == [200] * 3
    assert values(f"{table}/*") == "aby3 cx2 cy3"


def test_scanners(table):
    fill(table)
    scanner = open_scanner(table, startRow=b64("ab"), endRow=b64("c"), batch=4)
    assert scanner.startswith(f"{table}/scanner/")
    curl("DELETE", f"{table}/b")
    assert [values(scanner), values(scanner)] == ["abx2 abx1 aby3 bx2", "bx1 by3"]
    assert [curl(method, scanner).status for method in ("GET", "GET", "DELETE", "GET")] == [204, 204, 200, 404]

    scanner = open_scanner(table, column=[b64("f:x")], maxVersions=1)
    raw = curl("GET", scanner, accept=RAW)
    assert (raw.body, raw.headers["x-row"], raw.headers["x-column"]) == (b"ax2", b64("a"), b64("f:x"))
    assert [values(f"{scanner}?n=1"), values(f"{scanner}?c=5")] == ["abx2", "cx2"]


def test_a_scanners_filter(table):
    def comparing(kind, operator, comparator, value, **more):
        return {"type": kind, "op": operator, "comparator": {"type": comparator, "value": value}, **more}

    fill(table)
    prefix, is_cy3 = {"type": "PrefixFilter", "value": b64("a")}, ("EQUAL", "BinaryComparator", b64("cy3"))
    column = {"family": b64("g"), "qualifier": b64("y")}
    cases = [
        (prefix, "ax2 ay3 abx2 aby3"),
        ({"type": "PageFilter", "value": "1"}, "ax2 ay3"),
        ({"type": "FuzzyRowFilter", "fuzzyKeys": [{"key": b64("b"), "mask": b64("\0")}]}, "bx2 by3"),
        ({"type": "MultiRowRangeFilter", "ranges": [{"startRow": b64("b"), "stopRow": b64("c")}]}, "bx2 by3"),
        ({"type": "ColumnRangeFilter", "minColumn": b64("y")}, "ay3 aby3 by3 cy3"),
        ({"type": "ColumnPaginationFilter", "limit": 1, "offset": 1}, "ay3 aby3 by3 cy3"),
        ({"type": "TimestampsFilter", "timestamps": [1]}, "ax1 abx1 bx1 cx1"),
        (comparing("SingleColumnValueExcludeFilter", *is_cy3, **column), "cx2"),
        (comparing("RowFilter", "EQUAL", "RegexStringComparator", "^.b"), "abx2 aby3"),
        (
            {"type": "SkipFilter", "filters": [comparing("ValueFilter", "NOT_EQUAL", "SubstringComparator", "a")]},
            "bx2 by3 cx2 cy3",
        ),
        (
            {"type": "FilterList", "op": "MUST_PASS_ALL", "filters": [prefix, {"type": "FirstKeyOnlyFilter"}]},
            "ax2 abx2",
        ),
    ]
    for model, expected in cases:
        assert values(open_scanner(table, maxVersions=1, filter=json.dumps(model))) == expected, model
    assert values(open_scanner(table, filter="ValueFilter(=, 'binary:bx1')")) == "bx1"


def test_a_long_scan_is_streamed(table):
    rows = [(f"{number:05}", ("f:q", "v" * 500)) for number in range(3000)]
    assert curl("PUT", f"{table}/any", cell_set(*rows)).status == 200
    reply = curl("GET", f"{table}/*")
    assert reply.headers["transfer-encoding"] == "chunked"
    assert [key.decode() for key, *_ in reply.cells] == [key for key, _ in rows]


def test_bad_requests_name_their_cause_and_change_nothing(table):
    fill(table)
    good, as_json = cell_set(("new", ("f:q", ""))), {"content_type": "application/json"}
    cases = [
        (curl("GET", f"{table}/*?startRow=b"), 400, '"startRow" is not served'),
        (curl("GET", f"{table}/*?filter=PageFilter(x)"), 400, "at byte 12"),
        (curl("GET", f"{table}/a", accept="text/html"), 406, "application/json"),
        (curl("GET", f"{table}/a", accept=RAW), 400, "one column"),
        (curl("PUT", f"{table}/new", b"a,b", content_type="text/csv"), 415, "application/json"),
        (curl("PUT", f"{table}/new", b"<CellSet><Row>", content_type="text/xml"), 400, "ends inside an element"),
        (curl("PUT", f"{table}/new", b"\x0a\x09", content_type="application/x-protobuf"), 400, "protobuf is not"),
        (curl("PUT", f"{table}/new", b'{"Row":[', **as_json), 400, "line 1 column 8"),
        (curl("PUT", f"{table}/new", {"Row": [{"key": "no!", "Cell": []}]}), 400, "not base64"),
        (curl("PUT", f"{table}/new", cell_set(("new", ("f:q", "")), ("b", ("f", "")))), 400, "FAMILY:QUALIFIER"),
        (curl("PUT", f"{table}/new?chek=put", good), 400, '"chek" is not served'),
        (curl("PUT", f"{table}/new/f:q", b"", content_encoding="gzip"), 415, "gzip"),
        (curl("DELETE", f"{table}/a*"), 400, "one row"),
        (curl("DELETE", f"{table}/a/f/1,2"), 400, "one timestamp"),
        (curl("POST", f"{table}/scanner", {"filter": '{"type":"MyFilter"}'}), 400, "MyFilter"),
        (curl("POST", f"{table}/scanner", {"stopRow": ""}), 400, "endRow"),
        (curl("PUT", f"{table}/new", good, origin="http://elsewhere.example"), 403, "rigin"),
        (curl("GET", f"{table}/a", host="elsewhere.example"), 403, "howdah.http.hosts"),
    ]
    for reply, status, cause in cases:
        assert reply.status == status and cause.encode() in reply.body, reply
    assert len(curl("GET", f"{table}/*?v=3").cells) == 12
    saved_on_windows = b"\xef\xbb\xbf" + json.dumps(good, indent=1).replace("\n", "\r\n").encode()
    assert curl("PUT", f"{table}/new", saved_on_windows, **as_json).status == 200


def test_a_value_is_never_a_page(table):
    curl("PUT", f"{table}/index.html/f:q", b"<script>alert(1)</script>")
    for accepted in ("text/html,*/*;q=0.8", f"text/html,{RAW}", "text/html"):
        headers = curl("GET", f"{table}/index.html/f:q", accept=accepted).headers
        assert "html" not in headers["content-type"] and headers["x-content-type-options"] == "nosniff"
        assert headers["content-security-policy"].startswith("sandbox")


def test_a_read_only_gateway_still_scans(start_howdah):
    cluster = start_howdah(settings={"hbase.rest.readonly": "true"})
    thrift(cluster).create_table("t", {"f": {}})
    table = f"{cluster.endpoints['rest']}/t"
    assert [curl("PUT", f"{table}/r/f:q", b"").status, curl("DELETE", f"{table}/schema").status] == [403, 403]
    assert curl("GET", open_scanner(table)).status == 204


def over_rpc(java, cluster, table, *steps):
    """The cells of each scan among the steps."""
    lines = java.run("BinaryRows", f"zookeeper={cluster.zookeeper}", table.rsplit("/", 1)[1], *steps).splitlines()
    return [[tuple(map(bytes.fromhex, cell.split("/"))) for cell in line.split()] for line in lines]


def over_thrift(cluster, table, text=None):
    rows = thrift(cluster).table(table.rsplit("/", 1)[1]).scan(filter=text, sorted_columns=True)
    return [(key, column, value) for key, row in rows for column, value in row.items()]


def test_binary_keys_mean_the_same_everywhere(table, cluster, java):
    odd = [
        b"\0",
        b"\xff\xfe",
        b"a/b",
        b"a,b",
        b"a*",
        b"a+b c",
        b"%41",
        b"..",
        b"?#;=&",
        "ключ".encode(),
        bytes(range(256)),
    ]
    by_rpc, by_thrift, by_path, by_body = ([start + key for key in odd] for start in (b"", b"\x80", b"\x81", b"\x82"))
    by_rpc += [b"schema", b"scanner"]

    def escaped(data):
        return "".join(f"%{byte:02X}" for byte in data)

    with thrift(cluster).table(table.rsplit("/", 1)[1]).batch() as batch:
        for key in by_thrift:
            batch.put(key, {b"f:" + key: key})
    for key in by_path:
        assert curl("PUT", f"{table}/{escaped(key)}/f:{escaped(key)}", key).status == 200
    assert curl("PUT", f"{table}/any", cell_set(*((key, (b"f:" + key, key)) for key in by_body))).status == 200

    expected = [(key, b"f:" + key, key) for key in sorted(by_rpc + by_thrift + by_path + by_body)]
    assert over_rpc(java, cluster, table, *(f"put={key.hex()}" for key in by_rpc), "scan=") == [expected]
    assert over_thrift(cluster, table) == curl("GET", f"{table}/*").cells == expected
    for key in by_rpc:
        in_base64 = urlsafe_b64encode(key).decode()
        for path in (
            escaped(key),
            f"{in_base64}?e=b64",
            f"multiget?row={in_base64}&e=b64",
            f"*?startrow={escaped(key)}&limit=1",
        ):
            assert curl("GET", f"{table}/{path}").cells == [(key, b"f:" + key, key)], path


def test_the_filter_language_reads_as_apaches_parser_has_it(table, cluster, java):
    fill(table)
    texts = [
        "KeyOnlyFilter(true) AND FirstKeyOnlyFilter ()",
        "PrefixFilter('a') AND ColumnPrefixFilter('y') OR RowFilter(>=, 'binary:c')",
        "PrefixFilter('a') AND (ColumnPrefixFilter('y') OR RowFilter(>, 'binaryprefix:a'))",
        "SKIP ValueFilter(!=, 'substring:BX') AND FamilyFilter(<, 'binary:g')",
        "WHILE RowFilter(!=, 'regexstringnocase:^B')",
        "MultipleColumnPrefixFilter('x','it''s') AND InclusiveStopFilter('b')",
        "ColumnRangeFilter('x', false, '', true) AND PageFilter(3)",
        "ColumnPaginationFilter(1, 1) OR TimestampsFilter(1, 7)",
        "ColumnCountGetFilter(2) AND QualifierFilter(<=, 'binary:x')",
        "SingleColumnValueFilter('f', 'x', =, 'binary:bx1', true, false)",
        "SingleColumnValueExcludeFilter('g', 'y', >, 'binary:ay3')",
        "ColumnValueFilter('f', 'x', =, 'regexstring:b.1')",
        "DependentColumnFilter('g', 'y', false, =, 'binaryprefix:a')",
    ]
    expected = over_rpc(java, cluster, table, *(f"scan={text}" for text in texts))
    assert all(expected)
    assert [over_thrift(cluster, table, text) for text in texts] == expected
    assert [curl("GET", f"{table}/*?filter={quote(text)}").cells for text in texts] == expected


def test_xml_as_the_how_tos_write_it_and_the_scanner_of_starbase(table):
    as_xml = {"content_type": "text/xml", "accept": "text/xml"}
    cells = (
        f'<CellSet><Row key="{b64("a")}"><Cell column="{b64("f:x")}" timestamp="7">{b64("<1>")}</Cell></Row></CellSet>'
    )
    saved = '\ufeff<?xml version="1.0" encoding="UTF-8"?>\r\n' + cells.replace("><", ">\r\n  <")
    assert curl("PUT", f"{table}/fakerow", saved.encode(), **as_xml).status == 200
    assert curl("GET", f"{table}/a", **as_xml).body.decode().endswith(f"?>{cells}")
    scanner = f'<Scanner batch="1"><column>{b64("f")}</column><filter>{{"type": "KeyOnlyFilter"}}</filter></Scanner>'
    assert curl("GET", curl("PUT", f"{table}/scanner", scanner.encode(), **as_xml).headers["location"]).cells == [
        (b"a", b"f:x", b"")
    ]
    assert curl("GET", curl("PUT", f"{table}/scanner", "").headers["location"]).cells == [(b"a", b"f:x", b"<1>")]
