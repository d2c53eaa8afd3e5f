//! `howdah backup` and `howdah restore`. See docs/guides/backups.md, and docs/internals/formats/backup.md.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

mod catalog;
mod lineage;
mod repository;
mod restored_files;
mod restored_tables;
mod restoring;
mod taking;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::process::ExitCode;

use howdah::fs::FileSystem;
use howdah::table::Admin;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use crate::Outcome;
use crate::fs::layout::human;
use crate::fs::printable;
use crate::settings::Settings;
use crate::table::{Interruption, counted, progress};
use repository::Repository;

/// The exit status when something is damaged or left out, and the rest is done.
const INCOMPLETE: u8 = 3;
const FILES_AT_ONCE: usize = 16;

const BACKUP_HELP: &str = "\
Examples:
  howdah backup /mnt/backups             # a later run copies only what has changed
  howdah backup /mnt/backups --keep 7
  howdah backup /mnt/backups --list
  howdah backup /mnt/backups --verify

Exit status: 0 done, 1 failed, 2 wrong usage, 3 something is damaged or was left out, and is named.";

const RESTORE_HELP: &str = "\
Examples:
  howdah restore /mnt/backups            # the newest backup, into an empty cluster
  howdah restore /mnt/backups --at 12 --path /reports --to /reports-of-monday
  howdah restore /mnt/backups --table users

Exit status: 0 done, 1 failed, 2 wrong usage, 3 something is damaged or missing and is named, and the rest is restored.";

#[derive(clap::Args)]
#[command(after_help = BACKUP_HELP)]
pub struct Backup {
    /// A local directory, which is empty or has earlier backups of this cluster
    directory: PathBuf,
    /// Afterwards, delete all but the newest N backups
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
    /// Only list the backups
    #[arg(long, conflicts_with_all = ["keep", "verify"])]
    list: bool,
    /// Only read the backups, and check them against their checksums
    #[arg(long, conflicts_with = "keep")]
    verify: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
#[command(after_help = RESTORE_HELP)]
pub struct Restore {
    /// The directory that was given to `howdah backup`
    directory: PathBuf,
    /// The backup's number [default: the newest]
    #[arg(long, value_name = "ID")]
    at: Option<u64>,
    /// Only this file or directory, which must not exist
    #[arg(long, group = "part")]
    path: Option<String>,
    /// Only this table, which must not exist
    #[arg(long, group = "part", conflicts_with = "no_tables")]
    table: Option<String>,
    /// Another path or name to give it
    #[arg(long, requires = "part")]
    to: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
struct ClusterFlags {
    /// The file system [default: $HOWDAH_HDFS, fs.defaultFS, or hdfs://127.0.0.1:8020]
    #[arg(long, value_name = "hdfs://HOST:PORT")]
    fs: Option<String>,
    /// The Master or a RegionServer [default: $HOWDAH_HBASE, the settings, or 127.0.0.1:16000]
    #[arg(long, value_name = "HOST:PORT")]
    hbase: Option<String>,
    /// The cluster serves files alone
    #[arg(long, conflicts_with = "hbase")]
    no_tables: bool,
    /// Print JSON, one value a line
    #[arg(long)]
    json: bool,
}

impl ClusterFlags {
    async fn file_system(&self, settings: &Settings) -> Outcome<FileSystem> {
        Ok(crate::fs::connect(&crate::locate::file_system(self.fs.clone(), settings)?, settings).await?)
    }

    async fn tables(&self, settings: &Settings) -> Outcome<Option<Admin>> {
        if self.no_tables {
            return Ok(None);
        }
        let connection = crate::table::connect(self.hbase.clone(), settings).await;
        Ok(Some(
            connection.map_err(|it| it.and("If the cluster serves files alone, add --no-tables.").message)?.admin(),
        ))
    }
}

/// What a run has done so far.
struct Report {
    json: bool,
    bar: ProgressBar,
    files: Cell<u64>,
    tables: Cell<u64>,
    bytes: Cell<u64>,
    /// Those that were read from the cluster, or from the backup.
    moved_bytes: Cell<u64>,
    faults: RefCell<Vec<String>>,
}

fn add(count: &Cell<u64>, more: u64) {
    count.set(count.get() + more);
}

impl Report {
    fn new(json: bool) -> Self {
        let bar = progress(None, "{spinner} {msg}, {bytes} moved ({bytes_per_sec}), {elapsed}");
        let (files, tables, bytes, moved_bytes, faults) = Default::default();
        Self { json, bar, files, tables, bytes, moved_bytes, faults }
    }

