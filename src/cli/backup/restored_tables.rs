//! Brings a backup's tables back.

use futures::{TryStreamExt, stream};
use howdah::table::Admin;
use howdah_protocol::hbase::{Namespace, SnapshotManifest, UserPermission};
use howdah_table_model::TableName;

use super::catalog::Entry;
use super::restored_files::FileRestore;
use super::{FILES_AT_ONCE, add};
use crate::Outcome;
use crate::table::intake::{Incoming, Intake};

pub struct TableRestore<'a> {
    files: &'a FileRestore<'a>,
    intake: Intake<'a>,
}

impl<'a> TableRestore<'a> {
    pub async fn new(files: &'a FileRestore<'a>, admin: &'a Admin) -> Outcome<Self> {
        let saved = files.backup.summary.inventory.clone().unwrap_or_default();
        Ok(Self { files, intake: Intake::new(files.fs, admin, saved).await? })
    }

    pub fn root(&self) -> &str {
        self.intake.root()
    }

    pub fn any_table(&self) -> Option<String> {
        self.intake.present.tables.first().map(|table| format!("the table {}", table.name))
    }

    pub async fn restore_all(self) -> Outcome {
        self.intake.make_namespaces().await?;
        let (tables, grants) = (self.saved_tables()?, self.intake.saved.grants.clone());
        self.bring_in(&tables, grants).await
    }

    pub async fn restore_one(self, source: &TableName, target: &TableName) -> Outcome {
        let table = self.saved_tables()?.into_iter().find(|table| table.source == *source);
        let table = table.ok_or_else(|| format!("backup {} has no table {source}", self.files.backup.id))?;
        let snapshot = format!("{}-{:08x}", table.snapshot, crc_fast::crc32_iscsi(target.as_str().as_bytes()));
        let (table, intake) = (Incoming { target: target.clone(), snapshot, ..table }, &self.intake);
        if intake.is_in_the_way(&table).await? {
            return Err(format!("the table {target} exists. Drop it, or give another name with --to").into());
        }
        let is_its = |namespace: &&Namespace| namespace.name == target.namespace();
        if !intake.present.namespaces.iter().any(|it| is_its(&it)) {
            let saved = intake.saved.namespaces.iter().find(is_its);
            intake
                .make_namespace(saved.ok_or_else(|| format!("there is no namespace {}", target.namespace()))?)
                .await?;
        }
        let renamed = |mut grant: UserPermission| {
            let table = grant.permission.table.as_mut().filter(|it| it.name == Some(source.to_wire()))?;
            table.name = Some(target.to_wire());
            Some(grant)
        };
        let grants = intake.saved.grants.iter().cloned().filter_map(renamed).collect();
        self.bring_in(&[table], grants).await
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

    async fn bring_in(self, tables: &[Incoming<'_>], grants: Vec<UserPermission>) -> Outcome {
        let Self { files, mut intake } = self;
        let (wanted, drafts) = intake.announce(tables).await?;
        let is_wanted = |entry: &Entry| entry.is_store_file && wanted.contains(&entry.path);
        let entries = files.backup.entries().filter(|entry| entry.as_ref().map_or(true, is_wanted));
        let copy = async |entry: Entry| {
            let draft = format!("{drafts}/{}", files.draft_name(&entry));
            files.restore_file(&entry, &draft, &intake.archived(&entry.path), false).await
        };
        stream::iter(entries).try_for_each_concurrent(FILES_AT_ONCE, copy).await?;
        for table in tables {
            add(&files.report.tables, intake.clone_table(table).await?.into());
        }
        intake.grant(grants).await?;
        intake.delete_snapshots(tables).await?;
        intake.faults.into_iter().for_each(|fault| files.report.fault(fault));
        Ok(())
    }
}
