//! The NameNode's decisions. A call and the time go in; a reply comes out, and what must be persisted and sent gathers
//! in [`Effects`].
//!
//! The owner's side of the contract: a reply that acknowledges a change or carries a command leaves only after every
//! edit made so far is on disk.

mod access;
mod acl;
mod admin;
mod attributes;
pub mod audit;
mod balancing;
mod copies;
mod extended;
mod full_reports;
mod inspection;
mod leftovers;
mod locations;
mod mending;
mod names;
mod open_blocks;
mod protected;
mod quotas;
mod reading;
mod recovery;
mod redundancy;
mod reports;
mod reshaping;
mod room;
mod safe_mode;
mod salvage;
mod status;
mod surplus;
mod trash;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use howdah_protocol::{CallContext, RemoteError};
use howdah_runtime::Watched;

use crate::Config;
use crate::datanodes::Datanodes;
use crate::journal::JournalRoom;
use crate::namespace::edit::Edit;
use crate::namespace::{Client, Namespace};
use copies::Copies;
use full_reports::FullReports;
use leftovers::{Leftover, Leftovers};
use open_blocks::OpenBlocks;
use recovery::Attempt;
use redundancy::Redundancy;
use safe_mode::SafeMode;
use salvage::Salvage;

type Result<T> = std::result::Result<T, RemoteError>;

/// A DataNode learns of a restart at one heartbeat, registers, and is fit after the next.
const RETURN_HEARTBEATS: u32 = 3;

/// Well inside a DataNode's call timeout.
const DATANODE_WAIT: Duration = Duration::from_secs(30);
/// Blocks looked at in one go by work that could otherwise hold up calls: about a millisecond's worth.
const SLICE: usize = 4096;

pub struct Namesystem {
    config: Config,
    namespace: Namespace,
    datanodes: Datanodes,
    /// Clients past their soft limit.
    lapsed: BTreeSet<Client>,
    /// From where each client last renewed its lease.
    machines: BTreeMap<Client, IpAddr>,
    /// By file id.
    recoveries: BTreeMap<u64, Attempt>,
    /// Until then, DataNodes that ran before this NameNode did are expected back.
    nodes_return_by: Instant,
    safe_mode: SafeMode,
    journal_room: Watched<JournalRoom>,
    full_reports: FullReports,
    redundancy: Redundancy,
    leftovers: Leftovers,
    open_blocks: OpenBlocks,
    salvage: Salvage,
    copies: Copies,
    random: fastrand::Rng,
    pub effects: Effects,
}

#[derive(Default)]
pub struct Effects {
    /// Encoded, for the journal.
    pub edits: Vec<u8>,
    pub leases: Vec<LeaseChange>,
    /// Calls that wait for one of these should be tried again.
    pub news: Vec<Awaited>,
}

pub enum LeaseChange {
    Renew(Client),
    Release(Client),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    /// A report of the block with this id.
    Replica(u64),
    /// A DataNode's heartbeat.
    Node,
    /// Something that a DataNode should hear of before its next heartbeat is due.
    Command,
    /// The end of the work on a full report.
    Report,
    /// The end of the safe mode of a start.
    Blocks,
}

/// Who calls, and when.
pub struct Caller<'a> {
    pub context: &'a CallContext,
    pub groups: &'a [String],
    pub now: Instant,
    pub wall_millis: u64,
    /// The call was parked, and this is not its first try.
    pub is_repeat: bool,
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
    /// Every client with an open file starts with a fresh lease.
    pub fn new(
        config: Config,
        namespace: Namespace,
        journal_room: Watched<JournalRoom>,
        now: Instant,
        seed: u64,
    ) -> Self {
        let leases = namespace.writers.clients().cloned().map(LeaseChange::Renew).collect();
        Self {
            datanodes: Datanodes::new(&config),
            nodes_return_by: now + RETURN_HEARTBEATS * config.heartbeat_interval,
            safe_mode: SafeMode::at_start(&namespace, config.replicas.safe_share),
            journal_room,
            full_reports: FullReports::default(),
            redundancy: Redundancy::default(),
            leftovers: Leftovers::new(),
            open_blocks: OpenBlocks::default(),
            salvage: Salvage::default(),
            copies: Copies::default(),
            config,
            namespace,
            lapsed: BTreeSet::new(),
            machines: BTreeMap::new(),
            recoveries: BTreeMap::new(),
            random: fastrand::Rng::with_seed(seed),
            effects: Effects { leases, ..Effects::default() },
        }
    }

    /// Until when a call that came at `arrived` may wait.
    pub fn deadline(&self, awaited: Awaited, arrived: Instant) -> Instant {
        match awaited {
            Awaited::Replica(_) | Awaited::Node => arrived + self.config.report_wait,
            Awaited::Command | Awaited::Report => arrived + DATANODE_WAIT,
            Awaited::Blocks => self.nodes_return_by,
        }
    }

    /// Whether [`Namesystem::work`] has something to do.
    pub fn has_backlog(&self) -> bool {
        self.full_reports.has_backlog() || self.redundancy.is_surveying()
    }

    /// Does one slice of the long jobs.
    pub fn work(&mut self, caller: &Caller<'_>) {
        if self.full_reports.has_backlog() { self.work_on_reports(caller) } else { self.work_on_survey(caller) }
    }

    /// Makes a change that has been checked. One that does not fit is our own bug, and the panic stops the role before
    /// it reaches the journal.
    fn commit(&mut self, edit: Edit) {
        let released = self.namespace.apply(&edit).unwrap_or_else(|misfit| panic!("{misfit}"));
        edit.append_to(&mut self.effects.edits);
        for client in released.clients {
            self.lapsed.remove(&client);
            self.machines.remove(&client);
            self.effects.leases.push(LeaseChange::Release(client));
        }
        // An append may be adding to these under the same generation.
        for (storage, replica) in released.replicas {
            self.note_leftover(Leftover { storage, replica, is_at_rest: false, is_bystander: false });
        }
        released.blocks.into_iter().for_each(|orphan| self.delete_everywhere(orphan));
        self.recoveries.retain(|file, _| self.namespace.writers.of(*file).is_some());
    }

    fn issue_generation(&mut self) -> u64 {
        let generation = self.namespace.next_generation;
        self.commit(Edit::IssueGeneration(generation));
        generation
    }
}
