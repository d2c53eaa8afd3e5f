//! The way to the Master.

use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::Rpc;
use howdah_protocol::hbase::Body;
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
    configured: String,
    /// Where a Master has said that it is, until a call to there fails.
    announced: Option<String>,
}

impl MasterLink {
    pub fn new(env: &Env, user: &str, address: &str) -> Self {
        let addresses = Addresses { configured: address.into(), announced: None };
        Self { client: Client::new(env, user), addresses: Arc::new(Mutex::new(addresses)) }
    }

    pub fn address(&self) -> String {
        let addresses = self.addresses.lock();
        addresses.announced.as_ref().unwrap_or(&addresses.configured).clone()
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
            if let Err(CallError::Io(_)) = outcome {
                link.addresses.lock().announced.take_if(|announced| *announced == address);
            }
            outcome
        }
    }
}
