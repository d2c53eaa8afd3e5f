//! Reads that one request finishes: a row, several rows, or a scan that is streamed.

use std::io;

use bytes::Bytes;
use futures::stream;
use howdah_runtime::budget::Claim;
use howdah_runtime::http::{BUFFER_BYTES, Response};
use howdah_table_client::{Cell, Filter, PacedScanner, Scan};

use super::cell_set::CellSet;
use super::exchange::{Exchange, Refusal, Reply, ok};
use super::forms::{BINARY, JSON, MODELS, MODELS_OR_BINARY};
use super::row_spec::{KeyEncoding, RowSpec, Rows, Times};
use crate::tables::{ReplyMemory, Selection};

const CHUNK_BYTES: usize = 64 << 10;

impl Exchange<'_> {
    pub async fn read(&mut self, table: &str, path: &[&str]) -> Reply {
        let encoding = self.key_encoding()?;
        let spec = RowSpec::parse(path, encoding)?;
        let selection = self.narrow(spec.selection()?, encoding)?;
        let scan = match &spec.rows {
            Rows::One(row) => return self.read_row(table, row, &selection).await,
            Rows::Between(start, end) => self.bound(selection.scan(), encoding, start, end)?,
            Rows::Prefix(prefix) => self.bound(selection.scan().prefix(prefix), encoding, b"", b"")?,
        };
        let form = self.choose(&MODELS)?;
        let table = self.table(table).await?;
        let mut rows = self.memory.read(PacedScanner::open(&table, scan, usize::MAX)).await?;
        let is_bare_prefix = matches!(spec.rows, Rows::Prefix(_)) && path.len() == 1;
        let mut set = if is_bare_prefix { CellSet::new(form).framed() } else { CellSet::new(form) };
        match self.memory.row(rows.next(usize::MAX)).await? {
            Some(first) => set.add(first.cells())?,
            // Apache answers this form alone with an empty list.
            None if is_bare_prefix => {}
            None => return Err(nothing_found()),
        }
        Ok(ok().stream(form, None, chunks(self.request.claim().clone(), rows, set)))
    }

    async fn read_row(&mut self, table: &str, row: &[u8], selection: &Selection) -> Reply {
        let form = self.choose(&MODELS_OR_BINARY)?;
        if form == BINARY && selection.columns.len() != 1 {
            return Err(Refusal::bad(format_args!(
                "{BINARY} carries one value, so name one column, or ask for {JSON}"
            )));
        }
        let table = self.table(table).await?;
        let row = self.memory.row(table.get(selection.get(row))).await?.ok_or_else(nothing_found)?;
        match row.cells() {
            [first, ..] if form == BINARY => Ok(raw_value(first)),
            _ => CellSet::reply(form, &[row]),
        }
    }

    pub async fn multiget(&mut self, table: &str, path: &[&str]) -> Reply {
        let encoding = self.key_encoding()?;
        let shared = RowSpec::parse(&[&[""], path].concat(), encoding)?;
        let selection = self.narrow(shared.selection()?, encoding)?;
        // As in Apache, each `row` is a path of its own once the query's escapes are gone.
        let spec = |row: Vec<u8>| {
            let path = percent_encoding::percent_encode(&row, percent_encoding::CONTROLS).to_string();
            RowSpec::parse(&path.split('/').collect::<Vec<_>>(), encoding)
        };
        let specs = self.parameters.all("row").into_iter().map(spec).collect::<Result<Vec<_>, _>>()?;
        let form = self.choose(&MODELS)?;
        let (table, mut rows) = (self.table(table).await?, Vec::new());
        for alike in specs.chunk_by(|left, right| (&left.columns, left.times) == (&right.columns, right.times)) {
            let (own, mut selection) = (alike[0].selection()?, selection.clone());
            selection.columns.extend(own.columns);
            if alike[0].times != Times::Any {
                selection.times = own.times;
            }
            let keys = alike.iter().map(|spec| match &spec.rows {
                Rows::One(row) => Ok(&row[..]),
                _ => {
                    Err(Refusal::bad("multiget takes single rows; in a key, a comma is written %252C and a star %252A"))
                }
            });
            let keys = keys.collect::<Result<Vec<_>, _>>()?;
            rows.extend(selection.read_rows(&table, &keys, &mut self.memory).await?);
        }
        if rows.is_empty() { Err(nothing_found()) } else { CellSet::reply(form, &rows) }
    }

    /// Adds what the query says about cells.
    fn narrow(&mut self, mut selection: Selection, encoding: KeyEncoding) -> Result<Selection, Refusal> {
        let query = &mut self.parameters;
        for column in query.all("column") {
            selection.columns.push(encoding.decode(column)?);
        }
        let encoded = query.bytes("filter_b64").map(|text| KeyEncoding::URL_SAFE.decode(text)).transpose()?;
        let text = encoded.or_else(|| query.bytes("filter")).filter(|text| !text.is_empty());
        selection.filter = text.map(Filter::parse).transpose()?;
        selection.caches_blocks = query.parsed("cacheblocks")?.unwrap_or(true) & query.bytes("nocache").is_none();
        let from = query.parsed("starttime")?.unwrap_or(selection.times.start);
        let before = query.parsed("endtime")?.unwrap_or(selection.times.end);
        let versions = query.parsed("v")?.or(query.parsed("maxversions")?).unwrap_or(1);
        Ok(selection.with_times(from, before)?.with_versions(versions)?)
    }

    /// Adds what the query says about rows.
    fn bound(&mut self, mut scan: Scan, encoding: KeyEncoding, start: &[u8], end: &[u8]) -> Result<Scan, Refusal> {
        let query = &mut self.parameters;
        let mut row = |name, default: &[u8]| query.bytes(name).map_or(Ok(default.into()), |row| encoding.decode(row));
        let (start, end) = (row("startrow", start)?, row("endrow", end)?);
        scan = if query.parsed("includeStartRow")? == Some(false) {
            scan.start_after(start)
        } else {
            scan.start_at(start)
        };
        scan = if query.parsed("includeStopRow")? == Some(true) { scan.stop_at(end) } else { scan.stop_before(end) };
        if let Some(rows) = query.parsed("limit")? {
            scan = scan.limit(rows);
        }
        if let Some(cells @ 1..) = query.parsed::<i32>("batchsize")? {
            scan = scan.batch(cells as u32);
        }
        Ok(if query.parsed("reversed")? == Some(true) { scan.reversed() } else { scan })
    }
}

fn nothing_found() -> Refusal {
    Refusal::not_found("Not found")
}

pub fn raw_value(cell: &Cell) -> Response {
    ok().header("x-timestamp", cell.timestamp()).body(BINARY, cell.value().to_vec())
}

/// A scan that fails never gets the closing brackets, so a part cannot pass for the whole.
fn chunks(claim: Claim, rows: PacedScanner, set: CellSet) -> impl futures::Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(Some((claim, rows, set)), |state| async {
        let Some((claim, mut rows, mut set)) = state else { return Ok(None) };
        // The connection has sent all but a buffer's worth of what came before.
        claim.set(BUFFER_BYTES + rows.memory() + set.pending_bytes());
        let mut memory = ReplyMemory::new(&claim);
        while set.pending_bytes() < CHUNK_BYTES {
            let row = memory.row(rows.next(usize::MAX)).await.inspect_err(|error| log::warn!("a scan failed: {error}"));
            match row.map_err(|error| io::Error::other(error.to_string()))? {
                Some(row) => set.add(row.cells()).map_err(io::Error::other)?,
                None => return Ok(Some((set.finish().into(), None))),
            }
        }
        Ok(Some((set.take().into(), Some((claim, rows, set)))))
    })
}
