"""The console in a browser. Screenshots are left in target/interop/screenshots."""

import html
import itertools
import random
import re
import signal
import subprocess
import threading
from contextlib import contextmanager

import pytest
from hdfs_native import Client, WriteOptions

from harness import PROJECT
from harness.browser import chromium
from harness.cluster import howdah_binary
from harness.gateways import curl, thrift
from harness.web import fault, get, metrics, until

SCREENSHOTS = PROJECT / "target/interop/screenshots"
# A DataNode is dead after 7 seconds of silence.
SETTINGS = {
    "dfs.heartbeat.interval": "500ms",
    "dfs.namenode.heartbeat.recheck-interval": 1000,
    "dfs.namenode.fs-limits.min-block-size": 512,
    "hbase.client.scanner.timeout.period": 600_000,
}
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"
# Each name, and how a page shows it.
HOSTILE = {
    MARKUP: MARKUP,
    "<script>alert(1)": "<script>alert(1)",
    "a?path=b&after=c#d %2F+e": "a?path=b&after=c#d %2F+e",
    "line\nbreak": r"line\x0Abreak",
    "photo\u202egnp.exe": r"photo\xE2\x80\xAEgnp.exe",
    " ": r"\x20",
    "\u3164": r"\xE3\x85\xA4",
    "\u00a0": r"\xC2\xA0",
    "a\u00ad\U000e0041": r"a\xC2\xAD\xF3\xA0\x81\x81",
    "w" * 255: "w" * 255,
    "δεδομένα": "δεδομένα",
}


def put(files, path, content, **options):
    with files.create(path, WriteOptions(overwrite=True, **options)) as file:
        file.write(content)


def fill(cluster):
    files = Client(cluster.hdfs)
    for name in HOSTILE:
        put(files, f"/odd/{name}", name.encode(), replication=2)
    files.set_owner(f"/odd/{MARKUP}", "<b>owner", "<i>group")
    put(files, "/data/events.parquet", bytes(3 << 20), block_size=1 << 20, replication=3)
    put(files, "/data/small-blocks", bytes(512 * 101), block_size=512, replication=2)
    for number in range(120):
        files.mkdirs(f"/many/{number:03}", 0o755, True)
    files.mkdirs("/private", 0o700, True)
    tables = thrift(cluster)
    for name in ("events", "users", "retired"):
        tables.create_table(name, {"d": {"max_versions": 3}})
    tables.disable_table("retired")
    with tables.table("events").batch() as batch:
        for number in range(5000):
            batch.put(b"<b>\xff%05d" % number, {b"d:v": b"x" * 100})


@contextmanager
def load(cluster):
    done = threading.Event()

    def work():
        files, table, dice = Client(cluster.hdfs), thrift(cluster).table("users"), random.Random(1)
        while not done.wait(0.05):
            put(files, "/data/scratch", bytes(dice.randrange(1 << 19)), replication=2)
            files.read("/data/scratch").read()
            for _ in range(dice.randrange(12)):
                row = b"user%d" % dice.randrange(50)
                table.put(row, {b"d:v": bytes(20_000)})
                table.row(row)

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
        assert worker.is_alive()
    finally:
        done.set()
        worker.join()


@pytest.fixture
def browser():
    with chromium() as browser:
        browser.resize(1280, 860)
        yield browser


