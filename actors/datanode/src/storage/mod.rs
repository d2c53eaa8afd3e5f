//! Replicas on disk. A [`Store`] has a volume for each directory and a [`Pool`] for each file system that it serves.
//!
//! Whatever touches the disk here blocks, and belongs in `Env::blocking`. Look-ups never wait for the disk.

#[cfg(test)]
mod crash_tests;
mod digest;
mod files;
mod health;
mod layout;
mod pool;
mod reader;
mod replica;
mod room;
mod scan;
mod slice;
mod status;
mod sync_mark;
#[cfg(test)]
mod tests;
mod volume;
mod writer;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::{Block, NamespaceInfo, PoolBlock, StorageInfo, VolumeFailures, exception};
use howdah_runtime::{Disk, Env};
use parking_lot::{Mutex, RwLock};

use crate::Config;
pub use health::is_out_of_descriptors;
pub use pool::Pool;
pub use reader::ReplicaReader;
pub use replica::{Reopening, Replica};
pub use volume::Volume;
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
    env: Env,
    uuid: String,
    volumes: Vec<Arc<Volume>>,
    /// Each with the file system that it was opened for.
    pools: RwLock<BTreeMap<String, (Arc<Pool>, StorageInfo)>>,
    /// Two NameNodes may bring the same pool at once.
    opening: Mutex<()>,
    failures: Mutex<VolumeFailures>,
    failures_tolerated: usize,
}

impl Store {
    /// Locks the directories and reads who they belong to. It writes nothing else until a pool is opened.
    pub fn open(env: &Env, disk: &Arc<dyn Disk>, config: &Config) -> io::Result<Self> {
        if config.directories.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a DataNode needs a storage directory"));
        }
        let mut store = Self {
            env: env.clone(),
            uuid: String::new(),
            volumes: Vec::new(),
            pools: RwLock::default(),
            opening: Mutex::default(),
            failures: Mutex::default(),
            failures_tolerated: config.failed_volumes_tolerated,
        };
        for root in &config.directories {
            match Volume::open(env, disk.clone(), config, root) {
                Ok(volume) => store.volumes.push(Arc::new(volume)),
                Err(error) if is_failure(&error) => store.tolerate(root, 0, error)?,
                Err(error) => return Err(error),
            }
        }
        store.uuid = volume::common_owner(&store.volumes)?.unwrap_or_else(|| env.random_uuid());
        Ok(store)
    }

    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    /// Those that have not failed.
    pub fn volumes(&self) -> impl Iterator<Item = &Arc<Volume>> {
        self.volumes.iter().filter(|volume| !volume.health.has_failed())
    }

    /// Loads a pool, or creates it. If any directory belongs elsewhere, none is changed.
    pub fn open_pool(&self, namespace: &NamespaceInfo) -> io::Result<Arc<Pool>> {
        // Registering again must not depend on any disk.
        let loaded = || {
            let known = self.pools.read().get(&namespace.pool).cloned();
            known.filter(|(_, storage)| *storage == namespace.storage).map(|(pool, _)| pool)
        };
        if let Some(pool) = loaded() {
            return Ok(pool);
        }
        let _one_at_a_time = self.opening.lock();
        self.on_each_volume(|volume| volume.check(namespace))?;
        if let Ok(pool) = self.pool(&namespace.pool) {
            return Ok(pool);
        }
        let mut pool = Pool::new(&namespace.pool);
        self.on_each_volume(|volume| volume.format(&self.uuid, namespace).and_then(|()| pool.load(volume)))?;
        let pool = Arc::new(pool);
        self.pools.write().insert(namespace.pool.clone(), (pool.clone(), namespace.storage.clone()));
        Ok(pool)
    }

    pub fn pool(&self, id: &str) -> Result<Arc<Pool>, ReplicaError> {
        self.pools.read().get(id).map(|(pool, _)| pool.clone()).ok_or_else(|| ReplicaError::UnknownPool(id.to_owned()))
    }

    pub fn pools(&self) -> Vec<Arc<Pool>> {
        self.pools.read().values().map(|(pool, _)| pool.clone()).collect()
    }

    /// Goes on without a volume and its replicas. Returns `cause` if that is one too many.
    pub fn drop_volume(&self, volume: &Volume, cause: io::Error) -> io::Result<()> {
        if volume.health.fail() { self.tolerate(&volume.root, volume.health.space().total, cause) } else { Ok(()) }
    }

    pub fn failures(&self) -> VolumeFailures {
        self.failures.lock().clone()
    }

    fn tolerate(&self, root: &Path, capacity: u64, cause: io::Error) -> io::Result<()> {
        let mut failures = self.failures.lock();
        failures.directories.push(root.display().to_string());
        failures.last_failure = self.env.wall_millis();
        failures.capacity_lost = failures.capacity_lost.saturating_add(capacity);
        if failures.directories.len() > self.failures_tolerated {
            return Err(cause);
        }
        log::error!("{} goes on without {}, which has failed: {cause}", self.env.name(), root.display());
        Ok(())
    }

    fn on_each_volume(&self, mut work: impl FnMut(&Arc<Volume>) -> io::Result<()>) -> io::Result<()> {
        self.volumes().try_for_each(|volume| match work(volume) {
            Err(error) if is_failure(&error) => self.drop_volume(volume, error),
            outcome => outcome,
        })
    }

    /// The replica with the block's id, of whichever generation.
    pub fn replica(&self, block: &PoolBlock) -> Result<Arc<Replica>, ReplicaError> {
        self.pool(&block.pool)?.find(block.block())
    }
}

/// Whether a directory has failed. It has not if it is another's, or if the process is out of descriptors.
fn is_failure(error: &io::Error) -> bool {
    !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::WouldBlock) && !is_out_of_descriptors(error)
}
