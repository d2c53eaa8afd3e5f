//! Turns cells, given in order, into the bytes of a file. It does no I/O: the caller takes the bytes as they come.

use bytes::Bytes;
use howdah_table_model::{BloomKind, CellType, Compression, Family, Key};

use super::block::{BlockKind, BlockWriter};
use super::bloom::BloomWriter;
use super::cells::StoredCell;
use super::codec;
use super::index::decode_key;
use super::index_writer::IndexWriter;
use super::summary::{CELL_ORDER, CELLS_WITH_SEQUENCE_IDS, FileInfo, TRAILER_BYTES, Trailer, name};
use crate::clock::Sequence;

/// Apache's reader seeks to the last block that starts with a key, so equal keys share a block, up to this size.
const MAX_BLOCK_OF_EQUAL_KEYS_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct FileOptions {
    pub block_bytes: usize,
    pub compression: Compression,
    pub bloom: BloomKind,
    /// Of an index block, and of a chunk of the bloom filter.
    pub index_block_bytes: usize,
}

impl FileOptions {
    pub fn of(family: &Family) -> Self {
        let Family { block_bytes, compression, bloom, .. } = *family;
        Self { block_bytes: block_bytes as usize, compression, bloom, ..Self::default() }
    }
}

impl Default for FileOptions {
    /// Index blocks are an eighth of Apache's, since each open file keeps one in memory and a miss reads one whole.
    fn default() -> Self {
        Self {
            block_bytes: 64 << 10,
            compression: Compression::None,
            bloom: BloomKind::Row,
            index_block_bytes: 16 << 10,
        }
    }
}

pub struct HFileWriter {
    block_bytes: usize,
    out: BlockWriter,
    index: IndexWriter,
    bloom: Option<BloomWriter>,
    block: Vec<u8>,
    /// For the open block.
    index_key: Vec<u8>,
    last_key: Vec<u8>,
    totals: Totals,
}

struct Totals {
    cells: u64,
    key_bytes: u64,
    value_bytes: u64,
    longest_tags: u32,
    earliest: i64,
    latest: i64,
    earliest_put: i64,
}

impl HFileWriter {
    pub fn new(options: FileOptions) -> Self {
        let (earliest, earliest_put) = (i64::MAX, i64::MAX);
        Self {
            block_bytes: options.block_bytes,
            out: BlockWriter::new(options.compression),
            index: IndexWriter::new(options.index_block_bytes),
            bloom: BloomWriter::new(options.bloom, options.index_block_bytes),
            block: Vec::new(),
            index_key: Vec::new(),
            last_key: Vec::new(),
            totals: Totals {
                cells: 0,
                key_bytes: 0,
                value_bytes: 0,
                longest_tags: 0,
                earliest,
                latest: 0,
                earliest_put,
            },
        }
    }

    pub fn append(&mut self, cell: StoredCell<'_>) {
        let key = cell.encoded_key();
        if self.block.len() >= self.block_bytes
            && (key != self.last_key || self.block.len() >= MAX_BLOCK_OF_EQUAL_KEYS_BYTES)
        {
            self.end_block();
        }
        let previous = (self.totals.cells > 0).then(|| decode_key(&self.last_key));
        debug_assert!(previous.is_none_or(|previous| previous <= cell.key), "{previous:?} before {:?}", cell.key);
        if self.block.is_empty() {
            self.index_key.clear();
            previous.map_or(cell.key, |previous| separator(previous, cell.key)).encode(&mut self.index_key);
        }
        if let Some(bloom) = &mut self.bloom {
            bloom.add(cell.key, previous);
        }
        cell.put(&mut self.block);
        key.clone_into(&mut self.last_key);
        self.totals.add(cell);
    }

    pub fn cells(&self) -> u64 {
        self.totals.cells
    }

    /// The next bytes of the file, once there are at least so many.
    pub fn take(&mut self, at_least: usize) -> Option<Bytes> {
        (self.out.pending.len() >= at_least).then(|| self.out.take())
    }

