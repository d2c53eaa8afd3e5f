//! The NameNode's settings.

use std::path::PathBuf;
use std::time::Duration;

use howdah_runtime::lease::Limits;
use howdah_runtime::security::{GroupCache, Guard};
use howdah_runtime::{SettingError, Settings};
use jiff::tz::TimeZone;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(24 * 3600);
const MILLISECOND: Duration = Duration::from_millis(1);
/// Hadoop's clients assume it, so it is no setting there either.
const SOFT_LEASE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) journal: crate::journal::Config,
    pub(crate) group: crate::group::Config,
    pub(crate) superuser: String,
    pub(crate) supergroup: String,
    pub(crate) permissions_enabled: bool,
    /// With the users whose groups are not asked of the machine.
    pub(crate) groups: GroupCache,
    /// That of the Env, for its keys.
    pub(crate) guard: Option<Guard>,
    /// How long a delegation token lasts without a renewal, and with them.
    pub(crate) token_renewal: Duration,
    pub(crate) token_lifetime: Duration,
    /// Each as the names on its path.
    pub(crate) protected_directories: Vec<Vec<String>>,
    pub(crate) protects_subdirectories: bool,
    pub(crate) block_size: u64,
    pub(crate) min_block_size: u64,
    pub(crate) max_blocks_per_file: usize,
    pub(crate) replication: u16,
    pub(crate) min_replication: u16,
    pub(crate) max_replication: u16,
    pub(crate) max_name_bytes: usize,
    pub(crate) max_directory_items: usize,
    pub(crate) max_xattrs: usize,
    pub(crate) max_xattr_bytes: usize,
    pub(crate) listing_limit: usize,
    pub(crate) access_time_precision: Duration,
    pub(crate) trash_minutes: u64,
    pub(crate) trash_checkpoint_minutes: u64,
    /// In which the trash's checkpoints are named.
    pub(crate) trash_zone: TimeZone,
    pub(crate) heartbeat_interval: Duration,
    pub(crate) stale_after: Duration,
    pub(crate) dead_after: Duration,
    pub(crate) deletions_per_heartbeat: usize,
    pub(crate) replicas: crate::datanodes::Tuning,
    pub(crate) lease_limits: Limits,
    /// How long `complete` and `addBlock` wait for a block's first report.
    pub(crate) report_wait: Duration,
    pub(crate) is_strict: bool,
}

