//! The calls of a scan, region by region, and the way back into it after a failure.
//!
//! A call whose reply was lost is sent once more with the same sequence number. If the server's scanner is gone or
//! out of step, a new one is opened where [`Progress`] says.

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hbase::{ScanRequest, ScanResponse, WithCells, exception};

use super::progress::{Assembler, Plan, Progress};
use super::range::{Range, row_of};
use crate::connection::{Attempts, Shared};
use crate::locate::Location;
use crate::row::CellReader;
use crate::{Error, ErrorKind, Result, Row, Table};

/// The server's ways of saying that a scanner cannot go on, though the scan can.
const SCANNER_LOST: [&str; 4] =
    [exception::UNKNOWN_SCANNER, exception::OUT_OF_ORDER_SCANNER_NEXT, exception::SCANNER_RESET, exception::LEASE];
/// A scan may lose so many scanners without giving a row, however long it reads between them.
const FREE_LOSSES: u32 = 10;
/// What a server does not hear in this time, its lease will tell it.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// What one reply adds to a scan.
pub struct Batch {
    pub items: Vec<Row>,
    /// It starts where the scan entered the region of these items.
    pub range: Range,
    pub is_last: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadPoint {
    /// Howdah keeps the history of one for the whole scan: the given one, or that of the first scanner.
    OfScan(Option<u64>),
    /// Apache HBase keeps the history of one only while a scanner is open at it, and else loses rows without a word.
    OfScanner,
}

pub struct Cursor {
    table: Table,
    plan: Arc<Plan>,
    assembler: Assembler,
    read_point: ReadPoint,
    scanner: Option<Scanner>,
    /// One that failed but may still be open, and so holds the read point until its successor does.
    abandoned: Option<Scanner>,
    attempts: Option<Attempts>,
    /// The scanners that were lost since the last item or region, and the tries of the first. Their successors read the
    /// same cells again, so a call that succeeds does not show that the scan will get past a failure.
    losses: Option<(u32, Attempts)>,
    has_begun: bool,
    /// Of the latest reply's cells.
    pub reply_bytes: usize,
}

/// A scanner on a server, which is closed when this is dropped.
struct Scanner {
    shared: Arc<Shared>,
    location: Arc<Location>,
    /// `None` once it is closed.
    id: Option<u64>,
    next_call_seq: u64,
    /// Whether it was opened at a given read point.
    had_read_point: bool,
    /// Only while the server is known to hold it.
    read_point: Option<u64>,
    lease: Option<Duration>,
}

impl Cursor {
    pub fn new(table: Table, plan: Arc<Plan>, progress: Progress, read_point: ReadPoint) -> Self {
        let assembler = Assembler::new(progress, plan.batch);
        Self {
            table,
            plan,
            assembler,
            read_point,
            scanner: None,
            abandoned: None,
            attempts: None,
            losses: None,
            has_begun: false,
            reply_bytes: 0,
        }
    }

    /// The outcome of the next call that succeeds. It may have no items.
    pub async fn fetch(&mut self) -> Result<Batch> {
        let shared = self.table.shared.clone();
        loop {
            // The time for retries begins anew only with progress, and opening a scanner is none by itself.
            let mut attempts = self.attempts.take().unwrap_or_else(|| shared.attempts());
            let is_opening = self.scanner.is_none();
            match if is_opening { self.open(&attempts).await } else { self.call(self.request(), &attempts).await } {
                Ok(reply) => {
                    self.attempts = is_opening.then_some(attempts);
                    return self.absorb(reply);
                }
                Err(error) if is_opening => shared.retry_after(self.abandon_scanner(error), &mut attempts).await?,
                Err(error) => {
                    let error = self.abandon_scanner(error);
                    let (count, first) = self.losses.get_or_insert((0, attempts));
                    *count += 1;
                    shared.retry_after(error, if *count > FREE_LOSSES { first } else { &mut attempts }).await?;
                }
            }
            self.attempts = Some(attempts);
        }
    }

    pub fn read_point(&self) -> Option<u64> {
        match self.read_point {
            ReadPoint::OfScan(read_point) => read_point,
            ReadPoint::OfScanner => None,
        }
    }

    /// Whether the scan will need no region but the one that it has open.
    pub fn is_in_last_region(&self) -> bool {
        self.scanner.as_ref().is_some_and(|it| self.assembler.progress.range.after(&it.location.region).is_none())
    }

    /// Never ends if there is no scanner to keep.
    pub async fn wait_until_renewal(&self) {
        match self.scanner.as_ref().and_then(|scanner| scanner.lease) {
            Some(lease) => self.table.shared.env.sleep(lease / 3).await,
            None => std::future::pending().await,
        }
    }

    pub async fn renew(&mut self) {
        let request = ScanRequest { renew: Some(true), number_of_rows: Some(0), ..self.request() };
        if let Err(error) = self.call(request, &self.table.shared.attempts()).await {
            log::debug!("the scan will need a new scanner: {error}");
            self.abandon_scanner(error);
            // Nothing will renew it now.
            self.abandoned.iter_mut().for_each(|scanner| scanner.read_point = None);
        }
    }

    pub async fn close(self) {
        if let Some(closing) = self.scanner.and_then(|mut scanner| scanner.close()) {
            closing.await;
        }
    }

    fn request(&self) -> ScanRequest {
        ScanRequest {
            number_of_rows: self.plan.wire.caching,
            handles_partials: Some(true),
            handles_heartbeats: Some(true),
            limit_of_rows: self.assembler.progress.limit_of_rows(self.plan.memory),
            ..Default::default()
        }
    }

