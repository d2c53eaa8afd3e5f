//! What an operator sees of a scanner.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::list_scanners_response::Scanner;
use howdah_table_model::RegionInfo;

/// A row key can have 32 KiB, and a list a thousand of them.
const MAX_POSITION_BYTES: usize = 1 << 10;

/// An open scanner, as its last call left it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScannerStatus {
    pub id: u64,
    pub region: RegionInfo,
    pub user: Arc<str>,
    pub client: SocketAddr,
    /// The row that it has come to.
    pub position: Bytes,
    pub next_call_seq: u64,
    /// A scanner of `hbase:meta` has none.
    pub read_point: Option<u64>,
    pub lease_left: Duration,
    /// Whole rows. A batch that is sent again counts once.
    pub rows_sent: u64,
}

impl ScannerStatus {
    pub(crate) fn to_wire(&self) -> Scanner {
        Scanner {
            id: self.id,
            table: self.region.table().to_string(),
            region: self.region.encoded_name().into(),
            client: self.client.to_string(),
            user: self.user.to_string(),
            position: self.position.slice(..self.position.len().min(MAX_POSITION_BYTES)),
            next_call_seq: self.next_call_seq,
            read_point: self.read_point,
            lease_left_millis: self.lease_left.as_millis() as u64,
            rows_sent: self.rows_sent,
        }
    }
}
