"""A table moves from Apache HBase and back while it is written, by the commands of docs/guides/migrating.md."""

import os
import re
import subprocess

import pytest

from harness import docs
from harness.apache import Apache
from harness.cluster import howdah_binary
from harness.hbase_shell import hbase_shell
from harness.session import eventually
from test_hbase_rows import way_in
from test_hbase_snapshots import export, table

# Apache then notices a dead server, and retries, within seconds.
IMPATIENT = {
    "replication.source.maxretriesmultiplier": 2,
    "replication.sleep.before.failover": 1000,
    "zookeeper.session.timeout": 9000,
    "hbase.lease.recovery.first.timeout": 1000,
    "hbase.lease.recovery.dfs.timeout": 3000,
}
RECOVERED = "state=SUCCESS; ServerCrashProcedure"


def blocks(page, heading, **addresses):
    """The section's blocks of commands, with these addresses in the place of their names."""
    text = docs.section(f"docs/guides/{page}.md", heading)
    text = re.sub(rf"\b({'|'.join(addresses)}):\d+", lambda name: addresses[name[1]], text)
    return [block["text"] for block in docs.BLOCK.finditer(text)]


def run(cluster, script):
    environment = os.environ | {"PATH": str(howdah_binary().parent), "HOWDAH_HBASE": cluster.hbase}
    return subprocess.run(["/bin/sh", "-ec", script], env=environment, stdout=subprocess.PIPE, text=True, check=True)


def test_a_second_site_gets_a_row_as_the_guide_says(start_howdah):
    east, west = start_howdah(), start_howdah()
    (script,) = blocks("replication", "Keep a second site", WEST=west.hbase)
    assert run(east, script).stdout.endswith("\t1815\n")


@pytest.mark.slow
def test_a_table_moves_in_and_back_while_servers_of_both_sides_are_killed(nodes, java, tmp_path):
    def write_through_kills(source, target, begin):
        def await_writes():
            before = table(target, "scan", "users")
            eventually(lambda: table(target, "scan", "users") != before, "writes arrive", timeout=180)

        with java.start("Replication", way_in(source), "users", timeout=900) as writer:
            assert writer.stdout.readline() == "writing\n"
            begin()
            for server in nodes.all("regionserver"):
                await_writes()
                server.kill()
                server.start()
            victim = next(name for name in apache.processes if name.startswith("regionserver"))
            line, recoveries = apache.processes[victim].args, apache.log("master").count(RECOVERED)
            apache.kill(victim)
            apache.spawn(victim, line)
            eventually(lambda: apache.log("master").count(RECOVERED) > recoveries, "its recovery", 180)
            await_writes()
            writer.stdin.close()
            assert writer.wait() == 0

    def verify(source, target):
        good, bad = map(int, java.run("Replication", way_in(source), "users", f"{target.zookeeper}:/hbase").split())
        assert good > 100 and bad == 0

    def copy(source, snapshot, target):
        export(java, source, snapshot, target, tmp_path)
        table(target, "snapshot", "clone", snapshot, "users")

    def move_in():
        hbase_shell(apache.zookeeper, prepare)
        copy(apache, "start", nodes)
        run(nodes, way_back)
        table(apache, "peer", "enable", "howdah")

    def move_back():
        table(nodes, "peer", "disable", "apache")
        table(apache, "drop", "users")
        table(nodes, "snapshot", "create", "users", "back")
        copy(nodes, "back", apache)
        table(nodes, "peer", "enable", "apache")

    nodes.add("namenode")
    nodes.add("datanode")
    nodes.add_hbase(2, "howdah")
    with Apache(tmp_path, regionservers=2, settings=IMPATIENT) as apache:
        heading = "Move tables that are being written"
        prepare, way_back, drain = blocks("migrating", heading, HOWDAH=nodes.zookeeper, APACHE=apache.zookeeper)
        table(apache, "create", "users", "f", "--split", "3", "--split", "6")
        prepare = prepare.replace("'info'", "'f'")
        write_through_kills(apache, nodes, move_in)
        eventually(lambda: table(nodes, "scan", "users") == table(apache, "scan", "users"), "it has caught up", 180)
        verify(apache, nodes)
        run(nodes, drain)
        status = hbase_shell(nodes.zookeeper, "status 'replication'")
        assert "PeerID=apache" in status and set(re.findall(r"OpsShippedToTarget=(\d+)", status)) == {"0"}

        write_through_kills(nodes, apache, move_back)
        run(nodes, drain)
        verify(nodes, apache)


@pytest.mark.slow
def test_copytable_copies_in_both_directions(start_howdah, apache, java, tmp_path):
    howdah = start_howdah()
    for source, target, name in [(apache, howdah, "copied_in"), (howdah, apache, "copied_back")]:
        for cluster in (source, target):
            table(cluster, "create", name, "f")
        table(source, "put", name, "ada", "f:born", "1815")
        (line,) = blocks("migrating", "Copy rows", TARGET=target.zookeeper)
        _, tool, *words = line.replace("users", name).split()
        java.run(tool, f"-Dhbase.zookeeper.quorum={source.zookeeper}", f"-Dhadoop.tmp.dir={tmp_path}", *words)
        assert table(target, "scan", name) == table(source, "scan", name) != ""
