"""Three `howdah up --peers`, of which any may fail, under stock clients with the site files that Howdah wrote."""

import itertools
import json
import subprocess
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.jvm import command
from harness.network import can_make_namespaces, hosts_at
from harness.trio import Clients, Trio, loopback_hosts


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


def test_no_call_fails_when_the_leaders_machine_dies_or_stops(trio, java):
    with Clients(trio, java) as clients:
        for fault in trio.killed, trio.stopped:
            clients.await_progress()
            with fault(trio.leader()):
                clients.await_progress()


STALLS = pytest.mark.xfail(reason="regions wait out a pipeline's timeout of a minute, which is longer than a scan does")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trio", "faults"),
    [
        ("loopback", "killed emptied"),
        ("namespaces", "killed emptied"),
        pytest.param("loopback", "paused", marks=STALLS),
        pytest.param("namespaces", "cut_off paused", marks=STALLS),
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
        line = command(Path(trio.endpoints["conf"]), *java.options, "org.apache.hadoop.hdfs.tools.DFSHAAdmin", *words)
        return subprocess.run(line, capture_output=True, text=True, check=True, timeout=120).stdout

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
