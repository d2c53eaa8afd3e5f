//! Turns cells, given in order, into the bytes of a file. It does no I/O: the caller takes the bytes as they come.

use std::mem;

use bytes::{BufMut, Bytes};
use howdah_table_model::CellType;

use super::block::{BlockKind, put_block};
use super::cells::{StoredCell, put_stored_cell};
use super::index::{IndexEntry, encode_non_root, encode_root};
use super::summary::{CELL_ORDER, CELLS_WITH_SEQUENCE_IDS, FileInfo, NO_COMPRESSION, TRAILER_BYTES, Trailer, name};
use crate::clock::Sequence;

const INDEX_BLOCK_BYTES: usize = 128 << 10;
/// Each level of the index is smaller than the one below, however long the keys are.
const MIN_INDEX_BLOCK_ENTRIES: usize = 16;
/// A cell's key follows its two lengths.
const KEY_OFFSET: usize = 4 + 4;

pub struct HFileWriter {
    block_bytes: usize,
    pub(super) index_block_bytes: usize,
    output: Output,
    block: Vec<u8>,
    first_key: Bytes,
    last_key: Vec<u8>,
    index: Vec<IndexEntry>,
    totals: Totals,
}

#[derive(Default)]
struct Output {
    pending: Vec<u8>,
    taken: u64,
    last_offsets: [Option<u64>; BlockKind::COUNT],
}

struct Totals {
    cells: u64,
    key_bytes: u64,
    value_bytes: u64,
    earliest: i64,
    latest: i64,
    earliest_put: i64,
}

impl HFileWriter {
    pub fn new(block_bytes: usize) -> Self {
        Self {
            block_bytes,
            index_block_bytes: INDEX_BLOCK_BYTES,
            output: Output::default(),
            block: Vec::new(),
            first_key: Bytes::new(),
            last_key: Vec::new(),
            index: Vec::new(),
            totals: Totals {
                cells: 0,
                key_bytes: 0,
                value_bytes: 0,
                earliest: i64::MAX,
                latest: 0,
                earliest_put: i64::MAX,
            },
        }
    }

    pub fn append(&mut self, cell: StoredCell<'_>) {
        let (key, value) = cell.encoded[KEY_OFFSET..].split_at(cell.key.encoded_len());
        // Apache's reader seeks to the last block that starts with a key, so equal keys share a block.
        if self.block.len() >= self.block_bytes && key != self.last_key {
            self.end_block();
        }
        if self.block.is_empty() {
            self.first_key = Bytes::copy_from_slice(key);
        }
        put_stored_cell(cell.encoded, cell.sequence, &mut self.block);
        key.clone_into(&mut self.last_key);

        let totals = &mut self.totals;
        totals.cells += 1;
        totals.key_bytes += key.len() as u64;
        totals.value_bytes += value.len() as u64;
        totals.earliest = totals.earliest.min(cell.key.timestamp);
        totals.latest = totals.latest.max(cell.key.timestamp);
        if cell.key.kind == CellType::Put {
            totals.earliest_put = totals.earliest_put.min(cell.key.timestamp);
        }
    }

    /// The next bytes of the file, once there are at least so many.
    pub fn take(&mut self, at_least: usize) -> Option<Bytes> {
        let Output { pending, taken, .. } = &mut self.output;
        (pending.len() >= at_least).then(|| {
            *taken += pending.len() as u64;
            mem::replace(pending, Vec::with_capacity(2 * at_least)).into()
        })
    }

