//! What the streams and operations of one client share: its way to the NameNode, its lease, its idle connections.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::Addr;
use howdah_protocol::Rpc;
use howdah_protocol::hdfs::{
    CLIENT_PROTOCOL, Claim, DataEncryptionKey, GetDataEncryptionKey, GetServerDefaults, HOWDAH_CLIENT, ServerDefaults,
    exception,
};
use howdah_runtime::{Backoff, Env, Settings, Threads, WriterPriority, ipc};
use parking_lot::Mutex;
use prost::Message;

use crate::connection::Pool;
use crate::error::Result;
use crate::lease_renewer::{Lease, LeaseRenewer};
use crate::{Config, CreateOptions, Error, ErrorKind, FileSystem, OutputStream, addresses};

/// How long a server may go on saying "not yet". Java gives up after 12 s.
pub(crate) const RETRY_TIMEOUT: Duration = Duration::from_secs(20);
/// What a retry waits for is most often a block report that is on its way already.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(500));

/// One user's client of one NameNode. Its tasks belong to the Env that it was started on, and end with it.
#[derive(Clone)]
pub struct DfsClient(Arc<Shared>);

struct Shared {
    env: Env,
    config: Config,
    name: String,
    address: String,
    namenode: ipc::Client,
    server_defaults: OnceLock<ServerDefaults>,
    encryption_key: Mutex<Option<DataEncryptionKey>>,
    renewer: Addr<LeaseRenewer>,
    pool: Pool,
    /// Last, so that the sockets above go before their event loop.
    _threads: Option<Threads>,
}

impl DfsClient {
    /// `namenode` is `host:port`, or several with commas between. It is dialled at the first call, and again at the first call after a failure.
    pub fn start(env: Env, namenode: impl ToString, config: Config) -> Self {
        Self::with_threads(env, namenode, config, None)
    }

    /// A client like that of `model`, with connections and a lease of its own.
    pub fn another_on(env: Env, model: &FileSystem) -> Self {
        let env = env.with_login(model.client.env().login().clone());
        Self::start(env, &model.client.0.address, Config { client_name: None, ..model.client.config().clone() })
    }

    /// A client like that of `model`, but of the NameNode at `url` or for `user`.
    pub fn visiting(model: &FileSystem, url: Option<&str>, user: Option<&str>) -> Result<Self> {
        let Shared { env, config, address, .. } = &*model.client.0;
        let resolve = |url| addresses::resolve(url, &Settings::default());
        let address = url
            .map_or_else(|| Ok(address.clone()), resolve)
            .map_err(|cause| Error::new(ErrorKind::InvalidInput, cause))?;
        let config = Config { user: user.unwrap_or(&config.user).into(), client_name: None, ..config.clone() };
        Ok(Self::start(env.clone(), address, config))
    }

    pub(crate) fn with_threads(env: Env, namenode: impl ToString, config: Config, threads: Option<Threads>) -> Self {
        let kind = if config.claim == Claim::Upkeep { WriterPriority::SERVER_CLIENT } else { HOWDAH_CLIENT };
        let name = config.client_name.clone().unwrap_or_else(|| format!("{kind}{:016x}", env.random()));
        let address = namenode.to_string();
        let namenode = ipc::Client::new(&env, &address, CLIENT_PROTOCOL, &config.user);
        Self(Arc::new(Shared {
            renewer: LeaseRenewer::start(&env, namenode.clone(), name.clone()),
            pool: Pool::new(env.clone()),
            server_defaults: OnceLock::new(),
            encryption_key: Mutex::default(),
            _threads: threads,
            env,
            config,
            name,
            address,
            namenode,
        }))
    }

    pub fn file_system(&self) -> FileSystem {
        FileSystem::new(self.clone())
    }

    /// Like [`FileSystem::create_with`]. Under a default ACL, `unmasked` takes the place of the options' mode.
    pub async fn create_unmasked(&self, path: &str, mut options: CreateOptions, unmasked: u16) -> Result<OutputStream> {
        options.unmasked = Some(unmasked);
        self.file_system().create_with(path, options).await
    }

    pub(crate) fn env(&self) -> &Env {
        &self.0.env
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    /// The holder of this client's leases.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// `host:port` of the NameNode, or of the first of several.
    pub(crate) fn first_namenode(&self) -> &str {
        self.0.address.split(',').next().unwrap_or_default()
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    pub(crate) fn hold_lease(&self) -> Lease {
        Lease::hold(&self.0.renewer)
    }

    pub async fn server_defaults(&self) -> Result<&ServerDefaults> {
        if let Some(defaults) = self.0.server_defaults.get() {
            return Ok(defaults);
        }
        let reply = self.call(GetServerDefaults {}).await?;
        Ok(self.0.server_defaults.get_or_init(|| reply.defaults))
    }

    /// Absent if blocks travel without one.
    pub(crate) async fn encryption_key(&self) -> Result<Option<DataEncryptionKey>> {
        // A server that has no credentials is spared the call.
        let is_unasked = self.0.server_defaults.get().is_none() && self.env().login().is_empty();
        if is_unasked || !self.server_defaults().await?.encrypt_data_transfer() {
            return Ok(None);
        }
        let known = self.0.encryption_key.lock().clone().filter(|key| self.env().wall_millis() < key.expiry);
        if known.is_some() {
            return Ok(known);
        }
        let key = self.call(GetDataEncryptionKey {}).await?.key;
        self.0.encryption_key.lock().clone_from(&key);
        Ok(key)
    }

    /// A DataNode that refuses the key may know that it has ended.
    pub(crate) fn doubt_key(&self, error: &std::io::Error) {
        self.0.encryption_key.lock().take_if(|_| error.kind() == std::io::ErrorKind::PermissionDenied);
    }

    /// Calls the NameNode. The call is repeated only on the NameNode's word that it did not run and soon can.
    pub async fn call<R>(&self, request: R) -> Result<R::Reply>
    where
        R: Rpc<Reply: Message + Default> + Message + Clone,
    {
        self.call_until(request, RETRY_TIMEOUT, |outcome| {
            outcome.as_ref().err().and_then(Error::exception) != Some(exception::RETRIABLE)
        })
        .await
    }

    /// Repeats a call, ever less often, until its outcome is `settled` or `timeout` is over. Gives the last outcome.
    pub(crate) async fn call_until<R>(
        &self,
        request: R,
        timeout: Duration,
        settled: impl Fn(&Result<R::Reply>) -> bool,
    ) -> Result<R::Reply>
    where
        R: Rpc<Reply: Message + Default> + Message + Clone,
    {
        let (deadline, mut backoff) = (self.env().now() + timeout, RETRIES);
        loop {
            let outcome = self.0.namenode.call(request.clone()).await.map_err(Error::of_call);
            if settled(&outcome) || self.env().now() >= deadline {
                return outcome;
            }
            backoff.wait(self.env()).await;
        }
    }
}
