//! Calls about the DataNodes: reports and counts for operators, and a further node for a writer.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::exception::{ILLEGAL_ARGUMENT, LEASE_EXPIRED};
use howdah_protocol::hdfs::get_datanode_report::Selection;
use howdah_protocol::hdfs::*;

use super::{Awaited, Caller, Namesystem, Result};
use crate::block_manager::PipelineNode;
use crate::datanodes::{Hosts, Node, Standing, Usage, Wanted};
use crate::namespace::edit::{Decommission, Edit, Origin};
use crate::namespace::{Slot, Writer};

impl Namesystem {
    pub fn set_hosts(&mut self, mut hosts: Hosts) {
        hosts.decommissioned.clone_from(self.namespace.decommissioned());
        self.datanodes.set_hosts(hosts);
        self.effects.wakeups.push(Awaited::Command);
    }

    /// The topology script has said so.
    pub fn set_rack(&mut self, uuid: &str, rack: String) {
        self.datanodes.locate(uuid, rack);
    }

    /// A node that has not come back by then is like any other that is dead.
    pub(super) fn end_maintenance(&mut self, caller: &Caller<'_>) {
        let orders = self.namespace.decommissioned().iter();
        let over = orders.filter(|(_, until)| until.is_some_and(|until| until <= caller.wall_millis));
        for node in Vec::from_iter(over.map(|(node, _)| node.clone())) {
            self.commit(Edit::Decommission(Decommission { node, is_undone: true, until: None }));
            self.set_hosts(self.datanodes.hosts().clone());
        }
    }