    async fn open(&mut self, attempts: &Attempts) -> Result<WithCells<ScanResponse>> {
        let (shared, range) = (&self.table.shared, self.assembler.progress.to_reopen(self.plan.memory));
        let still_held = self.abandoned.as_mut().and_then(|old| Some((old.location.clone(), old.read_point.take()?)));
        let location = locate_start(&self.table, &range, attempts).await?;
        let mut scan = self.plan.wire.clone();
        range.write_to(&mut scan);
        scan.read_point = match self.read_point {
            ReadPoint::OfScan(read_point) => read_point,
            ReadPoint::OfScanner => still_held.filter(|(old, _)| old.region == location.region).map(|(_, point)| point),
        };
        let had_read_point = scan.read_point.is_some();
        let request = ScanRequest { region: Some(location.region.specifier()), scan: Some(scan), ..self.request() };
        let reply = shared.call_at(&location, &WithCells::from(request), attempts).await?;
        let ScanResponse { scanner_id, read_point, lease_millis, .. } = reply.message;
        if self.read_point == ReadPoint::OfScan(None) {
            self.read_point = ReadPoint::OfScan(read_point);
        }
        let id = Some(scanner_id.ok_or_else(|| Error::bad_reply("it names no scanner"))?);
        let lease = lease_millis.filter(|millis| *millis > 0).map(|millis| Duration::from_millis(millis.into()));
        self.scanner =
            Some(Scanner { shared: shared.clone(), location, id, next_call_seq: 0, had_read_point, read_point, lease });
        self.abandoned = None;
        Ok(reply)
    }

    async fn call(&mut self, request: ScanRequest, attempts: &Attempts) -> Result<WithCells<ScanResponse>> {
        let Self { table: Table { shared, name }, scanner, .. } = self;
        let scanner = scanner.as_mut().ok_or_else(|| Error::unavailable("the scanner is closed"))?;
        let request = ScanRequest { scanner_id: scanner.id, next_call_seq: Some(scanner.next_call_seq), ..request };
        scanner.next_call_seq += 1;
        let (request, location) = (WithCells::from(request), &scanner.location);
        match shared.call_at(location, &request, attempts).await {
            Err(error) if error.is_transient() && error.exception().is_none() => {
                // A server that has lost the region is not worth a second wait.
                match shared.locate(name, location.region.start_key(), attempts).await {
                    Ok(now) if now.address == location.address => shared.call_at(location, &request, attempts).await,
                    _ => Err(error),
                }
            }
            outcome => outcome,
        }
    }

    /// Gives the error back as one that will pass, if a new scanner may get further.
    fn abandon_scanner(&mut self, error: Error) -> Error {
        self.assembler.forget_pending();
        let is_lost = self.scanner.is_some() && error.exception().is_some_and(|class| SCANNER_LOST.contains(&class));
        if let Some(mut scanner) = self.scanner.take() {
            scanner.read_point.take_if(|_| error.exception() != Some(exception::OUT_OF_ORDER_SCANNER_NEXT));
            self.abandoned = Some(scanner);
        }
        match is_lost || (self.has_begun && error.kind() == ErrorKind::TableNotEnabled) {
            true => error.into_transient(),
            false => error,
        }
    }

    fn absorb(&mut self, WithCells { message, cells, .. }: WithCells<ScanResponse>) -> Result<Batch> {
        if !message.results.is_empty() || message.partial_flags.len() != message.cells_per_result.len() {
            return Err(Error::bad_reply("its results do not describe a cell block"));
        }
        (self.has_begun, self.reply_bytes) = (true, cells.len());
        let mut cells = CellReader::new(cells);
        for (count, may_go_on) in message.cells_per_result.iter().zip(&message.partial_flags) {
            if cells.row(*count)?.is_some_and(|part| self.assembler.add(part.cells, *may_go_on)) {
                self.attempts = None;
            }
        }
        let range = self.assembler.progress.range.clone();
        let mut is_last = message.more_results == Some(false) || message.filter_done();
        if let Some(mut scanner) = self.scanner.take_if(|_| is_last || !message.more_results_in_region()) {
            // Howdah keeps a last reply for a repeat, until the scanner is closed.
            let was_kept =
                self.read_point != ReadPoint::OfScanner && (scanner.had_read_point || scanner.next_call_seq > 0);
            scanner.id.take_if(|_| !was_kept);
            (self.attempts, self.losses) = (None, None);
            self.assembler.end_row();
            match range.after(&scanner.location.region) {
                Some(rest) => self.assembler.progress.range = rest,
                None => is_last = true,
            }
        }
        is_last |= self.assembler.progress.is_over();
        let items = self.assembler.take_items();
        if !items.is_empty() {
            self.losses = None;
        }
        Ok(Batch { items, range, is_last })
    }
}

pub async fn locate_start(table: &Table, range: &Range, attempts: &Attempts) -> Result<Arc<Location>> {
    match &range.start {
        start @ (Bound::Excluded(_) | Bound::Unbounded) if range.is_reversed => {
            table.shared.locate_before(&table.name, row_of(start), attempts).await
        }
        start => table.shared.locate(&table.name, row_of(start).unwrap_or_default(), attempts).await,
    }
}

impl Scanner {
    fn close(&mut self) -> Option<impl Future<Output = ()> + use<>> {
        let (client, address) = (self.shared.client.clone(), self.location.address.clone());
        let close = ScanRequest {
            scanner_id: Some(self.id.take()?),
            number_of_rows: Some(0),
            close_scanner: Some(true),
            ..Default::default()
        };
        Some(async move { drop(client.call(&address, &WithCells::from(close), CLOSE_TIMEOUT).await) })
    }
}

impl Drop for Scanner {
    fn drop(&mut self) {
        if let Some(closing) = self.close() {
            self.shared.env.spawn(closing);
        }
    }
}
