//! What a cluster is to be like.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use howdah_runtime::security::Secret;
use howdah_runtime::{Env, Settings};

use super::auth::Security;
use super::kdc::Kdc;
use super::peers::Peers;
use super::ports::Addressing;
use super::{Auth, Cluster, ClusterError, Role, copy};

/// Made by [`Cluster::builder`]. Left as it is, it gives a temporary cluster with one DataNode and one RegionServer, on
/// free loopback ports. A temporary cluster writes only in its own directory, whatever the settings say.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    pub(super) data: Option<PathBuf>,
    pub(super) original: Option<PathBuf>,
    /// `data` was made for this cluster, and goes with it.
    pub(super) is_temporary: bool,
    pub(super) bears_safe_mode: bool,
    pub(super) datanodes: Option<usize>,
    pub(super) regionservers: Option<usize>,
    pub(super) namenodes: Option<usize>,
    pub(super) masters: usize,
    pub(super) addressing: Addressing,
    pub(super) settings: Settings,
    pub(super) faults: bool,
    pub(super) alone: Option<Role>,
    pub(super) peers: Peers,
    pub(super) security: Security,
}

impl ClusterBuilder {
    pub(super) fn new() -> Self {
        Self {
            data: None,
            original: None,
            is_temporary: false,
            bears_safe_mode: false,
            datanodes: None,
            regionservers: None,
            namenodes: None,
            masters: 1,
            addressing: Addressing {
                listen: Ipv4Addr::LOCALHOST.into(),
                free_ports: true,
                is_steady: false,
                advertised_host: None,
                advertised_ports: BTreeMap::new(),
            },
            settings: Settings::default(),
            faults: false,
            alone: None,
            peers: Peers::default(),
            security: Security::default(),
        }
    }

    /// Keeps the data in this directory, which is made if need be, and carries on from what it holds.
    pub fn data_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { data: Some(directory.into()), original: None, ..self }
    }

    /// Makes the cluster a temporary one that begins with the data of this directory, on which none may be running.
    pub fn copy_of(self, directory: impl Into<PathBuf>) -> Self {
        Self { data: None, original: Some(directory.into()), ..self }
    }

    /// The default is as many as the data directory has, or one.
    pub fn datanodes(self, count: usize) -> Self {
        Self { datanodes: Some(count), ..self }
    }

    /// 0 leaves the tables out. The default is as many as last ran on the data directory, or one.
    pub fn regionservers(self, count: usize) -> Self {
        Self { regionservers: Some(count), ..self }
    }

    /// Several make a group, which serves while most of them run. The default is as many as the data directory has,
    /// or one.
    pub fn namenodes(self, count: usize) -> Self {
        Self { namenodes: Some(count), ..self }
    }

    /// One is active, and the others are spares.
    pub fn masters(self, count: usize) -> Self {
        Self { masters: count, ..self }
    }

    /// The default is [`Auth::Kerberos`] if the settings ask for it, [`Auth::Token`] beyond loopback or with a secret
    /// file, and otherwise [`Auth::None`]. Under Kerberos, a temporary cluster whose settings name no keytab starts
    /// MIT's KDC from the path.
    pub fn auth(mut self, auth: Auth) -> Self {
        self.security.auth = Some(auth);
        self
    }

    /// The file from which all keys are derived. Without one, the cluster keeps a secret in its data directory.
    pub fn secret_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.security.secret_file = Some(path.into());
        self
    }

    /// The address to listen on. Beyond loopback, clients need credentials: see [`auth`](Self::auth).
    pub fn listen(mut self, address: IpAddr) -> Self {
        self.addressing.listen = address;
        self
    }

    /// The name or IP address that clients are told. Without it, each is told the address that it came by.
    pub fn advertise(mut self, host: impl Into<String>) -> Self {
        self.addressing.advertised_host = Some(host.into());
        self
    }

    /// Tells clients `outer` for the port `inner`, which something forwards it to.
    pub fn advertise_port(mut self, inner: u16, outer: u16) -> Self {
        self.addressing.advertised_ports.insert(inner, outer);
        self
    }

    /// `false` takes Apache's ports, or those that the settings name.
    pub fn free_ports(mut self, free: bool) -> Self {
        self.addressing.free_ports = free;
        self
    }

    /// Lets [`Cluster::inject`], and a superuser at the HTTP port, break the cluster on purpose.
    pub fn faults(self, allowed: bool) -> Self {
        Self { faults: allowed, ..self }
    }

    /// A setting under Hadoop's or HBase's name and units, such as `dfs.blocksize` and `16m`.
    pub fn setting(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.settings.set(key, value);
        self
    }

    /// Returns once the first write from any client would succeed. Fails if the NameNode stays in safe mode.
    pub async fn start(mut self) -> Result<Cluster, ClusterError> {
        let mut temporary = None;
        if self.data.is_none() {
            let made = tempfile::Builder::new().prefix("howdah-").permissions(Permissions::from_mode(0o700)).tempdir();
            let directory =
                made.map_err(|error| ClusterError::new(format_args!("cannot make a temporary directory: {error}")))?;
            self.data = Some(temporary.insert(directory).path().into());
            self.is_temporary = true;
            self.settings.set_default(Settings::DURABILITY, "flush");
        }
        let (env, threads) =
            Env::real(usize::MAX).map_err(|error| ClusterError::new(format_args!("cannot start threads: {error}")))?;
        // Declared last, so that a failed or cancelled start stops the threads before it removes their directory.
        let owned = (threads, temporary);
        if let (Some(original), Some(data)) = (self.original.clone(), self.data.clone()) {
            let failure = format!("cannot start from {}", original.display());
            let copied = env.blocking(move || copy::data_directory(&original, &data)).await;
            copied.map_err(|error| ClusterError::new(format_args!("{failure}: {error}")))?;
        }
        let mut kdc = None;
        let has_keytab = self.settings.text("dfs.namenode.keytab.file").is_some();
        if self.is_temporary && self.security.auth == Some(Auth::Kerberos) && !has_keytab {
            let password = Secret::file_of(env.secret_bytes());
            let started = env.blocking(move || Kdc::start(password.trim())).await;
            let started = started.map_err(|error| ClusterError::new(format_args!("cannot start a KDC: {error}")))?;
            kdc.insert(started).add_to(&mut self.settings);
        }
        let mut cluster = self.launch_on(&env).await?;
        (cluster.owned, cluster.kdc) = (Some(owned), kdc);
        Ok(cluster)
    }

    /// [`start`](Self::start), for code that is not async.
    pub fn start_blocking(self) -> Result<Cluster, ClusterError> {
        futures::executor::block_on(self.start())
    }

    pub(super) async fn launch_on(self, env: &Env) -> Result<Cluster, ClusterError> {
        env.spawn(Cluster::launch(env.clone(), self))
            .await
            .map_err(|_| ClusterError::new(env.failure().unwrap_or_default()))?
    }
}
