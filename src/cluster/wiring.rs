//! Each role's configuration. This is where roles are told of each other, and of their directories.

use std::path::{Path, PathBuf};

use howdah_gateway::zookeeper;
use howdah_namenode::secondary;
use howdah_runtime::{SettingError, Settings, process_user};

use super::Role;
use super::ports::{NAMENODE_ADDRESS, NAMENODE_PORT, Ports};

const TABLE_ROOT: &str = "/hbase";

#[derive(Clone)]
pub enum RoleConfig {
    NameNode(Box<howdah_namenode::Config>),
    Secondary(secondary::Config),
    DataNode(howdah_datanode::Config),
    Master(howdah_master::Config),
    RegionServer(howdah_regionserver::Config),
    Gateway(zookeeper::Config),
}

pub struct Wiring<'a> {
    pub data: &'a Path,
    /// A lone role takes its directories as they are; others make their own inside.
    pub is_alone: bool,
    pub settings: &'a Settings,
    pub ports: &'a Ports,
    /// At least one.
    pub namenodes: &'a [String],
    pub regionservers: usize,
}

impl Wiring<'_> {
    pub fn configure(&self, role: Role) -> Result<RoleConfig, SettingError> {
        let (settings, name, namenode) = (self.settings, role.to_string(), &self.namenodes[0]);
        let regionservers = (0..self.regionservers).map(Role::RegionServer);
        Ok(match role {
            Role::NameNode => {
                let (first, mirrors) = self.directories(role, "dfs.namenode.name.dir")?;
                let config = howdah_namenode::Config::from_settings(settings, first, &process_user())?;
                RoleConfig::NameNode(Box::new(config.mirrored_to(mirrors)))
            }
            Role::Secondary => {
                const KEY: &str = "dfs.namenode.checkpoint.dir";
                let (directory, more) = self.directories(role, KEY)?;
                settings.require(KEY, more.is_empty(), "one directory")?;
                RoleConfig::Secondary(secondary::Config::from_settings(settings, directory, namenode, &process_user())?)
            }
            Role::DataNode(_) => {
                let (first, more) = self.directories(role, "dfs.datanode.data.dir")?;
                let directories = [first].into_iter().chain(more).collect();
                let namenodes = self.namenodes.to_vec();
                RoleConfig::DataNode(howdah_datanode::Config::from_settings(settings, directories, namenodes)?)
            }
            Role::Master => {
                let mut config = howdah_master::Config::from_settings(settings, &name, namenode, TABLE_ROOT)?;
                config.local_servers = regionservers.map(|server| server.to_string()).collect();
                RoleConfig::Master(config)
            }
            Role::RegionServer(_) => {
                let master = self.address(Role::Master);
                RoleConfig::RegionServer(howdah_regionserver::Config::from_settings(
                    settings, &name, namenode, TABLE_ROOT, &master,
                )?)
            }
            Role::Gateway => {
                let registries = [Role::Master].into_iter().chain(regionservers).map(|role| self.address(role));
                RoleConfig::Gateway(zookeeper::Config::from_settings(settings, registries.collect())?)
            }
        })
    }

    /// The first and the others of those that `key` lists, or else the data directory.
    fn directories(&self, role: Role, key: &str) -> Result<(PathBuf, Vec<PathBuf>), SettingError> {
        let own = |parent: PathBuf| if self.is_alone { parent } else { parent.join(role.to_string()) };
        let mut directories = Vec::new();
        for entry in self.settings.list(key) {
            let path = entry.strip_prefix("[DISK]").unwrap_or(entry).trim_start();
            let path = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path);
            let is_plain = !path.starts_with('[') && !path.contains("://");
            self.settings.require(key, is_plain, "local directories, with no storage type but [DISK]")?;
            let directory = own(self.data.join(path));
            self.settings.require(key, !directories.contains(&directory), "directories that differ")?;
            directories.push(directory);
        }
        let mut directories = directories.into_iter();
        Ok((directories.next().unwrap_or_else(|| own(self.data.into())), directories.collect()))
    }

    fn address(&self, role: Role) -> String {
        self.ports.address(role).map(|address| address.to_string()).unwrap_or_default()
    }
}

/// Where Hadoop's own settings say that the NameNode is, as `host:port`.
pub fn configured_namenode(settings: &Settings) -> String {
    let default_fs = || settings.text("fs.defaultFS")?.strip_prefix("hdfs://")?.split('/').next();
    let address = settings.text(NAMENODE_ADDRESS).or_else(default_fs).unwrap_or("127.0.0.1");
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if has_port { address.into() } else { format!("{address}:{NAMENODE_PORT}") }
}
