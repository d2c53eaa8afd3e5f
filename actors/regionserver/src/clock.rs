//! The hybrid clock from which sequence ids and read points come.
//!
//! ```text
//! sequence id = 0, 43 bits of wall time in milliseconds, 20 bits of counter
//! ```
//!
//! It follows the wall clock forwards and never backwards. A region moves it past every id that the region has stored
//! before it takes a write, so ids rise across restarts and moves whatever the wall clock does.

use std::sync::atomic::{AtomicU64, Ordering};

const COUNTER_BITS: u32 = 20;
/// The last millisecond whose ids are positive as Java's `long`. It falls in the year 2248.
const LAST_MILLIS: u64 = i64::MAX as u64 >> COUNTER_BITS;

/// An instant of the hybrid clock. A read at one sees the writes up to and including it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(pub u64);

impl Sequence {
    /// After every instant.
    pub const NEVER: Self = Self(u64::MAX);

    pub fn first_of(wall_millis: u64) -> Self {
        Self(wall_millis.min(LAST_MILLIS) << COUNTER_BITS)
    }

    /// The wall time, as cells carry it.
    pub fn timestamp(self) -> i64 {
        (self.0 >> COUNTER_BITS) as i64
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

#[derive(Debug, Default)]
pub struct HybridClock(AtomicU64);

impl HybridClock {
    /// An instant after every one that this clock has given or observed.
    pub fn tick(&self, wall_millis: u64) -> Sequence {
        self.observe(Sequence::first_of(wall_millis));
        Sequence(self.0.fetch_add(1, Ordering::SeqCst) + 1)
    }

    pub fn observe(&self, instant: Sequence) {
        self.0.fetch_max(instant.0, Ordering::SeqCst);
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
