//! A mixed load on a fixed set of rows and files, under which `howdah up` must take no more and more of anything.
//!
//! ```sh
//! cargo build --release --bin howdah --example soak
//! target/release/examples/soak --seconds 1800
//! ```

#![allow(clippy::disallowed_methods, reason = "the runner is no role")]

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use clap::Parser;
use futures::TryStreamExt;
use futures::executor::block_on;
use howdah::fs::FileSystem;
use howdah::table::{Connection, Delete, Get, Increment, Put, Scan, Table, TableDescriptor};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Whatever fills and is emptied again does so many times in ten minutes.
const SETTINGS: [&str; 7] = [
    "howdah.memory.budget=64m",
    "hbase.hregion.memstore.flush.size=2m",
    "howdah.wal.roll.size=4m",
    "hbase.client.scanner.timeout.period=10s",
    "howdah.scanner.grace=20s",
    "dfs.namenode.checkpoint.period=30s",
    "dfs.namenode.checkpoint.check.period=10s",
];
const WORKERS: u32 = 4;
const FILES_A_WORKER: u32 = 25;
/// Paced, so that each third of the run has the same work.
const STEP: Duration = Duration::from_millis(5);
const SAMPLE_PERIOD: Duration = Duration::from_millis(250);
const MOST_GROWTH: f64 = 1.1;
/// The peaks of a shorter run are shown, and not judged.
const JUDGED_FROM: Duration = Duration::from_secs(1800);
const QUANTITIES: [&str; 3] = ["resident KiB", "descriptors", "KiB on disk"];

/// Compares the server's peaks in the last third of the run with those in the second.
#[derive(Parser)]
struct Flags {
    #[arg(long, default_value_t = 3)]
    seconds: u64,
    /// Of 1,000 bytes [default: ten for each second]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rows: Option<u32>,
    /// [default: the one that was built beside this]
    #[arg(long)]
    binary: Option<PathBuf>,
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

fn main() -> Outcome {
    let (flags, home) = (Flags::parse(), tempfile::tempdir()?);
    let binary = flags.binary.unwrap_or(std::env::current_exe()?.with_file_name("../howdah"));
    let (length, rows) = (Duration::from_secs(flags.seconds), flags.rows.unwrap_or(10 * flags.seconds as u32).max(1));
    let (server, hdfs, hbase) = start(&binary, home.path())?;
    let tables = block_on(Connection::connect(&hbase))?;
    let splits = [1, 2, 3].map(|quarter| (quarter * (rows / 4).max(1)).to_be_bytes());
    block_on(tables.admin().create_split_table(&TableDescriptor::new("t").with_family("f"), splits))?;
    block_on(tables.table("t")?.put_all((0..rows).map(put)))?;

    let (is_over, steps, mut peaks) = (AtomicBool::new(false), AtomicU64::new(0), [[0; 3]; 3]);
    let work = |worker: u32| {
        let (mut client, began) = (Client::connect(&hdfs, &hbase)?, Instant::now());
        for step in (0..).take_while(|_| !is_over.load(Relaxed)) {
            std::thread::sleep((STEP * step).saturating_sub(began.elapsed()));
            if step % 1000 == 999 {
                client = Client::connect(&hdfs, &hbase)?;
            }
            block_on(client.step(worker, rows))?;
            steps.fetch_add(1, Relaxed);
        }
        Outcome::Ok(())
    };
    std::thread::scope(|scope| {
        let (workers, began) = (Vec::from_iter((0..WORKERS).map(|it| scope.spawn(move || work(it)))), Instant::now());
        let mut watch = || {
            while began.elapsed() < length && !workers.iter().any(|worker| worker.is_finished()) {
                let third = &mut peaks[(began.elapsed().div_duration_f64(length / 3) as usize).min(2)];
                third.iter_mut().zip(sample(&server, home.path())?).for_each(|(peak, now)| *peak = now.max(*peak));
                std::thread::sleep(SAMPLE_PERIOD);
            }
            Outcome::Ok(())
        };
        let watched = watch();
        is_over.store(true, Relaxed);
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker does not panic")).and(watched)
    })?;
    println!("{} calls, each checked", steps.into_inner());
    judge(peaks, length >= JUDGED_FROM)
}

fn start(binary: &Path, home: &Path) -> Outcome<(Server, String, String)> {
    let (mut up, ready_file) = (Command::new(binary), home.join("ready.json"));
    up.args(["up", "--free-ports", "--ready-file"]).arg(&ready_file).args(SETTINGS.map(|it| format!("-D{it}")));
    let mut server = Server(up.current_dir(home).stdout(Stdio::null()).spawn()?);
    while !ready_file.exists() && server.0.try_wait()?.is_none() {
        std::thread::sleep(STEP);
    }
    let ready: serde_json::Value = serde_json::from_slice(&std::fs::read(ready_file)?)?;
    let [hdfs, hbase] = ["hdfs", "hbase"].map(|key| ready[key].as_str().unwrap_or_default().into());
    Ok((server, hdfs, hbase))
}

fn judge(peaks: [[u64; 3]; 3], is_binding: bool) -> Outcome {
    let mut grown = Vec::new();
    for (place, quantity) in QUANTITIES.into_iter().enumerate() {
        let thirds @ [_, second, last] = peaks.map(|third| third[place]);
        let growth = last as f64 / second as f64;
        println!("peaks of {quantity} in each third: {thirds:?}; the last is {growth:.3} times the second");
        grown.extend((is_binding && growth > MOST_GROWTH).then_some(quantity));
    }
    if grown.is_empty() { Ok(()) } else { Err(format!("these have grown: {grown:?}").into()) }
}

fn sample(Server(process): &Server, home: &Path) -> Outcome<[u64; 3]> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", process.id()))?.count();
    Ok([resident.ok_or("the server has ended")?.parse()?, descriptors as u64, file_bytes(home) >> 10])
}

