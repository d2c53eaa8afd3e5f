//! Writes a backup's files and directories, with their attributes.

use std::io;

use futures::{StreamExt, TryStreamExt, stream};
use howdah::fs::{CreateOptions, FileSystem};
use howdah_protocol::hdfs::acl_entry::{Kind, Scope};
use howdah_protocol::hdfs::{
    AclEntry, InventoryEntry, Mkdirs, ModifyAclEntries, Permission, SetTimes, SetXattr, status_flag, xattr_flag,
};

use super::catalog::{Backup, Entry};
use super::{FILES_AT_ONCE, Report};
use crate::Outcome;
use crate::fs::parent;

/// Until it has its own mode, what is restored is the superuser's alone.
const PRIVATE: u16 = 0o700;
const CHUNK_BYTES: u64 = 512;

pub struct FileRestore<'a> {
    pub fs: &'a FileSystem,
    pub backup: &'a Backup,
    pub report: &'a Report,
}

/// Where `path` goes if `source` goes to `target`, unless it lies elsewhere.
pub fn relocated(path: &str, source: &str, target: &str) -> Option<String> {
    let rest =
        path.strip_prefix(source.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(if path == source { target.into() } else { format!("{}{rest}", target.trim_end_matches('/')) })
}

impl FileRestore<'_> {
    /// Directories get their attributes last. Earlier, a default ACL would pass to the files, a quota could refuse a
    /// draft, and each new entry would change the time.
    pub async fn restore_tree(&self, source: &str, target: &str) -> Outcome {
        let entries = |of_files: bool| {
            let place = move |entry: Entry| {
                let is_wanted = !entry.is_store_file && entry.is_file() == of_files;
                Some((relocated(&entry.path, source, target).filter(|_| is_wanted)?, entry))
            };
            stream::iter(self.backup.entries().filter_map(move |entry| entry.map(place).transpose()))
        };
        entries(false)
            .try_for_each_concurrent(FILES_AT_ONCE, async |(path, _)| self.make_directory(&path).await)
            .await?;
        let restore_file = async |(path, entry): (String, Entry)| {
            let draft = format!("{}/{}", parent(&path).trim_end_matches('/'), self.draft_name(&entry));
            self.restore_file(&entry, &draft, &path, path == target).await
        };
        entries(true).try_for_each_concurrent(FILES_AT_ONCE, restore_file).await?;
        let finish = entries(false).map(async |it| {
            let (path, entry) = it?;
            self.set_attributes(&path, &entry.inode).await
        });
        finish.buffered(FILES_AT_ONCE).try_collect().await
    }

    pub async fn make_directory(&self, path: &str) -> Outcome {
        let permission = Permission { bits: PRIVATE.into() };
        let request =
            Mkdirs { path: path.into(), permission, create_parent: true, unmasked: Some(permission), claim: None };
        Ok(self.fs.client().call(request).await.map(drop)?)
    }

    /// The same in each attempt, so that a later one replaces what an earlier has left.
    pub fn draft_name(&self, entry: &Entry) -> String {
        format!(".restoring-{:016x}-{}", self.backup.summary.lineage, entry.inode.status.file_id())
    }

    /// A file that is damaged in the backup is named, and left out. `may_inherit` says that its directory was there.
    pub async fn restore_file(&self, entry: &Entry, draft: &str, path: &str, may_inherit: bool) -> Outcome {
        if self.fs.exists(path).await? {
            self.report.finished(entry);
            return Ok(());
        }
        match self.write(draft, entry).await {
            Err(error) if error.is::<io::Error>() => {
                self.report.fault(format!("{} is damaged, and is not restored: {error}", entry.name()));
                return Ok(self.fs.delete(draft).await.map(drop)?);
            }
            written => written.map_err(|error| format!("cannot restore {}: {error}", entry.name()))?,
        }
        if may_inherit {
            self.fs.remove_acl(draft).await?;
        }
        if entry.is_store_file {
            self.fs.mkdirs(parent(path)).await?;
        } else {
            self.set_attributes(draft, &entry.inode).await?;
        }
        self.fs.rename(draft, path).await?;
        self.report.finished(entry);
        Ok(())
    }

    async fn write(&self, path: &str, Entry { inode, is_store_file, .. }: &Entry) -> Outcome {
        let options = CreateOptions::new().overwrite(true).sync_blocks(true);
        let options = if *is_store_file { options } else { options.permission(PRIVATE) };
        let options = options.replication(inode.status.replication().try_into()?);
        let options = options.block_size(inode.status.block_size().next_multiple_of(CHUNK_BYTES));
        let mut file = self.fs.create_with(path, options).await?;
        for block in &inode.blocks {
            for piece in self.backup.blocks.read(block)? {
                let piece = piece?;
                self.report.moved(piece.len());
                file.write_bytes(piece).await?;
            }
        }
        Ok(file.close().await?)
    }

    async fn set_attributes(&self, path: &str, inode: &InventoryEntry) -> Outcome {
        let (fs, client, status) = (self.fs, self.fs.client(), &inode.status);
        if !inode.acl.is_empty() {
            // The mode below sets the mask, but only of an ACL that has one.
            let mask = AclEntry { kind: Kind::Mask.into(), scope: Scope::Access.into(), ..AclEntry::default() };
            let mask = inode.acl.iter().any(|entry| entry.scope() == Scope::Access).then_some(mask);
            client
                .call(ModifyAclEntries { path: path.into(), entries: inode.acl.iter().cloned().chain(mask).collect() })
                .await?;
        }
        // The one that was set last is listed first.
        for xattr in inode.xattrs.iter().rev() {
            let flags = Some(xattr_flag::CREATE | xattr_flag::REPLACE);
            client.call(SetXattr { path: path.into(), xattr: Some(xattr.clone()), flags }).await?;
        }
        fs.set_owner(path, Some(&status.owner), Some(&status.group)).await?;
        fs.set_permission(path, status.permission.bits.try_into()?).await?;
        if inode.name_quota.or(inode.space_quota).is_some() {
            fs.set_name_quota(path, inode.name_quota).await?;
            fs.set_space_quota(path, inode.space_quota).await?;
        }
        if status.flags() & status_flag::SNAPSHOTTABLE != 0
            && let Err(error) = fs.allow_snapshots(path).await
        {
            self.report.note(&format!("{path} takes no snapshots here: {error}"));
        }
        let (modification_time, access_time) = (status.modification_time, status.access_time);
        Ok(client.call(SetTimes { path: path.into(), modification_time, access_time }).await.map(drop)?)
    }
}
