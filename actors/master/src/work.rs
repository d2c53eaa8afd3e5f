//! What the Master does to the world. Each piece can be repeated without harm.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use howdah_dfs_client::{ErrorKind, FileSystem};
use howdah_protocol::hbase::cluster::{
    CloseRegionsRequest, FlushRegionsRequest, OpenRegionsRequest, UpdateCatalogRequest,
};
use howdah_runtime::hbase_rpc;
use howdah_runtime::wire::CallError;

use crate::layout::fenced;
use crate::tenure::Tenure;

const UPDATE_TIMEOUT: Duration = Duration::from_secs(10);
/// Replaying and flushing take as long as they take. A dead server is noticed by its lease, not by this.
const REGIONS_TIMEOUT: Duration = Duration::from_secs(300);

/// Paths are absolute. A command comes with the address of its server.
#[derive(Debug)]
pub enum Work {
    Save(Bytes),
    ConfirmTenure,
    /// Takes a log directory away from its server, and closes the logs in it.
    Fence(String),
    DeleteLogs(String),
    DeleteTable(String),
    Update(String, UpdateCatalogRequest),
    Open(String, OpenRegionsRequest),
    Close(String, CloseRegionsRequest),
    Flush(String, FlushRegionsRequest),
}

#[derive(Debug, thiserror::Error)]
pub enum WorkError {
    #[error("another Master has taken over")]
    Replaced,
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
            Self::ConfirmTenure => "reach the Master's directory".into(),
            Self::Fence(path) => format!("recover the logs in {path:?}"),
            Self::DeleteLogs(path) | Self::DeleteTable(path) => format!("delete {path:?}"),
            Self::Update(server, _) => format!("send the catalog to {server}"),
            Self::Open(server, _) => format!("open regions on {server}"),
            Self::Close(server, _) => format!("close regions on {server}"),
            Self::Flush(server, _) => format!("flush regions on {server}"),
        }
    }
}

pub struct Worker {
    pub fs: FileSystem,
    pub tenure: Tenure,
    pub servers: hbase_rpc::Client,
}

impl Worker {
    pub async fn perform(self: Arc<Self>, work: Work) -> Result<(), WorkError> {
        match work {
            Work::Save(record) => self.tenure.save(record).await?,
            Work::ConfirmTenure => self.tenure.lasts().await?.then_some(()).ok_or(WorkError::Replaced)?,
            Work::Fence(directory) => self.fence(&directory).await?,
            Work::DeleteLogs(directory) => _ = self.fs.delete_recursive(&directory).await?,
            Work::DeleteTable(directory) => self.tenure.delete(&directory).await?,
            Work::Update(server, request) => _ = self.servers.call(&server, &request, UPDATE_TIMEOUT).await?,
            Work::Open(server, request) => _ = self.servers.call(&server, &request, REGIONS_TIMEOUT).await?,
            Work::Close(server, request) => _ = self.servers.call(&server, &request, REGIONS_TIMEOUT).await?,
            Work::Flush(server, request) => _ = self.servers.call(&server, &request, REGIONS_TIMEOUT).await?,
        }
        Ok(())
    }

    /// The rename comes first, so that the server cannot start a log that the listing would miss.
    async fn fence(&self, directory: &str) -> Result<(), howdah_dfs_client::Error> {
        let moved = fenced(directory);
        if let Err(error) = self.fs.rename(directory, &moved).await {
            // An earlier attempt has moved it, or its server died before making it.
            if !self.fs.exists(&moved).await? {
                return if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) };
            }
        }
        let logs = self.fs.list(&moved).await?;
        try_join_all(logs.iter().map(|log| self.fs.recover(&log.path))).await.map(drop)
    }
}
