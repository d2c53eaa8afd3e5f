//! Health at a glance, and what this process has been doing.

use howdah_protocol::group::MemberList;
use howdah_protocol::group::member_list::Member;
use howdah_protocol::hdfs::DatanodeInfo;
use howdah_runtime::{Counter, Histogram, Metrics};
use howdah_table_client::ClusterStatus;

use crate::console::chart::{Chart, Unit};
use crate::console::history::{History, Sample, Side};
use crate::console::servers::Servers;
use crate::console::text::{self, count, counted};
use crate::console::view::{Cell, Link, Page, Table, Tile, Tone};
use crate::console::{Tab, warnings};
use crate::monitoring::{FileSystemStatus, Monitor, NameNodeLink};

const METHODS_SHOWN: usize = 8;

/// Only some visitors may learn the names of tables.
pub async fn overview(monitor: &Monitor, history: &History, names_tables: bool) -> Page {
    let tables = monitor.ask_tables(|admin| async move { Ok((admin.status().await?, admin.failed_regions().await?)) });
    let link = &monitor.namenode;
    let (roles, files, shortage, group, tables) =
        tokio::join!(biased; monitor.roles(), link.status(), link.shortage(), link.members(), tables);
    let (mut page, servers) = (Page::live(""), Servers(roles));
    let nodes = files.as_ref().map_or(&[][..], |status| &status.namenode.nodes);
    warnings::of_roles(&mut page, &servers, nodes);
    warnings::of_nodes(&mut page, &servers, nodes);
    // A role of this process has told its own trouble, and better.
    let is_told = |name| servers.0.iter().any(|role| role.name == name && role.trouble.is_some());
    let mut silent = Vec::new();
    match files {
        Ok(status) => {
            warnings::of_files(&mut page, &status, shortage, is_told("namenode"));
            page.tiles.extend(tiles_of_files(&servers, &status));
        }
        Err(_) if is_told("namenode") => {}
        Err(error) if NameNodeLink::is_foreign(&error) => page.notice(Tone::Plain, link.explain(&error)),
        Err(error) => silent.push(link.explain(&error)),
    }
    describe_members(&mut page, &servers, &group);
    match tables {
        Ok((status, failed)) => {
            warnings::of_tables(&mut page, &servers, &status);
            if names_tables {
                warnings::of_regions(&mut page, &failed);
            } else if !failed.is_empty() {
                let regions = counted(failed.len() as u64, "region");
                page.notice(Tone::Bad, format!("{regions} cannot be opened. A superuser sees which, and why."));
            }
            describe_tables(&mut page, &servers, &status);
        }
        Err(_) if is_told("master") || monitor.config.master.is_none() => {}
        Err(cause) => silent.push(cause),
    }
    for cause in silent {
        let addresses = Link::new(Tab::Connect.name(), Tab::Connect.path());
        page.warn(Tone::Bad, cause, "Start it, or check that this process was given its address.", addresses);
    }
    let tone = page.notices.iter().map(|notice| notice.tone).fold(Tone::Good, Tone::max);
    let title = match tone {
        Tone::Bad => "Needs attention",
        Tone::Warn => "Serving, with warnings",
        Tone::Good | Tone::Plain => "All is well",
    };
    let names: Vec<_> = servers.0.iter().map(|role| &*role.name).collect();
    let subtitle = format!("This process runs {}.", if names.is_empty() { "WebHDFS".into() } else { names.join(", ") });
    page.tables.extend(busiest(monitor.env.metrics()));
    Page { title: title.into(), tone: Some(tone), subtitle, charts: charts(monitor.env.metrics(), history), ..page }
}

fn tiles_of_files(servers: &Servers, status: &FileSystemStatus) -> [Tile; 4] {
    let FileSystemStatus { namenode, blocks } = status;
    let [used, remaining] = [DatanodeInfo::used, DatanodeInfo::remaining].map(|it| text::size(status.total(it) as f64));
    let states = Vec::from_iter(namenode.nodes.iter().map(|node| servers.state_of_node(node)));
    let up = states.iter().filter(|state| state.is_up).count();
    let resting = states.iter().filter(|state| !state.is_up && state.tone == Tone::Plain).count();
    let detail = if resting > 0 { format!("up, and {resting} out of service") } else { "up".into() };
    [
        Tile::new("Stored", used, format!("{remaining} free")),
        Tile::new("Files and directories", count(namenode.inodes), format!("{} open", count(namenode.open_files))),
        Tile::new("Blocks", count(namenode.blocks), format!("{} missing", count(blocks.missing))),
        Tile::new("DataNodes", format!("{up} of {}", states.len() - resting), detail),
    ]
}

fn describe_members(page: &mut Page, servers: &Servers, group: &MemberList) {
    let is_told = |member: &&Member| servers.at(&member.address).is_some_and(|role| role.trouble.is_some());
    for member in group.members.iter().filter(|member| !member.is_well() && !is_told(member)) {
        let cause =
            format!("The NameNode {} has no part in its group: {}", servers.name(&member.address), member.role());
        let remedy = "Start it. If its machine is gone, `howdah admin namenodes remove` takes it out of the group.";
        page.warn(Tone::Warn, cause, remedy, Link::new("NameNodes", "/?#namenodes"));
    }
    let row = |member: &Member| {
        let badge = Cell::Badge(if member.is_well() { Tone::Good } else { Tone::Warn }, member.role().into());
        let [applied, lag] = [member.applied(), group.lag_of(member)].map(|figure| Cell::known(figure, Cell::count));
        vec![Cell::Word(servers.name(&member.address)), badge, applied, lag]
    };
    if !group.members.is_empty() {
        let table = Table::new("NameNodes", &["NameNode", "Role", "Transaction", "Lag"], "");
        page.tables.push(table.with_rows(group.members.iter().map(row)));
    }
}

fn describe_tables(page: &mut Page, servers: &Servers, status: &ClusterStatus) {
    let ClusterStatus { live_servers: live, dead_servers: dead, regions_in_transition: moving, .. } = status;
    let up = Vec::from_iter(live.iter().filter(|server| servers.state_of_regionserver(&server.address, true).is_up));
    page.tiles.extend([
        Tile::new(
            "Open regions",
            count(up.iter().map(|it| it.regions as u64).sum()),
            format!("{moving} in transition"),
        ),
        Tile::new("RegionServers", format!("{} of {}", up.len(), live.len() + dead.len()), "up"),
    ]);
    if let Some((peer, backlog)) = status.backlogs.iter().max_by_key(|(_, backlog)| backlog.lag) {
        let lag = text::duration(backlog.lag.as_secs_f64());
        page.tiles.push(Tile::new("Replication lag", lag, format!("to {}", text::name(peer))));
    }
    if let spares @ 1.. = status.backup_masters.len() {
        page.tiles.push(Tile::new(
            "Masters",
            count(spares as u64 + 1),
            format!("{} is active", servers.name(&status.master)),
        ));
    }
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
