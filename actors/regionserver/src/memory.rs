//! The budget that all memstores of a server share.
//!
//! A write takes its share before it is logged, and the flush that puts it in a file gives the share back. Flushes
//! start when half of the budget lies in memstores that take writes, so a writer waits only when the disk is slower.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Memory {
    budget: usize,
    free: Arc<Semaphore>,
    /// In memstores that no flush has frozen.
    active: AtomicUsize,
}

/// A share of the budget, given back when it is dropped.
pub type Credit = OwnedSemaphorePermit;

impl Memory {
    pub fn new(budget: u64) -> Self {
        let budget = budget as usize;
        Self { budget, free: Arc::new(Semaphore::new(budget)), active: AtomicUsize::new(0) }
    }

    /// Waits its turn. A huge write counts as a quarter of the budget, which flushes are sure to free.
    pub async fn reserve(&self, bytes: usize) -> Credit {
        let share = u32::try_from(bytes.min(self.budget / 4)).unwrap_or(u32::MAX);
        self.free.clone().acquire_many_owned(share).await.expect("the budget is never closed")
    }

    pub fn filled(&self, bytes: usize) {
        self.active.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn frozen(&self, bytes: usize) {
        self.active.fetch_sub(bytes, Ordering::Relaxed);
    }

    pub fn needs_flush(&self) -> bool {
        self.active.load(Ordering::Relaxed) > self.budget / 2
    }
}
