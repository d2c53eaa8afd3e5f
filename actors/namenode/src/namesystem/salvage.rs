//! Blocks whose every replica was called corrupt.
//!
//! A disk that once failed to read one may do so later. A copy checks every byte, so one that arrives is sound. Copies
//! are tried for as long as the block lasts, ever less often.

use std::collections::BTreeMap;

use super::redundancy::Need;
use super::{Caller, Namesystem};
use crate::namespace::{Flaw, Slot};

/// By block id.
#[derive(Default)]
pub struct Salvage(BTreeMap<u64, Pause>);

/// In rounds of repair.
#[derive(Default)]
struct Pause {
    length: u64,
    left: u64,
}

impl Salvage {
    /// The nodes have changed, and a disk may have been mended.
    pub fn hasten(&mut self, block: u64) {
        self.0.entry(block).and_modify(|pause| *pause = Pause::default());
    }
}

impl Namesystem {
    pub(super) fn consider_salvage(&mut self, caller: &Caller<'_>, block: Slot) {
        if self.has_only_corrupt_replicas(caller, block) {
            self.salvage.0.entry(self.namespace.blocks[block].id).or_default();
        }
    }

    /// Once in each round of repair.
    pub(super) fn salvage_blocks(&mut self, caller: &Caller<'_>) {
        let mut pauses = std::mem::take(&mut self.salvage.0);
        pauses.retain(|id, pause| {
            let block = self.namespace.blocks.find(*id);
            let Some(block) = block.filter(|block| self.has_only_corrupt_replicas(caller, *block)) else {
                return false;
            };
            pause.left = pause.left.saturating_sub(1);
            if pause.left == 0 && self.copy_corrupt_replica(caller, block) {
                pause.length = pause.length.saturating_mul(2).max(1);
                pause.left = pause.length;
            }
            true
        });
        self.salvage.0 = pauses;
    }

    fn has_only_corrupt_replicas(&self, caller: &Caller<'_>, block: Slot) -> bool {
        self.is_settled(block)
            && self.sound_replicas(caller, block).next().is_none()
            && self.flawed_replicas(caller, block, Flaw::Corrupt).next().is_some()
    }

    /// Says whether a copy could be planned.
    fn copy_corrupt_replica(&mut self, caller: &Caller<'_>, block: Slot) -> bool {
        let corrupt = self.flawed_replicas(caller, block, Flaw::Corrupt).map(|it| self.datanodes.node_of(it).index);
        let free: Vec<_> =
            corrupt.filter(|node| self.copies.sent_by(*node) < self.config.replicas.copies_per_node).collect();
        if let Some(source) = self.random.choice(free)
            && self.copies.targets(self.namespace.blocks[block].id).next().is_none()
            && let Some(target) = self.choose_target(caller, block, Need::OneReplicaLeft)
        {
            self.add_copy(caller, block, source, target, None);
            return true;
        }
        false
    }
}
