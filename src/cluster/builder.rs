//! What a cluster is to be like.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use howdah_runtime::{Env, Settings};

use super::{Cluster, ClusterError, Role};

/// Made by [`Cluster::builder`]. Left as it is, it gives a temporary cluster with one DataNode and one RegionServer, on
/// free loopback ports.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    pub(super) data: Option<PathBuf>,
    pub(super) datanodes: Option<usize>,
    pub(super) regionservers: usize,
    pub(super) listen: IpAddr,
    pub(super) free_ports: bool,
    pub(super) settings: Settings,
    pub(super) alone: Option<Alone>,
}

/// One role in a process of its own.
#[derive(Clone, Debug)]
pub(super) struct Alone {
    pub role: Role,
    /// Each as `host:port`.
    pub namenodes: Vec<String>,
}

impl ClusterBuilder {
    pub(super) fn new() -> Self {
        let (listen, settings) = (Ipv4Addr::LOCALHOST.into(), Settings::default());
        Self { data: None, datanodes: None, regionservers: 1, listen, free_ports: true, settings, alone: None }
    }

    /// Keeps the data in this directory, which is made if need be, and carries on from what it holds.
    pub fn data_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { data: Some(directory.into()), ..self }
    }

    /// The default is as many as the data directory has, or one.
    pub fn datanodes(self, count: usize) -> Self {
        Self { datanodes: Some(count), ..self }
    }

    /// 0 leaves the tables out.
    pub fn regionservers(self, count: usize) -> Self {
        Self { regionservers: count, ..self }
    }

    /// The address to listen on. Anyone who can reach it can act as any user.
    pub fn listen(self, address: IpAddr) -> Self {
        Self { listen: address, ..self }
    }

    /// `false` takes Apache's ports, or those that the settings name.
    pub fn free_ports(self, free: bool) -> Self {
        Self { free_ports: free, ..self }
    }

    /// A setting under Hadoop's or HBase's name and units, such as `dfs.blocksize` and `16m`.
    pub fn setting(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.settings.set(key, value);
        self
    }

    /// For Howdah's own command line, and no part of the stable API: runs just this role of the file system, in the
    /// data directory itself. Without `namenodes`, the settings say where the NameNode is.
    #[doc(hidden)]
    pub fn alone(self, role: Role, namenodes: Vec<String>) -> Self {
        Self { alone: Some(Alone { role, namenodes }), ..self }
    }

    /// Returns once the first write from any client would succeed.
    pub async fn start(mut self) -> Result<Cluster, ClusterError> {
        let mut temporary = None;
        if self.data.is_none() {
            let made = tempfile::Builder::new().prefix("howdah-").tempdir();
            let directory =
                made.map_err(|error| ClusterError::new(format_args!("cannot make a temporary directory: {error}")))?;
            self.data = Some(temporary.insert(directory).path().into());
            self.settings.set_default(Settings::DURABILITY, "flush");
        }
        let (env, threads) =
            Env::real(usize::MAX).map_err(|error| ClusterError::new(format_args!("cannot start threads: {error}")))?;
        // Declared last, so that a failed or cancelled start stops the threads before it removes their directory.
        let owned = (threads, temporary);
        let mut cluster = self.start_on(&env).await?;
        cluster.owned = Some(owned);
        Ok(cluster)
    }

    /// [`start`](Self::start), for code that is not async.
    pub fn start_blocking(self) -> Result<Cluster, ClusterError> {
        futures::executor::block_on(self.start())
    }

    /// For Howdah's own simulations, and no part of the stable API.
    #[doc(hidden)]
    pub async fn start_on(self, env: &Env) -> Result<Cluster, ClusterError> {
        env.spawn(Cluster::launch(env.clone(), self))
            .await
            .map_err(|_| ClusterError::new(env.failure().unwrap_or_default()))?
    }
}
