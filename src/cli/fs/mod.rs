//! `howdah fs`: files on any HDFS, with Hadoop's spellings.

mod copy;
mod list;

use std::io::{self, Write};
use std::path::PathBuf;

use howdah::fs::{ErrorKind, FileSystem};

use crate::Outcome;
use crate::settings::Settings;

const DEFAULT_URL: &str = "hdfs://127.0.0.1:8020";
const EXAMPLES: &str = "\
Examples:
  howdah fs put report.csv /reports/
  gzip -c big.log | howdah fs put -f - /logs/big.log.gz
  howdah fs --fs hdfs://namenode:8020 ls /reports
  howdah fs cat /reports/report.csv

A path that does not start with a slash is under /user/YOU. Each command can also be spelled as in Hadoop: -put.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Flags {
    /// The file system [default: fs.defaultFS, or hdfs://127.0.0.1:8020]
    #[arg(long, global = true, value_name = "hdfs://HOST:PORT")]
    fs: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy a local file in. It appears under its name only when it is whole
    #[command(alias = "-put")]
    Put {
        /// Replace the target if it exists
        #[arg(short, long)]
        force: bool,
        /// A local file, or - for standard input
        source: PathBuf,
        /// The new file, or a directory for it; missing directories are made
        #[arg(default_value = ".")]
        target: String,
    },
    /// Copy a file out. It appears under its name only when it is whole
    #[command(alias = "-get")]
    Get {
        /// Replace the target if it exists
        #[arg(short, long)]
        force: bool,
        /// The file to copy
        source: String,
        /// A local file or directory, or - for standard output
        #[arg(default_value = ".")]
        target: PathBuf,
    },
    /// Write files to standard output
    #[command(alias = "-cat")]
    Cat {
        #[arg(required = true)]
        paths: Vec<String>,
    },
    /// List directories or files
    #[command(alias = "-ls")]
    Ls {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        #[arg(default_value = ".")]
        paths: Vec<String>,
    },
}

/// The file system that the command was pointed at.
struct Remote {
    fs: FileSystem,
    url: String,
    home: String,
}

impl Remote {
    async fn connect(url: Option<String>, settings: Settings) -> Outcome<Self> {
        let url = url.or_else(|| settings.get("fs.defaultFS").cloned()).unwrap_or_else(|| DEFAULT_URL.into());
        let builder =
            settings.into_iter().fold(FileSystem::builder(&url), |builder, (key, value)| builder.setting(key, value));
        let fs = builder.connect().await.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => {
                format!("{error}\nStart a cluster with `howdah up`, or name a running one with --fs hdfs://HOST:PORT.")
            }
            _ => error.to_string(),
        })?;
        Ok(Self { home: format!("/user/{}", fs.user()), url: url.trim_end_matches('/').into(), fs })
    }

    /// The absolute path that an argument means, without `.`, `..` or repeated slashes.
    fn resolve(&self, argument: &str) -> Outcome<String> {
        let path = match argument.strip_prefix(&self.url).or_else(|| argument.strip_prefix("hdfs://")) {
            Some("") => "/",
            Some(path) if path.starts_with('/') => path,
            Some(_) => {
                return Err(format!("{argument:?} is not on {}; name its file system with --fs", self.url).into());
            }
            None if argument.is_empty() => return Err("a path is empty".into()),
            None if argument.starts_with('/') => argument,
            None => &format!("{}/{argument}", self.home),
        };
        let mut names = Vec::new();
        for name in path.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()),
                _ => names.push(name),
            }
        }
        Ok(format!("/{}", names.join("/")))
    }
}

pub async fn run(Flags { fs, command }: Flags, settings: Settings) -> Outcome {
    let remote = Remote::connect(fs, settings).await?;
    let outcome = execute(&remote, command).await;
    match outcome.as_ref().map_err(|error| error.downcast_ref::<io::Error>()) {
        // Whoever reads the output has seen enough, as with `| head`.
        Err(Some(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => outcome,
    }
}

async fn execute(remote: &Remote, command: Command) -> Outcome {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match command {
        Command::Put { force, source, target } => copy::put(remote, &source, &target, force).await?,
        Command::Get { source, target, .. } if target.as_os_str() == "-" => {
            copy::cat(remote, &source, &mut out).await?
        }
        Command::Get { force, source, target } => copy::get(remote, &source, target, force).await?,
        Command::Cat { paths } => {
            for path in paths {
                copy::cat(remote, &path, &mut out).await?;
            }
        }
        Command::Ls { json, paths } => {
            for path in paths {
                list::list(&remote.fs, &remote.resolve(&path)?, json, &mut out).await?;
            }
        }
    }
    Ok(out.flush()?)
}
