//! Listing, verifying and pruning backups. None of it needs the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use jiff::tz::TimeZone;
use serde_json::json;

use super::catalog::Backup;
use super::repository::{Repository, blame, entries, sync_directory};
use super::{INCOMPLETE, Report, add, size};
use crate::Outcome;
use crate::fs::layout;
use crate::table::counted;

pub fn list(repository: &Repository, json: bool) -> Outcome<ExitCode> {
    for_each(repository, json, |backup, report| {
        backup.entries().try_for_each(|entry| entry.map(|entry| report.finished(&entry)))?;
        let (id, millis, omissions) = (backup.id, backup.summary.created_millis, &backup.summary.omissions);
        let (files, tables, bytes) = (report.files.get(), report.tables.get(), report.bytes.get());
        let time = layout::time(UNIX_EPOCH + Duration::from_millis(millis), &TimeZone::system(), "%Y-%m-%d %H:%M:%S");
        let lacks = if omissions.is_empty() { String::new() } else { format!(", {} left out", omissions.len()) };
        report.print(
            format!("{id:>4}  {time}  {}, {}, {}{lacks}", counted(files, "file"), counted(tables, "table"), size(bytes)),
            json!({"id": id, "created": millis, "files": files, "tables": tables, "bytes": bytes, "omissions": omissions}),
        );
        Ok(())
    })
}

/// A block is read once, however many backups have it.
pub fn verify(repository: &Repository, json: bool) -> Outcome<ExitCode> {
    let mut verdicts: BTreeMap<PathBuf, Option<String>> = BTreeMap::new();
    for_each(repository, json, |backup, report| {
        backup
            .summary
            .omissions
            .iter()
            .for_each(|omission| report.fault(format!("in backup {}, {omission}", backup.id)));
        for entry in backup.entries() {
            let entry = entry?;
            for block in &entry.inode.blocks {
                let verdict = verdicts.entry(backup.blocks.path(block)).or_insert_with_key(|path| {
                    let read = backup.blocks.read(block);
                    let error = read
                        .and_then(|mut pieces| pieces.try_for_each(|it| it.map(|it| report.moved(it.len()))))
                        .err()?;
                    // The next backup would otherwise rely on it. It is kept, since most of its bytes may be sound.
                    if error.kind() == std::io::ErrorKind::InvalidData {
                        let _ = fs::rename(path, path.with_extension("damaged"));
                    }
                    Some(error.to_string())
                });
                verdict.iter().for_each(|cause| {
                    report.fault(format!("in backup {}, {} is damaged: {cause}", backup.id, entry.name()))
                });
            }
            report.finished(&entry);
        }
        report.conclude(backup.id, "is read");
        Ok(())
    })
}

/// A catalog that cannot be read is named, and does not keep the others from their turn.
fn for_each(
    repository: &Repository,
    json: bool,
    mut visit: impl FnMut(&Backup, &Report) -> Outcome,
) -> Outcome<ExitCode> {
    let (ids, mut status) = (repository.ids()?, ExitCode::SUCCESS);
    if ids.is_empty() {
        return Backup::read(repository, None).map(|_| status);
    }
    for id in ids {
        let report = Report::new(json);
        let visited = Backup::read(repository, Some(id)).and_then(|backup| {
            add(&report.tables, backup.summary.manifests.len() as u64);
            visit(&backup, &report)
        });
        visited.unwrap_or_else(|error| report.fault(error.to_string()));
        if !report.faults.borrow().is_empty() {
            status = INCOMPLETE.into();
        }
    }
    Ok(status)
}

/// Also deletes what runs that were killed have copied in vain.
pub fn prune(repository: &Repository, keep: usize, report: &Report) -> Outcome {
    let (ids, mut needed) = (repository.ids()?, BTreeSet::new());
    let (old, kept) = ids.split_at(ids.len().saturating_sub(keep));
    for id in kept {
        let backup = Backup::read(repository, Some(*id)).map_err(|error| format!("no backup is deleted: {error}"))?;
        for entry in backup.entries() {
            needed.extend(entry?.inode.blocks.iter().map(|block| backup.blocks.path(block)));
        }
    }
    // The catalogs go first, so that none is ever without its blocks.
    old.iter().map(|id| repository.catalog(*id)).try_for_each(|path| fs::remove_file(&path).map_err(blame(&path)))?;
    sync_directory(&repository.root.join("backups"))?;
    let mut freed = 0;
    for shard in repository.shards()? {
        for path in entries(&shard)?.iter().filter(|path| !needed.contains(&path.with_extension(""))) {
            freed += fs::metadata(path).and_then(|it| fs::remove_file(path).map(|()| it.len())).map_err(blame(path))?;
        }
    }
    let text = format!("Deleted {}, which has freed {}.", counted(old.len() as u64, "older backup"), size(freed));
    report.print(text, json!({"deleted": old, "freed_bytes": freed}));
    Ok(())
}
