//! The operations on snapshots.

use howdah_protocol::hdfs::{self, SnapshotStatus, SnapshottableDirectory, snapshot_diff_report, snapshot_path};
use serde_json::{Value, json};

use super::{Call, Outcome, done, json};

const NAME: &str = "snapshotname";
const OLD_NAME: &str = "oldsnapshotname";

impl Call<'_> {
    pub async fn allow_snapshots(self) -> Outcome {
        Ok(done(self.client.file_system().allow_snapshots(&self.path).await?))
    }

    pub async fn disallow_snapshots(self) -> Outcome {
        Ok(done(self.client.file_system().disallow_snapshots(&self.path).await?))
    }

    pub async fn create_snapshot(self) -> Outcome {
        Ok(json::reply("Path", self.client.file_system().create_snapshot(&self.path, self.query.text(NAME)).await?))
    }

    pub async fn rename_snapshot(self) -> Outcome {
        let (from, to) = (self.query.required(OLD_NAME)?, self.query.required(NAME)?);
        Ok(done(self.client.file_system().rename_snapshot(&self.path, from, to).await?))
    }

    pub async fn delete_snapshot(self) -> Outcome {
        Ok(done(self.client.file_system().delete_snapshot(&self.path, self.query.required(NAME)?).await?))
    }

    pub async fn snapshot_diff(self) -> Outcome {
        let [from, to] = [OLD_NAME, NAME].map(|name| self.query.text(name).unwrap_or_default().into());
        let report = self.client.call(hdfs::GetSnapshotDiffReport { path: self.path, from, to }).await?.report;
        let entry = |entry: &snapshot_diff_report::Entry| {
            let kind = match entry.label.as_str() {
                "+" => "CREATE",
                "-" => "DELETE",
                "R" => "RENAME",
                _ => "MODIFY",
            };
            let mut described = json!({"type": kind, "sourcePath": String::from_utf8_lossy(&entry.path)});
            if let Some(target) = &entry.target {
                described["targetPath"] = String::from_utf8_lossy(target).into();
            }
            described
        };
        let entries: Value = report.entries.iter().map(entry).collect();
        let report = json!({"snapshotRoot": report.path, "fromSnapshot": report.from, "toSnapshot": report.to, "diffList": entries});
        Ok(json::reply("SnapshotDiffReport", report))
    }

    pub async fn snapshottable_directories(self) -> Outcome {
        let listing = self.client.call(hdfs::GetSnapshottableDirectories {}).await?.listing.unwrap_or_default();
        let describe = |it: &SnapshottableDirectory| {
            let (status, parent) = (json::file_status(&it.status), String::from_utf8_lossy(&it.parent));
            json!({"dirStatus": status, "parentFullPath": parent, "snapshotNumber": it.snapshots, "snapshotQuota": it.limit})
        };
        Ok(json::reply("SnapshottableDirectoryList", listing.directories.iter().map(describe).collect::<Value>()))
    }

    pub async fn snapshots(self) -> Outcome {
        let listing = self.client.call(hdfs::GetSnapshotListing { path: self.path }).await?.listing.unwrap_or_default();
        let describe = |it: &SnapshotStatus| {
            let path = snapshot_path(&String::from_utf8_lossy(&it.parent), &String::from_utf8_lossy(&it.status.name));
            let state = if it.is_deleted { "DELETED" } else { "ACTIVE" };
            json!({"dirStatus": json::file_status(&it.status), "fullPath": path, "snapshotID": it.id, "deletionStatus": state})
        };
        Ok(json::reply("SnapshotList", listing.snapshots.iter().map(describe).collect::<Value>()))
    }
}
