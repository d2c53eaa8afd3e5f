//! Row locks: no write to a row comes between a read of it and the write that follows from that read.
//!
//! A lock is held until its write has a sequence id and is in the memstores, not until the log has it. The next holder
//! reads that write, and is answered after it, so the increments of one row share their syncs.
//!
//! A write that reads nothing locks no row while nobody else wants one of its rows. It only passes by, and who locks a
//! row waits for those who were passing already.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard};

/// Fair, so no write to a busy row starves.
type RowLock = Arc<tokio::sync::Mutex<()>>;

/// The locks of one region.
#[derive(Default)]
pub struct RowLocks(Arc<Shared>);

#[derive(Default)]
struct Shared {
    table: Mutex<Table>,
    passed: Notify,
}

#[derive(Default)]
struct Table {
    /// Each with the number of those who hold it or wait for it.
    wanted: BTreeMap<Arc<[u8]>, (RowLock, usize)>,
    passing: BTreeSet<u64>,
    next_ticket: u64,
}

/// Leave to write some rows, until it is dropped.
pub struct RowGuard {
    shared: Arc<Shared>,
    hold: Hold,
}

enum Hold {
    Passing(u64),
    Rows { wanted: Vec<Arc<[u8]>>, held: Vec<OwnedMutexGuard<()>> },
}

impl RowLocks {
    /// For a write that does not depend on what its rows hold.
    pub async fn for_blind_write(&self, rows: &[&[u8]]) -> RowGuard {
        let ticket = self.0.table.lock().pass(rows);
        match ticket {
            Some(ticket) => RowGuard { shared: self.0.clone(), hold: Hold::Passing(ticket) },
            None => self.exclusive(rows).await,
        }
    }

    /// Once this returns, every earlier write to `rows` is in the memstores, and no other will be.
    pub async fn exclusive(&self, rows: &[&[u8]]) -> RowGuard {
        // All take their rows in one order, so none waits for another in a circle.
        let wanted: Vec<Arc<[u8]>> = BTreeSet::from_iter(rows).into_iter().map(|row| Arc::from(*row)).collect();
        let (locks, ticket) = self.0.table.lock().want(&wanted);
        let mut guard = RowGuard { shared: self.0.clone(), hold: Hold::Rows { wanted, held: Vec::new() } };
        if let Hold::Rows { held, .. } = &mut guard.hold {
            for lock in locks {
                held.push(lock.lock_owned().await);
            }
        }
        loop {
            let passed = self.0.passed.notified();
            if self.0.table.lock().passing.first().is_none_or(|oldest| *oldest >= ticket) {
                return guard;
            }
            passed.await;
        }
    }
}

impl Table {
    fn pass(&mut self, rows: &[&[u8]]) -> Option<u64> {
        if !self.wanted.is_empty() && rows.iter().any(|row| self.wanted.contains_key(*row)) {
            return None;
        }
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.passing.insert(ticket);
        Some(ticket)
    }

    /// The locks of `rows`, and the first ticket of those who will know that the rows are wanted.
    fn want(&mut self, rows: &[Arc<[u8]>]) -> (Vec<RowLock>, u64) {
        let want = |row: &Arc<[u8]>| {
            let (lock, users) = self.wanted.entry(row.clone()).or_default();
            *users += 1;
            lock.clone()
        };
        (rows.iter().map(want).collect(), self.next_ticket)
    }

    fn release(&mut self, row: &[u8]) {
        match self.wanted.get_mut(row) {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => drop(self.wanted.remove(row)),
        }
    }
}

impl Drop for RowGuard {
    fn drop(&mut self) {
        let mut table = self.shared.table.lock();
        match &self.hold {
            Hold::Rows { wanted, .. } => wanted.iter().for_each(|row| table.release(row)),
            Hold::Passing(ticket) => {
                table.passing.remove(ticket);
                if !table.wanted.is_empty() {
                    drop(table);
                    self.shared.passed.notify_waiters();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::BoxFuture;

    use super::*;

    const A: &[u8] = b"a";
    const B: &[u8] = b"b";

    fn waiting<'a>(lock: impl Future<Output = RowGuard> + Send + 'a) -> BoxFuture<'a, RowGuard> {
        let mut lock = lock.boxed();
        assert!((&mut lock).now_or_never().is_none());
        lock
    }

    #[test]
    fn blind_writes_wait_only_for_those_who_lock_their_rows() {
        let locks = RowLocks::default();
        let reader = locks.exclusive(&[A]).now_or_never().unwrap();
        let others = [(); 2].map(|()| locks.for_blind_write(&[B]).now_or_never().unwrap());
        drop(others);
        let blind = waiting(locks.for_blind_write(&[B, A]));
        drop(reader);
        assert!(blind.now_or_never().is_some());
    }

    #[test]
    fn a_lock_waits_for_the_blind_writes_before_it_and_not_for_later_ones() {
        let locks = RowLocks::default();
        let earlier = locks.for_blind_write(&[A]).now_or_never().unwrap();
        let reader = waiting(locks.exclusive(&[A]));
        let _later = locks.for_blind_write(&[B]).now_or_never().unwrap();
        drop(earlier);
        assert!(reader.now_or_never().is_some());
    }

    #[test]
    fn one_who_gives_up_lets_nobody_in_early_and_leaves_nothing() {
        let locks = RowLocks::default();
        let first = locks.exclusive(&[B]).now_or_never().unwrap();
        let second = waiting(locks.exclusive(&[B, A, B]));
        let third = waiting(locks.exclusive(&[B]));
        drop(second);
        let third = waiting(third);
        drop(first);
        assert!(third.now_or_never().is_some());
        assert!(locks.0.table.lock().wanted.is_empty());
    }
}
