//! Rebuilding a pipeline that has failed: without the node at fault, with another in its place if there is one, and
//! under a new generation, so that the replica left behind can never pass for a good one.
//!
//! No packet goes out until the NameNode has recorded the new pipeline, so a writer that has lost its lease adds
//! nothing.
//!
//! The new generation outdates every replica outside the pipeline, and a rolling restart takes the nodes away one by one.
//! So a pipeline of several nodes becomes one of a single node only once the others have had time to come back.

use std::time::Duration;

use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{DatanodeInfo, PoolBlock, UpdateBlockForPipeline, UpdatePipeline};

use super::packet_queue::{Extent, PacketQueue};
use super::pipeline::{Fault, Pipeline};
use super::replacement::{AdditionalNode, FIRST_SEARCH_PAUSE};
use super::route::Route;
use super::streamer::{DataStreamer, RestartWait, is_transient};
use crate::client::RETRY_TIMEOUT;
use crate::error::Result;
use crate::{Error, ErrorKind};

/// Copies to a new node that may fail in one recovery.
const COPY_ATTEMPTS: usize = 3;
/// For a copy of any size, and besides that a second for each MiB.
const COPY_TIMEOUT: Duration = Duration::from_secs(70);
/// The same for a pipeline that works, whose writer waits meanwhile.
const ADD_NODE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a writer that is down to one node waits for a second.
const SECOND_NODE_WAIT: Duration = Duration::from_secs(5);

enum RebuildError {
    Node(Fault),
    /// It may have recorded the pipeline or not, so the next try takes another generation.
    NameNode(Error),
}

impl DataStreamer {
    /// Gives the new pipeline, or none if the block could only be closed, with all its bytes. A node that is up and
    /// fails each packet would be taken back for ever, so after `fruitless` recoveries none is waited for.
    pub(super) async fn recover(
        &mut self,
        route: &mut Route,
        fault: Fault,
        fruitless: usize,
    ) -> Result<Option<Pipeline>> {
        log::warn!("rebuilding the pipeline of {} in {:?}: {}", route.block, self.file.path, route.describe(&fault));
        let former = route.clone();
        self.drop_node(route, &fault);
        let patience = if fruitless > 1 { Duration::ZERO } else { SECOND_NODE_WAIT };
        self.reopen(route, &former, Stage::StreamingRecovery, COPY_ATTEMPTS, patience).await
    }

    pub(super) async fn open_for_append(&mut self, route: &mut Route) -> Result<Option<Pipeline>> {
        self.reopen(route, &route.clone(), Stage::Append, COPY_ATTEMPTS, SECOND_NODE_WAIT).await
    }

