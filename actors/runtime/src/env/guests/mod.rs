//! The connections that a process has accepted. They share a part of its file descriptors, so that no crowd takes those
//! that its logs and its own calls need.
//!
//! When that part is used up, a newcomer takes the place of an idle connection to the port that has most to give, or
//! else is refused. A connection that writes, is a server's, or has a call running never gives way. Writers are refused
//! before they take the whole part, in the order of their [`Precedence`].

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::{AbortHandle, AbortRegistration, Abortable};
use tokio::sync::oneshot;

use crate::complaint::Complaint;
use crate::{Env, Watched};

/// However many the system allows, since each connection takes memory too.
const MAX_DESCRIPTORS: usize = 65_536;
/// A connection may be silent for as long as it has been at work, within these. The second is above a heartbeat's period.
const LEAST_SILENCE: Duration = Duration::from_millis(250);
const MOST_SILENCE: Duration = Duration::from_secs(4);
/// Long enough for any connection that has stopped to count as silent.
const ADMISSION_PATIENCE: Duration = Duration::from_secs(5);
/// A paused role does not close what it is told to.
const CLOSING_PATIENCE: Duration = Duration::from_millis(100);

tokio::task_local! {
    static CURRENT: Arc<Visit>;
}

/// The descriptors that the process may have.
#[derive(Clone, Copy)]
pub(crate) struct Limit(pub usize);

/// Each leaves room for those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precedence {
    /// A file that is about to be opened for writing.
    NewFile,
    /// A block of a file whose writer this server has not seen.
    NewBlock,
    /// A writer that goes on from an earlier block, or from a failure.
    Returning,
    /// Logs, flushes and copies.
    Server,
}

impl Precedence {
    /// How the name begins by which a server writes files.
    pub const SERVER_CLIENT: &str = "DFSClient_howdah_server_";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server's limit of {0} open files (ulimit -n) leaves no room for another writer")]
pub struct NoDescriptors(usize);

#[derive(Clone, Default)]
pub(crate) struct Guests {
    register: Watched<Register>,
    evictions: Arc<Complaint>,
    refusals: Arc<Complaint>,
}

#[derive(Default)]
struct Register {
    ports: BTreeMap<SocketAddr, BTreeMap<u64, Guest>>,
    /// By all the guests together.
    taken: usize,
    arrivals: u64,
}

struct Guest {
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
    /// From its arrival to when it may give way again.
    kept_millis: AtomicU64,
    is_busy: AtomicBool,
}

struct Visit {
    env: Env,
    guests: Guests,
    limit: Limit,
    key: (SocketAddr, u64),
    activity: Arc<Activity>,
}

/// A connection's place.
pub(crate) struct Pass {
    visit: Arc<Visit>,
    abort: Option<AbortRegistration>,
    _gone: oneshot::Sender<()>,
}

/// How a connection says that it must not give way.
#[derive(Clone)]
pub struct Seat(Option<Arc<Visit>>);

enum Room {
    Free,
    TakenFrom(Guest),
    NotBefore(Instant),
    None,
}

impl Limit {
    /// The rest is for the process's files, and for the connections that it makes.
    fn of_guests(self) -> usize {
        (self.0 - (self.0 / 8).max((self.0 / 4).min(256))).min(MAX_DESCRIPTORS)
    }

    /// The last step is for connections that have yet to say what they are.
    fn of_writers(self, precedence: Precedence) -> usize {
        let step = (self.of_guests() / 40).max(12);
        self.of_guests().saturating_sub(step * (4 - precedence as usize))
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

    fn is_kept(&self, now: Instant) -> bool {
        self.millis_at(now) < self.kept_millis.load(Relaxed)
    }

    fn may_give_way(&self, now: Instant) -> bool {
        !self.is_kept(now) && !self.is_busy.load(Relaxed)
    }
}

impl Register {
    fn has_room(&self, descriptors: usize, limit: usize) -> bool {
        self.taken == 0 || self.taken + descriptors <= limit
    }

    fn make_room(&mut self, address: SocketAddr, descriptors: usize, limit: usize, now: Instant) -> Room {
        if self.has_room(descriptors, limit) {
            return Room::Free;
        }
        let yielding = |address| {
            let guests = self.ports.get(&address).into_iter().flatten();
            guests.filter(|(_, guest)| guest.activity.may_give_way(now))
        };
        let to_give = |address| yielding(address).map(|(_, guest)| guest.descriptors).sum::<usize>();
        let Some((most, fullest)) = self.ports.keys().map(|port| (to_give(*port), *port)).max() else {
            return Room::None;
        };
        let is_crowded = most > 2 * (to_give(address) + descriptors);
        match yielding(fullest).map(|(number, guest)| (guest.activity.silent_from(), *number)).min() {
            Some((silent_from, _)) if now < silent_from && !is_crowded => Room::NotBefore(silent_from),
            quietest => quietest.and_then(|(_, it)| self.remove((fullest, it))).map_or(Room::None, Room::TakenFrom),
        }
    }

    /// Whether those that are kept take less than `limit`. The others give way to them.
    fn may_keep_more(&self, limit: usize, now: Instant) -> bool {
        let kept = self.ports.values().flat_map(BTreeMap::values).filter(|guest| guest.activity.is_kept(now));
        self.taken < limit || kept.map(|guest| guest.descriptors).sum::<usize>() < limit.max(1)
    }

