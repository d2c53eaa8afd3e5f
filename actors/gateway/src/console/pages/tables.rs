//! The tables and the servers, and the regions of one table.

use std::time::{SystemTime, UNIX_EPOCH};

use howdah_runtime::http::Request;
use howdah_table_client::{ErrorKind, FamilyDescriptor, RegionReport, ServerStatus, Snapshot};

use super::ROWS_A_PAGE;
use crate::console::servers::Servers;
use crate::console::view::{Cell, Link, Page, Table, Tone};
use crate::console::{Tab, text, warnings};
use crate::monitoring::{Monitor, parameter};
use crate::tables::family_option;

const OPEN: &str = "OPEN";
const CLOSED: &str = "CLOSED";
/// In place of the Master's word, while it has yet to notice that the region's server is down.
const STRANDED: &str = "SERVER DOWN";

pub async fn tables(monitor: &Monitor, request: &Request) -> Page {
    match parameter(request, "name") {
        Some(name) => one_table(monitor, request, &name).await,
        None => all_tables(monitor, request).await,
    }
}

async fn all_tables(monitor: &Monitor, request: &Request) -> Page {
    let mut page = Page::live("Tables");
    let regions = monitor.ask_tables(|admin| async move { admin.region_reports(None).await });
    let status = monitor.ask_tables(|admin| async move { Ok((admin.status().await?, admin.failed_regions().await?)) });
    let snapshots = monitor.ask_tables(|admin| async move { admin.list_snapshots().await });
    let (roles, regions, status, snapshots) = tokio::join!(biased; monitor.roles(), regions, status, snapshots);
    let (own, (status, failed)) = match status {
        Ok(answers) => (Servers(roles), answers),
        Err(cause) => return page.failed(cause),
    };
    warnings::of_tables(&mut page, &own, &status);
    warnings::of_regions(&mut page, &failed);
    match regions {
        Ok(mut regions) => {
            mark_stranded(&own, &mut regions);
            let mut tables: Vec<_> = regions.chunk_by(|one, next| one.info.table() == next.info.table()).collect();
            tables.sort_by_key(|regions| regions.iter().all(is_settled));
            let headings = &["Table", "State", "Regions", "Store files", "Memstores", "Reads", "Writes"];
            let table = Table::new("", headings, "There are no tables yet.");
            page.tables.push(table.with_page_of(&tables, (request, Tab::Tables, &[]), |regions| table_row(regions)));
        }
        Err(cause) => page.notice(Tone::Bad, cause),
    }
    match snapshots {
        Ok(snapshots) => page.tables.extend((!snapshots.is_empty()).then(|| snapshot_table(snapshots))),
        Err(cause) => page.notice(Tone::Bad, cause),
    }
    let dead = status.dead_servers.iter().map(|address| {
        let figures = [None; 3].map(|figure| Cell::known(figure, Cell::count));
        [Cell::Word(own.name(address)), own.state_of_regionserver(address, false).badge()]
            .into_iter()
            .chain(figures)
            .collect()
    });
    let headings = &["RegionServer", "State", "Regions", "Reads", "Writes"];
    let servers = Table::new("RegionServers", headings, "No RegionServer has registered.");
    let note = "Reads and writes are counted since each region was opened.".into();
    page.tables.push(Table {
        note,
        ..servers.with_rows(dead.chain(status.live_servers.iter().map(|it| server_row(&own, it))))
    });
    page
}

fn snapshot_table(mut snapshots: Vec<Snapshot>) -> Table {
    let date = |time: SystemTime| text::date(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64);
    let row = |it: &Snapshot| {
        let expiry = it.ttl.and_then(|ttl| it.created.checked_add(ttl)).map_or("Never".into(), date);
        vec![
            Cell::Text(text::name(&it.name)),
            Cell::Text(text::name(&it.table)),
            Cell::Figure(date(it.created)),
            Cell::Figure(expiry),
        ]
    };
    let mut table = Table::new("Snapshots", &["Snapshot", "Table", "Taken (UTC)", "Expires"], "");
    if snapshots.len() > ROWS_A_PAGE {
        table.note = format!("The newest {ROWS_A_PAGE} of {}", text::count(snapshots.len() as u64));
    }
    snapshots.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.created));
    table.with_rows(snapshots.iter().take(ROWS_A_PAGE).map(row))
}

fn is_settled(region: &RegionReport) -> bool {
    [OPEN, CLOSED].contains(&&*region.state)
}

fn mark_stranded(own: &Servers, regions: &mut [RegionReport]) {
    for region in regions.iter_mut().filter(|region| region.state == OPEN) {
        if region.server.as_ref().is_some_and(|server| !own.state_of_regionserver(server, true).is_up) {
            (region.state, region.load) = (STRANDED.into(), None);
        }
    }
}

