//! The writes that have a sequence id and are not yet visible. They become visible in the order of their ids.

use std::collections::VecDeque;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::SERVER_ABORTED;

use crate::clock::Sequence;

/// Clients try again, as after `NotServingRegionException`. But that would tell them that nothing was written.
pub fn write_in_doubt(cause: &str) -> RemoteError {
    RemoteError::new(SERVER_ABORTED, format!("the write may have been made or not: {cause}"))
}

pub struct InFlight<W> {
    queue: VecDeque<Pending<W>>,
    logged_through: Sequence,
}

struct Pending<W> {
    sequence: Sequence,
    awaits_log: bool,
    write: W,
}

impl<W> InFlight<W> {
    pub fn new() -> Self {
        Self { queue: VecDeque::new(), logged_through: Sequence::default() }
    }

    pub fn push(&mut self, sequence: Sequence, awaits_log: bool, write: W) {
        self.queue.push_back(Pending { sequence, awaits_log, write });
    }

    pub fn logged(&mut self, through: Sequence) {
        self.logged_through = through;
    }

    /// The oldest write, if it waits for nothing.
    pub fn pop_ready(&mut self) -> Option<(Sequence, W)> {
        self.queue.front().filter(|oldest| !oldest.awaits_log || oldest.sequence <= self.logged_through)?;
        self.queue.pop_front().map(|oldest| (oldest.sequence, oldest.write))
    }

    pub fn oldest(&self) -> Option<Sequence> {
        self.queue.front().map(|oldest| oldest.sequence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_skips_the_log_still_waits_for_those_before_it() {
        let mut writes = InFlight::new();
        writes.push(Sequence(1), true, "logged");
        writes.push(Sequence(2), false, "skips");
        writes.push(Sequence(3), true, "later");
        assert_eq!(writes.pop_ready(), None);
        writes.logged(Sequence(1));
        assert_eq!(writes.pop_ready(), Some((Sequence(1), "logged")));
        assert_eq!(writes.pop_ready(), Some((Sequence(2), "skips")));
        assert_eq!((writes.pop_ready(), writes.oldest()), (None, Some(Sequence(3))));
    }
}
