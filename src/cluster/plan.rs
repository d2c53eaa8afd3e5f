//! Turns a builder's wishes into the roles to run, with their ports and their configuration.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use howdah_runtime::{DirLock, Env, SettingError, Settings, process_user};
use parking_lot::Mutex;

use super::ports::Ports;
use super::wiring::{RoleConfig, Wiring, configured_namenode};
use super::{ClusterBuilder, ClusterError, Role};

/// Of each kind. A cluster in one process is for a laptop; this stops a slip of the finger from filling its disk.
const MAX_SERVERS: usize = 64;

pub struct Plan {
    pub data: PathBuf,
    pub ports: Arc<Ports>,
    pub roles: BTreeMap<Role, RoleConfig>,
    /// As `host:port`.
    pub namenode: String,
    pub client: howdah_dfs_client::Config,
    /// While it is held, the former selves of the Master and the RegionServers are known to be gone.
    pub lock: Mutex<Option<DirLock>>,
}

impl Plan {
    pub async fn make(env: &Env, wishes: ClusterBuilder) -> Result<Self, ClusterError> {
        let ClusterBuilder { data, datanodes, regionservers, listen, free_ports, mut settings, alone } = wishes;
        let data = data.ok_or_else(|| ClusterError::new("a simulated cluster needs a data directory"))?;
        let is_alone = alone.is_some();
        let (roles, mut namenodes, lock) = match alone {
            Some(alone) => (vec![alone.role], alone.namenodes, None),
            None => {
                let (lock, stored) = claim(env, &data).await.map_err(ClusterError::new)?;
                let datanodes = datanodes.unwrap_or(stored.max(1));
                if datanodes < stored {
                    return Err(ClusterError::new(format_args!(
                        "{} holds the blocks of {stored} DataNodes, so it cannot start with {datanodes}",
                        data.display()
                    )));
                }
                settings.set_default("dfs.replication", datanodes.clamp(1, 3));
                (every_role(datanodes, regionservers)?, Vec::new(), Some(lock))
            }
        };
        let ports = Ports::bind(env, &roles, listen, free_ports, &settings)?;
        namenodes.extend(ports.address(Role::NameNode).map(|address| address.to_string()));
        if namenodes.is_empty() {
            namenodes.push(configured_namenode(&settings));
        }
        let wiring =
            Wiring { data: &data, is_alone, settings: &settings, ports: &ports, namenodes: &namenodes, regionservers };
        let roles =
            roles.into_iter().map(|role| Ok((role, wiring.configure(role)?))).collect::<Result<_, SettingError>>();
        let roles = roles.map_err(ClusterError::new)?;
        let client = howdah_dfs_client::Config::from_settings(&settings, process_user()).map_err(ClusterError::new)?;
        warn_of(&settings, listen);
        let namenode = namenodes.swap_remove(0);
        Ok(Self { data, ports: Arc::new(ports), roles, namenode, client, lock: Mutex::new(lock) })
    }
}

fn every_role(datanodes: usize, regionservers: usize) -> Result<Vec<Role>, ClusterError> {
    if datanodes.max(regionservers) > MAX_SERVERS {
        return Err(ClusterError::new(format_args!(
            "one process runs at most {MAX_SERVERS} DataNodes and as many RegionServers"
        )));
    }
    if datanodes == 0 && regionservers > 0 {
        return Err(ClusterError::new("tables need a DataNode: ask for one, or for no RegionServer"));
    }
    let mut roles = vec![Role::NameNode, Role::Secondary];
    roles.extend((0..datanodes).map(Role::DataNode));
    if regionservers > 0 {
        roles.extend([Role::Master, Role::Gateway].into_iter().chain((0..regionservers).map(Role::RegionServer)));
    }
    Ok(roles)
}

fn warn_of(settings: &Settings, listen: std::net::IpAddr) {
    if let ignored @ [_, ..] = &settings.ignored()[..] {
        log::warn!("these settings have no effect here: {ignored:?}");
    }
    if !listen.is_loopback() {
        log::warn!("listening on {listen}: anyone who can reach it can act as any user, so keep to a trusted network");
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
