//! The state of every replica, by block. A block with up to three live replicas takes 8 bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use howdah_protocol::hdfs::Block;

use crate::datanodes::{Datanodes, NodeIndex, StorageKey};
use crate::namespace::{Blocks, Slot};

const INLINE_REPLICAS: usize = 3;
/// Rows come a page at a time, so growth copies nothing.
const PAGE_ROWS: usize = 1024;

/// The transitions are in [the parent module's table](super). All but `Uncounted` are *counted*: the replica was
/// reported in just the generation and length with which its block is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaState {
    Live,
    /// Somebody has met a bad checksum in it.
    Corrupt,
    /// It was chosen for deletion, and its node has not said that it is gone.
    Invalidated,
    Uncounted(UncountedReplica),
}

/// A node's latest word on a replica that is still being written, or that differs from its block.
///
/// A node that drops out of a pipeline, or misses a recovery or an append, keeps an old replica and has no cause to
/// speak of it before its next full report. Without this record, it could not be deleted until then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UncountedReplica {
    pub generation: u64,
    pub length: u64,
    /// No writer is adding to it.
    pub is_at_rest: bool,
    /// It has a pipeline's generation, on a node that is not in that pipeline.
    pub is_outside_pipeline: bool,
}

impl ReplicaState {
    pub fn is_counted(self) -> bool {
        !matches!(self, Self::Uncounted(_))
    }
}

impl UncountedReplica {
    pub fn as_block(self, id: u64) -> Block {
        Block::new(id, self.generation, self.length)
    }

    /// It has the generation of the settled block `stored`, and so some of its bytes, but will never count.
    pub fn is_mismatched(self, stored: Block) -> bool {
        self.generation == stored.generation
            && (self.is_outside_pipeline || (self.is_at_rest && self.length != stored.length()))
    }

    /// One of a newer generation never is. The NameNode may have started on an old copy of its journal, and then that
    /// replica holds acknowledged bytes which no other has.
    pub fn is_obsolete(self, stored: Block) -> bool {
        self.generation < stored.generation || self.is_mismatched(stored)
    }
}

/// What one storage holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// The counted ones.
    pub replicas: u64,
    /// Of the live ones. Wide enough for any lengths that clients may claim.
    pub bytes: u128,
}

impl Load {
    fn of(state: ReplicaState, length: u64) -> Self {
        Self { replicas: state.is_counted().into(), bytes: if state == ReplicaState::Live { length.into() } else { 0 } }
    }

    fn add(&mut self, other: Self) {
        *self = Self { replicas: self.replicas + other.replicas, bytes: self.bytes + other.bytes };
    }

    fn subtract(&mut self, other: Self) {
        let rest = self.replicas.checked_sub(other.replicas).zip(self.bytes.checked_sub(other.bytes));
        (self.replicas, self.bytes) = rest.expect("a storage's load includes each of its replicas");
    }
}

#[derive(Clone, Copy, Default)]
struct Row {
    /// Filled from the front; only when all are taken can there be more in `further`.
    storages: [Option<StorageKey>; INLINE_REPLICAS],
    /// The block's entries in `states`. Most blocks have none, and are spared the search.
    not_live: u16,
}

const _: () = assert!(size_of::<Row>() == 8);

/// Which of a storage's counted replicas have been heard of since its full report came.
struct Confirmations {
    /// A bit for each slot.
    slots: Vec<u64>,
    /// Of those that it had then. It does not fall when one is removed, so it may be too high.
    outstanding: u64,
}

impl Confirmations {
    fn has(&self, block: Slot) -> bool {
        self.slots.get(block as usize / 64).is_some_and(|word| word & (1 << (block % 64)) != 0)
    }
}

#[derive(Default)]
pub struct ReplicaMap {
    /// By the blocks' slots.
    pages: Vec<Box<[Row; PAGE_ROWS]>>,
    further: BTreeSet<(Slot, StorageKey)>,
    /// Of the replicas that are not `Live`.
    states: BTreeMap<(Slot, StorageKey), ReplicaState>,
    /// By their keys.
    holdings: Vec<Holding>,
}

#[derive(Default)]
struct Holding {
    load: Load,
    confirmations: Option<Confirmations>,
}

fn keys_of(block: Slot) -> RangeInclusive<(Slot, StorageKey)> {
    (block, StorageKey::MIN)..=(block, StorageKey::MAX)
}

impl ReplicaMap {
    pub fn of(&self, block: Slot) -> impl Iterator<Item = (StorageKey, ReplicaState)> {
        let are_all_live = self.row(block).not_live == 0;
        self.storages(block).map(move |storage| {
            let state = if are_all_live { None } else { self.states.get(&(block, storage)) };
            (storage, state.copied().unwrap_or(ReplicaState::Live))
        })
    }

