//! Block recovery, as led by the primary: the DataNode that the NameNode picked for it.
//!
//! The primary stops every replica's writer, picks one [length], and has the replicas that reach it finalized there
//! under the recovery's generation. It has one of those copied over the others, and tells the NameNode. For a truncate,
//! the NameNode gives the length. If a snapshot keeps the block, it also gives a new id: each node then copies the start
//! of its replica, and leaves that as it is.

mod length;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use actix::{Addr, Handler};
use futures::StreamExt;
use futures::future::join_all;
use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::init_replica_recovery_reply::Soundness;
use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::{
    Block, CommitBlockSynchronization, DatanodeId, INTER_DATANODE_PROTOCOL, InitReplicaRecovery, LocatedBlock, OpReply,
    PoolBlock, RecoveringBlock, ReportBadReplicas, StorageType, TransferBlock, UpdateReplicaUnderRecovery, exception,
};
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, ipc};
use prost::Message;

use crate::Config;
use crate::datanode::DataNode;
use crate::transfer::Connection;
use length::{ReplicaRecoveryInfo, agreed_length, is_conclusive};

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
    info: ReplicaRecoveryInfo,
}

/// What the nodes of a pipeline have answered.
#[derive(Default)]
struct RecoveryReplies<'a> {
    /// The replicas that hold any bytes.
    candidates: Vec<Candidate<'a>>,
    /// The nodes that have no byte.
    empty: Vec<&'a DatanodeId>,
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
        let RecoveryReplies { candidates, empty } = self.stop_writers(recovering).await?;
        let mut commit = CommitBlockSynchronization {
            block: recovering.block.block.clone(),
            new_generation: recovering.recovery_id,
            close_file: true,
            delete_block: candidates.is_empty(),
            ..CommitBlockSynchronization::default()
        };
        let length = match recovering.truncate_to {
            Some(block) if !candidates.is_empty() => Some(block.length()),
            _ => agreed_length(&infos(&candidates), commit.block.length()),
        };
        commit.new_length = length.unwrap_or(0);
        let id = recovering.truncate_to.map_or(commit.block.id, |block| block.id);
        let recovered = PoolBlock { id, generation: commit.new_generation, length, ..commit.block.clone() };
        let (sound, mut unsound): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|it| it.info.reaches(commit.new_length));
        if !sound.is_empty() {
            self.finalize_replicas(&sound, id, &mut commit).await?;
            let lagging = unsound.iter().map(|it| it.node).chain(empty);
            join_all(lagging.map(|target| self.replace_replica(&recovered, &commit.nodes[0], target))).await;
        } else if !unsound.is_empty() {
            unsound.retain(|it| it.info.soundness == Soundness::Damaged);
            self.finalize_replicas(&unsound, id, &mut commit).await?;
        }
        let (block, length, nodes) = (commit.block.block(), commit.new_length, commit.nodes.clone());
        self.namenode.call(commit).await?;
        log::info!("recovered {block} to {length} bytes on {} DataNode(s)", nodes.len());
        if sound.is_empty() && !nodes.is_empty() {
            log::error!("every replica of {block} is damaged, so some of its {length} bytes may not be readable");
            // The nodes report that too, but the NameNode passes over what comes before the commit.
            let locations = nodes.into_iter().map(Into::into).collect();
            let blocks = vec![LocatedBlock { block: recovered, locations, ..LocatedBlock::default() }];
            self.namenode.call(ReportBadReplicas { blocks }).await?;
        }
        Ok(())
    }

    /// Fails if a node that has not answered may know better. No candidate is a verdict on the block: all nodes must
    /// answer if it is known to have had bytes, and otherwise most, since one that has no replica may have lost it.
    async fn stop_writers<'a>(&self, recovering: &'a RecoveringBlock) -> Result<RecoveryReplies<'a>, CallError> {
        let nodes = || recovering.block.locations.iter().map(|location| &location.id);
        let replies = join_all(nodes().map(|node| self.ask(node, InitReplicaRecovery { block: recovering.clone() })));
        let (mut found, mut failure) = (RecoveryReplies::default(), None);
        for (node, reply) in nodes().zip(replies.await) {
            match reply {
                Ok(reply) => match reply.block.filter(|block| reply.found && block.length() > 0) {
                    Some(block) => {
                        let info = ReplicaRecoveryInfo {
                            state: reply.state(),
                            length: block.length(),
                            soundness: reply.soundness(),
                        };
                        found.candidates.push(Candidate { node, block, info });
                    }
                    None => found.empty.push(node),
                },
                Err(CallError::Remote(error)) if error.is(exception::RECOVERY_IN_PROGRESS) => return Err(error.into()),
                Err(error) => failure = Some(error),
            }
        }
        // The commit outdates a silent node's replica, and one disk would hold the block until it has been copied.
        if let (true, [_], [], Some(error)) =
            (recovering.is_first_attempt(), &found.candidates[..], &found.empty[..], &failure)
        {
            let cause = format!("one replica is at hand, and a node with another may be restarting: {error}");
            return Err(RemoteError::io(cause).into());
        }
        let recorded = recovering.truncate_to.map_or(recovering.block.block.length(), |block| block.length());
        if found.candidates.is_empty() {
            let may_have_bytes = recorded > 0 || found.empty.len() <= nodes().count() / 2;
            match failure {
                Some(error) if may_have_bytes => return Err(error),
                None if found.empty.is_empty() => return Err(RemoteError::io("the block has no locations").into()),
                _ => {}
            }
        } else if !is_conclusive(&infos(&found.candidates), recorded) {
            let absence = (recovering.absent_nodes() > 0).then(|| "it is not live".to_owned());
            if let Some(cause) = failure.map(|error| error.to_string()).or(absence) {
                let cause = format!("no replica at hand is sound, and a node with another does not answer: {cause}");
                return Err(RemoteError::io(cause).into());
            }
        }
        Ok(found)
    }

    /// Lists in `commit` the nodes that succeeded. At least one must.
    async fn finalize_replicas(
        &self,
        candidates: &[Candidate<'_>],
        new_id: u64,
        commit: &mut CommitBlockSynchronization,
    ) -> Result<(), CallError> {
        let updates = candidates.iter().map(|candidate| {
            let update = UpdateReplicaUnderRecovery {
                block: candidate.block.in_pool(&commit.block.pool),
                recovery_id: commit.new_generation,
                new_length: commit.new_length,
                new_block_id: Some(new_id),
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

    /// The commit outdates every replica that is not finalized, and would leave the block with too few until the
    /// NameNode's next repair. That repair makes up for a copy that fails or is slow. The target reports its own.
    async fn replace_replica(&self, block: &PoolBlock, source: &DatanodeId, target: &DatanodeId) {
        let (from, to, length) = (source.link_name(), target.link_name(), block.length());
        log::warn!("the replica of {block} on {to} is damaged or short of {length} bytes, and is replaced from {from}");
        let (header, mut op) =
            (crate::transfer::own_header(&self.env, block.clone(), Mode::Copy, "block recovery"), Vec::new());
        let transfer = TransferBlock {
            header: header.clone(),
            targets: vec![target.clone().into()],
            target_storage_types: vec![StorageType::Disk.into()],
            target_storage_ids: Vec::new(),
        };
        Op::Transfer(transfer).put(&mut op);
        // The NameNode starts another attempt after three heartbeats.
        let timeout = self.config.heartbeat_interval;
        let copying = async {
            let mut connection = Connection::open(&self.env, source, &header, timeout, false).await?;
            connection.output.send(&op).await?;
            let reply: OpReply = connection.input.message().await?;
            if reply.is_success() { Ok(()) } else { Err(io::Error::other(reply.message())) }
        };
        if let Err(error) = self.env.timeout(timeout, copying).await.unwrap_or_else(|late| Err(late.into())) {
            log::info!("{block} is not copied to {to} yet: {error}");
        }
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
        let peer = ipc::Client::new(&self.env, &address, INTER_DATANODE_PROTOCOL, &self.config.user);
        let asking = self.env.await_peer(Some(&address), self.config.read_timeout, peer.call(request));
        asking.await.map_err(io::Error::from)?
    }
}

fn infos(candidates: &[Candidate<'_>]) -> Vec<ReplicaRecoveryInfo> {
    candidates.iter().map(|candidate| candidate.info).collect()
}
