//! Adds packets to a replica. **This is where a file's bytes become durable:** in [`ReplicaWriter::write`], before the
//! packet is acknowledged.
//!
//! | The client calls | Its packet is marked | When it is acknowledged, each node has the bytes |
//! |---|---|---|
//! | `write`, `hflush` | | In the operating system: they survive a kill, but no power loss |
//! | `hsync` | `sync` | On disk |
//! | `close`, or fills a block | `last` | On disk, unless `howdah.durability` is `flush` and nothing was synced |
//!
//! After a flush in the middle of a chunk, a client either sends that chunk again from its start, or sends the rest of
//! it with a checksum of the rest alone. Either way only new bytes are written, and the chunk's checksum is replaced.

use std::sync::Arc;

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::Packet;
use howdah_protocol::hdfs::{Claim, ReplicaState};
use howdah_runtime::Durability;

use super::files::ReplicaFiles;
use super::replica::Locked;
use super::sync_mark::SyncMark;
use super::{Replica, ReplicaError};

/// Write-back starts in steps of this size, so that the sync at the end of a block has little left to do.
const WRITEBACK_BYTES: u64 = 2 << 20;

/// The one writer of a replica. After an error it must be dropped.
pub struct ReplicaWriter {
    replica: Arc<Replica>,
    generation: u64,
    files: ReplicaFiles,
    /// Of the packets. An append may bring another type than the files have.
    sent_checksum: Checksum,
    length: u64,
    /// The bytes of the last chunk, if it is partial.
    tail: Vec<u8>,
    /// How much was promised to be on disk, once the files' names are.
    synced: Option<u64>,
    claim: Claim,
}

impl ReplicaWriter {
    pub(super) fn create(locked: &mut Locked<'_>, checksum: Checksum) -> Result<Self, ReplicaError> {
        let files = locked
            .replica
            .volume()
            .room
            .spend_reserve(|| ReplicaFiles::create(locked.disk(), &locked.paths(), checksum));
        let files = files.inspect_err(|_| locked.update(|status| status.deleted = true))?;
        Ok(Self { synced: None, ..Self::resume(locked, files, Vec::new(), checksum) })
    }

    /// For a replica that is wholly on disk.
    pub(super) fn resume(locked: &Locked<'_>, files: ReplicaFiles, tail: Vec<u8>, sent_checksum: Checksum) -> Self {
        let (generation, length) = (locked.generation, locked.length);
        Self {
            replica: locked.replica.clone(),
            generation,
            files,
            sent_checksum,
            length,
            tail,
            synced: Some(length),
            claim: Claim::Ordinary,
        }
    }

    pub fn claiming(self, claim: Claim) -> Self {
        Self { claim, ..self }
    }

    pub fn replica(&self) -> &Arc<Replica> {
        &self.replica
    }

    /// Stores packets whose checksums have been verified, syncs if one asks for it, and finalizes the replica if the
    /// final one is marked as last. A temporary replica is then synced, and finalized when it is installed.
    pub fn write(&mut self, packets: &[Packet]) -> Result<(), ReplicaError> {
        let replica = self.replica.clone();
        let mut locked = self.lock(&replica)?;
        let before = self.length;
        let mut sums = Vec::with_capacity(packets.iter().map(|packet| packet.sums.len()).sum());
        let mut parts = packets.iter().map(|it| self.take_in(it, &mut sums)).collect::<Result<Vec<_>, _>>()?;
        parts.retain(|part| !part.is_empty());
        if !parts.is_empty() {
            let write = || self.files.data.write_parts_at(&parts, before);
            replica.volume().write_claiming((replica.id(), self.claim), self.length - before, write)?;
        }

        // If a checksum that covers synced bytes reached the disk ahead of its new data, a power loss would leave
        // those bytes under no checksum.
        let replaces_synced_sum = !sums.is_empty() && self.synced > Some(self.files.checksum.chunk_start(before));
        if replaces_synced_sum {
            locked.note_sync(self.files.data.sync())?;
        }
        replica.volume().room.spend_reserve(|| self.files.meta.write_all_at(&sums, self.files.sum_position(before)))?;
        if replaces_synced_sum {
            locked.note_sync(self.files.meta.sync())?;
        }
        locked.update(|status| status.length = self.length);

        let sync = packets.iter().any(|packet| packet.header.sync());
        let last = packets.last().is_some_and(|packet| packet.header.last);
        let sync = sync || (last && self.must_close_durably());
        if sync && !replaces_synced_sum {
            // The bytes and their checksums become durable here. The files' names follow below.
            locked.note_sync(self.files.sync())?;
        }
        if last {
            if locked.state != ReplicaState::Temporary {
                locked.finalize(self.generation, sync)?;
            }
        } else if sync {
            if self.synced.replace(self.length).is_none() {
                locked.disk().sync_dir(&replica.slice.rbw)?;
            }
            self.mark_synced();
        } else if self.must_close_durably() || self.claim != Claim::Ordinary {
            // Logs and flushes sync their last packet whatever the setting, and a table's writers wait for that.
            let [from, to] = [before, self.length].map(|offset| offset - offset % WRITEBACK_BYTES);
            if from < to {
                self.files.data.start_writeback(from, to - from);
            }
        }
        Ok(())
    }

