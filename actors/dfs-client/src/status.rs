//! What the NameNode tells about a path, a tree and the whole file system.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use howdah_protocol::hdfs;

/// Java's -1.
pub(crate) const NO_QUOTA: u64 = u64::MAX;

/// One file or directory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileStatus {
    pub path: String,
    pub is_dir: bool,
    /// In bytes. It may leave out the last block of a file that is being written.
    pub length: u64,
    /// Nine mode bits and the sticky bit.
    pub permission: u16,
    /// Whether an ACL says more than the mode.
    pub has_acl: bool,
    pub owner: String,
    pub group: String,
    pub modified: SystemTime,
    pub accessed: SystemTime,
    /// 0 for a directory, as is `block_size`.
    pub replication: u16,
    pub block_size: u64,
    /// Stays the same across renames.
    pub id: u64,
}

impl FileStatus {
    /// The last part of the path; empty for the root.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// `asked` is the path of the call: the entry's own, or that of the directory that lists it.
    pub(crate) fn new(asked: &str, status: hdfs::FileStatus) -> Self {
        let path = match (asked.trim_end_matches('/'), String::from_utf8_lossy(&status.name).as_ref()) {
            ("", "") => "/".to_owned(),
            (path, "") => path.to_owned(),
            (directory, name) => format!("{directory}/{name}"),
        };
        Self {
            path,
            is_dir: status.kind() == hdfs::file_status::Kind::Directory,
            length: status.length,
            permission: (status.permission.bits & 0o1777) as u16,
            has_acl: status.flags() & hdfs::status_flag::HAS_ACL != 0,
            modified: time(status.modification_time),
            accessed: time(status.access_time),
            replication: status.replication().try_into().unwrap_or(u16::MAX),
            block_size: status.block_size(),
            id: status.file_id(),
            owner: status.owner,
            group: status.group,
        }
    }
}

/// The wire's milliseconds are Java's, and so signed.
fn time(millis: u64) -> SystemTime {
    let distance = Duration::from_millis(millis.cast_signed().unsigned_abs());
    let time =
        if millis.cast_signed() < 0 { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) };
    time.unwrap_or(UNIX_EPOCH)
}

/// The totals of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContentSummary {
    pub files: u64,
    /// Counts the top one too.
    pub directories: u64,
    /// The bytes of all files.
    pub length: u64,
    /// The bytes of all their replicas.
    pub space_consumed: u64,
    /// The limit on files and directories together, if the top directory has one.
    pub name_quota: Option<u64>,
    /// The limit on `space_consumed`.
    pub space_quota: Option<u64>,
    /// Of `files`, `directories`, `length` and `space_consumed`, the parts that only snapshots keep.
    in_snapshots: [u64; 4],
}

impl ContentSummary {
    /// The totals count what has been deleted and is still in a snapshot. These do not.
    #[must_use]
    pub fn without_snapshots(self) -> Self {
        let totals = [self.files, self.directories, self.length, self.space_consumed];
        let [files, directories, length, space_consumed] =
            std::array::from_fn(|it| totals[it].saturating_sub(self.in_snapshots[it]));
        Self { files, directories, length, space_consumed, in_snapshots: [0; 4], ..self }
    }

    pub(crate) fn new(summary: hdfs::ContentSummary) -> Self {
        let hdfs::ContentSummary { files, directories, length, space_consumed, quota, space_quota, .. } = summary;
        let in_snapshots = [
            summary.snapshot_files(),
            summary.snapshot_directories(),
            summary.snapshot_length(),
            summary.snapshot_space_consumed(),
        ];
        let limit = |quota| Some(quota).filter(|quota| *quota != NO_QUOTA);
        Self {
            files,
            directories,
            length,
            space_consumed,
            name_quota: limit(quota),
            space_quota: limit(space_quota),
            in_snapshots,
        }
    }
}

/// The space, in bytes, and the health of the whole file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    pub capacity: u64,
    pub used: u64,
    pub remaining: u64,
    pub under_replicated_blocks: u64,
    /// Blocks with at least one corrupt replica.
    pub corrupt_blocks: u64,
    /// Blocks with no sound replica.
    pub missing_blocks: u64,
    /// Under-replicated blocks that are being written, though further DataNodes are there. Apache's NameNode says 0.
    pub short_pipelines: u64,
}

impl Stats {
    pub(crate) fn new(stats: hdfs::FsStats) -> Self {
        let hdfs::FsStats { capacity, used, remaining, under_replicated, corrupt_blocks, missing_blocks, .. } = stats;
        let (under_replicated_blocks, short_pipelines) = (under_replicated, stats.short_pipelines());
        Self { capacity, used, remaining, under_replicated_blocks, corrupt_blocks, missing_blocks, short_pipelines }
    }
}
