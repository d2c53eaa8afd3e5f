//! Blocks whose every replica was called corrupt.
//!
//! Each may be damaged in another place, and a disk that once failed to read one may do so later. So a node is told to
//! rebuild the block from all of them, or else one is copied, which checks every byte too. That is tried for as long as
//! the block lasts, ever less often.

use std::collections::BTreeMap;

use super::copies::Task;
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
            if pause.left == 0 && self.plan_salvage(caller, block) {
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

    /// Says whether a try could be planned.
    fn plan_salvage(&mut self, caller: &Caller<'_>, block: Slot) -> bool {
        let id = self.namespace.blocks[block].id;
        if self.copies.targets(id).next().is_some() || self.copies.is_mending(id) {
            return false;
        }
        let target = self.choose_target(caller, block, Need::OneReplicaLeft);
        let corrupt = self.flawed_replicas(caller, block, Flaw::Corrupt);
        let free: Vec<_> = (corrupt.map(|storage| self.datanodes.node_of(storage).index))
            .filter(|node| self.copies.sent_by(*node) < self.config.replicas.copies_per_node)
            .collect();
        self.plan_mend(caller, block, self.rebuildable(caller, block).chain(target).collect(), Task::Rebuild);
        if !self.copies.is_mending(id)
            && let Some((source, target)) = self.random.choice(free).zip(target)
        {
            self.add_copy(caller, block, source, target, Task::Send { to_vacate: None });
        }
        self.copies.targets(id).next().is_some()
    }
}
