//! Chooses the replicas that a block can do without, and invalidates them: those in excess of its replication, the
//! corrupt, and the obsolete. No replica of a block that a file still has is chosen for deletion anywhere else.
//!
//! A replica counts as live until somebody meets its damage, and the one that is to go may hold the only good copy of
//! some chunk. So none goes until a replica that stays has just passed all its checksums: it has arrived as a copy, or
//! its node has been told to read it through. Only where all that stay are on Apache's DataNodes is this left out.

use std::collections::BTreeSet;

use super::pending::Task;
use super::redundancy::Priority;
use super::replicas::ReplicaState;
use super::{BlockManager, View};
use crate::datanodes::{Node, NodeIndex, Standing, StorageKey};
use crate::namespace::Slot;

/// A replica has just passed all its checksums.
#[derive(Clone, Copy)]
pub struct Verified {
    pub node: NodeIndex,
    /// If it has been moved there, the replica that it was copied from, which is the first choice for deletion.
    pub delete_hint: Option<StorageKey>,
}

impl BlockManager {
    /// For a block that is settled, and has a live replica.
    pub(super) fn invalidate_excess(&mut self, view: &View<'_>, block: Slot, verified: Option<Verified>) {
        let chosen = self.choose_replicas_to_delete(view, block, verified);
        if chosen.is_empty() {
            return;
        }
        self.check_deletion_is_safe(view, block, &chosen);
        let keepers = || self.keepers(view, block, &chosen).map(|storage| view.node_of(storage).index);
        let is_verified = verified.is_some_and(|verified| keepers().any(|node| node == verified.node));
        // Apache's DataNodes take no order to read a replica through.
        if is_verified || !keepers().any(|node| view.datanodes.all()[node].can_mend) {
            chosen.into_iter().for_each(|storage| self.invalidate(view, block, storage));
        } else {
            self.redundancy.enqueue(Priority::Verification, view.block(block).id);
        }
    }

    /// False if the block has to wait for one of its nodes to be free.
    pub(super) fn plan_verification(&mut self, view: &View<'_>, block: Slot) -> bool {
        let chosen = self.choose_replicas_to_delete(view, block, None);
        if chosen.is_empty() || self.pending.is_mending(view.block(block).id) {
            return true;
        }
        let keepers = self.keepers(view, block, &chosen).collect();
        self.plan_mend(view, block, keepers, Task::Verify)
    }

    fn choose_replicas_to_delete(
        &mut self,
        view: &View<'_>,
        block: Slot,
        verified: Option<Verified>,
    ) -> Vec<StorageKey> {
        let mut chosen: Vec<_> = self.corrupt_replicas(view, block).collect();
        let in_service = self.in_service_replicas(view, block).count();
        // A corrupt replica is still good for most of its chunks, so it stays until it has been replaced.
        if in_service < self.target_replication(view, block) {
            chosen.truncate(usize::from(self.must_make_room(view, block)));
        }
        for _ in view.namespace.replication(block)..in_service {
            match self.choose_excess_replica(view, block, &chosen, verified) {
                Some(excess) => chosen.push(excess),
                None => self.redundancy.postpone(),
            }
        }
        let stored = view.block(block);
        chosen.extend(
            self.replicas.uncounted(block).filter(|(_, it)| it.is_obsolete(stored)).map(|(storage, _)| storage),
        );
        chosen
    }

    /// Keeps the block in two racks if it can. Then it prefers the source of a move, a replica that was not just
    /// verified, and the fullest node. None while any holder has missed a heartbeat or has yet to send its full report:
    /// it may have lost its replica, and then none is in excess.
    fn choose_excess_replica(
        &self,
        view: &View<'_>,
        block: Slot,
        chosen: &[StorageKey],
        verified: Option<Verified>,
    ) -> Option<StorageKey> {
        let left = self.in_service_replicas(view, block).filter(|storage| !chosen.contains(storage));
        let holders: Vec<_> = left.map(|storage| (storage, view.node_of(storage))).collect();
        holders.iter().all(|(_, node)| view.is_fully_reported(node) && view.is_punctual(node)).then_some(())?;
        let rank = |(storage, node): &&(StorageKey, &Node)| {
            let racks_left: BTreeSet<_> =
                holders.iter().filter(|(other, _)| other != storage).map(|(_, node)| &node.rack).collect();
            let preference = verified.map(|it| (it.delete_hint == Some(*storage), it.node != node.index));
            (racks_left.len().min(2), preference, self.fullness(view, node, 0).to_bits())
        };
        holders.iter().max_by_key(rank).map(|(storage, _)| *storage)
    }

    /// In release builds too: a NameNode that stops can be started again, and a deleted replica is gone.
    fn check_deletion_is_safe(&self, view: &View<'_>, block: Slot, chosen: &[StorageKey]) {
        let stored = view.block(block);
        assert!(view.namespace.is_settled(block), "{stored} is still being written");
        assert!(self.keepers(view, block, chosen).next().is_some(), "{stored} would lose its last live replica");
        let before = self.in_service_replicas(view, block).count();
        let after = self.in_service_replicas(view, block).filter(|storage| !chosen.contains(storage)).count();
        assert!(after >= before.min(view.namespace.replication(block)), "{stored} would fall below its replication");
    }

    fn keepers(&self, view: &View<'_>, block: Slot, chosen: &[StorageKey]) -> impl Iterator<Item = StorageKey> {
        self.live_replicas(view, block).filter(move |storage| !chosen.contains(storage))
    }

    /// Every node has a replica, so no copy has anywhere to go, and no corrupt one can be rebuilt where it is.
    fn must_make_room(&self, view: &View<'_>, block: Slot) -> bool {
        let holders = self.replicas.counted(block).map(|storage| view.node_of(storage));
        let in_service = holders.filter(|node| view.is_live(node) && node.standing == Standing::InService);
        in_service.count() >= self.nodes_in_service()
            && self.replicas_in(view, block, ReplicaState::Invalidated).next().is_none()
            && self.rebuildable(view, block).next().is_none()
    }
}
