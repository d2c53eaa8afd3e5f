//! The calls of ClientDatanodeProtocol that `hdfs dfsadmin` makes. All but `getDatanodeInfo` are for superusers.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::{
    self, Empty, EvictWriters, GetDatanodeInfo, GetDatanodeInfoReply, GetVolumeReport, GetVolumeReportReply,
    ShutdownDatanode, StorageType, TriggerBlockReport, exception, get_datanode_info_reply, get_volume_report_reply,
};
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::ipc::Router;
use howdah_runtime::{Env, Watched};
use prost::Message;

use crate::bp_service::{ReportKind, TriggerReport};
use crate::handle::Service;
use crate::storage::Store;
use crate::{Config, transfer};

/// For the reply to leave before the DataNode stops.
const SHUTDOWN_DELAY: Duration = Duration::from_millis(500);

pub struct Operations {
    pub env: Env,
    pub started: Instant,
    pub config: Arc<Config>,
    pub store: Arc<Store>,
    pub transfers: Arc<transfer::Server>,
    pub services: Vec<Arc<Service>>,
    pub is_to_shut_down: Watched<bool>,
}

impl Operations {
    pub fn routes(self) -> Router {
        let this = Arc::new(self);
        let router = this.restricted(Router::default(), Self::trigger_block_report);
        let router = this.restricted(router, Self::volume_report);
        let router = this.restricted(router, Self::shut_down);
        let router = this.restricted(router, Self::evict_writers);
        router.route(move |_: Call<GetDatanodeInfo>| std::future::ready(Ok(this.info())))
    }

    fn restricted<R, F>(self: &Arc<Self>, router: Router, operation: fn(Arc<Self>, Call<R>) -> F) -> Router
    where
        R: Rpc<Reply: Message> + Message + Default,
        F: Future<Output = Result<R::Reply, RemoteError>> + Send + 'static,
    {
        let this = self.clone();
        router.route(move |call: Call<R>| {
            let this = this.clone();
            async move {
                // With authentication, the port has made sure of it.
                if call.context.proof.is_none() {
                    this.admit(&call.context.user).await?;
                }
                operation(this, call).await
            }
        })
    }

    async fn admit(&self, user: &str) -> Result<(), RemoteError> {
        match &self.config.operator_group {
            Some(group) if user != self.config.user && !self.env.groups_of(user).await?.contains(group) => {
                Err(RemoteError::new(exception::ACCESS_CONTROL, format!("{user:?} is not a superuser")))
            }
            _ => Ok(()),
        }
    }

    fn info(&self) -> GetDatanodeInfoReply {
        let info = get_datanode_info_reply::Info {
            software_version: hdfs::SOFTWARE_VERSION.to_owned(),
            config_version: concat!("howdah-", env!("CARGO_PKG_VERSION")).to_owned(),
            uptime_seconds: (self.env.now() - self.started).as_secs(),
        };
        GetDatanodeInfoReply { info }
    }

    /// Answers without waiting for the NameNodes.
    async fn trigger_block_report(self: Arc<Self>, call: Call<TriggerBlockReport>) -> Result<Empty, RemoteError> {
        let kind = if call.request.incremental { ReportKind::Incremental } else { ReportKind::Full };
        for service in self.services_at(call.request.namenode.as_deref())? {
            service.actor.address().await.do_send(TriggerReport(kind));
        }
        Ok(Empty {})
    }

    /// The caller may spell the host another way, and then the port decides.
    fn services_at(&self, address: Option<&str>) -> Result<Vec<&Arc<Service>>, RemoteError> {
        let Some(address) = address else { return Ok(self.services.iter().collect()) };
        let port = |address: &str| address.rsplit(':').next().map(str::to_owned);
        let mut services: Vec<_> = self.services.iter().filter(|it| port(&it.address) == port(address)).collect();
        if services.iter().any(|it| it.address == address) {
            services.retain(|it| it.address == address);
        } else if services.is_empty() {
            return Err(RemoteError::io(format!("this DataNode has no NameNode at {address:?}")));
        }
        Ok(services)
    }

    async fn volume_report(self: Arc<Self>, _: Call<GetVolumeReport>) -> Result<GetVolumeReportReply, RemoteError> {
        let store = self.store.clone();
        let volumes = self.env.blocking(move || {
            let lists: Vec<_> = store.pools().iter().flat_map(|pool| pool.replicas_by_storage()).collect();
            let count = |id: &str| lists.iter().filter(|it| it.0.id == id).map(|it| it.1.len() as u64).sum();
            let volumes = store.volumes().map(|volume| get_volume_report_reply::Volume {
                path: volume.root.display().to_string(),
                storage_type: StorageType::Disk.into(),
                used: volume.used_bytes.load(Relaxed),
                free: volume.health.space().available,
                reserved: volume.room.du_reserved,
                reserved_for_replicas: 0,
                blocks: count(&volume.storage_id),
            });
            Ok(volumes.collect())
        });
        Ok(GetVolumeReportReply { volumes: volumes.await? })
    }

    async fn shut_down(self: Arc<Self>, call: Call<ShutdownDatanode>) -> Result<Empty, RemoteError> {
        log::info!("{} stops: {:?} shut it down", self.env.name(), call.context.user);
        self.env.clone().spawn(async move {
            self.env.sleep(SHUTDOWN_DELAY).await;
            self.is_to_shut_down.set(true);
        });
        Ok(Empty {})
    }

    async fn evict_writers(self: Arc<Self>, _: Call<EvictWriters>) -> Result<Empty, RemoteError> {
        self.transfers.evict_writers();
        Ok(Empty {})
    }
}
