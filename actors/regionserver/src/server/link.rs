//! The way to the Master.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::Rpc;
use howdah_protocol::hbase::Body;
use howdah_protocol::hbase::exception::SERVER_NOT_RUNNING_YET;
use howdah_runtime::Env;
use howdah_runtime::hbase_rpc::Client;
use howdah_runtime::wire::CallError;
use parking_lot::Mutex;

const CALL_TIMEOUT: Duration = Duration::from_secs(4);

/// Clones share it.
#[derive(Clone)]
pub struct MasterLink {
    client: Client,
    addresses: Arc<Mutex<Addresses>>,
}

struct Addresses {
    /// Of the Master and any spares. The first is asked, and goes to the end if it fails.
    configured: VecDeque<String>,
    /// Where a Master has said that it is, until a call to there fails.
    announced: Option<String>,
}

impl MasterLink {
    /// Several addresses have commas between them.
    pub fn new(env: &Env, user: &str, addresses: &str) -> Self {
        let addresses = Addresses { configured: addresses.split(',').map(String::from).collect(), announced: None };
        Self { client: Client::new(env, user), addresses: Arc::new(Mutex::new(addresses)) }
    }

    pub fn address(&self) -> String {
        let addresses = self.addresses.lock();
        addresses.announced.as_ref().unwrap_or(&addresses.configured[0]).clone()
    }

    pub fn announce(&self, address: String) {
        self.addresses.lock().announced = Some(address);
    }

    pub fn ask<R>(&self, request: R) -> impl Future<Output = Result<R::Reply, CallError>> + use<R>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let (link, address) = (self.clone(), self.address());
        async move {
            let outcome = link.client.call(&address, &request, CALL_TIMEOUT).await;
            let is_elsewhere =
                |error: &CallError| !matches!(error, CallError::Remote(it) if !it.is(SERVER_NOT_RUNNING_YET));
            if outcome.as_ref().is_err_and(is_elsewhere) {
                let Addresses { configured, announced } = &mut *link.addresses.lock();
                announced.take_if(|announced| *announced == address);
                configured.rotate_left(usize::from(configured[0] == address));
            }
            outcome
        }
    }
}
