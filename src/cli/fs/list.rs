//! `ls`.

use std::time::SystemTime;

use futures::StreamExt;
use howdah::fs::FileStatus;
use jiff::tz::TimeZone;

use super::layout::{self, Sizes};
use super::paths::Entry;
use super::shell::{Shell, printable};
use crate::Outcome;

/// A recursive listing widens its columns for this many entries at a time, as Hadoop's does.
const GROUP: usize = 100;

/// List directories or files
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  howdah fs ls -h /logs\n  howdah fs ls -t -r '/logs/*.gz'\n  howdah fs ls -R --json /"
)]
pub struct Ls {
    /// Print only the paths
    #[arg(short = 'C', long)]
    paths_only: bool,
    /// List a directory itself, not its entries
    #[arg(short, long)]
    directory: bool,
    /// List everything below, by name
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Sort by time, the newest first
    #[arg(short = 't', long)]
    by_time: bool,
    /// Sort by size, the largest first
    #[arg(short = 'S', long)]
    by_size: bool,
    /// Reverse the order
    #[arg(short, long)]
    reverse: bool,
    /// Show and sort by the time of access
    #[arg(short = 'u', long)]
    access_time: bool,
    /// Print ? for control characters, as is always done on a terminal
    #[arg(short = 'q', long)]
    hide_control: bool,
    #[command(flatten)]
    sizes: Sizes,
    #[arg(default_value = ".")]
    paths: Vec<String>,
}

struct Listing<'a> {
    flags: &'a Ls,
    shell: &'a Shell,
    zone: TimeZone,
    /// Of the replication, the owner, the group and the length. They only ever grow.
    widths: [usize; 4],
}

impl Ls {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let mut listing = Listing { flags: &self, shell, zone: TimeZone::system(), widths: [3, 0, 0, 10] };
        let list = async |entry: &Entry| match entry.status.is_dir && !self.directory {
            true if self.recursive => listing.tree(entry).await,
            true => listing.directory(entry).await,
            false => {
                listing.widen(&entry.status);
                listing.print(entry)
            }
        };
        shell.visit(&self.paths, false, list).await
    }

    fn time(&self, status: &FileStatus) -> SystemTime {
        if self.access_time { status.accessed } else { status.modified }
    }

    /// From the order of their names, which ties keep.
    fn sort(&self, entries: &mut [Entry]) {
        if !self.by_time && !self.by_size {
            return if self.reverse {
                entries.reverse()
            };
        }
        entries.sort_by(|Entry { status: one, .. }, Entry { status: other, .. }| {
            let rising =
                if self.by_time { self.time(one).cmp(&self.time(other)) } else { one.length.cmp(&other.length) };
            if self.reverse { rising } else { rising.reverse() }
        });
    }
}

impl Listing<'_> {
    async fn directory(&mut self, directory: &Entry) -> Outcome {
        let mut entries = self.shell.sorted_children(directory).await?;
        if !entries.is_empty() && !self.flags.paths_only {
            self.shell.remark(format_args!("Found {} items", entries.len()))?;
        }
        self.flags.sort(&mut entries);
        self.group(&entries).await
    }

    async fn tree(&mut self, directory: &Entry) -> Outcome {
        if self.flags.by_time || self.flags.by_size || self.flags.reverse {
            // Asked for any order, Hadoop sorts a tree by name.
            return self.group(&self.shell.sorted_children(directory).await?).await;
        }
        let mut groups = self.shell.children(directory).chunks(GROUP);
        while let Some(group) = groups.next().await {
            self.group(&group.into_iter().collect::<Outcome<Vec<_>>>()?).await?;
        }
        Ok(())
    }

    async fn group(&mut self, entries: &[Entry]) -> Outcome {
        entries.iter().for_each(|entry| self.widen(&entry.status));
        for entry in entries {
            self.print(entry)?;
            if self.flags.recursive && entry.status.is_dir {
                self.shell.tolerate(Box::pin(self.tree(entry)).await)?;
            }
        }
        Ok(())
    }

    fn widen(&mut self, status: &FileStatus) {
        let cells = [&status.replication.to_string(), &status.owner, &status.group, &status.length.to_string()];
        self.widths = std::array::from_fn(|column| self.widths[column].max(cells[column].chars().count()));
    }

    fn print(&self, Entry { shown, status }: &Entry) -> Outcome {
        let (flags, object) = (self.flags, || layout::status_object(status));
        if flags.paths_only {
            return self.shell.print(shown, object);
        }
        let ([replications, owners, groups, lengths], FileStatus { owner, group, .. }) = (self.widths, status);
        let (kind, replication) = if status.is_dir { ('d', "-".into()) } else { ('-', status.replication.to_string()) };
        let (mode, acl) = (layout::permission(status.permission), if status.has_acl { '+' } else { ' ' });
        let (length, time) = (flags.sizes.show(status.length), layout::time(flags.time(status), &self.zone, "%F %R"));
        let name = if flags.hide_control { &printable(shown).replace('\t', "?") } else { shown };
        let about = format!("{replication:>replications$} {owner:owners$} {group:groups$} {length:>lengths$} {time}");
        self.shell.print(format_args!("{kind}{mode}{acl}{about} {name}"), object)
    }
}