    fn remove(&mut self, (address, number): (SocketAddr, u64)) -> Option<Guest> {
        let guest = self.ports.get_mut(&address)?.remove(&number)?;
        self.ports.retain(|_, guests| !guests.is_empty());
        self.taken -= guest.descriptors;
        Some(guest)
    }
}

impl Guests {
    /// Waits until the connections of the process, with this one, are within their part. `None` refuses it.
    pub async fn admit(&self, env: &Env, address: SocketAddr, descriptors: usize, limit: Limit) -> Option<Pass> {
        let (most, deadline) = (limit.of_guests(), env.now() + ADMISSION_PATIENCE);
        let shortage = |what| format!("the limit of {} open files (ulimit -n) is near, so {what}", limit.0);
        loop {
            match self.register.update(|register| register.make_room(address, descriptors, most, env.now())) {
                Room::Free => return Some(self.enter(env, address, descriptors, limit)),
                Room::TakenFrom(Guest { abort, gone, .. }) => {
                    env.metrics().counter("connections_evicted", "Connections that made room for another").inc();
                    self.evictions.warn(env, shortage("idle connections are closed"));
                    abort.abort();
                    // At once, or the crowd's own port would take the place.
                    let has_room = self.register.read(|register| register.has_room(descriptors, most));
                    let pass = has_room.then(|| self.enter(env, address, descriptors, limit));
                    let _ = env.timeout(CLOSING_PATIENCE, gone).await;
                    if pass.is_some() {
                        return pass;
                    }
                }
                Room::NotBefore(then) if env.now() < deadline => {
                    let vacancy = self.register.wait_for(|register| register.has_room(descriptors, most).then_some(()));
                    let _ = env.timeout(then.min(deadline).saturating_duration_since(env.now()), vacancy).await;
                }
                Room::NotBefore(_) | Room::None => {
                    self.refusals.warn(env, shortage("new connections are refused"));
                    return None;
                }
            }
        }
    }

    fn enter(&self, env: &Env, address: SocketAddr, descriptors: usize, limit: Limit) -> Pass {
        let ((abort, registration), (_gone, gone)) = (AbortHandle::new_pair(), oneshot::channel());
        let (active_millis, kept_millis, is_busy) = Default::default();
        let activity = Arc::new(Activity { arrived: env.now(), active_millis, kept_millis, is_busy });
        let number = self.register.update(|register| {
            (register.arrivals, register.taken) = (register.arrivals + 1, register.taken + descriptors);
            let guest = Guest { descriptors, activity: activity.clone(), abort, gone };
            register.ports.entry(address).or_default().insert(register.arrivals, guest);
            register.arrivals
        });
        let visit = Visit { env: env.clone(), guests: self.clone(), limit, key: (address, number), activity };
        Pass { visit: Arc::new(visit), abort: Some(registration), _gone }
    }
}

impl Pass {
    /// Runs a connection to its end, or until it has to make room.
    pub async fn stay(mut self, connection: impl Future<Output = ()>) {
        let Some(abort) = self.abort.take() else { return };
        let mut connection = pin!(Abortable::new(CURRENT.scope(self.visit.clone(), connection), abort));
        let Visit { env, activity, key, .. } = &*self.visit;
        let watched = poll_fn(|context| {
            activity.active_millis.store(activity.millis_at(env.now()), Relaxed);
            connection.as_mut().poll(context)
        });
        if watched.await.is_err() {
            log::debug!("a connection to {} made room for another", key.0);
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.visit.guests.register.update(|register| register.remove(self.visit.key));
    }
}

impl Seat {
    /// That of the connection whose task this is. In any other task it does nothing.
    pub fn current() -> Self {
        Self(CURRENT.try_with(Arc::clone).ok())
    }

    /// Whether the process can take on another writer.
    pub fn has_room_for(&self, precedence: Precedence) -> Result<(), NoDescriptors> {
        let Some(Visit { env, guests, limit, .. }) = self.0.as_deref() else { return Ok(()) };
        if guests.register.read(|register| register.may_keep_more(limit.of_writers(precedence), env.now())) {
            return Ok(());
        }
        guests.refusals.warn(env, NoDescriptors(limit.0));
        Err(NoDescriptors(limit.0))
    }

    /// It does not give way for so long from now. [`Duration::MAX`] is for good, and zero ends that.
    pub fn keep_for(&self, time: Duration) {
        let Some(Visit { env, activity, .. }) = self.0.as_deref() else { return };
        let millis = u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        activity.kept_millis.store(activity.millis_at(env.now()).saturating_add(millis), Relaxed);
    }

    /// It does not give way while the server works for it.
    pub fn set_busy(&self, is_busy: bool) {
        self.0.iter().for_each(|visit| visit.activity.is_busy.store(is_busy, Relaxed));
    }

    /// Gives back what it was admitted with beyond these.
    pub fn needs_only(&self, descriptors: usize) {
        let Some(Visit { guests, key: (address, number), .. }) = self.0.as_deref() else { return };
        guests.register.update(|Register { ports, taken, .. }| {
            if let Some(guest) = ports.get_mut(address).and_then(|guests| guests.get_mut(number)) {
                let spare = guest.descriptors.saturating_sub(descriptors);
                (guest.descriptors, *taken) = (guest.descriptors - spare, *taken - spare);
            }
        });
    }
}

#[cfg(test)]
mod tests;
