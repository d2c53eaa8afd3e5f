//! Where the roles of one process find the NameNode, the Master and the tables' files.

use std::net::{IpAddr, SocketAddr};

use howdah_dfs_client::addresses;
use howdah_runtime::Settings;

use super::Role;
use super::machines::{Machines, own_first};
use super::ports::{MASTER_PORT, NAMENODE_PORT, Port, Ports};

const ROOT_SETTING: &str = "hbase.rootdir";
const ROOT_FORM: &str = "hdfs://HOST:PORT/PATH";
const USUAL_ROOT: &str = "/hbase";

/// For Howdah's own command line, and no part of the stable API: what the flags say.
///
/// An address is `host:port`. Those of one file system's NameNodes, or of Masters, have commas between them.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Peers {
    pub namenodes: Vec<String>,
    pub master: Option<String>,
    pub root: Option<Root>,
    /// Of `--peers`: hosts, which for a role that runs alone may have ports.
    pub group: Vec<String>,
    /// The host of `--join`.
    pub join: Option<String>,
}

/// The directory of the tables.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root {
    pub(super) namenode: String,
    pub(super) path: String,
}

impl std::str::FromStr for Root {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let parts = url.strip_prefix("hdfs://").and_then(|rest| rest.trim_end_matches('/').split_once('/'));
        let (host, path) = parts.filter(|(host, _)| !host.is_empty()).ok_or(format!("expected {ROOT_FORM}"))?;
        Ok(Self { namenode: with_ports(host.split(','), NAMENODE_PORT), path: format!("/{path}") })
    }
}

impl std::fmt::Display for Root {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "hdfs://{}{}", self.namenode, self.path)
    }
}

pub struct Located {
    /// One for each file system, and at least one.
    pub namenodes: Vec<String>,
    pub master: String,
    pub root: Root,
    pub machines: Machines,
}

impl Peers {
    /// A role of this process comes first, then a flag, then Apache's settings, then Apache's port on this machine.
    pub(super) fn locate(
        self,
        ports: &Ports,
        alone: Option<Role>,
        machines: Machines,
        settings: &Settings,
    ) -> Result<Located, String> {
        let Self { mut namenodes, mut master, mut root, .. } = self;
        let own = |port| ports.address(port).map(|_| ports.advertised(port));
        for (port, all) in [(Port::NameNode(0), &machines.namenodes), (Port::Master(0), &machines.masters)] {
            if let Some(own) = own(port).filter(|own| !all.is_empty() && !all.contains(own)) {
                return Err(format!("--peers does not list {own}: set {} to this one's port", port.setting()));
            }
        }
        let keeps_tables = matches!(alone, Some(Role::Master | Role::RegionServer(_)));
        let settings = &if keeps_tables { settings.for_tables() } else { settings.clone() };
        // `up` leaves the setting alone: a copy of a real cluster's site files must not lead it to that cluster's tables.
        if root.is_none() && namenodes.is_empty() && keeps_tables {
            root = configured_root(settings)?;
        }
        let reach = |port, all: &[String]| match all {
            [] => ports.address(port).map(|address| address.to_string()),
            all => Some(own_first(all, own(port).as_deref())),
        };
        namenodes.extend(reach(Port::NameNode(0), &machines.namenodes));
        master = reach(Port::Master(0), &machines.masters).or(master);
        if namenodes.is_empty() {
            namenodes
                .push(root.as_ref().map_or_else(|| configured_namenode(settings), |root| Ok(root.namenode.clone()))?);
        }
        let master = match master {
            Some(master) => master,
            None if matches!(alone, Some(Role::RegionServer(_) | Role::Gateway)) => configured_master(settings)?,
            None => String::new(),
        };
        let root = root.unwrap_or_else(|| Root { namenode: namenodes[0].clone(), path: USUAL_ROOT.into() });
        Ok(Located { namenodes, master, root, machines })
    }
}

fn configured_namenode(settings: &Settings) -> Result<String, String> {
    match (addresses::of_servers(settings)?, addresses::default_fs(settings)) {
        (Some(address), _) => Ok(address),
        (None, Some(url)) if !url.starts_with("file:") => {
            Err(format!("the setting fs.defaultFS is {url:?}, which names no NameNode: give --namenode"))
        }
        (None, _) => Ok(format!("127.0.0.1:{NAMENODE_PORT}")),
    }
}

fn configured_root(settings: &Settings) -> Result<Option<Root>, String> {
    // Apache's default is a scratch directory, and the tables must not move there because its file was copied.
    let apaches = settings.text("hbase.tmp.dir").map(|scratch| format!("{scratch}/hbase"));
    let Some(text) = settings.text(ROOT_SETTING).filter(|text| Some(*text) != apaches.as_deref()) else {
        return Ok(None);
    };
    let refusal = |cause: &str| format!("the setting {ROOT_SETTING} is {text:?}: {cause}");
    let rest = text.strip_prefix("hdfs://").or(text.starts_with('/').then_some(text)).unwrap_or_default();
    let (url, path) = match (rest.trim_end_matches('/').split_once('/'), addresses::default_fs(settings)) {
        (Some(("", path)), Some(url)) => (url, path),
        (Some((authority, path)), _) if !authority.is_empty() => (format!("hdfs://{authority}"), path),
        _ => return Err(refusal(&format!("expected {ROOT_FORM}, or a path on fs.defaultFS"))),
    };
    let namenode = addresses::resolve(&url, settings).map_err(|cause| refusal(&cause))?;
    Ok(Some(Root { namenode, path: format!("/{}", path.trim_start_matches('/')) }))
}

fn configured_master(settings: &Settings) -> Result<String, String> {
    let mut hosts = settings.list("hbase.masters");
    if hosts.is_empty() {
        hosts.push(settings.text("hbase.master.hostname").unwrap_or("127.0.0.1"));
    }
    let port = settings.number(MASTER_PORT.0, MASTER_PORT.1).map_err(|error| error.to_string())?;
    Ok(with_ports(hosts.into_iter(), port))
}

fn with_ports<'a>(addresses: impl Iterator<Item = &'a str>, usual: u16) -> String {
    Vec::from_iter(addresses.map(|address| with_port(address, usual))).join(",")
}

/// Without the brackets of an IPv6 address.
pub fn host_of(address: &str) -> &str {
    let is_bare = address.parse::<IpAddr>().is_ok() || address.ends_with(']');
    let host = if is_bare { address } else { address.rsplit_once(':').map_or(address, |(host, _)| host) };
    host.trim_matches(['[', ']'])
}

pub fn with_port(address: &str, usual: u16) -> String {
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match address.parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, usual).to_string(),
        Err(_) if has_port => address.into(),
        Err(_) => format!("{address}:{usual}"),
    }
}
