//! Finds the server of a row by reading `hbase:meta`, and remembers it until a call there fails.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::Rpc;
use howdah_protocol::hbase::table_state::State;
use howdah_protocol::hbase::{
    self, Body, GetMetaRegionLocationsRequest, PROTOBUF_MAGIC, ScanRequest, TableState, WithCells,
};
use howdah_table_model::{
    INFO_FAMILY, REGION_INFO_COLUMN, RegionInfo, SERVER_COLUMN, STATE_COLUMN, TABLE_FAMILY, TableName, meta_key,
};
use parking_lot::Mutex;
use prost::Message;

use crate::connection::{Attempts, Shared, address_of, join_address};
use crate::row::CellReader;
use crate::{Error, ErrorKind, Get, Result, Row, Scan};

/// Sorts after the id of any region.
const LAST_ID: &str = "99999999999999";
const ROWS_PER_PAGE: u32 = 1000;

/// A key at or below the least row, and the bound on the greatest.
pub(crate) type Rows<'a> = (&'a [u8], Bound<&'a [u8]>);

#[derive(Debug)]
pub(crate) struct Location {
    pub region: RegionInfo,
    pub address: String,
}

/// By table and start key.
#[derive(Default)]
pub(crate) struct Locations(Mutex<HashMap<TableName, BTreeMap<Bytes, Arc<Location>>>>);

impl Locations {
    fn find(&self, table: &TableName, row: &[u8]) -> Option<Arc<Location>> {
        self.last_up_to(table, Bound::Included(row)).filter(|location| location.region.contains(row))
    }

    fn find_before(&self, table: &TableName, row: Option<&[u8]>) -> Option<Arc<Location>> {
        let location = self.last_up_to(table, row.map_or(Bound::Unbounded, Bound::Excluded))?;
        reaches(&location.region, row).then_some(location)
    }

    fn last_up_to(&self, table: &TableName, start_key: Bound<&[u8]>) -> Option<Arc<Location>> {
        Some(self.0.lock().get(table)?.range::<[u8], _>((Bound::Unbounded, start_key)).next_back()?.1.clone())
    }

    fn remember(&self, location: Location) -> Arc<Location> {
        let (location, mut tables) = (Arc::new(location), self.0.lock());
        let (region, regions) = (&location.region, tables.entry(location.region.table().clone()).or_default());
        let later = regions.range(region.start_key().clone()..).map(|(start, _)| start.clone());
        for merged in later.take_while(|start| region.contains(start)).collect::<Vec<_>>() {
            regions.remove(&merged);
        }
        regions.insert(region.start_key().clone(), location.clone());
        location
    }

    pub fn forget(&self, location: &Location) {
        if let Some(regions) = self.0.lock().get_mut(location.region.table()) {
            regions.remove(location.region.start_key());
        }
    }

    /// Has the region looked up again, if the call that failed may succeed elsewhere.
    pub fn forget_if_transient(&self, location: &Location, error: &Error) {
        if error.is_transient() {
            self.forget(location);
        }
    }
}

/// Whether the region goes on up to `row`, or to the table's end.
fn reaches(region: &RegionInfo, row: Option<&[u8]>) -> bool {
    region.end_key().is_empty() || row.is_some_and(|row| *row <= *region.end_key())
}

impl Shared {
    pub async fn locate(&self, table: &TableName, row: &[u8], attempts: &Attempts) -> Result<Arc<Location>> {
        if table.is_meta() {
            return self.locate_meta(attempts).await;
        }
        match self.locations.find(table, row) {
            Some(location) => Ok(location),
            // Boxed, so that the futures of the common case stay small.
            None => Box::pin(self.look_up(table, row, attempts)).await,
        }
    }

