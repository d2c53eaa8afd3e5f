//! When this Master may renew a RegionServer's lease.
//!
//! A Master that has been replaced, and does not know it, must not prolong the lease of a server that its successor
//! has fenced. So its grants end a fixed time after it last saw its own directory, and a successor with another id
//! lets that time pass. One with the same id knows that its predecessor is gone.

use std::time::{Duration, Instant};

use crate::state::State;

/// Also how long reads go on while the NameNode is down.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Grants {
    /// When this Master is last known not to have been replaced.
    pub lock_confirmed: Instant,
    /// When the last lease ends that another Master can have granted.
    pub predecessor_leases_end: Instant,
    /// The stored record names this Master as the active one.
    is_active: bool,
}

impl Grants {
    pub fn new(follows_another_id: bool, now: Instant) -> Self {
        Self {
            lock_confirmed: now,
            predecessor_leases_end: if follows_another_id { now + GRACE } else { now },
            is_active: false,
        }
    }

    pub fn longest(&self, now: Instant) -> Duration {
        match self.is_active {
            true => (self.lock_confirmed + GRACE).saturating_duration_since(now),
            false => Duration::ZERO,
        }
    }
}

impl State {
    pub fn claim_grants(&mut self, now: Instant) {
        // A spare would have to wait out the grace. So with peers none is granted, and servers renew their own leases.
        let grantor = self.config.peers.is_empty().then_some(&self.config.id);
        if self.record.active_master.as_ref() == grantor {
            self.grants.is_active |= grantor.is_some() && self.record.is_saved();
        } else if self.grants.predecessor_leases_end <= now {
            self.record.edit().active_master = grantor.cloned();
        }
    }
}
