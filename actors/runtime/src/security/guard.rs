//! The one place where a connection becomes a caller, whichever wire it speaks and whatever it shows.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hdfs::exception::{ACCESS_CONTROL, INVALID_TOKEN};
use howdah_protocol::hdfs::{Claims, Token};
use howdah_protocol::ipc::UNAUTHORIZED;
use howdah_protocol::{CallContext, Proof, RemoteError, Rule, Scope};
use howdah_security::{Denied, Principal, Protection, Secret, gssapi};
use parking_lot::Mutex;

use super::config::{Keytab, Policy};
use super::standings::{Standing, Standings, VOID};
use super::tls::Acceptor;
use super::{Config, GroupCache, Groups, HOW_TO_GET_IN, Login, Service, audit};
use crate::Env;
use crate::log_throttle::LogThrottle;
use crate::wire::CallError;

pub const MAX_USER_BYTES: usize = 255;
/// How long a connection may last before it has shown who it is.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// Keeps the ports of one service.
#[derive(Clone)]
pub struct Guard {
    pub(super) shared: Arc<Shared>,
    pub(super) service: Service,
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Guard").field(&self.service).finish()
    }
}

/// What a process's guards have in common.
pub(super) struct Shared {
    pub env: Env,
    pub secret: Secret,
    pub config: Config,
    pub tls: Acceptor,
    standings: Arc<Standings>,
    groups: Mutex<GroupCache>,
    methods: Mutex<BTreeSet<Method>>,
    refusals: LogThrottle,
}

/// A method or a route that is served, as its router has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Method {
    pub address: SocketAddr,
    pub wire: Wire,
    /// Empty for HTTP.
    pub service: &'static str,
    pub name: &'static str,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wire {
    HadoopIpc,
    HbaseRpc,
    Http,
}

#[derive(Clone)]
pub struct Caller {
    pub user: Arc<str>,
    pub proof: Arc<Proof>,
    /// By the wall clock.
    until: u64,
    standing: Option<Standing>,
}

impl Caller {
    /// Somebody who has shown nothing.
    pub fn nobody() -> Self {
        Self { user: "".into(), proof: Arc::default(), until: u64::MAX, standing: None }
    }

    pub fn context(&self, peer: SocketAddr) -> CallContext {
        CallContext { user: self.user.clone(), proof: Some(self.proof.clone()), peer, ..CallContext::local("") }
    }
}

/// With a slash or an `@`, it could be taken for a principal or a group.
pub fn is_user_name(name: &str) -> bool {
    (1..=MAX_USER_BYTES).contains(&name.len()) && !name.contains(|it: char| it.is_control() || matches!(it, '/' | '@'))
}

pub(super) fn invalid_token(Denied(cause): Denied) -> RemoteError {
    RemoteError::new(INVALID_TOKEN, cause)
}

impl Guard {
    /// `namenodes` know which tokens hold. It is first dialled when one is shown.
    pub fn new(env: &Env, secret: Secret, mut config: Config, namenodes: &str) -> Self {
        config.login = config.login.minting(secret.clone());
        let env = env.with_login(config.login.clone());
        let standings = Standings::new(&env, namenodes, &config.superusers[0]);
        let (groups, (tls, methods, refusals)) = (Mutex::new(config.groups.clone()), Default::default());
        let shared = Shared { env, secret, config, tls, standings, groups, methods, refusals };
        Self { shared: Arc::new(shared), service: Service::Http }
    }

    pub fn of(&self, service: Service) -> Self {
        Self { shared: self.shared.clone(), service }
    }

    /// Finds at the start what would otherwise refuse every client.
    pub async fn check_files(&self) -> Result<(), String> {
        self.shared.tls.check_files(&self.shared).await?;
        let keytab = match self.keytab() {
            _ if self.shared.config.kerberos.is_none() => return Ok(()),
            Some(keytab) => keytab.path.clone(),
            // These take tokens and certificates as well.
            None if matches!(self.service, Service::Http | Service::Rest | Service::Thrift) => return Ok(()),
            None => return Err(format!("under Kerberos it needs {}", self.service.keytab_settings()[0].join(" and "))),
        };
        let path = keytab.display().to_string();
        let loading = self.shared.env.blocking(move || Ok(gssapi::Context::server(&keytab).map(drop)?));
        loading.await.map_err(|error| format!("cannot use the keytab {path}: {error}"))
    }

    pub fn secret(&self) -> &Secret {
        &self.shared.secret
    }

    /// What this service shows to others.
    pub(crate) fn login(&self) -> Login {
        self.shared.config.login.clone().with_keytab(self.keytab().cloned())
    }

    fn policy(&self) -> &Policy {
        &self.shared.config.policies[self.service as usize]
    }

    pub(super) fn keytab(&self) -> Option<&Keytab> {
        self.policy().keytab.as_ref()
    }

    /// Absent if it takes no tickets.
    pub fn principal(&self) -> Option<&str> {
        self.keytab().map(|keytab| &*keytab.principal)
    }

