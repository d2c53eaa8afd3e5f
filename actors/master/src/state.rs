//! What the Master knows. The fields that [`crate::stored`] does not keep are learned again after a restart.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use howdah_protocol::hbase::cluster::{self, Directory};
use howdah_protocol::hbase::table_state::State as TableState;
use howdah_protocol::hbase::{ServerName, TextPair};
use howdah_runtime::Env;
use howdah_table_model::{self as model, DEFAULT_NAMESPACE, RegionInfo, SYSTEM_NAMESPACE, Schema, TableName};

use crate::Config;
use crate::durable::{DurableRecord, Version};
use crate::grants::Grants;
use crate::membership::{DeadServer, Server};
use crate::parts::Stamps;
use crate::procedures::Procedure;
use crate::publication::Published;
use crate::region::{Demand, Region};
use crate::spare;
use crate::tracked::Tracked;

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
    pub active_master: Option<String>,
    pub switched_off: BTreeSet<Switch>,
    pub servers: BTreeMap<StartCode, Server>,
    /// Dead servers whose log directories may still exist.
    pub dead: BTreeMap<StartCode, DeadServer>,
    /// Each with its configuration.
    pub namespaces: BTreeMap<String, Vec<TextPair>>,
    pub tables: Tracked<TableName, Table>,
    pub procedures: Tracked<ProcedureId, Procedure>,
    /// What users have been granted. It is kept, and has no effect, while there is no authentication.
    pub permissions: model::Grants,
    /// Every server serves `hbase:meta`, but tools think of it as a region, and move it. This is not stored.
    pub meta_server: Option<StartCode>,
    /// By their ids.
    pub peers: BTreeMap<String, cluster::Peer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
pub enum Switch {
    Balancer = 0,
    Split = 1,
    Merge = 2,
    SnapshotCleanup = 3,
    PeerModification = 4,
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
    /// It has had a snapshot, so its store files go to the archive when their regions are done with them.
    pub archives: bool,
    /// Some of its files are being removed.
    pub busy: Cell<bool>,
}

/// The Master's decisions. Events and the time go in; [`State::plan`] says what to store and send.
#[derive(Debug)]
pub struct State {
    pub config: Config,
    pub record: DurableRecord,
    /// What clients may see, but for the tables. It never runs ahead of what is saved.
    pub catalog: cluster::Catalog,
    pub published: Published,
    /// `None` until the first catalog of this term is made.
    pub catalog_source: Option<CatalogSource>,
    pub grants: Grants,
    /// Users, and `@groups`. Absent without authentication.
    pub superusers: Option<Vec<String>>,
    /// The servers that died last and have not come back, by id.
    pub recently_dead: VecDeque<(String, ServerName)>,
    pub balance_at: Instant,
    /// A server has reported on its regions since they were last looked at.
    pub has_reports: bool,
    /// This Master's last procedure that has made a table of a snapshot.
    pub last_clone: ProcedureId,
    /// The last word on each log's shipping, by the peer's serial and the log's server.
    pub queues: BTreeMap<(u64, StartCode), cluster::QueueReport>,
}

/// All that a catalog is made from, in brief. The catalog is out of date once this differs.
#[derive(Debug, PartialEq, Eq)]
pub struct CatalogSource {
    pub record: Version,
    /// Counts suffice: no server leaves any of these groups but by an edit of the record.
    heard_servers: usize,
    located_servers: usize,
    draining_servers: usize,
}

impl Record {
    pub fn region(&self, info: &RegionInfo) -> Option<&Region> {
        let table = self.tables.get(info.table())?;
        Some(&table.regions[table.position(info)?])
    }

    /// For a region that the caller has found.
    pub fn region_mut(&mut self, info: &RegionInfo) -> &mut Region {
        let table = self.table_mut(info.table());
        let index = table.position(info).expect("the region exists");
        &mut table.regions[index]
    }

    /// For a table that the caller has found.
    pub fn table_mut(&mut self, name: &TableName) -> &mut Table {
        self.tables.get_mut(name).expect("the table exists")
    }

    /// Copies, so that the caller can go on to edit those tables.
    pub fn tables_where(&self, test: impl Fn(&Table) -> bool) -> Vec<TableName> {
        self.tables.iter().filter(|(_, table)| test(table)).map(|(name, _)| name.clone()).collect()
    }

    /// The same, for a test that no table passes while it is [at rest](Table::is_at_rest).
    pub fn restless_tables_where(&self, test: impl Fn(&Table) -> bool) -> Vec<TableName> {
        self.tables.restless().filter(|(_, table)| test(table)).map(|(name, _)| name.clone()).collect()
    }

