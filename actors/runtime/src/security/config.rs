//! What a process's guards go by. With tokens alone every connection is encrypted. Under Kerberos a cluster's clients
//! have site files already, so Hadoop's and HBase's settings decide.

use std::path::PathBuf;

use howdah_security::{NameRules, Principal, Protection};

use super::GroupCache;
use super::proxies::Proxies;
use crate::{SettingError, Settings, process_user};

const NAMENODE_PRINCIPAL: &str = "dfs.namenode.kerberos.principal";
const RULES: &str = "hadoop.security.auth_to_local";
const SUITES: &str = "dfs.encrypt.data.transfer.cipher.suites";
const CERTIFICATE: &str = "howdah.tls.certificate";
const KEY: &str = "howdah.tls.key";

/// What is behind a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    NameNode,
    DataNode,
    Master,
    RegionServer,
    Http,
    Rest,
    Thrift,
}

impl Service {
    const ALL: [Self; 7] =
        [Self::NameNode, Self::DataNode, Self::Master, Self::RegionServer, Self::Http, Self::Rest, Self::Thrift];

    pub(super) fn has_tables(self) -> bool {
        matches!(self, Self::Master | Self::RegionServer | Self::Rest | Self::Thrift)
    }

    /// Those of its keytab and of its principal. Of several pairs, the first that is set counts.
    pub(super) fn keytab_settings(self) -> Vec<[String; 2]> {
        let own = |role| vec![[format!("{role}.keytab.file"), format!("{role}.kerberos.principal")]];
        let web = |port| ["keytab", "principal"].map(|part| format!("{port}.authentication.kerberos.{part}"));
        match self {
            Self::NameNode => own("dfs.namenode"),
            Self::DataNode => own("dfs.datanode"),
            Self::Master => own("hbase.master"),
            Self::RegionServer => own("hbase.regionserver"),
            Self::Thrift => own("hbase.thrift"),
            Self::Http => ["dfs.web", "hadoop.http"].map(web).into(),
            Self::Rest => ["hbase.rest", "dfs.web", "hadoop.http"].map(web).into(),
        }
    }

