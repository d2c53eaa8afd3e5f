//! A connection to a cluster, and the calls and retries that all else is made of.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, io};

use howdah_protocol::Rpc;
use howdah_protocol::hbase::{Body, GetBootstrapNodesRequest, GetClusterIdRequest, ServerName};
use howdah_runtime::security::{Login, Service};
use howdah_runtime::{Backoff, Env, Settings, Threads, hbase_rpc};
use parking_lot::Mutex;

use crate::locate::Locations;
use crate::{Admin, Error, ErrorKind, Result, Table};

const TLS: &str = "hbase.client.netty.tls.enabled";
const RETRIES: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(1));
/// Keeps sums of times from overflowing.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Clone, Debug)]
pub struct Options {
    user: Option<String>,
    settings: Settings,
    login: Option<Arc<Login>>,
    rpc_timeout: Duration,
    operation_timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            user: None,
            settings: Settings::default(),
            login: None,
            rpc_timeout: Duration::from_secs(60),
            operation_timeout: Duration::from_secs(120),
        }
    }
}

impl Options {
    pub fn new() -> Self {
        Self::default()
    }

    /// The default is the user of the credentials, and without any that of this process. With credentials, only a
    /// proxy user may name another.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Sets one of the settings of security that Hadoop's and HBase's clients have. Of these, `hadoop.token.files`
    /// names a token file in the place of `HADOOP_TOKEN_FILE_LOCATION`.
    pub fn setting(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.settings.set(key, value);
        self
    }

    /// In the place of the credentials that the settings and the environment name, or that a given Env has.
    #[doc(hidden)]
    pub fn login(self, login: impl Into<Arc<Login>>) -> Self {
        Self { login: Some(login.into()), ..self }
    }

    /// How long one call may take. The default is a minute.
    pub fn rpc_timeout(self, timeout: Duration) -> Self {
        Self { rpc_timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }

    /// How long an operation, or one step of a scan, is retried. The default is two minutes.
    pub fn operation_timeout(self, timeout: Duration) -> Self {
        Self { operation_timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }
}

/// The way to one cluster. Clones share its sockets and what it has learned of where regions are.
#[derive(Clone)]
pub struct Connection(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub env: Env,
    pub client: hbase_rpc::Client,
    options: Options,
    /// Servers that can say who is up. The last one that did comes first, and the last that failed last.
    registries: Mutex<Vec<String>>,
    pub locations: Locations,
    pub cluster_id: String,
    pub nonce_group: u64,
    /// Whether the servers are Howdah's, once a scan has asked.
    pub has_snapshots: OnceLock<bool>,
    _threads: Option<Threads>,
}

/// Like [`Connection::connect_with`], on threads that the caller has, and with the credentials of its Env.
pub async fn connect_on(env: &Env, addresses: &str, options: Options) -> Result<Connection> {
    connect(env.clone(), None, addresses, options).await
}

/// A connection like `model`, with sockets of its own.
pub async fn another_on(env: &Env, model: &Connection) -> Result<Connection> {
    let addresses = model.0.registries.lock().join(",");
    connect_on(env, &addresses, model.0.options.clone().login(model.0.env.login().clone())).await
}

/// This client has no TLS. Where the settings ask for it, SASL has to encrypt in its place.
fn login_from(mut settings: Settings) -> Result<Login> {
    let wants_tls = settings.flag(TLS, false).map_err(Error::invalid)?;
    if wants_tls {
        settings.set("hbase.rpc.protection", "privacy");
    }
    let login = Login::of_client(&settings, Service::Master);
    let login = login.map_err(|cause| Error::new(ErrorKind::PermissionDenied, cause))?;
    let expected = "false: this client encrypts by SASL, which needs a token or a ticket";
    settings.require(TLS, !(wants_tls && login.is_empty()), expected).map_err(Error::invalid)?;
    Ok(login)
}

async fn connect(env: Env, threads: Option<Threads>, addresses: &str, options: Options) -> Result<Connection> {
    let registries: Vec<String> = addresses.split(',').map(|address| address.trim().into()).collect();
    let has_port = |address: &&String| address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if let Some(address) = registries.iter().find(|address| !has_port(address)) {
        return Err(Error::invalid(format!("{address:?} is not HOST:PORT")));
    }
    let env = match &options.login {
        Some(login) => env.with_login(login.clone()),
        None => env,
    };
    let user = options.user.as_deref().or(env.login().user()).map_or_else(howdah_runtime::process_user, String::from);
    let client = hbase_rpc::Client::new(&env, &user);
    let mut shared = Shared {
        nonce_group: env.random() | 1,
        env,
        client,
        options,
        registries: Mutex::new(registries),
        locations: Locations::default(),
        cluster_id: String::new(),
        has_snapshots: OnceLock::new(),
        _threads: threads,
    };
    let mut attempts = shared.attempts();
    shared.cluster_id = loop {
        match shared.ask_registry(&GetClusterIdRequest {}, &attempts).await {
            // Spare Masters know nothing between the active one's end and a takeover.
            Err(error) if addresses.contains(',') && !error.was_never_sent() => {
                shared.retry_after(error, &mut attempts).await?
            }
            outcome => break outcome?.cluster_id,
        }
    };
    // Apache's Master may not know of any, and the given addresses are enough to go on with.
    let others = shared.ask_registry(&GetBootstrapNodesRequest {}, &shared.attempts()).await.unwrap_or_default();
    for address in others.servers.iter().map(address_of) {
        let mut registries = shared.registries.lock();
        if !registries.contains(&address) {
            registries.push(address);
        }
    }
    Ok(Connection(Arc::new(shared)))
}

impl Connection {
    /// Connects through the Master or a RegionServer, given as `host:port`; several are separated by commas. If none
    /// is up, it fails without retrying. The connection has a thread of its own, and works from any executor.
    pub async fn connect(addresses: &str) -> Result<Self> {
        Self::connect_with(addresses, Options::default()).await
    }

    pub async fn connect_with(addresses: &str, mut options: Options) -> Result<Self> {
        if options.login.is_none() {
            options.login = Some(login_from(options.settings.clone())?.into());
        }
        let (env, threads) = Env::real(1).map_err(|error| Error::new(ErrorKind::Other, error))?;
        connect(env, Some(threads), addresses, options).await
    }

    /// Checks only that the name is legal: the first call finds out whether the table exists.
    pub fn table(&self, name: &str) -> Result<Table> {
        Ok(Table { shared: self.0.clone(), name: name.parse().map_err(Error::invalid)? })
    }

    pub fn cluster_id(&self) -> &str {
        &self.0.cluster_id
    }

    pub fn admin(&self) -> Admin {
        Admin { shared: self.0.clone() }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&*self.registries.lock()).finish()
    }
}

/// The tries of one operation.
#[derive(Clone, Copy)]
pub(crate) struct Attempts {
    deadline: Instant,
    backoff: Backoff,
}

impl Attempts {
    pub fn deadline(&self) -> Instant {
        self.deadline
    }
}

impl Shared {
    pub fn attempts(&self) -> Attempts {
        self.attempts_within(self.options.operation_timeout)
    }

