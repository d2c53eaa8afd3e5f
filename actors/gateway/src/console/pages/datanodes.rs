//! The DataNodes as the NameNode sees them, and the block reports of those in this process.

use howdah_protocol::status::{GetStatus, NodeStatus};
use howdah_runtime::{Counter, Gauge, Histogram, Labels};

use crate::console::servers::{Servers, name_of_role};
use crate::console::view::{Cell, Page, Table, Tone};
use crate::console::{text, warnings};
use crate::monitoring::{Monitor, NameNodeLink};

pub async fn datanodes(monitor: &Monitor) -> Page {
    let mut page = Page::live("DataNodes");
    let (roles, status) = tokio::join!(biased; monitor.roles(), monitor.namenode.client.call(GetStatus {}));
    let (servers, mut nodes) = (Servers(roles), Vec::new());
    match status {
        Ok(status) => {
            nodes = status.nodes;
            // Those in trouble first.
            nodes.sort_by_cached_key(|node| {
                (std::cmp::Reverse(servers.state_of_node(node).tone), servers.name_of_node(&node.info.id))
            });
            warnings::of_nodes(&mut page, &servers, &nodes);
            let headings =
                &["DataNode", "State", "Rack", "Last heard", "Disks", "Stored", "Replicas", "Transfers", "IBR backlog"];
            let table = Table::new("Known to the NameNode", headings, "No DataNode has registered.");
            let note = "The IBR backlog is the changes to replicas that wait for an incremental block report. \
                These figures are from each node's last heartbeat.";
            let rows = nodes.iter().map(|node| known_node(&servers, node));
            page.tables.push(Table { note: note.into(), ..table.with_rows(rows) });
        }
        Err(error) if NameNodeLink::is_foreign(&error) => page.notice(Tone::Plain, monitor.namenode.explain(&error)),
        Err(error) => page.notice(Tone::Bad, monitor.namenode.explain(&error)),
    }
    page.tables.extend(own_nodes(monitor, &servers, &nodes));
    page
}

fn known_node(servers: &Servers, node: &NodeStatus) -> Vec<Cell> {
    let info = &node.info;
    let fullness = text::percent(info.capacity().saturating_sub(info.remaining()), info.capacity());
    vec![
        Cell::Word(servers.name_of_node(&info.id)),
        servers.state_of_node(node).badge(),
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
fn own_nodes(monitor: &Monitor, servers: &Servers, nodes: &[NodeStatus]) -> Option<Table> {
    fn find<M: Default>(series: &[(Labels, M)], labels: &Labels, read: impl Fn(&M) -> Cell) -> Cell {
        series.iter().find(|(other, _)| other == labels).map_or_else(|| read(&M::default()), |(_, it)| read(it))
    }
    let metrics = monitor.env.metrics();
    let (backlogs, latencies) = (metrics.all::<Gauge>("ibr_backlog"), metrics.all::<Histogram>("ibr_latency_seconds"));
    let (reports, entries) = (metrics.all::<Counter>("ibr_reports"), metrics.all::<Counter>("ibr_entries"));
    let rows = backlogs.iter().filter_map(|(labels, backlog)| {
        let role = servers.0.iter().find(|role| role.name == labels.get("role"))?;
        let median = |latency: &Histogram| latency.distribution().quantile(0.5).map(text::duration);
        Some(vec![
            Cell::Word(name_of_role(role)),
            servers.state_among(role, nodes).badge(),
            Cell::Word(text::name(labels.get("namenode"))),
            Cell::known(role.is_running.then(|| backlog.get().unsigned_abs()), Cell::count),
            find(&reports, labels, |it| Cell::count(it.get())),
            find(&entries, labels, |it| Cell::count(it.get())),
            find(&latencies, labels, |it| Cell::Figure(median(it).unwrap_or(text::UNKNOWN.into()))),
        ])
    });
    let headings = &["DataNode", "State", "NameNode", "Backlog now", "Reports", "Changes reported", "Median latency"];
    (!backlogs.is_empty())
        .then(|| Table::new("Incremental block reports of this process", headings, "").with_rows(rows))
}
