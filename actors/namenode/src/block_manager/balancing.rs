//! Evens out the nodes, a new one above all, by moving replicas from the fullest to the emptiest.
//!
//! It runs only while no block lacks a replica. A move is a copy, after which the source's replica is in excess.

use super::pending::Task;
use super::{BlockManager, SLICE, View};
use crate::datanodes::{Node, StorageKey, Tuning};
use crate::namespace::Slot;

#[derive(Default)]
pub struct Balancer {
    /// What moves may still take in this round.
    movable_bytes: u64,
    /// Where the search for a block to move goes on.
    next_slot: usize,
}

impl Balancer {
    pub fn begin_round(&mut self, tuning: &Tuning) {
        self.movable_bytes = (tuning.moved_bytes_per_second as f64 * tuning.repair_interval.as_secs_f64()) as u64;
    }
}

impl BlockManager {
    pub(super) fn plan_moves(&mut self, view: &View<'_>) {
        let (Some((from, to)), blocks) = (self.most_uneven(view), &view.namespace.blocks) else { return };
        let first = if self.balancer.next_slot < blocks.slot_limit() { self.balancer.next_slot } else { 0 };
        self.balancer.next_slot = first + SLICE;
        let mut moved = 0;
        for block in blocks.within(first..first + SLICE) {
            if self.balancer.movable_bytes == 0 || self.pending.count() >= view.config.replicas.copies_per_node {
                return self.balancer.next_slot = block as usize;
            }
            let Some(replica) = self.movable_replica(view, block, from, to) else { continue };
            let length = blocks.get(block).length;
            let with_it = moved + i128::from(length);
            // A move that overshoots would be undone by the next.
            if self.fullness(view, from, -with_it) >= self.fullness(view, to, with_it)
                && let Some(storage) = view.datanodes.storage_with_room(to, length, &mut self.random)
            {
                self.add_pending(view, block, from.index, storage, Task::Transfer { delete_hint: Some(replica) });
                (moved, self.balancer.movable_bytes) = (with_it, self.balancer.movable_bytes.saturating_sub(length));
            }
        }
    }

    /// The share of the node's disks that its replicas would take with `change` more bytes.
    pub(super) fn fullness(&self, view: &View<'_>, node: &Node, change: i128) -> f64 {
        self.bytes_on(node).saturating_add_signed(change) as f64 / view.datanodes.usage(node).capacity.max(1) as f64
    }

    /// By the replica map, which unlike a heartbeat knows of a move at once.
    fn bytes_on(&self, node: &Node) -> u128 {
        node.storages.iter().map(|storage| self.replicas.load(*storage).bytes).sum()
    }

    /// The fullest node and the emptiest, if either is too far from the mean.
    fn most_uneven<'a>(&self, view: &View<'a>) -> Option<(&'a Node, &'a Node)> {
        let (nodes, tolerance) = (|| view.datanodes.in_service(view.now), view.config.replicas.imbalance);
        if tolerance == 0.0 || !nodes().all(|node| view.is_fully_reported(node)) {
            return None;
        }
        let fullness = |node: &Node| self.fullness(view, node, 0);
        let by_fullness = |one: &&Node, other: &&Node| fullness(one).total_cmp(&fullness(other));
        let (fullest, emptiest) = (nodes().max_by(by_fullness)?, nodes().min_by(by_fullness)?);
        let capacity = |node| view.datanodes.usage(node).capacity as f64;
        let mean = nodes().map(|node| self.bytes_on(node) as f64).sum::<f64>() / nodes().map(capacity).sum::<f64>();
        let is_off = |node| {
            let distance = (fullness(node) - mean).abs();
            // Less than a block is not worth the traffic.
            distance > mean * tolerance && distance * capacity(node) >= view.config.block_size as f64
        };
        (is_off(fullest) || is_off(emptiest)).then_some((fullest, emptiest))
    }

    /// The block's replica on `from`, if the block is in good order and would stay so.
    fn movable_replica(&self, view: &View<'_>, block: Slot, from: &Node, to: &Node) -> Option<StorageKey> {
        let replica = self.in_service_replicas(view, block).find(|it| view.node_of(*it).index == from.index)?;
        let others = || self.in_service_replicas(view, block).filter(|it| *it != replica).map(|it| view.node_of(it));
        let is_in_order = self.pipeline(block).is_empty() && others().count() + 1 == view.namespace.replication(block);
        let keeps_two_racks =
            from.rack == to.rack || others().next().is_none() || others().any(|other| other.rack != to.rack);
        let is_new_there = self.replicas.counted(block).all(|storage| view.node_of(storage).index != to.index);
        // A node whose disk was replaced is a new one, and its former self still counts as a holder for a while.
        let keeps_machines = from.id.ip == to.id.ip || others().all(|other| other.id.ip != to.id.ip);
        (is_in_order && keeps_two_racks && keeps_machines && is_new_there).then_some(replica)
    }
}
