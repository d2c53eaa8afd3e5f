//! The open scanners of each RegionServer.

use futures::future::join_all;
use howdah_protocol::hbase::list_scanners_response::Scanner;
use howdah_protocol::hbase::{ListScannersRequest, ListScannersResponse};
use howdah_runtime::http::Request;

use super::{ROWS_A_PAGE, first_wanted};
use crate::console::servers::Servers;
use crate::console::view::{Cell, Link, Page, Table, Tone};
use crate::console::{Tab, text};
use crate::monitoring::{Monitor, parameter};

const HEADINGS: &[&str] =
    &["Scanner", "Table", "User", "Client", "Position", "Rows sent", "Next call", "Read point", "Lease left"];

pub async fn scanners(monitor: &Monitor, request: &Request) -> Page {
    let mut page = Page::live("Scanners");
    page.subtitle = "Each as its last call left it. Next call is the sequence number that the server expects.".into();
    let only = parameter(request, "server");
    let skip = first_wanted(request);
    if only.is_some() {
        page.trail.push(Link::new("All servers", Tab::Scanners.path()));
    }
    let asking = monitor.ask_tables(|admin| async move {
        // The request only picks among the Master's servers, so it cannot have another address dialled.
        let servers = admin.status().await?.live_servers.into_iter().map(|server| server.address);
        let servers: Vec<_> = servers.filter(|server| only.as_ref().is_none_or(|only| only == server)).collect();
        let wanted = ListScannersRequest { limit: ROWS_A_PAGE as u32, after: None, skip: Some(skip as u32) };
        let lists = join_all(servers.iter().map(|server| admin.scanners(server, wanted))).await;
        Ok((servers, lists))
    });
    let (roles, answers) = tokio::join!(biased; monitor.roles(), asking);
    let own = Servers(roles);
    let (servers, lists) = match answers {
        Ok(answers) => answers,
        Err(cause) => return page.failed(cause),
    };
    if servers.is_empty() {
        page.notice(Tone::Warn, "There is no live RegionServer to ask.");
    }
    for (server, list) in servers.iter().zip(lists) {
        match list {
            Ok(list) => page.tables.push(table(&own, server, skip, &list)),
            Err(error) => page.notice(Tone::Bad, format!("Cannot list the scanners of {}: {error}", own.name(server))),
        }
    }
    page
}

fn table(
    own: &Servers,
    server: &str,
    first: usize,
    ListScannersResponse { scanners, total }: &ListScannersResponse,
) -> Table {
    let if_empty = if *total == 0 { "No scanner is open." } else { "Fewer scanners are open by now." };
    let mut table = Table::new(format!("RegionServer {}", own.name(server)), HEADINGS, if_empty);
    let (end, total) = (first + scanners.len(), *total as usize);
    let link = |from: usize| Tab::Scanners.link(&[("server", server), ("from", &from.to_string())]);
    table.place(first..end, Some(total), end < total, link);
    table.with_rows(scanners.iter().map(row))
}

fn row(scanner: &Scanner) -> Vec<Cell> {
    vec![
        Cell::Word(scanner.id.to_string()),
        Cell::Link(Link::new(text::name(&scanner.table), Tab::Tables.link(&[("name", &scanner.table)]))),
        Cell::Text(text::key(scanner.user.as_bytes())),
        Cell::Word(text::name(&scanner.client)),
        Cell::Code(text::key(&scanner.position)),
        Cell::count(scanner.rows_sent),
        Cell::count(scanner.next_call_seq),
        Cell::Word(scanner.read_point.map_or(text::UNKNOWN.into(), |point| point.to_string())),
        Cell::Figure(text::duration((scanner.lease_left_millis / 1000) as f64)),
    ]
}
