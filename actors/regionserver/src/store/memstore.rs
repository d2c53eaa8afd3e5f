//! The cells of one family that are in no file yet.
//!
//! A cell stays in the buffer of the write that brought it; the memstore only orders references to it. The lock is held
//! for one insert, or for copying out one small piece, so neither side waits long for the other.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;

use bytes::Bytes;
use howdah_table_model::{Cell, CellRef, Key};
use parking_lot::RwLock;

use crate::clock::Sequence;
use crate::hfile::{HFileWriter, StoredCell, put_stored_cell};

const PIECE_BYTES: usize = 32 << 10;
const FILE_PIECE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Memstore(RwLock<BTreeSet<Entry>>);

#[derive(Clone)]
struct Entry {
    /// The start of the row, padded with zeros. It settles most comparisons without a visit to the cell.
    row_prefix: [u64; 2],
    cell: Cell,
    sequence: Sequence,
}

/// Where a walk over a memstore goes on.
pub struct Place(Bound<Entry>);

impl Memstore {
    /// The memory that a write takes: its buffer, and an entry a cell in tree nodes that may be half empty.
    pub fn cost(cells: usize, buffer_bytes: usize) -> usize {
        buffer_bytes + cells * 2 * size_of::<Entry>()
    }

    /// Of two cells with one key and sequence id, the later stays.
    pub fn insert(&self, cell: Cell, sequence: Sequence) {
        let entry = Entry::new(cell, sequence);
        self.0.write().replace(entry);
    }

    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    /// The next few cells from `place` and before the row `stop`, laid out as the payload of a data block.
    pub fn piece(&self, place: &mut Place, stop: Option<&[u8]>) -> Option<Bytes> {
        let entries = self.0.read();
        let mut piece = Vec::new();
        let mut last = None;
        for entry in entries.range((place.0.as_ref(), Bound::Unbounded)) {
            if piece.len() >= PIECE_BYTES || stop.is_some_and(|stop| entry.cell.key().row >= stop) {
                break;
            }
            put_stored_cell(entry.cell.encoded(), entry.sequence, &mut piece);
            last = Some(entry);
        }
        *place = Place(Bound::Excluded(last?.clone()));
        Some(piece.into())
    }

    /// The bytes of a store file with all these cells, made as they are asked for. There must be a cell.
    pub fn to_hfile(&self, block_bytes: usize, flushed_through: Sequence) -> impl Iterator<Item = Bytes> {
        let mut writer = Some(HFileWriter::new(block_bytes));
        let mut place = Place::START;
        std::iter::from_fn(move || {
            let open = writer.as_mut()?;
            for entry in self.0.read().range((place.0.as_ref(), Bound::Unbounded)) {
                open.append(StoredCell {
                    key: entry.cell.key(),
                    encoded: entry.cell.encoded(),
                    sequence: entry.sequence,
                });
                if let Some(bytes) = open.take(FILE_PIECE_BYTES) {
                    place = Place(Bound::Excluded(entry.clone()));
                    return Some(bytes);
                }
            }
            writer.take().map(|writer| writer.finish(flushed_through))
        })
    }
}

impl Place {
    pub const START: Self = Self(Bound::Unbounded);

    pub fn at(key: Key<'_>) -> Self {
        // A key to seek to can be a byte longer than any that `Cell::new` lets a client store.
        let mut bytes = Vec::new();
        CellRef { key, value: &[] }.encode(&mut bytes);
        let cell = Cell::decode(bytes.into()).expect("the lengths of a key to seek to fit their fields");
        Self(Bound::Included(Entry::new(cell, Sequence(u64::MAX))))
    }
}

impl Entry {
    fn new(cell: Cell, sequence: Sequence) -> Self {
        let mut padded = [0; 16];
        padded.iter_mut().zip(cell.key().row).for_each(|(slot, byte)| *slot = *byte);
        let prefix = u128::from_be_bytes(padded);
        Self { row_prefix: [(prefix >> 64) as u64, prefix as u64], cell, sequence }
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