fn server_row(own: &Servers, server: &ServerStatus) -> Vec<Cell> {
    let figures = [server.regions as u64, server.reads, server.writes].map(Cell::count);
    [Cell::Word(own.name(&server.address)), own.state_of_regionserver(&server.address, true).badge()]
        .into_iter()
        .chain(figures)
        .collect()
}

/// Of one table, which has at least one.
fn table_row(regions: &[RegionReport]) -> Vec<Cell> {
    let name = regions[0].info.table().to_string();
    let count = |state| regions.iter().filter(|region| region.state == state).count();
    let state = match regions.len() {
        all if count(OPEN) == all => Cell::Badge(Tone::Good, "Open".into()),
        all if count(CLOSED) == all => Cell::Badge(Tone::Plain, "Closed".into()),
        all => Cell::Badge(Tone::Warn, format!("{} of {all} open", count(OPEN))),
    };
    let link = Link::new(text::name(&name), Tab::Tables.link(&[("name", &name)]));
    [Cell::Link(link), state, Cell::count(regions.len() as u64)].into_iter().chain(load(regions)).collect()
}

fn load(regions: &[RegionReport]) -> [Cell; 4] {
    let sum = |figure: fn(&RegionReport) -> Option<u64>, cell| {
        let known = Vec::from_iter(regions.iter().filter_map(figure));
        match Cell::known(known.iter().copied().reduce(u64::saturating_add), cell) {
            Cell::Figure(part) if (1..regions.len()).contains(&known.len()) => Cell::Figure(format!("at least {part}")),
            whole => whole,
        }
    };
    [
        sum(RegionReport::file_bytes, Cell::size),
        sum(RegionReport::memstore_bytes, Cell::size),
        sum(|region| region.load.as_ref()?.reads, Cell::count),
        sum(|region| region.load.as_ref()?.writes, Cell::count),
    ]
}

async fn one_table(monitor: &Monitor, request: &Request, name: &str) -> Page {
    let mut page = Page { trail: vec![Link::new("Tables", Tab::Tables.path())], ..Page::live(text::name(name)) };
    let asking = monitor.ask_tables(|admin| async move {
        match admin.describe(name).await {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::TableNotFound | ErrorKind::NamespaceNotFound | ErrorKind::InvalidInput
                ) =>
            {
                Ok(None)
            }
            schema => Ok(Some((schema?, admin.region_reports(Some(name)).await?, admin.failed_regions().await?))),
        }
    });
    let (roles, answer) = tokio::join!(biased; monitor.roles(), asking);
    let (own, (schema, mut regions, mut failed)) = match answer {
        Ok(Some(answer)) => (Servers(roles), answer),
        Ok(None) => {
            page.notice(Tone::Plain, format!("There is no table named {}.", text::name(name)));
            return page;
        }
        Err(cause) => return page.failed(cause),
    };
    failed.retain(|(region, _)| region.table().as_str() == schema.name());
    warnings::of_regions(&mut page, &failed);
    mark_stranded(&own, &mut regions);
    // Those in trouble first.
    regions.sort_by_key(is_settled);
    let headings = &["Family", "Versions", "Time to live", "Compression", "Bloom filter"];
    let families = Table::new("Families", headings, "").with_rows(schema.families().iter().map(family_row));
    let headings = &["Region", "From", "Before", "State", "Server", "Store files", "Memstores", "Reads", "Writes"];
    let place = (request, Tab::Tables, &[("name", name)][..]);
    let regions =
        Table::new("Regions", headings, "It has no regions.").with_page_of(&regions, place, |it| region_row(&own, it));
    Page { tables: vec![regions, families], ..page }
}

fn family_row(family: &FamilyDescriptor) -> Vec<Cell> {
    let option = |key| Cell::Text(text::name(family_option(family, key)));
    let seconds = family_option(family, "TTL").parse::<i32>().ok().filter(|seconds| *seconds < i32::MAX);
    let ttl = Cell::Text(seconds.map_or("Forever".into(), |seconds| text::duration(seconds.into())));
    vec![Cell::Code(text::name(family.name())), option("VERSIONS"), ttl, option("COMPRESSION"), option("BLOOMFILTER")]
}

fn region_row(own: &Servers, region: &RegionReport) -> Vec<Cell> {
    let bound = |key: &[u8], open| if key.is_empty() { Cell::Text(open) } else { Cell::Code(text::key(key)) };
    let tone = match &*region.state {
        OPEN => Tone::Good,
        CLOSED => Tone::Plain,
        "FAILED_OPEN" | STRANDED => Tone::Bad,
        _ => Tone::Warn,
    };
    let place = [
        Cell::Word(region.info.encoded_name().into()),
        bound(region.info.start_key(), "the start".into()),
        bound(region.info.end_key(), "the end".into()),
        Cell::Badge(tone, text::name(&region.state)),
        Cell::Word(region.server.as_ref().map_or(text::UNKNOWN.into(), |server| own.name(server))),
    ];
    place.into_iter().chain(load(std::slice::from_ref(region))).collect()
}
