//! `howdah table`: the tables of any HBase, and their rows.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

mod escaped;
mod export;
mod failure;
mod grants;
mod import;
pub mod intake;
mod peers;
mod rows;
mod schema;
mod selection;
mod snapshots;
mod transfer;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use howdah::table::{Connection, ErrorKind, Options};
use serde::Serialize;

use crate::settings::{Settings, typed};
pub use escaped::Escaped;
use failure::Outcome;
pub use failure::{Failure, Status};
pub use snapshots::parse_time;
pub use transfer::{Interruption, counted, progress};

/// Someone is waiting, so give up sooner than a program would.
const TIMEOUT: Duration = Duration::from_secs(30);
const TIMEOUT_KEY: &str = "hbase.client.operation.timeout";
const HELP: &str = r"Examples:
  howdah table create users info
  howdah table put users ada info:born 1815
  howdah table scan users --prefix a
  howdah table import users people.csv
  howdah table export users backup.jsonl

In keys, columns and values \xNN stands for one byte; a backslash itself is \x5C.
Exit status: 0 done, 1 failed, 2 wrong usage, 3 no such row, 4 bad lines were skipped, 5 cluster out of reach.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    /// The Master or a RegionServer [default: $HOWDAH_HBASE, the settings, or 127.0.0.1:16000]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    hbase: Option<String>,
    /// Print JSON, one value a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Schema(schema::Command),
    #[command(flatten)]
    Rows(rows::Command),
    #[command(flatten)]
    Grants(grants::Command),
    /// Take, list, clone, restore and delete snapshots
    #[command(subcommand, after_help = "Example:\n  howdah table snapshot create users monday")]
    Snapshot(snapshots::Command),
    /// Replicate to other clusters
    #[command(subcommand, after_help = "Example:\n  howdah table peer add west zk1,zk2,zk3:2181:/hbase")]
    Peer(peers::Command),
    /// Write the rows of a CSV, TSV or JSON Lines file to a table
    Import(import::Flags),
    /// Write one snapshot of a table as CSV, TSV or JSON Lines
    Export(export::Flags),
}

/// Standard output.
struct Output {
    json: bool,
    stream: BufWriter<io::StdoutLock<'static>>,
}

impl Output {
    fn line(&mut self, json: &impl Serialize, text: impl std::fmt::Display) -> io::Result<()> {
        if self.json { write_json(json, &mut self.stream) } else { writeln!(self.stream, "{text}") }
    }
}

fn write_json(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

pub async fn run(Flags { command, hbase, json }: Flags, settings: Settings) -> ExitCode {
    let mut output = Output { json, stream: BufWriter::new(io::stdout().lock()) };
    let outcome = async {
        let connection = connect(hbase, &settings).await?;
        match command {
            Command::Schema(command) => schema::run(command, &connection.admin(), &mut output).await,
            Command::Rows(command) => rows::run(command, &connection, &mut output).await,
            Command::Grants(command) => grants::run(command, &connection.admin(), &mut output).await,
            Command::Snapshot(command) => snapshots::run(command, &connection.admin(), &mut output).await,
            Command::Peer(command) => peers::run(command, &connection.admin(), &mut output).await,
            Command::Import(flags) => import::run(flags, &connection, &mut output).await,
            Command::Export(flags) => export::run(flags, &connection, &mut output).await,
        }
    };
    match outcome.await.and(output.stream.flush().map_err(Failure::from)) {
        Ok(()) | Err(Failure { status: Status::Unread, .. }) => ExitCode::SUCCESS,
        Err(Failure { status, message }) => {
            eprintln!("howdah: {message}");
            ExitCode::from(status as u8)
        }
    }
}

pub async fn connect(hbase: Option<String>, settings: &Settings) -> Outcome<Connection> {
    let timeout = typed(settings).duration(TIMEOUT_KEY, TIMEOUT, Duration::from_millis(1))?;
    let address = crate::locate::tables(hbase, settings).await?;
    // One call that hangs has to leave time for another server to be tried.
    let options = Options::new().operation_timeout(timeout).rpc_timeout(timeout / 2);
    let options = settings.iter().fold(options, |options, (key, value)| options.setting(key, value));
    Connection::connect_with(&address, options).await.map_err(|error| match error.kind() {
        ErrorKind::Unavailable => Failure::from(error)
            .and("Start a cluster with `howdah up`, or name the Master of a running one with --hbase HOST:PORT."),
        _ => error.into(),
    })
}
