//! A copy of the Master's catalog, read as the rows of `hbase:meta`.
//!
//! ```text
//! table          table:state
//! region name    info:regioninfo, info:seqnumDuringOpen, info:server, info:serverstartcode, info:state
//! ```
//!
//! Rows are not in byte order: see [`meta_order`]. Cells are made for each reply, as addresses depend on who asks.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::hbase::cluster::{self, Directory};
use howdah_protocol::hbase::table_state::State;
use howdah_protocol::hbase::{PROTOBUF_MAGIC, ServerName, TableState};
use prost::Message;

use crate::{Cell, CellType, Grants, Invalid, Key, MAX_ROW_BYTES, RegionInfo, Schema, TableName, reachable};

pub const INFO_FAMILY: &str = "info";
pub const REGION_INFO_COLUMN: &str = "regioninfo";
pub const SERVER_COLUMN: &str = "server";
pub const TABLE_FAMILY: &str = "table";
pub const STATE_COLUMN: &str = "state";

pub fn meta_schema() -> Schema {
    Schema::plain(&TableName::meta(), &[INFO_FAMILY, TABLE_FAMILY]).expect("these names are legal")
}

/// Stock clients take this table's presence to mean that grants are served. Here it has no regions, and no rows.
pub fn acl_schema() -> Schema {
    "hbase:acl".parse().and_then(|name| Schema::plain(&name, &["l"])).expect("these names are legal")
}

/// Compares the table, the start key and the id apart. The start key runs from the first comma to the last.
pub fn meta_order(left: &[u8], right: &[u8]) -> Ordering {
    fn parts(key: &[u8]) -> [Option<&[u8]>; 3] {
        let mut front = key.splitn(2, |byte| *byte == b',');
        let table = front.next();
        let Some(rest) = front.next() else { return [table, None, None] };
        let mut back = rest.rsplitn(2, |byte| *byte == b',');
        match (back.next(), back.next()) {
            (start_key, None) => [table, start_key, None],
            (id, start_key) => [table, start_key, id],
        }
    }
    parts(left).cmp(&parts(right))
}

#[derive(Debug)]
pub struct Catalog {
    /// The Master's term and its count of changes. The greater is the newer.
    pub version: (u64, u64),
    pub directory: Directory,
    pub grants: Grants,
    /// The start code of the server to which ZooKeeper sends clients for `hbase:meta`.
    pub meta_server: Option<u64>,
    /// Each table's own row, and then those of its regions. The next version shares the tables that have not changed.
    tables: Vec<Arc<[MetaRow]>>,
    /// Why regions cannot be opened.
    failures: ByRegion<String>,
    /// The start codes of the servers that are opening regions.
    arrivals: ByRegion<u64>,
}

/// By the regions' encoded names, each with its table.
type ByRegion<T> = BTreeMap<String, (TableName, T)>;

#[derive(Debug)]
pub struct MetaRow {
    key: Bytes,
    timestamp: u64,
    content: Content,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every row is a region's")]
enum Content {
    Table(State),
    Region { info: RegionInfo, epoch: u64, server: Option<ServerName>, state: &'static str },
}

impl Catalog {
    /// `held` is needed if `wire` has only changes.
    pub fn from_wire(wire: &cluster::Catalog, held: Option<&Self>) -> Result<Self, Invalid> {
        let base = |since| {
            let follows = |held: &&Self| held.version.0 == wire.term && held.version.1 >= since;
            held.filter(follows).ok_or_else(|| Invalid(format!("this server lacks version {since} of the catalog")))
        };
        let base = wire.since.map(base).transpose()?;
        let mut catalog = Self {
            version: (wire.term, wire.version),
            directory: wire.directory.clone(),
            grants: Grants::from_wire(&wire.grants)?,
            meta_server: wire.directory.servers.first().map(|it| it.start_code),
            tables: Vec::new(),
            failures: ByRegion::new(),
            arrivals: ByRegion::new(),
        };
        if let Some(base) = base {
            let names = wire.tables.iter().map(|table| &table.name).chain(&wire.removed);
            catalog.take_over(base, &names.map(TableName::from_wire).collect::<Result<_, _>>()?);
        }
        let mut added = wire.tables.iter().map(|table| catalog.rows_of(table)).collect::<Result<Vec<_>, _>>()?;
        added.sort_by(|left, right| left[0].key.cmp(&right[0].key));
        for table in added {
            catalog.tables.insert(catalog.place_of(&table[0].key).unwrap_or_else(|gap| gap), table);
        }
        Ok(catalog)
    }

