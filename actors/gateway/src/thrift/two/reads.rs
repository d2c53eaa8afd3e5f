//! Gets and scans.

use futures::future::try_join_all;
use howdah_protocol::hbase;
use howdah_table_client::{Cell, Filter, Get, Row, Scan, filter_from_wire};
use howdah_table_model::CellType;
use prost::Message;

use super::refuse;
use crate::tables::{MAX_REPLY_BYTES, OpenScan, Selection};
use crate::thrift::encoding::{Type, Value};
use crate::thrift::failure::Failure;
use crate::thrift::fields::{Entries, Struct, Structs};
use crate::thrift::scans::Scanner;
use crate::thrift::{Call, Outcome, ttl_among};

const GETS_AT_ONCE: usize = 100;

/// Where `TGet` and `TScan` have the fields that they share.
struct Ids {
    columns: usize,
    time_range: usize,
    filter_string: usize,
    filter_bytes: usize,
    attributes: usize,
    authorizations: usize,
    cache_blocks: usize,
}

const OF_GET: Ids = Ids {
    columns: 2,
    time_range: 4,
    filter_string: 6,
    filter_bytes: 15,
    attributes: 7,
    authorizations: 8,
    cache_blocks: 11,
};
const OF_SCAN: Ids = Ids {
    columns: 3,
    time_range: 6,
    filter_string: 7,
    filter_bytes: 18,
    attributes: 9,
    authorizations: 10,
    cache_blocks: 12,
};

fn selection(given: &Struct<'_>, ids: &Ids) -> Result<Selection, Failure> {
    refuse(given, ids.authorizations, "visibility labels")?;
    ttl_among(&given.get(ids.attributes)?.unwrap_or_default())?;
    let mut selection =
        Selection { caches_blocks: given.get(ids.cache_blocks)?.unwrap_or(true), ..Selection::default() };
    for column in given.get::<Structs<'_>>(ids.columns)?.into_iter().flatten() {
        let column = column?;
        let family: &[u8] = column.need(1, "a column's family")?;
        if family.contains(&b':') {
            return Err(format!("no family is named \"{}\"", family.escape_ascii()).into());
        }
        selection.columns.push(column.get::<&[u8]>(2)?.map_or(family.into(), |it| [family, b":", it].concat()));
    }
    selection.filter = match given.get::<&[u8]>(ids.filter_bytes)? {
        Some(bytes) => Some(filter_from_wire(hbase::Filter::decode(bytes).map_err(|it| format!("filterBytes: {it}"))?)),
        None => given.get::<&[u8]>(ids.filter_string)?.filter(|it| !it.is_empty()).map(Filter::parse).transpose()?,
    };
    if let Some(range) = given.get::<Struct<'_>>(ids.time_range)? {
        selection = selection.with_times(range.need(1, "minStamp")?, range.need(2, "maxStamp")?)?;
    }
    Ok(selection.with_versions(given.get::<i32>(5)?.unwrap_or(1).into())?)
}

fn get_from(given: &Struct<'_>) -> Result<Get, Failure> {
    let mut selection = selection(given, &OF_GET)?;
    if let Some(timestamp) = given.get::<i64>(3)? {
        selection = selection.with_times(timestamp, timestamp.saturating_add(1))?;
    }
    let count = |id| given.get::<i32>(id).map(|count| count.and_then(|count| u32::try_from(count).ok()));
    Ok(selection.get(given.need(1, "a get's row")?).cells_of_each_family(count(13)?, count(12)?))
}

fn scan_from(given: &Struct<'_>) -> Result<Scan, Failure> {
    let row = |id| given.get::<&[u8]>(id).map(Option::unwrap_or_default);
    let positive = |id| given.get::<i32>(id).map(|count| count.filter(|count| *count > 0).map(i32::unsigned_abs));
    let (start, stop) = (row(1)?, row(2)?);
    let mut scan = selection(given, &OF_SCAN)?.scan().start_at(start);
    // Apache takes two equal rows for a get.
    scan = if start == stop { scan.stop_at(stop) } else { scan.stop_before(stop) };
    scan = positive(4)?.into_iter().fold(scan, Scan::caching);
    scan = positive(8)?.into_iter().fold(scan, Scan::batch);
    scan = positive(15)?.map(u64::from).into_iter().fold(scan, Scan::limit);
    for (family, range) in given.get::<Entries<'_>>(13)?.unwrap_or_default().0 {
        scan = scan.family_time_range(family, range.need(1, "minStamp")?..range.need(2, "maxStamp")?);
    }
    Ok(if given.get(11)? == Some(true) { scan.reversed() } else { scan })
}

