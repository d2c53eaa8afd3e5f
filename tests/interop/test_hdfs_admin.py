"""Hadoop's dfsadmin on our NameNode, and the smallest cluster."""

import pytest

from harness.session import BLOCK_SIZE, eventually, session
from harness.shells import HowdahShell

ADMIN = "org.apache.hadoop.hdfs.tools.DFSAdmin"


def test_dfsadmin_reports_switches_safe_mode_and_retires_a_node(nodes, java, tmp_path):
    excluded = tmp_path / "excluded"
    excluded.touch()
    nodes.settings |= {
        "dfs.hosts.exclude": excluded,
        "dfs.heartbeat.interval": "300ms",
        "dfs.namenode.redundancy.interval.seconds": "300ms",
    }
    namenode, leaving = nodes.add("namenode"), nodes.add("datanode")
    url = f"{nodes.hdfs}/file"

    def dfsadmin(*arguments):
        return java.run(ADMIN, "-fs", nodes.hdfs, *arguments)

    with session(java) as client:
        client.put(url, 2 * BLOCK_SIZE + 1, replication=1)
        staying = nodes.add("datanode")
        assert "Safe mode is ON" in dfsadmin("-safemode", "enter")
        with pytest.raises(RuntimeError, match="safe mode"):
            client.ask("replicate", url, 2)
        assert "Safe mode is OFF" in dfsadmin("-safemode", "leave")

        excluded.write_bytes(f"# to be sold\r\n{leaving.address}\r\n".encode())
        dfsadmin("-refreshNodes")
        eventually(lambda: "is decommissioned" in namenode.log(), "the node is decommissioned")
        report = dfsadmin("-report")
        assert "Live datanodes (2)" in report and "Missing blocks: 0" in report
        sections = {section.split()[0]: section for section in report.split("Name: ")[1:]}
        assert "Decommission Status : Decommissioned" in sections[leaving.address]
        assert "Num of Blocks: 3" in sections[staying.address]

        leaving.kill()
        assert client.read(url) == 2 * BLOCK_SIZE + 1


def test_stock_clients_list_open_files_and_lost_blocks(start_howdah, java):
    cluster = start_howdah(regionservers=0, settings={"dfs.ls.limit": 2})
    with session(java) as client:
        for name in ("a/1", "a/2", "a/3", "b"):
            client.ask("create", f"{cluster.hdfs}/{name}", 1)
        listed = java.run(ADMIN, "-fs", cluster.hdfs, "-listOpenFiles", "-path", "/a").splitlines()[1:]
        rows = [line.split() for line in listed]
        assert [(machine, path) for machine, _, path in rows] == [("127.0.0.1", f"/a/{n}") for n in (1, 2, 3)]
        assert all(holder.startswith("DFSClient_") for _, holder, _ in rows)

        for name in ("c/1", "c/2", "c/3"):
            client.put(f"{cluster.hdfs}/{name}", 1000, replication=1)
            (block,) = client.blocks(f"{cluster.hdfs}/{name}")
            next(cluster.data.rglob(block)).write_bytes(bytes(1000))
            assert HowdahShell(cluster.hdfs)("cat", f"/{name}").status == 1
        eventually(lambda: client.ask("lost", f"{cluster.hdfs}/c") == "/c/1 /c/2 /c/3", "all three are listed")
        assert client.ask("lost", f"{cluster.hdfs}/a") == ""


def test_a_client_at_replication_3_creates_appends_flushes_and_closes_on_one_datanode(start_howdah, java):
    url = f"{start_howdah(regionservers=0).hdfs}/file"
    with session(java) as client:
        client.put(url, 1000, replication=3)
        client.ask("append", url)
        client.ask("write", url, BLOCK_SIZE)
        assert client.read(url) == 1000 + BLOCK_SIZE
        client.ask("close", url)
        assert client.read(url) == 1000 + BLOCK_SIZE
