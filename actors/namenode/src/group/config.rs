//! Who a NameNode's peers are, and how soon it gives up on a leader.

use std::sync::Arc;
use std::time::Duration;

use howdah_runtime::{SettingError, Settings};
use openraft::SnapshotPolicy;

const MILLISECOND: Duration = Duration::from_millis(1);
/// Some 150,000 changes. A follower that is further behind fetches the leader's files.
const LOG_BYTES: u64 = 32 << 20;
/// Raft purges only what is in a snapshot, and ours cost nothing.
const TRANSACTIONS_A_SNAPSHOT: u64 = 256;

#[derive(Clone, Debug)]
pub struct Config {
    /// As `host:port`, this NameNode among them. None if it is alone.
    pub(super) peers: Vec<String>,
    pub(super) own_address: String,
    election_timeout: Duration,
    log_bytes: usize,
}

impl Config {
    pub fn from_settings(settings: &Settings) -> Result<Self, SettingError> {
        const TIMEOUT: &str = "howdah.namenode.election.timeout";
        let election_timeout = settings.duration(TIMEOUT, 500 * MILLISECOND, MILLISECOND)?;
        settings.require(TIMEOUT, (10..=60_000).contains(&election_timeout.as_millis()), "from 10ms to 60s")?;
        let log_bytes = settings.size("howdah.namenode.log.memory", LOG_BYTES)? as usize;
        Ok(Self { peers: Vec::new(), own_address: String::new(), election_timeout, log_bytes })
    }

    pub fn has_peers(&self) -> bool {
        !self.peers.is_empty()
    }

    /// Of the committed transactions that are kept in memory for followers.
    pub fn log_bytes(&self) -> usize {
        if self.has_peers() { self.log_bytes } else { 0 }
    }

    pub(super) fn others(&self) -> impl Iterator<Item = &str> + Clone {
        self.peers.iter().filter(|peer| **peer != self.own_address).map(String::as_str)
    }

    pub(super) fn heartbeat_interval(&self) -> Duration {
        self.election_timeout * 2 / 5
    }

    /// A follower stands for election after the leader's lease of 1.5 timeouts, and 1 to 1.5 more. By then a leader that
    /// nobody hears from has most likely been replaced.
    pub(super) fn silence_limit(&self) -> Duration {
        self.election_timeout * 3
    }

    /// How long a call waits for a leader: time for three elections.
    pub(super) fn hold_limit(&self) -> Duration {
        self.election_timeout * 10
    }

    pub(super) fn for_raft(&self) -> Arc<openraft::Config> {
        let millis = |duration: Duration| duration.as_millis() as u64;
        let config = openraft::Config {
            election_timeout_min: millis(self.election_timeout),
            election_timeout_max: millis(self.election_timeout * 3 / 2),
            heartbeat_interval: millis(self.heartbeat_interval()),
            enable_tick: self.has_peers(),
            // A member that was cut off must not depose a sound leader when it is back.
            enable_pre_vote: Some(true),
            // A leader that can be heard, and hears nobody, must let the others elect one.
            quorum_loss_probe_interval: self.has_peers().then(|| millis(self.silence_limit()) + 2),
            // A directory that an operator has put back from a backup must not stop the leader.
            allow_log_reversion: Some(true),
            backoff: Some(format!("20ms ...{}ms", millis(self.heartbeat_interval()).max(20))),
            max_payload_entries: 4096,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(TRANSACTIONS_A_SNAPSHOT),
            // Purging goes by bytes, so `Group` asks for it.
            max_in_snapshot_log_to_keep: u64::MAX,
            ..openraft::Config::default()
        };
        Arc::new(config.validate().expect("the timeout has been checked"))
    }
}

impl crate::Config {
    /// Makes the NameNode at `own_address` one of a group. The first of the `peers` founds it.
    pub fn among(mut self, peers: Vec<String>, own_address: String) -> Self {
        (self.group.peers, self.group.own_address) = (peers, own_address);
        self
    }
}
