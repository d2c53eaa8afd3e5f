//! Calls that look at the namespace.

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{ILLEGAL_ARGUMENT, RETRIABLE};
use howdah_protocol::hdfs::file_status::Kind;
use howdah_protocol::hdfs::*;

use super::access::{EXECUTE, READ};
use super::{Caller, Namesystem, Result};
use crate::journal::JournalRoom;
use crate::namespace::Slot;
use crate::namespace::edit::Amend;

/// In a status's flags.
const HAS_ACL: u32 = 1;

impl Namesystem {
    pub fn get_file_info(&self, caller: &Caller<'_>, request: &GetFileInfo) -> Result<StatusReply> {
        Ok(StatusReply { status: self.look_up(caller, &request.path)?.map(|inode| self.status(inode)) })
    }

    /// There are no symbolic links.
    pub fn get_file_link_info(&self, caller: &Caller<'_>, request: &GetFileLinkInfo) -> Result<StatusReply> {
        self.get_file_info(caller, &GetFileInfo { path: request.path.clone() })
    }

    pub fn get_located_file_info(&self, caller: &Caller<'_>, request: &GetLocatedFileInfo) -> Result<StatusReply> {
        let Some(inode) = self.look_up(caller, request.path())? else { return Ok(StatusReply { status: None }) };
        if request.to_read() {
            self.check(caller, inode, READ)?;
        }
        Ok(StatusReply { status: Some(self.located_status(caller, inode)) })
    }

    pub fn get_listing(&self, caller: &Caller<'_>, request: &GetListing) -> Result<GetListingReply> {
        let Some(inode) = self.resolve(caller, &request.path)?.found() else {
            return Ok(GetListingReply { listing: None });
        };
        let tree = &self.namespace.tree;
        let status =
            |inode| if request.need_locations { self.located_status(caller, inode) } else { self.status(inode) };
        if !tree[inode].is_directory() {
            return Ok(GetListingReply { listing: Some(Listing { entries: vec![status(inode)], remaining: 0 }) });
        }
        self.check(caller, inode, READ | EXECUTE)?;
        let ahead =
            &tree.children(inode)[tree.position(inode, &request.start_after).map_or_else(|gap| gap, |at| at + 1)..];
        let (mut entries, mut locations) = (Vec::with_capacity(ahead.len().min(self.config.listing_limit)), 0);
        for &child in ahead.iter().take(self.config.listing_limit) {
            let entry = FileStatus { name: Bytes::copy_from_slice(tree[child].name()), ..status(child) };
            locations +=
                entry.locations.iter().flat_map(|file| &file.blocks).map(|block| block.locations.len()).sum::<usize>();
            entries.push(entry);
            if locations >= self.config.listing_limit {
                break;
            }
        }
        Ok(GetListingReply { listing: Some(Listing { remaining: (ahead.len() - entries.len()) as u32, entries }) })
    }