def review(browser, name):
    """What holds for every page, in both schemes."""
    SCREENSHOTS.mkdir(parents=True, exist_ok=True)
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        red = int(re.findall(r"\d+", browser.run("return getComputedStyle(document.body).backgroundColor"))[0])
        assert (red > 128) == (scheme == "light")
        browser.photograph(SCREENSHOTS / f"{name}-{scheme}.png")
    assert browser.texts("main img, main script, td b, td i") == []
    assert browser.run("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.complaints() == []


def test_every_page_of_a_loaded_cluster_with_a_dead_datanode(start_howdah, browser):
    cluster = start_howdah(datanodes=3, regionservers=2, settings=SETTINGS, flags=["--faults"])
    fill(cluster)
    scan = thrift(cluster).table("events").scan(batch_size=10)
    list(itertools.islice(scan, 11))  # Into the second batch, so that the scanner has had a call after its opening.

    def wait(holds):
        """Without a reload, so it is the page that keeps itself fresh."""
        until(holds, lambda: browser.texts("main"))

    browser.open(cluster.http)
    with load(cluster):
        wait(
            lambda: (
                len(browser.texts(".legend b")) == 8 and all(it[0] in "123456789" for it in browser.texts(".legend b"))
            )
        )
        wait(lambda: browser.texts("h1") == ["All is well"])
        assert browser.texts(".chart h2") == ["Operations", "Latency, 99th percentile", "Read", "Written"]
        assert {"3 of 3", "2 of 2"} <= set(browser.texts(".tile .value"))
        review(browser, "overview")

    fault(cluster.http, "panic", role="datanode-0")
    fault(cluster.http, "kill", role="datanode-2")
    wait(lambda: any(cause.endswith("blocks with too few replicas") for cause in browser.texts(".cause")))
    assert browser.texts("h1") == ["Needs attention"] and "2 of 3" in browser.texts(".tile .value")
    [down] = [cause for cause in browser.texts(".cause") if "datanode" in cause.lower() and "block" not in cause]
    assert re.fullmatch(r"datanode-2 \(127.0.0.1:\d+\) is down", down)
    down = down.removesuffix(" is down")
    assert len(browser.texts("main .notice")) == len(browser.texts(".notice a")) == len(browser.texts(".remedy"))
    review(browser, "overview-trouble")
    browser.resize(360, 640)
    review(browser, "overview-phone")
    assert browser.run("return document.querySelector('.tiles').offsetHeight") < 640 / 3
    browser.resize(1280, 860)

    browser.follow("DataNodes")
    wait(lambda: [row[1] for row in browser.rows()] == ["Down", "Live", "Live", "Live", "Live", "Down"])
    assert browser.rows()[0][0] == browser.rows()[-1][0] == down
    assert all(row[-1].isdigit() for row in browser.rows()[:3])
    review(browser, "datanodes")
    walk_files(browser)
    walk_tables(browser, wait)

    browser.follow("Actors")
    rows = browser.rows()
    assert [down, "Down", "0", "0"] in rows and ["Journal", "", "1", "\N{EN DASH}"] in rows
    restarts = [int(row[3]) for row in rows if row[0].startswith("BpServiceActor") and row[1] == "Supervised"]
    assert len(restarts) == 3 and restarts[0] >= 1
    review(browser, "actors")

    urls = [url for url in browser.requests() if url != "data:,"]
    assert len(urls) > 20 and all(url.startswith(f"{cluster.http}/") for url in urls)
    scan.close()
    cluster.kill()
    wait(lambda: browser.shows("#lost"))


def walk_files(browser):
    browser.follow("Files")
    assert {"data/", "many/", "odd/", "private/"} <= {row[0] for row in browser.rows()}
    review(browser, "files")
    browser.follow("private/")
    assert "Permission denied: user=dr.who" in browser.texts("main .notice")[0]
    review(browser, "files-denied")

    browser.follow("Files")
    browser.follow("many/")
    names = [row[0] for row in browser.rows()]
    assert browser.texts(".foot span") == ["1 to 100 of 120"]
    browser.follow("Next")
    assert len(names) == 100 and names + [row[0] for row in browser.rows()] == [f"{n:03}/" for n in range(120)]
    assert browser.texts(".foot span") == ["101 to 120 of 120"]
    browser.follow("Previous")
    assert [row[0] for row in browser.rows()] == names

    browser.follow("Files")
    browser.follow("odd/")
    assert {row[0] for row in browser.rows()} == set(HOSTILE.values())
    assert any(row[4:6] == ["<b>owner", "<i>group"] for row in browser.rows())
    review(browser, "files-hostile")
    for name, shown in HOSTILE.items():
        browser.follow(shown)
        assert browser.texts("h1") == [shown] and len(browser.rows()) == 1
        redirect = curl("GET", browser.run("return document.querySelector('.foot a').href"))
        assert curl("GET", redirect.headers["location"]).body == name.encode()
        browser.follow("odd")

    browser.follow("Files")
    browser.follow("data/")
    browser.follow("events.parquet")
    blocks = [(row[1], row[3], row[4].count("127.0.0.1:")) for row in browser.rows()]
    assert blocks == [(offset, "Too few replicas", 2) for offset in ("0", "1,048,576", "2,097,152")]
    review(browser, "file")
    browser.follow("data")
    browser.follow("small-blocks")
    browser.follow("Next")
    assert [row[1] for row in browser.rows()] == ["51,200"]


def walk_tables(browser, wait):
    browser.follow("Tables")
    expected = [["events", "Open", "1"], ["retired", "Closed", "1"], ["users", "Open", "1"]]
    wait(lambda: [row[:3] for row in browser.rows()[:3]] == expected and browser.rows()[0][4].endswith("MiB"))
    assert [row[1] for row in browser.rows()[3:]] == ["Live", "Live"]
    review(browser, "tables")
    browser.follow("events")
    region, family = browser.rows()
    assert region[1:4] == ["the start", "the end", "OPEN"] and family[:3] == ["d", "3", "Forever"]
    review(browser, "table")

    browser.follow("Scanners")
    [(_, _, _, _, position, rows, call, read_point, lease)] = [row for row in browser.rows() if row[1] == "events"]
    assert position.startswith(r"<b>\xFF0") and rows != "0" and int(call) > 0 and int(read_point) > 0
    assert re.fullmatch(r"[\d.]+ min", lease)
    review(browser, "scanners")


def admin(cluster, *words):
    return subprocess.run(
        [howdah_binary(), "admin", "--fs", cluster.hdfs, *words], stdout=subprocess.DEVNULL
    ).returncode


def test_a_warning_leads_to_its_cause_and_the_verdict_is_that_of_the_report(start_howdah, browser):
    cluster = start_howdah(datanodes=3, regionservers=0, settings=SETTINGS, flags=["--faults"])
    files = Client(cluster.hdfs)
    put(files, "/secret", b"x", replication=2, permission=0o600)
    put(files, "/rotten", bytes(2000), replication=1)

    def wait_for(title):
        browser.open(cluster.http)
        until(lambda: browser.texts("h1") == [title], lambda: browser.texts("main .notice"))
        assert (admin(cluster, "report") == 0) == (title != "Needs attention")

    browser.open(f"{cluster.http}/console/files?path=/secret")
    assert "blocks are unknown" in browser.texts(".empty")[0] and browser.texts(".foot a") == []
    browser.open(f"{cluster.http}/console/files?path=/rotten")
    [(*_, holder)] = browser.rows()
    fault(cluster.http, "pause", role=holder.split()[0])
    browser.open(f"{cluster.http}/console/files?path=/rotten")
    assert (
        browser.rows()[0][3] in ("Unknown: its DataNodes do not answer", "Missing") and browser.texts(".foot a") == []
    )
    fault(cluster.http, "resume", role=holder.split()[0])
    wait_for("All is well")

    fault(cluster.http, "corrupt", path="/rotten", offset=10)
    subprocess.run([howdah_binary(), "fs", "--fs", cluster.hdfs, "cat", "/rotten"], capture_output=True)
    wait_for("Needs attention")
    browser.open(browser.run("return document.querySelector('.notice a').href"))
    assert [[row[0], *row[2:]] for row in browser.rows()] == [["/rotten", "Corrupt", holder, ""]]
    assert "howdah admin rescue" in browser.texts(".remedy")[0]
    review(browser, "damage")
    files.delete("/rotten", False)

    role, address = holder.rstrip(")").split(" (")
    assert admin(cluster, "decommission", address, "--wait") == 0
    fault(cluster.http, "kill", role=role)
    until(
        lambda: curl("GET", f"{cluster.http}/jmx?qry=*:name=FSNamesystemState,*").json["beans"][0]["NumDeadDataNodes"]
    )
    wait_for("All is well")
    assert "2 of 2" in browser.texts(".tile .value")
    assert metrics(cluster.http)['datanodes{role="namenode",state="dead"}'] == 0

    for other in {"datanode-0", "datanode-1", "datanode-2"} - {role}:
        fault(cluster.http, "fill-disk", role=other)
    wait_for("Needs attention")
    assert "refuses writes" in browser.texts(".cause")[0] and "add a DataNode" in browser.texts(".remedy")[0]


def test_a_page_in_use_keeps_its_health_fresh_and_loses_no_click(start_howdah, browser):
    # The Master is not to give up on a server, whose region then stays unknown.
    cluster = start_howdah(regionservers=2, settings={"howdah.master.server.timeout": "10m"}, flags=["--faults"])
    # So it is the older one that serves hbase:meta.
    fault(cluster.http, "restart", role="regionserver-1")
    create = [howdah_binary(), "table", "--hbase", cluster.hbase, "create", "t", "f", "--split", "m"]
    subprocess.run(create, check=True)
    browser.open(f"{cluster.http}/console/connect")
    review(browser, "connect")
    assert {row[1] for row in browser.rows()} == {url for key, url in cluster.endpoints.items() if key != "conf"}
    for command in (row[2] for row in browser.rows() if row[2].startswith(("howdah", "curl"))):
        subprocess.run(command.replace("howdah", str(howdah_binary()), 1), shell=True, check=True)

    browser.follow("Overview")
    browser.press(".readings span:last-child", None)
    reading = "return getComputedStyle(document.querySelector('.readings span:last-child'), '::after').content"
    until(lambda: re.match(r'"0 s ago, Files [\d.]+/s', browser.run(reading)), lambda: browser.run(reading))
    browser.run("getSelection().selectAllChildren(document.querySelector('.tile'))")
    until(lambda: browser.shows("#paused"))
    fault(cluster.http, "pause", role="regionserver-1")
    until(lambda: browser.texts("h1") == ["Needs attention"])
    assert browser.run("return String(getSelection())").startswith("Stored")

    browser.run("getSelection().empty()")
    until(lambda: not browser.shows("#paused"))
    browser.press(".notice a")
    until(lambda: browser.shows("#paused"))
    target = browser.texts(".notice a")[0]
    browser.press(".notice a", False)
    until(lambda: browser.texts("h1") == [target])
    browser.follow("Tables")
    until(lambda: sorted(row[1] for row in browser.rows()) == ["1 of 2 open", "Live", "Not ready"], browser.rows)
    until(lambda: browser.rows()[0][3].startswith("at least"), browser.rows)


@pytest.mark.slow
def test_on_apaches_namenode_and_with_the_scanners_of_javas_client(nodes, browser, java):
    nodes.settings |= {"dfs.replication": 1, "hbase.client.scanner.timeout.period": 600_000}
    nodes.add("namenode", "apache")
    nodes.add("datanode")
    nodes.add_hbase(maker="howdah")
    put(Client(nodes.hdfs), "/file", b"x", replication=1)
    browser.open(nodes.all("gateway")[0].endpoints["http"])
    assert browser.texts("h1") == ["All is well"] and "is not Howdah's" in browser.texts(".cause")[0]
    for tab in ("DataNodes", "Damage", "Tables", "Actors", "Connect", "Files", "file"):
        browser.follow(tab)
        assert browser.texts("main .notice.bad") == [], tab
        review(browser, f"apache-{tab.lower()}")
    assert browser.rows()[0][3] == "Sound"

    with java.start("OpenScanners", f"zookeeper={nodes.zookeeper}", 120) as scanning:
        assert scanning.stdout.readline() == "open\n"
        browser.follow("Scanners")
        first = browser.rows()
        assert {(row[1], row[4], row[5]) for row in first} == {("scanned", "b", "2")}
        browser.follow("Next")
        assert browser.texts(".foot span") == ["101 to 120 of 120"] and len(browser.rows()) == 20
        browser.follow("Previous")
        assert [row[0] for row in browser.rows()] == [row[0] for row in first]


def text(url):
    status, page = get(url)
    assert status == 200
    return html.unescape(re.sub("<[^>]*>", " ", page))


def test_each_lone_role_shows_the_cluster_and_names_the_peer_that_does_not_answer(nodes):
    namenode, datanode = nodes.add("namenode"), nodes.add("datanode")
    nodes.add("secondary")
    nodes.settings["dfs.replication"] = 1
    nodes.add_hbase(maker="howdah")
    thrift(nodes).create_table("events", {"d": {}})
    for node in nodes.members:
        http = node.endpoints["http"]
        assert get(f"{http}/healthz") == (200, "ok\n")
        until(lambda http=http: get(f"{http}/readyz") == (200, "ready\n"))
        assert [value for name, value in metrics(http).items() if name.startswith("role_ready")] == [1]
        has_beans = node.role not in ("secondary", "gateway")
        assert bool(curl("GET", f"{http}/jmx").json["beans"]) == has_beans
        assert namenode.address in text(f"{http}/console/connect")
        assert "1 of 1" in text(http) and "hbase/" in text(f"{http}/console/files")
        assert datanode.address in text(f"{http}/console/datanodes")
        knows_tables = node.role in ("master", "regionserver", "gateway")
        assert ("events" if knows_tables else "knows of no Master") in text(f"{http}/console/tables")

    nodes.all("master")[0].kill()
    namenode.signal(signal.SIGSTOP)
    overview = text(nodes.all("gateway")[0].endpoints["http"])
    assert not re.search(r"\d\.\d{4,}m?s", overview)
    assert f"The NameNode at {namenode.address} does not answer" in overview
    assert f"Cannot learn of the tables from the Master at {nodes.hbase}" in overview


def test_pages_allow_nothing_inline_and_change_nothing(start_howdah):
    http = start_howdah().http
    policy = curl("GET", http).headers["content-security-policy"]
    assert "default-src 'self'" in policy and "unsafe" not in policy
    assert [curl(method, f"{http}/console/files").status for method in ("POST", "PUT", "DELETE")] == [405] * 3
    assert get(f"{http}/console/nothing")[0] == 404
    for query, cause in [
        ("files?path=/%3Cb%3Enone%FF", "no file or directory at /<b>none"),
        ("files?path=/" + "a/" * 5000, "no file or directory"),
        ("tables?name=%3Cb%3E", "no table named <b>"),
        ("tables?name=none", "There is no table named none."),
        ("damage?cookie=x", "is no cookie"),
        ("tables?from=99999999999999999999", "no tables yet"),
        ("scanners?server=none&from=x", "no live RegionServer"),
    ]:
        assert cause in text(f"{http}/console/{query}")
