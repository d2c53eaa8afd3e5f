//! The stored form of the Master's [`Record`]: its head and each of its [parts](crate::parts) is a [`Stored`] in an
//! [`Envelope`].
//!
//! Regions name their servers by start code. An address is kept only with the incarnation that had it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::envelope::{Envelope, EnvelopeError};
use howdah_protocol::hbase;
use howdah_table_model::{Grants, Invalid, RegionInfo, Schema, TableName};
use prost::{Message, Oneof};

use crate::draining::Decommission;
use crate::membership::{Contact, DeadServer, Server};
use crate::parts::Stamps;
use crate::procedures::{Goal, Procedure};
use crate::region::{Intent, Region};
use crate::region_state::{Files, RegionState};
use crate::state::{Phase, Record, Switch, Table};

const ENVELOPE: Envelope = Envelope { magic: b"HWDHMSTR", version: 5, kind: "a Master's record" };
/// Version 1 had no grants, 2 no snapshots, 3 no peers, and 4 no parts. Each new number keeps out a release that would
/// lose what it does not know.
const EARLIER_VERSIONS: [u32; 4] = [1, 2, 3, 4];

#[derive(Message)]
struct Stored {
    #[prost(string, tag = "1")]
    cluster_id: String,
    #[prost(uint64, tag = "2")]
    last_id: u64,
    #[prost(message, repeated, tag = "3")]
    servers: Vec<StoredServer>,
    #[prost(message, repeated, tag = "4")]
    dead: Vec<StoredServer>,
    #[prost(message, repeated, tag = "5")]
    tables: Vec<StoredTable>,
    #[prost(message, repeated, tag = "6")]
    procedures: Vec<StoredProcedure>,
    #[prost(uint32, tag = "7")]
    last_serial: u32,
    #[prost(string, optional, tag = "8")]
    active_master: Option<String>,
    #[prost(enumeration = "Switch", repeated, tag = "9")]
    switched_off: Vec<i32>,
    #[prost(message, repeated, tag = "10")]
    namespaces: Vec<hbase::Namespace>,
    #[prost(message, repeated, tag = "11")]
    permissions: Vec<hbase::UserPermission>,
    #[prost(message, repeated, tag = "12")]
    peers: Vec<hbase::cluster::Peer>,
    /// In a head. Each one's tables and procedures take the place of those before it, and the head's come last.
    #[prost(string, repeated, tag = "13")]
    parts: Vec<String>,
    #[prost(message, repeated, tag = "14")]
    removed_tables: Vec<hbase::TableName>,
    #[prost(uint64, repeated, tag = "15")]
    removed_procedures: Vec<u64>,
}

#[derive(Message)]
struct StoredServer {
    #[prost(uint64, tag = "1")]
    start_code: u64,
    #[prost(string, tag = "2")]
    id: String,
    #[prost(uint64, tag = "3")]
    nonce: u64,
    #[prost(string, optional, tag = "4")]
    colocated_with: Option<String>,
    #[prost(uint32, tag = "5")]
    serial: u32,
    #[prost(uint64, tag = "6")]
    lease_millis: u64,
    #[prost(message, optional, tag = "7")]
    contact: Option<Contact>,
    #[prost(uint64, optional, tag = "8")]
    shipper: Option<u64>,
    #[prost(enumeration = "Decommission", optional, tag = "9")]
    decommission: Option<i32>,
}

#[derive(Message)]
struct StoredTable {
    #[prost(message, required, tag = "1")]
    schema: hbase::TableSchema,
    #[prost(enumeration = "Phase", tag = "2")]
    phase: i32,
    #[prost(message, repeated, tag = "3")]
    regions: Vec<StoredRegion>,
    #[prost(string, repeated, tag = "4")]
    retired: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    dropped_families: Vec<String>,
    #[prost(bool, tag = "6")]
    archives: bool,
}

