//! A scan, region by region.
//!
//! Each row comes exactly once and whole. A call whose reply was lost is sent once more with the same sequence
//! number. If the server's scanner is gone or out of step, a new one is opened after the last whole row, at the old
//! read point.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use howdah_protocol::hbase::{self, ScanRequest, ScanResponse, WithCells, exception};
use parking_lot::Mutex;

use crate::connection::{Attempts, Shared};
use crate::locate::Location;
use crate::row::CellReader;
use crate::{Error, Result, Row, Scan, Table};

/// The server's ways of saying that a scanner cannot go on, though the scan can.
const SCANNER_LOST: [&str; 4] =
    [exception::UNKNOWN_SCANNER, exception::OUT_OF_ORDER_SCANNER_NEXT, exception::SCANNER_RESET, exception::LEASE];

type Fetch = BoxFuture<'static, Result<(Vec<Row>, Option<Box<Cursor>>)>>;

/// A stream of rows, which ends after its first error. Dropping it frees the server's scanner.
pub struct ResultScanner {
    rows: std::vec::IntoIter<Row>,
    /// Not polled until `rows` is empty. The mutex is never locked; it makes the scanner `Sync`.
    next: Option<Mutex<Fetch>>,
}

impl ResultScanner {
    pub(crate) async fn open(table: Table, Scan { wire, limit }: Scan) -> Result<Self> {
        let finished = limit == Some(0);
        let cursor = Cursor { table, scan: wire, rows_left: limit, scanner: None, partial: None, finished };
        Ok(Self::from_batch(Box::new(cursor).fetch().await?))
    }

    fn from_batch((rows, cursor): (Vec<Row>, Option<Box<Cursor>>)) -> Self {
        Self { rows: rows.into_iter(), next: cursor.map(|cursor| Mutex::new(cursor.fetch().boxed())) }
    }
}

impl Stream for ResultScanner {
    type Item = Result<Row>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(row) = self.rows.next() {
                return Poll::Ready(Some(Ok(row)));
            }
            let Some(next) = &mut self.next else { return Poll::Ready(None) };
            let batch = ready!(next.get_mut().poll_unpin(context));
            self.next = None;
            *self = Self::from_batch(batch?);
        }
    }
}

impl fmt::Debug for ResultScanner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultScanner").field("fetched", &self.rows.len()).finish_non_exhaustive()
    }
}

struct Cursor {
    table: Table,
    /// What is left to read: its start follows the last whole row, and its read point is the present region's.
    scan: hbase::Scan,
    rows_left: Option<u64>,
    scanner: Option<Scanner>,
    /// The first cells of a row whose end has not been seen.
    partial: Option<Row>,
    finished: bool,
}

/// A scanner on a server, which is closed when this is dropped.
struct Scanner {
    shared: Arc<Shared>,
    location: Arc<Location>,
    /// `None` once the server has closed it.
    id: Option<u64>,
    next_call_seq: u64,
}

impl Cursor {
    /// The rows of one successful call, of which there may be none, and the cursor unless the scan is over.
    async fn fetch(mut self: Box<Self>) -> Result<(Vec<Row>, Option<Box<Self>>)> {
        let shared = self.table.shared.clone();
        let mut attempts = shared.attempts();
        // It keeps the read point alive on the server until the scanner that replaces it is open.
        let mut _abandoned = None;
        while !self.finished {
            let error = match self.call(&attempts).await {
                Ok((scanner, reply)) => return Ok((self.absorb(scanner, reply)?, (!self.finished).then_some(self))),
                Err(error) => error,
            };
            self.partial = None;
            let scanner = self.scanner.take();
            if scanner.is_none() || !error.exception().is_some_and(|class| SCANNER_LOST.contains(&class)) {
                shared.retry_after(error, &mut attempts).await?;
            }
            _abandoned = scanner.or(_abandoned);
        }
        Ok((Vec::new(), None))
    }

