//! The payload of a data block: cells, each followed by its sequence id as a Hadoop vlong.

use std::io;

use bytes::BufMut;
use howdah_table_model::{CellRef, CellType, Key};

use super::damaged;
use crate::clock::Sequence;

/// A cell as a store holds it.
#[derive(Clone, Copy, Debug)]
pub struct StoredCell<'a> {
    pub key: Key<'a>,
    /// The whole cell in its layout.
    pub encoded: &'a [u8],
    pub sequence: Sequence,
}

pub fn put_stored_cell(encoded: &[u8], sequence: Sequence, block: &mut Vec<u8>) {
    block.put_slice(encoded);
    put_vlong(sequence.0, block);
}

/// Where the parts of one checked cell lie in its block, so that a merge compares it many times and parses it once.
#[derive(Clone, Copy, Debug)]
pub struct CellBounds {
    start: usize,
    row_end: usize,
    family_end: usize,
    qualifier_end: usize,
    value_end: usize,
    timestamp: i64,
    kind: CellType,
    sequence: Sequence,
    /// Where the next cell starts.
    pub end: usize,
}

impl CellBounds {
    const ROW_OFFSET: usize = 4 + 4 + 2;

    /// The cell at `start`, unless the block ends there.
    #[inline]
    pub fn parse(block: &[u8], start: usize) -> io::Result<Option<Self>> {
        let Some(bytes @ [_, ..]) = block.get(start..) else { return Ok(None) };
        let (CellRef { key, .. }, after_value) = CellRef::decode(bytes).map_err(damaged)?;
        let mut rest = after_value;
        let sequence = Sequence(take_vlong(&mut rest).ok_or_else(|| damaged("a cell has no sequence id"))?);
        let row_end = start + Self::ROW_OFFSET + key.row.len();
        let family_end = row_end + 1 + key.family.len();
        Ok(Some(Self {
            start,
            row_end,
            family_end,
            qualifier_end: family_end + key.qualifier.len(),
            value_end: block.len() - after_value.len(),
            timestamp: key.timestamp,
            kind: key.kind,
            sequence,
            end: block.len() - rest.len(),
        }))
    }

    /// `block` is the one that these bounds were parsed from.
    #[inline]
    pub fn cell<'a>(&self, block: &'a [u8]) -> StoredCell<'a> {
        let key = Key {
            row: &block[self.start + Self::ROW_OFFSET..self.row_end],
            family: &block[self.row_end + 1..self.family_end],
            qualifier: &block[self.family_end..self.qualifier_end],
            timestamp: self.timestamp,
            kind: self.kind,
        };
        StoredCell { key, encoded: &block[self.start..self.value_end], sequence: self.sequence }
    }
}

/// A first byte of this less `n` says that `n` bytes of a positive number follow.
const VLONG_LENGTH_BASE: u8 = 0x90;

pub(super) fn put_vlong(value: u64, out: &mut Vec<u8>) {
    if value < 0x80 {
        return out.put_u8(value as u8);
    }
    let length = 8 - value.leading_zeros() as u8 / 8;
    out.put_u8(VLONG_LENGTH_BASE - length);
    out.put_uint(value, length.into());
}

/// Nothing in a store file is negative, so a negative number is refused like a cut one.
#[inline]
pub(super) fn take_vlong(bytes: &mut &[u8]) -> Option<u64> {
    match *bytes.split_off_first()? {
        small @ ..0x80 => Some(small.into()),
        first @ 0x88..VLONG_LENGTH_BASE => {
            let digits = bytes.split_off(..usize::from(VLONG_LENGTH_BASE - first))?;
            Some(digits.iter().fold(0, |value, digit| value << 8 | u64::from(*digit)))
        }
        _ => None,
    }
}