#[derive(Message)]
struct StoredRegion {
    #[prost(message, required, tag = "1")]
    info: hbase::RegionInfo,
    #[prost(uint64, tag = "2")]
    epoch: u64,
    #[prost(uint64, optional, tag = "3")]
    server: Option<u64>,
    #[prost(uint64, repeated, tag = "4")]
    replay: Vec<u64>,
    #[prost(enumeration = "Files", tag = "5")]
    files: i32,
    #[prost(message, repeated, tag = "6")]
    parents: Vec<hbase::RegionInfo>,
    #[prost(string, repeated, tag = "7")]
    references: Vec<String>,
    #[prost(uint64, tag = "8")]
    procedure: u64,
    #[prost(oneof = "StoredIntent", tags = "9, 10, 11, 12")]
    intent: Option<StoredIntent>,
    /// The first release did not store it.
    #[prost(bool, optional, tag = "13")]
    started: Option<bool>,
    #[prost(string, optional, tag = "14")]
    held: Option<String>,
    #[prost(bool, tag = "15")]
    salvaging: bool,
    #[prost(message, repeated, tag = "16")]
    links: Vec<hbase::cluster::Link>,
}

#[derive(Oneof)]
enum StoredIntent {
    #[prost(uint64, tag = "9")]
    Move(u64),
    /// Empty while the key is not known.
    #[prost(bytes = "bytes", tag = "10")]
    Split(Bytes),
    #[prost(message, tag = "11")]
    Merge(()),
    #[prost(message, tag = "12")]
    StayClosed(()),
}

#[derive(Message)]
struct StoredProcedure {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, optional, tag = "2")]
    table: Option<String>,
    #[prost(enumeration = "Goal", tag = "3")]
    goal: i32,
    #[prost(uint64, optional, tag = "4")]
    nonce_group: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    nonce: Option<u64>,
    #[prost(uint64, optional, tag = "6")]
    finished_millis: Option<u64>,
    #[prost(string, optional, tag = "7")]
    failure: Option<String>,
    #[prost(string, repeated, tag = "8")]
    lost: Vec<String>,
    #[prost(message, optional, tag = "9")]
    snapshot: Option<hbase::SnapshotDescription>,
}

/// Some of a record's tables and procedures.
#[derive(Default)]
pub struct Changes(Stored);

impl Changes {
    /// Without stamps, all that there are.
    pub fn since(record: &Record, stamps: Option<Stamps>) -> Self {
        Self(store_changes(record, stamps))
    }

    pub fn bytes(&self) -> usize {
        self.0.encoded_len()
    }

    pub fn into_part(self) -> Bytes {
        ENVELOPE.seal(&self.0)
    }

    pub fn into_head(self, record: &Record, parts: Vec<String>) -> Bytes {
        store_head(record, Stored { parts, ..self.0 })
    }
}

