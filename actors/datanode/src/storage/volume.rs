//! One storage directory, and the files that say whose it is. They are Java properties, as Apache writes them.
//!
//! ```text
//! in_use.lock
//! reserve                           space for when the disk is full
//! current/VERSION                   the cluster, the DataNode and the storage
//! current/<pool>/current/VERSION    the namespace; written last, so a pool that has it is whole
//! ```

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use howdah_protocol::hdfs::{DATANODE_LAYOUT_VERSION, NamespaceInfo};
use howdah_runtime::{DirLock, Disk, Durability, Env};

use super::health::{Health, PROBE_FILE};
use super::room::Room;
use crate::Config;

/// An Apache DataNode leaves these in a pool as it stops, and for some minutes trusts them over the blocks themselves.
const APACHE_CACHES: [&str; 2] = ["replicas", "dfsUsed"];

pub struct Volume {
    pub disk: Arc<dyn Disk>,
    pub root: PathBuf,
    pub storage_id: Arc<str>,
    pub durability: Durability,
    pub room: Room,
    /// By the replicas of all pools.
    pub used_bytes: AtomicU64,
    pub health: Health,
    /// The DataNode that formatted it.
    owner: Option<String>,
    _lock: DirLock,
}

impl Volume {
    pub fn open(env: &Env, disk: Arc<dyn Disk>, config: &Config, root: &Path) -> io::Result<Self> {
        disk.create_dir_all(root)?;
        let lock = disk.lock(root)?;
        let (storage_id, owner) = match VersionFile::read(&*disk, &root.join("current"))? {
            Some(version) => (version.get("storageID")?.into(), Some(version.get("datanodeUuid")?.to_owned())),
            None => (format!("DS-{}", env.random_uuid()).into(), None),
        };
        disk.make_private(root, &|name| ["current", PROBE_FILE].contains(&name));
        let volume = Self {
            room: Room::new(disk.clone(), root, config.reserved_bytes),
            disk,
            root: root.to_owned(),
            storage_id,
            durability: config.durability,
            used_bytes: AtomicU64::new(0),
            health: Health::new(),
            owner,
            _lock: lock,
        };
        volume.measure().map(|_| volume)
    }

    /// The directory that holds a pool's `rbw` and `finalized`.
    pub fn pool_directory(&self, pool: &str) -> PathBuf {
        self.root.join("current").join(pool).join("current")
    }

    /// Refuses a NameNode that this directory does not belong with.
    pub fn check(&self, namespace: &NamespaceInfo) -> io::Result<()> {
        let NamespaceInfo { pool, storage, .. } = namespace;
        let is_plain = |text: &str| !text.contains(|c: char| c.is_control() || c == '\\') && text.trim() == text;
        if !pool.starts_with("BP-") || pool.contains('/') || !is_plain(pool) || !is_plain(&storage.cluster_id) {
            let cause = format!("the pool {pool:?} or the cluster {:?} is no usable name", storage.cluster_id);
            return Err(io::Error::new(ErrorKind::InvalidData, cause));
        }
        if let Some(version) = VersionFile::read(&*self.disk, &self.root.join("current"))? {
            version.expect("clusterID", &storage.cluster_id, "the directory belongs to another cluster")?;
        }
        if let Some(version) = VersionFile::read(&*self.disk, &self.pool_directory(pool))? {
            version.expect("namespaceID", storage.namespace_id, "the pool belongs to another namespace")?;
            version.expect("cTime", storage.creation_time, "upgrades and rollbacks are not served")?;
        }
        Ok(())
    }

