//! Orders to delete a replica, which Hadoop calls invalidating it. They wait here for their node's heartbeat.
//!
//! A block that no file has any more goes from every node. Of any other, only what `excess` has chosen goes. An order
//! can wait for long, and what justified it may no longer hold, so each is checked again as it leaves.

use std::collections::{BTreeMap, VecDeque};

use howdah_protocol::hdfs::{Block, NO_DELETION_REPORT};

use super::replicas::ReplicaState;
use super::{BlockManager, View};
use crate::datanodes::{Datanodes, Node, NodeIndex, StorageKey};
use crate::namespace::{Namespace, Slot};
use crate::parking::Awaited;

const PAGE_ORDERS: usize = 1024;

/// Each is bounded by the replicas that its node holds.
#[derive(Default)]
pub struct InvalidateQueues(BTreeMap<NodeIndex, Queue>);

/// In pages, since to copy a million orders into a larger buffer would hold up calls.
#[derive(Default)]
struct Queue {
    pages: VecDeque<VecDeque<Block>>,
    count: usize,
}

impl Queue {
    fn push_back(&mut self, order: Block) {
        self.count += 1;
        match self.pages.back_mut() {
            Some(page) if page.len() < PAGE_ORDERS => page.push_back(order),
            _ => self.pages.push_back([order].into()),
        }
    }

    fn pop_front(&mut self) -> Option<Block> {
        let order = self.pages.front_mut()?.pop_front();
        if self.pages[0].is_empty() {
            self.pages.pop_front();
        }
        self.count -= 1;
        order
    }
}

impl InvalidateQueues {
    pub fn clear(&mut self, node: NodeIndex) {
        self.0.remove(&node);
    }

    fn of(&mut self, node: NodeIndex) -> &mut Queue {
        self.0.entry(node).or_default()
    }
}

impl BlockManager {
    pub fn pending_deletions(&self, node: &Node) -> usize {
        self.invalidate_queues.0.get(&node.index).map_or(0, |queue| queue.count)
    }

    /// For a standby. If it takes over, full reports show what is still to be deleted.
    pub fn forget_invalidations(&mut self) {
        self.invalidate_queues.0.clear();
    }

    /// The node has a full disk, whose writers wait for space, so it should hear at once of what it may delete.
    pub fn has_urgent_deletions(&self, datanodes: &Datanodes, node: &Node) -> bool {
        node.storages.iter().any(|storage| datanodes.is_full(*storage)) && self.pending_deletions(node) > 0
    }

    /// The orders for the reply to the node's heartbeat.
    pub fn take_invalidations(&mut self, view: &View<'_>, node: NodeIndex) -> Vec<Block> {
        assert!(view.gives_orders, "nothing is deleted in safe mode, or by a standby");
        let waiting = self.invalidate_queues.of(node);
        let mut due: Vec<_> =
            std::iter::from_fn(|| waiting.pop_front()).take(view.config.deletions_per_heartbeat).collect();
        // Once the move is accepted, full reports bring these up again.
        due.retain(|order| !view.namespace.is_kept_for_apache(order.id));
        due.retain(|order| match view.namespace.blocks.find(order.id) {
            Some(block) => {
                !self.has_new_copy(view, block, node, *order) && !self.keep_if_last(view, block, node, *order)
            }
            None => true,
        });
        due
    }

    /// A counted replica stays in the map until its node says that it is gone. If it were forgotten now, a report that
    /// is already on its way would make it live again, and another replica could be deleted as the excess.
    pub(super) fn invalidate(&mut self, view: &View<'_>, block: Slot, storage: StorageKey) {
        let (stored, node) = (view.block(block), view.node_of(storage).index);
        let order = match self.replicas.on_node(view.datanodes, block, node) {
            Some((_, ReplicaState::Uncounted(replica))) => {
                assert!(replica.generation <= stored.generation, "a replica that is newer than {stored} is kept");
                self.replicas.remove(block, stored.length(), storage);
                replica.as_block(stored.id)
            }
            _ => {
                self.set_state(view, block, storage, ReplicaState::Invalidated);
                stored
            }
        };
        self.invalidate_queues.of(node).push_back(order);
    }

    /// Deletes a block that was in `slot` from every node that has it or may have it.
    pub(super) fn invalidate_removed_block(
        &mut self,
        namespace: &Namespace,
        nodes: &Datanodes,
        slot: Slot,
        block: Block,
    ) {
        assert!(namespace.blocks.find(block.id).is_none(), "a file still has {block}");
        let pipeline = self.pipelines.remove(slot);
        let mut held: BTreeMap<_, _> =
            pipeline.iter().filter_map(|member| nodes.index_of(&member.uuid)).map(|node| (node, block)).collect();
        for (storage, state) in self.replicas.of(slot).collect::<Vec<_>>() {
            // A node ignores an order for an older generation than it has.
            let order = if let ReplicaState::Uncounted(it) = state { it.as_block(block.id) } else { block };
            held.insert(nodes.node_of(storage).index, order);
            self.replicas.remove(slot, block.length(), storage);
        }
        held.into_iter().for_each(|(node, order)| self.invalidate_orphan(nodes, &nodes.all()[node], order));
    }

    /// For a replica of a block that no file has. The map has nothing on it, so the node need not report its deletion.
    pub(super) fn invalidate_orphan(&mut self, nodes: &Datanodes, node: &Node, replica: Block) {
        self.invalidate_queues.of(node.index).push_back(Block { length: Some(NO_DELETION_REPORT), ..replica });
        self.wakeups.extend(self.has_urgent_deletions(nodes, node).then_some(Awaited::Command));
    }

    /// Whether the order has waited for so long that the node has a new copy of the block, or is getting one.
    fn has_new_copy(&self, view: &View<'_>, block: Slot, node: NodeIndex, order: Block) -> bool {
        // A replica that differs from the block is in the way of the copy, so its order stands.
        let is_coming = order == view.block(block) && self.pending.targets(order.id).any(|target| target == node);
        is_coming || self.live_replicas(view, block).any(|storage| view.node_of(storage).index == node)
    }

    /// Keeps a replica whose block has lost all its live ones while the order waited, and says so. Why it was to go is
    /// not known any more, so it is taken for corrupt until it has been read through.
    fn keep_if_last(&mut self, view: &View<'_>, block: Slot, node: NodeIndex, order: Block) -> bool {
        let is_needed = view.block(block).generation == order.generation
            && view.namespace.is_settled(block)
            && self.live_replicas(view, block).all(|storage| view.datanodes.storage(storage).predates_takeover);
        if is_needed {
            if let Some((storage, ReplicaState::Invalidated)) = self.replicas.on_node(view.datanodes, block, node) {
                self.set_state(view, block, storage, ReplicaState::Corrupt);
            }
            self.review_soon(view, order.id);
        }
        is_needed
    }
}
