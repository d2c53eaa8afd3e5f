//! Linked lists of rows and files of known contents, on a cluster of processes that are killed, paused and cut off.
//!
//! ```sh
//! cargo build --release --bin howdah --example chaos
//! target/release/examples/chaos --seconds 1800
//! sudo target/release/examples/chaos --seconds 600 --namespaces
//! ```

#![allow(clippy::disallowed_methods, reason = "the runner is no role")]

mod files;
mod lists;
mod network;
mod servers;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use clap::Parser;
use futures::executor::block_on;
use howdah::fs::FileSystem;
use howdah::table::{Connection, Options};

use files::Files;
use lists::Lists;
use network::Network;
use servers::Servers;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
/// Its error is a broken promise. A call that fails is none.
type Worker<'a> = Box<dyn Fn() -> Outcome + Send + 'a>;

/// For the cluster to start, and to heal.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Writes while faults strike at random, and then verifies every link and every byte.
#[derive(Parser)]
struct Flags {
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// It decides the faults, but not how they fall among the writes
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Give each role a network namespace, and cut links too. It needs root
    #[arg(long)]
    namespaces: bool,
    #[arg(long, hide = true)]
    in_own_namespace: bool,
    /// [default: the one that was built beside this]
    #[arg(long)]
    binary: Option<PathBuf>,
}

fn main() -> Outcome {
    let (flags, this) = (Flags::parse(), std::env::current_exe()?);
    if flags.namespaces && !flags.in_own_namespace {
        let mut unshare = Command::new("unshare");
        return Err(unshare
            .arg("--net")
            .arg(this)
            .args(std::env::args_os().skip(1))
            .arg("--in-own-namespace")
            .exec()
            .into());
    }
    let binary = flags.binary.clone().unwrap_or_else(|| this.with_file_name("../howdah"));
    let home = tempfile::Builder::new().prefix("howdah-chaos-").tempdir()?;
    let network = flags.namespaces.then(|| Network::build(servers::COUNT)).transpose()?;
    let outcome = Servers::start(&binary, home.path(), network).and_then(|servers| run(&flags, servers));
    outcome.inspect_err(|_| eprintln!("the data and the logs are kept in {}", home.keep().display()))
}

fn run(flags: &Flags, mut servers: Servers) -> Outcome {
    let (fs, tables) = retry(&mut servers, |servers| {
        let options = Options::new().rpc_timeout(Duration::from_secs(5)).operation_timeout(Duration::from_secs(30));
        let tables = block_on(Connection::connect_with(&servers.master, options))?;
        block_on(Lists::create_table(&tables))?;
        Ok((block_on(FileSystem::connect(&format!("hdfs://{}", servers.namenode)))?, tables))
    })?;
    let (lists, files, is_over) = (Lists::new(&tables)?, Files::new(fs), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let (lists, files, is_over) = (&lists, &files, &is_over);
        let works: [(u64, Worker<'_>); 6] = [
            (200, Box::new(|| lists.extend(0))),
            (200, Box::new(|| lists.extend(1))),
            (10_000, Box::new(|| lists.verify().map(drop))),
            (5000, Box::new(|| lists.reshape())),
            (500, Box::new(|| files.write_one())),
            (50, Box::new(|| files.extend_log())),
        ];
        let workers = Vec::from_iter(works.into_iter().map(|(pause_millis, step)| {
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    step().inspect_err(|_| is_over.store(true, Relaxed))?;
                    std::thread::park_timeout(Duration::from_millis(pause_millis));
                }
                Outcome::Ok(())
            })
        }));
        let end = Instant::now() + Duration::from_secs(flags.seconds);
        let struck = servers.inject_faults_while(flags.seed, || Instant::now() < end && !is_over.load(Relaxed));
        is_over.store(true, Relaxed);
        workers.iter().for_each(|worker| worker.thread().unpark());
        while struck.is_ok() && !workers.iter().all(|worker| worker.is_finished()) {
            servers.tick()?;
        }
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker does not panic")).and(struck)
    })?;
    let rows = retry(&mut servers, |_| Ok(lists.verify()?.ok_or("no scan comes to its end")?))?;
    let (count, bytes) = retry(&mut servers, |_| files.verify())?;
    println!("{}\n{rows} linked rows, and {bytes} bytes in {count} files, are whole", servers.summary()?);
    Ok(())
}

fn retry<T>(servers: &mut Servers, attempt: impl Fn(&Servers) -> Outcome<T>) -> Outcome<T> {
    let end = Instant::now() + TIMEOUT;
    loop {
        match attempt(servers) {
            Err(_) if Instant::now() < end => servers.tick()?,
            outcome => return outcome,
        }
    }
}
