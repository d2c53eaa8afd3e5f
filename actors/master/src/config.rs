//! The Master's settings.

use std::time::Duration;

use howdah_runtime::{SettingError, Settings};

#[derive(Clone, Debug)]
pub struct Config {
    /// Stays the same across restarts. Whoever runs under it must know that its former self is gone, for instance by
    /// holding the lock of the directory that stores it: a Master replaces one of the same id without waiting.
    pub id: String,
    /// The NameNode's `host:port`.
    pub namenode: String,
    pub dfs: howdah_dfs_client::Config,
    /// The absolute path under which all tables are kept.
    pub root: String,
    /// The ids of the RegionServers in this process. One that was in this list and is not any more is dead.
    pub local_servers: Vec<String>,
    /// What clients are told, where it differs from the listener's address.
    pub advertised_host: Option<String>,
    pub advertised_port: Option<u16>,
    pub heartbeat_interval: Duration,
    /// How long a RegionServer may serve after a heartbeat, and so how long a silent one keeps its regions.
    pub server_lease: Duration,
    pub max_clock_skew: Duration,
}

impl Config {
    pub fn from_settings(settings: &Settings, id: &str, namenode: &str, root: &str) -> Result<Self, SettingError> {
        const HEARTBEAT: &str = "hbase.regionserver.msginterval";
        const LEASE: &str = "howdah.master.server.lease";
        let duration = |key, seconds| settings.duration(key, Duration::from_secs(seconds), Duration::from_millis(1));
        let (heartbeat_interval, server_lease) = (duration(HEARTBEAT, 3)?, duration(LEASE, 15)?);
        settings.require(HEARTBEAT, heartbeat_interval >= Duration::from_millis(1), "at least 1ms")?;
        settings.require(LEASE, server_lease >= 2 * heartbeat_interval, &format!("at least twice {HEARTBEAT}"))?;
        Ok(Self {
            id: id.into(),
            namenode: namenode.into(),
            dfs: howdah_dfs_client::Config::from_settings(settings, howdah_runtime::process_user())?,
            root: root.into(),
            local_servers: Vec::new(),
            advertised_host: None,
            advertised_port: None,
            heartbeat_interval,
            server_lease,
            max_clock_skew: duration("hbase.master.maxclockskew", 30)?,
        })
    }
}