    /// Takes all of `base` that is not of these tables.
    fn take_over(&mut self, base: &Self, changed: &BTreeSet<TableName>) {
        (self.tables, self.failures, self.arrivals) =
            (base.tables.clone(), base.failures.clone(), base.arrivals.clone());
        for name in changed {
            if let Ok(place) = self.place_of(name.as_str().as_bytes()) {
                self.tables.remove(place);
            }
        }
        self.failures.retain(|_, (table, _)| !changed.contains(table));
        self.arrivals.retain(|_, (table, _)| !changed.contains(table));
    }

    /// Also notes the table's failures and arrivals.
    fn rows_of(&mut self, table: &cluster::catalog::Table) -> Result<Arc<[MetaRow]>, Invalid> {
        let (servers, name) = (&self.directory.servers, TableName::from_wire(&table.name)?);
        let timestamp = table.regions.first().map_or(0, |region| region.info.id);
        let mut rows =
            vec![MetaRow { key: name.to_string().into(), timestamp, content: Content::Table(table.state()) }];
        for region in &table.regions {
            let info = RegionInfo::from_wire(&region.info)?;
            if info.name().len() > MAX_ROW_BYTES {
                return Err(Invalid(format!("a region's name is over the limit of {MAX_ROW_BYTES} bytes")));
            }
            let holder = servers.iter().find(|server| Some(server.start_code) == region.server);
            let state = match holder {
                _ if region.failure.is_some() => "FAILED_OPEN",
                Some(_) if region.opening() => "OPENING",
                Some(_) => "OPEN",
                None => "CLOSED",
            };
            // Java learns that a table is disabled, or why a region is shut, only from a server's refusal.
            let refuser = servers.first().filter(|_| table.state() != State::Enabled || region.failure.is_some());
            let server = holder.or(refuser).cloned();
            let opener = region.server.filter(|_| state == "OPENING" && table.state() == State::Enabled);
            let encoded = || info.encoded_name().to_owned();
            self.arrivals.extend(opener.map(|server| (encoded(), (name.clone(), server))));
            self.failures.extend(region.failure.clone().map(|cause| (encoded(), (name.clone(), cause))));
            let (key, timestamp) = (info.name().clone(), info.id());
            rows.push(MetaRow {
                key,
                timestamp,
                content: Content::Region { info, epoch: region.epoch, server, state },
            });
        }
        rows[1..].sort_by(|left, right| meta_order(&left.key, &right.key));
        Ok(rows.into())
    }

    /// Of the table that a key of meta begins with.
    fn place_of(&self, key: &[u8]) -> Result<usize, usize> {
        let name = key.split(|byte| *byte == b',').next().unwrap_or_default();
        self.tables.binary_search_by(|table| table[0].key[..].cmp(name))
    }

    /// Whether the region of this encoded name is being opened by the server of this start code.
    pub fn is_opening(&self, region: &str, server: u64) -> bool {
        self.arrivals.get(region).is_some_and(|(_, opener)| *opener == server)
    }

    pub fn is_enabled(&self, table: &TableName) -> bool {
        self.meta_row(table.as_str().as_bytes())
            .is_some_and(|row| matches!(row.content, Content::Table(State::Enabled)))
    }

    /// Why the region of this encoded name cannot be opened, if it cannot.
    pub fn failure(&self, region: &str) -> Option<&str> {
        self.failures.get(region).map(|(_, cause)| &**cause)
    }

