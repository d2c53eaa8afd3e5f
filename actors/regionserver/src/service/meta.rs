//! Reads of `hbase:meta`, from one version of the server's copy of the catalog.

use std::net::SocketAddr;
use std::ops::Bound;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_table_model::{Catalog, Cell, Schema, meta_schema};

use super::Server;
use super::query::Selection;
use crate::clock::Sequence;
use crate::hfile::StoredCell;
use crate::store::{FamilyQuery, MatchCode, Query, ReadStep, RowCounts, RowRange, ScanMatcher, framed_cells};

static SCHEMA: LazyLock<Schema> = LazyLock::new(meta_schema);

pub struct MetaRows {
    catalog: Arc<Catalog>,
    families: Vec<FamilyQuery>,
    matcher: ScanMatcher,
    /// The rows that are still to be read.
    low: Bound<Bytes>,
    high: Bound<Bytes>,
    reversed: bool,
    batch: u32,
    arrived_on: SocketAddr,
    /// The cells of the current row that have not been given yet.
    held: Vec<u8>,
    pub counts: RowCounts,
}

impl Server {
    pub(super) fn meta_rows(
        &self,
        selection: &Selection<'_>,
        (low, high): (Bound<Bytes>, Bound<Bytes>),
        arrived_on: SocketAddr,
    ) -> Result<MetaRows, RemoteError> {
        let Query { route, families, filter, batch, .. } = selection.query(self, &SCHEMA, RowRange::default())?;
        let (catalog, reversed, held, counts) =
            (self.catalog.clone(), route.reversed, Vec::new(), RowCounts::default());
        let matcher = ScanMatcher::new(filter, 0, reversed, false);
        Ok(MetaRows { catalog, families, matcher, low, high, reversed, batch, arrived_on, held, counts })
    }
}

impl MetaRows {
    pub fn is_filter_done(&self) -> bool {
        self.held.is_empty() && self.matcher.is_done()
    }

    /// Appends the next row that has cells to return, or its next batch of them, to `block`.
    pub fn next(&mut self, block: &mut Vec<u8>) -> Result<ReadStep, RemoteError> {
        while self.held.is_empty() {
            let Some(cells) = self.next_row().filter(|_| !self.matcher.is_done()) else { return Ok(ReadStep::End) };
            self.sift(&cells)?;
        }
        let batch = framed_cells(&self.held).take(self.batch as usize);
        let (cells, bytes) = batch.fold((0, 0), |(cells, bytes), (_, cell)| (cells + 1, bytes + cell.len()));
        block.extend(self.held.drain(..bytes));
        Ok(if self.held.is_empty() { ReadStep::Row(cells) } else { ReadStep::Part(cells) })
    }

    fn next_row(&mut self) -> Option<Vec<Cell>> {
        let [low, high] = [&self.low, &self.high].map(|bound| bound.as_ref().map(|key| &key[..]));
        let row = {
            let mut rows = self.catalog.meta_rows(low, high);
            if self.reversed { rows.next_back()? } else { rows.next()? }
        };
        let passed = if self.reversed { &mut self.high } else { &mut self.low };
        *passed = Bound::Excluded(row.key().clone());
        Some(row.cells(self.arrived_on))
    }

    /// Hints are not followed: they are in byte order, and the rows of meta are not.
    fn sift(&mut self, cells: &[Cell]) -> Result<(), RemoteError> {
        for family in &self.families {
            self.matcher.start_family();
            for cell in cells.iter().filter(|cell| cell.key().family == family.name) {
                let stored = StoredCell { key: cell.key(), encoded: cell.encoded(), tags: &[], sequence: Sequence(0) };
                if let MatchCode::LeaveRow = self.matcher.offer(stored, family, &mut self.held)? {
                    break;
                }
            }
        }
        let gathered = framed_cells(&self.held).count() as u32;
        if self.matcher.judge_row(&mut self.held, 0, gathered).is_none() {
            self.held.clear();
        }
        self.matcher.end_row();
        self.counts.scanned += 1;
        self.counts.filtered += u64::from(self.held.is_empty());
        Ok(())
    }
}
