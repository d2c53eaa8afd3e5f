//! In debug builds, and so in the tests and the simulation, every event ends with a check of all the invariants.

use super::{Caller, Namesystem};
use crate::namespace::Writer;

/// With more inodes and blocks than this, a check follows only once in as many events as there are of them. It looks at
/// each, so the time for building a large namespace would otherwise be quadratic.
const SMALL_STATE: usize = 512;

impl Namesystem {
    /// To be called after each event that may have changed something, before its effects are taken.
    pub fn after_event(&mut self, caller: &Caller<'_>) {
        if cfg!(debug_assertions) {
            let size = self.namespace.tree.count() + self.namespace.blocks.slot_limit();
            self.unchecked_events += 1;
            if size <= SMALL_STATE || self.unchecked_events >= size {
                // Only an edit changes the namespace, and most events are heartbeats and reports that make none.
                if self.unchecked_events > 1 || self.has_edits() {
                    self.namespace.check_invariants().unwrap_or_else(|defect| panic!("the namespace {defect}"));
                }
                self.unchecked_events = 0;
                self.check_invariants(caller);
            }
        }
    }

    fn check_invariants(&self, caller: &Caller<'_>) {
        self.block_manager.check_invariants(&self.view(caller));
        for client in self.lapsed.iter().chain(self.machines.keys()) {
            assert!(self.has_open_files(client), "{client:?} has a lease and no open file");
        }
        for (file, attempt) in &self.recoveries {
            assert_eq!(self.namespace.writers.of(*file), Some(&Writer::Recovery), "a primary recovers file {file}");
            let last = self.namespace.tree.find(*file).and_then(|file| self.namespace.last_block(file));
            let is_newer = last.is_some_and(|block| self.namespace.blocks.get(block).generation < attempt.generation);
            assert!(is_newer, "the recovery of file {file} does not outrank its writer");
        }
    }
}
