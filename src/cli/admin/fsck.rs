//! Checks a tree from listings with block locations, which any NameNode gives a page at a time. No data is read.

use std::collections::BTreeSet;

use bytes::Bytes;
use howdah::fs::{ErrorKind, FileSystem};
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::hdfs::file_status::Kind;
use howdah_protocol::hdfs::{FileStatus, GetListing, ListCorruptFileBlocks, LocatedBlock, snapshot_path};
use serde::Serialize;
use serde_json::json;

use super::output::{Output, columns, shown, size};
use super::{Outcome, Verdict, namenode, parse_path};
use crate::table::Failure;

const EXAMPLES: &str = "\
Examples:
  howdah admin fsck
  howdah admin fsck --all /reports/2026.csv
  howdah admin fsck --quick --json

Exit status: 0 every block can be read, 3 some block is missing or corrupt, 1 not all could be checked,
5 cluster out of reach.";

/// Find the files that have missing, corrupt or under-replicated blocks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Flags {
    /// A file, or a directory with all below it
    #[arg(default_value = "/", value_parser = parse_path)]
    path: String,
    /// List the sound blocks too
    #[arg(long)]
    all: bool,
    /// Only ask the NameNode which files have lost a block, without walking the tree
    #[arg(long, conflicts_with = "all")]
    quick: bool,
}

#[derive(Default, Serialize)]
struct Totals {
    directories: u64,
    files: u64,
    open_files: u64,
    damaged_files: u64,
    bytes: u64,
    blocks: u64,
    missing_blocks: u64,
    corrupt_blocks: u64,
    under_replicated_blocks: u64,
    unchecked_paths: u64,
    snapshots: u64,
    /// The blocks that only snapshots have. They are among the others.
    snapshot_blocks: u64,
}

struct Check<'a> {
    fs: &'a FileSystem,
    out: &'a mut Output,
    lists_all: bool,
    totals: Totals,
    /// The ids of the blocks that have been judged, if there are snapshots, which share most of them.
    seen: Option<BTreeSet<u64>>,
    is_in_snapshots: bool,
}

impl Flags {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        let is_directory = fs.status(&self.path).await?.is_dir;
        if namenode::is_in_safe_mode(fs).await? {
            out.note("the NameNode is in safe mode; after a start, blocks look missing until their DataNodes report");
        }
        if self.quick {
            return list_damaged(fs, &self.path, out).await;
        }
        let totals = Totals { directories: is_directory.into(), ..Totals::default() };
        let snapshots = snapshots_below(fs, &self.path).await?;
        let seen = (!snapshots.is_empty()).then(BTreeSet::new);
        let mut check = Check { fs, out, lists_all: self.all, totals, seen, is_in_snapshots: false };
        check.trees(vec![self.path.clone()]).await?;
        (check.is_in_snapshots, check.totals.snapshots) = (true, snapshots.len() as u64);
        check.trees(snapshots).await?;
        check.conclude(&self.path)
    }
}

async fn snapshots_below(fs: &FileSystem, top: &str) -> Outcome<Vec<String>> {
    let (prefix, mut snapshots) = (format!("{}/", top.trim_end_matches('/')), Vec::new());
    for directory in fs.snapshottable_directories().await?.iter().filter(|it| format!("{it}/").starts_with(&prefix)) {
        snapshots.extend(fs.list(&snapshot_path(directory, "")).await?.into_iter().map(|snapshot| snapshot.path));
    }
    Ok(snapshots)
}

