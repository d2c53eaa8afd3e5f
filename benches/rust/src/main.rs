//! Loads a NameNode, Howdah's or Apache's, with DataNodes that store nothing. Each stretch of work is one line of JSON.

mod datanode;
mod files;
mod stretch;

use std::error::Error;
use std::num::NonZero;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use futures::future::{Either, select, try_join, try_join_all};
use howdah_protocol::hdfs::StorageBlocks;
use howdah_runtime::Env;

use datanode::Fleet;
use files::Clients;
use stretch::Stretch;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const REPLICAS: usize = 3;

#[derive(Parser)]
struct Flags {
    #[arg(long, value_name = "HOST:PORT")]
    namenode: String,
    #[arg(long, value_parser = clap::value_parser!(u16).range(REPLICAS as i64..=10_000))]
    datanodes: u16,
    /// Each with one block on three DataNodes
    #[arg(long)]
    files: NonZero<u64>,
    #[command(subcommand)]
    work: Work,
}

#[derive(Subcommand)]
enum Work {
    /// Writes the files to an empty NameNode, and times each `complete`
    Write {
        /// The least time between a DataNode's incremental reports
        #[arg(long, default_value = "0")]
        interval_millis: u64,
        /// Files a second [default: as many as it takes]
        #[arg(long)]
        rate: Option<NonZero<u32>>,
    },
    /// Reports the files' blocks to a NameNode that is starting, and times its first change
    Report {
        /// Then times lookups for so long in calm, and again while every DataNode sends full reports without a pause
        #[arg(long)]
        storm_millis: Option<u64>,
    },
    /// Reports the blocks too, and then times another caller's lookups while all files are summed, and then deleted
    Sweep {
        /// How long to go on after each, since a NameNode may answer before it has done the work
        #[arg(long)]
        millis: u64,
    },
}

fn main() -> ExitCode {
    let outcome = futures::executor::block_on(run(Flags::parse()));
    outcome.inspect_err(|error| eprintln!("fleet: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(flags: Flags) -> Outcome {
    // Two threads, so that no client waits behind a DataNode's work.
    let (env, _threads) = Env::real(2)?;
    let (clients, nodes) = (env.role("clients"), env.role("datanodes"));
    let (interval, blocks) = match flags.work {
        Work::Write { interval_millis, .. } => (Duration::from_millis(interval_millis), 0),
        Work::Report { .. } | Work::Sweep { .. } => (Duration::ZERO, flags.files.get()),
    };
    // Real DataNodes have their lists before the NameNode is back.
    let holdings = datanode::holdings(flags.datanodes.into(), blocks);
    let fleet = nodes.spawn(Fleet::join(nodes.clone(), flags.namenode.clone(), flags.datanodes, interval)).await??;
    match select(clients.spawn(perform(flags, clients.clone(), fleet, holdings)), pin!(env.failed())).await {
        Either::Left((outcome, _)) => outcome?,
        Either::Right((failure, _)) => Err(failure.into()),
    }
}

async fn perform(
    Flags { namenode, files, work, .. }: Flags,
    env: Env,
    fleet: Fleet,
    holdings: Vec<StorageBlocks>,
) -> Outcome {
    let clients = Clients::new(&env, &namenode, files.get());
    let restart = async || {
        let stretch = Stretch::begin(&env, "restart", &fleet);
        let first_change = async { clients.first_change().await.map(|()| stretch.end(Vec::new())) };
        try_join(fleet.report_all(&holdings), first_change).await?;
        clients.check_replicas().await
    };
    match work {
        Work::Write { rate, .. } => {
            fleet.report_all(&holdings).await?;
            let stretch = Stretch::begin(&env, "write", &fleet);
            stretch.end(clients.write(&fleet, rate).await?);
        }
        Work::Report { storm_millis } => {
            restart().await?;
            let Some(length) = storm_millis.map(Duration::from_millis) else { return Ok(()) };

            // The NameNode reviews every block after a start.
            env.sleep(3 * length).await;
            Stretch::begin(&env, "calm", &fleet).end(clients.look_up(length).await?);
            let (stretch, until) = (Stretch::begin(&env, "storm", &fleet), env.now() + length);
            let storm = try_join_all(holdings.iter().enumerate().map(async |(node, holding)| {
                while env.now() < until {
                    fleet.report(node, holding).await?;
                }
                Outcome::Ok(())
            }));
            let (_, latencies) = try_join(storm, clients.look_up(length)).await?;
            stretch.end(latencies);
            clients.check_replicas().await?;
        }
        Work::Sweep { millis } => {
            let length = Duration::from_millis(millis);
            restart().await?;
            env.sleep(3 * length).await;
            Stretch::begin(&env, "calm", &fleet).end(clients.probe(length).await?);
            let stretch = Stretch::begin(&env, "summary", &fleet);
            stretch.end(try_join(clients.probe(length), clients.sum_all()).await?.0);
            let stretch = Stretch::begin(&env, "delete", &fleet);
            stretch.end(try_join(clients.probe(length), clients.delete_all()).await?.0);
        }
    }
    Ok(())
}