    /// The regions that now have rows of `former`, each with its server.
    pub fn regions_over<'a>(
        &'a self,
        former: &'a RegionInfo,
    ) -> impl Iterator<Item = (&'a RegionInfo, Option<&'a ServerName>)> {
        let ends_after = |region: &RegionInfo, row: &Bytes| region.end_key().is_empty() || region.end_key() > row;
        let from_table = self.meta_rows(Bound::Excluded(former.table().as_str().as_bytes()), Bound::Unbounded);
        let regions = from_table.map_while(|row| match &row.content {
            Content::Region { info, server, .. } => Some((info, server.as_ref())),
            Content::Table(_) => None,
        });
        regions.filter(move |(it, _)| ends_after(it, former.start_key()) && ends_after(former, it.start_key()))
    }

    pub fn meta_row(&self, key: &[u8]) -> Option<&MetaRow> {
        self.meta_rows(Bound::Included(key), Bound::Included(key)).next()
    }

    /// The rows between two keys, ascending. A reversed scan starts at `high` and walks them backwards.
    pub fn meta_rows<'a>(
        &'a self,
        low: Bound<&[u8]>,
        high: Bound<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = &'a MetaRow> {
        let place = |bound| match bound {
            Bound::Included(key) | Bound::Excluded(key) => Some(self.place_of(key)),
            Bound::Unbounded => None,
        };
        let start = place(low).map_or(0, |place| place.unwrap_or_else(|gap| gap));
        let end = place(high).map_or(self.tables.len(), |place| place.map_or_else(|gap| gap, |found| found + 1));
        self.tables.get(start..end).unwrap_or_default().iter().flat_map(move |rows| between(rows, low, high))
    }
}

fn between<'a>(rows: &'a [MetaRow], low: Bound<&[u8]>, high: Bound<&[u8]>) -> &'a [MetaRow] {
    let below = |key| rows.partition_point(|row| meta_order(&row.key, key).is_lt());
    let through = |key| rows.partition_point(|row| meta_order(&row.key, key).is_le());
    let start = match low {
        Bound::Included(key) => below(key),
        Bound::Excluded(key) => through(key),
        Bound::Unbounded => 0,
    };
    let end = match high {
        Bound::Included(key) => through(key),
        Bound::Excluded(key) => below(key),
        Bound::Unbounded => rows.len(),
    };
    rows.get(start..end).unwrap_or_default()
}

impl MetaRow {
    pub fn key(&self) -> &Bytes {
        &self.key
    }

