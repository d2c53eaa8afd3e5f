//! Deletes the replicas that a block can do without: those in excess, the corrupt, and its leftovers.
//!
//! A replica counts as sound until somebody meets its damage, and the one that is to go may hold the only good copy of
//! some chunk. So none goes until a replica that stays has just passed all its checksums: it has arrived as a copy, or
//! its node has been told to read it through.

use std::collections::BTreeSet;

use super::copies::Task;
use super::redundancy::Need;
use super::{Caller, Namesystem};
use crate::datanodes::{Node, NodeIndex, Standing};
use crate::namespace::{Flaw, Slot, StorageKey};

/// A replica has just passed all its checksums.
#[derive(Clone, Copy)]
pub struct Verified {
    pub node: NodeIndex,
    /// If it has been moved there, the first choice for a replica that is in excess.
    pub to_vacate: Option<StorageKey>,
}

impl Namesystem {
    /// For a block that is settled, and has a sound replica.
    pub(super) fn trim(&mut self, caller: &Caller<'_>, block: Slot, verified: Option<Verified>) {
        let Some(surplus) = self.surplus(caller, block, verified) else { return };
        let keepers = || self.keepers(caller, block, &surplus).map(|storage| self.datanodes.node_of(storage).index);
        let is_safe = verified.is_some_and(|verified| keepers().any(|node| node == verified.node));
        // Apache's DataNodes take no order to read a replica through.
        if is_safe || !keepers().any(|node| self.copies.can_mend(node)) {
            surplus.into_iter().for_each(|storage| self.doom(block, storage));
            self.delete_waste(block);
        } else {
            self.redundancy.needy.insert((Need::Verification, self.namespace.blocks[block].id));
        }
    }

    /// False if the block has to wait for one of its nodes to be free.
    pub(super) fn plan_verification(&mut self, caller: &Caller<'_>, block: Slot) -> bool {
        let is_under_way = self.copies.is_mending(self.namespace.blocks[block].id);
        let Some(surplus) = self.surplus(caller, block, None).filter(|_| !is_under_way) else { return true };
        let keepers = self.keepers(caller, block, &surplus).collect();
        self.plan_mend(caller, block, keepers, Task::Verify)
    }

    /// The replica counts for nothing from here on, but stays in the map until its node says that it is gone.
    pub(super) fn doom(&mut self, block: Slot, storage: StorageKey) {
        self.namespace.blocks.set_flaw(block, storage, Flaw::Doomed);
        let node = self.datanodes.node_of(storage).index;
        self.datanodes.at_mut(node).deletions.push_back(self.namespace.blocks[block].to_wire());
    }

    /// The replicas in the map that can go. None if there are none, and no leftovers either.
    fn surplus(&mut self, caller: &Caller<'_>, block: Slot, verified: Option<Verified>) -> Option<Vec<StorageKey>> {
        let mut surplus: Vec<_> = self.flawed_replicas(caller, block, Flaw::Corrupt).collect();
        let serving = self.serving(caller, block).count();
        if serving < self.wanted(block) {
            surplus.truncate(usize::from(self.must_make_room(caller, block)));
        }
        for _ in self.replication(block)..serving {
            match self.choose_spare(caller, block, &surplus, verified) {
                Some(spare) => surplus.push(spare),
                None => self.redundancy.has_unfinished = true,
            }
        }
        (!surplus.is_empty() || self.has_waste(block)).then_some(surplus)
    }

    fn keepers(&self, caller: &Caller<'_>, block: Slot, surplus: &[StorageKey]) -> impl Iterator<Item = StorageKey> {
        self.sound_replicas(caller, block).filter(move |storage| !surplus.contains(storage))
    }

    /// Every node has a replica, and no corrupt one can be rebuilt where it is.
    fn must_make_room(&self, caller: &Caller<'_>, block: Slot) -> bool {
        let in_service = |storage: &StorageKey| self.datanodes.node_of(*storage).standing == Standing::InService;
        self.live_replicas(caller, block).filter(in_service).count() >= self.redundancy.reach.nodes
            && self.flawed_replicas(caller, block, Flaw::Doomed).next().is_none()
            && self.rebuildable(caller, block).next().is_none()
    }

    /// One whose loss keeps the block in two racks, on the fullest node. None while any holder may have changed unseen.
    fn choose_spare(
        &self,
        caller: &Caller<'_>,
        block: Slot,
        chosen: &[StorageKey],
        verified: Option<Verified>,
    ) -> Option<StorageKey> {
        let left = self.serving(caller, block).filter(|storage| !chosen.contains(storage));
        let holders: Vec<_> = left.map(|storage| (storage, self.datanodes.node_of(storage))).collect();
        holders.iter().all(|(_, node)| self.datanodes.is_known(node, caller.now)).then_some(())?;
        let rank = |(storage, node): &&(StorageKey, &Node)| {
            let racks_left: BTreeSet<_> =
                holders.iter().filter(|(other, _)| other != storage).map(|(_, node)| &node.rack).collect();
            let preference = verified.map(|it| (it.to_vacate == Some(*storage), it.node != node.index));
            (racks_left.len().min(2), preference, self.fullness(node, 0).to_bits())
        };
        holders.iter().max_by_key(rank).map(|(storage, _)| *storage)
    }
}
