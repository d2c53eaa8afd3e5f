//! A record for a Master that finds none. Under an empty root it is that of a new cluster.
//!
//! Otherwise it is put together from the regions' manifests, each of which repeats its region's keys and schema. What
//! only the record knew is gone, so the regions are held closed until an operator salvages them.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use howdah_dfs_client::{Error, ErrorKind, FileSystem};
use howdah_protocol::hbase;
use howdah_runtime::Env;
use howdah_table_model::{Invalid, MANIFEST_ENVELOPE, RegionInfo, Schema, StorePath, snapshots_directory};
use prost::Message;

use crate::layout::{log_owner, logs_directory, names};
use crate::membership::DeadServer;
use crate::region::Region;
use crate::state::{Phase, Record, Table};
use crate::{Config, StartError};

const READ_AT_ONCE: usize = 16;

/// The Master's part of a manifest.
#[derive(Message)]
struct Manifest {
    #[prost(uint64, tag = "3")]
    clock: u64,
    #[prost(message, repeated, tag = "5")]
    families: Vec<FamilyEntry>,
    #[prost(message, optional, tag = "11")]
    region: Option<hbase::RegionInfo>,
    #[prost(message, optional, tag = "12")]
    schema: Option<hbase::TableSchema>,
}

#[derive(Message)]
struct FamilyEntry {
    #[prost(message, repeated, tag = "2")]
    files: Vec<FileEntry>,
}

#[derive(Message)]
struct FileEntry {
    #[prost(string, tag = "1")]
    reference: String,
}

/// A region's directory that has a manifest or files.
struct Directory {
    name: String,
    manifest: Result<Manifest, Invalid>,
}

/// `loss` says why there is no record.
pub async fn from_files(env: &Env, fs: &FileSystem, config: &Config, loss: &str) -> Result<Record, StartError> {
    let mut record = Record { cluster_id: env.random_uuid(), ..Record::default() };
    for name in names(fs, &logs_directory(&config.root)).await? {
        let dead = |(id, start_code): (&str, _)| (start_code, DeadServer::new(id.into(), config.server_lease));
        record.dead.extend(log_owner(&name).map(dead));
    }
    let data = format!("{}/data", config.root.trim_end_matches('/'));
    let archives = fs.exists(&snapshots_directory(&config.root)).await?;
    for namespace in names(fs, &data).await? {
        for table in names(fs, &format!("{data}/{namespace}")).await? {
            let path = format!("{data}/{namespace}/{table}");
            let directories = directories(fs, &path).await?;
            if !directories.is_empty() {
                let refusal = |Invalid(cause)| StartError::Undescribed { loss: loss.into(), path, cause };
                let table = Table { archives, ..assemble(directories, env.wall_millis()).map_err(refusal)? };
                record.namespaces.entry(table.schema.name.namespace().into()).or_default();
                record.tables.insert(table.schema.name.clone(), table);
            }
        }
    }
    if record.tables.is_empty() && record.dead.is_empty() {
        return Ok(record);
    }
    let ids = record.tables.values().flat_map(|table| &table.regions).map(|region| region.info.id());
    record.last_id = ids.chain(record.dead.keys().copied()).fold(env.wall_millis(), u64::max);
    let (epoch, dead) = (record.last_id, Vec::from_iter(record.dead.keys().copied()));
    for name in record.tables_where(|_| true) {
        let held = format!(
            "{loss}, and this table was found in its files. Restore the record, or go on without it: `howdah admin \
             salvage {name}`"
        );
        for region in &mut record.table_mut(&name).regions {
            // Its last epoch is unknown, and a lower one would be refused. No count of assignments reaches the time.
            (region.epoch, region.held, region.replay) = (epoch, Some(held.clone()), dead.clone());
        }
    }
    log::warn!(
        "{loss}. The {} table(s) that were found in their files stay closed until `howdah admin salvage` opens them. \
         Lost: the cluster's id, switches and peers, empty namespaces, the namespaces' settings, and which tables were disabled",
        record.tables.len()
    );
    Ok(record)
}

