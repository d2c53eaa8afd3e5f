//! Each role's configuration. This is where roles are told of each other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use howdah_gateway::{rest, tables, zookeeper};
use howdah_namenode::{Surroundings, secondary};
use howdah_runtime::{SettingError, Settings, http};

use super::Role;
use super::directories::{CHECKPOINT_DIR, DATA_DIR, Directories, NAME_DIR};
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
    pub directories: Directories<'a>,
    /// Where the data directory's markers are, or will be.
    pub noted: Vec<PathBuf>,
    pub settings: &'a Settings,
    pub ports: &'a Ports,
    pub peers: &'a Located,
    /// Of the Master and the RegionServers.
    pub ids: BTreeMap<Role, String>,
    /// The superuser.
    pub user: &'a str,
}

impl Wiring<'_> {
    pub fn configure(&self, role: Role) -> Result<RoleConfig, SettingError> {
        let Located { namenodes, master, root, machines } = self.peers;
        let (settings, advertised_host) = (self.settings, self.ports.advertised_host().map(String::from));
        Ok(match role {
            Role::NameNode | Role::NameNodePeer(_) => {
                let (first, mirrors) = self.directories.of(role, NAME_DIR)?;
                let config = howdah_namenode::Config::from_settings(settings, first, self.user)?;
                let datanodes = self.ports.all().filter(|port| matches!(port, Port::Transfer(_))).count();
                let surroundings = match role {
                    Role::NameNode => self.directories.around_namenode(&self.noted, datanodes)?,
                    _ => Surroundings::default(),
                };
                let config = config.among(machines.namenodes.clone(), self.ports.advertised(Port::all_of(role)[0]));
                RoleConfig::NameNode(Box::new(config.mirrored_to(mirrors).within(surroundings)))
            }
            Role::Secondary => {
                let (directory, more) = self.directories.of(role, CHECKPOINT_DIR)?;
                settings.require(CHECKPOINT_DIR, more.is_empty(), "one directory")?;
                // Each NameNode of a group has its own journal, and a Secondary keeps to one.
                let namenode = namenodes[0].split(',').next().unwrap_or_default();
                RoleConfig::Secondary(secondary::Config::from_settings(settings, directory, namenode, self.user)?)
            }
            Role::DataNode(number) => {
                let (first, more) = self.directories.of(role, DATA_DIR)?;
                let directories = [first].into_iter().chain(more).collect();
                let namenodes = namenodes.iter().flat_map(|group| group.split(',')).map(String::from).collect();
                RoleConfig::DataNode(howdah_datanode::Config {
                    advertised_host,
                    advertised_transfer_port: self.ports.advertised_port(Port::Transfer(number)),
                    advertised_ipc_port: self.ports.advertised_port(Port::DataNodeIpc(number)),
                    ..howdah_datanode::Config::from_settings(settings, directories, namenodes)?
                })
            }
            Role::Master | Role::MasterPeer(_) => {
                let port = Port::all_of(role)[0];
                let own = self.ports.advertised(port);
                let servers = self.ids.iter().filter(|(other, _)| !other.is_master());
                RoleConfig::Master(howdah_master::Config {
                    local_servers: servers.map(|(_, id)| id.clone()).collect(),
                    peers: machines.masters.iter().filter(|other| **other != own).cloned().collect(),
                    rank: machines.masters.iter().position(|it| *it == own).unwrap_or(0),
                    advertised_host,
                    advertised_port: self.ports.advertised_port(port),
                    ..howdah_master::Config::from_settings(settings, &self.ids[&role], &root.namenode, &root.path)?
                })
            }
            Role::RegionServer(number) => RoleConfig::RegionServer(Box::new(howdah_regionserver::Config {
                advertised_host,
                advertised_port: self.ports.advertised_port(Port::RegionServer(number)),
                http_port: self.ports.advertised_http_port(),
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
                let registries: Vec<_> = master.split(',').map(String::from).chain(servers).collect();
                let tables = tables::Config::from_settings(settings, registries.clone())?;
                let http = http::Config::from_settings(settings, advertised_host.as_deref())?;
                RoleConfig::Gateway(
                    zookeeper::Config::from_settings(settings, registries)?,
                    rest::Config { tables, http },
                )
            }
        })
    }
}
