//! The cells of one family that are in no file yet.
//!
//! A cell stays in the buffer of the write that brought it; the memstore only orders references to it. The lock is held
//! for inserting or taking a few references, so neither side waits long for the other.

use std::cmp::Ordering;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use howdah_table_model::{Cell, CellRef, Key, MAX_FAMILY_BYTES, MAX_ROW_BYTES};
use parking_lot::RwLock;

use super::leaves::Leaves;
use crate::clock::Sequence;
use crate::hfile::{CellBounds, RowPrefix, StoredCell};

/// A cursor takes few cells after a seek, which may be all that a get needs, and more each time that it runs out.
const BATCH_CELLS: (usize, usize) = (4, 256);
const BATCH_BYTES: usize = 64 << 10;
const CELLS_AN_INSERT: usize = 32;
/// The count of references to a buffer, and the allocator's heads of both.
const BUFFER_OVERHEAD_BYTES: usize = 64;

#[derive(Default)]
pub struct Memstore(RwLock<Leaves<Entry>>);

#[derive(Clone)]
struct Entry {
    row_prefix: RowPrefix,
    cell: Cell,
    sequence: Sequence,
}

impl Memstore {
    /// The memory that a write takes: its buffer, and an entry a cell in leaves that may be half empty.
    pub fn cost(cells: usize, buffer_bytes: usize) -> usize {
        BUFFER_OVERHEAD_BYTES + buffer_bytes + cells * 2 * size_of::<Entry>()
    }

    /// Of two cells with one key and sequence id, the later stays.
    pub fn insert(&self, cells: impl IntoIterator<Item = Cell>, sequence: Sequence) {
        let (mut cells, mut entries) = (cells.into_iter().peekable(), Vec::new());
        while cells.peek().is_some() {
            entries.extend(cells.by_ref().take(CELLS_AN_INSERT).map(|cell| Entry::new(cell, sequence)));
            self.0.write().insert_all(&mut entries);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }
}

/// A place among the cells of a memstore. It may miss those that come after it was made.
pub struct MemstoreCursor {
    /// Weak, so that an idle scanner does not keep a flushed memstore alive.
    memstore: Weak<Memstore>,
    batch: Vec<Entry>,
    /// Whether no cell before the stop row follows the batch.
    is_last_batch: bool,
    position: usize,
    /// Of the cell at `position`, if the batch has one there.
    bounds: Option<CellBounds>,
}

impl MemstoreCursor {
    /// The caller keeps `memstore` alive while it moves the cursor.
    pub fn new(memstore: &Arc<Memstore>) -> Self {
        Self { memstore: Arc::downgrade(memstore), batch: Vec::new(), is_last_batch: false, position: 0, bounds: None }
    }

    /// The cell that the last move found.
    #[inline]
    pub fn cell(&self) -> Option<StoredCell<'_>> {
        Some(self.bounds.as_ref()?.cell(self.batch[self.position].cell.encoded()))
    }

    #[inline]
    pub fn row_prefix(&self) -> Option<RowPrefix> {
        self.bounds.as_ref().map(|bounds| bounds.row_prefix)
    }

    /// Moves to the next cell, if that is at hand.
    #[inline]
    pub fn step(&mut self) -> bool {
        self.position + 1 < self.batch.len() && self.stand_at(self.position + 1)
    }

    /// Moves to the next cell after [`Self::step`] found none.
    pub fn refill(&mut self, stop: Option<&[u8]>) {
        let cells = (2 * self.batch.len()).min(BATCH_CELLS.1);
        match self.batch.pop().filter(|_| !self.is_last_batch) {
            Some(last) => self.fill(&last, cells, stop),
            None => self.bounds = None,
        }
    }

    /// Moves to the first cell at or after `key`, which must be after the cell that the cursor stands on, if any.
    pub fn seek(&mut self, key: Key<'_>, stop: Option<&[u8]>) {
        if self.bounds.is_some() {
            let rank = self.batch.partition_point(|entry| entry.cell.key() < key);
            if self.stand_at(rank) || self.is_last_batch {
                return;
            }
        }
        self.fill(&Entry::before(key), BATCH_CELLS.0, stop);
    }

    /// The last row before `limit`. The cursor then stands nowhere.
    pub fn row_before(&mut self, limit: Option<&[u8]>) -> Option<Bytes> {
        self.bounds = None;
        let limit = limit.map(|row| Entry::before(Key::first_on_row(row)));
        let memstore = self.memstore();
        let entries = memstore.0.read();
        entries.last_before(limit.as_ref()).map(|entry| Bytes::copy_from_slice(entry.cell.key().row))
    }

    fn fill(&mut self, after: &Entry, cells: usize, stop: Option<&[u8]>) {
        self.batch.clear();
        self.is_last_batch = true;
        let (memstore, mut bytes) = (self.memstore(), 0);
        let stop = stop.map(|row| (RowPrefix::of(row), row));
        for entry in memstore.0.read().after(after) {
            if stop.is_some_and(|(prefix, row)| {
                entry.row_prefix.cmp(&prefix).then_with(|| entry.cell.key().row.cmp(row)).is_ge()
            }) {
                break;
            }
            if self.batch.len() == cells || bytes >= BATCH_BYTES {
                self.is_last_batch = false;
                break;
            }
            bytes += entry.cell.encoded().len();
            self.batch.push(entry.clone());
        }
        self.stand_at(0);
    }

    #[inline]
    fn stand_at(&mut self, position: usize) -> bool {
        self.position = position;
        self.bounds = self.batch.get(position).map(|it| CellBounds::of(it.cell.view(), it.cell.tags(), it.sequence, 0));
        self.bounds.is_some()
    }

    fn memstore(&self) -> Arc<Memstore> {
        self.memstore.upgrade().expect("a reader holds the stores that it reads")
    }
}

impl Entry {
    /// Sorts before every entry with `key`, and after all with earlier keys.
    fn before(key: Key<'_>) -> Self {
        // No stored part is longer, so the rest of a longer one cannot matter, and it would not fit a key.
        let row = key.row.get(..=MAX_ROW_BYTES).unwrap_or(key.row);
        let family = key.family.get(..=MAX_FAMILY_BYTES).unwrap_or(key.family);
        let cell = CellRef { key: Key { row, family, ..key }, value: &[] };
        let mut bytes = Vec::with_capacity(cell.encoded_len());
        cell.encode(&mut bytes);
        Self::new(Cell::decode(bytes.into()).expect("the lengths fit their fields"), Sequence(u64::MAX))
    }

    fn new(cell: Cell, sequence: Sequence) -> Self {
        Self { row_prefix: RowPrefix::of(cell.key().row), cell, sequence }
    }
}

impl Ord for Entry {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.row_prefix.cmp(&other.row_prefix))
            .then_with(|| self.cell.key().cmp(&other.cell.key()))
            .then_with(|| other.sequence.cmp(&self.sequence))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}
