//! Requests about a whole table.

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::{self, FamilySchema, GetSchemaAlterStatusResponse, TableSchema, exception};
use howdah_table_model::{MAX_ROW_BYTES, RegionInfo, Resource, SYSTEM_NAMESPACE, Schema, TableName};

use crate::procedures::{Goal, Task};
use crate::region::{Intent, Region};
use crate::state::{Now, Phase, State, Table};

/// Each change of a table stores and sends all of its regions, and a new Master or server handles those of all tables.
const MAX_REGIONS: usize = 100_000;

pub enum Change {
    Schema(TableSchema),
    AddFamily(FamilySchema),
    ModifyFamily(FamilySchema),
    DeleteFamily(Bytes),
}

impl State {
    pub fn table(&self, name: &TableName) -> Result<&Table, RemoteError> {
        self.record.tables.get(name).ok_or_else(|| not_found(name))
    }

    pub fn create(&mut self, schema: TableSchema, mut split_keys: Vec<Bytes>, id: u64) -> Result<Task, RemoteError> {
        let schema = Schema::from_wire(schema)?;
        self.admit_table(&schema, split_keys.len() + 1)?;
        let name = schema.name.clone();
        split_keys.push(Bytes::new());
        split_keys.sort();
        if !split_keys.is_sorted_by(|left, right| left < right) {
            return Err(exception::refusal("split keys must be distinct and not empty"));
        }
        let regions = new_regions(&name, &split_keys, id);
        regions.iter().try_for_each(|region| check_name(&region.info))?;
        self.record.edit().tables.insert(name.clone(), Table::new(schema, Phase::Enabling, regions));
        Ok(Some((Goal::Phase, name)))
    }

    /// Whether such a table may be made.
    pub fn admit_table(&self, schema: &Schema, regions: usize) -> Result<(), RemoteError> {
        schema.admit(None)?;
        check_not_system(&schema.name)?;
        self.namespace(schema.name.namespace())?;
        if self.record.tables.contains_key(&schema.name) {
            return Err(RemoteError::new(exception::TABLE_EXISTS, schema.name.as_str()));
        }
        self.check_room(regions)?;
        self.check_quotas(schema.name.namespace(), 1, regions)
    }

    pub fn change_phase(&mut self, name: &hbase::TableName, from: Phase, to: Phase) -> Result<Task, RemoteError> {
        let name = TableName::from_wire(name)?;
        self.table_in(&name, from)?;
        if from == Phase::Disabled {
            self.check_no_snapshot(&name)?;
        }
        let table = self.record.edit().table_mut(&name);
        table.phase = to;
        let mut abandoned = Vec::new();
        for region in &mut table.regions {
            let needs_serving = |intent: &mut Intent| !matches!(intent, Intent::Split(Some(_)) | Intent::Merge);
            abandoned.extend(region.intent.take_if(needs_serving).map(|_| region.procedure));
        }
        abandoned.into_iter().for_each(|id| self.fail_procedure(id, format!("table {name} was disabled meanwhile")));
        Ok(Some((Goal::Phase, name)))
    }

    /// The table's directory has been deleted.
    pub fn emptied(&mut self, name: &TableName, now: Now) {
        let id = self.allot_id(now);
        let Some(table) = self.record.edit().tables.remove(name) else { return };
        let start_keys: Vec<_> = match table.phase {
            Phase::Truncating => vec![Bytes::new()],
            Phase::TruncatingInPlace => table.regions.iter().map(|region| region.info.start_key().clone()).collect(),
            _ => return self.record.edit().permissions.forget(&Resource::table(name)),
        };
        let regions = new_regions(name, &start_keys, id);
        self.record.edit().tables.insert(name.clone(), Table::new(table.schema, Phase::Enabling, regions));
    }

    /// Flushing every family also does what was asked for some of them.
    pub fn flush(&mut self, name: &hbase::TableName, families: &[Bytes]) -> Result<Task, RemoteError> {
        let name = TableName::from_wire(name)?;
        let schema = &self.table_in(&name, Phase::Enabled)?.schema;
        match families.iter().find(|family| schema.family_index(family).is_none()) {
            Some(family) => {
                let message = format!("table {name} has no column family \"{}\"", family.escape_ascii());
                Err(RemoteError::new(exception::NO_SUCH_FAMILY, message))
            }
            None => Ok(Some((Goal::Flush, name))),
        }
    }

