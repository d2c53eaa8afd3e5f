//! One scanner, and the batches that it gives.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::{SCANNER_RESET, UNKNOWN_SCANNER};
use howdah_protocol::hbase::scan_metrics::Count;
use howdah_protocol::hbase::{Cursor, RowResult, Scan, ScanMetrics, ScanResponse, WithCells};
use howdah_table_model::RegionInfo;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Tuning;
use crate::clock::Sequence;
use crate::region::Pin;
use crate::service::Server;
use crate::service::meta::MetaRows;
use crate::service::results::{counted, reply};
use crate::store::{Pace, RowCounts, Rows, Step, Stores};

pub struct Scanner {
    pub region: RegionInfo,
    source: Source,
    pin: Option<Pin>,
    max_result_bytes: usize,
    wants_cursor: bool,
    /// The class of error after which its client opens another scanner.
    pub reset: &'static str,
    outlives_region: bool,
    stays_until: Option<Instant>,
    /// Lets it keep its blocks between calls.
    warm: Option<OwnedSemaphorePermit>,
    last_batch_bytes: usize,
    pub rows_sent: u64,
}

enum Source {
    Region(Box<Rows>),
    Meta(Box<MetaRows>),
    Ended(Ends),
}

#[derive(Clone, Copy, Default)]
struct Ends {
    region: bool,
    /// The scan has its limit of rows, or its filter is done.
    scan: bool,
}

/// What one call asks for.
#[derive(Clone, Copy)]
pub struct Order {
    /// Parts of rows count as well.
    pub results: u32,
    /// The whole rows after which the scan is over.
    pub rows: Option<u32>,
    pub takes_parts: bool,
    /// For a heartbeat.
    pub deadline: Option<Instant>,
    pub wants_counts: bool,
    pub closes: bool,
}

/// The answer to one call. A clone shares the cells.
#[derive(Clone, Default)]
pub struct Batch {
    block: Bytes,
    /// The memory behind `block`.
    block_capacity: usize,
    cells_per_result: Vec<u32>,
    partial_flags: Vec<bool>,
    ends: Ends,
    is_filter_done: bool,
    is_heartbeat: bool,
    cursor: Option<Bytes>,
    counts: Option<RowCounts>,
}

impl Scanner {
    pub fn of_meta(rows: MetaRows, scan: &Scan, tuning: &Tuning) -> Self {
        Self::new(RegionInfo::meta(), Source::Meta(Box::new(rows)), None, scan, tuning)
    }

    pub fn of_region(region: &RegionInfo, rows: Rows, pin: Pin, scan: &Scan, tuning: &Tuning) -> Self {
        Self::new(region.clone(), Source::Region(Box::new(rows)), Some(pin), scan, tuning)
    }

    fn new(region: RegionInfo, source: Source, pin: Option<Pin>, scan: &Scan, tuning: &Tuning) -> Self {
        let asked = scan.max_result_size.filter(|size| *size > 0).unwrap_or(u64::MAX);
        Self {
            region,
            source,
            pin,
            max_result_bytes: asked.min(tuning.max_result_bytes as u64) as usize,
            wants_cursor: scan.need_cursor(),
            // A client that does not say whether its stop row is included may not know the newer class.
            reset: if scan.include_stop_row.is_some() { SCANNER_RESET } else { UNKNOWN_SCANNER },
            // A client that brings a read point can reopen.
            outlives_region: tuning.scanner_replay && scan.read_point.is_none(),
            stays_until: None,
            warm: None,
            last_batch_bytes: 0,
            rows_sent: 0,
        }
    }

