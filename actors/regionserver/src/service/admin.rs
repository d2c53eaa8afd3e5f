//! The calls of AdminService.

use howdah_protocol::hbase::{
    FlushRegionRequest, FlushRegionResponse, GetOnlineRegionRequest, GetOnlineRegionResponse,
};
use howdah_protocol::{Call, RemoteError};

use super::refusals::family_index;
use super::{Server, Target};

impl Server {
    /// A region's families flush together, also when the request names one.
    pub async fn flush_region(self, call: Call<FlushRegionRequest>) -> Result<FlushRegionResponse, RemoteError> {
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

    pub async fn online_regions(self, _: Call<GetOnlineRegionRequest>) -> Result<GetOnlineRegionResponse, RemoteError> {
        let mut regions = self.incarnation.regions.all();
        regions.sort_by_key(|region| (region.info().table().clone(), region.info().start_key().clone()));
        Ok(GetOnlineRegionResponse { regions: regions.iter().map(|region| region.info().to_wire()).collect() })
    }
}
