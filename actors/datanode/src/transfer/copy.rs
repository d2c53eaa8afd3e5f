//! Copies a replica from one DataNode to others: on a NameNode's order, or for a client that replaces a node of its
//! pipeline.
//!
//! A copy is a write op with no reply to its setup and no acks. A client's copy ends with one status; a NameNode hears
//! of its own from the targets' reports. The source checks what it sends, so it knows when its replica is damaged.

use std::io;
use std::sync::Arc;

use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{Block, BlockCommand, OpReply, ReplicaState, Status, TransferBlock, WriteBlock};

use super::read::Framing;
use super::{Connection, Failure, Server, own_header};
use crate::storage::{Replica, ReplicaError, ReplicaReader};

/// Of those that NameNodes order. Enough to fill a network link, and few enough to leave the disks to clients.
pub const CONCURRENT_COPIES: usize = 4;
/// Further orders are dropped. A NameNode repeats one that it does not hear of.
const MAX_COPIES: usize = 4096;
const PACKET_BYTES: u64 = 256 << 10;

impl Server {
    /// Carries out a TRANSFER command in the background.
    pub fn copy_blocks(self: &Arc<Self>, command: BlockCommand) {
        let (mut ids, mut types) = (command.target_storage_ids.into_iter(), command.target_storage_types.into_iter());
        for (block, targets) in command.blocks.into_iter().zip(command.targets) {
            if self.copies.get() >= MAX_COPIES {
                return log::warn!("{} drops orders to copy blocks: {MAX_COPIES} are waiting", self.env.name());
            }
            let request = WriteBlock {
                header: own_header(&self.env, block.in_pool(&command.pool), Mode::Write, ""),
                targets: targets.nodes,
                stage: Stage::Create.into(),
                target_storage_ids: ids.next().unwrap_or_default().ids,
                target_storage_types: types.next().unwrap_or_default().types,
                ..WriteBlock::default()
            };
            let (server, counted) = (self.clone(), self.copies.enter());
            self.env.spawn_spread(async move {
                let _held = (counted, server.copy_permits.acquire().await);
                if let Err(error) = server.copy_finalized(request).await {
                    log::info!("{} did not copy {block}: {error}", server.env.name());
                }
            });
        }
    }

    async fn copy_finalized(&self, request: WriteBlock) -> Result<(), ReplicaError> {
        let ordered = request.header.base.block.block();
        let replica = self.store.replica(&request.header.base.block)?;
        let status = replica.status();
        let held = Block::new(ordered.id, status.generation, status.length);
        let has_moved_on = held.generation != ordered.generation || held.length() > ordered.length();
        // A NameNode counts a replica that has every byte, even if a power loss undid its last move.
        if !matches!(status.state, ReplicaState::Finalized | ReplicaState::Rwr) || has_moved_on {
            return Err(ReplicaError::Conflict(held, "is not the finalized replica that was asked for".into()));
        } else if held.length() < ordered.length() {
            let short = io::Error::other(format!("it has {} bytes of {}", held.length(), ordered.length()));
            return self.on_disk(move || replica.read_or_mark_damaged(held, || Err(short.into()))).await;
        }
        let mut target = self.send_replica(replica, request).await?;
        // The copy keeps its permit until the target has stored it and hangs up. Only a refusal is put in words.
        if target.input.has_more(self.config.read_timeout).await? {
            Ok(await_status(&mut target).await?)
        } else {
            Ok(())
        }
    }

