//! Every block, as the journal has it, in 32 bytes. Where its replicas are is the BlockManager's to know.

use std::collections::BTreeMap;
use std::ops::{Index, Range};
use std::sync::Arc;

use howdah_protocol::hdfs;

use super::slab::{IdSlab, Identified, Slot};

pub struct Block {
    pub id: u64,
    pub generation: u64,
    pub length: u64,
    pub file: Slot,
    /// Its writer, or a recovery, has fixed its length.
    pub committed: bool,
}

const _: () = assert!(size_of::<Option<Block>>() == 32);

impl Block {
    pub fn to_wire(&self) -> hdfs::Block {
        hdfs::Block::new(self.id, self.generation, self.length)
    }
}

impl Identified for Block {
    fn id(&self) -> u64 {
        self.id
    }
}

#[derive(Default)]
pub struct Blocks {
    blocks: IdSlab<Block>,
    /// The UUIDs of the DataNodes, for each block that was written or reopened since its file was last closed.
    pipelines: BTreeMap<Slot, Box<[Arc<str>]>>,
}

impl Index<Slot> for Blocks {
    type Output = Block;

    fn index(&self, block: Slot) -> &Block {
        &self.blocks[block]
    }
}

impl Blocks {
    pub fn find(&self, id: u64) -> Option<Slot> {
        self.blocks.find(id)
    }

    pub fn contains(&self, block: Slot) -> bool {
        self.blocks.rows().contains(block)
    }

    pub fn count(&self) -> usize {
        self.blocks.count()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Block)> {
        self.blocks.rows().iter()
    }

    /// The blocks in a range of slots.
    pub fn within(&self, slots: Range<usize>) -> impl Iterator<Item = Slot> {
        (slots.start..slots.end.min(self.slot_limit())).map(|slot| slot as Slot).filter(|slot| self.contains(*slot))
    }

    /// Above every block's slot.
    pub fn slot_limit(&self) -> usize {
        self.blocks.rows().slot_limit()
    }

    pub fn pipeline(&self, block: Slot) -> &[Arc<str>] {
        self.pipelines.get(&block).map_or(&[], |nodes| nodes)
    }

    pub fn has_pipeline(&self, block: Slot) -> bool {
        !self.pipeline(block).is_empty()
    }

    pub fn pipelines(&self) -> impl Iterator<Item = (Slot, &[Arc<str>])> {
        self.pipelines.iter().map(|(block, nodes)| (*block, &**nodes))
    }

    pub(super) fn insert(&mut self, block: Block) -> Slot {
        self.blocks.insert(block)
    }

    pub(super) fn get_mut(&mut self, block: Slot) -> &mut Block {
        &mut self.blocks[block]
    }

    /// No nodes keep the pipeline that it has.
    pub(super) fn set_pipeline(&mut self, block: Slot, nodes: &[String]) {
        if !nodes.is_empty() {
            self.pipelines.insert(block, nodes.iter().map(|node| node.as_str().into()).collect());
        }
    }

    /// Says whether it had one.
    pub(super) fn end_pipeline(&mut self, block: Slot) -> bool {
        self.pipelines.remove(&block).is_some()
    }

    pub(super) fn remove(&mut self, block: Slot) -> (Slot, hdfs::Block) {
        self.end_pipeline(block);
        (block, self.blocks.remove(block).to_wire())
    }
}
