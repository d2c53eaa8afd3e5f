//! The stored form of the Master's [`Record`].
//!
//! ```text
//! "HWDHMSTR", u32 version, protobuf of Stored, u32 CRC32C of all that precedes it
//! ```
//!
//! Servers are named by id and start code, never by address.

use bytes::{BufMut, Bytes};
use howdah_protocol::hbase;
use howdah_table_model::{Invalid, RegionInfo, Schema, TableName};
use prost::Message;

use crate::state::{DeadServer, Phase, Procedure, Record, Region, Server, Table};

const MAGIC: &[u8; 8] = b"HWDHMSTR";
const VERSION: u32 = 1;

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
    housed_by: Option<String>,
    #[prost(uint32, tag = "5")]
    serial: u32,
}

#[derive(Message)]
struct StoredTable {
    #[prost(message, required, tag = "1")]
    schema: hbase::TableSchema,
    #[prost(enumeration = "Phase", tag = "2")]
    phase: i32,
    #[prost(message, repeated, tag = "3")]
    regions: Vec<StoredRegion>,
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
}

#[derive(Message)]
struct StoredProcedure {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    table: String,
    #[prost(bool, tag = "3")]
    is_flush: bool,
    #[prost(uint64, optional, tag = "4")]
    nonce_group: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    nonce: Option<u64>,
    #[prost(uint64, optional, tag = "6")]
    finished_millis: Option<u64>,
}

pub fn encode(record: &Record) -> Bytes {
    let server = |(start_code, server): (&u64, &Server)| StoredServer {
        start_code: *start_code,
        id: server.id.clone(),
        nonce: server.nonce,
        serial: server.serial,
        housed_by: server.housed_by.clone(),
    };
    let dead = |(start_code, dead): (&u64, &DeadServer)| StoredServer {
        start_code: *start_code,
        id: dead.id.clone(),
        ..Default::default()
    };
    let region = |region: &Region| StoredRegion {
        info: region.info.to_wire(),
        epoch: region.epoch,
        server: region.server,
        replay: region.replay.clone(),
    };
    let table = |table: &Table| StoredTable {
        schema: table.schema.wire().clone(),
        phase: table.phase.into(),
        regions: table.regions.iter().map(region).collect(),
    };
    let procedure = |(id, procedure): (&u64, &Procedure)| StoredProcedure {
        id: *id,
        table: procedure.table.to_string(),
        is_flush: procedure.is_flush,
        nonce_group: procedure.nonce.map(|(group, _)| group),
        nonce: procedure.nonce.map(|(_, nonce)| nonce),
        finished_millis: procedure.finished_millis,
    };
    let stored = Stored {
        cluster_id: record.cluster_id.clone(),
        last_id: record.last_id,
        last_serial: record.last_serial,
        servers: record.servers.iter().map(server).collect(),
        dead: record.dead.iter().map(dead).collect(),
        tables: record.tables.values().map(table).collect(),
        procedures: record.procedures.iter().map(procedure).collect(),
    };
    let mut bytes = [&MAGIC[..], &VERSION.to_be_bytes(), &stored.encode_to_vec()].concat();
    bytes.put_u32(crc_fast::crc32_iscsi(&bytes));
    bytes.into()
}

pub fn decode(bytes: &[u8]) -> Result<Record, Invalid> {
    let stored = Stored::decode(payload(bytes)?).map_err(|error| Invalid(error.to_string()))?;
    let region = |stored: StoredRegion| {
        let StoredRegion { info, epoch, server, replay } = stored;
        Ok(Region { epoch, server, replay, ..Region::new(RegionInfo::from_wire(&info)?) })
    };
    let table = |stored: StoredTable| {
        let phase = Phase::try_from(stored.phase).map_err(|error| Invalid(error.to_string()))?;
        let regions = stored.regions.into_iter().map(region).collect::<Result<_, Invalid>>()?;
        let schema = Schema::from_wire(stored.schema)?;
        Ok((schema.name.clone(), Table { schema, phase, regions, busy: false }))
    };
    let procedure = |stored: StoredProcedure| {
        let StoredProcedure { id, table, is_flush, nonce_group, nonce, finished_millis } = stored;
        let table: TableName = table.parse()?;
        // The first catalog of a term shows all that was stored before it.
        Ok((id, Procedure { table, is_flush, nonce: nonce_group.zip(nonce), finished_millis, shown_in: 1 }))
    };
    let server = |stored: StoredServer| {
        (stored.start_code, Server::new(stored.id, stored.nonce, stored.serial, stored.housed_by))
    };
    Ok(Record {
        cluster_id: stored.cluster_id,
        last_id: stored.last_id,
        last_serial: stored.last_serial,
        servers: stored.servers.into_iter().map(server).collect(),
        dead: stored.dead.into_iter().map(|stored| (stored.start_code, DeadServer::new(stored.id))).collect(),
        tables: stored.tables.into_iter().map(table).collect::<Result<_, Invalid>>()?,
        procedures: stored.procedures.into_iter().map(procedure).collect::<Result<_, Invalid>>()?,
    })
}

fn payload(bytes: &[u8]) -> Result<&[u8], Invalid> {
    let split = || {
        let (covered, checksum) = bytes.split_last_chunk()?;
        let (version, payload) = covered.strip_prefix(MAGIC)?.split_first_chunk()?;
        Some((u32::from_be_bytes(*version), payload, crc_fast::crc32_iscsi(covered) == u32::from_be_bytes(*checksum)))
    };
    match split() {
        Some((VERSION, payload, true)) => Ok(payload),
        Some((VERSION, _, false)) => Err(Invalid("its checksum is wrong".into())),
        Some((version, ..)) => Err(Invalid(format!("it has format version {version}; this Howdah reads {VERSION}"))),
        None => Err(Invalid("it is not a Master's record".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_or_missing_byte_is_refused() {
        let bytes = encode(&Record { cluster_id: "c".into(), last_id: 7, ..Default::default() });
        assert_eq!(decode(&bytes).unwrap().last_id, 7);
        for index in 0..bytes.len() {
            let mut damaged = bytes.to_vec();
            damaged[index] ^= 1;
            assert!(decode(&damaged).is_err() && decode(&bytes[..index]).is_err(), "at {index}");
        }
    }

    #[test]
    fn a_newer_version_is_refused_by_its_number() {
        let refusal = decode(b"HWDHMSTR\0\0\0\x02anything").unwrap_err();
        assert_eq!(refusal.0, "it has format version 2; this Howdah reads 1");
    }
}
