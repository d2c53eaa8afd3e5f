//! Where the roles of one process find the NameNode, the Master and the tables' files.

use howdah_runtime::{SettingError, Settings};

use super::Role;
use super::ports::{MASTER_PORT, NAMENODE_ADDRESS, NAMENODE_PORT, Port, Ports};

const ROOT_SETTING: &str = "hbase.rootdir";
const ROOT_FORM: &str = "hdfs://HOST:PORT/PATH";
const USUAL_ROOT: &str = "/hbase";

/// For Howdah's own command line, and no part of the stable API: what the flags say. Addresses are `host:port`.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Peers {
    pub namenodes: Vec<String>,
    pub master: Option<String>,
    pub root: Option<Root>,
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
        Ok(Self { namenode: with_port(host, NAMENODE_PORT), path: format!("/{path}") })
    }
}

impl std::fmt::Display for Root {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "hdfs://{}{}", self.namenode, self.path)
    }
}

pub struct Located {
    /// At least one.
    pub namenodes: Vec<String>,
    pub master: String,
    pub root: Root,
}

impl Peers {
    /// A role of this process comes first, then a flag, then Apache's settings, then Apache's port on this machine.
    pub(super) fn locate(
        self,
        ports: &Ports,
        alone: Option<Role>,
        settings: &Settings,
    ) -> Result<Located, SettingError> {
        let Self { mut namenodes, master, mut root } = self;
        // `up` leaves the setting alone: a copy of a real cluster's site files must not lead it to that cluster's tables.
        if root.is_none() && namenodes.is_empty() && matches!(alone, Some(Role::Master | Role::RegionServer(_))) {
            // The text as it is, since the case of a path matters.
            root = settings
                .parse(ROOT_SETTING, None, ROOT_FORM, |_| settings.text(ROOT_SETTING)?.parse().ok().map(Some))?;
        }
        namenodes.extend(ports.address(Port::NameNode).map(|address| address.to_string()));
        if namenodes.is_empty() {
            namenodes.push(root.as_ref().map_or_else(|| configured_namenode(settings), |root| root.namenode.clone()));
        }
        let master = match ports.address(Port::Master).map(|address| address.to_string()).or(master) {
            Some(master) => master,
            None if matches!(alone, Some(Role::RegionServer(_) | Role::Gateway)) => configured_master(settings)?,
            None => String::new(),
        };
        let root = root.unwrap_or_else(|| Root { namenode: namenodes[0].clone(), path: USUAL_ROOT.into() });
        Ok(Located { namenodes, master, root })
    }
}

fn configured_namenode(settings: &Settings) -> String {
    let default_fs = || settings.text("fs.defaultFS")?.strip_prefix("hdfs://")?.split('/').next();
    with_port(settings.text(NAMENODE_ADDRESS).or_else(default_fs).unwrap_or("127.0.0.1"), NAMENODE_PORT)
}

fn configured_master(settings: &Settings) -> Result<String, SettingError> {
    let host = settings.list("hbase.masters").first().copied().unwrap_or("127.0.0.1");
    Ok(with_port(host, settings.number(MASTER_PORT.0, MASTER_PORT.1)?))
}

fn with_port(address: &str, usual: u16) -> String {
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if has_port { address.into() } else { format!("{address}:{usual}") }
}
