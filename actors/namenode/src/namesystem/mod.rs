//! The NameNode's decisions. A call and the time go in; a reply comes out, and what must be persisted and sent gathers
//! in [`Effects`].
//!
//! The owner's side of the contract: a reply that shows the namespace or carries a command leaves only after every edit
//! made so far is committed.

mod access;
mod acl;
mod admin;
mod attributes;
mod audit;
mod collector;
mod extended;
mod features;
mod heartbeats;
mod inspection;
mod invariants;
mod listing;
mod locations;
mod lookup;
mod names;
mod open_blocks;
mod protected;
mod quotas;
mod reading;
mod recovery;
mod replies;
mod reports;
mod reshaping;
mod room;
mod safe_mode;
mod snapshots;
mod standby;
mod status;
mod tokens;
mod trash;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use howdah_protocol::{CallContext, RemoteError};
use howdah_runtime::Watched;

use crate::Config;
use crate::block_manager::{BlockManager, View};
use crate::datanodes::{Datanodes, Standing};
use crate::journal::JournalRoom;
use crate::namespace::edit::Edit;
use crate::namespace::{Applied, Client, EditError, Namespace};
use crate::parking::Awaited;
use collector::Collector;
use open_blocks::OpenBlocks;
use recovery::Attempt;
use safe_mode::SafeMode;

type Result<T> = std::result::Result<T, RemoteError>;

/// A DataNode learns of a restart at one heartbeat, registers, and is fit after the next.
const RETURN_HEARTBEATS: u32 = 3;

/// Well inside a DataNode's call timeout.
const DATANODE_WAIT: Duration = Duration::from_secs(30);
const USUAL_CHANGE_BYTES: usize = 256;

pub struct Namesystem {
    config: Config,
    /// In which this NameNode is active. None on a standby.
    term: Option<u64>,
    namespace: Namespace,
    /// The retry cache's time at one moment.
    reply_clock: (Instant, u64),
    datanodes: Datanodes,
    block_manager: BlockManager,
    /// Clients past their soft limit.
    lapsed: BTreeSet<Client>,
    /// From where each client last renewed its lease.
    machines: BTreeMap<Client, IpAddr>,
    /// By file id.
    recoveries: BTreeMap<u64, Attempt>,
    /// Until then, DataNodes that ran before this NameNode did are expected back.
    nodes_return_by: Instant,
    /// Blocks of an older generation were written before this NameNode started.
    first_generation: u64,
    safe_mode: SafeMode,
    journal_room: Watched<JournalRoom>,
    open_blocks: OpenBlocks,
    collector: Collector,
    random: fastrand::Rng,
    /// Encoded, for the journal.
    edits: Vec<u8>,
    effects: Effects,
    /// Since the invariants were last checked.
    unchecked_events: usize,
}

#[derive(Default)]
pub struct Effects {
    pub leases: Vec<LeaseChange>,
    /// Calls that wait for one of these should be tried again.
    pub wakeups: Vec<Awaited>,
}

pub enum LeaseChange {
    Renew(Client),
    Release(Client),
}

/// Who calls, and when.
pub struct Caller<'a> {
    pub context: &'a CallContext,
    pub groups: &'a [String],
    pub now: Instant,
    pub wall_millis: u64,
    /// When the call came, if it was parked and this is not its first try.
    pub parked_since: Option<Instant>,
}

pub struct Outcome<T> {
    pub result: Result<T>,
    /// If set, the result is only what to say when waiting for this has not helped.
    pub awaited: Option<Awaited>,
}

impl<T> From<Result<T>> for Outcome<T> {
    fn from(result: Result<T>) -> Self {
        Self { result, awaited: None }
    }
}

impl<T> From<Result<Outcome<T>>> for Outcome<T> {
    fn from(result: Result<Outcome<T>>) -> Self {
        result.unwrap_or_else(|error| Self { result: Err(error), awaited: None })
    }
}

impl<T> Outcome<T> {
    fn done(reply: T) -> Self {
        Self { result: Ok(reply), awaited: None }
    }
}

