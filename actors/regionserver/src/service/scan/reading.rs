//! A scanner's read of its region, which can be let go and begun again at a place.
//!
//! A read point fixes the rows, so the scan and a place are all that must be remembered. A filter that carries
//! something from row to row gets it back by seeing the rows before that place once more.

use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::Scan;
use howdah_table_model::Schema;
use howdah_table_model::filter::{Memory, memory};
use prost::Message;

use crate::clock::Sequence;
use crate::service::Server;
use crate::service::query::Selection;
use crate::store::{Pace, Query, ReadError, ReadStep, RowRange, Rows, Stores, framed_cells};

/// A point between two cells of a scan.
#[derive(Clone)]
pub struct ScanPosition {
    /// The rows that have cells after it.
    rest: RowRange,
    /// How many cells the first of those has before it.
    pub cells: u32,
    reversed: bool,
}

/// What a read is made from. It shares no memory with the request.
pub struct ScanSpec {
    scan: Vec<u8>,
    schema: Arc<Schema>,
    /// The rows that the filter is to see.
    origin: RowRange,
    read_point: Sequence,
    time: Option<i64>,
}

pub struct Reading {
    pub rows: Rows,
    /// Where its first cell is, until it has come that far.
    start: Option<ScanPosition>,
}

impl ScanPosition {
    pub fn start_of(query: &Query) -> Self {
        let rest = query.returned.as_ref().unwrap_or(&query.route.range);
        Self { rest: detached(rest), cells: 0, reversed: query.route.reversed }
    }

    pub fn is_before_end_of(&self, row: &[u8]) -> bool {
        self.rest.contains(row)
    }

    /// Counts the cells of a row that comes in parts.
    #[inline]
    pub fn count(&mut self, step: ReadStep) {
        match step {
            ReadStep::Part(cells) => self.cells += cells,
            ReadStep::Row(_) | ReadStep::End => self.cells = 0,
            ReadStep::Late => {}
        }
    }

    /// Moves on to `row`, where a read stands after `step`. It never moves back, though the read may be catching up.
    pub fn move_to(&mut self, row: &[u8], step: ReadStep) {
        if !row.is_empty() && self.rest.contains(row) {
            let is_finished = matches!(step, ReadStep::Row(_) | ReadStep::End);
            let edge = if is_finished == self.reversed { Bytes::copy_from_slice(row) } else { RowRange::after(row) };
            if self.reversed { self.rest.stop = Some(edge) } else { self.rest.start = edge }
        }
    }

    /// The rows that have cells before it, or `None` if that is all.
    fn passed(&self) -> Option<RowRange> {
        if self.reversed {
            let stop = self.rest.stop.as_ref()?;
            // Within a row, the stop is that row and a zero.
            Some(RowRange { start: stop.slice(..stop.len() - usize::from(self.cells > 0)), stop: None })
        } else {
            let stop = if self.cells > 0 { RowRange::after(&self.rest.start) } else { self.rest.start.clone() };
            Some(RowRange { start: Bytes::new(), stop: Some(stop) })
        }
    }

    pub fn memory(&self) -> usize {
        key_bytes(&self.rest)
    }
}

impl ScanSpec {
    pub fn new(scan: &Scan, schema: &Arc<Schema>, query: &Query, read_point: Sequence) -> Self {
        Self {
            scan: scan.encode_to_vec(),
            schema: schema.clone(),
            origin: detached(&query.route.range),
            read_point,
            time: query.time,
        }
    }

    /// A read from `start` on. With `end` it goes through the last row that has cells before that.
    pub fn read(
        &self,
        server: &Server,
        start: &ScanPosition,
        end: Option<&ScanPosition>,
    ) -> Result<Reading, RemoteError> {
        let scan = Scan::decode(&self.scan[..]).expect("it was encoded here");
        let remembers_rows = scan.filter.as_ref().is_some_and(|filter| memory(filter) == Memory::Scan);
        let range = if remembers_rows { &self.origin } else { &start.rest };
        let range = range.clone().within(&end.and_then(ScanPosition::passed).unwrap_or_default());
        let query = Selection::of_scan(&scan).query(server, &self.schema, range)?;
        let query = Query { max_row_bytes: server.incarnation.shared.tuning.max_row_bytes, time: self.time, ..query };
        Ok(Reading { rows: Rows::new(query, self.read_point), start: Some(start.clone()) })
    }

    pub fn memory(&self) -> usize {
        self.scan.len() + key_bytes(&self.origin)
    }
}

impl Reading {
    pub fn new(rows: Rows) -> Self {
        Self { rows, start: None }
    }

    /// As [`Rows::next`], without the cells before its start.
    #[inline]
    pub async fn next(
        &mut self,
        stores: &Arc<Stores>,
        block: &mut Vec<u8>,
        pace: Pace<'_>,
    ) -> Result<ReadStep, ReadError> {
        loop {
            let offset = block.len();
            let step = self.rows.next(stores, block, pace).await?;
            let (Some(start), ReadStep::Row(cells) | ReadStep::Part(cells)) = (&mut self.start, step) else {
                return Ok(step);
            };
            let is_reached = start.rest.contains(self.rows.position());
            if is_reached && cells > start.cells {
                let given = std::mem::take(&mut start.cells);
                block.drain(offset..offset + bytes_of_first(given, &block[offset..]));
                self.start = None;
                return Ok(if step == ReadStep::Row(cells) {
                    ReadStep::Row(cells - given)
                } else {
                    ReadStep::Part(cells - given)
                });
            }
            block.truncate(offset);
            if is_reached {
                start.cells = if step == ReadStep::Row(cells) { 0 } else { start.cells - cells };
            }
        }
    }
}

pub fn bytes_of_first(cells: u32, block: &[u8]) -> usize {
    framed_cells(block).take(cells as usize).map(|(_, cell)| cell.len()).sum()
}

/// A copy, because the rows of a request share the buffer of all of it.
pub fn detached(range: &RowRange) -> RowRange {
    RowRange { start: Bytes::copy_from_slice(&range.start), stop: range.stop.as_deref().map(Bytes::copy_from_slice) }
}

pub fn key_bytes(range: &RowRange) -> usize {
    range.start.len() + range.stop.as_ref().map_or(0, Bytes::len)
}
