//! Shows how `dfs.blockreport.incremental.intervalMsec` batches incremental block reports, and what that costs.
//!
//! For each interval it starts a cluster, writes many small files, reads them back, and prints the DataNodes' counts
//! of reports. A longer interval spares the NameNode calls, but a file cannot be closed until its block is reported.
//!
//! ```text
//! cargo run --release --example ibr_workload -- --files 5000 --writers 64 --intervals 0,5,50
//! ```

#![allow(clippy::disallowed_methods, reason = "a program that uses the library reads the real clock")]

use std::error::Error;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use howdah::Cluster;

/// Each heartbeat sends what is pending, whatever the interval.
const HEARTBEAT: Duration = Duration::from_secs(3);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Writes small files at several intervals between incremental block reports.
#[derive(Parser)]
struct Workload {
    /// Files to write at each interval.
    #[arg(long, default_value = "320")]
    files: NonZeroUsize,
    /// Bytes in each file.
    #[arg(long, default_value = "4096")]
    size: NonZeroUsize,
    /// Files that are written at once.
    #[arg(long, default_value = "32")]
    writers: NonZeroUsize,
    /// DataNodes. Each block goes to as many as three of them.
    #[arg(long, default_value = "1")]
    datanodes: NonZeroUsize,
    /// The intervals to try, in milliseconds.
    #[arg(long, value_delimiter = ',', default_value = "0,10,100")]
    intervals: Vec<u64>,
}

fn main() -> Result<()> {
    let workload = Workload::parse();
    println!("interval   reports   entries a report   files a second");
    workload.intervals.iter().try_for_each(|&millis| futures::executor::block_on(workload.run(millis)))
}

impl Workload {
    async fn run(&self, interval_millis: u64) -> Result<()> {
        let cluster = Cluster::builder()
            .datanodes(self.datanodes.get())
            .regionservers(0)
            .setting("dfs.heartbeat.interval", HEARTBEAT.as_secs())
            .setting("dfs.blockreport.incremental.intervalMsec", interval_millis)
            .start()
            .await?;
        let fs = cluster.fs();

        let began = Instant::now();
        self.for_each_file(async |path, content| Ok(fs.write(&path, content).await?)).await?;
        let writing = began.elapsed();
        self.for_each_file(async |path, content| {
            if fs.read(&path).await? == content { Ok(()) } else { Err(format!("{path} came back changed").into()) }
        })
        .await?;

        let metrics = cluster.metrics();
        let (reports, entries) =
            (total(&metrics, "howdah_ibr_reports_total")?, total(&metrics, "howdah_ibr_entries_total")?);
        let rate = self.files.get() as f64 / writing.as_secs_f64();
        println!("{interval_millis:>5} ms {reports:>9} {:>18.1} {rate:>16.0}", entries as f64 / reports as f64);

        let allowed = self.most_reports(began.elapsed(), Duration::from_millis(interval_millis));
        if reports == 0 || reports as f64 > allowed {
            return Err(format!("{reports} reports were sent, and the interval allows from 1 to {allowed}").into());
        }
        Ok(cluster.stop().await?)
    }

    async fn for_each_file(&self, work: impl AsyncFn(String, Vec<u8>) -> Result<()>) -> Result<()> {
        let content = |file: usize| format!("file {file};").bytes().cycle().take(self.size.get()).collect();
        let files = stream::iter(0..self.files.get()).map(|file| work(format!("/ibr/{file}"), content(file)));
        files.buffer_unordered(self.writers.get()).try_collect().await
    }

    /// From each DataNode, one an interval and one a heartbeat.
    fn most_reports(&self, elapsed: Duration, interval: Duration) -> f64 {
        let periods = |period| elapsed.div_duration_f64(period).floor() + 1.0;
        self.datanodes.get() as f64 * (periods(interval) + periods(HEARTBEAT))
    }
}

/// The sum of a counter over all DataNodes.
fn total(metrics: &str, counter: &str) -> Result<u64> {
    let values = metrics.lines().filter(|line| line.starts_with(counter)).filter_map(|line| line.rsplit(' ').next());
    Ok(values.map(str::parse::<u64>).sum::<std::result::Result<u64, _>>()?)
}
