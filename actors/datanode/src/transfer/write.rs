//! Sets up this node's place in a write pipeline: its replica, and its connection to the next node.

use std::io;
use std::time::Duration;

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{Block, OpReply, Status, WriteBlock};

use super::{Connection, Failure, Server};
use crate::storage::{Reopening, ReplicaError, ReplicaWriter};

/// Hadoop's `dfs.replication.max`.
const MAX_PIPELINE_NODES: usize = 512;
/// A node waits this much longer for each node after it, so that the one next to a failure is the first to notice.
const TIMEOUT_PER_NODE: Duration = Duration::from_secs(5);

impl Server {
    pub(super) async fn write_block(&self, client: &mut Connection, request: WriteBlock) -> Result<(), Failure> {
        let stage = served_stage(&request)?;
        let checksum = Checksum::try_from(request.checksum).map_err(|it| Failure::refused(Status::ErrorInvalid, it))?;
        if is_copy(&request, stage) {
            return self.receive_copy(client, request, stage, checksum).await;
        }
        let evictions = self.evictions.get();
        let (writer, mirror) =
            tokio::join!(biased; self.open_replica(&request, stage, checksum), self.extend(&request));
        let (writer, mirror) = (writer?, mirror?);
        if stage == Stage::CloseRecovery {
            self.on_disk(move || writer.close()).await?;
            return Ok(client.output.send_message(&OpReply::success()).await?);
        }
        client.output.send_message(&OpReply::success()).await?;
        let (pool, is_alone) = (self.store.pool(&request.header.base.block.pool)?, request.pipeline_size == 1);
        let own_failure =
            || if is_alone && pool.leaves_refusal_to_namenode() { Status::Restarting } else { Status::Error };
        tokio::select! {
            biased;
            outcome = self.run_pipeline(client, mirror, writer, checksum, own_failure) => Ok(outcome?),
            () = self.evictions.wait_for(|&count| (count > evictions).then_some(())) => Ok(()),
        }
    }

    async fn open_replica(
        &self,
        request: &WriteBlock,
        stage: Stage,
        checksum: Checksum,
    ) -> Result<ReplicaWriter, ReplicaError> {
        let (block, claim) = (&request.header.base.block, request.claim());
        if stage == Stage::Create {
            let pool = self.store.pool(&block.pool)?;
            let block = Block { generation: block.generation.max(request.new_generation), ..block.block() };
            // From Hadoop 3.4 on, a writer whose new pipeline fails may set up what is left of it again, under a new
            // generation, and does not name the old one. It takes over the empty replica of its first try.
            let is_first_try = |held: Block| held.generation < block.generation && held.length() == 0;
            if let Some(replica) = pool.replica(block.id).filter(|held| is_first_try(held.block())) {
                let generations = 0..=block.generation;
                let reopening = Reopening { generations, length: 0..=0, checksum, appends: false };
                return self.on_disk(move || replica.reopen(reopening).map(|writer| writer.claiming(claim))).await;
            }
            return self.on_disk(move || pool.create_claiming(block, checksum, claim)).await;
        }
        let replica = self.store.replica(block)?;
        let least = request.min_bytes_received;
        let reopening = Reopening {
            generations: block.generation..=request.new_generation,
            length: least..=if stage == Stage::StreamingRecovery { request.max_bytes_received } else { least },
            checksum,
            appends: stage == Stage::Append,
        };
        self.on_disk(move || replica.reopen(reopening).map(|writer| writer.claiming(claim))).await
    }

    /// Sets up the rest of the pipeline, if there is any.
    async fn extend(&self, request: &WriteBlock) -> Result<Option<Connection>, Failure> {
        let Some(next) = request.targets.first().map(|target| &target.id) else { return Ok(None) };
        let asking = async {
            let mut mirror = self.call_next(request).await?;
            mirror.input.message::<OpReply>().await.map(|reply| (mirror, reply))
        };
        let mut refusal = match asking.await {
            Ok((mirror, reply)) if reply.is_success() => return Ok(Some(mirror)),
            Ok((_, reply)) => reply,
            Err(error) => OpReply::failure(Status::Error, error.to_string()),
        };
        if refusal.first_bad_link().is_empty() {
            refusal.first_bad_link = Some(next.link_name());
        }
        Err(Failure::Refused(refusal.into()))
    }

    /// Sends the op on to the first of its targets.
    pub(super) async fn call_next(&self, request: &WriteBlock) -> io::Result<Connection> {
        let next = request.targets.first().ok_or_else(|| io::Error::other("it has no target"))?;
        // A next node that takes no packets is as dead as one that sends no acks.
        let timeout = self.config.mirror_timeout + TIMEOUT_PER_NODE * (request.targets.len() as u32 - 1);
        let mut mirror =
            Connection::open(&self.env, &next.id, &request.header, timeout, self.config.serves_group).await?;
        let mut op = Vec::new();
        Op::Write(for_next_node(request.clone())).put(&mut op);
        mirror.output.send(&op).await?;
        Ok(mirror)
    }
}

fn is_copy(request: &WriteBlock, stage: Stage) -> bool {
    request.header.client.is_empty() || matches!(stage, Stage::TransferRbw | Stage::TransferFinalized)
}

fn served_stage(request: &WriteBlock) -> Result<Stage, Failure> {
    let unserved = match Stage::try_from(request.stage) {
        _ if request.targets.len() >= MAX_PIPELINE_NODES => format!("a pipeline of over {MAX_PIPELINE_NODES} nodes"),
        Ok(stage @ (Stage::Streaming | Stage::Close)) => format!("the write stage {}", stage.as_str_name()),
        Ok(stage) if request.header.client.is_empty() && stage != Stage::Create => {
            format!("the write stage {} without a client", stage.as_str_name())
        }
        Ok(Stage::TransferRbw | Stage::TransferFinalized) if !request.targets.is_empty() => {
            "a client's copy to several nodes".to_owned()
        }
        Ok(stage) => return Ok(stage),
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
