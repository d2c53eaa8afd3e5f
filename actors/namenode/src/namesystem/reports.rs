//! What DataNodes tell the NameNode, and the commands that ride on its replies.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::block_change::Status;
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::exception::UNREGISTERED_NODE;
use howdah_protocol::hdfs::*;

use super::attributes::check_label;
use super::{Awaited, Caller, Namesystem, Result};
use crate::namespace::{Holder, Slot, StorageKey};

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
        Ok(RegisterDatanodeReply {
            registration: Registration { id, keys: BlockKeys::default(), ..registration.clone() },
        })
    }

    pub fn heartbeat(&mut self, caller: &Caller<'_>, request: &Heartbeat) -> Result<HeartbeatReply> {
        let mut reply = HeartbeatReply {
            ha_status: HaStatus { state: HaState::Active.into(), transaction_id: 1 },
            ..Default::default()
        };
        if !self.is_registered(caller, &request.registration)? {
            reply.commands.push(Command::register());
            return Ok(reply);
        }
        let node = &request.registration.id.uuid;
        for lost in
            self.datanodes.heartbeat(node, &request.storages, request.transfers(), caller.now, caller.wall_millis)?
        {
            self.drop_replicas_on(lost, |_| true);
        }
        self.effects.news.push(Awaited::Node);
        reply.report_lease = request.request_report_lease().then(|| self.random.u64(1..));
        let recoveries = self.start_recoveries(caller, node);
        if !recoveries.is_empty() {
            reply.commands.push(Command::recover(recoveries));
        }
        if let Some(deletions) =
            self.datanodes.node_mut(node).map(|node| &mut node.deletions).filter(|queue| !queue.is_empty())
        {
            let blocks = deletions.drain(..deletions.len().min(self.config.deletions_per_heartbeat)).collect();
            reply.commands.push(Command::invalidate(&self.namespace.identity.pool, blocks));
        }
        Ok(reply)
    }

    pub fn block_report(&mut self, caller: &Caller<'_>, request: &BlockReport) -> Result<BlockReportReply> {
        let node = self.reporting_node(caller, &request.registration, &request.pool)?;
        for report in &request.storages {
            let storage = self.datanodes.storage_key(node, &report.storage.id)?;
            let mut is_reported = vec![false; self.namespace.blocks.slot_limit()];
            for replica in report.replicas()? {
                if let Some(block) = self.on_replica(caller, node, storage, replica) {
                    is_reported[block as usize] = true;
                }
            }
            self.drop_replicas_on(storage, |block| !is_reported[block as usize]);
        }
        Ok(BlockReportReply { command: None })
    }

    pub fn block_received_and_deleted(
        &mut self,
        caller: &Caller<'_>,
        request: &BlockReceivedAndDeleted,
    ) -> Result<Empty> {
        let node = self.reporting_node(caller, &request.registration, &request.pool)?;
        for report in &request.storages {
            let storage = self.datanodes.storage_key(node, &report.storage_id)?;
            for change in &report.changes {
                let Block { id, generation, .. } = change.block;
                let replica = |state| ReportedReplica { id, generation, length: change.block.length(), state };
                match change.status() {
                    Status::Receiving => drop(self.on_replica(caller, node, storage, replica(ReplicaState::Rbw))),
                    Status::Received => drop(self.on_replica(caller, node, storage, replica(ReplicaState::Finalized))),
                    Status::Deleted => {
                        if let Some(block) = self.namespace.blocks.find(id) {
                            self.namespace.blocks.remove_replica(block, storage);
                        }
                    }
                }
            }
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
        let blocks = &mut self.namespace.blocks;
        for report in reports {
            let Some(block) = blocks.find(report.block.id) else { continue };
            for storage in blocks.replicas(block).collect::<Vec<_>>() {
                let node = &self.datanodes.node_of(storage).id;
                if report.locations.iter().any(|accused| accused.id.uuid == node.uuid)
                    && !blocks.is_corrupt(block, storage)
                {
                    let path = self.namespace.tree.path(blocks[block].file);
                    log::warn!("the replica of {} of {path:?} on {} is corrupt", report.block, node.link_name());
                    blocks.mark_corrupt(block, storage);
                }
            }
        }
        Ok(Empty {})
    }

    /// Takes note of one replica, and gives its block if a file has it.
    fn on_replica(
        &mut self,
        caller: &Caller<'_>,
        node: &str,
        storage: StorageKey,
        replica: ReportedReplica,
    ) -> Option<Slot> {
        let reported = Block::new(replica.id, replica.generation, replica.length);
        let Some(block) = self.namespace.blocks.find(replica.id) else {
            // A block that this journal never issued means that the journal is an old copy, not that the data is waste.
            if replica.id < self.namespace.next_block_id && replica.generation < self.namespace.next_generation {
                self.delete_replica(node, reported);
            } else {
                log::warn!("keeping {reported} on {node:?}: it is newer than anything in the journal");
            }
            return None;
        };
        let blocks = &mut self.namespace.blocks;
        let (stored, committed) = (blocks[block].to_wire(), blocks[block].committed);
        if replica.generation < stored.generation {
            blocks.remove_replica(block, storage);
            if self.sound_replicas(caller, block).next().is_some() {
                self.delete_replica(node, reported);
            }
            return Some(block);
        }
        // A replica that a restart found unfinished is whole if it has every byte: only its move to `finalized` was lost.
        let is_at_rest = matches!(replica.state, ReplicaState::Finalized | ReplicaState::Rwr);
        if !blocks.holders(block).is_empty() {
            blocks.note_holder(
                block,
                Holder { node: node.into(), storage: Some(storage), finished: is_at_rest.then_some(reported) },
            );
        }
        if committed && is_at_rest && reported == stored {
            blocks.add_replica(block, storage);
            if !blocks.holders(block).is_empty() {
                self.effects.news.push(Awaited::Replica(replica.id));
            }
        } else if is_at_rest {
            blocks.remove_replica(block, storage);
        }
        Some(block)
    }

    fn drop_replicas_on(&mut self, storage: StorageKey, is_gone: impl Fn(Slot) -> bool) {
        let blocks = &mut self.namespace.blocks;
        let gone = blocks
            .iter()
            .map(|(block, _)| block)
            .filter(|block| is_gone(*block) && blocks.replicas(*block).any(|on| on == storage));
        for block in gone.collect::<Vec<_>>() {
            blocks.remove_replica(block, storage);
        }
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

    fn reporting_node<'a>(&self, caller: &Caller<'_>, registration: &'a Registration, pool: &str) -> Result<&'a str> {
        if pool != self.namespace.identity.pool {
            return Err(RemoteError::io(format!("this NameNode does not serve the block pool {pool}")));
        }
        if !self.is_registered(caller, registration)? {
            return Err(RemoteError::io(format!("{} must register before it reports", registration.id.link_name())));
        }
        Ok(&registration.id.uuid)
    }
}
