"""A namespace moves from Apache's NameNode to Howdah's and back, by the commands of docs/guides/migrating.md."""

import json
import os
import subprocess
import urllib.request

import pytest

from harness import INTEROP, docs
from harness.cluster import howdah_binary
from harness.nodes import ApacheNode, HowdahNode
from harness.session import eventually, session
from harness.shells import hadoop_shell

pytestmark = pytest.mark.slow

SETTINGS = {"dfs.namenode.fs-limits.min-block-size": 0, "dfs.heartbeat.interval": 1, "dfs.replication": 1}
SEED = int(os.environ.get("SEED", 0))


def follow(heading, folder, hdfs=""):
    """Runs the section's commands of Howdah's, with the directories below `folder`."""
    lines = "".join(docs.lay_out(docs.section("docs/guides/migrating.md", heading), folder)).splitlines()
    script = "\n".join(line for line in lines if line.startswith("howdah migrate"))
    script = script.replace("/hadoop/", f"{folder}/").replace("/var/lib/howdah/", f"{folder}/")
    environment = {"PATH": str(howdah_binary().parent), "HOWDAH_HDFS": hdfs}
    return subprocess.run(["/bin/sh", "-ec", script], env=environment, capture_output=True, text=True)


def save(java, namenode):
    for words in [("-safemode", "enter"), ("-saveNamespace",)]:
        java.run("org.apache.hadoop.hdfs.tools.DFSAdmin", "-fs", namenode.hdfs, *words)


def replace(namenode, kind, data):
    """Starts another NameNode at the same addresses."""
    other = kind(namenode.nodes, "namenode", {}, [], data)
    other.endpoints = namenode.endpoints
    namenode.nodes.members.append(other)
    other.start()
    subprocess.run([howdah_binary(), "admin", "--fs", other.hdfs, "safemode", "wait", "--timeout", "90"], check=True)
    return other


def contents(folder, pattern="*"):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob(pattern) if path.is_file()}


def pom_of(release, folder):
    pom = (INTEROP / "hdfs_servers/pom.xml").read_text().replace("3.3.6", release)
    # The client has had a jar of its own since 2.8.
    (folder / "pom.xml").write_text(pom.replace("hadoop-hdfs-client", "hadoop-hdfs") if release < "2.8" else pom)
    return folder / "pom.xml"


@pytest.mark.parametrize("release", ["2.7.7", "2.10.2", "3.2.4", "3.5.0"])
def test_the_images_of_other_releases_are_read_and_written(nodes, java, tmp_path, release):
    def tree(seed=0, changes=0):
        return java.run("RandomTree", nodes.hdfs, SEED + seed, changes, timeout=600).splitlines()

    nodes.pom, nodes.settings = pom_of(release, tmp_path), SETTINGS | {"dfs.namenode.acls.enabled": "true"}
    apache, _ = nodes.add("namenode", "apache", data=tmp_path / "name"), nodes.add("datanode", "apache")
    before = tree(1, 50)
    save(java, apache)
    apache.stop()
    assert "It is imported" in follow("Move the namespace in", tmp_path).stdout
    howdah = replace(apache, HowdahNode, tmp_path / "namenode")
    assert tree() == before
    before = tree(2, 50)
    howdah.stop()
    assert "Exported" in follow("Move the namespace back", tmp_path).stdout
    replace(apache, ApacheNode, tmp_path / "name-again")
    assert tree() == before


