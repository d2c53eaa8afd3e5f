//! The payload of a data block.
//!
//! ```text
//! cell = KeyValue, [u16 length of tags, tags], [sequence id as a Hadoop vlong]
//! ```

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use howdah_table_model::{CellRef, CellType, Key};

use super::block::Block;
use super::damaged;
use super::prefix_index::PrefixIndex;
use crate::clock::Sequence;

/// A cell's key follows its two lengths.
const KEY_OFFSET: usize = 4 + 4;
const ROW_OFFSET: usize = KEY_OFFSET + 2;

/// A cell as a store holds it.
#[derive(Clone, Copy, Debug)]
pub struct StoredCell<'a> {
    pub key: Key<'a>,
    /// The cell in the KeyValue layout, without its tags.
    pub encoded: &'a [u8],
    pub tags: &'a [u8],
    pub sequence: Sequence,
}

impl<'a> StoredCell<'a> {
    #[inline]
    pub fn value(&self) -> &'a [u8] {
        &self.encoded[KEY_OFFSET + self.key.encoded_len()..]
    }

    pub(super) fn encoded_key(&self) -> &'a [u8] {
        &self.encoded[KEY_OFFSET..][..self.key.encoded_len()]
    }

    /// Appends the cell with all the parts that a layout can have.
    pub(super) fn put(&self, block: &mut Vec<u8>) {
        block.put_slice(self.encoded);
        block.put_u16(self.tags.len() as u16);
        block.put_slice(self.tags);
        put_vlong(self.sequence.0, block);
    }
}

/// The start of a row, padded with zeros. If those of two rows differ, the rows are in their order, so it settles most
/// comparisons without a visit to the cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowPrefix(u64, u64);

impl RowPrefix {
    #[inline]
    pub fn of(row: &[u8]) -> Self {
        let padded = row.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| *row.get(at).unwrap_or(&0)));
        let prefix = u128::from_be_bytes(padded);
        Self((prefix >> 64) as u64, prefix as u64)
    }
}

/// Which of the optional parts the cells of a file have.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub tags: bool,
    pub sequences: bool,
}

/// Where the parts of one checked cell lie in its buffer, so that a merge compares it many times and parses it once.
#[derive(Clone, Copy, Debug)]
pub struct CellBounds {
    start: usize,
    row_end: usize,
    family_end: usize,
    qualifier_end: usize,
    value_end: usize,
    tags_start: usize,
    tags_end: usize,
    timestamp: i64,
    kind: CellType,
    pub sequence: Sequence,
    pub row_prefix: RowPrefix,
}

impl CellBounds {
    /// For a cell that starts at `start` of its buffer.
    #[inline]
    pub fn of(cell: CellRef<'_>, tags: &[u8], sequence: Sequence, start: usize) -> Self {
        let CellRef { key, .. } = cell;
        let row_end = start + ROW_OFFSET + key.row.len();
        let family_end = row_end + 1 + key.family.len();
        let value_end = start + KEY_OFFSET + key.encoded_len() + cell.value.len();
        let tags_start = if tags.is_empty() { value_end } else { value_end + 2 };
        Self {
            start,
            row_end,
            family_end,
            qualifier_end: family_end + key.qualifier.len(),
            value_end,
            tags_start,
            tags_end: tags_start + tags.len(),
            timestamp: key.timestamp,
            kind: key.kind,
            sequence,
            row_prefix: RowPrefix::of(key.row),
        }
    }

    /// Also gives where the next cell starts.
    #[inline(always)]
    fn parse(block: &[u8], start: usize, layout: Layout) -> io::Result<(Self, usize)> {
        let (cell, mut rest) = CellRef::decode(&block[start..]).map_err(damaged)?;
        let mut take_ends = || {
            let tag_bytes = if layout.tags { rest.try_get_u16().ok()? } else { 0 };
            let tags = rest.split_off(..usize::from(tag_bytes))?;
            Some((tags, if layout.sequences { take_vlong(&mut rest)? } else { 0 }))
        };
        let (tags, sequence) = take_ends().ok_or_else(|| damaged("a cell lacks its tags or its sequence id"))?;
        Ok((Self::of(cell, tags, Sequence(sequence), start), block.len() - rest.len()))
    }

    /// `buffer` is the one that these bounds are for.
    #[inline]
    pub fn cell<'a>(&self, buffer: &'a [u8]) -> StoredCell<'a> {
        let key = Key {
            row: self.row(buffer),
            family: &buffer[self.row_end + 1..self.family_end],
            qualifier: &buffer[self.family_end..self.qualifier_end],
            timestamp: self.timestamp,
            kind: self.kind,
        };
        let (encoded, tags) = (&buffer[self.start..self.value_end], &buffer[self.tags_start..self.tags_end]);
        StoredCell { key, encoded, tags, sequence: self.sequence }
    }

    #[inline]
    pub fn row<'a>(&self, buffer: &'a [u8]) -> &'a [u8] {
        &buffer[self.start + ROW_OFFSET..self.row_end]
    }
}

/// What is known of a block that has only puts without tags, and one version of each column. Nothing in it can hide
/// anything else in it, so a read may take its rows without a look at each cell.
#[derive(Clone, Copy)]
pub struct Plain {
    pub earliest: i64,
    pub latest: i64,
    pub newest: Sequence,
}

/// Some cells of a [`Plain`] block.
pub struct PlainRow<'a> {
    pub plain: Plain,
    block: &'a [u8],
    starts: &'a [u32],
    /// No less than they take in a cell block.
    pub bytes: usize,
}

