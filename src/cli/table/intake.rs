//! Brings tables in as ExportSnapshot would: a snapshot's manifest, then its files into the archive, and then a clone.
//!
//! The snapshot is deleted last. So a table that has one was made by an earlier run, which can go on.

use std::collections::BTreeSet;

use howdah::fs::FileSystem;
use howdah::table::{Admin, ErrorKind, Resource};
use howdah_protocol::hbase::{
    CreateNamespaceRequest, GetTableInventoryRequest, GrantRequest, ModifyNamespaceRequest, Namespace,
    SnapshotDescription, SnapshotManifest, TableInventory, UserPermission,
};
use howdah_table_model::{
    INCOMING_SNAPSHOTS, SNAPSHOT_INFO, SNAPSHOT_MANIFEST, SNAPSHOT_VERSION, TableName, archive_directory,
    snapshot_files, snapshots_directory,
};
use prost::Message;

use super::counted;
use crate::Outcome;

pub struct Intake<'a> {
    fs: &'a FileSystem,
    admin: &'a Admin,
    /// The cluster's, before the intake.
    pub present: TableInventory,
    /// That of the cluster from which the tables come.
    pub saved: TableInventory,
    /// What could not be brought in, a sentence each.
    pub faults: Vec<String>,
}

/// A table on its way in.
pub struct Incoming<'a> {
    pub manifest: &'a SnapshotManifest,
    pub source: TableName,
    pub target: TableName,
    pub snapshot: String,
}

impl<'a> Intake<'a> {
    pub async fn new(fs: &'a FileSystem, admin: &'a Admin, saved: TableInventory) -> Outcome<Self> {
        let present = admin.ask_master(&GetTableInventoryRequest {}).await?;
        if !fs.exists(&present.root).await? {
            return Err(format!("the tables are not on this file system, which has no {}", present.root).into());
        }
        Ok(Self { fs, admin, present, saved, faults: Vec::new() })
    }

    pub fn root(&self) -> &str {
        self.present.root.trim_end_matches('/')
    }

    pub fn has_authentication(&self) -> bool {
        self.present.has_authentication
    }

    pub fn exists(&self, table: &TableName) -> bool {
        self.present.tables.iter().any(|present| present.name == table.as_str())
    }

    /// The cluster has another table of that name.
    pub async fn is_in_the_way(&self, table: &Incoming<'_>) -> Outcome<bool> {
        Ok(self.exists(&table.target) && !self.fs.exists(&self.stored_path(table)).await?)
    }

    /// Where the file of a link has to go.
    pub fn archived(&self, link: &str) -> String {
        format!("{}/{link}", archive_directory(self.root()))
    }

    pub async fn make_namespaces(&self) -> Outcome {
        for namespace in &self.saved.namespaces {
            self.make_namespace(namespace).await?;
        }
        Ok(())
    }

    pub async fn make_namespace(&self, saved: &Namespace) -> Outcome {
        let (namespace, (nonce_group, nonce)) = (saved.clone(), self.admin.nonce());
        match self.present.namespaces.iter().find(|present| present.name == saved.name) {
            None => self.admin.run_procedure(CreateNamespaceRequest { namespace, nonce_group, nonce }).await?,
            Some(present) if present == saved => {}
            Some(_) => self.admin.run_procedure(ModifyNamespaceRequest { namespace, nonce_group, nonce }).await?,
        }
        Ok(())
    }

    /// The manifests come first, since the Master deletes the files in the archive that none names. Gives the links whose
    /// files are wanted, and a directory for their drafts.
    pub async fn announce(&self, tables: &[Incoming<'_>]) -> Outcome<(BTreeSet<String>, String)> {
        let (mut wanted, mut directory) = (BTreeSet::new(), String::new());
        for table in tables.iter().filter(|table| !self.exists(&table.target)) {
            directory = self.incoming_path(table);
            let (name, table_name) = (table.snapshot.clone(), Some(table.source.to_string()));
            let description =
                SnapshotDescription { name, table: table_name, version: Some(SNAPSHOT_VERSION), ..Default::default() };
            // Each appears whole, since the files of an earlier run depend on it.
            for (name, bytes) in
                [(SNAPSHOT_INFO, description.encode_to_vec()), (SNAPSHOT_MANIFEST, table.manifest.encode_to_vec())]
            {
                let draft = format!("{directory}/draft");
                self.fs.write(&draft, bytes).await?;
                self.fs.rename_overwriting(&draft, &format!("{directory}/{name}")).await?;
            }
            wanted.extend(snapshot_files(table.manifest)?.into_iter().map(|file| file.link.path));
        }
        Ok((wanted, directory))
    }

    /// False if the cluster refuses it.
    pub async fn clone_table(&mut self, table: &Incoming<'_>) -> Outcome<bool> {
        let (fs, admin, target) = (self.fs, self.admin, table.target.as_str());
        if !self.exists(&table.target) {
            if !fs.exists(&self.stored_path(table)).await? {
                fs.rename(&self.incoming_path(table), &self.stored_path(table)).await?;
            }
            fs.delete_recursive(&self.incoming_path(table)).await?;
            match admin.clone_snapshot(&table.snapshot, target).await {
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    self.faults.push(format!("the table {target} is not brought in: {error}"));
                    return Ok(false);
                }
                cloned => cloned?,
            }
        }
        if self.has_authentication() {
            // Whoever makes a table is granted everything on it.
            admin.revoke(fs.user(), "RWXCA", &Resource::Table(target.into())).await?;
        }
        let was_disabled = self.saved.tables.iter().any(|it| it.name == table.source.as_str() && !it.is_enabled);
        if was_disabled && admin.is_enabled(target).await? {
            admin.disable_table(target).await?;
        }
        Ok(true)
    }

    pub async fn grant(&mut self, grants: Vec<UserPermission>) -> Outcome {
        if self.has_authentication() {
            for grant in grants {
                match self.admin.ask_master(&GrantRequest { grant: grant.clone(), merge: Some(true) }).await {
                    Err(error) if matches!(error.kind(), ErrorKind::TableNotFound | ErrorKind::InvalidInput) => {
                        self.faults.push(format!("a grant to {} is not made: {error}", grant.user));
                    }
                    granted => drop(granted?),
                }
            }
        } else if !grants.is_empty() {
            let count = counted(grants.len() as u64, "grant");
            self.faults.push(format!("the cluster has no authentication, so it cannot take the {count}"));
        }
        Ok(())
    }

    pub async fn delete_snapshots(&self, tables: &[Incoming<'_>]) -> Outcome {
        for table in tables {
            // That of a table which was refused may be all that keeps its files.
            if self.fs.exists(&self.stored_path(table)).await? && self.admin.table_exists(table.target.as_str()).await?
            {
                self.admin.delete_snapshot(&table.snapshot).await?;
            }
        }
        Ok(())
    }

    fn stored_path(&self, table: &Incoming<'_>) -> String {
        format!("{}/{}", snapshots_directory(self.root()), table.snapshot)
    }

    fn incoming_path(&self, table: &Incoming<'_>) -> String {
        format!("{}/{INCOMING_SNAPSHOTS}/{}", snapshots_directory(self.root()), table.snapshot)
    }
}
