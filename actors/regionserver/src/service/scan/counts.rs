//! How many scanners a server has at each stage of their lives, and which must go when there are too many.

use std::collections::BTreeMap;

/// For the filters and the row keys that the scanners of one stage remember.
const MAX_REMEMBERED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Open,
    /// Its lease has ended before its rows have.
    Dormant,
    /// It has given its last batch, which may have been lost.
    Ended,
}

/// A scanner's entry in the counts.
#[derive(Clone, Copy)]
pub struct Entry {
    pub stage: Stage,
    serial: u64,
}

/// Java leaves every long scan's scanner at its end, so the ended are counted apart, and push out no dormant one.
#[derive(Default)]
pub struct ScannerCounts {
    open: usize,
    dormant: Queue,
    ended: Queue,
    serial: u64,
}

#[derive(Default)]
struct Queue {
    /// The id and the bytes of each scanner, oldest first.
    scanners: BTreeMap<u64, (u64, usize)>,
    bytes: usize,
}

impl ScannerCounts {
    pub fn open(&self) -> usize {
        self.open
    }

    pub fn enter(&mut self, id: u64, stage: Stage, bytes: usize) -> Entry {
        self.serial += 1;
        let serial = self.serial;
        match self.queue(stage) {
            Some(queue) => {
                queue.scanners.insert(serial, (id, bytes));
                queue.bytes += bytes;
            }
            None => self.open += 1,
        }
        Entry { stage, serial }
    }

    pub fn leave(&mut self, entry: Entry) {
        match self.queue(entry.stage) {
            Some(queue) => queue.bytes -= queue.scanners.remove(&entry.serial).expect("a scanner leaves once").1,
            None => self.open -= 1,
        }
    }

    /// The oldest scanner of a stage that has too many. One that is larger than the whole budget stays alone.
    pub fn surplus(&self, limit: usize) -> Option<u64> {
        let is_over = |it: &&Queue| it.scanners.len() > if it.bytes > MAX_REMEMBERED_BYTES { 1 } else { limit };
        [&self.dormant, &self.ended].into_iter().find(is_over)?.scanners.values().next().map(|(id, _)| *id)
    }

    /// In a debug build. It takes constant time, since a server can have very many scanners.
    pub fn check_invariants(&self) {
        for queue in [&self.dormant, &self.ended] {
            debug_assert!(!queue.scanners.is_empty() || queue.bytes == 0, "no scanner has {} bytes", queue.bytes);
        }
    }

    fn queue(&mut self, stage: Stage) -> Option<&mut Queue> {
        match stage {
            Stage::Open => None,
            Stage::Dormant => Some(&mut self.dormant),
            Stage::Ended => Some(&mut self.ended),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_has_its_own_bounds_on_number_and_bytes() {
        let mut counts = ScannerCounts::default();
        let dormant = counts.enter(1, Stage::Dormant, MAX_REMEMBERED_BYTES + 1);
        let ended = [2, 3, 4].map(|id| counts.enter(id, Stage::Ended, 1));
        assert_eq!((counts.surplus(3), counts.surplus(2)), (None, Some(2)));
        counts.leave(ended[0]);
        counts.enter(5, Stage::Dormant, 1);
        assert_eq!(counts.surplus(2), Some(1));
        counts.leave(dormant);
        assert_eq!((counts.surplus(2), counts.open()), (None, 0));
    }
}
