//! Scanners that live from one request to the next.

use howdah_protocol::rest;
use howdah_runtime::http::{Response, StatusCode};
use howdah_table_client::{ErrorKind, Row};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::cell_set::CellSet;
use super::exchange::{Exchange, Refusal, Reply, ok};
use super::filter_model;
use super::forms::{BINARY, Given, MODELS_OR_BINARY};
use super::json::{Base64, Loose, base64, or};
use super::reads::raw_value;
use crate::tables::{Holder, OpenScan, ReadError, Selection, column_of};

/// Clients ask until they are told 204, so a reply may end early.
const REPLY_BYTES: usize = 16 << 20;
/// No connection holds a REST scanner.
const NO_CONNECTION: u64 = 0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GivenScanner {
    start_row: Option<Base64>,
    end_row: Option<Base64>,
    include_start_row: Option<Loose<bool>>,
    include_stop_row: Option<Loose<bool>>,
    column: Option<Vec<Base64>>,
    start_time: Option<Loose<i64>>,
    end_time: Option<Loose<i64>>,
    max_versions: Option<Loose<i64>>,
    filter: Option<String>,
    /// Cells a reply.
    batch: Option<Loose<i64>>,
    caching: Option<Loose<i64>>,
    limit: Option<Loose<i64>>,
    cache_blocks: Option<Loose<bool>>,
    labels: Option<Vec<IgnoredAny>>,
}

impl Given for GivenScanner {
    const ROOT: &str = "Scanner";
    type Wire = rest::Scanner;

    fn from_wire(wire: Self::Wire) -> Self {
        let number = |number: Option<i32>| number.map(|number| Loose(number.into()));
        Self {
            start_row: wire.start_row.map(Into::into),
            end_row: wire.end_row.map(Into::into),
            include_start_row: wire.include_start_row.map(Loose),
            include_stop_row: wire.include_stop_row.map(Loose),
            column: Some(wire.columns.into_iter().map(Into::into).collect()),
            start_time: wire.start_time.map(Loose),
            end_time: wire.end_time.map(Loose),
            max_versions: number(wire.max_versions),
            filter: wire.filter,
            batch: number(wire.batch),
            caching: number(wire.caching),
            limit: number(wire.limit),
            cache_blocks: wire.cache_blocks.map(Loose),
            labels: Some(vec![IgnoredAny; wire.labels.len()]),
        }
    }
}

pub struct Scanner {
    rows: OpenScan,
    batch: usize,
}

impl AsMut<OpenScan> for Scanner {
    fn as_mut(&mut self) -> &mut OpenScan {
        &mut self.rows
    }
}

/// Apache takes zero and less for "no limit".
fn positive(number: i64) -> Option<usize> {
    number.try_into().ok().filter(|&number| number > 0)
}

impl Exchange<'_> {
    pub async fn open_scanner(&mut self, table: &str) -> Reply {
        let given: GivenScanner = self.given().await?;
        if given.labels.is_some_and(|labels| !labels.is_empty()) {
            return Err(Refusal::bad("visibility labels are not served"));
        }
        let selection = Selection {
            columns: given.column.into_iter().flatten().map(|column| column.0).collect(),
            filter: given
                .filter
                .filter(|text| !text.trim().is_empty())
                .as_deref()
                .map(filter_model::parse)
                .transpose()?,
            caches_blocks: or(given.cache_blocks, true),
            ..Selection::default()
        };
        let selection = selection.with_times(or(given.start_time, 0), or(given.end_time, i64::MAX))?;
        let mut scan = selection.with_versions(or(given.max_versions, i64::MAX))?.scan();
        let (start, end) = (given.start_row.unwrap_or_default().0, given.end_row.unwrap_or_default().0);
        scan = if or(given.include_start_row, true) { scan.start_at(start) } else { scan.start_after(start) };
        scan = if or(given.include_stop_row, false) { scan.stop_at(end) } else { scan.stop_before(end) };
        if let Some(rows) = positive(or(given.caching, 0)) {
            scan = scan.caching(rows.try_into().unwrap_or(u32::MAX));
        }
        if let Some(rows) = positive(or(given.limit, 0)) {
            scan = scan.limit(rows as u64);
        }
        let rows = self.service.scanners.open(&self.table(table).await?, scan, &self.memory).await?;
        let scanner = Scanner { rows, batch: positive(or(given.batch, 0)).unwrap_or(usize::MAX) };
        let id = self.service.scanners.add(scanner, &self.holder());
        let id = id.map_err(|cause| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause))?;
        Ok(self.created(format_args!("/{id}")))
    }

    pub async fn read_scanner(&mut self, id: &str) -> Reply {
        let form = self.choose(&MODELS_OR_BINARY)?;
        let mut limit = |name| self.parameters.parsed(name).map(|number| number.and_then(positive));
        let (most_rows, most_cells) = (limit("n")?, limit("c")?);
        self.parameters.finish()?;
        let scanner = self.service.scanners.get(number(id), &self.holder()).map_err(Refusal::not_found)?;
        let mut scanner = scanner.lock().await;
        let finished = Response::new(StatusCode::NO_CONTENT);
        if form == BINARY {
            let row = scanner.rows.next(1, &mut self.memory).await.map_err(gone)?;
            self.service.scanners.trim();
            return Ok(row.as_ref().and_then(|row| row.cells().first()).map_or(finished, |cell| {
                raw_value(cell).header("x-row", base64(cell.row())).header("x-column", base64(column_of(cell)))
            }));
        }
        let (mut set, mut cells_left) = (CellSet::new(form), most_cells.unwrap_or(scanner.batch));
        for _ in 0..most_rows.unwrap_or(usize::MAX) {
            let row = match scanner.rows.next(cells_left, &mut self.memory).await {
                // The next request meets the error again.
                Err(_) if !set.is_empty() => break,
                row => row.map_err(gone)?,
            };
            let cells = row.as_ref().map_or(&[][..], Row::cells);
            set.add(cells)?;
            cells_left -= cells.len();
            if cells.is_empty() || cells_left == 0 || set.pending_bytes() >= REPLY_BYTES {
                break;
            }
        }
        self.service.scanners.trim();
        Ok(if set.is_empty() { finished } else { ok().body(form, set.finish()) })
    }

    pub fn close_scanner(&self, id: &str) -> Reply {
        self.service.scanners.remove(number(id), &self.holder()).map(|()| ok()).map_err(Refusal::not_found)
    }

    fn holder(&self) -> Holder {
        Holder::new(self.request.caller.as_ref(), NO_CONNECTION)
    }
}

/// No scanner has the number zero.
fn number(id: &str) -> i32 {
    id.parse().unwrap_or(0)
}

/// A scanner that has failed stays so, and 503 would invite the client to ask again.
fn gone(error: ReadError) -> Refusal {
    use ErrorKind::{InvalidInput, PermissionDenied, TableNotFound};
    match error {
        ReadError::Table(error) if matches!(error.kind(), TableNotFound | InvalidInput | PermissionDenied) => {
            error.into()
        }
        error => Refusal::new(StatusCode::GONE, error),
    }
}
