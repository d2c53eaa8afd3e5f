//! The DataStreamer: the task that takes one file through its blocks to its close.

use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::{AbandonBlock, AddBlock, Complete, DatanodeInfo, Fsync, LocatedBlock, PoolBlock, Verdict};

use super::handoff::Handoff;
use super::pipeline::{Pipeline, SetupFailure};
use crate::client::PATIENCE;
use crate::error::Result;
use crate::lease_renewer::Lease;
use crate::{DfsClient, Error, ErrorKind};

/// Pipelines to try for one block, as in Java.
const SETUP_ATTEMPTS: usize = 4;
/// Hadoop's `dfs.client.write.exclude.nodes.cache.expiry.interval.millis`.
const EXCLUSION: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct WrittenFile {
    /// Where it was created. The NameNode goes by `id`, so it may be renamed meanwhile.
    pub path: String,
    pub id: Option<u64>,
    pub block_size: u64,
}

impl WrittenFile {
    pub fn fsync(&self, client: &DfsClient) -> Fsync {
        Fsync { path: self.path.clone(), client: client.name().to_owned(), last_block_length: None, file_id: self.id }
    }
}

pub(super) struct DataStreamer {
    client: DfsClient,
    file: WrittenFile,
    handoff: Arc<Handoff>,
    /// Nodes that failed a set-up, and until when to do without them.
    excluded: Vec<(DatanodeInfo, Instant)>,
    _lease: Lease,
}

impl DataStreamer {
    pub fn start(client: DfsClient, file: WrittenFile, handoff: Arc<Handoff>) {
        let env = client.env().clone();
        env.spawn(Self { _lease: client.hold_lease(), client, file, handoff, excluded: Vec::new() }.run());
    }

    async fn run(mut self) {
        let outcome = self.write_file().await;
        self.end_with(outcome.clone());
        if let Err(failure) = outcome {
            log::debug!("{failure}");
            self.handoff.work(|outbox| outbox.is_closing().then_some(())).await;
            if let Err(error) = self.give_up_file().await {
                log::debug!("cannot have {:?} closed after its stream broke: {error}", self.file.path);
            }
        }
    }

    fn end_with(&self, outcome: Result<()>) {
        self.handoff.report(|state| {
            state.outcome.get_or_insert_with(|| outcome.map_err(|error| error.breaking(&self.file.path)));
        });
    }

    async fn write_file(&mut self) -> Result<()> {
        let mut last = None;
        while self.handoff.work(|outbox| outbox.has_work().then(|| outbox.is_data_due())).await {
            let (block, pipeline) = self.open_block(last).await?;
            let length = pipeline.stream(self.client.env(), &self.handoff).await;
            let length = length.map_err(|cause| Error::new(ErrorKind::Broken, format!("{block}: {cause}")))?;
            last = Some(PoolBlock { length: Some(length), ..block });
        }
        self.complete(last).await
    }

    async fn open_block(&mut self, previous: Option<PoolBlock>) -> Result<(PoolBlock, Pipeline)> {
        let mut causes = Vec::new();
        for _ in 0..SETUP_ATTEMPTS {
            let located = match self.add_block(previous.clone()).await {
                Ok(located) => located,
                Err(error) if causes.is_empty() => return Err(error),
                Err(error) => {
                    causes.push(error.to_string());
                    break;
                }
            };
            match Pipeline::open(&self.client, &located, self.file.block_size).await {
                Ok(pipeline) => return Ok((located.block, pipeline)),
                Err(SetupFailure { node, cause }) => {
                    causes.push(format!("DataNode {}: {cause}", node.id.link_name()));
                    self.excluded.push((*node, self.client.env().now() + EXCLUSION));
                    let (path, client) = (self.file.path.clone(), self.client.name().to_owned());
                    self.client
                        .call(AbandonBlock { block: located.block, path, client, file_id: self.file.id })
                        .await?;
                }
            }
        }
        Err(Error::new(ErrorKind::Broken, format!("no pipeline could be set up: {}", causes.join("; "))))
    }

    /// The NameNode knows a repeat of this call and of `complete`, so both also wait out its restart.
    async fn add_block(&mut self, previous: Option<PoolBlock>) -> Result<LocatedBlock> {
        let now = self.client.env().now();
        self.excluded.retain(|(_, until)| *until > now);
        let request = AddBlock {
            path: self.file.path.clone(),
            client: self.client.name().to_owned(),
            previous,
            excluded: self.excluded.iter().map(|(node, _)| node.clone()).collect(),
            file_id: self.file.id,
            ..AddBlock::default()
        };
        let located = self.client.call_until(request, PATIENCE, |outcome| !is_passing(outcome)).await?.block;
        if located.locations.is_empty() {
            return Err(Error::new(ErrorKind::Broken, format!("the NameNode gave no DataNode for {}", located.block)));
        }
        Ok(located)
    }

    async fn complete(&self, last: Option<PoolBlock>) -> Result<()> {
        let (path, client) = (self.file.path.clone(), self.client.name().to_owned());
        let settled = |outcome: &_| !is_passing(outcome) && !matches!(outcome, Ok(Verdict { result: false }));
        let request = Complete { path, client, last, file_id: self.file.id };
        let closed = self.client.call_until(request, PATIENCE, settled).await?.result;
        let cause = || format!("too few DataNodes reported its blocks to the NameNode within {PATIENCE:?}");
        closed.then_some(()).ok_or_else(|| Error::new(ErrorKind::Broken, cause()))
    }

    /// One lease covers all the client's files, so a broken one would stay locked for as long as any other is open.
    async fn give_up_file(&self) -> Result<()> {
        // Recovery goes by path and spares no writer. So first: is the file still ours, and still at that path?
        self.client.call(self.file.fsync(&self.client)).await?;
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

fn is_passing<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable)
}
