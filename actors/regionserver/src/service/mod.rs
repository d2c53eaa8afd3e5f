//! The calls of clients. Each runs on its connection's thread, and goes to an actor only to write.

mod access;
mod admin;
mod await_open;
mod bulk_load;
mod deltas;
mod endpoints;
mod get;
mod locked;
mod meta;
mod multi;
mod mutate;
mod mutation;
mod query;
mod refusals;
mod replication;
mod results;
mod scan;
mod slices;
mod timestamp_floors;
mod timestamp_plan;
mod write;

use std::future::ready;
use std::sync::Arc;

use howdah_protocol::hbase::exception::SERVER_NOT_RUNNING_YET;
use howdah_protocol::hbase::{Body, RegionSpecifier};
use howdah_protocol::{Call, CallContext, ClientVersion, RemoteError, Rpc};
use howdah_runtime::hbase_rpc::Router;
use howdah_table_model::{Catalog, META_ENCODED_NAME, RegistryCall, route_registry, specified_region};
use parking_lot::RwLock;

#[cfg(test)]
pub use results::reply;
pub use scan::{ScannerStatus, Scanners};

use crate::incarnation::{Incarnation, not_here};
use crate::region::RegionHandle;
use access::Checked;
use await_open::ForRegions;

/// What the RegionServer actor publishes for the calls. Clones share it.
#[derive(Clone, Default)]
pub struct Service(Arc<RwLock<Published>>);

#[derive(Default)]
struct Published {
    incarnation: Option<Arc<Incarnation>>,
    catalog: Option<Arc<Catalog>>,
}

/// The server as one call finds it.
#[derive(Clone)]
struct Server {
    incarnation: Arc<Incarnation>,
    catalog: Arc<Catalog>,
    client_version: Option<ClientVersion>,
}

/// What a call's region specifier names.
enum Target {
    Meta,
    Region(Arc<RegionHandle>),
}

impl Service {
    /// A new one serves only once it has a catalog of its own, from which it learns of the peers.
    pub fn set_incarnation(&self, incarnation: Option<Arc<Incarnation>>) {
        *self.0.write() = Published { incarnation, catalog: None };
    }

    pub fn set_catalog(&self, catalog: Catalog) {
        self.0.write().catalog = Some(Arc::new(catalog));
    }

    /// One that has been fenced counts as none, so that clients do not trust its catalog.
    pub fn incarnation(&self) -> Result<Arc<Incarnation>, RemoteError> {
        self.0.read().incarnation.clone().filter(|it| it.shared.env.is_alive()).ok_or_else(not_registered)
    }

    pub fn catalog(&self) -> Result<Arc<Catalog>, RemoteError> {
        self.0.read().catalog.clone().ok_or_else(not_registered)
    }

    pub fn router(&self) -> Router {
        let router = route_registry!(route_to_catalog(Router::default(), self));
        let router = self.route(self.route(router, Server::get), Server::scan);
        let router = self.route(self.route(router, Server::pin_snapshot), Server::bulk_load);
        let router = self.route(self.route(router, Server::prepare_bulk_load), Server::cleanup_bulk_load);
        let router = self.route(self.route(router, Server::mutate), Server::multi_in_slices);
        let router = self.route(self.route(router, Server::run_coprocessor), Server::replicate);
        self.route_admin(router)
    }

    fn route<R, F>(&self, router: Router, serve: fn(Server, Call<R>) -> F) -> Router
    where
        R: Rpc<Reply: Body> + Body + Checked + ForRegions + Sync,
        F: Future<Output = Result<R::Reply, RemoteError>> + Send + 'static,
    {
        let service = self.clone();
        router.route(move |call: Call<R>| {
            let server = service.server(&call.context);
            async move {
                let server = server?;
                server.incarnation.lease.await_renewal().await;
                server.await_regions(&call.request, call.context.deadline).await;
                server.authorize(&call)?;
                serve(server, call).await
            }
        })
    }

    fn server(&self, context: &CallContext) -> Result<Server, RemoteError> {
        Ok(Server {
            incarnation: self.incarnation()?,
            catalog: self.catalog()?,
            client_version: context.client_version,
        })
    }
}

fn route_to_catalog<R: RegistryCall<Reply: Body> + Body>(router: Router, service: &Service) -> Router {
    let service = service.clone();
    router.route(move |call: Call<R>| {
        ready(service.server(&call.context).map(|server| R::answer(&server.catalog.directory, call.context.arrived_on)))
    })
}

fn not_registered() -> RemoteError {
    RemoteError::new(SERVER_NOT_RUNNING_YET, "this server has not registered with the Master")
}

impl Server {
    fn target(&self, specifier: &RegionSpecifier) -> Result<Target, RemoteError> {
        match specified_region(specifier) {
            Some(META_ENCODED_NAME) => Ok(Target::Meta),
            name => (name.and_then(|name| self.incarnation.regions.get(name.as_bytes())))
                .map(Target::Region)
                .ok_or_else(|| {
                    let mut error = not_here(&specifier.value);
                    if let Some(cause) = name.and_then(|name| self.catalog.failure(name)) {
                        error.message += &format!(", and cannot be opened: {cause}");
                    }
                    error
                }),
        }
    }
}
