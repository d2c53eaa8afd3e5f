//! What is wrong, each with its remedy and the page that shows its cause. What `howdah admin report` calls a problem is
//! [`Tone::Bad`] here.

use howdah_protocol::hdfs::DatanodeInfo;
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::status::NodeStatus;
use howdah_table_client::ClusterStatus;
use howdah_table_model::RegionInfo;

use super::Tab;
use super::servers::{Servers, name_of_role};
use super::text::{self, counted};
use super::view::{Link, Page, Tone};
use crate::monitoring::{FileSystemStatus, RoleHealth};

const LOW_SPACE_PERCENT: u64 = 5;
/// Of one kind. The page behind them has all.
const MOST_NAMED: usize = 5;

pub const FOR_MISSING: &str = "Start every DataNode that is down. If the blocks are gone for good, restore the files \
    from a backup, or save the rest with `howdah admin rescue PATH COPY`.";
pub const FOR_SHORT: &str = "Howdah copies them again by itself, if a live DataNode without a replica has room.";
const FOR_SPACE: &str = "Delete files or snapshots, empty the trash, or add a DataNode.";

fn link(tab: Tab) -> Link {
    Link::new(tab.name(), tab.path())
}

/// All but the DataNodes that the NameNode knows, which [`of_nodes`] tells of.
pub fn of_roles(page: &mut Page, servers: &Servers, nodes: &[NodeStatus]) {
    let is_known =
        |role: &RoleHealth| nodes.iter().any(|it| servers.role_of(&it.info.id).is_some_and(|it| it.name == role.name));
    servers.0.iter().filter(|role| !is_known(role)).for_each(|role| of_role(page, role));
}

fn of_role(page: &mut Page, role: &RoleHealth) {
    let Some(trouble) = &role.trouble else { return };
    let (remedy, tab) = match role.name.split('-').next() {
        _ if !role.is_running => ("Look in this process's log for the cause, and start it again.", Tab::Actors),
        Some("namenode") if trouble.starts_with("refuses writes") => (FOR_SPACE, Tab::DataNodes),
        Some("namenode") if trouble.starts_with("refuses changes") => (FOR_SAFE_MODE, Tab::Damage),
        Some("namenode" | "datanode") => ("Start the servers that it waits for, and look in its log.", Tab::DataNodes),
        Some("master" | "regionserver") => ("Start the servers that it waits for, and look in its log.", Tab::Tables),
        _ => ("Look in this process's log.", Tab::Actors),
    };
    page.warn(Tone::Bad, format!("{} {trouble}", name_of_role(role)), remedy, link(tab));
}

const FOR_SAFE_MODE: &str =
    "Start every DataNode that is down, or go on without them by `howdah admin safemode leave`.";

pub fn of_nodes(page: &mut Page, servers: &Servers, nodes: &[NodeStatus]) {
    let mut unwell =
        Vec::from_iter(nodes.iter().map(|it| (it, servers.state_of_node(it))).filter(|it| it.1.tone >= Tone::Warn));
    unwell.sort_by_key(|(_, state)| std::cmp::Reverse(state.tone));
    for (node, state) in unwell.iter().take(MOST_NAMED) {
        let (name, address) = (servers.name_of_node(&node.info.id), node.info.id.link_name());
        let (cause, remedy) = match servers.role_of(&node.info.id).and_then(|role| role.trouble.as_ref()) {
            Some(trouble) => (format!("{name} {trouble}"), None),
            None => (
                format!("The DataNode {name} is {}", state.word.to_lowercase()),
                state.is_up.then_some("Replace the disk that its log names, and restart it."),
            ),
        };
        let remedy = remedy
            .map_or_else(|| format!("Start it, or retire it by `howdah admin decommission {address}`."), Into::into);
        page.warn(state.tone, cause, remedy, link(Tab::DataNodes));
    }
    if let Some((_, state)) = unwell.get(MOST_NAMED) {
        let cause = format!("Trouble on {} more", counted((unwell.len() - MOST_NAMED) as u64, "DataNode"));
        page.warn(state.tone, cause, "Start them, or decommission them.", link(Tab::DataNodes));
    }
}