    /// The row's cells in their order, for a client whose connection arrived on `arrived_on`.
    pub fn cells(&self, arrived_on: SocketAddr) -> Vec<Cell> {
        let mut cells = Vec::new();
        let mut put = |family: &str, qualifier: &str, value: &[u8]| {
            let (family, qualifier, timestamp) = (family.as_bytes(), qualifier.as_bytes(), self.timestamp as i64);
            let key = Key { row: &self.key, family, qualifier, timestamp, kind: CellType::Put };
            cells.push(Cell::new(key, value).expect("a row's key is checked when the catalog is read"));
        };
        match &self.content {
            Content::Table(state) => {
                put(TABLE_FAMILY, STATE_COLUMN, &TableState { state: (*state).into() }.encode_to_vec());
            }
            Content::Region { info, epoch, server, state } => {
                put(INFO_FAMILY, REGION_INFO_COLUMN, &[&PROTOBUF_MAGIC[..], &info.to_wire().encode_to_vec()].concat());
                if let Some(server) = server {
                    let ServerName { host, port, start_code } = reachable(server, arrived_on);
                    put(INFO_FAMILY, "seqnumDuringOpen", &epoch.to_be_bytes());
                    put(INFO_FAMILY, SERVER_COLUMN, format!("{host}:{port}").as_bytes());
                    put(INFO_FAMILY, "serverstartcode", &start_code.to_be_bytes());
                }
                put(INFO_FAMILY, STATE_COLUMN, state.as_bytes());
            }
        }
        cells
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Bound::Included;

    use super::*;

    /// Table `t` split at `a` and `a,b`, and its neighbour `t-`, on one server that has no name.
    fn catalog(state: State, server: Option<u64>) -> Catalog {
        let table = |name: &str, keys: &[&'static str]| {
            let name: TableName = name.parse().unwrap();
            let region = |keys: &[&'static str]| {
                let info = RegionInfo::new(name.clone(), keys[0].into(), keys[1].into(), 1_700_000_000_000).to_wire();
                cluster::catalog::Region { info, epoch: 3, server, ..Default::default() }
            };
            let regions = keys.windows(2).map(region).collect();
            cluster::catalog::Table { name: name.to_wire(), state: state.into(), regions }
        };
        let servers = vec![ServerName { host: String::new(), port: 16020, start_code: 5 }];
        let tables = vec![table("t-", &["", ""]), table("t", &["", "a", "a,b", ""])];
        let directory = Directory { servers, ..Default::default() };
        let wire = cluster::Catalog { term: 1, version: 1, directory, tables, ..Default::default() };
        Catalog::from_wire(&wire, None).unwrap()
    }

    fn server_cell(catalog: &Catalog) -> Option<String> {
        let cells = catalog.tables[0][1].cells("10.0.0.7:1".parse().unwrap());
        assert!(cells.is_sorted_by_key(|cell| cell.key().qualifier));
        let cell = cells.iter().find(|cell| cell.key().qualifier == b"server")?;
        Some(String::from_utf8(cell.value().into()).unwrap())
    }

    #[test]
    fn a_reversed_probe_finds_the_region_of_any_row() {
        let catalog = catalog(State::Enabled, Some(5));
        for (row, start) in [("", ""), ("\0", ""), ("a", "a"), ("a\0", "a"), ("a,", "a"), ("a,b", "a,b"), ("z", "a,b")]
        {
            let probe = format!("t,{row},99999999999999");
            let found = catalog.meta_rows(Included(b"t,,"), Included(probe.as_bytes())).next_back().unwrap();
            assert!(found.key().starts_with(format!("t,{start},17").as_bytes()), "{row:?} gave {:?}", found.key());
        }
    }

    #[test]
    fn a_tables_state_sorts_before_its_regions_and_outside_their_range() {
        let catalog = catalog(State::Enabled, Some(5));
        assert_eq!(catalog.meta_rows(Included(b"t,,"), Bound::Excluded(b"t ,,")).count(), 3);
        assert_eq!(catalog.meta_rows(Included(b"t"), Included(b"t\0")).count(), 4);
        assert_eq!(catalog.meta_rows(Included(b"u"), Included(b"a")).count(), 0);
        assert_eq!(catalog.meta_row(b"t").unwrap().cells("[::1]:1".parse().unwrap())[0].value(), [8, 0]);
    }

    #[test]
    fn changes_apply_only_to_a_catalog_that_has_all_before_them() {
        let (held, name) = (catalog(State::Enabled, Some(5)), |name: &str| name.parse::<TableName>().unwrap());
        let added = cluster::catalog::Table { name: name("s").to_wire(), ..Default::default() };
        let (tables, removed) = (vec![added], vec![name("t").to_wire()]);
        let changes = cluster::Catalog { term: 1, version: 3, since: Some(1), tables, removed, ..Default::default() };
        let next = Catalog::from_wire(&changes, Some(&held)).unwrap();
        assert_eq!(["s", "t", "t-"].map(|table| next.is_enabled(&name(table))), [true, false, true]);
        assert_eq!(next.meta_rows(Bound::Unbounded, Bound::Unbounded).count(), 3);
        assert!(Catalog::from_wire(&changes, None).is_err());
        assert!(Catalog::from_wire(&cluster::Catalog { since: Some(2), ..changes.clone() }, Some(&held)).is_err());
        assert!(Catalog::from_wire(&cluster::Catalog { term: 2, ..changes }, Some(&held)).is_err());
    }

    #[test]
    fn a_server_without_a_name_is_given_the_address_that_the_client_used() {
        assert_eq!(server_cell(&catalog(State::Enabled, Some(5))).unwrap(), "10.0.0.7:16020");
    }

    #[test]
    fn a_closed_region_names_a_server_only_when_its_table_is_disabled() {
        assert_eq!(server_cell(&catalog(State::Enabled, None)), None);
        assert!(server_cell(&catalog(State::Disabled, None)).is_some());
    }
}
