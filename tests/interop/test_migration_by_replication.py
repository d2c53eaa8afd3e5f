"""A table moves from Apache HBase while it is written, as docs/guides/migrating.md has it."""

import pytest

from harness.apache import Apache
from harness.hbase_shell import hbase_shell
from harness.session import eventually
from test_hbase_rows import way_in
from test_hbase_snapshots import export, table

pytestmark = pytest.mark.slow


def test_a_table_arrives_by_snapshot_and_replication_while_a_server_of_the_peer_is_killed(nodes, java, tmp_path):
    nodes.add("namenode")
    nodes.add("datanode")
    nodes.add_hbase(2, "howdah")
    peer = f"{nodes.zookeeper}:/hbase"
    with Apache(tmp_path, settings={"replication.source.maxretriesmultiplier": 2}) as apache:
        script = f"""
            create 't', {{NAME => 'f', REPLICATION_SCOPE => 1}}, SPLITS => ['3', '6']
            add_peer 'howdah', CLUSTER_KEY => '{peer}', STATE => 'DISABLED'
        """
        hbase_shell(apache.zookeeper, script)
        with java.start("Replication", way_in(apache), "t", timeout=900) as writer:
            assert writer.stdout.readline() == "writing\n"
            table(apache, "snapshot", "create", "t", "s")
            export(java, apache, "s", nodes, tmp_path)
            table(nodes, "snapshot", "clone", "s", "t")
            copied = table(nodes, "scan", "t")
            hbase_shell(apache.zookeeper, "enable_peer 'howdah'")
            for server in nodes.all("regionserver"):
                eventually(lambda before=copied: table(nodes, "scan", "t") != before, "writes arrive")
                server.kill()
                server.start()
                copied = table(nodes, "scan", "t")
            writer.stdin.close()
            assert writer.wait() == 0
        eventually(lambda: table(nodes, "scan", "t") == table(apache, "scan", "t"), "the peer has caught up")
        good, bad = map(int, java.run("Replication", way_in(apache), "t", peer).split())
        assert good > 100 and bad == 0
