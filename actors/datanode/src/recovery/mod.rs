//! Block recovery, as led by the primary: the DataNode that the NameNode picked for it.
//!
//! The primary stops every replica's writer, picks one length, has the replicas that reach it finalized there under
//! the recovery's generation, and tells the NameNode. A byte is acknowledged only once every node of the pipeline has
//! it, so even the shortest replica holds all that was promised. For a truncate, the NameNode gives the length.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use actix::{Addr, Handler};
use futures::StreamExt;
use futures::future::join_all;
use howdah_protocol::hdfs::{
    Block, CommitBlockSynchronization, DatanodeId, INTER_DATANODE_PROTOCOL, InitReplicaRecovery, RecoveringBlock,
    ReplicaState, UpdateReplicaUnderRecovery, exception,
};
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, ipc};
use prost::Message;

use crate::Config;
use crate::datanode::DataNode;

/// Enough that a dead peer's timeouts overlap, and few enough to leave threads for other disk work.
const CONCURRENT_RECOVERIES: usize = 16;

pub struct Primary {
    pub env: Env,
    pub config: Arc<Config>,
    pub uuid: String,
    pub datanode: Addr<DataNode>,
    pub namenode: ipc::Client,
}

/// A replica whose writer has been stopped.
struct Candidate<'a> {
    node: &'a DatanodeId,
    block: Block,
    state: ReplicaState,
}

impl Primary {
    /// The NameNode starts a recovery that fails over again.
    pub async fn recover_all(self, blocks: Vec<RecoveringBlock>) {
        let primary = &self;
        let attempt = |block: RecoveringBlock| async move {
            if let Err(error) = primary.recover(&block).await {
                log::warn!("cannot recover {}: {error}", block.block.block);
            }
        };
        futures::stream::iter(blocks).for_each_concurrent(CONCURRENT_RECOVERIES, attempt).await;
    }

    async fn recover(&self, recovering: &RecoveringBlock) -> Result<(), CallError> {
        if recovering.truncate_to.is_some_and(|block| block.id != recovering.block.block.id) {
            return Err(no_truncating_into_a_copy().into());
        }
        let candidates = self.stop_writers(recovering).await?;
        let mut commit = CommitBlockSynchronization {
            block: recovering.block.block.clone(),
            new_generation: recovering.recovery_id,
            close_file: true,
            delete_block: candidates.is_empty(),
            ..CommitBlockSynchronization::default()
        };
        let length = match recovering.truncate_to {
            Some(block) if !candidates.is_empty() => Some(block.length()),
            _ => agreed_length(candidates.iter().map(|it| (it.state, it.block.length())), commit.block.length()),
        };
        if let Some(length) = length {
            commit.new_length = length;
            self.finalize_replicas(candidates, &mut commit).await?;
        }
        let (block, length, replicas) = (commit.block.block(), commit.new_length, commit.nodes.len());
        self.namenode.call(commit).await?;
        log::info!("recovered {block} to {length} bytes on {replicas} DataNode(s)");
        Ok(())
    }

    /// Returns the replicas that hold any bytes. None is a verdict on the block: all nodes must answer if it is known
    /// to have had bytes, and otherwise most, since one that has no replica may have lost it.
    async fn stop_writers<'a>(&self, recovering: &'a RecoveringBlock) -> Result<Vec<Candidate<'a>>, CallError> {
        let nodes = || recovering.block.locations.iter().map(|location| &location.id);
        let replies = join_all(nodes().map(|node| self.ask(node, InitReplicaRecovery { block: recovering.clone() })));
        let mut candidates = Vec::new();
        let (mut answers, mut failure) = (0, None);
        for (node, reply) in nodes().zip(replies.await) {
            match reply {
                Ok(reply) => {
                    answers += 1;
                    let block = reply.block.filter(|block| reply.found && block.length() > 0);
                    candidates.extend(block.map(|block| Candidate { node, block, state: reply.state() }));
                }
                Err(CallError::Remote(error)) if error.is(exception::RECOVERY_IN_PROGRESS) => return Err(error.into()),
                Err(error) => failure = Some(error),
            }
        }
        let may_have_bytes = recovering.block.block.length() > 0 || answers <= nodes().count() / 2;
        match failure {
            Some(error) if candidates.is_empty() && may_have_bytes => Err(error),
            None if answers == 0 => Err(RemoteError::io("the block has no locations").into()),
            _ => Ok(candidates),
        }
    }

    /// Lists in `commit` the nodes that succeeded. At least one must.
    async fn finalize_replicas(
        &self,
        mut candidates: Vec<Candidate<'_>>,
        commit: &mut CommitBlockSynchronization,
    ) -> Result<(), CallError> {
        candidates.retain(|candidate| candidate.block.length() >= commit.new_length);
        let updates = candidates.iter().map(|candidate| {
            let update = UpdateReplicaUnderRecovery {
                block: candidate.block.in_pool(&commit.block.pool),
                recovery_id: commit.new_generation,
                new_length: commit.new_length,
                new_block_id: Some(commit.block.id),
            };
            self.ask(candidate.node, update)
        });
        let mut failure = RemoteError::io(format!("no replica has {} bytes", commit.new_length)).into();
        for (candidate, reply) in candidates.iter().zip(join_all(updates).await) {
            match reply {
                Ok(reply) => {
                    commit.nodes.push(candidate.node.clone());
                    commit.storage_ids.push(reply.storage_id.unwrap_or_default());
                }
                Err(error) => failure = error,
            }
        }
        if commit.nodes.is_empty() { Err(failure) } else { Ok(()) }
    }

    async fn ask<R>(&self, node: &DatanodeId, request: R) -> Result<R::Reply, CallError>
    where
        R: Rpc<Reply: Message + Default> + Message,
        DataNode: Handler<Call<R>>,
    {
        if node.uuid == self.uuid {
            let reply = self.datanode.send(Call::local(&self.config.user, request)).await;
            return Ok(reply.map_err(RemoteError::from)??);
        }
        let address = node.ipc_address().map_err(RemoteError::from)?;
        let peer = ipc::Client::new(&self.env, address, INTER_DATANODE_PROTOCOL, &self.config.user);
        peer.with_timeout(self.config.read_timeout).call(request).await
    }
}

/// An Apache NameNode asks for that where a snapshot keeps the block.
pub fn no_truncating_into_a_copy() -> RemoteError {
    RemoteError::new(exception::UNSUPPORTED_OPERATION, "truncating into a copy is not served")
}

/// The longest of the finalized replicas; or else the shortest of those being written; or else the shortest of those
/// that a restart cut off, which may have lost bytes with the power. `None` if there is no replica.
///
/// Finalized ones differ after a power loss, or after attempts that each reached other nodes. One with less than the
/// NameNode has `recorded` has lost acknowledged bytes, and counts only if all have.
fn agreed_length(replicas: impl Iterator<Item = (ReplicaState, u64)> + Clone, recorded: u64) -> Option<u64> {
    let least = if replicas.clone().any(|(_, length)| length >= recorded) { recorded } else { 0 };
    let replicas = replicas.filter(move |(_, length)| *length >= least);
    let finalized = replicas.clone().filter(|(state, _)| *state == ReplicaState::Finalized).max();
    // The states are numbered in that order.
    finalized.or(replicas.min()).map(|(_, length)| length)
}
