//! Scan: one call opens a scanner, continues it, renews its lease or closes it.
//!
//! A scanner pins its read point. Only a client's own close shows that it has all it wants, so only that releases the
//! pin at once. However else the scanner ends, its last reply may have been lost, and the pin lingers.

mod batch;
mod counts;
mod hold;
mod losses;
mod origins;
mod reading;
mod replies;
mod scanner;
mod snapshots;
mod status;
mod table;

use std::time::Duration;

use howdah_protocol::hbase::exception::{SERVER_STOPPED, refusal};
use howdah_protocol::hbase::{Scan, ScanRequest, ScanResponse, WithCells};
use howdah_protocol::{Call, CallContext, RemoteError};
use howdah_runtime::budget::Claim;

pub use status::ScannerStatus;
pub use table::Scanners;

use super::access::{Grounds, Narrowed};
use super::query::{Selection, scan_bounds, scan_range};
use super::{Server, Target};
use crate::clock::Sequence;
use crate::store::{Query, RowRange};
use batch::Batch;
use scanner::{BatchRequest, Scanner};
use table::ENDED_BIT;

/// Some clients do not say how long they wait, so no call reads for longer than the second of these.
const READING_TIME: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(5));

impl Server {
    pub async fn scan(self, call: Call<WithCells<ScanRequest>>) -> Result<WithCells<ScanResponse>, RemoteError> {
        let (request, scanners) = (&call.request.message, &self.incarnation.scanners);
        let wanted = self.batch_request(&call.context, request);
        let mut response = ScanResponse { lease_millis: Some(scanners.lease_millis()), ..ScanResponse::default() };
        let Some(id) = request.scanner_id else {
            let (id, batch, read_point) = self.open(&call.context, request, wanted).await?;
            (response.scanner_id, response.read_point) = (Some(id), read_point.map(|read_point| read_point.0));
            return Ok(batch.into_reply(response, call.request.codec));
        };
        response.scanner_id = Some(id);
        let report = |error| scanners.report(id, error, self.client_version);
        let (only_closes, closed) = (wanted.closes && wanted.results == 0, Some(false));
        // Clients of HBase 1's time ask until they get no rows.
        if id & ENDED_BIT != 0 && !only_closes {
            return Ok(ScanResponse { more_results_in_region: closed, ..response }.into());
        }
        if let Some(caller) = self.restricted(&call.context, "Scan") {
            // An unknown id goes no further: in a moment it could be that of another user's new scanner.
            match scanners.ownership(id) {
                Ok(ownership) => caller.check_scanner(&ownership, only_closes)?,
                Err(_) if only_closes => return Ok(ScanResponse { more_results: closed, ..response }.into()),
                Err(unknown) => return Err(report(unknown)),
            }
        }
        if only_closes {
            scanners.close(id).await;
            return Ok(ScanResponse { more_results: closed, ..response }.into());
        }
        if request.renew() {
            scanners.renew(&self, id, request.next_call_seq).await.map_err(report)?;
            return Ok(response.into());
        }
        // In a task of its own the call ends even if its connection does not last, and a repeat finds its batch.
        let (server, numbers, peer) = (self.clone(), (id, request.next_call_seq), call.context.peer);
        let next = async move { server.incarnation.scanners.next(&server, numbers, peer, wanted).await };
        let outcome = self.incarnation.shared.env.spawn(Claim::carry(next)).await;
        let batch = outcome.unwrap_or_else(|stopped| Err(RemoteError::new(SERVER_STOPPED, stopped.to_string())));
        Ok(batch.map_err(report)?.into_reply(response, call.request.codec))
    }

    fn batch_request(&self, context: &CallContext, request: &ScanRequest) -> BatchRequest {
        let (now, lease) = (self.incarnation.shared.env.now(), self.incarnation.scanners.lease);
        let patience = context.deadline.map_or(lease, |deadline| lease.min(deadline.saturating_duration_since(now)));
        let deadline = now + (patience / 2).clamp(READING_TIME.0, READING_TIME.1);
        // After a call that closes its scanner, such as a 1.x small scan, nothing could bring the rest.
        let closes = request.close_scanner();
        BatchRequest {
            results: request.number_of_rows.unwrap_or(u32::from(!closes)),
            rows: request.limit_of_rows.filter(|limit| *limit as i32 > 0),
            takes_parts: request.handles_partials() && !closes,
            deadline: (request.handles_heartbeats() && !closes).then_some(deadline),
            wants_counts: request.track_metrics(),
            closes,
        }
    }

    async fn open(
        &self,
        context: &CallContext,
        request: &ScanRequest,
        wanted: BatchRequest,
    ) -> Result<(u64, Batch, Option<Sequence>), RemoteError> {
        let (Some(region), Some(scan)) = (&request.region, &request.scan) else {
            return Err(refusal("a Scan call names a scanner, or else a region and a scan"));
        };
        let (shared, scanners) = (&self.incarnation.shared, &self.incarnation.scanners);
        let (asked, mut grounds) = (scan.read_point.filter(|it| *it as i64 > 0).map(Sequence), Grounds::default());
        let mut scanner = match self.target(region)? {
            Target::Meta => Scanner::of_meta(
                self.meta_rows(&Selection::of_scan(scan), scan_bounds(scan), context.arrived_on)?,
                scan,
                &shared.tuning,
            ),
            Target::Region(region) => {
                let narrowed = self.restricted(context, "Scan").map(|it| it.narrow(&region.schema, &scan.columns));
                let narrowed = narrowed.transpose()?.flatten().map(|Narrowed { columns, grounds: found }| {
                    grounds = found;
                    Box::new(Scan { columns, ..scan.clone() })
                });
                let scan = narrowed.as_deref().unwrap_or(scan);
                let range = scan_range(scan).within(&RowRange::of_region(region.info()));
                let query = Selection::of_scan(scan).query(self, &region.schema, range)?;
                let mut query = Query { max_row_bytes: shared.tuning.max_row_bytes, ..query };
                let pin = region.pin(asked).await?;
                query.time = Some(shared.clock.time_of_snapshot(pin.read_point(), shared.env.wall_millis()));
                scanners.origins.apply(context, region.info(), scan, pin.read_point(), &mut query);
                Scanner::of_region(&region, query, pin, scan, &shared.tuning)
            }
        };
        let id = scanners.allot_id(&scanner);
        let (batch, read_point) = (scanner.fetch(self, wanted).await, scanner.read_point());
        // A client learns a new read point from this reply, so it needs none after an error, or after the last rows.
        let is_needed = asked.is_some() || (batch.is_ok() && !scanner.has_ended());
        match batch {
            Ok(_) if is_needed => scanners.keep(id, scanner, context, grounds)?,
            Err(_) if is_needed => drop(scanner),
            _ => scanner.release(),
        }
        Ok((if is_needed { id } else { id | ENDED_BIT }, batch?, read_point))
    }
}
