//! Orders to mend a replica. The node reads its own through, and if that is damaged it builds another from the sound
//! chunks of all the replicas, which takes the old one's place once it is whole.

use howdah_protocol::hdfs::Block;

use super::excess::Verified;
use super::pending::Task;
use super::replicas::ReplicaState;
use super::{BlockManager, View};
use crate::datanodes::{NodeIndex, Standing, StorageKey};
use crate::namespace::Slot;

impl BlockManager {
    /// The node's replica has just passed all its checksums.
    pub fn on_replica_mended(&mut self, view: &View<'_>, node: NodeIndex, mended: Block) {
        self.pending.end_mend(mended.id, node);
        let Some(block) = view.namespace.blocks.find(mended.id) else { return };
        match self.replicas.on_node(view.datanodes, block, node) {
            Some((storage, state)) if state.is_counted() && view.block(block) == mended => {
                if state == ReplicaState::Corrupt {
                    log::info!("{mended} on {} is sound again", view.node_of(storage).id.link_name());
                    self.set_state(view, block, storage, ReplicaState::Live);
                }
                self.review(view, block, Some(Verified { node, delete_hint: None }));
            }
            // The block has changed, or the replica is a new one whose report is on its way.
            _ => self.review_soon(view, mended.id),
        }
        self.plan_replications(view);
    }

    /// The corrupt replicas whose nodes can build a sound one beside them.
    pub(super) fn rebuildable(&self, view: &View<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        self.corrupt_replicas(view, block).filter(move |storage| {
            let node = view.node_of(*storage);
            let has_room = view.datanodes.usage(node).remaining >= view.block(block).length();
            node.standing == Standing::InService && node.can_mend && has_room
        })
    }

    /// Gives the task to the least busy node of `candidates`. False if the block has to wait for one to be free.
    pub(super) fn plan_mend(
        &mut self,
        view: &View<'_>,
        block: Slot,
        mut candidates: Vec<StorageKey>,
        task: Task,
    ) -> bool {
        candidates.retain(|storage| {
            let node = view.node_of(*storage);
            let is_at_it = self.pending.targets(view.block(block).id).any(|target| target == node.index);
            node.can_mend && !view.is_stale(node) && !is_at_it
        });
        // Chance keeps a node that always fails from being tried for ever.
        self.random.shuffle(&mut candidates);
        let load = |storage: StorageKey| self.pending.sent_by(view.node_of(storage).index);
        match candidates.into_iter().min_by_key(|storage| load(*storage)) {
            Some(storage) if load(storage) >= view.config.replicas.copies_per_node => return false,
            Some(storage) => self.add_pending(view, block, view.node_of(storage).index, storage, task),
            // `salvage` retries a block without a live replica at its own pace. Postponing it would bring on a rescan,
            // which resets that pace.
            None if !self.has_live_replica(view, block) => {}
            None => self.redundancy.postpone(),
        }
        true
    }

    /// Every storage that may have some of the block, in the order in which `mender` should ask them.
    pub(super) fn mend_sources(&self, view: &View<'_>, block: Slot, mender: NodeIndex) -> Vec<StorageKey> {
        let counted = self.replicas.counted(block).filter(|storage| view.is_live(view.node_of(*storage)));
        let mut sources: Vec<_> = counted.chain(self.mismatched_replicas(view, block)).collect();
        sources.sort_by_key(|storage| {
            let (node, is_live) = (view.node_of(*storage), self.live_replicas(view, block).any(|it| it == *storage));
            (view.is_stale(node), node.index == mender, !is_live)
        });
        sources
    }
}
