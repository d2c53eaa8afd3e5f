//! Rebuilding a pipeline that has failed: without the node at fault, with another in its place if there is one, and
//! under a new generation, so that the replica left behind can never pass for a good one.
//!
//! No packet goes out until the NameNode has recorded the new pipeline, so a writer that has lost its lease adds
//! nothing.

use std::time::Duration;

use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{DatanodeInfo, PoolBlock, UpdateBlockForPipeline, UpdatePipeline};

use super::outbox::{Extent, Outbox};
use super::pipeline::{Fault, Pipeline};
use super::replacement::{FIRST_SEARCH_PAUSE, LONGEST_SEARCH_PAUSE, Newcomer};
use super::route::Route;
use super::streamer::{DataStreamer, Vigil, is_passing};
use crate::client::PATIENCE;
use crate::error::Result;
use crate::{Error, ErrorKind};

/// Copies to a new node that may fail in one recovery.
const COPY_ATTEMPTS: usize = 3;
/// For a copy of any size, and besides that a second for each MiB.
const COPY_TIMEOUT: Duration = Duration::from_secs(70);
/// The same for a pipeline that works, whose writer waits meanwhile.
const WIDENING_TIMEOUT: Duration = Duration::from_secs(10);

enum Setback {
    Node(Fault),
    /// It may have recorded the pipeline or not, so the next try takes another generation.
    NameNode(Error),
}

impl DataStreamer {
    /// Gives the new pipeline, or none if the block could only be closed, with all its bytes.
    pub(super) async fn recover(&mut self, route: &mut Route, fault: Fault) -> Result<Option<Pipeline>> {
        log::warn!("rebuilding the pipeline of {} in {:?}: {}", route.block, self.file.path, route.describe(&fault));
        let former = route.clone();
        self.drop_node(route, &fault);
        self.reopen(route, &former, Stage::StreamingRecovery, COPY_ATTEMPTS).await
    }

    pub(super) async fn open_for_append(&mut self, route: &mut Route) -> Result<Option<Pipeline>> {
        self.reopen(route, &route.clone(), Stage::Append, COPY_ATTEMPTS).await
    }

    /// Rebuilds a pipeline that was working, with one more node if that takes its copy.
    pub(super) async fn widen(&mut self, route: &mut Route, newcomer: Newcomer) -> Result<Option<Pipeline>> {
        let (former, name) = (route.clone(), newcomer.hop.node.id.link_name());
        route.block.length = Some(self.handoff.look(Outbox::extent).acked);
        // The copy takes the link that the packets will.
        self.admit(route, former.hops.len() - 1, newcomer, copy_time(route, WIDENING_TIMEOUT)).await;
        let pipeline = self.reopen(route, &former, Stage::StreamingRecovery, 0).await?;
        self.search_pause = if route.hops.len() > former.hops.len() {
            log::info!("DataNode {name} has joined the pipeline of {} in {:?}", route.block, self.file.path);
            FIRST_SEARCH_PAUSE
        } else {
            LONGEST_SEARCH_PAUSE.min(2 * self.search_pause)
        };
        Ok(pipeline)
    }

    /// Each node of the `former` pipeline has all that was acknowledged, so any of them that comes back will do.
    async fn reopen(
        &mut self,
        route: &mut Route,
        former: &Route,
        mut stage: Stage,
        mut copy_attempts: usize,
    ) -> Result<Option<Pipeline>> {
        let extent = self.handoff.look(Outbox::extent);
        route.block.length = Some(extent.acked);
        let (mut survivors, mut vigil) = (route.clone(), Vigil::new(self.client.env()));
        loop {
            // The NameNode itself makes up the replicas of a block that has ended.
            if !extent.is_ending {
                self.replace_nodes(route, former, &mut copy_attempts).await;
            }
            let outcome = self.rebuild(route, stage, extent).await?;
            if stage == Stage::Append {
                stage = Stage::AppendRecovery;
            }
            let (cause, is_stranded) = match outcome {
                Ok(pipeline) => {
                    self.readmit(route);
                    return Ok(Some(pipeline));
                }
                Err(Setback::NameNode(error)) if error.is_out_of_space() => return Err(error),
                Err(Setback::NameNode(error)) => (error.to_string(), false),
                Err(Setback::Node(fault)) => {
                    let cause = route.describe(&fault);
                    if self.drop_node(route, &fault) {
                        continue;
                    }
                    if extent.is_ending && self.close_on_any(route, survivors.clone(), extent).await? {
                        return Ok(None);
                    }
                    (cause, true)
                }
            };
            if !vigil.wait().await {
                return Err(Error::new(ErrorKind::Broken, format!("{}: {cause}", route.block)));
            }
            if is_stranded && let hops @ [_, ..] = &self.roll_call(former).await[..] {
                (route.hops, survivors.hops) = (hops.to_vec(), hops.to_vec());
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
    async fn replace_nodes(&self, route: &mut Route, former: &Route, attempts: &mut usize) {
        let mut tried: Vec<DatanodeInfo> = former.hops.iter().map(|hop| hop.node.clone()).collect();
        while route.hops.len() < route.full_length && *attempts > 0 {
            let Some(newcomer) = self.find_newcomer(route, &mut tried).await else { return };
            // Either end of a failed copy may be at fault, so the next try changes both.
            let source = *attempts % route.hops.len();
            if !self.admit(route, source, newcomer, copy_time(route, COPY_TIMEOUT)).await {
                *attempts -= 1;
            }
        }
    }
}

fn copy_time(route: &Route, least: Duration) -> Duration {
    least + Duration::from_secs(route.block.length() >> 20)
}
