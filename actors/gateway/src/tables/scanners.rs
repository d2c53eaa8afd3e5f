//! The scanners that clients hold by number. Each belongs to the user who opened it, and to others does not exist.
//!
//! Between calls they share a part of the memory budget. Beyond it, those that have been idle longest give up their
//! rows, and read them again from their snapshots.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use actix::{Actor, Addr, Context, Handler};
use howdah_runtime::Env;
use howdah_runtime::lease::{LeaseEvent, LeaseManager, Limits, Release, RenewFor};
use howdah_runtime::security::Caller;
use howdah_table_client::{PacedScanner, Row, Scan, Table};
use parking_lot::Mutex;

use super::{Config, ReadError, ReplyMemory};

/// A scanner that has been idle so long gives way when there are too many, and goes if its connection has closed.
const SHORT_IDLE: Duration = Duration::from_secs(60);
/// The scanners of a port may keep the budget divided by this.
const BUDGET_DIVISOR: usize = 16;

/// A scan that, once it has failed, fails again at each call: a client must not take silence for the end.
pub struct OpenScan {
    rows: Result<PacedScanner, ReadError>,
    /// Its part of `kept_by_all`.
    kept: usize,
    kept_by_all: Arc<AtomicUsize>,
}

impl OpenScan {
    /// The next row, or so many of its cells.
    pub async fn next(&mut self, most_cells: usize, memory: &mut ReplyMemory) -> Result<Option<Row>, ReadError> {
        let rows = self.rows.as_mut().map_err(|error| error.clone())?;
        let next = memory.row(rows.next(most_cells)).await.inspect_err(|error| self.rows = Err(error.clone()));
        self.recount();
        next
    }

    fn release_rows(&mut self) {
        self.rows.iter_mut().for_each(PacedScanner::release_rows);
        self.recount();
    }

    fn recount(&mut self) {
        let before = std::mem::replace(&mut self.kept, self.rows.as_ref().map_or(0, PacedScanner::memory));
        self.kept_by_all.fetch_add(self.kept.wrapping_sub(before), Relaxed);
    }
}

impl Drop for OpenScan {
    fn drop(&mut self) {
        self.kept_by_all.fetch_sub(self.kept, Relaxed);
    }
}

/// Who uses a scanner.
#[derive(Clone)]
pub struct Holder {
    /// Absent without authentication.
    user: Option<Arc<str>>,
    connection: u64,
}

impl Holder {
    pub fn new(caller: Option<&Caller>, connection: u64) -> Self {
        Self { user: caller.map(|caller| caller.user.clone()), connection }
    }
}

type Shared<T> = Arc<tokio::sync::Mutex<T>>;

struct Entry<T> {
    scanner: Shared<T>,
    last_used: Instant,
    /// Its owner, on the connection that used it last.
    holder: Holder,
    /// When its lease was last renewed, and for how long.
    lease: (Instant, Duration),
}

impl<T> Entry<T> {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.scanner) > 1
    }
}

/// Each entry has a lease. Messages about it are sent under the lock, so they arrive in the order of the changes.
struct Registry<T> {
    env: Env,
    entries: Mutex<BTreeMap<i32, Entry<T>>>,
    leases: Addr<LeaseManager<i32>>,
}

impl<T> Registry<T> {
    fn renew(&self, id: i32, limit: Duration) -> (Instant, Duration) {
        let now = self.env.now();
        self.leases.do_send(RenewFor(id, limit));
        (now, limit)
    }

    fn expire(&self, id: i32) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(&id) else { return };
        let (renewed, limit) = entry.lease;
        // A renewal that has crossed this event in the mailboxes has granted a new lease.
        if self.env.now() < renewed + limit {
            return;
        }
        if entry.is_in_use() {
            entry.lease = self.renew(id, limit);
        } else {
            entries.remove(&id);
        }
    }
}

/// Closes the scanners whose leases expire.
struct ScannerExpiry<T>(Weak<Registry<T>>);

impl<T: 'static> Actor for ScannerExpiry<T> {
    type Context = Context<Self>;
}

impl<T: 'static> Handler<LeaseEvent<i32>> for ScannerExpiry<T> {
    type Result = ();

    fn handle(&mut self, event: LeaseEvent<i32>, _: &mut Context<Self>) {
        if let (LeaseEvent::Expired(id), Some(registry)) = (event, self.0.upgrade()) {
            registry.expire(id);
        }
    }
}

