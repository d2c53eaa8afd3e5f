//! What DataNodes tell the NameNode, and the commands that ride on its replies.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::block_change::Status;
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::exception::UNREGISTERED_NODE;
use howdah_protocol::hdfs::*;

use super::attributes::check_label;
use super::leftovers::Leftover;
use super::{Awaited, Caller, Namesystem, Outcome, Result};
use crate::datanodes::NodeIndex;
use crate::namespace::{Flaw, Holder, Slot, StorageKey};

impl Namesystem {
    pub fn version_request(&mut self, _: &Caller<'_>, _: &VersionRequest) -> Result<VersionReply> {
        let info = NamespaceInfo {
            build_version: concat!("howdah-", env!("CARGO_PKG_VERSION")).into(),
            unused: 0,
            pool: self.namespace.identity.pool.clone(),
            storage: self.storage_info(),
            software_version: SOFTWARE_VERSION.into(),
            capabilities: Some(CAPABILITY_REPORT_BUFFERS),
            state: Some(HaState::Active.into()),
        };
        Ok(VersionReply { info })
    }

    pub fn register_datanode(
        &mut self,
        caller: &Caller<'_>,
        request: &RegisterDatanode,
    ) -> Result<RegisterDatanodeReply> {
        let registration = &request.registration;
        self.check_cluster(registration)?;
        check_label("a DataNode", &registration.id.uuid)?;
        let id = self.datanodes.register(registration.id.clone(), caller.context, caller.now)?;
        self.abandon_attempts_of(&id.uuid);
        if let Some(node) = self.datanodes.index_of(&id.uuid) {
            self.abandon_copies(|copy| copy.source == node || copy.target == node);
            self.full_reports.release_lease(node);
            self.forget_leftovers_of(node);
            self.open_blocks.note_registration(node, self.namespace.next_generation);
        }
        Ok(RegisterDatanodeReply {
            registration: Registration { id, keys: BlockKeys::default(), ..registration.clone() },
        })
    }

    pub fn heartbeat(&mut self, caller: &Caller<'_>, request: &Heartbeat) -> Result<HeartbeatReply> {
        let mut reply = HeartbeatReply {
            is_small_cluster: Some(self.datanodes.all().len() < 3),
            ha_status: HaStatus { state: HaState::Active.into(), transaction_id: 1 },
            ..Default::default()
        };
        if !self.is_registered(caller, &request.registration)? {
            reply.commands.push(Command::register());
            return Ok(reply);
        }
        let uuid = &request.registration.id.uuid;
        for lost in
            self.datanodes.heartbeat(uuid, &request.storages, request.transfers(), caller.now, caller.wall_millis)?
        {
            self.begin_report(lost, Vec::new());
        }
        self.effects.news.push(Awaited::Node);
        let node = self.reporting_node(caller, &request.registration, &self.namespace.identity.pool)?;
        let sender = self.datanodes.at_mut(node);
        (sender.failed_volumes, sender.unreported_changes) = (request.failed_volumes(), request.unreported_changes);
        self.copies.set_mender(node, request.can_mend());
        reply.report_lease = self.grant_report_lease(caller, node, request.request_report_lease());
        if self.is_in_safe_mode() {
            return Ok(reply);
        }
        let recoveries = self.start_recoveries(caller, uuid);
        if !recoveries.is_empty() {
            reply.commands.push(Command::recover(recoveries));
        }
        reply.commands.extend(self.order_copies(caller, node, request.copies_in_progress()));
        reply.commands.extend(self.order_deletions(caller, node));
        Ok(reply)
    }

    /// Whether a heartbeat ahead of its time would get the node something.
    pub fn summon(&mut self, caller: &Caller<'_>, request: &AwaitCommands) -> Result<Outcome<Verdict>> {
        let uuid = &request.datanode_uuid;
        let has_orders = |node| self.copies.has_orders_for(node) || !self.due_recoveries(caller, uuid).is_empty();
        let is_wanted = self.datanodes.live(uuid, caller.now).is_none_or(|node| {
            self.is_report_lease_due(caller, node.index)
                || (!self.is_in_safe_mode() && (has_orders(node.index) || self.awaits_deletions(node)))
        });
        Ok(Outcome { result: Ok(is_wanted.into()), awaited: (!is_wanted).then_some(Awaited::Command) })
    }