    /// Decommissions a node, for good or for maintenance, or takes that back.
    pub fn set_excluded(&mut self, caller: &Caller<'_>, request: &SetExcluded) -> Result<Empty> {
        self.check_superuser(caller)?;
        let SetExcluded { datanode_uuid: uuid, excluded, maintenance_millis } = request;
        let Some(node) = self.datanodes.all().iter().find(|node| node.id.uuid == *uuid) else {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("no DataNode has the UUID {uuid:?}")));
        };
        let (id, name) = (node.id.clone(), node.id.link_name());
        if *excluded && self.datanodes.in_service(caller.now).all(|other| other.id.uuid == *uuid) {
            let cause = format!("no other live DataNode is in service to take the blocks of {name}; start one first");
            return Err(RemoteError::io(cause));
        }
        let until = maintenance_millis.map(|millis| caller.wall_millis.saturating_add(millis));
        self.commit(Edit::Decommission(Decommission { node: uuid.to_ascii_lowercase(), is_undone: !excluded, until }));
        self.set_hosts(self.datanodes.hosts().clone());
        if (!excluded || until.is_some()) && self.datanodes.hosts().standing(&id) == Standing::Decommissioning {
            let cause = format!("{name} is listed in the file of dfs.hosts.exclude; take it out there, and try again");
            return Err(RemoteError::io(cause));
        }
        let verb =
            if *excluded { until.map_or("decommissions", |_| "begins the maintenance of") } else { "recommissions" };
        log::info!("{:?} {verb} the DataNode {name}", caller.context.user);
        Ok(Empty {})
    }

    pub fn accept_move(&mut self, caller: &Caller<'_>, _: &AcceptMove) -> Result<Verdict> {
        self.check_superuser(caller)?;
        let Some(origin) = self.namespace.origin().filter(|it| it.kept_below.is_some()) else {
            return Ok(false.into());
        };
        self.commit(Edit::Origin(Origin { kept_below: None, ..origin.clone() }));
        log::info!("{:?} accepts the move from Apache", caller.context.user);
        // Their full reports show what has been spared.
        self.datanodes.distrust_all();
        self.effects.wakeups.push(Awaited::Command);
        Ok(true.into())
    }

    pub fn get_datanode_report(&self, caller: &Caller<'_>, request: &GetDatanodeReport) -> Result<DatanodeReport> {
        self.check_superuser(caller)?;
        let is_selected = |node: &&Node| match request.selection() {
            Selection::All => true,
            Selection::Live => self.datanodes.is_live(node, caller.now),
            Selection::Dead => !self.datanodes.is_live(node, caller.now),
            Selection::Decommissioning => node.standing == Standing::Decommissioning,
            Selection::EnteringMaintenance => node.standing == Standing::EnteringMaintenance,
            Selection::InMaintenance => node.standing == Standing::InMaintenance,
        };
        let describe = |node| self.report_on(caller, node);
        Ok(DatanodeReport { nodes: self.datanodes.all().iter().filter(is_selected).map(describe).collect() })
    }

    pub(super) fn report_on(&self, caller: &Caller<'_>, node: &Node) -> DatanodeInfo {
        let replicas = self.block_manager.replica_count(node);
        DatanodeInfo {
            replicas: Some(replicas as u32),
            last_block_report: node.reported_millis,
            ..self.datanodes.describe(node, caller.context)
        }
    }

    /// As on an Apache NameNode with its default settings, no node is watched for slowness.
    pub fn get_slow_datanode_report(&self, caller: &Caller<'_>, _: &GetSlowDatanodeReport) -> Result<DatanodeReport> {
        self.check_superuser(caller).map(|()| DatanodeReport::default())
    }

    pub fn get_datanode_storage_report(
        &self,
        caller: &Caller<'_>,
        request: &GetDatanodeStorageReport,
    ) -> Result<DatanodeStorageReport> {
        let with_storages = |info: DatanodeInfo| {
            let node = self.datanodes.index_of(&info.id.uuid).map(|index| &self.datanodes.all()[index]);
            let storages =
                node.iter().flat_map(|node| &node.storages).map(|key| self.datanodes.storage(*key).to_wire());
            datanode_storage_report::Node { storages: storages.collect(), info }
        };
        let nodes = self.get_datanode_report(caller, &GetDatanodeReport { selection: request.selection })?.nodes;
        Ok(DatanodeStorageReport { nodes: nodes.into_iter().map(with_storages).collect() })
    }

    pub fn get_replicated_block_stats(
        &self,
        caller: &Caller<'_>,
        _: &GetReplicatedBlockStats,
    ) -> Result<ReplicatedBlockStats> {
        let live = self.datanodes.all_live(caller.now);
        let pending_deletion = live.map(|node| self.block_manager.pending_deletions(node) as u64).sum();
        let stats = self.count_shortfalls(caller, self.namespace.blocks.iter().map(|(block, _)| block));
        Ok(ReplicatedBlockStats { pending_deletion, ..stats })
    }

    pub(super) fn count_shortfalls(
        &self,
        caller: &Caller<'_>,
        blocks: impl Iterator<Item = Slot>,
    ) -> ReplicatedBlockStats {
        let (mut stats, mut endangered, mut open) = (ReplicatedBlockStats::default(), 0, 0);
        let (block_manager, view) = (&self.block_manager, &self.view(caller));
        let is_live = |member: &&PipelineNode| self.datanodes.live(&member.uuid, caller.now).is_some();
        for block in blocks {
            if !self.namespace.is_settled(block) {
                let is_lost = block_manager.is_pipeline_lost(view, block);
                let width = if is_lost { 0 } else { block_manager.pipeline(block).iter().filter(is_live).count() };
                stats.missing += u64::from(is_lost);
                let is_short = (1..self.namespace.replication(block)).contains(&width);
                stats.under_replicated += u64::from(is_short);
                endangered += u64::from(is_short && width == 1);
                open += u64::from(is_short && width < block_manager.nodes_in_service());
                continue;
            }
            let (live, wanted) = (block_manager.live_replicas(view, block).count(), self.namespace.replication(block));
            let is_short = live > 0 && block_manager.is_short(view, block);
            stats.under_replicated += u64::from(is_short);
            stats.corrupt += u64::from(block_manager.corrupt_replicas(view, block).next().is_some());
            stats.missing += u64::from(live == 0);
            stats.missing_single_replica += u64::from(live == 0 && wanted == 1);
            endangered += u64::from(is_short && live == 1);
        }
        ReplicatedBlockStats { endangered: Some(endangered), short_pipelines: Some(open), ..stats }
    }

    pub fn get_fs_stats(&self, caller: &Caller<'_>, _: &GetFsStats) -> Result<FsStats> {
        let blocks = self.get_replicated_block_stats(caller, &GetReplicatedBlockStats {})?;
        let Usage { capacity, used, remaining } =
            self.datanodes.in_service(caller.now).map(|node| self.datanodes.usage(node)).sum();
        Ok(FsStats {
            capacity,
            used,
            remaining,
            under_replicated: blocks.under_replicated,
            corrupt_blocks: blocks.corrupt,
            missing_blocks: blocks.missing,
            missing_single_replica_blocks: Some(blocks.missing_single_replica),
            blocks_in_future: None,
            pending_deletion_blocks: Some(blocks.pending_deletion),
            short_pipelines: blocks.short_pipelines,
        })
    }

    /// With no node to be had the reply lists just the existing ones, and the writer decides whether to go on.
    pub fn get_additional_datanode(
        &mut self,
        caller: &Caller<'_>,
        request: &GetAdditionalDatanode,
    ) -> Result<LocatedBlockReply> {
        let found = self.namespace.blocks.find(request.block.id).map(|it| (it, self.namespace.blocks.get(it).file));
        let Some((open, file)) =
            found.filter(|(_, file)| self.writer_of(*file) == Some(&Writer::Client(request.client.as_str().into())))
        else {
            return Err(RemoteError::new(
                LEASE_EXPIRED,
                format!("{} is not writing {} of {}", request.client, request.block, request.path),
            ));
        };
        self.check_writer(caller, file)?;
        let is_excluded = |node: &Node| request.excluded.iter().any(|excluded| excluded.id.uuid == node.id.uuid);
        let wanted = Wanted {
            replicas: request.count as usize,
            bytes: self.namespace.tree.attributes(file).block_size,
            is_excluded: &is_excluded,
            favored: &[],
            writer: caller.context.peer.ip(),
        };
        let existing =
            || request.existing.iter().filter_map(|node| self.datanodes.live(&node.id.uuid, caller.now)).collect();
        let mut added = self.datanodes.place_beside(existing(), &wanted, caller.now, &mut self.random);
        if added.is_empty() {
            // Java excludes a node for as long as the stream lives, so a rolling restart would use them all up. One that
            // an earlier rebuild dropped, and that sends heartbeats, is better than none.
            let is_back = |node: &Node| {
                node.silence(caller.now).is_some_and(|silence| silence < 2 * self.config.heartbeat_interval)
                    && self.block_manager.pipeline(open).iter().all(|member| *member.uuid != node.id.uuid)
            };
            let wanted = Wanted { is_excluded: &|node| is_excluded(node) && !is_back(node), ..wanted };
            added = self.datanodes.place_beside(existing(), &wanted, caller.now, &mut self.random);
        }
        added.retain(|storage| !self.datanodes.is_overdue(self.datanodes.node_of(*storage), caller.now));
        let mut block = LocatedBlock {
            block: request.block.clone(),
            locations: request.existing.clone(),
            ..LocatedBlock::default()
        };
        block.storage_ids.clone_from(&request.existing_storage_ids);
        block.storage_ids.resize(block.locations.len(), String::new());
        for storage in added {
            block.locations.push(self.datanodes.describe(self.datanodes.node_of(storage), caller.context));
            block.storage_ids.push(self.datanodes.storage(storage).id.clone());
        }
        block.cached = vec![false; block.locations.len()];
        block.storage_types = vec![StorageType::Disk.into(); block.locations.len()];
        Ok(LocatedBlockReply { block: self.allowing(caller, Mode::Copy, block) })
    }
}
