//! Orders to mend a replica. The node reads its own through, and if that is damaged it builds another from the sound
//! chunks of all the replicas, which takes the old one's place once it is whole.

use howdah_protocol::hdfs::{Empty, LocatedBlock, ReplicaMended};

use super::copies::Task;
use super::surplus::Verified;
use super::{Caller, Namesystem, Result};
use crate::datanodes::{NodeIndex, Standing};
use crate::namespace::{Flaw, Slot, StorageKey};

impl Namesystem {
    pub fn replica_mended(&mut self, caller: &Caller<'_>, request: &ReplicaMended) -> Result<Empty> {
        let Some(node) = self.datanodes.index_of(&request.datanode_uuid) else { return Ok(Empty {}) };
        self.copies.end_mend(request.block.id, node);
        let Some(block) = self.namespace.blocks.find(request.block.id) else { return Ok(Empty {}) };
        let (blocks, nodes) = (&mut self.namespace.blocks, &self.datanodes);
        let replica = blocks.replicas(block).find(|storage| nodes.node_of(*storage).index == node);
        match replica.filter(|_| blocks[block].to_wire() == request.block) {
            Some(storage) => {
                if blocks.flaw(block, storage) == Some(Flaw::Corrupt) {
                    log::info!("{} on {} is sound again", request.block, nodes.all()[node].id.link_name());
                    blocks.clear_flaw(block, storage);
                }
                self.review(caller, block, Some(Verified { node, to_vacate: None }));
            }
            // The block has changed, or the replica is a new one whose report is on its way.
            None => self.review_soon(request.block.id),
        }
        self.plan_copies(caller);
        Ok(Empty {})
    }

    /// The corrupt replicas whose nodes can build a sound one beside them.
    pub(super) fn rebuildable(&self, caller: &Caller<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        self.flawed_replicas(caller, block, Flaw::Corrupt).filter(move |storage| {
            let node = self.datanodes.node_of(*storage);
            let has_room = self.datanodes.usage(node).remaining >= self.namespace.blocks[block].length;
            node.standing == Standing::InService && self.copies.can_mend(node.index) && has_room
        })
    }

    /// Gives the task to the least busy node of `candidates`. False if the block has to wait for one to be free.
    pub(super) fn plan_mend(
        &mut self,
        caller: &Caller<'_>,
        block: Slot,
        mut candidates: Vec<StorageKey>,
        task: Task,
    ) -> bool {
        let (nodes, id) = (&self.datanodes, self.namespace.blocks[block].id);
        candidates.retain(|storage| {
            let node = nodes.node_of(*storage);
            let is_at_it = self.copies.targets(id).any(|target| target == node.index);
            self.copies.can_mend(node.index) && !nodes.is_stale(node, caller.now) && !is_at_it
        });
        // Chance keeps a node that always fails from being tried for ever.
        self.random.shuffle(&mut candidates);
        let load = |storage: StorageKey| self.copies.sent_by(nodes.node_of(storage).index);
        match candidates.into_iter().min_by_key(|storage| load(*storage)) {
            Some(storage) if load(storage) >= self.config.replicas.copies_per_node => return false,
            Some(storage) => self.add_copy(caller, block, nodes.node_of(storage).index, storage, task),
            // Without a sound replica the block is the salvage's, whose pauses a survey would cut short.
            None if self.sound_replicas(caller, block).next().is_none() => {}
            None => self.redundancy.has_unfinished = true,
        }
        true
    }

    /// The block with every node that may have some of it, in the order in which `mender` should ask them.
    pub(super) fn mend_order(&self, caller: &Caller<'_>, block: Slot, mender: NodeIndex) -> LocatedBlock {
        let mut sources: Vec<_> = self.live_replicas(caller, block).chain(self.misfits(block)).collect();
        sources.sort_by_key(|storage| {
            let (node, blocks) = (self.datanodes.node_of(*storage), &self.namespace.blocks);
            let is_sound = blocks.has_replica(block, *storage) && blocks.flaw(block, *storage).is_none();
            (self.datanodes.is_stale(node, caller.now), node.index == mender, !is_sound)
        });
        let places = sources.into_iter().map(|storage| (self.datanodes.node_of(storage), Some(storage)));
        self.located(caller, block, 0, places)
    }
}