    pub fn counted(&self, block: Slot) -> impl Iterator<Item = StorageKey> {
        self.of(block).filter(|(_, state)| state.is_counted()).map(|(storage, _)| storage)
    }

    pub fn uncounted(&self, block: Slot) -> impl Iterator<Item = (StorageKey, UncountedReplica)> {
        self.of(block).filter_map(|(storage, state)| match state {
            ReplicaState::Uncounted(replica) => Some((storage, replica)),
            _ => None,
        })
    }

    pub fn on_node(&self, nodes: &Datanodes, block: Slot, node: NodeIndex) -> Option<(StorageKey, ReplicaState)> {
        self.of(block).find(|(storage, _)| nodes.node_of(*storage).index == node)
    }

    pub fn load(&self, storage: StorageKey) -> Load {
        self.holding(storage).map(|it| it.load).unwrap_or_default()
    }

    /// Takes the place of whatever the node had of the block, on any storage. Counted twice, a replica could be deleted
    /// as its own excess.
    pub fn set(&mut self, blocks: &Blocks, nodes: &Datanodes, block: Slot, storage: StorageKey, state: ReplicaState) {
        assert!(blocks.get(block).committed || !state.is_counted(), "only a committed block has counted replicas");
        let length = blocks.get(block).length;
        match self.on_node(nodes, block, nodes.node_of(storage).index) {
            Some((same, former)) if same == storage => self.leave_state(block, length, storage, former),
            Some((other, _)) => {
                self.remove(block, length, other);
                self.list(block, storage);
            }
            None => self.list(block, storage),
        }
        self.enter_state(block, length, storage, state);
    }

    /// The storage has the block as it is committed. A replica that is counted already keeps its state, since nobody
    /// has read it to say so. Gives the state.
    pub fn count(&mut self, blocks: &Blocks, nodes: &Datanodes, block: Slot, storage: StorageKey) -> ReplicaState {
        self.confirm(block, storage).unwrap_or_else(|| {
            self.set(blocks, nodes, block, storage, ReplicaState::Live);
            ReplicaState::Live
        })
    }

    /// The block was `former` until now. An append may be adding to its replicas under the same generation, so they
    /// are not taken to be at rest.
    pub fn uncount_all(&mut self, block: Slot, former: Block) {
        let (generation, length) = (former.generation, former.length());
        let replica = UncountedReplica { generation, length, is_at_rest: false, is_outside_pipeline: false };
        for (storage, state) in self.of(block).filter(|(_, state)| state.is_counted()).collect::<Vec<_>>() {
            self.leave_state(block, length, storage, state);
            self.enter_state(block, length, storage, ReplicaState::Uncounted(replica));
        }
    }

    /// `length` is the block's.
    pub fn remove(&mut self, block: Slot, length: u64, storage: StorageKey) {
        let Some((_, state)) = self.of(block).find(|(listed, _)| *listed == storage) else { return };
        self.leave_state(block, length, storage, state);
        let last = self.storages(block).last().unwrap_or(storage);
        if self.row(block).storages.contains(&Some(storage)) {
            // The last one fills the gap.
            self.further.remove(&(block, last));
            for place in &mut self.row_mut(block).storages {
                *place = place.filter(|held| *held != last).map(|held| if held == storage { last } else { held });
            }
        } else {
            self.further.remove(&(block, storage));
        }
    }

    pub fn remove_uncounted(&mut self, blocks: &Blocks, is_affected: impl Fn(StorageKey) -> bool) {
        let uncounted = self.states.iter().filter(|(_, state)| !state.is_counted()).map(|(key, _)| *key);
        for (block, storage) in uncounted.filter(|(_, it)| is_affected(*it)).collect::<Vec<_>>() {
            self.remove(block, blocks.get(block).length, storage);
        }
    }

    /// From here on, notes which replicas of the storage are heard of.
    pub fn begin_confirming(&mut self, storage: StorageKey) {
        let outstanding = self.load(storage).replicas;
        self.holding_mut(storage).confirmations = Some(Confirmations { slots: Vec::new(), outstanding });
    }

    /// Gives the replica's state, if it is counted.
    pub fn confirm(&mut self, block: Slot, storage: StorageKey) -> Option<ReplicaState> {
        let state = self.counted_state(block, storage);
        let Some(confirmations) = &mut self.holding_mut(storage).confirmations else { return state };
        confirmations.outstanding -= u64::from(state.is_some() && !confirmations.has(block));
        let word = block as usize / 64;
        if word >= confirmations.slots.len() {
            confirmations.slots.resize(word + 1, 0);
        }
        confirmations.slots[word] |= 1 << (block % 64);
        state
    }

    /// If not, the report has left nothing out, and no look at every block is needed.
    pub fn may_have_unconfirmed(&self, storage: StorageKey) -> bool {
        self.confirmations(storage).is_some_and(|it| it.outstanding > 0)
    }

