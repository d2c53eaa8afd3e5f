//! Raft's log: writes go to the Journal actor, and reads come from memory.
//!
//! To Raft, what has left the memory is purged. A follower that needs any of that fetches the leader's files instead.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use actix::Addr;
use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use parking_lot::Mutex;

use super::Types;
use super::wire::{Wire, entry_from_wire, entry_to_wire};
use crate::journal::ballot::Ballot;
use crate::journal::state::Window;
use crate::journal::{Append, Journal, Write};

/// Of the transactions in one call to a follower, besides the first.
const BYTES_A_CALL: usize = 1 << 20;

#[derive(Clone)]
pub struct LogStore {
    journal: Addr<Journal>,
    window: Arc<Mutex<Window>>,
    ballot: Arc<Mutex<Ballot>>,
    stores_ballot: bool,
}

impl LogStore {
    pub fn new(journal: Addr<Journal>, window: Window, ballot: Ballot, stores_ballot: bool) -> Self {
        Self { journal, window: Arc::new(window.into()), ballot: Arc::new(ballot.into()), stores_ballot }
    }

    pub fn ballot(&self) -> Ballot {
        *self.ballot.lock()
    }

    pub async fn amend_ballot(&self, amend: impl FnOnce(&mut Ballot)) -> io::Result<()> {
        let written = {
            let mut ballot = self.ballot.lock();
            amend(&mut ballot);
            // Sent under the lock, so that no older ballot is written after a newer.
            self.stores_ballot.then(|| self.journal.send(Write::Ballot(*ballot)))
        };
        let Some(written) = written else { return Ok(()) };
        written.await.map(drop).map_err(io::Error::other)
    }

    /// The last transaction that has to be purged for the rest to fit in so many bytes.
    pub fn excess(&self, bytes: usize) -> u64 {
        self.window.lock().excess(bytes)
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let first = match range.start_bound() {
            Bound::Included(first) => *first,
            Bound::Excluded(before) => before + 1,
            Bound::Unbounded => 0,
        };
        Ok(self.window.lock().from(first).take_while(|(index, _)| range.contains(index)).map(entry_from_wire).collect())
    }

    async fn limited_get_log_entries(&mut self, first: u64, end: u64) -> io::Result<Vec<EntryOf<Types>>> {
        let (window, mut bytes) = (self.window.lock(), 0);
        let entries = window.from(first).take_while(|(index, entry)| {
            let fits = *index < end && bytes < BYTES_A_CALL;
            bytes += entry.edits().len();
            fits
        });
        Ok(entries.map(entry_from_wire).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(Some(Wire::from_wire(&self.ballot().vote)))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let window = self.window.lock();
        let [last_purged_log_id, last_log_id] = [window.before, window.last()].map(|id| Some(Wire::from_wire(&id)));
        Ok(LogState { last_purged_log_id, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.amend_ballot(|ballot| ballot.vote = vote.to_wire()).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        let mut window = self.window.lock();
        let keep = |entry: EntryOf<Types>| {
            assert_eq!(entry.log_id.index, window.last().index + 1, "the journal has no gap");
            let entry = entry_to_wire(entry);
            window.push(entry.clone());
            entry
        };
        let entries = entries.into_iter().map(keep).collect();
        self.journal.do_send(Append { entries, then: Box::new(|| flushed.io_completed(Ok(()))) });
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let last = last.map_or(0, |id| id.index);
        self.window.lock().truncate_after(last);
        self.journal.send(Write::Truncate(last)).await.map(drop).map_err(io::Error::other)
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.window.lock().skip_to(last.to_wire());
        Ok(())
    }
}
