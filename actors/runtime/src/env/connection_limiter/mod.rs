//! Limits the connections that a process has accepted. They share a part of its file descriptors, so that a flood of
//! clients cannot take those that its logs and its own calls need.
//!
//! When that part is used up, a new connection evicts an idle one, from the port whose idle connections hold most, or
//! else is refused. A connection is never evicted while it has a call running, or while it is *pinned*, as those of
//! writers and servers are. Writers are refused before they pin the whole part, the lowest [`WriterPriority`] first.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::{AbortHandle, AbortRegistration, Abortable};
use tokio::sync::oneshot;

use crate::log_throttle::LogThrottle;
use crate::{Env, Watched};

/// However many the system allows, since each connection takes memory too.
const MAX_DESCRIPTORS: usize = 65_536;
/// A connection may be silent for as long as it has been at work, within these. The second is above a heartbeat's period.
const LEAST_SILENCE: Duration = Duration::from_millis(250);
const MOST_SILENCE: Duration = Duration::from_secs(4);
/// Long enough for any connection that has stopped to count as silent.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(5);
/// A paused role does not close what it is told to.
const CLOSING_TIMEOUT: Duration = Duration::from_millis(100);

tokio::task_local! {
    static CURRENT: Arc<Admitted>;
}

/// The descriptors that the process may have.
#[derive(Clone, Copy)]
pub(crate) struct DescriptorLimit(pub usize);

/// From the lowest up. Each is refused while there is still room for those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriterPriority {
    /// A file that is about to be opened for writing.
    NewFile,
    /// A block of a file whose writer this server has not seen.
    NewBlock,
    /// A writer that goes on from an earlier block, or from a failure.
    Returning,
    /// Logs, flushes and copies.
    Server,
}

impl WriterPriority {
    /// How the name begins by which a server writes files.
    pub const SERVER_CLIENT: &str = "DFSClient_howdah_server_";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server's limit of {0} open files (ulimit -n) leaves no room for another writer")]
pub struct NoDescriptors(usize);

#[derive(Clone, Default)]
pub(crate) struct ConnectionLimiter {
    registry: Watched<Registry>,
    evictions: Arc<LogThrottle>,
    refusals: Arc<LogThrottle>,
}

#[derive(Default)]
struct Registry {
    ports: BTreeMap<SocketAddr, BTreeMap<u64, Connection>>,
    /// Descriptors, by all connections together.
    taken: usize,
    arrivals: u64,
}

struct Connection {
    descriptors: usize,
    activity: Arc<Activity>,
    abort: AbortHandle,
    /// Ends when the connection has.
    gone: oneshot::Receiver<()>,
}

struct Activity {
    arrived: Instant,
    /// From its arrival to when its task last ran.
    active_millis: AtomicU64,
    /// From its arrival to the end of its pin.
    pinned_millis: AtomicU64,
    is_busy: AtomicBool,
}

struct Admitted {
    env: Env,
    limiter: ConnectionLimiter,
    limit: DescriptorLimit,
    key: (SocketAddr, u64),
    activity: Arc<Activity>,
}

/// A connection's share of the descriptors, which is given back when this is dropped.
pub(crate) struct Permit {
    admitted: Arc<Admitted>,
    abort: Option<AbortRegistration>,
    _gone: oneshot::Sender<()>,
}

/// How a connection says that it must not be evicted.
#[derive(Clone)]
pub struct ConnectionSlot(Option<Arc<Admitted>>);

enum Admission {
    Free,
    Evict(Connection),
    NotBefore(Instant),
    Refuse,
}

impl DescriptorLimit {
    /// The rest is for the process's files, and for the connections that it makes.
    fn for_connections(self) -> usize {
        (self.0 - (self.0 / 8).max((self.0 / 4).min(256))).min(MAX_DESCRIPTORS)
    }

    /// The last step is for connections that have yet to say what they are.
    fn for_writers(self, priority: WriterPriority) -> usize {
        let step = (self.for_connections() / 40).max(12);
        self.for_connections().saturating_sub(step * (4 - priority as usize))
    }
}

impl Activity {
    fn silent_from(&self) -> Instant {
        let active = Duration::from_millis(self.active_millis.load(Relaxed));
        self.arrived + active + active.clamp(LEAST_SILENCE, MOST_SILENCE)
    }

