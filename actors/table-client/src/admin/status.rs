//! The cluster as its Master sees it.

use std::collections::BTreeMap;
use std::time::Duration;

use howdah_protocol::hbase::GetClusterStatusRequest;
use howdah_protocol::hbase::cluster_status::LiveServer;

use crate::connection::address_of;
use crate::{Admin, Result};

/// Servers are named by `host:port`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// The version of HBase that the Master claims.
    pub version: String,
    pub master: String,
    /// The spares that are up.
    pub backup_masters: Vec<String>,
    /// In the order of their addresses.
    pub live_servers: Vec<ServerStatus>,
    pub dead_servers: Vec<String>,
    /// How many regions are opening, closing, splitting or merging.
    pub regions_in_transition: usize,
    /// By the ids of the peers.
    pub backlogs: BTreeMap<String, Backlog>,
}

/// The writes that a replication peer has yet to get.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// The age of the oldest.
    pub lag: Duration,
    pub log_files: u64,
    /// Why some server cannot ship them.
    pub failure: Option<String>,
}

/// What a RegionServer last reported.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStatus {
    pub address: String,
    /// When it started, in milliseconds since 1970.
    pub start_code: u64,
    pub regions: usize,
    /// Of its regions, since each was opened.
    pub reads: u64,
    pub writes: u64,
}

impl Admin {
    pub async fn status(&self) -> Result<ClusterStatus> {
        let status = self.ask_master(&GetClusterStatusRequest::default()).await?.status;
        let describe = |LiveServer { name, load }: &LiveServer| ServerStatus {
            address: address_of(name),
            start_code: name.start_code,
            regions: load.regions.len(),
            reads: load.regions.iter().fold(0, |sum, region| region.reads().saturating_add(sum)),
            writes: load.regions.iter().fold(0, |sum, region| region.writes().saturating_add(sum)),
        };
        let mut live_servers: Vec<_> = status.live_servers.iter().map(describe).collect();
        live_servers.sort_by(|left, right| left.address.cmp(&right.address));
        let mut backlogs = BTreeMap::<_, Backlog>::new();
        for queue in status.live_servers.iter().flat_map(|server| &server.load.queues) {
            let backlog = backlogs.entry(queue.peer.clone()).or_default();
            backlog.lag = backlog.lag.max(Duration::from_millis(queue.lag_millis));
            backlog.log_files += u64::from(queue.log_files);
            backlog.failure = backlog.failure.take().or(queue.failure.clone());
        }
        Ok(ClusterStatus {
            backlogs,
            version: status.version.unwrap_or_default().text,
            master: status.master.as_ref().map(address_of).unwrap_or_default(),
            backup_masters: status.backup_masters.iter().map(address_of).collect(),
            live_servers,
            dead_servers: status.dead_servers.iter().map(address_of).collect(),
            regions_in_transition: status.transitions.len(),
        })
    }
}