    /// What SASL may agree on.
    pub fn protections(&self, is_tls: bool) -> &[Protection] {
        if is_tls { &Protection::ALL } else { &self.policy().protections }
    }

    pub fn needs_tls(&self) -> bool {
        self.policy().protections == [Protection::Privacy]
    }

    pub(crate) fn note_methods(&self, methods: impl IntoIterator<Item = Method>) {
        self.shared.methods.lock().extend(methods);
    }

    /// Of all the process's ports.
    pub fn methods(&self) -> Vec<Method> {
        self.shared.methods.lock().iter().cloned().collect()
    }

    /// For what comes before a caller is known.
    pub async fn in_time<T>(&self, steps: impl Future<Output = std::io::Result<T>>) -> std::io::Result<T> {
        self.shared.env.timeout(HANDSHAKE_TIMEOUT, steps).await?
    }

    /// Bounds the time of a handshake, and logs its refusal.
    pub async fn handshake<T>(
        &self,
        peer: SocketAddr,
        steps: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let env = &self.shared.env;
        let outcome = env.timeout(HANDSHAKE_TIMEOUT, steps).await.map_err(std::io::Error::from)?;
        if let Err(CallError::Remote(RemoteError { message, .. })) = &outcome {
            audit::refusal(&Caller::nobody().context(peer), "connect", message);
            let (service, cause) = (self.service, audit::Field(Some(message)));
            self.shared.refusals.warn(env, format_args!("refused {} at the {service:?}: {cause}", peer.ip()));
        }
        outcome
    }

    /// The holder of a token that has come whole, password and all.
    pub async fn admit_bearer(&self, signer: &Secret, token: &Token) -> Result<Caller, RemoteError> {
        let claims = signer.verify(token).map_err(invalid_token)?;
        // A server's token never leaves its process.
        if claims.scope() == Scope::Server { Err(invalid_token(VOID.into())) } else { self.admit(claims).await }
    }

    /// Somebody who has proved that this cluster has made these claims about them.
    pub(super) async fn admit(&self, claims: Claims) -> Result<Caller, RemoteError> {
        let (own, other) = if self.service.has_tables() { (Scope::Tables, "files") } else { (Scope::Files, "tables") };
        if ![own, Scope::Everything, Scope::Server].contains(&claims.scope()) {
            return Err(invalid_token(Denied(format!("the token is good only for {other}"))));
        }
        if claims.max_date <= self.shared.env.wall_millis() {
            return Err(invalid_token("the token has expired".into()));
        }
        let (standing, Claims { id, user, scope, max_date, real_user, .. }) = (self.standing(claims.id).await?, claims);
        let proof =
            Proof { scope, token_id: id, real_user: Some(real_user).filter(|it| !it.is_empty()), ..Proof::default() };
        Ok(Caller { until: max_date, standing, ..self.caller(&user, proof).await })
    }

    /// The holder of a block token or of an encryption key, which ends with the token that it was obtained with.
    pub(super) async fn admit_to_blocks(
        &self,
        obtained_with: u32,
        block_id: Option<u64>,
    ) -> Result<Caller, RemoteError> {
        let proof = Proof { scope: Scope::Block.into(), token_id: obtained_with, block_id, ..Proof::default() };
        Ok(Caller { proof: proof.into(), standing: self.standing(obtained_with).await?, ..Caller::nobody() })
    }

    pub(super) async fn admit_principal(&self, principal: String) -> Result<Caller, CallError> {
        let kerberos = self.shared.config.kerberos.as_ref().ok_or(Denied::from("this cluster has no Kerberos"))?;
        let user = kerberos.rules.user_of(&principal)?;
        let pair = kerberos.datanode_principal.as_deref().and_then(Principal::parse).zip(Principal::parse(&principal));
        let is_datanode = pair.is_some_and(|(named, given)| {
            given == named || (given.host.is_some() && Principal { host: Some("_HOST"), ..given } == named)
        });
        let proof =
            Proof { scope: Scope::Everything.into(), principal: Some(principal), is_datanode, ..Proof::default() };
        Ok(self.caller(&user, proof).await)
    }

    /// Of a name that may be a principal.
    pub fn user_of(&self, name: &str) -> String {
        self.shared.config.kerberos.as_ref().and_then(|it| it.rules.user_of(name).ok()).unwrap_or(name.into())
    }

