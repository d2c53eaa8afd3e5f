//! Calls that would do better after some event, kept until it comes or their time is up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::datanodes::NodeIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    /// A report of the block with this id.
    Replica(u64),
    /// Any report that may give a closed block another replica.
    MoreReplicas,
    /// A DataNode's heartbeat.
    Node,
    /// Something that a DataNode should hear of before its next heartbeat is due.
    Command,
    /// The end of the work on one of this node's full reports.
    Report(NodeIndex),
    /// The end of the safe mode of a start.
    Blocks,
}

/// Bounded by the calls that connections may have in flight.
pub struct Parking<T> {
    /// The number tells apart those that await one event.
    calls: BTreeMap<(Awaited, u64), (Instant, T)>,
    by_deadline: BTreeSet<(Instant, Awaited, u64)>,
    next_number: u64,
}

impl<T> Parking<T> {
    pub fn new() -> Self {
        Self { calls: BTreeMap::new(), by_deadline: BTreeSet::new(), next_number: 0 }
    }

    pub fn park(&mut self, awaited: Awaited, deadline: Instant, call: T) {
        self.next_number += 1;
        self.calls.insert((awaited, self.next_number), (deadline, call));
        self.by_deadline.insert((deadline, awaited, self.next_number));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.by_deadline.first().map(|(deadline, ..)| *deadline)
    }

    pub fn take_awaiting(&mut self, event: Awaited) -> Vec<T> {
        let keys = self.calls.range((event, 0)..=(event, u64::MAX)).map(|(key, _)| *key).collect();
        self.take(keys)
    }

    pub fn take_overdue(&mut self, now: Instant) -> Vec<T> {
        let overdue = self.by_deadline.iter().take_while(|(deadline, ..)| *deadline <= now);
        self.take(overdue.map(|(_, awaited, number)| (*awaited, *number)).collect())
    }

    pub fn take_all(&mut self) -> Vec<T> {
        self.take(self.calls.keys().copied().collect())
    }

    fn take(&mut self, keys: Vec<(Awaited, u64)>) -> Vec<T> {
        let take_one = |key: (Awaited, u64)| {
            let (deadline, call) = self.calls.remove(&key)?;
            self.by_deadline.remove(&(deadline, key.0, key.1));
            Some(call)
        };
        keys.into_iter().filter_map(take_one).collect()
    }
}
