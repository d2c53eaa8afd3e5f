//! How far a scan has come, and what that makes of the cells that a server sends. No I/O.
//!
//! A new scanner may begin early, to rebuild its filter's state or to finish a row. What it repeats is dropped here,
//! by comparing with the last cell that was given.

use std::cmp::Ordering;

use bytes::Bytes;
use howdah_protocol::hbase;
use howdah_table_model::TableName;
use howdah_table_model::filter::{self, Memory};

use super::range::{Range, bound};
use crate::{Cell, Row, Scan};

/// What stays the same throughout a scan.
pub struct Plan {
    pub wire: hbase::Scan,
    /// The most cells in one item.
    pub batch: Option<u32>,
    pub memory: Memory,
}

impl Plan {
    pub fn new(wire: hbase::Scan, batch: Option<u32>) -> Self {
        Self { memory: wire.filter.as_ref().map_or(Memory::Row, filter::memory), wire, batch }
    }
}

#[derive(Clone, Debug)]
pub struct Progress {
    /// It starts where the scan entered its present region.
    pub range: Range,
    /// The last cell that was given.
    pub last: Option<Cell>,
    /// Whether the row of `last` has more.
    pub is_mid_row: bool,
    /// How many more rows may be begun.
    pub rows_left: Option<u64>,
}

/// A server counts a page from wherever its scanner began, so the client counts instead.
pub fn prepare(table: &TableName, Scan { mut wire, prefix, limit, batch, .. }: Scan) -> (Plan, Progress) {
    let page_size;
    (wire.filter, page_size) = wire.filter.map(filter::take_page_size).unwrap_or_default();
    let mut range = Range::of(table, &wire);
    range.keep_prefix(&prefix);
    let rows_left = limit.into_iter().chain(page_size).min();
    (Plan::new(wire, batch), Progress { range, last: None, is_mid_row: false, rows_left })
}

impl Progress {
    pub fn is_over(&self) -> bool {
        (self.rows_left == Some(0) && !self.is_mid_row) || self.range.is_empty()
    }

    /// Takes note that `row` has been given.
    pub fn pass(&mut self, row: &Row) {
        if !self.is_mid_row || self.last.as_ref().is_none_or(|last| last.row() != row.key()) {
            self.rows_left = self.rows_left.map(|left| left.saturating_sub(1));
        }
        (self.last, self.is_mid_row) = (row.cells.last().cloned(), row.goes_on);
    }

    /// The range for a new scanner whose filter has such a memory.
    pub fn to_reopen(&self, memory: Memory) -> Range {
        let mut range = self.range.clone();
        if let Some(last) = self.last.as_ref().filter(|_| memory != Memory::Scan) {
            // A filter may have given up after the last cell that it passed, and has to do so again.
            range.advance_to(bound(Bytes::copy_from_slice(last.row()), self.is_mid_row || memory == Memory::Done));
        }
        range
    }

    /// The whole rows that a scanner has still to send, where that is known.
    pub fn limit_of_rows(&self, memory: Memory) -> Option<u32> {
        let rows = self.rows_left.filter(|_| memory == Memory::Row)?.saturating_add(self.is_mid_row.into());
        i32::try_from(rows).ok().map(|rows| rows as u32)
    }

    fn has_given(&self, cell: &Cell) -> bool {
        self.last.as_ref().is_some_and(|last| match self.range.compare(cell.row(), last.row()) {
            Ordering::Less => true,
            Ordering::Equal => !self.is_mid_row || cell.0.key() <= last.0.key(),
            Ordering::Greater => false,
        })
    }
}

/// Makes the items of a scan from the parts of rows that come.
pub struct Assembler {
    pub progress: Progress,
    batch: usize,
    /// Cells of a row whose end has not been seen.
    pending: Vec<Cell>,
    items: Vec<Row>,
}

impl Assembler {
    pub fn new(progress: Progress, batch: Option<u32>) -> Self {
        let batch = batch.map_or(usize::MAX, |cells| cells.max(1) as usize);
        Self { progress, batch, pending: Vec::new(), items: Vec::new() }
    }

    /// Says whether the part had anything new.
    pub fn add(&mut self, mut part: Vec<Cell>, may_go_on: bool) -> bool {
        if self.pending.first().zip(part.first()).is_some_and(|(pending, new)| pending.row() != new.row()) {
            self.end_row();
        }
        part.drain(..part.iter().take_while(|cell| self.progress.has_given(cell)).count());
        let is_new = !part.is_empty();
        match self.pending.is_empty() {
            true => self.pending = part,
            false => self.pending.extend(part),
        }
        // One cell at least is held back, so that each item knows whether its row goes on.
        if self.pending.len() > self.batch {
            let mut cells = std::mem::take(&mut self.pending).into_iter();
            while cells.len() > self.batch {
                self.give(Row { cells: cells.by_ref().take(self.batch).collect(), goes_on: true });
            }
            self.pending = cells.collect();
        }
        if !may_go_on {
            self.end_row();
        }
        is_new
    }

    pub fn end_row(&mut self) {
        if !self.pending.is_empty() {
            let cells = std::mem::take(&mut self.pending);
            self.give(Row { cells, goes_on: false });
        }
    }

    /// The scanner is lost, and the next one will send these cells again.
    pub fn forget_pending(&mut self) {
        self.pending.clear();
    }

    pub fn take_items(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.items)
    }

    fn give(&mut self, row: Row) {
        if !self.progress.is_over() {
            self.progress.pass(&row);
            self.items.push(row);
        }
    }
}
