//! The part of a pool that is on one volume: Hadoop's `BlockPoolSlice`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use actix::Recipient;
use howdah_protocol::hdfs::{Block, ReplicaState, Storage, StorageUsage, block_change};
use parking_lot::{Mutex, RwLock};

use super::layout::{self, ReplicaPaths};
use super::status::Status;
use super::{Replica, Volume};
use crate::ibr::ReplicaEvent;

pub struct Slice {
    pub volume: Arc<Volume>,
    pub rbw: PathBuf,
    pub finalized: PathBuf,
    pub tmp: PathBuf,
    pub marks: PathBuf,
    /// The directories under `finalized` that are known to exist, and whether they are known to be durable.
    prepared: Mutex<BTreeMap<PathBuf, bool>>,
    used_bytes: AtomicU64,
    /// Blocks whose files the disk failed on at the start. They count as neither present nor absent.
    pub unread: Mutex<BTreeSet<u64>>,
    pub reporting: Arc<Reporting>,
}

/// How the slices of a pool reach its NameNodes.
#[derive(Default)]
pub struct Reporting {
    pub subscribers: RwLock<Vec<Recipient<ReplicaEvent>>>,
    pub damage: Mutex<Damage>,
}

/// The replicas that were found damaged, numbered in that order.
#[derive(Default)]
pub struct Damage {
    pub found: u64,
    pub replicas: BTreeMap<u64, Weak<Replica>>,
}

impl Slice {
    pub fn new(pool: &str, volume: &Arc<Volume>, reporting: &Arc<Reporting>) -> Self {
        let directory = volume.pool_directory(pool);
        Self {
            volume: volume.clone(),
            rbw: directory.join("rbw"),
            finalized: directory.join("finalized"),
            tmp: directory.with_file_name("tmp"),
            marks: directory.with_file_name("synced"),
            prepared: Mutex::default(),
            used_bytes: AtomicU64::new(0),
            unread: Mutex::default(),
            reporting: reporting.clone(),
        }
    }

    pub fn directory(&self, id: u64, state: ReplicaState) -> PathBuf {
        match state {
            ReplicaState::Finalized => layout::subdirectory(&self.finalized, id),
            ReplicaState::Temporary => self.tmp.clone(),
            _ => self.rbw.clone(),
        }
    }

    pub fn paths(&self, id: u64, status: &Status) -> ReplicaPaths {
        ReplicaPaths::new(&self.directory(id, status.state), id, status.generation)
    }

    /// Refuses a block that may have a replica here which is not loaded.
    pub fn check_read(&self, id: u64) -> io::Result<()> {
        let cause = || format!("the files of block {id} in {} could not be read", self.volume.root.display());
        if self.unread.lock().contains(&id) { Err(io::Error::other(cause())) } else { Ok(()) }
    }

    /// Makes the directory of a finalized replica, which most often is there.
    pub fn prepare_finalized(&self, id: u64, durably: bool) -> io::Result<()> {
        let leaf = self.directory(id, ReplicaState::Finalized);
        // Held throughout: blocks that end together most often share the directory, and would each sync it.
        let mut prepared = self.prepared.lock();
        if prepared.get(&leaf).is_some_and(|&durable| durable || !durably) {
            return Ok(());
        }
        let branch = leaf.parent().unwrap_or(&self.finalized);
        [branch, &leaf].into_iter().try_for_each(|directory| self.volume.ensure_directory(directory))?;
        if durably {
            [&self.finalized, branch].into_iter().try_for_each(|parent| self.volume.disk.sync_dir(parent))?;
        }
        *prepared.entry(leaf).or_default() |= durably;
        Ok(())
    }

    /// Notes that a replica has gone from one length to another.
    pub fn account(&self, from: u64, to: u64) {
        for used in [&self.used_bytes, &self.volume.used_bytes] {
            used.fetch_add(to.wrapping_sub(from), Relaxed);
        }
    }

    pub fn notify_namenodes(&self, block: Block, status: block_change::Status) {
        for subscriber in self.reporting.subscribers.read().iter() {
            subscriber.do_send(ReplicaEvent { storage: self.volume.storage_id.clone(), block, status });
        }
    }

    pub fn note_damage(&self, replica: Weak<Replica>) {
        let damage = &mut *self.reporting.damage.lock();
        damage.replicas.insert(damage.found, replica);
        damage.found += 1;
    }

    pub fn usage(&self) -> StorageUsage {
        let Volume { storage_id, used_bytes, health, .. } = &*self.volume;
        let (space, used) = (health.space(), used_bytes.load(Relaxed));
        StorageUsage {
            storage_id: storage_id.to_string(),
            failed: Some(false),
            capacity: Some(space.total),
            used: Some(used),
            remaining: Some(space.available),
            pool_used: Some(self.used_bytes.load(Relaxed)),
            storage: Some(Storage::disk(storage_id)),
            other_used: Some(space.total.saturating_sub(space.available).saturating_sub(used)),
        }
    }
}

/// A pool whose loading was cut short is loaded again, and must not count twice.
impl Drop for Slice {
    fn drop(&mut self) {
        self.volume.used_bytes.fetch_sub(self.used_bytes.load(Relaxed), Relaxed);
    }
}
