//! How DataNodes join and stay, and the commands that ride on the replies to their heartbeats.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::UNREGISTERED_NODE;
use howdah_protocol::hdfs::*;

use super::attributes::check_label;
use super::{Awaited, Caller, Namesystem, Outcome, Result};
use crate::block_manager::Order;
use crate::datanodes::{Node, NodeIndex};

impl Namesystem {
    pub fn version_request(&self, _: &Caller<'_>, _: &VersionRequest) -> Result<VersionReply> {
        let info = NamespaceInfo {
            build_version: concat!("howdah-", env!("CARGO_PKG_VERSION")).into(),
            unused: 0,
            pool: self.namespace.identity().pool.clone(),
            storage: self.storage_info(),
            software_version: SOFTWARE_VERSION.into(),
            capabilities: Some(CAPABILITY_REPORT_BUFFERS),
            state: Some(self.ha_status().state),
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
        let keys = self.datanodes.index_of(&id.uuid).and_then(|node| {
            let (block_manager, view) = self.block_manager_mut(caller);
            block_manager.on_registration(&view, node);
            self.datanodes.at_mut(node).block_key_id = None;
            self.block_keys_due(caller, node)
        });
        Ok(RegisterDatanodeReply {
            registration: Registration { id, keys: keys.unwrap_or_default(), ..registration.clone() },
        })
    }

    pub fn heartbeat(&mut self, caller: &Caller<'_>, request: &Heartbeat) -> Result<HeartbeatReply> {
        let mut reply = HeartbeatReply {
            is_small_cluster: Some(self.datanodes.all().len() < 3),
            ha_status: self.ha_status(),
            ..Default::default()
        };
        let must_register = |node: &Node| node.must_register;
        let uuid = &request.registration.id.uuid;
        if !self.is_registered(caller, &request.registration)?
            || self.datanodes.live(uuid, caller.now).is_some_and(must_register)
        {
            reply.commands.push(Command::register());
            return Ok(reply);
        }
        for lost in
            self.datanodes.heartbeat(uuid, &request.storages, request.transfers(), caller.now, caller.wall_millis)?
        {
            self.block_manager.on_failed_storage(&self.namespace, lost);
        }
        self.effects.wakeups.extend([Awaited::Node, Awaited::MoreReplicas]);
        let node = self.reporting_node(caller, &request.registration, &self.namespace.identity().pool)?;
        let sender = self.datanodes.at_mut(node);
        (sender.failed_volumes, sender.unreported_changes) = (request.failed_volumes(), request.unreported_changes);
        sender.can_mend = request.can_mend();
        reply.commands.extend(self.block_keys_due(caller, node).map(Command::update_keys));
        let (block_manager, view) = self.block_manager_mut(caller);
        reply.report_lease = block_manager.grant_report_lease(&view, node, request.request_report_lease());
        if !self.gives_orders() {
            return Ok(reply);
        }
        let recoveries = self.start_recoveries(caller, uuid);
        if !recoveries.is_empty() {
            reply.commands.push(Command::recover(recoveries));
        }
        reply.commands.extend(self.replica_commands(caller, node, request.copies_in_progress()));
        Ok(reply)
    }

    /// Whether a heartbeat ahead of its time would get the node something.
    pub fn await_commands(&self, caller: &Caller<'_>, request: &AwaitCommands) -> Result<Outcome<Verdict>> {
        let has_commands = |node: &Node| {
            self.block_manager.has_orders_for(node.index)
                || !self.due_recoveries(caller, &node.id.uuid).is_empty()
                || self.block_manager.has_urgent_deletions(&self.datanodes, node)
        };
        let is_wanted = self.datanodes.live(&request.datanode_uuid, caller.now).is_none_or(|node| {
            node.must_register
                || self.block_manager.is_report_lease_due(&self.view(caller), node.index)
                || (self.gives_orders() && has_commands(node))
        });
        let result = Ok((is_wanted || self.config.group.has_peers()).into());
        Ok(Outcome { result, awaited: (!is_wanted).then_some(Awaited::Command) })
    }

    pub fn error_report(&self, _: &Caller<'_>, request: &ErrorReport) -> Result<Empty> {
        log::warn!("the DataNode {:?} says: {:?}", request.registration.id.link_name(), request.message);
        Ok(Empty {})
    }

    /// To transfer, to mend and to invalidate, in that order.
    fn replica_commands(&mut self, caller: &Caller<'_>, node: NodeIndex, copies_in_progress: u32) -> Vec<Command> {
        let (block_manager, view) = self.block_manager_mut(caller);
        let orders = block_manager.take_orders(&view, node, copies_in_progress);
        let invalidations = block_manager.take_invalidations(&view, node);
        let (mut transfers, mut mends) = (Vec::new(), Vec::new());
        for order in orders {
            match order {
                Order::Transfer { block, target } => {
                    let node = self.datanodes.describe(self.datanodes.node_of(target), caller.context);
                    transfers.push((block, vec![(node, self.datanodes.storage(target).id.clone())]));
                }
                Order::Mend { block, sources } => {
                    let places = sources.into_iter().map(|storage| (self.datanodes.node_of(storage), Some(storage)));
                    mends.push(Command::mend(self.located(caller, block, 0, places)));
                }
            }
        }
        let pool = &self.namespace.identity().pool;
        let transfer = (!transfers.is_empty()).then(|| Command::transfer(pool, transfers));
        let invalidate = (!invalidations.is_empty()).then(|| Command::invalidate(pool, invalidations));
        transfer.into_iter().chain(mends).chain(invalidate).collect()
    }

    /// A DataNode obeys the active NameNode with the highest number, and terms are ordered as leaders are.
    fn ha_status(&self) -> HaStatus {
        let state = if self.is_active() { HaState::Active } else { HaState::Standby };
        HaStatus { state: state.into(), transaction_id: self.term.unwrap_or(0) }
    }

    fn storage_info(&self) -> StorageInfo {
        let identity = self.namespace.identity();
        StorageInfo {
            layout_version: NAMENODE_LAYOUT_VERSION.cast_unsigned(),
            namespace_id: identity.namespace_id,
            cluster_id: identity.cluster_id.clone(),
            creation_time: identity.created,
        }
    }

    fn check_cluster(&self, registration: &Registration) -> Result<()> {
        let (theirs, ours) = (&registration.storage.cluster_id, &self.namespace.identity().cluster_id);
        if theirs == ours {
            return Ok(());
        }
        Err(RemoteError::new(
            UNREGISTERED_NODE,
            format!("this DataNode belongs to the cluster {theirs}, and this NameNode to {ours}"),
        ))
    }

    fn is_registered(&self, caller: &Caller<'_>, registration: &Registration) -> Result<bool> {
        self.check_cluster(registration)
            .map(|()| self.datanodes.is_registered(&registration.id, caller.context, caller.now))
    }

    pub(super) fn reporting_node(
        &self,
        caller: &Caller<'_>,
        registration: &Registration,
        pool: &str,
    ) -> Result<NodeIndex> {
        if pool != self.namespace.identity().pool {
            return Err(RemoteError::io(format!("this NameNode does not serve the block pool {pool}")));
        }
        let node =
            self.is_registered(caller, registration)?.then(|| self.datanodes.live(&registration.id.uuid, caller.now));
        let unknown = || RemoteError::io(format!("{} must register before it reports", registration.id.link_name()));
        Ok(node.flatten().ok_or_else(unknown)?.index)
    }
}
