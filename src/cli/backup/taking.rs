//! Makes one backup.
//!
//! Each table gets a snapshot, and then the whole file system does. That one keeps the tables' files too, so the others
//! are deleted at once. All is then read from it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::pin;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use howdah::fs::{ErrorKind, FileSystem, InputStream};
use howdah::table::Admin;
use howdah_dfs_client::xattr::full_name;
use howdah_protocol::hbase::{GetTableInventoryRequest, SnapshotManifest, TableInventory};
use howdah_protocol::hdfs::{
    Block, GetBlockLocations, GetInventory, HoldBackupSnapshot, InventoryEntry, SNAPSHOT_DIRECTORY, path_by_id,
    snapshot_path,
};
use howdah_table_model::{SNAPSHOT_MANIFEST, StorePath, snapshot_files, snapshots_directory};
use prost::Message;

use super::catalog::{CatalogWriter, Entry, Summary};
use super::repository::{Blocks, Repository};
use super::{FILES_AT_ONCE, Report, add, lineage, until_interrupted};
use crate::Outcome;

const TABLES_AT_ONCE: usize = 8;
/// For a run that is killed in the moment in which it has them.
const TABLE_SNAPSHOT_TTL: Duration = Duration::from_secs(86_400);
const RENEWAL_PERIOD: Duration = Duration::from_secs(300);
/// With more, the fault is the cluster's and not the files'.
const MAX_OMISSIONS: usize = 100;

struct Run<'a> {
    repository: &'a Repository,
    fs: &'a FileSystem,
    admin: Option<&'a Admin>,
    report: &'a Report,
    blocks: Blocks,
    /// Of the file system's snapshot. The names of the tables' begin with it.
    name: String,
    /// The store files that the tables' snapshots name, and that have not been met yet.
    wanted: RefCell<BTreeSet<String>>,
}

pub async fn take(repository: &Repository, fs: &FileSystem, admin: Option<&Admin>, report: &Report) -> Outcome<u64> {
    let lineage = lineage::begin_run(repository, fs, report).await?;
    let (blocks, name) = (repository.blocks(lineage), format!("howdah-backup-{lineage:016x}"));
    let run = Run { repository, fs, admin, report, blocks, name, wanted: RefCell::default() };
    run.delete_snapshots().await?;
    let outcome = until_interrupted(run.copy_all(lineage)).await;
    if let Err(error) = run.delete_snapshots().await {
        report.note(&format!("the snapshot {} stays until the next backup, or for an hour: {error}", run.name));
    }
    outcome
}

