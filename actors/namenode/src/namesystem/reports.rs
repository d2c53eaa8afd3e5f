//! The calls that tell of replicas. Each finds out who speaks, and passes its word to the BlockManager.

use howdah_protocol::hdfs::block_change::Status;
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::*;

use super::{Awaited, Caller, Namesystem, Outcome, Result};
use crate::block_manager::Finding;
use crate::datanodes::StorageKey;
use crate::namespace::Slot;

impl Namesystem {
    /// Answered once the report is worked off, so the node's next one cannot overtake it.
    pub fn block_report(&mut self, caller: &Caller<'_>, request: &BlockReport) -> Result<Outcome<BlockReportReply>> {
        let node = self.reporting_node(caller, &request.registration, &request.pool)?;
        let mut is_pending = false;
        for report in &request.storages {
            let storage = self.datanodes.storage_key(&request.registration.id.uuid, &report.storage.id)?;
            if caller.parked_since.is_none() {
                self.block_manager.begin_report(storage, report.replicas()?);
            }
            is_pending |= self.block_manager.has_report_of(storage);
        }
        if !is_pending
            && request.context.is_none_or(|context| context.this_call.saturating_add(1) >= context.total_calls)
        {
            self.block_manager.release_report_lease(node);
        }
        Ok(Outcome {
            result: Ok(BlockReportReply { command: None }),
            awaited: is_pending.then_some(Awaited::Report(node)),
        })
    }

    pub fn block_received_and_deleted(
        &mut self,
        caller: &Caller<'_>,
        request: &BlockReceivedAndDeleted,
    ) -> Result<Empty> {
        let node = self.reporting_node(caller, &request.registration, &request.pool)?;
        let pending_before = self.block_manager.pending_replications();
        for report in &request.storages {
            let storage = self.datanodes.storage_key(&request.registration.id.uuid, &report.storage_id)?;
            for change in &report.changes {
                let Block { id, generation, .. } = change.block;
                let replica = |state| ReportedReplica { id, generation, length: change.block.length(), state };
                let block = self.namespace.blocks.find(id);
                match change.status() {
                    Status::Receiving => self.on_replica(caller, storage, replica(ReplicaState::Rbw), block),
                    Status::Received => self.on_replica(caller, storage, replica(ReplicaState::Finalized), block),
                    Status::Deleted => {
                        let (block_manager, view) = self.block_manager_mut(caller);
                        block_manager.on_deleted_replica(&view, node, id);
                    }
                }
                if block.is_some_and(|block| self.namespace.is_settled(block)) {
                    let (block_manager, view) = self.block_manager_mut(caller);
                    block_manager.review_soon(&view, id);
                }
            }
        }
        self.effects.wakeups.push(Awaited::MoreReplicas);
        // A copy has arrived, so its source is free for the next.
        if self.block_manager.pending_replications() < pending_before {
            let (block_manager, view) = self.block_manager_mut(caller);
            block_manager.plan_replications(&view);
        }
        Ok(Empty {})
    }

    pub fn report_bad_blocks(&mut self, caller: &Caller<'_>, request: &ReportBadBlocks) -> Result<Empty> {
        let blocks = &self.namespace.blocks;
        let mut files = request.blocks.iter().filter_map(|report| Some(blocks.get(blocks.find(report.block.id)?).file));
        files.try_for_each(|file| self.check_by_id(caller, file, super::access::READ))?;
        self.mark_corrupt(caller, &request.blocks)
    }

    pub fn report_bad_replicas(&mut self, caller: &Caller<'_>, request: &ReportBadReplicas) -> Result<Empty> {
        self.mark_corrupt(caller, &request.blocks)
    }

    pub fn replica_mended(&mut self, caller: &Caller<'_>, request: &ReplicaMended) -> Result<Empty> {
        if let Some(node) = self.datanodes.index_of(&request.datanode_uuid) {
            let (block_manager, view) = self.block_manager_mut(caller);
            block_manager.on_replica_mended(&view, node, request.block);
        }
        Ok(Empty {})
    }

    /// Any one replica can begin or end safe mode, so each goes to the BlockManager with a view of its own.
    pub(super) fn work_on_reports(&mut self, caller: &Caller<'_>) {
        let Some((storage, replicas)) = self.block_manager.next_report_slice() else { return };
        // Each search misses the processor's cache, and in a loop of their own many wait at once. No replica makes an edit.
        let blocks = Vec::from_iter(replicas.iter().map(|replica| self.namespace.blocks.find(replica.id)));
        replicas.into_iter().zip(blocks).for_each(|(replica, block)| self.on_replica(caller, storage, replica, block));
        let (block_manager, view) = self.block_manager_mut(caller);
        if block_manager.end_report_slice(&view, storage) {
            self.datanodes.mark_reported(storage, caller.wall_millis);
        }
    }

    fn on_replica(&mut self, caller: &Caller<'_>, storage: StorageKey, replica: ReportedReplica, block: Option<Slot>) {
        let (block_manager, view) = self.block_manager_mut(caller);
        // Safe mode is the leader's matter, and a new one gets full reports.
        match block_manager.on_replica(&view, storage, replica, block).filter(|_| self.is_active()) {
            Some(Finding::FirstReplica) => self.on_block_found(),
            Some(Finding::FromTheFuture(replica)) => self.on_replica_from_the_future(replica),
            None => {}
        }
    }

    fn mark_corrupt(&mut self, caller: &Caller<'_>, reports: &[LocatedBlock]) -> Result<Empty> {
        let (block_manager, view) = self.block_manager_mut(caller);
        reports.iter().for_each(|report| block_manager.mark_corrupt(&view, report));
        Ok(Empty {})
    }
}
