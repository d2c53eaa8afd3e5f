//! The BlockManager: the one owner of what DataNodes have reported of their replicas, and of the orders that follow.
//!
//! Nothing here is durable. Which blocks exist, with their generations, lengths and pipelines, is the
//! [`Namespace`]'s to say: the BlockManager only reads it, and hears of each edit through [`BlockManager::on_edit`].
//! After a restart it learns the rest again from block reports.
//!
//! | To see | Read |
//! |---|---|
//! | How a report changes a replica's state | `reports`, `full_reports` |
//! | Which blocks need more replicas, and who copies them | `redundancy`, `pending`, `balancing` |
//! | **Where a replica is chosen for deletion** | `excess` |
//! | How an order to delete waits, and is checked again as it leaves | `invalidate` |
//! | How damage is repaired | `mending`, `salvage` |
//! | Which nodes have a block that is being written | `pipelines` |
//!
//! # The states of a replica
//!
//! A node has at most one replica of a block, in one [`ReplicaState`]. A report *matches* if the block is committed, and
//! the replica has its generation and length and is no longer being written.
//!
//! | From | Event | To |
//! |---|---|---|
//! | none, `Uncounted` | A report that matches; the block is committed as the node had reported it; a recovery names it | `Live` |
//! | none, `Uncounted` | Any other report | `Uncounted` |
//! | `Live` | A reader or a node finds a bad checksum | `Corrupt` |
//! | `Corrupt` | Its node has mended it | `Live` |
//! | `Live`, `Corrupt` | `excess` chooses it | `Invalidated` |
//! | `Invalidated` | A report that matches, so the order may have been lost and is queued again | `Invalidated` |
//! | `Invalidated` | The block has no live replica left when the order is due, so the order is dropped | `Corrupt` |
//! | `Live`, `Corrupt`, `Invalidated` | The block is reopened; a report of an older generation, or at rest in another shape | `Uncounted` |
//! | `Live`, `Corrupt`, `Invalidated` | A full report of its storage leaves it out | none |
//! | `Uncounted` | `excess` finds it obsolete, and queues its deletion; its node registers again; its storage fails | none |
//! | any | Its node reports it deleted; the block is removed, which queues its deletion | none |
//!
//! # A worked failure
//!
//! A block with a replication of 1 is on the nodes A and B, and `excess` chooses B's replica.
//!
//! 1. B's replica becomes `Invalidated`, and an order waits for B's next heartbeat.
//! 2. A full report that B made earlier arrives, and lists the replica. Had step 1 forgotten it, it would be `Live`
//!    again, A's could be chosen as the excess, and both would be deleted. As it is, it stays `Invalidated`.
//! 3. A's disk is replaced, and its full report is empty. The block has no live replica.
//! 4. B's heartbeat comes. The order is checked as it leaves, and dropped. Why the replica was to go is not recorded, so
//!    it is `Corrupt` until B has read it through, or a copy of it has arrived elsewhere.
//!
//! The scripts in the workspace's `tests/races` play this and other races.

mod balancing;
mod excess;
mod full_reports;
mod invalidate;
mod mending;
mod pending;
mod pipelines;
mod redundancy;
mod replicas;
mod reports;
mod salvage;

use std::time::Instant;

use howdah_protocol::hdfs::Block;

use crate::Config;
use crate::datanodes::{Datanodes, Node, Standing, StorageKey};
use crate::namespace::{Applied, ChangedBlock, Namespace, Slot};
use crate::parking::Awaited;
use balancing::Balancer;
use full_reports::FullReports;
use invalidate::InvalidateQueues;
pub use pending::Order;
use pending::PendingReplications;
pub use pipelines::PipelineNode;
use pipelines::Pipelines;
use redundancy::Redundancy;
use replicas::{ReplicaMap, ReplicaState};
pub use reports::Finding;
use salvage::Salvage;

/// Blocks looked at in one go by work that could otherwise hold up calls: about a millisecond's worth.
pub const SLICE: usize = 4096;

pub struct BlockManager {
    replicas: ReplicaMap,
    pipelines: Pipelines,
    full_reports: FullReports,
    redundancy: Redundancy,
    pending: PendingReplications,
    invalidate_queues: InvalidateQueues,
    salvage: Salvage,
    balancer: Balancer,
    random: fastrand::Rng,
    wakeups: Vec<Awaited>,
}

/// What the BlockManager reads and cannot change, at one moment.
pub struct View<'a> {
    pub config: &'a Config,
    pub namespace: &'a Namespace,
    pub datanodes: &'a Datanodes,
    /// False in safe mode, and on a standby.
    pub gives_orders: bool,
    pub now: Instant,
}

impl<'a> View<'a> {
    fn block(&self, block: Slot) -> Block {
        self.namespace.blocks.get(block).to_wire()
    }