pub struct Scanners<T> {
    registry: Arc<Registry<T>>,
    capacity: usize,
    timeout: Duration,
    kept: Arc<AtomicUsize>,
}

impl<T: AsMut<OpenScan>> Scanners<T> {
    pub async fn open(&self, table: &Table, scan: Scan, memory: &ReplyMemory) -> Result<OpenScan, ReadError> {
        // Those that cannot give up their rows get only half of the part.
        let room = (self.most_kept() / 2).saturating_sub(self.kept.load(Relaxed));
        let rows = Ok(memory.read(PacedScanner::open(table, scan, room)).await?);
        let mut scan = OpenScan { rows, kept: 0, kept_by_all: self.kept.clone() };
        scan.recount();
        self.trim();
        Ok(scan)
    }

    /// For the end of a call, while its own scanner is still in use.
    pub fn trim(&self) {
        let is_over = || self.kept.load(Relaxed) > self.most_kept();
        if !is_over() {
            return;
        }
        let entries = self.registry.entries.lock();
        let idle = entries.values().filter_map(|entry| Some((entry.last_used, entry.scanner.try_lock().ok()?)));
        let mut idle: Vec<_> = idle.filter_map(|(time, mut it)| (it.as_mut().kept > 0).then_some((time, it))).collect();
        idle.sort_by_key(|(last_used, _)| *last_used);
        idle.into_iter().take_while(|_| is_over()).for_each(|(_, mut scanner)| scanner.as_mut().release_rows());
    }

    fn most_kept(&self) -> usize {
        self.registry.env.memory_budget() / BUDGET_DIVISOR
    }
}

impl<T: Send + 'static> Scanners<T> {
    pub fn new(env: &Env, config: &Config) -> Self {
        let registry = Arc::new_cyclic(|registry| {
            let (expiry, limits) =
                (ScannerExpiry(registry.clone()), Limits { soft: None, hard: config.scanner_timeout });
            let leases = LeaseManager::start(env, limits, env.start_actor(|_| expiry).recipient());
            Registry { env: env.clone(), entries: Mutex::default(), leases }
        });
        Self { registry, capacity: config.max_scanners, timeout: config.scanner_timeout, kept: Arc::default() }
    }

    /// Numbers are random, so that one from before a restart does not name another client's scanner.
    pub fn add(&self, scanner: T, holder: &Holder) -> Result<i32, String> {
        let (mut entries, now) = (self.registry.entries.lock(), self.registry.env.now());
        if entries.len() >= self.capacity {
            let idle = entries.iter().filter(|(_, entry)| !entry.is_in_use() && now - entry.last_used >= SHORT_IDLE);
            let (&oldest, _) = idle.min_by_key(|(_, entry)| entry.last_used).ok_or_else(|| {
                format!("{} scanners are open, which is the limit ({})", self.capacity, Config::MAX_SCANNERS)
            })?;
            entries.remove(&oldest);
            self.registry.leases.do_send(Release(oldest));
        }
        let id = loop {
            let id = (self.registry.env.random() >> 33) as i32;
            if id != 0 && !entries.contains_key(&id) {
                break id;
            }
        };
        let (scanner, lease) = (Arc::new(scanner.into()), self.registry.renew(id, self.timeout));
        entries.insert(id, Entry { scanner, last_used: now, holder: holder.clone(), lease });
        Ok(id)
    }

    pub fn get(&self, id: i32, holder: &Holder) -> Result<Shared<T>, String> {
        let mut entries = self.registry.entries.lock();
        let entry = entries.get_mut(&id).filter(|it| it.holder.user == holder.user).ok_or_else(|| self.unknown())?;
        entry.lease = self.registry.renew(id, self.timeout);
        (entry.last_used, entry.holder.connection) = (self.registry.env.now(), holder.connection);
        Ok(entry.scanner.clone())
    }

    pub fn remove(&self, id: i32, holder: &Holder) -> Result<(), String> {
        let mut entries = self.registry.entries.lock();
        entries.get(&id).filter(|it| it.holder.user == holder.user).ok_or_else(|| self.unknown())?;
        entries.remove(&id);
        self.registry.leases.do_send(Release(id));
        Ok(())
    }

    /// Leaves the scanners of a closed connection just the time to be taken up on another.
    pub fn abandon(&self, connection: u64) {
        for (&id, entry) in
            self.registry.entries.lock().iter_mut().filter(|(_, entry)| entry.holder.connection == connection)
        {
            entry.lease = self.registry.renew(id, self.timeout.min(SHORT_IDLE));
        }
    }

    fn unknown(&self) -> String {
        let cause = "it was closed, left idle for too long, or opened before the gateway started";
        format!("scanner ID is invalid: {cause} ({} is {:?})", Config::SCANNER_TIMEOUT, self.timeout)
    }
}

