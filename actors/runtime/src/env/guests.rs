//! The connections that a process has accepted. They share a part of its file descriptors, so that no crowd takes those
//! that its logs and its own calls need.
//!
//! When that part is used up, a newcomer takes the place of a connection to the fullest port. If that is its own port,
//! it waits until one has fallen silent.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::{AbortHandle, AbortRegistration, Abortable};
use tokio::sync::oneshot;

use crate::{Env, Watched};

/// A connection may be silent for as long as it has been at work, within these. The second is above a heartbeat's period.
const LEAST_SILENCE: Duration = Duration::from_millis(250);
const MOST_SILENCE: Duration = Duration::from_secs(4);
/// A paused role does not close what it is told to.
const CLOSING_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub(crate) struct Guests(Watched<Register>);

#[derive(Default)]
struct Register {
    ports: BTreeMap<SocketAddr, Port>,
    arrivals: u64,
}

struct Port {
    descriptors_each: usize,
    guests: BTreeMap<u64, Guest>,
}

struct Guest {
    activity: Arc<Activity>,
    abort: AbortHandle,
    /// Ends when the connection has.
    gone: oneshot::Receiver<()>,
}

struct Activity {
    arrived: Instant,
    /// From its arrival to when its task last ran.
    active_millis: AtomicU64,
}

/// A connection's place.
pub(crate) struct Pass {
    guests: Guests,
    key: (SocketAddr, u64),
    activity: Arc<Activity>,
    abort: Option<AbortRegistration>,
    _gone: oneshot::Sender<()>,
}

enum Room {
    Free,
    TakenFrom(Guest),
    NotBefore(Instant),
}

impl Activity {
    fn silent_from(&self) -> Instant {
        let active = Duration::from_millis(self.active_millis.load(Relaxed));
        self.arrived + active + active.clamp(LEAST_SILENCE, MOST_SILENCE)
    }
}

impl Port {
    fn descriptors(&self) -> usize {
        self.descriptors_each * self.guests.len()
    }
}

impl Register {
    fn has_room(&self, descriptors: usize, limit: usize) -> bool {
        let taken: usize = self.ports.values().map(Port::descriptors).sum();
        taken == 0 || taken + descriptors <= limit
    }

    fn make_room(&mut self, address: SocketAddr, descriptors: usize, limit: usize, now: Instant) -> Room {
        let (has_room, own) =
            (self.has_room(descriptors, limit), self.ports.get(&address).map_or(0, Port::descriptors));
        let Some(fullest) = self.ports.values_mut().max_by_key(|port| port.descriptors()).filter(|_| !has_room) else {
            return Room::Free;
        };
        let is_crowded = fullest.descriptors() > 2 * (own + descriptors);
        match fullest.guests.iter().map(|(number, guest)| (guest.activity.silent_from(), *number)).min() {
            Some((silent_from, _)) if now < silent_from && !is_crowded => Room::NotBefore(silent_from),
            quietest => quietest.and_then(|(_, it)| fullest.guests.remove(&it)).map_or(Room::Free, Room::TakenFrom),
        }
    }
}

impl Guests {
    /// Waits until the connections of the process, with this one, take no more than `limit` descriptors.
    pub async fn admit(&self, env: &Env, address: SocketAddr, descriptors: usize, limit: usize) -> Pass {
        loop {
            match self.0.update(|register| register.make_room(address, descriptors, limit, env.now())) {
                Room::Free => return self.enter(address, descriptors, env.now()),
                Room::TakenFrom(Guest { abort, gone, .. }) => {
                    env.metrics().counter("connections_evicted", "Connections that made room for another").inc();
                    abort.abort();
                    // At once, or the crowd's own port would take the place.
                    let has_room = self.0.read(|register| register.has_room(descriptors, limit));
                    let pass = has_room.then(|| self.enter(address, descriptors, env.now()));
                    let _ = env.timeout(CLOSING_PATIENCE, gone).await;
                    if let Some(pass) = pass {
                        return pass;
                    }
                }
                Room::NotBefore(then) => {
                    let vacancy = self.0.wait_for(|register| register.has_room(descriptors, limit).then_some(()));
                    let _ = env.timeout(then.saturating_duration_since(env.now()), vacancy).await;
                }
            }
        }
    }

