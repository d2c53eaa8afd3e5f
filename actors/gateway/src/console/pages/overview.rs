//! Health at a glance, and what this process has been doing.

use howdah_protocol::group::MemberList;
use howdah_protocol::group::member_list::Member;
use howdah_protocol::hdfs::DatanodeInfo;
use howdah_protocol::status::node_status::Liveness;
use howdah_runtime::{Counter, Histogram, Metrics};
use howdah_table_client::ClusterStatus;

use crate::console::chart::{Chart, Unit};
use crate::console::history::{History, Sample, Side};
use crate::console::text::{self, count, counted};
use crate::console::view::{Cell, Page, Table, Tile, Tone};
use crate::monitoring::{FileSystemStatus, Monitor, NameNodeLink};

const LOW_SPACE_PERCENT: u64 = 5;
const METHODS_SHOWN: usize = 8;
const NODES_NAMED: usize = 5;

pub async fn overview(monitor: &Monitor, history: &History) -> Page {
    let tables = monitor.ask_tables(|admin| async move { admin.status().await });
    let (roles, files, group, tables) =
        tokio::join!(biased; monitor.roles(), monitor.namenode.status(), monitor.namenode.members(), tables);
    let mut page = Page::live("");
    for role in &roles {
        if let Some(trouble) = &role.trouble {
            page.notice(Tone::Bad, format!("{} {trouble}", role.name));
        }
    }
    // A role of this process has told its own trouble, and better.
    let is_told = |name| roles.iter().any(|role| role.name == name && role.trouble.is_some());
    match files {
        Ok(status) => describe_files(&mut page, &status, is_told("namenode")),
        Err(_) if is_told("namenode") => {}
        Err(error) if NameNodeLink::is_foreign(&error) => page.notice(Tone::Plain, monitor.namenode.explain(&error)),
        Err(error) => page.notice(Tone::Bad, monitor.namenode.explain(&error)),
    }
    describe_members(&mut page, &group);
    match tables {
        Ok(status) => describe_tables(&mut page, &status),
        Err(_) if is_told("master") || monitor.config.master.is_none() => {}
        Err(cause) => page.notice(Tone::Bad, cause),
    }
    page.notices.sort_by_key(|notice| std::cmp::Reverse(notice.tone));
    let tone = page.notices.iter().map(|notice| notice.tone).fold(Tone::Good, Tone::max);
    let title = match tone {
        Tone::Bad => "Needs attention",
        Tone::Warn => "Serving, with warnings",
        Tone::Good | Tone::Plain => "All is well",
    };
    let names: Vec<_> = roles.iter().map(|role| &*role.name).collect();
    let subtitle = format!("This process runs {}.", if names.is_empty() { "WebHDFS".into() } else { names.join(", ") });
    page.tables.extend(busiest(monitor.env.metrics()));
    Page { title: title.into(), tone: Some(tone), subtitle, charts: charts(monitor.env.metrics(), history), ..page }
}

fn describe_files(page: &mut Page, status: &FileSystemStatus, is_told: bool) {
    let FileSystemStatus { namenode, blocks } = status;
    let [live, stale, dead] = [Liveness::Live, Liveness::Stale, Liveness::Dead]
        .map(|liveness| status.nodes(liveness).map(|node| node.info.id.link_name()).collect::<Vec<_>>());
    let [capacity, used, remaining] =
        [DatanodeInfo::capacity, DatanodeInfo::used, DatanodeInfo::remaining].map(|figure| status.total(figure));
    match &namenode.safe_mode {
        _ if is_told => {}
        Some(cause) => page.notice(Tone::Bad, cause),
        None if live.is_empty() => page.notice(Tone::Bad, "The NameNode hears from no DataNode."),
        None => {}
    }
    for (tone, number, noun, words) in [
        (Tone::Bad, blocks.missing, "block", "missing. `howdah admin fsck /` names the files.".into()),
        (Tone::Warn, dead.len() as u64, "DataNode", format!("dead: {}", some_of(&dead))),
        (Tone::Warn, stale.len() as u64, "DataNode", format!("silent: {}", some_of(&stale))),
        (Tone::Warn, status.failed_volumes(), "disk", "out of use after a failure".into()),
        (Tone::Warn, blocks.corrupt, "block", "with a corrupt replica".into()),
        (Tone::Warn, blocks.under_replicated, "block", "with too few replicas".into()),
    ] {
        if number > 0 {
            page.notice(tone, format!("{} {words}", counted(number, noun)));
        }
    }
    if namenode.awaits_acceptance() {
        page.notice(Tone::Plain, "No replica from Apache's time is deleted until you run `howdah migrate accept`.");
    }
    let size = |bytes: u64| text::size(bytes as f64);
    if capacity > 0 && text::percent(remaining, capacity) < LOW_SPACE_PERCENT {
        page.notice(Tone::Warn, format!("The DataNodes' disks are nearly full: {} left", size(remaining)));
    }
    let absent = format!("{} stale, {} dead", stale.len(), dead.len());
    page.tiles.extend([
        Tile::new("Stored", size(used), format!("{} free", size(remaining))),
        Tile::new("Files and directories", count(namenode.inodes), format!("{} open", count(namenode.open_files))),
        Tile::new("Blocks", count(namenode.blocks), format!("{} missing", count(blocks.missing))),
        Tile::new("DataNodes", format!("{} of {}", live.len(), namenode.nodes.len()), absent),
    ]);
}

