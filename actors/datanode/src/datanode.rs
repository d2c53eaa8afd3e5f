//! The DataNode actor: it answers calls about replicas, and carries out the NameNodes' commands.

use std::sync::Arc;

use actix::{Actor, AsyncContext, Context, Handler};
use howdah_protocol::hdfs::block_command::Action;
use howdah_protocol::hdfs::{
    Block, BlockCommand, Command, GetReplicaVisibleLength, InitReplicaRecovery, InitReplicaRecoveryReply, LocatedBlock,
    PoolBlock, RecoveringBlock, UpdateReplicaUnderRecovery, UpdateReplicaUnderRecoveryReply, VisibleLength, command,
    exception,
};
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::{Answer, Env, ipc};

use crate::recovery::Primary;
use crate::storage::{Replica, ReplicaError, Store};
use crate::{Config, transfer};

pub struct DataNode {
    pub env: Env,
    pub config: Arc<Config>,
    pub store: Arc<Store>,
    pub transfers: Arc<transfer::Server>,
}

impl Actor for DataNode {
    type Context = Context<Self>;
}

impl DataNode {
    /// Answers with the result of disk work on a replica.
    fn with_replica<T: Send + 'static>(
        &self,
        block: &PoolBlock,
        work: impl FnOnce(Result<Arc<Replica>, ReplicaError>) -> Result<T, ReplicaError> + Send + 'static,
    ) -> Answer<Result<T, RemoteError>> {
        let replica = self.store.replica(block);
        let done = self.env.blocking(move || Ok(work(replica)));
        Answer::spawn(&self.env, async move { Ok(done.await??) })
    }

    fn invalidate(&self, BlockCommand { pool, blocks, .. }: BlockCommand) {
        let Ok(pool) = self.store.pool(&pool) else { return };
        let delete = pool.invalidate(blocks);
        // The job runs though nobody waits for it.
        drop(self.env.blocking(move || {
            delete();
            Ok(())
        }));
    }
}

/// A command from an active NameNode, and the way back to it.
pub struct RunCommand {
    pub command: Command,
    pub namenode: ipc::Client,
}

impl actix::Message for RunCommand {
    type Result = ();
}

impl Handler<RunCommand> for DataNode {
    type Result = ();

    fn handle(&mut self, RunCommand { command, namenode }: RunCommand, context: &mut Context<Self>) {
        if let Some(order) = command.mend {
            return self.transfers.mend_block(order, namenode);
        }
        match (command::Kind::try_from(command.kind), command.blocks, command.recover) {
            (Ok(command::Kind::Blocks), Some(blocks), _) if blocks.action == i32::from(Action::Invalidate) => {
                self.invalidate(blocks);
            }
            (Ok(command::Kind::Blocks), Some(blocks), _) if blocks.action == i32::from(Action::Transfer) => {
                self.transfers.copy_blocks(blocks);
            }
            (Ok(command::Kind::Recover), _, Some(recover)) => {
                let primary = Primary {
                    env: self.env.clone(),
                    config: self.config.clone(),
                    uuid: self.store.uuid().to_owned(),
                    datanode: context.address(),
                    namenode,
                };
                self.env.spawn(primary.recover_all(recover.blocks));
            }
            // There is no upgrade to finalize, and the keys come from the cluster's secret.
            (Ok(command::Kind::FinalizeUpgrade | command::Kind::UpdateKeys | command::Kind::Nothing), ..) => {}
            (kind, blocks, _) => {
                let action = blocks.map(|blocks| blocks.action());
                log::warn!("a NameNode sent a command that is not served: {kind:?}, action {action:?}");
            }
        }
    }
}

impl Handler<Call<GetReplicaVisibleLength>> for DataNode {
    type Result = Result<VisibleLength, RemoteError>;

    fn handle(&mut self, call: Call<GetReplicaVisibleLength>, _: &mut Context<Self>) -> Self::Result {
        let block = call.request.block;
        if call.context.proof.is_some_and(|proof| proof.block_id != Some(block.id)) {
            return Err(RemoteError::new(exception::INVALID_TOKEN, "the block token is that of another block"));
        }
        match self.store.replica(&block)?.status_since(block.generation)? {
            // Readers believe the first node that answers.
            status if status.damaged => Err(RemoteError::io(format!("this DataNode's replica of {block} is damaged"))),
            status => Ok(VisibleLength { length: status.visible }),
        }
    }
}

impl Handler<Call<InitReplicaRecovery>> for DataNode {
    type Result = Answer<Result<InitReplicaRecoveryReply, RemoteError>>;

    fn handle(&mut self, call: Call<InitReplicaRecovery>, _: &mut Context<Self>) -> Self::Result {
        let RecoveringBlock { block: LocatedBlock { block, .. }, recovery_id, truncate_to, .. } = call.request.block;
        let (generation, is_copied) = (block.generation, truncate_to.is_some_and(|cut| cut.id != block.id));
        if let Some(pool) = self.store.pool(&block.pool).ok().filter(|_| !is_copied) {
            pool.fence(block.id, recovery_id);
        }
        let begin = move |replica: Arc<Replica>| match is_copied {
            true => replica.as_source(generation),
            false => replica.begin_recovery(generation, recovery_id),
        };
        self.with_replica(&block, move |replica| match replica.and_then(begin) {
            Ok((block, state, soundness)) => Ok(InitReplicaRecoveryReply {
                found: true,
                state: Some(state.into()),
                block: Some(block),
                soundness: Some(soundness.into()),
            }),
            Err(ReplicaError::NotFound(_)) => Ok(InitReplicaRecoveryReply::default()),
            Err(error) => Err(error),
        })
    }
}

impl Handler<Call<UpdateReplicaUnderRecovery>> for DataNode {
    type Result = Answer<Result<UpdateReplicaUnderRecoveryReply, RemoteError>>;

    fn handle(&mut self, call: Call<UpdateReplicaUnderRecovery>, _: &mut Context<Self>) -> Self::Result {
        let UpdateReplicaUnderRecovery { block, recovery_id, new_length, new_block_id } = call.request;
        let (copy_id, pool) = (new_block_id.filter(|id| ![0, block.id].contains(id)), self.store.pool(&block.pool));
        self.with_replica(&block, move |replica| {
            let mut replica = replica?;
            match copy_id {
                Some(id) => replica = pool?.copy_start_of(&replica, Block::new(id, recovery_id, new_length))?,
                None => replica.finish_recovery(recovery_id, new_length)?,
            }
            Ok(UpdateReplicaUnderRecoveryReply { storage_id: Some(replica.storage_id().to_owned()) })
        })
    }
}
