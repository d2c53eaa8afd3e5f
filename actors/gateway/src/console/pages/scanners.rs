//! The open scanners of each RegionServer.

use futures::future::join_all;
use howdah_protocol::hbase::ListScannersResponse;
use howdah_protocol::hbase::list_scanners_response::Scanner;
use howdah_runtime::http::Request;

use super::ROWS_A_PAGE;
use crate::console::view::{Cell, Link, Page, Table, Tone};
use crate::console::{Tab, text};
use crate::monitoring::{Monitor, parameter};

const HEADINGS: &[&str] =
    &["Scanner", "Table", "User", "Client", "Position", "Rows sent", "Next call", "Read point", "Lease left"];

pub async fn scanners(monitor: &Monitor, request: &Request) -> Page {
    let mut page = Page::live("Scanners");
    page.subtitle = "Each as its last call left it. Next call is the sequence number that the server expects.".into();
    let only = parameter(request, "server");
    let after = parameter(request, "after").and_then(|id| id.parse().ok()).unwrap_or(0);
    if only.is_some() {
        page.trail.push(Link::new("All servers", Tab::Scanners.path()));
    }
    let asking = monitor.ask_tables(|admin| async move {
        // The request only picks among the Master's servers, so it cannot have another address dialled.
        let servers = admin.status().await?.live_servers.into_iter().map(|server| server.address);
        let servers: Vec<_> = servers.filter(|server| only.as_ref().is_none_or(|only| only == server)).collect();
        // One more than is shown tells whether there are more.
        let lists = join_all(servers.iter().map(|server| admin.scanners(server, after, ROWS_A_PAGE as u32 + 1))).await;
        Ok((servers, lists))
    });
    let (servers, lists) = match asking.await {
        Ok(answers) => answers,
        Err(cause) => return page.failed(cause),
    };
    if servers.is_empty() {
        page.notice(Tone::Warn, "There is no live RegionServer to ask.");
    }
    for (server, list) in servers.iter().zip(lists) {
        match list {
            Ok(list) => page.tables.push(table(server, &list)),
            Err(error) => page.notice(Tone::Bad, format!("Cannot list the scanners of {server}: {error}")),
        }
    }
    page
}

fn table(server: &str, ListScannersResponse { scanners, total }: &ListScannersResponse) -> Table {
    let mut table = Table::new(format!("RegionServer {}", text::name(server)), HEADINGS, "No scanner is open.");
    if scanners.len() > ROWS_A_PAGE {
        let after = scanners[ROWS_A_PAGE - 1].id.to_string();
        table.note = format!("{ROWS_A_PAGE} of {}", text::count((*total).into()));
        table.links.push(Link::new("Next", Tab::Scanners.link(&[("server", server), ("after", &after)])));
    }
    table.with_rows(scanners.iter().take(ROWS_A_PAGE).map(row))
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
