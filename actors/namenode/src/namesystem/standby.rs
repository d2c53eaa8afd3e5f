//! A standby applies the leader's edits and takes reports, so that it can take over at once. It makes no edit, gives no
//! order and lets no lease end.
//!
//! What it cannot know is which deletions the former leader has ordered. So on taking over it has each DataNode register
//! again. That makes the node ignore the former leader from then on, and send a full report, and until that has come no
//! replica is deleted on the strength of the node's own.

use std::time::Instant;

use super::collector::Collector;
use super::safe_mode::SafeMode;
use super::{Awaited, Caller, LeaseChange, Namesystem, RETURN_HEARTBEATS};
use crate::namespace::Namespace;
use crate::namespace::edit::Edit;

impl Namesystem {
    pub fn is_active(&self) -> bool {
        self.term.is_some()
    }

    /// Applies a committed transaction of another leader's.
    pub fn follow(&mut self, mut edits: &[u8]) -> Result<(), String> {
        assert!(!self.is_active(), "a leader has applied its own edits already");
        while !edits.is_empty() {
            self.apply(&Edit::take_from(&mut edits)?).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    /// Renewals are not in the journal, so every client with an open file gets a fresh lease.
    pub fn take_over(&mut self, caller: &Caller<'_>, term: u64) {
        self.term = Some(term);
        self.reply_clock = (caller.now, self.namespace.replies.latest_time());
        self.effects.leases.extend(self.namespace.writers.clients().cloned().map(LeaseChange::Renew));
        self.collector = Collector::default();
        if self.namespace.snapshots.has_histories() {
            self.collector.ask_for_pass();
        }
        if self.namespace.is_kept_for_apache(0) {
            log::warn!(
                "no replica from Apache's time is deleted, and so no space of theirs freed, until `howdah migrate accept`"
            );
        }
        self.datanodes.distrust_all();
        self.block_manager.forget_invalidations();
        self.block_manager.ask_for_rescan();
        self.set_hosts(self.datanodes.hosts().clone());
        self.count_unreported_blocks();
        if self.is_in_safe_mode() {
            self.nodes_return_by = caller.now + RETURN_HEARTBEATS * self.config.heartbeat_interval;
        }
        // A member's start reads only what it knew to be committed, and the rest of its journal is from before it too.
        if caller.now < self.nodes_return_by {
            self.first_generation = self.namespace.next_generation();
        }
        self.effects.wakeups.push(Awaited::Command);
    }

    pub fn stand_by(&mut self) {
        self.term = None;
        self.effects.leases.extend(self.namespace.writers.clients().cloned().map(LeaseChange::Release));
        self.lapsed.clear();
        self.recoveries.clear();
        // It was one leader's order or finding, and the next has its own.
        if matches!(self.safe_mode, SafeMode::Manual | SafeMode::Behind { .. }) {
            self.safe_mode = SafeMode::Off;
        }
    }

    /// As after a start on `namespace`. Gives what has been replaced.
    pub fn start_over(&mut self, namespace: Namespace, now: Instant) -> Self {
        let mut fresh = Self::new(self.config.clone(), namespace, self.journal_room.clone(), now, self.random.u64(..));
        fresh.set_hosts(self.datanodes.hosts().clone());
        std::mem::replace(self, fresh)
    }
}
