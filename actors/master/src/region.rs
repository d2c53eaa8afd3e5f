//! One region: its [state](crate::region_state), where it is meant to go, and what its server must do next for that.
//!
//! Every change is the same round: preflush, close, and open at the next epoch. A split or a merge replaces regions
//! only while they are closed, in one change of the record.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bytes::Bytes;
use howdah_protocol::hbase::cluster::Link;
use howdah_runtime::Backoff;
use howdah_table_model::RegionInfo;

use crate::region_state::{Event, Files, RegionState};
use crate::state::{ProcedureId, StartCode};

/// After so many failed opens nothing waits for the region any more. It is still tried again.
const PATIENT_ATTEMPTS: u32 = 4;
const OPEN_BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));

#[derive(Debug)]
pub struct Region {
    pub info: RegionInfo,
    /// Rises with each assignment, and is stored before any server hears of it.
    pub epoch: u64,
    /// In a cell only because a preflush is not stored.
    state: Cell<RegionState>,
    /// The dead servers whose logs may hold writes that no store file has, oldest first.
    pub replay: Vec<StartCode>,
    /// The regions that it was made from, until it has been opened.
    pub parents: Vec<RegionInfo>,
    /// The files of the snapshot that it was made from, likewise.
    pub links: Vec<Link>,
    /// The encoded names of retired regions in whose directories it may have files, and the paths of its links.
    pub references: BTreeSet<String>,
    pub intent: Option<Intent>,
    /// The last procedure that asked for something of this region or its parents.
    pub procedure: ProcedureId,
    /// It has been opened, so a directory that is missing is no sign that it is new.
    pub started: bool,
    /// Why it is not to be opened unless it is salvaged.
    pub held: Option<String>,
    /// It is to open without whatever is missing or damaged.
    pub salvaging: bool,

    /// What its server has been told and has not answered. There is one at a time.
    in_flight: Cell<Option<RegionOp>>,
    /// The newest flush procedure that it has satisfied.
    flushed_for: Cell<ProcedureId>,
    /// Where it should open next.
    pub prefers: Option<StartCode>,
    pub failure: Option<Failure>,
    /// No key was found to split it at, so it is left alone until it is this large.
    pub indivisible_below: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Intent {
    Move(StartCode),
    /// Without a key, its server is asked for one.
    Split(Option<Bytes>),
    /// With the neighbours that have the same procedure.
    Merge,
    StayClosed,
}

#[derive(Debug)]
pub struct Failure {
    pub cause: String,
    pub server: StartCode,
    /// It counts the failed opens.
    pub backoff: Backoff,
    pub retry_at: Instant,
}

/// What a server is told to do with a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RegionOp {
    Open,
    /// Opens it only to bring its files up to date.
    Refresh,
    Flush(ProcedureId),
    /// Flushes it while it serves, so that it will close quickly.
    Preflush,
    FindSplitKey,
    Close,
}

/// What a table needs of its regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Serve,
    Close,
    /// Their files are about to be deleted.
    Abandon,
}

impl Region {
    pub fn new(info: RegionInfo) -> Self {
        Self::in_state(info, RegionState::Offline)
    }

    pub fn in_state(info: RegionInfo, state: RegionState) -> Self {
        Self {
            info,
            epoch: 0,
            state: state.into(),
            replay: Vec::new(),
            parents: Vec::new(),
            links: Vec::new(),
            references: BTreeSet::new(),
            intent: None,
            procedure: 0,
            started: false,
            held: None,
            salvaging: false,
            in_flight: Cell::default(),
            flushed_for: Cell::default(),
            prefers: None,
            failure: None,
            indivisible_below: 0,
        }
    }

    /// Its epochs go on from its parents', because clients take the location with the greater one for the newer.
    pub fn descended_from(parents: &[Self], info: RegionInfo) -> Self {
        let directories = parents.iter().map(|parent| parent.info.encoded_name().to_owned());
        Self {
            epoch: parents.iter().map(|parent| parent.epoch).max().unwrap_or(0),
            parents: parents.iter().map(|parent| parent.info.clone()).collect(),
            references: parents
                .iter()
                .flat_map(|parent| parent.references.iter().cloned())
                .chain(directories)
                .collect(),
            procedure: parents[0].procedure,
            prefers: parents[0].prefers,
            ..Self::new(info)
        }
    }

    pub fn state(&self) -> RegionState {
        self.state.get()
    }

    pub fn server(&self) -> Option<StartCode> {
        self.state().server()
    }

    /// Its server has told this Master that it serves.
    pub fn is_open(&self) -> bool {
        matches!(self.state(), RegionState::Open { .. } | RegionState::Reopening { .. })
    }

    /// No server has it, and everything ever written to it is in its store files.
    pub fn is_closed(&self) -> bool {
        self.state() == RegionState::Closed
    }

    /// It is open, and nothing is about to close it.
    pub fn is_steady(&self) -> bool {
        matches!(self.state(), RegionState::Open { .. }) && self.intent.is_none()
    }

    pub fn has_current_files(&self) -> bool {
        self.state().files() == Files::Current
    }

    pub fn has_op_in_flight(&self) -> bool {
        self.in_flight.get().is_some()
    }

    pub fn is_flushed_for(&self, procedure: ProcedureId) -> bool {
        self.flushed_for.get() >= procedure
    }

    /// Why it cannot be opened, once that has been tried often enough.
    pub fn trouble(&self) -> Option<&str> {
        let lasting = self.failure.as_ref().filter(|failure| failure.backoff.failures() >= PATIENT_ATTEMPTS);
        self.held.as_deref().or(lasting.map(|failure| &*failure.cause))
    }

