//! Every block, and where its replicas are. A block takes 40 bytes, with three replicas inside.
//!
//! Ids, generations, lengths and the nodes of a pipeline come from edits. Replicas come from DataNodes' reports, and
//! are learnt again after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::ops::{Index, Range};

use howdah_protocol::hdfs;

use super::slab::{IdSlab, Identified, Slot};

/// Names one directory of one DataNode.
pub type StorageKey = NonZero<u16>;

const INLINE_REPLICAS: usize = 3;

pub struct Block {
    pub id: u64,
    pub generation: u64,
    pub length: u64,
    pub file: Slot,
    /// Its writer, or a recovery, has fixed its length.
    pub committed: bool,
    /// Filled from the front; only when all are taken can there be more in `further_replicas`.
    replicas: [Option<StorageKey>; INLINE_REPLICAS],
}

const _: () = assert!(size_of::<Option<Block>>() == 40);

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

/// A node of the pipeline of a block of an open file, or of one that its writer is setting up.
#[derive(Clone, Debug)]
pub struct Holder {
    pub node: String,
    pub storage: Option<StorageKey>,
    /// A finished replica, reported before there was a committed block to compare it with.
    pub finished: Option<hdfs::Block>,
}

/// A block that no file has any more, and everywhere it may be.
pub struct Orphan {
    pub block: hdfs::Block,
    pub replicas: Vec<StorageKey>,
    pub holders: Vec<Holder>,
}

/// A replica of a block that has changed since.
pub type Displaced = (StorageKey, hdfs::Block);

/// Why a replica that is there does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Corrupt,
    /// Its node has been told to delete it, and has not said that it did.
    Doomed,
}

/// What one storage holds.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub replicas: u64,
    /// Of those without a flaw.
    pub bytes: u64,
}

/// Which of a storage's replicas have been heard of since its full report came.
struct Audit {
    confirmed_slots: Vec<u64>,
    /// Of those that it had then.
    unconfirmed: u64,
}

#[derive(Default)]
pub struct Blocks {
    blocks: IdSlab<Block>,
    further_replicas: BTreeSet<(Slot, StorageKey)>,
    flaws: BTreeMap<(Slot, StorageKey), Flaw>,
    loads: BTreeMap<StorageKey, Load>,
    audits: BTreeMap<StorageKey, Audit>,
    /// For the blocks of open files.
    pipelines: BTreeMap<Slot, Vec<Holder>>,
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

    pub fn count(&self) -> usize {
        self.blocks.count()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Block)> {
        self.blocks.rows().iter()
    }

    /// The blocks in a range of slots.
    pub fn within(&self, slots: Range<usize>) -> impl Iterator<Item = Slot> {
        slots.map(|slot| slot as Slot).filter(|slot| self.blocks.rows().contains(*slot))
    }

    /// Above every block's slot.
    pub fn slot_limit(&self) -> usize {
        self.blocks.rows().slot_limit()
    }

    /// The storages with a replica of the committed generation and length, flawed ones too.
    pub fn replicas(&self, block: Slot) -> impl Iterator<Item = StorageKey> {
        let inline = self[block].replicas;
        let further = inline[INLINE_REPLICAS - 1]
            .map(|_| self.further_replicas.range((block, StorageKey::MIN)..=(block, StorageKey::MAX)));
        inline.into_iter().flatten().chain(further.into_iter().flatten().map(|(_, storage)| *storage))
    }

    pub fn has_replica(&self, block: Slot, storage: StorageKey) -> bool {
        self.replicas(block).any(|holder| holder == storage)
    }

    pub fn flaw(&self, block: Slot, storage: StorageKey) -> Option<Flaw> {
        self.flaws.get(&(block, storage)).copied()
    }

    pub fn load(&self, storage: StorageKey) -> Load {
        self.loads.get(&storage).copied().unwrap_or_default()
    }

