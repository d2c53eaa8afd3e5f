//! One region's way from server to server.
//!
//! Every change is the same round: flush, close, come to rest with no server, and open at the next epoch. A split or a
//! merge replaces regions only while they are at rest, in one change of the record.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bytes::Bytes;
use howdah_table_model::RegionInfo;

use crate::state::{ProcedureId, StartCode};

/// After so many failed opens nothing waits for the region any more. It is still tried again.
const PATIENT_ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LAST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Region {
    pub info: RegionInfo,
    /// Rises with each assignment, and is stored before any server hears of it.
    pub epoch: u64,
    pub server: Option<StartCode>,
    pub files: Files,
    /// The dead servers whose logs may hold writes that no store file has, oldest first.
    pub replay: Vec<StartCode>,
    /// The regions that it was made from, until it has been opened.
    pub parents: Vec<RegionInfo>,
    /// The encoded names of retired regions in whose directories it may have files.
    pub borrows: BTreeSet<String>,
    pub intent: Option<Intent>,
    /// The last procedure that asked for something of this region or its parents.
    pub procedure: ProcedureId,
    /// It has been opened, so a directory that is missing is no sign that it is new.
    pub started: bool,
    /// Why it is not to be opened unless it is salvaged.
    pub held: Option<String>,
    /// It is to open without whatever is missing or damaged.
    pub salvaging: bool,

    /// Its server has told this Master that it is open.
    pub open: bool,
    /// A command about it is in flight.
    pub busy: bool,
    /// It has been flushed, so that it will close quickly.
    pub prepared: bool,
    /// The newest flush procedure that it has satisfied.
    pub flushed_for: ProcedureId,
    /// Where it should open next.
    pub prefers: Option<StartCode>,
    pub failure: Option<Failure>,
    /// No key was found to split it at, so it is left alone until it is this large.
    pub indivisible_below: u64,
}

/// Whether a region's files reflect its dead servers' logs, its parents and its table's schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Files {
    /// They will once it has been opened at a new epoch.
    Outdated = 0,
    /// They will once it has been opened at this epoch.
    Pending = 1,
    Current = 2,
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
    pub attempts: u32,
    pub retry_at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Open,
    /// Opens it only to bring its files up to date.
    Settle,
    Flush(ProcedureId),
    Prepare,
    FindSplitKey,
    Close,
}

/// What a table needs of its regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Serve,
    Rest,
    /// Their files are about to be deleted.
    Abandon,
}

impl Region {
    pub fn new(info: RegionInfo) -> Self {
        Self {
            info,
            epoch: 0,
            server: None,
            files: Files::Outdated,
            replay: Vec::new(),
            parents: Vec::new(),
            borrows: BTreeSet::new(),
            intent: None,
            procedure: 0,
            started: false,
            held: None,
            salvaging: false,
            open: false,
            busy: false,
            prepared: false,
            flushed_for: 0,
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
            borrows: parents.iter().flat_map(|parent| parent.borrows.iter().cloned()).chain(directories).collect(),
            procedure: parents[0].procedure,
            prefers: parents[0].prefers,
            ..Self::new(info)
        }
    }

    /// No server has it, and everything ever written to it is in its store files.
    pub fn is_at_rest(&self) -> bool {
        self.server.is_none() && self.files == Files::Current
    }

    /// It is open, and nothing is about to close it.
    pub fn is_steady(&self) -> bool {
        self.open && self.intent.is_none() && self.files == Files::Current
    }

    /// Why it cannot be opened, once that has been tried often enough.
    pub fn trouble(&self) -> Option<&str> {
        let lasting = self.failure.as_ref().filter(|failure| failure.attempts >= PATIENT_ATTEMPTS);
        self.held.as_deref().or(lasting.map(|failure| &*failure.cause))
    }

    /// It is on its way to or from a server of an enabled table, and can be expected to arrive.
    pub fn is_in_transit(&self) -> bool {
        let is_parked = self.intent == Some(Intent::StayClosed) && self.is_at_rest();
        !self.is_steady() && !is_parked && self.trouble().is_none()
    }

