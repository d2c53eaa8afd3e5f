//! A whole cluster in one process.

mod auth;
mod builder;
pub mod client_conf;
mod clients;
mod copy;
mod directories;
mod error;
mod faults;
mod health;
mod home;
#[cfg(feature = "internals")]
mod internals;
mod kdc;
mod machines;
mod markers;
mod peers;
mod plan;
mod ports;
mod role;
mod role_set;
mod safeguards;
mod web;
mod wiring;

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use howdah_dfs_client::{DfsClient, FileSystem};
use howdah_runtime::security::Service;
use howdah_runtime::{Env, Threads, budget};
use howdah_table_client::{Connection, Options};
use tempfile::TempDir;

pub use auth::Auth;
pub use builder::ClusterBuilder;
pub use error::ClusterError;
pub use faults::{CallFault, Fault, Order};
use kdc::Kdc;
pub use peers::{Peers, Root};
use plan::Plan;
use ports::Port;
pub use role::{Role, RoleHandle};
use role_set::RoleSet;

/// A running cluster, on threads of its own. Dropping it kills every role, and frees its ports, its threads and its
/// temporary data; nothing that was promised is lost from a data directory.
pub struct Cluster {
    role_set: Arc<RoleSet>,
    endpoints: Endpoints,
    fs: FileSystem,
    tables: Option<Connection>,
    /// Why the start ended in safe mode.
    safe_mode: Option<String>,
    /// In this order: the threads end before their directory goes.
    owned: Option<(Threads, Option<TempDir>)>,
    kdc: Option<Kdc>,
}

/// Where clients on this machine find a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Endpoints {
    /// `hdfs://HOST:PORT`, for `fs.defaultFS`.
    pub hdfs: String,
    /// `http://HOST:PORT`, or `https://` where it needs TLS: the console, monitoring, WebHDFS and faults.
    pub http: String,
    /// For `hbase.zookeeper.quorum`. Absent without tables.
    pub zookeeper: Option<SocketAddr>,
    /// The RPC registry, for `hbase.client.bootstrap.servers`. Absent without tables.
    pub hbase: Option<SocketAddr>,
    /// The Thrift 1 server. Absent without tables.
    pub thrift: Option<SocketAddr>,
    /// The URL of HBase's REST API. Absent without tables.
    pub rest: Option<String>,
}

impl Cluster {
    /// The way to start one.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::new()
    }

    async fn launch(env: Env, builder: ClusterBuilder) -> Result<Self, ClusterError> {
        let env = env.with_memory_budget(budget::from_settings(&builder.settings).map_err(ClusterError::new)?);
        let env = if builder.faults { env.with_faults(&Arc::default()) } else { env };
        let (is_alone, bears_safe_mode) = (builder.alone.is_some(), builder.bears_safe_mode);
        let plan = Plan::make(&env, builder).await?;
        let env = plan.guarding(&env.with_aliases(plan.ports.aliases()), Service::NameNode);
        let role_set = Arc::new(RoleSet::new(env.clone(), plan));
        web::start(&role_set)?;
        let safe_mode = tokio::select! {
            biased;
            started = role_set.start_all() => started?,
            failure = env.failed() => return Err(ClusterError::new(failure)),
        };
        if let Some(cause) = safe_mode.as_ref().filter(|_| !bears_safe_mode) {
            let advice = "This start ends here; `howdah up` stays up in safe mode, and takes such commands";
            return Err(ClusterError::new(format_args!("{cause} {advice}")));
        }
        let Plan { ports, namenode, master, client, web, .. } = &role_set.plan;
        let url = |port| ports.address(port).map(|address| format!("{}{address}", role_set.plan.scheme(port)));
        let endpoints = Endpoints {
            hdfs: format!("hdfs://{}", namenode.split(',').next().unwrap_or_default()),
            http: url(web.port).unwrap_or_default(),
            zookeeper: ports.address(Port::ZooKeeper),
            hbase: ports.address(Port::Master(0)),
            thrift: ports.address(Port::Thrift),
            rest: url(Port::Rest),
        };
        let clients = env.role("client");
        let tables = match endpoints.hbase.filter(|_| !is_alone && safe_mode.is_none()) {
            Some(_) => Some(
                howdah_table_client::connect_on(&clients, master, Options::new()).await.map_err(ClusterError::new)?,
            ),
            None => None,
        };
        let fs = DfsClient::start(clients, namenode, client.clone()).file_system();
        Ok(Self { role_set, endpoints, fs, tables, safe_mode, owned: None, kdc: None })
    }

    /// A client of the file system, as the superuser. It works for as long as the cluster does.
    pub fn fs(&self) -> FileSystem {
        self.fs.clone()
    }

    /// A client of the tables, as the superuser. It works for as long as the cluster does. Fails if there is no RegionServer.
    pub fn tables(&self) -> Result<Connection, ClusterError> {
        self.tables
            .clone()
            .ok_or_else(|| ClusterError::new("this cluster was started without RegionServers, so it has no tables"))
    }

    /// For other clients.
    pub fn endpoints(&self) -> &Endpoints {
        &self.endpoints
    }

    /// Each role that stores something has a directory of its name in here.
    pub fn data_dir(&self) -> &Path {
        &self.role_set.plan.data
    }

    /// A handle to stop, kill and restart one role.
    pub fn role(&self, role: Role) -> RoleHandle {
        RoleHandle { role_set: self.role_set.clone(), role }
    }

    /// Breaks something on purpose, and says what it did. Fails unless [`ClusterBuilder::faults`] allowed it.
    pub async fn inject(&self, fault: impl Into<Fault>) -> Result<String, ClusterError> {
        let (role_set, Fault(order)) = (self.role_set.clone(), fault.into());
        self.role_set.env.spawn(async move { order.inject(&role_set).await }).await.map_err(ClusterError::new)?
    }

    /// Every role's metrics, in Prometheus's text format, without the gauges for which `/metrics` asks the roles.
    pub fn metrics(&self) -> String {
        self.role_set.env.metrics().render()
    }

    /// Waits until a role has stopped by itself, because going on would risk data, and gives the first such cause.
    pub async fn failure(&self) -> ClusterError {
        ClusterError::new(self.role_set.env.failed().await)
    }

    /// Stops the roles in order. Unlike a drop, it saves table writes that skipped the log.
    pub async fn stop(self) -> Result<(), ClusterError> {
        let role_set = self.role_set.clone();
        self.role_set.env.spawn(async move { role_set.stop_all().await }).await.map_err(ClusterError::new)?
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(self.role_set.env.kill());
        self.role_set.clear_faults();
        self.owned = None;
        // A handle to a role may outlive the cluster, and must not keep its directory.
        self.role_set.plan.locks.lock().clear();
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("endpoints", &self.endpoints).field("data_dir", &self.data_dir()).finish()
    }
}
