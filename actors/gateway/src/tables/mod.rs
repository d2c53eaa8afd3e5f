//! What the Thrift and REST gateways share: their settings, their way to the tables, and their scanners.

mod allowance;
mod scanners;
mod selection;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use allowance::KeyBudget;
use howdah_runtime::security::Caller;
use howdah_runtime::{Env, SettingError, Settings};
use howdah_table_client::{Admin, Connection, FamilyDescriptor, Options, Result, Table, connect_on};
pub(crate) use scanners::{Holder, OpenScan, Scanners};
pub(crate) use selection::{Column, MAX_REPLY_BYTES, ReadError, ReplyMemory, Selection, column_of};
use tokio::sync::OnceCell;

use crate::callers::Clients;

/// What a family has where its descriptor says nothing.
pub(crate) const FAMILY_DEFAULTS: [(&str, &str); 9] = [
    ("BLOCKCACHE", "true"),
    ("BLOCKSIZE", "65536"),
    ("BLOOMFILTER", "ROW"),
    ("COMPRESSION", "NONE"),
    ("IN_MEMORY", "false"),
    ("KEEP_DELETED_CELLS", "FALSE"),
    ("MIN_VERSIONS", "0"),
    ("TTL", "2147483647"),
    ("VERSIONS", "1"),
];

/// Each family of a schema is compared with all before it, on a thread that other roles share.
const MAX_FAMILIES: usize = 1000;

pub(crate) fn check_family_count(count: usize) -> std::result::Result<(), String> {
    match count {
        ..=MAX_FAMILIES => Ok(()),
        _ => Err(format!("a schema of {count} families is over the limit of {MAX_FAMILIES}")),
    }
}

pub(crate) fn family_option<'a>(family: &'a FamilyDescriptor, key: &str) -> &'a str {
    let default = || FAMILY_DEFAULTS.iter().find(|(name, _)| *name == key).map(|(_, value)| *value);
    family.option(key).or_else(default).unwrap_or_default()
}

#[derive(Clone, Debug)]
pub struct Config {
    /// The `host:port` of the Master, and perhaps of RegionServers.
    pub registries: Vec<String>,
    pub max_request_bytes: usize,
    pub max_scanners: usize,
    /// How long a scanner is kept while nobody asks it for rows.
    pub scanner_timeout: Duration,
    /// Whether REST refuses every change.
    pub is_rest_read_only: bool,
}

impl Config {
    pub(crate) const MAX_REQUEST: &str = "howdah.gateway.max-request-size";
    pub(crate) const MAX_SCANNERS: &str = "howdah.gateway.max-scanners";
    pub(crate) const SCANNER_TIMEOUT: &str = "howdah.gateway.scanner-timeout";
    pub(crate) const REST_READ_ONLY: &str = "hbase.rest.readonly";

    pub fn from_settings(settings: &Settings, registries: Vec<String>) -> std::result::Result<Self, SettingError> {
        let max_request_bytes = settings.size(Self::MAX_REQUEST, 64 << 20)?;
        settings.require(Self::MAX_REQUEST, (1 << 10..=1 << 30).contains(&max_request_bytes), "from 1k to 1g")?;
        let max_scanners = settings.number(Self::MAX_SCANNERS, 1000)?;
        settings.require(Self::MAX_SCANNERS, (1..=1_000_000).contains(&max_scanners), "from 1 to 1000000")?;
        let second = Duration::from_secs(1);
        let scanner_timeout = settings.duration(Self::SCANNER_TIMEOUT, 3600 * second, second)?;
        settings.require(Self::SCANNER_TIMEOUT, !scanner_timeout.is_zero(), "above zero")?;
        Ok(Self {
            registries,
            max_request_bytes: max_request_bytes as usize,
            max_scanners,
            scanner_timeout,
            is_rest_read_only: settings.flag(Self::REST_READ_ONLY, false)?,
        })
    }
}

/// Each caller's way to the tables.
pub(crate) struct Connections {
    registries: String,
    clients: Clients<Arc<Tables>>,
}

impl Connections {
    pub fn new(env: &Env, config: &Config) -> Self {
        Self { registries: config.registries.join(","), clients: Clients::new(env) }
    }

    /// Without authentication there is no caller, and all share one as the process's user.
    pub fn of(&self, caller: Option<&Caller>) -> Arc<Tables> {
        self.clients.of(caller.map_or("", |it| &it.user), caller.map(|it| &*it.proof), |env| {
            let options = caller.map_or_else(Options::new, |caller| Options::new().user(&*caller.user));
            Arc::new(Tables::new(&env, self.registries.clone(), options))
        })
    }
}

/// Connects at the first call, so that a gateway can start before its cluster.
pub(crate) struct Tables {
    env: Env,
    registries: String,
    options: Options,
    connection: OnceCell<Connection>,
}

impl Tables {
    pub fn new(env: &Env, registries: String, options: Options) -> Self {
        Self { env: env.clone(), registries, options, connection: OnceCell::new() }
    }

    pub async fn connection(&self) -> Result<&Connection> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        // Each early caller dials for itself, so that none waits out the timeouts of those before it.
        let connection = connect_on(&self.env, &self.registries, self.options.clone()).await?;
        Ok(self.connection.get_or_init(|| async { connection }).await)
    }

    pub async fn admin(&self) -> Result<Admin> {
        Ok(self.connection().await?.admin())
    }

    pub async fn table(&self, name: &str) -> Result<Table> {
        self.connection().await?.table(name)
    }
}
