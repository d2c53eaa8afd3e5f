//! The `howdah` command.

mod admin;
mod allocator;
mod backup;
mod bench;
mod completions;
mod exec;
mod fault;
mod fs;
mod http;
mod locate;
mod migrate;
mod role;
mod serve;
mod settings;
mod table;
mod up;

use std::error::Error;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use settings::SettingFlags;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const EXAMPLES: &str = "\
Examples:
  howdah up                         # a whole cluster; then, in another terminal:
  howdah fs put report.csv /
  howdah table create users info";

/// HDFS and HBase in one small binary.
#[derive(Parser)]
#[command(name = "howdah", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: SettingFlags,
}

// Deferred, or each start would build the flags of every command.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a whole cluster in this process
    #[command(after_help = up::EXAMPLES)]
    Up(up::Flags),
    /// Run a command against a temporary cluster of its own
    Exec(exec::Flags),
    #[command(flatten)]
    Role(role::Command),
    /// Create tables, and write and read their rows
    Table(table::Flags),
    /// Work with files, as `hadoop fs` does
    Fs(fs::Flags),
    /// Check and look after a running cluster
    Admin(admin::Flags),
    /// Copy a serving cluster's files and tables to a local directory
    Backup(backup::Backup),
    /// Bring back a whole cluster, a path or a table from a backup
    Restore(backup::Restore),
    /// Move in from Apache HDFS and HBase, and back out
    Migrate(migrate::Flags),
    /// Break a cluster on purpose
    Fault(fault::Flags),
    /// Print the script with which a shell completes these commands
    Completions(completions::Flags),
    /// Measure a cluster, Howdah's or Apache's
    Bench(bench::Flags),
}

fn main() -> ExitCode {
    let arguments = fs::parse_arguments::<Arguments>();
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("HOWDAH_LOG", "info"))
        .format_timestamp_millis()
        .init();
    match run(arguments) {
        Ok(status) => status,
        Err(error) => {
            eprintln!("howdah: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { command, settings }: Arguments) -> Outcome<ExitCode> {
    let (conf, settings) = (settings.conf.clone(), settings.read()?);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let outcome = match command {
            Command::Exec(flags) => return Ok(exec::run(flags, settings, conf).await),
            Command::Up(flags) => up::run(flags, settings).await,
            Command::Role(command) => role::run(command, settings).await,
            Command::Table(flags) => return Ok(table::run(flags, settings).await),
            Command::Admin(flags) => return Ok(admin::run(flags, settings).await),
            Command::Fs(flags) => return fs::run(flags, settings).await,
            Command::Backup(flags) => return flags.run(settings).await,
            Command::Restore(flags) => return flags.run(settings).await,
            Command::Migrate(flags) => return flags.run(settings).await,
            Command::Fault(flags) => fault::run(flags).await,
            Command::Completions(flags) => completions::run(flags, Arguments::command()),
            Command::Bench(flags) => bench::run(flags, settings).await,
        };
        outcome.map(|()| ExitCode::SUCCESS)
    })
}
