//! One replica, and the changes of its [state](super::status).
//!
//! Whoever touches the files holds the replica's lock, and the status changes only once the files have. So taking the
//! lock and changing the status fences a writer: its next write finds that the replica is no longer its own.

use std::io;
use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::init_replica_recovery_reply::Soundness;
use howdah_protocol::hdfs::{Block, ReplicaState, block_change};
use howdah_runtime::{Disk, Open, Watched};
use parking_lot::{Mutex, MutexGuard};

use super::files::{ReplicaFiles, is_damage};
use super::health::is_shortage;
use super::layout::ReplicaPaths;
use super::slice::Slice;
use super::status::Status;
use super::sync_mark::{SyncMark, if_found};
use super::{ReplicaError, ReplicaWriter, Volume};

pub struct Replica {
    id: u64,
    pub(super) slice: Arc<Slice>,
    status: Watched<Status>,
    files: Mutex<()>,
}

/// What a writer that takes a replica over expects of it.
pub struct Reopening {
    /// From the oldest that the replica may have, to the one that it gets.
    pub generations: RangeInclusive<u64>,
    pub length: RangeInclusive<u64>,
    /// Of the packets to come. The replica keeps its own.
    pub checksum: Checksum,
    /// The writer starts on a finalized replica, and may leave its generation as it is. Any other writer takes the
    /// place of one that may be alive, and fences it with a new generation.
    pub appends: bool,
}

