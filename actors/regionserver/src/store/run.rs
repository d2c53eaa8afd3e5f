//! Cells that lie side by side in the buffer of one write, in their order, and are of one row and family.
//!
//! A memstore orders these instead of single cells, so a new row costs it one entry and one search.

use std::cmp::Ordering;

use bytes::Bytes;
use howdah_table_model::{CellError, CellRef, Key, MAX_FAMILY_BYTES, MAX_ROW_BYTES, encode_cell, take_tagged_cell};

use crate::clock::Sequence;
use crate::hfile::{CellBounds, RowPrefix};

/// A seek walks through a run cell by cell.
const MAX_CELLS: usize = 32;
const CELL_LENGTH_BYTES: usize = 4;

/// Runs compare by their last cells, and the newer write comes first among equal keys.
#[derive(Clone)]
pub struct Run {
    pub row_prefix: RowPrefix,
    /// A checked cell block.
    pub cells: Bytes,
    last_offset: usize,
    sequence: Sequence,
}

impl Run {
    /// Takes the longest run off the front of a cell block that is not empty.
    pub fn take(block: &mut Bytes, sequence: Sequence) -> Result<Self, CellError> {
        let mut rest = &block[..];
        let (mut last, mut last_offset) = (take_tagged_cell(&mut rest)?.0.key, 0);
        for _ in 1..MAX_CELLS {
            let mut after = rest;
            let Ok((CellRef { key, .. }, _)) = take_tagged_cell(&mut after) else { break };
            if key.row != last.row || key.family != last.family || key <= last {
                break;
            }
            (last, last_offset, rest) = (key, block.len() - rest.len(), after);
        }
        let (row_prefix, length) = (RowPrefix::of(last.row), block.len() - rest.len());
        Ok(Self { row_prefix, cells: block.split_to(length), last_offset, sequence })
    }

    /// Sorts before every run that has a cell at or after `key`, and after all others.
    pub fn before(key: Key<'_>) -> Self {
        // No stored part is longer, so the rest of a longer one cannot matter, and it would not fit a key.
        let row = key.row.get(..=MAX_ROW_BYTES).unwrap_or(key.row);
        let family = key.family.get(..=MAX_FAMILY_BYTES).unwrap_or(key.family);
        let cell = CellRef { key: Key { row, family, ..key }, value: &[] };
        let mut bytes = Vec::with_capacity(CELL_LENGTH_BYTES + cell.encoded_len());
        encode_cell(cell, &mut bytes);
        Self { row_prefix: RowPrefix::of(row), cells: bytes.into(), last_offset: 0, sequence: Sequence(u64::MAX) }
    }

    #[inline]
    pub fn last_key(&self) -> Key<'_> {
        self.cell_at(self.last_offset).0.key
    }

    /// Of the cell at `offset`, and the offset of the next.
    #[inline]
    pub fn bounds_at(&self, offset: usize) -> (CellBounds, usize) {
        let (cell, tags, next) = self.cell_at(offset);
        (CellBounds::of(cell, tags, self.sequence, offset + CELL_LENGTH_BYTES), next)
    }

    /// The offset of the first cell that fails the test, or else the end.
    pub fn offset_past(&self, passes: impl Fn(Key<'_>) -> bool) -> usize {
        self.offsets().find(|offset| !passes(self.cell_at(*offset).0.key)).unwrap_or(self.cells.len())
    }

    /// Whether all of its cells come before all of the other's.
    pub fn precedes(&self, other: &Self) -> bool {
        (self.row_prefix.cmp(&other.row_prefix)).then_with(|| self.compare(self.last_offset, other, 0)).is_lt()
    }

    pub fn first_cell(&self) -> Self {
        self.part(0, 0)
    }

    pub fn single_cells(&self) -> impl Iterator<Item = Self> {
        self.offsets().map(|offset| self.part(offset, offset))
    }

    /// The cells before a run of one cell, and those after it. One that is equal to it is in neither.
    pub fn around(&self, cell: &Self) -> [Option<Self>; 2] {
        let order = |offset: &usize| self.compare(*offset, cell, 0);
        let last_before = self.offsets().take_while(|offset| order(offset).is_lt()).last();
        let first_after = self.offsets().skip_while(|it| Some(*it) <= last_before).find(|it| order(it).is_gt());
        [last_before.map(|last| self.part(0, last)), first_after.map(|first| self.part(first, self.last_offset))]
    }

    fn part(&self, first_offset: usize, last_offset: usize) -> Self {
        let cells = self.cells.slice(first_offset..self.cell_at(last_offset).2);
        Self { cells, last_offset: last_offset - first_offset, ..*self }
    }

    fn offsets(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(0), |offset| (*offset < self.last_offset).then(|| self.cell_at(*offset).2))
    }

    #[inline]
    fn compare(&self, offset: usize, other: &Self, other_offset: usize) -> Ordering {
        (self.cell_at(offset).0.key.cmp(&other.cell_at(other_offset).0.key)).then(other.sequence.cmp(&self.sequence))
    }

    /// With its tags, and the offset of the next.
    #[inline]
    fn cell_at(&self, offset: usize) -> (CellRef<'_>, &[u8], usize) {
        let mut rest = &self.cells[offset..];
        let (cell, tags) = take_tagged_cell(&mut rest).expect("a run is checked when it is made");
        (cell, tags, self.cells.len() - rest.len())
    }
}

impl Ord for Run {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.row_prefix.cmp(&other.row_prefix).then_with(|| self.compare(self.last_offset, other, other.last_offset))
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}
