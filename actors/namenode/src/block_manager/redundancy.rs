//! Keeps each block at its replication, as Hadoop's RedundancyMonitor does: finds the blocks that lack replicas, and
//! those that have an excess.
//!
//! A block is reviewed when something has happened to it, and a rescan reviews all when the nodes have changed. A block
//! never wants more replicas than there are nodes.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;

use super::excess::Verified;
use super::replicas::ReplicaState;
use super::{BlockManager, SLICE, View};
use crate::datanodes::{ClusterSize, Node, NodeIndex, Standing, StorageKey};
use crate::namespace::{Namespace, Slot};

/// What had to be postponed is looked at again after this many rounds.
const ROUNDS_BETWEEN_RETRIES: u64 = 10;
/// Blocks of the low-redundancy queue that are looked at in one planning.
const LOOKAHEAD: usize = 512;

/// The most endangered first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    OneReplicaLeft,
    UnderAThird,
    Short,
    AllInOneRack,
    /// One of its replicas has to be read through before others are deleted.
    Verification,
}

#[derive(Default)]
pub struct Redundancy {
    /// With block ids.
    low_redundancy: BTreeSet<(Priority, u64)>,
    /// The ids of the blocks to review. Each waits for one whole round, in which the rest of its pipeline reports.
    noted_this_round: Vec<u64>,
    noted_last_round: Vec<u64>,
    to_review: VecDeque<u64>,
    /// Whether each node was live, and in which state and rack, at the last round.
    last_nodes: Vec<(bool, Standing, String)>,
    /// At the last round.
    size: ClusterSize,
    has_postponed: bool,
    is_rescan_due: bool,
    rescan: Option<Rescan>,
    rounds: u64,
}

/// A review of every block.
struct Rescan {
    next_slot: usize,
    /// Nodes that are leaving, and that no block so far depends on.
    dispensable: BTreeSet<NodeIndex>,
}

impl Redundancy {
    pub fn enqueue(&mut self, priority: Priority, block: u64) {
        self.low_redundancy.insert((priority, block));
    }

    /// A block had to be passed over, for want of room or of a report. Which one is not kept: a later rescan finds it.
    pub fn postpone(&mut self) {
        self.has_postponed = true;
    }
}

impl BlockManager {
    /// One round, each `dfs.namenode.redundancy.interval.seconds` outside safe mode.
    pub fn begin_round(&mut self, view: &View<'_>) {
        self.notice_node_changes(view);
        self.abandon_lost_replications(view);
        let leaving = view.datanodes.all().iter().filter(|node| node.is_leaving());
        // A node that is up may hold blocks that it has yet to report.
        let is_accounted_for = |node: &&Node| view.is_fully_reported(node) || !view.is_live(node);
        let dispensable: BTreeSet<_> = leaving.filter(is_accounted_for).map(|node| node.index).collect();
        let state = &mut self.redundancy;
        state.rounds += 1;
        state
            .to_review
            .extend(std::mem::replace(&mut state.noted_last_round, std::mem::take(&mut state.noted_this_round)));
        state.is_rescan_due |= state.has_postponed && state.rounds.is_multiple_of(ROUNDS_BETWEEN_RETRIES);
        state.is_rescan_due |= !dispensable.is_empty() && state.low_redundancy.is_empty() && self.pending.count() == 0;
        if state.is_rescan_due && state.rescan.is_none() {
            (state.is_rescan_due, state.has_postponed) = (false, false);
            state.rescan = Some(Rescan { next_slot: 0, dispensable });
        }
        self.balancer.begin_round(&view.config.replicas);
        self.salvage_blocks(view);
        self.plan_replications(view);
    }

    pub fn ask_for_rescan(&mut self) {
        self.redundancy.is_rescan_due = true;
    }

    /// The file has been closed, or its blocks or its replication have changed.
    pub fn review_file(&mut self, namespace: &Namespace, file: Slot) {
        let ids = namespace.tree.blocks(file).iter().map(|block| namespace.blocks.get(*block).id);
        self.redundancy.noted_this_round.extend(ids);
    }

    pub fn review_soon(&mut self, view: &View<'_>, block: u64) {
        // Leaving safe mode reviews them all.
        if view.gives_orders {
            self.redundancy.noted_this_round.push(block);
        }
    }

    pub fn has_reviews(&self) -> bool {
        self.redundancy.rescan.is_some() || !self.redundancy.to_review.is_empty()
    }

    /// Does one slice of the reviews. Gives the leaving nodes that a whole rescan has found no need for.
    pub fn work_on_reviews(&mut self, view: &View<'_>) -> BTreeSet<NodeIndex> {
        let (mut rescan, blocks) = (self.redundancy.rescan.take(), &view.namespace.blocks);
        if !view.gives_orders {
            self.redundancy.to_review.clear();
            return BTreeSet::new();
        }
        let count = self.redundancy.to_review.len().min(SLICE);
        let mut due: Vec<_> = self.redundancy.to_review.drain(..count).filter_map(|id| blocks.find(id)).collect();
        if let Some(rescan) = &mut rescan {
            due.extend(blocks.within(rescan.next_slot..rescan.next_slot + SLICE));
            rescan.next_slot += SLICE;
        }
        for block in due {
            self.review(view, block, None);
            if let Some(rescan) = &mut rescan {
                self.salvage.reset_pause(blocks.get(block).id);
                rescan.dispensable.retain(|node| !self.depends_on(view, block, *node));
            }
        }
        let finished = rescan.take_if(|rescan| rescan.next_slot >= blocks.slot_limit());
        self.redundancy.rescan = rescan;
        if !self.has_reviews() {
            self.plan_replications(view);
        }
        finished.map(|rescan| rescan.dispensable).unwrap_or_default()
    }

