//! The memory for all that is in flight in a process: requests that are read or served, and replies that are not yet sent.
//!
//! Whoever is about to fill a buffer for a client has a [`Claim`] grow first. That waits for room, and is refused after
//! a while. A client that holds memory which others wait for, and [stalls](StallDetector), loses its connection.

mod pools;
#[cfg(test)]
mod tests;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Either};
use parking_lot::Mutex;

use crate::log_throttle::LogThrottle;
use crate::{Env, SettingError, Settings};
use pools::{Id, Pools};

pub const SETTING: &str = "howdah.memory.budget";
pub(crate) const DEFAULT_BYTES: u64 = 1 << 30;
/// A claim of up to so much is not counted. So a small call takes no lock, and a heartbeat never waits.
pub const FREE_BYTES: usize = 32 << 10;
/// Less would refuse a cell of the usual greatest size, or a batch of Howdah's own client.
const LEAST_BYTES: usize = 64 << 20;
/// Below the minute that clients give a call.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// A client has stalled when it moves less than so much in such a time.
const LEAST_PROGRESS: (usize, Duration) = (64 << 10, Duration::from_secs(1));

tokio::task_local! {
    static CURRENT: Claim;
}

pub fn from_settings(settings: &Settings) -> Result<u64, SettingError> {
    let bytes = settings.size(SETTING, DEFAULT_BYTES)?;
    settings.require(SETTING, (1 << 20..=1 << 40).contains(&bytes), "between 1m and 1t").map(|()| bytes)
}

/// Each has shares of its own, and calls only those after it. So no request waits for memory that its caller holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// HTTP, Thrift and ZooKeeper.
    Gateway,
    /// HBase RPC.
    Tables,
    /// Hadoop RPC and block transfer.
    Files,
    /// What only makes a stream faster. Nobody waits for it: see [`Env::spare_memory`].
    Spare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overload {
    #[error("no memory came free for this request within {MAX_WAIT:?} ({SETTING}): try again later")]
    Busy,
    #[error("this request needs at least {needed} bytes of memory, and {SETTING} allows {limit}")]
    TooLarge { needed: usize, limit: usize },
    #[error("the client stalled while others waited for its memory ({SETTING})")]
    Stalled,
}

impl From<Overload> for io::Error {
    fn from(overload: Overload) -> Self {
        let kind = match overload {
            Overload::Busy => io::ErrorKind::OutOfMemory,
            Overload::TooLarge { .. } => io::ErrorKind::InvalidInput,
            Overload::Stalled => io::ErrorKind::TimedOut,
        };
        io::Error::new(kind, overload)
    }
}

pub(crate) struct Budget {
    bytes: usize,
    pools: Mutex<Pools>,
    shortage: LogThrottle,
}

impl Budget {
    pub fn new(bytes: u64) -> Arc<Self> {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX).max(LEAST_BYTES);
        Arc::new(Self { bytes, pools: Mutex::new(Pools::new(bytes)), shortage: LogThrottle::default() })
    }
}

impl Env {
    /// What the budget is for bytes in flight, which is also the most that one request may need.
    pub fn memory_budget(&self) -> usize {
        self.budget().bytes
    }

    /// An empty claim.
    pub fn claim(&self, layer: Layer) -> Claim {
        let (used, held, is_recorded) = Default::default();
        Claim(Arc::new(Account { env: self.clone(), layer, used, held, is_recorded }))
    }

    /// Room to work ahead in, if there is any. Without it a stream goes on, one small piece at a time.
    pub fn spare_memory(&self, bytes: usize) -> Option<Claim> {
        Some(self.claim(Layer::Spare)).filter(|claim| claim.try_grow(bytes))
    }
}

/// The memory of one request, which is given back with the last clone. Its clones take turns to change it.
///
/// A request waits with only one claim of a layer: a second could wait for the first.
#[derive(Clone)]
pub struct Claim(Arc<Account>);

struct Account {
    env: Env,
    layer: Layer,
    used: AtomicUsize,
    /// No less than `used`.
    held: AtomicUsize,
    /// Whether the pools may know of it.
    is_recorded: AtomicBool,
}

impl Claim {
    /// The one that [pays for](Self::paying_for) the running work.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Makes this the [current](Self::current) claim in `work`, for code that alone knows how large a reply will be.
    /// A gateway does so for reads only, since a reply that finds no room is dropped and asked for again.
    pub fn paying_for<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    /// Keeps the current claim for `work`, which is to run in another task.
    pub fn carry<F: Future>(work: F) -> impl Future<Output = F::Output> {
        match Self::current() {
            Some(claim) => Either::Left(claim.paying_for(work)),
            None => Either::Right(work),
        }
    }

    pub fn env(&self) -> &Env {
        &self.0.env
    }

    pub fn layer(&self) -> Layer {
        self.0.layer
    }

