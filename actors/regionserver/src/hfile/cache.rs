//! The blocks that a server keeps in memory, checked and unpacked.
//!
//! A new block waits in a small cold part, and stays only if it is used again. So one pass over a large table does
//! not push out the blocks in regular use.

use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

use super::block::{Block, BlockKind};

/// A block must fit its shard, so a small cache has few. The number does not follow the machine's cores, and the hash
/// has no random key, so that one seed gives one trace.
const SHARD_BYTES: u64 = 8 << 20;
const MAX_SHARDS: u64 = 32;
const USUAL_BLOCK_BYTES: u64 = 32 << 10;
const HOT_PART: f64 = 0.9;
/// The cache's entry for a block, and the heads of its allocations.
const ENTRY_BYTES: usize = 336;
/// A file that has put in no more blocks takes them out one by one. For any other, the whole cache is searched.
const MAX_LISTED_BLOCKS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BlockId {
    file: u64,
    offset: u64,
    /// A damaged index cannot get a block of one kind taken for another.
    kind: BlockKind,
}

#[derive(Clone)]
struct BySize;

impl Weighter<BlockId, Arc<Block>> for BySize {
    fn weight(&self, _: &BlockId, block: &Arc<Block>) -> u64 {
        (ENTRY_BYTES + block.size()) as u64
    }
}

struct Shared {
    blocks: Cache<BlockId, Arc<Block>, BySize, BuildHasherDefault<DefaultHasher>>,
    files: AtomicU64,
}

#[derive(Clone)]
pub struct BlockCache(Arc<Shared>);

impl BlockCache {
    pub fn new(bytes: u64) -> Self {
        let options = OptionsBuilder::new()
            .shards((bytes / SHARD_BYTES).clamp(1, MAX_SHARDS) as usize)
            .estimated_items_capacity((bytes / USUAL_BLOCK_BYTES).clamp(1, 1 << 20) as usize)
            .weight_capacity(bytes)
            .hot_allocation(HOT_PART)
            .build()
            .expect("both capacities are given");
        let blocks = Cache::with_options(options, BySize, BuildHasherDefault::default(), DefaultLifecycle::default());
        Self(Arc::new(Shared { blocks, files: AtomicU64::new(0) }))
    }

    #[cfg(test)]
    pub fn used_bytes(&self) -> u64 {
        self.0.blocks.weight()
    }

    pub(super) fn for_new_file(&self) -> FileCache {
        FileCache {
            shared: self.0.clone(),
            file: self.0.files.fetch_add(1, Ordering::Relaxed),
            listed: Mutex::default(),
        }
    }
}

/// One file's part of the cache, which goes when the file does.
pub struct FileCache {
    shared: Arc<Shared>,
    file: u64,
    listed: Mutex<Vec<BlockId>>,
}

impl FileCache {
    pub fn get(&self, kind: BlockKind, offset: u64) -> Option<Arc<Block>> {
        self.shared.blocks.get(&BlockId { file: self.file, offset, kind })
    }

    /// Does not count as a use.
    pub fn peek(&self, kind: BlockKind, offset: u64) -> Option<Arc<Block>> {
        self.shared.blocks.peek(&BlockId { file: self.file, offset, kind })
    }

    pub fn insert(&self, kind: BlockKind, offset: u64, block: Arc<Block>) {
        let id = BlockId { file: self.file, offset, kind };
        self.shared.blocks.insert(id, block);
        let mut listed = self.listed.lock();
        if listed.len() <= MAX_LISTED_BLOCKS {
            listed.push(id);
        }
    }
}

impl Drop for FileCache {
    fn drop(&mut self) {
        match self.listed.get_mut() {
            many if many.len() > MAX_LISTED_BLOCKS => self.shared.blocks.retain(|id, _| id.file != self.file),
            few => few.iter().for_each(|id| drop(self.shared.blocks.remove(id))),
        }
    }
}
