//! An administrator's requests. Each is checked, recorded as a change of the state, and carried out by the plan.

use std::cell::Cell;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::get_procedure_result_response::State as Progress;
use howdah_protocol::hbase::{SnapshotDescription, exception, get_procedures_response as listed};
use howdah_table_model::TableName;

use crate::region::{Demand, Region};
use crate::state::{Now, Phase, ProcedureId, State, Table};

/// A finished procedure answers retries and polls for as long as a client's default operation timeout.
const KEEP_FINISHED_MILLIS: u64 = 20 * 60 * 1000;
const MAX_PROCEDURES: usize = 4096;

/// A client's nonce group and nonce.
pub type Nonce = (u64, u64);

#[derive(Debug, Default)]
pub struct Procedure {
    /// Without one it is done as soon as it is stored.
    pub task: Task,
    pub nonce: Option<Nonce>,
    pub finished_millis: Option<u64>,
    pub failure: Option<String>,
    /// What a salvage has given up.
    pub lost: Vec<String>,
    /// The version of the catalog that shows its effect.
    pub shown_in: u64,
    /// The one that it takes.
    pub snapshot: Option<SnapshotDescription>,
    /// An attempt at that is under way.
    pub busy: Cell<bool>,
    /// Why the last attempt failed. It is not stored.
    pub setback: Option<String>,
}

pub type Task = Option<(Goal, TableName)>;

/// What a procedure waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Goal {
    /// The table is enabled, disabled or gone.
    Phase = 0,
    Flush = 1,
    /// Each region has been opened with the new schema.
    Schema = 2,
    /// The regions that bear the procedure's id have arrived.
    Regions = 3,
    Snapshot = 4,
}

impl Procedure {
    pub fn is_running(&self, goal: Goal, table: &TableName) -> bool {
        self.finished_millis.is_none() && self.is_for(goal, table)
    }

    fn is_for(&self, goal: Goal, table: &TableName) -> bool {
        self.task.as_ref().is_some_and(|task| (task.0, &task.1) == (goal, table))
    }
}

impl State {
    /// `begin` gets the procedure's id, which is also fit for new regions. If it fails it must change nothing.
    pub fn submit(
        &mut self,
        nonce: Nonce,
        now: Now,
        begin: impl FnOnce(&mut Self, ProcedureId) -> Result<Task, RemoteError>,
    ) -> Result<ProcedureId, RemoteError> {
        let nonce = (nonce.1 != 0).then_some(nonce);
        let mut procedures = self.record.procedures.iter();
        if let Some((id, _)) = procedures.find(|(_, procedure)| nonce.is_some() && procedure.nonce == nonce) {
            return Ok(*id);
        }
        if self.running_procedures().count() >= MAX_PROCEDURES {
            return Err(RemoteError::new(exception::PLEASE_HOLD, format!("{MAX_PROCEDURES} procedures are running")));
        }
        let task = begin(self, self.next_id(now))?;
        let id = self.allot_id(now);
        self.make_room(now);
        self.record.edit().procedures.insert(id, Procedure { task, nonce, ..Procedure::default() });
        Ok(id)
    }

    /// A procedure has finished only once no server can answer from a catalog that lacks its effect.
    pub fn progress(&self, id: ProcedureId) -> Progress {
        let Some(procedure) = self.record.procedures.get(&id) else { return Progress::NotFound };
        let mut versions = self.record.servers.values().map(|server| server.catalog_version.get());
        let is_shown = procedure.shown_in <= self.catalog.version && versions.all(|held| held >= procedure.shown_in);
        if procedure.finished_millis.is_some() && is_shown { Progress::Finished } else { Progress::Running }
    }

    pub fn outcome(&self, id: ProcedureId) -> Result<(), RemoteError> {
        let failure = self.record.procedures.get(&id).and_then(|procedure| procedure.failure.clone());
        failure.map_or(Ok(()), |cause| Err(exception::refusal(cause)))
    }

    pub fn fail_procedure(&mut self, id: ProcedureId, cause: String) {
        if let Some(procedure) = self.record.edit().procedures.get_mut(&id).filter(|it| it.finished_millis.is_none()) {
            procedure.failure = Some(cause);
        }
    }

    /// The newest procedure of this kind, for clients that ask by the table's name.
    pub fn last_procedure(&self, goal: Goal, table: &TableName) -> Option<ProcedureId> {
        self.record.procedures.iter().rfind(|(_, procedure)| procedure.is_for(goal, table)).map(|(id, _)| *id)
    }

