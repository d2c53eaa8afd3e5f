//! Decides what an incremental block report holds and when it is due.
//!
//! The NameNode needs only the newest change to each block. That change is in one of these states:
//!
//! | State | A new event | `begin` | `acknowledge` | `put_back` |
//! |---|---|---|---|---|
//! | Reported | Waiting | | | |
//! | Waiting | Waiting, as the new one | In flight | | |
//! | In flight | Waiting behind an older one | | Reported | Waiting |
//! | Waiting behind an older one | The same, as the new one | | Waiting | Waiting; the older one is dropped |
//!
//! For example, a report says that block 7 is *received*. While it is in flight, the replica is deleted, and then the
//! call fails. Had *received* been put back over *deleted*, the NameNode would count a replica that is gone, and might
//! delete a real one as excess. Had the report been dropped, the NameNode would not hear of its other blocks until the
//! next full report, hours later.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::block_change::Status;
use howdah_protocol::hdfs::{Block, BlockChange, Storage, StorageChanges};

/// Something happened to a replica that the NameNode should hear of.
#[derive(Clone, Debug)]
pub struct ReplicaEvent {
    pub storage: Arc<str>,
    pub block: Block,
    pub status: Status,
}

impl actix::Message for ReplicaEvent {
    type Result = ();
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Only if the ready flag is set and the interval has passed.
    IfDue,
    /// Whatever is pending: for a forced trigger, a heartbeat and a full report.
    Now,
}

/// At most one change for each block, filed under the storage that it happened on.
#[derive(Default)]
struct Changes(BTreeMap<Arc<str>, BTreeMap<u64, BlockChange>>);

impl Changes {
    fn insert(&mut self, storage: Arc<str>, change: BlockChange) {
        self.0.retain(|_, blocks| {
            blocks.remove(&change.block.id);
            !blocks.is_empty()
        });
        self.0.entry(storage).or_default().insert(change.block.id, change);
    }

    fn len(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    fn get(&self, block: u64) -> Option<(&Arc<str>, &BlockChange)> {
        self.0.iter().find_map(|(storage, blocks)| Some((storage, blocks.get(&block)?)))
    }

    fn iter(&self) -> impl Iterator<Item = &BlockChange> {
        self.0.values().flat_map(BTreeMap::values)
    }
}

struct InFlight {
    number: u64,
    began: Instant,
    changes: Changes,
}

/// The newest event of a block, for as long as no report that began after it has been acknowledged.
struct Unreported {
    event: ReplicaEvent,
    reports_begun_before: u64,
}

/// What the NameNode has acknowledged.
pub struct Delivered {
    pub entries: usize,
    pub latency: Duration,
}

/// The changes that one NameNode has not acknowledged. There are at most two for each block of the DataNode: one
/// in flight and one waiting.
pub struct PendingReports {
    interval: Duration,
    waiting: Changes,
    in_flight: Option<InFlight>,
    ready: bool,
    last_success_began: Option<Instant>,
    reports_begun: u64,
    /// What the queue must hold, by block id. It is kept only with debug assertions, and follows from the events and
    /// the acknowledgements alone, so that a mistake in moving changes about cannot repeat itself here.
    expected: BTreeMap<u64, Unreported>,
}

impl PendingReports {
    pub fn new(interval: Duration) -> Self {
        let (waiting, expected) = Default::default();
        Self { interval, waiting, in_flight: None, ready: false, last_success_began: None, reports_begun: 0, expected }
    }

    /// Returns whether the event is one to wake the sender for.
    pub fn record(&mut self, event: ReplicaEvent) -> bool {
        if cfg!(debug_assertions) {
            let unreported = Unreported { event: event.clone(), reports_begun_before: self.reports_begun };
            self.expected.insert(event.block.id, unreported);
        }
        self.waiting.insert(event.storage, BlockChange { block: event.block, status: event.status.into() });
        self.ready |= event.status != Status::Deleted;
        if cfg!(debug_assertions) {
            // Only this block has changed, and a pass over a long backlog for each event would be quadratic.
            self.check_block(event.block.id);
        }
        event.status == Status::Received
    }

    pub fn backlog(&self) -> usize {
        self.waiting.len() + self.in_flight.as_ref().map_or(0, |report| report.changes.len())
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.time_until_due(now) == Some(Duration::ZERO)
    }

    /// `None` while the ready flag is down.
    pub fn time_until_due(&self, now: Instant) -> Option<Duration> {
        let passed = self.last_success_began.map_or(Duration::MAX, |began| now.saturating_duration_since(began));
        self.ready.then(|| self.interval.saturating_sub(passed))
    }

    /// Starts a report, and returns its number and a copy of its content. There is one sender, so an earlier report
    /// that is still unsettled has failed.
    pub fn begin(&mut self, urgency: Urgency, now: Instant) -> Option<(u64, Vec<StorageChanges>)> {
        self.put_back(self.reports_begun);
        if self.waiting.len() == 0 || (urgency == Urgency::IfDue && !self.is_due(now)) {
            return None;
        }
        let changes = std::mem::take(&mut self.waiting);
        let content = changes.0.iter().map(|(storage, blocks)| StorageChanges {
            storage_id: storage.to_string(),
            changes: blocks.values().copied().collect(),
            storage: Some(Storage::disk(storage)),
        });
        let content = content.collect();
        self.ready = false;
        self.reports_begun += 1;
        self.in_flight = Some(InFlight { number: self.reports_begun, began: now, changes });
        self.check_invariants();
        Some((self.reports_begun, content))
    }

    pub fn acknowledge(&mut self, number: u64, now: Instant) -> Option<Delivered> {
        let report = self.in_flight.take_if(|report| report.number == number)?;
        self.last_success_began = Some(report.began);
        self.expected.retain(|_, unreported| unreported.reports_begun_before >= number);
        self.check_invariants();
        Some(Delivered { entries: report.changes.len(), latency: now.saturating_duration_since(report.began) })
    }

    /// Returns a failed report's changes to the waiting ones, which are newer and so win.
    pub fn put_back(&mut self, number: u64) {
        let Some(report) = self.in_flight.take_if(|report| report.number == number) else { return };
        for (storage, blocks) in std::mem::replace(&mut self.waiting, report.changes).0 {
            blocks.into_values().for_each(|change| self.waiting.insert(storage.clone(), change));
        }
        self.ready = true;
        self.check_invariants();
    }

    /// The next report to succeed will tell the newest event of each block that the NameNode has yet to hear of.
    fn check_invariants(&self) {
        if cfg!(debug_assertions) {
            let in_flight = self.in_flight.iter().flat_map(|report| report.changes.iter());
            let held = self.waiting.iter().chain(in_flight).map(|change| change.block.id);
            held.chain(self.expected.keys().copied()).for_each(|block| self.check_block(block));
        }
    }

    fn check_block(&self, block: u64) {
        let waiting = self.waiting.get(block);
        let held = waiting.or_else(|| self.in_flight.as_ref()?.changes.get(block));
        assert_eq!(
            held.map(|(storage, change)| (storage, change.block, change.status())),
            self.expected.get(&block).map(|Unreported { event, .. }| (&event.storage, event.block, event.status)),
            "the IBR queue holds the newest unreported event of block {block}, and no other"
        );
        let is_urgent = waiting.is_some_and(|(_, change)| change.status() != Status::Deleted);
        assert!(
            self.ready || !is_urgent,
            "a waiting change to block {block}, which is no deletion, sets the ready flag"
        );
    }
}
