//! The DataNodes as the NameNode sees them, and the block reports of those in this process.

use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::status::node_status::Liveness;
use howdah_protocol::status::{GetStatus, NodeStatus};
use howdah_runtime::{Counter, Gauge, Histogram, Labels};

use crate::console::text;
use crate::console::view::{Cell, Page, Table, Tone};
use crate::monitoring::{Monitor, RoleHealth};

pub async fn datanodes(monitor: &Monitor) -> Page {
    let mut page = Page::live("DataNodes");
    let (roles, status) = tokio::join!(biased; monitor.roles(), monitor.namenode.client.call(GetStatus {}));
    match status {
        Ok(mut status) => {
            // Those in trouble first.
            status.nodes.sort_by_cached_key(|node| (-node.liveness, node.info.id.link_name()));
            let headings =
                &["Address", "State", "Rack", "Last heard", "Disks", "Stored", "Replicas", "Transfers", "IBR backlog"];
            let table = Table::new("Known to the NameNode", headings, "No DataNode has registered.");
            let note = "The IBR backlog is the changes to replicas that wait for an incremental block report. \
                These figures are from each node's last heartbeat.";
            page.tables.push(Table { note: note.into(), ..table.with_rows(status.nodes.iter().map(known_node)) });
        }
        Err(error) => page.notice(Tone::Bad, monitor.namenode.explain(&error)),
    }
    page.tables.extend(own_nodes(monitor, &roles));
    page
}

fn known_node(node: &NodeStatus) -> Vec<Cell> {
    let info = &node.info;
    let (tone, state) = match (node.liveness(), info.standing()) {
        (_, Standing::Decommissioned) => (Tone::Plain, "Decommissioned".into()),
        (Liveness::Dead, _) => (Tone::Bad, "Dead".into()),
        (Liveness::Stale, _) => (Tone::Warn, "Stale".into()),
        (_, Standing::Decommissioning) => (Tone::Warn, "Decommissioning".into()),
        _ if node.failed_volumes > 0 => (Tone::Warn, text::counted(node.failed_volumes.into(), "failed disk")),
        _ => (Tone::Good, "Live".into()),
    };
    let fullness = text::percent(info.capacity().saturating_sub(info.remaining()), info.capacity());
    vec![
        Cell::Word(text::name(info.id.link_name())),
        Cell::Badge(tone, state),
        Cell::Text(text::name(info.rack())),
        Cell::known(node.silent_millis, |millis| Cell::Figure(text::duration((millis / 1000) as f64) + " ago")),
        Cell::Bar(fullness, format!("{} free", text::size(info.remaining() as f64))),
        Cell::size(info.used()),
        Cell::count(info.replicas().into()),
        Cell::count(info.transfers().into()),
        Cell::known(node.unreported_changes, Cell::count),
    ]
}

/// These are known when the NameNode is away, which is when a backlog grows.
fn own_nodes(monitor: &Monitor, roles: &[RoleHealth]) -> Option<Table> {
    fn find<M: Default>(series: &[(Labels, M)], labels: &Labels, read: impl Fn(&M) -> Cell) -> Cell {
        series.iter().find(|(other, _)| other == labels).map_or_else(|| read(&M::default()), |(_, it)| read(it))
    }
    let metrics = monitor.env.metrics();
    let (backlogs, latencies) = (metrics.all::<Gauge>("ibr_backlog"), metrics.all::<Histogram>("ibr_latency_seconds"));
    let (reports, entries) = (metrics.all::<Counter>("ibr_reports"), metrics.all::<Counter>("ibr_entries"));
    let rows = backlogs.iter().filter_map(|(labels, backlog)| {
        let role = roles.iter().find(|role| role.name == labels.get("role"))?;
        let median = |latency: &Histogram| latency.distribution().quantile(0.5).map(text::duration);
        Some(vec![
            Cell::Text(role.name.clone()),
            super::actors::state(role),
            Cell::Word(text::name(labels.get("namenode"))),
            Cell::known(role.is_running.then(|| backlog.get().unsigned_abs()), Cell::count),
            find(&reports, labels, |it| Cell::count(it.get())),
            find(&entries, labels, |it| Cell::count(it.get())),
            find(&latencies, labels, |it| Cell::Figure(median(it).unwrap_or(text::UNKNOWN.into()))),
        ])
    });
    let headings = &["Role", "State", "NameNode", "Backlog now", "Reports", "Changes reported", "Median latency"];
    (!backlogs.is_empty())
        .then(|| Table::new("Incremental block reports of this process", headings, "").with_rows(rows))
}