    /// The region of the keys just before `row`, or else the table's last.
    pub async fn locate_before(
        &self,
        table: &TableName,
        row: Option<&[u8]>,
        attempts: &Attempts,
    ) -> Result<Arc<Location>> {
        if table.is_meta() {
            return self.locate_meta(attempts).await;
        }
        if let Some(location) = self.locations.find_before(table, row) {
            return Ok(location);
        }
        self.look_up_all(table, attempts).await?;
        self.locations.find_before(table, row).ok_or_else(|| region_is_missing(table))
    }

    /// The regions that hold the rows from `first` to `last`, in order.
    pub async fn locate_range(
        &self,
        table: &TableName,
        (first, last): Rows<'_>,
        attempts: &Attempts,
    ) -> Result<Vec<Arc<Location>>> {
        let remembered = || {
            let mut locations = vec![self.locations.find(table, first)?];
            loop {
                let end_key = &locations.last()?.region.end_key()[..];
                if end_key.is_empty() || !RangeBounds::<[u8]>::contains(&(Bound::Unbounded, last), end_key) {
                    return Some(locations);
                }
                locations.push(self.locations.find(table, end_key)?);
            }
        };
        if let Some(locations) = remembered() {
            return Ok(locations);
        }
        self.look_up_all(table, attempts).await?;
        remembered().ok_or_else(|| region_is_missing(table))
    }

    /// Calls a region's server, which is looked up again next time if the call may succeed elsewhere.
    pub async fn call_at<R>(&self, location: &Location, request: &R, attempts: &Attempts) -> Result<R::Reply>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        self.call(&location.address, request, attempts)
            .await
            .inspect_err(|error| self.locations.forget_if_transient(location, error))
    }

    /// `None` if there is no such table.
    pub async fn table_state(&self, table: &TableName, attempts: &Attempts) -> Result<Option<State>> {
        if table.is_meta() {
            return Ok(Some(State::Enabled));
        }
        let meta = self.locate_meta(attempts).await?;
        let request = Get::new(table.as_str()).column(TABLE_FAMILY, STATE_COLUMN).request(&meta.region);
        let row = Row::from_reply(self.call_at(&meta, &request, attempts).await?)?;
        let value = row.as_ref().and_then(|row| row.value(TABLE_FAMILY, STATE_COLUMN));
        value.map(|value| Ok(TableState::decode(value).map_err(Error::bad_reply)?.state())).transpose()
    }

    async fn locate_meta(&self, attempts: &Attempts) -> Result<Arc<Location>> {
        if let Some(location) = self.locations.find(&TableName::meta(), b"") {
            return Ok(location);
        }
        let reply = self.ask_registry(&GetMetaRegionLocationsRequest {}, attempts).await?;
        let primary = reply.locations.into_iter().find(|location| location.region.replica() == 0);
        let server = primary.and_then(|location| location.server);
        let server = server.ok_or_else(|| Error::unavailable("no RegionServer is up"))?;
        Ok(self.locations.remember(Location { region: RegionInfo::meta(), address: address_of(&server) }))
    }

    /// What `hbase:meta` says of a table's regions, in order.
    pub async fn list_regions(&self, table: &TableName, attempts: &Attempts) -> Result<Vec<Listed>> {
        // A space sorts before anything that could lengthen the name.
        let range = Scan::new().start_at(meta_key(table, b"", "")).stop_before(format!("{table} ,,"));
        self.list_regions_in(range, attempts).await
    }

    /// The same for a range of the rows of `hbase:meta`.
    pub async fn list_regions_in(&self, mut range: Scan, attempts: &Attempts) -> Result<Vec<Listed>> {
        let mut regions = Vec::new();
        loop {
            let (rows, is_all) = self.read_meta(range.clone(), ROWS_PER_PAGE, attempts).await?;
            regions.extend(rows.iter().filter_map(|row| Listed::parse(row).transpose()).collect::<Result<Vec<_>>>()?);
            match rows.last() {
                _ if is_all => return Ok(regions),
                Some(last) => range = range.start_after(last.key()),
                None => return Err(Error::unavailable("hbase:meta is slow to answer")),
            }
        }
    }

    async fn look_up(&self, table: &TableName, row: &[u8], attempts: &Attempts) -> Result<Arc<Location>> {
        let range = Scan::new().reversed().start_at(meta_key(table, row, LAST_ID)).stop_at(meta_key(table, b"", ""));
        let (rows, _) = self.while_enabled(table, self.read_meta(range, 1, attempts), attempts).await?;
        match rows.first().map(Listed::parse).transpose()?.flatten().and_then(Listed::into_location) {
            Some(location) if location.region.table() == table && location.region.contains(row) => {
                Ok(self.locations.remember(location))
            }
            _ => Err(Error::unavailable(format!("no server has row \"{}\" of table {table}", row.escape_ascii()))),
        }
    }

    async fn look_up_all(&self, table: &TableName, attempts: &Attempts) -> Result<()> {
        let regions = self.while_enabled(table, self.list_regions(table, attempts), attempts).await?;
        regions
            .into_iter()
            .filter_map(Listed::into_location)
            .for_each(|location| _ = self.locations.remember(location));
        Ok(())
    }

    /// Asks for the table's state beside `work`, so that a missing or disabled table is named as the cause.
    async fn while_enabled<T>(
        &self,
        table: &TableName,
        work: impl Future<Output = Result<T>>,
        attempts: &Attempts,
    ) -> Result<T> {
        self.locate_meta(attempts).await?;
        let (state, outcome) = futures::future::join(self.table_state(table, attempts), work).await;
        match state?.ok_or_else(|| Error::no_table(table))? {
            State::Enabled | State::Enabling => outcome,
            State::Disabled | State::Disabling => {
                Err(Error::new(ErrorKind::TableNotEnabled, format!("table {table} is disabled")))
            }
        }
    }

    /// The first rows of a range in one call, and whether they are all that it has.
    async fn read_meta(&self, range: Scan, rows: u32, attempts: &Attempts) -> Result<(Vec<Row>, bool)> {
        let meta = self.locate_meta(attempts).await?;
        let request = WithCells::from(ScanRequest {
            region: Some(meta.region.specifier()),
            scan: Some(range.family(INFO_FAMILY).wire),
            number_of_rows: Some(rows),
            close_scanner: Some(true),
            ..Default::default()
        });
        let WithCells { message, cells, .. } = self.call_at(&meta, &request, attempts).await?;
        let mut cells = CellReader::new(cells);
        let rows = message.cells_per_result.iter().filter_map(|count| cells.row(*count).transpose());
        Ok((rows.collect::<Result<_>>()?, !message.more_results_in_region()))
    }
}

