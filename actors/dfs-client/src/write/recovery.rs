//! Rebuilding a pipeline that has failed: without the node at fault, with another in its place if there is one, and
//! under a new generation, so that the replica left behind can never pass for a good one.
//!
//! No packet goes out until the NameNode has recorded the new pipeline, so a writer that has lost its lease adds
//! nothing.

use std::io;
use std::time::Duration;

use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{
    GetAdditionalDatanode, OpHeader, PoolBlock, TransferBlock, UpdateBlockForPipeline, UpdatePipeline,
};

use super::outbox::Extent;
use super::pipeline::{Fault, Pipeline};
use super::route::{Hop, Route};
use super::streamer::{DataStreamer, Vigil, is_passing};
use crate::client::PATIENCE;
use crate::connection::{Connection, refusal};
use crate::error::Result;
use crate::{Error, ErrorKind};

/// Copies to a new node that may fail in one recovery.
const COPY_ATTEMPTS: usize = 3;
/// For a copy of any size, and besides that a second for each MiB.
const COPY_TIMEOUT: Duration = Duration::from_secs(70);

enum Setback {
    Node(Fault),
    /// It may have recorded the pipeline or not, so the next try takes another generation.
    NameNode(Error),
}

impl DataStreamer {
    /// Gives the new pipeline, or none if the block could only be closed, with all its bytes.
    pub(super) async fn recover(&mut self, route: &mut Route, fault: Fault) -> Result<Option<Pipeline>> {
        log::warn!("rebuilding the pipeline of {} in {:?}: {}", route.block, self.file.path, route.describe(&fault));
        self.drop_node(route, &fault);
        self.reopen(route, Stage::StreamingRecovery).await
    }

    /// Also opens a file's last block for an append.
    pub(super) async fn reopen(&mut self, route: &mut Route, mut stage: Stage) -> Result<Option<Pipeline>> {
        let extent = self.handoff.look(|outbox| outbox.extent());
        route.block.length = Some(extent.acked);
        let (survivors, mut vigil, mut copy_attempts) = (route.clone(), Vigil::new(self.client.env()), COPY_ATTEMPTS);
        loop {
            // The NameNode itself makes up the replicas of a block that has ended.
            if !extent.is_ending {
                self.replace_nodes(route, &mut copy_attempts).await;
            }
            let outcome = self.rebuild(route, stage, extent).await?;
            if stage == Stage::Append {
                stage = Stage::AppendRecovery;
            }
            let cause = match outcome {
                Ok(pipeline) => return Ok(Some(pipeline)),
                Err(Setback::NameNode(error)) => error.to_string(),
                Err(Setback::Node(fault)) => {
                    let cause = route.describe(&fault);
                    if self.drop_node(route, &fault) {
                        continue;
                    }
                    if extent.is_ending && self.close_on_any(route, survivors.clone(), extent).await? {
                        return Ok(None);
                    }
                    cause
                }
            };
            if !vigil.wait().await {
                return Err(Error::new(ErrorKind::Broken, format!("{}: {cause}", route.block)));
            }
        }
    }

    /// The last node stays, because it may be restarting.
    fn drop_node(&mut self, route: &mut Route, fault: &Fault) -> bool {
        let has_others = route.hops.len() > 1;
        if has_others {
            self.exclude(route.hops.remove(fault.index).node);
        }
        has_others
    }

    /// An Apache DataNode that has finalized its replica takes no more packets for it, but can still close it anew.
    async fn close_on_any(&self, route: &mut Route, mut candidates: Route, extent: Extent) -> Result<bool> {
        candidates.block.length = Some(extent.sent);
        while !candidates.hops.is_empty() {
            match self.rebuild(&mut candidates, Stage::CloseRecovery, extent).await? {
                Ok(_) => {
                    *route = candidates;
                    return Ok(true);
                }
                Err(Setback::Node(fault)) => drop(candidates.hops.remove(fault.index)),
                Err(Setback::NameNode(_)) => break,
            }
        }
        Ok(false)
    }

    async fn rebuild(&self, route: &mut Route, stage: Stage, extent: Extent) -> Result<Result<Pipeline, Setback>> {
        let (block, client) = (route.block.clone(), self.client.name().to_owned());
        let renewal = UpdateBlockForPipeline { block: block.clone(), client: client.clone() };
        let renewed = self.client.call_until(renewal, PATIENCE, |outcome| !is_passing(outcome)).await?.block;
        route.token = renewed.token;

        let mut op = route.write_op(&client, &self.file, stage);
        (op.min_bytes_received, op.max_bytes_received) = (block.length(), extent.sent);
        op.new_generation = renewed.block.generation;
        let pipeline = match Pipeline::open(self.client.env(), route, op).await {
            Ok(pipeline) => pipeline,
            Err(fault) => return Ok(Err(Setback::Node(fault))),
        };
        let new_block = PoolBlock { generation: renewed.block.generation, ..block.clone() };
        let update = UpdatePipeline {
            client,
            old_block: block,
            new_block: new_block.clone(),
            nodes: route.hops.iter().map(|hop| hop.node.id.clone()).collect(),
            storage_ids: route.hops.iter().map(|hop| hop.storage_id.clone()).collect(),
        };
        Ok(self.client.call(update).await.map_err(Setback::NameNode).map(|_| {
            route.block = new_block;
            pipeline
        }))
    }

    /// Fewer nodes are better than none, so a failure here only ends the search.
    async fn replace_nodes(&self, route: &mut Route, attempts: &mut usize) {
        let mut excluded = self.excluded();
        while route.hops.len() < route.full_length && *attempts > 0 {
            let request = GetAdditionalDatanode {
                path: self.file.path.clone(),
                block: route.block.clone(),
                existing: route.hops.iter().map(|hop| hop.node.clone()).collect(),
                excluded: excluded.clone(),
                count: 1,
                client: self.client.name().to_owned(),
                existing_storage_ids: route.hops.iter().map(|hop| hop.storage_id.clone()).collect(),
                file_id: self.file.id,
            };
            let Ok(offer) = self.client.call(request).await.map(|reply| Route::of(reply.block)) else { return };
            let is_new = |hop: &Hop| route.hops.iter().all(|old| old.node.id.uuid != hop.node.id.uuid);
            let Some(new) = offer.hops.into_iter().find(is_new) else { return };
            route.token = offer.token;
            // Either end of a failed copy may be at fault, so the next try changes both.
            match self.copy(route, &route.hops[*attempts % route.hops.len()], &new).await {
                Ok(()) => route.hops.push(new),
                Err(error) => {
                    log::debug!("cannot copy {} to DataNode {}: {error}", route.block, new.node.id.link_name());
                    excluded.push(new.node);
                    *attempts -= 1;
                }
            }
        }
    }

    async fn copy(&self, route: &Route, from: &Hop, to: &Hop) -> io::Result<()> {
        let op = Op::Transfer(TransferBlock {
            header: OpHeader::new(route.block.clone(), route.token.clone(), self.client.name()),
            targets: vec![to.node.clone()],
            target_storage_types: vec![to.storage_type],
            target_storage_ids: vec![to.storage_id.clone()],
        });
        let (env, limit) = (self.client.env(), COPY_TIMEOUT + Duration::from_secs(route.block.length() >> 20));
        let copying = async { Connection::open(env, &from.node.id.transfer_address()?).await?.request(&op).await };
        let reply = env.timeout(limit, copying).await??;
        reply.is_success().then_some(()).ok_or_else(|| refusal(&reply))
    }
}