impl Check<'_> {
    async fn trees(&mut self, mut ahead: Vec<String>) -> Outcome<()> {
        while let Some(path) = ahead.pop() {
            ahead.extend(self.listing(&path).await?.into_iter().rev());
        }
        Ok(())
    }

    /// Checks a file, or the files of a directory. Gives the directories in it.
    async fn listing(&mut self, path: &str) -> Outcome<Vec<String>> {
        let mut request = GetListing { path: path.into(), start_after: Bytes::new(), need_locations: true };
        let mut directories = Vec::new();
        loop {
            let page = match self.fs.client().call(request.clone()).await {
                Err(error) if error.kind() != ErrorKind::Unavailable => {
                    return self.skip(path, &error.to_string()).map(|()| directories);
                }
                // What has been deleted since its parent was listed has no listing.
                outcome => outcome?.listing.unwrap_or_default(),
            };
            for entry in &page.entries {
                let path = match String::from_utf8_lossy(&entry.name) {
                    name if name.is_empty() => path.to_owned(),
                    name => format!("{}/{name}", path.trim_end_matches('/')),
                };
                match entry.kind() {
                    Kind::Directory => directories.push(path),
                    Kind::File => self.file(&path, entry)?,
                    Kind::Symlink => {}
                }
            }
            match page.entries.last() {
                Some(last) if page.remaining > 0 => request.start_after = last.name.clone(),
                _ => break,
            }
        }
        if !self.is_in_snapshots {
            self.totals.directories += directories.len() as u64;
        }
        Ok(directories)
    }

    fn file(&mut self, path: &str, status: &FileStatus) -> Outcome<()> {
        if !self.is_in_snapshots {
            self.totals.files += 1;
            self.totals.bytes = self.totals.bytes.saturating_add(status.length);
        }
        let is_told =
            |blocks: &[LocatedBlock], last: &Option<_>| status.length == 0 || !blocks.is_empty() || last.is_some();
        let Some(located) = status.locations.as_ref().filter(|it| is_told(&it.blocks, &it.last_block)) else {
            return self.skip(path, "this user may not read it");
        };
        if located.erasure_coding.is_some() {
            return self.skip(path, "it is erasure-coded; --quick covers such files");
        }
        let open = located.last_block.as_deref().filter(|_| !located.last_block_complete);
        let settled = located.blocks.iter().filter(|it| open.is_none_or(|open| open.block.id != it.block.id));
        let lost_before = self.totals.missing_blocks + self.totals.corrupt_blocks;
        for (block, is_open) in settled.map(|block| (block, false)).chain(open.map(|block| (block, true))) {
            self.block(path, block, status.replication() as usize, is_open)?;
        }
        self.totals.damaged_files += u64::from(self.totals.missing_blocks + self.totals.corrupt_blocks > lost_before);
        self.totals.open_files += u64::from(located.under_construction);
        Ok(())
    }

    fn block(&mut self, path: &str, located: &LocatedBlock, replication: usize, is_open: bool) -> Outcome<()> {
        if self.seen.as_mut().is_some_and(|seen| !seen.insert(located.block.id)) {
            return Ok(());
        }
        self.totals.snapshot_blocks += u64::from(self.is_in_snapshots);
        let in_service = located.locations.iter().filter(|node| node.standing() == Standing::InService);
        let (replicas, totals) = (if located.corrupt { 0 } else { in_service.count() }, &mut self.totals);
        totals.blocks += 1;
        let (state, count) = match () {
            () if located.locations.is_empty() => ("missing", Some(&mut totals.missing_blocks)),
            () if located.corrupt => ("corrupt", Some(&mut totals.corrupt_blocks)),
            () if replicas < replication => ("under-replicated", Some(&mut totals.under_replicated_blocks)),
            () if is_open => ("open", None),
            () => ("sound", None),
        };
        match count {
            Some(count) => *count += 1,
            None if self.lists_all => {}
            None => return Ok(()),
        }
        let nodes: Vec<_> = located.locations.iter().map(|node| node.id.link_name()).collect();
        let (block, offset) = (&located.block, located.offset);
        let places = if nodes.is_empty() { String::new() } else { format!(", on {}", shown(nodes.join(" "))) };
        self.out.print(
            format_args!(
                "{state:16}  {}: {block} at byte {offset} has {replicas} of {replication} replicas{places}",
                shown(path)
            ),
            json!({
                "state": state,
                "path": path,
                "block": block.to_string(),
                "offset": offset,
                "length": (!is_open).then(|| block.length()),
                "replicas": replicas,
                "replication": replication,
                "datanodes": nodes,
            }),
        )
    }

    fn skip(&mut self, path: &str, cause: &str) -> Outcome<()> {
        self.totals.unchecked_paths += 1;
        self.out.print(
            format_args!("{:16}  {}: {}", "unchecked", shown(path), shown(cause)),
            json!({"state": "unchecked", "path": path, "cause": cause}),
        )
    }

    fn conclude(self, path: &str) -> Outcome {
        let totals = self.totals;
        let status = match (totals.damaged_files, totals.unchecked_paths) {
            (0, 0) => "healthy",
            (0, _) => "incomplete",
            _ => "damaged",
        };
        let facts = [
            ("Directories", totals.directories.to_string()),
            ("Files", format!("{} ({} open, {} damaged)", totals.files, totals.open_files, totals.damaged_files)),
            ("Size", size(totals.bytes)),
            ("Blocks", totals.blocks.to_string()),
            ("Snapshots", format!("{} (with {} blocks of their own)", totals.snapshots, totals.snapshot_blocks)),
            ("Missing", totals.missing_blocks.to_string()),
            ("Corrupt", totals.corrupt_blocks.to_string()),
            ("Under-replicated", totals.under_replicated_blocks.to_string()),
            ("Unchecked paths", totals.unchecked_paths.to_string()),
            ("Status", status.into()),
        ];
        let mut object = json!(totals);
        object["status"] = status.into();
        self.out.print(columns(["Checked", &shown(path)], facts.map(|(name, value)| [name.into(), value])), object)?;
        if totals.damaged_files == 0 && totals.unchecked_paths > 0 {
            return Err(Failure::from(format!("{} path(s) could not be checked", totals.unchecked_paths))
                .and("Each is listed with its cause. HADOOP_USER_NAME names the user to act as."));
        }
        Ok(judge(totals.damaged_files, self.out))
    }
}

async fn list_damaged(fs: &FileSystem, path: &str, out: &mut Output) -> Outcome {
    let (mut request, mut damaged) =
        (ListCorruptFileBlocks { path: path.into(), ..Default::default() }, BTreeSet::new());
    loop {
        let page = fs.client().call(request.clone()).await?.page;
        if page.files.is_empty() {
            break;
        }
        damaged.extend(page.files);
        request.cookie = Some(page.cookie);
    }
    for path in &damaged {
        out.print(format_args!("damaged  {}", shown(path)), json!({"state": "damaged", "path": path}))?;
    }
    let (count, status) = (damaged.len() as u64, if damaged.is_empty() { "healthy" } else { "damaged" });
    out.print(
        format_args!("{} has {count} damaged file(s).", shown(path)),
        json!({"status": status, "damaged_files": count}),
    )?;
    Ok(judge(count, out))
}

fn judge(damaged_files: u64, out: &mut Output) -> Verdict {
    if damaged_files > 0 {
        out.note(format_args!(
            "{damaged_files} file(s) cannot be read in full\n\
             Start the DataNodes that `howdah admin report` calls dead. If that does not help, restore or delete the files.\n\
             `howdah admin rescue` copies what is left of one, and `howdah admin recover --give-up` closes an open one."
        ));
    }
    Verdict::good_if(damaged_files == 0)
}
