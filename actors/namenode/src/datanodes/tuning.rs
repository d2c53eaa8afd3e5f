//! The settings of how replicas are watched and mended.

use std::path::PathBuf;
use std::time::Duration;

use howdah_runtime::{SettingError, Settings};

pub const DISCARD_NEWER_BLOCKS: &str = "howdah.namenode.discard-newer-blocks";

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Tuning {
    pub included_hosts: Option<PathBuf>,
    pub excluded_hosts: Option<PathBuf>,
    pub racks: Option<PathBuf>,
    pub rack_script: Option<String>,
    /// The share of the blocks that ends the safe mode of a start.
    pub safe_share: f64,
    /// Blocks that are newer than the journal are deleted, instead of holding the NameNode in safe mode.
    pub discards_newer_blocks: bool,
    pub repair_interval: Duration,
    pub copies_per_node: usize,
    pub copy_timeout: Duration,
    pub report_leases: usize,
    /// How far a node's share of the data may be from its share of the disks. 0 leaves it alone.
    pub imbalance: f64,
    pub moved_bytes_per_second: u64,
}

impl Tuning {
    pub fn from_settings(settings: &Settings) -> Result<Self, SettingError> {
        const SAFE_SHARE: &str = "dfs.namenode.safemode.threshold-pct";
        const INTERVAL: &str = "dfs.namenode.redundancy.interval.seconds";
        const COPIES: &str = "dfs.namenode.replication.max-streams";
        const LEASES: &str = "dfs.namenode.max.full.block.report.leases";
        const IMBALANCE: &str = "howdah.balancer.threshold";
        let tuning = Self {
            included_hosts: settings.text("dfs.hosts").map(Into::into),
            excluded_hosts: settings.text("dfs.hosts.exclude").map(Into::into),
            racks: settings.text("net.topology.table.file.name").map(Into::into),
            rack_script: settings.text("net.topology.script.file.name").map(Into::into),
            safe_share: settings.number(SAFE_SHARE, 0.999_f64)?.max(0.0),
            discards_newer_blocks: settings.flag(DISCARD_NEWER_BLOCKS, false)?,
            repair_interval: settings.duration(INTERVAL, 3 * SECOND, SECOND)?,
            copies_per_node: settings.number(COPIES, 2)?,
            copy_timeout: settings.duration("dfs.namenode.reconstruction.pending.timeout-sec", 300 * SECOND, SECOND)?,
            report_leases: settings.number(LEASES, 6)?,
            imbalance: settings.number(IMBALANCE, 10.0)? / 100.0,
            moved_bytes_per_second: settings.size("dfs.datanode.balance.bandwidthPerSec", 100 << 20)?,
        };
        settings.require(SAFE_SHARE, (0.0..=1.0).contains(&tuning.safe_share), "from 0 to 1")?;
        settings.require(INTERVAL, !tuning.repair_interval.is_zero(), "above zero")?;
        settings.require(COPIES, tuning.copies_per_node > 0, "at least 1")?;
        settings.require(LEASES, tuning.report_leases > 0, "at least 1")?;
        settings.require(IMBALANCE, (0.0..=1.0).contains(&tuning.imbalance), "a percentage")?;
        Ok(tuning)
    }
}
