//! The gauges that are read anew for each scrape. Those of a role that does not answer are left out, not left stale.

use howdah_protocol::group::MemberList;
use howdah_protocol::hdfs::DatanodeInfo;
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::status::NodeStatus;
use howdah_protocol::status::node_status::Liveness;
use howdah_runtime::Metrics;
use howdah_table_client::ClusterStatus;

use super::{FileSystemStatus, Monitor};

pub async fn read(monitor: &Monitor) -> Metrics {
    let gauges = Metrics::default();
    let files = async {
        if monitor.config.has_namenode
            && let Ok(status) = monitor.namenode.status().await
        {
            of_namenode(&gauges.with_label("role", "namenode"), &status);
        }
    };
    let members = async {
        if monitor.config.has_namenode {
            of_members(&gauges.with_label("role", "namenode"), &monitor.namenode.members().await);
        }
    };
    let tables = async {
        if monitor.config.has_master
            && let Ok(status) = monitor.ask_tables(|admin| async move { admin.status().await }).await
        {
            of_master(&gauges.with_label("role", "master"), &status);
        }
    };
    let (roles, ..) = tokio::join!(biased; (monitor.inspect)(gauges.clone()), files, members, tables);
    for role in roles {
        let gauges = gauges.with_label("role", &role.name);
        set(&gauges, "role_up", "1 if the role is running", role.is_running);
        set(&gauges, "role_ready", "1 if the role is ready", role.trouble.is_none());
    }
    set(&gauges.with_label("version", env!("CARGO_PKG_VERSION")), "build_info", "Always 1", true);
    gauges
}

fn set(gauges: &Metrics, name: &'static str, help: &str, value: impl TryInto<i64>) {
    gauges.gauge(name, help).set(value.try_into().unwrap_or(i64::MAX));
}

fn of_namenode(gauges: &Metrics, status: &FileSystemStatus) {
    let FileSystemStatus { namenode, blocks } = status;
    for (name, help, value) in [
        ("safe_mode", "1 while changes are refused", namenode.safe_mode.is_some().into()),
        ("inodes", "Files and directories", namenode.inodes),
        ("open_files", "Files that are being written", namenode.open_files),
        ("blocks", "Blocks of all files", namenode.blocks),
        ("missing_blocks", "Blocks with no sound replica", blocks.missing),
        ("corrupt_blocks", "Blocks with a corrupt replica", blocks.corrupt),
        ("under_replicated_blocks", "Blocks with too few replicas", blocks.under_replicated),
        ("pending_deletions", "Replicas that DataNodes have yet to be told to delete", status.pending_deletions()),
        ("capacity_bytes", "Size of the disks of the DataNodes in service", status.total(DatanodeInfo::capacity)),
        ("used_bytes", "What replicas take of that", status.total(DatanodeInfo::used)),
        ("remaining_bytes", "What is left for replicas", status.total(DatanodeInfo::remaining)),
    ] {
        set(gauges, name, help, value);
    }
    for (state, liveness) in [("live", Liveness::Live), ("stale", Liveness::Stale), ("dead", Liveness::Dead)] {
        // Those two are meant to be stopped, and must raise no alarm.
        let is_expected =
            |it: &&NodeStatus| ![Standing::Decommissioned, Standing::InMaintenance].contains(&it.info.standing());
        let count = status.nodes(liveness).filter(|node| liveness == Liveness::Live || is_expected(node)).count();
        set(&gauges.with_label("state", state), "datanodes", "DataNodes that have registered", count);
    }
}

fn of_members(gauges: &Metrics, list: &MemberList) {
    for member in &list.members {
        let gauges = gauges.with_label("member", &member.address);
        set(&gauges, "namenode_member_up", "1 if that NameNode leads or follows", member.is_well());
        if let Some(lag) = list.lag_of(member) {
            set(&gauges, "namenode_member_lag", "Transactions by which that NameNode is behind", lag);
        }
    }
}

fn of_master(gauges: &Metrics, status: &ClusterStatus) {
    for (state, count) in [("live", status.live_servers.len()), ("dead", status.dead_servers.len())] {
        set(&gauges.with_label("state", state), "regionservers", "RegionServers that the Master knows", count);
    }
    set(gauges, "backup_masters", "Spare Masters that are up", status.backup_masters.len());
    let help = "Regions that are opening, closing, splitting or merging, or cannot be opened";
    set(gauges, "regions_in_transition", help, status.regions_in_transition);
    for (peer, backlog) in &status.backlogs {
        let gauges = gauges.with_label("peer", peer);
        set(&gauges, "replication_lag_seconds", "Age of the oldest write that the peer lacks", backlog.lag.as_secs());
        set(&gauges, "replication_log_files", "Log files that the peer has yet to get", backlog.log_files);
        set(&gauges, "replication_failing", "1 while some server cannot ship to the peer", backlog.failure.is_some());
    }
}