    /// The caller itself, or the user whom it names if it may act for that one.
    pub async fn act_as(&self, caller: Caller, named: Option<&str>, peer: SocketAddr) -> Result<Caller, RemoteError> {
        let is_own = |name: &&str| **name == *caller.user || caller.proof.principal.as_deref() == Some(name);
        let Some(named) = named.filter(|name| !is_own(name) && caller.proof.scope() != Scope::Block) else {
            return Ok(caller);
        };
        let config = &self.shared.config;
        let user = self.user_of(named);
        // A delegation token is its owner's alone, and whoever is acted for cannot act for another.
        let may_act =
            caller.proof.scope() == Scope::Everything && caller.proof.real_user.is_none() && is_user_name(&user);
        if !may_act || !config.proxies.allow(&caller.user, peer.ip(), &user, &self.groups_of(&user).await) {
            let cause = format!("User: {} is not allowed to impersonate {user:.MAX_USER_BYTES$}", caller.user);
            audit::refusal(&caller.context(peer), "impersonate", &cause);
            return Err(RemoteError::new(UNAUTHORIZED, cause));
        }
        let proof =
            Proof { real_user: Some(caller.user.to_string()), is_datanode: false, ..Proof::clone(&caller.proof) };
        let Caller { user, proof, .. } = self.caller(&user, proof).await;
        Ok(Caller { user, proof, ..caller })
    }

    pub(super) async fn standing(&self, id: u32) -> Result<Option<Standing>, RemoteError> {
        match id {
            0 => Ok(None),
            // Whoever has cancelled a token at a NameNode expects that one to refuse it at once.
            _ => self.shared.standings.hold(id, self.service == Service::NameNode).await.map(Some),
        }
    }

    async fn caller(&self, user: &str, proof: Proof) -> Caller {
        let groups = if proof.scope() == Scope::Server { Groups::default() } else { self.groups_of(user).await };
        let is_superuser = proof.scope() == Scope::Server || self.is_superuser(user, &groups);
        Caller {
            user: user.into(),
            proof: Proof { groups: groups.to_vec(), is_superuser, ..proof }.into(),
            ..Caller::nobody()
        }
    }

    /// Users, and `@groups`.
    pub fn superusers(&self) -> impl Iterator<Item = &String> {
        let Config { superusers, table_superusers, .. } = &self.shared.config;
        superusers.iter().chain(table_superusers.iter().filter(|_| self.service.has_tables()))
    }

    pub fn is_superuser(&self, user: &str, groups: &[String]) -> bool {
        self.superusers()
            .any(|name| name == user || name.strip_prefix('@').is_some_and(|it| groups.iter().any(|own| own == it)))
    }

    pub fn forget_groups(&self) {
        self.shared.groups.lock().forget();
    }

    pub async fn groups_of(&self, user: &str) -> Groups {
        let Shared { env, groups: cache, .. } = &*self.shared;
        if let Some(groups) = cache.lock().get(user, env.now()) {
            return groups;
        }
        let groups = Groups::from(env.groups_of(user).await.unwrap_or_default());
        cache.lock().insert(user.into(), groups.clone(), env.now());
        groups
    }

    /// Waits until the caller's connection has to end, since it would no longer be let in as it was.
    pub async fn lapse_of(&self, caller: &Caller) -> std::io::Error {
        let (env, proof) = (&self.shared.env, &caller.proof);
        let revoked = async {
            match &caller.standing {
                Some(standing) => standing.wait_for(|is_void| is_void.then_some(())).await,
                None => std::future::pending().await,
            }
        };
        let outdated = async {
            match proof.scope() {
                Scope::Nothing => env.sleep(HANDSHAKE_TIMEOUT).await,
                Scope::Server | Scope::Block => std::future::pending().await,
                _ => loop {
                    let left = Duration::from_millis(caller.until.saturating_sub(env.wall_millis()));
                    env.sleep(left.min(GroupCache::LIFETIME)).await;
                    if caller.until <= env.wall_millis() || *self.groups_of(&caller.user).await != proof.groups {
                        break;
                    }
                },
            }
        };
        tokio::select! {
            biased;
            () = revoked => Denied::from(VOID).into(),
            () = outdated => Denied::from("the caller's time is over, or its groups have changed").into(),
        }
    }

    /// Runs a connection until that ends, or its caller lapses.
    pub fn serve<F: Future<Output = std::io::Result<()>>>(
        &self,
        caller: &Caller,
        work: F,
    ) -> impl Future<Output = F::Output> {
        // Boxed, since a connection of an open cluster would otherwise have room for it too.
        let work = Box::pin(work);
        async move {
            tokio::select! {
                biased;
                lapse = self.lapse_of(caller) => Err(lapse),
                outcome = work => outcome,
            }
        }
    }

    /// Whether a call's rule lets its caller through. A refusal has HDFS's class.
    pub fn check_rule(rule: Rule, method: &str, context: &CallContext) -> Result<(), RemoteError> {
        let Some(proof) = context.proof.as_ref().filter(|proof| !rule.admits(proof)) else { return Ok(()) };
        let cause = match proof.scope() {
            Scope::Nothing => format!("{method} is only for {rule}, and the caller has shown none: {HOW_TO_GET_IN}"),
            _ => format!("Access denied for user {}: {method} is only for {rule}", context.user),
        };
        audit::refusal(context, method, &cause);
        Err(RemoteError::new(ACCESS_CONTROL, cause))
    }
}