impl Replica {
    pub(super) fn new(id: u64, slice: Arc<Slice>, status: Status) -> Self {
        slice.account(0, status.length);
        Self { id, slice, status: Watched::new(status), files: Mutex::new(()) }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn block(&self) -> Block {
        self.block_at(&self.status())
    }

    pub fn volume(&self) -> &Arc<Volume> {
        &self.slice.volume
    }

    pub fn storage_id(&self) -> &str {
        &self.slice.volume.storage_id
    }

    pub fn status(&self) -> Status {
        self.status.get()
    }

    /// Refuses a replica that is older than the caller's block.
    pub fn status_since(&self, generation: u64) -> Result<Status, ReplicaError> {
        let status = self.status();
        if status.generation < generation {
            return Err(self.conflict(format!("is older than generation {generation}")));
        }
        Ok(status)
    }

    /// Waits until the replica has `length` bytes, or no writer that could bring them.
    pub async fn grown_to(&self, length: u64) {
        self.status.wait_for(|it| (it.length >= length || !it.is_open_for(it.generation)).then_some(())).await;
    }

    /// Notes that the whole pipeline has the first `length` bytes.
    pub fn acknowledge(&self, length: u64) {
        self.status.update(|status| status.visible = status.visible.max(length).min(status.length));
    }

    /// Has the scrubber look at the replica soon, and its directory checked.
    pub fn suspect(self: &Arc<Self>) {
        self.volume().health.suspect(Arc::downgrade(self));
    }

    /// Runs `read`. If the disk fails it while the replica stays finalized as `block`, the replica is damaged, and
    /// the NameNodes will hear of it.
    pub fn read_or_mark_damaged<T>(
        self: &Arc<Self>,
        block: Block,
        read: impl FnOnce() -> Result<T, ReplicaError>,
    ) -> Result<T, ReplicaError> {
        read().inspect_err(|error| {
            let (ReplicaError::Disk(error), Ok(mut locked)) = (error, self.lock()) else { return };
            let is_unchanged = locked.state == ReplicaState::Finalized && locked.block() == block;
            if is_unchanged && !locked.damaged && !is_shortage(error) {
                log::warn!("{block} in {} is damaged: {error}", self.volume().root.display());
                locked.update(|status| status.damaged = true);
                self.slice.note_damage(Arc::downgrade(self));
                self.volume().health.request_probe();
            }
        })
    }

    /// Takes the replica over for an append, or for a writer whose pipeline broke. All that it has is on disk first.
    pub fn reopen(self: &Arc<Self>, reopening: Reopening) -> Result<ReplicaWriter, ReplicaError> {
        let Reopening { generations, length, checksum, appends } = reopening;
        let mut locked = self.lock()?;
        let (oldest, new) = (*generations.start(), *generations.end());
        if locked.recovery.is_some() {
            return Err(ReplicaError::RecoveryInProgress(locked.block()));
        } else if locked.damaged {
            return Err(self.conflict("is damaged, and takes no further writer".into()));
        } else if locked.sync_failed {
            return Err(self.conflict("could not be synced, and takes no further writer".into()));
        } else if appends && locked.state != ReplicaState::Finalized {
            return Err(self.conflict("is not finalized, and cannot be appended to".into()));
        } else if !generations.contains(&locked.generation) || (locked.generation == new && !appends) {
            return Err(self.conflict(format!("cannot go from generation {oldest} to {new}")));
        } else if !length.contains(&locked.length) {
            return Err(self.conflict(format!("has {} bytes, and the writer expects {length:?}", locked.length)));
        }
        let files = locked.open(Open::Write)?;
        let (stored, sent) = (files.checksum.chunk_bytes(), checksum.chunk_bytes());
        if stored != sent {
            return Err(self.conflict(format!("has a checksum for each {stored} bytes, not for each {sent}")));
        }
        if !appends {
            // The nodes that the pipeline has lost fall a generation behind, so this may become the only replica.
            files.verify(locked.length)?;
        }
        let tail =
            locked.sync_inherited(&files).and_then(|()| files.cut(locked.length)).inspect_err(|_| self.suspect())?;
        locked.move_to(Status { state: ReplicaState::Rbw, generation: new, ..*locked }, true)?;
        let writer = ReplicaWriter::resume(&locked, files, tail, checksum);
        writer.mark_synced();
        Ok(writer)
    }

    /// Deletes one that is not in the pool.
    pub fn discard(self: &Arc<Self>) -> Result<(), ReplicaError> {
        Ok(self.lock()?.delete()?)
    }

    pub fn invert_byte(self: &Arc<Self>, offset: u64) -> io::Result<()> {
        let locked = self.lock().map_err(io::Error::other)?;
        let (file, mut byte) = (locked.open(Open::Write)?.data, [0]);
        file.read_exact_at(&mut byte, offset)?;
        file.write_all_at(&[!byte[0]], offset)
    }

    /// Stops the writer, and returns the replica as it leaves it, which is read through.
    pub fn begin_recovery(
        self: &Arc<Self>,
        generation: u64,
        id: u64,
    ) -> Result<(Block, ReplicaState, Soundness), ReplicaError> {
        let mut locked = self.lock()?;
        if locked.recovery.is_some_and(|holder| holder >= id) {
            return Err(ReplicaError::RecoveryInProgress(locked.block()));
        } else if !(generation..id).contains(&locked.generation) {
            return Err(self.conflict(format!("is not between generation {generation} and recovery {id}")));
        }
        locked.update(|status| status.recovery = Some(id));
        let soundness = match locked.soundness() {
            Err(error) if is_damage(&error) => {
                log::warn!("{} in {} is damaged: {error}", locked.block(), self.volume().root.display());
                Soundness::Damaged
            }
            soundness => soundness?,
        };
        locked.update(|status| status.damaged = soundness == Soundness::Damaged);
        Ok((locked.block(), locked.state, soundness))
    }

    /// Like [`Self::begin_recovery`], for a truncate that only copies the replica. That has no writer to stop.
    pub fn as_source(self: &Arc<Self>, generation: u64) -> Result<(Block, ReplicaState, Soundness), ReplicaError> {
        let locked = self.lock()?;
        if locked.generation != generation {
            return Err(self.conflict(format!("is not of generation {generation}")));
        }
        // The copy checks each byte that it takes, and any damage may lie behind those.
        Ok((locked.block(), locked.state, Soundness::Sound))
    }

    /// Cuts the replica to `length`, and finalizes it, durably, with the recovery's id as its generation. A damaged one
    /// stays damaged, and can be given any length.
    pub fn finish_recovery(self: &Arc<Self>, id: u64, length: u64) -> Result<(), ReplicaError> {
        let mut locked = self.lock()?;
        if locked.recovery != Some(id) {
            return Err(self.conflict(format!("is not held by recovery {id}")));
        } else if length > locked.length && !locked.damaged {
            return Err(self.conflict(format!("has {} bytes, and cannot be recovered to {length}", locked.length)));
        }
        let files = locked.open(Open::Write)?;
        locked.sync_inherited(&files)?;
        if length < locked.length {
            SyncMark::remove_durably(&self.slice, self.id)?;
            if locked.state == ReplicaState::Finalized {
                // Only in `rbw` does a start mend a replica that a crash left half cut.
                locked.move_to(Status { state: ReplicaState::Rwr, ..*locked }, true)?;
            }
        }
        if locked.damaged { files.resize_damaged(length) } else { files.cut(length).map(drop) }?;
        locked.update(|status| (status.length, status.visible) = (length, status.visible.min(length)));
        locked.finalize(id, true)?;
        if locked.damaged {
            self.slice.note_damage(Arc::downgrade(self));
        }
        Ok(())
    }

    pub(super) fn lock(self: &Arc<Self>) -> Result<Locked<'_>, ReplicaError> {
        self.volume().check_sound()?;
        let guard = self.files.lock();
        let locked = Locked { replica: self, status: self.status(), _guard: guard };
        if locked.deleted { Err(ReplicaError::NotFound(locked.block())) } else { Ok(locked) }
    }

    pub(super) fn conflict(&self, what: String) -> ReplicaError {
        ReplicaError::Conflict(self.block(), what)
    }