    /// The rest of the file. No cell may be newer than `flushed_through`.
    pub fn finish(mut self, flushed_through: Sequence) -> Bytes {
        assert!(self.totals.cells > 0, "a store file has at least one cell");
        self.end_block();
        let last_data_offset = self.index.last().map_or(0, |entry| entry.offset);
        let index_offset = self.output.offset();
        let (root, root_entries, index_levels) = self.put_lower_index();
        let (root_index_offset, _) = self.output.put(BlockKind::RootIndex, &root);
        let (meta_index_offset, _) = self.output.put(BlockKind::RootIndex, &[]);
        let info = self.file_info(flushed_through);
        let (file_info_offset, _) = self.output.put(BlockKind::FileInfo, &info.payload());
        let trailer = Trailer {
            file_info_offset,
            root_index_offset,
            index_bytes: meta_index_offset - index_offset,
            uncompressed_bytes: self.output.offset() + TRAILER_BYTES as u64,
            root_entries,
            meta_entries: 0,
            cells: self.totals.cells,
            index_levels,
            first_data_offset: 0,
            last_data_offset,
            cell_order: CELL_ORDER.into(),
            compression: NO_COMPRESSION,
            encryption_key: None,
        };
        trailer.put(&mut self.output.pending);
        self.output.pending.into()
    }

    fn end_block(&mut self) {
        let (offset, size) = self.output.put(BlockKind::Data, &self.block);
        let entry = IndexEntry::new(offset, size, mem::take(&mut self.first_key));
        self.index.push(entry.expect("the key is that of a decoded cell"));
        self.block.clear();
    }

    /// Writes levels until one fits a block. Gives the root's payload, its entries, and the number of levels.
    fn put_lower_index(&mut self) -> (Vec<u8>, u32, u32) {
        let mut entries = mem::take(&mut self.index);
        let mut levels = 1;
        let mut middle = Vec::new();
        loop {
            let bytes: usize = entries.iter().map(IndexEntry::encoded_len).sum();
            let per_block = (entries.len() * self.index_block_bytes / bytes).max(MIN_INDEX_BLOCK_ENTRIES);
            if entries.len() <= per_block {
                return ([encode_root(&entries), middle].concat(), entries.len() as u32, levels);
            }
            let kind = if levels == 1 { BlockKind::LeafIndex } else { BlockKind::IntermediateIndex };
            let put_chunk = |chunk: &[IndexEntry]| {
                let (offset, size) = self.output.put(kind, &encode_non_root(chunk));
                chunk[0].parent(offset, size)
            };
            let parents: Vec<_> = entries.chunks(per_block).map(put_chunk).collect();
            if levels == 1 {
                // A root above leaves ends with the place of the middle key: its leaf, and its rank there.
                let rank = (entries.len() - 1) / 2;
                parents[rank / per_block].put_location(&mut middle);
                middle.put_u32((rank % per_block) as u32);
            }
            entries = parents;
            levels += 1;
        }
    }

    fn file_info(&self, flushed_through: Sequence) -> FileInfo {
        let Totals { cells, key_bytes, value_bytes, earliest, latest, earliest_put } = self.totals;
        FileInfo::default()
            .with(name::EARLIEST_PUT, earliest_put.to_be_bytes())
            .with(name::CELL_FORMAT, CELLS_WITH_SEQUENCE_IDS)
            .with(name::MAJOR_COMPACTION, [0])
            .with(name::NEWEST_CELL, flushed_through.0.to_be_bytes())
            .with(name::FLUSHED_THROUGH, flushed_through.0.to_be_bytes())
            .with(name::TIME_RANGE, [earliest.to_be_bytes(), latest.to_be_bytes()].concat())
            .with(name::AVERAGE_KEY_BYTES, ((key_bytes / cells) as u32).to_be_bytes())
            .with(name::AVERAGE_VALUE_BYTES, ((value_bytes / cells) as u32).to_be_bytes())
            .with(name::CREATED, flushed_through.timestamp().to_be_bytes())
            .with(name::LAST_KEY, &self.last_key[..])
    }
}

impl Output {
    fn offset(&self) -> u64 {
        self.taken + self.pending.len() as u64
    }

    /// Gives the block's offset and size.
    fn put(&mut self, kind: BlockKind, payload: &[u8]) -> (u64, u32) {
        let offset = self.offset();
        put_block(kind, self.last_offsets[kind as usize].replace(offset), payload, &mut self.pending);
        (offset, (self.offset() - offset) as u32)
    }
}
