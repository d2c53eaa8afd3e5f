//! Turns a builder's wishes into each role's configuration. This is where roles are told of each other.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use howdah_gateway::zookeeper;
use howdah_runtime::{DirLock, Env, SettingError, Settings, process_user};
use parking_lot::Mutex;

use super::ports::Ports;
use super::{ClusterBuilder, ClusterError, Role};

const TABLE_ROOT: &str = "/hbase";
/// Of each kind. A cluster in one process is for a laptop; this stops a slip of the finger from filling its disk.
const MAX_SERVERS: usize = 64;

#[derive(Clone)]
pub enum RoleConfig {
    NameNode(howdah_namenode::Config),
    DataNode(howdah_datanode::Config),
    Master(howdah_master::Config),
    RegionServer(howdah_regionserver::Config),
    Gateway(zookeeper::Config),
}

pub struct Plan {
    pub data: PathBuf,
    pub ports: Ports,
    pub roles: BTreeMap<Role, RoleConfig>,
    pub client: howdah_dfs_client::Config,
    /// While it is held, the former selves of the Master and the RegionServers are known to be gone.
    pub lock: Mutex<Option<DirLock>>,
}

impl Plan {
    pub async fn make(env: &Env, wishes: ClusterBuilder) -> Result<Self, ClusterError> {
        let ClusterBuilder { data, datanodes, regionservers, listen, free_ports, mut settings } = wishes;
        let data = data.ok_or_else(|| ClusterError::new("a simulated cluster needs a data directory"))?;
        let (lock, stored) = claim(env, &data).await.map_err(ClusterError::new)?;
        let datanodes = datanodes.unwrap_or(stored.max(1));
        if datanodes < stored {
            let cause = format!(
                "{} holds the blocks of {stored} DataNodes, so it cannot start with {datanodes}",
                data.display()
            );
            return Err(ClusterError::new(cause));
        }
        if datanodes.max(regionservers) > MAX_SERVERS {
            return Err(ClusterError::new(format_args!(
                "one process runs at most {MAX_SERVERS} DataNodes and as many RegionServers"
            )));
        }
        if datanodes == 0 && regionservers > 0 {
            return Err(ClusterError::new("tables need a DataNode: ask for one, or for no RegionServer"));
        }
        let mut roles: Vec<_> = [Role::NameNode].into_iter().chain((0..datanodes).map(Role::DataNode)).collect();
        if regionservers > 0 {
            roles.extend([Role::Master, Role::Gateway].into_iter().chain((0..regionservers).map(Role::RegionServer)));
        }
        settings.set_default("dfs.replication", datanodes.clamp(1, 3));

        let ports = Ports::bind(env, &roles, listen, free_ports, &settings)?;
        let wiring = Wiring { data: &data, settings: &settings, ports: &ports, regionservers };
        let roles =
            roles.into_iter().map(|role| Ok((role, wiring.configure(role)?))).collect::<Result<_, SettingError>>();
        let roles = roles.map_err(ClusterError::new)?;
        let client = howdah_dfs_client::Config::from_settings(&settings, process_user()).map_err(ClusterError::new)?;
        if let ignored @ [_, ..] = &settings.ignored()[..] {
            log::warn!("these settings have no effect here: {ignored:?}");
        }
        if !listen.is_loopback() {
            log::warn!(
                "listening on {listen}: anyone who can reach it can act as any user, so keep to a trusted network"
            );
        }
        Ok(Self { data, ports, roles, client, lock: Mutex::new(Some(lock)) })
    }
}

/// Locks the data directory, and counts the DataNodes that it has had.
async fn claim(env: &Env, data: &Path) -> io::Result<(DirLock, usize)> {
    let (disk, data) = (env.disk(), data.to_owned());
    env.blocking(move || {
        disk.create_dir_all(&data)?;
        let (lock, entries) = (disk.lock(&data)?, disk.list(&data)?);
        let is_stored = |number: &usize| entries.iter().any(|entry| entry.name == Role::DataNode(*number).to_string());
        Ok((lock, (0..MAX_SERVERS).rfind(is_stored).map_or(0, |last| last + 1)))
    })
    .await
}

struct Wiring<'a> {
    data: &'a Path,
    settings: &'a Settings,
    ports: &'a Ports,
    regionservers: usize,
}

impl Wiring<'_> {
    fn configure(&self, role: Role) -> Result<RoleConfig, SettingError> {
        let (settings, name, namenode) = (self.settings, role.to_string(), self.address(Role::NameNode));
        let regionservers = (0..self.regionservers).map(Role::RegionServer);
        Ok(match role {
            Role::NameNode => RoleConfig::NameNode(howdah_namenode::Config::from_settings(
                settings,
                self.data.join(name),
                &process_user(),
            )?),
            Role::DataNode(_) => {
                let disks = settings
                    .list("dfs.datanode.data.dir")
                    .into_iter()
                    .map(|disk| disk.strip_prefix("file://").unwrap_or(disk));
                let mut directories: Vec<_> = disks.map(|disk| self.data.join(disk).join(&name)).collect();
                if directories.is_empty() {
                    directories.push(self.data.join(name));
                }
                RoleConfig::DataNode(howdah_datanode::Config::from_settings(settings, directories, vec![namenode])?)
            }
            Role::Master => {
                let mut config = howdah_master::Config::from_settings(settings, &name, &namenode, TABLE_ROOT)?;
                config.local_servers = regionservers.map(|server| server.to_string()).collect();
                RoleConfig::Master(config)
            }
            Role::RegionServer(_) => {
                let master = self.address(Role::Master);
                RoleConfig::RegionServer(howdah_regionserver::Config::from_settings(
                    settings, &name, &namenode, TABLE_ROOT, &master,
                )?)
            }
            Role::Gateway => {
                let registries = [Role::Master].into_iter().chain(regionservers).map(|role| self.address(role));
                RoleConfig::Gateway(zookeeper::Config::from_settings(settings, registries.collect())?)
            }
        })
    }

    fn address(&self, role: Role) -> String {
        self.ports.address(role).map(|address| address.to_string()).unwrap_or_default()
    }
}
