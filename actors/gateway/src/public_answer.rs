//! An answer that anyone may ask for, and that takes calls to the servers.

use std::time::{Duration, Instant};

use howdah_runtime::Env;
use tokio::sync::Mutex;

/// Short beside the pauses of a client that polls or retries.
const LIFETIME: Duration = Duration::from_millis(100);

/// On a secured cluster those who ask at about the same time share it, so that strangers cannot load the servers.
pub struct PublicAnswer<T>(Mutex<Option<(T, Instant)>>);

impl<T: Clone> PublicAnswer<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub async fn get(&self, env: &Env, finding: impl Future<Output = T>) -> T {
        if env.guard().is_none() {
            return finding.await;
        }
        let mut kept = self.0.lock().await;
        if let Some((answer, _)) = kept.as_ref().filter(|(_, until)| env.now() < *until) {
            return answer.clone();
        }
        let answer = finding.await;
        *kept = Some((answer.clone(), env.now() + LIFETIME));
        answer
    }
}
