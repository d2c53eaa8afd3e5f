//! Copies of replicas from node to node: planning them, ordering them, and noticing how they end.
//!
//! A node sends only a few at once, but gets its next the moment one arrives, so small blocks do not wait for heartbeats.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Bound;
use std::time::Instant;

use howdah_protocol::hdfs::{Block, Command, DatanodeInfo};

use super::redundancy::Need;
use super::{Awaited, Caller, Namesystem};
use crate::datanodes::{NodeIndex, Wanted};
use crate::namespace::{Slot, StorageKey};

/// Needy blocks looked at in one planning.
const LOOKAHEAD: usize = 512;

#[derive(Default)]
pub struct Copies {
    /// By block id and target. Bounded by the copies that each node may send.
    under_way: BTreeMap<(u64, NodeIndex), Copy>,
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
    /// For a move, the replica that is to go.
    to_vacate: Option<StorageKey>,
    planned: Instant,
    is_ordered: bool,
}

impl Copies {
    pub fn len(&self) -> usize {
        self.under_way.len()
    }

    pub fn targets(&self, block: u64) -> impl Iterator<Item = NodeIndex> {
        self.under_way.range((block, 0)..=(block, NodeIndex::MAX)).map(|(_, copy)| copy.target)
    }

    pub fn has_orders_for(&self, node: NodeIndex) -> bool {
        self.under_way.values().any(|copy| copy.source == node && !copy.is_ordered)
    }

    pub fn sent_by(&self, node: NodeIndex) -> usize {
        self.under_way.values().filter(|copy| copy.source == node).count()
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
        to_vacate: Option<StorageKey>,
    ) {
        let (block, target) = (self.namespace.blocks[block].to_wire(), self.datanodes.node_of(storage).index);
        let copy = Copy { block, source, target, storage, to_vacate, planned: caller.now, is_ordered: false };
        self.copies.under_way.insert((block.id, target), copy);
        self.effects.news.push(Awaited::Command);
    }

    /// The node's new orders. `in_progress` is how many it says it is still at.
    pub(super) fn order_copies(&mut self, caller: &Caller<'_>, node: NodeIndex, in_progress: u32) -> Option<Command> {
        // A copy that fails is not reported. But if its source is idle and the target has had time to report, it has.
        let report_time = 3 * self.config.heartbeat_interval;
        self.abandon_copies(|copy| {
            copy.source == node && copy.is_ordered && in_progress == 0 && caller.now > copy.planned + report_time
        });
        let mut orders = Vec::new();
        for copy in self.copies.under_way.values_mut().filter(|copy| copy.source == node && !copy.is_ordered) {
            copy.is_ordered = true;
            let blocks = &self.namespace.blocks;
            if blocks
                .find(copy.block.id)
                .is_some_and(|block| blocks[block].committed && blocks[block].to_wire() == copy.block)
            {
                let target = self.datanodes.describe(&self.datanodes.all()[copy.target], caller.context);
                orders.push((copy.block, vec![(target, self.datanodes.storage(copy.storage).id.clone())]));
            }
        }
        (!orders.is_empty()).then(|| Command::transfer(&self.namespace.identity.pool, orders))
    }

    pub(super) fn on_copy_arrived(&mut self, caller: &Caller<'_>, block: Slot, node: NodeIndex) {
        if let Some(copy) = self.copies.under_way.remove(&(self.namespace.blocks[block].id, node)) {
            self.review(caller, block, copy.to_vacate);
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
            Some((source, storage)) => self.add_copy(caller, block, source, storage, None),
            None => self.redundancy.has_unfinished = true,
        }
        true
    }

    pub(super) fn choose_target(&mut self, caller: &Caller<'_>, block: Slot, need: Need) -> Option<StorageKey> {
        let (nodes, row) = (&self.datanodes, &self.namespace.blocks[block]);
        let serving: Vec<_> = self.serving(caller, block).collect();
        let coming = self.copies.targets(row.id).map(|node| &nodes.all()[node]);
        let holders: Vec<_> = serving.into_iter().map(|storage| nodes.node_of(storage)).chain(coming).collect();
        let with_replica = self.namespace.blocks.replicas(block).map(|storage| nodes.node_of(storage));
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
