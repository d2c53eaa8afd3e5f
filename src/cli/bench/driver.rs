//! Runs one work and times it. Each caller waits for its answer before it asks again.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures::future::try_join_all;
use hdrhistogram::Histogram;
use howdah_runtime::Env;

use super::{Size, Work};

pub type Failure = Box<dyn Error + Send + Sync>;
pub type Checked<T = ()> = Result<T, Failure>;

/// What is measured: the file system, or a table.
pub trait Workload: Send + Sync + 'static {
    type Client: Clone + Send + Sync + 'static;

    /// A connection of its own, which has made its first call.
    fn connect(&self, env: &Env) -> impl Future<Output = Checked<Self::Client>>;
    /// Untimed. What it gives is kept until the work has ended.
    fn prepare(&self, work: Work) -> impl Future<Output = Checked<impl Sized>>;
    /// How many steps a work has that does not repeat.
    fn steps(&self, work: Work) -> u64;
    /// Gives how many of the work's units it has done.
    fn step(&self, client: &Self::Client, step: Operation<'_>) -> impl Future<Output = Checked<u64>> + Send;
    /// Untimed: whether the work has left what it should.
    fn verify(&self, work: Work) -> impl Future<Output = Checked>;
    fn remove(&self) -> impl Future<Output = Checked>;
}

pub struct Operation<'a> {
    pub work: Work,
    /// Counted over all callers.
    pub number: u64,
    pub random: &'a mut Rng,
}

#[derive(serde::Serialize)]
pub struct Report {
    work: Work,
    unit: &'static str,
    count: u64,
    seconds: f64,
    rate: f64,
    p50_micros: u64,
    p99_micros: u64,
    /// By the wall clock, so that the servers' costs can be matched to it.
    began_millis: u64,
}

impl Report {
    pub const HEADING: &str = "work                     rate a second     p50, ms     p99, ms   seconds";
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { work, unit, rate, seconds, .. } = self;
        let [p50, p99] = [self.p50_micros, self.p99_micros].map(|micros| micros as f64 / 1000.0);
        write!(f, "{work:<14}{rate:>18.0} {unit:<5}{p50:>12.3}{p99:>12.3}{seconds:>10.1}")
    }
}

pub async fn measure<S: Workload>(env: &Env, subject: &Arc<S>, work: Work, size: &Size) -> Checked<Report> {
    let callers = size.clients_of(work);
    let homes: Vec<_> = (0..size.connections.map_or(callers, |most| callers.min(most.get().into())))
        .map(|_| env.role("caller"))
        .collect();
    let _held = subject.prepare(work).await?;
    let mut clients = Vec::new();
    for home in &homes {
        clients.push((home, subject.connect(home).await?));
    }
    let (began, began_millis, next) = (env.now(), env.wall_millis(), Arc::new(AtomicU64::new(0)));
    let (steps, deadline) =
        if work.repeats() { (u64::MAX, Some(began + size.seconds)) } else { (subject.steps(work), None) };
    let callers = clients.iter().cycle().take(callers).map(|(home, client)| {
        let (env, subject, client, next) = ((*home).clone(), subject.clone(), client.clone(), next.clone());
        let calling = home.spawn(async move {
            let (mut tally, mut random, mut now) = (Latencies::new(), Rng::with_seed(env.random()), env.now());
            while deadline.is_none_or(|deadline| now < deadline || tally.count == 0) {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number >= steps {
                    break;
                }
                tally.count += subject.step(&client, Operation { work, number, random: &mut random }).await?;
                let asked = std::mem::replace(&mut now, env.now());
                tally.micros.record((now - asked).as_micros() as u64)?;
            }
            Checked::Ok(tally)
        });
        async { calling.await? }
    });
    let tallies = try_join_all(callers).await?;
    let elapsed = env.now() - began;
    for home in homes {
        home.kill().await;
    }
    subject.verify(work).await?;
    Latencies::report(tallies, work, began_millis, elapsed)
}

impl Size {
    pub fn clients_of(&self, work: Work) -> usize {
        self.clients.map_or(work.usual_clients(), |clients| clients.get().into())
    }
}

struct Latencies {
    count: u64,
    micros: Histogram<u64>,
}

impl Latencies {
    fn new() -> Self {
        Self { count: 0, micros: Histogram::new(2).expect("it takes up to five digits") }
    }

    fn report(tallies: Vec<Self>, work: Work, began_millis: u64, elapsed: Duration) -> Checked<Report> {
        let Self { mut count, mut micros } = Self::new();
        for tally in tallies {
            count += tally.count;
            micros.add(tally.micros)?;
        }
        let [p50_micros, p99_micros] = [0.5, 0.99].map(|share| micros.value_at_quantile(share));
        let (seconds, unit) = (elapsed.as_secs_f64(), work.unit());
        Ok(Report { work, unit, count, seconds, rate: count as f64 / seconds, p50_micros, p99_micros, began_millis })
    }
}

pub fn expect(is_right: bool, wrong: impl FnOnce() -> String) -> Checked {
    if is_right { Ok(()) } else { Err(wrong().into()) }
}
