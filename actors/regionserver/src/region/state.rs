//! What a region's actor, its readers and its background work see together, under the one lock of
//! [`Core`](super::core::Core).

use std::sync::Arc;
use std::time::Instant;

use super::Shared;
use super::contents::{Change, Contents, Declined};
use crate::clock::Sequence;
use crate::store::Stores;

pub struct State {
    is_open: bool,
    contents: Contents,
    /// The first sequence id that is given out and not yet visible.
    oldest_in_flight: Option<Sequence>,
    last_unlogged: Sequence,
    active_bytes: usize,
    /// Not zero until the flush under way is committed, which is after its files are in `contents`.
    frozen_bytes: usize,
    reads: u64,
    writes: u64,
}

impl State {
    pub fn new(contents: Contents) -> Self {
        Self {
            is_open: true,
            contents,
            oldest_in_flight: None,
            last_unlogged: Sequence::default(),
            active_bytes: 0,
            frozen_bytes: 0,
            reads: 0,
            writes: 0,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn close(&mut self) {
        self.is_open = false;
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    pub fn contents_mut(&mut self) -> &mut Contents {
        &mut self.contents
    }

    pub fn stores(&self) -> Arc<Stores> {
        self.contents.stores().clone()
    }

    /// The same, counted as a client's read.
    pub fn stores_for_read(&mut self) -> Arc<Stores> {
        self.reads += 1;
        self.stores()
    }

    /// Shows every write that has been answered, and none that is in flight.
    pub fn read_point(&self, shared: &Shared) -> Sequence {
        self.oldest_in_flight.map_or_else(|| shared.tick(), Sequence::previous)
    }

    /// A new sequence id, below which read points stay. It is taken under the lock: otherwise a reader could take a
    /// later read point in between, and miss a write that its next read at that point would see.
    pub fn begin_in_flight(&mut self, shared: &Shared) -> Sequence {
        let sequence = shared.tick();
        self.oldest_in_flight.get_or_insert(sequence);
        sequence
    }

    /// Lets read points move past the oldest id in flight, up to the `next` one.
    pub fn end_in_flight(&mut self, ended: Sequence, next: Option<Sequence>) {
        debug_assert_eq!(self.oldest_in_flight, Some(ended), "writes become visible out of order");
        self.oldest_in_flight = next;
    }

    pub fn wrote(&mut self, sequence: Sequence, mutations: u64, bytes: usize, is_logged: bool) {
        (self.active_bytes, self.writes) = (self.active_bytes + bytes, self.writes + mutations);
        if !is_logged {
            self.last_unlogged = sequence;
        }
    }

    /// A closed region takes only the flush that its close waits for.
    pub fn apply(&mut self, change: Change, at: Sequence, now: Instant) -> Result<(), Declined> {
        match self.is_open || matches!(change, Change::Flush { .. }) {
            true => self.contents.apply(change, at, now),
            false => Err(Declined::Closed),
        }
    }

    pub fn begin_flush(&mut self) -> Arc<Stores> {
        self.frozen_bytes = std::mem::take(&mut self.active_bytes);
        self.contents.freeze()
    }

    /// The manifest with the writes up to `through` is committed.
    pub fn end_flush(&mut self, through: Sequence) {
        // Also in a release build. The log is about to lose the writes up to `through`, and a replay skips those up to
        // what the manifest says. If either is the greater, the writes between are lost in a crash.
        assert_eq!(self.contents.flushed_through(), through, "the manifest and the log disagree on what is flushed");
        self.frozen_bytes = 0;
    }

    pub fn active_bytes(&self) -> usize {
        self.active_bytes
    }

    pub fn memstore_bytes(&self) -> usize {
        self.active_bytes + self.frozen_bytes
    }

    pub fn reads_and_writes(&self) -> (u64, u64) {
        (self.reads, self.writes)
    }

    /// Whether some write is in neither the log nor a file.
    pub fn has_unlogged_writes(&self) -> bool {
        let is_committed = self.frozen_bytes == 0 && self.last_unlogged <= self.contents.flushed_through();
        self.last_unlogged > Sequence::default() && !is_committed
    }

    pub fn oldest_in_flight(&self) -> Option<Sequence> {
        self.oldest_in_flight
    }
}