    pub fn error_report(&mut self, _: &Caller<'_>, request: &ErrorReport) -> Result<Empty> {
        log::warn!("the DataNode {:?} says: {:?}", request.registration.id.link_name(), request.message);
        Ok(Empty {})
    }

    pub fn block_received_and_deleted(
        &mut self,
        caller: &Caller<'_>,
        request: &BlockReceivedAndDeleted,
    ) -> Result<Empty> {
        self.reporting_node(caller, &request.registration, &request.pool)?;
        let copies_before = self.copies.len();
        for report in &request.storages {
            let storage = self.datanodes.storage_key(&request.registration.id.uuid, &report.storage_id)?;
            for change in &report.changes {
                let Block { id, generation, .. } = change.block;
                let replica = |state| ReportedReplica { id, generation, length: change.block.length(), state };
                match change.status() {
                    Status::Receiving => self.on_replica(caller, storage, replica(ReplicaState::Rbw)),
                    Status::Received => self.on_replica(caller, storage, replica(ReplicaState::Finalized)),
                    Status::Deleted => self.on_deleted_replica(storage, id),
                }
                if self.namespace.blocks.find(id).is_some_and(|block| self.is_settled(block)) {
                    self.review_soon(id);
                }
            }
        }
        if self.copies.len() < copies_before {
            self.plan_copies(caller);
        }
        Ok(Empty {})
    }

    pub fn report_bad_blocks(&mut self, _: &Caller<'_>, request: &ReportBadBlocks) -> Result<Empty> {
        self.mark_corrupt(&request.blocks)
    }

    pub fn report_bad_replicas(&mut self, _: &Caller<'_>, request: &ReportBadReplicas) -> Result<Empty> {
        self.mark_corrupt(&request.blocks)
    }

    fn mark_corrupt(&mut self, reports: &[LocatedBlock]) -> Result<Empty> {
        for report in reports {
            let blocks = &mut self.namespace.blocks;
            // A reader that holds an older generation may have been misled by a change.
            let Some(block) =
                blocks.find(report.block.id).filter(|block| blocks[*block].generation <= report.block.generation)
            else {
                continue;
            };
            for storage in blocks.replicas(block).collect::<Vec<_>>() {
                let node = &self.datanodes.node_of(storage).id;
                if report.locations.iter().any(|accused| accused.id.uuid == node.uuid)
                    && blocks.flaw(block, storage).is_none()
                {
                    let path = self.namespace.tree.path(blocks[block].file);
                    log::warn!("the replica of {} of {path:?} on {} is corrupt", report.block, node.link_name());
                    blocks.set_flaw(block, storage, Flaw::Corrupt);
                }
            }
            self.review_soon(report.block.id);
        }
        Ok(Empty {})
    }

    pub(super) fn on_replica(&mut self, caller: &Caller<'_>, storage: StorageKey, replica: ReportedReplica) {
        let reported = Block::new(replica.id, replica.generation, replica.length);
        let Some(block) = self.namespace.blocks.find(replica.id) else {
            return self.on_stray_replica(storage, reported);
        };
        let (blocks, node) = (&mut self.namespace.blocks, self.datanodes.node_of(storage));
        let (stored, committed, is_open) =
            (blocks[block].to_wire(), blocks[block].committed, !blocks.holders(block).is_empty());
        // A replica that a restart found unfinished is whole if it has every byte: only its last move was lost.
        let is_at_rest = matches!(replica.state, ReplicaState::Finalized | ReplicaState::Rwr);
        let is_stale = replica.generation < stored.generation;
        // A writer that has lost the file can still order a copy, which then misses what the pipeline acknowledges.
        // A later generation is that of a pipeline which is about to be recorded.
        let is_bystander = is_open
            && replica.generation == stored.generation
            && blocks.holders(block).iter().all(|holder| holder.node != node.id.uuid);
        blocks.confirm(block, storage);
        if is_open && !is_stale && !is_bystander {
            blocks.note_holder(
                block,
                Holder { node: node.id.uuid.clone(), storage: Some(storage), finished: is_at_rest.then_some(reported) },
            );
        }
        if committed && is_at_rest && reported == stored {
            return self.on_good_replica(caller, block, storage, is_open);
        }
        if is_stale || is_at_rest {
            self.drop_replicas_of_node(block, storage, None);
        }
        if replica.generation < self.namespace.next_generation {
            self.note_leftover(Leftover { storage, replica: reported, is_at_rest, is_bystander });
        } else {
            self.forget_leftover(storage, replica.id);
        }
    }

