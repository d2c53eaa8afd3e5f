//! Leases, and closing a file whose writer is gone.
//!
//! A recovery takes the file from its writer, durably. The next node of the last block's pipeline to send a heartbeat
//! is made primary: it settles the length with the others, and commits it here. If no commit comes in time, a later
//! heartbeat starts another attempt, whose newer generation outranks the first. A truncate inside a block is
//! such a recovery, with the length given.
//!
//! | A file that is | On | Becomes |
//! |---|---|---|
//! | Closed | `append` | Leased |
//! | Closed | `truncate` inside a block | In recovery |
//! | Leased | `complete` | Closed |
//! | Leased | No renewal within the soft limit | Lapsed |
//! | Lapsed | A renewal | Leased |
//! | Leased or lapsed | `recoverLease`, the hard limit, or another writer once it has lapsed | In recovery; closed if its last block is complete |
//! | In recovery | `commitBlockSynchronization` of the latest attempt | Closed |

use std::time::Instant;

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{ALREADY_BEING_CREATED, RECOVERY_IN_PROGRESS};
use howdah_protocol::hdfs::*;
use howdah_runtime::lease::LeaseEvent;

use super::access::WRITE;
use super::{Awaited, Caller, LeaseChange, Namesystem, Result};
use crate::block_manager::PipelineNode;
use crate::namespace::edit::{Edit, LastBlock};
use crate::namespace::{Client, Slot, Writer};

/// In heartbeat intervals. Each attempt gets twice its predecessor's time, so a slow one is not cut short for ever.
const FIRST_TIMEOUT: u32 = 3;
const LONGEST_TIMEOUT: u32 = 30;

pub struct Attempt {
    pub generation: u64,
    primary: String,
    timeout: u32,
    ends: Instant,
}

impl Namesystem {
    pub fn renew_lease(&mut self, caller: &Caller<'_>, request: &RenewLease) -> Result<Empty> {
        self.renew(caller, &request.client);
        Ok(Empty {})
    }

    pub fn recover_lease(&mut self, caller: &Caller<'_>, request: &RecoverLease) -> Result<Verdict> {
        let file = self.resolve_file(caller, &request.path)?;
        if self.writer_of(file).is_some() {
            self.check(caller, file, WRITE)?;
            self.recover(caller, file);
        }
        Ok(self.writer_of(file).is_none().into())
    }

    pub fn is_file_closed(&self, caller: &Caller<'_>, request: &IsFileClosed) -> Result<Verdict> {
        let file = self.visit_file(caller, &request.path)?;
        Ok((file.snapshot.is_some() || self.writer_of(file.slot).is_none()).into())
    }

    pub fn on_lease_event(&mut self, caller: &Caller<'_>, event: LeaseEvent<Client>) {
        match event {
            LeaseEvent::Lapsed(client) if self.has_open_files(&client) => drop(self.lapsed.insert(client)),
            LeaseEvent::Lapsed(client) | LeaseEvent::Revived(client) => drop(self.lapsed.remove(&client)),
            LeaseEvent::Expired(client) => {
                let files = self.namespace.writers.files_of(&Writer::Client(client.clone()));
                for file in files.filter_map(|id| self.namespace.tree.find(id)).collect::<Vec<_>>() {
                    log::info!("closing {:?}: the lease of {client:?} has expired", self.namespace.tree.path(file));
                    self.recover(caller, file);
                }
            }
        }
    }

    pub fn commit_block_synchronization(
        &mut self,
        caller: &Caller<'_>,
        request: &CommitBlockSynchronization,
    ) -> Result<Empty> {
        let Some(block) = self.namespace.blocks.find(request.block.id) else {
            // A repeated order to drop the block has nothing left to do.
            return if request.delete_block {
                Ok(Empty {})
            } else {
                Err(RemoteError::io(format!("no file has {}", request.block)))
            };
        };
        let file = self.namespace.blocks.get(block).file;
        // The DataNodes name the block that they have copied.
        let block = self.namespace.last_block(file).filter(|it| self.namespace.readable(*it) == block).unwrap_or(block);
        let stored = self.as_edit(block);
        if stored.committed && stored.generation == request.new_generation {
            return Ok(Empty {});
        }
        let is_current =
            self.recoveries.get(&stored.file).is_some_and(|attempt| attempt.generation == request.new_generation);
        if stored.committed || !is_current || request.new_length.cast_signed() < 0 {
            return Err(RemoteError::io(format!(
                "{} is not the current recovery of {}",
                request.new_generation, request.block
            )));
        }
        // A truncate that finds no replica waits for one: the block had been acknowledged.
        if let Some(cut) = self.namespace.writers.cut_of(stored.file)
            && (request.delete_block || request.new_length != cut)
        {
            return Err(RemoteError::io(format!("{} has to be cut to {cut} bytes", request.block)));
        }
        if request.delete_block {
            self.check_never_written(caller, block)?;
            self.commit(Edit::DropBlock(stored.file));
        } else {
            self.commit(Edit::UpdateBlock(LastBlock {
                generation: request.new_generation,
                length: request.new_length,
                committed: true,
                ..stored
            }));
            for (node, storage) in request.nodes.iter().zip(&request.storage_ids) {
                // A node that is not registered reports its replica when it is.
                if let Ok(storage) = self.datanodes.storage_key(&node.uuid, storage) {
                    let (block_manager, view) = self.block_manager_mut(caller);
                    block_manager.on_recovered_replica(&view, block, storage);
                }
            }
        }
        self.close(caller.wall_millis, file);
        Ok(Empty {})
    }

