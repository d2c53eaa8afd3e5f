//! A graceful stop: the regions move away first, and then the Master is told that it need wait for no lease.

use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::{self, DrainRequest, LeaveRequest};
use howdah_runtime::Env;

use super::MasterLink;
use crate::incarnation::Incarnation;

/// Regions that have not moved by then are closed here, and open elsewhere afterwards.
const DRAIN_LIMIT: Duration = Duration::from_secs(12);

pub struct GracefulStop {
    pub(super) name: cluster::Incarnation,
    pub(super) incarnation: Arc<Incarnation>,
    pub(super) master: MasterLink,
}

impl GracefulStop {
    /// A Master that does not answer is not waited for.
    pub async fn run(self, env: &Env) -> Result<(), RemoteError> {
        let (Self { name: server, incarnation, master }, limit) = (self, env.now() + DRAIN_LIMIT);
        let is_heard = loop {
            match master.ask(DrainRequest { server: server.clone() }).await {
                Ok(reply) if !reply.drained && env.now() < limit => {}
                outcome => break outcome.is_ok(),
            }
        };
        let scope = &incarnation.shared.env;
        // One that was fenced has nothing left to store.
        let outcome = if scope.is_alive() { incarnation.stop().await } else { Ok(()) };
        scope.kill().await;
        if is_heard && let Err(error) = master.ask(LeaveRequest { server }).await {
            log::debug!("{} cannot tell the Master that it has stopped: {error}", env.name());
        }
        outcome
    }
}
