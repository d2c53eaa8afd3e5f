//! Decides what an incremental block report holds and when it is due.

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
}

struct InFlight {
    number: u64,
    began: Instant,
    changes: Changes,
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
}

impl PendingReports {
    pub fn new(interval: Duration) -> Self {
        let waiting = Changes::default();
        Self { interval, waiting, in_flight: None, ready: false, last_success_began: None, reports_begun: 0 }
    }

    /// Returns whether the event is one to wake the sender for.
    pub fn record(&mut self, event: ReplicaEvent) -> bool {
        self.waiting.insert(event.storage, BlockChange { block: event.block, status: event.status.into() });
        self.ready |= event.status != Status::Deleted;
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
        Some((self.reports_begun, content))
    }

    pub fn acknowledge(&mut self, number: u64, now: Instant) -> Option<Delivered> {
        let report = self.in_flight.take_if(|report| report.number == number)?;
        self.last_success_began = Some(report.began);
        Some(Delivered { entries: report.changes.len(), latency: now.saturating_duration_since(report.began) })
    }

    /// Returns a failed report's changes to the waiting ones, which are newer and so win.
    pub fn put_back(&mut self, number: u64) {
        let Some(report) = self.in_flight.take_if(|report| report.number == number) else { return };
        for (storage, blocks) in std::mem::replace(&mut self.waiting, report.changes).0 {
            blocks.into_values().for_each(|change| self.waiting.insert(storage.clone(), change));
        }
        self.ready = true;
    }
}
