//! The DataNodes that have registered, and their storages.

mod hosts;
mod placement;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::num::NonZero;
use std::time::{Duration, Instant};

use bytes::Bytes;
pub use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::hdfs::exception::DISALLOWED_DATANODE;
use howdah_protocol::hdfs::{DatanodeId, DatanodeInfo, StorageUsage};
use howdah_protocol::{CallContext, RemoteError};

use crate::Config;
pub use hosts::{Hosts, read_list};
use placement::Topology;
pub use placement::Wanted;
pub use tuning::{DISCARD_NEWER_BLOCKS, Tuning};

/// In a group, Howdah's DataNodes are asked for a heartbeat this often, to learn soon of one that has gone silent.
/// Followers ask too, or a sound node could seem overdue just when one takes over and writers look for a further node.
pub const GROUP_HEARTBEAT: Duration = Duration::from_secs(1);
const OVERDUE_IN_GROUP: Duration = Duration::from_millis(2500);

/// Names a node for as long as the NameNode runs.
pub type NodeIndex = usize;
/// Names one directory of one DataNode.
pub type StorageKey = NonZero<u16>;

pub struct Node {
    pub index: NodeIndex,
    pub id: DatanodeId,
    pub rack: String,
    pub standing: Standing,
    /// It listens on every address of the NameNode's machine, so the one that a client came by reaches it too.
    shares_address: bool,
    /// The RPC client that registered. A node that gives up on a call registers by a new one, and the call may yet arrive.
    client_id: Bytes,
    /// None once another node has taken its address, or its host is no longer let in.
    heard: Option<Instant>,
    heard_wall_millis: u64,
    /// When the last full report of any of its storages was taken in.
    pub reported_millis: Option<u64>,
    transfers: u32,
    pub failed_volumes: u32,
    /// What the node's last heartbeat said that it still has to report.
    pub unreported_changes: Option<u64>,
    pub storages: Vec<StorageKey>,
    /// It takes orders to mend a replica, as Apache's DataNodes do not.
    pub can_mend: bool,
    /// It registered before this NameNode became the leader.
    pub must_register: bool,
    /// The latest that it has been sent, if it needs them sent.
    pub block_key_id: Option<u32>,
}

impl Node {
    /// It is to be stopped once no block depends on it.
    pub fn is_leaving(&self) -> bool {
        matches!(self.standing, Standing::Decommissioning | Standing::EnteringMaintenance)
    }

    /// It will be back, so its replicas need not all be replaced, even while it is dead.
    pub fn is_under_maintenance(&self) -> bool {
        matches!(self.standing, Standing::EnteringMaintenance | Standing::InMaintenance)
    }

    pub fn silence(&self, now: Instant) -> Option<Duration> {
        self.heard.map(|heard| now - heard)
    }
}

pub struct Storage {
    pub id: String,
    node: NodeIndex,
    usage: Usage,
    /// A full report has come since its node registered.
    is_reported: bool,
    /// Its last full report came before this NameNode became the leader, so another may have had replicas deleted since.
    pub predates_takeover: bool,
}

impl Storage {
    pub fn to_wire(&self) -> StorageUsage {
        let Usage { capacity, used, remaining } = self.usage;
        StorageUsage {
            storage_id: self.id.clone(),
            capacity: Some(capacity),
            used: Some(used),
            remaining: Some(remaining),
            pool_used: Some(used),
            storage: Some(howdah_protocol::hdfs::Storage { id: self.id.clone(), ..Default::default() }),
            ..StorageUsage::default()
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub capacity: u64,
    pub used: u64,
    pub remaining: u64,
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            capacity: sum.capacity.saturating_add(part.capacity),
            used: sum.used.saturating_add(part.used),
            remaining: sum.remaining.saturating_add(part.remaining),
        })
    }
}

/// What the nodes that can take replicas add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterSize {
    pub nodes: usize,
    pub racks: usize,
}

pub struct Datanodes {
    nodes: Vec<Node>,
    by_uuid: BTreeMap<String, NodeIndex>,
    topology: Topology,
    hosts: Hosts,
    /// By the nodes' UUIDs.
    scripted_racks: BTreeMap<String, String>,
    storages: Vec<Storage>,
    is_in_group: bool,
    stale_after: Duration,
    dead_after: Duration,
}

impl Datanodes {
    const LIMIT: usize = StorageKey::MAX.get() as usize;

    pub fn new(config: &Config) -> Self {
        Self {
            nodes: Vec::new(),
            by_uuid: BTreeMap::new(),
            topology: Topology::default(),
            hosts: Hosts::default(),
            scripted_racks: BTreeMap::new(),
            storages: Vec::new(),
            is_in_group: config.group.has_peers(),
            stale_after: config.stale_after,
            dead_after: config.dead_after,
        }
    }