    pub(super) fn renew(&mut self, caller: &Caller<'_>, client: &str) {
        let client = Client::from(client);
        if self.has_open_files(&client) {
            self.lapsed.remove(&client);
            self.machines.insert(client.clone(), caller.context.peer.ip());
            self.effects.leases.push(LeaseChange::Renew(client));
        }
    }

    /// Another writer wants the file. Succeeds if it is closed, or could be closed at once.
    pub(super) fn contest_lease(&mut self, caller: &Caller<'_>, file: Slot, client: &str) -> Result<()> {
        let path = self.namespace.tree.path(file);
        if let Some(Writer::Client(holder)) = self.writer_of(file)
            && (**holder == *client || !self.lapsed.contains(holder))
        {
            return Err(RemoteError::new(
                ALREADY_BEING_CREATED,
                format!("cannot write {path}: {holder} holds its lease"),
            ));
        }
        self.recover(caller, file);
        match self.writer_of(file) {
            None => Ok(()),
            Some(_) => {
                Err(RemoteError::new(RECOVERY_IN_PROGRESS, format!("cannot write {path} yet: it is being recovered")))
            }
        }
    }

    /// Makes `node` the primary of each recovery that it can run now.
    pub(super) fn start_recoveries(&mut self, caller: &Caller<'_>, node: &str) -> Vec<RecoveringBlock> {
        let due = self.due_recoveries(caller, node);
        let start = |(file, block)| {
            let generation = self.issue_generation();
            let timeout =
                self.recoveries.get(&file).map_or(FIRST_TIMEOUT, |failed| LONGEST_TIMEOUT.min(failed.timeout * 2));
            let ends = caller.now + self.config.heartbeat_interval * timeout;
            self.recoveries.insert(file, Attempt { generation, primary: node.into(), timeout, ends });
            let (id, cut) = (self.namespace.blocks.get(block).id, self.namespace.writers.cut_of(file));
            let (pipeline, view) = (self.block_manager.pipeline(block), self.view(caller));
            let live = |member: &&PipelineNode| self.datanodes.live(&member.uuid, caller.now);
            let asked = self.without_overdue(caller, pipeline.iter().collect(), live);
            let present = asked.iter().filter(|member| live(member).is_some() && !member.lacks_a_disk(&view)).count();
            RecoveringBlock {
                recovery_id: generation,
                absent_nodes: Some((pipeline.len() - present) as u32),
                is_first_attempt: Some(timeout == FIRST_TIMEOUT),
                block: self.locate_on(caller, self.namespace.readable(block), 0, asked),
                truncate_to: cut.map(|length| Block::new(id, generation, length)),
            }
        };
        due.into_iter().map(start).collect()
    }

    /// A node that registers again has forgotten what it was told.
    pub(super) fn abandon_attempts_of(&mut self, node: &str) {
        self.recoveries.retain(|_, attempt| attempt.primary != node);
        self.effects.wakeups.push(Awaited::Command);
    }

    pub(super) fn has_open_files(&self, client: &Client) -> bool {
        self.namespace.writers.files_of(&Writer::Client(client.clone())).next().is_some()
    }

    pub(super) fn recover(&mut self, caller: &Caller<'_>, file: Slot) {
        let Some(Writer::Client(writer)) = self.writer_of(file) else { return };
        // Howdah's client records a length before a block's first flush returns, so a block without one promises nothing.
        if let Some(block) = self.namespace.last_block(file).map(|block| self.namespace.blocks.get(block))
            && block.length == 0
            && writer.starts_with(HOWDAH_CLIENT)
        {
            self.open_blocks.given_up.insert(block.id);
        }
        if self.namespace.last_block(file).is_none_or(|block| self.is_complete(caller, block)) {
            self.close(caller.wall_millis, file);
        } else {
            self.commit(Edit::BeginRecovery(self.namespace.tree[file].id));
            self.effects.wakeups.push(Awaited::Command);
        }
    }

    /// File ids, each with its last block.
    pub(super) fn due_recoveries(&self, caller: &Caller<'_>, node: &str) -> Vec<(u64, Slot)> {
        let is_due = |file: &u64| {
            self.recoveries.get(file).is_none_or(|attempt| {
                // The primary that failed lets the others go first.
                let deferral = self.config.heartbeat_interval * u32::from(attempt.primary == node);
                caller.now >= attempt.ends + deferral
            })
        };
        let with_block = |file| Some((file, self.namespace.last_block(self.namespace.tree.find(file)?)?));
        let files = self.namespace.writers.files_of(&Writer::Recovery).filter(is_due).filter_map(with_block);
        // The first node to come back may have lost, with the power, bytes that the others have.
        let is_expected = |member: &PipelineNode| {
            caller.now < self.nodes_return_by && self.datanodes.live(&member.uuid, caller.now).is_none()
        };
        let can_lead = |pipeline: &[PipelineNode]| {
            pipeline.iter().any(|member| *member.uuid == *node) && !pipeline.iter().any(is_expected)
        };
        files.filter(|(_, block)| can_lead(self.block_manager.pipeline(*block))).collect()
    }
}
