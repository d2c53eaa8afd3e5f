//! The file system's figures, as a NameNode tells them.

use std::time::Instant;

use howdah_protocol::group::{GetMembers, MemberList};
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::hdfs::{DatanodeInfo, ReplicatedBlockStats};
use howdah_protocol::ipc::NO_SUCH_PROTOCOL;
use howdah_protocol::status::node_status::Liveness;
use howdah_protocol::status::{
    BlockCounts, CountBlocks, GetRoom, GetStatus, NameNodeStatus, NodeStatus, STATUS_PROTOCOL,
};
use howdah_runtime::security::Caller;
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, ipc};
use tokio::sync::Mutex;

use super::{Config, TIMEOUT};
use crate::callers::acting_for;

/// A count of several slices is kept for this many times as long as it took, which bounds the NameNode's share of it.
const KEEP_FACTOR: u32 = 20;

pub struct NameNodeLink {
    env: Env,
    address: String,
    pub client: ipc::Client,
    pub as_server: ipc::Client,
    /// With the end of its use. The lock makes those who ask at once share one count.
    census: Mutex<Option<(ReplicatedBlockStats, Instant)>>,
}

pub struct FileSystemStatus {
    pub namenode: NameNodeStatus,
    pub blocks: ReplicatedBlockStats,
}

impl NameNodeLink {
    pub fn new(env: &Env, config: &Config) -> Self {
        let [client, as_server] = [&config.user, &config.superuser]
            .map(|user| ipc::Client::new(env, &config.namenode, STATUS_PROTOCOL, user).with_timeout(TIMEOUT));
        Self { env: env.clone(), address: config.namenode.clone(), client, as_server, census: Mutex::default() }
    }

    /// For questions about files. Without authentication there is no caller.
    pub fn client_for(&self, caller: Option<&Caller>) -> ipc::Client {
        let Some(Caller { user, proof, .. }) = caller else { return self.client.clone() };
        ipc::Client::new(&acting_for(&self.env, proof), &self.address, STATUS_PROTOCOL, user).with_timeout(TIMEOUT)
    }

    pub async fn status(&self) -> Result<FileSystemStatus, CallError> {
        Ok(FileSystemStatus { namenode: self.client.call(GetStatus {}).await?, blocks: self.count_blocks().await? })
    }

    /// None if the NameNode does not tell.
    pub async fn nodes(&self) -> Vec<NodeStatus> {
        self.client.call(GetStatus {}).await.map(|status| status.nodes).unwrap_or_default()
    }

    /// Why writes are refused for want of space.
    pub async fn shortage(&self) -> Option<String> {
        self.client.call(GetRoom {}).await.ok()?.shortage
    }

    /// Empty if the NameNode is alone, or does not answer.
    pub async fn members(&self) -> MemberList {
        self.client.call(GetMembers {}).await.ok().filter(|list| list.members.len() > 1).unwrap_or_default()
    }

    /// Apache's NameNode works well with Howdah's other roles, but cannot tell them its status.
    pub fn is_foreign(error: &CallError) -> bool {
        matches!(error, CallError::Remote(error) if error.is(NO_SUCH_PROTOCOL))
    }

    pub fn explain(&self, error: &CallError) -> String {
        let address = &self.address;
        match error {
            _ if Self::is_foreign(error) => format!("The NameNode at {address} is not Howdah's: see its own pages."),
            CallError::Remote(error) => error.message.clone(),
            CallError::Io(error) => format!("The NameNode at {address} does not answer: {error}"),
        }
    }

    async fn count_blocks(&self) -> Result<ReplicatedBlockStats, CallError> {
        let mut census = self.census.lock().await;
        let began = self.env.now();
        if let Some((counts, _)) = census.filter(|(_, end)| began < *end) {
            return Ok(counts);
        }
        let BlockCounts { counts: mut total, mut next } = self.client.call(CountBlocks { from: 0 }).await?;
        let is_long = next.is_some();
        while let Some(from) = next {
            let slice = self.client.call(CountBlocks { from }).await?;
            total.under_replicated += slice.counts.under_replicated;
            total.corrupt += slice.counts.corrupt;
            total.missing += slice.counts.missing;
            total.missing_single_replica += slice.counts.missing_single_replica;
            total.endangered = Some(total.endangered() + slice.counts.endangered());
            total.short_pipelines = Some(total.short_pipelines() + slice.counts.short_pipelines());
            next = slice.next.filter(|next| *next > from);
        }
        let ended = self.env.now();
        *census = is_long.then(|| (total, ended + (ended - began) * KEEP_FACTOR));
        Ok(total)
    }
}

impl FileSystemStatus {
    /// Stale ones too, as in Apache's figures.
    pub fn live(&self) -> impl Iterator<Item = &NodeStatus> {
        self.namenode.nodes.iter().filter(|node| node.liveness() != Liveness::Dead)
    }

    pub fn nodes(&self, liveness: Liveness) -> impl Iterator<Item = &NodeStatus> {
        self.namenode.nodes.iter().filter(move |node| node.liveness() == liveness)
    }

    /// A sum over the live nodes that are in service.
    pub fn total(&self, figure: impl Fn(&DatanodeInfo) -> u64) -> u64 {
        let serving = self.live().filter(|node| node.info.standing() == Standing::InService);
        serving.fold(0, |sum, node| sum.saturating_add(figure(&node.info)))
    }

    pub fn failed_volumes(&self) -> u64 {
        self.live().map(|node| u64::from(node.failed_volumes)).sum()
    }

    pub fn pending_deletions(&self) -> u64 {
        self.live().map(|node| node.pending_deletions).sum()
    }
}