    pub fn is_unconfirmed(&self, block: Slot, storage: StorageKey) -> bool {
        self.counted_state(block, storage).is_some() && self.confirmations(storage).is_some_and(|it| !it.has(block))
    }

    pub fn end_confirming(&mut self, storage: StorageKey) {
        self.holding_mut(storage).confirmations = None;
    }

    pub fn check_invariants(&self, blocks: &Blocks, nodes: &Datanodes) {
        let (mut loads, mut entries, mut further) = (Vec::from_iter(self.holdings.iter().map(|it| it.load)), 0, 0);
        for block in 0..blocks.slot_limit() as Slot {
            let (row, mut count, mut not_live) = (self.row(block), 0_usize, 0);
            assert!(row.storages.is_sorted_by_key(Option::is_none), "a row is filled from the front");
            for (storage, state) in self.of(block) {
                assert!(blocks.contains(block), "a removed block leaves no replica to the next one in its slot");
                let (stored, node) = (blocks.get(block), nodes.node_of(storage).index);
                let is_elsewhere = |earlier: StorageKey| nodes.node_of(earlier).index != node;
                assert!(self.storages(block).take(count).all(is_elsewhere), "a node has block {} twice", stored.id);
                assert!(stored.committed || !state.is_counted(), "open block {} has a {state:?} replica", stored.id);
                loads[usize::from(storage.get())].subtract(Load::of(state, stored.length));
                count += 1;
                not_live += u16::from(state != ReplicaState::Live);
            }
            assert_eq!(row.not_live, not_live, "a row counts its replicas that are not live");
            entries += usize::from(not_live);
            further += count.saturating_sub(INLINE_REPLICAS);
        }
        assert_eq!(self.states.len(), entries, "each state is that of a listed replica");
        assert_eq!(self.further.len(), further, "only a full row has further replicas");
        assert!(loads.iter().all(|rest| *rest == Load::default()), "loads exceed their replicas by {loads:?}");
        for storage in (0..self.holdings.len()).filter_map(|key| StorageKey::new(key as u16)) {
            let Some(confirmations) = self.confirmations(storage) else { continue };
            let unconfirmed = blocks.iter().filter(|(block, _)| self.is_unconfirmed(*block, storage)).count();
            assert!(confirmations.outstanding >= unconfirmed as u64, "a report would not sweep what it left out");
        }
    }

    fn holding(&self, storage: StorageKey) -> Option<&Holding> {
        self.holdings.get(usize::from(storage.get()))
    }

    fn holding_mut(&mut self, storage: StorageKey) -> &mut Holding {
        let key = usize::from(storage.get());
        if key >= self.holdings.len() {
            self.holdings.resize_with(key + 1, Holding::default);
        }
        &mut self.holdings[key]
    }

    fn confirmations(&self, storage: StorageKey) -> Option<&Confirmations> {
        self.holding(storage)?.confirmations.as_ref()
    }

    fn row(&self, block: Slot) -> Row {
        self.pages.get(block as usize / PAGE_ROWS).map(|page| page[block as usize % PAGE_ROWS]).unwrap_or_default()
    }

    fn row_mut(&mut self, block: Slot) -> &mut Row {
        let page = block as usize / PAGE_ROWS;
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, || Box::new([Row::default(); PAGE_ROWS]));
        }
        &mut self.pages[page][block as usize % PAGE_ROWS]
    }

    fn storages(&self, block: Slot) -> impl Iterator<Item = StorageKey> {
        let inline = self.row(block).storages;
        let further = inline[INLINE_REPLICAS - 1].map(|_| self.further.range(keys_of(block)));
        inline.into_iter().flatten().chain(further.into_iter().flatten().map(|(_, storage)| *storage))
    }

    fn counted_state(&self, block: Slot, storage: StorageKey) -> Option<ReplicaState> {
        self.of(block).find(|(listed, _)| *listed == storage).map(|(_, state)| state).filter(|it| it.is_counted())
    }

    fn list(&mut self, block: Slot, storage: StorageKey) {
        match self.row_mut(block).storages.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(storage),
            None => drop(self.further.insert((block, storage))),
        }
    }

    fn enter_state(&mut self, block: Slot, length: u64, storage: StorageKey, state: ReplicaState) {
        if state != ReplicaState::Live {
            self.states.insert((block, storage), state);
            self.row_mut(block).not_live += 1;
        }
        self.holding_mut(storage).load.add(Load::of(state, length));
    }

    fn leave_state(&mut self, block: Slot, length: u64, storage: StorageKey, state: ReplicaState) {
        if state != ReplicaState::Live {
            self.states.remove(&(block, storage));
            self.row_mut(block).not_live -= 1;
        }
        self.holding_mut(storage).load.subtract(Load::of(state, length));
    }
}
