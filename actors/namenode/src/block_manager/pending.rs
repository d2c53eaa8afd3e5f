//! Pending replications, which are copies of a replica from node to node: planning them, ordering them, and noticing
//! how they end. An order to mend a replica is kept as one whose source is its target.
//!
//! A node sends only a few at once, but gets its next the moment one arrives, so small blocks do not wait for heartbeats.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Instant;

use howdah_protocol::hdfs::Block;

use super::excess::Verified;
use super::redundancy::Priority;
use super::{BlockManager, View};
use crate::datanodes::{NodeIndex, StorageKey, Wanted};
use crate::namespace::Slot;
use crate::parking::Awaited;

/// By block id and target. Bounded by the copies that each node may send.
#[derive(Default)]
pub struct PendingReplications(BTreeMap<(u64, NodeIndex), PendingReplication>);

pub struct PendingReplication {
    block: Block,
    source: NodeIndex,
    target: NodeIndex,
    /// On the target.
    storage: StorageKey,
    task: Task,
    planned: Instant,
    /// A heartbeat's reply has told the source.
    is_ordered: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    /// The source sends its replica to the target. For a move, that replica is then to go.
    Transfer { delete_hint: Option<StorageKey> },
    /// The node mends a replica that is corrupt, or that it does not have.
    Rebuild,
    /// The node mends a replica that counts as live, and most often is sound.
    Verify,
}

/// What a heartbeat's reply tells a node to do.
pub enum Order {
    Transfer { block: Block, target: StorageKey },
    Mend { block: Slot, sources: Vec<StorageKey> },
}

impl PendingReplication {
    pub fn involves(&self, node: NodeIndex) -> bool {
        self.source == node || self.target == node
    }

    fn is_mend(&self) -> bool {
        !matches!(self.task, Task::Transfer { .. })
    }
}

impl PendingReplications {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The nodes that are to gain a live replica.
    pub fn targets(&self, block: u64) -> impl Iterator<Item = NodeIndex> {
        self.of_block(block).filter(|pending| pending.task != Task::Verify).map(|pending| pending.target)
    }

    pub fn is_mending(&self, block: u64) -> bool {
        self.of_block(block).any(PendingReplication::is_mend)
    }

    pub fn end_mend(&mut self, block: u64, node: NodeIndex) {
        self.end_if(block, node, PendingReplication::is_mend);
    }

    pub fn sent_by(&self, node: NodeIndex) -> usize {
        self.0.values().filter(|pending| pending.source == node).count()
    }

    pub fn check_invariants(&self, view: &View<'_>) {
        for (key, pending @ PendingReplication { block, source, target, .. }) in &self.0 {
            assert_eq!(*key, (block.id, view.node_of(pending.storage).index), "{block} is filed under its target");
            assert_eq!(pending.is_mend(), source == target, "only a mend of {block} stays on one node");
            assert!(
                self.sent_by(*source) <= view.config.replicas.copies_per_node,
                "a node has too many copies to send"
            );
        }
    }

    fn of_block(&self, block: u64) -> impl Iterator<Item = &PendingReplication> {
        self.0.range((block, 0)..=(block, NodeIndex::MAX)).map(|(_, pending)| pending)
    }

    fn end_if(&mut self, block: u64, target: NodeIndex, is_meant: fn(&PendingReplication) -> bool) -> Option<Task> {
        self.0.get(&(block, target)).filter(|pending| is_meant(pending))?;
        self.0.remove(&(block, target)).map(|pending| pending.task)
    }
}

impl BlockManager {
    pub fn pending_replications(&self) -> usize {
        self.pending.count()
    }

    pub fn has_orders_for(&self, node: NodeIndex) -> bool {
        self.pending.0.values().any(|pending| pending.source == node && !pending.is_ordered)
    }

    /// The node's new orders. `in_progress` is how many it says it is still at.
    pub fn take_orders(&mut self, view: &View<'_>, node: NodeIndex, in_progress: u32) -> Vec<Order> {
        // A copy that fails is not reported. But if its source is idle and the target has had time to report, it has.
        let report_time = 3 * view.config.heartbeat_interval;
        self.abandon_replications(view, |pending| {
            pending.source == node && pending.is_ordered && in_progress == 0 && view.now > pending.planned + report_time
        });
        let mut new = Vec::new();
        for pending in self.pending.0.values_mut().filter(|pending| pending.source == node && !pending.is_ordered) {
            pending.is_ordered = true;
            let blocks = &view.namespace.blocks;
            let is_current =
                |block: &Slot| blocks.get(*block).committed && blocks.get(*block).to_wire() == pending.block;
            let block = blocks.find(pending.block.id).filter(is_current);
            new.extend(block.map(|block| (block, pending.is_mend(), pending.storage)));
        }
        let order = |(block, is_mend, target)| match is_mend {
            true => Order::Mend { block, sources: self.mend_sources(view, block, node) },
            false => Order::Transfer { block: view.block(block), target },
        };
        new.into_iter().map(order).collect()
    }

