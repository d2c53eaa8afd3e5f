//! What `howdah admin` and the console show of regions and scanners. None of it is stable API.

use std::collections::BTreeMap;

use howdah_protocol::hbase::cluster::SalvageRegionRequest;
use howdah_protocol::hbase::cluster_status::region_state::State;
use howdah_protocol::hbase::get_cluster_status_request::Part;
use howdah_protocol::hbase::{GetClusterStatusRequest, ListScannersRequest, ListScannersResponse, RegionMetrics};
use howdah_table_model::RegionInfo;

use crate::locate::Listed;
use crate::{Admin, Error, Result};

/// The cause that Apache's RPC server names, inside another exception, for a method that it does not know.
const UNKNOWN_METHOD: &str = "java.lang.UnsupportedOperationException";

#[derive(Clone, Debug)]
pub struct RegionReport {
    pub info: RegionInfo,
    /// As in `hbase:meta`, such as `OPEN`, `OPENING` or `CLOSED`.
    pub state: String,
    /// `host:port`. A closed region has none.
    pub server: Option<String>,
    /// As its server last told the Master, which it does every few seconds while the region is open.
    pub load: Option<RegionMetrics>,
}

impl RegionReport {
    /// Apache rounds this and the next to MiB.
    pub fn file_bytes(&self) -> Option<u64> {
        self.load.as_ref().map(|load| load.file_bytes.unwrap_or(u64::from(load.file_mib()) << 20))
    }

    pub fn memstore_bytes(&self) -> Option<u64> {
        self.load.as_ref().map(|load| load.memstore_bytes.unwrap_or(u64::from(load.memstore_mib()) << 20))
    }
}

impl Admin {
    /// The regions of one table, or of all but `hbase:meta`, in the order of their tables and keys.
    #[doc(hidden)]
    pub async fn region_reports(&self, table: Option<&str>) -> Result<Vec<RegionReport>> {
        let regions = self.listed(table).await?;
        let status = self.ask_master(&GetClusterStatusRequest { parts: vec![Part::LiveServers.into()] }).await?.status;
        let loads = status.live_servers.into_iter().flat_map(|server| server.load.regions);
        let mut loads: BTreeMap<_, _> = loads.map(|load| (load.region.value.clone(), load)).collect();
        let describe = |Listed { region, address, state }| {
            let state: String = state.unwrap_or_else(|| "OFFLINE".into());
            // `hbase:meta` names a server even for a region that is shut.
            let server = address.filter(|_| !matches!(&*state, "CLOSED" | "OFFLINE" | "FAILED_OPEN"));
            RegionReport { load: loads.remove(region.name()).filter(|_| server.is_some()), info: region, state, server }
        };
        Ok(regions.into_iter().map(describe).collect())
    }

    /// The regions that should serve and cannot be opened, each with the cause. Apache's Master gives none.
    #[doc(hidden)]
    pub async fn failed_regions(&self) -> Result<Vec<(RegionInfo, Option<String>)>> {
        let status = self.ask_master(&GetClusterStatusRequest { parts: vec![Part::Transitions.into()] }).await?.status;
        let states = status.transitions.into_iter().map(|transition| transition.state);
        let failed = states.filter(|it| it.state == i32::from(State::FailedOpen));
        failed.map(|it| Ok((RegionInfo::from_wire(&it.region).map_err(Error::invalid)?, it.failure))).collect()
    }

    /// Opens a region without whatever of it is missing or damaged, and says what that was. Only Howdah can.
    #[doc(hidden)]
    pub async fn salvage(&self, region: &RegionInfo) -> Result<Vec<String>> {
        let request = SalvageRegionRequest { region: region.specifier(), nonce: self.shared.env.random() | 1 };
        loop {
            // The Master holds each call for a while.
            let reply = self.ask_master(&request).await?;
            if reply.done {
                return Ok(reply.lost);
            }
        }
    }

    /// Some open scanners of the RegionServer at `host:port`.
    /// It is asked once. Apache's servers cannot tell, which is [`crate::ErrorKind::InvalidInput`].
    #[doc(hidden)]
    pub async fn scanners(&self, server: &str, request: ListScannersRequest) -> Result<ListScannersResponse> {
        match self.shared.call(server, &request, &self.shared.attempts()).await {
            Err(error) if error.to_string().contains(UNKNOWN_METHOD) => {
                Err(Error::invalid(format!("the RegionServer {server} cannot list its scanners: only Howdah's can")))
            }
            outcome => outcome,
        }
    }
}