    /// Every region is opened anew, even of a disabled table, which is when a deleted family's cells go.
    pub fn modify(&mut self, name: &hbase::TableName, change: Change) -> Result<Task, RemoteError> {
        let name = TableName::from_wire(name)?;
        let table = self.user_table(&name)?;
        let schema = Schema::from_wire(change.apply(&table.schema)?)?;
        schema.admit(Some(&table.schema))?;
        if schema.name != name {
            return Err(exception::refusal(format!("the schema is that of {}, not of {name}", schema.name)));
        }
        self.check_no_snapshot(&name)?;
        if table.is_being_emptied() {
            return Err(RemoteError::new(exception::PLEASE_HOLD, format!("table {name} is being emptied")));
        }
        if let Some(family) = schema.families.iter().find(|family| table.dropped_families.contains(&family.name)) {
            let message = format!("the former column family {:?} of {name} is still being deleted", family.name);
            return Err(RemoteError::new(exception::PLEASE_HOLD, message));
        }
        let dropped = self.forget_grants_on_families_beyond(&schema);
        let table = self.record.edit().table_mut(&name);
        table.schema = schema;
        table.dropped_families.extend(dropped);
        table.regions.iter_mut().for_each(Region::outdate);
        Ok(Some((Goal::Schema, name)))
    }

    /// Gives the families that the table has, and is about to lose.
    pub fn forget_grants_on_families_beyond(&mut self, schema: &Schema) -> Vec<String> {
        let former = self.record.tables[&schema.name].schema.families.iter().map(|family| family.name.clone());
        let dropped = Vec::from_iter(former.filter(|family| schema.family_index(family.as_bytes()).is_none()));
        for family in &dropped {
            self.record.edit().permissions.forget(&Resource::column(&schema.name, family.as_bytes(), &[]));
        }
        dropped
    }

    pub fn alter_status(&self, name: &hbase::TableName) -> Result<GetSchemaAlterStatusResponse, RemoteError> {
        let table = self.table(&TableName::from_wire(name)?)?;
        let is_altering = self.record.procedures.values().any(|it| it.is_running(Goal::Schema, &table.schema.name));
        let outdated = table.regions.iter().filter(|region| is_altering && !region.has_current_files()).count();
        Ok(GetSchemaAlterStatusResponse { outdated_regions: outdated as u32, regions: table.regions.len() as u32 })
    }

    pub fn check_room(&self, new_regions: usize) -> Result<(), RemoteError> {
        match self.record.tables.values().map(|table| table.regions.len()).sum::<usize>() + new_regions {
            ..=MAX_REGIONS => Ok(()),
            _ => Err(exception::refusal(format!("a cluster can have at most {MAX_REGIONS} regions"))),
        }
    }

    pub fn table_in(&self, name: &TableName, phase: Phase) -> Result<&Table, RemoteError> {
        let table = self.user_table(name)?;
        let class = if phase == Phase::Enabled { exception::TABLE_NOT_ENABLED } else { exception::TABLE_NOT_DISABLED };
        if table.phase != phase {
            return Err(RemoteError::new(class, format!("table {name} is {:?}, not {phase:?}", table.phase)));
        }
        Ok(table)
    }

    fn user_table(&self, name: &TableName) -> Result<&Table, RemoteError> {
        check_not_system(name)?;
        self.table(name)
    }
}

impl Change {
    fn apply(self, schema: &Schema) -> Result<TableSchema, RemoteError> {
        let invalid = |family: &[u8], why| {
            let message = format!("the column family \"{}\" of {} {why}", family.escape_ascii(), schema.name);
            RemoteError::new(exception::INVALID_FAMILY_OPERATION, message)
        };
        let find = |family: &[u8]| schema.family_index(family).ok_or_else(|| invalid(family, "does not exist"));
        let mut wire = schema.wire().clone();
        match self {
            Self::Schema(whole) => wire = whole,
            Self::AddFamily(family) if find(&family.name).is_ok() => return Err(invalid(&family.name, "exists")),
            Self::AddFamily(family) => wire.families.push(family),
            Self::ModifyFamily(family) => {
                let index = find(&family.name)?;
                wire.families[index] = family;
            }
            Self::DeleteFamily(family) => {
                wire.families.remove(find(&family)?);
                if wire.families.is_empty() {
                    return Err(invalid(&family, "is its only one"));
                }
            }
        }
        Ok(wire)
    }
}

fn new_regions(table: &TableName, start_keys: &[Bytes], id: u64) -> Vec<Region> {
    let ends = start_keys.iter().skip(1).cloned().chain([Bytes::new()]);
    let infos = start_keys.iter().zip(ends).map(|(start, end)| RegionInfo::new(table.clone(), start.clone(), end, id));
    infos.map(Region::new).collect()
}

/// A region's name is a row of `hbase:meta`.
pub fn check_name(info: &RegionInfo) -> Result<(), RemoteError> {
    match info.name().len() {
        ..=MAX_ROW_BYTES => Ok(()),
        _ => Err(exception::refusal(format!("a split key makes a region's name exceed {MAX_ROW_BYTES} bytes"))),
    }
}

fn not_found(name: &TableName) -> RemoteError {
    RemoteError::new(exception::TABLE_NOT_FOUND, name.as_str())
}

fn check_not_system(name: &TableName) -> Result<(), RemoteError> {
    match name.namespace() {
        // The Canary makes this one itself.
        SYSTEM_NAMESPACE if name.qualifier() != "canary" => {
            Err(RemoteError::new(exception::CONSTRAINT, format!("{name} is a system table's name")))
        }
        _ => Ok(()),
    }
}
