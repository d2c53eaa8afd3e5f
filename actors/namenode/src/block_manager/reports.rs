//! What one word about one replica does to its state, whether a DataNode, a reader or a recovery brings it.

use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::{self, Block, LocatedBlock};

use super::replicas::{ReplicaState, UncountedReplica};
use super::{BlockManager, View};
use crate::datanodes::{NodeIndex, StorageKey};
use crate::namespace::{Namespace, Slot, UNKNOWN_NODES};
use crate::parking::Awaited;

/// What a reported replica means for safe mode.
pub enum Finding {
    /// A block of a closed file has got its first replica.
    FirstReplica,
    /// No file has the block, and this journal never issued its id or its generation.
    FromTheFuture(Block),
}

impl BlockManager {
    /// A node that registers has forgotten its orders, and its full report will say what it still has.
    pub fn on_registration(&mut self, view: &View<'_>, node: NodeIndex) {
        self.abandon_replications(view, |pending| pending.involves(node));
        self.invalidate_queues.clear(node);
        self.full_reports.release_lease(node);
        self.replicas.remove_uncounted(&view.namespace.blocks, |storage| view.node_of(storage).index == node);
        self.pipelines.note_registration(node, view.namespace.next_generation());
    }

    /// As after an empty full report. That sweeps only counted replicas, and a commit would count any other that stayed.
    pub fn on_failed_storage(&mut self, namespace: &Namespace, storage: StorageKey) {
        self.replicas.remove_uncounted(&namespace.blocks, |it| it == storage);
        self.begin_report(storage, Vec::new());
    }

    /// From a report, full or incremental. `block` is the one with its id.
    pub fn on_replica(
        &mut self,
        view: &View<'_>,
        storage: StorageKey,
        replica: ReportedReplica,
        block: Option<Slot>,
    ) -> Option<Finding> {
        let (blocks, node) = (&view.namespace.blocks, view.node_of(storage));
        let reported = Block::new(replica.id, replica.generation, replica.length);
        let is_issued = replica.generation < view.namespace.next_generation();
        let Some(block) = block else {
            // Its file was deleted only if this journal issued it. Otherwise the journal is an old copy.
            if !is_issued || replica.id >= view.namespace.next_block_id() {
                return Some(Finding::FromTheFuture(reported));
            }
            self.invalidate_orphan(view.datanodes, node, reported);
            return None;
        };
        let (stored, pipeline) = (view.block(block), self.pipeline(block));
        let is_open = !pipeline.is_empty();
        // A replica that a restart found unfinished is whole if it has every byte: only its last move was lost.
        let is_at_rest = matches!(replica.state, hdfs::ReplicaState::Finalized | hdfs::ReplicaState::Rwr);
        let is_stale = replica.generation < stored.generation;
        // A writer that has lost its lease can still have the block copied to a further node. That copy has the
        // pipeline's generation, but misses what the pipeline acknowledges afterwards, so it must have no say in a
        // recovery. A later generation is that of a pipeline which is about to be recorded.
        let is_outside_pipeline = is_open
            && replica.generation == stored.generation
            && !pipeline.iter().any(|member| member.is(node) || *member.uuid == *UNKNOWN_NODES);
        if is_open && !is_stale && !is_outside_pipeline {
            self.pipelines.note(block, node, storage, is_at_rest.then_some(reported));
        }
        if blocks.get(block).committed && is_at_rest && reported == stored {
            return self.on_matching_replica(view, block, storage, is_open);
        }
        self.replicas.confirm(block, storage);
        match self.replicas.on_node(view.datanodes, block, node.index) {
            // A full report can be overtaken by the incremental one that says that the replica is finished.
            Some((_, state)) if state.is_counted() && !is_stale && !is_at_rest => {}
            _ if is_issued => {
                let ReportedReplica { generation, length, .. } = replica;
                let uncounted = UncountedReplica { generation, length, is_at_rest, is_outside_pipeline };
                self.set_state(view, block, storage, ReplicaState::Uncounted(uncounted));
            }
            Some((former, _)) => self.replicas.remove(block, stored.length(), former),
            None => {}
        }
        None
    }

    pub fn on_deleted_replica(&mut self, view: &View<'_>, node: NodeIndex, id: u64) {
        if let Some(block) = view.namespace.blocks.find(id)
            && let Some((storage, _)) = self.replicas.on_node(view.datanodes, block, node)
        {
            self.replicas.remove(block, view.block(block).length(), storage);
        }
    }

    /// A reader or a node has met bad checksums at the report's locations.
    pub fn mark_corrupt(&mut self, view: &View<'_>, report: &LocatedBlock) {
        let blocks = &view.namespace.blocks;
        // A reader that holds an older generation may have been misled by a change.
        let is_current = |block: &Slot| blocks.get(*block).generation <= report.block.generation;
        let Some(block) = blocks.find(report.block.id).filter(is_current) else { return };
        for (storage, state) in self.replicas.of(block).collect::<Vec<_>>() {
            let node = &view.node_of(storage).id;
            if state == ReplicaState::Live && report.locations.iter().any(|accused| accused.id.uuid == node.uuid) {
                let path = view.namespace.path_of_block(block);
                log::warn!("the replica of {} of {path:?} on {} is corrupt", report.block, node.link_name());
                self.set_state(view, block, storage, ReplicaState::Corrupt);
            }
        }
        self.review_soon(view, report.block.id);
    }

    /// The recovery that has just committed the block has left a replica on the storage.
    pub fn on_recovered_replica(&mut self, view: &View<'_>, block: Slot, storage: StorageKey) {
        self.replicas.count(&view.namespace.blocks, view.datanodes, block, storage);
    }

    /// The block's writer has just fixed its length, so a finished copy of that length has missed nothing.
    pub fn count_whole_replicas_outside_pipeline(&mut self, view: &View<'_>, block: Slot) {
        let stored = view.block(block);
        let is_whole =
            |it: &UncountedReplica| it.is_outside_pipeline && it.is_at_rest && it.as_block(stored.id) == stored;
        for (storage, _) in self.replicas.uncounted(block).filter(|(_, it)| is_whole(it)).collect::<Vec<_>>() {
            self.replicas.count(&view.namespace.blocks, view.datanodes, block, storage);
        }
    }

    fn on_matching_replica(
        &mut self,
        view: &View<'_>,
        block: Slot,
        storage: StorageKey,
        is_open: bool,
    ) -> Option<Finding> {
        let is_first = !self.is_reported(block);
        if self.replicas.count(&view.namespace.blocks, view.datanodes, block, storage) == ReplicaState::Invalidated {
            // The order may have been lost. Another leader may have had another replica deleted since, though.
            if self.in_service_replicas(view, block).count() >= self.target_replication(view, block) {
                self.invalidate(view, block, storage);
            } else {
                self.set_state(view, block, storage, ReplicaState::Corrupt);
            }
        }
        if is_open {
            self.wakeups.push(Awaited::Replica(view.block(block).id));
        }
        self.on_replica_arrived(view, block, view.node_of(storage).index);
        (is_first && !is_open).then_some(Finding::FirstReplica)
    }
}
