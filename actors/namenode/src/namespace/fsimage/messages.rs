//! The messages of an fsimage, with the fields that matter here.

use howdah_protocol::hdfs::Block;
use prost::Message;

pub mod section {
    pub const INFO: &str = "NS_INFO";
    pub const STRINGS: &str = "STRING_TABLE";
    pub const INODES: &str = "INODE";
    pub const REFERENCES: &str = "INODE_REFERENCE";
    pub const CHILDREN: &str = "INODE_DIR";
    pub const SNAPSHOTS: &str = "SNAPSHOT";
    pub const DIFFS: &str = "SNAPSHOT_DIFF";
    pub const TOKENS: &str = "SECRET_MANAGER";
    pub const CACHES: &str = "CACHE_MANAGER";
    /// These say nothing that the others do not, or that a file without erasure coding needs.
    pub const IGNORED: [&str; 3] = ["FILES_UNDERCONSTRUCTION", "ERASURE_CODING", "EXTENDED_ACL"];
    pub const READ: [&str; 9] = [INFO, STRINGS, INODES, REFERENCES, CHILDREN, SNAPSHOTS, DIFFS, TOKENS, CACHES];
}

/// Of an [`Inode`], and of a [`DiffList`].
pub const FILE: i32 = 1;
pub const DIRECTORY: i32 = 2;
/// In place of a quota.
pub const NO_QUOTA: u64 = u64::MAX;
/// The root's quota of names, unless one was set.
pub const ROOT_QUOTA: u64 = i64::MAX as u64;

#[derive(Message)]
pub struct Summary {
    #[prost(uint32, required, tag = 1)]
    pub version: u32,
    #[prost(uint32, required, tag = 2)]
    pub layout: u32,
    #[prost(string, optional, tag = 3)]
    pub codec: Option<String>,
    #[prost(message, repeated, tag = 4)]
    pub sections: Vec<Extent>,
}

#[derive(Message)]
pub struct Extent {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(uint64, tag = 2)]
    pub length: u64,
    #[prost(uint64, tag = 3)]
    pub offset: u64,
}

#[derive(Message)]
pub struct Info {
    #[prost(uint32, tag = 1)]
    pub namespace_id: u32,
    #[prost(uint64, tag = 2)]
    pub last_legacy_generation: u64,
    #[prost(uint64, tag = 3)]
    pub last_generation: u64,
    #[prost(uint64, tag = 4)]
    pub legacy_generation_limit: u64,
    #[prost(uint64, tag = 5)]
    pub last_block_id: u64,
    #[prost(uint64, tag = 6)]
    pub transaction: u64,
    #[prost(uint64, optional, tag = 7)]
    pub rolling_upgrade_start: Option<u64>,
    #[prost(uint64, optional, tag = 8)]
    pub last_striped_block_id: Option<u64>,
}

#[derive(Message)]
pub struct StringsHeader {
    #[prost(uint32, tag = 1)]
    pub count: u32,
    #[prost(uint32, tag = 2)]
    pub mask_bits: u32,
}

#[derive(Message)]
pub struct StringEntry {
    #[prost(uint32, tag = 1)]
    pub id: u32,
    #[prost(string, tag = 2)]
    pub text: String,
}

#[derive(Message)]
pub struct InodesHeader {
    #[prost(uint64, tag = 1)]
    pub last_id: u64,
    #[prost(uint64, tag = 2)]
    pub count: u64,
}