impl Namesystem {
    /// It begins as a standby.
    pub fn new(
        config: Config,
        namespace: Namespace,
        journal_room: Watched<JournalRoom>,
        now: Instant,
        seed: u64,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            datanodes: Datanodes::new(&config),
            block_manager: BlockManager::new(&namespace, random.u64(..)),
            nodes_return_by: now + RETURN_HEARTBEATS * config.heartbeat_interval,
            first_generation: namespace.next_generation(),
            safe_mode: SafeMode::at_start(&namespace, config.replicas.safe_share),
            journal_room,
            open_blocks: OpenBlocks::default(),
            collector: Collector::default(),
            config,
            namespace,
            lapsed: BTreeSet::new(),
            machines: BTreeMap::new(),
            recoveries: BTreeMap::new(),
            random,
            unchecked_events: 0,
            term: None,
            reply_clock: (now, 0),
            edits: Vec::new(),
            effects: Effects::default(),
        }
    }

    pub fn has_edits(&self) -> bool {
        !self.edits.is_empty()
    }

    pub fn take_edits(&mut self) -> Vec<u8> {
        std::mem::replace(&mut self.edits, Vec::with_capacity(USUAL_CHANGE_BYTES))
    }

    /// Whether DataNodes may be told to copy, recover and delete.
    pub fn gives_orders(&self) -> bool {
        self.is_active() && !self.is_in_safe_mode()
    }

    pub fn take_effects(&mut self) -> Effects {
        if !self.is_active() {
            self.block_manager.forget_invalidations();
        }
        self.effects.wakeups.extend(self.block_manager.take_wakeups());
        std::mem::take(&mut self.effects)
    }

    /// Until when a call that came at `arrived` may wait.
    pub fn deadline(&self, awaited: Awaited, arrived: Instant) -> Instant {
        match awaited {
            Awaited::Replica(_) | Awaited::Node => arrived + self.config.report_wait,
            Awaited::Command if self.config.group.has_peers() => arrived + crate::datanodes::GROUP_HEARTBEAT,
            Awaited::Command | Awaited::Report(_) => arrived + DATANODE_WAIT,
            Awaited::MoreReplicas => self.nodes_return_by.max(arrived + self.config.report_wait),
            Awaited::Blocks => self.nodes_return_by,
        }
    }

    /// One round of the redundancy monitor, each `dfs.namenode.redundancy.interval.seconds`.
    pub fn monitor_redundancy(&mut self, caller: &Caller<'_>) {
        self.forget_finished_blocks();
        if !self.is_active() {
            return self.count_unreported_blocks();
        }
        // Until the nodes are back, every block looks short.
        if caller.now < self.nodes_return_by {
            return;
        }
        if self.is_in_safe_mode() {
            return self.complain_of_safe_mode();
        }
        self.expire_backups(caller);
        self.end_maintenance(caller);
        let (block_manager, view) = self.block_manager_mut(caller);
        block_manager.begin_round(&view);
    }

    /// Whether [`Namesystem::work`] has something to do.
    pub fn has_backlog(&self) -> bool {
        self.block_manager.has_reports()
            || self.block_manager.has_reviews()
            || self.may_collect()
            || self.namespace.tree.has_garbage()
    }

    /// Does one slice of the long jobs.
    pub fn work(&mut self, caller: &Caller<'_>) {
        if self.namespace.tree.has_garbage() {
            return self.free_garbage();
        } else if self.block_manager.has_reports() {
            return self.work_on_reports(caller);
        } else if self.may_collect() && !self.block_manager.has_reviews() {
            return self.collect_slice();
        }
        let (block_manager, view) = self.block_manager_mut(caller);
        for node in block_manager.work_on_reviews(&view) {
            let node = self.datanodes.at_mut(node);
            let (standing, words) = match node.standing {
                Standing::Decommissioning => (Standing::Decommissioned, "decommissioned"),
                Standing::EnteringMaintenance => (Standing::InMaintenance, "in maintenance"),
                _ => continue,
            };
            node.standing = standing;
            log::info!("the DataNode {} is {words}, and can be stopped", node.id.link_name());
        }
    }

    fn free_garbage(&mut self) {
        let mut applied = Applied::default();
        self.namespace.free_garbage(&mut applied);
        self.block_manager.on_edit(&self.namespace, &self.datanodes, &applied);
    }

    fn may_collect(&self) -> bool {
        self.collector.is_busy() && self.gives_orders()
    }

    fn view(&self, caller: &Caller<'_>) -> View<'_> {
        let Self { config, namespace, datanodes, .. } = self;
        View { config, namespace, datanodes, gives_orders: self.gives_orders(), now: caller.now }
    }

    fn block_manager_mut(&mut self, caller: &Caller<'_>) -> (&mut BlockManager, View<'_>) {
        let gives_orders = self.gives_orders();
        let Self { block_manager, config, namespace, datanodes, .. } = self;
        (block_manager, View { config, namespace, datanodes, gives_orders, now: caller.now })
    }

    /// Makes a change that has been checked. One that does not fit is our own bug, and the panic stops the role before
    /// it reaches the journal.
    fn commit(&mut self, edit: Edit) {
        assert!(self.is_active(), "a standby makes no edit");
        self.apply(&edit).unwrap_or_else(|error| panic!("{error}"));
        edit.append_to(&mut self.edits);
    }

    fn apply(&mut self, edit: &Edit) -> std::result::Result<(), EditError> {
        let applied = self.namespace.apply(edit)?;
        self.block_manager.on_edit(&self.namespace, &self.datanodes, &applied);
        if applied.closes_files {
            self.recoveries.retain(|file, _| self.namespace.writers.of(*file).is_some());
        }
        for client in applied.released_clients {
            self.lapsed.remove(&client);
            self.machines.remove(&client);
            self.effects.leases.push(LeaseChange::Release(client));
        }
        Ok(())
    }

    fn issue_generation(&mut self) -> u64 {
        let generation = self.namespace.next_generation();
        self.commit(Edit::IssueGeneration(generation));
        generation
    }
}