    pub fn needs_server(&self, demand: Demand, now: Instant) -> bool {
        let is_wanted = match demand {
            Demand::Serve => self.files != Files::Current || !self.must_rest(),
            Demand::Rest => self.files != Files::Current,
            Demand::Abandon => false,
        };
        let may_try = self.held.is_none() && self.failure.as_ref().is_none_or(|failure| failure.retry_at <= now);
        self.server.is_none() && is_wanted && may_try
    }

    pub fn destination(&self) -> Option<StartCode> {
        if let Some(Intent::Move(server)) = self.intent { Some(server) } else { self.prefers }
    }

    pub fn assign(&mut self, server: StartCode) {
        self.intent.take_if(|intent| matches!(intent, Intent::Move(_)));
        (self.server, self.epoch, self.files, self.prefers) = (Some(server), self.epoch + 1, Files::Pending, None);
    }

    /// Its server has died. `heir` is the same server's next incarnation.
    pub fn orphan(&mut self, heir: Option<StartCode>) {
        self.replay.extend(self.server.take());
        (self.files, self.prefers, self.failure) = (Files::Outdated, heir, None);
        (self.open, self.busy, self.prepared) = (false, false, false);
    }

    /// For a region that has a server, which is `evicting` when it is about to stop.
    pub fn next_step(&self, demand: Demand, evicting: bool, flush: ProcedureId) -> Option<Step> {
        let leaves = demand != Demand::Serve || evicting || self.must_rest() || self.is_moving();
        let close = if self.open && !self.prepared && demand == Demand::Serve { Step::Prepare } else { Step::Close };
        Some(match self.files {
            _ if self.busy => return None,
            _ if demand == Demand::Abandon => Step::Close,
            Files::Outdated => close,
            Files::Pending if leaves => Step::Settle,
            Files::Current if leaves => close,
            _ if !self.open => Step::Open,
            _ if self.intent == Some(Intent::Split(None)) && !self.prepared => Step::Prepare,
            _ if self.intent == Some(Intent::Split(None)) => Step::FindSplitKey,
            _ if self.flushed_for < flush => Step::Flush(flush),
            _ => return None,
        })
    }

    /// Whether something changed that is stored or published.
    pub fn complete(&mut self, step: Step, demand: Demand) -> bool {
        match step {
            Step::Open | Step::Settle => {
                (self.open, self.failure) = (step == Step::Open, None);
                (self.replay, self.parents, self.started, self.salvaging) = (Vec::new(), Vec::new(), true, false);
                if self.files == Files::Pending {
                    self.files = Files::Current;
                }
            }
            Step::Close => {
                let former = self.server.take();
                self.prefers = former.filter(|_| demand == Demand::Serve && self.failure.is_none());
                (self.open, self.prepared) = (false, false);
            }
            Step::Flush(procedure) => self.flushed_for = procedure,
            Step::Prepare => self.prepared = true,
            Step::FindSplitKey => {}
        }
        matches!(step, Step::Open | Step::Settle | Step::Close)
    }

    /// `server` has refused to open it. It is closed there, and tried elsewhere after a pause.
    pub fn fail(&mut self, server: StartCode, cause: String, now: Instant) {
        let attempts = self.failure.as_ref().map_or(0, |failure| failure.attempts).saturating_add(1);
        if attempts >= PATIENT_ATTEMPTS && self.trouble().is_none() {
            log::warn!("the region {} cannot be opened, and will be tried again: {cause}", self.name());
        }
        // An operator agrees to the losses of now, and not to whatever may happen later.
        self.salvaging &= attempts < PATIENT_ATTEMPTS;
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(attempts - 1)).min(LAST_PAUSE);
        (self.files, self.failure) =
            (Files::Outdated, Some(Failure { cause, server, attempts, retry_at: now + pause }));
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.info.name().escape_ascii()
    }

    fn is_moving(&self) -> bool {
        matches!(self.intent, Some(Intent::Move(_)))
    }

    fn must_rest(&self) -> bool {
        matches!(self.intent, Some(Intent::Split(Some(_)) | Intent::Merge | Intent::StayClosed))
    }
}
