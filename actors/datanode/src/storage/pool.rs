//! The replicas of one file system, over all volumes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use actix::Recipient;
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::{Block, ReplicaState, Storage, StorageUsage, block_change};
use parking_lot::{Mutex, RwLock};

use super::layout::{self, ReplicaPaths};
use super::replica::{Replica, Status};
use super::volume::Volume;
use super::{ReplicaError, ReplicaWriter, scan};
use crate::ibr::ReplicaEvent;

/// How many replicas a full report reads between chances for others to take the lock.
const REPORT_STRIDE: usize = 4096;

type Subscribers = Arc<RwLock<Vec<Recipient<ReplicaEvent>>>>;

pub struct Pool {
    id: String,
    slices: Vec<Arc<Slice>>,
    /// New replicas go to the slices in turn.
    turn: AtomicUsize,
    replicas: RwLock<BTreeMap<u64, Arc<Replica>>>,
    subscribers: Subscribers,
}

/// The part of a pool that is on one volume.
pub struct Slice {
    pub volume: Arc<Volume>,
    pub rbw: PathBuf,
    pub finalized: PathBuf,
    /// The directories under `finalized` that are known to exist, and whether they are known to be durable.
    prepared: Mutex<BTreeMap<PathBuf, bool>>,
    used_bytes: AtomicU64,
    subscribers: Subscribers,
}

impl Pool {
    pub(super) fn load(id: &str, volumes: &[Arc<Volume>]) -> io::Result<Self> {
        let subscribers = Subscribers::default();
        let slices: Vec<_> = volumes.iter().map(|volume| Arc::new(Slice::new(id, volume, &subscribers))).collect();
        let mut replicas = BTreeMap::<u64, Arc<Replica>>::new();
        let rank = |status: Status| (status.generation, status.state == ReplicaState::Finalized, status.length);
        for slice in &slices {
            for (id, status) in scan::replicas(slice)? {
                if replicas.get(&id).is_none_or(|other| rank(other.status()) < rank(status)) {
                    replicas.insert(id, Arc::new(Replica::new(id, slice.clone(), status)));
                }
            }
        }
        Ok(Self { id: id.to_owned(), slices, turn: AtomicUsize::new(0), replicas: replicas.into(), subscribers })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Sends `subscriber` each later change, in the order that they happen to a replica.
    pub fn subscribe(&self, subscriber: Recipient<ReplicaEvent>) {
        let mut subscribers = self.subscribers.write();
        if !subscribers.contains(&subscriber) {
            subscribers.push(subscriber);
        }
    }

    pub fn replica(&self, id: u64) -> Option<Arc<Replica>> {
        self.replicas.read().get(&id).cloned()
    }

    pub fn create(&self, id: u64, generation: u64, checksum: Checksum) -> Result<ReplicaWriter, ReplicaError> {
        let slice = &self.slices[self.turn.fetch_add(1, Relaxed) % self.slices.len()];
        let replica = Arc::new(Replica::new(id, slice.clone(), Status::new(ReplicaState::Rbw, generation, 0)));
        // Whoever finds the replica waits here until it has its files.
        let mut locked = replica.lock()?;
        match self.replicas.write().entry(id) {
            Entry::Vacant(place) => place.insert(replica.clone()),
            Entry::Occupied(_) => return Err(ReplicaError::Exists(locked.block())),
        };
        ReplicaWriter::create(&mut locked, checksum).inspect_err(|_| drop(self.replicas.write().remove(&id)))
    }

    /// Deletes the replica, unless it is of a later generation than the NameNode meant.
    pub fn delete(&self, block: Block) -> Result<(), ReplicaError> {
        let Some(replica) = self.replica(block.id) else { return Ok(()) };
        let Ok(mut locked) = replica.lock() else { return Ok(()) };
        if locked.generation > block.generation {
            return Ok(());
        }
        let removed = locked.delete();
        if block.length() != howdah_protocol::hdfs::NO_DELETION_REPORT {
            locked.announce(block_change::Status::Deleted);
        }
        self.replicas.write().remove(&block.id);
        Ok(removed?)
    }

    pub fn usage(&self) -> io::Result<Vec<StorageUsage>> {
        self.slices.iter().map(|slice| slice.usage()).collect()
    }

    /// A replica that changes meanwhile is listed as it was or as it is; its event tells the rest.
    pub fn replicas_by_storage(&self) -> Vec<(Storage, Vec<ReportedReplica>)> {
        let mut lists: Vec<_> =
            self.slices.iter().map(|it| (Storage::disk(&it.volume.storage_id), Vec::new())).collect();
        let mut next = Some(0);
        while let Some(from) = next {
            let replicas = self.replicas.read();
            let mut rest = replicas.range(from..);
            for (&id, replica) in rest.by_ref().take(REPORT_STRIDE) {
                let Status { generation, length, state, deleted, .. } = replica.status();
                let list = lists.iter_mut().find(|(storage, _)| storage.id == replica.storage_id());
                if let Some((_, list)) = list.filter(|_| !deleted) {
                    list.push(ReportedReplica { id, generation, length, state });
                }
            }
            next = rest.next().map(|(&id, _)| id);
        }
        lists
    }
}

impl Slice {
    fn new(pool: &str, volume: &Arc<Volume>, subscribers: &Subscribers) -> Self {
        let directory = volume.pool_directory(pool);
        Self {
            volume: volume.clone(),
            rbw: directory.join("rbw"),
            finalized: directory.join("finalized"),
            prepared: Mutex::default(),
            used_bytes: AtomicU64::new(0),
            subscribers: subscribers.clone(),
        }
    }

