//! What `hdfs haadmin` asks. The leader is the active NameNode, and each transition is a transfer of the lead.

use std::sync::Arc;

use howdah_protocol::group::TransferLeadership;
use howdah_protocol::group::presence::State as Presence;
use howdah_protocol::hdfs::service_status::State;
use howdah_protocol::hdfs::*;
use howdah_protocol::{Call, CallContext, RemoteError};

use super::{Group, Result, Routes};

const HEALTH_CHECK_FAILED: &str = "org.apache.hadoop.ha.HealthCheckFailedException";
const SERVICE_FAILED: &str = "org.apache.hadoop.ha.ServiceFailedException";

pub(super) fn route(routes: Routes) -> Routes {
    routes
        .for_anyone(|group, _: Call<GetServiceStatus>| async move { Ok(group.service_status()) })
        .for_anyone(|group, _: Call<GetHaServiceState>| async move { Ok(group.service_status()) })
        .for_superuser(|group, _, _: MonitorHealth| async move {
            let failed = |trouble| Err(RemoteError::new(HEALTH_CHECK_FAILED, format!("the NameNode {trouble}")));
            group.trouble().map_or(Ok(Empty {}), failed)
        })
        .for_superuser(|group, context, _: TransitionToActive| {
            let address = Some(group.config.group.own_address.clone());
            group.transition(context, Presence::Leader, address)
        })
        .for_superuser(|group, context, _: TransitionToStandby| group.transition(context, Presence::Follower, None))
}

impl Group {
    fn service_status(&self) -> ServiceStatus {
        let state = if self.presence() == Presence::Leader { State::Active } else { State::Standby };
        let not_ready_reason = self.trouble().map(|trouble| format!("the NameNode {trouble}"));
        ServiceStatus {
            state: state.into(),
            is_ready_to_become_active: Some(not_ready_reason.is_none()),
            not_ready_reason,
        }
    }

    async fn transition(
        self: Arc<Self>,
        context: CallContext,
        wanted: Presence,
        address: Option<String>,
    ) -> Result<Empty> {
        if (self.presence() == Presence::Leader) == (wanted == Presence::Leader) {
            return Ok(Empty {});
        }
        let transfer = self.transfer_leadership(context, TransferLeadership { address }).await;
        transfer.map_err(|error| RemoteError::new(SERVICE_FAILED, error.message))
    }
}
