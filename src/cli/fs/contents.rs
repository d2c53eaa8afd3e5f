//! The bytes of files: `cat`, `head`, `tail`, `checksum`, `truncate` and `concat`.

use std::time::Duration;

use futures::TryStreamExt;
use howdah::fs::InputStream;
use howdah_dfs_client::xattr::hex;
use serde_json::json;

use super::paths::Entry;
use super::shell::{Fatal, Shell};
use crate::Outcome;

/// What `head` and `tail` show.
const PREVIEW_BYTES: u64 = 1024;

async fn print_range(shell: &Shell, file: &InputStream, offset: u64, length: u64) -> Outcome {
    let mut pieces = file.chunks(offset, length);
    while let Some(piece) = pieces.try_next().await? {
        shell.write(&piece)?;
    }
    shell.flush()
}

#[derive(clap::Args)]
pub struct Checks {
    /// For Hadoop's scripts. Checksums are verified all the same.
    #[arg(long, hide = true)]
    ignore_crc: bool,
}

/// Write files to standard output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs cat '/out/part-*' | sort")]
pub struct Cat {
    #[command(flatten)]
    pub checks: Checks,
    #[arg(required = true)]
    pub paths: Vec<String>,
}

impl Cat {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let print = async |entry: &Entry| print_range(shell, &shell.fs.open(entry.file()?).await?, 0, u64::MAX).await;
        shell.visit(&self.paths, false, print).await
    }
}

/// Show the first kilobyte of a file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs head /reports/report.csv")]
pub struct Head {
    path: String,
}

impl Head {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let entry = shell.literal(&self.path).await?.existing()?;
        print_range(shell, &shell.fs.open(entry.file()?).await?, 0, PREVIEW_BYTES).await
    }
}

/// Show the last kilobyte of a file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs tail -f /logs/current")]
pub struct Tail {
    /// Go on showing what is added, as soon as its writer has flushed it
    #[arg(short, long)]
    follow: bool,
    /// How long to wait between two looks
    #[arg(short, long, value_name = "MILLISECONDS", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    sleep: u64,
    path: String,
}

impl Tail {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let entry = shell.literal(&self.path).await?.existing()?;
        let mut shown = None;
        loop {
            let file = shell.fs.open(entry.file()?).await?;
            print_range(shell, &file, shown.unwrap_or(file.length().saturating_sub(PREVIEW_BYTES)), u64::MAX).await?;
            shown = Some(file.length());
            if !self.follow {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(self.sleep)).await;
        }
    }
}

/// Print Hadoop's checksum of files, without reading them
#[derive(clap::Args)]
#[command(after_help = "It depends on the block size too.\n\nExample:\n  howdah fs checksum /original /copy")]
pub struct Checksum {
    /// Print the block size too
    #[arg(short = 'v', long)]
    block_size: bool,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Checksum {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let print = async |entry: &Entry| {
            let checksum = shell.fs.checksum(entry.file()?).await?;
            let (algorithm, digits, block_size) = (&checksum.algorithm, hex(&checksum.bytes), entry.status.block_size);
            let more = if self.block_size { format!("\tBlockSize={block_size}") } else { String::new() };
            let object =
                || json!({"path": entry.path(), "algorithm": algorithm, "checksum": digits, "block_size": block_size});
            shell.print(format!("{}\t{algorithm}\t{digits}{more}", entry.shown), object)
        };
        shell.visit(&self.paths, false, print).await
    }
}

/// Cut files down to a length
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs truncate 0 /logs/current")]
pub struct Truncate {
    /// Print what Hadoop does when it waits for the DataNodes. This command always waits
    #[arg(short, long)]
    wait: bool,
    /// In bytes
    length: u64,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Truncate {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let (length, mut waited_for) = (self.length, Vec::new());
        let cut = async |entry: &Entry| {
            let (path, shown) = (entry.file()?, &entry.shown);
            if length > entry.status.length {
                let cause = format!("{path:?} has only {} bytes, and truncate cannot add any", entry.status.length);
                return Err(Fatal::Misuse(cause).into());
            }
            let blocks = shell.fs.block_locations(path).await?;
            shell.fs.truncate(path, length).await?;
            match blocks.iter().any(|block| block.offset < length && length < block.offset + block.length) {
                false => shell.remark(format_args!("Truncated {shown} to length: {length}")),
                true if self.wait => {
                    waited_for.push(shown.clone());
                    Ok(())
                }
                true => shell.remark(format_args!(
                    "Truncating {shown} to length: {length}. \
                     Wait for block recovery to complete before further updating this file."
                )),
            }
        };
        shell.visit(&self.paths, false, cut).await?;
        waited_for.iter().try_for_each(|shown| {
            shell.remark(format_args!("Waiting for {shown} ..."))?;
            shell.remark(format_args!("Truncated {shown} to length: {length}"))
        })
    }
}

/// Move the bytes of files to the end of another in their directory, without copying them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs concat /out/all '/out/part-*'")]
pub struct Concat {
    target: String,
    #[arg(required = true)]
    sources: Vec<String>,
}

impl Concat {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let target = shell.single(&self.target).await?.existing()?;
        let sources: Vec<_> = shell.items(&self.sources).await?.into_iter().map(|item| item.path).collect();
        if shell.has_failed() { Ok(()) } else { Ok(shell.fs.concat(target.file()?, &sources).await?) }
    }
}
