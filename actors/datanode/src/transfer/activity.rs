//! Counts of what is under way, which limit copies and travel in heartbeats.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use howdah_runtime::Gauge;

/// The gauge only mirrors the count. It belongs to the process, and is shared with earlier DataNodes of the same name.
#[derive(Clone)]
pub struct ActiveCount {
    count: Arc<AtomicUsize>,
    gauge: Gauge,
}

/// Is counted until it is dropped.
pub struct Active(ActiveCount);

impl ActiveCount {
    pub fn new(gauge: Gauge) -> Self {
        Self { count: Arc::default(), gauge }
    }

    pub fn get(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub fn enter(&self) -> Active {
        self.count.fetch_add(1, Relaxed);
        self.gauge.inc();
        Active(self.clone())
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Relaxed);
        self.0.gauge.dec();
    }
}
