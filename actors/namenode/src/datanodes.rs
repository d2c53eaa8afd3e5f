//! The DataNodes that have registered, their storages, and the choice among them.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::{Block, DatanodeId, DatanodeInfo, StorageUsage};
use howdah_protocol::{CallContext, RemoteError};

use crate::Config;
use crate::namespace::StorageKey;

pub struct Node {
    pub id: DatanodeId,
    /// It listens on every address of the NameNode's machine, so the one that a client came by reaches it too.
    shares_address: bool,
    /// None once another node has taken its address.
    heard: Option<Instant>,
    heard_wall_millis: u64,
    transfers: u32,
    storages: Vec<StorageKey>,
    /// Bounded by the replicas that it holds.
    pub deletions: VecDeque<Block>,
}

pub struct Storage {
    pub id: String,
    node: usize,
    usage: Usage,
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

/// What a new block needs.
pub struct Wanted<'a> {
    pub replicas: usize,
    pub bytes: u64,
    pub excluded: &'a [DatanodeInfo],
    /// As `host:port`.
    pub favored: &'a [String],
    pub writer: IpAddr,
}

pub struct Datanodes {
    nodes: Vec<Node>,
    by_uuid: BTreeMap<String, usize>,
    storages: Vec<Storage>,
    stale_after: Duration,
    dead_after: Duration,
}

impl Datanodes {
    const LIMIT: usize = StorageKey::MAX.get() as usize;

    pub fn new(config: &Config) -> Self {
        Self {
            nodes: Vec::new(),
            by_uuid: BTreeMap::new(),
            storages: Vec::new(),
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
        let listens_everywhere = id.transfer_address()?.ip().is_unspecified();
        if listens_everywhere {
            id.ip = context.peer.ip().to_string();
        }
        let index = self.by_uuid.get(&id.uuid).copied().unwrap_or(self.nodes.len());
        if index >= Self::LIMIT {
            return Err(RemoteError::io(format!("a NameNode takes at most {} DataNodes", Self::LIMIT)));
        }
        for evicted in self.nodes.iter_mut().filter(|node| same_address(&node.id, &id)) {
            evicted.heard = None;
        }
        let node = Node {
            id: id.clone(),
            shares_address: listens_everywhere && context.peer.ip() == context.arrived_on.ip(),
            heard: Some(now),
            heard_wall_millis: 0,
            transfers: 0,
            storages: self.nodes.get(index).map(|former| former.storages.clone()).unwrap_or_default(),
            // Its full report will show what is still to delete.
            deletions: VecDeque::new(),
        };
        match self.nodes.get_mut(index) {
            Some(former) => *former = node,
            None => self.nodes.push(node),
        }
        self.by_uuid.insert(id.uuid.clone(), index);
        Ok(id)
    }

    /// False if the node has to register first.
    pub fn is_registered(&self, id: &DatanodeId, now: Instant) -> bool {
        self.live(&id.uuid, now).is_some_and(|node| same_address(&node.id, id))
    }

    pub fn live(&self, uuid: &str, now: Instant) -> Option<&Node> {
        Some(&self.nodes[*self.by_uuid.get(uuid)?]).filter(|node| self.is_live(node, now))
    }

    pub fn all_live(&self, now: Instant) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| self.is_live(node, now))
    }

    /// Whether this many live nodes have said what storage they have.
    pub fn has_enough(&self, count: u16, now: Instant) -> bool {
        self.all_live(now).filter(|node| !node.storages.is_empty()).count() >= count.into()
    }

    pub fn node_mut(&mut self, uuid: &str) -> Option<&mut Node> {
        Some(&mut self.nodes[*self.by_uuid.get(uuid)?])
    }

    pub fn is_live(&self, node: &Node, now: Instant) -> bool {
        node.heard.is_some_and(|heard| now - heard <= self.dead_after)
    }

    pub fn is_stale(&self, node: &Node, now: Instant) -> bool {
        node.heard.is_none_or(|heard| now - heard > self.stale_after)
    }

    pub fn storage(&self, key: StorageKey) -> &Storage {
        &self.storages[usize::from(key.get()) - 1]
    }

    pub fn node_of(&self, key: StorageKey) -> &Node {
        &self.nodes[self.storage(key).node]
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
        self.storages.push(Storage { id: storage_id.into(), node, usage: Usage::default() });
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
            self.storages[usize::from(key.get()) - 1].usage = usage;
            working.push(key);
        }
        let Some(node) = self.node_mut(uuid) else { return Ok(Vec::new()) };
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
            rack: Some("/default-rack".into()),
            ..DatanodeInfo::default()
        }
    }

    /// A storage on each of up to `wanted.replicas` nodes, and why each unfit node was passed over. Favored nodes come
    /// first, then one beside the writer, and stale ones last; the rest is chance.
    pub fn place(
        &self,
        wanted: &Wanted<'_>,
        now: Instant,
        random: &mut fastrand::Rng,
    ) -> (Vec<StorageKey>, Vec<String>) {
        let (mut fit, mut passed_over) = (Vec::new(), Vec::new());
        for node in &self.nodes {
            let roomy: Vec<_> =
                node.storages.iter().filter(|key| self.storage(**key).usage.remaining >= wanted.bytes).collect();
            let cause = match random.choice(roomy) {
                _ if !self.is_live(node, now) => "is dead",
                _ if wanted.excluded.iter().any(|excluded| excluded.id.uuid == node.id.uuid) => {
                    "is excluded by the client"
                }
                None => "has no disk with room for a whole block",
                Some(storage) => {
                    fit.push(*storage);
                    continue;
                }
            };
            passed_over.push(format!("{} {cause}", node.id.link_name()));
        }
        random.shuffle(&mut fit);
        let writer = wanted.writer.to_string();
        if let Some(beside_writer) = fit.iter().position(|key| self.node_of(*key).id.ip == writer) {
            fit.swap(0, beside_writer);
        }
        fit.sort_by_key(|key| {
            let node = self.node_of(*key);
            let is_named = |name: &String| {
                [&node.id.ip, &node.id.host].iter().any(|host| *name == format!("{host}:{}", node.id.transfer_port))
            };
            (self.is_stale(node, now), !wanted.favored.iter().any(is_named))
        });
        fit.truncate(wanted.replicas);
        (fit, passed_over)
    }
}

fn same_address(one: &DatanodeId, other: &DatanodeId) -> bool {
    (&one.ip, one.transfer_port) == (&other.ip, other.transfer_port)
}