    pub(super) fn protection_setting(self) -> &'static str {
        match self {
            Self::Master | Self::RegionServer => "hbase.rpc.protection",
            Self::Thrift => "hbase.thrift.security.qop",
            _ => "hadoop.rpc.protection",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Keytab {
    pub path: PathBuf,
    pub principal: String,
}

/// Of one service.
#[derive(Clone, Debug)]
pub(super) struct Policy {
    /// What SASL offers outside TLS. Without privacy among them, HTTP too may come outside TLS.
    pub protections: Vec<Protection>,
    pub keytab: Option<Keytab>,
}

#[derive(Clone, Debug)]
pub(super) struct Kerberos {
    pub rules: NameRules,
    /// With `_HOST` for any host.
    pub datanode_principal: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Config {
    /// Users, and `@groups`.
    pub(super) superusers: Vec<String>,
    pub(super) table_superusers: Vec<String>,
    pub(super) groups: GroupCache,
    pub(super) proxies: Proxies,
    pub(super) kerberos: Option<Kerberos>,
    /// In the order of [`Service`].
    pub(super) policies: Vec<Policy>,
    /// Empty if blocks go under encryption keys. Otherwise SASL goes by block tokens, at these levels.
    pub(super) transfer_protections: Vec<Protection>,
    /// The operator's certificate and key.
    pub(super) certificate: Option<[PathBuf; 2]>,
    /// For the cluster's own certificates.
    pub(super) hosts: Vec<String>,
    pub(super) login: super::Login,
}

pub(super) fn protections(
    settings: &Settings,
    key: &str,
    default: &[Protection],
) -> Result<Vec<Protection>, SettingError> {
    let named = |name: &str| match name.trim() {
        "authentication" | "auth" => Some(Protection::Authentication),
        "integrity" | "auth-int" => Some(Protection::Integrity),
        "privacy" | "auth-conf" => Some(Protection::Privacy),
        _ => None,
    };
    let expected = "authentication, integrity or privacy, or several of them";
    settings.parse(key, default.into(), expected, |text| text.split(',').map(named).collect())
}

pub(super) fn asks_for_kerberos(settings: &Settings, key: &str) -> Result<bool, SettingError> {
    settings.parse(key, false, "simple or kerberos", |text| {
        ["simple", "kerberos"].iter().position(|it| text.eq_ignore_ascii_case(it)).map(|which| which == 1)
    })
}

/// With the user that they make of the NameNode's principal, whose realm is the cluster's own.
fn name_rules(settings: &Settings, host: &str) -> Result<(NameRules, String), SettingError> {
    let own = settings.text(NAMENODE_PRINCIPAL).unwrap_or_default().replace("_HOST", host);
    let realm = Principal::parse(&own).map(|principal| principal.realm);
    let realm =
        realm.ok_or_else(|| settings.refusal(NAMENODE_PRINCIPAL, "a principal, such as hdfs/_HOST@EXAMPLE.COM"))?;
    let rules = NameRules::parse(settings.text(RULES).unwrap_or("DEFAULT"), realm)
        .map_err(|rest| settings.refusal(RULES, &format!("Hadoop's rules, which it is not from {rest:.40} on")))?;
    let user = rules.user_of(&own).map_err(|_| settings.refusal(RULES, &format!("rules that make a user of {own}")))?;
    Ok((rules, user))
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase()
}

/// The superuser, as whom the servers act: that of the NameNode's principal, and without Kerberos that of the process.
pub fn server_user(settings: &Settings) -> Result<String, SettingError> {
    match asks_for_kerberos(settings, Config::AUTHENTICATION)? {
        true => name_rules(settings, &host_name()).map(|(_, user)| user),
        false => Ok(process_user()),
    }
}

impl Config {
    pub const AUTHENTICATION: &str = "hadoop.security.authentication";

    /// `advertised` is the host that clients are told to use, if there is one.
    pub fn from_settings(settings: &Settings, advertised: Option<&str>) -> Result<Self, SettingError> {
        let (user, host) = (server_user(settings)?, advertised.map_or_else(host_name, str::to_lowercase));
        let supergroup = settings.text("dfs.permissions.superusergroup").unwrap_or("supergroup");
        let mut config = Self {
            superusers: vec![user.clone(), format!("@{supergroup}")],
            table_superusers: settings.list("hbase.superuser").into_iter().map(String::from).collect(),
            groups: GroupCache::from_settings(settings, &user)?,
            proxies: Proxies::from_settings(settings)?,
            kerberos: None,
            policies: vec![Policy { protections: vec![Protection::Privacy], keytab: None }; Service::ALL.len()],
            transfer_protections: Vec::new(),
            certificate: settings
                .text(CERTIFICATE)
                .zip(settings.text(KEY))
                .map(|(one, other)| [one.into(), other.into()]),
            hosts: ["localhost", "127.0.0.1", "::1", &host_name(), &host].map(String::from).into(),
            login: super::Login::of_server(settings, user)?,
        };
        let is_paired = settings.text(CERTIFICATE).is_some() == settings.text(KEY).is_some();
        settings.require(KEY, is_paired, &format!("set if {CERTIFICATE} is, and only then"))?;
        config.hosts.extend(settings.list("howdah.http.hosts").into_iter().map(String::from));
        config.hosts.retain(|host| host.is_ascii());
        if asks_for_kerberos(settings, Self::AUTHENTICATION)? {
            config.add_kerberos(settings, &host)?;
        }
        Ok(config)
    }

    fn add_kerberos(&mut self, settings: &Settings, host: &str) -> Result<(), SettingError> {
        let (rules, _) = name_rules(settings, host)?;
        for service in Service::ALL {
            let keytab = service.keytab_settings().into_iter().find_map(|[path, principal]| {
                let principal = settings.text(&principal).unwrap_or_default().replace("_HOST", host);
                Some(Keytab { path: settings.text(&path)?.into(), principal })
            });
            let needs_tls = match service {
                Service::Http => {
                    settings.text("dfs.http.policy").is_some_and(|it| it.eq_ignore_ascii_case("HTTPS_ONLY"))
                }
                Service::Rest => settings.flag("hbase.rest.ssl.enabled", false)?,
                Service::Thrift => settings.flag("hbase.thrift.ssl.enabled", false)?,
                Service::Master | Service::RegionServer => {
                    !settings.flag("hbase.server.netty.tls.supportplaintext", true)?
                }
                Service::NameNode | Service::DataNode => false,
            };
            let protections = match service {
                _ if needs_tls => vec![Protection::Privacy],
                Service::Http | Service::Rest => Vec::new(),
                _ => protections(settings, service.protection_setting(), &[Protection::Authentication])?,
            };
            if let Some(keytab) = keytab.as_ref().filter(|_| matches!(service, Service::Master | Service::RegionServer))
            {
                self.table_superusers.extend(rules.user_of(&keytab.principal));
            }
            self.policies[service as usize] = Policy { protections, keytab };
        }
        if !settings.flag("dfs.encrypt.data.transfer", false)? {
            self.transfer_protections = protections(settings, "dfs.data.transfer.protection", &[])?;
        }
        settings.require(
            SUITES,
            settings.text(SUITES).is_none_or(|it| it == "AES/CTR/NoPadding"),
            "AES/CTR/NoPadding",
        )?;
        let datanode_principal = settings.text("dfs.datanode.kerberos.principal").map(String::from);
        self.kerberos = Some(Kerberos { rules, datanode_principal });
        Ok(())
    }
}
