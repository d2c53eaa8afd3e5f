//! A column family's options.

use howdah_protocol::hbase::FamilySchema;

use super::options::Options;
use crate::{Invalid, MAX_FAMILY_BYTES};

/// Served only at the value beside them, which is their default.
const FIXED_OPTIONS: [(&str, &str); 2] = [("NEW_VERSION_BEHAVIOR", "false"), ("ENCRYPTION", "")];
pub(super) const REPLICATION: &str = "DFS_REPLICATION";
pub(super) const SCOPE: &str = "REPLICATION_SCOPE";
/// The default of `dfs.replication.max`.
pub(super) const MAX_REPLICATION: i64 = 512;
/// The TTL that means none.
const FOREVER: u32 = i32::MAX as u32;

const KEEP_DELETED: [(&str, KeepDeleted); 3] =
    [("FALSE", KeepDeleted::No), ("TRUE", KeepDeleted::Yes), ("TTL", KeepDeleted::UntilTtl)];
const COMPRESSIONS: [(&str, Compression); 5] = [
    ("NONE", Compression::None),
    ("GZ", Compression::Gz),
    ("SNAPPY", Compression::Snappy),
    ("LZ4", Compression::Lz4),
    ("ZSTD", Compression::Zstd),
];
const BLOOMS: [(&str, BloomKind); 4] = [
    ("ROW", BloomKind::Row),
    ("NONE", BloomKind::None),
    ("ROWCOL", BloomKind::RowCol),
    ("ROWPREFIX_FIXED_LENGTH", BloomKind::Row),
];
/// Blocks are written plain whichever is named. A Java client cannot read a schema that names another.
const ENCODINGS: [(&str, ()); 5] =
    [("NONE", ()), ("PREFIX", ()), ("DIFF", ()), ("FAST_DIFF", ()), ("ROW_INDEX_V1", ())];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Family {
    /// Also the name of its directory.
    pub name: String,
    pub max_versions: u32,
    /// So many versions outlive the TTL.
    pub min_versions: u32,
    pub ttl_seconds: Option<u32>,
    pub keep_deleted: KeepDeleted,
    pub block_bytes: u32,
    pub compression: Compression,
    pub bloom: BloomKind,
    pub caches_blocks: bool,
    /// Of its store files, if not the file system's default.
    pub replication: Option<u16>,
    /// Its writes go to the cluster's peers.
    pub is_replicated: bool,
}

/// Whether deleted cells stay for reads of a time range that ends before their marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepDeleted {
    No,
    Yes,
    /// Until the marker is older than the family's TTL, whatever the minimum of versions.
    UntilTtl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gz,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BloomKind {
    None,
    Row,
    RowCol,
}

impl Family {
    pub(super) fn from_wire(wire: &FamilySchema, table: &Options<'_>) -> Result<Self, Invalid> {
        let is_legal = |name: &&str| {
            (1..=MAX_FAMILY_BYTES).contains(&name.len())
                && !name.starts_with('.')
                && !name.contains(|c: char| c.is_control() || ":/\\".contains(c))
                && *name != "recovered.edits"
        };
        let name = str::from_utf8(&wire.name).ok().filter(is_legal).ok_or_else(|| {
            Invalid(format!(
                "\"{}\" is not a column family name: use 1 to {MAX_FAMILY_BYTES} bytes of printable text without \
                 ':', '/', '\\' or a leading '.'",
                wire.name.escape_ascii()
            ))
        })?;
        let options = options(wire);
        let replication = |of: &Options<'_>| of.integer(REPLICATION).filter(|it| (1..=MAX_REPLICATION).contains(it));
        options.require(&FIXED_OPTIONS)?;
        options.choice("DATA_BLOCK_ENCODING", &ENCODINGS)?;
        let max_versions = options.number("VERSIONS", 1..=i32::MAX as u32)?.unwrap_or(1);
        Ok(Self {
            name: name.into(),
            max_versions,
            min_versions: options.number("MIN_VERSIONS", 0..=max_versions)?.unwrap_or(0),
            ttl_seconds: options.number("TTL", 1..=FOREVER)?.filter(|seconds| *seconds != FOREVER),
            keep_deleted: options.choice("KEEP_DELETED_CELLS", &KEEP_DELETED)?,
            block_bytes: options.number("BLOCKSIZE", 1 << 10..=16 << 20)?.unwrap_or(64 << 10),
            compression: options.choice("COMPRESSION", &COMPRESSIONS)?,
            bloom: options.choice("BLOOMFILTER", &BLOOMS)?,
            caches_blocks: options.is_on("BLOCKCACHE")?,
            replication: replication(&options).or_else(|| replication(table)).map(|replicas| replicas as u16),
            is_replicated: options.integer(SCOPE).is_some_and(|scope| scope != 0),
        })
    }
}

pub(super) fn options(wire: &FamilySchema) -> Options<'_> {
    let owner = format!("column family {:?}", String::from_utf8_lossy(&wire.name));
    Options { owner, attributes: &wire.attributes, configuration: &wire.configuration }
}