    /// Rebuilds a pipeline that was working, with one more node if that takes its copy.
    pub(super) async fn add_node(&mut self, route: &mut Route, additional: AdditionalNode) -> Result<Option<Pipeline>> {
        let (former, name) = (route.clone(), additional.hop.node.id.link_name());
        route.block.length = Some(self.queue.look(PacketQueue::extent).acked);
        // The copy takes the link that the packets will.
        self.copy_to_node(route, former.hops.len() - 1, additional, copy_time(route, ADD_NODE_TIMEOUT)).await;
        let pipeline = self.reopen(route, &former, Stage::StreamingRecovery, 0, SECOND_NODE_WAIT).await?;
        self.search_pause = if route.hops.len() > former.hops.len() {
            log::info!("DataNode {name} has joined the pipeline of {} in {:?}", route.block, self.file.path);
            self.failed_joins.reset();
            FIRST_SEARCH_PAUSE
        } else {
            self.failed_joins.next_pause(self.client.env().random())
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
        mut second_node_wait: Duration,
    ) -> Result<Option<Pipeline>> {
        let extent = self.queue.look(PacketQueue::extent);
        route.block.length = Some(extent.acked);
        let (mut survivors, mut restart_wait) = (route.clone(), RestartWait::new(self.client.env()));
        loop {
            // The NameNode itself makes up the replicas of a block that has ended.
            if !extent.is_ending {
                self.replace_nodes(route, former, &mut copy_attempts).await;
            }
            if route.hops.len() == 1 && former.hops.len() > 1 && restart_wait.wait_within(second_node_wait).await {
                if self.take_back_nodes(route, former).await == former.hops.len() {
                    // None is restarting any more, so one that fails again is at fault.
                    second_node_wait = Duration::ZERO;
                }
                copy_attempts = copy_attempts.max(1);
                continue;
            }
            let outcome = self.rebuild(route, stage, extent).await?;
            if stage == Stage::Append {
                stage = Stage::AppendRecovery;
            }
            let (cause, has_no_node_left) = match outcome {
                Ok(pipeline) => {
                    self.readmit(route);
                    return Ok(Some(pipeline));
                }
                Err(RebuildError::NameNode(error)) if error.is_out_of_space() => return Err(error),
                Err(RebuildError::NameNode(error)) => (error.to_string(), false),
                Err(RebuildError::Node(fault)) => {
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
            if !restart_wait.wait().await {
                return Err(Error::new(ErrorKind::Broken, format!("{}: {cause}", route.block)));
            }
            if has_no_node_left && let hops @ [_, ..] = &self.probe_nodes(former).await[..] {
                (route.hops, survivors.hops) = (hops.to_vec(), hops.to_vec());
            }
        }
    }

    /// Puts the nodes of `former` that answer in the pipeline, before any that has joined it since. Gives their number.
    async fn take_back_nodes(&self, route: &mut Route, former: &Route) -> usize {
        let back = self.probe_nodes(former).await;
        let count = back.len();
        if count > 0 {
            route.hops.retain(|hop| former.hops.iter().all(|old| old.node.id.uuid != hop.node.id.uuid));
            route.hops.splice(..0, back);
            route.hops.truncate(route.full_length.max(2));
        }
        count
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
                Err(RebuildError::Node(fault)) => drop(candidates.hops.remove(fault.index)),
                Err(RebuildError::NameNode(_)) => break,
            }
        }
        Ok(false)
    }

    async fn rebuild(&self, route: &mut Route, stage: Stage, extent: Extent) -> Result<Result<Pipeline, RebuildError>> {
        let (block, client) = (route.block.clone(), self.client.name().to_owned());
        let renewal = UpdateBlockForPipeline { block: block.clone(), client: client.clone() };
        let renewed = self.client.call_until(renewal, RETRY_TIMEOUT, |outcome| !is_transient(outcome)).await?.block;
        route.token = renewed.token;

        let mut op = route.write_op(&client, &self.file, stage);
        (op.min_bytes_received, op.max_bytes_received) = (block.length(), extent.sent);
        op.new_generation = renewed.block.generation;
        let pipeline = match Pipeline::open(&self.client, route, op).await {
            Ok(pipeline) => pipeline,
            Err(fault) => return Ok(Err(RebuildError::Node(fault))),
        };
        let new_block = PoolBlock { generation: renewed.block.generation, ..block.clone() };
        let update = UpdatePipeline {
            client,
            old_block: block,
            new_block: new_block.clone(),
            nodes: route.hops.iter().map(|hop| hop.node.id.clone()).collect(),
            storage_ids: route.hops.iter().map(|hop| hop.storage_id.clone()).collect(),
        };
        Ok(self.client.call(update).await.map_err(RebuildError::NameNode).map(|_| {
            route.block = new_block;
            pipeline
        }))
    }

    /// Fewer nodes are better than none, so a failure here only ends the search.
    async fn replace_nodes(&self, route: &mut Route, former: &Route, attempts: &mut usize) {
        let mut tried: Vec<DatanodeInfo> = former.hops.iter().map(|hop| hop.node.clone()).collect();
        while route.hops.len() < route.full_length && *attempts > 0 {
            let Some(additional) = self.find_additional_node(route, &mut tried).await else { return };
            // Either end of a failed copy may be at fault, so the next try changes both.
            let source = *attempts % route.hops.len();
            if !self.copy_to_node(route, source, additional, copy_time(route, COPY_TIMEOUT)).await {
                *attempts -= 1;
            }
        }
    }
}

fn copy_time(route: &Route, least: Duration) -> Duration {
    least + Duration::from_secs(route.block.length() >> 20)
}
