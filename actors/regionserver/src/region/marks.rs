//! Which log files a region needs, kept apart from the log so that it is known when the log is damaged or gone.
//!
//! A *mark* is an empty directory in the region's temporary one. It names a log file and a write in it, and is void
//! once the manifest says that this write is flushed. No logged write is acknowledged before there is a mark for its
//! file that no flush can void without storing the write too. So a region with no mark for a file needs nothing from
//! it.
//!
//! Only the name counts. Writes wait for it, and a directory takes one sync of the journal where a file takes two.

use std::collections::BTreeMap;
use std::fmt;

use crate::clock::Sequence;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub file: u64,
    pub sequence: Sequence,
    /// The write was on disk, so no loss of power explains a file that lacks it.
    pub synced: bool,
}

impl Mark {
    /// Whatever follows a further dash is ignored.
    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.strip_prefix("log-")?.split('-');
        let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
        Some(Self { file: number()?, sequence: Sequence(number()?), synced: parts.next()? == "synced" })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "log-{:016x}-{:016x}-{}", self.file, self.sequence.0, if self.synced { "synced" } else { "flushed" })
    }
}

/// Decides when a region needs another mark, and which of its writes wait for one.
#[derive(Default)]
pub struct Marking {
    latest: Option<Mark>,
    frozen_through: Sequence,
    logged_through: Sequence,
    /// For each mark that is being made, the last write that does not depend on it.
    pending: BTreeMap<Sequence, Sequence>,
}

impl Marking {
    /// The log has the writes up to that of `mark`. Says whether it has to be made.
    pub fn logged(&mut self, mark: Mark) -> bool {
        let before = std::mem::replace(&mut self.logged_through, mark.sequence);
        let is_needed = self.latest.is_none_or(|it| it.file != mark.file || it.sequence <= self.frozen_through);
        if is_needed {
            self.latest = Some(mark);
            self.pending.insert(mark.sequence, before);
        }
        is_needed
    }

    pub fn made(&mut self, mark: Mark) {
        self.pending.remove(&mark.sequence);
    }

    /// A flush of the writes up to `through` has begun.
    pub fn frozen(&mut self, through: Sequence) {
        self.frozen_through = through;
    }

    /// The logged writes up to here may be acknowledged.
    pub fn safe_through(&self) -> Sequence {
        *self.pending.values().next().unwrap_or(&self.logged_through)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(file: u64, sequence: u64) -> Mark {
        Mark { file, sequence: Sequence(sequence), synced: file == 0 }
    }

    #[test]
    fn a_new_file_and_a_flush_each_take_a_mark_and_later_writes_wait_for_it() {
        let mut marking = Marking::default();
        assert_eq!([mark(0, 1), mark(0, 2), mark(1, 3)].map(|it| marking.logged(it)), [true, false, true]);
        marking.made(mark(1, 3));
        assert_eq!(marking.safe_through(), Sequence(0));
        marking.made(mark(0, 1));
        marking.frozen(Sequence(3));
        assert_eq!([mark(1, 4), mark(1, 5)].map(|it| marking.logged(it)), [true, false]);
        assert_eq!(marking.safe_through(), Sequence(3));
        marking.made(mark(1, 4));
        assert_eq!(marking.safe_through(), Sequence(5));
    }

    #[test]
    fn a_name_gives_its_mark_back() {
        for mark in [mark(0, 7), mark(26, u64::MAX)] {
            assert_eq!(Mark::parse(&format!("{mark}-0a")), Some(mark));
        }
    }
}
