//! An administrator's requests. Each is checked, recorded as a change of phase, and carried out by the plan.

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::get_procedure_result_response::State as Progress;
use howdah_protocol::hbase::{self, exception};
use howdah_table_model::{DEFAULT_NAMESPACE, MAX_ROW_BYTES, RegionInfo, SYSTEM_NAMESPACE, Schema, TableName};

use crate::state::{Now, Phase, Procedure, ProcedureId, Region, State, Table};

/// The whole catalog is stored and sent at each change, which stays quick up to about this size.
const MAX_REGIONS: usize = 100_000;
/// A finished procedure answers retries and polls for as long as a client's default operation timeout.
const KEEP_FINISHED_MILLIS: u64 = 20 * 60 * 1000;
const MAX_PROCEDURES: usize = 4096;

/// A client's nonce group and nonce.
pub type Nonce = (u64, u64);

#[derive(Debug)]
pub enum Order {
    Create { schema: hbase::TableSchema, split_keys: Vec<Bytes> },
    Enable(hbase::TableName),
    Disable(hbase::TableName),
    Delete(hbase::TableName),
    Flush { table: hbase::TableName, families: Vec<Bytes> },
}

impl State {
    pub fn submit(&mut self, order: Order, nonce: Nonce, now: Now) -> Result<ProcedureId, RemoteError> {
        let nonce = (nonce.1 != 0).then_some(nonce);
        let mut procedures = self.record.procedures.iter();
        if let Some((id, _)) = procedures.find(|(_, procedure)| nonce.is_some() && procedure.nonce == nonce) {
            return Ok(*id);
        }
        self.make_room(now)?;
        let is_flush = matches!(order, Order::Flush { .. });
        let table = match order {
            Order::Create { schema, split_keys } => self.create(Schema::from_wire(schema)?, split_keys, now)?,
            Order::Enable(table) => self.shift(&table, Phase::Disabled, Phase::Enabling)?,
            Order::Disable(table) => self.shift(&table, Phase::Enabled, Phase::Disabling)?,
            Order::Delete(table) => self.shift(&table, Phase::Disabled, Phase::Deleting)?,
            Order::Flush { table, families } => self.check_flush(&table, &families)?,
        };
        let id = self.allot_id(now);
        self.record.procedures.insert(id, Procedure { table, is_flush, nonce, finished_millis: None, shown_in: 0 });
        Ok(id)
    }

    /// A procedure has finished only once no server can answer from a catalog that lacks its effect.
    pub fn progress(&self, id: ProcedureId) -> Progress {
        let Some(procedure) = self.record.procedures.get(&id) else { return Progress::NotFound };
        let mut versions = self.record.servers.values().map(|server| server.catalog_version);
        let is_shown = procedure.shown_in <= self.catalog.version && versions.all(|held| held >= procedure.shown_in);
        if procedure.finished_millis.is_some() && is_shown { Progress::Finished } else { Progress::Running }
    }

    /// The newest flush of a table, for clients that ask by the table's name.
    pub fn last_flush(&self, table: &TableName) -> Option<ProcedureId> {
        let mut procedures = self.record.procedures.iter();
        procedures.rfind(|(_, procedure)| procedure.is_flush && procedure.table == *table).map(|(id, _)| *id)
    }

    /// Moves tables into the phase that their regions have reached, and finishes the procedures that waited for it.
    pub fn finish_procedures(&mut self, now: Now) {
        let mut changed = false;
        for table in self.record.tables.values_mut() {
            table.phase = match table.phase {
                Phase::Enabling if table.regions.iter().all(|region| region.open) => Phase::Enabled,
                Phase::Disabling if table.regions.iter().all(Region::is_at_rest) => Phase::Disabled,
                _ => continue,
            };
            changed = true;
        }
        let running = self.record.procedures.iter_mut().filter(|(_, procedure)| procedure.finished_millis.is_none());
        for (id, procedure) in running {
            let is_done = self.record.tables.get(&procedure.table).is_none_or(|table| match procedure.is_flush {
                true => table.regions.iter().all(|region| region.flushed_for >= *id || region.is_at_rest()),
                false => matches!(table.phase, Phase::Enabled | Phase::Disabled),
            });
            if is_done {
                (procedure.finished_millis, procedure.shown_in) = (Some(now.wall_millis), self.catalog.version + 1);
                changed = true;
            }
        }
        if changed {
            self.changed();
        }
    }

