//! `howdah admin`: looking after any HDFS or HBase. It uses Apache's calls wherever there is one.

mod credentials;
mod datanodes;
mod decommission;
mod drain;
mod fsck;
mod leases;
mod namenode;
mod namenodes;
mod output;
mod report;
mod rescue;
mod salvage;
mod tables;

use std::process::ExitCode;
use std::time::Duration;

use howdah::fs::{self, FileSystem};
use howdah_protocol::hdfs::exception;
use howdah_protocol::ipc::NO_SUCH_METHOD;

use crate::fs::{HOW_TO_START, printable};
use crate::settings::Settings;
use crate::table::{Failure, Status};
use output::Output;
pub use output::size;

type Outcome<T = Verdict> = Result<T, Failure>;

const POLL_PAUSE: Duration = Duration::from_millis(250);
/// As if by SIGPIPE. Status 0 would vouch for a check that was cut short.
const UNREAD: u8 = 141;
const WHO_ACTS: &str = "The user is that of the credentials, and without authentication HADOOP_USER_NAME.";
const HELP: &str = r"Examples:
  howdah admin report
  howdah admin credentials ada --out ada
  howdah admin fsck /warehouse
  howdah admin safemode wait --timeout 60
  howdah admin decommission 10.0.0.7:9866 --wait
  howdah admin scanners --json

In names and row keys \xNN stands for one byte. Most commands need a superuser.
Exit status: 0 done, 1 failed, 2 wrong usage, 3 something is wrong or a wait ran out, 5 cluster out of reach.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    addresses: Addresses,
    /// Print JSON, one object a line
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(clap::Args)]
struct Addresses {
    /// The file system [default: $HOWDAH_HDFS, fs.defaultFS, or hdfs://127.0.0.1:8020]
    #[arg(long, global = true, value_name = "hdfs://HOST:PORT", display_order = 100)]
    fs: Option<String>,
    /// The Master or a RegionServer [default: $HOWDAH_HBASE, the settings, or 127.0.0.1:16000]
    #[arg(long, global = true, value_name = "HOST:PORT", display_order = 100)]
    hbase: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the space, the health and the DataNodes of the file system
    #[command(after_help = "Examples:\n  howdah admin report\n  howdah admin report --tables --json")]
    Report {
        /// Show the Master and the RegionServers instead
        #[arg(long)]
        tables: bool,
    },
    Credentials(credentials::Flags),
    Fsck(fsck::Flags),
    Rescue(rescue::Rescue),
    Safemode(namenode::SafeMode),
    Namenodes(namenodes::Namenodes),
    /// Have the NameNode write an image of its namespace now
    #[command(after_help = "Example:\n  howdah admin checkpoint")]
    Checkpoint,
    BlockReport(datanodes::BlockReport),
    Decommission(decommission::Decommission),
    Maintenance(decommission::Maintenance),
    Recommission(decommission::Recommission),
    /// Have the NameNode read its files of hosts and racks again
    #[command(after_help = "Example:\n  howdah admin refresh-nodes")]
    RefreshNodes,
    OpenFiles(leases::OpenFiles),
    Recover(leases::Recover),
    Regions(tables::Regions),
    Drain(drain::Flags),
    Salvage(salvage::Flags),
    Scanners(tables::Scanners),
}

/// What a command that could ask has found. Its value is the exit status.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Good = 0,
    Bad = 3,
}

impl Verdict {
    fn good_if(is_good: bool) -> Self {
        if is_good { Self::Good } else { Self::Bad }
    }
}

pub async fn run(Flags { command, addresses, json }: Flags, settings: Settings) -> ExitCode {
    let mut output = Output::new(json);
    let outcome = dispatch(command, &addresses, &settings, &mut output).await;
    let flushed = output.flush();
    match outcome.and_then(|verdict| flushed.map(|()| verdict)) {
        Ok(verdict) => (verdict as u8).into(),
        Err(Failure { status: Status::Unread, .. }) => UNREAD.into(),
        Err(Failure { status, message }) => {
            output.note(message);
            (status as u8).into()
        }
    }
}

