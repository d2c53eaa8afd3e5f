//! The `howdah` command.

mod fs;
mod role;
mod serve;
mod settings;
mod table;
mod up;

use std::error::Error;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use settings::SettingFlags;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// HDFS and HBase in one small binary.
#[derive(Parser)]
#[command(name = "howdah", version, after_help = "Start with: howdah up")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: SettingFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole cluster in this process
    Up(up::Flags),
    #[command(flatten)]
    Role(role::Command),
    /// Create tables, and write and read their rows
    Table(table::Flags),
    /// Put, get, show and list files
    Fs(fs::Flags),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("HOWDAH_LOG", "info"))
        .format_timestamp_millis()
        .init();
    match run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("howdah: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { command, settings }: Arguments) -> Outcome {
    let settings = settings.read()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match command {
            Command::Up(flags) => up::run(flags, settings).await,
            Command::Role(command) => role::run(command, settings).await,
            Command::Table(flags) => table::run(flags).await,
            Command::Fs(flags) => fs::run(flags, settings).await,
        }
    })
}
