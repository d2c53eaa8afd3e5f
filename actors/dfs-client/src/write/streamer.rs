//! The DataStreamer: the task that takes one file through its blocks to its close.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{AbandonBlock, AddBlock, Complete, DatanodeInfo, Fsync, PoolBlock, Verdict};
use howdah_runtime::{Backoff, Env};

use super::packet_queue::PacketQueue;
use super::pipeline::{Fault, Pipeline};
use super::replacement::{AdditionalNode, FAILED_JOINS, FIRST_SEARCH_PAUSE};
use super::route::Route;
use super::shared_queue::SharedQueue;
use crate::client::RETRY_TIMEOUT;
use crate::error::Result;
use crate::lease_renewer::Lease;
use crate::{DfsClient, Error, ErrorKind};

/// Recoveries with no ack between them, as in Java.
const FRUITLESS_RECOVERIES: usize = 5;
/// Hadoop's `dfs.client.datanode-restart.timeout`.
const RESTART_WAIT: Duration = Duration::from_secs(30);
const RESTART_POLLS: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
/// Hadoop's `dfs.client.write.exclude.nodes.cache.expiry.interval.millis`.
const EXCLUSION: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct WrittenFile {
    /// Where it was created. The NameNode goes by `id`, so it may be renamed meanwhile.
    pub path: String,
    pub id: Option<u64>,
    pub replication: usize,
    pub block_size: u64,
    pub claim: Option<i32>,
}

impl WrittenFile {
    pub fn fsync(&self, client: &DfsClient) -> Fsync {
        Fsync { path: self.path.clone(), client: client.name().to_owned(), last_block_length: None, file_id: self.id }
    }
}

pub(super) struct DataStreamer {
    pub client: DfsClient,
    pub file: WrittenFile,
    pub queue: Arc<SharedQueue>,
    /// Nodes that failed, and until when to do without them.
    excluded: Vec<(DatanodeInfo, Instant)>,
    /// Between two searches for a node that the pipeline lacks.
    pub search_pause: Duration,
    pub failed_joins: Backoff,
    _lease: Lease,
}

/// Why a pipeline has to be rebuilt before its block ends.
enum Interruption {
    Fault(Fault),
    AdditionalNode(Box<AdditionalNode>),
}

impl DataStreamer {
    /// `unfinished` is the last block of a file that is appended to, if it has room.
    pub fn start(client: DfsClient, file: WrittenFile, queue: Arc<SharedQueue>, unfinished: Option<Route>) {
        let (env, _lease) = (client.env().clone(), client.hold_lease());
        let streamer = Self {
            client,
            file,
            queue,
            excluded: Vec::new(),
            search_pause: FIRST_SEARCH_PAUSE,
            failed_joins: FAILED_JOINS,
            _lease,
        };
        env.spawn(streamer.run(unfinished));
    }

    async fn run(mut self, unfinished: Option<Route>) {
        let outcome = self.write_file(unfinished).await;
        self.end_with(outcome.clone());
        if let Err(failure) = outcome {
            log::debug!("{failure}");
            self.queue.work(|packets| packets.is_closing().then_some(())).await;
            while let outcome @ Err(_) = self.give_up_file().await {
                log::debug!("cannot have {:?} closed after its stream broke: {outcome:?}", self.file.path);
                if !is_transient(&outcome) {
                    break;
                }
                self.client.env().sleep(RESTART_WAIT).await;
            }
        }
    }

    fn end_with(&self, outcome: Result<()>) {
        self.queue.report(|state| {
            state.outcome.get_or_insert_with(|| outcome.map_err(|error| error.breaking(&self.file.path)));
        });
    }