    /// It is on its way to or from a server of an enabled table, and can be expected to arrive.
    pub fn is_in_transition(&self) -> bool {
        let is_parked = self.intent == Some(Intent::StayClosed) && self.is_closed();
        !self.is_steady() && !is_parked && self.trouble().is_none()
    }

    pub fn needs_server(&self, demand: Demand, now: Instant) -> bool {
        let is_wanted = match self.state() {
            RegionState::Offline => demand != Demand::Abandon,
            RegionState::Closed => demand == Demand::Serve && !self.must_close(),
            _ => false,
        };
        is_wanted && self.held.is_none() && self.failure.as_ref().is_none_or(|failure| failure.retry_at <= now)
    }

    pub fn destination(&self) -> Option<StartCode> {
        if let Some(Intent::Move(server)) = self.intent { Some(server) } else { self.prefers }
    }

    pub fn assign(&mut self, server: StartCode) {
        self.intent.take_if(|intent| matches!(intent, Intent::Move(_)));
        self.transition(Event::Assigned(server));
        (self.epoch, self.prefers) = (self.epoch + 1, None);
    }

    /// `successor` is the same server's next incarnation.
    pub fn server_died(&mut self, successor: Option<StartCode>) {
        self.replay.extend(self.server());
        self.transition(Event::ServerDied);
        (self.prefers, self.failure) = (successor, None);
        self.in_flight.set(None);
    }

    /// It has to be opened at a new epoch, and may be tried at once.
    pub fn outdate(&mut self) {
        self.transition(Event::Outdated);
        self.failure = None;
    }

    pub fn cancel_intent(&mut self) {
        self.transition(Event::Cancelled);
        self.intent = None;
    }

    /// Its server is `evicting` when that is about to stop. `flush` is its table's newest running flush.
    pub fn next_op(&self, demand: Demand, evicting: bool, flush: ProcedureId) -> Option<RegionOp> {
        use RegionState::*;
        if self.has_op_in_flight() {
            return None;
        }
        let leaves = demand != Demand::Serve || evicting || self.must_close() || self.is_moving();
        // A preflush shortens the time without a server, which a table that is to serve no more does not notice.
        let preflushes = demand == Demand::Serve && self.state().needs_preflush();
        let close = if preflushes { RegionOp::Preflush } else { RegionOp::Close };
        match self.state() {
            Offline | Closed => None,
            Opening(_) if demand == Demand::Abandon => Some(RegionOp::Close),
            Opening(_) if leaves => Some(RegionOp::Refresh),
            Unconfirmed(_) | Open { .. } if leaves => Some(close),
            Aborting(_) | Reopening { .. } => Some(close),
            Opening(_) | Unconfirmed(_) => Some(RegionOp::Open),
            // The key is the middle of a store file, so the cells in memory have to be in one first.
            Open { preflushed, .. } if self.intent == Some(Intent::Split(None)) => {
                Some(if preflushed { RegionOp::FindSplitKey } else { RegionOp::Preflush })
            }
            Open { .. } => (!self.is_flushed_for(flush)).then_some(RegionOp::Flush(flush)),
        }
    }

    pub fn begin_op(&self, op: RegionOp) {
        assert_eq!(self.in_flight.replace(Some(op)), None, "two commands are in flight for {}", self.name());
    }

    /// The command is over, whatever its outcome.
    pub fn end_op(&self, op: RegionOp) {
        assert_eq!(self.in_flight.take(), Some(op), "another command was in flight for {}", self.name());
    }

    pub fn flushed(&self, procedure: ProcedureId) {
        self.flushed_for.set(procedure);
    }

    pub fn preflushed(&self) {
        self.state.set(self.state().after(Event::Preflushed));
    }

    /// Its server has committed a manifest with all that the logs and the parents had for it.
    pub fn opened(&mut self, serves: bool) {
        self.transition(if serves { Event::Opened } else { Event::Refreshed });
        (self.replay, self.parents, self.links) = Default::default();
        (self.started, self.salvaging, self.failure) = (true, false, None);
    }

    pub fn closed(&mut self, demand: Demand) {
        self.prefers = self.server().filter(|_| demand == Demand::Serve && self.failure.is_none());
        self.transition(Event::Closed);
    }

    /// `server` has refused to open it. It is closed there, and tried elsewhere after a pause.
    pub fn open_refused(&mut self, server: StartCode, cause: String, now: Instant) {
        let mut backoff = self.failure.as_ref().map_or(OPEN_BACKOFF, |failure| failure.backoff);
        let pause = backoff.next_pause(self.info.id().wrapping_add(self.epoch));
        let attempts = backoff.failures();
        if attempts >= PATIENT_ATTEMPTS && self.trouble().is_none() {
            log::warn!("the region {} cannot be opened, and will be tried again: {cause}", self.name());
        }
        // An operator agrees to the losses of now, and not to whatever may happen later.
        self.salvaging &= attempts < PATIENT_ATTEMPTS;
        self.failure = Some(Failure { cause, server, backoff, retry_at: now + pause });
        self.transition(Event::OpenRefused);
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.info.name().escape_ascii()
    }

    fn transition(&mut self, event: Event) {
        self.state.set(self.state().after(event));
    }

    fn is_moving(&self) -> bool {
        matches!(self.intent, Some(Intent::Move(_)))
    }

    fn must_close(&self) -> bool {
        matches!(self.intent, Some(Intent::Split(Some(_)) | Intent::Merge | Intent::StayClosed))
    }
}
