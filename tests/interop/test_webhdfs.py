"""WebHDFS with the clients that people use."""

import json
import random
import socket
import subprocess
from urllib.parse import quote, urlsplit

import fsspec
import hdfs
import hdfs_native
import pandas
import pyarrow.dataset
import pytest
import requests

from harness.cluster import Howdah
from harness.session import eventually
from harness.shells import SUPERUSER, HowdahShell, hadoop_shell

CONTENTS = random.Random(4).randbytes((3 << 20) + 11)
NAMES = ["a b", "100%", "%20", "a+b", "k=v", "#1", "a;b", "a&b", "日本語", "Ünï çödé 😀"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"dfs.blocksize": "1m", "howdah.durability": "flush", "howdah.http.stall-timeout": "5s"}
    with Howdah(tmp_path_factory.mktemp("howdah"), regionservers=0, settings=settings) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    return hdfs.InsecureClient(cluster.http, user=SUPERUSER)


@pytest.fixture
def options(cluster):
    address = urlsplit(cluster.http)
    return {"host": address.hostname, "port": address.port, "user": SUPERUSER}


def url(cluster, path, query):
    return f"{cluster.http}/webhdfs/v1{quote(path)}?user.name={SUPERUSER}&op={query}"


def curl(*arguments, stdin=b""):
    line = ["curl", "--silent", "--show-error", "--noproxy", "*", "--max-time", "60", *arguments]
    return subprocess.run(line, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def test_pypi_hdfs_works_with_files_and_trees(client, tmp_path):
    client.write("/pypi/file", (CONTENTS[at : at + 70_000] for at in range(0, len(CONTENTS), 70_000)), permission="640")
    client.write("/pypi/file", b"more", append=True)
    with client.read("/pypi/file") as whole, client.read("/pypi/file", offset=(1 << 20) - 2, length=5) as part:
        assert (whole.read(), part.read()) == (CONTENTS + b"more", CONTENTS[(1 << 20) - 2 :][:5])
    # The refusal comes while the client is still sending.
    with pytest.raises(hdfs.HdfsError, match="already exists"):
        client.write("/pypi/file", CONTENTS * 4)

    (tmp_path / "tree/deep").mkdir(parents=True)
    (tmp_path / "tree/deep/leaf").write_bytes(b"leaf")
    client.upload("/pypi/tree", str(tmp_path / "tree"), n_threads=2)
    client.rename("/pypi/tree", "/pypi/moved")
    assert list(client.walk("/pypi/moved")) == [("/pypi/moved", ["deep"], []), ("/pypi/moved/deep", [], ["leaf"])]
    client.download("/pypi/moved", str(tmp_path / "back"))
    assert (tmp_path / "back/deep/leaf").read_bytes() == b"leaf"
    assert (client.content("/pypi")["fileCount"], client.resolve("x")) == (2, f"/user/{SUPERUSER}/x")

    assert client.delete("/pypi/moved", recursive=True, skip_trash=False)
    assert (client.list("/pypi"), client.status("/pypi/moved", strict=False)) == (["file"], None)


def test_pypi_hdfs_sets_attributes(client, cluster):
    client.write("/attributes", b"x")
    client.set_owner("/attributes", owner="ada", group="staff")
    client.set_permission("/attributes", "600")
    client.set_times("/attributes", modification_time=1234)
    client.set_replication("/attributes", 2)
    status = client.status("/attributes")
    keys = ("owner", "group", "permission", "modificationTime", "replication")
    assert [status[key] for key in keys] == ["ada", "staff", "600", 1234, 2]

    bob = hdfs.InsecureClient(cluster.http, user="bob")
    with pytest.raises(hdfs.HdfsError, match="Permission denied"):
        bob.checksum("/attributes")
    client.set_acl("/attributes", "user:bob:r--", clear=False)
    assert client.acl_status("/attributes")["entries"] == ["user:bob:r--", "group::---"]
    assert bob.checksum("/attributes")["algorithm"] == "MD5-of-0MD5-of-512CRC32C"
    client.remove_acl_entries("/attributes", "user:bob:")
    client.remove_acl("/attributes")
    assert client.acl_status("/attributes")["entries"] == []


def test_pandas_and_pyarrow_keep_parquet_through_fsspec(options):
    frame = pandas.DataFrame({"city": ["Köln", "a b"] * 5000, "number": range(10_000)})
    frame.to_parquet("webhdfs:///frame.parquet", storage_options=options)
    assert pandas.read_parquet("webhdfs:///frame.parquet", storage_options=options).equals(frame)

    fs, layout = fsspec.filesystem("webhdfs", **options), {"format": "parquet", "partitioning": ["city"]}
    table = pyarrow.Table.from_pandas(frame)
    pyarrow.dataset.write_dataset(table, "/cities", filesystem=fs, partitioning_flavor="hive", **layout)
    assert fs.ls("/cities") == ["/cities/city=K%C3%B6ln", "/cities/city=a%20b"]
    found = pyarrow.dataset.dataset("/cities", filesystem=fs, partitioning="hive")
    assert found.to_table(filter=pyarrow.dataset.field("city") == "a b")["number"].to_pylist() == [*range(1, 10_000, 2)]


def test_fsspec_writes_in_many_appends_and_reads_ranges(options):
    fs = fsspec.filesystem("webhdfs", **options)
    with fs.open("/fsspec/file", "wb", block_size=300_000) as file:
        for at in range(0, len(CONTENTS), 300_000):
            file.write(CONTENTS[at : at + 300_000])
    fs.cp_file("/fsspec/file", "/fsspec/copy")
    fs.mv("/fsspec/copy", "/fsspec/moved")
    assert (fs.cat("/fsspec/moved"), fs.cat_file("/fsspec/file", -9, -2)) == (CONTENTS, CONTENTS[-9:-2])
    assert fs.ukey("/fsspec/file") == fs.ukey("/fsspec/moved")
    fs.rm("/fsspec", recursive=True)
    with pytest.raises(FileNotFoundError):
        fs.info("/fsspec")


def test_curl_follows_the_redirect_to_the_address_that_it_used(cluster, tmp_path):
    (tmp_path / "file").write_bytes(CONTENTS)
    # As behind a port forwarder: the address in the URL is not the one that is dialled.
    forwarded = ("--location", "--connect-to", f"outside:1234:{urlsplit(cluster.http).netloc}")
    base = f"http://outside:1234/webhdfs/v1/curl?user.name={SUPERUSER}&op="
    assert curl(*forwarded, "--write-out", "%{http_code}", "-T", tmp_path / "file", base + "CREATE") == b"201"
    curl(*forwarded, "--fail", "-X", "POST", "-T", "-", base + "APPEND&data=true", stdin=b"piped")
    assert curl(*forwarded, base + "OPEN") == CONTENTS + b"piped"
    assert json.loads(curl(*forwarded, base + "OPEN&noredirect=true"))["Location"].startswith("http://outside:1234/")


def test_a_browser_gets_no_page_and_another_site_gets_nothing(cluster, client):
    client.write("/page.html", b"<script>alert(1)</script>")
    headers = requests.get(url(cluster, "/page.html", "OPEN")).headers
    assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")
    for header in {"Origin": "http://other.test"}, {"Host": "other.test"}:
        assert requests.delete(url(cluster, "/page.html", "DELETE"), headers=header).status_code == 403
    assert client.status("/page.html")


def test_names_mean_the_same_to_every_client(cluster, client, options, java):
    native, fs = hdfs_native.Client(cluster.hdfs), fsspec.filesystem("webhdfs", **options)
    with hadoop_shell(java, cluster.http.replace("http", "webhdfs")) as web:

        def by_native(path, contents):
            with native.create(path) as file:
                file.write(contents)

        def by_rename(path, contents):
            client.write("/draft", contents)
            assert web("-mv", "/draft", path).status == 0

        command = HowdahShell(cluster.hdfs)
        writers = {
            "native": by_native,
            "pypi": client.write,
            "rename": by_rename,
            "fsspec": fs.pipe_file,
            "java": lambda path, contents: web("-put", "-d", "-", path, stdin=contents),
            "command": lambda path, contents: command("put", "-", path, stdin=contents),
        }
        for writer, write in writers.items():
            client.makedirs(f"/names/{writer}")
            for name in NAMES:
                write(f"/names/{writer}/{name}", name.encode())
            paths = sorted(f"/names/{writer}/{name}" for name in NAMES)
            assert sorted(status.path for status in native.list_status(f"/names/{writer}")) == paths
            assert sorted(fs.ls(f"/names/{writer}")) == paths
            contents = "".join(sorted(NAMES)).encode()
            assert b"".join(requests.get(url(cluster, path, "OPEN")).content for path in paths) == contents
            assert web("-cat", *paths) == command("cat", *paths) == (0, contents)


def test_two_hundred_appends_back_to_back_all_succeed(client):
    lines = [f"line {number}\n".encode() * 1000 for number in range(200)]
    client.write("/appended", b"")
    for line in lines:
        client.write("/appended", line, append=True)
    with client.read("/appended") as file:
        assert file.read() == b"".join(lines)


@pytest.mark.parametrize("fate", ["closes", "falls silent"])
def test_a_client_that_vanishes_leaves_the_file_to_the_next_writer(cluster, client, fate):
    path = f"/vanished/{fate}"
    target = urlsplit(requests.put(url(cluster, path, "CREATE"), allow_redirects=False).headers["Location"])
    with socket.create_connection((target.hostname, target.port)) as upload:
        upload.sendall(f"PUT {target.path}?{target.query} HTTP/1.1\r\nContent-Length: 9999\r\n\r\nbegun".encode())
        eventually(lambda: client.status(path, strict=False), "the file is made")
        if fate == "closes":
            upload.close()
        # Well within the minute for which a lease would hold.
        eventually(lambda: client.status(path)["length"] == 5, "the file is closed", timeout=40)
        eventually(lambda: requests.post(url(cluster, path, "APPEND"), data=b", ended").ok, "an append", timeout=10)
    assert requests.get(url(cluster, path, "OPEN")).content == b"begun, ended"


def test_a_listing_longer_than_a_page_is_whole(start_howdah, java):
    cluster = start_howdah(regionservers=0, settings={"dfs.ls.limit": 3})
    client, names = hdfs.InsecureClient(cluster.http, user=SUPERUSER), sorted(NAMES[:8])
    for name in names:
        client.makedirs(f"/wide/{name}")
    assert client.list("/wide") == names
    with hadoop_shell(java, cluster.http.replace("http", "webhdfs")) as web:
        assert web("-find", "/wide").output.decode().splitlines()[1:] == [f"/wide/{name}" for name in names]


def test_memory_does_not_grow_with_the_file(start_howdah):
    def peak_kilobytes():
        with open(f"/proc/{cluster.processes['howdah'].pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    cluster = start_howdah(regionservers=0, settings={"howdah.durability": "flush"})
    client, before = hdfs.InsecureClient(cluster.http, user=SUPERUSER), peak_kilobytes()
    client.write("/large", (CONTENTS for _ in range(100)))
    with client.read("/large", chunk_size=1 << 20) as pieces:
        assert sum(map(len, pieces)) == 100 * len(CONTENTS)
    assert peak_kilobytes() - before < 64 << 10
