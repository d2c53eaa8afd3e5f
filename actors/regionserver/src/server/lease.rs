//! An incarnation's right to answer reads.
//!
//! The Master renames a server's log directory, and lets one lease pass, before its regions serve elsewhere. So the
//! lease is renewed by the Master's word, or else by seeing that the directory still has its name.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::NOT_SERVING_REGION;
use howdah_runtime::{Env, Watched};

use crate::files::Files;

/// A lease that has lapsed is most often a stall of this process, and the renewal is on its way.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(2);

pub struct Lease {
    /// The incarnation's scope.
    env: Env,
    files: Arc<dyn Files>,
    log_directory: String,
    end: Watched<Instant>,
}

impl Lease {
    pub fn new(env: &Env, files: Arc<dyn Files>, log_directory: &str) -> Arc<Self> {
        Arc::new(Self { env: env.clone(), files, log_directory: log_directory.into(), end: Watched::new(env.now()) })
    }

    /// `asked` is an instant before the grant.
    pub fn extend(&self, asked: Instant, length: Duration) {
        self.end.update(|end| *end = asked.checked_add(length).unwrap_or(asked).max(*end));
    }

    /// A read checks this after it takes its read point: until the lease ends, no other server has the regions.
    pub fn check(&self) -> Result<(), RemoteError> {
        match self.env.now() < self.end.get() && self.env.is_alive() {
            true => Ok(()),
            false => Err(RemoteError::new(NOT_SERVING_REGION, "this server's lease has run out")),
        }
    }

    /// Waits briefly if the lease has lapsed.
    pub async fn await_renewal(&self) {
        let now = self.env.now();
        if self.end.get() <= now {
            let _ = self.env.timeout(RENEWAL_PATIENCE, self.end.wait_for(|end| (*end > now).then_some(()))).await;
        }
    }

    /// Renews the lease whenever the Master has let half of it go by. Ends the incarnation once it is fenced.
    pub async fn keep(&self, length: Duration) {
        loop {
            let asked = self.env.now();
            let spare = self.end.get().saturating_duration_since(asked + length / 2);
            if spare.is_zero() {
                match self.is_fenced().await {
                    Ok(true) => return drop(self.env.kill()),
                    Ok(false) => self.extend(asked, length),
                    Err(error) => log::debug!("{} cannot see its log directory: {error}", self.env.name()),
                }
            }
            self.env.sleep(spare.max(length / 8)).await;
        }
    }

    /// Ends the incarnation. A server that was fenced will register again. So will one whose log had no room, since the
    /// DataNodes keep enough to recover it. One whose log broke otherwise stops.
    pub async fn log_failed(&self, kind: io::ErrorKind, cause: impl Display) {
        self.end.set(self.env.now());
        if !self.is_fenced().await.unwrap_or(false) {
            if kind != io::ErrorKind::StorageFull && !self.files.room().await.is_ok_and(|room| room.shortage.is_some())
            {
                return self.env.fail(cause);
            }
            log::warn!("{} reopens its regions: {cause}", self.env.name());
        }
        drop(self.env.kill());
    }

    async fn is_fenced(&self) -> io::Result<bool> {
        let (parent, name) = self.log_directory.rsplit_once('/').unwrap_or_default();
        Ok(!self.files.list(parent).await?.iter().any(|entry| entry == name))
    }
}
