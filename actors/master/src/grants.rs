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
    pub tenure_confirmed: Instant,
    /// When the last lease ends that another Master can have granted.
    pub foreign_end: Instant,
    /// The stored record names this Master as the grantor.
    entitled: bool,
}

impl Grants {
    pub fn new(follows_stranger: bool, now: Instant) -> Self {
        Self { tenure_confirmed: now, foreign_end: if follows_stranger { now + GRACE } else { now }, entitled: false }
    }

    pub fn longest(&self, now: Instant) -> Duration {
        match self.entitled {
            true => (self.tenure_confirmed + GRACE).saturating_duration_since(now),
            false => Duration::ZERO,
        }
    }
}

impl State {
    pub fn claim_grants(&mut self, now: Instant) {
        if self.record.grantor.as_ref() == Some(&self.config.id) {
            self.grants.entitled |= self.is_stored();
        } else if self.grants.foreign_end <= now {
            (self.record.grantor, self.unsaved) = (Some(self.config.id.clone()), true);
        }
    }
}