impl Run<'_> {
    async fn copy_all(&self, lineage: u64) -> Outcome<u64> {
        let mut summary = Summary { lineage, ..Summary::default() };
        let mut taken = Vec::new();
        if let Some(admin) = self.admin {
            let inventory = summary.inventory.insert(admin.ask_master(&GetTableInventoryRequest {}).await?);
            taken = self.snapshot_tables(admin, inventory).await?;
        }
        summary.created_millis = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as u64;
        self.hold(false).await?;
        self.delete_table_snapshots().await?;
        // Again, since a copy of the cluster's disks from before the snapshot must not have this run's token.
        if lineage::begin_run(self.repository, self.fs, self.report).await? != lineage {
            return Err("the cluster has been set back meanwhile. Run the backup again".into());
        }
        let root = summary.inventory.as_ref().map(|it| it.root.trim_end_matches('/').to_owned());
        for name in taken {
            let path =
                format!("{}/{name}/{SNAPSHOT_MANIFEST}", snapshots_directory(root.as_deref().unwrap_or_default()));
            let manifest = SnapshotManifest::decode(self.fs.read(&self.frozen(&path)).await?)?;
            self.wanted.borrow_mut().extend(snapshot_files(&manifest)?.into_iter().map(|file| file.link.path));
            summary.manifests.push(manifest);
            add(&self.report.tables, 1);
        }
        let mut catalog = CatalogWriter::new(self.repository)?;
        tokio::select! {
            biased;
            error = self.keep_holding() => return Err(error),
            copied = self.copy_files(root.as_deref(), &mut catalog) => copied?,
        }
        self.wanted.take().into_iter().try_for_each(|path| self.omit(format!("the store file {path} is missing")))?;
        summary.omissions = self.report.faults.borrow().clone();
        Ok(catalog.finish(self.repository, summary)?)
    }

    /// Gives the snapshots' names.
    async fn snapshot_tables(&self, admin: &Admin, inventory: &TableInventory) -> Outcome<Vec<String>> {
        if !self.fs.exists(&inventory.root).await? {
            return Err(format!("the tables are not on this file system, which has no {}", inventory.root).into());
        }
        let snapshots = stream::iter(inventory.tables.iter().enumerate()).map(async |(number, table)| {
            let name = format!("{}-{number}", self.name);
            match admin.snapshot(&name, &table.name, Some(TABLE_SNAPSHOT_TTL)).await {
                Ok(()) => Ok(Some(name)),
                Err(_) if !admin.table_exists(&table.name).await? => Ok(None),
                Err(error) => self.omit(format!("the table {} is left out: {error}", table.name)).map(|()| None),
            }
        });
        Ok(snapshots.buffered(TABLES_AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn hold(&self, is_renewal: bool) -> Outcome {
        Ok(self.fs.client().call(HoldBackupSnapshot { name: self.name.clone(), is_renewal }).await.map(drop)?)
    }

    async fn keep_holding(&self) -> Box<dyn std::error::Error> {
        loop {
            tokio::time::sleep(RENEWAL_PERIOD).await;
            if let Err(error) = self.hold(true).await {
                return error;
            }
        }
    }

    async fn delete_snapshots(&self) -> Outcome {
        if self.fs.exists(&snapshot_path("/", &self.name)).await? {
            self.fs.delete_snapshot("/", &self.name).await?;
        }
        self.delete_table_snapshots().await
    }

    async fn delete_table_snapshots(&self) -> Outcome {
        let Some(admin) = self.admin else { return Ok(()) };
        for snapshot in admin.list_snapshots().await?.iter().filter(|it| it.name.starts_with(&self.name)) {
            admin.delete_snapshot(&snapshot.name).await?;
        }
        Ok(())
    }

    /// Where a path is in the snapshot.
    fn frozen(&self, path: &str) -> String {
        snapshot_path("/", &self.name) + path
    }

    fn omit(&self, cause: String) -> Outcome {
        self.report.fault(cause);
        let is_hopeless = self.report.faults.borrow().len() >= MAX_OMISSIONS;
        if is_hopeless {
            Err(format!("no backup is made, since {MAX_OMISSIONS} things cannot be read").into())
        } else {
            Ok(())
        }
    }

    async fn copy_files(&self, tables_root: Option<&str>, catalog: &mut CatalogWriter) -> Outcome {
        let chosen = self.walk().try_filter_map(async |(path, inode)| Ok(self.choose(path, inode, tables_root)));
        let mut copies = pin!(chosen.map_ok(|(path, entry)| self.copy_file(path, entry)).try_buffered(FILES_AT_ONCE));
        while let Some(copied) = copies.try_next().await? {
            if let Some(entry) = copied {
                self.report.finished(&entry);
                catalog.add(entry)?;
            }
        }
        Ok(())
    }

    /// Everything in the snapshot, by its path. Each directory comes before what is in it.
    fn walk(&self) -> impl Stream<Item = Outcome<(String, InventoryEntry)>> {
        let ask = async |path, start_after| self.fs.client().call(GetInventory { path, start_after }).await;
        let top = stream::once(async move {
            // The name without its last letter sorts just before it.
            let before = Bytes::copy_from_slice(&self.name.as_bytes()[..self.name.len() - 1]);
            let tops = ask(format!("/{SNAPSHOT_DIRECTORY}"), before).await?.entries;
            let mut top = tops.into_iter().find(|it| it.status.name == self.name).ok_or("the snapshot is gone")?;
            top.xattrs.retain(|xattr| full_name(xattr) != lineage::TOKENS);
            Outcome::Ok(("/".to_owned(), top))
        });
        let pages = stream::try_unfold(vec![(String::new(), Bytes::new())], move |mut ahead| async move {
            let Some((directory, after)) = ahead.pop() else { return Outcome::Ok(None) };
            let page = ask(self.frozen(&directory), after).await?;
            ahead.extend(
                page.entries.last().filter(|_| page.has_more).map(|it| (directory.clone(), it.status.name.clone())),
            );
            let path_of =
                |inode: &InventoryEntry| format!("{directory}/{}", String::from_utf8_lossy(&inode.status.name));
            let filled = page.entries.iter().filter(|inode| inode.status.children() > 0);
            ahead.extend(filled.rev().map(|inode| (path_of(inode), Bytes::new())));
            let entries = Vec::from_iter(page.entries.into_iter().map(|inode| Ok((path_of(&inode), inode))));
            Ok(Some((stream::iter(entries), ahead)))
        });
        top.chain(pages.try_flatten())
    }

    /// Of the tables' own directory, only the snapshots' store files are kept.
    fn choose(&self, path: String, inode: InventoryEntry, tables_root: Option<&str>) -> Option<(String, Entry)> {
        let Some(rest) =
            tables_root.and_then(|root| path.strip_prefix(root)).filter(|it| it.is_empty() || it.starts_with('/'))
        else {
            return Some((path.clone(), Entry { path, inode, is_store_file: false }));
        };
        let name = rest.trim_start_matches("/archive").strip_prefix("/data/").filter(|it| StorePath::is_link(it));
        let entry = Entry { path: self.wanted.borrow_mut().take(name?)?, inode, is_store_file: true };
        Some((path, entry))
    }

    /// None if it is left out.
    async fn copy_file(&self, path: String, mut entry: Entry) -> Outcome<Option<Entry>> {
        match self.copy_blocks(&path, &mut entry.inode).await {
            Err(error) if error.is::<howdah::fs::Error>() => {
                // The NameNode answers, so it is the file that cannot be had.
                self.fs.status(&self.frozen(&path)).await?;
                self.omit(format!("{} is left out: {error}", entry.name())).map(|()| None)
            }
            copied => copied.map(|()| Some(entry)),
        }
    }

    async fn copy_blocks(&self, path: &str, inode: &mut InventoryEntry) -> Outcome {
        let (mut input, mut offset) = (None, 0);
        for block in &inode.blocks {
            if !self.blocks.has(block) {
                let input = match &input {
                    Some(input) => input,
                    None => input.insert(self.fs.open(&self.frozen(path)).await?),
                };
                self.copy_block(input, offset, block).await?;
            }
            offset += block.length();
        }
        if inode.is_open() && !self.copy_flushed_tail(inode).await? {
            self.report
                .note(&format!("{path} was being written, and is now deleted or cut, so its end may be missing"));
        }
        Ok(())
    }

    /// A snapshot has only as much of an open file as its writer has told the NameNode of, which may be hours behind.
    /// False if the rest is gone.
    async fn copy_flushed_tail(&self, inode: &mut InventoryEntry) -> Outcome<bool> {
        let (path, offset) = (path_by_id(inode.status.file_id()), inode.status.length);
        let input = match self.fs.open(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            input => input?,
        };
        let Some(length @ 1..) = input.length().checked_sub(offset) else { return Ok(input.length() == offset) };
        // It is a part of no block, so it gets a name that none has.
        let tail = Block::new(inode.status.file_id(), fastrand::u64(1 << 63..), length);
        let copied = self.copy_block(&input, offset, &tail).await;
        let present = match self.fs.client().call(GetBlockLocations { path, offset: 0, length: offset }).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            reply => reply?.locations.unwrap_or_default().blocks,
        };
        // Otherwise the file has been truncated since, and these bytes do not follow the snapshot's.
        let follows =
            present.iter().map(|it| it.block.id).take(inode.blocks.len()).eq(inode.blocks.iter().map(|it| it.id));
        if follows {
            copied?;
            inode.status.length += length;
            inode.blocks.push(tail);
        }
        Ok(follows)
    }

    async fn copy_block(&self, input: &InputStream, offset: u64, block: &Block) -> Outcome {
        let (mut writer, mut pieces) =
            (self.blocks.writer(self.repository, block)?, input.chunks(offset, block.length()));
        let mut length = 0;
        while let Some(piece) = pieces.try_next().await? {
            writer.write(&piece)?;
            self.report.moved(piece.len());
            length += piece.len() as u64;
        }
        if length != block.length() {
            return Err(format!("{block} has got shorter since it was listed. Run the backup again").into());
        }
        Ok(writer.finish().await?)
    }
}