    /// For when all of the replica is on disk.
    pub(super) fn mark_synced(&self) {
        let mark = SyncMark { generation: self.generation, length: self.length, checksum: self.files.checksum };
        mark.write(&self.replica.slice, self.replica.id());
    }

    /// Finalizes a reopened replica as it is.
    pub fn close(self) -> Result<(), ReplicaError> {
        Ok(self.lock(&self.replica)?.finalize(self.generation, true)?)
    }

    fn lock<'a>(&self, replica: &'a Arc<Replica>) -> Result<Locked<'a>, ReplicaError> {
        let locked = replica.lock()?;
        if locked.is_open_for(self.generation) {
            Ok(locked)
        } else {
            Err(replica.conflict("is no longer open to this writer".into()))
        }
    }

    /// A replica with synced bytes is synced whatever the setting: once finalized, it is not salvaged. So is a copy,
    /// which may take the place of such a replica.
    fn must_close_durably(&self) -> bool {
        self.replica.volume().durability == Durability::Fsync
            || self.synced.is_some()
            || self.replica.status().state == ReplicaState::Temporary
    }

    /// Gives the packet's new bytes, and brings `sums`, which ends with the last chunk's, up to date with them.
    fn take_in<'a>(&mut self, packet: &'a Packet, sums: &mut Vec<u8>) -> Result<&'a [u8], ReplicaError> {
        let (checksum, offset, end) = (self.files.checksum, packet.offset(), packet.end());
        if offset > self.length {
            return Err(self.replica.conflict(format!("has {} bytes, and a packet starts at {offset}", self.length)));
        } else if end <= self.length {
            return Ok(&[]);
        }
        let from = |position: u64| &packet.data[(position - offset) as usize..];
        let (new, tail_start) = (from(self.length), checksum.chunk_start(self.length));
        if !self.tail.is_empty() {
            sums.truncate(sums.len().saturating_sub(checksum.sum_bytes()));
        }
        if offset == checksum.chunk_start(offset) {
            if !from(tail_start).starts_with(&self.tail) {
                return Err(self.replica.conflict(format!("has other bytes at {tail_start} than were sent again")));
            }
            if checksum == self.sent_checksum {
                sums.extend(packet.sums.get(checksum.sums_length(tail_start - offset) as usize..).unwrap_or_default());
            } else {
                checksum.compute(from(tail_start), sums);
            }
            from(checksum.chunk_start(end)).clone_into(&mut self.tail);
        } else if checksum.chunk_start(offset) == checksum.chunk_start(end - 1) {
            self.tail.extend(new);
            checksum.compute(&self.tail, sums);
            if self.tail.len() == checksum.chunk_bytes() {
                self.tail.clear();
            }
        } else {
            return Err(self
                .replica
                .conflict(format!("got a packet at {offset} that starts in one chunk and leaves it")));
        }
        self.length = end;
        Ok(new)
    }
}