    /// Moves tables into the phase that their regions have reached, and finishes the procedures that waited for it.
    pub fn finish_procedures(&mut self, now: Now) {
        for name in self.record.restless_tables_where(Table::has_lost_dropped_families) {
            self.record.edit().table_mut(&name).dropped_families.clear();
        }
        for name in self.record.restless_tables_where(|table| table.reached_phase() != table.phase) {
            let table = self.record.edit().table_mut(&name);
            table.phase = table.reached_phase();
        }
        let outcome = |(id, procedure): (&ProcedureId, &Procedure)| {
            let task = procedure.task.as_ref().and_then(|(goal, name)| Some((*goal, self.record.tables.get(name)?)));
            Some((*id, task.map_or(Some(Ok(())), |(goal, table)| goal.outcome(*id, table))?))
        };
        for (id, outcome) in Vec::from_iter(self.running_procedures().filter_map(outcome)) {
            self.finish_procedure(id, outcome, now);
        }
    }

    pub fn finish_procedure(&mut self, id: ProcedureId, outcome: Result<(), String>, now: Now) {
        let procedure = self.record.edit().procedures.get_mut(&id).expect("it is running");
        procedure.failure = procedure.failure.take().or(outcome.err());
        (procedure.finished_millis, procedure.shown_in) = (Some(now.wall_millis), self.catalog.version + 1);
    }

    /// An id is the time at which it was given, or a little later.
    pub fn list_procedures(&self) -> Vec<listed::Procedure> {
        let describe = |(&id, procedure): (&ProcedureId, &Procedure)| {
            let name =
                procedure.task.as_ref().map_or("Record".into(), |(goal, table)| format!("{goal:?} table={table}"));
            let state = match (procedure.finished_millis, &procedure.failure) {
                (None, _) => listed::procedure::State::Runnable,
                (_, None) => listed::procedure::State::Success,
                (_, Some(_)) => listed::procedure::State::Failed,
            };
            let updated_millis = procedure.finished_millis.unwrap_or(id);
            listed::Procedure { name, id, submitted_millis: id, state: state.into(), updated_millis }
        };
        self.record.procedures.iter().map(describe).collect()
    }

    pub fn running_procedures(&self) -> impl Iterator<Item = (&ProcedureId, &Procedure)> {
        self.record.procedures.restless().filter(|(_, procedure)| procedure.finished_millis.is_none())
    }

    /// Forgets finished procedures that are old, or else the oldest one if there are too many.
    fn make_room(&mut self, now: Now) {
        let procedures = &mut self.record.edit().procedures;
        let excess = (procedures.len() + 1).saturating_sub(MAX_PROCEDURES);
        let finished = procedures.iter().filter_map(|(id, procedure)| Some((*id, procedure.finished_millis?)));
        let is_old = |millis| now.wall_millis.saturating_sub(millis) >= KEEP_FINISHED_MILLIS;
        let spent = finished.enumerate().take_while(|(count, (_, millis))| *count < excess || is_old(*millis));
        Vec::from_iter(spent.map(|(_, (id, _))| id)).iter().for_each(|id| drop(procedures.remove(id)));
    }
}

impl Table {
    /// A region that cannot be opened is not waited for.
    fn reached_phase(&self) -> Phase {
        let mut healthy = self.regions.iter().filter(|region| region.trouble().is_none());
        match self.phase {
            Phase::Enabling if healthy.all(Region::is_open) => Phase::Enabled,
            Phase::Disabling if healthy.all(Region::is_closed) => Phase::Disabled,
            phase => phase,
        }
    }

    /// A region deletes the families that its schema lacks when it opens.
    fn has_lost_dropped_families(&self) -> bool {
        !self.dropped_families.is_empty() && self.regions.iter().all(Region::has_current_files)
    }
}

impl Goal {
    /// `None` while there is something to wait for. A region that cannot be opened is not waited for, but named.
    fn outcome(self, id: ProcedureId, table: &Table) -> Option<Result<(), String>> {
        let serves = table.demand() == Demand::Serve;
        let regions = table.regions.iter().filter(|region| self != Self::Regions || region.procedure == id);
        let mut healthy = regions.clone().filter(|region| region.trouble().is_none());
        let is_reached = match self {
            // Its work finishes it.
            Self::Snapshot => false,
            Self::Phase => matches!(table.phase, Phase::Enabled | Phase::Disabled),
            Self::Flush => healthy.all(|region| region.is_flushed_for(id) || region.is_closed()),
            Self::Schema | Self::Regions if !serves => healthy.all(Region::is_closed),
            Self::Schema => healthy.all(Region::has_current_files),
            Self::Regions => !healthy.any(Region::is_in_transition),
        };
        let name =
            |region: &Region| Some(format!("the region {} cannot be opened: {}", region.name(), region.trouble()?));
        is_reached.then(|| regions.filter(|it| serves || !it.links.is_empty()).find_map(name).map_or(Ok(()), Err))
    }
}
