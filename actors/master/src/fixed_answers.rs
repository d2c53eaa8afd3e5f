//! True answers about the features that Howdah always has on, or has not at all.

use std::future::ready;

use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::hbase_rpc::Router;

const NO_NORMALIZER: &str = "it has no normalizer: regions split by size, and merge_region merges them";
const ALWAYS_CLEANS: &str = "its Master always clears away what nothing needs";

pub fn route(router: Router) -> Router {
    let router = always::<IsNormalizerEnabledRequest>(always::<NormalizeRequest>(router, false), false);
    let router =
        always::<IsMasterInMaintenanceModeRequest>(always::<IsRpcThrottleEnabledRequest>(router, false), false);
    let router = always::<IsCatalogJanitorEnabledRequest>(always::<IsCleanerChoreEnabledRequest>(router, true), true);
    let router = none::<GetPeerProceduresRequest>(none::<GetLocksRequest>(router));
    none::<GetSpaceQuotaRegionSizesRequest>(none::<GetQuotaStatesRequest>(router))
        .route(|call: Call<SetNormalizerRunningRequest>| ready(stays(call.request.on, false, NO_NORMALIZER)))
        .route(|call: Call<EnableCatalogJanitorRequest>| ready(stays(call.request.on, true, ALWAYS_CLEANS)))
        .route(|call: Call<SetCleanerChoreRunningRequest>| ready(stays(call.request.on, true, ALWAYS_CLEANS)))
        .route(|call: Call<MasterLogRequest>| ready(Ok(LogEntries::none_for(&call.request.class))))
}

fn always<R: Rpc<Reply = SwitchPosition> + Body>(router: Router, on: bool) -> Router {
    router.route(move |_: Call<R>| ready(Ok(SwitchPosition { on })))
}

fn none<R: Rpc<Reply = Acknowledged> + Body>(router: Router) -> Router {
    router.route(|_: Call<R>| ready(Ok(Acknowledged {})))
}

/// A switch may be set to where it is.
fn stays(wanted: bool, on: bool, cause: &str) -> Result<SwitchPosition, RemoteError> {
    (wanted == on)
        .then_some(SwitchPosition { on })
        .ok_or_else(|| refusal(format!("Howdah does not serve that: {cause}")))
}
