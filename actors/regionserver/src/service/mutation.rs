//! Checks mutations, and finds their cells: inside the message, or in the request's cell block.

use std::collections::BTreeSet;
use std::ops::Range;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::mutation::{DeleteKind, Durability, Kind, Value};
use howdah_protocol::hbase::{Mutation, TimeRange, Uuid};
use howdah_table_model::{
    CLUSTER_IDS_ATTRIBUTE, CellRef, CellRefs, CellType, Key, LATEST_TIMESTAMP, RegionInfo, Schema, decode_cluster_ids,
};

use super::refusals::{check_row, family_index, not_served, refuse_attributes};
use crate::region::Origin;
use crate::wal::Persistence;

/// That a write can have come through.
const MAX_CLUSTER_IDS: usize = 64;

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

/// Whether mutations of this kind change the value that they find: increments and appends.
pub fn is_delta(kind: Kind) -> bool {
    matches!(kind, Kind::Increment | Kind::Append)
}

/// One mutation of a [`Batch`].
pub struct Change<'a> {
    pub kind: Kind,
    pub row: &'a [u8],
    /// Among the batch's. Those of an increment or append are in their order.
    pub cells: Range<usize>,
    pub ttl_millis: Option<i64>,
    /// Where an increment or append looks for the old values.
    pub time_range: Option<TimeRange>,
    pub returns_cells: bool,
}

/// The mutations that go to one region as one atomic write.
pub struct Batch<'a> {
    region: &'a RegionInfo,
    schema: &'a Schema,
    max_cell_bytes: usize,
    default_persistence: Persistence,
    pub changes: Vec<Change<'a>>,
    /// As the client sent them: a timestamp may still be [`LATEST_TIMESTAMP`].
    pub cells: Vec<CellRef<'a>>,
    /// The strongest that any of the mutations asks for.
    pub persistence: Persistence,
    /// The last that any of them has, or zero.
    pub nonce: u64,
    /// The other clusters that have all of them already.
    cluster_ids: Vec<Uuid>,
}

impl<'a> Batch<'a> {
    pub fn new(
        region: &'a RegionInfo,
        schema: &'a Schema,
        max_cell_bytes: usize,
        default_persistence: Persistence,
    ) -> Self {
        Self {
            region,
            schema,
            max_cell_bytes,
            default_persistence: persistence(schema.durability, default_persistence),
            changes: Vec::new(),
            cells: Vec::new(),
            persistence: Persistence::None,
            nonce: 0,
            cluster_ids: Vec::new(),
        }
    }

    /// Adds all of the mutation, or none of it.
    pub fn add(&mut self, mutation: &'a Mutation, claimed: CellRefs<'a>) -> Result<(), RemoteError> {
        let (start, cluster_ids) = (self.cells.len(), cluster_ids(mutation)?);
        let change = self.append(mutation, claimed).inspect_err(|_| self.cells.truncate(start))?;
        match self.changes.is_empty() {
            true => self.cluster_ids = cluster_ids,
            false => self.cluster_ids.retain(|id| cluster_ids.contains(id)),
        }
        self.changes.push(change);
        self.persistence = self.persistence.max(persistence(mutation.durability(), self.default_persistence));
        self.nonce = mutation.nonce.filter(|nonce| *nonce != 0).unwrap_or(self.nonce);
        Ok(())
    }

    /// A write is logged with one list of clusters. With any other, some of its mutations would go round again.
    pub fn is_of_same_origin(&self, mutation: &Mutation) -> bool {
        self.changes.is_empty() || cluster_ids(mutation).is_ok_and(|ids| ids == self.cluster_ids)
    }

    pub fn origin(&self) -> Origin {
        Origin { mutations: self.changes.len() as u64, cluster_ids: self.cluster_ids.clone() }
    }

    /// Whether what is written depends on what is there.
    pub fn reads(&self) -> bool {
        self.changes.iter().any(|change| is_delta(change.kind)) || self.cells.iter().any(|it| deletes_newest(it.key))
    }

    /// Whether a mutation may have to see an earlier one, or be stamped after it. Of puts alone the later wins anyway.
    pub fn depends_on_order(&self) -> bool {
        let mut rows = BTreeSet::new();
        self.changes.len() > 1
            && self.changes.iter().any(|change| change.kind != Kind::Put)
            && (self.reads() || self.cells.iter().any(|cell| cell.key.timestamp == LATEST_TIMESTAMP))
            && !self.changes.iter().all(|change| rows.insert(change.row))
    }

    pub fn check_size(&self, bytes: usize) -> Result<(), RemoteError> {
        let limit = self.max_cell_bytes;
        let too_big =
            || format!("a cell of {bytes} bytes is over the limit of {limit} (hbase.server.keyvalue.maxsize)");
        (bytes <= limit).then_some(()).ok_or_else(|| refusal(too_big()))
    }