    /// A scanner of meta has none.
    pub fn read_point(&self) -> Option<Sequence> {
        self.pin.as_ref().map(Pin::read_point)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.source, Source::Ended(_))
    }

    pub fn position(&self) -> &[u8] {
        match &self.source {
            Source::Region(rows) => rows.position(),
            Source::Meta(_) | Source::Ended(_) => &[],
        }
    }

    /// The stores that hold its read point, unless it has no need of any.
    ///
    /// Some clients would lose their snapshot by reopening, so a scanner reads on in the files of a region that has left.
    /// No renewal reaches the next owner's pin, so it gives up while there is still time to reopen there.
    pub fn stores(&mut self, server: &Server) -> Result<Option<Arc<Stores>>, RemoteError> {
        let Some(pin) = self.pin.as_ref().filter(|_| !self.has_ended()) else { return Ok(None) };
        server.incarnation.check_lease()?;
        let (now, tuning) = (server.incarnation.shared.env.now(), &server.incarnation.shared.tuning);
        let may_stay =
            || self.stays_until.is_some_and(|end| now < end) && server.catalog.is_enabled(self.region.table());
        match pin.stores() {
            Ok(stores) => {
                self.stays_until = self.outlives_region.then(|| now + tuning.scanner_grace / 2);
                Ok(Some(stores))
            }
            Err(_) if may_stay() => Ok(Some(pin.last_stores())),
            Err(closed) => Err(closed),
        }
    }

    /// Ends the scanner with no grace for its read point.
    pub fn release(self) {
        self.pin.into_iter().for_each(Pin::release);
    }

    /// Keeps its blocks until the next call only if it has one of the `warm` places, or can get one.
    pub fn rest(&mut self, warm: &Arc<Semaphore>) {
        let Source::Region(rows) = &mut self.source else { return self.warm = None };
        self.warm = self.warm.take().or_else(|| warm.clone().try_acquire_owned().ok());
        if self.warm.is_none() {
            rows.park();
        }
    }

    /// After an error the scanner is of no more use.
    pub async fn fetch(&mut self, server: &Server, order: Order) -> Result<Batch, RemoteError> {
        let stores = self.stores(server)?;
        let (mut batch, mut block) = (Batch::default(), Vec::with_capacity(self.last_batch_bytes));
        let has_room = |batch: &Batch, block: &[u8]| {
            batch.cells_per_result.len() < order.results as usize && block.len() < self.max_result_bytes
        };
        let rows_wanted = order.rows.map_or(u64::MAX, u64::from);
        let mut rows_left = rows_wanted;
        let (is_filter_done, counts) = match &mut self.source {
            Source::Region(rows) => {
                let stores = stores.expect("a scanner of a region has a pin");
                let deadline = order.deadline.map(|time| (&server.incarnation.shared.env, time));
                let pace = Pace { cut_at: order.takes_parts.then_some(self.max_result_bytes), deadline };
                while has_room(&batch, &block) && batch.add(rows.next(&stores, &mut block, pace).await?, &mut rows_left)
                {
                }
                batch.ends.region |= order.results > 0 && rows.is_exhausted();
                batch.cursor = (batch.is_heartbeat && self.wants_cursor).then(|| rows.position().to_vec().into());
                (rows.is_filter_done(), std::mem::take(&mut rows.counts))
            }
            Source::Meta(rows) => {
                while has_room(&batch, &block) && batch.add(rows.next(&mut block)?, &mut rows_left) {}
                batch.ends.region |= rows.is_filter_done();
                (rows.is_filter_done(), std::mem::take(&mut rows.counts))
            }
            Source::Ended(ends) => return Ok(Batch { ends: *ends, ..batch }),
        };
        self.rows_sent += rows_wanted - rows_left;
        batch.ends.scan = rows_left == 0 || (is_filter_done && batch.cells_per_result.is_empty());
        if batch.ends.region || batch.ends.scan || order.closes {
            self.source = Source::Ended(Ends { region: true, scan: batch.ends.scan || order.closes });
        }
        // The next batch is likely to be as large, and a block that grows is copied.
        self.last_batch_bytes = block.len() + block.len() / 16;
        let counts = order.wants_counts.then_some(counts);
        Ok(Batch { block_capacity: block.capacity(), block: block.into(), counts, is_filter_done, ..batch })
    }
}

impl Batch {
    /// Says whether the read may go on.
    fn add(&mut self, step: Step, rows_left: &mut u64) -> bool {
        match step {
            Step::Row(cells) | Step::Part(cells) => {
                let is_part = matches!(step, Step::Part(_));
                self.cells_per_result.push(cells);
                self.partial_flags.push(is_part);
                *rows_left -= u64::from(!is_part);
                return *rows_left > 0;
            }
            Step::Late => self.is_heartbeat = true,
            Step::End => self.ends.region = true,
        }
        false
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.block_capacity + size_of_val(&self.cells_per_result[..]) + self.partial_flags.len()
    }

    pub fn into_reply(self, mut response: ScanResponse, codec: bool) -> WithCells<ScanResponse> {
        response.more_results = Some(!self.ends.scan);
        response.more_results_in_region = Some(!self.ends.region);
        response.filter_done = self.is_filter_done.then_some(true);
        response.heartbeat = self.is_heartbeat.then_some(true);
        response.cursor = self.cursor.map(|row| Cursor { row: Some(row) });
        response.metrics = self.counts.map(|RowCounts { scanned, filtered }| {
            let count = |(name, rows): (&str, u64)| Count { name: Some(name.into()), value: Some(rows as i64) };
            ScanMetrics { counts: [("ROWS_SCANNED", scanned), ("ROWS_FILTERED", filtered)].map(count).into() }
        });
        if codec {
            (response.cells_per_result, response.partial_flags) = (self.cells_per_result, self.partial_flags);
        } else {
            let result = |(cells, partial)| RowResult { partial: Some(partial), ..counted(cells) };
            response.results = self.cells_per_result.into_iter().zip(self.partial_flags).map(result).collect();
        }
        reply(response, self.block, codec, |response| response.results.iter_mut().collect())
    }
}
