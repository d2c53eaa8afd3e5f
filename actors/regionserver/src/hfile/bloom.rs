//! Bloom filters of a file's rows, or of its rows and qualifiers, in chunks that each cover a range of them.
//!
//! ```text
//! chunk = bits, the lowest of each byte first
//! index = u32 version, i64 bytes, u32 hashes a key, u32 hash type, i64 keys, i64 room for keys, u32 chunks,
//!         vlong length and name of the keys' order, root index of the chunks
//! ```

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use howdah_table_model::{BloomKind, Key};

use super::block::{BlockKind, BlockWriter, Location};
use super::cells::{put_vlong, take_vlong};
use super::damaged;
use super::index::{Entries, Index, decode_key};
use super::summary::{CELL_ORDER, FileInfo, name};

const VERSION: u32 = 3;
const MURMUR: u32 = 1;
/// These two let about one absent key in 120 through.
const BITS_PER_KEY: usize = 10;
const HASHES: u32 = 7;
/// More would serve no error rate, and cost every get.
const MAX_HASHES: u32 = 64;
/// With fewer bits the hashes of a key fall on each other.
const MIN_CHUNK_BYTES: usize = 64;

pub struct BloomWriter {
    kind: BloomKind,
    chunk_keys: usize,
    /// Of the keys of the open chunk, whose size is chosen when their number is known.
    hashes: Vec<Hashes>,
    first_key: Vec<u8>,
    last_key: Vec<u8>,
    chunks: Entries,
    keys: u64,
    bytes: u64,
}

impl BloomWriter {
    pub fn new(kind: BloomKind, chunk_bytes: usize) -> Option<Self> {
        let (hashes, first_key, last_key, chunks) = Default::default();
        let chunk_keys = (chunk_bytes * 8).div_ceil(BITS_PER_KEY);
        (kind != BloomKind::None).then_some(Self {
            kind,
            chunk_keys,
            hashes,
            first_key,
            last_key,
            chunks,
            keys: 0,
            bytes: 0,
        })
    }

    /// `previous` is the key that was added last.
    pub fn add(&mut self, key: Key<'_>, previous: Option<Key<'_>>) {
        let repeats = |it: Key<'_>| it.row == key.row && (self.kind == BloomKind::Row || it.qualifier == key.qualifier);
        if previous.is_some_and(repeats) {
            return;
        }
        self.last_key.clear();
        match self.kind {
            BloomKind::RowCol => column_key(key.row, key.qualifier).encode(&mut self.last_key),
            _ => self.last_key.put_slice(key.row),
        }
        if self.hashes.is_empty() {
            self.first_key.clone_from(&self.last_key);
        }
        self.hashes.push(Hashes::of(&self.last_key));
    }

    pub fn end_chunk_if_full(&mut self, out: &mut BlockWriter) {
        if self.hashes.len() >= self.chunk_keys {
            self.end_chunk(out);
        }
    }

    /// Writes the last chunk, and gives the payload of the index.
    pub fn finish(mut self, info: &mut FileInfo, out: &mut BlockWriter) -> Vec<u8> {
        if !self.hashes.is_empty() {
            self.end_chunk(out);
        }
        let (kind, order) = if self.kind == BloomKind::RowCol { ("ROWCOL", CELL_ORDER) } else { ("ROW", "") };
        info.set(name::BLOOM_KIND, kind);
        info.set(name::LAST_BLOOM_KEY, self.last_key);
        let mut index = Vec::new();
        index.put_u32(VERSION);
        index.put_u64(self.bytes);
        index.put_u32(HASHES);
        index.put_u32(MURMUR);
        index.put_u64(self.keys);
        index.put_u64(self.keys);
        index.put_u32(self.chunks.len() as u32);
        put_vlong(order.len() as u64, &mut index);
        index.put_slice(order.as_bytes());
        self.chunks.put_root(&mut index);
        index
    }

    fn end_chunk(&mut self, out: &mut BlockWriter) {
        let size = (self.hashes.len() * BITS_PER_KEY).div_ceil(8).max(MIN_CHUNK_BYTES);
        self.keys += self.hashes.len() as u64;
        self.bytes += size as u64;
        let mut chunk = vec![0_u8; size];
        for (byte, mask) in self.hashes.drain(..).flat_map(|hashes| hashes.bits(HASHES, size)) {
            chunk[byte] |= mask;
        }
        self.chunks.push(out.put(BlockKind::Bloom, &chunk), &self.first_key);
    }
}

