//! What the Master knows. The fields that [`crate::stored`] does not keep are learned again after a restart.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use howdah_protocol::hbase::ServerName;
use howdah_protocol::hbase::cluster::{self, Directory, Incarnation};
use howdah_protocol::hbase::table_state::State as TableState;
use howdah_runtime::Env;
use howdah_table_model::{RegionInfo, Schema, TableName};

use crate::Config;

/// Both clocks, read together.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub wall_millis: u64,
}

/// Names one incarnation of a RegionServer.
pub type StartCode = u64;
pub type ProcedureId = u64;

/// The part of the state that outlives a Master.
#[derive(Debug, Default)]
pub struct Record {
    pub cluster_id: String,
    /// The last start code, region id or procedure id that was allotted.
    pub last_id: u64,
    /// How many incarnations there have been.
    pub last_serial: u32,
    pub servers: BTreeMap<StartCode, Server>,
    /// Dead servers whose log directories may still exist.
    pub dead: BTreeMap<StartCode, DeadServer>,
    pub tables: BTreeMap<TableName, Table>,
    pub procedures: BTreeMap<ProcedureId, Procedure>,
}

#[derive(Debug)]
pub struct Server {
    pub id: String,
    pub nonce: u64,
    pub serial: u32,
    /// The id of the Master in whose process it runs, if any.
    pub housed_by: Option<String>,
    /// When it can no longer be serving. `None` until it has spoken to this Master.
    pub lease_end: Option<Instant>,
    /// Known from its first heartbeat on.
    pub contact: Option<Contact>,
    /// The newest catalog of this term that it is known to hold.
    pub catalog_version: u64,
    pub updating: bool,
}

#[derive(Debug, PartialEq)]
pub struct Contact {
    /// Where the Master calls it.
    pub address: String,
    /// Where clients do.
    pub name: ServerName,
}

#[derive(Debug)]
pub struct DeadServer {
    pub id: String,
    /// Its directory is renamed and its logs are closed, so they can be replayed.
    pub fenced: bool,
    pub busy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Phase {
    Enabling = 0,
    Enabled = 1,
    Disabling = 2,
    Disabled = 3,
    Deleting = 4,
}

#[derive(Debug)]
pub struct Table {
    pub schema: Schema,
    pub phase: Phase,
    /// In the order of their keys.
    pub regions: Vec<Region>,
    /// Its files are being removed.
    pub busy: bool,
}

#[derive(Debug)]
pub struct Region {
    pub info: RegionInfo,
    /// Rises with each assignment, and is stored before any server hears of it.
    pub epoch: u64,
    pub server: Option<StartCode>,
    /// The dead servers whose logs may hold writes that no store file has, oldest first.
    pub replay: Vec<StartCode>,
    /// Its server has told this Master that it is open.
    pub open: bool,
    /// A command about it is in flight.
    pub busy: bool,
    /// The newest flush procedure that it has satisfied.
    pub flushed_for: ProcedureId,
}

/// An accepted request of an administrator. It is retried until it succeeds, so it has no failed state.
#[derive(Debug)]
pub struct Procedure {
    pub table: TableName,
    pub is_flush: bool,
    /// The client's nonce group and nonce.
    pub nonce: Option<(u64, u64)>,
    pub finished_millis: Option<u64>,
    /// The version of the catalog that shows its effect.
    pub shown_in: u64,
}

/// The Master's decisions. Events and the time go in; [`State::plan`] says what to store and send.
#[derive(Debug)]
pub struct State {
    pub config: Config,
    pub record: Record,
    /// The record has changed since the last save began.
    pub unsaved: bool,
    pub saving: bool,
    /// What clients may see. It never runs ahead of what is stored.
    pub catalog: cluster::Catalog,
    pub catalog_stale: bool,
    pub started: Instant,
    /// When this Master is last known not to have been replaced.
    pub tenure_confirmed: Instant,
}

impl Now {
    pub fn read(env: &Env) -> Self {
        Self { instant: env.now(), wall_millis: env.wall_millis() }
    }
}

impl State {
    /// Goes on from `record`. The term must have begun no later than `now`.
    pub fn new(config: Config, record: Record, term: u64, name: ServerName, now: Now) -> Self {
        let directory = Directory { cluster_id: record.cluster_id.clone(), master: name, servers: Vec::new() };
        let mut state = Self {
            config,
            record,
            unsaved: false,
            saving: false,
            catalog: cluster::Catalog { term, version: 0, directory, tables: Vec::new() },
            catalog_stale: true,
            started: now.instant,
            tenure_confirmed: now.instant,
        };
        state.bury_former_housemates();
        state
    }

    /// Whether everything decided so far would survive a crash.
    pub fn is_stored(&self) -> bool {
        !self.unsaved && !self.saving
    }

    pub fn changed(&mut self) {
        self.unsaved = true;
        self.catalog_stale = true;
    }

    /// The time in milliseconds, or later, so that no id is given twice even if the clock steps back.
    pub fn allot_id(&mut self, now: Now) -> u64 {
        self.record.last_id = now.wall_millis.max(self.record.last_id + 1);
        self.changed();
        self.record.last_id
    }

    /// No lease that a Master grants ends later than this after it last confirmed its tenure. So its successor
    /// knows how long to wait for a server that it does not hear from.
    pub fn tenure_grace(&self) -> Duration {
        2 * self.config.server_lease
    }

    /// A server is up, every region of an enabled table is open, and clients can find them.
    pub fn is_ready(&self) -> bool {
        let serves = |table: &Table| !table.is_wanted_open() || table.regions.iter().all(|region| region.open);
        let mut reachable = self.record.servers.values().filter(|server| server.contact.is_some()).peekable();
        !self.catalog_stale
            && reachable.peek().is_some()
            && reachable.all(|server| server.catalog_version == self.catalog.version)
            && self.record.tables.values().all(serves)
    }
}

impl Server {
    pub fn new(id: String, nonce: u64, serial: u32, housed_by: Option<String>) -> Self {
        Self { id, nonce, serial, housed_by, lease_end: None, contact: None, catalog_version: 0, updating: false }
    }

    pub fn incarnation(&self, start_code: StartCode) -> Incarnation {
        Incarnation { id: self.id.clone(), start_code }
    }
}

impl DeadServer {
    pub fn new(id: String) -> Self {
        Self { id, fenced: false, busy: false }
    }
}

impl Table {
    pub fn is_wanted_open(&self) -> bool {
        matches!(self.phase, Phase::Enabling | Phase::Enabled)
    }

    pub fn wire_state(&self) -> TableState {
        match self.phase {
            Phase::Enabling => TableState::Enabling,
            Phase::Enabled => TableState::Enabled,
            Phase::Disabling => TableState::Disabling,
            Phase::Disabled | Phase::Deleting => TableState::Disabled,
        }
    }
}

impl Region {
    pub fn new(info: RegionInfo) -> Self {
        Self { info, epoch: 0, server: None, replay: Vec::new(), open: false, busy: false, flushed_for: 0 }
    }

    /// Everything ever written to it is in its store files.
    pub fn is_at_rest(&self) -> bool {
        self.server.is_none() && self.replay.is_empty()
    }
}
