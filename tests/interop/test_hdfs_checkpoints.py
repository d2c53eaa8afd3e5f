"""Hadoop's dfsadmin and our Secondary on a NameNode's journal, with real processes."""

import shutil

from hdfs_native import Client

ADMIN = "org.apache.hadoop.hdfs.tools.DFSAdmin"


def stored(node):
    return sorted(path.name.replace("0", "") for path in (node.data / "current").iterdir())


def test_dfsadmin_rolls_and_saves_and_a_namenode_is_rebuilt_from_the_secondary(nodes, java):
    namenode = nodes.add("namenode")
    Client(nodes.hdfs).mkdirs("/first")
    assert "New segment starts at txid 5" in java.run(ADMIN, "-fs", nodes.hdfs, "-rollEdits")
    assert "Save namespace successful" in java.run(ADMIN, "-fs", nodes.hdfs, "-saveNamespace")
    assert stored(namenode) == ["edits_5", "image_4"]

    Client(nodes.hdfs).mkdirs("/second")
    secondary = nodes.add("secondary", settings={"dfs.namenode.checkpoint.period": "50ms"})
    nodes.wait_for(secondary.name, lambda: "image_5" in stored(namenode), timeout=60)
    nodes.kill()

    shutil.rmtree(namenode.data)
    shutil.copytree(secondary.data, namenode.data)
    namenode.start()
    assert [status.path for status in Client(nodes.hdfs).list_status("/")] == ["/first", "/second"]