impl Config {
    /// `superuser` is exempt from permissions, and owns `/` in a new file system.
    pub fn from_settings(settings: &Settings, directory: PathBuf, superuser: &str) -> Result<Self, SettingError> {
        let at_least_one = |key, default: usize| {
            let value = settings.number(key, default)?;
            settings.require(key, value > 0, "at least 1").map(|()| value)
        };
        let default_unless_positive =
            |key, default| settings.limit(key, default).map(|it| it.unwrap_or(default) as usize);
        let heartbeat_interval = settings.duration("dfs.heartbeat.interval", 3 * SECOND, SECOND)?;
        let recheck = settings.duration("dfs.namenode.heartbeat.recheck-interval", 300 * SECOND, MILLISECOND)?;
        let mut config = Self {
            journal: crate::journal::Config::from_settings(settings, directory)?,
            group: crate::group::Config::from_settings(settings)?,
            superuser: superuser.into(),
            supergroup: settings.text("dfs.permissions.superusergroup").unwrap_or("supergroup").into(),
            permissions_enabled: settings.flag("dfs.permissions.enabled", true)?,
            groups: GroupCache::from_settings(settings, superuser)?,
            guard: None,
            token_renewal: settings.duration("dfs.namenode.delegation.token.renew-interval", DAY, MILLISECOND)?,
            token_lifetime: settings.duration("dfs.namenode.delegation.token.max-lifetime", 7 * DAY, MILLISECOND)?,
            protected_directories: protected_directories(settings)?,
            protects_subdirectories: settings.flag("dfs.protected.subdirectories.enable", false)?,
            block_size: settings.size("dfs.blocksize", 128 << 20)?,
            min_block_size: settings.size("dfs.namenode.fs-limits.min-block-size", 1 << 20)?,
            max_blocks_per_file: at_least_one("dfs.namenode.fs-limits.max-blocks-per-file", 10_000)?,
            replication: settings.number("dfs.replication", 3)?,
            min_replication: settings.number("dfs.namenode.replication.min", 1)?,
            max_replication: settings.number("dfs.replication.max", 512)?,
            max_name_bytes: settings
                .limit("dfs.namenode.fs-limits.max-component-length", 255)?
                .map_or(usize::MAX, |limit| limit as usize),
            max_directory_items: at_least_one("dfs.namenode.fs-limits.max-directory-items", 1 << 20)?,
            max_xattrs: settings.number("dfs.namenode.fs-limits.max-xattrs-per-inode", 32)?,
            max_xattr_bytes: at_least_one("dfs.namenode.fs-limits.max-xattr-size", 16_384)?,
            listing_limit: default_unless_positive("dfs.ls.limit", 1000)?,
            access_time_precision: settings
                .period("dfs.namenode.accesstime.precision", 3600 * SECOND, MILLISECOND)?
                .unwrap_or_default(),
            trash_minutes: settings.number("fs.trash.interval", 0)?,
            trash_checkpoint_minutes: settings.number("fs.trash.checkpoint.interval", 0)?,
            trash_zone: TimeZone::UTC,
            heartbeat_interval,
            stale_after: settings.duration("dfs.namenode.stale.datanode.interval", 30 * SECOND, MILLISECOND)?,
            dead_after: 2 * recheck + 10 * heartbeat_interval,
            replicas: crate::datanodes::Tuning::from_settings(settings)?,
            deletions_per_heartbeat: default_unless_positive("dfs.block.invalidate.limit", 1000)?,
            lease_limits: Limits {
                soft: Some(SOFT_LEASE_LIMIT),
                hard: settings.duration("dfs.namenode.lease-hard-limit-sec", 1200 * SECOND, SECOND)?,
            },
            is_strict: settings.is_strict()?,
            report_wait: settings.duration(
                "howdah.namenode.report.wait",
                if settings.is_strict()? { Duration::ZERO } else { 2 * SECOND },
                MILLISECOND,
            )?,
        };
        let (least, most) = (config.min_replication, config.max_replication);
        settings.require("dfs.namenode.replication.min", least > 0, "at least 1")?;
        settings.require(
            "dfs.replication",
            (least..=most).contains(&config.replication),
            &format!("from {least} to {most}"),
        )?;
        let fits = config.block_size >= config.min_block_size.max(1) && config.block_size.is_multiple_of(512);
        settings.require(
            "dfs.blocksize",
            fits,
            &format!("a multiple of 512, and at least {}", config.min_block_size),
        )?;
        // Finding the zone takes a look through the system's database, which a start without a trash is spared.
        if config.trash_minutes > 0 {
            match TimeZone::try_system() {
                Ok(zone) => config.trash_zone = zone,
                Err(error) => log::warn!("the trash's checkpoints are named in UTC: {error}"),
            }
        }
        Ok(config)
    }

    /// The time between two rounds of emptying the trash, if there is a trash.
    pub(crate) fn trash_period(&self) -> Option<Duration> {
        let minutes = match self.trash_checkpoint_minutes {
            0 => self.trash_minutes,
            given => given.min(self.trash_minutes),
        };
        (minutes > 0).then(|| 60 * SECOND * u32::try_from(minutes).unwrap_or(u32::MAX))
    }
}

/// Hadoop passes over an entry that it cannot use, and so leaves that directory open. Here it stops the start.
fn protected_directories(settings: &Settings) -> Result<Vec<Vec<String>>, SettingError> {
    const KEY: &str = "fs.protected.directories";
    let names_of = |path: &str| {
        let names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).map(String::from).collect();
        let is_plain = path.starts_with('/') && !names.iter().any(|name| name == "..");
        settings.require(KEY, is_plain, "absolute paths, such as /warehouse,/user").map(|()| names)
    };
    settings.list(KEY).into_iter().map(names_of).collect()
}