    fn millis_at(&self, now: Instant) -> u64 {
        now.saturating_duration_since(self.arrived).as_millis() as u64
    }

    fn is_pinned(&self, now: Instant) -> bool {
        self.millis_at(now) < self.pinned_millis.load(Relaxed)
    }

    fn is_evictable(&self, now: Instant) -> bool {
        !self.is_pinned(now) && !self.is_busy.load(Relaxed)
    }
}

impl Registry {
    fn has_room(&self, descriptors: usize, limit: usize) -> bool {
        self.taken == 0 || self.taken + descriptors <= limit
    }

    fn make_room(&mut self, address: SocketAddr, descriptors: usize, limit: usize, now: Instant) -> Admission {
        if self.has_room(descriptors, limit) {
            return Admission::Free;
        }
        let evictable = |address| {
            let connections = self.ports.get(&address).into_iter().flatten();
            connections.filter(|(_, connection)| connection.activity.is_evictable(now))
        };
        let evictable_descriptors =
            |address| evictable(address).map(|(_, connection)| connection.descriptors).sum::<usize>();
        let Some((most, fullest)) = self.ports.keys().map(|port| (evictable_descriptors(*port), *port)).max() else {
            return Admission::Refuse;
        };
        let is_crowded = most > 2 * (evictable_descriptors(address) + descriptors);
        match evictable(fullest).map(|(number, connection)| (connection.activity.silent_from(), *number)).min() {
            Some((silent_from, _)) if now < silent_from && !is_crowded => Admission::NotBefore(silent_from),
            quietest => {
                quietest.and_then(|(_, it)| self.remove((fullest, it))).map_or(Admission::Refuse, Admission::Evict)
            }
        }
    }

    /// Whether the pinned connections take less than `limit`. The others do not count, since they can be evicted.
    fn may_pin_more(&self, limit: usize, now: Instant) -> bool {
        let pinned =
            self.ports.values().flat_map(BTreeMap::values).filter(|connection| connection.activity.is_pinned(now));
        self.taken < limit || pinned.map(|connection| connection.descriptors).sum::<usize>() < limit.max(1)
    }

    fn remove(&mut self, (address, number): (SocketAddr, u64)) -> Option<Connection> {
        let connection = self.ports.get_mut(&address)?.remove(&number)?;
        self.ports.retain(|_, connections| !connections.is_empty());
        self.taken -= connection.descriptors;
        Some(connection)
    }
}

impl ConnectionLimiter {
    /// Waits until the connections of the process, with this one, are within their part. `None` refuses it.
    pub async fn admit(
        &self,
        env: &Env,
        address: SocketAddr,
        descriptors: usize,
        limit: DescriptorLimit,
    ) -> Option<Permit> {
        let (most, deadline) = (limit.for_connections(), env.now() + ADMISSION_TIMEOUT);
        let shortage = |what| format!("the limit of {} open files (ulimit -n) is near, so {what}", limit.0);
        loop {
            match self.registry.update(|registry| registry.make_room(address, descriptors, most, env.now())) {
                Admission::Free => return Some(self.enter(env, address, descriptors, limit)),
                Admission::Evict(Connection { abort, gone, .. }) => {
                    env.metrics().counter("connections_evicted", "Connections that made room for another").inc();
                    self.evictions.warn(env, shortage("idle connections are closed"));
                    abort.abort();
                    // At once, or the next connection to the flooded port would take the place.
                    let has_room = self.registry.read(|registry| registry.has_room(descriptors, most));
                    let permit = has_room.then(|| self.enter(env, address, descriptors, limit));
                    let _ = env.timeout(CLOSING_TIMEOUT, gone).await;
                    if permit.is_some() {
                        return permit;
                    }
                }
                Admission::NotBefore(then) if env.now() < deadline => {
                    let vacancy = self.registry.wait_for(|registry| registry.has_room(descriptors, most).then_some(()));
                    let _ = env.timeout(then.min(deadline).saturating_duration_since(env.now()), vacancy).await;
                }
                Admission::NotBefore(_) | Admission::Refuse => {
                    self.refusals.warn(env, shortage("new connections are refused"));
                    return None;
                }
            }
        }
    }