    pub fn bytes(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn try_grow(&self, bytes: usize) -> bool {
        let total = self.bytes().saturating_add(bytes);
        let has_room = self.check(total).is_ok() && self.try_hold(total);
        if has_room {
            self.0.used.store(total, Relaxed);
        }
        has_room
    }

    /// Waits until the claim is of at least `total` bytes.
    pub async fn grow_to(&self, total: usize) -> Result<(), Overload> {
        self.hold(total).await?;
        self.0.used.fetch_max(total, Relaxed);
        Ok(())
    }

    /// Waits until it can grow by `bytes` at once. That room also serves what is needed only for a moment.
    pub async fn make_room(&self, bytes: usize) -> Result<(), Overload> {
        self.hold(self.bytes().saturating_add(bytes)).await
    }

    /// Makes it just `bytes`, which are in memory already, and so never waits.
    pub fn set(&self, bytes: usize) {
        let Account { used, held, is_recorded, layer, env } = &*self.0;
        used.store(bytes, Relaxed);
        held.store(bytes, Relaxed);
        if bytes > FREE_BYTES || is_recorded.load(Relaxed) {
            is_recorded.store(bytes > FREE_BYTES, Relaxed);
            env.budget().pools.lock().set(self.0.id(), *layer, if bytes > FREE_BYTES { bytes } else { 0 });
        }
    }

    /// Whether a request of this size can ever be served.
    pub fn check(&self, needed: usize) -> Result<(), Overload> {
        let limit = self.0.env.memory_budget();
        if needed <= limit { Ok(()) } else { Err(Overload::TooLarge { needed, limit }) }
    }

    /// Whether it holds memory of which there is too little.
    pub fn blocks_others(&self) -> bool {
        self.0.is_recorded.load(Relaxed) && self.0.env.budget().pools.lock().blocks_others(self.0.id())
    }

    fn try_hold(&self, total: usize) -> bool {
        let Account { held, is_recorded, layer, env, .. } = &*self.0;
        if total > held.load(Relaxed).max(FREE_BYTES) {
            is_recorded.store(true, Relaxed);
            if !env.budget().pools.lock().try_raise(self.0.id(), *layer, total) {
                return false;
            }
        }
        held.fetch_max(total, Relaxed);
        true
    }

    async fn hold(&self, total: usize) -> Result<(), Overload> {
        self.check(total)?;
        if !self.try_hold(total) {
            let Account { held, layer, env, .. } = &*self.0;
            let grant = env.budget().pools.lock().enqueue(self.0.id(), *layer, total);
            // Boxed, so that the timer takes no room in the futures of calls that never wait.
            if Box::pin(env.timeout(MAX_WAIT, grant)).await.is_err() {
                env.budget().shortage.warn(env, format_args!("requests are refused for want of memory ({SETTING})"));
                return Err(Overload::Busy);
            }
            held.fetch_max(total, Relaxed);
        }
        Ok(())
    }
}

impl Account {
    fn id(&self) -> Id {
        std::ptr::from_ref(self).addr()
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if self.is_recorded.load(Relaxed) {
            self.env.budget().pools.lock().set(self.id(), self.layer, 0);
        }
    }
}

/// Watches how fast a client sends one request, or takes what is sent to it.
pub struct StallDetector {
    env: Env,
    bytes: usize,
    /// Runs from the first wait for the client since it last made progress.
    timer: Option<BoxFuture<'static, ()>>,
}

impl StallDetector {
    pub fn new(env: &Env) -> Self {
        Self { env: env.clone(), bytes: 0, timer: None }
    }

    pub fn moved(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes >= LEAST_PROGRESS.0 {
            self.restart();
        }
    }

    /// For when the server has been the one to wait for.
    pub fn restart(&mut self) {
        (self.bytes, self.timer) = (0, None);
    }

    /// Like [`Claim::grow_to`]. The time that it waits does not count against the client.
    pub async fn grow(&mut self, claim: &Claim, total: usize) -> Result<(), Overload> {
        if !claim.try_grow(total.saturating_sub(claim.bytes())) {
            self.restart();
            claim.grow_to(total).await?;
        }
        Ok(())
    }

    /// To be polled while the client is waited for. Ready when it has stalled, and blocks others.
    pub fn poll_stalled(&mut self, context: &mut Context<'_>, blocks_others: impl Fn() -> bool) -> Poll<Overload> {
        loop {
            ready!(Pin::new(self.timer.get_or_insert_with(|| self.env.sleep(LEAST_PROGRESS.1).boxed())).poll(context));
            self.restart();
            if blocks_others() {
                let cause = format_args!("stalled clients are cut off, since others wait for their memory ({SETTING})");
                self.env.budget().shortage.warn(&self.env, cause);
                return Poll::Ready(Overload::Stalled);
            }
        }
    }

    /// Waits for one read or write of a client that has `claim`. The caller tells how much it [moved](Self::moved).
    pub async fn watch<T>(&mut self, claim: &Claim, transfer: impl Future<Output = T>) -> Result<T, Overload> {
        let stalled = std::future::poll_fn(|context| self.poll_stalled(context, || claim.blocks_others()));
        tokio::select! {
            biased;
            done = transfer => Ok(done),
            stalled = stalled, if claim.bytes() > FREE_BYTES => Err(stalled),
        }
    }
}