    fn moved(&self, bytes: usize) {
        add(&self.moved_bytes, bytes as u64);
        self.bar.inc(bytes as u64);
    }

    fn finished(&self, entry: &catalog::Entry) {
        add(&self.files, u64::from(entry.is_file() && !entry.is_store_file));
        add(&self.bytes, entry.inode.status.length);
        self.bar.set_message(counted(self.files.get(), "file"));
    }

    fn note(&self, text: &str) {
        self.bar.suspend(|| eprintln!("howdah: {}", printable(text)));
    }

    fn fault(&self, text: String) {
        self.note(&text);
        self.faults.borrow_mut().push(text);
    }

    fn print(&self, text: String, object: Value) {
        self.bar.suspend(|| if self.json { println!("{object}") } else { println!("{text}") });
    }

    /// `verb` completes "Backup 7 ...".
    fn conclude(&self, id: u64, verb: &str) {
        let [files, tables, bytes, moved] = [&self.files, &self.tables, &self.bytes, &self.moved_bytes].map(Cell::get);
        let (faults, [size, moved_size]) = (self.faults.borrow(), [bytes, moved].map(size));
        let but = if faults.is_empty() {
            String::new()
        } else {
            format!(", but with {}", counted(faults.len() as u64, "fault"))
        };
        let contents = format!("{} and {} of {size}", counted(files, "file"), counted(tables, "table"));
        self.print(
            format!("Backup {id} {verb}{but}: {contents}, of which {moved_size} had to be read."),
            json!({"id": id, "files": files, "tables": tables, "bytes": bytes, "moved_bytes": moved, "faults": *faults}),
        );
    }

    fn status(&self) -> ExitCode {
        if self.faults.borrow().is_empty() { ExitCode::SUCCESS } else { INCOMPLETE.into() }
    }
}

fn size(bytes: u64) -> String {
    let figure = human(bytes.into());
    if bytes < 1024 { figure + " B" } else { figure + "iB" }
}

/// Ends `work` at Ctrl-C or SIGTERM, so that the caller can clean up.
async fn until_interrupted<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let mut interruption = Interruption::catch()?;
    tokio::select! {
        biased;
        () = interruption.wait() => Err("interrupted. The same command goes on from here".into()),
        outcome = work => outcome,
    }
}

impl Backup {
    pub async fn run(self, settings: Settings) -> Outcome<ExitCode> {
        if self.list {
            return upkeep::list(&Repository::open(self.directory)?, self.cluster.json);
        } else if self.verify {
            return upkeep::verify(&Repository::open(self.directory)?.locked(false)?, self.cluster.json);
        }
        let (fs, admin) = (self.cluster.file_system(&settings).await?, self.cluster.tables(&settings).await?);
        let (repository, report) = (Repository::create(self.directory)?.locked(true)?, Report::new(self.cluster.json));
        let id = taking::take(&repository, &fs, admin.as_ref(), &report).await?;
        report.conclude(id, "is made");
        match self.keep {
            Some(_) if !report.faults.borrow().is_empty() => {
                report.note("no backup is deleted, since this one has faults")
            }
            Some(keep) => upkeep::prune(&repository, keep as usize, &report)?,
            None => {}
        }
        Ok(report.status())
    }
}

impl Restore {
    pub async fn run(self, settings: Settings) -> Outcome<ExitCode> {
        let (repository, report) =
            (Repository::open(self.directory.clone())?.locked(false)?, Report::new(self.cluster.json));
        let backup = catalog::Backup::read(&repository, self.at)?;
        until_interrupted(restoring::restore(&self, &settings, &backup, &report)).await?;
        report.conclude(backup.id, "is restored");
        Ok(report.status())
    }
}