    /// Gives the id by which the node is known from here on.
    pub fn register(
        &mut self,
        mut id: DatanodeId,
        context: &CallContext,
        now: Instant,
    ) -> Result<DatanodeId, RemoteError> {
        id.transfer_address()?;
        let listens_everywhere = id.ip.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        if listens_everywhere {
            id.ip = context.peer.ip().to_string();
        }
        if !self.hosts.includes(&id) {
            return Err(RemoteError::new(
                DISALLOWED_DATANODE,
                format!("{} is not listed in dfs.hosts", id.link_name()),
            ));
        }
        let index = self.by_uuid.get(&id.uuid).copied().unwrap_or(self.nodes.len());
        if index >= Self::LIMIT {
            return Err(RemoteError::io(format!("a NameNode takes at most {} DataNodes", Self::LIMIT)));
        }
        for evicted in self.nodes.iter_mut().filter(|node| same_address(&node.id, &id)) {
            evicted.heard = None;
        }
        let node = Node {
            index,
            id: id.clone(),
            rack: self.hosts.rack(&id, self.scripted_racks.get(&id.uuid)),
            standing: self.hosts.standing(&id),
            shares_address: listens_everywhere && context.peer.ip() == context.arrived_on.ip(),
            client_id: Bytes::copy_from_slice(&context.client_id),
            heard: Some(now),
            heard_wall_millis: 0,
            reported_millis: None,
            transfers: 0,
            failed_volumes: 0,
            unreported_changes: None,
            storages: self.nodes.get(index).map(|former| former.storages.clone()).unwrap_or_default(),
            can_mend: self.nodes.get(index).is_some_and(|former| former.can_mend),
            must_register: false,
            block_key_id: None,
        };
        for key in &node.storages {
            self.storages[position(*key)].is_reported = false;
        }
        match self.nodes.get_mut(index) {
            Some(former) => {
                let has_moved = (&former.id.ip, &former.rack) != (&node.id.ip, &node.rack);
                *former = node;
                if has_moved {
                    self.topology = Topology::of(&self.nodes);
                }
            }
            None => {
                self.topology.add(&node);
                self.nodes.push(node);
            }
        }
        self.by_uuid.insert(id.uuid.clone(), index);
        Ok(id)
    }

    /// For the node's next registration.
    pub fn locate(&mut self, uuid: &str, rack: String) {
        if self.scripted_racks.len() < Self::LIMIT || self.scripted_racks.contains_key(uuid) {
            self.scripted_racks.insert(uuid.into(), rack);
        }
    }

    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    pub fn set_hosts(&mut self, hosts: Hosts) {
        for node in &mut self.nodes {
            node.rack = hosts.rack(&node.id, self.scripted_racks.get(&node.id.uuid));
            node.heard = node.heard.filter(|_| hosts.includes(&node.id));
            node.standing = match (hosts.standing(&node.id), node.standing) {
                (Standing::Decommissioning, done @ Standing::Decommissioned)
                | (Standing::EnteringMaintenance, done @ Standing::InMaintenance) => done,
                (ordered, _) => ordered,
            };
        }
        (self.hosts, self.topology) = (hosts, Topology::of(&self.nodes));
    }

    pub fn all(&self) -> &[Node] {
        &self.nodes
    }

    pub fn at_mut(&mut self, index: NodeIndex) -> &mut Node {
        &mut self.nodes[index]
    }

    pub fn in_service(&self, now: Instant) -> impl Iterator<Item = &Node> + Clone {
        self.all_live(now).filter(|node| node.standing == Standing::InService)
    }

    pub fn size(&self, now: Instant) -> ClusterSize {
        let racks: BTreeSet<_> = self.in_service(now).map(|node| &node.rack).collect();
        ClusterSize { nodes: self.in_service(now).count(), racks: racks.len() }
    }

    /// The node is not stale, and each of its storages has sent a full report since it registered. Only then can what
    /// the BlockManager knows of its replicas be relied on.
    pub fn is_fully_reported(&self, node: &Node, now: Instant) -> bool {
        !self.is_stale(node, now)
            && !node.storages.is_empty()
            && node.storages.iter().all(|key| self.storage(*key).is_reported)
    }

    pub fn mark_reported(&mut self, key: StorageKey, wall_millis: u64) {
        self.nodes[self.storages[position(key)].node].reported_millis = Some(wall_millis);
        let is_fresh = !self.node_of(key).must_register;
        let storage = &mut self.storages[position(key)];
        (storage.is_reported, storage.predates_takeover) = (is_fresh, !is_fresh);
    }

