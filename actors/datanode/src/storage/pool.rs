//! The replicas of one file system, over all volumes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use actix::Recipient;
use bytes::Bytes;
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::Packet;
use howdah_protocol::hdfs::{Block, Claim, PacketHeader, ReplicaState, Storage, StorageUsage, block_change};
use parking_lot::{Mutex, RwLock};

use super::replica::{Locked, Replica};
use super::slice::{Reporting, Slice};
use super::status::Status;
use super::{ReplicaError, ReplicaReader, ReplicaWriter, Volume, scan};
use crate::ibr::ReplicaEvent;

/// How many replicas a full report reads between chances for others to take the lock.
const REPORT_STRIDE: usize = 4096;
/// A writer is late by seconds, and block ids only grow, so the fences of the oldest blocks can go.
const MAX_FENCES: usize = 1 << 16;
const COPY_PART_BYTES: u64 = 1 << 20;

pub struct Pool {
    id: String,
    slices: Vec<Arc<Slice>>,
    /// New replicas go to the slices in turn.
    turn: AtomicUsize,
    /// Those on a failed volume are not reported, and new ones may take their place.
    replicas: RwLock<BTreeMap<u64, Arc<Replica>>>,
    /// By block id, the generations whose deletion waits for the disk.
    pending_deletions: Mutex<BTreeMap<u64, u64>>,
    /// By block id, the newest recovery that has asked for the block.
    fences: Mutex<BTreeMap<u64, u64>>,
    reporting: Arc<Reporting>,
    /// As its NameNode last said.
    pub is_small_cluster: AtomicBool,
    /// The address of the NameNode whose orders count, and the number with which it last said that it is active.
    pub active_namenode: Mutex<Option<(String, u64)>>,
}

impl Pool {
    pub(super) fn new(id: &str) -> Self {
        let (turn, replicas, pending_deletions, fences, reporting, is_small_cluster) = Default::default();
        Self {
            id: id.to_owned(),
            slices: Vec::new(),
            turn,
            replicas,
            pending_deletions,
            fences,
            reporting,
            is_small_cluster,
            active_namenode: Mutex::default(),
        }
    }

    /// Adds a volume with its replicas.
    pub(super) fn load(&mut self, volume: &Arc<Volume>) -> io::Result<()> {
        let slice = Arc::new(Slice::new(&self.id, volume, &self.reporting));
        self.adopt(&slice, scan::all(&slice)?);
        volume.health.note_formatted();
        // An error shows again at the next check.
        let _ = volume.measure();
        self.slices.push(slice);
        Ok(())
    }

    /// Tries again on the replicas that the disk of `volume` failed on. Returns whether it has loaded any.
    pub fn load_unread(&self, volume: &Arc<Volume>) -> io::Result<bool> {
        let Some(slice) = self.sound_slices().find(|it| Arc::ptr_eq(&it.volume, volume)) else { return Ok(false) };
        let unread = slice.unread.lock().clone();
        // A block can have a replica in `finalized` that is in use, and one in `rbw` that is unread.
        let is_in_use = |id: &u64| self.replica(*id).is_some_and(|held| Arc::ptr_eq(&held.slice, slice));
        let (in_use, idle): (BTreeSet<_>, _) = unread.into_iter().partition(is_in_use);
        if idle.is_empty() {
            return Ok(false);
        }
        let mut loaded = scan::only(slice, &idle)?;
        let has_news = !loaded.replicas.is_empty();
        loaded.unread.extend(in_use);
        self.adopt(slice, loaded);
        Ok(has_news)
    }