async fn directories(fs: &FileSystem, table: &str) -> Result<Vec<Directory>, Error> {
    let mut regions = names(fs, table).await?;
    regions.retain(|name| name.len() == 32 && name.bytes().all(|digit| digit.is_ascii_hexdigit()));
    let reads = stream::iter(regions).map(|name| directory(fs, table, name)).buffered(READ_AT_ONCE);
    Ok(reads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

async fn directory(fs: &FileSystem, table: &str, name: String) -> Result<Option<Directory>, Error> {
    let entries = names(fs, &format!("{table}/{name}")).await?;
    let manifest = match entries.iter().rfind(|entry| entry.starts_with(".manifest-")) {
        Some(newest) => match fs.read(&format!("{table}/{name}/{newest}")).await {
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            bytes => bytes.ok().and_then(|bytes| MANIFEST_ENVELOPE.open(&bytes).ok()),
        },
        None if entries.iter().all(|entry| entry.starts_with('.')) => return Ok(None),
        None => None,
    };
    let manifest = manifest.ok_or_else(|| Invalid(format!("the region {name} has no manifest that can be read")));
    Ok(Some(Directory { name, manifest }))
}

/// A region is made from regions with smaller ids, so the newest that has a row serves it. The others are retired.
fn assemble(directories: Vec<Directory>, now_millis: u64) -> Result<Table, Invalid> {
    let (mut retired, mut described, mut nameless) = (BTreeSet::new(), Vec::new(), None);
    let mut links = BTreeMap::new();
    for Directory { name, manifest } in directories {
        match manifest? {
            Manifest { clock, families, region: Some(region), schema: Some(schema) } => {
                let (info, files) =
                    (RegionInfo::from_wire(&region)?, families.into_iter().flat_map(|family| family.files));
                let paths = files.map(|file| file.reference).filter(|reference| StorePath::is_link(reference));
                links.insert(name.clone(), Vec::from_iter(paths));
                described.push((info, clock, schema));
            }
            _ => nameless = Some(format!("the manifest of the region {name} is too old to have its keys")),
        }
        retired.insert(name);
    }
    described.sort_by_key(|(info, ..)| std::cmp::Reverse(info.id()));
    let (mut live, mut older) = (BTreeMap::new(), Vec::new());
    for (info, clock, schema) in described {
        let before = live.range(..=info.start_key().clone()).next_back();
        let after = live.range(info.start_key().clone()..).next();
        let overlaps = |(_, (other, ..)): (&Bytes, &(RegionInfo, _, _))| {
            other.contains(info.start_key()) || info.contains(other.start_key())
        };
        match before.into_iter().chain(after).any(overlaps) {
            true => older.push(info),
            false => drop(live.insert(info.start_key().clone(), (info, clock, schema))),
        }
    }
    let mut schemas: Vec<_> = live.values().map(|(_, clock, schema)| (*clock, schema.clone())).collect();
    schemas.sort_by_key(|(clock, _)| *clock);
    let (_, mut schema) = schemas.pop().ok_or_else(|| Invalid(nameless.clone().unwrap_or_default()))?;
    // A change of the schema may have been under way, and a family that is left out would be deleted.
    for family in schemas.into_iter().rev().flat_map(|(_, other)| other.families) {
        if !schema.families.iter().any(|known| known.name == family.name) {
            schema.families.push(family);
        }
    }
    let schema = Schema::from_wire(schema)?;

    let infos: Vec<_> = live.into_values().map(|(info, ..)| info).collect();
    let id = infos.iter().map(|info| info.id() + 1).fold(now_millis, u64::max);
    let mut regions = Vec::new();
    for (start, end) in gaps(&infos) {
        if let Some(cause) = nameless {
            return Err(Invalid(cause));
        }
        // Either a split had not opened it yet, or its directory is missing too, which its salvage will say.
        let info = RegionInfo::new(schema.name.clone(), start, end, id);
        let reaches = |end: &Bytes| end.is_empty() || (!info.end_key().is_empty() && info.end_key() <= end);
        let parent = older.iter().find(|parent| parent.contains(info.start_key()) && reaches(parent.end_key()));
        regions.push(region(info, parent));
    }
    infos.iter().for_each(|info| _ = retired.remove(info.encoded_name()));
    regions.extend(infos.into_iter().map(|info| region(info, None)));
    regions.sort_by(|left, right| left.info.start_key().cmp(right.info.start_key()));
    // Their servers' reports will show which of these they really use.
    for region in &mut regions {
        let source = region.parents.first().unwrap_or(&region.info).encoded_name();
        region.references = retired.iter().chain(links.get(source).into_iter().flatten()).cloned().collect();
    }
    let table = Table { retired, ..Table::new(schema, Phase::Enabled, regions) };
    table.covers_every_row_once().then_some(table).ok_or_else(|| Invalid("their keys do not fit together".into()))
}

/// One that has no parent to start from has been opened before.
fn region(info: RegionInfo, parent: Option<&RegionInfo>) -> Region {
    let mut region = Region::new(info);
    (region.started, region.parents) = (parent.is_none(), parent.cloned().into_iter().collect());
    region
}

/// The ranges of rows that lie outside `regions`, which are in order.
fn gaps(regions: &[RegionInfo]) -> impl Iterator<Item = (Bytes, Bytes)> {
    let edge = || [Bytes::new()].into_iter();
    let ends = edge().chain(regions.iter().map(|region| region.end_key().clone()));
    ends.zip(regions.iter().map(|region| region.start_key().clone()).chain(edge())).filter(|(end, next)| end != next)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directory(start: &'static str, end: &'static str, id: u64, family: &str) -> Directory {
        let info = RegionInfo::new("t".parse().unwrap(), start.into(), end.into(), id);
        let schema = Some(Schema::plain(info.table(), &[family]).unwrap().wire().clone());
        let manifest = Ok(Manifest { clock: id, families: Vec::new(), region: Some(info.to_wire()), schema });
        Directory { name: info.encoded_name().into(), manifest }
    }

    fn shown(table: &Table) -> Vec<(&[u8], u64, usize)> {
        table.regions.iter().map(|it| (&it.info.start_key()[..], it.info.id(), it.parents.len())).collect()
    }

    #[test]
    fn children_replace_their_parent_and_one_that_had_not_opened_is_made_again() {
        let found = vec![directory("", "t", 1, "f"), directory("t", "", 1, "f"), directory("", "m", 2, "g")];
        let table = assemble(found, 9).unwrap();
        assert_eq!(shown(&table), [(&b""[..], 2, 0), (b"m", 9, 1), (b"t", 1, 0)]);
        assert_eq!((table.retired.len(), table.schema.families.len()), (1, 2));
        assert!(table.regions.iter().all(|region| region.references == table.retired));
    }

    #[test]
    fn rows_that_only_a_manifest_without_keys_can_have_are_refused() {
        let old = || Directory { name: "old".into(), manifest: Ok(Manifest::default()) };
        let refusal = assemble(vec![old(), directory("", "m", 2, "f")], 9).unwrap_err();
        assert_eq!(refusal.0, "the manifest of the region old is too old to have its keys");
        assert_eq!(assemble(vec![old(), directory("", "", 2, "f")], 9).unwrap().retired, ["old".into()].into());
    }
}
