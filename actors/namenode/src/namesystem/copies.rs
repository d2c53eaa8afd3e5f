//! Copies of replicas from node to node: planning them, ordering them, and noticing how they end. An order to mend a
//! replica is kept as a copy whose source is its target.
//!
//! A node sends only a few at once, but gets its next the moment one arrives, so small blocks do not wait for heartbeats.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::ops::Bound;
use std::time::Instant;

use howdah_protocol::hdfs::{Block, Command, DatanodeInfo};

use super::redundancy::Need;
use super::surplus::Verified;
use super::{Awaited, Caller, Namesystem};
use crate::datanodes::{NodeIndex, Wanted};
use crate::namespace::{Slot, StorageKey};

/// Needy blocks looked at in one planning.
const LOOKAHEAD: usize = 512;

#[derive(Default)]
pub struct Copies {
    /// By block id and target. Bounded by the copies that each node may send.
    under_way: BTreeMap<(u64, NodeIndex), Copy>,
    /// The nodes that take orders to mend, as Apache's do not.
    menders: BTreeSet<NodeIndex>,
    /// What moves may still take in this round.
    pub movable_bytes: u64,
    /// Where the search for a block to move goes on.
    pub next_slot: usize,
}

pub struct Copy {
    pub block: Block,
    pub source: NodeIndex,
    pub target: NodeIndex,
    storage: StorageKey,
    task: Task,
    planned: Instant,
    is_ordered: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    /// The source sends its replica to the target. For a move, that replica is then to go.
    Send { to_vacate: Option<StorageKey> },
    /// The node mends a replica that is corrupt, or that it does not have.
    Rebuild,
    /// The node mends a replica that counts as sound, and most often is.
    Verify,
}

impl Copy {
    fn is_mend(&self) -> bool {
        !matches!(self.task, Task::Send { .. })
    }
}

impl Copies {
    pub fn len(&self) -> usize {
        self.under_way.len()
    }

    /// The nodes that are to gain a sound replica.
    pub fn targets(&self, block: u64) -> impl Iterator<Item = NodeIndex> {
        self.of_block(block).filter(|copy| copy.task != Task::Verify).map(|copy| copy.target)
    }

    pub fn is_mending(&self, block: u64) -> bool {
        self.of_block(block).any(Copy::is_mend)
    }

    pub fn end_mend(&mut self, block: u64, node: NodeIndex) {
        self.end_if(block, node, Copy::is_mend);
    }

    pub fn can_mend(&self, node: NodeIndex) -> bool {
        self.menders.contains(&node)
    }

    pub fn set_mender(&mut self, node: NodeIndex, can_mend: bool) {
        if can_mend {
            self.menders.insert(node);
        } else {
            self.menders.remove(&node);
        }
    }

    pub fn has_orders_for(&self, node: NodeIndex) -> bool {
        self.under_way.values().any(|copy| copy.source == node && !copy.is_ordered)
    }

    pub fn sent_by(&self, node: NodeIndex) -> usize {
        self.under_way.values().filter(|copy| copy.source == node).count()
    }

    fn of_block(&self, block: u64) -> impl Iterator<Item = &Copy> {
        self.under_way.range((block, 0)..=(block, NodeIndex::MAX)).map(|(_, copy)| copy)
    }

    fn end_if(&mut self, block: u64, target: NodeIndex, is_meant: fn(&Copy) -> bool) -> Option<Copy> {
        self.under_way.get(&(block, target)).filter(|copy| is_meant(copy))?;
        self.under_way.remove(&(block, target))
    }
}

impl Namesystem {
    pub(super) fn begin_copy_round(&mut self) {
        let tuning = &self.config.replicas;
        self.copies.movable_bytes =
            (tuning.moved_bytes_per_second as f64 * tuning.repair_interval.as_secs_f64()) as u64;
    }

    pub(super) fn plan_copies(&mut self, caller: &Caller<'_>) {
        if self.is_in_safe_mode() {
            return;
        }
        let mut after = Bound::Unbounded;
        for _ in 0..LOOKAHEAD {
            let Some(&entry) = self.redundancy.needy.range((after, Bound::Unbounded)).next() else { break };
            after = Bound::Excluded(entry);
            let block = self.namespace.blocks.find(entry.1).filter(|block| self.is_settled(*block));
            if block.is_none_or(|block| self.plan_copy(caller, block, entry.0)) {
                self.redundancy.needy.remove(&entry);
            }
        }
        if self.redundancy.needy.is_empty() && self.copies.len() == 0 && !self.redundancy.is_surveying() {
            self.plan_moves(caller);
        }
    }

    pub(super) fn add_copy(
        &mut self,
        caller: &Caller<'_>,
        block: Slot,
        source: NodeIndex,
        storage: StorageKey,
        task: Task,
    ) {
        let (block, target) = (self.namespace.blocks[block].to_wire(), self.datanodes.node_of(storage).index);
        let copy = Copy { block, source, target, storage, task, planned: caller.now, is_ordered: false };
        self.copies.under_way.insert((block.id, target), copy);
        self.effects.news.push(Awaited::Command);
    }

