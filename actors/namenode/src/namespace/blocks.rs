//! Every block, as the journal has it, in 24 bytes. Where its replicas are is the BlockManager's to know.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use howdah_protocol::hdfs;

use super::pair::{Pair, WidePairs};
use super::slab::{IdSlab, Identified, Slot};

#[derive(Clone, Copy)]
pub struct Block {
    pub id: u64,
    pub generation: u64,
    pub length: u64,
    pub file: Slot,
    /// Its writer, or a recovery, has fixed its length.
    pub committed: bool,
}

struct Row {
    id: u64,
    file: Slot,
    generation_and_length: Pair,
    committed: bool,
}

const _: () = assert!(size_of::<Option<Row>>() == 24);

impl Block {
    pub fn to_wire(self) -> hdfs::Block {
        hdfs::Block::new(self.id, self.generation, self.length)
    }
}

impl Identified for Row {
    fn id(&self) -> u64 {
        self.id
    }
}

#[derive(Default)]
pub struct Blocks {
    blocks: IdSlab<Row>,
    wide: WidePairs,
    /// The UUIDs of the DataNodes, for each block that was written or reopened since its file was last closed.
    pipelines: BTreeMap<Slot, Box<[Arc<str>]>>,
}

impl Blocks {
    #[inline]
    pub fn get(&self, block: Slot) -> Block {
        let Row { id, file, generation_and_length, committed } = self.blocks[block];
        let (generation, length) = self.wide.unpack(block, generation_and_length);
        Block { id, generation, length, file, committed }
    }

    #[inline]
    pub fn find(&self, id: u64) -> Option<Slot> {
        self.blocks.find(id)
    }

    pub fn contains(&self, block: Slot) -> bool {
        self.blocks.rows().contains(block)
    }

    pub fn count(&self) -> usize {
        self.blocks.count()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, Block)> {
        self.blocks.rows().iter().map(|(slot, _)| (slot, self.get(slot)))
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

    pub(super) fn insert(&mut self, Block { id, generation, length, file, committed }: Block) -> Slot {
        let block = self.blocks.insert(Row { id, file, generation_and_length: Pair::default(), committed });
        self.reshape(block, (generation, length), committed);
        block
    }

    pub(super) fn reshape(&mut self, block: Slot, generation_and_length: (u64, u64), committed: bool) {
        let row = &mut self.blocks[block];
        (row.generation_and_length, row.committed) = (self.wide.pack(block, generation_and_length), committed);
    }

    /// Gives the file that it had.
    pub(super) fn set_file(&mut self, block: Slot, file: Slot) -> Slot {
        std::mem::replace(&mut self.blocks[block].file, file)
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
        let removed = self.get(block).to_wire();
        self.blocks.remove(block);
        self.wide.forget(block);
        (block, removed)
    }
}
