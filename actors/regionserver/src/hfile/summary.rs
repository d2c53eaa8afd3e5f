//! What a file says about itself.
//!
//! ```text
//! file info = "PBUF", delimited list of (name, value)
//! trailer   = magic, delimited `Trailer`, zeros, u32 CRC32C of all that, u8 minor version, u24 major version
//! ```
//!
//! The trailer has 4096 bytes. Its checksum lies in what is padding to Apache, whose writer leaves zeros there.

use std::io;
use std::ops::RangeInclusive;

use bytes::{BufMut, Bytes};
use prost::Message;

use super::{damaged, unsupported};
use crate::crc32c;

pub const TRAILER_BYTES: usize = 4096;
const CHECKED_BYTES: usize = TRAILER_BYTES - 4 - VERSION.len();
const TRAILER_MAGIC: &[u8] = b"TRABLK\"$";
const VERSION: [u8; 4] = [3, 0, 0, 3];
const INFO_MAGIC: &[u8] = b"PBUF";

pub const CELL_ORDER: &str = "org.apache.hadoop.hbase.KeyValue$KVComparator";
const OTHER_NAMES_OF_CELL_ORDER: [&str; 3] = [
    "org.apache.hadoop.hbase.CellComparator",
    "org.apache.hadoop.hbase.CellComparatorImpl",
    "org.apache.hadoop.hbase.InnerStoreCellComparator",
];

/// Names in the file info.
pub mod name {
    pub const AVERAGE_KEY_BYTES: &str = "hfile.AVG_KEY_LEN";
    pub const AVERAGE_VALUE_BYTES: &str = "hfile.AVG_VALUE_LEN";
    pub const BLOOM_KIND: &str = "BLOOM_FILTER_TYPE";
    /// The files that the compaction which wrote this one has replaced.
    pub const COMPACTED: &str = "COMPACTION_EVENT_KEY";
    pub const COMPRESSED_TAGS: &str = "hfile.TAGS_COMPRESSED";
    pub const CREATED: &str = "hfile.CREATE_TIME_TS";
    pub const EARLIEST_PUT: &str = "EARLIEST_PUT_TS";
    pub const ENCODING: &str = "DATA_BLOCK_ENCODING";
    /// With the value 1, each cell is followed by its sequence id.
    pub const CELL_FORMAT: &str = "KEY_VALUE_VERSION";
    /// No cell of the file is newer.
    pub const FLUSHED_THROUGH: &str = "MAX_SEQ_ID_KEY";
    pub const INDEX_ENCODING: &str = "INDEX_BLOCK_ENCODING";
    pub const LAST_BLOOM_KEY: &str = "LAST_BLOOM_KEY";
    pub const LAST_KEY: &str = "hfile.LASTKEY";
    pub const MAJOR_COMPACTION: &str = "MAJOR_COMPACTION_KEY";
    pub const NEWEST_CELL: &str = "MAX_MEMSTORE_TS_KEY";
    /// If it is there, each cell has a length of tags.
    pub const LONGEST_TAGS: &str = "hfile.MAX_TAGS_LEN";
    pub const TIME_RANGE: &str = "TIMERANGE";
}

pub const CELLS_WITH_SEQUENCE_IDS: [u8; 4] = 1_u32.to_be_bytes();

#[derive(Clone, PartialEq, Message)]
pub struct Trailer {
    #[prost(uint64, required, tag = 1)]
    pub file_info_offset: u64,
    #[prost(uint64, required, tag = 2)]
    pub root_index_offset: u64,
    #[prost(uint64, required, tag = 3)]
    pub index_bytes: u64,
    #[prost(uint64, required, tag = 4)]
    pub uncompressed_bytes: u64,
    #[prost(uint32, required, tag = 5)]
    pub root_entries: u32,
    #[prost(uint32, required, tag = 6)]
    pub meta_entries: u32,
    #[prost(uint64, required, tag = 7)]
    pub cells: u64,
    #[prost(uint32, required, tag = 8)]
    pub index_levels: u32,
    #[prost(uint64, required, tag = 9)]
    pub first_data_offset: u64,
    #[prost(uint64, required, tag = 10)]
    pub last_data_offset: u64,
    #[prost(string, required, tag = 11)]
    pub cell_order: String,
    #[prost(uint32, required, tag = 12)]
    pub compression: u32,
    #[prost(bytes = "vec", optional, tag = 13)]
    pub encryption_key: Option<Vec<u8>>,
}

impl Trailer {
    pub fn put(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_slice(TRAILER_MAGIC);
        out.put_slice(&self.encode_length_delimited_to_vec());
        out.resize(start + CHECKED_BYTES, 0);
        out.put_u32(crc32c(&out[start..]));
        out.put_slice(&VERSION);
    }

    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        if bytes.len() != TRAILER_BYTES || !bytes.starts_with(TRAILER_MAGIC) {
            return Err(damaged("it does not end with the trailer of an HFile of version 3"));
        }
        let (checked, end) = bytes.split_at(CHECKED_BYTES);
        let checksum = end.strip_suffix(&VERSION).ok_or_else(|| unsupported("an HFile version other than 3.3"))?;
        if checksum != [0; 4] && checksum != crc32c(checked).to_be_bytes() {
            return Err(damaged("its trailer fails its checksum"));
        }
        let trailer = Self::decode_length_delimited(&checked[TRAILER_MAGIC.len()..]).map_err(damaged)?;
        if trailer.encryption_key.is_some() {
            return Err(unsupported("encryption"));
        }
        Ok(trailer)
    }

    pub fn check_order(&self) -> io::Result<()> {
        let is_usual = self.cell_order == CELL_ORDER || OTHER_NAMES_OF_CELL_ORDER.contains(&&*self.cell_order);
        is_usual.then_some(()).ok_or_else(|| unsupported(&format!("the order of cells {:?}", self.cell_order)))
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct FileInfo {
    #[prost(message, repeated, tag = 1)]
    entries: Vec<InfoEntry>,
}

#[derive(Clone, PartialEq, Message)]
struct InfoEntry {
    #[prost(bytes = "bytes", required, tag = 1)]
    name: Bytes,
    #[prost(bytes = "vec", required, tag = 2)]
    value: Vec<u8>,
}

impl FileInfo {
    pub fn set(&mut self, name: &'static str, value: impl Into<Vec<u8>>) {
        self.entries.push(InfoEntry { name: name.into(), value: value.into() });
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.entries.iter().find(|entry| entry.name == name).map(|entry| &entry.value[..])
    }

    /// All times, if the file does not say, or does so in the protobuf form of HBase 2.0.
    pub fn time_range(&self) -> RangeInclusive<i64> {
        match self.get(name::TIME_RANGE).filter(|value| !value.starts_with(INFO_MAGIC)).map(<[u8]>::as_chunks) {
            Some(([from, to], [])) => i64::from_be_bytes(*from)..=i64::from_be_bytes(*to),
            _ => 0..=i64::MAX,
        }
    }

    pub fn payload(&self) -> Vec<u8> {
        [INFO_MAGIC, &self.encode_length_delimited_to_vec()].concat()
    }

    pub fn parse(payload: &[u8]) -> io::Result<Self> {
        let rest = payload.strip_prefix(INFO_MAGIC).ok_or_else(|| damaged("its file info has no magic"))?;
        let info = Self::decode_length_delimited(rest).map_err(damaged)?;
        if info.get(name::INDEX_ENCODING).is_some_and(|encoding| encoding != b"NONE") {
            return Err(unsupported("an index encoding"));
        }
        Ok(info)
    }
}