    /// Makes whatever is missing of a pool that passed [`Volume::check`].
    pub fn format(&self, owner: &str, NamespaceInfo { pool, storage, .. }: &NamespaceInfo) -> io::Result<()> {
        let (current, pool_current) = (self.root.join("current"), self.pool_directory(pool));
        let pool_root = current.join(pool);
        // All are made before any is synced, so that one commit of the file system's journal covers them.
        for directory in
            [&current, &pool_root, &pool_current, &pool_current.join("rbw"), &pool_current.join("finalized")]
        {
            self.ensure_directory(directory)?;
        }
        let has_pool = VersionFile::read(&*self.disk, &pool_current)?.is_some();
        if VersionFile::read(&*self.disk, &current)?.is_none() {
            // The pool's own file has shown that its replicas are this NameNode's, so only the ids are lost.
            if has_pool {
                log::warn!("{} has lost its VERSION, so its replicas are served under a new id", current.display());
            }
            let (storage_id, cluster) = (&self.storage_id, &storage.cluster_id);
            let text = format!("storageID={storage_id}\nclusterID={cluster}\ncTime=0\ndatanodeUuid={owner}\n");
            self.write_version(&current, &format!("{text}storageType=DATA_NODE\n"))?;
        }
        if has_pool {
            return self.remove_apache_caches(&pool_current);
        }
        [&self.root, &current, &pool_root].into_iter().try_for_each(|directory| self.disk.sync_dir(directory))?;
        let (namespace, created) = (storage.namespace_id, storage.creation_time);
        self.write_version(&pool_current, &format!("namespaceID={namespace}\ncTime={created}\nblockpoolID={pool}\n"))
    }

    fn remove_apache_caches(&self, pool_directory: &Path) -> io::Result<()> {
        let entries = self.disk.list(pool_directory)?;
        entries.iter().filter(|entry| APACHE_CACHES.contains(&&*entry.name)).try_for_each(|entry| {
            self.disk.remove_file(&pool_directory.join(&entry.name)).and_then(|()| self.disk.sync_dir(pool_directory))
        })
    }

    /// Leaves syncing the parent to the caller.
    pub fn ensure_directory(&self, directory: &Path) -> io::Result<()> {
        match self.room.spend_reserve(|| self.disk.create_dir(directory)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            other => other,
        }
    }

    fn write_version(&self, directory: &Path, properties: &str) -> io::Result<()> {
        let text = format!("{properties}layoutVersion={DATANODE_LAYOUT_VERSION}\n");
        self.disk.write_atomically(&directory.join("VERSION"), text.as_bytes())
    }
}

/// The id of the DataNode that formatted these volumes, if any is formatted.
pub fn common_owner(volumes: &[Arc<Volume>]) -> io::Result<Option<String>> {
    for (index, volume) in volumes.iter().enumerate() {
        for earlier in &volumes[..index] {
            let cause = match (&volume.owner, &earlier.owner) {
                (Some(one), Some(other)) if one != other => "belong to different DataNodes",
                _ if volume.storage_id == earlier.storage_id => "are copies of one directory",
                _ => continue,
            };
            let cause = format!("{} and {} {cause}", earlier.root.display(), volume.root.display());
            return Err(io::Error::new(ErrorKind::InvalidData, cause));
        }
    }
    Ok(volumes.iter().find_map(|volume| volume.owner.clone()))
}

struct VersionFile {
    path: PathBuf,
    properties: BTreeMap<String, String>,
}

impl VersionFile {
    fn read(disk: &dyn Disk, directory: &Path) -> io::Result<Option<Self>> {
        let path = directory.join("VERSION");
        let text = match disk.read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => String::from_utf8_lossy(&bytes?).into_owned(),
        };
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        // Java puts a backslash before each colon.
        let properties = pairs.map(|(key, value)| (key.to_owned(), value.trim().replace('\\', ""))).collect();
        let version = Self { path, properties };
        version.expect("layoutVersion", DATANODE_LAYOUT_VERSION, "that layout cannot be read")?;
        Ok(Some(version))
    }

    fn get(&self, key: &str) -> io::Result<&str> {
        let missing = || io::Error::new(ErrorKind::InvalidData, format!("{} has no {key}", self.path.display()));
        self.properties.get(key).map(String::as_str).ok_or_else(missing)
    }

    fn expect(&self, key: &str, expected: impl ToString, meaning: &str) -> io::Result<()> {
        let (found, expected) = (self.get(key)?, expected.to_string());
        if found == expected {
            return Ok(());
        }
        let cause = format!("{} has {key} {found:?}, not {expected:?}: {meaning}", self.path.display());
        Err(io::Error::new(ErrorKind::InvalidData, cause))
    }
}
