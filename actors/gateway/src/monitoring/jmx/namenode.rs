//! The NameNode's beans.

use howdah_protocol::group::member_list::Member;
use howdah_protocol::hdfs::DatanodeInfo;
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::status::NodeStatus;
use howdah_protocol::status::node_status::Liveness;
use serde_json::{Value, json};

use super::{Bean, VERSION};
use crate::monitoring::{FileSystemStatus, Monitor};

const GIB: f64 = (1_u64 << 30) as f64;

pub async fn beans(monitor: &Monitor) -> Result<Vec<Bean>, String> {
    let own = monitor.config.namenode.split(',').next().unwrap_or_default();
    let is_standby = |member: &Member| member.address == own && member.role() != "leader";
    let ha_state = if monitor.namenode.members().await.members.iter().any(is_standby) { "standby" } else { "active" };
    let status = monitor.namenode.status().await.map_err(|error| monitor.namenode.explain(&error))?;
    Ok(describe(&status, own, ha_state, monitor.env.guard().is_some()))
}

fn describe(status: &FileSystemStatus, address: &str, ha_state: &str, is_secured: bool) -> Vec<Bean> {
    let FileSystemStatus { namenode, blocks } = status;
    let [capacity, used, remaining, other] =
        [DatanodeInfo::capacity, DatanodeInfo::used, DatanodeInfo::remaining, DatanodeInfo::other_used]
            .map(|figure| status.total(figure));
    let live = |standing| status.live().filter(move |node| node.info.standing() == standing);
    let (dead, stale) = (|| status.nodes(Liveness::Dead), status.nodes(Liveness::Stale).count());
    let shared = json!({
        "CapacityTotal": capacity,
        "CapacityUsed": used,
        "CapacityRemaining": remaining,
        "TotalLoad": status.live().map(|node| u64::from(node.info.transfers())).sum::<u64>(),
        "BlocksTotal": namenode.blocks,
        "FilesTotal": namenode.inodes,
        "UnderReplicatedBlocks": blocks.under_replicated,
        "LowRedundancyBlocks": blocks.under_replicated,
        "PendingDeletionBlocks": status.pending_deletions(),
        "NumLiveDataNodes": status.live().count(),
        "NumDeadDataNodes": dead().count(),
        "NumInServiceLiveDataNodes": live(Standing::InService).count(),
        "NumDecommissioningDataNodes": live(Standing::Decommissioning).count(),
        "NumDecomLiveDataNodes": live(Standing::Decommissioned).count(),
        "NumDecomDeadDataNodes": dead().filter(|node| node.info.standing() == Standing::Decommissioned).count(),
        "NumEnteringMaintenanceDataNodes": live(Standing::EnteringMaintenance).count(),
        "NumInMaintenanceLiveDataNodes": live(Standing::InMaintenance).count(),
        "VolumeFailuresTotal": status.failed_volumes(),
    });
    let namesystem = json!({
        "tag.HAState": ha_state,
        "CapacityTotalGB": (capacity as f64 / GIB).round(),
        "CapacityUsedGB": (used as f64 / GIB).round(),
        "CapacityRemainingGB": (remaining as f64 / GIB).round(),
        "CapacityUsedNonDFS": other,
        "MissingBlocks": blocks.missing,
        "MissingReplOneBlocks": blocks.missing_single_replica,
        "CorruptBlocks": blocks.corrupt,
        "NumFilesUnderConstruction": namenode.open_files,
        "StaleDataNodes": stale,
    });
    let state = json!({
        "FSState": if namenode.safe_mode.is_some() { "safeMode" } else { "Operational" },
        "NumStaleDataNodes": stale,
    });
    let info = json!({
        "SoftwareVersion": VERSION,
        "ClusterId": namenode.cluster_id,
        "BlockPoolId": namenode.pool,
        "Safemode": namenode.safe_mode.as_ref().map(|cause| format!("Safe mode is ON. {cause}")).unwrap_or_default(),
        "Total": capacity,
        "Used": used,
        "Free": remaining,
        "NonDfsUsedSpace": other,
        "PercentUsed": percent(used, capacity),
        "PercentRemaining": percent(remaining, capacity),
        "TotalBlocks": namenode.blocks,
        "NumberOfMissingBlocks": blocks.missing,
        "NumberOfMissingBlocksWithReplicationFactorOne": blocks.missing_single_replica,
        "LiveNodes": listing(status.live()),
        "DeadNodes": listing(dead()),
        "DecomNodes": listing(live(Standing::Decommissioning)),
    });
    let role =
        json!({ "NNRole": "NameNode", "State": ha_state, "HostAndPort": address, "SecurityEnabled": is_secured });
    vec![
        Bean::new("service=NameNode,name=FSNamesystem".into(), [&shared, &namesystem]),
        Bean::new("service=NameNode,name=FSNamesystemState".into(), [&shared, &state]),
        Bean::new("service=NameNode,name=NameNodeInfo".into(), [&info]),
        Bean::new("service=NameNode,name=NameNodeStatus".into(), [&role]),
    ]
}

fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// JSON inside a string, as Apache has it.
fn listing<'a>(nodes: impl Iterator<Item = &'a NodeStatus>) -> String {
    let entry = |NodeStatus { info, silent_millis, failed_volumes, .. }: &NodeStatus| {
        let mut figures = json!({
            "xferaddr": info.id.link_name(),
            "location": info.rack(),
            "adminState": match info.standing() {
                Standing::InService => "In Service",
                Standing::Decommissioning => "Decommission In Progress",
                Standing::Decommissioned => "Decommissioned",
                Standing::EnteringMaintenance => "Entering Maintenance",
                Standing::InMaintenance => "In Maintenance",
            },
            "decommissioned": info.standing() == Standing::Decommissioned,
            "capacity": info.capacity(),
            "used": info.used(),
            "usedSpace": info.used(),
            "nonDfsUsedSpace": info.other_used(),
            "remaining": info.remaining(),
            "numBlocks": info.replicas(),
            "volfails": failed_volumes,
        });
        if let Some(millis) = silent_millis {
            figures["lastContact"] = (millis / 1000).into();
        }
        (format!("{}:{}", info.id.host, info.id.transfer_port), figures)
    };
    Value::Object(nodes.map(entry).collect()).to_string()
}
