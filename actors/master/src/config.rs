//! The Master's settings.

use std::time::Duration;

use howdah_runtime::security::server_user;
use howdah_runtime::{SettingError, Settings};

const NEVER: Duration = Duration::from_secs(u32::MAX as u64);

#[derive(Clone, Debug)]
pub struct Config {
    /// Stays the same across restarts. Whoever runs under it must know that its former self is gone, for instance by
    /// holding the lock of the directory that stores it: a Master replaces one of the same id without waiting.
    pub id: String,
    /// The NameNode's `host:port`, or several with commas between.
    pub namenode: String,
    pub dfs: howdah_dfs_client::Config,
    /// The absolute path under which all tables are kept.
    pub root: String,
    /// The ids of the RegionServers in this process. One that was in this list and is not any more is dead.
    pub local_servers: Vec<String>,
    /// The `host:port` of the other Masters. With any, this one is a spare until it is needed.
    pub peers: Vec<String>,
    /// Its place in the list of all Masters.
    pub rank: usize,
    /// What clients are told, where it differs from the listener's address.
    pub advertised_host: Option<String>,
    pub advertised_port: Option<u16>,
    /// How often a RegionServer reports the sizes of its regions, and the Master checks that it is still the Master.
    pub report_interval: Duration,
    /// How long a RegionServer may serve after it was last known not to be fenced.
    pub server_lease: Duration,
    /// A RegionServer that is silent for this long loses its regions.
    pub server_timeout: Duration,
    pub balancer_period: Duration,
    /// For tables that have none of their own: a region's largest size, and the size at which it flushes.
    pub split_bytes: u64,
    pub flush_bytes: u64,
    pub max_clock_skew: Duration,
    /// How often the archive is searched for files that nothing uses, and the snapshots for those that have expired.
    pub cleaner_period: Duration,
    /// For snapshots that are given none. 0 is for ever.
    pub snapshot_ttl_seconds: i64,
}

impl Config {
    pub fn from_settings(settings: &Settings, id: &str, namenode: &str, root: &str) -> Result<Self, SettingError> {
        const LEASE: &str = "howdah.master.server.lease";
        const TIMEOUT: &str = "howdah.master.server.timeout";
        let duration = |key, seconds| {
            let duration = settings.duration(key, Duration::from_secs(seconds), Duration::from_millis(1))?;
            let range = Duration::from_millis(10)..=Duration::from_secs(365 * 86_400);
            settings.require(key, range.contains(&duration), "between 10ms and a year").map(|()| duration)
        };
        let (server_lease, server_timeout) = (duration(LEASE, 2)?, duration(TIMEOUT, 10)?);
        settings.require(TIMEOUT, server_timeout >= server_lease, &format!("at least {LEASE}"))?;
        Ok(Self {
            id: id.into(),
            namenode: namenode.into(),
            dfs: howdah_dfs_client::Config::from_settings(&settings.for_tables(), server_user(settings)?)?,
            root: root.into(),
            local_servers: Vec::new(),
            peers: Vec::new(),
            rank: 0,
            advertised_host: None,
            advertised_port: None,
            report_interval: duration("hbase.regionserver.msginterval", 3)?,
            server_lease,
            server_timeout,
            balancer_period: settings
                .period("hbase.balancer.period", Duration::from_secs(300), Duration::from_millis(1))?
                .map_or(NEVER, |period| period.max(Duration::from_millis(10))),
            split_bytes: settings.size("hbase.hregion.max.filesize", 10 << 30)?,
            flush_bytes: settings.size("hbase.hregion.memstore.flush.size", 128 << 20)?,
            max_clock_skew: duration("hbase.master.maxclockskew", 30)?,
            cleaner_period: duration("hbase.master.cleaner.interval", 60)?,
            snapshot_ttl_seconds: settings
                .duration("hbase.master.snapshot.ttl", Duration::ZERO, Duration::from_secs(1))?
                .as_secs()
                .cast_signed(),
        })
    }
}
