//! Replicas that the block map does not count, and their deletion.
//!
//! A node that drops out of a pipeline, or misses a recovery or an append, keeps an old replica and has no cause to
//! speak of it before its next full report. So each node's latest word on a block is kept until its replica counts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use howdah_protocol::hdfs::{Block, Command, NO_DELETION_REPORT};

use super::{Caller, Namesystem};
use crate::datanodes::NodeIndex;
use crate::namespace::{Orphan, Slot, StorageKey};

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

    /// For a block that is settled, and has a sound replica.
    pub(super) fn delete_leftovers(&mut self, block: Slot) {
        let stored = self.namespace.blocks[block].to_wire();
        if self.leftovers.range(of_block(stored.id)).next().is_none() {
            return;
        }
        for storage in self.namespace.blocks.replicas(block).collect::<Vec<_>>() {
            self.forget_leftover(storage, stored.id);
        }
        // A newer one may show that the journal is an old copy.
        let is_outdated = |it: &Leftover| {
            let is_astray = it.is_bystander || (it.is_at_rest && it.replica != stored);
            it.replica.generation < stored.generation || (it.replica.generation == stored.generation && is_astray)
        };
        for ((_, node), leftover) in self.leftovers.extract_if(of_block(stored.id), |_, it| is_outdated(it)) {
            self.datanodes.at_mut(node).deletions.push_back(leftover.replica);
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
    }

    pub(super) fn order_deletions(&mut self, caller: &Caller<'_>, node: NodeIndex) -> Option<Command> {
        let waiting = &mut self.datanodes.at_mut(node).deletions;
        let mut due: Vec<_> = waiting.drain(..waiting.len().min(self.config.deletions_per_heartbeat)).collect();
        due.retain(|replica| !self.is_overtaken(caller, node, *replica));
        (!due.is_empty()).then(|| Command::invalidate(&self.namespace.identity.pool, due))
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