/// A row that does not exist has no key.
pub fn result(row: Option<&Row>) -> Value {
    let cell = |cell: &Cell| {
        let parts = [cell.family(), cell.qualifier(), cell.value()].map(Value::binary);
        let kind = (6, Value::Integer(Type::Byte, CellType::Put as i64));
        Value::Struct((1..).zip(parts).chain([(4, Value::i64(cell.timestamp())), kind]).collect())
    };
    let cells = Value::structs(row.map_or(&[][..], Row::cells).iter().map(cell));
    let key = row.filter(|row| !row.cells().is_empty()).map(|row| (1, Value::binary(row.key())));
    let flags = [(3, Value::Bool(false)), (4, Value::Bool(row.is_some_and(Row::goes_on)))];
    Value::Struct(key.into_iter().chain([(2, cells)]).chain(flags).collect())
}

impl<'a> Call<'a> {
    /// The next few of one get, or of a list of them.
    fn gets(&mut self, is_many: bool) -> Result<impl FnMut() -> Result<Vec<Get>, Failure> + use<'a>, Failure> {
        let mut many = self.next_if::<Structs<'a>>(is_many, "tgets")?;
        let mut one = self.next_if::<Struct<'a>>(!is_many, "tget")?;
        Ok(move || {
            let given = one.take().map(Ok).into_iter().chain(many.iter_mut().flatten());
            given.take(GETS_AT_ONCE).map(|given| get_from(&given?)).collect()
        })
    }

    pub(super) async fn exist(&mut self, is_many: bool) -> Outcome {
        let (table, mut next, mut answers) = (self.table().await?, self.gets(is_many)?, Vec::new());
        loop {
            let gets = next()?;
            if gets.is_empty() {
                return Ok(if is_many { Some(Value::List(Type::Bool, answers)) } else { answers.pop() });
            }
            let asking = Vec::from_iter(gets.into_iter().map(|get| table.exists(get)));
            answers.extend(try_join_all(asking).await?.into_iter().map(Value::Bool));
        }
    }

    pub(super) async fn get_results(&mut self, is_many: bool) -> Outcome {
        let (table, mut next, mut results) = (self.table().await?, self.gets(is_many)?, Vec::new());
        loop {
            let gets = next()?;
            if gets.is_empty() {
                return Ok(if is_many { Some(Value::structs(results)) } else { results.pop() });
            }
            for row in self.memory.read(table.get_all(gets)).await? {
                if let Some(row) = &row {
                    self.memory.add_to_bounded(row).await?;
                }
                results.push(result(row.as_ref()));
            }
        }
    }

    async fn begin_scan(&mut self) -> Result<OpenScan, Failure> {
        let (table, scan) = (self.table().await?, scan_from(&self.next("tscan")?)?);
        Ok(self.service.scanners.open(&table, scan, &self.memory).await?)
    }

    pub(super) async fn open_scanner(&mut self) -> Outcome {
        let scanner = Scanner { rows: self.begin_scan().await?, is_sorted: false };
        Ok(Some(Value::i32(self.service.scanners.add(scanner, self.holder).map_err(Failure::Busy)?)))
    }

    pub(super) async fn scanner_rows(&mut self) -> Outcome {
        let scanner = self.service.scanners.get(self.next("scannerId")?, self.holder)?;
        let mut scanner = scanner.lock().await;
        let results = self.results(&mut scanner.rows).await?;
        self.service.scanners.trim();
        Ok(Some(Value::structs(results)))
    }

    /// A short answer would pass for the whole, since no later call goes on with this scan.
    pub(super) async fn scanner_results(&mut self) -> Outcome {
        let mut rows = self.begin_scan().await?;
        let results = self.results(&mut rows).await?;
        if self.memory.bytes >= MAX_REPLY_BYTES {
            return Err(format!("the rows come to more than {MAX_REPLY_BYTES} bytes: ask for fewer at a time").into());
        }
        Ok(Some(Value::structs(results)))
    }

    async fn results(&mut self, rows: &mut OpenScan) -> Result<Vec<Value>, Failure> {
        let wanted = usize::try_from(self.arguments.get(self.next_id)?.unwrap_or(1));
        let (wanted, mut results) = (wanted.map_err(|_| "numRows is negative".to_owned())?, Vec::new());
        while results.len() < wanted
            && self.memory.bytes < MAX_REPLY_BYTES
            && let Some(row) = rows.next(usize::MAX, &mut self.memory).await?
        {
            results.push(result(Some(&row)));
        }
        Ok(results)
    }
}
