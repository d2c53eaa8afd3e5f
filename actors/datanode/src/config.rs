//! A DataNode's settings.

use std::path::PathBuf;
use std::time::Duration;

use howdah_runtime::{Durability, SettingError, Settings};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Config {
    /// One for each disk. Those that are missing are created.
    pub directories: Vec<PathBuf>,
    /// Each as `host:port`.
    pub namenodes: Vec<String>,
    /// The name to register under, in place of the listener's address.
    pub host_name: Option<String>,
    /// What clients are told in place of the listeners' IP, and of their ports.
    pub advertised_host: Option<String>,
    pub advertised_transfer_port: Option<u16>,
    pub advertised_ipc_port: Option<u16>,
    /// The user that calls NameNodes and other DataNodes.
    pub user: String,
    pub durability: Durability,
    /// The space of each directory's disk that is not offered for blocks.
    pub reserved_bytes: u64,
    pub heartbeat_interval: Duration,
    /// The least time between incremental reports. Zero sends each at once.
    pub incremental_report_interval: Duration,
    pub full_report_interval: Duration,
    /// How long a client may send nothing.
    pub read_timeout: Duration,
    /// How long the last node of a pipeline may take over a packet.
    pub mirror_timeout: Duration,
    /// It has several NameNodes, and so is to carry on within seconds when a machine goes silent.
    pub serves_group: bool,
    pub write_timeout: Duration,
    /// How long a connection that has finished a read is kept for another op.
    pub reuse_timeout: Duration,
    /// How many directories may fail before the DataNode stops. It always needs one.
    pub failed_volumes_tolerated: usize,
    /// A directory that takes this long over a check has failed.
    pub disk_check_timeout: Duration,
    /// Without it, replicas are not scrubbed.
    pub scrubbing: Option<Scrubbing>,
    /// Its members, and `user`, may make an operator's calls. Without it, anyone may.
    pub operator_group: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Scrubbing {
    /// From the start of one pass over a directory to the start of the next.
    pub period: Duration,
    /// For each directory.
    pub bytes_per_second: u64,
}

impl Scrubbing {
    fn from_settings(settings: &Settings) -> Result<Option<Self>, SettingError> {
        const PERIOD_KEY: &str = "dfs.datanode.scan.period.hours";
        let bytes_per_second = settings.limit("dfs.block.scanner.volume.bytes.per.second", 1 << 20)?.unwrap_or(0);
        if settings.text(PERIOD_KEY).is_some_and(|period| period.starts_with('-')) || bytes_per_second == 0 {
            return Ok(None);
        }
        let period = settings.duration(PERIOD_KEY, Duration::ZERO, HOUR)?;
        Ok(Some(Self { period: if period.is_zero() { 504 * HOUR } else { period }, bytes_per_second }))
    }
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
            let value = settings.period(key, Duration::from_secs(default_seconds), MILLISECOND)?;
            Ok(value.unwrap_or(SECOND * u32::MAX))
        };
        const TOLERATED_KEY: &str = "dfs.datanode.failed.volumes.tolerated";
        let tolerated: i64 = settings.number(TOLERATED_KEY, 0)?;
        let in_range = (-1..directories.len().max(1) as i64).contains(&tolerated);
        settings.require(TOLERATED_KEY, in_range, "-1, or less than the number of directories")?;
        let operator_group = settings.text("dfs.permissions.superusergroup").unwrap_or("supergroup").to_owned();
        // The site files of a group let writers go on with fewer nodes, and make them give up after 18 s or more. A node
        // has to give up on its mirror first, or the writer would blame the wrong one.
        let serves_group = namenodes.len() > 1;
        let mirror_timeout = timeout("dfs.client.socket-timeout", if serves_group { 15 } else { 60 })?;
        Ok(Self {
            failed_volumes_tolerated: tolerated.try_into().unwrap_or(directories.len().saturating_sub(1)),
            disk_check_timeout: positive("dfs.datanode.disk.check.timeout", 600, MILLISECOND)?,
            scrubbing: Scrubbing::from_settings(settings)?,
            operator_group: settings.flag("dfs.permissions.enabled", true)?.then_some(operator_group),
            directories,
            namenodes,
            host_name: settings.text("dfs.datanode.hostname").map(str::to_owned),
            advertised_host: None,
            advertised_transfer_port: None,
            advertised_ipc_port: None,
            user: howdah_runtime::security::server_user(settings)?,
            durability: settings.durability()?,
            reserved_bytes: settings.size("dfs.datanode.du.reserved", 0)?,
            heartbeat_interval: positive("dfs.heartbeat.interval", 3, SECOND)?,
            incremental_report_interval: settings.duration(
                "dfs.blockreport.incremental.intervalMsec",
                Duration::ZERO,
                MILLISECOND,
            )?,
            full_report_interval: positive("dfs.blockreport.intervalMsec", 6 * 3600, MILLISECOND)?,
            // An idle writer sends a heartbeat each 30 s, unless it has a setting of its own.
            read_timeout: mirror_timeout.max(60 * SECOND),
            mirror_timeout,
            serves_group,
            write_timeout: timeout("dfs.datanode.socket.write.timeout", 480)?,
            reuse_timeout: settings.duration("dfs.datanode.socket.reuse.keepalive", 4 * SECOND, MILLISECOND)?,
        })
    }
}
