//! Gathers records into the batches that are written one after another.

use std::collections::HashSet;

use howdah::table::Put;

use super::LineError;
use super::record::{Column, NewCell, Record};

const BATCH_BYTES: usize = 4 << 20;
const BATCH_LINES: usize = 10_000;
/// What a cell takes on the wire beside its parts.
const CELL_OVERHEAD_BYTES: usize = 24;

#[derive(Default)]
pub struct Batch {
    pub puts: Vec<Put>,
    /// One for each put.
    pub sources: Vec<Source>,
    /// Of the lines that were left out.
    pub flaws: Vec<LineError>,
    /// Lines that have a key and no value, so that there is nothing to store.
    pub empty_rows: u64,
    pub last_line: u64,
}

pub struct Source {
    pub first_line: u64,
    pub lines: u64,
    pub cells: u64,
}

#[derive(Default)]
pub struct Batcher {
    batch: Batch,
    rows: HashSet<Vec<u8>>,
    last_row: Vec<u8>,
    /// Those of the last put.
    versions: HashSet<(Column, Option<i64>)>,
    lines: usize,
    bytes: usize,
}

impl Batcher {
    /// A batch has one put a row, since its puts may run in any order and a later line has to win.
    pub fn has_room_for(&self, record: Option<&Record>) -> bool {
        let is_repeat = record.is_some_and(|record| record.row != self.last_row && self.rows.contains(&record.row));
        let overwrites = record.is_some_and(|record| self.goes_on(record) && self.may_overwrite(record));
        self.bytes < BATCH_BYTES && self.lines < BATCH_LINES && !is_repeat && !overwrites
    }

    pub fn add(&mut self, record: Record) {
        self.lines += 1;
        self.batch.last_line = record.line;
        if record.cells.is_empty() {
            self.batch.empty_rows += 1;
            return;
        }
        if !self.goes_on(&record) {
            self.batch.puts.push(Put::new(&record.row));
            self.batch.sources.push(Source { first_line: record.line, lines: 0, cells: 0 });
            self.rows.insert(record.row.clone());
            self.versions.clear();
        }
        let (Some(mut put), Some(source)) = (self.batch.puts.pop(), self.batch.sources.last_mut()) else { return };
        source.lines += 1;
        for NewCell { column, timestamp, value } in record.cells {
            self.bytes += CELL_OVERHEAD_BYTES + record.row.len() + column.qualifier.len() + value.len();
            source.cells += 1;
            put = match timestamp {
                Some(timestamp) => put.version(&column.family, &column.qualifier, timestamp, value),
                None => put.column(&column.family, &column.qualifier, value),
            };
            self.versions.insert((column, timestamp));
        }
        self.batch.puts.push(put);
        self.last_row = record.row;
    }

    pub fn skip(&mut self, flaw: LineError) {
        self.lines += 1;
        self.batch.flaws.push(flaw);
    }

    pub fn take(&mut self) -> Batch {
        std::mem::take(self).batch
    }

    /// Whether the record belongs to the last put.
    fn goes_on(&self, record: &Record) -> bool {
        !self.batch.puts.is_empty() && record.row == self.last_row
    }

    fn may_overwrite(&self, record: &Record) -> bool {
        record.cells.iter().any(|cell| self.versions.contains(&(cell.column.clone(), cell.timestamp)))
    }
}
