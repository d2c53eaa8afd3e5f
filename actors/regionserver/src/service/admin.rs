//! The calls of AdminService.

use std::future::ready;
use std::sync::Arc;

use howdah_protocol::hbase::*;
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::hbase_rpc::Router;
use howdah_table_model::{RegionInfo, TableName, meta_server, region_metrics};

use super::refusals::family_index;
use super::{ScannerStatus, Server, Service, Target};
use crate::region::RegionHandle;
use crate::wal::CloseLog;

const MAX_LISTED_SCANNERS: u32 = 1000;

impl Service {
    pub(super) fn route_admin(&self, router: Router) -> Router {
        let router = self.route(self.route(router, Server::flush_region), Server::compact_region);
        let router = self.route(self.route(router, Server::region_info), Server::region_loads);
        let router = self.route(self.route(router, Server::list_scanners), Server::roll_log);
        // No slow call is logged, and no table has a quota of space.
        let router = (self.route(router, Server::server_info))
            .route(|call: Call<ServerLogRequest>| ready(Ok(LogEntries::none_for(&call.request.class))))
            .route(|_: Call<GetSlowLogRequest>| ready(Ok(Acknowledged {})))
            .route(|_: Call<GetLargeLogRequest>| ready(Ok(Acknowledged {})))
            .route(|_: Call<ClearSlowLogsRequest>| ready(Ok(SwitchPosition { on: true })))
            .route(|_: Call<GetSpaceQuotaSnapshotsRequest>| ready(Ok(Acknowledged {})));
        self.route(self.route(router, Server::online_regions), Server::switch_compactions)
    }
}

impl Server {
    /// A region's families flush together, also when the request names one.
    async fn flush_region(self, call: Call<FlushRegionRequest>) -> Result<FlushRegionResponse, RemoteError> {
        let Target::Region(region) = self.target(&call.request.region)? else {
            return Ok(FlushRegionResponse { last_flush_millis: 0, flushed: Some(false) });
        };
        if let Some(family) = &call.request.family {
            family_index(&region.schema, family)?;
        }
        let before = region.last_flushed();
        if call.request.if_older_than_millis.is_none_or(|limit| (before.timestamp() as u64) < limit) {
            region.flush().await?;
        }
        let after = region.last_flushed();
        Ok(FlushRegionResponse { last_flush_millis: after.timestamp() as u64, flushed: Some(after > before) })
    }

    async fn compact_region(
        self,
        Call { request, .. }: Call<CompactRegionRequest>,
    ) -> Result<Acknowledged, RemoteError> {
        if let Target::Region(region) = self.target(&request.region)? {
            request.family.iter().try_for_each(|family| family_index(&region.schema, family).map(drop))?;
            region.compact(request.family.clone(), request.major());
        }
        Ok(Acknowledged {})
    }

    async fn switch_compactions(self, call: Call<CompactionSwitchRequest>) -> Result<SwitchPosition, RemoteError> {
        Ok(SwitchPosition { on: self.incarnation.shared.switch_compactions(call.request.on) })
    }

    async fn region_info(self, call: Call<GetRegionInfoRequest>) -> Result<GetRegionInfoResponse, RemoteError> {
        let Target::Region(region) = self.target(&call.request.region)? else {
            return Ok(GetRegionInfoResponse { region: RegionInfo::meta().to_wire(), ..Default::default() });
        };
        let split_key = if call.request.wants_split_key() { region.split_key().await? } else { None };
        Ok(GetRegionInfoResponse {
            region: region.info().to_wire(),
            compaction: Some(region.load().compaction),
            split_key,
        })
    }

    async fn region_loads(self, call: Call<GetRegionLoadRequest>) -> Result<GetRegionLoadResponse, RemoteError> {
        let table = call.request.table.as_ref().map(TableName::from_wire).transpose()?;
        let mut regions = self.sorted_regions();
        regions.retain(|region| table.as_ref().is_none_or(|table| table == region.info().table()));
        Ok(GetRegionLoadResponse { regions: regions.iter().map(|it| region_metrics(it.info(), &it.load())).collect() })
    }

    async fn online_regions(self, _: Call<GetOnlineRegionRequest>) -> Result<GetOnlineRegionResponse, RemoteError> {
        // Tools expect `hbase:meta` on just the server that ZooKeeper names for it.
        let meta =
            (self.catalog.meta_server == Some(self.incarnation.start_code)).then(|| RegionInfo::meta().to_wire());
        let regions = self.sorted_regions();
        Ok(GetOnlineRegionResponse {
            regions: meta.into_iter().chain(regions.iter().map(|it| it.info().to_wire())).collect(),
        })
    }

    async fn roll_log(self, _: Call<RollLogRequest>) -> Result<Acknowledged, RemoteError> {
        Ok(self.incarnation.shared.wal.send(CloseLog).await.map(|()| Acknowledged {})?)
    }

    async fn server_info(self, call: Call<GetServerInfoRequest>) -> Result<GetServerInfoResponse, RemoteError> {
        // In its own copy of the directory, it is the first.
        let server = meta_server(&self.catalog.directory, call.context.arrived_on).unwrap_or_default();
        Ok(GetServerInfoResponse { info: get_server_info_response::Info { server } })
    }

    async fn list_scanners(self, call: Call<ListScannersRequest>) -> Result<ListScannersResponse, RemoteError> {
        let limit = call.request.limit.min(MAX_LISTED_SCANNERS) as usize;
        let (scanners, total) =
            self.incarnation.scanners.page(call.request.after(), call.request.skip() as usize, limit);
        Ok(ListScannersResponse {
            scanners: scanners.iter().map(ScannerStatus::to_wire).collect(),
            total: total as u32,
        })
    }

    fn sorted_regions(&self) -> Vec<Arc<RegionHandle>> {
        let mut regions = self.incarnation.regions.all();
        regions.sort_by_key(|region| (region.info().table().clone(), region.info().start_key().clone()));
        regions
    }
}