    /// Of two replicas of one block, the better stays.
    fn adopt(&self, slice: &Arc<Slice>, loaded: scan::Loaded) {
        let rank = |it: Status| (it.generation, !it.damaged, it.state == ReplicaState::Finalized, it.length);
        let (mut replicas, mut outdated) = (self.replicas.write(), Vec::new());
        for (id, status) in loaded.replicas {
            let mut other = Arc::new(Replica::new(id, slice.clone(), status));
            if status.damaged {
                slice.note_damage(Arc::downgrade(&other));
            }
            let kept = replicas.entry(id).or_insert_with(|| other.clone());
            if kept.volume().health.has_failed() || rank(kept.status()) < rank(status) {
                std::mem::swap(kept, &mut other);
            }
            let (kept, lesser) = (kept.status(), other.status());
            let is_contained = lesser.generation < kept.generation || lesser.length <= kept.length;
            outdated.extend((rank(lesser) < rank(kept) && is_contained).then_some(other));
        }
        *slice.unread.lock() = loaded.unread;
        drop(replicas);
        // A deletion failed, or the power undid it. Nothing else would ever remove these files.
        for replica in outdated {
            if let Err(error) = replica.discard() {
                log::warn!("cannot delete an outdated replica of block {}: {error}", replica.id());
            }
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Sends `subscriber` each later change, in the order that they happen to a replica.
    pub fn subscribe(&self, subscriber: Recipient<ReplicaEvent>) {
        let mut subscribers = self.reporting.subscribers.write();
        if !subscribers.contains(&subscriber) {
            subscribers.push(subscriber);
        }
    }

    pub fn replica(&self, id: u64) -> Option<Arc<Replica>> {
        self.replicas.read().get(&id).filter(|replica| !replica.volume().health.has_failed()).cloned()
    }

    /// Recoveries and readers take "not found" to mean that a block has no bytes. So a replica that is only out of
    /// reach gets another error.
    pub fn find(&self, block: Block) -> Result<Arc<Replica>, ReplicaError> {
        let replicas = self.replicas.read();
        let Some(replica) = replicas.get(&block.id) else {
            self.slices.iter().try_for_each(|slice| slice.check_read(block.id))?;
            return Err(ReplicaError::NotFound(block));
        };
        replica.volume().check_sound()?;
        Ok(replica.clone())
    }

    /// From the lowest id of a replica to the highest.
    pub fn ids(&self) -> Option<RangeInclusive<u64>> {
        let replicas = self.replicas.read();
        Some(*replicas.first_key_value()?.0..=*replicas.last_key_value()?.0)
    }

    /// The replica with the lowest of these ids.
    pub fn first_within(&self, ids: RangeInclusive<u64>) -> Option<Arc<Replica>> {
        self.replicas.read().range(ids.start()..).next().filter(|(id, _)| ids.contains(id)).map(|(_, it)| it.clone())
    }

    #[cfg(test)]
    pub fn create(&self, block: Block, checksum: Checksum) -> Result<ReplicaWriter, ReplicaError> {
        self.create_claiming(block, checksum, Claim::Ordinary)
    }

    /// Starts a replica that is expected to reach the length of `block`.
    pub fn create_claiming(
        &self,
        block: Block,
        checksum: Checksum,
        claim: Claim,
    ) -> Result<ReplicaWriter, ReplicaError> {
        self.place(block, ReplicaState::Rbw, claim, |locked| {
            // Whoever finds the replica waits for its lock until it has its files.
            self.insert(locked)?;
            // A recovery sets its fence and then looks for a replica, so one of the two sees the other.
            let is_fenced = self.fences.lock().get(&block.id).is_some_and(|&recovery| recovery > block.generation);
            let writer = match is_fenced {
                true => Err(ReplicaError::RecoveryInProgress(block)),
                false => ReplicaWriter::create(locked, checksum),
            };
            let writer = writer.inspect_err(|_| self.remove(locked))?;
            locked.notify_namenodes(block_change::Status::Receiving);
            Ok(writer)
        })
    }

    /// Refuses from now on to start a replica of a generation before `recovery_id`.
    ///
    /// A recovery that finds no replica drops the block and closes its file. A writer that had yet to reach this node
    /// would then have its flushes acknowledged, for a block that no file has.
    pub fn fence(&self, block_id: u64, recovery_id: u64) {
        let mut fences = self.fences.lock();
        let fence = fences.entry(block_id).or_default();
        *fence = recovery_id.max(*fence);
        if fences.len() > MAX_FENCES {
            fences.pop_first();
        }
    }

    /// Starts a temporary replica, which nobody can find until it is given to [`Pool::install`].
    pub fn begin_copy(&self, block: Block, checksum: Checksum) -> Result<ReplicaWriter, ReplicaError> {
        if let Some(held) = self.replica(block.id).filter(|held| !held.status().yields_to(block)) {
            return Err(ReplicaError::Exists(held.block()));
        }
        self.place(block, ReplicaState::Temporary, Claim::Ordinary, |locked| {
            locked.replica.volume().ensure_directory(&locked.replica.slice.tmp)?;
            ReplicaWriter::create(locked, checksum)
        })
    }

    /// Durably makes a finalized replica of `block` from as many of the first bytes of `source`.
    pub fn copy_start_of(&self, source: &Arc<Replica>, block: Block) -> Result<Arc<Replica>, ReplicaError> {
        let reader = ReplicaReader::open(source, 0..block.length())?;
        let mut writer = self.begin_copy(block, reader.checksum())?;
        let copy = writer.replica().clone();
        let copied = reader.parts(COPY_PART_BYTES).try_for_each(|part| {
            let (last, mut sums, (_, mut data)) =
                (part.end == reader.range().end, Vec::new(), reader.verified(part.clone())?);
            data.truncate((block.length() - part.start) as usize);
            reader.checksum().compute(&data, &mut sums);
            let (offset, data_length) = (part.start.cast_signed(), data.len() as i32);
            let header = PacketHeader { offset, data_length, last, ..PacketHeader::default() };
            writer.write(&[Packet { header, sums: sums.into(), data: data.into(), frame: Bytes::new() }])
        });
        copied.and_then(|()| self.install(&copy, ReplicaState::Finalized)).inspect_err(|_| drop(copy.discard()))?;
        Ok(copy)
    }

    /// Durably makes a whole copy finalized or RBW, in place of any stale replica.
    pub fn install(&self, copy: &Arc<Replica>, state: ReplicaState) -> Result<(), ReplicaError> {
        let mut locked = copy.lock()?;
        if let Some(held) = self.replica(copy.id())
            && let Ok(mut held) = held.lock()
        {
            if !held.yields_to(locked.block()) {
                return Err(ReplicaError::Exists(held.block()));
            }
            // The replica that is about to go may have the only sound copy of some chunk, and a start empties `tmp`. So
            // the copy moves to `rbw` first, where a crash would leave it.
            if held.state == ReplicaState::Finalized && held.generation == locked.generation {
                locked.move_to(Status { state: ReplicaState::Rwr, visible: locked.length, ..*locked }, true)?;
            }
            // Files that stay behind are outranked at the next start.
            if let Err(error) = held.delete() {
                log::warn!("cannot delete {}, which a copy replaces: {error}", held.block());
            }
            self.remove(&held);
        }
        self.insert(&locked)?;
        let moved = match state {
            ReplicaState::Finalized => locked.finalize(locked.generation, true),
            _ => locked.move_to(Status { state, visible: locked.length, ..*locked }, true),
        };
        // One that has reached `rbw` whole is safe there.
        if let (Err(error), ReplicaState::Rwr) = (&moved, locked.state) {
            log::warn!("cannot finalize {}, which has replaced a damaged replica: {error}", locked.block());
            return Ok(());
        }
        Ok(moved.inspect_err(|_| self.remove(&locked))?)
    }

    /// Gives the job that deletes the replicas. No full report lists them meanwhile: a NameNode that has restarted
    /// has forgotten its order, so it would count such a replica, and might have the block's other one deleted as
    /// excess.
    pub fn invalidate(self: Arc<Self>, blocks: Vec<Block>) -> impl FnOnce() {
        self.pending_deletions.lock().extend(blocks.iter().map(|block| (block.id, block.generation)));
        move || {
            for block in blocks {
                if let Err(error) = self.delete(block) {
                    log::warn!("cannot delete {block}: {error}");
                }
                self.pending_deletions.lock().remove(&block.id);
            }
            // Writers may be waiting for the space.
            self.sound_slices().for_each(|slice| drop(slice.volume.measure()));
        }
    }

    /// Deletes the replica, unless it is of a later generation than the NameNode meant.
    pub(super) fn delete(&self, block: Block) -> Result<(), ReplicaError> {
        let Some(replica) = self.replica(block.id) else { return Ok(()) };
        let Ok(mut locked) = replica.lock() else { return Ok(()) };
        if locked.generation > block.generation {
            return Ok(());
        }
        let removed = locked.delete();
        if block.length() != howdah_protocol::hdfs::NO_DELETION_REPORT {
            locked.notify_namenodes(block_change::Status::Deleted);
        }
        self.remove(&locked);
        Ok(removed?)
    }

    /// Whether the NameNode will tell a writer that this node is full, if it is the only one of the writer's pipeline.
    ///
    /// Java gives up on such a node, and names no cause, unless it is told that the node restarts. Then it asks the
    /// NameNode. In a larger cluster it would first ask for further nodes, and never stop asking.
    pub fn leaves_refusal_to_namenode(&self) -> bool {
        self.is_small_cluster.load(Relaxed) && self.sound_slices().all(|slice| slice.volume.is_full())
    }

    pub fn usage(&self) -> Vec<StorageUsage> {
        self.sound_slices().map(|slice| slice.usage()).collect()
    }

    /// The damaged replicas that are still here, each with its number, from the number `first` on.
    pub fn damaged(&self, first: u64, most: usize) -> Vec<(u64, Arc<Replica>)> {
        let replicas = &mut self.reporting.damage.lock().replicas;
        replicas.retain(|_, replica| replica.upgrade().is_some_and(|it| it.status().damaged && !it.status().deleted));
        replicas.range(first..).filter_map(|(&number, replica)| Some((number, replica.upgrade()?))).take(most).collect()
    }

    /// A replica that changes meanwhile is listed as it was or as it is; its event tells the rest.
    pub fn replicas_by_storage(&self) -> Vec<(Storage, Vec<ReportedReplica>)> {
        let mut lists: Vec<_> =
            self.sound_slices().map(|it| (Storage::disk(&it.volume.storage_id), Vec::new())).collect();
        let (pending_deletions, mut next) = (self.pending_deletions.lock().clone(), Some(0));
        while let Some(from) = next {
            let replicas = self.replicas.read();
            let mut rest = replicas.range(from..);
            for (&id, replica) in rest.by_ref().take(REPORT_STRIDE) {
                let Status { generation, length, state, deleted, .. } = replica.status();
                let list = lists.iter_mut().find(|(storage, _)| storage.id == replica.storage_id());
                let is_going = deleted || pending_deletions.get(&id) >= Some(&generation);
                if let Some((_, list)) = list.filter(|_| !is_going && state != ReplicaState::Temporary) {
                    list.push(ReportedReplica { id, generation, length, state });
                }
            }
            next = rest.next().map(|(&id, _)| id);
        }
        lists
    }

    fn sound_slices(&self) -> impl Iterator<Item = &Arc<Slice>> {
        self.slices.iter().filter(|slice| !slice.volume.health.has_failed())
    }

    /// Tries `start` on an empty replica in one slice after another, until a disk takes it. Those with room for the
    /// block take turns; the others follow, the emptiest first.
    fn place(
        &self,
        block: Block,
        state: ReplicaState,
        claim: Claim,
        start: impl Fn(&mut Locked<'_>) -> Result<ReplicaWriter, ReplicaError>,
    ) -> Result<ReplicaWriter, ReplicaError> {
        let mut slices: Vec<_> = self.sound_slices().collect();
        let first = self.turn.fetch_add(1, Relaxed).checked_rem(slices.len());
        slices.rotate_left(first.unwrap_or(0));
        slices.sort_by_cached_key(|slice| Reverse(slice.volume.health.space().available.min(block.length().max(1))));
        let attempt = |slice: &Arc<Slice>| {
            slice.check_read(block.id)?;
            slice.volume.measure().and_then(|_| slice.volume.admit(claim))?;
            let replica = Arc::new(Replica::new(block.id, slice.clone(), Status::new(state, block.generation, 0)));
            start(&mut replica.lock()?).map(|writer| writer.claiming(claim))
        };
        let mut failure = io::Error::other("every storage directory has failed");
        for slice in slices {
            match attempt(slice) {
                Err(ReplicaError::Disk(error)) => failure = error,
                outcome => return outcome,
            }
            slice.volume.health.request_probe();
        }
        Err(failure.into())
    }

    fn insert(&self, locked: &Locked<'_>) -> Result<(), ReplicaError> {
        let mut replicas = self.replicas.write();
        if replicas.get(&locked.replica.id()).is_some_and(|held| !held.volume().health.has_failed()) {
            return Err(ReplicaError::Exists(locked.block()));
        }
        replicas.insert(locked.replica.id(), locked.replica.clone());
        Ok(())
    }

    fn remove(&self, locked: &Locked<'_>) {
        let mut replicas = self.replicas.write();
        if replicas.get(&locked.replica.id()).is_some_and(|held| Arc::ptr_eq(held, locked.replica)) {
            replicas.remove(&locked.replica.id());
        }
    }
}