    pub(super) fn add_pending(
        &mut self,
        view: &View<'_>,
        block: Slot,
        source: NodeIndex,
        storage: StorageKey,
        task: Task,
    ) {
        let (block, target) = (view.block(block), view.node_of(storage).index);
        let pending = PendingReplication { block, source, target, storage, task, planned: view.now, is_ordered: false };
        self.pending.0.insert((block.id, target), pending);
        self.wakeups.push(Awaited::Command);
    }

    /// A report does not end a mend: it lists a damaged replica like any other.
    pub(super) fn on_replica_arrived(&mut self, view: &View<'_>, block: Slot, node: NodeIndex) {
        let arrived = self.pending.end_if(view.block(block).id, node, |pending| !pending.is_mend());
        if let Some(Task::Transfer { delete_hint }) = arrived {
            self.review(view, block, Some(Verified { node, delete_hint }));
        }
    }

    pub(super) fn abandon_lost_replications(&mut self, view: &View<'_>) {
        let is_stale = |node: NodeIndex| view.is_stale(&view.datanodes.all()[node]);
        let timeout = view.config.replicas.copy_timeout;
        self.abandon_replications(view, |pending| {
            is_stale(pending.source) || is_stale(pending.target) || view.now > pending.planned + timeout
        });
    }

    pub(super) fn abandon_replications(&mut self, view: &View<'_>, is_lost: impl Fn(&PendingReplication) -> bool) {
        for ((block, _), _) in self.pending.0.extract_if(.., |_, pending| is_lost(pending)).collect::<Vec<_>>() {
            self.review_soon(view, block);
        }
    }

    /// False if the block has to wait for one of its nodes to be free.
    pub(super) fn plan_replication(&mut self, view: &View<'_>, block: Slot, listed_as: Priority) -> bool {
        if listed_as == Priority::Verification {
            return self.plan_verification(view, block);
        }
        let priority = self.priority(view, block);
        if priority != Some(listed_as) {
            priority.into_iter().for_each(|priority| self.redundancy.enqueue(priority, view.block(block).id));
            return true;
        }
        let holders = self.live_replicas(view, block).map(|storage| view.node_of(storage));
        let mut sources: Vec<_> = holders.filter(|node| !view.is_stale(node)).map(|node| node.index).collect();
        // Chance keeps a source or a target that always fails from being tried for ever.
        self.random.shuffle(&mut sources);
        let source = sources.into_iter().min_by_key(|node| self.pending.sent_by(*node));
        if source.is_some_and(|source| self.pending.sent_by(source) >= view.config.replicas.copies_per_node) {
            return false;
        }
        match source.zip(self.choose_target(view, block, listed_as)) {
            // Its arrival reviews the block, which finds what it needs beyond this one.
            Some((source, storage)) => {
                self.add_pending(view, block, source, storage, Task::Transfer { delete_hint: None })
            }
            // A corrupt replica is rebuilt in place only as a last resort: a disk that damaged one may damage the next.
            None => return self.plan_mend(view, block, self.rebuildable(view, block).collect(), Task::Rebuild),
        }
        true
    }

    pub(super) fn choose_target(&mut self, view: &View<'_>, block: Slot, priority: Priority) -> Option<StorageKey> {
        let (nodes, stored) = (view.datanodes, view.block(block));
        let coming = self.pending.targets(stored.id).map(|node| &nodes.all()[node]);
        let holders: Vec<_> = self.in_service_replicas(view, block).map(|it| nodes.node_of(it)).chain(coming).collect();
        let with_replica = self.replicas.counted(block).chain(self.mismatched_replicas(view, block));
        let with_replica = Vec::from_iter(with_replica.map(|storage| nodes.node_of(storage).index));
        let is_same_rack =
            |rack: &String| priority == Priority::AllInOneRack && holders.iter().any(|holder| holder.rack == *rack);
        let wanted = Wanted {
            replicas: 1,
            bytes: stored.length(),
            is_excluded: &|node| {
                with_replica.contains(&node.index) || !view.is_fully_reported(node) || is_same_rack(&node.rack)
            },
            favored: &[],
            writer: Ipv4Addr::UNSPECIFIED.into(),
        };
        nodes.place_beside(holders.clone(), &wanted, view.now, &mut self.random).pop()
    }
}