    fn node_of(&self, storage: StorageKey) -> &'a Node {
        self.datanodes.node_of(storage)
    }

    fn is_live(&self, node: &Node) -> bool {
        self.datanodes.is_live(node, self.now)
    }

    fn is_stale(&self, node: &Node) -> bool {
        self.datanodes.is_stale(node, self.now)
    }

    /// It has missed no heartbeat.
    fn is_punctual(&self, node: &Node) -> bool {
        node.silence(self.now).is_some_and(|silence| silence < 2 * self.config.heartbeat_interval)
    }

    fn is_fully_reported(&self, node: &Node) -> bool {
        self.datanodes.is_fully_reported(node, self.now)
    }
}

impl BlockManager {
    pub fn new(namespace: &Namespace, seed: u64) -> Self {
        Self {
            replicas: ReplicaMap::default(),
            pipelines: Pipelines::new(&namespace.blocks),
            full_reports: FullReports::default(),
            redundancy: Redundancy::default(),
            pending: PendingReplications::default(),
            invalidate_queues: InvalidateQueues::default(),
            salvage: Salvage::default(),
            balancer: Balancer::default(),
            random: fastrand::Rng::with_seed(seed),
            wakeups: Vec::new(),
        }
    }

    /// Follows an edit that has just been applied. The slots that it freed must not have been used again.
    pub fn on_edit(&mut self, namespace: &Namespace, datanodes: &Datanodes, applied: &Applied) {
        let blocks = &namespace.blocks;
        if let Some(ChangedBlock { block, former, has_new_pipeline }) = applied.changed_block {
            if has_new_pipeline {
                self.pipelines.replace(block, blocks.pipeline(block));
            }
            // A replica counts only in the block's own shape. So one that missed an append never passes for whole.
            self.replicas.uncount_all(block, former);
            if blocks.get(block).committed {
                for storage in self.pipelines.finished_as(block, blocks.get(block).to_wire()) {
                    // Since that report the node may have deleted it, or registered again and not yet said what it still has.
                    if self.replicas.uncounted(block).any(|(listed, _)| listed == storage) {
                        self.replicas.count(blocks, datanodes, block, storage);
                    }
                }
            }
        }
        for &(slot, block) in &applied.removed_blocks {
            self.invalidate_removed_block(namespace, datanodes, slot, block);
        }
        applied.finished_blocks.iter().for_each(|block| drop(self.pipelines.remove(*block)));
        if applied.lowers_replication {
            self.ask_for_rescan();
        }
    }

    /// The events since the last call for which parked calls may be waiting.
    pub fn take_wakeups(&mut self) -> impl Iterator<Item = Awaited> {
        self.wakeups.drain(..)
    }

    /// Those that are `Live`, on nodes that are not dead.
    pub fn live_replicas(&self, view: &View<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        self.replicas_in(view, block, ReplicaState::Live)
    }

    /// Those that are `Corrupt`, on nodes that are not dead.
    pub fn corrupt_replicas(&self, view: &View<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        self.replicas_in(view, block, ReplicaState::Corrupt)
    }

    /// The live replicas that count towards the block's replication: not those on nodes that are being decommissioned.
    pub fn in_service_replicas(&self, view: &View<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        self.live_replicas(view, block).filter(|storage| view.node_of(*storage).standing == Standing::InService)
    }

    /// Where a settled block has replicas of its generation that will never count, such as one whose file was cut.
    pub fn mismatched_replicas(&self, view: &View<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        let stored = view.block(block);
        self.replicas.uncounted(block).filter(move |(_, it)| it.is_mismatched(stored)).map(|(storage, _)| storage)
    }

    /// Whether any node, live or dead, has reported the block as it is.
    pub fn is_reported(&self, block: Slot) -> bool {
        self.replicas.counted(block).next().is_some()
    }

    /// Its length is fixed, and it has no pipeline any more or enough replicas to do without.
    pub fn is_complete(&self, view: &View<'_>, block: Slot) -> bool {
        let blocks = &view.namespace.blocks;
        let has_enough = || self.live_replicas(view, block).count() >= view.config.min_replication.into();
        blocks.get(block).committed && (!blocks.has_pipeline(block) || has_enough())
    }

    pub fn replica_count(&self, node: &Node) -> u64 {
        node.storages.iter().map(|storage| self.replicas.load(*storage).replicas).sum()
    }

    /// Panics if one is broken. It looks at every block.
    pub fn check_invariants(&self, view: &View<'_>) {
        self.replicas.check_invariants(&view.namespace.blocks, view.datanodes);
        self.pipelines.check_invariants(&view.namespace.blocks);
        self.pending.check_invariants(view);
    }

    pub fn has_live_replica(&self, view: &View<'_>, block: Slot) -> bool {
        self.live_replicas(view, block).next().is_some()
    }

    fn replicas_in(&self, view: &View<'_>, block: Slot, state: ReplicaState) -> impl Iterator<Item = StorageKey> {
        let replicas = self.replicas.of(block).filter(move |(_, its_state)| *its_state == state);
        replicas.map(|(storage, _)| storage).filter(|storage| view.is_live(view.node_of(*storage)))
    }

    fn set_state(&mut self, view: &View<'_>, block: Slot, storage: StorageKey, state: ReplicaState) {
        self.replicas.set(&view.namespace.blocks, view.datanodes, block, storage, state);
    }
}
