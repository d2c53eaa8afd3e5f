//! `howdah migrate`. See docs/guides/migrating.md.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

mod tables;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use howdah_namenode::migrate::{self, Contents, LAYOUTS, NameDirectory, Survey};
use howdah_protocol::hdfs::AcceptMove;
use howdah_regionserver::migrate::ApacheRoot;
use howdah_runtime::Env;
use rustix::process::{Flock, FlockType, fcntl_getlk};
use serde_json::{Value, json};

use crate::Outcome;
use crate::admin::size;
use crate::fs::printable;
use crate::settings::Settings;
use crate::table::{counted, progress};

/// The exit status when something stands in the way.
const REFUSED: u8 = 3;
const PATHS_SHOWN: usize = 20;
const SAVE: &str =
    "Run `hdfs dfsadmin -safemode enter` and `hdfs dfsadmin -saveNamespace`, and then stop the NameNode.";

const HELP: &str = "\
Examples:
  howdah migrate check --name-dir /hadoop/name
  howdah migrate import --name-dir /hadoop/name --data /var/lib/howdah/up/namenode
  howdah migrate accept
  howdah migrate tables --from hdfs://10.0.0.1:8020/apache
  howdah migrate export --data /var/lib/howdah/up/namenode --name-dir /hadoop/name-again

Exit status: 0 done, 1 failed, 2 wrong usage, 3 something stands in the way, and is named.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, with every path
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say what of an Apache NameNode's namespace would come along, and what would not; it changes nothing
    #[command(after_help = "Example:\n  howdah migrate check --name-dir /hadoop/name")]
    Check(Source),
    /// Make a NameNode's directory of an Apache NameNode's image; no block is copied
    #[command(after_help = "Example:\n  howdah migrate import --name-dir /hadoop/name --data howdah-data/namenode")]
    Import {
        #[command(flatten)]
        source: Source,
        /// The new directory
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
    },
    /// End the trial that follows an import, in which no replica from Apache's time is deleted
    #[command(after_help = "Example:\n  howdah migrate accept --fs hdfs://10.0.0.1:8020")]
    Accept {
        /// The file system [default: $HOWDAH_HDFS, fs.defaultFS, or hdfs://127.0.0.1:8020]
        #[arg(long, value_name = "hdfs://HOST:PORT")]
        fs: Option<String>,
    },
    /// Write a stopped NameNode's namespace as a directory on which Apache's NameNode starts
    #[command(
        after_help = "Example:\n  howdah migrate export --data howdah-data/namenode --name-dir /hadoop/name-again"
    )]
    Export {
        /// The NameNode's directory; of a group, that of the last leader
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
        /// The new directory
        #[arg(long, value_name = "DIR")]
        name_dir: PathBuf,
        /// -66 for Hadoop 3.3, -67 for 3.4 and 3.5 [default: the one that was imported, or -67]
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        #[arg(value_parser = clap::value_parser!(i32).range(i64::from(*LAYOUTS.start())..=i64::from(*LAYOUTS.end())))]
        layout_version: Option<i32>,
    },
    /// Bring the tables of a stopped Apache HBase 2 into a serving cluster
    #[command(after_help = "Example:\n  howdah migrate tables --from hdfs://10.0.0.1:8020/apache --check")]
    Tables(TableFlags),
}

#[derive(clap::Args)]
struct TableFlags {
    /// Apache's hbase.rootdir
    #[arg(long, value_name = "hdfs://HOST:PORT/PATH")]
    from: String,
    /// The path of Apache's hbase.wal.dir on the same file system, if it is set
    #[arg(long, value_name = "PATH")]
    wal_dir: Option<String>,
    /// Only say what would come along, and what would not
    #[arg(long)]
    check: bool,
    /// Take the files out of that directory instead of copying them, after which Apache cannot start on it
    #[arg(long = "move")]
    moves: bool,
    /// The file system of Howdah's tables [default: $HOWDAH_HDFS, fs.defaultFS, or hdfs://127.0.0.1:8020]
    #[arg(long, value_name = "hdfs://HOST:PORT")]
    fs: Option<String>,
    /// The Master or a RegionServer [default: $HOWDAH_HBASE, the settings, or 127.0.0.1:16000]
    #[arg(long, value_name = "HOST:PORT")]
    hbase: Option<String>,
}

#[derive(clap::Args)]
struct Source {
    /// A directory of dfs.namenode.name.dir
    #[arg(long, value_name = "DIR")]
    name_dir: PathBuf,
    /// A directory of dfs.namenode.edits.dir, if that is another
    #[arg(long, value_name = "DIR")]
    edits_dir: Option<PathBuf>,
}

