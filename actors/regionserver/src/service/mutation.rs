//! Checks a Put or a Delete, and finds its cells: inside the message, or in the request's cell block.

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::Mutation;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::mutation::{DeleteKind, Durability, Kind, Value};
use howdah_table_model::{CellRef, CellRefs, CellType, Key, LATEST_TIMESTAMP, RegionInfo, Schema};

use super::refusals::{check_row, family_index, not_served, refuse_attributes};
use crate::wal::Persistence;

/// The cells of a request's block that no mutation has claimed yet.
pub struct Unclaimed<'a>(CellRefs<'a>);

impl<'a> Unclaimed<'a> {
    pub fn of(block: &'a [u8]) -> Self {
        Self(CellRefs(block))
    }

    /// Takes the cells of `mutation` whether it will be served or not, since later mutations' cells follow them.
    pub fn claim(&mut self, mutation: &Mutation) -> Result<CellRefs<'a>, RemoteError> {
        let block = self.0.0;
        for _ in 0..mutation.cell_count() {
            let cell = self.0.next().ok_or_else(|| refusal("the cell block has fewer cells than the request says"))?;
            cell.map_err(|error| refusal(format!("the cell block is malformed: {error}")))?;
        }
        Ok(CellRefs(&block[..block.len() - self.0.0.len()]))
    }
}

/// The mutations that go to one region as one atomic write.
pub struct Batch<'a> {
    region: &'a RegionInfo,
    schema: &'a Schema,
    max_cell_bytes: usize,
    default_persistence: Persistence,
    /// As the client sent them: a timestamp may still be [`LATEST_TIMESTAMP`].
    pub cells: Vec<CellRef<'a>>,
    /// The strongest that any of the mutations asks for.
    pub persistence: Persistence,
}

impl<'a> Batch<'a> {
    pub fn new(
        region: &'a RegionInfo,
        schema: &'a Schema,
        max_cell_bytes: usize,
        default_persistence: Persistence,
    ) -> Self {
        let default_persistence = persistence(schema.durability, default_persistence);
        Self { region, schema, max_cell_bytes, default_persistence, cells: Vec::new(), persistence: Persistence::None }
    }

    /// Adds all of the mutation, or none of it.
    pub fn add(&mut self, mutation: &'a Mutation, claimed: CellRefs<'a>) -> Result<(), RemoteError> {
        let start = self.cells.len();
        self.append(mutation, claimed).inspect_err(|_| self.cells.truncate(start))?;
        self.persistence = self.persistence.max(persistence(mutation.durability(), self.default_persistence));
        Ok(())
    }

    fn append(&mut self, mutation: &'a Mutation, claimed: CellRefs<'a>) -> Result<(), RemoteError> {
        let deletes = match mutation.kind() {
            Kind::Put => false,
            Kind::Delete => true,
            Kind::Append => return Err(not_served("Append")),
            Kind::Increment => return Err(not_served("Increment")),
        };
        refuse_attributes(&mutation.attributes)?;
        let start = self.cells.len();
        self.cells.extend(claimed.flatten());
        let row = mutation.row.as_deref().or(self.cells.get(start).map(|cell| cell.key.row)).unwrap_or_default();
        check_row(self.region, row)?;

        let whole_row = Key { timestamp: timestamp(mutation.timestamp, LATEST_TIMESTAMP), ..Key::first_on_row(row) };
        for family in &mutation.families {
            for value in &family.values {
                self.cells.push(inline_cell(Key { family: &family.family, ..whole_row }, value, deletes)?);
            }
        }
        if deletes && self.cells.len() == start {
            self.cells.extend(self.schema.families.iter().map(|family| CellRef {
                key: Key { family: family.name.as_bytes(), kind: CellType::DeleteFamily, ..whole_row },
                value: &[],
            }));
        }
        self.cells[start..].iter().try_for_each(|cell| self.check_cell(cell, row, deletes))
    }

    fn check_cell(&self, cell: &CellRef<'_>, row: &[u8], deletes: bool) -> Result<(), RemoteError> {
        let key = cell.key;
        family_index(self.schema, key.family)?;
        let fits_mutation = match key.kind {
            CellType::Put => !deletes,
            CellType::Delete | CellType::DeleteColumn => deletes,
            CellType::DeleteFamily | CellType::DeleteFamilyVersion => deletes && key.qualifier.is_empty(),
            CellType::Minimum | CellType::Maximum => false,
        };
        if cell.encoded_len() > self.max_cell_bytes {
            let (size, limit) = (cell.encoded_len(), self.max_cell_bytes);
            Err(refusal(format!("a cell of {size} bytes is over the limit of {limit} (hbase.server.keyvalue.maxsize)")))
        } else if key.row != row || !fits_mutation {
            let (mutation, row) = (if deletes { "Delete" } else { "Put" }, row.escape_ascii());
            Err(refusal(format!("the cell {key:?} does not belong in a {mutation} of the row \"{row}\"")))
        } else if key.timestamp < 0 {
            Err(refusal(format!("the cell {key:?} has a negative timestamp")))
        } else {
            Ok(())
        }
    }
}

fn inline_cell<'a>(family: Key<'a>, value: &'a Value, deletes: bool) -> Result<CellRef<'a>, RemoteError> {
    if !value.tags().is_empty() {
        return Err(not_served("a cell with tags"));
    }
    let (kind, qualifier) = match value.delete_kind() {
        _ if !deletes => (CellType::Put, value.qualifier()),
        DeleteKind::OneVersion => (CellType::Delete, value.qualifier()),
        DeleteKind::AllVersions => (CellType::DeleteColumn, value.qualifier()),
        DeleteKind::Family => (CellType::DeleteFamily, &[][..]),
        DeleteKind::FamilyVersion => (CellType::DeleteFamilyVersion, &[][..]),
    };
    let key = Key { qualifier, timestamp: timestamp(value.timestamp, family.timestamp), kind, ..family };
    Ok(CellRef { key, value: if deletes { &[] } else { value.value() } })
}

/// The wire's unsigned field holds a Java `long`.
fn timestamp(stated: Option<u64>, otherwise: i64) -> i64 {
    stated.map_or(otherwise, |timestamp| timestamp as i64)
}

fn persistence(stated: Durability, default: Persistence) -> Persistence {
    match stated {
        Durability::UseDefault => default,
        Durability::SkipWal => Persistence::None,
        Durability::AsyncWal => Persistence::Flushed,
        Durability::SyncWal => default.max(Persistence::Flushed),
        Durability::FsyncWal => Persistence::Synced,
    }
}
