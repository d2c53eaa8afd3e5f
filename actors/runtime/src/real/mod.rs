//! The real world: worker threads that run actix-rt, and the operating system's sockets and files.
//!
//! Each worker is an actix `System` of its own, and takes tasks from other threads through that system's `Arbiter`.
//! Further arbiters of one system would drop their tasks outside their runtime, where an actor that handles a last
//! message could set no timer. The caller's thread joins no system, so it may belong to any executor.

#![expect(clippy::disallowed_methods, reason = "this is what Env stands for")]

mod disk;
#[cfg(all(test, target_os = "linux"))]
mod disk_tests;
mod lock;
mod memory;
mod net;

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::JoinHandle;
use std::time::SystemTime;

pub use lock::share_lock;

use actix_rt::System;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::env::connection_limiter::ConnectionLimiter;
use crate::env::{MakeTask, World};
use crate::{Disk, Env, Listener, Stream};

/// Per worker. More threads than this waiting for disks gain nothing.
const MAX_BLOCKING_THREADS: usize = 64;

static WORLDS: AtomicU64 = AtomicU64::new(0);
static LIMITER: LazyLock<ConnectionLimiter> = LazyLock::new(ConnectionLimiter::default);

thread_local! {
    /// The world and the worker that this thread is.
    static WORKER: Cell<Option<(u64, usize)>> = const { Cell::new(None) };
}

struct RealWorld {
    id: u64,
    workers: Vec<Worker>,
    random: Mutex<fastrand::Rng>,
    disk: Arc<dyn Disk>,
}

struct Worker {
    /// Its arbiter's queue has no bound, because whoever spawns bounds its own tasks.
    system: System,
    runtime: tokio::runtime::Handle,
}

struct StopOnDrop(System);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// Owns the threads of a real [`Env`]. Dropping it kills every role and waits for the threads to end.
pub struct Threads {
    root: Env,
    world_id: u64,
    running: Vec<(StopOnDrop, JoinHandle<()>)>,
}

impl Env {
    /// The real world, on one worker a core but no more than `max_workers`.
    pub fn real(max_workers: usize) -> io::Result<(Env, Threads)> {
        let id = WORLDS.fetch_add(1, Ordering::Relaxed);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let spawn = |index| {
            // Built on its own thread: a runtime may not be dropped inside the caller's, should spawning fail.
            let (built, worker) = std::sync::mpsc::channel();
            let thread = std::thread::Builder::new().name(format!("howdah-{index}")).spawn(move || {
                WORKER.set(Some((id, index)));
                run_worker(&built);
            })?;
            Ok((worker, thread))
        };
        // All are spawned before any is awaited, so they build side by side. All are awaited before an error counts,
        // since only a worker that is known can be stopped.
        let spawned: Vec<io::Result<_>> = (0..max_workers.clamp(1, cores)).map(spawn).collect();
        let built = Vec::from_iter(spawned.into_iter().map(|spawned| {
            let (worker, thread) = spawned?;
            let worker = worker.recv().map_err(io::Error::other)??;
            Ok(((StopOnDrop(worker.system.clone()), thread), worker))
        }));
        let (running, workers) = built.into_iter().collect::<io::Result<_>>()?;
        // fastrand's own seed is the clock and the thread; the hasher's comes from the operating system.
        let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), id);
        let random = Mutex::new(fastrand::Rng::with_seed(seed));
        let root = Env::root(Arc::new(RealWorld { id, workers, random, disk: Arc::new(disk::RealDisk) }));
        Ok((root.clone(), Threads { root, world_id: id, running }))
    }
}

fn run_worker(built: &std::sync::mpsc::Sender<io::Result<Worker>>) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime =
        match builder.enable_all().thread_name("howdah-disk").max_blocking_threads(MAX_BLOCKING_THREADS).build() {
            Ok(runtime) => runtime,
            Err(error) => return drop(built.send(Err(error))),
        };
    let handle = runtime.handle().clone();
    // Held until the tasks that are left have been dropped.
    let _entered = handle.enter();
    let runner = System::with_tokio_rt(|| runtime);
    let _ = built.send(Ok(Worker { system: System::current(), runtime: handle.clone() }));
    // It fails only with an exit code, and `StopOnDrop` gives none.
    let _ = runner.run();
}

impl Drop for Threads {
    fn drop(&mut self) {
        drop(self.root.kill());
        let threads: Vec<_> = self.running.drain(..).map(|(_stop, thread)| thread).collect();
        // A worker cannot wait for itself.
        if WORKER.get().is_none_or(|(world, _)| world != self.world_id) {
            threads.into_iter().for_each(|thread| drop(thread.join()));
        }
    }
}

impl World for RealWorld {
    fn workers(&self) -> usize {
        self.workers.len()
    }

    fn memory_limit(&self) -> Option<u64> {
        memory::limit()
    }

    fn current_worker(&self) -> Option<usize> {
        WORKER.get().filter(|(world, _)| *world == self.id).map(|(_, worker)| worker)
    }

    fn run_on(&self, worker: usize, task: MakeTask) {
        if self.current_worker() == Some(worker) {
            actix_rt::spawn(task());
        } else {
            // A task cannot change threads, so it is made there. A stopped worker drops it, which its handle reports.
            self.workers[worker].system.arbiter().spawn(async move { drop(actix_rt::spawn(task())) });
        }
    }

    fn run_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.workers[self.current_worker().unwrap_or(0)].runtime.spawn_blocking(job);
    }

    fn wall_millis(&self) -> u64 {
        SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
    }

    fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }

    fn fill_secret(&self, bytes: &mut [u8]) {
        ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), bytes).expect("the system has random numbers");
    }

    fn listen(&self, address: SocketAddr) -> io::Result<Listener> {
        net::listen(address)
    }

    fn connection_limiter(&self) -> (ConnectionLimiter, usize) {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        (LIMITER.clone(), limit.map_or(usize::MAX, |limit| limit as usize))
    }

    fn connect(&self, address: String) -> BoxFuture<'static, io::Result<Stream>> {
        Box::pin(net::connect(address))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    fn run(&self, program: &str, argument: &str) -> io::Result<Vec<u8>> {
        let done = std::process::Command::new(program).arg(argument).output()?;
        let complaint = || format!("{}: {}", done.status, String::from_utf8_lossy(done.stderr.trim_ascii()));
        if done.status.success() { Ok(done.stdout) } else { Err(io::Error::other(complaint())) }
    }

    fn groups_of(&self, user: &str) -> Vec<String> {
        let groups = uzers::get_user_by_name(user).and_then(|account| account.groups()).into_iter().flatten();
        groups.map(|group| group.name().to_string_lossy().into_owned()).collect()
    }
}

/// The name that Hadoop's clients give this process: `HADOOP_USER_NAME`, or else the operating system's user.
pub fn process_user() -> String {
    let uid = rustix::process::geteuid().as_raw();
    std::env::var("HADOOP_USER_NAME")
        .ok()
        .or_else(|| Some(uzers::get_user_by_uid(uid)?.name().to_string_lossy().into_owned()))
        .unwrap_or_else(|| uid.to_string())
}