fn store_changes(record: &Record, since: Option<Stamps>) -> Stored {
    let region = |region: &Region| StoredRegion {
        info: region.info.to_wire(),
        epoch: region.epoch,
        server: region.server(),
        replay: region.replay.clone(),
        files: region.state().files().into(),
        parents: region.parents.iter().map(RegionInfo::to_wire).collect(),
        references: region.references.iter().cloned().collect(),
        procedure: region.procedure,
        started: Some(region.started),
        held: region.held.clone(),
        salvaging: region.salvaging,
        links: region.links.clone(),
        intent: region.intent.clone().map(|intent| match intent {
            Intent::Move(server) => StoredIntent::Move(server),
            Intent::Split(key) => StoredIntent::Split(key.unwrap_or_default()),
            Intent::Merge => StoredIntent::Merge(()),
            Intent::StayClosed => StoredIntent::StayClosed(()),
        }),
    };
    let table = |table: &Table| StoredTable {
        schema: table.schema.wire().clone(),
        phase: table.phase.into(),
        regions: table.regions.iter().map(region).collect(),
        retired: table.retired.iter().cloned().collect(),
        dropped_families: table.dropped_families.iter().cloned().collect(),
        archives: table.archives,
    };
    let procedure = |(id, procedure): (&u64, &Procedure)| StoredProcedure {
        id: *id,
        table: procedure.task.as_ref().map(|(_, table)| table.to_string()),
        goal: procedure.task.as_ref().map_or(0, |(goal, _)| (*goal).into()),
        failure: procedure.failure.clone(),
        lost: procedure.lost.clone(),
        snapshot: procedure.snapshot.clone(),
        nonce_group: procedure.nonce.map(|(group, _)| group),
        nonce: procedure.nonce.map(|(_, nonce)| nonce),
        finished_millis: procedure.finished_millis,
    };
    let (of_tables, of_procedures) = since.unwrap_or_default();
    let (tables, procedures) = (record.tables.changed_since(of_tables), record.procedures.changed_since(of_procedures));
    let removed_tables = tables.clone().filter(|(_, it)| it.is_none() && since.is_some());
    let removed_procedures = procedures.clone().filter(|(_, it)| it.is_none() && since.is_some());
    Stored {
        tables: tables.filter_map(|(_, it)| it).map(table).collect(),
        procedures: procedures.filter_map(|(id, it)| Some((id, it?))).map(procedure).collect(),
        removed_tables: removed_tables.map(|(name, _)| name.to_wire()).collect(),
        removed_procedures: removed_procedures.map(|(id, _)| *id).collect(),
        ..Stored::default()
    }
}

