//! `/jmx`: the NameNode's beans that health scripts poll, under Apache's names and types. An attribute for which
//! Howdah has no true figure is left out.

use std::sync::Arc;

use howdah_protocol::group::member_list::Member;
use howdah_protocol::hdfs::DatanodeInfo;
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::status::NodeStatus;
use howdah_protocol::status::node_status::Liveness;
use howdah_runtime::http::{Request, Response, StatusCode};
use serde_json::{Map, Value, json};

use super::{FileSystemStatus, Monitor, parameter};

const GIB: f64 = (1_u64 << 30) as f64;

pub async fn answer(monitor: Arc<Monitor>, request: Request) -> Response {
    if !monitor.config.has_namenode {
        return Response::text(StatusCode::NOT_FOUND, "only a NameNode has beans; see /metrics");
    }
    let get = parameter(&request, "get");
    let (name, attribute) = match get.as_deref().map(|get| get.split_once("::")) {
        None => (parameter(&request, "qry").unwrap_or_else(|| "*:*".into()), None),
        Some(Some((name, attribute))) => (name.into(), Some(attribute)),
        Some(None) => return failure(StatusCode::BAD_REQUEST, "get takes BEAN::ATTRIBUTE"),
    };
    let Some(pattern) = Pattern::parse(&name) else {
        return failure(StatusCode::BAD_REQUEST, "a bean is named as DOMAIN:KEY=VALUE,...");
    };
    let own = monitor.config.namenode.split(',').next().unwrap_or_default();
    let is_standby = |member: &Member| member.address == own && member.role() != "leader";
    let ha_state = if monitor.namenode.members().await.members.iter().any(is_standby) { "standby" } else { "active" };
    let mut beans = match monitor.namenode.status().await {
        Ok(status) => beans(&status, own, ha_state),
        Err(error) => return failure(StatusCode::SERVICE_UNAVAILABLE, &monitor.namenode.explain(&error)),
    };
    beans.retain(|(name, _)| pattern.matches(name));
    if let Some(attribute) = attribute {
        beans.retain_mut(|(_, attributes)| {
            attributes.retain(|key, _| key == attribute);
            !attributes.is_empty()
        });
        if beans.is_empty() {
            return failure(StatusCode::NOT_FOUND, &format!("no bean of that name has the attribute {attribute}"));
        }
    }
    let named = |(name, mut attributes): Bean| {
        attributes.insert("name".into(), format!("Hadoop:service=NameNode,name={name}").into());
        attributes
    };
    reply(StatusCode::OK, &json!({ "beans": beans.into_iter().map(named).collect::<Vec<_>>() }))
}

fn failure(status: StatusCode, message: &str) -> Response {
    reply(status, &json!({ "result": "ERROR", "message": message }))
}

/// Scripts cut Apache's lines apart with grep and awk, so each attribute has a line, with a space before its colon.
fn reply(status: StatusCode, document: &Value) -> Response {
    let lines: Vec<_> = format!("{document:#}").lines().map(|line| line.replacen("\": ", "\" : ", 1) + "\n").collect();
    Response::new(status).body("application/json; charset=utf8", lines.concat())
}

/// A JMX object name, perhaps with wildcards.
struct Pattern<'a> {
    domain: &'a str,
    properties: Vec<(&'a str, &'a str)>,
    allows_more: bool,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (domain, list) = text.split_once(':')?;
        let properties = list.split(',').filter(|it| *it != "*").map(|it| it.split_once('=')).collect::<Option<_>>()?;
        Some(Self { domain, properties, allows_more: list.split(',').any(|it| it == "*") })
    }

    fn matches(&self, bean: &str) -> bool {
        let own = [("service", "NameNode"), ("name", bean)];
        let is_met = |(key, wanted): &(&str, &str)| own.iter().any(|own| own.0 == *key && fits(wanted, own.1));
        fits(self.domain, "Hadoop")
            && self.properties.iter().all(is_met)
            && (self.allows_more || self.properties.len() == own.len())
    }
}

/// With `*` for any text and `?` for one letter.
fn fits(pattern: &str, text: &str) -> bool {
    // Whether the pattern so far can end after each number of letters.
    let mut ends: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    for wanted in pattern.bytes() {
        let can_end = |length: usize| match wanted {
            b'*' => ends[..=length].contains(&true),
            _ => length > 0 && ends[length - 1] && (wanted == b'?' || wanted == text.as_bytes()[length - 1]),
        };
        ends = (0..=text.len()).map(can_end).collect();
    }
    ends[text.len()]
}

type Bean = (&'static str, Map<String, Value>);

fn bean<const PARTS: usize>(name: &'static str, parts: [&Value; PARTS]) -> Bean {
    (name, parts.into_iter().filter_map(Value::as_object).flat_map(Map::clone).collect())
}

fn beans(status: &FileSystemStatus, address: &str, ha_state: &str) -> Vec<Bean> {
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
        "SoftwareVersion": concat!("howdah-", env!("CARGO_PKG_VERSION")),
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
    let role = json!({ "NNRole": "NameNode", "State": ha_state, "HostAndPort": address, "SecurityEnabled": false });
    vec![
        bean("FSNamesystem", [&shared, &namesystem]),
        bean("FSNamesystemState", [&shared, &state]),
        bean("NameNodeInfo", [&info]),
        bean("NameNodeStatus", [&role]),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_picks_beans_as_in_jmx() {
        for (pattern, expected) in [
            ("Hadoop:service=NameNode,name=FSNamesystem", [true, false]),
            ("Hadoop:name=FSNamesystemState,service=NameNode", [false, true]),
            ("Hadoop:service=NameNode,name=FS*tem*", [true, true]),
            ("H?doop:name=*State,*", [false, true]),
            ("*:*", [true, true]),
            ("Hadoop:service=NameNode", [false, false]),
            ("java.lang:type=Memory", [false, false]),
        ] {
            let parsed = Pattern::parse(pattern).unwrap();
            assert_eq!(["FSNamesystem", "FSNamesystemState"].map(|bean| parsed.matches(bean)), expected, "{pattern}");
        }
        assert!(Pattern::parse("FSNamesystem").is_none() && Pattern::parse("Hadoop:name").is_none());
    }
}
