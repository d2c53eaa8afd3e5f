//! A region's identity and range of rows.
//!
//! Its name is `table,start key,id.md5.`, where the MD5 is that of what precedes the first added dot, and is also
//! the encoded name. Java clients compute the name for themselves, so it has to be exactly this.

use bytes::Bytes;
use howdah_protocol::envelope::Envelope;
use howdah_protocol::hbase::cluster::RegionLoad;
use howdah_protocol::hbase::region_specifier::Kind;
use howdah_protocol::hbase::{self, RegionMetrics, RegionSpecifier};
use md5::{Digest, Md5};

use crate::{Invalid, TableName};

const META_NAME: &str = "hbase:meta,,1";
pub const META_ENCODED_NAME: &str = "1588230740";
/// A RegionServer writes a region's manifest, and a Master that has lost its record reads it too.
pub const MANIFEST_ENVELOPE: Envelope = Envelope { magic: b"HOWDAHRM", version: 1, kind: "a region's manifest" };
const ENCODED_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegionInfo {
    table: TableName,
    start_key: Bytes,
    end_key: Bytes,
    id: u64,
    name: Bytes,
    encoded_name: String,
}

impl RegionInfo {
    /// Covers the rows from `start_key` up to `end_key`. An empty key is the table's edge.
    pub fn new(table: TableName, start_key: Bytes, end_key: Bytes, id: u64) -> Self {
        let (name, encoded_name) = if table.is_meta() {
            (META_NAME.into(), META_ENCODED_NAME.into())
        } else {
            let stem = meta_key(&table, &start_key, &id.to_string());
            let encoded = format!("{:x}", Md5::digest(&stem));
            ([&stem[..], b".", encoded.as_bytes(), b"."].concat().into(), encoded)
        };
        Self { table, start_key, end_key, id, name, encoded_name }
    }

    pub fn meta() -> Self {
        Self::new(TableName::meta(), Bytes::new(), Bytes::new(), 1)
    }

    pub fn from_wire(wire: &hbase::RegionInfo) -> Result<Self, Invalid> {
        // Copied, so that a region does not keep alive the frame that told of it.
        let [start_key, end_key] = [wire.start_key(), wire.end_key()].map(Bytes::copy_from_slice);
        Ok(Self::new(TableName::from_wire(&wire.table)?, start_key, end_key, wire.id))
    }

    pub fn to_wire(&self) -> hbase::RegionInfo {
        hbase::RegionInfo {
            id: self.id,
            table: self.table.to_wire(),
            start_key: Some(self.start_key.clone()),
            end_key: Some(self.end_key.clone()),
            offline: Some(false),
            split: Some(false),
            replica: Some(0),
        }
    }

    pub fn table(&self) -> &TableName {
        &self.table
    }

    pub fn start_key(&self) -> &Bytes {
        &self.start_key
    }

    pub fn end_key(&self) -> &Bytes {
        &self.end_key
    }

    /// When the region was made, in milliseconds.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn name(&self) -> &Bytes {
        &self.name
    }

    pub fn encoded_name(&self) -> &str {
        &self.encoded_name
    }

    pub fn contains(&self, row: &[u8]) -> bool {
        *self.start_key <= *row && (self.end_key.is_empty() || *row < *self.end_key)
    }

    pub fn directory(&self, root: &str) -> String {
        format!("{}/{}", self.table.directory(root), self.encoded_name)
    }

    pub fn specifier(&self) -> RegionSpecifier {
        RegionSpecifier { kind: Kind::Name.into(), value: self.name.clone() }
    }
}

/// `table,row,suffix`: the stem of a region's name, or a key with which to look for one in `hbase:meta`.
pub fn meta_key(table: &TableName, row: &[u8], suffix: &str) -> Vec<u8> {
    [table.as_str().as_bytes(), b",", row, b",", suffix.as_bytes()].concat()
}

/// The encoded name of the region that a request is for, unless the request cannot name any.
pub fn specified_region(specifier: &RegionSpecifier) -> Option<&str> {
    let value = &specifier.value[..];
    if specifier.kind() == Kind::EncodedName {
        return str::from_utf8(value).ok();
    }
    if value == META_NAME.as_bytes() {
        return Some(META_ENCODED_NAME);
    }
    str::from_utf8(value.strip_suffix(b".")?.last_chunk::<ENCODED_BYTES>()?).ok()
}

/// A region's load as clients know it. As in Apache, a size that is not zero counts as at least one MiB.
pub fn region_metrics(region: &RegionInfo, load: &RegionLoad) -> RegionMetrics {
    let mib = |bytes: u64| Some(u32::try_from((bytes >> 20).max(bytes.min(1))).unwrap_or(u32::MAX));
    RegionMetrics {
        region: region.specifier(),
        stores: Some(load.stores),
        files: Some(load.files),
        file_mib: mib(load.file_bytes),
        memstore_mib: mib(load.memstore_bytes),
        reads: Some(load.reads),
        writes: Some(load.writes),
        last_major_compaction_millis: Some(load.last_major_compaction_millis),
        compaction: Some(load.compaction),
        file_bytes: Some(load.file_bytes),
        memstore_bytes: Some(load.memstore_bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_ends_with_the_md5_of_its_stem() {
        let region = RegionInfo::new("t".parse().unwrap(), "b".into(), "d".into(), 17);
        assert_eq!(region.name(), "t,b,17.0f5619afa034bd67534a440c8dba3e8a.");
        assert_eq!(specified_region(&region.specifier()), Some(region.encoded_name()));
        assert_eq!(specified_region(&RegionInfo::meta().specifier()), Some(META_ENCODED_NAME));
        assert_eq!([b"a", b"b", b"c", b"d"].map(|row| region.contains(row)), [false, true, true, false]);
    }
}
