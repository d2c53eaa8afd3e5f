//! Finds the server of a row by reading `hbase:meta`, and remembers it until a call there fails.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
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
        let tables = self.0.lock();
        let (_, location) =
            tables.get(table)?.range::<[u8], _>((Bound::Unbounded, Bound::Included(row))).next_back()?;
        location.region.contains(row).then(|| location.clone())
    }

    fn remember(&self, location: Location) -> Arc<Location> {
        let (location, mut tables) = (Arc::new(location), self.0.lock());
        let regions = tables.entry(location.region.table().clone()).or_default();
        regions.insert(location.region.start_key().clone(), location.clone());
        location
    }

    pub fn forget(&self, location: &Location) {
        if let Some(regions) = self.0.lock().get_mut(location.region.table()) {
            regions.remove(location.region.start_key());
        }
    }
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

    /// Calls a region's server, which is looked up again next time if the call may succeed elsewhere.
    pub async fn call_at<R>(&self, location: &Location, request: &R, attempts: &Attempts) -> Result<R::Reply>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let outcome = self.call(&location.address, request, attempts).await;
        if outcome.as_ref().is_err_and(Error::is_passing) {
            self.locations.forget(location);
        }
        outcome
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

    async fn look_up(&self, table: &TableName, row: &[u8], attempts: &Attempts) -> Result<Arc<Location>> {
        let meta = self.locate_meta(attempts).await?;
        let range =
            Scan::new().start_at(meta_key(table, row, LAST_ID)).stop_at(meta_key(table, b"", "")).family(INFO_FAMILY);
        let request = WithCells::from(ScanRequest {
            region: Some(meta.region.specifier()),
            scan: Some(hbase::Scan { reversed: Some(true), ..range.wire }),
            number_of_rows: Some(1),
            close_scanner: Some(true),
            ..Default::default()
        });
        let (state, reply) =
            futures::future::join(self.table_state(table, attempts), self.call_at(&meta, &request, attempts)).await;
        if matches!(state?.ok_or_else(|| Error::no_table(table))?, State::Disabled | State::Disabling) {
            return Err(Error::new(ErrorKind::TableNotEnabled, format!("table {table} is disabled")));
        }
        let WithCells { message, cells, .. } = reply?;
        let found = CellReader::new(cells).row(message.cells_per_result.first().copied().unwrap_or(0))?;
        match found.as_ref().map(parse_location).transpose()?.flatten() {
            Some(location) if location.region.table() == table && location.region.contains(row) => {
                Ok(self.locations.remember(location))
            }
            _ => Err(Error::unavailable(format!("no server has row \"{}\" of table {table}", row.escape_ascii()))),
        }
    }
}

/// `None` for a region that is not being served.
fn parse_location(row: &Row) -> Result<Option<Location>> {
    let column = |qualifier| row.value(INFO_FAMILY, qualifier);
    let info = column(REGION_INFO_COLUMN).and_then(|value| value.strip_prefix(PROTOBUF_MAGIC));
    let server = column(SERVER_COLUMN).and_then(|value| str::from_utf8(value).ok()?.rsplit_once(':'));
    let (Some(info), Some((host, port))) = (info, server) else { return Ok(None) };
    let info = hbase::RegionInfo::decode(info).map_err(Error::bad_reply)?;
    let region = RegionInfo::from_wire(&info).map_err(Error::bad_reply)?;
    Ok((!info.offline() && !info.split()).then(|| Location { region, address: join_address(host, port) }))
}
