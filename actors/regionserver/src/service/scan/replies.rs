//! The last batch of each scanner, kept in case its reply was lost.

use std::collections::BTreeMap;

use howdah_runtime::{Env, Gauge};

use super::batch::Batch;

/// Over its budget the oldest batches go first: their clients have had the longest time to ask again.
pub struct Replies {
    budget: usize,
    bytes: usize,
    shown_bytes: Gauge,
    /// How many batches have been kept so far.
    serial: u64,
    by_scanner: BTreeMap<u64, (u64, Batch)>,
    scanners_by_serial: BTreeMap<u64, u64>,
}

impl Replies {
    pub fn new(env: &Env, budget: usize) -> Self {
        let shown_bytes = env.metrics().gauge("scanner_replay_bytes", "Memory of the batches that are kept for replay");
        shown_bytes.set(0);
        Self {
            budget,
            bytes: 0,
            shown_bytes,
            serial: 0,
            by_scanner: BTreeMap::new(),
            scanners_by_serial: BTreeMap::new(),
        }
    }

    /// A batch that is larger than the whole budget is kept alone.
    pub fn keep(&mut self, scanner: u64, batch: Batch) {
        self.forget(scanner);
        while let Some((_, &oldest)) = self.scanners_by_serial.first_key_value()
            && self.bytes + batch.memory() > self.budget
        {
            self.forget(oldest);
        }
        (self.serial, self.bytes) = (self.serial + 1, self.bytes + batch.memory());
        self.shown_bytes.set(self.bytes as i64);
        self.by_scanner.insert(scanner, (self.serial, batch));
        self.scanners_by_serial.insert(self.serial, scanner);
        self.check_invariants();
    }

    pub fn forget(&mut self, scanner: u64) -> Option<Batch> {
        let (serial, batch) = self.by_scanner.remove(&scanner)?;
        self.scanners_by_serial.remove(&serial);
        self.bytes -= batch.memory();
        self.shown_bytes.set(self.bytes as i64);
        self.check_invariants();
        Some(batch)
    }

    /// In a debug build. It takes constant time.
    fn check_invariants(&self) {
        let batches = self.by_scanner.len();
        debug_assert_eq!(batches, self.scanners_by_serial.len(), "a batch could never make way");
        debug_assert_eq!(batches == 0, self.bytes == 0, "{batches} batches have {} bytes", self.bytes);
        debug_assert!(self.bytes <= self.budget || batches == 1, "{batches} batches exceed the budget");
    }
}
