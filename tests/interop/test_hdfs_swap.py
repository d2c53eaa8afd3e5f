"""Apache's DataNode and Howdah's take turns on one directory."""

import pytest

from harness.session import session

pytestmark = pytest.mark.slow


def test_neither_starts_beside_the_other_and_apaches_finds_what_was_written_meanwhile(nodes, java):
    nodes.add("namenode")
    theirs = nodes.add("datanode", "apache")
    with session(java) as client:
        client.put(f"{nodes.hdfs}/before", 1000, replication=1)
        with pytest.raises(RuntimeError, match="another server is using this directory"):
            nodes.add("datanode", data=theirs.data)
        # Apache's saves its cache of replicas only when it is shut down in this way.
        shutdown = ["-fs", nodes.hdfs, "-shutdownDatanode", theirs.endpoints["datanode_ipc"]]
        java.run("org.apache.hadoop.hdfs.tools.DFSAdmin", *shutdown)
        nodes.processes[theirs.name].wait(60)
        assert list(theirs.data.glob("current/*/current/replicas"))

        ours = nodes.add("datanode", data=theirs.data)
        client.put(f"{nodes.hdfs}/meanwhile", 1000, replication=1)
        with pytest.raises(RuntimeError, match="did not start"):
            theirs.start()
        assert "Unable to acquire file lock" in theirs.log()
        ours.stop()

        theirs.start()
        assert [client.read(f"{nodes.hdfs}/{name}") for name in ("before", "meanwhile")] == [1000, 1000]
