//! openraft's tasks, timers, channels and randomness, on a role's `Env`.
//!
//! openraft asks for these through static functions, so the `Env` travels in a task-local. Its own runtime for Tokio would
//! spawn outside the role's scope and wake watchers in random order, and one seed would no longer give one trace.

#![expect(clippy::disallowed_methods, reason = "Tokio's timers follow Env's clock, and here stand in for Env's own")]

use std::convert::Infallible;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

use howdah_runtime::{Env, Stopped, Task};
use openraft::rt;
use tokio::time;

use super::channels::{Mpsc, Mutex, Oneshot, Watch};

tokio::task_local! {
    static ENV: Env;
}

/// Lets `work` start Raft's tasks.
pub fn on_env<F: Future>(env: &Env, work: F) -> impl Future<Output = F::Output> + use<F> {
    ENV.scope(env.clone(), work)
}

#[derive(Debug)]
pub struct OnEnv;

impl rt::AsyncRuntime for OnEnv {
    type JoinError = Stopped;
    type JoinHandle<T: Send + 'static> = Task<T>;
    type Sleep = time::Sleep;
    type Instant = Instant;
    type TimeoutError = time::error::Elapsed;
    type Timeout<R, T: Future<Output = R> + Send> = time::Timeout<T>;
    type ThreadLocalRng = Random;
    type Mpsc = Mpsc;
    type Watch = Watch;
    type Oneshot = Oneshot;
    type Mutex<T: Send + 'static> = Mutex<T>;

    fn spawn<T: Future<Output: Send + 'static> + Send + 'static>(task: T) -> Task<T::Output> {
        ENV.with(|env| env.spawn(on_env(env, task)))
    }

    fn sleep(duration: Duration) -> time::Sleep {
        time::sleep(duration)
    }

    fn sleep_until(deadline: Instant) -> time::Sleep {
        time::sleep_until(deadline.0)
    }

    fn timeout<R, F: Future<Output = R> + Send>(limit: Duration, work: F) -> time::Timeout<F> {
        time::timeout(limit, work)
    }

    fn timeout_at<R, F: Future<Output = R> + Send>(deadline: Instant, work: F) -> time::Timeout<F> {
        time::timeout_at(deadline.0, work)
    }

    /// A panic stops the whole role, so no task is left to hear of one.
    fn is_panic(_: &Stopped) -> bool {
        false
    }

    fn thread_rng() -> Random {
        Random(fastrand::Rng::with_seed(ENV.with(Env::random)))
    }

    fn new(_threads: usize) -> Self {
        Self
    }

    /// Only openraft's own tests call this.
    fn block_on<F: Future<Output = T>, T>(&mut self, work: F) -> T {
        futures::executor::block_on(work)
    }
}

pub struct Random(fastrand::Rng);

impl rand_core::TryRng for Random {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.0.u32(..))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.0.u64(..))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.fill(bytes);
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(time::Instant);

impl rt::Instant for Instant {
    fn now() -> Self {
        Self(time::Instant::now())
    }

    fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }

    fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0 - earlier.0
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        self.0 -= duration;
    }
}
