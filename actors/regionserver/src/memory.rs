//! The memory that all memstores of a server share.
//!
//! A write takes its share before it is logged, and the flush that puts it in a file gives the share back. Flushes
//! start when half of the budget lies in memstores that take writes, so a writer waits only when the disk is slower.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Mutex, Notify};

/// A region's nonces go into each of its manifests.
const MAX_NONCE_BYTES: u64 = 32 << 20;

/// How a server's one budget is divided.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    pub memstores: u64,
    pub cache: u64,
    pub nonces: u64,
}

impl Shares {
    pub fn of(budget: u64) -> Self {
        let (cache, nonces) = (budget / 5 * 2, (budget / 16).min(MAX_NONCE_BYTES));
        Self { memstores: budget - cache - nonces, cache, nonces }
    }
}

pub struct Memory {
    budget: usize,
    used: AtomicUsize,
    /// In memstores that no flush has frozen.
    active: AtomicUsize,
    /// Writers take turns, so that small ones do not starve a large one.
    turn: Mutex<()>,
    freed: Notify,
}

/// A share of the budget, given back when it is dropped.
pub struct Credit {
    memory: Arc<Memory>,
    bytes: usize,
}

impl Memory {
    pub fn new(budget: u64) -> Arc<Self> {
        let (used, active) = Default::default();
        Arc::new(Self { budget: budget as usize, used, active, turn: Mutex::new(()), freed: Notify::new() })
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    /// Waits its turn. A huge write waits for only a quarter of the budget, which flushes are sure to free.
    pub async fn reserve(self: &Arc<Self>, bytes: usize) -> Credit {
        let _turn = self.turn.lock().await;
        while self.used() + bytes.min(self.budget / 4) > self.budget {
            self.freed.notified().await;
        }
        self.take(bytes)
    }

    /// Counts memory that is in use already.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Credit {
        self.used.fetch_add(bytes, Ordering::Relaxed);
        Credit { memory: self.clone(), bytes }
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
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

    pub fn is_nearly_full(&self) -> bool {
        self.used() > self.budget / 8 * 7
    }
}

impl Credit {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Counts more memory that is in use already.
    pub fn grow(&mut self, bytes: usize) {
        self.memory.used.fetch_add(bytes, Ordering::Relaxed);
        self.bytes += bytes;
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.bytes, Ordering::Relaxed);
        self.memory.freed.notify_one();
    }
}