    async fn write_file(&mut self, unfinished: Option<Route>) -> Result<()> {
        let mut last = None;
        if let Some(mut route) = unfinished {
            if route.hops.is_empty() {
                return Err(Error::new(ErrorKind::Broken, format!("no DataNode is known to have {}", route.block)));
            }
            if let Some(pipeline) = self.open_for_append(&mut route).await? {
                last = Some(self.write_block(route, pipeline).await?);
            }
        }
        while self.queue.work(|packets| packets.has_work().then(|| packets.is_data_due())).await {
            let (mut route, mut pipeline) = self.open_block(last).await?;
            // With nodes excluded, the NameNode may give a pipeline of one. They may be back by now, so they are asked
            // before any byte comes to rest on a single replica.
            if route.hops.len() < route.full_length.min(2)
                && !self.excluded.is_empty()
                && let Some(additional) = self.find_additional_node(&route, &mut Vec::new()).await
            {
                drop(pipeline);
                pipeline = self.add_node(&mut route, additional).await?.expect("an empty block is not ending");
            }
            last = Some(self.write_block(route, pipeline).await?);
        }
        self.complete(last).await
    }

    async fn write_block(&mut self, mut route: Route, mut pipeline: Pipeline) -> Result<PoolBlock> {
        let (mut acked, mut fruitless) = (0, 0);
        let length = loop {
            let streamed = tokio::select! {
                biased;
                streamed = pipeline.stream(self.client.env(), &self.queue) => streamed.map_err(Interruption::Fault),
                Err(refusal) = self.confirm_lease() => return Err(refusal),
                additional = self.await_additional_node(&route) => Err(Interruption::AdditionalNode(additional.into())),
            };
            let rebuilt = match streamed {
                Ok(length) => break length,
                Err(Interruption::AdditionalNode(additional)) => self.add_node(&mut route, *additional).await?,
                Err(Interruption::Fault(fault)) => {
                    let before = std::mem::replace(&mut acked, self.queue.look(PacketQueue::packets_acked));
                    // A pipeline that waited for packets failed through none of them.
                    let is_stuck = acked == before && self.queue.look(PacketQueue::awaits_acks);
                    fruitless = if is_stuck { fruitless + 1 } else { 0 };
                    if fruitless > FRUITLESS_RECOVERIES {
                        let cause = format!("{}: {}", route.block, route.describe(&fault));
                        return Err(Error::new(ErrorKind::Broken, cause));
                    }
                    self.recover(&mut route, fault, fruitless).await?
                }
            };
            match rebuilt {
                Some(rebuilt) => pipeline = rebuilt,
                None => break self.queue.report(|state| state.packets.settle_block()),
            }
            self.queue.request(PacketQueue::rewind);
        };
        Ok(PoolBlock { length: Some(length), ..route.block })
    }

    /// Once for a block, and only if it is flushed. Java makes the same call. The length tells the NameNode never to
    /// take the block for empty, so it is one that the DataNodes have acknowledged.
    async fn confirm_lease(&self) -> Result<()> {
        let last_block_length = Some(self.queue.lease_needed().await.cast_signed());
        let start = self.queue.look(PacketQueue::block_start);
        let request = Fsync { last_block_length, ..self.file.fsync(&self.client) };
        self.client.call_until(request, RETRY_TIMEOUT, |outcome| !is_transient(outcome)).await?;
        self.queue.report(|state| state.packets.lease_block(start));
        Ok(())
    }

    async fn open_block(&mut self, previous: Option<PoolBlock>) -> Result<(Route, Pipeline)> {
        let (mut causes, mut restart_wait) = (BTreeSet::new(), RestartWait::new(self.client.env()));
        loop {
            let goes_on = match self.add_block(previous.clone()).await {
                Ok(mut route) => {
                    self.queue.report(|state| state.packets.lease_ended_blocks());
                    let op = route.write_op(self.client.name(), &self.file, Stage::Create);
                    let fault = match Pipeline::open(&self.client, &route, op).await {
                        Ok(pipeline) => return Ok((route, pipeline)),
                        Err(fault) => fault,
                    };
                    causes.insert(route.describe(&fault));
                    let is_new = self.exclude(route.hops.swap_remove(fault.index).node);
                    let (path, client) = (self.file.path.clone(), self.client.name().to_owned());
                    self.client.call(AbandonBlock { block: route.block, path, client, file_id: self.file.id }).await?;
                    is_new || restart_wait.wait().await
                }
                Err(error) if error.is_out_of_space() || (self.excluded.is_empty() && causes.is_empty()) => {
                    return Err(error);
                }
                // The nodes that failed may be all there are, and may be back by now.
                Err(error) => {
                    let goes_on = !std::mem::take(&mut self.excluded).is_empty() && restart_wait.wait().await;
                    causes.extend((!goes_on).then(|| error.to_string()));
                    goes_on
                }
            };
            if !goes_on {
                let causes = Vec::from_iter(causes).join("; ");
                return Err(Error::new(ErrorKind::Broken, format!("no pipeline could be set up: {causes}")));
            }
        }
    }