    /// Gives work to the nodes that are free, for the most endangered blocks first.
    pub fn plan_replications(&mut self, view: &View<'_>) {
        if !view.gives_orders {
            return;
        }
        let mut after = Bound::Unbounded;
        for _ in 0..LOOKAHEAD {
            let Some(&entry) = self.redundancy.low_redundancy.range((after, Bound::Unbounded)).next() else { break };
            after = Bound::Excluded(entry);
            let block = view.namespace.blocks.find(entry.1).filter(|block| view.namespace.is_settled(*block));
            if block.is_none_or(|block| self.plan_replication(view, block, entry.0)) {
                self.redundancy.low_redundancy.remove(&entry);
            }
        }
        if self.redundancy.low_redundancy.is_empty() && self.pending.count() == 0 && !self.has_reviews() {
            self.plan_moves(view);
        }
    }

    /// As of the last round.
    pub fn nodes_in_service(&self) -> usize {
        self.redundancy.size.nodes
    }

    pub(super) fn review(&mut self, view: &View<'_>, block: Slot, verified: Option<Verified>) {
        if !view.namespace.is_settled(block) || !view.gives_orders {
            return;
        } else if !self.has_live_replica(view, block) {
            return self.consider_salvage(view, block);
        }
        if self.live_replicas(view, block).all(|storage| view.is_stale(view.node_of(storage))) {
            return self.redundancy.postpone();
        }
        if let Some(priority) = self.priority(view, block) {
            self.redundancy.enqueue(priority, view.block(block).id);
        }
        self.invalidate_excess(view, block, verified);
    }

    /// None if the block lacks nothing once the pending copies have arrived.
    pub(super) fn priority(&self, view: &View<'_>, block: Slot) -> Option<Priority> {
        let holders = || self.in_service_replicas(view, block).map(|storage| view.node_of(storage));
        let coming = self.pending.targets(view.block(block).id).count();
        let (count, wanted) = (holders().count() + coming, self.target_replication(view, block));
        if count >= wanted {
            let is_spread = || holders().zip(holders().skip(1)).any(|(one, other)| one.rack != other.rack);
            let could_spread = self.redundancy.size.racks > 1 && wanted > 1 && coming == 0;
            (could_spread && !is_spread()).then_some(Priority::AllInOneRack)
        } else if self.live_replicas(view, block).count() + coming <= 1 {
            Some(Priority::OneReplicaLeft)
        } else {
            Some(if count * 3 < wanted { Priority::UnderAThird } else { Priority::Short })
        }
    }

    /// Whether a settled block has fewer replicas than it should, whether or not there are nodes for more.
    pub fn is_short(&self, view: &View<'_>, block: Slot) -> bool {
        self.in_service_replicas(view, block).count() < self.needed_in_service(view, block)
    }

    /// The replicas that the block needs in service, as far as there are nodes for them.
    pub(super) fn target_replication(&self, view: &View<'_>, block: Slot) -> usize {
        self.needed_in_service(view, block).min(self.nodes_in_service()).max(1)
    }

    /// Nodes under maintenance can stand in for all but one.
    fn needed_in_service(&self, view: &View<'_>, block: Slot) -> usize {
        let is_kept = |(storage, state): &(StorageKey, ReplicaState)| {
            *state == ReplicaState::Live && view.node_of(*storage).is_under_maintenance()
        };
        view.namespace.replication(block).saturating_sub(self.replicas.of(block).filter(is_kept).count()).max(1)
    }

    fn depends_on(&self, view: &View<'_>, block: Slot, node: NodeIndex) -> bool {
        if !view.namespace.is_settled(block) {
            return self.pipeline(block).iter().any(|member| member.is(&view.datanodes.all()[node]));
        }
        let is_holder = self.replicas.counted(block).any(|storage| view.node_of(storage).index == node);
        let is_dependable = |storage: &StorageKey| view.is_fully_reported(view.node_of(*storage));
        is_holder
            && self.in_service_replicas(view, block).filter(is_dependable).count()
                < self.target_replication(view, block)
    }

    fn notice_node_changes(&mut self, view: &View<'_>) {
        let (nodes, state) = (view.datanodes.all(), &mut self.redundancy);
        let current: Vec<_> = nodes.iter().map(|node| (view.is_live(node), node.standing, node.rack.clone())).collect();
        for ((node, (is_live, ..)), (was_live, ..)) in nodes.iter().zip(&current).zip(&state.last_nodes) {
            if *was_live && !is_live && !node.is_under_maintenance() {
                log::warn!(
                    "the DataNode {} is dead; its blocks will be copied from their other replicas",
                    node.id.link_name()
                );
            }
        }
        state.is_rescan_due |= current != state.last_nodes;
        (state.last_nodes, state.size) = (current, view.datanodes.size(view.now));
    }
}
