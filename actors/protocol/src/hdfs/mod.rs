//! The file system's protocols: six over Hadoop IPC, and block transfer.

pub mod block_list;
pub mod checksum;
mod crc_lanes;
pub mod exception;
mod helpers;
pub mod listing;
mod locations;
mod services;
pub mod transfer;

pub use helpers::is_host_name;
pub use services::{
    CLIENT_DATANODE_PROTOCOL, CLIENT_PROTOCOL, DATANODE_PROTOCOL, HOWDAH_CLIENT, INTER_DATANODE_PROTOCOL,
    NAMENODE_PROTOCOL,
};

include!(concat!(env!("OUT_DIR"), "/hdfs.rs"));

/// Apache's servers refuse a peer whose version they take for an ancient one, so Howdah names a Hadoop release.
pub const SOFTWARE_VERSION: &str = "3.4.2";
pub const NAMENODE_LAYOUT_VERSION: i32 = -67;
pub const DATANODE_LAYOUT_VERSION: i32 = -57;

/// Begins the name under which a NameNode holds the files that it recovers.
pub const RECOVERY_HOLDER: &str = "HDFS_NameNode";

/// In [`NamespaceInfo::capabilities`]: the NameNode reads full reports in buffer form.
pub const CAPABILITY_REPORT_BUFFERS: u64 = 1;

/// As the length of a block to invalidate: its deletion need not be reported.
pub const NO_DELETION_REPORT: u64 = i64::MAX as u64;

/// Below a snapshottable directory, this name leads to its snapshots.
pub const SNAPSHOT_DIRECTORY: &str = ".snapshot";

/// A path that starts with this and an inode's id starts at that inode. Java's `PathHandle` is such a path.
pub const BY_ID: &str = "/.reserved/.inodes/";

pub fn path_by_id(id: u64) -> String {
    format!("{BY_ID}{id}")
}

pub fn snapshot_path(directory: &str, name: &str) -> String {
    format!("{}/{SNAPSHOT_DIRECTORY}/{name}", directory.trim_end_matches('/'))
}

impl SnapshottableDirectory {
    pub fn path(&self) -> String {
        let [parent, name] = [&self.parent, &self.status.name].map(|bytes| String::from_utf8_lossy(bytes));
        format!("{}/{name}", parent.trim_end_matches('/'))
    }
}

/// The bits of [`FileStatus::flags`].
pub mod status_flag {
    pub const HAS_ACL: u32 = 0x01;
    pub const SNAPSHOTTABLE: u32 = 0x08;
}

/// Bits of [`Create::flags`].
pub mod create_flag {
    pub const CREATE: u32 = 0x01;
    pub const OVERWRITE: u32 = 0x02;
    pub const APPEND: u32 = 0x04;
    pub const NEW_BLOCK: u32 = 0x20;
}

/// Bits of [`SetXattr::flags`].
pub mod xattr_flag {
    pub const CREATE: u32 = 0x01;
    pub const REPLACE: u32 = 0x02;
}

/// Bytes that break one of these protocols.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl From<prost::DecodeError> for Malformed {
    fn from(error: prost::DecodeError) -> Self {
        Self(error.to_string())
    }
}

impl From<Malformed> for std::io::Error {
    fn from(error: Malformed) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}

impl From<Malformed> for crate::RemoteError {
    fn from(error: Malformed) -> Self {
        Self::io(error.0)
    }
}