    /// After a failure the scanner, if there was one, is still in `self`.
    async fn call(&mut self, attempts: &Attempts) -> Result<(Scanner, WithCells<ScanResponse>)> {
        let shared = &self.table.shared;
        let request = ScanRequest {
            number_of_rows: self.scan.caching,
            handles_partials: Some(true),
            handles_heartbeats: Some(true),
            limit_of_rows: self.rows_left.and_then(|rows| i32::try_from(rows).ok()).map(|rows| rows as u32),
            ..Default::default()
        };
        let Some(mut scanner) = self.scanner.take() else {
            let location = shared.locate(&self.table.name, self.scan.start_row(), attempts).await?;
            let (region, scan) = (Some(location.region.specifier()), Some(self.scan.clone()));
            let request = WithCells::from(ScanRequest { region, scan, ..request });
            let reply = shared.call_at(&location, &request, attempts).await?;
            let id = reply.message.scanner_id.ok_or_else(|| Error::bad_reply("it names no scanner"))?;
            self.scan.read_point = self.scan.read_point.or(reply.message.read_point);
            return Ok((Scanner { shared: shared.clone(), location, id: Some(id), next_call_seq: 0 }, reply));
        };
        let request = ScanRequest { scanner_id: scanner.id, next_call_seq: Some(scanner.next_call_seq), ..request };
        let request = WithCells::from(request);
        let mut outcome = shared.call_at(&scanner.location, &request, attempts).await;
        if outcome.as_ref().is_err_and(|error| error.is_passing() && error.exception().is_none()) {
            outcome = shared.call_at(&scanner.location, &request, attempts).await;
        }
        scanner.next_call_seq += 1;
        match outcome {
            Ok(reply) => Ok((scanner, reply)),
            Err(error) => {
                self.scanner = Some(scanner);
                Err(error)
            }
        }
    }

    /// Takes the whole rows out of a reply, and moves past them.
    fn absorb(&mut self, mut scanner: Scanner, reply: WithCells<ScanResponse>) -> Result<Vec<Row>> {
        let WithCells { message, cells, .. } = reply;
        if !message.results.is_empty() || message.partial_flags.len() != message.cells_per_result.len() {
            return Err(Error::bad_reply("its results do not describe a cell block"));
        }
        let (mut cells, mut rows) = (CellReader::new(cells), Vec::with_capacity(message.cells_per_result.len()));
        for (count, may_go_on) in message.cells_per_result.iter().zip(&message.partial_flags) {
            let Some(part) = cells.row(*count)? else { continue };
            match &mut self.partial {
                Some(row) if row.key() == part.key() => row.cells.extend(part.cells),
                partial => rows.extend(partial.replace(part)),
            }
            rows.extend(self.partial.take_if(|_| !may_go_on));
        }
        let (scan_over, region_over) = (message.more_results == Some(false), !message.more_results_in_region());
        rows.extend(self.partial.take_if(|_| scan_over || region_over));
        if let Some(left) = &mut self.rows_left {
            rows.truncate(usize::try_from(*left).unwrap_or(usize::MAX));
            *left -= rows.len() as u64;
        }
        self.finished = scan_over || self.rows_left == Some(0);
        if scan_over || region_over {
            scanner.id = None;
            self.leave_region(scanner.location.region.end_key());
        } else {
            if let Some(last) = rows.last() {
                self.scan.start_row = Some(Bytes::copy_from_slice(last.key()));
                self.scan.include_start_row = Some(false);
            }
            self.scanner = Some(scanner);
        }
        Ok(rows)
    }

    fn leave_region(&mut self, end_key: &Bytes) {
        let (stop, end) = (self.scan.stop_row(), &end_key[..]);
        let is_past_stop = !stop.is_empty() && (end > stop || (end == stop && !self.scan.include_stop_row()));
        self.finished |= end.is_empty() || is_past_stop;
        (self.scan.start_row, self.scan.include_start_row) = (Some(end_key.clone()), Some(true));
        // On Apache's servers a read point means nothing in another region.
        self.scan.read_point = None;
    }
}

impl Drop for Scanner {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        let (client, address) = (self.shared.client.clone(), self.location.address.clone());
        let close = ScanRequest {
            scanner_id: Some(id),
            number_of_rows: Some(0),
            close_scanner: Some(true),
            ..Default::default()
        };
        let timeout = self.shared.rpc_timeout();
        // If this fails, the scanner's lease frees it.
        self.shared.env.spawn(async move { drop(client.call(&address, &WithCells::from(close), timeout).await) });
    }
}
