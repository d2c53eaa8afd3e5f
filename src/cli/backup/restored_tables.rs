//! Brings a backup's tables back as ExportSnapshot would: each is copied in as a snapshot, and cloned.

use std::collections::BTreeSet;

use futures::{TryStreamExt, stream};
use howdah::table::{Admin, Resource};
use howdah_protocol::hbase::{
    CreateNamespaceRequest, GetTableInventoryRequest, GrantRequest, ModifyNamespaceRequest, Namespace,
    SnapshotDescription, SnapshotManifest, TableInventory, UserPermission,
};
use howdah_table_model::{
    INCOMING_SNAPSHOTS, SNAPSHOT_INFO, SNAPSHOT_MANIFEST, SNAPSHOT_VERSION, TableName, archive_directory,
    snapshot_files, snapshots_directory,
};
use prost::Message;

use super::catalog::Entry;
use super::restored_files::FileRestore;
use super::{FILES_AT_ONCE, add};
use crate::Outcome;
use crate::table::counted;

pub struct TableRestore<'a> {
    files: &'a FileRestore<'a>,
    admin: &'a Admin,
    /// The cluster's, before the restore.
    present: TableInventory,
    saved: TableInventory,
}

/// A table on its way in.
struct Incoming<'a> {
    manifest: &'a SnapshotManifest,
    source: TableName,
    target: TableName,
    snapshot: String,
}

impl<'a> TableRestore<'a> {
    pub async fn new(files: &'a FileRestore<'a>, admin: &'a Admin) -> Outcome<Self> {
        let present = admin.ask_master(&GetTableInventoryRequest {}).await?;
        if !files.fs.exists(&present.root).await? {
            return Err(format!("the tables are not on this file system, which has no {}", present.root).into());
        }
        Ok(Self { files, admin, present, saved: files.backup.summary.inventory.clone().unwrap_or_default() })
    }

    pub fn root(&self) -> &str {
        self.present.root.trim_end_matches('/')
    }

    pub fn any_table(&self) -> Option<String> {
        self.present.tables.first().map(|table| format!("the table {}", table.name))
    }

    pub async fn restore_all(&self) -> Outcome {
        for namespace in &self.saved.namespaces {
            self.restore_namespace(namespace).await?;
        }
        let tables = self.saved_tables()?;
        self.bring_in(&tables).await?;
        self.grant(self.saved.grants.clone()).await?;
        self.delete_snapshots(&tables).await
    }

    pub async fn restore_one(&self, source: &TableName, target: &TableName) -> Outcome {
        let table = self.saved_tables()?.into_iter().find(|table| table.source == *source);
        let table = table.ok_or_else(|| format!("backup {} has no table {source}", self.files.backup.id))?;
        let snapshot = format!("{}-{:08x}", table.snapshot, crc_fast::crc32_iscsi(target.as_str().as_bytes()));
        let table = [Incoming { target: target.clone(), snapshot, ..table }];
        // The snapshot goes last, so it shows that an earlier run has made the table and has not ended.
        if self.exists(target) && !self.files.fs.exists(&self.stored_path(&table[0])).await? {
            return Err(format!("the table {target} exists. Drop it, or give another name with --to").into());
        }
        let is_its = |namespace: &&Namespace| namespace.name == target.namespace();
        if !self.present.namespaces.iter().any(|it| is_its(&it)) {
            let saved = self.saved.namespaces.iter().find(is_its);
            self.restore_namespace(saved.ok_or_else(|| format!("there is no namespace {}", target.namespace()))?)
                .await?;
        }
        self.bring_in(&table).await?;
        let renamed = |mut grant: UserPermission| {
            let table = grant.permission.table.as_mut().filter(|it| it.name == Some(source.to_wire()))?;
            table.name = Some(target.to_wire());
            Some(grant)
        };
        self.grant(self.saved.grants.iter().cloned().filter_map(renamed).collect()).await?;
        self.delete_snapshots(&table).await
    }

