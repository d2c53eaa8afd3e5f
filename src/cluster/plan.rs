//! Turns a builder into the roles to run, with their ports and their configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::try_join_all;
use howdah_runtime::security::{self, Guard, Login, Service, server_user};
use howdah_runtime::{DirLock, Env, SettingError, Settings};
use parking_lot::Mutex;

use super::directories::Directories;
use super::home::{self, Claim, MAX_SERVERS};
use super::machines::Machines;
use super::markers::Markers;
use super::peers::Peers;
use super::ports::{Port, Ports};
use super::wiring::{RoleConfig, Wiring};
use super::{Auth, ClusterBuilder, ClusterError, Role, safeguards, web};

/// A larger group is only slower.
const MAX_PEERS: usize = 7;

pub struct Plan {
    pub data: PathBuf,
    /// A lone role's directory is the data directory itself.
    is_alone: bool,
    pub ports: Arc<Ports>,
    pub roles: BTreeMap<Role, RoleConfig>,
    pub web: web::Config,
    /// As `host:port`, or several with commas between.
    pub namenode: String,
    pub master: String,
    pub machines: Machines,
    pub client: howdah_dfs_client::Config,
    pub auth: Auth,
    /// Absent without authentication.
    pub guard: Option<Guard>,
    /// For the clients' site files.
    pub settings: Settings,
    /// As they were found, and as they are to be once the file system runs.
    markers: [Markers; 2],
    pub locks: Mutex<Vec<DirLock>>,
}