    fn block_at(&self, status: &Status) -> Block {
        Block::new(self.id, status.generation, status.length)
    }
}

/// The right to touch a replica's files. It reads as the replica's status.
pub(super) struct Locked<'a> {
    pub replica: &'a Arc<Replica>,
    status: Status,
    _guard: MutexGuard<'a, ()>,
}

impl Deref for Locked<'_> {
    type Target = Status;

    fn deref(&self) -> &Status {
        &self.status
    }
}

impl Locked<'_> {
    pub fn block(&self) -> Block {
        self.replica.block_at(self)
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.replica.slice.volume.disk
    }

    pub fn paths(&self) -> ReplicaPaths {
        self.replica.slice.paths(self.replica.id, self)
    }

    pub fn open(&self, mode: Open) -> io::Result<ReplicaFiles> {
        ReplicaFiles::open(self.disk(), &self.paths(), mode)
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Status)) {
        let before = self.length;
        self.status = self.replica.status.update(|status| {
            let mut next = *status;
            change(&mut next);
            status.check_invariants(&next);
            *status = next;
            next
        });
        self.replica.slice.account(before, self.length);
    }

    fn soundness(&self) -> io::Result<Soundness> {
        let files = self.open(Open::Read)?;
        files.verify(self.length)?;
        // The length of an RBW replica comes from its writer, and that of a marked one from its mark. So if the disk
        // had cut their files, the check above would have failed. Any other length was read from the files themselves.
        let is_marked = || SyncMark::read(&self.replica.slice, self.replica.id).map(|mark| mark.is_some());
        let is_sure = self.state == ReplicaState::Rbw || is_marked()?;
        Ok(if is_sure || files.end_at(self.length)? { Soundness::Sound } else { Soundness::Torn })
    }

    /// Passes the outcome of a sync on, and remembers a failure.
    pub fn note_sync(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        outcome.inspect_err(|_| self.update(|status| status.sync_failed = true))
    }

    /// Puts on disk all that the former writer has left. Whether a sync failed before a restart is not known.
    fn sync_inherited(&mut self, files: &ReplicaFiles) -> io::Result<()> {
        self.note_sync(files.sync_in_order(self.sync_failed || self.state == ReplicaState::Rwr))
    }

    pub fn notify_namenodes(&self, status: block_change::Status) {
        self.replica.slice.notify_namenodes(self.block(), status);
    }

    /// If `durably`, the caller has synced the files.
    pub fn finalize(&mut self, generation: u64, durably: bool) -> io::Result<()> {
        self.replica.slice.prepare_finalized(self.replica.id, durably)?;
        let finalized =
            Status { damaged: self.damaged, ..Status::new(ReplicaState::Finalized, generation, self.length) };
        self.move_to(finalized, durably)?;
        // Only a replica that was synced has a mark, and it needs none now. If this fails, the next start removes it.
        if durably {
            drop(SyncMark::remove(&self.replica.slice, self.replica.id));
        }
        Ok(())
    }

    /// The replica is gone even if its files could not be removed; the next start finds them again.
    pub fn delete(&mut self) -> io::Result<()> {
        self.update(|status| *status = Status { length: 0, visible: 0, deleted: true, ..*status });
        self.replica.volume().room.note_deleted(self.replica.id);
        let ReplicaPaths { data, meta } = self.paths();
        // A start takes a mark without files, or data without checksums, for damage. In this order a crash leaves
        // neither.
        if self.state != ReplicaState::Temporary {
            SyncMark::remove(&self.replica.slice, self.replica.id)?;
        }
        if_found(self.disk().remove_file(&data))?;
        if_found(self.disk().remove_file(&meta)).map(drop)
    }

    /// Gives the files the names that go with `status`, and tells the NameNodes. The next start mends a move that a
    /// crash cut in two.
    pub fn move_to(&mut self, status: Status, durably: bool) -> io::Result<()> {
        // Before any file is renamed.
        self.check_invariants(&status);
        let Replica { id, slice, .. } = &**self.replica;
        let (from, to, disk) = (self.paths(), slice.paths(*id, &status), &slice.volume.disk);
        // A directory that grows takes space, so even a rename can fail on a full disk.
        let rename = |from, to| slice.volume.room.spend_reserve(|| disk.rename(from, to));
        rename(&from.meta, &to.meta)?;
        if from.data != to.data {
            rename(&from.data, &to.data).inspect_err(|_| drop(rename(&to.meta, &from.meta)))?;
        }
        let synced = if durably { disk.sync_dir(&slice.directory(*id, status.state)) } else { Ok(()) };
        self.update(|current| *current = status);
        let is_whole = status.state == ReplicaState::Finalized && synced.is_ok();
        self.notify_namenodes(if is_whole { block_change::Status::Received } else { block_change::Status::Receiving });
        synced
    }
}