    pub fn table(&self, name: &TableName) -> Result<&Table, RemoteError> {
        self.record.tables.get(name).ok_or_else(|| RemoteError::new(exception::TABLE_NOT_FOUND, name.as_str()))
    }

    fn create(&mut self, schema: Schema, mut split_keys: Vec<Bytes>, now: Now) -> Result<TableName, RemoteError> {
        let name = schema.name.clone();
        check_not_system(&name)?;
        check_namespace(name.namespace())?;
        if self.record.tables.contains_key(&name) {
            return Err(RemoteError::new(exception::TABLE_EXISTS, name.as_str()));
        }
        if self.record.tables.values().map(|table| table.regions.len()).sum::<usize>() + split_keys.len() >= MAX_REGIONS
        {
            return Err(exception::refusal(format!("a cluster can have at most {MAX_REGIONS} regions")));
        }
        split_keys.push(Bytes::new());
        split_keys.sort();
        if !split_keys.is_sorted_by(|left, right| left < right) {
            return Err(exception::refusal("split keys must be distinct and not empty"));
        }
        let id = self.allot_id(now);
        let ends = split_keys.iter().skip(1).cloned().chain([Bytes::new()]);
        let infos =
            split_keys.iter().zip(ends).map(|(start, end)| RegionInfo::new(name.clone(), start.clone(), end, id));
        let regions: Vec<_> = infos.map(Region::new).collect();
        if regions.iter().any(|region| region.info.name().len() > MAX_ROW_BYTES) {
            return Err(exception::refusal(format!("a split key makes a region's name exceed {MAX_ROW_BYTES} bytes")));
        }
        self.record.tables.insert(name.clone(), Table { schema, phase: Phase::Enabling, regions, busy: false });
        Ok(name)
    }

    fn shift(&mut self, name: &hbase::TableName, from: Phase, to: Phase) -> Result<TableName, RemoteError> {
        let name = TableName::from_wire(name)?;
        self.require(&name, from)?;
        self.record.tables.entry(name.clone()).and_modify(|table| table.phase = to);
        Ok(name)
    }

    /// Flushing every family also does what was asked for some of them.
    fn check_flush(&self, name: &hbase::TableName, families: &[Bytes]) -> Result<TableName, RemoteError> {
        let name = TableName::from_wire(name)?;
        let schema = &self.require(&name, Phase::Enabled)?.schema;
        match families.iter().find(|family| schema.family_index(family).is_none()) {
            Some(family) => {
                let message = format!("table {name} has no column family \"{}\"", family.escape_ascii());
                Err(RemoteError::new(exception::NO_SUCH_FAMILY, message))
            }
            None => Ok(name),
        }
    }

    fn require(&self, name: &TableName, phase: Phase) -> Result<&Table, RemoteError> {
        check_not_system(name)?;
        let table = self.table(name)?;
        let class = if phase == Phase::Enabled { exception::TABLE_NOT_ENABLED } else { exception::TABLE_NOT_DISABLED };
        if table.phase != phase {
            return Err(RemoteError::new(class, format!("table {name} is {:?}, not {phase:?}", table.phase)));
        }
        Ok(table)
    }

    /// Forgets finished procedures that are old, or else the oldest one if there are too many.
    fn make_room(&mut self, now: Now) -> Result<(), RemoteError> {
        let procedures = &mut self.record.procedures;
        let mut excess = (procedures.len() + 1).saturating_sub(MAX_PROCEDURES);
        procedures.retain(|_, procedure| {
            let Some(finished) = procedure.finished_millis else { return true };
            let keep = excess == 0 && now.wall_millis.saturating_sub(finished) < KEEP_FINISHED_MILLIS;
            excess = excess.saturating_sub(1);
            keep
        });
        match excess {
            0 => Ok(()),
            _ => Err(RemoteError::new(exception::PLEASE_HOLD, format!("{MAX_PROCEDURES} procedures are running"))),
        }
    }
}

pub fn check_namespace(namespace: &str) -> Result<(), RemoteError> {
    match namespace {
        DEFAULT_NAMESPACE | SYSTEM_NAMESPACE => Ok(()),
        _ => Err(RemoteError::new(exception::NAMESPACE_NOT_FOUND, namespace)),
    }
}

fn check_not_system(name: &TableName) -> Result<(), RemoteError> {
    match name.namespace() {
        SYSTEM_NAMESPACE => Err(RemoteError::new(exception::CONSTRAINT, format!("{name} is a system table's name"))),
        _ => Ok(()),
    }
}
