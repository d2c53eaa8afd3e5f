//! What to read.

use std::ops::Range;

use bytes::Bytes;
use howdah_protocol::hbase::{self, Column, GetRequest, NamedBytes, TimeRange, WithCells};
use howdah_table_model::{MAX_ROW_BYTES, RegionInfo};

use crate::{Error, Filter, Result};

/// Java's `Integer.MAX_VALUE`, which stands for "no limit".
const UNLIMITED: u32 = i32::MAX as u32;
/// HBase's `hbase.client.scanner.max.result.size`.
const REPLY_BYTES: u64 = 2 << 20;
const RAW_ATTRIBUTE: &str = "_raw_";

pub(crate) fn check_row(row: &[u8]) -> Result<()> {
    match row.len() {
        1..=MAX_ROW_BYTES => Ok(()),
        length => Err(Error::invalid(format!("a row key has 1 to {MAX_ROW_BYTES} bytes, not {length}"))),
    }
}

fn wire_range(range: Range<i64>) -> TimeRange {
    let from = range.start.max(0);
    TimeRange { from: Some(from as u64), to: Some(range.end.max(from) as u64) }
}

/// The builder methods that gets and scans share.
macro_rules! selecting_cells {
    () => {
        /// Reads a whole family. If no family or column is named, all are read.
        pub fn family(mut self, family: impl AsRef<[u8]>) -> Self {
            select(&mut self.wire.columns, family.as_ref(), None);
            self
        }

        pub fn column(mut self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Self {
            select(&mut self.wire.columns, family.as_ref(), Some(qualifier.as_ref()));
            self
        }

        /// Reads up to so many versions of each column, and at least the default of one.
        pub fn versions(mut self, versions: u32) -> Self {
            self.wire.max_versions = Some(versions.clamp(1, UNLIMITED));
            self
        }

        /// Reads only versions with these timestamps.
        pub fn time_range(mut self, range: Range<i64>) -> Self {
            self.wire.time_range = Some(wire_range(range));
            self
        }

        /// Reads only what passes the filter, and any that was given before.
        pub fn filter(mut self, filter: Filter) -> Self {
            self.wire.filter = Some(match self.wire.filter.take() {
                Some(earlier) => Filter(earlier).and(filter).0,
                None => filter.0,
            });
            self
        }

        /// Whether the server keeps what it reads from files in its cache, as it does by default.
        pub fn cache_blocks(mut self, cache: bool) -> Self {
            self.wire.cache_blocks = Some(cache);
            self
        }
    };
}

/// A whole family includes its columns, in whichever order they were named. The families are kept sorted.
fn select(columns: &mut Vec<Column>, family: &[u8], qualifier: Option<&[u8]>) {
    let qualifier = qualifier.map(Bytes::copy_from_slice);
    match (columns.binary_search_by(|column| column.family[..].cmp(family)), qualifier) {
        (Ok(place), None) => columns[place].qualifiers.clear(),
        (Ok(place), Some(_)) if columns[place].qualifiers.is_empty() => {}
        (Ok(place), Some(qualifier)) => columns[place].qualifiers.push(qualifier),
        (Err(place), qualifier) => {
            let column = Column { family: Bytes::copy_from_slice(family), qualifiers: Vec::from_iter(qualifier) };
            columns.insert(place, column);
        }
    }
}

/// Reads one row.
#[derive(Clone, Debug)]
#[must_use]
pub struct Get {
    pub(crate) wire: hbase::Get,
}

impl Get {
    pub fn new(row: impl AsRef<[u8]>) -> Self {
        Self { wire: hbase::Get { row: Bytes::copy_from_slice(row.as_ref()), ..Default::default() } }
    }

    selecting_cells!();

    #[doc(hidden)]
    pub fn cells_of_each_family(mut self, skipped: Option<u32>, most: Option<u32>) -> Self {
        (self.wire.family_offset, self.wire.family_limit) = (skipped, most);
        self
    }

    pub(crate) fn request(&self, region: &RegionInfo) -> WithCells<GetRequest> {
        GetRequest { region: region.specifier(), get: self.wire.clone() }.into()
    }
}

/// Reads a range of rows, in the order of their keys. By default that is the whole table.
#[derive(Clone, Debug)]
#[must_use]
pub struct Scan {
    pub(crate) wire: hbase::Scan,
    pub(crate) prefix: Bytes,
    pub(crate) limit: Option<u64>,
    pub(crate) batch: Option<u32>,
    pub(crate) is_resumable: bool,
}

impl Default for Scan {
    fn default() -> Self {
        let wire = hbase::Scan { caching: Some(UNLIMITED), max_result_size: Some(REPLY_BYTES), ..Default::default() };
        Self { wire, prefix: Bytes::new(), limit: None, batch: None, is_resumable: false }
    }
}

impl Scan {
    pub fn new() -> Self {
        Self::default()
    }

    #[doc(hidden)]
    pub fn family_time_range(mut self, family: &[u8], range: Range<i64>) -> Self {
        let (family, range) = (Bytes::copy_from_slice(family), wire_range(range));
        self.wire.family_time_ranges.push(hbase::FamilyTimeRange { family, range });
        self
    }

    /// An empty key, here and in the other three bounds, is the edge of the table.
    pub fn start_at(self, row: impl AsRef<[u8]>) -> Self {
        self.starting(row.as_ref(), true)
    }

    pub fn start_after(self, row: impl AsRef<[u8]>) -> Self {
        self.starting(row.as_ref(), false)
    }

    pub fn stop_before(self, row: impl AsRef<[u8]>) -> Self {
        self.stopping(row.as_ref(), false)
    }

    /// Includes this row.
    pub fn stop_at(self, row: impl AsRef<[u8]>) -> Self {
        self.stopping(row.as_ref(), true)
    }

    /// Of the rows between the start and the stop, reads only those whose keys begin with `prefix`.
    pub fn prefix(self, prefix: impl AsRef<[u8]>) -> Self {
        Self { prefix: Bytes::copy_from_slice(prefix.as_ref()), ..self }
    }

    /// Goes from greater keys to lesser, so the start is the greater bound. The cells of a row keep their order.
    pub fn reversed(mut self) -> Self {
        self.wire.reversed = Some(true);
        self
    }

    selecting_cells!();

    /// Also reads the markers of deletes, and the cells that they hide until a compaction drops both. A raw scan may
    /// name families, but no columns.
    pub fn raw(mut self) -> Self {
        self.wire.attributes =
            vec![NamedBytes { name: RAW_ATTRIBUTE.into(), value: Some(Bytes::from_static(b"\xFF")) }];
        self
    }

    /// Ends the scan after so many rows.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Gives a row in parts of up to so many cells, so that no row has to fit in memory.
    pub fn batch(self, cells: u32) -> Self {
        Self { batch: Some(cells.max(1)), ..self }
    }

    /// Lets the scanner give [tokens](crate::ResultScanner::token). Its snapshot then outlives it by the servers'
    /// grace period, unless it is [closed](crate::ResultScanner::close).
    pub fn resumable(self) -> Self {
        Self { is_resumable: true, ..self }
    }

    /// Fetches up to so many rows a call. By default only [`Self::reply_bytes`] bounds a call.
    pub fn caching(mut self, rows: u32) -> Self {
        self.wire.caching = Some(rows.clamp(1, UNLIMITED));
        self
    }

    /// Fetches about so many bytes a call; the default is 2 MiB. A larger row comes in parts, and is joined here.
    pub fn reply_bytes(mut self, bytes: u64) -> Self {
        self.wire.max_result_size = Some(bytes.clamp(1, i64::MAX as u64));
        self
    }

    fn starting(mut self, row: &[u8], included: bool) -> Self {
        (self.wire.start_row, self.wire.include_start_row) = (Some(Bytes::copy_from_slice(row)), Some(included));
        self
    }

    fn stopping(mut self, row: &[u8], included: bool) -> Self {
        (self.wire.stop_row, self.wire.include_stop_row) = (Some(Bytes::copy_from_slice(row)), Some(included));
        self
    }
}
