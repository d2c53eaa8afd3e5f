"""Snapshots of tables, through the stock Admin and Apache's tools."""

import json
import re
import subprocess

import pytest

from harness.cluster import howdah_binary
from harness.hbase_shell import hbase_shell
from harness.session import eventually
from test_hbase_rows import way_in

CALLS = """\
take=done
take again=SnapshotExistsException
take of no table=SnapshotCreationException
take with a ttl=done
is finished=true
is none finished=UnknownSnapshotException
clone=rows az, 1 families, 2 regions
clone onto a table=TableExistsException
clone none=SnapshotDoesNotExistException
clone into no namespace=NamespaceNotFoundException
restore while enabled=TableNotDisabledException
restore none=RestoreSnapshotException
take while disabled=done
restore=rows az, 1 families, 2 regions
list=[[calls-1, snapshot_calls, FLUSH, 0, 2], [calls-2, snapshot_calls, SKIPFLUSH, 9000, 2], \
[calls-3, snapshot_calls, DISABLED, 0, 2]]
restore after a drop=rows abz, 2 families, 2 regions
delete=done
delete again=SnapshotDoesNotExistException
clone after the delete=rows az, 1 families, 2 regions
left=[]
cleanup=[true, false, false]
"""
ROWS = {f"{number:04}": f"{number}" * 40 for number in range(2000)}


def table(cluster, *words, stdin=None):
    line = [howdah_binary(), "table", "--hbase", cluster.hbase, *words]
    return subprocess.run(line, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def scanned(cluster, name):
    lines = table(cluster, "export", name, "-", "f:q", "--wide").splitlines()[1:]
    return dict(line.split(",") for line in lines)


def split(cluster, name, key):
    hbase_shell(cluster.zookeeper, f"split '{name}', '{key}'")
    eventually(lambda: key in table(cluster, "describe", name), "the split")


def fill(cluster, name):
    """Leaves references to halves of a file, a marker, and a cell that is only in memory."""
    table(cluster, "create", name, "f", "--set-table", "COMPACTION_ENABLED=false")
    table(
        cluster,
        "import",
        name,
        "-",
        "--format",
        "csv",
        stdin="key,f:q\n" + "".join(f"{k},{v}\n" for k, v in ROWS.items()),
    )
    table(cluster, "flush", name)
    split(cluster, name, "0700")
    table(cluster, "delete", name, "0001")
    table(cluster, "put", name, "1999", "f:q", "newer")
    return {key: value for key, value in ROWS.items() if key != "0001"} | {"1999": "newer"}


def export(java, source, snapshot, target, scratch):
    settings = {"hbase.rootdir": f"{source.hdfs}/hbase", "fs.defaultFS": source.hdfs, "hadoop.tmp.dir": scratch}
    options = [f"-D{key}={value}" for key, value in settings.items()]
    java.run(
        "org.apache.hadoop.hbase.snapshot.ExportSnapshot",
        *options,
        "--snapshot",
        snapshot,
        "--copy-to",
        f"{target.hdfs}/hbase",
    )


@pytest.mark.parametrize("servers", ["howdah", pytest.param("apache", marks=pytest.mark.slow)])
def test_the_admins_calls_end_as_on_apache(request, start_howdah, java, servers):
    cluster = request.getfixturevalue("apache") if servers == "apache" else start_howdah(regionservers=2)
    assert java.run("SnapshotCalls", way_in(cluster)).splitlines() == CALLS.splitlines()


@pytest.mark.long
def test_the_shell_takes_lists_clones_restores_and_deletes_snapshots(start_howdah):
    cluster = start_howdah()
    script = """
        create 't', 'f', SPLITS => ['m']
        put 't', 'a', 'f:q', 'before'
        snapshot 't', 'kept'
        put 't', 'a', 'f:q', 'after'
        snapshot 't', 'brief', {SKIP_FLUSH => true, TTL => 600}
        list_table_snapshots 't'
        clone_snapshot 'brief', 'clone'
        disable 't'
        restore_snapshot 'kept'
        enable 't'
        delete_snapshot 'brief'
        list_snapshots
    """
    listed = re.findall(r"^ (\w+) +t ", hbase_shell(cluster.zookeeper, script), re.MULTILINE)
    assert listed == ["brief", "kept", "kept"]
    assert (scanned(cluster, "t"), scanned(cluster, "clone")) == ({"a": "before"}, {"a": "after"})


@pytest.mark.slow
def test_the_input_format_reads_a_snapshot_with_references_links_and_archived_files(start_howdah, java):
    cluster = start_howdah()
    rows = fill(cluster, "t")
    table(cluster, "snapshot", "create", "t", "of-t")
    table(cluster, "namespace", "create", "shop")
    table(cluster, "snapshot", "clone", "of-t", "shop:clone")
    table(cluster, "snapshot", "create", "shop:clone", "of-clone", "--ttl", "1d")
    table(cluster, "drop", "t")
    listed = map(json.loads, table(cluster, "snapshot", "list", "--json").splitlines())
    assert [(it["snapshot"], it["ttl_seconds"]) for it in listed] == [("of-clone", 86400), ("of-t", None)]
    for snapshot in ["of-t", "of-clone"]:
        assert sorted(java.run("SnapshotRows", cluster.hdfs, snapshot).split()) == [f"{k}={v}" for k, v in rows.items()]


@pytest.mark.slow
def test_snapshots_are_exported_to_apache_and_from_it(start_howdah, apache, java, tmp_path):
    howdah = start_howdah()
    for source, target, name in [(howdah, apache, "to_apache"), (apache, howdah, "from_apache")]:
        rows = fill(source, name)
        table(source, "snapshot", "create", name, name)
        export(java, source, name, target, tmp_path)
        table(target, "snapshot", "clone", name, name)
        assert scanned(target, name) == rows

        table(target, "put", name, "0002", "f:q", "written there")
        table(target, "snapshot", "create", name, f"{name}-back")
        export(java, target, f"{name}-back", source, tmp_path)
        table(source, "snapshot", "clone", f"{name}-back", f"{name}_back")
        assert scanned(source, f"{name}_back") == rows | {"0002": "written there"}