    fn enter(&self, env: &Env, address: SocketAddr, descriptors: usize, limit: DescriptorLimit) -> Permit {
        let ((abort, registration), (_gone, gone)) = (AbortHandle::new_pair(), oneshot::channel());
        let (active_millis, pinned_millis, is_busy) = Default::default();
        let activity = Arc::new(Activity { arrived: env.now(), active_millis, pinned_millis, is_busy });
        let number = self.registry.update(|registry| {
            (registry.arrivals, registry.taken) = (registry.arrivals + 1, registry.taken + descriptors);
            let connection = Connection { descriptors, activity: activity.clone(), abort, gone };
            registry.ports.entry(address).or_default().insert(registry.arrivals, connection);
            registry.arrivals
        });
        let admitted = Admitted { env: env.clone(), limiter: self.clone(), limit, key: (address, number), activity };
        Permit { admitted: Arc::new(admitted), abort: Some(registration), _gone }
    }
}

impl Permit {
    /// Runs a connection to its end, or until it is evicted.
    pub async fn run(mut self, connection: impl Future<Output = ()>) {
        let Some(abort) = self.abort.take() else { return };
        let mut connection = pin!(Abortable::new(CURRENT.scope(self.admitted.clone(), connection), abort));
        let Admitted { env, activity, key, .. } = &*self.admitted;
        let watched = poll_fn(|context| {
            let progress = connection.as_mut().poll(context);
            // A busy one is not evicted, and runs again before it is idle. That spares each call a look at the clock.
            if !activity.is_busy.load(Relaxed) {
                activity.active_millis.store(activity.millis_at(env.now()), Relaxed);
            }
            progress
        });
        if watched.await.is_err() {
            log::debug!("a connection to {} made room for another", key.0);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.admitted.limiter.registry.update(|registry| registry.remove(self.admitted.key));
    }
}

impl ConnectionSlot {
    /// That of the connection whose task this is. In any other task it does nothing.
    pub fn current() -> Self {
        Self(CURRENT.try_with(Arc::clone).ok())
    }

    /// Whether the process can take on another writer.
    pub fn has_room_for(&self, priority: WriterPriority) -> Result<(), NoDescriptors> {
        let Some(Admitted { env, limiter, limit, .. }) = self.0.as_deref() else { return Ok(()) };
        if limiter.registry.read(|registry| registry.may_pin_more(limit.for_writers(priority), env.now())) {
            return Ok(());
        }
        limiter.refusals.warn(env, NoDescriptors(limit.0));
        Err(NoDescriptors(limit.0))
    }

    /// It is not evicted for so long from now. [`Duration::MAX`] is for good, and zero ends that.
    pub fn pin_for(&self, time: Duration) {
        let Some(Admitted { env, activity, .. }) = self.0.as_deref() else { return };
        let millis = u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        activity.pinned_millis.store(activity.millis_at(env.now()).saturating_add(millis), Relaxed);
    }

    /// It is not evicted while the server works for it.
    pub fn set_busy(&self, is_busy: bool) {
        self.0.iter().for_each(|admitted| admitted.activity.is_busy.store(is_busy, Relaxed));
    }

    /// Gives back what it was admitted with beyond these.
    pub fn needs_only(&self, descriptors: usize) {
        let Some(Admitted { limiter, key: (address, number), .. }) = self.0.as_deref() else { return };
        limiter.registry.update(|Registry { ports, taken, .. }| {
            if let Some(connection) = ports.get_mut(address).and_then(|connections| connections.get_mut(number)) {
                let spare = connection.descriptors.saturating_sub(descriptors);
                (connection.descriptors, *taken) = (connection.descriptors - spare, *taken - spare);
            }
        });
    }
}

#[cfg(test)]
mod tests;