    fn saved_tables(&self) -> Outcome<Vec<Incoming<'a>>> {
        let backup = self.files.backup;
        let incoming = |(number, manifest): (usize, &'a SnapshotManifest)| {
            let source = TableName::from_wire(&manifest.schema.name)?;
            let snapshot = format!("howdah-restore-{:016x}-{}-{number}", backup.summary.lineage, backup.id);
            Ok(Incoming { manifest, target: source.clone(), source, snapshot })
        };
        backup.summary.manifests.iter().enumerate().map(incoming).collect()
    }

    fn exists(&self, table: &TableName) -> bool {
        self.present.tables.iter().any(|present| present.name == table.as_str())
    }

    async fn restore_namespace(&self, saved: &Namespace) -> Outcome {
        let (namespace, (nonce_group, nonce)) = (saved.clone(), self.admin.nonce());
        match self.present.namespaces.iter().find(|present| present.name == saved.name) {
            None => self.admin.run_procedure(CreateNamespaceRequest { namespace, nonce_group, nonce }).await?,
            Some(present) if present == saved => {}
            Some(_) => self.admin.run_procedure(ModifyNamespaceRequest { namespace, nonce_group, nonce }).await?,
        }
        Ok(())
    }

    /// The manifests come first, since the Master deletes the files in the archive that none names.
    async fn bring_in(&self, tables: &[Incoming<'_>]) -> Outcome {
        let (fs, mut wanted) = (self.files.fs, BTreeSet::new());
        let mut draft_directory = String::new();
        for table in tables.iter().filter(|table| !self.exists(&table.target)) {
            draft_directory = self.incoming_path(table);
            let (name, table_name) = (table.snapshot.clone(), Some(table.source.to_string()));
            let description =
                SnapshotDescription { name, table: table_name, version: Some(SNAPSHOT_VERSION), ..Default::default() };
            fs.write(&format!("{draft_directory}/{SNAPSHOT_INFO}"), description.encode_to_vec()).await?;
            fs.write(&format!("{draft_directory}/{SNAPSHOT_MANIFEST}"), table.manifest.encode_to_vec()).await?;
            wanted.extend(snapshot_files(table.manifest)?.into_iter().map(|file| file.link.path));
        }
        let is_wanted = |entry: &Entry| entry.is_store_file && wanted.contains(&entry.path);
        let entries = self.files.backup.entries().filter(|entry| entry.as_ref().map_or(true, is_wanted));
        let copy = async |entry: Entry| {
            let draft = format!("{draft_directory}/{}", self.files.draft_name(&entry));
            self.files
                .restore_file(&entry, &draft, &format!("{}/{}", archive_directory(self.root()), entry.path), false)
                .await
        };
        stream::iter(entries).try_for_each_concurrent(FILES_AT_ONCE, copy).await?;
        for table in tables {
            self.clone_table(table).await?;
        }
        Ok(())
    }

    async fn clone_table(&self, table: &Incoming<'_>) -> Outcome {
        let (fs, admin, target) = (self.files.fs, self.admin, table.target.as_str());
        let stored = self.stored_path(table);
        if !self.exists(&table.target) {
            if !fs.exists(&stored).await? {
                fs.rename(&self.incoming_path(table), &stored).await?;
            }
            fs.delete_recursive(&self.incoming_path(table)).await?;
            match admin.clone_snapshot(&table.snapshot, target).await {
                Err(error) if error.kind() == howdah::table::ErrorKind::InvalidInput => {
                    self.files.report.fault(format!("the table {target} is not restored: {error}"));
                    return Ok(());
                }
                cloned => cloned?,
            }
        }
        if self.present.has_authentication {
            // Whoever makes a table is granted everything on it.
            admin.revoke(fs.user(), "RWXCA", &Resource::Table(target.into())).await?;
        }
        let was_disabled = self.saved.tables.iter().any(|it| it.name == table.source.as_str() && !it.is_enabled);
        if was_disabled && admin.is_enabled(target).await? {
            admin.disable_table(target).await?;
        }
        add(&self.files.report.tables, 1);
        Ok(())
    }

    async fn delete_snapshots(&self, tables: &[Incoming<'_>]) -> Outcome {
        for table in tables {
            if self.files.fs.exists(&self.stored_path(table)).await? {
                self.admin.delete_snapshot(&table.snapshot).await?;
            }
        }
        Ok(())
    }

    fn stored_path(&self, table: &Incoming<'_>) -> String {
        format!("{}/{}", snapshots_directory(self.root()), table.snapshot)
    }

    async fn grant(&self, grants: Vec<UserPermission>) -> Outcome {
        if !self.present.has_authentication && !grants.is_empty() {
            let count = counted(grants.len() as u64, "grant");
            self.files
                .report
                .fault(format!("the cluster has no authentication, so it cannot take the backup's {count}"));
            return Ok(());
        }
        for grant in grants {
            self.admin.ask_master(&GrantRequest { grant, merge: Some(true) }).await?;
        }
        Ok(())
    }

    fn incoming_path(&self, table: &Incoming<'_>) -> String {
        format!("{}/{INCOMING_SNAPSHOTS}/{}", snapshots_directory(self.root()), table.snapshot)
    }
}
