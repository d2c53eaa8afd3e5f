//! Index blocks. An entry names a block and a key at or before its first cell.
//!
//! ```text
//! root     = entries of (i64 offset, u32 size, vlong key length, key)
//! non-root = u32 n, n + 1 u32 offsets of the entries, entries of (i64 offset, u32 size, key)
//! ```

use std::io;

use bytes::{Buf, BufMut, Bytes};
use howdah_table_model::Key;

use super::cells::{put_vlong, take_vlong};
use super::damaged;

const LOCATION_BYTES: usize = 8 + 4;

#[derive(Clone, Debug)]
pub struct IndexEntry {
    pub offset: u64,
    pub size: u32,
    key: Bytes,
}

impl IndexEntry {
    pub fn new(offset: u64, size: u32, key: Bytes) -> io::Result<Self> {
        Key::decode(&key).map_err(damaged)?;
        Ok(Self { offset, size, key })
    }

    /// The entry of an index block whose first entry this is.
    pub fn parent(&self, offset: u64, size: u32) -> Self {
        Self { offset, size, key: self.key.clone() }
    }

    pub fn key(&self) -> Key<'_> {
        Key::decode(&self.key).expect("an entry's key is checked when it is made")
    }

    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.size.into())
    }

    pub fn encoded_len(&self) -> usize {
        LOCATION_BYTES + self.key.len()
    }

    pub fn put_location(&self, out: &mut Vec<u8>) {
        out.put_u64(self.offset);
        out.put_u32(self.size);
    }
}

pub fn encode_root(entries: &[IndexEntry]) -> Vec<u8> {
    let mut out = Vec::new();
    for entry in entries {
        entry.put_location(&mut out);
        put_vlong(entry.key.len() as u64, &mut out);
        out.put_slice(&entry.key);
    }
    out
}

pub fn encode_non_root(entries: &[IndexEntry]) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_u32(entries.len() as u32);
    let mut offset = 0;
    for entry in entries {
        out.put_u32(offset);
        offset += entry.encoded_len() as u32;
    }
    out.put_u32(offset);
    for entry in entries {
        entry.put_location(&mut out);
        out.put_slice(&entry.key);
    }
    out
}

pub fn decode_root(payload: &Bytes, count: u32) -> io::Result<Vec<IndexEntry>> {
    let mut rest = &payload[..];
    let mut take_entry = || {
        let (offset, size) = (rest.try_get_u64().ok()?, rest.try_get_u32().ok()?);
        let key_length = usize::try_from(take_vlong(&mut rest)?).ok()?;
        Some(IndexEntry::new(offset, size, payload.slice_ref(rest.split_off(..key_length)?)))
    };
    (0..count).map(|_| take_entry().ok_or_else(cut_short)?).collect()
}

pub fn decode_non_root(payload: &Bytes) -> io::Result<Vec<IndexEntry>> {
    let mut rest = &payload[..];
    let count = rest.try_get_u32().map_err(|_| cut_short())? as usize;
    let (offsets, entries) = rest.split_at_checked((count + 1) * 4).ok_or_else(cut_short)?;
    let entry_between = |pair: &[[u8; 4]]| {
        let mut entry = entries.get(u32::from_be_bytes(pair[0]) as usize..u32::from_be_bytes(pair[1]) as usize)?;
        Some(IndexEntry::new(entry.try_get_u64().ok()?, entry.try_get_u32().ok()?, payload.slice_ref(entry)))
    };
    offsets.as_chunks().0.windows(2).map(|pair| entry_between(pair).ok_or_else(cut_short)?).collect()
}

fn cut_short() -> io::Error {
    damaged("an index block is cut short")
}
