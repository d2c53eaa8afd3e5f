//! A DataNode's settings.

use std::path::PathBuf;
use std::time::Duration;

use howdah_runtime::{Durability, SettingError, Settings};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Config {
    /// One for each disk. Those that are missing are created.
    pub directories: Vec<PathBuf>,
    /// Each as `host:port`.
    pub namenodes: Vec<String>,
    /// The name to register under, in place of the listener's address.
    pub host_name: Option<String>,
    /// The user that calls NameNodes and other DataNodes.
    pub user: String,
    pub durability: Durability,
    /// The space of each directory's disk that is not offered for blocks.
    pub reserved_bytes: u64,
    pub heartbeat_interval: Duration,
    /// The least time between incremental reports. Zero sends each at once.
    pub incremental_report_interval: Duration,
    pub full_report_interval: Duration,
    pub read_timeout: Duration,
    pub write_timeout: Duration,
    /// How long a connection that has finished a read is kept for another op.
    pub reuse_timeout: Duration,
}

impl Config {
    pub fn from_settings(
        settings: &Settings,
        directories: Vec<PathBuf>,
        namenodes: Vec<String>,
    ) -> Result<Self, SettingError> {
        let positive = |key, default_seconds, unit| {
            let value = settings.duration(key, Duration::from_secs(default_seconds), unit)?;
            settings.require(key, !value.is_zero(), "above zero").map(|()| value)
        };
        // To Hadoop's sockets, a timeout of zero is none.
        let timeout = |key, default_seconds| {
            let value = settings.duration(key, Duration::from_secs(default_seconds), MILLISECOND)?;
            Ok(if value.is_zero() { SECOND * u32::MAX } else { value })
        };
        Ok(Self {
            directories,
            namenodes,
            host_name: settings.text("dfs.datanode.hostname").map(str::to_owned),
            user: howdah_runtime::process_user(),
            durability: settings.durability()?,
            reserved_bytes: settings.size("dfs.datanode.du.reserved", 0)?,
            heartbeat_interval: positive("dfs.heartbeat.interval", 3, SECOND)?,
            incremental_report_interval: settings.duration(
                "dfs.blockreport.incremental.intervalMsec",
                Duration::ZERO,
                MILLISECOND,
            )?,
            full_report_interval: positive("dfs.blockreport.intervalMsec", 6 * 3600, MILLISECOND)?,
            read_timeout: timeout("dfs.client.socket-timeout", 60)?,
            write_timeout: timeout("dfs.datanode.socket.write.timeout", 480)?,
            reuse_timeout: settings.duration("dfs.datanode.socket.reuse.keepalive", 4 * SECOND, MILLISECOND)?,
        })
    }
}
