//! One scanner: it gives batches, rests between them, and can make its last one again.

use std::sync::Arc;
use std::time::Instant;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::Scan;
use howdah_protocol::hbase::exception::{SCANNER_RESET, UNKNOWN_SCANNER};
use howdah_table_model::RegionInfo;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::batch::{Batch, Ends};
use super::hold::Hold;
use super::reading::{Reading, ScanPosition, ScanSpec, bytes_of_first};
use crate::Tuning;
use crate::clock::Sequence;
use crate::region::{Pin, RegionHandle};
use crate::service::Server;
use crate::service::meta::MetaRows;
use crate::store::{Pace, Query, ReadStep, Rows};

pub struct Scanner {
    pub region: RegionInfo,
    source: Source,
    /// Once it has given its last batch.
    ends: Option<Ends>,
    max_result_bytes: usize,
    wants_cursor: bool,
    /// The class of error after which its client opens another scanner.
    pub reset: &'static str,
    last_batch_bytes: usize,
    pub rows_sent: u64,
}

enum Source {
    Region(Box<RegionRows>),
    Meta(Box<MetaRows>),
}

struct RegionRows {
    hold: Hold,
    spec: ScanSpec,
    /// It goes on at `place`. A scanner that is dormant or has ended has none.
    reading: Option<Box<Reading>>,
    /// Lets the reading keep its blocks between calls.
    warm: Option<OwnedSemaphorePermit>,
    place: ScanPosition,
    /// Where the last batch began, and what it said beside its results.
    last: Option<(ScanPosition, Batch)>,
}

/// What one call asks for.
#[derive(Clone, Copy)]
pub struct BatchRequest {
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

impl Scanner {
    pub fn of_meta(rows: MetaRows, scan: &Scan, tuning: &Tuning) -> Self {
        Self::new(RegionInfo::meta(), Source::Meta(Box::new(rows)), scan, tuning)
    }

    pub fn of_region(region: &RegionHandle, query: Query, pin: Pin, scan: &Scan, tuning: &Tuning) -> Self {
        let (spec, place) =
            (ScanSpec::new(scan, &region.schema, &query, pin.read_point()), ScanPosition::start_of(&query));
        let reading = Some(Box::new(Reading::new(Rows::new(query, pin.read_point()))));
        let rows = RegionRows { hold: Hold::new(pin), spec, reading, warm: None, place, last: None };
        Self::new(region.info().clone(), Source::Region(Box::new(rows)), scan, tuning)
    }

    fn new(region: RegionInfo, source: Source, scan: &Scan, tuning: &Tuning) -> Self {
        let asked = scan.max_result_size.filter(|size| *size > 0).unwrap_or(u64::MAX);
        Self {
            region,
            source,
            ends: None,
            max_result_bytes: asked.min(tuning.max_result_bytes as u64) as usize,
            wants_cursor: scan.need_cursor(),
            // A client that does not say whether its stop row is included may not know the newer class.
            reset: if scan.include_stop_row.is_some() { SCANNER_RESET } else { UNKNOWN_SCANNER },
            last_batch_bytes: 0,
            rows_sent: 0,
        }
    }

    /// A scanner of meta has none.
    pub fn read_point(&self) -> Option<Sequence> {
        self.region_rows().map(|rows| rows.hold.read_point())
    }

    pub fn has_ended(&self) -> bool {
        self.ends.is_some()
    }

    /// The row that it is reading, or read last, unless it has let go of its read.
    pub fn position(&self) -> Option<&[u8]> {
        Some(self.region_rows()?.reading.as_ref()?.rows.position())
    }

    /// What it keeps without its read, beyond a fixed size.
    pub fn remembered_bytes(&self) -> usize {
        self.region_rows().map_or(0, |rows| rows.spec.memory() + 3 * rows.place.memory())
    }

    fn region_rows(&self) -> Option<&RegionRows> {
        if let Source::Region(rows) = &self.source { Some(rows) } else { None }
    }

    /// Fails if the rows that are still to come can no longer be read here.
    pub async fn check(&mut self, server: &Server) -> Result<(), RemoteError> {
        match &mut self.source {
            Source::Region(rows) if self.ends.is_none() => rows.hold.stores(server, &self.region).await.map(drop),
            _ => Ok(()),
        }
    }

    /// Ends the scanner with no grace for its read point.
    pub fn release(self) {
        if let Source::Region(rows) = self.source {
            rows.hold.release();
        }
    }

    /// Keeps its blocks until the next call only if it has one of the `warm` places, or can get one.
    pub fn rest(&mut self, places: &Arc<Semaphore>) {
        if let Source::Region(rows) = &mut self.source
            && let RegionRows { reading: Some(reading), warm, .. } = &mut **rows
        {
            *warm = warm.take().or_else(|| places.clone().try_acquire_owned().ok());
            if warm.is_none() {
                reading.rows.park();
            }
        }
    }

    /// Frees its blocks, its filter and any row that it had begun. The next call makes them again.
    pub fn free_buffers(&mut self) {
        if let Source::Region(rows) = &mut self.source {
            (rows.reading, rows.warm) = (None, None);
        }
    }