impl Plan {
    pub async fn make(env: &Env, builder: ClusterBuilder) -> Result<Self, ClusterError> {
        let (is_temporary, original) = (builder.is_temporary, builder.original.clone());
        let (namenodes, masters) = (builder.namenodes, builder.masters);
        let ClusterBuilder { data, datanodes, regionservers, addressing, mut settings, alone, peers, security, .. } =
            builder;
        let data = data.ok_or_else(|| ClusterError::new("a simulated cluster needs a data directory"))?;
        let (is_alone, listen, mut locks) = (alone.is_some(), addressing.listen, Vec::new());
        let (mut former, mut markers) = (Markers::default(), Markers::default());
        let auth = security.decide(listen, &mut settings)?;
        safeguards::refuse_unserved(&settings, auth)?;
        let (given, user) = (settings.clone(), server_user(&settings).map_err(ClusterError::new)?);
        let is_whole = !is_alone && peers.group.is_empty() && peers.join.is_none();
        let (mut secret, mut syncing) = (None, None);
        if auth != Auth::None && (!is_whole || security.secret_file.is_some()) {
            secret = Some(security.secret(env, None).await?);
        }
        let asker = env.with_login(secret.iter().cloned().fold(Login::default(), Login::minting));
        let machines =
            Machines::find(&asker, &peers, alone, &addressing, &mut settings).await.map_err(ClusterError::new)?;
        let roles = match alone {
            // Told of a file system and of no Master, a gateway is WebHDFS alone.
            Some(Role::Gateway) if peers.master.is_none() && !peers.namenodes.is_empty() => Vec::new(),
            Some(role) => vec![role],
            None => {
                let Claim { lock, is_unsynced, namenodes: members, datanodes: stored, markers: noted } =
                    home::claim(env, &data).await.map_err(ClusterError::new)?;
                locks.push(lock);
                // It runs beside the rest of the plan, which stores nothing that a client was promised.
                let (disk, path) = (env.disk(), data.clone());
                syncing = is_unsynced.then(|| env.blocking(move || disk.sync_parent(&path)));
                let datanodes = datanodes.unwrap_or(stored.max(noted.datanodes.unwrap_or(0)).max(1));
                if let Some(original) = original.filter(|_| datanodes > 0 && stored == 0 && noted.datanodes.is_none()) {
                    return Err(ClusterError::new(format_args!(
                        "cannot start from {}: it has no DataNode's directory, so a copy would lack the blocks",
                        original.display()
                    )));
                }
                let regionservers = regionservers.or(noted.regionservers).unwrap_or(1);
                markers.regionservers = Some(regionservers).filter(|count| *count > 0).or(noted.regionservers);
                (former, markers.datanodes) = (noted, Some(datanodes));
                markers.elsewhere.extend(peers.root.as_ref().map(|_| "--root".into()));
                if datanodes < stored {
                    return Err(ClusterError::new(format_args!(
                        "{} holds the blocks of {stored} DataNodes, so it cannot start with {datanodes}",
                        data.display()
                    )));
                }
                if peers.root.is_none() {
                    settings.set_default(
                        "dfs.replication",
                        (datanodes * machines.namenodes.len().max(1) + usize::from(peers.join.is_some())).clamp(1, 3),
                    );
                }
                let namenodes = namenodes.unwrap_or(members.max(1));
                if (1..members).contains(&namenodes) {
                    return Err(ClusterError::new(format_args!(
                        "{} holds a group of {members} NameNodes, so it cannot start with {namenodes}",
                        data.display()
                    )));
                }
                every_role([namenodes, datanodes, masters, regionservers], &peers)?
            }
        };
        let regionservers = roles.iter().filter(|role| matches!(role, Role::RegionServer(_))).count();
        // Tests run many clusters side by side.
        if !is_temporary {
            howdah_regionserver::size_caches(&mut settings, env, regionservers);
        }
        // Only now is the data directory locked.
        if auth != Auth::None && secret.is_none() {
            secret = Some(security.secret(env, Some(&data)).await?);
        }
        let http = Port::Http(alone.unwrap_or(Role::NameNode));
        let ports: Vec<_> = roles.iter().copied().flat_map(Port::all_of).chain([http]).collect();
        // A copy must not take the ports of its original.
        markers.ports.extend(former.ports.clone().into_iter().filter(|_| !is_temporary));
        let ports = Ports::bind(env, &ports, addressing, &settings, &mut markers.ports)?;

        let machines = if peers.group.is_empty() && peers.join.is_none() { Machines::within(&ports) } else { machines };

        let named = roles.iter().copied().filter(|role| role.has_id());
        let identities = named.clone().map(|role| home::identity(env, role, &data, is_alone));
        let (own_locks, ids): (Vec<_>, Vec<_>) =
            try_join_all(identities).await.map_err(ClusterError::new)?.into_iter().unzip();
        locks.extend(own_locks);

        let peers = peers.locate(&ports, alone, machines, &settings).map_err(ClusterError::new)?;
        let has_datanode = roles.iter().any(|role| matches!(role, Role::DataNode(_)));
        if auth != Auth::None && has_datanode && peers.namenodes.len() > 1 {
            return Err(ClusterError::new(
                "with authentication a DataNode serves one file system, which knows its tokens",
            ));
        }
        let namenode = peers.namenodes[0].clone();
        let guard = secret.map(|secret| {
            let config = security::Config::from_settings(&settings, ports.advertised_host());
            config.map(|config| Guard::new(&env.with_aliases(ports.aliases()), secret, config, &namenode))
        });
        let guard = guard.transpose().map_err(ClusterError::new)?;
        let ids = named.zip(ids).collect();
        let noted = [&former, &markers].into_iter().flat_map(Markers::names).map(|name| data.join(name)).collect();
        let directories = Directories { data: &data, is_alone, is_temporary, settings: &settings };
        if !is_alone {
            markers.elsewhere.extend(directories.elsewhere().map_err(ClusterError::new)?);
            markers.elsewhere.sort();
        }
        let wiring = Wiring { directories, noted, settings: &settings, ports: &ports, peers: &peers, ids, user: &user };
        let configure = || {
            let roles = roles.into_iter().map(|role| Ok((role, wiring.configure(role)?)));
            let client = howdah_dfs_client::Config::from_settings(&settings, user.clone())?;
            Ok::<_, SettingError>((roles.collect::<Result<_, _>>()?, web::Config::new(&wiring, http)?, client))
        };
        let (roles, web, client): (BTreeMap<_, _>, _, _) = configure().map_err(ClusterError::new)?;
        settings.require_filled_in().map_err(ClusterError::new)?;
        for role in roles.keys() {
            directories.refuse_to_abandon_data(env, *role).await.map_err(ClusterError::new)?;
        }
        if let Some(guard) = &guard {
            for service in BTreeSet::from_iter(ports.all().filter_map(Port::service)) {
                let checked = guard.of(service).check_files().await;
                checked
                    .map_err(|cause| ClusterError::new(format_args!("the {service:?} port cannot open: {cause}")))?;
            }
        }
        if let Some(syncing) = syncing {
            syncing.await.map_err(ClusterError::new)?;
        }
        warn_of(&settings, listen, auth);
        Ok(Self {
            data,
            is_alone,
            ports: Arc::new(ports),
            roles,
            web,
            namenode,
            master: peers.master,
            machines: peers.machines,
            client,
            auth,
            guard,
            settings: given,
            markers: [former, markers],
            locks: Mutex::new(locks),
        })
    }