    fn on_deleted_replica(&mut self, storage: StorageKey, id: u64) {
        self.forget_leftover(storage, id);
        if let Some(block) = self.namespace.blocks.find(id) {
            self.drop_replicas_of_node(block, storage, None);
        }
    }

    fn on_good_replica(&mut self, caller: &Caller<'_>, block: Slot, storage: StorageKey, is_open: bool) {
        let (id, node) = (self.namespace.blocks[block].id, self.datanodes.node_of(storage).index);
        let is_first = self.namespace.blocks.replicas(block).next().is_none();
        self.forget_leftover(storage, id);
        self.drop_replicas_of_node(block, storage, Some(storage));
        self.namespace.blocks.add_replica(block, storage);
        if self.namespace.blocks.flaw(block, storage) == Some(Flaw::Doomed) {
            // The order may have been lost.
            self.doom(block, storage);
        }
        if is_open {
            self.effects.news.push(Awaited::Replica(id));
        } else if is_first {
            self.on_block_found();
        }
        self.on_copy_arrived(caller, block, node);
    }

    /// A block that this journal never issued means that the journal is an old copy, not that the data is waste.
    fn on_stray_replica(&mut self, storage: StorageKey, replica: Block) {
        if replica.id < self.namespace.next_block_id && replica.generation < self.namespace.next_generation {
            self.delete_unreported(self.datanodes.node_of(storage).index, replica);
        } else {
            self.on_replica_from_the_future(replica);
        }
    }

    /// A node has at most one replica of a block. Counted twice, it could be deleted as its own excess.
    fn drop_replicas_of_node(&mut self, block: Slot, of: StorageKey, except: Option<StorageKey>) {
        let node = self.datanodes.node_of(of).index;
        let is_gone = |storage: &StorageKey| Some(*storage) != except && self.datanodes.node_of(*storage).index == node;
        let gone = self.namespace.blocks.replicas(block).find(is_gone);
        gone.into_iter().for_each(|storage| self.namespace.blocks.remove_replica(block, storage));
    }

    fn storage_info(&self) -> StorageInfo {
        let identity = &self.namespace.identity;
        StorageInfo {
            layout_version: NAMENODE_LAYOUT_VERSION.cast_unsigned(),
            namespace_id: identity.namespace_id,
            cluster_id: identity.cluster_id.clone(),
            creation_time: identity.created,
        }
    }

    fn check_cluster(&self, registration: &Registration) -> Result<()> {
        let (theirs, ours) = (&registration.storage.cluster_id, &self.namespace.identity.cluster_id);
        if theirs == ours {
            return Ok(());
        }
        Err(RemoteError::new(
            UNREGISTERED_NODE,
            format!("this DataNode belongs to the cluster {theirs}, and this NameNode to {ours}"),
        ))
    }

    fn is_registered(&self, caller: &Caller<'_>, registration: &Registration) -> Result<bool> {
        self.check_cluster(registration).map(|()| self.datanodes.is_registered(&registration.id, caller.now))
    }

    pub(super) fn reporting_node(
        &self,
        caller: &Caller<'_>,
        registration: &Registration,
        pool: &str,
    ) -> Result<NodeIndex> {
        if pool != self.namespace.identity.pool {
            return Err(RemoteError::io(format!("this NameNode does not serve the block pool {pool}")));
        }
        let node =
            self.is_registered(caller, registration)?.then(|| self.datanodes.live(&registration.id.uuid, caller.now));
        let unknown = || RemoteError::io(format!("{} must register before it reports", registration.id.link_name()));
        Ok(node.flatten().ok_or_else(unknown)?.index)
    }
}