    /// What the nodes have reported still serves readers, but justifies no deletion until they report again.
    pub fn distrust_all(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.must_register = true);
        self.storages.iter_mut().for_each(|it| (it.is_reported, it.predates_takeover) = (false, true));
    }

    /// False if the node has to register first.
    pub fn is_registered(&self, id: &DatanodeId, context: &CallContext, now: Instant) -> bool {
        self.live(&id.uuid, now).is_some_and(|node| same_address(&node.id, id) && node.client_id == context.client_id)
    }

    pub fn live(&self, uuid: &str, now: Instant) -> Option<&Node> {
        Some(&self.nodes[*self.by_uuid.get(uuid)?]).filter(|node| self.is_live(node, now))
    }

    pub fn all_live(&self, now: Instant) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.iter().filter(move |node| self.is_live(node, now))
    }

    /// Whether this many live nodes have said what storage they have.
    pub fn has_enough(&self, count: u16, now: Instant) -> bool {
        let count = usize::from(count);
        self.all_live(now).filter(|node| !node.storages.is_empty()).take(count).count() == count
    }

    pub fn index_of(&self, uuid: &str) -> Option<NodeIndex> {
        self.by_uuid.get(uuid).copied()
    }

    pub fn is_live(&self, node: &Node, now: Instant) -> bool {
        node.heard.is_some_and(|heard| now - heard <= self.dead_after)
    }

    pub fn is_stale(&self, node: &Node, now: Instant) -> bool {
        node.heard.is_none_or(|heard| now - heard > self.stale_after)
    }

    /// It may be silent, so a client that was sent to it could wait for a timeout.
    pub fn is_overdue(&self, node: &Node, now: Instant) -> bool {
        let is_asked = self.is_in_group && node.can_mend;
        self.is_stale(node, now) || (is_asked && node.silence(now) > Some(OVERDUE_IN_GROUP))
    }

    pub fn storage(&self, key: StorageKey) -> &Storage {
        &self.storages[position(key)]
    }

    pub fn node_of(&self, key: StorageKey) -> &Node {
        &self.nodes[self.storage(key).node]
    }

    /// Of the storages' nodes.
    pub fn uuids(&self, storages: &[StorageKey]) -> Vec<String> {
        storages.iter().map(|storage| self.node_of(*storage).id.uuid.clone()).collect()
    }

    /// The key of a storage of a registered node; a new one if it has not been named before.
    pub fn storage_key(&mut self, uuid: &str, storage_id: &str) -> Result<StorageKey, RemoteError> {
        let node =
            *self.by_uuid.get(uuid).ok_or_else(|| RemoteError::io(format!("the DataNode {uuid} is not registered")))?;
        if let Some(known) = self.nodes[node].storages.iter().find(|key| self.storage(**key).id == storage_id) {
            return Ok(*known);
        }
        let key = u16::try_from(self.storages.len() + 1).ok().and_then(StorageKey::new);
        let key = key.ok_or_else(|| RemoteError::io(format!("a NameNode takes at most {} storages", Self::LIMIT)))?;
        self.storages.push(Storage {
            id: storage_id.into(),
            node,
            usage: Usage::default(),
            is_reported: false,
            predates_takeover: false,
        });
        self.nodes[node].storages.push(key);
        Ok(key)
    }

    /// Gives the node's storages that have failed, or that it has stopped naming.
    pub fn heartbeat(
        &mut self,
        uuid: &str,
        reports: &[StorageUsage],
        transfers: u32,
        now: Instant,
        wall_millis: u64,
    ) -> Result<Vec<StorageKey>, RemoteError> {
        let mut working = Vec::new();
        for report in reports.iter().filter(|report| !report.failed()) {
            let key = self.storage_key(uuid, &report.storage_id)?;
            let usage = Usage { capacity: report.capacity(), used: report.used(), remaining: report.remaining() };
            self.storages[position(key)].usage = usage;
            working.push(key);
        }
        let Some(node) = self.index_of(uuid).map(|index| &mut self.nodes[index]) else { return Ok(Vec::new()) };
        (node.heard, node.heard_wall_millis, node.transfers) = (Some(now), wall_millis, transfers);
        let mut lost = std::mem::replace(&mut node.storages, working);
        lost.retain(|key| !node.storages.contains(key));
        Ok(lost)
    }

    pub fn usage(&self, node: &Node) -> Usage {
        node.storages.iter().map(|key| self.storage(*key).usage).sum()
    }

    /// The node as this caller can reach it.
    pub fn describe(&self, node: &Node, context: &CallContext) -> DatanodeInfo {
        let mut id = node.id.clone();
        if node.shares_address {
            id.ip = context.arrived_on.ip().to_string();
            id.host = id.ip.clone();
        }
        let usage = self.usage(node);
        DatanodeInfo {
            id,
            capacity: Some(usage.capacity),
            used: Some(usage.used),
            remaining: Some(usage.remaining),
            pool_used: Some(usage.used),
            last_update: Some(node.heard_wall_millis),
            transfers: Some(node.transfers),
            rack: Some(node.rack.clone()),
            other_used: Some(usage.capacity.saturating_sub(usage.remaining).saturating_sub(usage.used)),
            standing: Some(node.standing.into()),
            last_block_report: None,
            replicas: None,
        }
    }
}

fn position(key: StorageKey) -> usize {
    usize::from(key.get()) - 1
}

fn same_address(one: &DatanodeId, other: &DatanodeId) -> bool {
    (&one.ip, one.transfer_port) == (&other.ip, other.transfer_port)
}