fn region_is_missing(table: &TableName) -> Error {
    Error::unavailable(format!("a region of table {table} has no server"))
}

/// A row of `hbase:meta`.
pub(crate) struct Listed {
    pub region: RegionInfo,
    pub address: Option<String>,
    /// Such as `OPEN`.
    pub state: Option<String>,
}

impl Listed {
    /// `None` for what is no region that holds rows: the parent of a split, or a replica.
    fn parse(row: &Row) -> Result<Option<Self>> {
        let column = |qualifier| row.value(INFO_FAMILY, qualifier);
        let info = column(REGION_INFO_COLUMN).and_then(|value| value.strip_prefix(PROTOBUF_MAGIC));
        let info = info.map(hbase::RegionInfo::decode).transpose().map_err(Error::bad_reply)?;
        let Some(info) = info.filter(|info| !info.offline() && !info.split() && info.replica() == 0) else {
            return Ok(None);
        };
        let server = column(SERVER_COLUMN).and_then(|value| str::from_utf8(value).ok()?.rsplit_once(':'));
        let address = server.map(|(host, port)| join_address(host, port));
        let state = column(STATE_COLUMN).map(|value| String::from_utf8_lossy(value).into());
        Ok(Some(Self { region: RegionInfo::from_wire(&info).map_err(Error::bad_reply)?, address, state }))
    }

    fn into_location(self) -> Option<Location> {
        Some(Location { region: self.region, address: self.address? })
    }
}
