"""Three `howdah up --peers`, of which any may fail, under stock clients with the site files that Howdah wrote."""

import hashlib
import itertools
import json
import subprocess
import time
import urllib.request
import xml.etree.ElementTree as xml
from contextlib import ExitStack
from pathlib import Path

import hdfs_native
import pytest

from harness import INTEROP
from harness.apache import ANY_PORT, DATANODE, Apache
from harness.cluster import howdah_binary
from harness.jvm import command
from harness.network import can_make_namespaces, hosts_at
from harness.session import eventually
from harness.trio import Clients, Trio, loopback_hosts

SHELL = "org.apache.hadoop.fs.FsShell"


@pytest.fixture
def trio(request, tmp_path):
    with ExitStack() as made:
        if getattr(request, "param", "loopback") == "loopback":
            hosts = loopback_hosts()
        elif can_make_namespaces():
            hosts = made.enter_context(hosts_at(*(f"10.0.0.{number}" for number in range(1, 5))))
        else:
            pytest.skip("network namespaces need root and iproute2")
        made.callback(lambda: [print(f"--- {log.name}\n{log.read_text()[-6000:]}") for log in tmp_path.glob("*.log")])
        yield made.enter_context(Trio(tmp_path, hosts))


def site_settings(trio):
    files = (Path(trio.endpoints["conf"], f"{part}-site.xml") for part in ("core", "hdfs"))
    return {it.findtext("name"): it.findtext("value") for file in files for it in xml.parse(file).getroot()}


def stock(trio, java, *words):
    line = command(Path(trio.endpoints["conf"]), *java.options, *words)
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout


def test_no_call_fails_when_the_leaders_machine_dies_or_stops(trio, java):
    with Clients(trio, java) as clients:
        for fault in trio.killed, trio.stopped:
            clients.await_progress()
            with fault(trio.leader()):
                clients.await_progress()


@pytest.mark.long
def test_credentials_outlive_the_machine_that_issued_them(java, tmp_path):
    with Trio(tmp_path, loopback_hosts(), secured=True) as trio, Clients(trio, java) as clients:
        for fault in trio.killed, trio.emptied:
            clients.await_progress()
            with fault(trio.leader()):
                clients.await_progress()
            trio.await_replicas()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trio", "faults"),
    [
        ("loopback", "killed emptied"),
        ("namespaces", "killed emptied"),
        ("loopback", "paused"),
        ("namespaces", "cut_off paused"),
    ],
    indirect=["trio"],
)
def test_no_call_fails_when_each_machine_in_turn_is(trio, faults, java):
    with Clients(trio, java, pause_millis=200) as clients:
        for fault, machine in itertools.product(faults.split(), trio.machines):
            trio.leader()
            assert trio.howdah("admin", "namenodes", "transfer", f"{machine}:8020").returncode == 0
            clients.await_progress()
            print(fault, machine)
            with getattr(trio, fault)(machine):
                clients.await_progress()
            trio.await_replicas()


def test_haadmin_and_webhdfs_work_on_every_member_and_a_machine_joins(trio, java):
    def haadmin(*words):
        return stock(trio, java, "org.apache.hadoop.hdfs.tools.DFSHAAdmin", *words)

    def get(machine, path):
        with urllib.request.urlopen(f"http://{machine}:9870{path}", timeout=30) as reply:
            return reply.read().decode()

    assert trio.leader() == trio.machines[0]
    haadmin("-failover", "nn1", "nn3")
    assert haadmin("-getAllServiceState").split()[1::2] == ["standby", "standby", "active"]

    trio.switch_on(trio.outside)
    assert trio.howdah("fs", "mkdir", "/seen").returncode == 0
    for machine in trio.hosts:
        assert json.loads(get(machine, "/webhdfs/v1/seen?op=GETFILESTATUS"))["FileStatus"]["type"] == "DIRECTORY"
    assert trio.howdah("admin", "report").stdout.count("in-service") == 4
    assert '"State" : "standby"' in get(trio.machines[0], "/jmx") and "follower" in get(trio.machines[0], "/")
    metrics = get(trio.machines[1], "/metrics")
    assert 'howdah_backup_masters{role="master"} 2' in metrics
    assert [metrics.count(f"howdah_namenode_member_{gauge}{{") for gauge in ("up", "lag")] == [3, 3]


def test_hdfs_native_and_javas_webhdfs_follow_the_nameservice_through_a_failover(trio, java):
    client = hdfs_native.Client("hdfs://howdah", site_settings(trio))
    with client.create("/native") as file:
        file.write(b"before, ")
    with trio.killed(trio.leader()):
        # This client does not repeat a call whose connection breaks under it, so it has to see the old one close.
        time.sleep(1)
        client.rename("/native", "/renamed")
        assert stock(trio, java, SHELL, "-cat", "webhdfs://howdah/renamed") == "before, "
        # This client fails a write whose pipeline it cannot set up, so the dead DataNode has to be overdue.
        time.sleep(3)
        with client.append("/renamed") as file:
            file.write(b"after")
        assert client.read("/renamed").read() == b"before, after"


@pytest.mark.slow
def test_the_go_client_is_held_through_an_election_by_a_follower(start_howdah, tmp_path):
    contents, source, program = bytes(range(256)) * 9000, tmp_path / "source", tmp_path / "client"
    source.write_bytes(contents)
    subprocess.run(["go", "build", "-o", program, "."], cwd=INTEROP / "go", check=True, timeout=600)
    cluster = start_howdah(datanodes=3, regionservers=0, flags=["--namenodes", "3", "--faults"])
    members = subprocess.check_output([howdah_binary(), "admin", "--fs", cluster.hdfs, "namenodes"], text=True)
    follower = next(line.split()[0] for line in members.splitlines() if " follower " in line)
    subprocess.run([howdah_binary(), "fault", "--http", cluster.http, "kill", "namenode"], check=True)
    printed = subprocess.check_output([program, follower, "/file", source], text=True, timeout=120)
    assert hashlib.sha256(contents).hexdigest() in printed


@pytest.mark.slow
def test_an_apache_datanode_obeys_each_leader_in_turn(trio, java, tmp_path):
    home = tmp_path / "apache"
    home.mkdir()
    apache, addresses = Apache(home), {f"dfs.datanode.{kind}address": ANY_PORT for kind in ("", "ipc.", "http.")}

    def has_replica():
        return subprocess.run(["grep", "-rqs", "--include=blk_*", "def has_replica", home]).returncode == 0

    try:
        apache.launch("datanode", site_settings(trio) | addresses | {"dfs.datanode.hostname": "localhost"}, DATANODE)
        eventually(lambda: trio.howdah("admin", "report").stdout.count("in-service") == 4, "it has joined")
        for machine in trio.machines:
            stock(trio, java, SHELL, "-Ddfs.replication=4", "-put", __file__, "/file")
            eventually(has_replica, "it has a replica")
            with trio.killed(trio.leader()):
                assert stock(trio, java, SHELL, "-cat", "/file") == Path(__file__).read_text(), machine
                assert trio.howdah("fs", "rm", "/file").returncode == 0
                eventually(lambda: not has_replica(), "the new leader has had it deleted")
    finally:
        apache.kill()
