//! Replicas on disk. A [`Store`] has a volume for each directory and a [`Pool`] for each file system that it serves.
//!
//! Whatever touches the disk here blocks, and belongs in `Env::blocking`. Look-ups never wait for the disk.

#[cfg(test)]
mod crash_tests;
mod files;
mod layout;
mod pool;
mod reader;
mod replica;
mod scan;
#[cfg(test)]
mod tests;
mod volume;
mod writer;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::{Block, NamespaceInfo, PoolBlock, exception};
use howdah_runtime::{Disk, Env};
use parking_lot::{Mutex, RwLock};

use crate::Config;
pub use pool::Pool;
pub use reader::ReplicaReader;
pub use replica::Replica;
use volume::Volume;
pub use writer::ReplicaWriter;

#[derive(Debug, thiserror::Error)]
pub enum ReplicaError {
    #[error("this DataNode does not serve the block pool {0:?}, or has not loaded it yet")]
    UnknownPool(String),
    #[error("this DataNode has no replica of {0}")]
    NotFound(Block),
    #[error("this DataNode already has a replica of {0}")]
    Exists(Block),
    #[error("{0} is held by a later recovery")]
    RecoveryInProgress(Block),
    /// The request does not fit the replica as it is.
    #[error("{0} {1}")]
    Conflict(Block, String),
    #[error(transparent)]
    Disk(#[from] io::Error),
}

impl From<ReplicaError> for RemoteError {
    fn from(error: ReplicaError) -> Self {
        let class = match error {
            ReplicaError::UnknownPool(_) => exception::RETRIABLE,
            ReplicaError::NotFound(_) => exception::REPLICA_NOT_FOUND,
            ReplicaError::RecoveryInProgress(_) => exception::RECOVERY_IN_PROGRESS,
            ReplicaError::Exists(_) | ReplicaError::Conflict(..) | ReplicaError::Disk(_) => exception::IO,
        };
        Self::new(class, error.to_string())
    }
}

pub struct Store {
    uuid: String,
    volumes: Vec<Arc<Volume>>,
    pools: RwLock<BTreeMap<String, Arc<Pool>>>,
    /// Two NameNodes may bring the same pool at once.
    opening: Mutex<()>,
}

impl Store {
    /// Locks the directories and reads who they belong to. It writes nothing else until a pool is opened.
    pub fn open(env: &Env, disk: &Arc<dyn Disk>, config: &Config) -> io::Result<Self> {
        if config.directories.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a DataNode needs a storage directory"));
        }
        let volumes = config.directories.iter().map(|root| Volume::open(env, disk.clone(), config, root).map(Arc::new));
        let volumes = volumes.collect::<io::Result<Vec<_>>>()?;
        let uuid = volume::common_owner(&volumes)?.unwrap_or_else(|| env.random_uuid());
        Ok(Self { uuid, volumes, pools: RwLock::default(), opening: Mutex::default() })
    }

    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    /// Loads a pool, or creates it. If any directory belongs elsewhere, none is changed.
    pub fn open_pool(&self, namespace: &NamespaceInfo) -> io::Result<Arc<Pool>> {
        let _one_at_a_time = self.opening.lock();
        self.volumes.iter().try_for_each(|volume| volume.check(namespace))?;
        if let Ok(pool) = self.pool(&namespace.pool) {
            return Ok(pool);
        }
        self.volumes.iter().try_for_each(|volume| volume.format(&self.uuid, namespace))?;
        let pool = Arc::new(Pool::load(&namespace.pool, &self.volumes)?);
        self.pools.write().insert(namespace.pool.clone(), pool.clone());
        Ok(pool)
    }

    pub fn pool(&self, id: &str) -> Result<Arc<Pool>, ReplicaError> {
        self.pools.read().get(id).cloned().ok_or_else(|| ReplicaError::UnknownPool(id.to_owned()))
    }

    /// The replica with the block's id, of whichever generation.
    pub fn replica(&self, block: &PoolBlock) -> Result<Arc<Replica>, ReplicaError> {
        self.pool(&block.pool)?.replica(block.id).ok_or(ReplicaError::NotFound(block.block()))
    }
}