pub struct Bloom {
    pub by_column: bool,
    hashes: u32,
    chunks: Index,
}

impl Bloom {
    /// A filter of a kind or with a hash that is not known here is passed over.
    pub fn parse(info: &FileInfo, mut index: &[u8]) -> io::Result<Option<Self>> {
        let by_column = match info.get(name::BLOOM_KIND) {
            Some(b"ROW") => false,
            Some(b"ROWCOL") => true,
            _ => return Ok(None),
        };
        let mut take_head = || {
            let mut head = index.split_off(..4 + 8 + 4 + 4 + 8 + 8 + 4)?;
            let (version, _bytes, hashes, hash_type) = (head.get_u32(), head.get_u64(), head.get_u32(), head.get_u32());
            let (_keys, _room, chunks) = (head.get_u64(), head.get_u64(), head.get_u32());
            let order_length = usize::try_from(take_vlong(&mut index)?).ok()?;
            index.split_off(..order_length).map(|_| (version, hashes, hash_type, chunks))
        };
        let head = take_head().ok_or_else(|| damaged("the index of its bloom filter is cut short"))?;
        let (VERSION, hashes @ ..=MAX_HASHES, MURMUR, count @ 1..) = head else { return Ok(None) };
        let chunks = Entries::take_root(&mut index, count)?;
        let chunks = if by_column { chunks.check_keys()? } else { chunks };
        Ok(Some(Self { by_column, hashes, chunks: Index(Arc::new(chunks.into_block()?)) }))
    }

    /// The chunk to ask about a key, unless the key is before them all. A filter of rows takes no note of `qualifier`.
    pub fn locate(&self, row: &[u8], qualifier: &[u8]) -> Option<(Location, Hashes)> {
        let (chunk, hashes) = if self.by_column {
            let key = column_key(row, qualifier);
            let mut encoded = Vec::with_capacity(key.encoded_len());
            key.encode(&mut encoded);
            (self.chunks.last_where(|first| decode_key(first) <= key)?, Hashes::of(&encoded))
        } else {
            (self.chunks.last_where(|first| first <= row)?, Hashes::of(row))
        };
        Some((self.chunks.location(chunk), hashes))
    }

    pub fn passes(&self, hashes: Hashes, chunk: &[u8]) -> bool {
        chunk.is_empty() || hashes.bits(self.hashes, chunk.len()).all(|(byte, mask)| chunk[byte] & mask != 0)
    }
}

fn column_key<'a>(row: &'a [u8], qualifier: &'a [u8]) -> Key<'a> {
    Key { qualifier, ..Key::first_on_row(row) }
}

#[derive(Clone, Copy)]
pub struct Hashes(u32, u32);

impl Hashes {
    fn of(key: &[u8]) -> Self {
        let first = murmur2(key, 0);
        Self(first, murmur2(key, first))
    }

    /// The byte and the mask of each bit that stands for the key.
    fn bits(self, count: u32, chunk_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
        (0..count).map(move |round| {
            let hash = self.0.wrapping_add(round.wrapping_mul(self.1)).cast_signed();
            let bit = hash.unsigned_abs() as usize % (8 * chunk_bytes);
            (bit / 8, 1 << (bit % 8))
        })
    }
}

/// MurmurHash2, but for the last bytes, which count as signed as they do in Java.
fn murmur2(key: &[u8], seed: u32) -> u32 {
    let mix = |word: u32| word.wrapping_mul(0x5bd1_e995);
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(seed ^ key.len() as u32, |hash, word| {
        let word = mix(u32::from_le_bytes(*word));
        mix(hash) ^ mix(word ^ word >> 24)
    });
    if !tail.is_empty() {
        hash = mix(tail
            .iter()
            .zip([0, 8, 16])
            .fold(hash, |hash, (byte, shift)| hash ^ (byte.cast_signed() as u32) << shift));
    }
    let hash = mix(hash ^ hash >> 13);
    hash ^ hash >> 15
}
