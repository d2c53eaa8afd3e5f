//! The one seam between a role and the world: network, disk, clocks, randomness, and the scope of its tasks.
//!
//! The real world is a set of worker threads, each with an actix-rt event loop. A role's actors share one *home* worker,
//! so messages between them wake no thread. The simulated world has one worker and paused time.

pub mod connection_limiter;
pub mod disk;
pub mod net;
pub mod scope;
pub mod short_circuit;
pub mod silence;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use actix::{Actor, Addr, Context};
use futures::FutureExt;
use futures::future::{BoxFuture, Either, LocalBoxFuture};
use tokio::sync::oneshot;

use crate::Metrics;
use crate::budget::{self, Budget};
use crate::faults::{Faults, RoleFaults};
use crate::security::{Guard, Login};
use connection_limiter::ConnectionLimiter;
use disk::Disk;
use net::{Listener, Stream};
use scope::{Scope, Stopped, Task};
use short_circuit::LocalDataNodes;
use silence::Probes;

/// Above what the connections of a busy role keep in flight, so that `send` seldom has to wait for room.
const MAILBOX_CAPACITY: usize = 8192;

pub(crate) type MakeTask<T = ()> = Box<dyn FnOnce() -> LocalBoxFuture<'static, T> + Send>;

/// What differs between the real world and the simulated one.
pub(crate) trait World: Send + Sync {
    fn workers(&self) -> usize;
    fn memory_limit(&self) -> Option<u64>;
    /// The worker that runs the caller, if one of this world's does.
    fn current_worker(&self) -> Option<usize>;
    fn run_on(&self, worker: usize, task: MakeTask);
    fn run_blocking(&self, job: Box<dyn FnOnce() + Send>);
    fn wall_millis(&self) -> u64;
    fn random(&self) -> u64;
    fn fill_secret(&self, bytes: &mut [u8]);
    fn listen(&self, address: SocketAddr) -> io::Result<Listener>;
    /// That of the whole process, and the file descriptors that the process may have.
    fn connection_limiter(&self) -> (ConnectionLimiter, usize);
    /// Must be polled on a worker.
    fn connect(&self, address: String) -> BoxFuture<'static, io::Result<Stream>>;
    fn disk(&self) -> Arc<dyn Disk>;
    /// May block.
    fn groups_of(&self, user: &str) -> Vec<String>;
    /// May block.
    fn run(&self, program: &str, argument: &str) -> io::Result<Vec<u8>>;
}

/// A role's handle on the world. Cheap to clone, and usable from any thread or executor.
#[derive(Clone)]
pub struct Env(Arc<Role>);

struct Role {
    world: Arc<dyn World>,
    scope: Arc<Scope>,
    home: usize,
    /// Deals out workers to roles and to spread tasks.
    round_robin: AtomicUsize,
    metrics: Metrics,
    budget: Arc<Budget>,
    /// Where this process listens, by the `host:port` that it advertises.
    aliases: Arc<BTreeMap<String, SocketAddr>>,
    datanodes: Arc<LocalDataNodes>,
    faults: Option<(Arc<Faults>, Arc<RoleFaults>)>,
    probes: Probes,
    guard: Option<Guard>,
    login: Arc<Login>,
}

