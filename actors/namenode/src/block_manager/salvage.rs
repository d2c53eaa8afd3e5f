//! Blocks whose every replica was called corrupt.
//!
//! Each may be damaged in another place, and a disk that once failed to read one may do so later. So a node is told to
//! rebuild the block from all of them, or else one is copied, which checks every byte too. That is tried for as long as
//! the block lasts, ever less often.

use std::collections::BTreeMap;

use super::pending::Task;
use super::redundancy::Priority;
use super::{BlockManager, View};
use crate::namespace::Slot;

/// By block id.
#[derive(Default)]
pub struct Salvage(BTreeMap<u64, Pause>);

/// In rounds of the redundancy monitor.
#[derive(Default)]
struct Pause {
    length: u64,
    left: u64,
}

impl Salvage {
    /// The nodes have changed, and a disk may work again.
    pub fn reset_pause(&mut self, block: u64) {
        self.0.entry(block).and_modify(|pause| *pause = Pause::default());
    }
}

impl BlockManager {
    pub(super) fn consider_salvage(&mut self, view: &View<'_>, block: Slot) {
        if self.has_only_corrupt_replicas(view, block) {
            self.salvage.0.entry(view.block(block).id).or_default();
        }
    }

    /// Once in each round.
    pub(super) fn salvage_blocks(&mut self, view: &View<'_>) {
        let mut pauses = std::mem::take(&mut self.salvage.0);
        pauses.retain(|id, pause| {
            let block = view.namespace.blocks.find(*id);
            let Some(block) = block.filter(|block| self.has_only_corrupt_replicas(view, *block)) else {
                return false;
            };
            pause.left = pause.left.saturating_sub(1);
            if pause.left == 0 && self.plan_salvage(view, block) {
                pause.length = pause.length.saturating_mul(2).max(1);
                pause.left = pause.length;
            }
            true
        });
        self.salvage.0 = pauses;
    }

    fn has_only_corrupt_replicas(&self, view: &View<'_>, block: Slot) -> bool {
        view.namespace.is_settled(block)
            && !self.has_live_replica(view, block)
            && self.corrupt_replicas(view, block).next().is_some()
    }

    /// Says whether a try could be planned.
    fn plan_salvage(&mut self, view: &View<'_>, block: Slot) -> bool {
        let id = view.block(block).id;
        if self.pending.targets(id).next().is_some() || self.pending.is_mending(id) {
            return false;
        }
        let target = self.choose_target(view, block, Priority::OneReplicaLeft);
        let free: Vec<_> = (self.corrupt_replicas(view, block).map(|storage| view.node_of(storage).index))
            .filter(|node| self.pending.sent_by(*node) < view.config.replicas.copies_per_node)
            .collect();
        self.plan_mend(view, block, self.rebuildable(view, block).chain(target).collect(), Task::Rebuild);
        if !self.pending.is_mending(id)
            && let Some((source, target)) = self.random.choice(free).zip(target)
        {
            self.add_pending(view, block, source, target, Task::Transfer { delete_hint: None });
        }
        self.pending.targets(id).next().is_some()
    }
}