impl Flags {
    pub async fn run(self, settings: Settings) -> Outcome<ExitCode> {
        let ((env, _threads), json) = (Env::real(1)?, self.json);
        let bar = progress(None, "{bar:30} {human_pos} of {human_len} {msg}, {elapsed}")
            .with_message("files and directories");
        let show = |done, all| {
            bar.set_length(all);
            bar.set_position(done);
        };
        let directory = |root, edits_root| NameDirectory { disk: env.disk(), root, edits_root };
        let print = |text: String, object: Value| {
            bar.finish_and_clear();
            if json { println!("{object}") } else { println!("{text}") }
        };
        let conclude = |survey: Survey, verdict: &str| {
            let verdict =
                if survey.can_move() { verdict } else { "The namespace cannot move as it is. Nothing was changed." };
            print(format!("{}\n{verdict}", describe(&survey)), object_of(&survey));
            Ok(if survey.can_move() { ExitCode::SUCCESS } else { REFUSED.into() })
        };
        match self.command {
            Command::Check(Source { name_dir, edits_dir }) => {
                return conclude(migrate::check(&directory(name_dir, edits_dir), &show)?, "The namespace can move.");
            }
            Command::Import { source: Source { name_dir, edits_dir }, data } => {
                check_stopped(&name_dir)?;
                let survey = migrate::import(&env, &directory(name_dir, edits_dir), &data, &show)?;
                let verdict =
                    "It is imported. No replica that the DataNodes have now is deleted until `howdah migrate accept`.";
                return conclude(survey, verdict);
            }
            Command::Accept { fs } => {
                let fs = crate::fs::connect(&crate::locate::file_system(fs, &settings)?, &settings).await?;
                let was_on_trial = fs.client().call(AcceptMove {}).await?.result;
                let text = if was_on_trial { "The move is accepted." } else { "There is no move to accept." };
                print(text.into(), json!({"accepted": was_on_trial}));
            }
            Command::Export { data, name_dir, layout_version } => {
                let contents = migrate::export(&env, &data, &directory(name_dir, None), layout_version, &show)?;
                print(format!("Exported {}.", summary(&contents)), counts(&contents));
            }
            Command::Tables(TableFlags { from, wal_dir, check, moves, fs, hbase }) => {
                let (url, path) = split_url(&from).ok_or("--from takes hdfs://HOST:PORT/PATH")?;
                let logs_path = wal_dir.as_deref().unwrap_or(path).trim_end_matches('/').into();
                let source = ApacheRoot { fs: crate::fs::connect(url, &settings).await?, path: path.into(), logs_path };
                let fs = crate::fs::connect(&crate::locate::file_system(fs, &settings)?, &settings).await?;
                let admin = crate::table::connect(hbase, &settings).await.map_err(|it| it.message)?.admin();
                let survey = tables::Migration { source, fs: &fs, admin: &admin, moves, bar: &bar }.run(check).await?;
                let (obstacles, left_behind) = (&survey.obstacles, &survey.left_behind);
                let names = Vec::from_iter(survey.inventory.tables.iter().map(|table| &table.name));
                let verdict = match (obstacles.is_empty(), check) {
                    (true, true) => format!("{} can move.", counted(names.len() as u64, "table")),
                    (true, false) => format!("Brought in {}.", counted(names.len() as u64, "table")),
                    (false, _) => "The tables cannot move as they are.".into(),
                };
                let lines = [("IN THE WAY", obstacles), ("Left behind", left_behind)].into_iter();
                let lines =
                    lines.flat_map(|(label, all)| all.iter().map(move |it| format!("{label}: {}\n", printable(it))));
                print(
                    String::from_iter(lines) + &verdict,
                    json!({"tables": names, "obstacles": obstacles, "left_behind": left_behind}),
                );
                return Ok(if obstacles.is_empty() { ExitCode::SUCCESS } else { REFUSED.into() });
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The file system, and the path without a slash at its end.
fn split_url(url: &str) -> Option<(&str, &str)> {
    const SCHEME: &str = "hdfs://";
    let (fs, path) = url.split_at(SCHEME.len() + url.strip_prefix(SCHEME)?.find('/')?);
    Some((fs, path.trim_end_matches('/')))
}

/// Only asks, since the directory must stay as it is.
fn check_stopped(name_dir: &Path) -> Outcome {
    let Ok(lock) = File::open(name_dir.join("in_use.lock")) else { return Ok(()) };
    match fcntl_getlk(&lock, &Flock::from(FlockType::WriteLock))? {
        Some(_) => Err(format!("a NameNode is running on {}. {SAVE}", name_dir.display()).into()),
        None => Ok(()),
    }
}

fn summary(Contents { directories, files, open_files, snapshots, blocks, bytes }: &Contents) -> String {
    let (files, snapshots, blocks) =
        (counted(*files, "file"), counted(*snapshots, "snapshot"), counted(*blocks, "block"));
    let directories = format!("{directories} director{}", if *directories == 1 { "y" } else { "ies" });
    format!("{files} ({open_files} open), {directories} and {snapshots}, with {} in {blocks}", size(*bytes))
}

fn describe(survey: &Survey) -> String {
    let mut lines = vec![format!("The cluster {} has {}.", printable(&survey.cluster_id), summary(&survey.contents))];
    lines.extend(survey.staleness.iter().map(|cause| format!("\nIN THE WAY: {}. {SAVE}", printable(cause))));
    for (obstacle, paths) in &survey.obstacles {
        let (what, remedy) = obstacle.explanation();
        lines.push(format!(
            "\n{}: {what}. {remedy}",
            if obstacle.stops_the_move() { "IN THE WAY" } else { "Left behind" }
        ));
        lines.extend(paths.iter().take(PATHS_SHOWN).map(|path| format!("  {}", printable(path))));
        lines.extend(
            (paths.len() > PATHS_SHOWN)
                .then(|| format!("  and {} more, which --json lists", paths.len() - PATHS_SHOWN)),
        );
    }
    lines.join("\n") + "\n"
}

fn counts(Contents { directories, files, open_files, snapshots, blocks, bytes }: &Contents) -> Value {
    json!({"directories": directories, "files": files, "open_files": open_files, "snapshots": snapshots, "blocks": blocks, "bytes": bytes})
}

fn object_of(survey: &Survey) -> Value {
    let obstacles = survey.obstacles.iter().map(|(obstacle, paths)| {
        let (what, remedy) = obstacle.explanation();
        json!({"what": what, "stops_the_move": obstacle.stops_the_move(), "remedy": remedy, "paths": paths})
    });
    let mut object = counts(&survey.contents);
    (object["cluster_id"], object["can_move"]) = (survey.cluster_id.clone().into(), survey.can_move().into());
    (object["stale"], object["obstacles"]) = (survey.staleness.clone().into(), obstacles.collect());
    object
}