impl PlainRow<'_> {
    pub fn cells(&self) -> u32 {
        self.starts.len() as u32
    }

    /// As a cell block has them.
    #[inline]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        out.reserve(self.bytes);
        for start in self.starts {
            let cell = &self.block[*start as usize..];
            let mut lengths = cell;
            let length = KEY_OFFSET as u32 + lengths.get_u32() + lengths.get_u32();
            out.extend_from_slice(&length.to_be_bytes());
            out.extend_from_slice(&cell[..length as usize]);
        }
    }
}

/// One cell or more, in order.
pub struct DataBlock {
    pub block: Arc<Block>,
    pub layout: Layout,
}

impl DataBlock {
    pub fn check(bytes: Bytes, layout: Layout) -> io::Result<Block> {
        let (mut starts, mut start) = (Vec::new(), 0);
        let (mut rows, mut row_keys) = (Vec::new(), Vec::new());
        let (mut plain, mut is_plain) = (Plain { earliest: i64::MAX, latest: i64::MIN, newest: Sequence(0) }, true);
        let mut last_qualifier = None;
        while starts.is_empty() || start < bytes.len() {
            let (cell, next) = CellBounds::parse(&bytes, start, layout)?;
            if row_keys.last() != Some(&cell.row(&bytes)) {
                rows.push(starts.len() as u32);
                row_keys.push(cell.row(&bytes));
                last_qualifier = None;
            }
            let qualifier = &bytes[cell.family_end..cell.qualifier_end];
            is_plain &= cell.kind == CellType::Put
                && cell.tags_start == cell.tags_end
                && last_qualifier.replace(qualifier) != Some(qualifier);
            plain = Plain {
                earliest: plain.earliest.min(cell.timestamp),
                latest: plain.latest.max(cell.timestamp),
                newest: plain.newest.max(cell.sequence),
            };
            starts.push(std::mem::replace(&mut start, next) as u32);
        }
        let (prefix_index, plain) = (PrefixIndex::of(&row_keys), is_plain.then_some(plain));
        Ok(Block { starts: starts.into(), rows: rows.into(), prefix_index, plain, bytes })
    }

    /// The cells from `position` to the end of their row, if the block is plain and the row ends in it.
    #[inline]
    pub fn plain_row(&self, position: usize) -> Option<PlainRow<'_>> {
        let Block { bytes, starts, plain, .. } = &*self.block;
        let (plain, end) = ((*plain)?, self.last_of_row(position) + 1);
        let stored_bytes = (starts.get(end)? - starts[position]) as usize;
        let starts = &starts[position..end];
        Some(PlainRow { plain, block: bytes, starts, bytes: stored_bytes + size_of_val(starts) })
    }

    #[inline]
    pub fn bounds(&self, position: usize) -> Option<CellBounds> {
        let start = *self.block.starts.get(position)? as usize;
        Some(CellBounds::parse(&self.block.bytes, start, self.layout).expect("a block is checked when it is read").0)
    }

    /// Brings it into the processor's cache. In one sweep many lines are on their way at once, and cell by cell only one.
    pub fn touch(&self) {
        std::hint::black_box(self.block.bytes.iter().step_by(64).fold(0, |all, byte| all ^ byte));
    }

    /// The number of cells before `key`.
    pub fn rank(&self, key: Key<'_>) -> usize {
        let rows = self.block.prefix_index.candidates(key.row);
        let (first, end) = (self.start_of_row(rows.start), self.start_of_row(rows.end));
        match &self.block.starts[first..end] {
            [start, rest @ ..] if self.key_at(*start) < key => {
                first + 1 + rest.partition_point(|start| self.key_at(*start) < key)
            }
            // Most seeks are to the start of a row.
            _ => first,
        }
    }

    /// The position of the last cell that the block has of the row at `position`.
    pub fn last_of_row(&self, position: usize) -> usize {
        self.start_of_row(self.block.rows.partition_point(|first| *first as usize <= position)) - 1
    }

    fn start_of_row(&self, row: usize) -> usize {
        self.block.rows.get(row).map_or(self.block.starts.len(), |first| *first as usize)
    }

    /// Whether both the last cell before `key` and the first from it on are in this block.
    pub fn surrounds(&self, key: Key<'_>) -> bool {
        matches!(*self.block.starts, [first, .., last] if key <= self.key_at(last) && self.key_at(first) < key)
    }

    pub fn row(&self, position: usize) -> Bytes {
        self.block.bytes.slice_ref(self.key_at(self.block.starts[position]).row)
    }

    #[inline]
    fn key_at(&self, start: u32) -> Key<'_> {
        CellRef::decode(&self.block.bytes[start as usize..]).expect("a block is checked when it is read").0.key
    }
}

/// A first byte of this less `n` says that `n` bytes of a positive number follow.
const VLONG_LENGTH_BASE: u8 = 0x90;

pub fn put_vlong(value: u64, out: &mut Vec<u8>) {
    if value < 0x80 {
        return out.put_u8(value as u8);
    }
    let length = 8 - value.leading_zeros() as u8 / 8;
    out.put_u8(VLONG_LENGTH_BASE - length);
    out.put_uint(value, length.into());
}

/// Nothing in a store file is negative, so a negative number is refused like a cut one.
#[inline]
pub fn take_vlong(bytes: &mut &[u8]) -> Option<u64> {
    match *bytes.split_off_first()? {
        small @ ..0x80 => Some(small.into()),
        first @ 0x88..VLONG_LENGTH_BASE => {
            let digits = bytes.split_off(..usize::from(VLONG_LENGTH_BASE - first))?;
            Some(digits.iter().fold(0, |value, digit| value << 8 | u64::from(*digit)))
        }
        _ => None,
    }
}
