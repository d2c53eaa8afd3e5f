//! What Howdah's own command line, simulations and fuzzers need of a cluster. None of it is stable API.

use std::ops::Range;

use bytes::Bytes;
use howdah_runtime::Env;
use howdah_runtime::security::Guard;

use super::role_set::Handle;
use super::{Cluster, ClusterBuilder, ClusterError, Peers, Role};

#[doc(hidden)]
impl ClusterBuilder {
    /// Runs just this role, in the data directory itself.
    pub fn alone(self, role: Role) -> Self {
        Self { alone: Some(role), ..self }
    }

    /// Where the roles that this process does not run are.
    pub fn peers(self, peers: Peers) -> Self {
        Self { peers, ..self }
    }

    /// A start that ends in safe mode gives a cluster of
    /// the file system alone, for [`Cluster::outlast_safe_mode`].
    pub fn bear_safe_mode(self) -> Self {
        Self { bears_safe_mode: true, ..self }
    }

    /// Free ports are the ones that the settings name, or else those of the last start on this data.
    pub fn steady_ports(mut self) -> Self {
        self.addressing.is_steady = true;
        self
    }

    /// Like [`start`](Self::start), in a world that the caller has, such as a simulated one.
    pub async fn start_on(self, env: &Env) -> Result<Cluster, ClusterError> {
        self.launch_on(env).await
    }
}

#[doc(hidden)]
impl Cluster {
    /// Where the command line keeps site files for clients.
    pub fn client_conf_dir(&self) -> std::path::PathBuf {
        self.data_dir().join(super::home::CLIENT_CONF)
    }

    /// It is not one role alone.
    pub fn is_whole(&self) -> bool {
        self.role_set.plan.roles.len() > 1
    }

    /// None without authentication.
    pub fn guard(&self) -> Option<&Guard> {
        self.role_set.plan.guard.as_ref()
    }

    /// Why the start ended in safe mode, if it did.
    pub fn safe_mode(&self) -> Option<&str> {
        self.safe_mode.as_deref()
    }

    /// Waits until safe mode is left, and starts the tables.
    pub async fn outlast_safe_mode(&self) -> Result<(), ClusterError> {
        let role_set = self.role_set.clone();
        let starting = self.role_set.env.spawn(async move { role_set.outlast_safe_mode().await });
        starting.abort_on_drop().await.map_err(ClusterError::new)?
    }

    /// Waits until the process should exit.
    pub async fn ended(&self) -> Result<(), ClusterError> {
        self.role_set.ended().await
    }

    /// The table and the keys of each region that is served.
    pub fn served_by(&self, role: Role) -> Vec<(String, Range<Bytes>)> {
        let handle = self.role_set.live_handle(role);
        let Some(Handle::RegionServer(server)) = handle.as_deref() else { return Vec::new() };
        server
            .served()
            .iter()
            .map(|it| (it.table().to_string(), it.start_key().clone()..it.end_key().clone()))
            .collect()
    }
}