#[cfg(test)]
mod tests {
    use howdah_runtime::Settings;
    use howdah_runtime::sim::Sim;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn on(connection: u64) -> Holder {
        Holder::new(None, connection)
    }

    fn with_scanners(test: impl AsyncFnOnce(Env, Scanners<char>) + 'static) {
        Sim::run(1, async |sim| {
            let env = sim.env().clone();
            let config = Config::from_settings(&Settings::default().with(Config::MAX_SCANNERS, 2), Vec::new()).unwrap();
            test(env.clone(), Scanners::new(&env, &config)).await;
        });
    }

    #[test]
    fn a_scanner_lives_for_an_hour_after_each_use_and_through_any_call() {
        with_scanners(async |env, scanners| {
            let id = scanners.add('a', &on(1)).unwrap();
            env.sleep(59 * MINUTE).await;
            let in_use = scanners.get(id, &on(1)).unwrap();
            env.sleep(200 * MINUTE).await;
            drop(in_use);
            assert_eq!(*scanners.get(id, &on(1)).unwrap().lock().await, 'a');
            env.sleep(61 * MINUTE).await;
            assert!(scanners.get(id, &on(1)).unwrap_err().starts_with("scanner ID is invalid"));
        });
    }

    #[test]
    fn a_closed_connection_leaves_a_minute_to_take_its_scanners_over() {
        with_scanners(async |env, scanners| {
            let [left, taken] = ['a', 'b'].map(|name| scanners.add(name, &on(1)).unwrap());
            scanners.abandon(1);
            env.sleep(MINUTE / 2).await;
            scanners.get(taken, &on(2)).unwrap();
            env.sleep(10 * MINUTE).await;
            assert_eq!([left, taken].map(|id| scanners.get(id, &on(2)).is_ok()), [false, true]);
        });
    }

    #[test]
    fn only_its_owner_reads_closes_or_keeps_a_scanner() {
        with_scanners(async |env, scanners| {
            let holder = |user: &str, connection| Holder { user: Some(user.into()), connection };
            let [closed, left] = ['a', 'b'].map(|name| scanners.add(name, &holder("ada", 1)).unwrap());
            assert_eq!(scanners.get(closed, &holder("bob", 1)).unwrap_err(), scanners.unknown());
            assert_eq!(scanners.remove(closed, &holder("bob", 1)), Err(scanners.unknown()));
            assert_eq!(*scanners.get(closed, &holder("ada", 2)).unwrap().lock().await, 'a');
            assert_eq!(scanners.remove(closed, &holder("ada", 3)), Ok(()));
            env.sleep(59 * MINUTE).await;
            assert!(scanners.get(left, &holder("bob", 1)).is_err());
            env.sleep(2 * MINUTE).await;
            assert!(scanners.get(left, &holder("ada", 1)).is_err());
        });
    }

    #[test]
    fn an_expiry_that_crosses_a_renewal_closes_nothing() {
        with_scanners(async |env, scanners| {
            let id = scanners.add('a', &on(1)).unwrap();
            scanners.registry.expire(id);
            assert_eq!(*scanners.get(id, &on(1)).unwrap().lock().await, 'a');
            env.sleep(61 * MINUTE).await;
            assert!(scanners.get(id, &on(1)).unwrap_err().starts_with("scanner ID is invalid"));
        });
    }

    #[test]
    fn at_the_limit_only_an_idle_scanner_gives_way() {
        with_scanners(async |env, scanners| {
            let [busy, idle] = ['a', 'b'].map(|name| scanners.add(name, &on(1)).unwrap());
            assert!(scanners.add('c', &on(1)).unwrap_err().contains(Config::MAX_SCANNERS));
            env.sleep(2 * MINUTE).await;
            scanners.get(busy, &on(1)).unwrap();
            let new = scanners.add('c', &on(1)).unwrap();
            assert_eq!([busy, idle, new].map(|id| scanners.get(id, &on(1)).is_ok()), [true, false, true]);
        });
    }
}