@pytest.mark.parametrize("release", ["3.4.2", "3.3.6"])
def test_a_tree_with_snapshots_reads_the_same_after_an_import_and_after_an_export(nodes, java, tmp_path, release):
    def tree(seed=0, changes=0):
        return java.run("RandomTree", nodes.hdfs, SEED + seed, changes, timeout=600).splitlines()

    nodes.pom = pom_of(release, tmp_path)
    nodes.settings = SETTINGS | {"dfs.image.compress": str(release == "3.3.6").lower()}
    apache, datanode = nodes.add("namenode", "apache", data=tmp_path / "name"), nodes.add("datanode", "apache")
    before = tree(1, 160)
    with session(java) as writer:
        writer.ask("create", f"{nodes.hdfs}/open", 1)
        writer.ask("write", f"{nodes.hdfs}/open", 1000)
        assert "after the image" in follow("Check what would come along", tmp_path).stdout
        save(java, apache)
    assert "is running" in follow("Move the namespace in", tmp_path).stderr
    apache.stop()
    untouched, replicas = contents(apache.data), contents(datanode.data, "blk_*")
    assert "It is imported" in follow("Move the namespace in", tmp_path).stdout
    howdah = replace(apache, HowdahNode, tmp_path / "namenode")
    assert (tree(), contents(apache.data), contents(datanode.data, "blk_*")) == (before, untouched, replicas)

    datanode.stop()
    ours = nodes.add("datanode", data=datanode.data, namenodes=[howdah])
    with session(java) as client:
        eventually(lambda: client.ask("recover", f"{nodes.hdfs}/open") == "true", "the open file is recovered")
        assert client.read(f"{nodes.hdfs}/open") == 1000
    before = tree(2, 160)
    names = {path.name for path in contents(datanode.data, "blk_*")}
    assert {path.name for path in replicas if path.suffix != ".meta"} <= names
    assert "migrate accept" in subprocess.getoutput(f"{howdah_binary()} admin report --fs {nodes.hdfs}")
    assert "is accepted" in follow("Accept the move", tmp_path, nodes.hdfs).stdout
    assert tree() == before

    ours.stop()
    howdah.stop()
    assert "Exported" in follow("Move the namespace back", tmp_path).stdout
    datanode.start(wait=False)
    apache = replace(apache, ApacheNode, tmp_path / "name-again")
    assert tree() == before
    assert "is HEALTHY" in fsck(apache)
    # Apache can go on from there, and deleting snapshots frees no block that is in use.
    tree(3, 80)
    assert "is HEALTHY" in fsck(apache)
    save(java, apache)


def fsck(namenode):
    url = f"{namenode.endpoints['http']}/fsck?ugi={os.environ.get('USER', 'root')}&path=/&includeSnapshots=1"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return reply.read().decode()


def test_what_cannot_come_along_is_named_by_path(nodes, java, tmp_path):
    apache = nodes.add("namenode", "apache", data=tmp_path / "name")
    with hadoop_shell(java, nodes.hdfs) as hadoop:
        hadoop("-mkdir", "/striped", "/cold")
        java.run("org.apache.hadoop.hdfs.tools.ECAdmin", "-fs", nodes.hdfs, "-setPolicy", "-path", "/striped")
        policy = ["-fs", nodes.hdfs, "-setStoragePolicy", "-path", "/cold", "-policy", "COLD"]
        java.run("org.apache.hadoop.hdfs.tools.StoragePolicyAdmin", *policy)
        hadoop("-touchz", "/striped/f", "/secret", "/sealed")
        hadoop("-setfattr", "-n", "security.hdfs.unreadable.by.superuser", "/secret")
        hadoop("-setfattr", "-n", "raw.note", "-v", "x", "/.reserved/raw/sealed")
    save(java, apache)
    apache.stop()
    line = [howdah_binary(), "migrate", "import", "--json", "--name-dir", apache.data, "--data", tmp_path / "new"]
    done = subprocess.run(line, stdout=subprocess.PIPE)
    found = [(it["stops_the_move"], it["paths"]) for it in json.loads(done.stdout)["obstacles"]]
    assert found == [
        (True, ["/striped/f"]),
        (True, ["/secret"]),
        *((False, [it]) for it in ["/striped", "/cold", "/sealed"]),
    ]
    assert done.returncode == 3 and not (tmp_path / "new").exists()