    /// The same Env, for a server behind ports of this kind.
    pub fn guarding(&self, env: &Env, service: Service) -> Env {
        self.guard.as_ref().map_or_else(|| env.clone(), |guard| env.guarded_by(guard.of(service)))
    }

    /// What comes before a port's address.
    pub fn scheme(&self, port: Port) -> &'static str {
        let needs_tls = self.guard.as_ref().zip(port.service()).is_some_and(|(guard, it)| guard.of(it).needs_tls());
        match port.key_and_scheme().1 {
            "http://" if needs_tls => "https://",
            scheme => scheme,
        }
    }

    /// To be called before a Master or a RegionServer starts.
    pub async fn sync_identities(&self, env: &Env) {
        let named = self.roles.keys().copied().filter(|role| role.has_id());
        home::sync_identities(env, named, &self.data, self.is_alone).await;
    }

    /// To be called once the NameNode has started. A cluster can do without its markers, so a failure is only logged.
    pub async fn write_markers(&self, env: &Env) {
        let (disk, data, [former, markers]) = (env.disk(), self.data.clone(), self.markers.clone());
        if markers != former
            && let Err(error) = env.blocking(move || markers.replace(&former, &*disk, &data)).await
        {
            log::warn!("cannot note how this cluster was started: {error}");
        }
    }
}

fn every_role(counts: [usize; 4], peers: &Peers) -> Result<Vec<Role>, ClusterError> {
    let [namenodes, datanodes, masters, regionservers] = counts;
    let most = if peers.group.is_empty() && peers.join.is_none() { MAX_PEERS } else { 1 };
    if ![namenodes, masters].iter().all(|count| (1..=most).contains(count)) {
        return Err(ClusterError::new(format_args!(
            "one process runs 1 to {MAX_PEERS} NameNodes and as many Masters, and one of each with --peers"
        )));
    }
    if datanodes.max(regionservers) > MAX_SERVERS {
        return Err(ClusterError::new(format_args!(
            "one process runs at most {MAX_SERVERS} DataNodes and as many RegionServers"
        )));
    }
    if datanodes == 0 && regionservers > 0 && peers.root.is_none() {
        return Err(ClusterError::new("tables need a DataNode: ask for one, or for no RegionServer"));
    }
    let mut roles = Vec::from_iter((0..namenodes).map(Role::namenode).chain([Role::Secondary]));
    roles.extend((0..datanodes).map(Role::DataNode));
    if regionservers > 0 {
        roles.extend(
            (0..masters).map(Role::master).chain([Role::Gateway]).chain((0..regionservers).map(Role::RegionServer)),
        );
    }
    roles.retain(|role| peers.join.is_none() || !matches!(role, Role::NameNode | Role::Secondary | Role::Master));
    Ok(roles)
}

fn warn_of(settings: &Settings, listen: std::net::IpAddr, auth: Auth) {
    if let ignored @ [_, ..] = &settings.ignored()[..] {
        log::warn!("these settings have no effect here: {ignored:?}");
    }
    if !listen.is_loopback() && auth == Auth::None {
        log::warn!("listening on {listen}: anyone who can reach it can act as any user, so keep to a trusted network");
    }
}