/// What is deleted meanwhile counts as nothing. Nor do directories count: a DataNode makes 1,024 by and by.
fn file_bytes(directory: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => file_bytes(&entry.path()),
        found => found.map_or(0, |found| 512 * found.blocks()),
    };
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(size).sum()
}

fn value(row: u32) -> Vec<u8> {
    row.to_le_bytes().repeat(250)
}

fn put(row: u32) -> Put {
    Put::new(row.to_be_bytes()).column("f", "value", value(row))
}

struct Client {
    fs: FileSystem,
    table: Table,
}

impl Client {
    fn connect(hdfs: &str, hbase: &str) -> Outcome<Self> {
        Ok(Self { fs: block_on(FileSystem::connect(hdfs))?, table: block_on(Connection::connect(hbase))?.table("t")? })
    }

    async fn step(&self, worker: u32, rows: u32) -> Outcome {
        let (Self { fs, table }, row) = (self, fastrand::u32(..rows));
        let (key, path) = (row.to_be_bytes(), format!("/files/{worker}/{}", row % FILES_A_WORKER));
        let is_right = match fastrand::u8(..100) {
            ..40 => table.get(Get::new(key)).await?.is_some_and(|found| found.value("f", "value") == Some(&value(row))),
            40..80 => table.put(put(row)).await.map(|()| true)?,
            80..88 => {
                table.increment(Increment::new(key).column("f", "count", 1)).await?.counter("f", "count") > Some(0)
            }
            88..92 => table.delete(Delete::new(key).column("f", "count")).await.map(|()| true)?,
            92..96 => {
                let scan = table.scan(Scan::new().start_at(key).limit(50).caching(10)).await?;
                scan.try_collect::<Vec<_>>().await?.len() == (rows - row).min(50) as usize
            }
            // Given up in the middle.
            96 => table.scan(Scan::new().caching(5)).await?.try_next().await?.is_some(),
            _ => {
                let contents = value(row).repeat(50);
                fs.write(&format!("{path}.draft"), contents.clone()).await?;
                fs.rename_overwriting(&format!("{path}.draft"), &path).await?;
                fs.read(&path).await? == contents
            }
        };
        if is_right { Ok(()) } else { Err(format!("a wrong answer about row {row}, or {path}").into()) }
    }
}
