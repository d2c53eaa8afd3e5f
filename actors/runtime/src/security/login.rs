//! What a client shows: tokens from a file, Kerberos tickets, or on a server tokens that it makes as it needs them.

use std::net::SocketAddr;

use howdah_protocol::hdfs::{Claims, Token};
use howdah_protocol::{Proof, Scope};
use howdah_security::token::{self, HBASE_KIND, HDFS_KIND};
use howdah_security::{Denied, Protection, Secret, gssapi};

use super::config::{Keytab, asks_for_kerberos, protections};
use super::{Config, Service};
use crate::{SettingError, Settings};

const TABLES_AUTHENTICATION: &str = "hbase.security.authentication";
const TOKEN_FILE_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";
/// For a client that is given no site files.
const AUTH_VARIABLE: &str = "HOWDAH_AUTH";
const SERVICES: [Service; 4] = [Service::NameNode, Service::DataNode, Service::Master, Service::RegionServer];

/// The default shows nothing, and so gets in only where nobody is asked.
#[derive(Clone, Debug, Default)]
pub struct Login {
    /// Whom it proves.
    user: Option<String>,
    tokens: Vec<Token>,
    /// With all that its tokens claim but the user and the dates.
    secret: Option<(Secret, Claims)>,
    has_tickets: bool,
    /// Without one, the tickets are those of `kinit`.
    keytab: Option<Keytab>,
    /// Of [`SERVICES`]: the principal that each is to have, and the protections that will do.
    expected: [(Option<String>, Vec<Protection>); 4],
    /// If blocks need SASL where they need no encryption key.
    pub(super) transfer_protections: Vec<Protection>,
    /// Whether it goes on with a NameNode that asks for nothing, and so proves nothing.
    pub(crate) may_fall_back: bool,
}

impl Login {
    pub const FALLBACK: &str = "ipc.client.fallback-to-simple-auth-allowed";
    pub const TOKEN_FILES: &str = "hadoop.token.files";

    /// Of a client of the files, or of the tables. Tokens come before tickets, as in Hadoop.
    #[expect(clippy::disallowed_methods, reason = "a client that is no role reads them")]
    pub fn of_client(settings: &Settings, service: Service) -> Result<Self, String> {
        let (mut login, variable) =
            (Self::expecting(settings).map_err(|it| it.to_string())?, std::env::var(TOKEN_FILE_VARIABLE));
        let named = settings.list(Self::TOKEN_FILES);
        for path in
            named.iter().copied().chain(variable.as_deref().ok().filter(|it| named.is_empty() && !it.is_empty()))
        {
            let file = std::fs::read(path).map_err(|error| format!("cannot read the token file {path}: {error}"))?;
            login.tokens.extend(token::from_file(&file).ok_or(format!("{path} is not a token file of Hadoop's"))?);
        }
        login.keep_tokens_for(service);
        let key = if service.has_tables() { TABLES_AUTHENTICATION } else { Config::AUTHENTICATION };
        let asks = asks_for_kerberos(settings, key).map_err(|error| error.to_string())?;
        if login.tokens.is_empty() && (asks || std::env::var(AUTH_VARIABLE).is_ok_and(|it| it == "kerberos")) {
            let lack = |cause| format!("there is neither a token nor a ticket: run `kinit`, or `. DIR/env` ({cause})");
            (login.user, login.has_tickets) = (Some(gssapi::default_principal().map_err(lack)?), true);
        }
        Ok(login.with_short_name())
    }

    /// What a server shows another cluster's tables: the tokens of a file, or else its own tickets if it has any and
    /// the peer's settings do not rule them out.
    pub fn for_peer(&self, settings: &Settings, token_file: Option<&[u8]>) -> Result<Self, String> {
        let mut login = Self::expecting(settings).map_err(|error| error.to_string())?;
        let asks = asks_for_kerberos(settings, TABLES_AUTHENTICATION).map_err(|error| error.to_string())?;
        if let Some(file) = token_file {
            login.tokens = token::from_file(file).unwrap_or_default();
            login.keep_tokens_for(Service::RegionServer);
            login.tokens.first().ok_or(format!("the file of its {} has no token for tables", Self::TOKEN_FILES))?;
        } else if asks || (self.has_tickets && settings.text(TABLES_AUTHENTICATION).is_none()) {
            let keytab = self.keytab.clone().ok_or("it needs Kerberos, and this server has no keytab")?;
            login = Self { user: self.user.clone(), ..login.with_keytab(Some(keytab)) };
            for ((principal, _), (own, _)) in login.expected.iter_mut().zip(&self.expected) {
                *principal = principal.take().or(own.clone());
            }
        }
        Ok(login.with_short_name())
    }

    fn keep_tokens_for(&mut self, service: Service) {
        self.tokens.retain(|token| match service.has_tables() {
            true => token.kind == HBASE_KIND || scope_of(token) == Some(Scope::Everything),
            false => token.kind == HDFS_KIND,
        });
        self.user = self.tokens.first().and_then(|token| Some(token::parse_identifier(&token.identifier)?.user));
    }