    fn append(&mut self, mutation: &'a Mutation, claimed: CellRefs<'a>) -> Result<Change<'a>, RemoteError> {
        let kind = Kind::try_from(mutation.kind.unwrap_or_default())
            .map_err(|unknown| refusal(format!("{} is not a kind of mutation", unknown.0)))?;
        refuse_attributes(&mutation.attributes)?;
        let start = self.cells.len();
        self.cells.extend(claimed.flatten());
        let row = mutation.row.as_deref().or(self.cells.get(start).map(|cell| cell.key.row)).unwrap_or_default();
        check_row(self.region, row)?;

        let whole_row = Key { timestamp: timestamp(mutation.timestamp, LATEST_TIMESTAMP), ..Key::first_on_row(row) };
        for family in &mutation.families {
            for value in &family.values {
                self.cells.push(inline_cell(Key { family: &family.family, ..whole_row }, value, kind)?);
            }
        }
        if kind == Kind::Delete && self.cells.len() == start {
            self.cells.extend(self.schema.families.iter().map(|family| CellRef {
                key: Key { family: family.name.as_bytes(), kind: CellType::DeleteFamily, ..whole_row },
                value: &[],
            }));
        }
        self.cells[start..].iter().try_for_each(|cell| self.check_cell(cell, row, kind))?;
        if is_delta(kind) {
            self.cells[start..].sort_by_key(|cell| cell.key);
        }
        Ok(Change {
            kind,
            row,
            cells: start..self.cells.len(),
            ttl_millis: ttl_millis(mutation)?,
            time_range: mutation.time_range,
            returns_cells: is_delta(kind) && attribute(mutation, "_rr_") != Some(&[0]),
        })
    }

    fn check_cell(&self, cell: &CellRef<'_>, row: &[u8], kind: Kind) -> Result<(), RemoteError> {
        let (key, deletes) = (cell.key, kind == Kind::Delete);
        family_index(self.schema, key.family)?;
        self.check_size(cell.encoded_len())?;
        let fits_mutation = match key.kind {
            CellType::Put => !deletes,
            CellType::Delete | CellType::DeleteColumn => deletes,
            CellType::DeleteFamily | CellType::DeleteFamilyVersion => deletes && key.qualifier.is_empty(),
            CellType::Minimum | CellType::Maximum => false,
        };
        if key.row != row || !fits_mutation {
            let row = row.escape_ascii();
            Err(refusal(format!("the cell {key:?} does not belong in this {kind:?} of the row \"{row}\"")))
        } else if key.timestamp < 0 {
            Err(refusal(format!("the cell {key:?} has a negative timestamp")))
        } else {
            Ok(())
        }
    }
}

/// Whether this is a delete of one version that leaves it to the server to say which.
pub fn deletes_newest(key: Key<'_>) -> bool {
    key.kind == CellType::Delete && key.timestamp == LATEST_TIMESTAMP
}

fn attribute<'a>(mutation: &'a Mutation, name: &str) -> Option<&'a [u8]> {
    mutation.attributes.iter().rfind(|attribute| attribute.name == name).map(|attribute| attribute.value())
}

fn cluster_ids(mutation: &Mutation) -> Result<Vec<Uuid>, RemoteError> {
    let Some(bytes) = attribute(mutation, CLUSTER_IDS_ATTRIBUTE) else { return Ok(Vec::new()) };
    let ids = decode_cluster_ids(bytes).filter(|ids| ids.len() <= MAX_CLUSTER_IDS);
    ids.ok_or_else(|| refusal(format!("{CLUSTER_IDS_ATTRIBUTE} is not a list of up to {MAX_CLUSTER_IDS} clusters")))
}

fn ttl_millis(mutation: &Mutation) -> Result<Option<i64>, RemoteError> {
    let Some(bytes) = attribute(mutation, "_ttl") else { return Ok(None) };
    match bytes.try_into().map(i64::from_be_bytes) {
        Err(_) => Err(refusal(format!("a TTL has 8 bytes, not {}", bytes.len()))),
        Ok(i64::MAX) => Ok(None),
        Ok(_) if mutation.kind() == Kind::Delete => Err(not_served("a Delete with a TTL")),
        Ok(millis) => Ok(Some(millis)),
    }
}

fn inline_cell<'a>(family: Key<'a>, value: &'a Value, mutation: Kind) -> Result<CellRef<'a>, RemoteError> {
    if !value.tags().is_empty() {
        return Err(not_served("a cell with tags"));
    }
    let (kind, qualifier) = match value.delete_kind() {
        _ if mutation != Kind::Delete => (CellType::Put, value.qualifier()),
        DeleteKind::OneVersion => (CellType::Delete, value.qualifier()),
        DeleteKind::AllVersions => (CellType::DeleteColumn, value.qualifier()),
        DeleteKind::Family => (CellType::DeleteFamily, &[][..]),
        DeleteKind::FamilyVersion => (CellType::DeleteFamilyVersion, &[][..]),
    };
    // Only a Put hands its own timestamp down to its cells.
    let unstated = if mutation == Kind::Put { family.timestamp } else { LATEST_TIMESTAMP };
    let key = Key { qualifier, timestamp: timestamp(value.timestamp, unstated), kind, ..family };
    Ok(CellRef { key, value: if mutation == Kind::Delete { &[] } else { value.value() } })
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
