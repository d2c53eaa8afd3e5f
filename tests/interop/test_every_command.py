"""Every verb of `hdfs dfsadmin` and every command of the HBase shell works, or is refused as the manual says."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from harness import docs, jvm
from harness.cluster import howdah_binary
from harness.hbase_shell import FOLDER, hbase_shell
from harness.shells import HadoopShell
from harness.tools import tool
from harness.web import until


def refused_on_the_page(heading):
    rows = re.findall(r"^\| (`[^|]*)", docs.section("docs/reference/clients.md", heading), re.MULTILINE)
    return set(re.findall(r"`([^`]+)`", "".join(rows)))


def test_dfsadmin(nodes, java, tmp_path):
    nodes.settings["dfs.replication"] = 1
    namenode, datanode = nodes.add("namenode"), nodes.add("datanode")
    node, own = datanode.endpoints["datanode_ipc"], namenode.address
    # Each with what it prints. One of a verb's forms can be refused while another works.
    works = {
        "-report": "Live datanodes (1)",
        "-printTopology": "Rack: /default-rack",
        "-safemode get": "Safe mode is OFF",
        "-saveNamespace": "successful",
        "-rollEdits": "Successfully rolled",
        "-restoreFailedStorage check": "restoreFailedStorage is set to",
        "-refreshNodes": "successful",
        "-refreshUserToGroupsMappings": "successful",
        "-setQuota 5 /": "",
        "-clrQuota /": "",
        "-setSpaceQuota 1g /": "",
        "-clrSpaceQuota /": "",
        "-allowSnapshot /": "succeeded",
        "-provisionSnapshotTrash /": "Successfully provisioned",
        "-disallowSnapshot /": "succeeded",
        "-listOpenFiles": "Open File Path",
        "-rollingUpgrade query": "There is no rolling upgrade",
        "-upgrade query": "Upgrade finalized",
        f"-triggerBlockReport {node}": "Triggering a full block report",
        f"-getDatanodeInfo {node}": "Uptime",
        f"-getVolumeReport {node}": "Active Volumes : 1",
        f"-evictWriters {node}": "Requested writer eviction",
        "-help": "hdfs dfsadmin",
        f"-shutdownDatanode {node}": "Submitted a shutdown request",
    }
    refused = {
        "-finalizeUpgrade": "",
        "-upgrade finalize": "",
        "-rollingUpgrade prepare": "",
        "-rollingUpgrade finalize": "",
        "-restoreFailedStorage true": "",
        "-metasave": "file",
        "-fetchImage": f"{tmp_path}",
        "-setBalancerBandwidth": "1m",
        "-getBalancerBandwidth": node,
        "-refreshServiceAcl": "",
        "-refreshSuperUserGroupsConfiguration": "",
        "-refreshCallQueue": "",
        "-refresh": f"{own} key",
        "-refreshNamenodes": node,
        "-deleteBlockPool": f"{node} pool",
        "-reconfig": f"namenode {own} start",
    }
    with java.start("Shell", "org.apache.hadoop.hdfs.tools.DFSAdmin") as process:
        shell, http = HadoopShell(process, nodes.hdfs), namenode.endpoints["http"].removeprefix("http://")

        def dfsadmin(line):
            status, output = shell(f"-Ddfs.namenode.http-address={http}", *line.split())
            return status, output.decode()

        answers = {verb: dfsadmin(f"{verb} {rest}") for verb, rest in refused.items()}
        assert {verb: it for verb, it in answers.items() if it[0] == 0 or "Howdah" not in it[1]} == {}
        answers = {line: dfsadmin(line) for line in works}
        assert {line: it for line, it in answers.items() if it[0] != 0 or works[line] not in it[1]} == {}
    assert "Last Block Report: Never" not in answers["-report"][1]
    assert set(re.findall(r"^\t\[(-\w+)", answers["-help"][1], re.MULTILINE)) <= {
        it.split()[0] for it in works | refused
    }
    assert refused_on_the_page("hdfs dfsadmin") == set(refused)


def test_maintenance_draining_and_a_topology_script(start_howdah, tmp_path):
    (script := tmp_path / "racks.sh").write_text('#!/bin/sh\necho "/rack-of-$1"\n')
    script.chmod(0o755)
    settings = {"net.topology.script.file.name": script, "dfs.heartbeat.interval": "300ms"}
    cluster = start_howdah(datanodes=2, regionservers=2, settings=settings)

    def howdah(verb, *words):
        line = [howdah_binary(), verb, "--json", "--hbase", cluster.hbase, *words]
        done = subprocess.check_output([*line, "--fs", cluster.hdfs] if verb == "admin" else line, timeout=120)
        return [json.loads(line) for line in done.splitlines()]

    howdah("table", "create", "t", "f", "--split", "a", "--split", "b", "--split", "c")
    nodes = howdah("admin", "report")[0]["datanodes"]
    assert {node["rack"] for node in nodes} == {"/rack-of-127.0.0.1"}
    howdah("admin", "maintenance", nodes[0]["address"], "--for", "1h")
    assert "aintenance" in json.dumps(howdah("admin", "report")[0]["datanodes"][0])
    howdah("admin", "recommission", nodes[0]["address"])
    assert "aintenance" not in json.dumps(howdah("admin", "report")[0]["datanodes"])

    def regions():
        return {it["address"]: it["regions"] for it in howdah("admin", "report", "--tables")[0]["regionservers"]}

    leaving, staying = regions()
    howdah("admin", "drain", leaving)
    until(lambda: regions() == {leaving: 0, staying: 4}, regions)
    howdah("admin", "drain", leaving, "--undo")


# One a line, in an order in which each can succeed. `server` and `region` give the names of the moment.
SHELL = """
status 'detailed'
version
whoami
table_help
processlist
show_filters
create_namespace 'shop'
alter_namespace 'shop', {METHOD => 'set', 'owner' => 'ada'}
describe_namespace 'shop'
list_namespace
list_namespace_tables 'shop'
drop_namespace 'shop'
create 't', 'f', SPLITS => ['m']
alter 't', {NAME => 'f', VERSIONS => 3}
alter_async 't', 'g'
alter_status 't'
describe 't'
exists 't'
list
get_table 't'
put 't', 'a', 'f:q', 'v'
append 't', 'a', 'f:q', 'w'
incr 't', 'n', 'f:c', 2
get_counter 't', 'n', 'f:c'
get 't', 'a'
scan 't'
count 't'
delete 't', 'a', 'f:q'
deleteall 't', 'n'
get_splits 't'
locate_region 't', 'a'
list_regions 't'
regioninfo region
flush 't'
compact 't'
major_compact 't'
compact_rs server
compaction_state 't'
compaction_switch true
wal_roll server
move region
unassign region
assign region
close_region region
merge_region region, region(1)
split 't', 'p'
rit
balance_switch true
balancer_enabled
balancer
splitormerge_switch 'SPLIT', true
splitormerge_enabled 'SPLIT'
normalize
normalizer_enabled
normalizer_switch true
catalogjanitor_enabled
catalogjanitor_switch true
catalogjanitor_run
cleaner_chore_enabled
cleaner_chore_switch true
cleaner_chore_run
hbck_chore_run
is_in_maintenance_mode
clear_block_cache 't'
clear_compaction_queues server
list_procedures
list_locks
list_liveservers
list_deadservers
clear_deadservers
decommission_regionservers server
list_decommissioned_regionservers
recommission_regionserver server
get_slowlog_responses '*'
get_largelog_responses '*'
clear_slowlog_responses
get_balancer_decisions
get_balancer_rejections
trace 'status'
zk_dump
update_config server
update_all_config
snapshot 't', 's'
list_snapshots
list_table_snapshots 't'
snapshot_cleanup_switch true
snapshot_cleanup_enabled
clone_snapshot 's', 'clone'
clone_table_schema 't', 'empty'
disable 't'
is_disabled 't'
restore_snapshot 's'
enable 't'
is_enabled 't'
delete_snapshot 's'
delete_table_snapshots 't'
delete_all_snapshot '.*'
truncate 'clone'
truncate_preserve 'clone'
disable_all 'clone|empty'
enable_all 'clone'
drop 'empty'
drop_all 'empty'
add_peer 'p', CLUSTER_KEY => PEER, STATE => 'DISABLED'
list_peers
list_peer_configs
get_peer_config 'p'
update_peer_config 'p', CONFIG => {'key' => 'value'}
set_peer_bandwidth 'p', 0
set_peer_serial 'p', true
set_peer_exclude_namespaces 'p', ['a']
append_peer_exclude_namespaces 'p', ['b']
remove_peer_exclude_namespaces 'p', ['a', 'b']
set_peer_exclude_tableCFs 'p', {'a' => []}
append_peer_exclude_tableCFs 'p', {'b' => []}
remove_peer_exclude_tableCFs 'p', {'a' => [], 'b' => []}
enable_table_replication 't'
list_replicated_tables
disable_table_replication 't'
set_peer_replicate_all 'p', false
set_peer_namespaces 'p', ['a']
append_peer_namespaces 'p', ['b']
remove_peer_namespaces 'p', ['a']
set_peer_tableCFs 'p', {'t' => ['f']}
append_peer_tableCFs 'p', {'clone' => []}
remove_peer_tableCFs 'p', {'clone' => []}
show_peer_tableCFs 'p'
enable_peer 'p'
disable_peer 'p'
remove_peer 'p'
list_security_capabilities
grant 'ada', 'R', 't'
user_permission 't'
revoke 'ada', 't'
add_labels ['x']
list_labels
set_auths 'ada', ['x']
get_auths 'ada'
clear_auths 'ada', ['x']
set_visibility 't', 'x', {COLUMNS => 'f'}
set_quota TYPE => THROTTLE, USER => 'ada', LIMIT => '10req/sec'
list_quotas
list_quota_snapshots
list_quota_table_sizes
list_snapshot_sizes
enable_rpc_throttle
disable_rpc_throttle
enable_exceed_throttle_quota
disable_exceed_throttle_quota
list_rsgroups
add_rsgroup 'g'
get_rsgroup 'g'
remove_rsgroup 'g'
rename_rsgroup 'g', 'h'
balance_rsgroup 'g'
alter_rsgroup_config 'g', {METHOD => 'set', 'key' => 'value'}
show_rsgroup_config 'g'
get_namespace_rsgroup 'default'
get_server_rsgroup 'host:1'
get_table_rsgroup 't'
move_namespaces_rsgroup 'g', ['default']
move_servers_rsgroup 'g', ['host:1']
move_tables_rsgroup 'g', ['t']
move_servers_tables_rsgroup 'g', ['host:1'], ['t']
move_servers_namespaces_rsgroup 'g', ['host:1'], ['default']
remove_servers_rsgroup ['host:1']
stop_regionserver server.split(',')[0..1].join(':')
stop_master
"""
PRELUDE = """
def java_admin() @shell.admin.instance_variable_get(:@admin) end
def server() java_admin.getRegionServers.map(&:to_s).min end
def region(n = 0) java_admin.getRegions(org.apache.hadoop.hbase.TableName.valueOf('t'))[n].getEncodedName end
def settle() sleep 0.2 until java_admin.getClusterMetrics.getRegionStatesInTransition.empty? end
def try(name) yield; settle; puts "\\n@@ #{name}"
rescue Exception => e; puts "\\n@@ #{name} #{e.message.gsub(/\\s/, ' ')}." end
require 'stringio'
$stdin = StringIO.new("y\\n" * 10)
"""


@pytest.mark.slow
def test_the_hbase_shell(start_howdah):
    cluster, peer = start_howdah(regionservers=2), start_howdah()
    lines = {line.split()[0]: line for line in SHELL.strip().splitlines()}
    [jar] = Path(jvm.jars(FOLDER / "pom.xml")).parent.glob("hbase-shell-*.jar")
    assert set(lines) == set(re.findall(r"shell/commands/(\w+)\.rb", " ".join(zipfile.ZipFile(jar).namelist())))

    script = f"{PRELUDE}PEER = '{peer.zookeeper}:/hbase'\n"
    printed = hbase_shell(cluster.zookeeper, script + "".join(f"try('{it}') {{ {lines[it]} }}\n" for it in lines))
    outcomes = dict(re.findall(r"^@@ (\w+) ?(.*)", printed, re.MULTILINE))
    failures = {name: cause for name, cause in outcomes.items() if cause}
    assert set(outcomes) == set(lines)
    print(*(f"{name}: {cause[:300]}" for name, cause in failures.items() if "Howdah" not in cause), sep="\n")
    # test_hbase_grants.py has these three, on a cluster with authentication.
    assert set(failures) - {"grant", "revoke", "user_permission"} == refused_on_the_page("The HBase shell")
    assert [
        name for name, cause in failures.items() if not re.search("Howdah|not served|DISABLED|hbase:quota", cause)
    ] == []


@pytest.mark.long
def test_the_balancer_is_told_why_it_is_not_needed(start_howdah):
    cluster = start_howdah(regionservers=0)
    assert "balances the DataNodes by itself" in tool(cluster, "hdfs.server.balancer.Balancer", status=252)