    /// Tickets name a principal, and so do Apache's tokens.
    fn with_short_name(self) -> Self {
        Self { user: self.user.and_then(|name| name.split(['/', '@']).next().map(String::from)), ..self }
    }

    pub(super) fn of_server(settings: &Settings, user: String) -> Result<Self, SettingError> {
        Ok(Self { user: Some(user), ..Self::expecting(settings)? })
    }

    fn expecting(settings: &Settings) -> Result<Self, SettingError> {
        let mut login = Self { may_fall_back: settings.flag(Self::FALLBACK, false)?, ..Self::default() };
        login.transfer_protections = protections(settings, "dfs.data.transfer.protection", &[])?;
        for (expected, service) in login.expected.iter_mut().zip(SERVICES) {
            let principal = settings.text(&service.keytab_settings()[0][1]).map(String::from);
            *expected = (principal, protections(settings, service.protection_setting(), &Protection::ALL)?);
        }
        Ok(login)
    }

    /// As one of the cluster's servers.
    pub fn minting(self, secret: Secret) -> Self {
        Self { secret: Some((secret, Claims { scope: Scope::Server.into(), ..Claims::default() })), ..self }
    }

    pub(super) fn with_keytab(self, keytab: Option<Keytab>) -> Self {
        Self { has_tickets: keytab.is_some(), keytab, ..self }
    }

    /// For a server that passes a caller's requests on, with no more rights than the caller has.
    pub fn acting_for(&self, proof: &Proof) -> Self {
        let real_user = proof.real_user().into();
        let claims = Claims { id: proof.token_id, scope: proof.scope, real_user, ..Claims::default() };
        Self { secret: self.secret.clone().map(|(secret, _)| (secret, claims)), ..self.clone() }
    }

    /// With this token alone, such as a block's.
    pub fn showing(&self, token: Token) -> Self {
        Self { tokens: vec![token], expected: self.expected.clone(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty() && self.secret.is_none() && !self.has_tickets
    }

    /// Whether blocks need SASL where they need no encryption key. Without site files, Howdah's DataNodes are assumed.
    pub fn protects_transfers(&self) -> bool {
        !self.transfer_protections.is_empty() || (!self.is_empty() && self.expected[0].0.is_none())
    }

    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// `user`, if a server has to be told that the client acts for that one.
    pub(crate) fn proxied<'a>(&self, user: &'a str) -> Option<&'a str> {
        self.user.as_ref().is_some_and(|own| own != user).then_some(user)
    }

    pub(crate) fn has_tickets(&self) -> bool {
        self.has_tickets
    }

    pub(crate) fn is_server(&self) -> bool {
        self.secret.is_some()
    }

    /// That of this server if there is one, or else the first. A job may have those of several clusters.
    pub(crate) fn token(&self, user: &str, (address, peer): (&str, SocketAddr), now: u64) -> Option<Token> {
        if let Some((secret, claims)) = &self.secret {
            // It stays in this process, and a caller's own token ends the connections that are made for that caller.
            return Some(secret.token(&Claims {
                user: user.into(),
                issued: now,
                max_date: i64::MAX as u64,
                ..claims.clone()
            }));
        }
        let is_for_it = |token: &&Token| token.service == address || token.service == peer.to_string();
        self.tokens.iter().find(is_for_it).or(self.tokens.first()).cloned()
    }

    /// A false server could pass a challenge on from a true one, and keep a connection that is not protected. So what
    /// only Howdah's servers take is shown under privacy alone, which they all grant.
    pub(crate) fn protections(&self, service: Service, token: Option<&Token>) -> &[Protection] {
        let is_howdahs = self.secret.is_some() || token.and_then(scope_of) == Some(Scope::Everything);
        match &self.expected[service as usize].1[..] {
            _ if token.is_some() && is_howdahs => &[Protection::Privacy],
            [] => &Protection::ALL,
            named => named,
        }
    }

    /// As the settings name it. `address` is `host:port`.
    pub(crate) fn principal_of(&self, service: Service, address: &str) -> Option<String> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        // For an IP address, only the server itself knows its host's name.
        let is_named = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_err();
        let principal = self.expected[service as usize].0.as_ref().filter(|it| is_named || !it.contains("_HOST"))?;
        Some(principal.replace("_HOST", &host.to_lowercase()))
    }

    /// Any principal of the realm could claim to be the server, so one that it names has to fit the settings.
    pub(crate) fn check_principal(&self, service: Service, claimed: &str) -> Result<(), Denied> {
        let name = |principal: &str| principal.split_once('/').map(|(name, _)| name.to_owned());
        match &self.expected[service as usize].0 {
            Some(named) if name(named) != name(claimed) => {
                Err(Denied(format!("the server is {claimed:?}, and not {named}")))
            }
            _ => Ok(()),
        }
    }

    /// May block.
    pub(super) fn context_for(&self, server: &str) -> Result<gssapi::Context, Denied> {
        gssapi::Context::client(server, self.keytab.as_ref().map(|it| (&*it.principal, &*it.path)))
    }
}

fn scope_of(token: &Token) -> Option<Scope> {
    token::parse_identifier(&token.identifier).map(|claims| claims.scope())
}
