//! What a restore may write, and in which order.
//!
//! It never replaces anything. A directory that it is filling bears a mark, by which the same command can go on there
//! after a kill: every file and every table appears whole or not at all, so what exists is passed over.

use howdah::fs::FileSystem;

use super::catalog::Backup;
use super::restored_files::{FileRestore, relocated};
use super::restored_tables::TableRestore;
use super::{Report, Restore};
use crate::Outcome;
use crate::fs::parent;
use crate::settings::Settings;

/// An extended attribute. Its value says what is being restored.
const MARK: &str = "trusted.howdah.restoring";

pub async fn restore(flags: &Restore, settings: &Settings, backup: &Backup, report: &Report) -> Outcome {
    let fs = &flags.cluster.file_system(settings).await?;
    let files = FileRestore { fs, backup, report };
    if let Some(path) = &flags.path {
        return restore_path(&files, &absolute(path)?, &absolute(flags.to.as_ref().unwrap_or(path))?).await;
    }
    let has_tables = backup.summary.inventory.is_some() || flags.table.is_some();
    let admin = if has_tables { flags.cluster.tables(settings).await? } else { None };
    let mut tables = match &admin {
        Some(admin) => Some(TableRestore::new(&files, admin).await?),
        None => None,
    };
    if let Some((table, tables)) = flags.table.as_ref().zip(tables.take_if(|_| flags.table.is_some())) {
        return tables.restore_one(&table.parse()?, &flags.to.as_ref().unwrap_or(table).parse()?).await;
    }
    if !is_marked(&files, "/", "/").await? {
        let table = tables.as_ref().and_then(TableRestore::any_table);
        if let Some(found) = table.or(find_file(fs, tables.as_ref().map(TableRestore::root)).await?) {
            return Err(
                format!("the cluster is not empty: it has {found}. Bring back a part with --path or --table").into()
            );
        }
        mark(&files, "/", "/").await?;
    }
    backup.summary.omissions.iter().for_each(|omission| report.fault(format!("when the backup was made, {omission}")));
    if let Some(tables) = tables {
        tables.restore_all().await?;
    }
    files.restore_tree("/", "/").await?;
    Ok(fs.remove_xattr("/", MARK).await?)
}

async fn restore_path(files: &FileRestore<'_>, source: &str, target: &str) -> Outcome {
    let (fs, backup) = (files.fs, files.backup);
    let mut entries =
        backup.entries().filter(|entry| entry.as_ref().map_or(true, |it| !it.is_store_file && it.path == source));
    let top = entries.next().ok_or_else(|| format!("backup {} has no {source}", backup.id))??;
    let is_begun = !top.is_file() && fs.exists(target).await? && is_marked(files, source, target).await?;
    if !is_begun && fs.exists(target).await? {
        return Err(format!("{target} exists. Move it away, or name another place with --to").into());
    } else if !fs.exists(parent(target)).await? {
        return Err(format!("{} does not exist. Restore that, or name another place with --to", parent(target)).into());
    }
    let omitted = |omission: &&String| {
        omission.strip_prefix("the file ").is_some_and(|rest| relocated(rest, source, target).is_some())
    };
    backup
        .summary
        .omissions
        .iter()
        .filter(omitted)
        .for_each(|it| files.report.fault(format!("when the backup was made, {it}")));
    if top.is_file() {
        return files.restore_tree(source, target).await;
    }
    if !is_begun {
        // Made beside its place, so that it is never there without its mark.
        let draft = format!("{}/{}", parent(target).trim_end_matches('/'), files.draft_name(&top));
        files.make_directory(&draft).await?;
        fs.remove_acl(&draft).await?;
        mark(files, source, &draft).await?;
        fs.rename(&draft, target).await?;
    }
    files.restore_tree(source, target).await?;
    Ok(fs.remove_xattr(target, MARK).await?)
}

fn mark_for(backup: &Backup, source: &str) -> String {
    format!("{:016x} {} {source}", backup.summary.lineage, backup.id)
}

async fn mark(files: &FileRestore<'_>, source: &str, target: &str) -> Outcome {
    Ok(files.fs.set_xattr(target, MARK, mark_for(files.backup, source)).await?)
}

async fn is_marked(files: &FileRestore<'_>, source: &str, target: &str) -> Outcome<bool> {
    Ok(files.fs.xattr(target, MARK).await?.is_some_and(|mark| mark == mark_for(files.backup, source)))
}

/// Any file but the tables' own.
async fn find_file(fs: &FileSystem, tables_root: Option<&str>) -> Outcome<Option<String>> {
    let mut ahead = vec!["/".to_owned()];
    while let Some(directory) = ahead.pop() {
        for entry in fs.list(&directory).await?.into_iter().filter(|entry| Some(&*entry.path) != tables_root) {
            if !entry.is_dir {
                return Ok(Some(format!("the file {}", entry.path)));
            }
            ahead.push(entry.path);
        }
    }
    Ok(None)
}

fn absolute(path: &str) -> Outcome<String> {
    let names = path.strip_prefix('/').ok_or_else(|| format!("the path {path} does not start with a slash"))?;
    Ok(format!("/{}", Vec::from_iter(names.split('/').filter(|name| !name.is_empty())).join("/")))
}