/// `is_told` if a NameNode of this process has told its own trouble.
pub fn of_files(page: &mut Page, status: &FileSystemStatus, shortage: Option<String>, is_told: bool) {
    let FileSystemStatus { namenode, blocks } = status;
    let [capacity, remaining] = [DatanodeInfo::capacity, DatanodeInfo::remaining].map(|figure| status.total(figure));
    let is_low = capacity > 0 && text::percent(remaining, capacity) < LOW_SPACE_PERCENT;
    match (&namenode.safe_mode, shortage) {
        _ if is_told => {}
        (Some(cause), _) => page.warn(Tone::Bad, cause, FOR_SAFE_MODE, link(Tab::Damage)),
        _ if !status.live().any(|node| node.info.standing() == Standing::InService) => {
            let cause = "No live DataNode is in service, so nothing can be written.";
            page.warn(Tone::Bad, cause, "Start one, or put one back in service.", link(Tab::DataNodes));
        }
        (_, Some(cause)) => page.warn(Tone::Bad, format!("Writes fail: {cause}"), FOR_SPACE, link(Tab::DataNodes)),
        _ if is_low => {
            let cause = format!("The DataNodes' disks are nearly full: {} left", text::size(remaining as f64));
            page.warn(Tone::Warn, cause, FOR_SPACE, link(Tab::DataNodes));
        }
        _ => {}
    }
    let (open, for_open) =
        (blocks.short_pipelines(), "Start the DataNodes that are down. `howdah admin fsck` names the files.");
    for (tone, number, words, remedy, tab) in [
        (Tone::Bad, blocks.missing, "missing", FOR_MISSING, Tab::Damage),
        (Tone::Bad, open, "being written to too few DataNodes", for_open, Tab::DataNodes),
        (Tone::Warn, blocks.corrupt, "with a corrupt replica", FOR_SHORT, Tab::Damage),
        (Tone::Warn, blocks.under_replicated.saturating_sub(open), "with too few replicas", FOR_SHORT, Tab::Damage),
    ] {
        if number > 0 {
            page.warn(tone, format!("{} {words}", counted(number, "block")), remedy, link(tab));
        }
    }
    if namenode.awaits_acceptance() {
        page.notice(Tone::Plain, "No replica from Apache's time is deleted until you run `howdah migrate accept`.");
    }
}

pub fn of_tables(page: &mut Page, servers: &Servers, status: &ClusterStatus) {
    let is_told = |address: &&String| servers.at(address).is_some_and(|role| role.trouble.is_some());
    for address in status.dead_servers.iter().filter(|address| !is_told(address)).take(MOST_NAMED) {
        let remedy = "Start it. If it is gone for good, the HBase shell's `clear_deadservers` forgets it.";
        page.warn(Tone::Warn, format!("The RegionServer {} is dead", servers.name(address)), remedy, link(Tab::Tables));
    }
    if status.live_servers.is_empty() {
        page.warn(Tone::Bad, "No RegionServer is live, so no table is served.", "Start one.", link(Tab::Tables));
    }
    if let moving @ 1.. = status.regions_in_transition {
        let cause = format!("{} in transition", counted(moving as u64, "region"));
        page.warn(Tone::Warn, cause, "This passes in seconds, unless a server is down.", link(Tab::Tables));
    }
    for (peer, cause) in status.backlogs.iter().filter_map(|(peer, backlog)| Some((peer, backlog.failure.as_ref()?))) {
        let remedy = "Mend the peer, or give it up by `howdah table peer remove`. Logs pile up meanwhile.";
        page.warn(Tone::Bad, format!("The peer {peer} gets no writes: {cause}"), remedy, link(Tab::Tables));
    }
}

pub fn of_regions(page: &mut Page, failed: &[(RegionInfo, Option<String>)]) {
    for (region, cause) in failed.iter().take(MOST_NAMED) {
        let (table, cause) = (region.table().to_string(), cause.as_deref().unwrap_or("the Master's log says why"));
        let cause = format!("The region {} of {table} cannot be opened: {cause}", region.encoded_name());
        let remedy = format!("Put back what is missing, or open it without that by `howdah admin salvage {table}`.");
        page.warn(Tone::Bad, cause, remedy, Link::new(text::name(&table), Tab::Tables.link(&[("name", &table)])));
    }
}
