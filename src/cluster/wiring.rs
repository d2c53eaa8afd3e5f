//! Each role's configuration. This is where roles are told of each other, and of their directories.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use howdah_gateway::{rest, tables, zookeeper};
use howdah_namenode::secondary;
use howdah_runtime::{SettingError, Settings, http, process_user};

use super::Role;
use super::peers::Located;
use super::ports::{Port, Ports};

#[derive(Clone)]
pub enum RoleConfig {
    NameNode(Box<howdah_namenode::Config>),
    Secondary(secondary::Config),
    DataNode(howdah_datanode::Config),
    Master(howdah_master::Config),
    RegionServer(Box<howdah_regionserver::Config>),
    Gateway(zookeeper::Config, rest::Config),
}

pub struct Wiring<'a> {
    pub data: &'a Path,
    pub is_alone: bool,
    pub settings: &'a Settings,
    pub ports: &'a Ports,
    pub peers: &'a Located,
    /// Of the Master and the RegionServers.
    pub ids: BTreeMap<Role, String>,
}

impl Wiring<'_> {
    pub fn configure(&self, role: Role) -> Result<RoleConfig, SettingError> {
        let Located { namenodes, master, root } = self.peers;
        let (settings, advertised_host) = (self.settings, self.ports.advertised_host().map(String::from));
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
                RoleConfig::Secondary(secondary::Config::from_settings(
                    settings,
                    directory,
                    &namenodes[0],
                    &process_user(),
                )?)
            }
            Role::DataNode(number) => {
                let (first, more) = self.directories(role, "dfs.datanode.data.dir")?;
                let directories = [first].into_iter().chain(more).collect();
                RoleConfig::DataNode(howdah_datanode::Config {
                    advertised_host,
                    advertised_transfer_port: self.ports.advertised_port(Port::Transfer(number)),
                    advertised_ipc_port: self.ports.advertised_port(Port::DataNodeIpc(number)),
                    ..howdah_datanode::Config::from_settings(settings, directories, namenodes.clone())?
                })
            }
            Role::Master => RoleConfig::Master(howdah_master::Config {
                local_servers: self.ids.iter().filter(|(other, _)| **other != role).map(|(_, id)| id.clone()).collect(),
                advertised_host,
                advertised_port: self.ports.advertised_port(Port::Master),
                ..howdah_master::Config::from_settings(settings, &self.ids[&role], &root.namenode, &root.path)?
            }),
            Role::RegionServer(number) => RoleConfig::RegionServer(Box::new(howdah_regionserver::Config {
                advertised_host,
                advertised_port: self.ports.advertised_port(Port::RegionServer(number)),
                ..howdah_regionserver::Config::from_settings(
                    settings,
                    &self.ids[&role],
                    &root.namenode,
                    &root.path,
                    master,
                )?
            })),
            Role::Gateway => {
                let servers = self.ports.all().filter(|port| matches!(port, Port::RegionServer(_)));
                let servers = servers.filter_map(|port| self.ports.address(port)).map(|address| address.to_string());
                let registries: Vec<_> = [master.clone()].into_iter().chain(servers).collect();
                let tables = tables::Config::from_settings(settings, registries.clone())?;
                let http = http::Config::from_settings(settings, advertised_host.as_deref())?;
                RoleConfig::Gateway(
                    zookeeper::Config::from_settings(settings, registries)?,
                    rest::Config { tables, http },
                )
            }
        })
    }

    /// The first and the others of those that `key` lists, or else the data directory.
    fn directories(&self, role: Role, key: &str) -> Result<(PathBuf, Vec<PathBuf>), SettingError> {
        let own = |parent: &Path| own_directory(parent, role, self.is_alone);
        let mut directories = Vec::new();
        for entry in self.settings.list(key) {
            let path = entry.strip_prefix("[DISK]").unwrap_or(entry).trim_start();
            let path = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path);
            let is_plain = !path.starts_with('[') && !path.contains("://");
            self.settings.require(key, is_plain, "local directories, with no storage type but [DISK]")?;
            let directory = own(&self.data.join(path));
            self.settings.require(key, !directories.contains(&directory), "directories that differ")?;
            directories.push(directory);
        }
        let mut directories = directories.into_iter();
        Ok((directories.next().unwrap_or_else(|| own(self.data)), directories.collect()))
    }
}

/// A lone role takes a directory as it is; one of several makes its own inside.
pub fn own_directory(parent: &Path, role: Role, is_alone: bool) -> PathBuf {
    if is_alone { parent.into() } else { parent.join(role.to_string()) }
}
