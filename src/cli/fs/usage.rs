//! Space: `du`, `df` and `count`.

use futures::StreamExt;
use howdah::fs::ContentSummary;
use serde_json::{Value, json};

use super::layout::{Sizes, table};
use super::paths::Entry;
use super::shell::Shell;
use crate::Outcome;

const PARALLEL_SUMMARIES: usize = 16;

fn summary_object(entry: &Entry, summary: &ContentSummary) -> Value {
    json!({
        "path": entry.path(),
        "directories": summary.directories,
        "files": summary.files,
        "length": summary.length,
        "space_consumed": summary.space_consumed,
        "name_quota": summary.name_quota,
        "space_quota": summary.space_quota,
    })
}

#[derive(clap::Args)]
struct Snapshots {
    /// Leave out what only snapshots keep
    #[arg(short = 'x', long)]
    exclude_snapshots: bool,
}

impl Snapshots {
    fn apply(&self, summary: ContentSummary) -> ContentSummary {
        if self.exclude_snapshots { summary.without_snapshots() } else { summary }
    }
}

/// Show the bytes in each entry of a directory, and what their replicas take
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah fs du -h /user\n  howdah fs du -s '/logs/2026-*'")]
pub struct Du {
    /// One total for each path
    #[arg(short, long)]
    summarize: bool,
    /// Print a header
    #[arg(short = 'v', long)]
    header: bool,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    snapshots: Snapshots,
    #[arg(default_value = ".")]
    paths: Vec<String>,
}

impl Du {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let mut rows = Vec::new();
        let mut add = |entry: &Entry, summary: ContentSummary| {
            let summary = self.snapshots.apply(summary);
            if shell.json {
                return shell.line(summary_object(entry, &summary));
            }
            rows.push([self.sizes.show(summary.length), self.sizes.show(summary.space_consumed), entry.shown.clone()]);
            Ok(())
        };
        let measure = async |entry: &Entry| {
            if self.summarize || !entry.status.is_dir {
                return add(entry, shell.fs.content_summary(entry.path()).await?);
            }
            let summaries = shell.children(entry).map(async |child| -> Outcome<_> {
                let child = child?;
                Ok((shell.fs.content_summary(child.path()).await?, child))
            });
            let mut summaries = summaries.buffered(PARALLEL_SUMMARIES);
            while let Some(outcome) = summaries.next().await {
                shell.tolerate(outcome.and_then(|(summary, child)| add(&child, summary)))?;
            }
            Ok(())
        };
        shell.visit(&self.paths, false, measure).await?;
        if self.header && !rows.is_empty() {
            rows.insert(0, ["SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"].map(String::from));
        }
        table(&rows, false).try_for_each(|line| shell.line(line))
    }
}

/// Show the capacity and the free space of the file system
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs df -h")]
pub struct Df {
    #[command(flatten)]
    sizes: Sizes,
    #[arg(default_value = "/")]
    paths: Vec<String>,
}

impl Df {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let mut rows = vec![["Filesystem", "Size", "Used", "Available", "Use%"].map(String::from)];
        let measure = async |_: &Entry| {
            let stats = shell.fs.stats().await?;
            let (url, capacity, used, remaining) = (&shell.url, stats.capacity, stats.used, stats.remaining);
            if shell.json {
                return shell.line(json!({"url": url, "capacity": capacity, "used": used, "remaining": remaining}));
            }
            let percent = (100.0 * used as f64 / capacity.max(1) as f64).round();
            let [capacity, used, remaining] = [capacity, used, remaining].map(|size| self.sizes.show(size));
            rows.push([url.clone(), capacity, used, remaining, format!("{percent}%")]);
            Ok(())
        };
        shell.visit(&self.paths, false, measure).await?;
        if rows.len() == 1 { Ok(()) } else { table(&rows, true).try_for_each(|line| shell.line(line)) }
    }
}

/// Count the directories, files and bytes in trees
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs count -q -h -v '/user/*'")]
pub struct Count {
    /// Show quotas, and what is left of them, too
    #[arg(short, long)]
    quotas: bool,
    /// Show only those
    #[arg(short = 'u', long)]
    only_quotas: bool,
    /// Print a header
    #[arg(short = 'v', long)]
    header: bool,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    snapshots: Snapshots,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Count {
    pub async fn run(self, shell: &Shell) -> Outcome {
        if self.header {
            let (names, space) = (["QUOTA", "REM_QUOTA"], ["SPACE_QUOTA", "REM_SPACE_QUOTA"]);
            shell.remark(self.row(names, space, ["DIR_COUNT", "FILE_COUNT", "CONTENT_SIZE"], "PATHNAME"))?;
        }
        let count = async |entry: &Entry| {
            let summary = shell.fs.content_summary(entry.path()).await?;
            let names = self.quota(summary.name_quota, summary.files + summary.directories);
            let space = self.quota(summary.space_quota, summary.space_consumed);
            let summary = self.snapshots.apply(summary);
            let counts = [summary.directories, summary.files, summary.length].map(|count| self.sizes.show(count));
            shell.print(self.row(names, space, counts, &entry.shown), || summary_object(entry, &summary))
        };
        shell.visit(&self.paths, false, count).await
    }

    fn quota(&self, limit: Option<u64>, used: u64) -> [String; 2] {
        let Some(limit) = limit.map(i128::from) else { return ["none", "inf"].map(String::from) };
        [limit, limit - i128::from(used)].map(|size| self.sizes.show(size))
    }

    fn row<T: std::fmt::Display>(&self, names: [T; 2], space: [T; 2], counts: [T; 3], path: &str) -> String {
        let quotas = format!("{:>12} {:>15} {:>15} {:>15} ", names[0], names[1], space[0], space[1]);
        let counts = format!("{:>12} {:>12} {:>18} ", counts[0], counts[1], counts[2]);
        match (self.only_quotas, self.quotas) {
            (true, _) => quotas + path,
            (_, true) => quotas + &counts + path,
            _ => counts + path,
        }
    }
}
