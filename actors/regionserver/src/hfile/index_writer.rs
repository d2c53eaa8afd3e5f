//! Builds the index of a file. A leaf is written when it is full, so only an entry for each leaf stays in memory.

use std::mem;

use bytes::BufMut;

use super::block::{BlockKind, BlockWriter, Location};
use super::index::Entries;

/// Each level of the index is smaller than the one below, however long the keys are.
const MIN_BLOCK_ENTRIES: usize = 16;

pub struct IndexWriter {
    block_bytes: usize,
    leaf: Entries,
    /// An entry for each leaf that is written.
    leaves: Entries,
    /// The number of data blocks up to the end of each of those.
    blocks_through_leaf: Vec<usize>,
    uncompressed_bytes: u64,
}

pub struct Root {
    pub offset: u64,
    pub entries: u32,
    pub levels: u32,
    /// Of all levels.
    pub uncompressed_bytes: u64,
}

impl IndexWriter {
    pub fn new(block_bytes: usize) -> Self {
        let (leaf, leaves) = Default::default();
        Self { block_bytes, leaf, leaves, blocks_through_leaf: Vec::new(), uncompressed_bytes: 0 }
    }

    pub fn add(&mut self, data_block: Location, key: &[u8], out: &mut BlockWriter) {
        if self.is_full(&self.leaf) {
            self.end_leaf(out);
        }
        self.leaf.push(data_block, key);
    }

    /// Writes levels until one fits a block, and that one as the root.
    pub fn finish(mut self, out: &mut BlockWriter) -> Root {
        let (mut level, mut levels, mut middle) = (mem::take(&mut self.leaf), 1, Vec::new());
        if self.leaves.len() > 0 {
            self.leaf = level;
            self.end_leaf(out);
            middle = self.middle();
            (level, levels) = (mem::take(&mut self.leaves), 2);
        }
        while levels > 1 && level.len() > MIN_BLOCK_ENTRIES && level.size() > self.block_bytes {
            let (mut parents, mut block) = (Entries::default(), Entries::default());
            for (position, (location, key)) in level.iter().enumerate() {
                block.push(location, key);
                if self.is_full(&block) || position + 1 == level.len() {
                    self.uncompressed_bytes += put_child(BlockKind::IntermediateIndex, &mut block, &mut parents, out);
                }
            }
            (level, levels) = (parents, levels + 1);
        }
        let mut payload = Vec::new();
        level.put_root(&mut payload);
        payload.put_slice(&middle);
        let uncompressed_bytes = self.uncompressed_bytes + payload.len() as u64;
        let offset = out.put(BlockKind::RootIndex, &payload).offset;
        Root { offset, entries: level.len() as u32, levels, uncompressed_bytes }
    }

    fn is_full(&self, block: &Entries) -> bool {
        block.len() >= MIN_BLOCK_ENTRIES && block.size() >= self.block_bytes
    }

    fn end_leaf(&mut self, out: &mut BlockWriter) {
        self.blocks_through_leaf.push(self.blocks_through_leaf.last().unwrap_or(&0) + self.leaf.len());
        self.uncompressed_bytes += put_child(BlockKind::LeafIndex, &mut self.leaf, &mut self.leaves, out);
    }

    /// A root above leaves ends with the place of the middle key: its leaf, and its rank there.
    fn middle(&self) -> Vec<u8> {
        let through = &self.blocks_through_leaf;
        let rank = (through[through.len() - 1] - 1) / 2;
        let earlier_leaves = &through[..through.partition_point(|blocks| *blocks <= rank)];
        let mut out = Vec::new();
        self.leaves.get(earlier_leaves.len()).expect("each block is in a leaf").0.put(&mut out);
        out.put_u32((rank - earlier_leaves.last().unwrap_or(&0)) as u32);
        out
    }
}

/// Empties `child` into a block, and gives the size of its payload.
fn put_child(kind: BlockKind, child: &mut Entries, parent: &mut Entries, out: &mut BlockWriter) -> u64 {
    let child = mem::take(child);
    let payload = child.non_root();
    parent.push(out.put(kind, &payload), child.get(0).expect("no index block is empty").1);
    payload.len() as u64
}