    /// Copies what the pipeline has acknowledged to the node that joins it.
    pub(super) async fn transfer_block(&self, client: &mut Connection, request: TransferBlock) -> Result<(), Failure> {
        let TransferBlock { mut header, targets, target_storage_types, target_storage_ids } = request;
        let block = &mut header.base.block;
        let replica = self.store.replica(block)?;
        let status = replica.status_since(block.generation)?;
        if status.recovery.is_some() {
            return Err(ReplicaError::RecoveryInProgress(block.block()).into());
        } else if status.visible < block.length() {
            let cause = format!("has {} bytes of {}", status.visible, block.length());
            return Err(ReplicaError::Conflict(block.block(), cause).into());
        }
        (block.generation, block.length) = (status.generation, Some(status.visible));
        let stage = if status.state == ReplicaState::Finalized { Stage::TransferFinalized } else { Stage::TransferRbw };
        // The client's token is for the copying, and the target needs one for writing.
        let (stage, header) = (stage.into(), own_header(&self.env, header.base.block, Mode::Write, &header.client));
        let request =
            WriteBlock { header, targets, stage, target_storage_types, target_storage_ids, ..WriteBlock::default() };
        let copying =
            async { Ok::<_, ReplicaError>(await_status(&mut self.send_replica(replica, request).await?).await?) };
        copying.await.map_err(|error| Failure::refused(Status::Error, format!("the copy failed: {error}")))?;
        Ok(client.output.send_message(&OpReply::success()).await?)
    }

    /// Sends the targets of `request` at least as many bytes as its block has.
    async fn send_replica(&self, replica: Arc<Replica>, request: WriteBlock) -> Result<Connection, ReplicaError> {
        let (block, held) = (request.header.base.block.block(), replica.clone());
        let reader =
            self.on_disk(move || held.read_or_mark_damaged(block, || ReplicaReader::open(&held, 0..block.length())));
        let reader = Arc::new(reader.await?);
        let mut target = self.call_next(&WriteBlock { checksum: reader.checksum().into(), ..request }).await?;
        let mut framing = Framing::default();
        for part in reader.parts(PACKET_BYTES) {
            let (start, replica, reader) = (part.start, replica.clone(), reader.clone());
            let (sums, data) =
                self.on_disk(move || replica.read_or_mark_damaged(block, || Ok(reader.verified(part)?))).await?;
            framing.packet(start, data.len() as u64, &sums);
            target.output.send(&framing.bytes).await?;
            target.output.send(&data).await?;
            framing.bytes.clear();
        }
        // Bytes that an append or a truncate has changed meanwhile must not pass for the older generation's.
        if replica.status().generation != block.generation {
            return Err(ReplicaError::Conflict(block, "changed while it was copied".into()));
        }
        framing.packet(reader.range().end, 0, &[]);
        target.output.send(&framing.bytes).await?;
        Ok(target)
    }

    pub(super) async fn receive_copy(
        &self,
        source: &mut Connection,
        request: WriteBlock,
        stage: Stage,
        checksum: Checksum,
    ) -> Result<(), Failure> {
        let (block, pool) = (request.header.base.block.block(), self.store.pool(&request.header.base.block.pool)?);
        let beginning = pool.clone();
        let writer = self.on_disk(move || beginning.begin_copy(block, checksum)).await?;
        let copy = writer.replica().clone();
        // This node's copy is of use even if the next cannot be reached.
        let mut mirror = self.call_next(&request).await.ok();
        let mirror = mirror.as_mut().map(|mirror| &mut mirror.output);
        let stored = self.store_unacknowledged(&mut source.input, mirror, writer, checksum).await;

        let state = if stage == Stage::TransferRbw { ReplicaState::Rbw } else { ReplicaState::Finalized };
        let settling = self.on_disk(move || {
            let installed = match stored {
                Ok(()) if copy.status().length >= block.length() => pool.install(&copy, state),
                _ => Err(ReplicaError::Conflict(block, "did not arrive whole".into())),
            };
            installed.inspect_err(|_| drop(copy.discard()))
        });
        settling.await?;
        if stage != Stage::Create {
            source.output.send_message(&OpReply::success()).await?;
        }
        Ok(())
    }
}

async fn await_status(target: &mut Connection) -> io::Result<()> {
    let reply: OpReply = target.input.message().await?;
    if reply.is_success() { Ok(()) } else { Err(io::Error::other(format!("the target says {:?}", reply.message()))) }
}
