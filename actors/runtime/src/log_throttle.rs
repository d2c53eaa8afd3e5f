//! Logs a warning at most once in a while, for something that can happen thousands of times a second.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Env;

const INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct LogThrottle(Mutex<Option<Instant>>);

impl LogThrottle {
    /// Logs it, unless that was done lately.
    pub fn warn(&self, env: &Env, cause: impl Display) {
        let (mut last, now) = (self.0.lock(), env.now());
        if last.is_none_or(|last| now >= last + INTERVAL) {
            *last = Some(now);
            log::warn!("{cause}");
        }
    }
}
