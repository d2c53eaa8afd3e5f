//! The hybrid clock from which sequence ids and read points come.
//!
//! ```text
//! sequence id = 0, 43 bits of wall time in milliseconds, 20 bits of counter
//! ```
//!
//! It follows the wall clock forwards and never backwards. A region moves it past every id that the region has stored
//! before it takes a write, so ids rise across restarts and moves whatever the wall clock does.
//!
//! So a wall clock that has once been fast leaves it *ahead*, standing in one millisecond until the wall catches up.
//! Timestamps and TTL then go by the wall clock.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

const COUNTER_BITS: u32 = 20;
/// The last millisecond whose ids are positive as Java's `long`. It falls in the year 2248.
const LAST_MILLIS: u64 = i64::MAX as u64 >> COUNTER_BITS;
/// Up to this lead over the wall clock, an instant also serves as the time.
const TRUSTED_LEAD_MILLIS: u64 = 100;
/// Any recovery can bring a lead of a second.
const ALARMING_LEAD_MILLIS: u64 = 2000;
const MAX_SNAPSHOT_TIMES: usize = 4096;

/// An instant of the hybrid clock. A read at one sees the writes up to and including it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(pub u64);

impl Sequence {
    /// After every instant.
    pub const NEVER: Self = Self(u64::MAX);

    pub fn first_of(wall_millis: u64) -> Self {
        Self(wall_millis.min(LAST_MILLIS) << COUNTER_BITS)
    }

    /// Its milliseconds. No cell that a server stamped before it is much later.
    pub fn timestamp(self) -> i64 {
        (self.0 >> COUNTER_BITS) as i64
    }

    pub fn lead_over(self, wall_millis: u64) -> u64 {
        (self.0 >> COUNTER_BITS).saturating_sub(wall_millis)
    }

    /// The time by which timestamps are given and TTL is judged at this instant.
    pub fn time(self, wall_millis: u64) -> i64 {
        if self.lead_over(wall_millis) > TRUSTED_LEAD_MILLIS { wall_millis as i64 } else { self.timestamp() }
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

#[derive(Debug, Default)]
pub struct HybridClock {
    last: AtomicU64,
    has_warned: AtomicBool,
    /// The times of the latest read points that were ahead, since these do not show them.
    snapshot_times: Mutex<BTreeMap<Sequence, i64>>,
}

impl HybridClock {
    /// An instant after every one that this clock has given or observed.
    pub fn tick(&self, wall_millis: u64) -> Sequence {
        self.observe(Sequence::first_of(wall_millis));
        Sequence(self.last.fetch_add(1, Ordering::SeqCst) + 1)
    }

    pub fn observe(&self, instant: Sequence) {
        self.last.fetch_max(instant.0, Ordering::SeqCst);
    }

    /// Warns once each time that it is far ahead.
    pub fn is_ahead(&self, wall_millis: u64) -> bool {
        let lead = Sequence(self.last.load(Ordering::SeqCst)).lead_over(wall_millis);
        let has_warned = self.has_warned.load(Ordering::Relaxed);
        if lead == 0 && has_warned {
            self.has_warned.store(false, Ordering::Relaxed);
        } else if lead > ALARMING_LEAD_MILLIS && !has_warned && !self.has_warned.swap(true, Ordering::Relaxed) {
            log::warn!(
                "the tables have seen a time {:?} ahead of this machine's clock, so some clock is wrong or has been set \
                 back. Timestamps and TTL follow this clock, but a write is stamped after any cell that would hide it",
                Duration::from_secs(lead / 1000)
            );
        }
        lead > TRUSTED_LEAD_MILLIS
    }

    /// As [`Sequence::time`], but the same for each scanner that reads at the point.
    pub fn time_of_snapshot(&self, read_point: Sequence, wall_millis: u64) -> i64 {
        let (mut times, time) = (self.snapshot_times.lock(), read_point.time(wall_millis));
        if let Some(known) = times.get(&read_point) {
            return *known;
        }
        if time != read_point.timestamp() {
            if times.len() == MAX_SNAPSHOT_TIMES {
                times.pop_first();
            }
            times.insert(read_point, time);
        }
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_rise_while_the_wall_clock_stands_or_goes_back() {
        let clock = HybridClock::default();
        let ticks = [5_000, 5_000, 1_000, 6_000].map(|wall| clock.tick(wall));
        assert!(ticks.is_sorted_by(|earlier, later| earlier < later));
        assert_eq!(ticks.map(Sequence::timestamp), [5_000, 5_000, 5_000, 6_000]);
    }

    #[test]
    fn a_new_clock_goes_on_after_what_it_observes() {
        let stored = HybridClock::default().tick(9_000);
        let restarted = HybridClock::default();
        restarted.observe(stored);
        assert!(restarted.tick(1_000) > stored);
    }

    #[test]
    fn an_absurd_wall_clock_still_gives_a_positive_long() {
        assert!(i64::try_from(HybridClock::default().tick(u64::MAX).0).is_ok());
    }
}
