//! Blocks whose every replica was called corrupt.
//!
//! Each may be damaged in another place, and a disk that once failed to read one may do so later. So a node is told to
//! rebuild the block from all of them, or else one is copied, which checks every byte too. That is tried for as long as
//! the block lasts, ever less often.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use howdah_runtime::Backoff;

use super::pending::Task;
use super::redundancy::Priority;
use super::{BlockManager, View};
use crate::namespace::Slot;

const LONGEST_PAUSE: Duration = Duration::from_secs(365 * 24 * 3600);

/// By block id, once it has had a try: the pauses so far, and when the next try is due.
#[derive(Default)]
pub struct Salvage(BTreeMap<u64, Option<(Backoff, Instant)>>);

impl Salvage {
    /// The nodes have changed, and a disk may work again.
    pub fn reset_pause(&mut self, block: u64) {
        self.0.entry(block).and_modify(|pause| *pause = None);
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
            let (mut backoff, due) =
                pause.unwrap_or((Backoff::new(view.config.replicas.repair_interval, LONGEST_PAUSE), view.now));
            if view.now >= due && self.plan_salvage(view, block) {
                let next = view.now + backoff.next_pause(self.random.u64(..));
                *pause = Some((backoff, next));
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