    pub fn get_block_locations(
        &mut self,
        caller: &Caller<'_>,
        request: &GetBlockLocations,
    ) -> Result<GetBlockLocationsReply> {
        if request.offset.cast_signed() < 0 || request.length.cast_signed() < 0 {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("a range of {} cannot be negative", request.path)));
        }
        let file = self.resolve_file(caller, &request.path)?;
        self.check(caller, file, READ)?;
        let mut located = self.locate_range(caller, file, request.offset, request.length);
        if let Some(last) = &located.last_block
            && !located.last_block_complete
            && last.locations.is_empty()
        {
            if caller.now < self.nodes_return_by {
                let cause = format!("no DataNode with the open last block of {} is back yet", request.path);
                return Err(RemoteError::new(RETRIABLE, cause));
            }
            // Java opens no file whose open block has bytes and no node. Shown as a finished block that is missing, it
            // lets a reader have all that comes before, and then fails the read.
            located.last_block_complete = last.block.length() > 0;
            located.file_length = located.file_length.saturating_add(last.block.length());
        }
        // The first node to come back after a start may be the one with a bad copy, and a reader would give the block up.
        let replication = self.namespace.tree.attributes(file).replication.into();
        let awaits_sound_replica = |it: &LocatedBlock| {
            it.corrupt && it.locations.len() < replication && it.block.generation < self.first_generation
        };
        if caller.now < self.nodes_return_by && located.blocks.iter().any(awaits_sound_replica) {
            let cause = format!("no DataNode with a sound replica of each block of {} is back yet", request.path);
            return Err(RemoteError::new(RETRIABLE, cause));
        }
        let precision = self.config.access_time_precision.as_millis() as u64;
        let is_due = caller.wall_millis > self.namespace.tree[file].accessed.saturating_add(precision);
        // Every later read waits for this edit, so it is not made on a disk that may not take it.
        if precision > 0 && is_due && !self.is_in_safe_mode() && self.journal_room.get() == JournalRoom::Ample {
            self.amend(file, Amend { accessed: Some(caller.wall_millis), ..Amend::default() });
        }
        Ok(GetBlockLocationsReply { locations: Some(located) })
    }

    pub fn get_preferred_block_size(&self, caller: &Caller<'_>, request: &GetPreferredBlockSize) -> Result<BlockSize> {
        Ok(BlockSize { bytes: self.namespace.tree.attributes(self.resolve_file(caller, &request.path)?).block_size })
    }

    /// No path is in one.
    pub fn get_encryption_zone(&self, caller: &Caller<'_>, request: &GetEncryptionZone) -> Result<Empty> {
        let found = self.resolve(caller, &request.path)?.found();
        found.map_or(Ok(()), |inode| self.check(caller, inode, READ)).map(|()| Empty {})
    }

    /// Every file is replicated.
    pub fn get_erasure_coding_policy(&self, caller: &Caller<'_>, request: &GetErasureCodingPolicy) -> Result<Empty> {
        self.permitted(caller, &request.path, READ).map(|_| Empty {})
    }

    pub fn get_server_defaults(&self, _: &Caller<'_>, _: &GetServerDefaults) -> Result<GetServerDefaultsReply> {
        let defaults = ServerDefaults {
            block_size: self.config.block_size,
            bytes_per_checksum: 512,
            write_packet_size: 64 << 10,
            replication: self.config.replication.into(),
            file_buffer_size: 4096,
            encrypt_data_transfer: Some(self.config.guard.as_ref().is_some_and(|it| it.encrypts_transfers())),
            trash_interval: Some(self.config.trash_minutes),
            checksum_type: Some(ChecksumType::Crc32c.into()),
        };
        Ok(GetServerDefaultsReply { defaults })
    }

    /// There is no observer to catch up with; like any reply, this one waits for the edits before it.
    pub fn msync(&self, _: &Caller<'_>, _: &Msync) -> Result<Empty> {
        Ok(Empty {})
    }

    /// For a superuser alone, a path through a file is simply absent.
    fn look_up(&self, caller: &Caller<'_>, path: &str) -> Result<Option<Slot>> {
        let is_superuser = self.config.permissions_enabled && self.is_superuser(caller);
        Ok(if is_superuser { self.walk(caller, path) } else { self.resolve(caller, path) }?.found())
    }

    pub(super) fn status(&self, slot: Slot) -> FileStatus {
        let tree = &self.namespace.tree;
        let (inode, attributes) = (&tree[slot], tree.attributes(slot));
        FileStatus {
            kind: if inode.is_directory() { Kind::Directory } else { Kind::File }.into(),
            name: Bytes::new(),
            length: self.namespace.length(slot),
            permission: Permission { bits: attributes.mode.into() },
            owner: String::from(&*attributes.owner),
            group: String::from(&*attributes.group),
            modification_time: inode.modified,
            access_time: inode.accessed,
            replication: Some(attributes.replication.into()),
            block_size: Some(attributes.block_size),
            locations: None,
            file_id: Some(inode.id),
            children: Some(tree.children(slot).len() as i32),
            storage_policy: Some(0),
            flags: Some(if attributes.acl.is_empty() { 0 } else { HAS_ACL }),
        }
    }

    /// Java gives up a pipeline that is short of the replication here when no further DataNode can be had.
    pub(super) fn status_for_writer(&self, caller: &Caller<'_>, file: Slot) -> FileStatus {
        let status = self.status(file);
        match self.datanodes.all_live(caller.now).take(status.replication() as usize).count() {
            0 => status,
            nodes => FileStatus { replication: Some(nodes as u32), ..status },
        }
    }

    /// Locations are all it takes to read a file, so only those who may read it get them.
    fn located_status(&self, caller: &Caller<'_>, inode: Slot) -> FileStatus {
        let locations = (!self.namespace.tree[inode].is_directory()).then(|| match self.check(caller, inode, READ) {
            Ok(()) => self.locate_range(caller, inode, 0, u64::MAX),
            Err(_) => LocatedBlocks { file_length: self.namespace.length(inode), ..LocatedBlocks::default() },
        });
        FileStatus { locations, ..self.status(inode) }
    }
}