fn describe_members(page: &mut Page, group: &MemberList) {
    for member in group.members.iter().filter(|member| !member.is_well()) {
        page.notice(
            Tone::Warn,
            format!("The NameNode at {} has no part in its group: {}", member.address, member.role()),
        );
    }
    let row = |member: &Member| {
        let badge = Cell::Badge(if member.is_well() { Tone::Good } else { Tone::Warn }, member.role().into());
        let [applied, lag] = [member.applied(), group.lag_of(member)].map(|figure| Cell::known(figure, Cell::count));
        vec![Cell::Word(member.address.clone()), badge, applied, lag]
    };
    if !group.members.is_empty() {
        let table = Table::new("NameNodes", &["Address", "Role", "Transaction", "Lag"], "");
        page.tables.push(table.with_rows(group.members.iter().map(row)));
    }
}

fn describe_tables(page: &mut Page, status: &ClusterStatus) {
    let ClusterStatus { live_servers: live, dead_servers: dead, regions_in_transition: moving, .. } = status;
    if !dead.is_empty() {
        page.notice(Tone::Warn, format!("{} dead: {}", counted(dead.len() as u64, "RegionServer"), some_of(dead)));
    }
    if live.is_empty() {
        page.notice(Tone::Bad, "The Master has no RegionServer.");
    }
    if *moving > 0 {
        page.notice(Tone::Warn, format!("{} in transition, or failing to open", counted(*moving as u64, "region")));
    }
    let regions = live.iter().map(|server| server.regions as u64).sum();
    let servers = format!("{} of {}", live.len(), live.len() + dead.len());
    page.tiles.extend([
        Tile::new("Open regions", count(regions), format!("{moving} in transition")),
        Tile::new("RegionServers", servers, format!("{} dead", dead.len())),
    ]);
    for (peer, backlog) in &status.backlogs {
        if let Some(cause) = &backlog.failure {
            page.notice(Tone::Warn, format!("The peer {peer} gets no writes: {cause}"));
        }
    }
    if let Some((peer, backlog)) = status.backlogs.iter().max_by_key(|(_, backlog)| backlog.lag) {
        let lag = text::duration(backlog.lag.as_secs_f64());
        page.tiles.push(Tile::new("Replication lag", lag, format!("to {}", text::name(peer))));
    }
    if let spares @ 1.. = status.backup_masters.len() {
        page.tiles.push(Tile::new("Masters", count(spares as u64 + 1), format!("{} is active", status.master)));
    }
}

fn some_of(names: &[String]) -> String {
    names[..names.len().min(NODES_NAMED)].join(", ") + if names.len() > NODES_NAMED { " and more" } else { "" }
}

/// A side has a line if this process has a port for it.
fn charts(metrics: &Metrics, history: &History) -> Vec<Chart> {
    let ports = metrics.all::<Counter>("sent_bytes");
    let has = |port: &&str| ports.iter().any(|(labels, _)| labels.get("port") == *port);
    let chart = |title, unit, value: fn(Sample) -> Option<f64>| {
        let applies = |side: &Side| match unit {
            Unit::Bytes => has(&side.data_port()),
            Unit::Rate | Unit::Seconds => side.call_ports().iter().any(has),
        };
        let series = |side: Side| (side.name(), history.of(side).into_iter().map(value).collect());
        let series: Vec<_> = Side::BOTH.into_iter().filter(applies).map(series).collect();
        (!series.is_empty()).then(|| Chart::new(title, unit, &series))
    };
    let charts = [
        chart("Operations", Unit::Rate, |it| Some(it.calls_a_second)),
        chart("Latency, 99th percentile", Unit::Seconds, |it| it.slow_call_seconds),
        chart("Read", Unit::Bytes, |it| Some(it.read_a_second)),
        chart("Written", Unit::Bytes, |it| Some(it.written_a_second)),
    ];
    charts.into_iter().flatten().collect()
}

fn busiest(metrics: &Metrics) -> Option<Table> {
    let errors = metrics.all::<Counter>("rpc_errors");
    let latencies = metrics.all::<Histogram>("rpc_latency_seconds").into_iter();
    let of_clients = latencies.filter(|(labels, _)| Side::of_call(labels).is_some());
    let mut methods: Vec<_> = of_clients.map(|(labels, latency)| (labels, latency.distribution())).collect();
    methods.sort_by_key(|(_, calls)| std::cmp::Reverse(calls.count()));
    let rows = methods.iter().take(METHODS_SHOWN).map(|(labels, calls)| {
        let latency = |share| Cell::Figure(calls.quantile(share).map_or(text::UNKNOWN.into(), text::duration));
        vec![
            Cell::Word(labels.get("method").into()),
            Cell::Text(labels.get("role").into()),
            Cell::count(calls.count()),
            Cell::count(errors.iter().find(|(other, _)| other == labels).map_or(0, |(_, errors)| errors.get())),
            latency(0.5),
            latency(0.99),
        ]
    });
    let headings = &["Method", "Role", "Calls", "Errors", "Median", "99th percentile"];
    (!methods.is_empty()).then(|| Table::new("Busiest methods since the start", headings, "").with_rows(rows))
}