    pub fn attempts_within(&self, time: Duration) -> Attempts {
        Attempts { deadline: self.env.now() + time, backoff: RETRIES }
    }

    /// Runs `attempt` until it succeeds, or there is to be no other try.
    pub async fn with_retries<T, F>(&self, mut attempts: Attempts, attempt: impl Fn(Attempts) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match attempt(attempts).await {
                Ok(done) => return Ok(done),
                Err(error) => self.retry_after(error, &mut attempts).await?,
            }
        }
    }

    /// Waits before the next try, or gives `error` back if there is to be none.
    pub async fn retry_after(&self, error: Error, attempts: &mut Attempts) -> Result<()> {
        if !error.is_transient() || !self.env.is_alive() {
            return Err(error);
        }
        let pause = attempts.backoff.next_pause(self.env.random());
        if self.env.now() + pause >= attempts.deadline {
            return Err(error);
        }
        log::debug!("trying again after: {error}");
        self.env.sleep(pause).await;
        Ok(())
    }

    pub async fn call<R>(&self, address: &str, request: &R, attempts: &Attempts) -> Result<R::Reply>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let timeout = self.options.rpc_timeout.min(attempts.deadline.saturating_duration_since(self.env.now()));
        // With a Master and one RegionServer, nobody could take a silent one's place.
        let probed = (self.registries.lock().len() > 2).then_some(address);
        let calling = self.env.await_peer(probed, LONGEST_TIMEOUT, self.client.call(address, request, timeout));
        let outcome = calling
            .await
            .unwrap_or_else(|late| Err(io::Error::new(io::ErrorKind::TimedOut, format!("{address}: {late}")).into()));
        outcome.map_err(Error::call)
    }

    pub async fn ask_registry<R>(&self, request: &R, attempts: &Attempts) -> Result<R::Reply>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let (registries, mut errors) = (self.registries.lock().clone(), Vec::new());
        for address in registries {
            match self.call(&address, request, attempts).await {
                Ok(reply) => {
                    self.registries.lock().sort_by_key(|other| *other != address);
                    return Ok(reply);
                }
                Err(error) => errors.push(error),
            }
            // Silent ones can take all of the time, and then the next operation has to begin with the others.
            self.registries.lock().sort_by_key(|other| *other == address);
            if self.env.now() >= attempts.deadline {
                break;
            }
        }
        // A server that is up says more than one that is down.
        let error = errors.into_iter().min_by_key(Error::was_never_sent);
        Err(error.unwrap_or_else(|| Error::invalid("no address was given")))
    }
}

pub(crate) fn address_of(server: &ServerName) -> String {
    join_address(&server.host, server.port)
}

pub(crate) fn join_address(host: &str, port: impl fmt::Display) -> String {
    if host.contains(':') && !host.starts_with('[') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
