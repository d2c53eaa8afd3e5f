//! Who holds how much of each pool, and who waits. No I/O.
//!
//! A pool grants whatever fits. Beyond that, one claim at a time may *overdraw* it, in the order in which they asked.
//! That one never waits for the pool again, so claims that each hold a part and want more cannot block each other, and
//! a request that is larger than the pool is served alone.

use std::collections::{BTreeMap, VecDeque};

use tokio::sync::oneshot;

use super::Layer;

/// Claims up to this size have a pool of their own, so that they do not wait behind the large ones.
const SMALL_BYTES: usize = 1 << 20;
/// The budget is divided by these: for the small and the large claims of each [`Layer`] in turn, and for spare ones.
const DIVISORS: [usize; 7] = [4, 8, 16, 8, 32, 16, 8];
/// The invariants take a pass over all reservations, so with more than these a debug build would be quadratic.
const MAX_CHECKED_RESERVATIONS: usize = 256;

/// Names a claim for as long as it lives. No decision depends on their order.
pub type Id = usize;

pub struct Pools {
    pools: [Pool; DIVISORS.len()],
    reservations: BTreeMap<Id, Reservation>,
}

#[derive(Default)]
struct Pool {
    limit: usize,
    /// Without the bytes of the claim that overdraws it, which leave the pool to the others.
    used: usize,
    is_overdrawn: bool,
    queue: VecDeque<Waiter>,
}

#[derive(Clone, Copy)]
struct Reservation {
    pool: usize,
    bytes: usize,
    overdraws: bool,
}

struct Waiter {
    id: Id,
    bytes: usize,
    granted: oneshot::Sender<()>,
}

fn pool_for(layer: Layer, bytes: usize) -> usize {
    2 * layer as usize + usize::from(layer != Layer::Spare && bytes > SMALL_BYTES)
}

impl Pools {
    pub fn new(budget: usize) -> Self {
        Self { pools: DIVISORS.map(|by| Pool { limit: budget / by, ..Pool::default() }), reservations: BTreeMap::new() }
    }

    /// Raises a claim to `bytes`, if it need not wait for that.
    pub fn try_raise(&mut self, id: Id, layer: Layer, bytes: usize) -> bool {
        let (pool, before) = (pool_for(layer, bytes), self.reservations.get(&id).copied());
        let overdraws = before.is_some_and(|it| it.overdraws && it.pool == pool);
        if !overdraws && !self.fits(id, pool, bytes) {
            return false;
        }
        self.record(id, Some(Reservation { pool, bytes, overdraws }));
        if before.is_some_and(|it| it.pool != pool) {
            self.serve(layer);
        }
        true
    }

    /// Tells when the claim has been raised to `bytes`.
    pub fn enqueue(&mut self, id: Id, layer: Layer, bytes: usize) -> oneshot::Receiver<()> {
        let (granted, grant) = oneshot::channel();
        self.pools[pool_for(layer, bytes)].queue.push_back(Waiter { id, bytes, granted });
        self.serve(layer);
        grant
    }

    /// Sets a claim to memory that is in use already, room or not.
    pub fn set(&mut self, id: Id, layer: Layer, bytes: usize) {
        let pool = pool_for(layer, bytes);
        let overdrew = self.reservations.get(&id).is_some_and(|it| it.overdraws && it.pool == pool);
        let overdraws = overdrew && !self.fits(id, pool, bytes);
        self.record(id, (bytes > 0).then_some(Reservation { pool, bytes, overdraws }));
        self.serve(layer);
    }

    /// Whether the claim holds memory of a pool that has too little.
    pub fn blocks_others(&self, id: Id) -> bool {
        self.reservations
            .get(&id)
            .map(|reservation| &self.pools[reservation.pool])
            .is_some_and(|pool| pool.used > pool.limit || pool.queue.iter().any(|waiter| !waiter.granted.is_closed()))
    }

    fn fits(&self, id: Id, pool: usize, bytes: usize) -> bool {
        self.pools[pool].used - self.counted(id, pool) + bytes <= self.pools[pool].limit
    }

    fn counted(&self, id: Id, pool: usize) -> usize {
        self.reservations.get(&id).filter(|it| it.pool == pool && !it.overdraws).map_or(0, |it| it.bytes)
    }

    fn record(&mut self, id: Id, reservation: Option<Reservation>) {
        let before = match reservation {
            Some(reservation) => self.reservations.insert(id, reservation),
            None => self.reservations.remove(&id),
        };
        match before {
            Some(Reservation { pool, overdraws: true, .. }) => self.pools[pool].is_overdrawn = false,
            Some(Reservation { pool, bytes, .. }) => self.pools[pool].used -= bytes,
            None => {}
        }
        match reservation {
            Some(Reservation { pool, overdraws: true, .. }) => self.pools[pool].is_overdrawn = true,
            Some(Reservation { pool, bytes, .. }) => self.pools[pool].used += bytes,
            None => {}
        }
        if cfg!(debug_assertions) && self.reservations.len() <= MAX_CHECKED_RESERVATIONS {
            self.check_invariants();
        }
    }

    fn check_invariants(&self) {
        let mut expected = [(0, 0); DIVISORS.len()];
        for reservation in self.reservations.values() {
            let (used, overdrafts) = &mut expected[reservation.pool];
            if reservation.overdraws { *overdrafts += 1 } else { *used += reservation.bytes }
        }
        for (pool, (used, overdrafts)) in self.pools.iter().zip(expected) {
            assert_eq!(pool.used, used, "a pool's use is the sum of its reservations");
            assert_eq!(usize::from(pool.is_overdrawn), overdrafts, "an overdrawn pool has one overdraft, others none");
        }
    }

    /// The large pool goes first, since a claim that moves there leaves room in the other.
    fn serve(&mut self, layer: Layer) {
        for pool in [pool_for(layer, usize::MAX), pool_for(layer, 0)] {
            let queue = std::mem::take(&mut self.pools[pool].queue);
            // What was counted without asking has to go before the next overdraft. What waiters hold cannot.
            let of_waiters: usize = queue.iter().map(|waiter| self.counted(waiter.id, pool)).sum();
            let may_be_overdrawn = self.pools[pool].used <= self.pools[pool].limit + of_waiters;
            for waiter in queue.into_iter().filter(|waiter| !waiter.granted.is_closed()) {
                let overdraws = !self.fits(waiter.id, pool, waiter.bytes);
                if overdraws && (self.pools[pool].is_overdrawn || !may_be_overdrawn) {
                    self.pools[pool].queue.push_back(waiter);
                } else if waiter.granted.send(()).is_ok() {
                    self.record(waiter.id, Some(Reservation { pool, bytes: waiter.bytes, overdraws }));
                }
            }
        }
    }
}