    pub fn add_replica(&mut self, block: Slot, storage: StorageKey) {
        self.confirm(block, storage);
        if self.has_replica(block, storage) {
            return;
        }
        match self.blocks[block].replicas.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(storage),
            None => drop(self.further_replicas.insert((block, storage))),
        }
        let load = self.loads.entry(storage).or_default();
        *load = Load { replicas: load.replicas + 1, bytes: load.bytes.wrapping_add(self.blocks[block].length) };
    }

    pub fn remove_replica(&mut self, block: Slot, storage: StorageKey) {
        if !self.has_replica(block, storage) {
            return;
        }
        self.set_flaw(block, storage, Flaw::Doomed);
        self.flaws.remove(&(block, storage));
        self.loads.entry(storage).or_default().replicas -= 1;
        let last = self.replicas(block).last().unwrap_or(storage);
        let inline = &mut self.blocks[block].replicas;
        if last == storage || inline.contains(&Some(storage)) {
            // The last one fills the gap.
            self.further_replicas.remove(&(block, last));
            *inline = inline
                .map(|place| place.filter(|held| *held != last).map(|held| if held == storage { last } else { held }));
        } else {
            self.further_replicas.remove(&(block, storage));
        }
    }

    /// For a replica that the block has.
    pub fn set_flaw(&mut self, block: Slot, storage: StorageKey, flaw: Flaw) {
        if self.flaws.insert((block, storage), flaw).is_none() {
            let load = self.loads.entry(storage).or_default();
            load.bytes = load.bytes.wrapping_sub(self.blocks[block].length);
        }
    }

    pub fn clear_flaw(&mut self, block: Slot, storage: StorageKey) {
        if self.flaws.remove(&(block, storage)).is_some() {
            let load = self.loads.entry(storage).or_default();
            load.bytes = load.bytes.wrapping_add(self.blocks[block].length);
        }
    }

    /// From here on, notes which replicas of the storage are heard of.
    pub fn begin_audit(&mut self, storage: StorageKey) {
        self.audits.insert(storage, Audit { confirmed_slots: Vec::new(), unconfirmed: self.load(storage).replicas });
    }

    pub fn confirm(&mut self, block: Slot, storage: StorageKey) {
        let had = self.has_replica(block, storage);
        let Some(audit) = self.audits.get_mut(&storage) else { return };
        let (word, bit) = (block as usize / 64, 1 << (block % 64));
        if word >= audit.confirmed_slots.len() {
            audit.confirmed_slots.resize(word + 1, 0);
        }
        audit.unconfirmed -= u64::from(had && audit.confirmed_slots[word] & bit == 0);
        audit.confirmed_slots[word] |= bit;
    }

    /// False is sure, and spares a look at every block.
    pub fn may_have_unconfirmed(&self, storage: StorageKey) -> bool {
        self.audits.get(&storage).is_some_and(|audit| audit.unconfirmed > 0)
    }

    pub fn is_unconfirmed(&self, block: Slot, storage: StorageKey) -> bool {
        let is_marked = |audit: &Audit| {
            audit.confirmed_slots.get(block as usize / 64).is_some_and(|word| word & (1 << (block % 64)) != 0)
        };
        self.has_replica(block, storage) && self.audits.get(&storage).is_some_and(|audit| !is_marked(audit))
    }

    pub fn end_audit(&mut self, storage: StorageKey) {
        self.audits.remove(&storage);
    }

    pub fn holders(&self, block: Slot) -> &[Holder] {
        self.pipelines.get(&block).map_or(&[], Vec::as_slice)
    }

    /// Notes what a node has of a block of an open file.
    pub fn note_holder(&mut self, block: Slot, holder: Holder) {
        let Some(holders) = self.pipelines.get_mut(&block) else { return };
        match holders.iter_mut().find(|known| known.node == holder.node) {
            Some(known) => *known = holder,
            None => holders.push(holder),
        }
    }

    pub(super) fn insert(&mut self, id: u64, generation: u64, file: Slot) -> Slot {
        self.blocks.insert(Block {
            id,
            generation,
            length: 0,
            file,
            committed: false,
            replicas: [None; INLINE_REPLICAS],
        })
    }

    /// Keeps what is known of the nodes that stay.
    pub(super) fn set_pipeline(&mut self, block: Slot, nodes: &[String]) {
        let known = self.holders(block);
        let holder = |node: &String| {
            known.iter().find(|known| known.node == *node).cloned().unwrap_or_else(|| Holder {
                node: node.clone(),
                storage: None,
                finished: None,
            })
        };
        let holders = nodes.iter().map(holder).collect();
        self.pipelines.insert(block, holders);
    }

    pub(super) fn move_to(&mut self, block: Slot, file: Slot) {
        self.blocks[block].file = file;
    }

    pub(super) fn end_pipeline(&mut self, block: Slot) {
        self.pipelines.remove(&block);
    }

    /// Replicas count again only if they were reported finished in just this shape. Returns those that it had.
    pub(super) fn update(&mut self, block: Slot, generation: u64, length: u64, committed: bool) -> Vec<Displaced> {
        let former = self[block].to_wire();
        let displaced = self.forget_replicas(block).into_iter().map(|storage| (storage, former)).collect();
        let row = &mut self.blocks[block];
        (row.generation, row.length, row.committed) = (generation, length, committed);
        let shape = Some(row.to_wire());
        let matching = self.holders(block).iter().filter(|holder| committed && holder.finished == shape);
        for storage in matching.filter_map(|holder| holder.storage).collect::<Vec<_>>() {
            self.add_replica(block, storage);
        }
        displaced
    }

    pub(super) fn remove(&mut self, block: Slot) -> Orphan {
        let replicas = self.forget_replicas(block);
        let holders = self.pipelines.remove(&block).unwrap_or_default();
        Orphan { block: self.blocks.remove(block).to_wire(), replicas, holders }
    }

    fn forget_replicas(&mut self, block: Slot) -> Vec<StorageKey> {
        let replicas: Vec<_> = self.replicas(block).collect();
        replicas.iter().for_each(|storage| self.remove_replica(block, *storage));
        replicas
    }
}
