//! Copies in, out and within: `put`, `get`, `getmerge`, `cp` and `appendToFile`.

mod local;
mod place;
mod remote;
mod transfer;

use futures::{StreamExt, TryStreamExt, stream};
use howdah::Bytes;

use super::contents::{Cat, Checks};
use super::paths::{Entry, Item};
use super::shell::Shell;
use crate::Outcome;
use local::{Local, STANDARD_STREAM};
pub use place::Destination;
use place::{Kept, Node, Place};
use transfer::{Options, Transfer, interruption};

#[derive(clap::Args)]
struct CopyFlags {
    /// Replace files that exist
    #[arg(short, long)]
    force: bool,
    /// How many files to copy at once
    #[arg(short, long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: u16,
    /// For Hadoop's scripts. A draft is written all the same.
    #[arg(short, hide = true)]
    direct: bool,
    /// For Hadoop's scripts. There is no queue.
    #[arg(short, hide = true)]
    queue_length: Option<u32>,
}

impl CopyFlags {
    fn keeping(&self, kept: Kept) -> Options {
        Options { force: self.force, parallel_files: self.threads.into(), kept }
    }
}

fn times_and_mode(is_asked: bool) -> Kept {
    Kept { times: is_asked, mode: is_asked, ..Kept::default() }
}

/// The sources, and the target, which is the last word or else the working directory.
fn split(words: &[String]) -> (&[String], &str) {
    match words {
        [sources @ .., target] if !sources.is_empty() => (sources, target),
        _ => (words, "."),
    }
}

fn nodes(shell: &Shell, items: Vec<Item>) -> Outcome<Vec<Node>> {
    let nodes = items.into_iter().map(|item| shell.tolerate(item.existing().map(|entry| entry.status.into())));
    nodes.filter_map(Result::transpose).collect()
}

/// Copy local files and trees in. A file appears under its name only when it is whole
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  howdah fs put photos/ *.csv /incoming/\n  pg_dump shop | howdah fs put -f - /backups/shop.sql"
)]
pub struct Put {
    #[command(flatten)]
    flags: CopyFlags,
    /// Keep times and modes
    #[arg(short, long)]
    preserve: bool,
    /// Local paths, or - for standard input; then the target
    #[arg(required = true, value_name = "SOURCES... TARGET")]
    words: Vec<String>,
}

impl Put {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let (sources, spelled) = split(&self.words);
        let (target, mut found) = (shell.single(spelled).await?, Vec::new());
        for source in sources {
            found.extend(shell.tolerate(Local::source(source))?);
        }
        if found.is_empty() {
            return Ok(());
        }
        let destination = Destination::find(shell, &target.path, spelled, sources.len()).await?;
        let options = self.flags.keeping(times_and_mode(self.preserve));
        Transfer::new(shell, shell, options).copy(&Local, found, &destination).await
    }
}

/// Copy files and trees out. A file appears under its name only when it is whole
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah fs get /reports\n  howdah fs get -f '/logs/*.gz' downloads")]
pub struct Get {
    #[command(flatten)]
    flags: CopyFlags,
    /// Keep times and modes
    #[arg(short, long)]
    preserve: bool,
    #[command(flatten)]
    checks: Checks,
    /// Paths; then the local target, or - for standard output
    #[arg(required = true, value_name = "SOURCES... TARGET")]
    words: Vec<String>,
}

impl Get {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let (sources, target) = split(&self.words);
        if target == STANDARD_STREAM {
            return Cat { checks: self.checks, paths: sources.into() }.run(shell).await;
        }
        let items = shell.items(sources).await?;
        let destination = Destination::find(&Local, target, target, items.len()).await?;
        let options = self.flags.keeping(times_and_mode(self.preserve));
        Transfer::new(shell, &Local, options).copy(shell, nodes(shell, items)?, &destination).await
    }
}

/// Join files, and those in directories, into one local file, which is replaced
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs getmerge /out result.csv")]
pub struct Getmerge {
    /// Put a line break after each file; also spelled -nl
    #[arg(long)]
    newline: bool,
    /// But none for an empty file
    #[arg(long)]
    skip_empty_file: bool,
    #[arg(required = true)]
    sources: Vec<String>,
    target: String,
}