fn store_head(record: &Record, changes: Stored) -> Bytes {
    let server = |(start_code, server): (&u64, &Server)| StoredServer {
        start_code: *start_code,
        id: server.id.clone(),
        nonce: server.nonce,
        serial: server.serial,
        colocated_with: server.colocated_with.clone(),
        lease_millis: server.lease.as_millis() as u64,
        contact: server.contact.as_ref().or(server.expected_contact.as_ref()).cloned(),
        shipper: None,
        decommission: server.decommission.map(Into::into),
    };
    let dead = |(start_code, dead): (&u64, &DeadServer)| StoredServer {
        start_code: *start_code,
        id: dead.id.clone(),
        lease_millis: dead.lease.as_millis() as u64,
        shipper: dead.shipper,
        ..Default::default()
    };
    let namespace = |(name, configuration): (&String, &Vec<_>)| hbase::Namespace {
        name: name.clone().into(),
        configuration: configuration.clone(),
    };
    let stored = Stored {
        cluster_id: record.cluster_id.clone(),
        last_id: record.last_id,
        last_serial: record.last_serial,
        active_master: record.active_master.clone(),
        switched_off: record.switched_off.iter().map(|switch| (*switch).into()).collect(),
        namespaces: record.namespaces.iter().map(namespace).collect(),
        servers: record.servers.iter().map(server).collect(),
        dead: record.dead.iter().map(dead).collect(),
        permissions: record.permissions.to_wire(),
        peers: record.peers.values().cloned().collect(),
        ..changes
    };
    ENVELOPE.seal(&stored)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unusable {
    /// The bytes are not as any Master wrote them.
    Damaged,
    /// They may be sound, and just not for this Howdah.
    Unreadable(Invalid),
}

/// The names of the files that [`decode`] needs beside this one.
pub fn parts_of(head: &[u8]) -> Result<Vec<String>, Unusable> {
    open(head).map(|head| head.parts)
}

pub fn decode(head: &[u8], parts: &[Bytes]) -> Result<Record, Unusable> {
    let (mut head, mut parts) = (open(head)?, parts.iter().map(|part| open(part)).collect::<Result<Vec<_>, _>>()?);
    let (mut tables, mut procedures) = (BTreeMap::new(), BTreeMap::new());
    let name = |name: &hbase::TableName| TableName::from_wire(name).map_err(Unusable::Unreadable);
    for file in parts.iter_mut().chain([&mut head]) {
        for removed in &file.removed_tables {
            tables.remove(&name(removed)?);
        }
        for table in std::mem::take(&mut file.tables) {
            tables.insert(name(&table.schema.name)?, table);
        }
        file.removed_procedures.iter().for_each(|id| drop(procedures.remove(id)));
        procedures.extend(file.procedures.drain(..).map(|procedure| (procedure.id, procedure)));
    }
    let (tables, procedures) = (tables.into_values().collect(), procedures.into_values().collect());
    restore(Stored { tables, procedures, ..head }).map_err(Unusable::Unreadable)
}

fn open(bytes: &[u8]) -> Result<Stored, Unusable> {
    let opened = match ENVELOPE.open(bytes) {
        Err(EnvelopeError::OtherVersion { found, .. }) if EARLIER_VERSIONS.contains(&found) => {
            Envelope { version: found, ..ENVELOPE }.open(bytes)
        }
        opened => opened,
    };
    match opened {
        Ok(stored) => Ok(stored),
        Err(EnvelopeError::Foreign(_) | EnvelopeError::Checksum) => Err(Unusable::Damaged),
        Err(other) => Err(Unusable::Unreadable(Invalid(other.to_string()))),
    }
}

fn restore(stored: Stored) -> Result<Record, Invalid> {
    let region = |stored: StoredRegion, phase| {
        let state = RegionState::restored(stored.server, known(stored.files)?);
        let mut region = Region::in_state(RegionInfo::from_wire(&stored.info)?, state);
        region.started = stored.started.unwrap_or(stored.parents.is_empty() && phase != Phase::Enabling);
        (region.epoch, region.replay, region.procedure) = (stored.epoch, stored.replay, stored.procedure);
        (region.held, region.salvaging, region.links) = (stored.held, stored.salvaging, stored.links);
        region.parents = stored.parents.iter().map(RegionInfo::from_wire).collect::<Result<_, _>>()?;
        region.references = stored.references.into_iter().collect();
        region.intent = stored.intent.map(|intent| match intent {
            StoredIntent::Move(server) => Intent::Move(server),
            StoredIntent::Split(key) => Intent::Split(Some(key).filter(|key| !key.is_empty())),
            StoredIntent::Merge(()) => Intent::Merge,
            StoredIntent::StayClosed(()) => Intent::StayClosed,
        });
        Ok(region)
    };
    let table = |stored: StoredTable| {
        let phase = known(stored.phase)?;
        let regions = stored.regions.into_iter().map(|it| region(it, phase)).collect::<Result<_, Invalid>>()?;
        let mut table = Table::new(Schema::from_wire(stored.schema)?, phase, regions);
        if !table.covers_every_row_once() {
            return Err(Invalid(format!("the regions of {} leave a gap or overlap", table.schema.name)));
        }
        for objection in table.schema.objections() {
            log::warn!("an option of {} has no effect, and should be taken away: {objection}", table.schema.name);
        }
        table.archives = stored.archives;
        table.retired.extend(stored.retired);
        table.dropped_families.extend(stored.dropped_families);
        Ok((table.schema.name.clone(), table))
    };
    let procedure = |stored: StoredProcedure| {
        let StoredProcedure { id, table, goal, nonce_group, nonce, finished_millis, failure, lost, snapshot } = stored;
        let task = Some(known(goal)?).zip(table.map(|table| table.parse()).transpose()?);
        // The first catalog of a term shows all that was stored before it.
        Ok((
            id,
            Procedure {
                task,
                nonce: nonce_group.zip(nonce),
                finished_millis,
                failure,
                lost,
                snapshot,
                shown_in: 1,
                ..Procedure::default()
            },
        ))
    };
    let server =
        |StoredServer {
             start_code, id, nonce, colocated_with, serial, lease_millis, contact, decommission, ..
         }| {
            let decommission = decommission.and_then(|order| known(order).ok());
            let lease = Duration::from_millis(lease_millis);
            (
                start_code,
                Server { id, nonce, serial, colocated_with, lease, contact, decommission, ..Server::default() },
            )
        };
    let dead = |it: StoredServer| {
        (
            it.start_code,
            DeadServer { shipper: it.shipper, ..DeadServer::new(it.id, Duration::from_millis(it.lease_millis)) },
        )
    };
    let namespace = |it: hbase::Namespace| (String::from_utf8_lossy(&it.name).into(), it.configuration);
    Ok(Record {
        cluster_id: stored.cluster_id,
        meta_server: None,
        last_id: stored.last_id,
        last_serial: stored.last_serial,
        active_master: stored.active_master,
        switched_off: stored.switched_off.into_iter().map(known).collect::<Result<_, _>>()?,
        servers: stored.servers.into_iter().map(server).collect(),
        dead: stored.dead.into_iter().map(dead).collect(),
        namespaces: stored.namespaces.into_iter().map(namespace).collect(),
        tables: stored.tables.into_iter().map(table).collect::<Result<_, Invalid>>()?,
        procedures: stored.procedures.into_iter().map(procedure).collect::<Result<_, Invalid>>()?,
        permissions: Grants::from_wire(&stored.permissions)?,
        peers: stored.peers.into_iter().map(|peer| (peer.description.id.clone(), peer)).collect(),
    })
}

fn known<T: TryFrom<i32, Error = prost::UnknownEnumValue>>(value: i32) -> Result<T, Invalid> {
    T::try_from(value).map_err(|error| Invalid(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(record: &Record) -> Bytes {
        Changes::since(record, None).into_head(record, Vec::new())
    }

    fn decode(head: &[u8]) -> Result<Record, Unusable> {
        super::decode(head, &[])
    }

    #[test]
    fn any_changed_or_missing_byte_is_refused() {
        let bytes = encode(&Record { cluster_id: "c".into(), last_id: 7, ..Default::default() });
        assert_eq!(decode(&bytes).unwrap().last_id, 7);
        for index in 0..bytes.len() {
            let mut damaged = bytes.to_vec();
            damaged[index] ^= 1;
            let is_newer = u32::from_be_bytes(damaged[8..12].try_into().unwrap()) > ENVELOPE.version;
            assert_eq!(decode(&damaged).unwrap_err() == Unusable::Damaged, !is_newer, "at {index}");
            assert_eq!(decode(&bytes[..index]).unwrap_err(), Unusable::Damaged, "at {index}");
        }
    }

    #[test]
    fn a_newer_version_is_refused_by_its_number() {
        let refusal = decode(b"HWDHMSTR\0\0\0\x06anything").unwrap_err();
        assert_eq!(refusal, Unusable::Unreadable(Invalid("it has format version 6; this Howdah reads 5".into())));
    }

    #[test]
    fn the_earlier_versions_are_read() {
        for version in EARLIER_VERSIONS {
            let record =
                decode(&Envelope { version, ..ENVELOPE }.seal(&Stored { last_id: 7, ..Default::default() })).unwrap();
            assert_eq!((record.last_id, record.permissions), (7, Grants::default()));
        }
    }

    #[test]
    fn a_table_with_rows_in_no_region_is_refused() {
        let schema = Schema::plain(&"t".parse().unwrap(), &["f"]).unwrap();
        let half = Region::new(RegionInfo::new(schema.name.clone(), Bytes::new(), "m".into(), 1));
        let tables = [(schema.name.clone(), Table::new(schema, Phase::Enabled, vec![half]))].into_iter().collect();
        let refusal = decode(&encode(&Record { tables, ..Default::default() })).unwrap_err();
        assert_eq!(refusal, Unusable::Unreadable(Invalid("the regions of t leave a gap or overlap".into())));
    }
}
