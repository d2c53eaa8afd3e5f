//! `howdah fs`: files on any HDFS, with the spellings, the output and the exit statuses of `hadoop fs`.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

mod acls;
mod attributes;
mod contents;
mod copy;
mod find;
mod glob;
pub mod layout;
mod list;
mod mode;
mod names;
mod paths;
mod shell;
mod snapshots;
mod spelling;
mod usage;

use std::process::ExitCode;

use crate::Outcome;
use crate::settings::Settings;
pub use paths::parent;
use shell::Shell;
pub use shell::{HOW_TO_START, builder, connect, printable};
pub use spelling::parse_arguments;

const EXAMPLES: &str = "\
Examples:
  howdah fs mkdir -p /reports /logs
  howdah fs put report.csv /reports
  gzip -c big.log | howdah fs put -f - /logs/big.log.gz
  howdah fs --fs hdfs://namenode:8020 ls -h /reports
  howdah fs cat '/logs/2026-{01,02}-*/part-*' | wc -l
  howdah fs du --json /reports

A path that does not start with a slash is under /user/YOU. Quote a pattern, so that your shell leaves it alone.
Each command can also be spelled as in Hadoop: -put.

Exit status: 0 if all went well, 1 if anything failed, 255 for a wrong command line.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Flags {
    /// The file system [default: $HOWDAH_HDFS, fs.defaultFS, or hdfs://127.0.0.1:8020]
    #[arg(long, global = true, value_name = "hdfs://HOST:PORT", display_order = 100)]
    fs: Option<String>,
    /// Print reports as one JSON object a line
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
#[command(rename_all = "camelCase")]
enum Command {
    Ls(list::Ls),
    Find(find::Find),
    Stat(find::Stat),
    Test(find::Test),
    Du(usage::Du),
    Df(usage::Df),
    Count(usage::Count),
    #[command(alias = "copyFromLocal")]
    Put(copy::Put),
    #[command(alias = "copyToLocal")]
    Get(copy::Get),
    Getmerge(copy::Getmerge),
    Cp(copy::Cp),
    AppendToFile(copy::AppendToFile),
    Cat(contents::Cat),
    Head(contents::Head),
    Tail(contents::Tail),
    Checksum(contents::Checksum),
    Truncate(contents::Truncate),
    Concat(contents::Concat),
    Mkdir(names::Mkdir),
    Touch(names::Touch),
    Touchz(names::Touchz),
    Mv(names::Mv),
    Rm(names::Rm),
    Rmdir(names::Rmdir),
    Chmod(attributes::Chmod),
    Chown(attributes::Chown),
    Chgrp(attributes::Chgrp),
    Setrep(attributes::Setrep),
    Getfacl(acls::Getfacl),
    Setfacl(acls::Setfacl),
    Getfattr(acls::Getfattr),
    Setfattr(acls::Setfattr),
    #[command(flatten)]
    Snapshots(snapshots::Command),
}

pub async fn run(Flags { fs, json, command }: Flags, settings: Settings) -> Outcome<ExitCode> {
    let shell = &Shell::connect(fs, json, settings).await?;
    shell.finish(match command {
        Command::Ls(command) => command.run(shell).await,
        Command::Find(command) => command.run(shell).await,
        Command::Stat(command) => command.run(shell).await,
        Command::Test(command) => command.run(shell).await,
        Command::Du(command) => command.run(shell).await,
        Command::Df(command) => command.run(shell).await,
        Command::Count(command) => command.run(shell).await,
        Command::Put(command) => command.run(shell).await,
        Command::Get(command) => command.run(shell).await,
        Command::Getmerge(command) => command.run(shell).await,
        Command::Cp(command) => command.run(shell).await,
        Command::AppendToFile(command) => command.run(shell).await,
        Command::Cat(command) => command.run(shell).await,
        Command::Head(command) => command.run(shell).await,
        Command::Tail(command) => command.run(shell).await,
        Command::Checksum(command) => command.run(shell).await,
        Command::Truncate(command) => command.run(shell).await,
        Command::Concat(command) => command.run(shell).await,
        Command::Mkdir(command) => command.run(shell).await,
        Command::Touch(command) => command.run(shell).await,
        Command::Touchz(command) => command.run(shell).await,
        Command::Mv(command) => command.run(shell).await,
        Command::Rm(command) => command.run(shell).await,
        Command::Rmdir(command) => command.run(shell).await,
        Command::Chmod(command) => command.run(shell).await,
        Command::Chown(command) => command.run(shell).await,
        Command::Chgrp(command) => command.run(shell).await,
        Command::Setrep(command) => command.run(shell).await,
        Command::Getfacl(command) => command.run(shell).await,
        Command::Setfacl(command) => command.run(shell).await,
        Command::Getfattr(command) => command.run(shell).await,
        Command::Setfattr(command) => command.run(shell).await,
        Command::Snapshots(command) => command.run(shell).await,
    })
}
