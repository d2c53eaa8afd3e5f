//! Replicas that the block map does not count, and their deletion.
//!
//! A node that drops out of a pipeline, or misses a recovery or an append, keeps an old replica and has no cause to
//! speak of it before its next full report. So each node's latest word on a block is kept until its replica counts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use howdah_protocol::hdfs::{Block, Command, NO_DELETION_REPORT};

use super::{Caller, Namesystem};
use crate::datanodes::NodeIndex;
use crate::namespace::{Flaw, Orphan, Slot, StorageKey};

/// By block id.
pub type Leftovers = BTreeMap<(u64, NodeIndex), Leftover>;

pub struct Leftover {
    pub storage: StorageKey,
    pub replica: Block,
    /// No writer is adding to it.
    pub is_at_rest: bool,
    /// It has a pipeline's generation, on a node that is not in that pipeline.
    pub is_bystander: bool,
}

impl Leftover {
    /// It has the generation of the settled block `stored`, and so some of its bytes, but will never count.
    fn is_misfit_of(&self, stored: Block) -> bool {
        self.replica.generation == stored.generation
            && (self.is_bystander || (self.is_at_rest && self.replica != stored))
    }

    /// A newer one is not: it may show that the journal is an old copy.
    fn is_waste_of(&self, stored: Block) -> bool {
        self.replica.generation < stored.generation || self.is_misfit_of(stored)
    }
}

fn of_block(id: u64) -> RangeInclusive<(u64, NodeIndex)> {
    (id, 0)..=(id, NodeIndex::MAX)
}

impl Namesystem {
    pub(super) fn note_leftover(&mut self, leftover: Leftover) {
        self.leftovers.insert((leftover.replica.id, self.datanodes.node_of(leftover.storage).index), leftover);
    }

    /// For a block whose writer has just fixed its length.
    pub(super) fn count_whole_bystanders(&mut self, block: Slot) {
        let stored = self.namespace.blocks[block].to_wire();
        let is_whole = |it: &Leftover| it.is_bystander && it.is_at_rest && it.replica == stored;
        for (_, whole) in self.leftovers.extract_if(of_block(stored.id), |_, it| is_whole(it)) {
            self.namespace.blocks.add_replica(block, whole.storage);
        }
    }

    pub(super) fn forget_leftover(&mut self, storage: StorageKey, block: u64) {
        self.leftovers.remove(&(block, self.datanodes.node_of(storage).index));
    }

    /// The node has registered, and its full report will say what it still has.
    pub(super) fn forget_leftovers_of(&mut self, node: NodeIndex) {
        self.leftovers.retain(|(_, holder), _| *holder != node);
    }

    /// Where a settled block has replicas of its generation and another length, such as one whose file was cut.
    pub(super) fn misfits(&self, block: Slot) -> impl Iterator<Item = StorageKey> {
        let stored = self.namespace.blocks[block].to_wire();
        let leftovers = self.leftovers.range(of_block(stored.id)).map(|(_, leftover)| leftover);
        leftovers.filter(move |it| it.is_misfit_of(stored)).map(|it| it.storage)
    }

    /// For a block that is settled.
    pub(super) fn has_waste(&self, block: Slot) -> bool {
        let stored = self.namespace.blocks[block].to_wire();
        self.leftovers.range(of_block(stored.id)).any(|(_, it)| it.is_waste_of(stored))
    }

    pub(super) fn delete_waste(&mut self, block: Slot) {
        let stored = self.namespace.blocks[block].to_wire();
        for ((_, node), leftover) in self.leftovers.extract_if(of_block(stored.id), |_, it| it.is_waste_of(stored)) {
            self.datanodes.at_mut(node).deletions.push_back(leftover.replica);
        }
    }

    /// Forgets what was said of a settled block by the nodes whose replicas now count.
    pub(super) fn forget_counted(&mut self, block: Slot) {
        let id = self.namespace.blocks[block].id;
        if self.leftovers.range(of_block(id)).next().is_some() {
            for storage in self.namespace.blocks.replicas(block).collect::<Vec<_>>() {
                self.forget_leftover(storage, id);
            }
        }
    }

    pub(super) fn delete_everywhere(&mut self, Orphan { block, replicas, holders }: Orphan) {
        let with_replica = replicas.into_iter().map(|storage| self.datanodes.node_of(storage).index);
        let in_pipeline = holders.iter().filter_map(|holder| self.datanodes.index_of(&holder.node));
        let mut held: BTreeMap<_, _> = in_pipeline.map(|node| (node, block)).collect();
        let leftovers = self.leftovers.extract_if(of_block(block.id), |_, _| true);
        held.extend(leftovers.map(|((_, node), leftover)| (node, leftover.replica)));
        held.extend(with_replica.map(|node| (node, block)));
        held.into_iter().for_each(|(node, replica)| self.delete_unreported(node, replica));
    }

    pub(super) fn delete_unreported(&mut self, node: NodeIndex, replica: Block) {
        self.datanodes.at_mut(node).deletions.push_back(Block { length: Some(NO_DELETION_REPORT), ..replica });
        self.effects.news.extend(self.awaits_deletions(&self.datanodes.all()[node]).then_some(super::Awaited::Command));
    }

    pub(super) fn order_deletions(&mut self, caller: &Caller<'_>, node: NodeIndex) -> Option<Command> {
        let waiting = &mut self.datanodes.at_mut(node).deletions;
        let mut due: Vec<_> = waiting.drain(..waiting.len().min(self.config.deletions_per_heartbeat)).collect();
        due.retain(|replica| !self.is_overtaken(caller, node, *replica) && !self.reprieve(caller, node, *replica));
        (!due.is_empty()).then(|| Command::invalidate(&self.namespace.identity.pool, due))
    }

    /// Keeps a replica whose block has lost all its sound ones while the order waited, and says so. Why it was to go is
    /// not known any more, so it is taken for corrupt until it has been read through.
    fn reprieve(&mut self, caller: &Caller<'_>, node: NodeIndex, replica: Block) -> bool {
        let is_needed = |block: &Slot| {
            self.namespace.blocks[*block].generation == replica.generation
                && self.is_settled(*block)
                && self.sound_replicas(caller, *block).next().is_none()
        };
        let Some(block) = self.namespace.blocks.find(replica.id).filter(is_needed) else { return false };
        let doomed = self.namespace.blocks.replicas(block).find(|it| self.datanodes.node_of(*it).index == node);
        doomed.into_iter().for_each(|storage| self.namespace.blocks.set_flaw(block, storage, Flaw::Corrupt));
        self.review_soon(replica.id);
        true
    }

    /// Whether an order to delete has waited for so long that the node has a new copy of the block, or is getting one.
    fn is_overtaken(&self, caller: &Caller<'_>, node: NodeIndex, replica: Block) -> bool {
        let Some(block) = self.namespace.blocks.find(replica.id) else { return false };
        // A replica that differs from the block is in the way of the copy.
        let is_coming =
            replica == self.namespace.blocks[block].to_wire() && self.copies.targets(replica.id).any(|it| it == node);
        is_coming || self.sound_replicas(caller, block).any(|it| self.datanodes.node_of(it).index == node)
    }
}
