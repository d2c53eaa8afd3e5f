//! The simulated world: every role on one thread, on paused time, with every choice drawn from one seed.
//!
//! Time moves only while all tasks wait. Each delivery on a sound link and each blocking job takes 0 or 1 ms.

#![expect(clippy::disallowed_methods, reason = "this is what Env stands for")]

mod disk;
mod link;
mod net;
mod pipe;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::env::connection_limiter::ConnectionLimiter;
use crate::env::{MakeTask, World};
use crate::{Disk, Env, Listener, Stream};
use disk::SimDisk;
pub use link::{Cut, Link};
use net::{Host, SimNet};

/// The wall clock when a simulation begins: 1 January 2026.
const START_MILLIS: u64 = 1_767_225_600_000;
/// A simulation that is still waiting after this much of its own time is stuck.
const TIME_LIMIT: Duration = Duration::from_secs(48 * 3600);

/// The controls of a running simulation, and of one of its machines.
#[derive(Clone)]
pub struct Sim {
    world: Arc<SimWorld>,
    env: Env,
}

struct SimWorld {
    chance: Arc<Chance>,
    net: Arc<SimNet>,
    host: Host,
    limiter: ConnectionLimiter,
    disk: Arc<SimDisk>,
    clock_error_millis: AtomicI64,
}

impl SimWorld {
    fn new(chance: Arc<Chance>, net: Arc<SimNet>, host: Host) -> Arc<Self> {
        let (disk, limiter) = (SimDisk::new(chance.clone()), ConnectionLimiter::default());
        Arc::new(Self { chance, net, host, limiter, disk, clock_error_millis: AtomicI64::new(0) })
    }
}

/// The seeded generator, and the record of what it led to.
struct Chance {
    began: Instant,
    random: Mutex<fastrand::Rng>,
    trace: Mutex<Option<Vec<String>>>,
}

impl Chance {
    fn delay(&self) -> Duration {
        Duration::from_millis(self.random.lock().u64(0..=1))
    }

    fn record(&self, event: std::fmt::Arguments<'_>) {
        if let Some(trace) = &mut *self.trace.lock() {
            trace.push(format!("{} {event}", self.began.elapsed().as_millis()));
        }
    }
}

/// Stands for `bytes` in the trace.
fn digest(bytes: &[u8]) -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(), bytes)
}

impl Sim {
    /// Runs `story` to its end, and then kills every role.
    pub fn run<T>(seed: u64, story: impl AsyncFnOnce(Sim) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        actix_rt::Runtime::from(runtime.expect("a runtime without I/O builds")).block_on(async {
            let random = Mutex::new(fastrand::Rng::with_seed(seed));
            let chance = Arc::new(Chance { began: Instant::now(), random, trace: Mutex::default() });
            let world = SimWorld::new(chance.clone(), SimNet::new(chance), Host(0));
            let root = Root { env: Env::root(world.clone()), seed };
            let outcome = root.env.timeout(TIME_LIMIT, story(Sim { world, env: root.env.clone() })).await;
            root.env.kill().await;
            outcome.expect("the simulation is stuck")
        })
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    /// Another machine, with an address, a disk and a clock of its own. Numbers begin at 1.
    pub fn machine(&self, number: u8) -> Self {
        let world = SimWorld::new(self.world.chance.clone(), self.world.net.clone(), Host(number));
        Self { env: self.env.in_world(world.clone()), world }
    }

    pub fn ip(&self) -> IpAddr {
        self.world.host.ip()
    }

    pub fn link_to(&self, other: &Self) -> Arc<Link> {
        self.world.net.link(self.world.host, other.world.host)
    }

    /// Sets the machine's wall clock so far ahead of the true time.
    pub fn set_clock_error(&self, millis: i64) {
        self.world.clock_error_millis.store(millis, Ordering::Relaxed);
    }

    /// Simulated time since the start.
    pub fn elapsed(&self) -> Duration {
        self.world.chance.began.elapsed()
    }

    /// Of what was not synced below `dir`, keeps a random first part and tears the write that follows.
    /// Kill the roles that use it first.
    pub fn power_loss(&self, dir: impl AsRef<Path>) {
        self.world.disk.power_loss(dir.as_ref());
    }

    /// While a directory is full, every write to a file below it fails.
    pub fn set_full(&self, dir: Option<&Path>) {
        self.world.disk.set_full(dir);
    }

    /// Limits the bytes of all the files on this machine's disk.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.world.disk.set_capacity(bytes);
    }

    /// After this many more changes and syncs, every one fails. So a power loss can fall inside a blocking job.
    pub fn stop_disk_after(&self, steps: Option<u64>) {
        self.world.disk.stop_after(steps);
    }

    /// Each read, change and sync fails with this chance. As on Linux, what a failed sync was to write can still be
    /// read, and no later sync writes it.
    pub fn set_disk_error_chance(&self, chance: f64) {
        self.world.disk.set_error_chance(chance);
    }

    pub fn begin_trace(&self) {
        *self.world.chance.trace.lock() = Some(Vec::new());
    }

    /// Every network and disk event since [`Sim::begin_trace`], with its time and a digest of its bytes.
    pub fn trace(&self) -> Vec<String> {
        self.world.chance.trace.lock().clone().expect("a trace was begun")
    }
}

/// Closes the root scope even when the story panics, so that nothing spawns while the tasks are dropped.
struct Root {
    env: Env,
    seed: u64,
}

impl Drop for Root {
    fn drop(&mut self) {
        drop(self.env.kill());
        if std::thread::panicking() {
            eprintln!("simulation seed: {}; failure of a role: {:?}", self.seed, self.env.failure());
        }
    }
}

impl World for SimWorld {
    fn workers(&self) -> usize {
        1
    }

    fn memory_limit(&self) -> Option<u64> {
        None
    }

    fn current_worker(&self) -> Option<usize> {
        Some(0)
    }

    fn run_on(&self, _worker: usize, task: MakeTask) {
        actix_rt::spawn(task());
    }

    fn run_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let delay = self.chance.delay();
        actix_rt::spawn(async move {
            tokio::time::sleep(delay).await;
            job();
        });
    }

    fn wall_millis(&self) -> u64 {
        let true_time = START_MILLIS + self.chance.began.elapsed().as_millis() as u64;
        true_time.saturating_add_signed(self.clock_error_millis.load(Ordering::Relaxed))
    }

    fn random(&self) -> u64 {
        self.chance.random.lock().u64(..)
    }

    fn fill_secret(&self, bytes: &mut [u8]) {
        self.chance.random.lock().fill(bytes);
    }

    fn listen(&self, address: SocketAddr) -> io::Result<Listener> {
        self.net.listen(self.host, address)
    }

    fn connection_limiter(&self) -> (ConnectionLimiter, usize) {
        (self.limiter.clone(), usize::MAX)
    }

    fn connect(&self, address: String) -> BoxFuture<'static, io::Result<Stream>> {
        Box::pin(self.net.clone().connect(self.host, address))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    /// A simulated program is a file that holds its output.
    fn run(&self, program: &str, _argument: &str) -> io::Result<Vec<u8>> {
        self.disk().read(program.as_ref())
    }

    fn groups_of(&self, _user: &str) -> Vec<String> {
        Vec::new()
    }
}