impl Role {
    fn duplicate(&self) -> Self {
        Self {
            world: self.world.clone(),
            scope: self.scope.clone(),
            home: self.home,
            round_robin: AtomicUsize::new(self.round_robin.load(Ordering::Relaxed)),
            metrics: self.metrics.clone(),
            budget: self.budget.clone(),
            aliases: self.aliases.clone(),
            datanodes: self.datanodes.clone(),
            faults: self.faults.clone(),
            probes: Probes::default(),
            guard: self.guard.clone(),
            login: self.login.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no answer within {:?}", rounded(*.0))]
pub struct TimedOut(pub Duration);

/// A limit is often what is left until a deadline, and so a few nanoseconds short of what somebody set.
fn rounded(limit: Duration) -> Duration {
    let step = if limit < Duration::from_secs(1) { 1_000 } else { 100_000 };
    Duration::from_micros(((limit.as_micros() + step / 2) / step * step).try_into().unwrap_or(u64::MAX))
}

impl From<TimedOut> for io::Error {
    fn from(error: TimedOut) -> Self {
        io::Error::new(io::ErrorKind::TimedOut, error)
    }
}

impl Env {
    pub(crate) fn root(world: Arc<dyn World>) -> Self {
        Self(Arc::new(Role {
            world,
            scope: Scope::root(),
            home: 0,
            round_robin: AtomicUsize::new(0),
            metrics: Metrics::default(),
            budget: Budget::new(budget::DEFAULT_BYTES),
            aliases: Arc::default(),
            datanodes: Arc::default(),
            faults: None,
            probes: Probes::default(),
            guard: None,
            login: Arc::default(),
        }))
    }

    /// The Env of a new role, which can be killed alone and dies with this one.
    pub fn role(&self, name: &str) -> Self {
        let home = self.next_worker();
        Self(Arc::new(Role {
            scope: self.0.scope.child(name),
            home,
            round_robin: AtomicUsize::new(home),
            metrics: self.0.metrics.with_label("role", name),
            faults: self.faults().map(|faults| (faults.clone(), faults.role(name))),
            ..self.0.duplicate()
        }))
    }

    /// The same scope, on another simulated machine.
    #[cfg(any(test, feature = "sim"))]
    pub(crate) fn in_world(&self, world: Arc<dyn World>) -> Self {
        Self(Arc::new(Role {
            world,
            metrics: Metrics::default(),
            budget: Budget::new(budget::DEFAULT_BYTES),
            datanodes: Arc::default(),
            ..self.0.duplicate()
        }))
    }

    /// The same Env, in which a connection to one of these addresses goes to the other instead. Behind a port mapping,
    /// the addresses that a process advertises may not lead back to it.
    pub fn with_aliases(&self, aliases: BTreeMap<String, SocketAddr>) -> Self {
        Self(Arc::new(Role { aliases: Arc::new(aliases), ..self.0.duplicate() }))
    }

    /// The same Env, with a budget of its own for all that its roles have in flight.
    pub fn with_memory_budget(&self, bytes: u64) -> Self {
        Self(Arc::new(Role { budget: Budget::new(bytes), ..self.0.duplicate() }))
    }

    /// The most that the process can have, where the system tells.
    pub fn memory_limit(&self) -> Option<u64> {
        self.0.world.memory_limit()
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// The same Env, with roles that can be broken on purpose.
    pub fn with_faults(&self, faults: &Arc<Faults>) -> Self {
        Self(Arc::new(Role { faults: Some((faults.clone(), faults.role(self.name()))), ..self.0.duplicate() }))
    }

    pub fn faults(&self) -> Option<&Arc<Faults>> {
        self.0.faults.as_ref().map(|(all, _)| all)
    }

    pub(crate) fn own_faults(&self) -> Option<Arc<RoleFaults>> {
        self.0.faults.as_ref().map(|(_, own)| own.clone())
    }

    /// The same Env, whose ports `guard` keeps, and whose clients show that they are servers.
    pub fn guarded_by(&self, guard: Guard) -> Self {
        Self(Arc::new(Role { login: guard.login().into(), guard: Some(guard), ..self.0.duplicate() }))
    }

    /// Absent without authentication.
    pub fn guard(&self) -> Option<&Guard> {
        self.0.guard.as_ref()
    }

    /// The same Env, whose clients show these credentials.
    pub fn with_login(&self, login: impl Into<Arc<Login>>) -> Self {
        Self(Arc::new(Role { login: login.into(), ..self.0.duplicate() }))
    }

    pub fn login(&self) -> &Arc<Login> {
        &self.0.login
    }

    pub fn name(&self) -> &str {
        self.0.scope.name()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    /// The monotonic clock.
    #[expect(clippy::disallowed_methods, reason = "this is the seam")]
    pub fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    /// Milliseconds since 1970. It can jump either way.
    pub fn wall_millis(&self) -> u64 {
        self.0.world.wall_millis()
    }

    /// Not for secrets.
    pub fn random(&self) -> u64 {
        self.0.world.random()
    }

    /// From the operating system's generator, but in a simulation.
    pub fn secret_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.world.fill_secret(&mut bytes);
        bytes
    }

    pub fn random_uuid(&self) -> String {
        let bits = u128::from(self.random()) << 64 | u128::from(self.random());
        uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().to_string()
    }

    #[expect(clippy::disallowed_methods, reason = "this is the seam")]
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send + use<> {
        if self.0.world.current_worker().is_some() {
            Either::Left(tokio::time::sleep(duration))
        } else {
            // The caller's executor may have no timers, so a worker keeps this one.
            Either::Right(self.spawn(async move { tokio::time::sleep(duration).await }).abort_on_drop().map(drop))
        }
    }

    pub async fn timeout<F: Future>(&self, limit: Duration, work: F) -> Result<F::Output, TimedOut> {
        tokio::select! {
            biased;
            output = work => Ok(output),
            () = async { self.sleep(limit).await } => Err(TimedOut(limit)),
        }
    }

    /// Runs a task on the caller's worker, or else on the role's home. If it panics, the role fails.
    pub fn spawn<F: Future<Output: Send + 'static> + Send + 'static>(&self, task: F) -> Task<F::Output> {
        self.spawn_on(self.0.world.current_worker().unwrap_or(self.0.home), ready_made(task))
    }

    /// Like [`Env::spawn`], on the next worker in turn: for work that should use every core.
    pub fn spawn_spread<F: Future<Output: Send + 'static> + Send + 'static>(&self, task: F) -> Task<F::Output> {
        self.spawn_on(self.next_worker(), ready_made(task))
    }

    /// Runs `job`, which may wait for the disk, away from the workers. It starts whether or not the result is awaited.
    pub fn blocking<T: Send + 'static, J: FnOnce() -> io::Result<T> + Send + 'static>(
        &self,
        job: J,
    ) -> impl Future<Output = io::Result<T>> + Send + Unpin + use<T, J> {
        let (done, outcome) = oneshot::channel();
        if let Some((guard, _)) = self.0.scope.admit() {
            let env = self.clone();
            self.0.world.run_blocking(Box::new(move || {
                if env.is_alive() {
                    match std::panic::catch_unwind(AssertUnwindSafe(job)) {
                        Ok(result) => drop(done.send(result)),
                        Err(panic) => env.fail(scope::describe_panic(&*panic)),
                    }
                } else {
                    drop(job);
                }
                drop(guard);
            }));
        }
        outcome.map(|result| result.unwrap_or_else(|_| Err(Stopped.into())))
    }

    /// Starts an actor on the role's home worker. If it panics, the role fails; see [`Env::supervise`] for restarts.
    pub fn start_actor<A: Actor<Context = Context<A>>>(
        &self,
        build: impl FnOnce(&mut Context<A>) -> A + Send + 'static,
    ) -> Addr<A> {
        let (sender, mailbox) = actix::dev::channel::channel(MAILBOX_CAPACITY);
        let path = std::any::type_name::<A>().split('<').next().unwrap_or_default();
        let running = self.metrics().running_actor(path.rsplit("::").next().unwrap_or_default());
        self.spawn_home(move || {
            let mut context = Context::with_receiver(mailbox);
            let actor = build(&mut context);
            context.into_future(actor).map(|()| drop(running))
        });
        Addr::new(sender)
    }

    /// The disk. Its calls block, so make them inside [`Env::blocking`].
    pub fn disk(&self) -> Arc<dyn Disk> {
        let disk = self.0.world.disk();
        match self.own_faults() {
            Some(faults) => faults.fillable(disk),
            None => disk,
        }
    }

    /// The standard output of an operator's program, which has to succeed.
    pub async fn run(&self, program: &str, argument: &str) -> io::Result<Vec<u8>> {
        let (world, program, argument) = (self.0.world.clone(), program.to_owned(), argument.to_owned());
        self.blocking(move || world.run(&program, &argument)).await
    }

    /// The groups that this machine puts a user in; none for a stranger.
    pub async fn groups_of(&self, user: &str) -> io::Result<Vec<String>> {
        let (world, user) = (self.0.world.clone(), user.to_owned());
        self.blocking(move || Ok(world.groups_of(&user))).await
    }

    /// Stops the role loudly, because it cannot go on without risking data.
    pub fn fail(&self, cause: impl std::fmt::Display) {
        self.0.scope.fail(cause);
    }

    /// Why this role, or one started from it, failed.
    pub fn failure(&self) -> Option<String> {
        self.0.scope.failure().get()
    }

    /// Waits until this role, or one started from it, fails.
    pub async fn failed(&self) -> String {
        self.0.scope.failure().wait_for(Option::clone).await
    }

    /// Ends every task at once, as `kill -9` would. The future says when the last has let go of its sockets and files.
    pub fn kill(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.scope.kill()
    }

    pub fn is_alive(&self) -> bool {
        self.0.scope.is_alive()
    }

    /// Runs the task that `make` gives beside the role's actors.
    pub fn spawn_home<F: Future<Output: Send + 'static> + 'static>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
    ) -> Task<F::Output> {
        self.spawn_on(self.0.home, Box::new(|| make().boxed_local()))
    }

    fn spawn_on<T: Send + 'static>(&self, worker: usize, make: MakeTask<T>) -> Task<T> {
        self.0.scope.enclose(make, |task| self.run_on(worker, task))
    }

    fn run_on(&self, worker: usize, task: MakeTask) {
        match self.own_faults() {
            Some(faults) => self.0.world.run_on(worker, faults.pausable(task)),
            None => self.0.world.run_on(worker, task),
        }
    }

    fn next_worker(&self) -> usize {
        self.0.round_robin.fetch_add(1, Ordering::Relaxed) % self.0.world.workers()
    }
}

/// Boxed at once, a task is not copied into each of its wrappers, and they are compiled once for all tasks.
fn ready_made<F: Future + Send + 'static>(task: F) -> MakeTask<F::Output> {
    let task = task.boxed();
    Box::new(|| task)
}

#[cfg(test)]
mod tests;
