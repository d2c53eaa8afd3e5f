//! The edits about snapshots. Their tags are part of the format too.

use howdah_protocol::hdfs::Xattr;
use prost::Message;

use super::edit::{Make, Quota};

/// Allows snapshots of a directory.
#[derive(Clone, PartialEq, Message)]
pub struct Snapshottable {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(bool, tag = 2)]
    pub is_undone: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewSnapshot {
    #[prost(uint32, tag = 1)]
    pub id: u32,
    #[prost(uint64, tag = 2)]
    pub top: u64,
    #[prost(string, tag = 3)]
    pub name: String,
    /// The id of the next inode.
    #[prost(uint64, tag = 4)]
    pub inode_limit: u64,
    #[prost(bool, tag = 5)]
    pub is_for_backup: bool,
    /// It becomes that of the directory's last modification, by which `distcp` orders snapshots.
    #[prost(uint64, optional, tag = 6)]
    pub time: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SnapshotName {
    #[prost(uint32, tag = 1)]
    pub id: u32,
    #[prost(string, tag = 2)]
    pub name: String,
}

/// Drops what no snapshot sees any more of the inodes with these ids.
#[derive(Clone, PartialEq, Message)]
pub struct Collect {
    #[prost(uint64, tag = 1)]
    pub first: u64,
    #[prost(uint64, tag = 2)]
    pub last: u64,
}

/// In an image: an inode's history, with at most one place or version more.
#[derive(Clone, PartialEq, Message)]
pub struct HistoryPart {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint32, tag = 2)]
    pub placed_since: u32,
    #[prost(message, optional, tag = 3)]
    pub place: Option<StoredPlace>,
    #[prost(message, optional, tag = 4)]
    pub version: Option<StoredVersion>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StoredPlace {
    #[prost(uint64, tag = 1)]
    pub parent: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(uint32, tag = 3)]
    pub from: u32,
    #[prost(uint32, tag = 4)]
    pub until: u32,
    /// Quotas count the inode here. Otherwise they count the next two.
    #[prost(bool, tag = 5)]
    pub is_deletion: bool,
    #[prost(uint64, tag = 6)]
    pub names: u64,
    #[prost(uint64, tag = 7)]
    pub space: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct StoredVersion {
    #[prost(uint32, tag = 1)]
    pub until: u32,
    /// Only its attributes and its time.
    #[prost(message, required, tag = 2)]
    pub inode: Make,
    #[prost(uint64, tag = 3)]
    pub accessed: u64,
    #[prost(message, repeated, tag = 4)]
    pub xattrs: Vec<Xattr>,
    #[prost(message, optional, tag = 5)]
    pub quota: Option<Quota>,
    #[prost(uint32, tag = 6)]
    pub children: u32,
    #[prost(message, repeated, tag = 7)]
    pub blocks: Vec<KeptBlock>,
    #[prost(bool, tag = 8)]
    pub was_open: bool,
    #[prost(bool, tag = 9)]
    pub is_charged: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct KeptBlock {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub length: u64,
}
