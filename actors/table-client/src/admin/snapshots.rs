//! Snapshots of tables.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use howdah_protocol::hbase::{
    DeleteSnapshotRequest, GetCompletedSnapshotsRequest, IsSnapshotDoneRequest, RestoreSnapshotRequest,
    SnapshotDescription, SnapshotRequest,
};

use super::{POLL_PAUSE, parse_name};
use crate::{Admin, Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    pub name: String,
    /// Empty if the snapshot is damaged.
    pub table: String,
    pub created: SystemTime,
    /// How long after that it is deleted.
    pub ttl: Option<Duration>,
    /// Present on a cluster with authentication.
    pub owner: Option<String>,
}

impl Admin {
    /// Takes a snapshot of a table, which can be enabled or disabled. With a `ttl` it is deleted after that time.
    pub async fn snapshot(&self, name: &str, table: &str, ttl: Option<Duration>) -> Result<()> {
        let ttl_seconds = ttl.map(|ttl| ttl.as_secs().clamp(1, i64::MAX as u64 / 1000).cast_signed());
        let (snapshot, attempts) = (SnapshotDescription { ttl_seconds, ..named(name, table)? }, self.shared.attempts());
        let (nonce_group, nonce) = self.nonce();
        let request = SnapshotRequest { snapshot: snapshot.clone(), nonce_group, nonce };
        if let Some(id) = self.ask_master_within(&request, attempts).await?.procedure {
            return self.await_procedure(id, attempts).await;
        }
        let poll = IsSnapshotDoneRequest { snapshot: Some(snapshot) };
        while !self.ask_master_within(&poll, attempts).await?.done() {
            self.shared.env.sleep(POLL_PAUSE).await;
        }
        Ok(())
    }

    /// The user's own, or for an administrator all.
    pub async fn list_snapshots(&self) -> Result<Vec<Snapshot>> {
        let describe = |wire: SnapshotDescription| Snapshot {
            table: wire.table().into(),
            created: UNIX_EPOCH + Duration::from_millis(wire.created_millis().try_into().unwrap_or(0)),
            ttl: wire.ttl_seconds().try_into().ok().filter(|seconds| *seconds > 0).map(Duration::from_secs),
            name: wire.name,
            owner: wire.owner,
        };
        Ok(self.ask_master(&GetCompletedSnapshotsRequest {}).await?.snapshots.into_iter().map(describe).collect())
    }

    /// Tables that were made from it keep their rows.
    pub async fn delete_snapshot(&self, name: &str) -> Result<()> {
        let snapshot = SnapshotDescription { name: name.into(), ..SnapshotDescription::default() };
        self.ask_master(&DeleteSnapshotRequest { snapshot }).await.map(drop)
    }

    /// Makes a new table with the snapshot's schema, regions and rows. No row is copied.
    pub async fn clone_snapshot(&self, name: &str, table: &str) -> Result<()> {
        // Apache would restore the snapshot over a disabled table.
        if self.table_exists(table).await? {
            return Err(Error::new(ErrorKind::TableExists, format!("table {table} exists")));
        }
        self.restore_as(name, table, true).await
    }

    /// Puts the snapshot's table back as it was. That must be disabled and stays so, unless it has been dropped.
    pub async fn restore_snapshot(&self, name: &str) -> Result<()> {
        let snapshot = self.list_snapshots().await?.into_iter().find(|snapshot| snapshot.name == name);
        let table = snapshot.ok_or_else(|| Error::invalid(format!("there is no snapshot {name}")))?.table;
        self.restore_as(name, &table, false).await
    }

    async fn restore_as(&self, name: &str, table: &str, only_clones: bool) -> Result<()> {
        let (snapshot, (nonce_group, nonce), only_clones) = (named(name, table)?, self.nonce(), Some(only_clones));
        self.run_procedure(RestoreSnapshotRequest { snapshot, nonce_group, nonce, restores_grants: None, only_clones })
            .await
    }
}

fn named(name: &str, table: &str) -> Result<SnapshotDescription> {
    Ok(SnapshotDescription { name: name.into(), table: Some(parse_name(table)?.to_string()), ..Default::default() })
}