    /// The node's new orders. `in_progress` is how many it says it is still at.
    pub(super) fn order_copies(&mut self, caller: &Caller<'_>, node: NodeIndex, in_progress: u32) -> Vec<Command> {
        // A copy that fails is not reported. But if its source is idle and the target has had time to report, it has.
        let report_time = 3 * self.config.heartbeat_interval;
        self.abandon_copies(|copy| {
            copy.source == node && copy.is_ordered && in_progress == 0 && caller.now > copy.planned + report_time
        });
        let (mut sendings, mut mends) = (Vec::new(), Vec::new());
        for copy in self.copies.under_way.values_mut().filter(|copy| copy.source == node && !copy.is_ordered) {
            copy.is_ordered = true;
            let blocks = &self.namespace.blocks;
            let is_current = |block: &Slot| blocks[*block].committed && blocks[*block].to_wire() == copy.block;
            let Some(block) = blocks.find(copy.block.id).filter(is_current) else { continue };
            if copy.is_mend() {
                mends.push(block);
            } else {
                let target = self.datanodes.describe(&self.datanodes.all()[copy.target], caller.context);
                sendings.push((copy.block, vec![(target, self.datanodes.storage(copy.storage).id.clone())]));
            }
        }
        let transfer = (!sendings.is_empty()).then(|| Command::transfer(&self.namespace.identity.pool, sendings));
        let mends = mends.into_iter().map(|block| Command::mend(self.mend_order(caller, block, node)));
        transfer.into_iter().chain(mends).collect()
    }

    /// A report does not end a mend: it lists a damaged replica like any other.
    pub(super) fn on_copy_arrived(&mut self, caller: &Caller<'_>, block: Slot, node: NodeIndex) {
        let arrived = self.copies.end_if(self.namespace.blocks[block].id, node, |copy| !copy.is_mend());
        if let Some(Copy { task: Task::Send { to_vacate }, .. }) = arrived {
            self.review(caller, block, Some(Verified { node, to_vacate }));
        }
    }

    pub(super) fn abandon_lost_copies(&mut self, caller: &Caller<'_>) {
        let is_silent: Vec<_> =
            self.datanodes.all().iter().map(|node| self.datanodes.is_stale(node, caller.now)).collect();
        let timeout = self.config.replicas.copy_timeout;
        self.abandon_copies(|copy| {
            is_silent[copy.source] || is_silent[copy.target] || caller.now > copy.planned + timeout
        });
    }

    pub(super) fn abandon_copies(&mut self, is_lost: impl Fn(&Copy) -> bool) {
        let lost: Vec<_> =
            self.copies.under_way.iter().filter(|(_, copy)| is_lost(copy)).map(|(key, _)| *key).collect();
        for key in lost {
            self.copies.under_way.remove(&key);
            self.review_soon(key.0);
        }
    }

    /// False if the block has to wait for one of its nodes to be free.
    fn plan_copy(&mut self, caller: &Caller<'_>, block: Slot, listed_as: Need) -> bool {
        if listed_as == Need::Verification {
            return self.plan_verification(caller, block);
        }
        let id = self.namespace.blocks[block].id;
        let need = self.need(caller, block);
        if need != Some(listed_as) {
            self.redundancy.needy.extend(need.map(|need| (need, id)));
            return true;
        }
        let holders = self.sound_replicas(caller, block).map(|storage| self.datanodes.node_of(storage));
        let mut sources: Vec<_> =
            holders.filter(|node| !self.datanodes.is_stale(node, caller.now)).map(|node| node.index).collect();
        // Chance keeps a source or a target that always fails from being tried for ever.
        self.random.shuffle(&mut sources);
        let source = sources.into_iter().min_by_key(|node| self.copies.sent_by(*node));
        if source.is_some_and(|source| self.copies.sent_by(source) >= self.config.replicas.copies_per_node) {
            return false;
        }
        match source.zip(self.choose_target(caller, block, listed_as)) {
            // Its arrival reviews the block, which finds what it needs beyond this one.
            Some((source, storage)) => self.add_copy(caller, block, source, storage, Task::Send { to_vacate: None }),
            // Only now, since a disk that has damaged one replica may damage the next.
            None => return self.plan_mend(caller, block, self.rebuildable(caller, block).collect(), Task::Rebuild),
        }
        true
    }

    pub(super) fn choose_target(&mut self, caller: &Caller<'_>, block: Slot, need: Need) -> Option<StorageKey> {
        let (nodes, row) = (&self.datanodes, &self.namespace.blocks[block]);
        let serving: Vec<_> = self.serving(caller, block).collect();
        let coming = self.copies.targets(row.id).map(|node| &nodes.all()[node]);
        let holders: Vec<_> = serving.into_iter().map(|storage| nodes.node_of(storage)).chain(coming).collect();
        let with_replica = self.namespace.blocks.replicas(block).chain(self.misfits(block)).map(|it| nodes.node_of(it));
        let is_same_rack =
            |rack: &String| need == Need::AllInOneRack && holders.iter().any(|holder| holder.rack == *rack);
        let unfit = nodes.all().iter().filter(|node| !nodes.is_known(node, caller.now) || is_same_rack(&node.rack));
        let excluded: Vec<DatanodeInfo> = with_replica.chain(unfit).map(|node| node.id.clone().into()).collect();
        let wanted = Wanted {
            replicas: 1,
            bytes: row.length,
            excluded: &excluded,
            favored: &[],
            writer: Ipv4Addr::UNSPECIFIED.into(),
        };
        nodes.place_beside(holders, &wanted, caller.now, &mut self.random).0.pop()
    }
}
