"""Clients on another host, and behind a port mapping. Each host is a network namespace, so Apache's ports are free."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from harness import INTEROP, jvm
from harness.cluster import Howdah, howdah_command
from harness.network import can_make_namespaces, two_hosts

pytestmark = pytest.mark.skipif(not can_make_namespaces(), reason="network namespaces need root and iproute2")

ROWS = ["first row", "second row"]


@pytest.fixture
def hosts():
    with two_hosts() as pair:
        yield pair


@pytest.fixture
def serve(hosts, tmp_path):
    """Starts a server on a host: `serve(host, "up", "--listen", ...)`."""
    processes = Howdah(tmp_path)

    def start(host, verb, *flags):
        name = f"{verb}-{host.address}"
        ready_file = tmp_path / f"{name}.json"
        processes.spawn(
            name, [*host.enter, *howdah_command(verb, tmp_path / name, ready_file, [*flags, "--auth=none"], {})]
        )
        processes.wait_for(name, ready_file.exists, timeout=120)

    yield start
    processes.kill()


def run(host, *command, **options):
    done = subprocess.run([*host.enter, *command], capture_output=True, text=True, timeout=180, **options)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def stock_clients_write_and_read(host, java, server, hdfs, http, zookeeper, hbase):
    ways = [f"zookeeper={server}:{zookeeper}", f"registry={server}:{hbase}"]
    trip = jvm.command(java.classes, *java.options, "RoundTrip", f"hdfs://{server}:{hdfs}", *ways)
    assert run(host, *trip).splitlines() == ["file", "2 replicas", *ROWS, *ROWS]

    curl = ["curl", "--silent", "--show-error", "--fail", "--location", "--noproxy", "*"]
    url = f"http://{server}:{http}/webhdfs/v1/by-curl?user.name=root&op="
    run(host, *curl, "--request", "PUT", "--data-binary", "by curl", f"{url}CREATE")
    assert run(host, *curl, f"{url}OPEN") == "by curl"


@pytest.mark.long
def test_a_client_on_another_host_is_told_the_address_that_it_came_by(hosts, serve, java):
    server, client = hosts
    serve(server, "up", "--listen", "0.0.0.0", "--datanodes", "2", "--regionservers", "2")
    stock_clients_write_and_read(client, java, server.address, 8020, 9870, 2181, 16000)


def test_behind_a_port_mapping_a_client_is_told_the_outer_addresses(hosts, serve, java):
    server, client = hosts
    outer = {port: port + 20_000 for port in (8020, 9866, 9867, 9876, 9877, 9870, 2181, 16000, 16020, 16021)}
    mapping = [f"--advertise-port={inner}={port}" for inner, port in outer.items()]
    flags = ["--listen", "0.0.0.0", "--datanodes", "2", "--regionservers", "2", "--advertise", "localhost"]
    serve(server, "up", *flags, *mapping)

    pairs = [f"{port}={inner}" for inner, port in outer.items()]
    forward = [*client.enter, sys.executable, "-m", "harness.network", server.address, *pairs]
    with ExitStack() as running:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        assert running.enter_context(subprocess.Popen(forward, cwd=INTEROP, **pipes)).stdout.readline()
        stock_clients_write_and_read(client, java, "localhost", *(outer[port] for port in (8020, 9870, 2181, 16000)))


@pytest.mark.long
def test_roles_on_two_hosts_find_each_other_without_being_named(hosts, serve, java):
    first, second = hosts
    everywhere = ["--listen", "0.0.0.0"]
    namenode, master = ["--namenode", f"{first.address}:8020"], ["--master", f"{first.address}:16000"]
    serve(first, "namenode", *everywhere)
    for host in hosts:
        serve(host, "datanode", *everywhere, *namenode)
    serve(first, "master", *everywhere, *namenode)
    # The one that joins first answers for hbase:meta, and has to name the server beside the Master.
    for host in reversed(hosts):
        serve(host, "regionserver", *everywhere, *namenode, *master)
    serve(second, "gateway", *everywhere, *namenode, *master)

    ways = [f"zookeeper={second.address}:2181", f"registry={first.address}:16000"]
    trip = jvm.command(java.classes, *java.options, "RoundTrip", f"hdfs://{first.address}:8020", *ways)
    assert run(second, *trip).splitlines() == ["file", "2 replicas", *ROWS, *ROWS]
