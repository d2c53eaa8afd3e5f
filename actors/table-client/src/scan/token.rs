//! A scan's snapshot and position as text. The format is described in `docs/internals/formats/scan-token.md`.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use bytes::Bytes;
use howdah_protocol::hbase;
use howdah_table_model as model;
use prost::Message;

use super::progress::{Plan, Progress};
use super::range::Range;
use crate::{Cell, Error, Result, Table};

const MAGIC: &str = "howdah-scan-";
const VERSION: u32 = 1;

#[derive(Message)]
struct Wire {
    #[prost(string, tag = "1")]
    cluster_id: String,
    #[prost(string, tag = "2")]
    table: String,
    #[prost(message, required, tag = "3")]
    scan: hbase::Scan,
    #[prost(uint32, optional, tag = "4")]
    batch: Option<u32>,
    #[prost(uint64, optional, tag = "5")]
    rows_left: Option<u64>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    last: Option<Bytes>,
    #[prost(bool, tag = "7")]
    is_mid_row: bool,
    #[prost(uint64, optional, tag = "8")]
    read_point: Option<u64>,
}

pub struct Token {
    pub plan: Arc<Plan>,
    pub progress: Progress,
    /// `None` on a cluster that keeps no snapshots.
    pub read_point: Option<u64>,
}

impl Token {
    pub fn encode(&self, table: &Table) -> Result<String> {
        let Self { plan, progress, read_point } = self;
        let mut scan = plan.wire.clone();
        progress.range.write_to(&mut scan);
        let last = progress.last.as_ref().map(|cell| model::Cell::new(cell.0.key(), b""));
        let wire = Wire {
            cluster_id: table.shared.cluster_id.clone(),
            table: table.name().into(),
            scan,
            batch: plan.batch,
            rows_left: progress.rows_left,
            last: last.transpose().map_err(Error::bad_reply)?.map(|cell| cell.encoded().clone()),
            is_mid_row: progress.is_mid_row,
            read_point: *read_point,
        };
        let checked = format!("{MAGIC}{VERSION}.{}", BASE64.encode(wire.encode_to_vec()));
        Ok(format!("{checked}.{}", checksum(&checked)))
    }

    pub fn decode(text: &str, table: &Table) -> Result<Self> {
        let damaged = || Error::invalid("the scan token is damaged or cut short");
        let text = text.trim();
        let rest =
            text.strip_prefix(MAGIC).ok_or_else(|| Error::invalid(format!("a scan token begins with {MAGIC}")))?;
        let version: u32 = rest.split('.').next().and_then(|digits| digits.parse().ok()).ok_or_else(damaged)?;
        if version != VERSION {
            return Err(Error::invalid(format!(
                "the scan token has version {version}, and this client reads {VERSION}"
            )));
        }
        let (checked, _) =
            text.rsplit_once('.').filter(|(checked, sum)| checksum(checked) == *sum).ok_or_else(damaged)?;
        let bytes = checked.split_once('.').and_then(|(_, body)| BASE64.decode(body).ok()).ok_or_else(damaged)?;
        let wire = Wire::decode(&bytes[..]).map_err(|_| damaged())?;
        if wire.cluster_id != table.shared.cluster_id {
            return Err(Error::invalid("the scan token is from another cluster"));
        }
        if wire.table != table.name() {
            return Err(Error::invalid(format!("the scan token is for table {}, not {}", wire.table, table.name)));
        }
        let progress = Progress {
            range: Range::of(&table.name, &wire.scan),
            last: wire.last.map(model::Cell::decode).transpose().map_err(|_| damaged())?.map(Cell),
            is_mid_row: wire.is_mid_row,
            rows_left: wire.rows_left,
        };
        let plan = Arc::new(Plan::new(wire.scan, wire.batch));
        Ok(Self { plan, progress, read_point: wire.read_point })
    }
}

fn checksum(text: &str) -> String {
    format!("{:08x}", crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, text.as_bytes()))
}
