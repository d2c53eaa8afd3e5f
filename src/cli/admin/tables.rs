//! Regions and scanners.

use howdah::table::Admin;
use howdah_protocol::hbase::ListScannersRequest;
use howdah_protocol::hbase::list_scanners_response::Scanner;
use howdah_table_client::RegionReport;
use serde_json::{Value, json};

use super::output::{Output, or_dash, shown, size};
use super::{Outcome, Verdict};
use crate::table::{Escaped, Failure};

/// The most that a RegionServer gives.
const SCANNERS_PER_PAGE: u32 = 1000;

/// List regions with their keys, servers and sizes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah admin regions\n  howdah admin regions users --json")]
pub struct Regions {
    /// Only this table's
    table: Option<String>,
}

/// List the open scanners: whose each is, where it stands, and what is left of its lease
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah admin scanners\n  howdah admin scanners users --json")]
pub struct Scanners {
    /// Only this table's
    table: Option<String>,
}

impl Regions {
    pub async fn run(self, admin: &Admin, out: &mut Output) -> Outcome {
        let regions = admin.region_reports(self.table.as_deref()).await?;
        let headings = ["TABLE", "REGION", "STATE", "SERVER", "FILES", "STORED", "MEMSTORE", "START", "END"];
        out.list(&regions, headings, region_row, region_object)?;
        Ok(Verdict::good_if(regions.iter().all(|region| region.state != "FAILED_OPEN")))
    }
}

fn region_row(region: &RegionReport) -> [String; 9] {
    [
        shown(region.info.table().as_str()),
        shown(region.info.encoded_name()),
        shown(&region.state),
        or_dash(region.server.as_ref().map(shown)),
        or_dash(region.load.as_ref().map(|load| load.files())),
        or_dash(region.file_bytes().map(size)),
        or_dash(region.memstore_bytes().map(size)),
        key(region.info.start_key()),
        key(region.info.end_key()),
    ]
}

fn region_object(region: &RegionReport) -> Value {
    let load = region.load.as_ref();
    json!({
        "table": region.info.table().as_str(),
        "region": region.info.encoded_name(),
        "start_key": Escaped(region.info.start_key()),
        "end_key": Escaped(region.info.end_key()),
        "state": region.state,
        "server": region.server,
        "files": load.map(|load| load.files()),
        "file_bytes": region.file_bytes(),
        "memstore_bytes": region.memstore_bytes(),
        "reads": load.map(|load| load.reads()),
        "writes": load.map(|load| load.writes()),
    })
}

/// In quotes, since a key can be empty or have spaces.
fn key(row: &[u8]) -> String {
    format!("\"{}\"", Escaped(row).to_string().replace('"', r"\x22"))
}

impl Scanners {
    /// A server that does not answer fails the command, after the others' scanners are listed.
    pub async fn run(self, admin: &Admin, out: &mut Output) -> Outcome {
        let table = match &self.table {
            Some(table) => Some(admin.describe(table).await?.name().to_owned()),
            None => None,
        };
        let (servers, mut scanners, mut failures) = (admin.status().await?.live_servers, Vec::new(), Vec::new());
        let replies = futures::future::join_all(servers.iter().map(|server| open_on(admin, &server.address))).await;
        for (server, reply) in servers.iter().zip(replies) {
            match reply {
                Ok(open) => scanners.extend(open.into_iter().map(|scanner| (&*server.address, scanner))),
                Err(failure) => failures.push(failure),
            }
        }
        scanners.retain(|(_, scanner)| table.as_ref().is_none_or(|table| *table == scanner.table));
        if failures.is_empty() || failures.len() < servers.len() {
            let headings =
                ["ID", "SERVER", "TABLE", "CLIENT", "USER", "SEQ", "ROWS", "READ POINT", "LEASE LEFT", "POSITION"];
            out.list(&scanners, headings, scanner_row, scanner_object)?;
        }
        failures.into_iter().reduce(|all: Failure, next| all.and(next.message)).map_or(Ok(Verdict::Good), Err)
    }
}

async fn open_on(admin: &Admin, server: &str) -> Outcome<Vec<Scanner>> {
    let mut open: Vec<Scanner> = Vec::new();
    loop {
        let request =
            ListScannersRequest { limit: SCANNERS_PER_PAGE, after: open.last().map(|last| last.id), skip: None };
        let page = admin.scanners(server, request).await?;
        let is_last = page.scanners.len() < SCANNERS_PER_PAGE as usize;
        open.extend(page.scanners);
        if is_last {
            return Ok(open);
        }
    }
}

fn scanner_row((server, scanner): &(&str, Scanner)) -> [String; 10] {
    [
        scanner.id.to_string(),
        shown(server),
        shown(&scanner.table),
        shown(&scanner.client),
        shown(&scanner.user),
        scanner.next_call_seq.to_string(),
        scanner.rows_sent.to_string(),
        or_dash(scanner.read_point),
        format!("{} s", scanner.lease_left_millis / 1000),
        key(&scanner.position),
    ]
}

/// Ids and read points are strings, because many readers of JSON round numbers above 2^53.
fn scanner_object((server, scanner): &(&str, Scanner)) -> Value {
    json!({
        "id": scanner.id.to_string(),
        "server": server,
        "table": scanner.table,
        "region": scanner.region,
        "client": scanner.client,
        "user": scanner.user,
        "position": Escaped(&scanner.position),
        "next_call_seq": scanner.next_call_seq,
        "read_point": scanner.read_point.map(|read_point| read_point.to_string()),
        "lease_left_millis": scanner.lease_left_millis,
        "rows_sent": scanner.rows_sent,
    })
}
