//! What the Master knows. The fields that [`crate::stored`] does not keep are learned again after a restart.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use howdah_protocol::hbase::cluster::{self, Directory};
use howdah_protocol::hbase::table_state::State as TableState;
use howdah_protocol::hbase::{ServerName, TextPair};
use howdah_runtime::Env;
use howdah_table_model::{DEFAULT_NAMESPACE, RegionInfo, SYSTEM_NAMESPACE, Schema, TableName};

use crate::Config;
use crate::grants::Grants;
use crate::membership::{DeadServer, Server};
use crate::procedures::Procedure;
use crate::region::{Demand, Region};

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
    /// The id of the only Master that may grant leases.
    pub grantor: Option<String>,
    pub switched_off: BTreeSet<Switch>,
    pub servers: BTreeMap<StartCode, Server>,
    /// Dead servers whose log directories may still exist.
    pub dead: BTreeMap<StartCode, DeadServer>,
    /// Each with its configuration.
    pub namespaces: BTreeMap<String, Vec<TextPair>>,
    pub tables: BTreeMap<TableName, Table>,
    pub procedures: BTreeMap<ProcedureId, Procedure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
pub enum Switch {
    Balancer = 0,
    Split = 1,
    Merge = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Phase {
    Enabling = 0,
    Enabled = 1,
    Disabling = 2,
    Disabled = 3,
    Deleting = 4,
    Truncating = 5,
    TruncatingInPlace = 6,
}

#[derive(Debug)]
pub struct Table {
    pub schema: Schema,
    pub phase: Phase,
    /// In the order of their keys. They cover every row once.
    pub regions: Vec<Region>,
    /// The encoded names of split and merged regions whose directories may still exist.
    pub retired: BTreeSet<String>,
    /// Deleted families of which some region may still have cells.
    pub dropped_families: BTreeSet<String>,
    /// Some of its files are being removed.
    pub busy: bool,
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
    pub grants: Grants,
    /// The servers that died last and have not come back, by id.
    pub mourned: VecDeque<(String, ServerName)>,
    pub balance_at: Instant,
    /// A server has reported on its regions since they were last looked at.
    pub has_reports: bool,
}

impl Now {
    pub fn read(env: &Env) -> Self {
        Self { instant: env.now(), wall_millis: env.wall_millis() }
    }
}

impl State {
    /// Goes on from `record`. The term must have begun no later than `now`.
    pub fn new(config: Config, mut record: Record, term: u64, name: ServerName, now: Now) -> Self {
        for reserved in [DEFAULT_NAMESPACE, SYSTEM_NAMESPACE] {
            record.namespaces.entry(reserved.into()).or_default();
        }
        let directory = Directory { cluster_id: record.cluster_id.clone(), master: name, servers: Vec::new() };
        let mut state = Self {
            grants: Grants::new(record.grantor.as_ref().is_some_and(|id| *id != config.id), now.instant),
            balance_at: now.instant + config.balancer_period,
            config,
            record,
            unsaved: false,
            saving: false,
            catalog: cluster::Catalog { term, version: 0, directory, tables: Vec::new() },
            catalog_stale: true,
            mourned: VecDeque::new(),
            has_reports: false,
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
    pub fn next_id(&self, now: Now) -> u64 {
        now.wall_millis.max(self.record.last_id + 1)
    }

    pub fn allot_id(&mut self, now: Now) -> u64 {
        self.record.last_id = self.next_id(now);
        self.changed();
        self.record.last_id
    }

    pub fn is_on(&self, switch: Switch) -> bool {
        !self.record.switched_off.contains(&switch)
    }

    /// Whether it was on before.
    pub fn turn(&mut self, switch: Switch, on: bool) -> bool {
        self.unsaved = true;
        if on { !self.record.switched_off.remove(&switch) } else { self.record.switched_off.insert(switch) }
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.record.tables.values().flat_map(|table| &table.regions)
    }

    /// Those of enabled tables.
    pub fn wanted_regions(&self) -> impl Iterator<Item = &Region> {
        self.record.tables.values().filter(|table| table.demand() == Demand::Serve).flat_map(|table| &table.regions)
    }

    /// A server is up, every region of an enabled table that can be opened is open, and clients can find them.
    pub fn is_ready(&self) -> bool {
        let mut reachable = self.record.servers.values().filter(|server| server.address().is_some()).peekable();
        !self.catalog_stale
            && reachable.peek().is_some()
            && reachable.all(|server| server.catalog_version == self.catalog.version)
            && self.wanted_regions().all(|region| region.open || !region.is_in_transit())
    }
}

impl Table {
    pub fn new(schema: Schema, phase: Phase, regions: Vec<Region>) -> Self {
        Self { schema, phase, regions, retired: BTreeSet::new(), dropped_families: BTreeSet::new(), busy: false }
    }

    pub fn demand(&self) -> Demand {
        match self.phase {
            Phase::Enabling | Phase::Enabled => Demand::Serve,
            Phase::Disabling | Phase::Disabled => Demand::Rest,
            Phase::Deleting | Phase::Truncating | Phase::TruncatingInPlace => Demand::Abandon,
        }
    }

    pub fn wire_state(&self) -> TableState {
        match self.phase {
            Phase::Enabling => TableState::Enabling,
            Phase::Enabled => TableState::Enabled,
            Phase::Disabling => TableState::Disabling,
            _ => TableState::Disabled,
        }
    }

    pub fn position(&self, info: &RegionInfo) -> Option<usize> {
        let index = self.regions.binary_search_by(|region| region.info.start_key().cmp(info.start_key())).ok()?;
        (self.regions[index].info == *info).then_some(index)
    }
}
