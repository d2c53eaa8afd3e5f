//! Reads the root of a stopped Apache HBase 2, and describes each table as a snapshot would.
//!
//! Its directories alone are not the truth: split parents and compacted files linger there. So the regions are those
//! that `hbase:meta` names, and their files those that a RegionServer would open.

mod mob;
mod store;
mod system_tables;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use howdah_dfs_client::{ErrorKind, FileStatus, FileSystem};
use howdah_protocol::hbase::snapshot_region::Family;
use howdah_protocol::hbase::{
    PROTOBUF_MAGIC, SnapshotManifest, SnapshotRegion, TableInventory, TableSchema, table_inventory,
};
pub use howdah_table_model::apache_layout::VERSION_FILE;
use howdah_table_model::{RegionInfo, SNAPSHOT_VERSION, SYSTEM_NAMESPACE, Schema, TableName, snapshots_directory};
use prost::Message;

pub use crate::files::Output;

/// Apache does not start on a root that has tables and lacks this file.
/// What the file of the version is renamed to before any file is moved away.
pub const MOVED_VERSION_FILE: &str = "hbase.version.moved-to-howdah";
const STOP: &str = "Start Apache HBase, and stop it with stop-hbase.sh";

pub struct ApacheRoot {
    pub fs: FileSystem,
    pub path: String,
    /// Apache's `hbase.wal.dir`, which is by default the same.
    pub logs_path: String,
}

#[derive(Default)]
pub struct Survey {
    pub inventory: TableInventory,
    pub manifests: Vec<SnapshotManifest>,
    /// A sentence each, with the remedy.
    pub obstacles: Vec<String>,
    pub left_behind: Vec<String>,
}

fn unreadable(path: &str, cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("cannot read {path:?}: {cause}"))
}

/// Apache puts a magic before most messages that it stores.
fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, prost::DecodeError> {
    M::decode(bytes.strip_prefix(PROTOBUF_MAGIC).unwrap_or(bytes))
}

impl ApacheRoot {
    /// Changes nothing. `progress` is told the count of regions that are done, and that of all.
    pub async fn survey(&self, progress: &dyn Fn(u64, u64)) -> io::Result<Survey> {
        let mut survey = Survey { obstacles: self.unflushed_logs().await?, ..Survey::default() };
        // What `hbase:meta` says may be in those logs too.
        if !survey.obstacles.is_empty() {
            return Ok(survey);
        }
        let (regions, disabled) = self.read_meta().await?;
        let (all, mut done) = (regions.values().map(Vec::len).sum::<usize>() as u64, 0);
        for (name, regions) in &regions {
            done += regions.len() as u64;
            if name.namespace() == SYSTEM_NAMESPACE {
                self.read_system_table(name, regions, &mut survey).await?;
                continue;
            }
            match self.describe(name, regions).await {
                Ok(manifest) => survey.manifests.push(manifest),
                Err(error) if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::Unsupported) => {
                    survey.obstacles.push(format!("The table {name}: {error}."));
                }
                Err(error) => return Err(error),
            }
            survey
                .inventory
                .tables
                .push(table_inventory::Table { name: name.to_string(), is_enabled: !disabled.contains(name) });
            progress(done, all);
        }
        for snapshot in self.list(&snapshots_directory(&self.path)).await? {
            let name = snapshot.name();
            survey.left_behind.push(format!("The snapshot {name}. ExportSnapshot copies it."));
        }
        Ok(survey)
    }

    async fn unflushed_logs(&self) -> io::Result<Vec<String>> {
        let (logs, mut obstacles) = (format!("{}/WALs", self.logs_path), Vec::new());
        if !self.fs.exists(&logs).await? && !self.fs.exists(&format!("{}/oldWALs", self.logs_path)).await? {
            obstacles
                .push(format!("{} has never had logs. Name Apache's hbase.wal.dir with --wal-dir.", self.logs_path));
        }
        for server in self.list(&logs).await? {
            if !self.list(&server.path).await?.is_empty() {
                obstacles.push(format!("{} has logs, so its server is running or has crashed. {STOP}.", server.path));
            }
        }
        Ok(obstacles)
    }

    async fn describe(&self, name: &TableName, regions: &[RegionInfo]) -> io::Result<SnapshotManifest> {
        let refusal = |cause: String| io::Error::new(io::ErrorKind::Unsupported, cause);
        let schema = self.schema(name).await?;
        if let objections @ [_, ..] = &schema.objections()[..] {
            return Err(refusal(format!("{}. Alter the table on Apache", objections.join("; "))));
        }
        let keys = regions.iter().flat_map(|region| [region.start_key(), region.end_key()]);
        let edges = Vec::from_iter([&b""[..]].into_iter().chain(keys.map(|key| &key[..])).chain([&b""[..]]));
        if edges.chunks(2).any(|pair| pair[0] != pair[1]) {
            return Err(refusal("its regions leave a gap or overlap. Mend that on Apache, with HBCK2".into()));
        }
        let mut manifest = SnapshotManifest { schema: schema.wire().clone(), regions: Vec::new() };
        for region in regions {
            let region = self.describe_region(&schema, region).await?;
            self.check_cells(&region).await?;
            manifest.regions.push(region);
        }
        Ok(manifest)
    }

    async fn describe_region(&self, schema: &Schema, region: &RegionInfo) -> io::Result<SnapshotRegion> {
        let mut edits = Vec::new();
        for root in BTreeSet::from([&self.path, &self.logs_path]) {
            edits.extend(self.list(&format!("{}/recovered.edits", region.directory(root))).await?);
        }
        if let Some(edits) = edits.iter().find(|file| !file.path.ends_with(".seqid") && file.length > 0) {
            return Err(unreadable(
                &edits.path,
                format!("it has writes that no store file has. {STOP}, with the table enabled"),
            ));
        }
        let mut families = Vec::new();
        for (position, family) in schema.families.iter().enumerate() {
            let files = self
                .store_files(region, &family.name, schema.family_setting(position, store::TRACKER).as_deref())
                .await?;
            families.push(Family { name: family.name.clone(), files });
        }
        Ok(SnapshotRegion { version: Some(SNAPSHOT_VERSION), info: region.to_wire(), families })
    }

    async fn schema(&self, table: &TableName) -> io::Result<Schema> {
        let folder = format!("{}/.tabledesc", table.directory(&self.path));
        // Its name goes on with a number of ten digits.
        let all = self.fs.list(&folder).await?.into_iter().filter(|file| file.name().starts_with(".tableinfo"));
        let newest = all.map(|file| file.path).max().ok_or_else(|| unreadable(&folder, "it has no schema"))?;
        let mut schema: TableSchema =
            decode(&self.fs.read(&newest).await?).map_err(|error| unreadable(&newest, error))?;
        if table.namespace() == SYSTEM_NAMESPACE {
            schema.attributes.retain(|it| !it.key.starts_with(b"coprocessor$") && it.key != "REGION_REPLICATION");
        }
        Schema::from_wire(schema).map_err(|error| unreadable(&newest, error))
    }

    /// Without hidden names. A directory that does not exist is empty.
    async fn list(&self, directory: &str) -> io::Result<Vec<FileStatus>> {
        match self.fs.list(directory).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => Ok(entries?.into_iter().filter(|entry| !entry.name().starts_with('.')).collect()),
        }
    }
}

/// Each table's regions in the order of their keys, and the tables that are disabled.
type Meta = (BTreeMap<TableName, Vec<RegionInfo>>, BTreeSet<TableName>);
