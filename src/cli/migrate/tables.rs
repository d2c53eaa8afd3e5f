//! `howdah migrate tables`: each of Apache's tables is copied in as a snapshot, and cloned.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use howdah::fs::{CreateOptions, FileSystem};
use howdah::table::Admin;
use howdah_protocol::hbase::{SnapshotManifest, TableInventory};
use howdah_protocol::status::GetStatus;
use howdah_regionserver::migrate::{ApacheRoot, MOVED_VERSION_FILE, Survey, VERSION_FILE};
use howdah_table_model::{Family, Schema, StorePath, TableName, snapshot_files};
use indicatif::ProgressBar;
use prost::Message;

use crate::Outcome;
use crate::fs::parent;
use crate::table::intake::{Incoming, Intake};

const FILES_AT_ONCE: usize = 8;
/// In Apache's root, once files are being moved out of it: what a survey would no longer find.
const PLAN_FILE: &str = ".howdah-migration";
/// Beside it, once the tables are made. Without their snapshots nothing else would show that they must not be dropped.
const DONE_FILE: &str = ".howdah-migration-done";

#[derive(Message)]
struct Plan {
    #[prost(message, required, tag = 1)]
    inventory: TableInventory,
    #[prost(message, repeated, tag = 2)]
    manifests: Vec<SnapshotManifest>,
}

pub struct Migration<'a> {
    pub source: ApacheRoot,
    pub fs: &'a FileSystem,
    pub admin: &'a Admin,
    /// The files leave Apache's root.
    pub moves: bool,
    pub bar: &'a ProgressBar,
}

impl Migration<'_> {
    /// Nothing is changed if the survey has obstacles.
    pub async fn run(&self, only_checks: bool) -> Outcome<Survey> {
        let (mut survey, was_begun) = self.survey().await?;
        let mut intake = Intake::new(self.fs, self.admin, survey.inventory.clone()).await?;
        let tables = survey.manifests.iter().map(|manifest| {
            let name = TableName::from_wire(&manifest.schema.name)?;
            // If Apache has run since an earlier attempt, what that has left is out of date, and gets another name.
            let sum = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, &manifest.encode_to_vec());
            let snapshot = format!("howdah-migration-{sum:016x}");
            Outcome::Ok(Incoming { manifest, source: name.clone(), target: name, snapshot })
        });
        let tables = tables.collect::<Outcome<Vec<_>>>()?;
        let is_done = was_begun && self.source.fs.exists(&self.in_source(DONE_FILE)).await?;
        for table in tables.iter().filter(|_| !is_done) {
            if intake.is_in_the_way(table).await? {
                survey.obstacles.push(format!("Howdah has a table {} already. Drop it.", table.target));
            }
        }
        if !intake.has_authentication() && !survey.inventory.grants.is_empty() {
            survey
                .obstacles
                .push("The tables have grants, and Howdah runs without authentication. Start it with --auth.".into());
        }
        if self.moves
            && self.source.fs.client().call(GetStatus {}).await.ok().map(|it| it.cluster_id)
                != Some(self.fs.client().call(GetStatus {}).await?.cluster_id)
        {
            survey.obstacles.push("Files can be moved only within one file system. Leave out --move.".into());
        }
        if only_checks || !survey.obstacles.is_empty() {
            return Ok(survey);
        }

        if is_done && tables.iter().all(|table| intake.exists(&table.target)) {
            return intake.delete_snapshots(&tables).await.map(|()| survey);
        }
        intake.make_namespaces().await?;
        if self.moves && !was_begun {
            let plan = Plan { inventory: survey.inventory.clone(), manifests: survey.manifests.clone() };
            self.source.fs.write(&self.in_source(PLAN_FILE), plan.encode_to_vec()).await?;
            self.source.fs.rename(&self.in_source(VERSION_FILE), &self.in_source(MOVED_VERSION_FILE)).await?;
        }
        let drafts = intake.announce(&tables).await?.1;
        self.bring_files(&intake, &tables, &drafts).await?;
        for table in &tables {
            intake.clone_table(table).await?;
        }
        intake.grant(survey.inventory.grants.clone()).await?;
        if self.moves {
            self.source.fs.write(&self.in_source(DONE_FILE), "").await?;
        }
        intake.delete_snapshots(&tables).await?;
        survey.obstacles = intake.faults;
        Ok(survey)
    }

    /// With whether an earlier run has begun to move files.
    async fn survey(&self) -> Outcome<(Survey, bool)> {
        let source = &self.source;
        if source.fs.exists(&self.in_source(MOVED_VERSION_FILE)).await? {
            if !self.moves {
                return Err(format!("files have been moved out of {}. Give --move again", source.path).into());
            }
            let Plan { inventory, manifests } = Plan::decode(source.fs.read(&self.in_source(PLAN_FILE)).await?)?;
            return Ok((Survey { inventory, manifests, ..Survey::default() }, true));
        } else if !source.fs.exists(&self.in_source(VERSION_FILE)).await? {
            return Err(format!("{} has no {VERSION_FILE}. Name Apache's hbase.rootdir", source.path).into());
        }
        self.bar.set_message("regions");
        let show = |done, all| {
            self.bar.set_length(all);
            self.bar.set_position(done);
        };
        Ok((source.survey(&show).await?, false))
    }

    async fn bring_files(&self, intake: &Intake<'_>, tables: &[Incoming<'_>], drafts: &str) -> Outcome {
        let mut files = BTreeMap::new();
        for table in tables.iter().filter(|table| !intake.exists(&table.target)) {
            let schema = Schema::from_wire(table.manifest.schema.clone())?;
            for file in snapshot_files(table.manifest)? {
                let family = schema.family_index(file.path.family.as_bytes()).ok_or("a file is of no family")?;
                files.insert(file.link.path, (file.path, schema.families[family].clone()));
            }
        }
        self.bar.set_message("store files");
        self.bar.set_length(files.len() as u64);
        self.bar.set_position(0);
        let copies = stream::iter(files.values().enumerate()).map(async |(number, (file, family))| {
            self.bring_file(file, family, &intake.archived(&file.to_string()), &format!("{drafts}/file-{number}"))
                .await?;
            self.bar.inc(1);
            Ok(())
        });
        copies.buffer_unordered(FILES_AT_ONCE).try_collect().await
    }

    async fn bring_file(&self, file: &StorePath, family: &Family, target: &str, draft: &str) -> Outcome {
        if self.fs.exists(target).await? {
            return Ok(());
        }
        let path = self.source.find(file).await?;
        let has_pointers = self.source.points_to_mob_files(&path).await?;
        self.fs.mkdirs(parent(target)).await?;
        if self.moves && !has_pointers {
            return Ok(self.fs.rename(&path, target).await?);
        }
        let mut output = self.fs.create_with(draft, CreateOptions::new().overwrite(true).sync_blocks(true)).await?;
        if has_pointers {
            self.source.resolve_mob_values(&path, family, output).await?;
        } else {
            let input = self.source.fs.open(&path).await?;
            let mut pieces = input.chunks(0, input.length());
            while let Some(piece) = pieces.try_next().await? {
                output.write_bytes(piece).await?;
            }
            output.close().await?;
        }
        Ok(self.fs.rename(draft, target).await?)
    }

    fn in_source(&self, name: &str) -> String {
        format!("{}/{name}", self.source.path)
    }
}
