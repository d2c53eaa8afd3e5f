//! A cluster of the real roles on simulated machines, under faults that one seed decides.
//! See docs/internals/reliability.md.
//!
//! ```sh
//! cargo run --profile checked --example simulation -- --first 1000 --count 2000
//! RUST_LOG=info cargo run --example simulation -- --first 17 --count 1
//! ```

#![allow(clippy::disallowed_methods, reason = "the runner is no role")]

mod damage;
mod directed;
mod faults;
mod file_snapshots;
mod files;
mod healing;
mod lists;
mod machine;
mod members;
mod names;
mod regions;
mod scans;
mod scenario;
mod second_site;
mod shared_log;
mod table_snapshots;
mod world;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;
use howdah_runtime::sim::Sim;
use parking_lot::Mutex;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The error is the promise that was broken.
type Verdict<T = ()> = Result<T, Box<dyn std::error::Error>>;
/// How often each thing happened.
type Counts = BTreeMap<&'static str, u64>;

macro_rules! ensure {
    ($holds:expr, $($otherwise:tt)+) => {
        match $holds {
            true => {}
            false => return Err(format!($($otherwise)+).into()),
        }
    };
}
use ensure;

thread_local! {
    /// A role survives some panics, and none is to happen.
    static PANIC: Cell<Option<String>> = const { Cell::new(None) };
    static RUNNING: RefCell<Option<Sim>> = const { RefCell::new(None) };
}

/// Runs one simulation for each seed, and names those that break a promise.
#[derive(Parser)]
struct Flags {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    first: u64,
    #[arg(long, default_value_t = 4)]
    count: u64,
    /// [default: one for each core]
    #[arg(long)]
    threads: Option<usize>,
}

fn main() -> ExitCode {
    let Flags { first, count, threads } = Flags::parse();
    watch_logs_and_panics();
    let (taken, failed, total) = (AtomicU64::new(0), AtomicU64::new(0), Mutex::new(Counts::new()));
    let work = || {
        for seed in (0..).map(|_| first + taken.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < first + count) {
            match if seed == first && count > 1 { run_twice(seed) } else { run(seed, false).map(|(counts, _)| counts) }
            {
                Ok(counts) => {
                    counts.into_iter().for_each(|(what, times)| *total.lock().entry(what).or_default() += times)
                }
                Err(broken) => {
                    failed.fetch_add(1, Ordering::Relaxed);
                    println!("seed {seed}: {broken}");
                }
            }
        }
    };
    let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    total.into_inner().into_iter().for_each(|(what, times)| println!("{times:>10}  {what}"));
    let failed = failed.into_inner();
    println!("seeds: {} passed, {failed} failed", count - failed);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(seed: u64, is_traced: bool) -> Verdict<(Counts, Vec<String>)> {
    let outcome = std::panic::catch_unwind(|| {
        Sim::run(seed, async |sim| {
            RUNNING.set(Some(sim.clone()));
            is_traced.then(|| sim.begin_trace());
            let verdict =
                scenario::run(&sim, seed).await.map_err(|broken| format!("at {:.3?}: {broken}", sim.elapsed()));
            Ok((verdict?, if is_traced { sim.trace() } else { Vec::new() }))
        })
    });
    RUNNING.take();
    match (PANIC.take(), outcome) {
        (None, Ok(verdict)) => verdict,
        (panic, _) => Err(panic.unwrap_or_default().into()),
    }
}

fn run_twice(seed: u64) -> Verdict<Counts> {
    let ((counts, first), (_, second)) = (run(seed, true)?, run(seed, true)?);
    let difference = first.iter().zip(&second).find(|(one, other)| one != other);
    ensure!(first == second, "a second run went another way: {difference:?}");
    Ok(counts)
}

fn watch_logs_and_panics() {
    std::panic::set_hook(Box::new(|panic| PANIC.set(PANIC.take().or(Some(panic.to_string())))));
    let mut logger = env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("off"));
    logger.format(|out, record| {
        let now = RUNNING.with_borrow(|sim| sim.as_ref().map(Sim::elapsed)).unwrap_or_default();
        writeln!(out, "{:9.3} {}: {}", now.as_secs_f64(), record.target(), record.args())
    });
    logger.init();
}
