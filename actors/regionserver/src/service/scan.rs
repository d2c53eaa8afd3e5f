//! Scan: one call opens a scanner, continues it, renews its lease or closes it. Rows are never split between replies.

use std::sync::Arc;

use howdah_protocol::hbase::exception::{SCANNER_RESET, refusal};
use howdah_protocol::hbase::{Scan, ScanRequest, ScanResponse, WithCells};
use howdah_protocol::{Call, CallContext, RemoteError};

use super::meta::MetaRows;
use super::query::{Selection, scan_bounds, scan_range};
use super::results::{counted, reply};
use super::{Server, Target};
use crate::clock::Sequence;
use crate::region::RegionHandle;
use crate::store::{Query, RowRange, Rows};

pub struct Scanner {
    source: Source,
    max_result_bytes: usize,
}

enum Source {
    Region(Arc<RegionHandle>, Rows),
    Meta(MetaRows),
    /// All that is left of a scanner that has ended, so that a repeat of its last call is still out of order.
    Ended(End),
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    OfRegion,
    /// The scan has its limit of rows.
    OfScan,
}

#[derive(Default)]
struct Fetched {
    block: Vec<u8>,
    cells_per_row: Vec<u32>,
    end: Option<End>,
}

impl Server {
    pub async fn scan(self, call: Call<WithCells<ScanRequest>>) -> Result<WithCells<ScanResponse>, RemoteError> {
        let (request, scanners) = (&call.request.message, &self.incarnation.scanners);
        let id = request.scanner_id.unwrap_or_else(|| scanners.allot_id());
        let lease_millis = Some(scanners.lease.as_millis().min(i32::MAX as u128) as u32);
        let mut response = ScanResponse { scanner_id: Some(id), lease_millis, ..ScanResponse::default() };
        let fetched = if request.scanner_id.is_none() {
            let (mut scanner, read_point) = self.open_scanner(&call.context, request).await?;
            response.read_point = read_point.map(|read_point| read_point.0);
            let fetched = scanner.fetch(request).await?;
            if fetched.end.is_none() && !request.close_scanner() {
                scanners.keep(id, scanner);
            }
            fetched
        } else if request.close_scanner() && request.number_of_rows() == 0 {
            scanners.close(id);
            return Ok(ScanResponse { more_results: Some(false), ..response }.into());
        } else {
            let (loan, mut scanner) = scanners.borrow(id, request.next_call_seq)?;
            if request.renew() {
                loan.give_back(scanner);
                return Ok(response.into());
            }
            if matches!(scanner.source, Source::Region(..)) {
                self.incarnation.check_lease()?;
            }
            // The scanner is gone after an error, and this class makes a client open another.
            let fetched = scanner.fetch(request).await.map_err(|error| match error.is("java.io.IOException") {
                true => RemoteError::new(SCANNER_RESET, error.message),
                false => error,
            })?;
            if !request.close_scanner() {
                loan.give_back(scanner);
            }
            fetched
        };
        Ok(fetched.into_reply(response, call.request.codec))
    }

    async fn open_scanner(
        &self,
        context: &CallContext,
        request: &ScanRequest,
    ) -> Result<(Box<Scanner>, Option<Sequence>), RemoteError> {
        let (Some(region), Some(scan)) = (&request.region, &request.scan) else {
            return Err(refusal("a Scan call names a scanner, or else a region and a scan"));
        };
        let (selection, tuning) = (Selection::of_scan(scan), &self.incarnation.shared.tuning);
        let (source, read_point) = match self.target(region)? {
            Target::Meta => {
                let rows =
                    MetaRows::new(&self.catalog, &selection, scan_bounds(scan), scan.reversed(), context.arrived_on);
                (Source::Meta(rows?), None)
            }
            Target::Region(region) => {
                let (start, end) = (region.info().start_key().clone(), region.info().end_key().clone());
                let range =
                    scan_range(scan)?.within(&RowRange { start, stop: Some(end).filter(|end| !end.is_empty()) });
                let query =
                    Query { range, families: selection.families(&region.schema)?, max_row_bytes: tuning.max_row_bytes };
                let read_point = self.read_point(&region, scan).await?;
                self.incarnation.check_lease()?;
                (Source::Region(region, Rows::new(query, read_point)), Some(read_point))
            }
        };
        let asked = scan.max_result_size.filter(|size| *size > 0).unwrap_or(u64::MAX);
        let max_result_bytes = asked.min(tuning.max_result_bytes as u64) as usize;
        Ok((Box::new(Scanner { source, max_result_bytes }), read_point))
    }

    /// A region drops no cell, so it can be read as of any instant from its creation on.
    async fn read_point(&self, region: &RegionHandle, scan: &Scan) -> Result<Sequence, RemoteError> {
        let Some(asked) = scan.read_point.filter(|point| *point as i64 > 0).map(Sequence) else {
            return Ok(region.read_point());
        };
        let shared = &self.incarnation.shared;
        // Another server's clock may be ahead of the Master's by as much as this one's is behind.
        let fastest_clock = shared.env.wall_millis().saturating_add(2 * self.incarnation.max_skew.as_millis() as u64);
        let cause = if asked < Sequence::first_of(region.info().id()) {
            "is from before the region was created: the table may have been dropped and made again"
        } else if asked.timestamp() as u64 > fastest_clock && asked > shared.tick() {
            "lies in the future: it is not from this cluster, or the clocks have been set back"
        } else {
            return region.reach(asked).await.map(|()| asked);
        };
        Err(refusal(format!("the read point {} of a scan of {} {cause}", asked.0, region.info().table())))
    }
}

impl Scanner {
    async fn fetch(&mut self, request: &ScanRequest) -> Result<Fetched, RemoteError> {
        let wanted = request.number_of_rows.unwrap_or(u32::from(!request.close_scanner())) as usize;
        let limit = request.limit_of_rows.filter(|limit| *limit as i32 > 0).map_or(usize::MAX, |limit| limit as usize);
        let mut fetched = Fetched::default();
        let is_full = |fetched: &Fetched| {
            fetched.cells_per_row.len() >= wanted.min(limit) || fetched.block.len() >= self.max_result_bytes
        };
        match &mut self.source {
            Source::Region(region, rows) => {
                let stores = region.stores()?;
                while fetched.end.is_none() && !is_full(&fetched) {
                    let row = rows.next(&stores, &mut fetched.block).await?;
                    fetched.add(row);
                }
            }
            Source::Meta(rows) => {
                while fetched.end.is_none() && !is_full(&fetched) {
                    let row = rows.next(&mut fetched.block);
                    fetched.add(row);
                }
            }
            Source::Ended(end) => fetched.end = Some(*end),
        }
        if fetched.cells_per_row.len() == limit {
            fetched.end = Some(End::OfScan);
        }
        if let Some(end) = fetched.end {
            self.source = Source::Ended(end);
        }
        Ok(fetched)
    }
}

impl Fetched {
    fn add(&mut self, row: Option<u32>) {
        match row {
            Some(cells) => self.cells_per_row.push(cells),
            None => self.end = Some(End::OfRegion),
        }
    }

    fn into_reply(self, mut response: ScanResponse, codec: bool) -> WithCells<ScanResponse> {
        response.more_results = Some(self.end != Some(End::OfScan));
        response.more_results_in_region = Some(self.end != Some(End::OfRegion));
        if codec {
            response.partial_flags = vec![false; self.cells_per_row.len()];
            response.cells_per_result = self.cells_per_row;
        } else {
            response.results = self.cells_per_row.into_iter().map(counted).collect();
        }
        reply(response, self.block, codec, |response| response.results.iter_mut().collect())
    }
}
