//! What the Master does to the world. Each piece can be repeated without harm.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};
use howdah_dfs_client::{ErrorKind, FileSystem};
use howdah_protocol::hbase::GetRegionInfoRequest;
use howdah_protocol::hbase::cluster::{
    CloseRegionsRequest, FlushRegionsRequest, OpenRegionsRequest, ProbeRequest, UpdateCatalogRequest,
};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, Watched, hbase_rpc};

use crate::layout::fenced;
use crate::lock::MasterLock;
use crate::parts::Save;
use crate::snapshots::{SnapshotDirectory, Taking, archive_tree};

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
pub const BRIEF_TIMEOUT: Duration = Duration::from_secs(10);
/// Replaying and flushing take as long as they take. A dead server is noticed by its silence, not by this.
pub const REGIONS_TIMEOUT: Duration = Duration::from_secs(300);
/// After this the regions that need nothing from the logs go on without them.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(30);

/// Paths are absolute. A command comes with the address of its server.
#[derive(Debug)]
pub enum Work {
    Save(Save),
    ConfirmLock,
    /// Fails if one of these parts of the record is to be written again.
    ReadBack(Vec<String>),
    /// Takes a log directory away from its server.
    Fence(String),
    /// Closes the logs in a fenced directory. Until then a server that was only paused could add a write to its open
    /// log, and acknowledge it, after the replay had passed.
    RecoverLeases(String),
    /// Of a directory whose name is never used again.
    Delete(String),
    DeleteTable(String),
    /// Moves a directory's store files to the archive, and goes on with the work that deletes it.
    Archive(String, Box<Work>),
    Snapshot(Box<Taking>),
    Probe(String, ProbeRequest),
    Update(String, UpdateCatalogRequest),
    Open(String, OpenRegionsRequest),
    Close(String, CloseRegionsRequest),
    Flush(String, FlushRegionsRequest),
    FindSplitKey(String, GetRegionInfoRequest),
}

/// [`Work::FindSplitKey`] may give a key, and [`Work::Open`] the lines that say what a salvage has lost.
pub type Outcome = Result<Option<Bytes>, WorkError>;

#[derive(Debug, thiserror::Error)]
pub enum WorkError {
    #[error("another Master has taken over")]
    Replaced,
    #[error("a file is still open; the DataNodes with its last block may be down")]
    Unclosed,
    #[error("a part of it is lost")]
    PartLost,
    #[error("another snapshot has got that name meanwhile")]
    NameTaken,
    #[error(transparent)]
    FileSystem(#[from] howdah_dfs_client::Error),
    #[error(transparent)]
    Server(#[from] CallError),
}

impl Work {
    /// Completes "cannot ...".
    pub fn purpose(&self) -> String {
        match self {
            Self::Save(_) => "store the Master's record".into(),
            Self::ConfirmLock => "reach the Master's directory".into(),
            Self::ReadBack(_) => "read the Master's record back".into(),
            Self::Fence(path) | Self::RecoverLeases(path) => format!("recover the logs in {path:?}"),
            Self::Delete(path) | Self::DeleteTable(path) => format!("delete {path:?}"),
            Self::Archive(path, _) => format!("archive {path:?}"),
            Self::Snapshot(taking) => format!("take the snapshot {}", taking.description.name),
            Self::Probe(server, _) => format!("reach {server}"),
            Self::FindSplitKey(server, _) => format!("get a split key from {server}"),
            Self::Update(server, _) => format!("send the catalog to {server}"),
            Self::Open(server, _) => format!("open regions on {server}"),
            Self::Close(server, _) => format!("close regions on {server}"),
            Self::Flush(server, _) => format!("flush regions on {server}"),
        }
    }
}

pub struct Worker {
    pub env: Env,
    pub fs: FileSystem,
    pub lock: MasterLock,
    pub servers: hbase_rpc::Client,
    pub snapshots: SnapshotDirectory,
    /// The archive may have files that nothing uses.
    pub has_garbage: Watched<bool>,
}

impl Worker {
    async fn perform(self: Arc<Self>, work: Work) -> Outcome {
        match work {
            Work::Save(save) => self.lock.save(save).await?,
            Work::ConfirmLock => self.confirm_lock().await?,
            Work::ReadBack(parts) => {
                for part in parts {
                    if self.lock.needs_rewriting(&part).await {
                        return Err(WorkError::PartLost);
                    }
                }
            }
            Work::Fence(directory) => self.fence(&directory).await?,
            Work::RecoverLeases(directory) => self.recover_leases(&directory).await?,
            Work::Delete(directory) => _ = self.fs.delete_recursive(&directory).await?,
            Work::DeleteTable(directory) => self.lock.delete(&directory).await?,
            Work::Archive(directory, deletion) => {
                archive_tree(&self, &directory).await?;
                return self.perform_boxed(*deletion).await;
            }
            Work::Snapshot(taking) => self.take_snapshot(*taking).await?,
            Work::Probe(server, request) => _ = self.servers.call(&server, &request, PROBE_TIMEOUT).await?,
            Work::Update(server, request) => _ = self.servers.call(&server, &request, BRIEF_TIMEOUT).await?,
            Work::Open(server, request) => {
                let lost = self.servers.call(&server, &request, REGIONS_TIMEOUT).await?.lost;
                return Ok((!lost.is_empty()).then(|| lost.join("\n").into()));
            }
            Work::Close(server, request) => _ = self.servers.call(&server, &request, REGIONS_TIMEOUT).await?,
            Work::Flush(server, request) => _ = self.servers.call(&server, &request, REGIONS_TIMEOUT).await?,
            Work::FindSplitKey(server, request) => {
                return Ok(self.servers.call(&server, &request, REGIONS_TIMEOUT).await?.split_key);
            }
        }
        Ok(None)
    }

    pub fn perform_boxed(self: Arc<Self>, work: Work) -> BoxFuture<'static, Outcome> {
        Box::pin(self.perform(work))
    }

    pub async fn confirm_lock(&self) -> Result<(), WorkError> {
        self.lock.is_held().await?.then_some(()).ok_or(WorkError::Replaced)
    }

    /// Once this is done the server can start no log, so a listing misses none.
    async fn fence(&self, directory: &str) -> Result<(), howdah_dfs_client::Error> {
        let moved = fenced(directory);
        match self.fs.rename(directory, &moved).await {
            // An earlier attempt has moved it, or its server died before making it.
            Err(error) if error.kind() == ErrorKind::NotFound || self.fs.exists(&moved).await? => Ok(()),
            outcome => outcome,
        }
    }

    async fn recover_leases(&self, directory: &str) -> Result<(), WorkError> {
        let logs = match self.fs.list(directory).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            listing => listing?,
        };
        let closing = try_join_all(logs.iter().map(|log| self.fs.recover(&log.path)));
        self.env.timeout(RECOVERY_PATIENCE, closing).await.map_err(|_| WorkError::Unclosed)??;
        Ok(())
    }
}
