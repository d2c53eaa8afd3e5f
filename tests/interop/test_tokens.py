"""A cluster that listens beyond loopback, with nothing set, and stock clients with `howdah admin credentials`."""

import base64
import json
import subprocess
import sys

import pytest

from harness import INTEROP
from harness.cluster import Howdah, howdah_command
from harness.network import can_make_namespaces, two_hosts
from harness.secured import Secured, User

VALUE = "kept-from-all-who-listen"
NATIVE = """
import os, sys, hdfs_native
client = hdfs_native.Client(os.environ["HOWDAH_HDFS"])
with client.create("/user/ada/by-native") as file:
    file.write(sys.argv[1].encode())
with client.read("/user/ada/by-native") as file:
    print(client.get_file_info("/user/ada/by-native").owner, file.read().decode())
"""
HAPPYBASE = """
import os, sys, happybase, happybase.connection
from thriftpy2.transport import TSSLSocket
home, (host, port) = os.environ["HOWDAH_CREDENTIALS"], os.environ["HOWDAH_THRIFT"].split(":")
files = dict(cafile=f"{home}/ca.pem", certfile=f"{home}/client.pem", keyfile=f"{home}/client.pem")
happybase.connection.TSocket = lambda **place: TSSLSocket(**place, **files)
table = happybase.Connection(host, int(port)).table("t")
table.put(b"thrift", {b"f:q": sys.argv[1].encode()})
print(table.row(b"thrift")[b"f:q"].decode())
"""


def each_kind_of_client_writes_and_reads(superuser, ada, java):
    superuser.howdah("table", "create", "t", "f")
    superuser.howdah("table", "grant", "ada", "RW", "t")
    hdfs, http, rest = (ada.variable(f"HOWDAH_{key}") for key in ("HDFS", "HTTP", "REST"))
    said = ada.java(java, "SignedIn", "use", VALUE, "t", hdfs, http.replace("https", "swebhdfs"))
    assert said.splitlines() == [f"ada {VALUE}", f"ada {VALUE}", VALUE]
    assert ada.run(sys.executable, "-c", NATIVE, VALUE) == f"ada {VALUE}\n"
    assert ada.run(sys.executable, "-c", HAPPYBASE, VALUE) == f"{VALUE}\n"

    curl, file = ["curl", "-sSfL"], f"{http}/webhdfs/v1/user/ada/by-curl?op="
    ada.run(*curl, "-XPUT", "--data-binary", VALUE, f"{file}CREATE")
    assert ada.run(*curl, f"{file}OPEN") == ada.howdah("fs", "cat", "by-curl") == VALUE
    ada.run(*curl, "-XPUT", "-HContent-Type:application/octet-stream", "--data-binary", VALUE, f"{rest}/t/rest/f:q")
    assert ada.run(*curl, "-HAccept:application/octet-stream", f"{rest}/t/rest/f:q") == VALUE
    assert ada.howdah("table", "scan", "t").count(VALUE) == 3


def test_what_each_kind_of_client_writes_and_reads_is_in_no_packet_and_no_secret_in_the_log(java, tmp_path):
    if not can_make_namespaces():
        pytest.skip("network namespaces need root and iproute2")
    processes, ready_file, capture = Howdah(tmp_path), tmp_path / "ready.json", tmp_path / "capture"
    with two_hosts() as (server, client):
        listen = [*server.enter, sys.executable, "-m", "harness.capture", capture]
        with subprocess.Popen(listen, cwd=INTEROP, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as listener:
            assert listener.stdout.readline()
            up = howdah_command("up", processes.data, ready_file, ["--listen=0.0.0.0", "--datanodes=2"], {})
            processes.spawn("howdah", [*server.enter, "env", "HOWDAH_LOG=debug", *up])
            try:
                processes.wait_for("howdah", ready_file.exists, timeout=120)
                superuser = User(processes.data / "client-conf", enter=server.enter)
                ada = superuser.with_credentials("ada", tmp_path / "ada", "--host", server.address)
                ada.enter = client.enter
                each_kind_of_client_writes_and_reads(superuser, ada, java)
                ada.run("curl", "-sSf", f"http://{server.address}:9870/healthz?in-the-clear")
            finally:
                processes.kill()

    packets, log = capture.read_bytes(), processes.log("howdah")
    assert b"in-the-clear" in packets and len(packets) > 1_000_000
    secrets = [path.read_text().strip() for path in (processes.data / "secret", ada.directory / "token")]
    for text in (VALUE, base64.b64encode(VALUE.encode()).decode(), "by-native", *secrets):
        assert text.encode() not in packets
    assert not any(secret[-60:] in log for secret in secrets)
    assert "ugi=ada (auth:TOKEN)" in log


def test_a_client_without_credentials_is_told_what_it_lacks(java, tmp_path):
    with Secured(tmp_path, "token") as cluster:
        done = java.attempt("org.apache.hadoop.fs.FsShell", "-fs", cluster.hdfs, "-ls", "/")
        assert done.returncode and b"howdah admin credentials USER --out DIR" in done.stderr
        plain = ["curl", "-s", "--noproxy", "*", cluster.http.replace("https", "http") + "/jmx"]
        assert "this port needs TLS" in subprocess.run(plain, capture_output=True, text=True).stdout
        assert "allowed=false" in cluster.log("howdah")


@pytest.mark.slow
def test_spark_works_with_credentials(tmp_path):
    with Secured(tmp_path, "token") as cluster:
        ada = cluster.superuser.with_credentials("ada", tmp_path / "ada")
        ada.variables |= {"INTEROP_PACKAGES": "spark", "SPARK_LOCAL_IP": "127.0.0.1"}
        sums = ada.run(INTEROP / "python", INTEROP / "spark/job.py", f"{cluster.hdfs}/user/ada/table", cwd=tmp_path)
        assert json.loads(sums)["0"] == sum(range(0, 120_000, 4))