    /// Says whether it was not excluded already.
    pub fn exclude(&mut self, node: DatanodeInfo) -> bool {
        let (now, is_new) = (self.client.env().now(), self.excluded().iter().all(|old| old.id != node.id));
        self.excluded.retain(|(old, until)| *until > now && old.id != node.id);
        self.excluded.push((node, now + EXCLUSION));
        is_new
    }

    pub fn readmit(&mut self, route: &Route) {
        self.excluded.retain(|(node, _)| route.hops.iter().all(|hop| hop.node.id.uuid != node.id.uuid));
    }

    pub fn excluded(&self) -> Vec<DatanodeInfo> {
        let now = self.client.env().now();
        self.excluded.iter().filter(|(_, until)| *until > now).map(|(node, _)| node.clone()).collect()
    }

    /// The NameNode knows a repeat of this call and of `complete`, so both also wait out its restart.
    async fn add_block(&self, previous: Option<PoolBlock>) -> Result<Route> {
        let request = AddBlock {
            path: self.file.path.clone(),
            client: self.client.name().to_owned(),
            previous,
            excluded: self.excluded(),
            file_id: self.file.id,
            claim: self.file.claim,
            ..AddBlock::default()
        };
        let located = self.client.call_until(request, RETRY_TIMEOUT, |outcome| !is_transient(outcome)).await?.block;
        if located.locations.is_empty() {
            return Err(Error::new(ErrorKind::Broken, format!("the NameNode gave no DataNode for {}", located.block)));
        }
        Ok(Route::of(located, self.file.replication))
    }

    async fn complete(&self, last: Option<PoolBlock>) -> Result<()> {
        let (path, client) = (self.file.path.clone(), self.client.name().to_owned());
        let settled = |outcome: &_| !is_transient(outcome) && !matches!(outcome, Ok(Verdict { result: false }));
        let request = Complete { path, client, last, file_id: self.file.id };
        let closed = self.client.call_until(request, RETRY_TIMEOUT, settled).await?.result;
        let cause = || format!("too few DataNodes reported its blocks to the NameNode within {RETRY_TIMEOUT:?}");
        closed.then_some(()).ok_or_else(|| Error::new(ErrorKind::Broken, cause()))
    }

    /// One lease covers all the client's files, so a broken one would stay locked for as long as any other is open.
    async fn give_up_file(&self) -> Result<()> {
        // Recovery goes by path and spares no writer. So first: is the file still ours, and still at that path?
        self.client.call_until(self.file.fsync(&self.client), RETRY_TIMEOUT, |outcome| !is_transient(outcome)).await?;
        let fs = self.client.file_system();
        if Some(fs.status(&self.file.path).await?.id) == self.file.id {
            fs.recover_lease(&self.file.path).await?;
        }
        Ok(())
    }
}

/// Killing the Env drops the task, and then nobody may be left waiting for it.
impl Drop for DataStreamer {
    fn drop(&mut self) {
        self.end_with(Err(Error::stopped()));
    }
}

/// The wait for a server that may be restarting.
pub(super) struct RestartWait {
    env: Env,
    first_wait: Option<Instant>,
    backoff: Backoff,
}

impl RestartWait {
    pub fn new(env: &Env) -> Self {
        Self { env: env.clone(), first_wait: None, backoff: RESTART_POLLS }
    }

    /// Pauses, each time for longer, or says that it is time to give up.
    pub async fn wait(&mut self) -> bool {
        self.wait_within(RESTART_WAIT).await
    }

    /// The limit counts from the first wait.
    pub async fn wait_within(&mut self, limit: Duration) -> bool {
        let now = self.env.now();
        let is_in_time = now < *self.first_wait.get_or_insert(now) + limit;
        if is_in_time {
            self.backoff.wait(&self.env).await;
        }
        is_in_time
    }
}

pub(super) fn is_transient<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable)
}
