//! Calls that look at the namespace.

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{ILLEGAL_ARGUMENT, RETRIABLE};
use howdah_protocol::hdfs::file_status::Kind;
use howdah_protocol::hdfs::*;
use prost::Message;

use super::access::{READ, not_found};
use super::lookup::Found;
use super::{Caller, Namesystem, Result};
use crate::journal::JournalRoom;
use crate::namespace::edit::Amend;
use crate::namespace::{InodeView, Slot};

const INVENTORY_PAGE_BYTES: usize = 128 << 10;

impl Namesystem {
    pub fn get_file_info(&self, caller: &Caller<'_>, request: &GetFileInfo) -> Result<StatusReply> {
        let status = self.look_up(caller, &request.path)?.map(|found| match found {
            Found::Inode(inode) => self.status(inode),
            Found::Snapshots(_) => blank_directory(),
        });
        Ok(StatusReply { status: status.map(Box::new) })
    }

    /// There are no symbolic links.
    pub fn get_file_link_info(&self, caller: &Caller<'_>, request: &GetFileLinkInfo) -> Result<StatusReply> {
        self.get_file_info(caller, &GetFileInfo { path: request.path.clone() })
    }

    pub fn get_located_file_info(&self, caller: &Caller<'_>, request: &GetLocatedFileInfo) -> Result<StatusReply> {
        let found = self.look_up(caller, request.path())?;
        let Some(Found::Inode(inode)) = found else {
            return Ok(StatusReply { status: found.map(|_| blank_directory().into()) });
        };
        if request.to_read() {
            self.check_view(caller, inode, READ)?;
        }
        Ok(StatusReply {
            status: Some(FileStatus { locations: self.locations_for(caller, inode), ..self.status(inode) }.into()),
        })
    }

    pub fn get_inventory(&self, caller: &Caller<'_>, request: &GetInventory) -> Result<Inventory> {
        self.check_superuser(caller)?;
        let directory = self.find(caller, &request.path)?.ok_or_else(|| not_found(&request.path))?;
        let describe = |(name, inode): (&[u8], InodeView<'_>)| {
            let block = |(block, length)| {
                let stored = self.namespace.blocks.get(self.namespace.readable(block));
                Block::new(stored.id, stored.generation, length)
            };
            InventoryEntry {
                status: FileStatus { name: Bytes::copy_from_slice(name), ..self.status(inode) },
                acl: inode.attributes().acl.clone(),
                xattrs: inode.xattrs().to_vec(),
                name_quota: inode.quota().names,
                space_quota: inode.quota().space,
                blocks: inode.blocks().map(block).collect(),
                is_open: inode.is_open().then_some(true),
            }
        };
        let (mut ahead, mut bytes) = (self.entries(caller, directory, &request.start_after).peekable(), 0);
        let page = std::iter::from_fn(|| {
            let entry = describe(ahead.next_if(|_| bytes < INVENTORY_PAGE_BYTES)?);
            bytes += entry.encoded_len();
            Some(entry)
        });
        Ok(Inventory { entries: page.collect(), has_more: ahead.peek().is_some() })
    }

    pub fn get_block_locations(
        &mut self,
        caller: &Caller<'_>,
        request: &GetPackedLocations,
    ) -> Result<PackedLocationsReply> {
        if request.offset.cast_signed() < 0 || request.length.cast_signed() < 0 {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("a range of {} cannot be negative", request.path)));
        }
        let file = self.visit_file(caller, &request.path)?;
        self.check_view(caller, file, READ)?;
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
        let replication = file.attributes().replication.into();
        let awaits_sound_replica = |it: &LocatedBlock| {
            it.corrupt && it.locations.len() < replication && it.block.generation < self.first_generation
        };
        if caller.now < self.nodes_return_by && located.blocks.iter().any(awaits_sound_replica) {
            let cause = format!("no DataNode with a sound replica of each block of {} is back yet", request.path);
            return Err(RemoteError::new(RETRIABLE, cause));
        }
        let precision = self.config.access_time_precision.as_millis() as u64;
        let is_due = file.snapshot.is_none() && caller.wall_millis > file.accessed().saturating_add(precision);
        // Every later read waits for this edit, so it is not made on a disk that may not take it.
        if precision > 0 && is_due && !self.is_in_safe_mode() && self.journal_room.get() == JournalRoom::Ample {
            self.amend(file.slot, Amend { accessed: Some(caller.wall_millis), ..Amend::default() });
        }
        Ok((&located).into())
    }

    pub fn get_preferred_block_size(&self, caller: &Caller<'_>, request: &GetPreferredBlockSize) -> Result<BlockSize> {
        Ok(BlockSize { bytes: self.visit_file(caller, &request.path)?.attributes().block_size })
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

    pub(super) fn status(&self, inode: InodeView<'_>) -> FileStatus {
        let attributes = inode.attributes();
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        FileStatus {
            kind: if inode.is_directory() { Kind::Directory } else { Kind::File }.into(),
            name: Bytes::new(),
            length: inode.length(),
            permission: Permission { bits: attributes.mode.into() },
            owner: String::from(&*attributes.owner),
            group: String::from(&*attributes.group),
            modification_time: inode.modified(),
            access_time: inode.accessed(),
            replication: Some(attributes.replication.into()),
            block_size: Some(attributes.block_size),
            locations: None,
            file_id: Some(inode.id()),
            children: Some(inode.child_count() as i32),
            storage_policy: Some(0),
            flags: Some(
                flag(!attributes.acl.is_empty(), status_flag::HAS_ACL)
                    | flag(self.is_snapshottable(inode), status_flag::SNAPSHOTTABLE),
            ),
        }
    }

    pub(super) fn is_snapshottable(&self, inode: InodeView<'_>) -> bool {
        inode.is_directory() && self.namespace.snapshots.is_snapshottable(inode.slot)
    }

    /// Java gives up a pipeline that is short of the replication here when no further DataNode can be had.
    pub(super) fn status_for_writer(&self, caller: &Caller<'_>, file: Slot) -> FileStatus {
        let status = self.status(self.namespace.view(file));
        match self.datanodes.all_live(caller.now).take(status.replication() as usize).count() {
            nodes if nodes == 0 || self.config.is_strict => status,
            nodes => FileStatus { replication: Some(nodes as u32), ..status },
        }
    }

    /// Locations are all it takes to read a file, so only those who may read it get them.
    pub(super) fn locations_for(&self, caller: &Caller<'_>, inode: InodeView<'_>) -> Option<LocatedBlocks> {
        (!inode.is_directory()).then(|| match self.check_view(caller, inode, READ) {
            Ok(()) => self.locate_range(caller, inode, 0, u64::MAX),
            Err(_) => LocatedBlocks { file_length: inode.length(), ..LocatedBlocks::default() },
        })
    }
}

/// The status of a `.snapshot`, which is no inode.
fn blank_directory() -> FileStatus {
    FileStatus { kind: Kind::Directory.into(), permission: Permission { bits: 0o755 }, ..FileStatus::default() }
}