    /// After an error the scanner is of no more use.
    pub async fn fetch(&mut self, server: &Server, wanted: BatchRequest) -> Result<Batch, RemoteError> {
        let mut batch = Batch::default();
        if let Some(ends) = self.ends {
            batch.ends = ends;
            if let Source::Region(rows) = &mut self.source {
                rows.last = Some((rows.place.clone(), batch.clone()));
            }
            return Ok(batch);
        }
        let mut block = Vec::with_capacity(self.last_batch_bytes);
        let has_room = |batch: &Batch, block: &[u8]| {
            batch.results() < wanted.results as usize && block.len() < self.max_result_bytes
        };
        let rows_wanted = wanted.rows.map_or(u64::MAX, u64::from);
        let (mut rows_left, mut start) = (rows_wanted, None);
        let (is_filter_done, counts) = match &mut self.source {
            Source::Region(rows) => {
                let RegionRows { hold, spec, reading, place, .. } = &mut **rows;
                let stores = hold.stores(server, &self.region).await?;
                let reading = match reading {
                    Some(reading) => reading,
                    None => reading.insert(Box::new(spec.read(server, place, None)?)),
                };
                let deadline = wanted.deadline.map(|time| (&server.incarnation.shared.env, time));
                let pace = Pace { cut_at: wanted.takes_parts.then_some(self.max_result_bytes), deadline };
                let mut last_step = None;
                start = Some(place.clone());
                while has_room(&batch, &block) {
                    let step = *last_step.insert(reading.next(&stores, &mut block, pace).await?);
                    place.count(step);
                    if !batch.add(step, &mut rows_left) {
                        break;
                    }
                }
                let rows = &mut reading.rows;
                last_step.into_iter().for_each(|step| place.move_to(rows.position(), step));
                batch.ends.region |= wanted.results > 0 && rows.is_exhausted();
                batch.cursor = (batch.is_heartbeat && self.wants_cursor).then(|| rows.position().to_vec().into());
                (rows.is_filter_done(), std::mem::take(&mut rows.counts))
            }
            Source::Meta(rows) => {
                while has_room(&batch, &block) && batch.add(rows.next(&mut block)?, &mut rows_left) {}
                batch.ends.region |= rows.is_filter_done();
                (rows.is_filter_done(), std::mem::take(&mut rows.counts))
            }
        };
        self.rows_sent += rows_wanted - rows_left;
        batch.ends.scan = rows_left == 0 || (is_filter_done && batch.results() == 0);
        (batch.is_filter_done, batch.counts) = (is_filter_done, wanted.wants_counts.then_some(counts));
        if batch.ends.region || batch.ends.scan || wanted.closes {
            self.ends = Some(Ends { region: true, scan: batch.ends.scan || wanted.closes });
            self.free_buffers();
        }
        if let Source::Region(rows) = &mut self.source {
            rows.last = start.map(|start| (start, batch.without_results()));
        }
        // The next batch is likely to be as large, and a block that grows is copied.
        self.last_batch_bytes = block.len() + block.len() / 16;
        Ok(batch.with_block(block))
    }

    /// Reads the cells of the last batch once more. A scanner of meta cannot.
    ///
    /// It takes just those, however long that lasts: the call may be a late copy of one whose reply has arrived, and
    /// then the client's next call must find the scanner where that reply left it.
    pub async fn fetch_again(&mut self, server: &Server, wanted: BatchRequest) -> Result<Option<Batch>, RemoteError> {
        let Source::Region(rows) = &mut self.source else { return Ok(None) };
        let RegionRows { hold, spec, place: end, last: Some((start, batch)), .. } = &mut **rows else {
            return Ok(None);
        };
        let (stores, mut reading) = (hold.stores(server, &self.region).await?, spec.read(server, start, Some(end))?);
        let (mut place, mut batch, mut block, mut rows_left) = (start.clone(), batch.clone(), Vec::new(), u64::MAX);
        let pace = Pace { cut_at: wanted.takes_parts.then_some(self.max_result_bytes), deadline: None };
        loop {
            let offset = block.len();
            let step @ (ReadStep::Row(cells) | ReadStep::Part(cells)) = reading.next(&stores, &mut block, pace).await?
            else {
                break;
            };
            let cells_left = end.cells.saturating_sub(place.cells);
            if end.is_before_end_of(reading.rows.position()) && cells >= cells_left {
                block.truncate(offset + bytes_of_first(cells_left, &block[offset..]));
                if cells_left > 0 {
                    batch.add(ReadStep::Part(cells_left), &mut rows_left);
                }
                break;
            }
            place.count(step);
            batch.add(step, &mut rows_left);
        }
        // A `RandomRowFilter` may have passed nothing this time, and Java takes any other empty reply for the end.
        batch.is_heartbeat |= batch.results() == 0 && !batch.ends.region && !batch.ends.scan;
        Ok(Some(batch.with_block(block)))
    }
}