async fn dispatch(command: Command, addresses: &Addresses, settings: &Settings, out: &mut Output) -> Outcome {
    let fs = async || connect(addresses.fs.clone(), settings).await;
    // Connecting takes a leader, and a list of the members matters most when there is none.
    let fs_as_it_is = async || {
        let url = crate::locate::file_system(addresses.fs.clone(), settings)?;
        Outcome::Ok(crate::fs::builder(&url, settings).build()?)
    };
    let admin = async || crate::table::connect(addresses.hbase.clone(), settings).await.map(|it| it.admin());
    match command {
        Command::Report { tables: false } => report::of_files(&fs().await?, out).await,
        Command::Report { tables: true } => report::of_tables(&admin().await?, out).await,
        Command::Credentials(command) => command.run(addresses, settings, out).await,
        Command::Fsck(command) => command.run(&fs().await?, out).await,
        Command::Rescue(command) => command.run(&fs().await?, out).await,
        Command::Safemode(command) => command.run(&fs().await?, out).await,
        Command::Namenodes(command) => command.run(&fs_as_it_is().await?, out).await,
        Command::Checkpoint => namenode::checkpoint(&fs().await?, out).await,
        Command::BlockReport(command) => command.run(&fs().await?, out).await,
        Command::Decommission(command) => command.run(&fs().await?, out).await,
        Command::Maintenance(command) => command.run(&fs().await?, out).await,
        Command::Recommission(command) => command.run(&fs().await?, out).await,
        Command::RefreshNodes => datanodes::refresh(&fs().await?, out).await,
        Command::OpenFiles(command) => command.run(&fs().await?, out).await,
        Command::Recover(command) => command.run(&fs().await?, out).await,
        Command::Regions(command) => command.run(&admin().await?, out).await,
        Command::Drain(command) => command.run(&admin().await?, out).await,
        Command::Salvage(command) => command.run(&admin().await?, out).await,
        Command::Scanners(command) => command.run(&admin().await?, out).await,
    }
}

async fn connect(url: Option<String>, settings: &Settings) -> Outcome<FileSystem> {
    crate::fs::connect(&crate::locate::file_system(url, settings)?, settings).await.map_err(|error| {
        match error.kind() {
            fs::ErrorKind::Unavailable => Failure::from(error).and(HOW_TO_START),
            _ => error.into(),
        }
    })
}

impl From<fs::Error> for Failure {
    fn from(error: fs::Error) -> Self {
        let failure = Self::new(Status::Failed, printable(&error.to_string()));
        match error.kind() {
            fs::ErrorKind::PermissionDenied => failure.and(WHO_ACTS),
            // A NameNode that refuses for this cause has been reached.
            _ if error.exception() == Some(exception::SAFE_MODE) => failure,
            fs::ErrorKind::Unavailable => Self { status: Status::Unavailable, ..failure },
            _ => failure,
        }
    }
}

/// How Apache's NameNode answers a call of Howdah's own.
fn is_not_served(error: &fs::Error) -> bool {
    error.exception() == Some(NO_SUCH_METHOD)
}

/// A path as the NameNode spells it.
fn parse_path(text: &str) -> Result<String, &'static str> {
    let names: Vec<_> = text.split('/').filter(|name| !name.is_empty()).collect();
    if text.starts_with('/') { Ok(format!("/{}", names.join("/"))) } else { Err("a path starts with a slash") }
}

/// Asks again and again until the answer is yes, or the seconds are over. Gives the last answer.
#[expect(clippy::disallowed_methods, reason = "the command line is no role")]
async fn wait_until(seconds: Option<u64>, mut holds: impl AsyncFnMut() -> Outcome<bool>) -> Outcome<bool> {
    let began = std::time::Instant::now();
    while !holds().await? {
        if seconds.is_some_and(|limit| began.elapsed().as_secs() >= limit) {
            return Ok(false);
        }
        tokio::time::sleep(POLL_PAUSE).await;
    }
    Ok(true)
}
