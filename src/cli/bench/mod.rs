//! `howdah bench`: a load generator. It speaks the wire protocols, so it drives Howdah and Apache's servers alike.

mod contents;
mod driver;
mod files;
mod keys;
mod rows;
mod work;

use std::io::{self, Write};
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use howdah_runtime::Env;

use crate::Outcome;
use crate::settings::Settings;
use driver::{Report, Workload};
use files::Files;
use rows::Rows;
use work::Work;

const HELP: &str = "\
Examples:
  howdah bench small-files stat locate list
  howdah bench write read --mebibytes 2048 -D dfs.replication=3
  howdah bench load ycsb-a ycsb-c scan --rows 1000000 --hbase master:16000

A work that needs the data of another runs that one first. All that is read is checked, and a wrong byte is an error.
The data goes into a new directory and a new table, which are removed at the end.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Flags {
    /// What to measure, in this order
    #[arg(required = true, value_name = "WORK")]
    works: Vec<Work>,
    /// The file system [default: $HOWDAH_HDFS, fs.defaultFS, or hdfs://127.0.0.1:8020]
    #[arg(long, value_name = "hdfs://HOST:PORT")]
    fs: Option<String>,
    /// The Master or a RegionServer [default: $HOWDAH_HBASE, the settings, or 127.0.0.1:16000]
    #[arg(long, value_name = "HOST:PORT")]
    hbase: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Leave the directory and the table behind
    #[arg(long)]
    keep: bool,
    /// Threads of the generator, at most one a core
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZero<u16>,
    #[command(flatten)]
    size: Size,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Size of the work")]
struct Size {
    /// Callers at once [default: 16 for small-files, 4 for load, 1 for streams and scans, else 32]
    #[arg(long, value_name = "N")]
    clients: Option<NonZero<u16>>,
    /// Connections that the callers share [default: one each]
    #[arg(long, value_name = "N")]
    connections: Option<NonZero<u16>>,
    /// How long each work runs that only repeats itself
    #[arg(long, default_value = "5", value_parser = parse_seconds)]
    seconds: Duration,
    /// Files or directories to make
    #[arg(long, value_name = "N", default_value = "10000")]
    files: NonZero<u32>,
    /// How many of them share a directory
    #[arg(long, value_name = "N", default_value = "100")]
    entries: NonZero<u32>,
    /// Make, rename and delete them in random order
    #[arg(long)]
    shuffled: bool,
    /// The size of each caller's stream
    #[arg(long, value_name = "N", default_value = "512")]
    mebibytes: NonZero<u32>,
    /// Rows of ten values of 100 bytes
    #[arg(long, value_name = "N", default_value = "100000")]
    rows: NonZero<u32>,
    /// Regions that the table starts with
    #[arg(long, value_name = "N", default_value = "4")]
    regions: NonZero<u16>,
    /// Scanners to keep open and idle beside each work on loaded rows
    #[arg(long, value_name = "N", default_value = "0")]
    scanners: u16,
    /// Where the new directory goes
    #[arg(long, value_name = "PATH", default_value = "/benchmarks")]
    directory: String,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.001 to 86400")
}

pub async fn run(flags: Flags, settings: Settings) -> Outcome {
    let plan = work::plan(&flags.works)?;
    let (env, _threads) = Env::real(flags.threads.get().into())?;
    let name = format!("howdah_bench_{:08x}", env.random() as u32);
    let (mut files, mut rows) = (None, None);
    if plan.iter().any(|work| !work.is_on_rows()) {
        files = Some(Arc::new(Files::new(flags.fs.clone(), &settings, &name, flags.size.clone()).await?));
    }
    if plan.iter().any(|work| work.is_on_rows()) {
        rows = Some(Arc::new(Rows::new(flags.hbase.clone(), &settings, &name, flags.size.clone()).await?));
    }
    let measuring = async {
        if !flags.json {
            writeln!(io::stdout(), "{}", Report::HEADING)?;
        }
        for work in plan {
            let report = match (&files, &rows) {
                (_, Some(rows)) if work.is_on_rows() => driver::measure(&env, rows, work, &flags.size).await,
                (Some(files), _) => driver::measure(&env, files, work, &flags.size).await,
                (None, _) => unreachable!("the plan has this work, so its subject was made"),
            };
            let report = report.map_err(|cause| format!("{work} failed: {cause}"))?;
            let line = if flags.json { serde_json::to_string(&report)? } else { report.to_string() };
            writeln!(io::stdout(), "{line}")?;
        }
        Outcome::Ok(())
    };
    let mut outcome = tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
        outcome = measuring => outcome,
    };
    // No caller may write behind the removal.
    env.kill().await;
    if !flags.keep {
        let left = |cause| format!("cannot remove {name}: {cause}").into();
        if let Some(files) = files {
            outcome = outcome.and(files.remove().await.map_err(left));
        }
        if let Some(rows) = rows {
            outcome = outcome.and(rows.remove().await.map_err(left));
        }
    }
    outcome
}
