//! Index blocks. An entry names a block and a key that is at or before its first cell, and after the block before it.
//!
//! ```text
//! root     = entries of (i64 offset, u32 size, vlong key length, key)
//! non-root = u32 n, n + 1 u32 offsets of the entries, entries of (i64 offset, u32 size, key)
//! ```

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use howdah_table_model::Key;

use super::block::{Block, Location};
use super::cells::{put_vlong, take_vlong};
use super::damaged;
use super::prefix_index::PrefixIndex;

/// Entries as a non-root block holds them, while they are collected.
#[derive(Default)]
pub struct Entries {
    bytes: Vec<u8>,
    starts: Vec<u32>,
}

impl Entries {
    pub fn push(&mut self, location: Location, key: &[u8]) {
        self.starts.push(self.bytes.len() as u32);
        location.put(&mut self.bytes);
        self.bytes.put_slice(key);
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + 4 * self.starts.len()
    }

    pub fn get(&self, position: usize) -> Option<(Location, &[u8])> {
        entry(&self.bytes, &self.starts, position)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Location, &[u8])> {
        (0..).map_while(|position| self.get(position))
    }

    pub fn put_root(&self, out: &mut Vec<u8>) {
        for (location, key) in self.iter() {
            location.put(out);
            put_vlong(key.len() as u64, out);
            out.put_slice(key);
        }
    }

    pub fn non_root(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.size() + 8);
        out.put_u32(self.starts.len() as u32);
        self.starts.iter().for_each(|start| out.put_u32(*start));
        out.put_u32(self.bytes.len() as u32);
        out.put_slice(&self.bytes);
        out
    }

    pub fn take_root(payload: &mut &[u8], count: u32) -> io::Result<Self> {
        let mut entries = Self::default();
        let take_entry = |_| {
            let location = Location::take(payload)?;
            let key_length = usize::try_from(take_vlong(payload)?).ok()?;
            payload.split_off(..key_length).map(|key| entries.push(location, key))
        };
        (0..count).try_for_each(take_entry).ok_or_else(cut_short)?;
        Ok(entries)
    }

    pub fn parse_non_root(mut payload: &[u8]) -> io::Result<Self> {
        let count = payload.try_get_u32().map_err(|_| cut_short())? as usize;
        let (offsets, bytes) = payload.split_at_checked((count + 1) * 4).ok_or_else(cut_short)?;
        let starts = offsets.as_chunks().0[..count].iter().map(|offset| u32::from_be_bytes(*offset)).collect();
        let entries = Self { bytes: bytes.into(), starts };
        if entries.iter().count() == count { Ok(entries) } else { Err(cut_short()) }
    }

    /// For entries whose keys are those of cells.
    pub fn check_keys(self) -> io::Result<Self> {
        self.iter().try_for_each(|(_, key)| Key::decode(key).map(drop)).map_err(damaged)?;
        Ok(self)
    }

    pub fn into_guided_block(self) -> io::Result<Block> {
        let entries = self.check_keys()?;
        let prefix_index = PrefixIndex::of(&entries.iter().map(|(_, key)| decode_key(key).row).collect::<Vec<_>>());
        Ok(Block { prefix_index, ..entries.into_block()? })
    }

    pub fn into_block(self) -> io::Result<Block> {
        if self.starts.is_empty() {
            return Err(damaged("an index block is empty"));
        }
        if !self.iter().is_sorted_by(|(before, _), (after, _)| before.end() <= after.offset) {
            return Err(damaged("its index names blocks that overlap"));
        }
        Ok(Block { bytes: self.bytes.into_boxed_slice().into(), starts: self.starts.into(), ..Block::default() })
    }
}

fn entry<'a>(bytes: &'a [u8], starts: &[u32], position: usize) -> Option<(Location, &'a [u8])> {
    let end = starts.get(position + 1).map_or(bytes.len(), |end| *end as usize);
    let mut entry = bytes.get(*starts.get(position)? as usize..end)?;
    Some((Location::take(&mut entry)?, entry))
}

/// One entry or more, in order.
#[derive(Clone)]
pub struct Index(pub Arc<Block>);

impl Index {
    pub fn len(&self) -> usize {
        self.0.starts.len()
    }

    pub fn location(&self, position: usize) -> Location {
        self.entry(position).0
    }

    /// Only in a guided index.
    pub fn key(&self, position: usize) -> Key<'_> {
        decode_key(self.entry(position).1)
    }

    /// The last entry of those at the front whose keys pass the test.
    pub fn last_where(&self, passes: impl Fn(&[u8]) -> bool) -> Option<usize> {
        self.last_among(0..self.len(), passes)
    }

    /// The same in a guided index, for a test that all keys before `row` pass and none after it.
    pub fn last_near(&self, row: &[u8], passes: impl Fn(Key<'_>) -> bool) -> Option<usize> {
        self.last_among(self.0.prefix_index.candidates(row), |key| passes(decode_key(key)))
    }

    fn last_among(
        &self,
        Range { start: mut low, end: mut high }: Range<usize>,
        passes: impl Fn(&[u8]) -> bool,
    ) -> Option<usize> {
        while low < high {
            let middle = low.midpoint(high);
            if passes(self.entry(middle).1) { low = middle + 1 } else { high = middle }
        }
        low.checked_sub(1)
    }

    fn entry(&self, position: usize) -> (Location, &[u8]) {
        entry(&self.0.bytes, &self.0.starts, position).expect("an index is checked when it is read")
    }
}

pub fn decode_key(checked: &[u8]) -> Key<'_> {
    Key::decode(checked).expect("the keys of a file are checked when they are read")
}

fn cut_short() -> io::Error {
    damaged("an index block is cut short")
}