impl Getmerge {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let mut files = Vec::new();
        let gather = async |entry: &Entry| {
            match entry.status.is_dir {
                true => files.extend(shell.sorted_children(entry).await?.into_iter().map(|entry| entry.status)),
                false => files.push(entry.status.clone()),
            }
            Ok(())
        };
        shell.visit(&self.sources, false, gather).await?;
        if shell.has_failed() {
            return Ok(());
        }
        files.retain(|file| !file.is_dir && (file.length > 0 || !self.skip_empty_file));
        let (length, ending) = (files.iter().map(|file| file.length).sum(), self.newline.then_some(Bytes::from("\n")));
        let parts = stream::iter(&files).then(async |file| -> Outcome<_> {
            Ok(shell.read(&file.path).await?.chain(stream::iter(ending.clone().map(Ok))))
        });
        let options = Options { force: true, parallel_files: 1, kept: Kept::default() };
        Transfer::new(shell, &Local, options).store(parts.try_flatten().boxed_local(), length, &self.target).await
    }
}

/// Copy files and trees within the file system. A file appears under its name only when it is whole
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  howdah fs cp /reports /archive/reports-2026\n  howdah fs cp -f -ptopax /a.csv /b.csv"
)]
pub struct Cp {
    #[command(flatten)]
    flags: CopyFlags,
    /// Keep times, owners and permissions; or by letter those, ACLs and xattrs
    #[arg(short, long, value_name = "topax", num_args = 0..=1, require_equals = true, default_missing_value = "top")]
    preserve: Option<Kept>,
    #[arg(required = true)]
    sources: Vec<String>,
    target: String,
}

impl Cp {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let (target, items) = (shell.single(&self.target).await?, shell.items(&self.sources).await?);
        let destination = Destination::find(shell, &target.path, &self.target, items.len()).await?;
        let mut sources = Vec::new();
        for source in nodes(shell, items)? {
            let copy = destination.path_for(&source.name).and_then(|copy| {
                let is_inside = format!("{copy}/").starts_with(&format!("{}/", source.path));
                if is_inside {
                    Err(format!("{:?} cannot be copied into itself", source.path).into())
                } else {
                    Ok(source)
                }
            });
            sources.extend(shell.tolerate(copy)?);
        }
        let options = self.flags.keeping(self.preserve.unwrap_or_default());
        Transfer::new(shell, shell, options).copy(shell, sources, &destination).await
    }
}

/// Add local files to the end of a file, which is made if it is missing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  date | howdah fs appendToFile - /logs/runs")]
pub struct AppendToFile {
    /// Local files, or - for standard input; then the target
    #[arg(value_name = "SOURCES... TARGET")]
    words: Vec<String>,
}

impl AppendToFile {
    pub async fn run(self, shell: &Shell) -> Outcome {
        // Here Hadoop's status is 1, and not that of a wrong command line.
        let Some((target, sources @ [_, ..])) = self.words.split_last() else {
            return Err("appendToFile needs a source and a target".into());
        };
        if sources.len() > 1 && sources.iter().any(|source| source == STANDARD_STREAM) {
            return Err("standard input has to be the only source".into());
        }
        // Nothing is added unless every source is there.
        for source in sources {
            if Local::source(source)?.is_dir {
                return Err(format!("{source:?} is a directory").into());
            }
        }
        let (Item { path, status, .. }, interruption) = (shell.single(target).await?, interruption()?);
        let mut file = if status.is_some() { shell.fs.append(&path).await? } else { shell.fs.create(&path).await? };
        let appending = async {
            for source in sources {
                remote::write_pieces(Local.read(source).await?, &mut file).await?;
            }
            Ok(())
        };
        // The file is closed whatever happens, so that the next writer need not wait for its lease.
        let outcome: Outcome = tokio::select! {
            biased;
            interrupted = interruption => {
                shell.tolerate(file.close().await.map_err(Into::into))?;
                interrupted.exit()
            }
            outcome = appending => outcome,
        };
        outcome.and(file.close().await.map_err(Into::into))
    }
}
