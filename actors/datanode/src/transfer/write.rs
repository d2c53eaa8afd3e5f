//! Sets up this node's place in a write pipeline: its replica, and its connection to the next node.

use std::io;
use std::time::Duration;

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{DatanodeId, OpReply, Status, WriteBlock};

use super::{Connection, Failure, Server};
use crate::storage::{ReplicaError, ReplicaWriter};

/// Hadoop's `dfs.replication.max`.
const MAX_PIPELINE_NODES: usize = 512;
/// A node waits this much longer for each node after it, so that the one next to a failure is the first to notice.
const PATIENCE_A_NODE: Duration = Duration::from_secs(5);

impl Server {
    pub(super) async fn write_block(&self, client: &mut Connection, request: WriteBlock) -> Result<(), Failure> {
        let stage = served_stage(&request)?;
        let checksum = Checksum::try_from(request.checksum).map_err(|it| Failure::refused(Status::ErrorInvalid, it))?;
        let (writer, mirror) =
            tokio::join!(biased; self.open_replica(&request, stage, checksum), self.extend(&request));
        let (writer, mirror) = (writer?, mirror?);
        if stage == Stage::CloseRecovery {
            self.on_disk(move || writer.close()).await?;
            return Ok(client.output.send_message(&OpReply::success()).await?);
        }
        client.output.send_message(&OpReply::success()).await?;
        Ok(self.run_pipeline(client, mirror, writer, checksum).await?)
    }

    async fn open_replica(
        &self,
        request: &WriteBlock,
        stage: Stage,
        checksum: Checksum,
    ) -> Result<ReplicaWriter, ReplicaError> {
        let block = &request.header.base.block;
        let (id, generation, new_generation) = (block.id, block.generation, request.new_generation);
        if stage == Stage::Create {
            let pool = self.store.pool(&block.pool)?;
            return self.on_disk(move || pool.create(id, generation.max(new_generation), checksum)).await;
        }
        let replica = self.store.replica(block)?;
        let least = request.min_bytes_received;
        let most = if stage == Stage::CloseRecovery { least } else { request.max_bytes_received };
        self.on_disk(move || replica.reopen(generation..=new_generation, least..=most, checksum)).await
    }

    /// Sets up the rest of the pipeline, if there is any.
    async fn extend(&self, request: &WriteBlock) -> Result<Option<Connection>, Failure> {
        let Some(next) = request.targets.first().map(|target| &target.id) else { return Ok(None) };
        let mut refusal = match self.ask_next(next, request).await {
            Ok((mirror, reply)) if reply.is_success() => return Ok(Some(mirror)),
            Ok((_, reply)) => reply,
            Err(error) => OpReply::failure(Status::Error, error.to_string()),
        };
        if refusal.first_bad_link().is_empty() {
            refusal.first_bad_link = Some(next.link_name());
        }
        Err(Failure::Refused(refusal.into()))
    }

    async fn ask_next(&self, next: &DatanodeId, request: &WriteBlock) -> io::Result<(Connection, OpReply)> {
        let stream = self.env.connect(next.transfer_address()?).await?;
        // A next node that takes no packets is as dead as one that sends no acks.
        let patience = self.config.read_timeout + PATIENCE_A_NODE * (request.targets.len() as u32 - 1);
        let mut mirror = Connection::new(&self.env, stream, patience, patience);
        let mut op = Vec::new();
        Op::Write(for_next_node(request.clone())).put(&mut op);
        mirror.output.send(&op).await?;
        let reply = mirror.input.message().await?;
        Ok((mirror, reply))
    }
}

fn served_stage(request: &WriteBlock) -> Result<Stage, Failure> {
    let unserved = match Stage::try_from(request.stage) {
        _ if request.header.client.is_empty() => "copying a block between DataNodes".to_owned(),
        _ if request.targets.len() >= MAX_PIPELINE_NODES => format!("a pipeline of over {MAX_PIPELINE_NODES} nodes"),
        Ok(stage @ (Stage::Create | Stage::StreamingRecovery | Stage::CloseRecovery)) => return Ok(stage),
        Ok(stage) => format!("the write stage {}", stage.as_str_name()),
        Err(_) => format!("the write stage {}", request.stage),
    };
    Err(Failure::refused(Status::ErrorUnsupported, format!("{unserved} is not served")))
}

/// Each list loses its first entry, which describes the next node. Some clients leave all but the targets empty.
fn for_next_node(mut request: WriteBlock) -> WriteBlock {
    fn shift<T>(list: &mut Vec<T>) -> Option<T> {
        (!list.is_empty()).then(|| list.remove(0))
    }
    shift(&mut request.targets);
    shift(&mut request.target_pinnings);
    request.storage_type = shift(&mut request.target_storage_types);
    request.storage_id = shift(&mut request.target_storage_ids);
    request
}
