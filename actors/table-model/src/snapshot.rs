//! Where snapshots of tables and their files lie, and what they are called. All of it is as in Apache, whose tools go
//! round the servers.
//!
//! | A snapshot's manifest has the name | For |
//! |---|---|
//! | `FILE` | A store file of the region itself |
//! | `[NAMESPACE=]TABLE=REGION-FILE` | A *link*: a store file of another region |
//! | Either, and then `.REGION` | A *reference*: the rows of that file before a key, or from it on |

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use howdah_protocol::hbase::cluster::Link;
use howdah_protocol::hbase::snapshot_region::reference::Half;
use howdah_protocol::hbase::snapshot_region::{File, Reference};
use howdah_protocol::hbase::{SnapshotDescription, SnapshotManifest, SnapshotRegion};

use crate::{DEFAULT_NAMESPACE, Invalid, Key, RegionInfo, TableName};

pub const SNAPSHOT_INFO: &str = ".snapshotinfo";
pub const SNAPSHOT_MANIFEST: &str = "data.manifest";
/// That of a snapshot with one manifest for all its regions.
pub const SNAPSHOT_VERSION: i32 = 2;
/// Among the snapshots, the directory of those that are being copied in.
pub const INCOMING_SNAPSHOTS: &str = ".tmp";
/// In the name of a bulk-loaded file, before the sequence id of its cells.
pub const SEQUENCE_MARK: &str = "_SeqId_";
/// The longest name that a directory can have by default.
const MAX_NAME_BYTES: usize = 255;

pub fn snapshots_directory(root: &str) -> String {
    format!("{}/.hbase-snapshot", root.trim_end_matches('/'))
}

/// It has the files that their regions no longer need, and snapshots or clones may.
pub fn archive_directory(root: &str) -> String {
    format!("{}/archive/data", root.trim_end_matches('/'))
}

/// Where something that lies below a table's directory goes in the archive.
pub fn archived_path(root: &str, path: &str) -> String {
    let root = root.trim_end_matches('/');
    format!("{root}/archive{}", path.strip_prefix(root).unwrap_or(path))
}

pub fn check_snapshot_name(name: &str) -> Result<(), Invalid> {
    let is_legal = |it: char| it.is_alphanumeric() || "_-.".contains(it);
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_legal) && !name.starts_with(['.', '-']) {
        return Ok(());
    }
    Err(Invalid(format!(
        "{name:.MAX_NAME_BYTES$} is no name for a snapshot: use up to {MAX_NAME_BYTES} letters, digits, '_', '-' and '.', \
         and neither of the last two at the start"
    )))
}

pub fn has_expired(snapshot: &SnapshotDescription, now_millis: u64) -> bool {
    let end = snapshot.created_millis().saturating_add(snapshot.ttl_seconds().saturating_mul(1000));
    snapshot.ttl_seconds() > 0 && snapshot.created_millis() > 0 && end < now_millis.cast_signed()
}

/// Names a store file wherever it is. It shows as `NAMESPACE/TABLE/REGION/FAMILY/FILE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorePath {
    pub table: TableName,
    pub region: String,
    pub family: String,
    pub file: String,
}

impl StorePath {
    /// Whether one of a region's references is such a path, and not the encoded name of a parent.
    pub fn is_link(reference: &str) -> bool {
        reference.contains('/')
    }

    /// A file only moves from the first to the second, so whoever looks in this order finds it.
    pub fn places(&self, root: &str) -> [String; 2] {
        [format!("{}/data/{self}", root.trim_end_matches('/')), format!("{}/{self}", archive_directory(root))]
    }

    /// As the manifest of `region` has it, or only one half of it.
    pub fn entry_in(&self, region: &RegionInfo, half: Option<(Half, &[u8])>) -> File {
        let Self { table, region: owner, file, .. } = self;
        let link = format!("{}={owner}-{file}", table.as_str().replace(':', "="));
        let name = match half {
            None if owner == region.encoded_name() => file.clone(),
            None => link,
            // Nothing reads the suffix of a link. It differs because a merged region can have both halves.
            Some((Half::Top, _)) => format!("{link}.{owner}"),
            Some((Half::Bottom, _)) => format!("{link}.{}", region.encoded_name()),
        };
        let reference = half.map(|(half, row)| {
            let mut key = Vec::new();
            Key::first_on_row(row).encode(&mut key);
            Reference { key: key.into(), half: half.into() }
        });
        File { name, reference, ..File::default() }
    }

    fn checked(table: TableName, region: &str, family: &str, file: &str) -> Option<Self> {
        let is_name = |name: &str| !name.is_empty() && !name.contains('/') && !name.starts_with('.');
        let path = || Self { table, region: region.into(), family: family.into(), file: file.into() };
        [region, family, file].into_iter().all(is_name).then(path)
    }

