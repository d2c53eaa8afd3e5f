//! Snapshots of directories.

use howdah_protocol::hdfs;

use crate::error::Result;
use crate::file_system::absolute;
use crate::{Error, ErrorKind, FileSystem};

/// One difference between two snapshots. Paths are relative, and the directory that is compared has the empty one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SnapshotChange {
    Created(String),
    Deleted(String),
    /// A file's bytes, a directory's entries, or the attributes of either.
    Modified(String),
    Renamed {
        from: String,
        to: String,
    },
}

impl FileSystem {
    /// Lets the directory's owner take snapshots of it. Only a superuser may.
    pub async fn allow_snapshots(&self, path: &str) -> Result<()> {
        self.client.call(hdfs::AllowSnapshot { path: absolute(path)? }).await.map(drop)
    }

    /// The directory must have no snapshots.
    pub async fn disallow_snapshots(&self, path: &str) -> Result<()> {
        self.client.call(hdfs::DisallowSnapshot { path: absolute(path)? }).await.map(drop)
    }

    /// Gives the path at which the snapshot is read, `PATH/.snapshot/NAME`. Without a name it is named for the time.
    pub async fn create_snapshot(&self, path: &str, name: Option<&str>) -> Result<String> {
        Ok(self.client.call(hdfs::CreateSnapshot { path: absolute(path)?, name: name.map(Into::into) }).await?.path)
    }

    pub async fn rename_snapshot(&self, path: &str, from: &str, to: &str) -> Result<()> {
        let request = hdfs::RenameSnapshot { path: absolute(path)?, old_name: from.into(), new_name: to.into() };
        self.client.call(request).await.map(drop)
    }

    pub async fn delete_snapshot(&self, path: &str, name: &str) -> Result<()> {
        self.client.call(hdfs::DeleteSnapshot { path: absolute(path)?, name: name.into() }).await.map(drop)
    }

    /// The user's own, or for a superuser all.
    pub async fn snapshottable_directories(&self) -> Result<Vec<String>> {
        let listing = self.client.call(hdfs::GetSnapshottableDirectories {}).await?.listing.unwrap_or_default();
        Ok(listing.directories.iter().map(hdfs::SnapshottableDirectory::path).collect())
    }

    /// What leads from one snapshot to another, at or below a snapshottable directory. `None` is the present.
    pub async fn snapshot_diff(&self, path: &str, from: Option<&str>, to: Option<&str>) -> Result<Vec<SnapshotChange>> {
        let [from, to] = [from, to].map(|name| name.unwrap_or_default().into());
        let report = self.client.call(hdfs::GetSnapshotDiffReport { path: absolute(path)?, from, to }).await?.report;
        let change = |entry: hdfs::snapshot_diff_report::Entry| {
            let [path, to] = [&entry.path, entry.target()].map(|path| String::from_utf8_lossy(path).into_owned());
            match entry.label.as_str() {
                "+" => Ok(SnapshotChange::Created(path)),
                "-" => Ok(SnapshotChange::Deleted(path)),
                "M" => Ok(SnapshotChange::Modified(path)),
                "R" => Ok(SnapshotChange::Renamed { from: path, to }),
                other => Err(Error::new(ErrorKind::Other, format!("{other:?} is no kind of change"))),
            }
        };
        report.entries.into_iter().map(change).collect()
    }
}