    pub fn stamps(&self) -> Stamps {
        (self.tables.stamp(), self.procedures.stamp())
    }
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
        let (cluster_id, spares) = (record.cluster_id.clone(), config.peers.iter().map(|it| spare::name(it)).collect());
        let directory = Directory { cluster_id, master: name, servers: Vec::new(), spares };
        let mut state = Self {
            grants: Grants::new(record.active_master.as_ref().is_some_and(|id| *id != config.id), now.instant),
            balance_at: now.instant + config.balancer_period,
            config,
            record: DurableRecord::new(record, term),
            published: Published::default(),
            catalog: cluster::Catalog { term, directory, ..Default::default() },
            superusers: None,
            catalog_source: None,
            recently_dead: VecDeque::new(),
            has_reports: false,
            last_clone: 0,
            queues: BTreeMap::new(),
        };
        state.expire_colocated_servers();
        state
    }

    pub fn present_source(&self) -> CatalogSource {
        let servers = || self.record.servers.values();
        CatalogSource {
            record: self.record.version(),
            heard_servers: servers().filter(|server| server.heard.get()).count(),
            located_servers: servers().filter(|server| server.contact.is_some()).count(),
            draining_servers: servers().filter(|server| server.draining.get()).count(),
        }
    }

    pub fn is_catalog_current(&self) -> bool {
        self.catalog_source == Some(self.present_source())
    }

    /// The time in milliseconds, or later, so that no id is given twice even if the clock steps back.
    pub fn next_id(&self, now: Now) -> u64 {
        now.wall_millis.max(self.record.last_id + 1)
    }

    pub fn allot_id(&mut self, now: Now) -> u64 {
        let id = self.next_id(now);
        self.record.edit().last_id = id;
        id
    }

    pub fn is_on(&self, switch: Switch) -> bool {
        !self.record.switched_off.contains(&switch)
    }

    /// Whether it was on before.
    pub fn turn(&mut self, switch: Switch, on: bool) -> bool {
        let switched_off = &mut self.record.edit().switched_off;
        if on { !switched_off.remove(&switch) } else { switched_off.insert(switch) }
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.record.tables.values().flat_map(|table| &table.regions)
    }

    /// Those of the enabled tables that are not at rest. So all others of enabled tables are steady.
    pub fn unsettled_regions(&self) -> impl Iterator<Item = &Region> {
        let tables = self.record.tables.restless().map(|(_, table)| table);
        tables.filter(|table| table.demand() == Demand::Serve).flat_map(|table| &table.regions)
    }

    /// A server is up, every region of an enabled table that can be opened is open, and clients can find them.
    pub fn is_ready(&self) -> bool {
        let mut reachable = self.record.servers.values().filter(|server| server.address().is_some()).peekable();
        self.is_catalog_current()
            && reachable.peek().is_some()
            && reachable.all(|server| server.catalog_version.get() == self.catalog.version)
            && self.unsettled_regions().all(|region| region.is_open() || !region.is_in_transition())
    }
}

impl Table {
    pub fn new(schema: Schema, phase: Phase, regions: Vec<Region>) -> Self {
        Self {
            schema,
            phase,
            regions,
            retired: BTreeSet::new(),
            dropped_families: BTreeSet::new(),
            archives: false,
            busy: false.into(),
        }
    }

    /// Nothing is to be done for it until it is edited, a procedure names it, or a server gives up its regions.
    pub fn is_at_rest(&self) -> bool {
        let has_arrived = |region: &Region| match self.phase {
            Phase::Enabled => region.is_steady(),
            Phase::Disabled => region.is_closed() && region.intent.is_none(),
            _ => false,
        };
        self.retired.is_empty()
            && self.dropped_families.is_empty()
            && self.regions.iter().all(|region| has_arrived(region) && region.trouble().is_none())
    }

    pub fn is_being_emptied(&self) -> bool {
        self.demand() == Demand::Abandon
    }

    pub fn demand(&self) -> Demand {
        match self.phase {
            Phase::Enabling | Phase::Enabled => Demand::Serve,
            Phase::Disabling | Phase::Disabled => Demand::Close,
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

    pub fn covers_every_row_once(&self) -> bool {
        let (Some(first), Some(last)) = (self.regions.first(), self.regions.last()) else { return false };
        let meet = |Region { info: left, .. }: &Region, Region { info: right, .. }: &Region| {
            left.start_key() < left.end_key() && left.end_key() == right.start_key()
        };
        first.info.start_key().is_empty() && last.info.end_key().is_empty() && self.regions.is_sorted_by(meet)
    }

    fn position(&self, info: &RegionInfo) -> Option<usize> {
        let index = self.regions.binary_search_by(|region| region.info.start_key().cmp(info.start_key())).ok()?;
        (self.regions[index].info == *info).then_some(index)
    }
}