    fn enter(&self, address: SocketAddr, descriptors_each: usize, arrived: Instant) -> Pass {
        let ((abort, registration), (_gone, gone)) = (AbortHandle::new_pair(), oneshot::channel());
        let activity = Arc::new(Activity { arrived, active_millis: AtomicU64::new(0) });
        let number = self.0.update(|register| {
            register.arrivals += 1;
            let port = register.ports.entry(address).or_insert(Port { descriptors_each, guests: BTreeMap::new() });
            port.guests.insert(register.arrivals, Guest { activity: activity.clone(), abort, gone });
            register.arrivals
        });
        Pass { guests: self.clone(), key: (address, number), activity, abort: Some(registration), _gone }
    }
}

impl Pass {
    /// Runs a connection to its end, or until it has to make room.
    pub async fn stay(mut self, env: &Env, connection: impl Future<Output = ()>) {
        let Some(abort) = self.abort.take() else { return };
        let mut connection = pin!(Abortable::new(connection, abort));
        let watched = poll_fn(|context| {
            let active = env.now().saturating_duration_since(self.activity.arrived);
            self.activity.active_millis.store(active.as_millis() as u64, Relaxed);
            connection.as_mut().poll(context)
        });
        if watched.await.is_err() {
            log::debug!("a connection to {} made room for another", self.key.0);
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let (address, number) = self.key;
        self.guests.0.update(|Register { ports, .. }| {
            ports.get_mut(&address).map(|port| port.guests.remove(&number));
            ports.retain(|_, port| !port.guests.is_empty());
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Task;
    use crate::sim::Sim;

    const LIMIT: usize = 8;

    /// Its task runs once a `period`.
    async fn connect(guests: &Guests, env: &Env, port: u16, period: Duration) -> Task<()> {
        let (pass, own) = (guests.admit(env, ([127, 0, 0, 1], port).into(), 1, LIMIT).await, env.clone());
        env.spawn(async move {
            let beating = async {
                loop {
                    own.sleep(period).await;
                }
            };
            pass.stay(&own, beating).await;
        })
    }

    #[test]
    fn a_crowd_of_silent_connections_takes_turns_and_displaces_none_that_beats() {
        Sim::run(1, async |sim| {
            let (guests, env) = (Guests::default(), sim.env());
            let heartbeats = connect(&guests, env, 1, Duration::from_secs(3)).await;
            env.sleep(Duration::from_secs(7)).await;
            for _ in 0..100 * (LIMIT - 1) {
                connect(&guests, env, 1, Duration::from_secs(3600)).await;
            }
            assert_eq!(sim.elapsed().as_secs(), 7 + 24);
            assert!(env.timeout(LEAST_SILENCE, heartbeats).await.is_err());
        });
    }

    #[test]
    fn a_busy_port_keeps_its_own_newcomers_waiting_and_no_other_ports() {
        Sim::run(1, async |sim| {
            let (guests, env, period) = (Guests::default(), sim.env(), Duration::from_millis(100));
            let mut busy = Vec::new();
            for _ in 0..LIMIT {
                busy.push(connect(&guests, env, 1, period).await);
            }
            assert!(env.timeout(Duration::from_secs(60), connect(&guests, env, 1, period)).await.is_err());
            connect(&guests, env, 2, period).await;
            busy.iter().for_each(Task::abort);
            connect(&guests, env, 1, period).await;
            assert_eq!(sim.elapsed().as_secs(), 60);
            assert_eq!(env.metrics().counter("connections_evicted", "").get(), 1);
        });
    }
}