    fn of_entry(region: &RegionInfo, family: &str, name: &str) -> Option<Self> {
        let Some((table, rest)) = name.rsplit_once('=') else {
            let (file, owner) = name.split_once('.').unwrap_or((name, region.encoded_name()));
            return Self::checked(region.table().clone(), owner, family, file);
        };
        let (namespace, qualifier) = table.split_once('=').unwrap_or((DEFAULT_NAMESPACE, table));
        let (owner, file) = rest.split('.').next()?.split_once('-')?;
        Self::checked(TableName::new(namespace, qualifier).ok()?, owner, family, file)
    }
}

impl fmt::Display for StorePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, region, family, file } = self;
        write!(f, "{}/{}/{region}/{family}/{file}", table.namespace(), table.qualifier())
    }
}

impl FromStr for StorePath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let path = match text.split('/').collect::<Vec<_>>()[..] {
            [namespace, table, region, family, file] => {
                Self::checked(TableName::new(namespace, table)?, region, family, file)
            }
            _ => None,
        };
        path.ok_or_else(|| Invalid(format!("{text:?} is not the path of a store file")))
    }
}

/// A file of a snapshot.
pub struct SnapshotFile {
    pub path: StorePath,
    pub link: Link,
    /// Of the whole file, if the manifest says.
    pub bytes: Option<u64>,
}

/// Every file that a snapshot names, also for regions that had been split. Some may repeat.
pub fn snapshot_files(manifest: &SnapshotManifest) -> Result<Vec<SnapshotFile>, Invalid> {
    let regions = manifest.regions.iter().map(region_files).collect::<Result<Vec<_>, _>>()?;
    Ok(regions.into_iter().flatten().collect())
}

pub fn region_files(region: &SnapshotRegion) -> Result<Vec<SnapshotFile>, Invalid> {
    let info = RegionInfo::from_wire(&region.info)?;
    let file = |family: &str, entry: &File| {
        let path = StorePath::of_entry(&info, family, &entry.name)?;
        let in_name = path.file.rsplit_once(SEQUENCE_MARK).and_then(|(_, rest)| rest.split('_').next()?.parse().ok());
        let mut link = Link { path: path.to_string(), sequence: entry.sequence.or(in_name), ..Link::default() };
        match &entry.reference {
            Some(reference) => {
                let row = Bytes::copy_from_slice(Key::decode(&reference.key).ok()?.row);
                if reference.half() == Half::Top { link.start_row = row } else { link.stop_row = Some(row) }
            }
            None if entry.name.rsplit('=').next()?.contains('.') => return None,
            None => {}
        }
        Some(SnapshotFile { path, link, bytes: entry.bytes })
    };
    let entries = region.families.iter().flat_map(|family| family.files.iter().map(|entry| (&family.name, entry)));
    let unknown = |name: &str| Invalid(format!("{name:?} is no store file, link or reference"));
    entries.map(|(family, entry)| file(family, entry).ok_or_else(|| unknown(&entry.name))).collect()
}

#[cfg(test)]
mod tests {
    use howdah_protocol::hbase::snapshot_region::Family;

    use super::*;

    fn read(region: &RegionInfo, entry: File) -> Result<Link, Invalid> {
        let families = vec![Family { name: "f".into(), files: vec![entry] }];
        Ok(region_files(&SnapshotRegion { version: None, info: region.to_wire(), families })?.remove(0).link)
    }

    #[test]
    fn each_kind_of_entry_leads_back_to_its_file_and_rows() {
        let region = RegionInfo::new("t".parse().unwrap(), Bytes::new(), Bytes::new(), 1);
        let own = format!("default/t/{}/f/0a", region.encoded_name());
        for path in [&own, "default/t/b1/f/0a", "shop/my-table.v2/b1/f/0a"] {
            let entry = |half| path.parse::<StorePath>().unwrap().entry_in(&region, half);
            let whole = Link { path: path.into(), ..Link::default() };
            assert_eq!(read(&region, entry(None)).unwrap(), whole);
            let (top, bottom) = (entry(Some((Half::Top, b"m"))), entry(Some((Half::Bottom, b"m"))));
            assert_eq!(read(&region, top).unwrap(), Link { start_row: "m".into(), ..whole.clone() });
            assert_eq!(read(&region, bottom).unwrap(), Link { stop_row: Some("m".into()), ..whole });
        }
    }

    #[test]
    fn apaches_names_are_read_and_others_refused() {
        let region = RegionInfo::new("t".parse().unwrap(), Bytes::new(), Bytes::new(), 1);
        let named = |name: &str| File { name: name.into(), ..File::default() };
        assert_eq!(read(&region, named("0a_SeqId_17_")).unwrap().sequence, Some(17));
        let reference =
            "default/t/b1/f/0a".parse::<StorePath>().unwrap().entry_in(&region, Some((Half::Top, b"m"))).reference;
        assert_eq!(read(&region, File { reference, ..named("0a.b1") }).unwrap().path, "default/t/b1/f/0a");
        for wrong in ["", "0a.b1", "../0a", "t=b1", "t=b1-", "a=b=c=b1-0a"] {
            assert!(read(&region, named(wrong)).is_err(), "{wrong}");
        }
    }
}
