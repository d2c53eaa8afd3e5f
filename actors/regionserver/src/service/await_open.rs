//! A call for a region that is about to open here waits for it. Sent away, its client would back off for seconds.

use std::time::{Duration, Instant};

use howdah_protocol::hbase::*;
use howdah_table_model::specified_region;

use super::Server;

const PATIENCE: Duration = Duration::from_secs(3);

/// A request, with the regions that are worth its wait.
pub trait ForRegions {
    fn regions(&self) -> impl Iterator<Item = &RegionSpecifier> {
        std::iter::empty()
    }
}

macro_rules! for_regions {
    ($($call:ty $(: |$request:ident| $regions:expr)?,)+) => {$(
        impl ForRegions for $call {$(
            fn regions(&self) -> impl Iterator<Item = &RegionSpecifier> {
                let $request = self;
                $regions.into_iter()
            }
        )?}
    )+};
}

for_regions! {
    WithCells<GetRequest>: |request| [&request.message.region],
    WithCells<MutateRequest>: |request| [&request.message.region],
    WithCells<MultiRequest>: |request| request.message.regions.iter().map(|action| &action.region),
    WithCells<ScanRequest>: |request| request.message.region.as_ref(),
    PinSnapshotRequest: |request| &request.regions,
    FlushRegionRequest: |request| [&request.region],
    CompactRegionRequest: |request| [&request.region],
    GetRegionInfoRequest: |request| [&request.region],
    BulkLoadRequest: |request| [&request.region],
    CoprocessorRequest: |request| [&request.region],
    WithCells<PackedMultiRequest>,
    WithCells<ReplicateRequest>,
    RollLogRequest,
    GetServerInfoRequest,
    PrepareBulkLoadRequest,
    CleanupBulkLoadRequest,
    CompactionSwitchRequest,
    GetRegionLoadRequest,
    GetOnlineRegionRequest,
    ListScannersRequest,
}

impl Server {
    pub(super) async fn await_regions(&self, request: &impl ForRegions, deadline: Option<Instant>) {
        let (incarnation, env) = (&self.incarnation, &self.incarnation.shared.env);
        let is_awaited = |region: &str| {
            self.catalog.is_opening(region, incarnation.start_code)
                && incarnation.regions.get(region.as_bytes()).is_none()
        };
        let must_wait = || request.regions().filter_map(specified_region).any(is_awaited);
        if must_wait() {
            let time_left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(env.now()));
            let arrival = incarnation.opened.wait_for(|()| (!must_wait()).then_some(()));
            let _ = env.timeout(PATIENCE.min(time_left / 2), arrival).await;
        }
    }
}
