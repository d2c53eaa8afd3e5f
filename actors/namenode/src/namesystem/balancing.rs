//! Evens out the nodes, a new one above all, by moving replicas from the fullest to the emptiest.
//!
//! It runs only while no block needs mending. A move is a copy, after which the source's replica is in excess.

use super::copies::Task;
use super::{Caller, Namesystem, SLICE};
use crate::datanodes::Node;
use crate::namespace::{Slot, StorageKey};

impl Namesystem {
    pub(super) fn plan_moves(&mut self, caller: &Caller<'_>) {
        let Some((source, target)) = self.most_uneven(caller).map(|(source, target)| (source.index, target.index))
        else {
            return;
        };
        let first = if self.copies.next_slot < self.namespace.blocks.slot_limit() { self.copies.next_slot } else { 0 };
        self.copies.next_slot = first + SLICE;
        let mut moved = 0i64;
        for block in self.namespace.blocks.within(first..first + SLICE).collect::<Vec<_>>() {
            if self.copies.movable_bytes == 0 || self.copies.len() >= self.config.replicas.copies_per_node {
                return self.copies.next_slot = block as usize;
            }
            let (from, to) = (&self.datanodes.all()[source], &self.datanodes.all()[target]);
            let Some(replica) = self.movable_replica(caller, block, from, to) else { continue };
            let length = self.namespace.blocks[block].length;
            let with_it = moved.saturating_add_unsigned(length);
            // A move that overshoots would be undone by the next.
            if self.fullness(from, -with_it) >= self.fullness(to, with_it)
                && let Some(storage) = self.datanodes.storage_with_room(to, length, &mut self.random)
            {
                self.add_copy(caller, block, source, storage, Task::Send { to_vacate: Some(replica) });
                (moved, self.copies.movable_bytes) = (with_it, self.copies.movable_bytes.saturating_sub(length));
            }
        }
    }

    /// The share of the node's disks that its replicas would take with `change` more bytes.
    pub(super) fn fullness(&self, node: &Node, change: i64) -> f64 {
        self.bytes_on(node).saturating_add_signed(change) as f64 / self.datanodes.usage(node).capacity.max(1) as f64
    }

    /// By the block map, which unlike a heartbeat knows of a move at once.
    fn bytes_on(&self, node: &Node) -> u64 {
        node.storages.iter().fold(0, |sum, storage| sum.saturating_add(self.namespace.blocks.load(*storage).bytes))
    }

    /// The fullest node and the emptiest, if either is too far from the mean.
    fn most_uneven(&self, caller: &Caller<'_>) -> Option<(&Node, &Node)> {
        let (nodes, tolerance) = (|| self.datanodes.in_service(caller.now), self.config.replicas.imbalance);
        if tolerance == 0.0 || !nodes().all(|node| self.datanodes.is_known(node, caller.now)) {
            return None;
        }
        let by_fullness = |one: &&Node, other: &&Node| self.fullness(one, 0).total_cmp(&self.fullness(other, 0));
        let (fullest, emptiest) = (nodes().max_by(by_fullness)?, nodes().min_by(by_fullness)?);
        let capacity = |node| self.datanodes.usage(node).capacity as f64;
        let mean = nodes().map(|node| self.bytes_on(node) as f64).sum::<f64>() / nodes().map(capacity).sum::<f64>();
        let is_off = |node| {
            let distance = (self.fullness(node, 0) - mean).abs();
            // Less than a block is not worth the traffic.
            distance > mean * tolerance && distance * capacity(node) >= self.config.block_size as f64
        };
        (is_off(fullest) || is_off(emptiest)).then_some((fullest, emptiest))
    }

    /// The block's replica on `from`, if the block is in good order and would stay so.
    fn movable_replica(&self, caller: &Caller<'_>, block: Slot, from: &Node, to: &Node) -> Option<StorageKey> {
        let (blocks, node_of) = (&self.namespace.blocks, |storage| self.datanodes.node_of(storage));
        let replica = self.serving(caller, block).find(|storage| node_of(*storage).index == from.index)?;
        let others = || self.serving(caller, block).filter(|storage| *storage != replica).map(node_of);
        let is_in_order = blocks.holders(block).is_empty() && others().count() + 1 == self.replication(block);
        let keeps_two_racks =
            from.rack == to.rack || others().next().is_none() || others().any(|other| other.rack != to.rack);
        let is_new_there = blocks.replicas(block).all(|storage| node_of(storage).index != to.index);
        (is_in_order && keeps_two_racks && is_new_there).then_some(replica)
    }
}