    pub fn directory(&self, id: u64, state: ReplicaState) -> PathBuf {
        if state == ReplicaState::Finalized { self.finalized.join(layout::subdirectory(id)) } else { self.rbw.clone() }
    }

    pub fn paths(&self, id: u64, status: &Status) -> ReplicaPaths {
        ReplicaPaths::new(&self.directory(id, status.state), id, status.generation)
    }

    /// Makes the directory of a finalized replica, which most often is there.
    pub fn prepare_finalized(&self, id: u64, durably: bool) -> io::Result<()> {
        let leaf = self.directory(id, ReplicaState::Finalized);
        if self.prepared.lock().get(&leaf).is_some_and(|&durable| durable || !durably) {
            return Ok(());
        }
        let branch = leaf.parent().unwrap_or(&self.finalized);
        [branch, &leaf].into_iter().try_for_each(|directory| self.volume.ensure_directory(directory))?;
        if durably {
            [&self.finalized, branch].into_iter().try_for_each(|parent| self.volume.disk.sync_dir(parent))?;
        }
        *self.prepared.lock().entry(leaf).or_default() |= durably;
        Ok(())
    }

    /// Notes that a replica has gone from one length to another.
    pub fn account(&self, from: u64, to: u64) {
        for used in [&self.used_bytes, &self.volume.used_bytes] {
            used.fetch_add(to.wrapping_sub(from), Relaxed);
        }
    }

    pub fn announce(&self, block: Block, status: block_change::Status) {
        for subscriber in self.subscribers.read().iter() {
            subscriber.do_send(ReplicaEvent { storage: self.volume.storage_id.clone(), block, status });
        }
    }

    fn usage(&self) -> io::Result<StorageUsage> {
        let Volume { disk, root, storage_id, reserved_bytes, used_bytes, .. } = &*self.volume;
        let (space, used) = (disk.space(root)?, used_bytes.load(Relaxed));
        let [capacity, remaining] = [space.total, space.available].map(|bytes| bytes.saturating_sub(*reserved_bytes));
        Ok(StorageUsage {
            storage_id: storage_id.to_string(),
            failed: Some(false),
            capacity: Some(capacity),
            used: Some(used),
            remaining: Some(remaining),
            pool_used: Some(self.used_bytes.load(Relaxed)),
            storage: Some(Storage::disk(storage_id)),
            other_used: Some(capacity.saturating_sub(remaining).saturating_sub(used)),
        })
    }
}