    /// The rest of the file. No cell may be newer than `flushed_through`.
    pub fn finish(mut self, flushed_through: Sequence) -> Bytes {
        assert!(self.totals.cells > 0, "a store file has at least one cell");
        self.end_block();
        let mut info = self.file_info(flushed_through);
        let out = &mut self.out;
        let bloom_index = self.bloom.map(|bloom| bloom.finish(&mut info, out));
        let root = self.index.finish(out);
        let _meta_index = out.put(BlockKind::RootIndex, &[]);
        let file_info_offset = out.put(BlockKind::FileInfo, &info.payload()).offset;
        if let Some(bloom_index) = bloom_index {
            out.put(BlockKind::BloomIndex, &bloom_index);
        }
        let trailer = Trailer {
            file_info_offset,
            root_index_offset: root.offset,
            index_bytes: root.uncompressed_bytes,
            uncompressed_bytes: out.uncompressed_bytes + TRAILER_BYTES as u64,
            root_entries: root.entries,
            meta_entries: 0,
            cells: self.totals.cells,
            index_levels: root.levels,
            first_data_offset: 0,
            last_data_offset: out.last_offset(BlockKind::Data).unwrap_or_default(),
            cell_order: CELL_ORDER.into(),
            compression: codec::number(out.compression),
            encryption_key: None,
        };
        trailer.put(&mut out.pending);
        self.out.pending.into()
    }

    fn end_block(&mut self) {
        let location = self.out.put(BlockKind::Data, &self.block);
        self.block.clear();
        self.index.add(location, &self.index_key, &mut self.out);
        if let Some(bloom) = &mut self.bloom {
            bloom.end_chunk_if_full(&mut self.out);
        }
    }

    fn file_info(&self, flushed_through: Sequence) -> FileInfo {
        let Totals { cells, key_bytes, value_bytes, longest_tags, earliest, latest, earliest_put } = self.totals;
        let mut info = FileInfo::default();
        info.set(name::EARLIEST_PUT, earliest_put.to_be_bytes());
        info.set(name::CELL_FORMAT, CELLS_WITH_SEQUENCE_IDS);
        info.set(name::MAJOR_COMPACTION, [0]);
        info.set(name::NEWEST_CELL, flushed_through.0.to_be_bytes());
        info.set(name::FLUSHED_THROUGH, flushed_through.0.to_be_bytes());
        info.set(name::TIME_RANGE, [earliest.to_be_bytes(), latest.to_be_bytes()].concat());
        info.set(name::AVERAGE_KEY_BYTES, ((key_bytes / cells) as u32).to_be_bytes());
        info.set(name::AVERAGE_VALUE_BYTES, ((value_bytes / cells) as u32).to_be_bytes());
        info.set(name::CREATED, flushed_through.timestamp().to_be_bytes());
        info.set(name::LAST_KEY, &self.last_key[..]);
        info.set(name::LONGEST_TAGS, longest_tags.to_be_bytes());
        info.set(name::COMPRESSED_TAGS, [0]);
        info
    }
}

impl Totals {
    fn add(&mut self, cell: StoredCell<'_>) {
        let Key { timestamp, kind, .. } = cell.key;
        self.cells += 1;
        self.key_bytes += cell.key.encoded_len() as u64;
        self.value_bytes += cell.value().len() as u64;
        self.longest_tags = self.longest_tags.max(cell.tags.len() as u32);
        self.latest = self.latest.max(timestamp);
        self.earliest = self.earliest.min(timestamp);
        match kind {
            CellType::Put => self.earliest_put = self.earliest_put.min(timestamp),
            // These bear on all earlier times, so a read of those must not pass over the file.
            CellType::DeleteColumn | CellType::DeleteFamily => self.earliest = self.earliest.min(0),
            _ => {}
        }
    }
}

/// A short key after `last` and at or before `next`. A seek to the start of a row or a column then finds the block that
/// begins with it, and not the one before.
fn separator<'a>(last: Key<'_>, next: Key<'a>) -> Key<'a> {
    let shortest_above = |below: &[u8], above: &'a [u8]| {
        let shared = below.iter().zip(above).take_while(|(left, right)| left == right).count();
        above.get(..=shared).unwrap_or(above)
    };
    if last.row != next.row {
        Key::first_on_row(shortest_above(last.row, next.row))
    } else if last.family == next.family && last.qualifier != next.qualifier {
        Key {
            family: next.family,
            qualifier: shortest_above(last.qualifier, next.qualifier),
            ..Key::first_on_row(next.row)
        }
    } else {
        next
    }
}
