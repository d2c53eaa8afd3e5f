//! Exponential back-off with jitter, for everything that is tried again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::Env;

/// So many doublings take a nanosecond past any longest pause.
const MAX_DOUBLINGS: u32 = 64;

/// The pauses between the tries of one thing. Their bound doubles from `first` to `longest`, and each lies between half
/// of its bound and all of it. Without that jitter, clients that lose a server together would come back together.
///
/// It draws no random number until a pause is asked for, so a call that succeeds pays nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    /// Counts a failure, and gives the pause before the next try. `seed` comes from [`Env::random`], so that a
    /// simulation replays. A state machine without an `Env` may give the same one every time.
    pub fn next_pause(&mut self, seed: u64) -> Duration {
        // backon's jitter adds up to the whole delay again, so its delays are half of the bounds.
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(self.first / 2)
            .with_max_delay(self.longest / 2)
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(seed.wrapping_add(self.failures.into()))
            .build();
        let pause = pauses.nth(self.failures.min(MAX_DOUBLINGS) as usize).expect("the pauses have no end");
        self.failures = self.failures.saturating_add(1);
        // It multiplies in `f32`, which can round up.
        pause.min(self.longest)
    }

    /// Counts a failure, and sleeps until the next try.
    pub fn wait(&mut self, env: &Env) -> impl Future<Output = ()> + Send + use<> {
        env.sleep(self.next_pause(env.random()))
    }

    /// After a success: the next pause is a first one again.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// The pauses given since the last reset.
    pub fn failures(&self) -> u32 {
        self.failures
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(3));

    fn pauses(seed: u64, count: usize) -> Vec<Duration> {
        let mut backoff = BACKOFF;
        (0..count).map(|_| backoff.next_pause(seed)).collect()
    }

    #[test]
    fn each_pause_is_in_the_upper_half_of_a_bound_that_doubles_to_the_longest() {
        for seed in 0..100 {
            let bounds = [50, 100, 200, 400, 800, 1600].into_iter().chain(std::iter::repeat(3000));
            for (pause, bound) in pauses(seed, 100).into_iter().zip(bounds.map(Duration::from_millis)) {
                assert!((bound / 2..=bound).contains(&pause), "seed {seed}: {pause:?} of {bound:?}");
            }
        }
    }

    #[test]
    fn a_seed_replays_and_other_seeds_and_later_tries_differ() {
        assert_eq!(pauses(7, 10), pauses(7, 10));
        assert_eq!((0..20).map(|seed| pauses(seed, 1)).collect::<BTreeSet<_>>().len(), 20);
        assert_eq!(pauses(7, 100)[80..].iter().collect::<BTreeSet<_>>().len(), 20);
    }

    #[test]
    fn a_reset_starts_over() {
        let mut backoff = BACKOFF;
        let first = backoff.next_pause(7);
        backoff.next_pause(7);
        assert_eq!(backoff.failures(), 2);
        backoff.reset();
        assert_eq!((backoff.failures(), backoff.next_pause(7)), (0, first));
    }
}
