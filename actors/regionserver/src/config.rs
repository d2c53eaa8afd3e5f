use std::time::Duration;

use howdah_runtime::security::server_user;
use howdah_runtime::{Durability, Env, SettingError, Settings, budget};

use crate::compactor::Policy;
use crate::hfile::MAX_CELL_BYTES;
use crate::memory::Shares;

const CACHE: &str = "howdah.block.cache.size";

/// Unless the user has said what memory they may take, the caches of so many servers share a quarter of the machine's.
pub fn size_caches(settings: &mut Settings, env: &Env, servers: usize) {
    if servers > 0
        && settings.text(budget::SETTING).is_none()
        && let Some(memory) = env.memory_limit()
    {
        settings.set_default(CACHE, memory / 4 / servers as u64);
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    /// Stays the same across restarts, and is never used by two servers at once.
    pub id: String,
    /// `HOST:PORT`.
    pub master: String,
    /// `HOST:PORT` of the file system that holds the tables.
    pub namenode: String,
    /// The directory of the tables.
    pub root: String,
    pub user: String,
    /// For clients. Without one they are given the listener's address.
    pub advertised_host: Option<String>,
    pub advertised_port: Option<u16>,
    /// Its process's.
    pub http_port: Option<u16>,
    pub dfs: howdah_dfs_client::Config,
    pub tuning: Tuning,
}

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub durability: Durability,
    /// A region flushes when its memstores take this much.
    pub flush_bytes: u64,
    /// Or when its oldest unflushed write is this old.
    pub flush_interval: Option<Duration>,
    /// A region's writers wait while its memstores take so many times `flush_bytes`.
    pub block_multiplier: usize,
    pub(crate) memory: Shares,
    pub(crate) compaction: Policy,
    pub compactions_enabled: bool,
    /// How long the history of a lost scanner is kept.
    pub scanner_grace: Duration,
    pub log_roll_bytes: u64,
    pub log_roll_period: Option<Duration>,
    pub max_log_files: usize,
    pub scanner_lease: Duration,
    /// Whether a repeated call gets its batch again, and the memory for the batches that are kept for that.
    pub scanner_replay: bool,
    /// Otherwise a delete hides the later puts of its batch and its millisecond, as on Apache.
    pub orders_writes: bool,
    pub scanner_replay_bytes: usize,
    pub max_scanners: usize,
    pub max_result_bytes: usize,
    pub max_row_bytes: usize,
    pub max_cell_bytes: usize,
}

impl Config {
    pub fn from_settings(
        settings: &Settings,
        id: &str,
        namenode: &str,
        root: &str,
        master: &str,
    ) -> Result<Self, SettingError> {
        let user = server_user(settings)?;
        Ok(Self {
            id: id.into(),
            master: master.into(),
            namenode: namenode.into(),
            root: root.into(),
            advertised_host: None,
            advertised_port: None,
            http_port: None,
            dfs: howdah_dfs_client::Config::from_settings(&settings.for_tables(), &user)?,
            user,
            tuning: Tuning::from_settings(settings)?,
        })
    }
}

impl Tuning {
    pub fn from_settings(settings: &Settings) -> Result<Self, SettingError> {
        const GRACE: &str = "howdah.scanner.grace";
        const MULTIPLIER: &str = "hbase.hregion.memstore.block.multiplier";
        const LEASE: &str = "hbase.client.scanner.timeout.period";
        let size = |key, default| {
            let size = settings.size(key, default)?;
            settings.require(key, size > 0, "above zero").map(|()| size)
        };
        let capped = |key, default, most: usize| {
            Ok::<_, SettingError>(settings.limit(key, default)?.map_or(most, |limit| most.min(limit as usize)))
        };
        let memory_budget = budget::from_settings(settings)?;
        let shares = Shares::of(memory_budget);
        let scanner_lease = settings.duration(LEASE, Duration::from_secs(60), Duration::from_millis(1))?;
        settings.require(LEASE, !scanner_lease.is_zero(), "above zero")?;
        // A reply holds up to one row more than the limit on results, and its length must fit Java's `int`.
        let max_result_bytes = capped("hbase.server.scanner.max.result.size", 100 << 20, 512 << 20)?;
        // A gateway needs three times a reply, which has to be within the budget.
        let max_result_bytes = max_result_bytes.min((memory_budget as usize / 8).max(8 << 20));
        let max_row_bytes = capped("hbase.table.max.rowsize", 1 << 30, 1 << 30)?;
        let flush_bytes = size("hbase.hregion.memstore.flush.size", 128 << 20)?;
        let (hour, millisecond) = (Duration::from_secs(3600), Duration::from_millis(1));
        let flush_interval = settings.period("hbase.regionserver.optionalcacheflushinterval", hour, millisecond)?;
        let log_roll_period = settings.period("hbase.regionserver.logroll.period", hour, millisecond)?;
        let block_multiplier = settings.number(MULTIPLIER, 4)?;
        settings.require(MULTIPLIER, block_multiplier > 0, "above zero")?;
        let scanner_grace = settings.duration(GRACE, Duration::from_secs(600), millisecond)?;
        settings.require(GRACE, scanner_grace <= 365 * 24 * hour, "at most a year")?;
        Ok(Self {
            durability: settings.durability()?,
            flush_bytes,
            flush_interval,
            block_multiplier,
            memory: Shares { cache: size(CACHE, shares.cache)?, ..shares },
            compaction: Policy::from_settings(settings, flush_bytes)?,
            compactions_enabled: settings.flag("hbase.regionserver.compaction.enabled", true)?,
            scanner_grace,
            log_roll_bytes: size("howdah.wal.roll.size", 64 << 20)?,
            log_roll_period,
            max_log_files: settings.number("hbase.regionserver.maxlogs", 32)?,
            scanner_lease,
            scanner_replay: settings.flag("howdah.scanner.replay", !settings.is_strict()?)?,
            orders_writes: !settings.is_strict()?,
            scanner_replay_bytes: size("howdah.scanner.replay.budget", 32 << 20)? as usize,
            max_scanners: size("howdah.scanner.max", 50_000)? as usize,
            max_result_bytes,
            max_row_bytes,
            max_cell_bytes: capped("hbase.server.keyvalue.maxsize", 10 << 20, MAX_CELL_BYTES)?,
        })
    }
}
