//! A stored bound on the read points that a server has given out.
//!
//! Whoever recovers the server's regions starts its clock there, so a snapshot never gains a later write, whatever the
//! two wall clocks say. The bound is the name of an empty file in the log directory, and one rename raises it.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::NOT_SERVING_REGION;
use howdah_runtime::{Env, Watched};

use crate::clock::Sequence;
use crate::files::Files;

const PREFIX: &str = "clock-";
/// How far the bound is put ahead. A recovery that comes sooner than this moves its clock forward by the rest.
const LEAD_MILLIS: u64 = 1000;
/// Scans go on when the file system is stuck. They then rely on the clocks alone.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct ReadPointBound {
    env: Env,
    files: Arc<dyn Files>,
    directory: String,
    state: Watched<State>,
}

#[derive(Default)]
struct State {
    stored: Sequence,
    /// The file that is known to exist.
    path: Option<String>,
    raising_since: Option<Instant>,
    last_failure: Option<io::ErrorKind>,
}

impl ReadPointBound {
    pub fn new(env: &Env, files: Arc<dyn Files>, directory: &str) -> Arc<Self> {
        Arc::new(Self { env: env.clone(), files, directory: directory.into(), state: Watched::default() })
    }

    /// The bound that an entry of a log directory stands for.
    pub fn named(name: &str) -> Option<Sequence> {
        u64::from_str_radix(name.strip_prefix(PREFIX)?, 16).ok().map(Sequence)
    }

    /// Returns once `read_point` is under the stored bound. That is raised early, so a busy server does not wait.
    pub async fn cover(self: &Arc<Self>, read_point: Sequence) -> Result<(), RemoteError> {
        let ahead = |millis| Sequence::first_of(read_point.timestamp() as u64 + millis);
        loop {
            let (stored, raising) = self.state.read(|state| (state.stored, state.raising_since));
            if stored >= ahead(LEAD_MILLIS / 2) {
                return Ok(());
            }
            let since = raising.unwrap_or_else(|| self.start_raising(ahead(LEAD_MILLIS)));
            let patience = (since + PATIENCE).saturating_duration_since(self.env.now());
            if stored >= read_point || patience.is_zero() {
                return Ok(());
            }
            let ended = self.state.wait_for(|state| (state.raising_since != Some(since)).then_some(state.last_failure));
            match self.env.timeout(patience, ended).await {
                Ok(None) => {}
                Ok(Some(io::ErrorKind::NotFound)) => {
                    return Err(RemoteError::new(
                        NOT_SERVING_REGION,
                        "this server's log directory has been taken over",
                    ));
                }
                _ => return Ok(()),
            }
        }
    }

    /// Says when the raise that is now under way began.
    fn start_raising(self: &Arc<Self>, bound: Sequence) -> Instant {
        let mut from = None;
        let since = self.state.update(|state| {
            *state.raising_since.get_or_insert_with(|| {
                from = Some((state.path.take(), bound.max(state.stored.next())));
                self.env.now()
            })
        });
        if let Some((from, bound)) = from {
            self.env.spawn(self.clone().raise(from, bound));
        }
        since
    }

    fn path(&self, bound: Sequence) -> String {
        format!("{}/{PREFIX}{:016x}", self.directory, bound.0)
    }

    async fn raise(self: Arc<Self>, from: Option<String>, bound: Sequence) {
        let mut path = self.path(bound);
        let outcome = match from {
            Some(from) if self.files.rename(&from, &path).await.is_ok() => Ok(()),
            // A rename that failed may have been made, so this takes another name.
            _ => {
                path = self.path(bound.next());
                async { self.files.create(&path).await?.close().await }.await
            }
        };
        if let Err(error) = &outcome {
            log::debug!("cannot make {path:?}: {error}");
        }
        self.state.update(|state| {
            (state.raising_since, state.last_failure) = (None, outcome.as_ref().err().map(io::Error::kind));
            if outcome.is_ok() {
                (state.stored, state.path) = (bound, Some(path));
            }
        });
    }
}