#[derive(Message)]
pub struct Inode {
    #[prost(int32, required, tag = 1)]
    pub kind: i32,
    #[prost(uint64, required, tag = 2)]
    pub id: u64,
    #[prost(string, required, tag = 3)]
    pub name: String,
    #[prost(message, optional, tag = 4)]
    pub file: Option<File>,
    #[prost(message, optional, tag = 5)]
    pub directory: Option<Directory>,
    #[prost(bytes, optional, tag = 6)]
    pub symbolic_link: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct File {
    #[prost(uint32, tag = 1)]
    pub replication: u32,
    #[prost(uint64, tag = 2)]
    pub modified: u64,
    #[prost(uint64, tag = 3)]
    pub accessed: u64,
    #[prost(uint64, tag = 4)]
    pub block_size: u64,
    #[prost(fixed64, required, tag = 5)]
    pub permission: u64,
    #[prost(message, repeated, tag = 6)]
    pub blocks: Vec<Block>,
    #[prost(message, optional, tag = 7)]
    pub writer: Option<Writer>,
    #[prost(message, optional, tag = 8)]
    pub acl: Option<Acl>,
    #[prost(message, optional, tag = 9)]
    pub xattrs: Option<Xattrs>,
    #[prost(uint32, tag = 10)]
    pub storage_policy: u32,
    #[prost(bool, tag = 11)]
    pub is_striped: bool,
}

#[derive(Message)]
pub struct Writer {
    #[prost(string, tag = 1)]
    pub client: String,
}

#[derive(Message)]
pub struct Directory {
    #[prost(uint64, tag = 1)]
    pub modified: u64,
    #[prost(uint64, required, tag = 2)]
    pub name_quota: u64,
    #[prost(uint64, required, tag = 3)]
    pub space_quota: u64,
    #[prost(fixed64, required, tag = 4)]
    pub permission: u64,
    #[prost(message, optional, tag = 5)]
    pub acl: Option<Acl>,
    #[prost(message, optional, tag = 6)]
    pub xattrs: Option<Xattrs>,
    #[prost(bytes, optional, tag = 7)]
    pub storage_type_quotas: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct Acl {
    #[prost(fixed32, repeated, tag = 2)]
    pub entries: Vec<u32>,
}

#[derive(Message)]
pub struct Xattrs {
    #[prost(message, repeated, tag = 1)]
    pub entries: Vec<Xattr>,
}

#[derive(Message)]
pub struct Xattr {
    #[prost(fixed32, required, tag = 1)]
    pub name: u32,
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub value: Option<bytes::Bytes>,
}

#[derive(Message)]
pub struct Children {
    #[prost(uint64, tag = 1)]
    pub parent: u64,
    #[prost(uint64, repeated, tag = 2)]
    pub ids: Vec<u64>,
    /// Positions among the references.
    #[prost(uint32, repeated, tag = 3)]
    pub references: Vec<u32>,
}

#[derive(Message)]
pub struct Reference {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    /// Of a former place. The present one has the inode's own name.
    #[prost(string, optional, tag = 2)]
    pub name: Option<String>,
    /// Of the present place: its directory's last snapshot before the inode came.
    #[prost(uint32, optional, tag = 3)]
    pub snapshot_before: Option<u32>,
    #[prost(uint32, optional, tag = 4)]
    pub last_snapshot: Option<u32>,
}

#[derive(Message)]
pub struct SnapshotsHeader {
    #[prost(uint32, tag = 1)]
    pub next_id: u32,
    #[prost(uint64, repeated, tag = 2)]
    pub snapshottable: Vec<u64>,
    #[prost(uint32, tag = 3)]
    pub count: u32,
}

#[derive(Message)]
pub struct Snapshot {
    #[prost(uint32, tag = 1)]
    pub id: u32,
    /// Under the snapshot's name.
    #[prost(message, required, tag = 2)]
    pub top: Inode,
}

/// The diffs follow it, the newest first.
#[derive(Message)]
pub struct DiffList {
    #[prost(int32, required, tag = 1)]
    pub kind: i32,
    #[prost(uint64, tag = 2)]
    pub id: u64,
    #[prost(uint32, tag = 3)]
    pub count: u32,
}

/// What it leaves out is as in the next newer diff that has it, or else as it is now.
#[derive(Message)]
pub struct FileDiff {
    #[prost(uint32, tag = 1)]
    pub snapshot: u32,
    #[prost(uint64, tag = 2)]
    pub length: u64,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(message, optional, tag = 4)]
    pub state: Option<File>,
    #[prost(message, repeated, tag = 5)]
    pub blocks: Vec<Block>,
}

/// The names of the children that were made follow it.
#[derive(Message)]
pub struct DirectoryDiff {
    #[prost(uint32, tag = 1)]
    pub snapshot: u32,
    #[prost(uint32, tag = 2)]
    pub children: u32,
    /// Its state is then in the [`Snapshot`].
    #[prost(bool, tag = 3)]
    pub is_top: bool,
    #[prost(string, tag = 4)]
    pub name: String,
    #[prost(message, optional, tag = 5)]
    pub state: Option<Directory>,
    #[prost(uint32, tag = 6)]
    pub made: u32,
    #[prost(uint64, repeated, tag = 7)]
    pub deleted_ids: Vec<u64>,
    #[prost(uint32, repeated, tag = 8)]
    pub deleted_references: Vec<u32>,
}

#[derive(Message)]
pub struct MadeChild {
    #[prost(string, tag = 1)]
    pub name: String,
}

#[derive(Message)]
pub struct TokensHeader {
    #[prost(uint32, tag = 4)]
    pub tokens: u32,
}

#[derive(Message)]
pub struct CachesHeader {
    #[prost(uint32, tag = 2)]
    pub pools: u32,
}
