//! Starts and ends the roles of a plan.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all, try_join, try_join_all};
use futures::{FutureExt, TryFutureExt};
use howdah_datanode::ReportKind;
use howdah_gateway::{rest, thrift, zookeeper};
use howdah_master::StartError;
use howdah_namenode::NameNode;
use howdah_runtime::security::Service;
use howdah_runtime::{Env, Task, Watched};
use parking_lot::Mutex;

use super::plan::Plan;
use super::ports::Port;
use super::wiring::RoleConfig;
use super::{ClusterError, Role};

type Started = Result<Option<Handle>, Box<dyn Error + Send + Sync>>;

/// A role that takes longer to stop is killed, which loses nothing that was promised.
const STOP_LIMIT: Duration = Duration::from_secs(20);
/// Well over the minute after which a silent writer can lose its file.
const HOLD_SECONDS: u32 = 120;
const SAFE_MODE_POLL: Duration = Duration::from_millis(100);

pub struct RoleSet {
    pub env: Env,
    pub plan: Plan,
    /// An operator has shut down a DataNode of this process.
    is_shut_down: Watched<bool>,
    running: Mutex<BTreeMap<Role, Running>>,
}

#[derive(Clone)]
struct Running {
    env: Env,
    stage: Stage,
    /// Absent while the role starts, and for those that need none.
    handle: Option<Arc<Handle>>,
}

#[derive(Clone, Copy)]
pub enum Stage {
    Starting,
    Serving,
    Stopping,
}

pub enum Handle {
    NameNode(howdah_namenode::Handle),
    DataNode(howdah_datanode::Handle),
    Master(howdah_master::MasterHandle),
    RegionServer(howdah_regionserver::RegionServerHandle),
}

impl RoleSet {
    pub fn new(env: Env, plan: Plan) -> Self {
        Self { env, plan, is_shut_down: Watched::default(), running: Mutex::default() }
    }

    /// Roles that do not need each other start side by side. If the NameNode stays in safe mode, this gives the cause,
    /// and the tables are not started.
    pub async fn start_all(&self) -> Result<Option<String>, ClusterError> {
        let namenodes = self.start_each(Role::is_namenode).shared();
        let others = self.start_each(|role| matches!(role, Role::Secondary | Role::DataNode(_)));
        let file_system = try_join(namenodes.clone(), others).shared();
        let markers = async {
            file_system.clone().await?;
            self.plan.write_markers(&self.env).await;
            Ok(())
        };
        let tables = async {
            join(namenodes.clone(), self.plan.sync_identities(&self.env)).await.0?;
            if !self.can_start_tables_early().await {
                file_system.clone().await?;
            }
            match self.safe_mode().await {
                None => self.start_tables().await.map(|()| None),
                cause => Ok(cause),
            }
        };
        try_join(markers, async { Ok(tables.await) }).await?.1
    }

    /// A new file system has no block to wait for, and a NameNode that has just started holds back a new block until
    /// it has a DataNode. Of several DataNodes, only the first would get that block.
    async fn can_start_tables_early(&self) -> bool {
        let is_new = self.live_handles().any(|handle| matches!(&*handle, Handle::NameNode(it) if it.is_new()));
        is_new && !self.plan.roles.contains_key(&Role::DataNode(1)) && self.safe_mode().await.is_none()
    }

    /// Goes on with a start that ended in safe mode.
    pub async fn outlast_safe_mode(&self) -> Result<(), ClusterError> {
        while self.safe_mode().await.is_some() {
            self.env.sleep(SAFE_MODE_POLL).await;
        }
        self.start_tables().await
    }

    async fn start_tables(&self) -> Result<(), ClusterError> {
        self.start_each(|role| role.is_master() || matches!(role, Role::RegionServer(_))).await?;
        self.regions_open().await?;
        self.start_each(|role| role == Role::Gateway).await
    }

    pub async fn stop_all(&self) -> Result<(), ClusterError> {
        self.clear_faults();
        self.running.lock().values_mut().for_each(|running| running.stage = Stage::Stopping);
        // The Master goes first, or it would move the regions of each server that stops. With peers, a spare does.
        let first = self.stop_each(|role| role.is_master() || matches!(role, Role::Gateway | Role::Secondary)).await;
        let tables = self.stop_each(|role| matches!(role, Role::RegionServer(_))).await;
        let blocks = self.stop_each(|role| matches!(role, Role::DataNode(_))).await;
        // These go first, since a group that ends as a whole has nobody to hand over to.
        let peers = self.plan.roles.keys().filter(|role| matches!(role, Role::NameNodePeer(_)));
        try_join_all(peers.map(|role| self.kill(*role))).await?;
        first.and(tables).and(blocks).and(self.stop_each(|role| role == Role::NameNode).await)
    }

    pub async fn stop(&self, role: Role) -> Result<(), ClusterError> {
        let mut outcome = Ok(());
        self.running.lock().entry(role).and_modify(|running| running.stage = Stage::Stopping);
        self.resume(role);
        match self.live_handle(role).as_deref() {
            Some(Handle::RegionServer(server)) => {
                outcome = self.env.timeout(STOP_LIMIT, server.stop()).await.unwrap_or_else(|late| Err(late.into()));
            }
            // If none takes over, the others elect one.
            Some(Handle::NameNode(namenode)) => match namenode.hand_over().await {
                Ok(()) => {}
                Err(error) => log::info!("the NameNode stops without a successor: {error}"),
            },
            _ => {}
        }
        self.kill(role).await?;
        outcome.map_err(|error| ClusterError::new(format_args!("{role} did not stop cleanly: {error}")))
    }

    pub async fn kill(&self, role: Role) -> Result<(), ClusterError> {
        self.config(role)?;
        let ending = self.running.lock().get_mut(&role).map(|running| (running.env.kill(), running.handle.take()));
        self.resume(role);
        if let Some((drained, _handle)) = ending {
            drained.await;
        }
        Ok(())
    }

    pub async fn restart(&self, role: Role) -> Result<(), ClusterError> {
        self.kill(role).await?;
        self.start(role).await?;
        match role {
            Role::NameNode | Role::NameNodePeer(_) => self.blocks_reported().await?,
            Role::RegionServer(_) => self.regions_open().await?,
            _ => {}
        }
        Ok(())
    }

    /// Waits until the process has no reason to go on: its only role was shut down, or a role has failed.
    pub async fn ended(&self) -> Result<(), ClusterError> {
        let shut_down = self.is_shut_down.wait_for(|is_shut_down| is_shut_down.then_some(()));
        let failed = async {
            let cause = self.env.failed().await;
            // The tables cannot outlast the last DataNode, and a restart of the process would bring that back.
            let has_datanode = self.plan.roles.keys().any(|it| matches!(it, Role::DataNode(_)) && self.is_running(*it));
            if self.is_shut_down.get() && !has_datanode && self.is_running(Role::NameNode) {
                std::future::pending::<()>().await;
            }
            ClusterError::new(cause)
        };
        tokio::select! {
            biased;
            () = shut_down, if self.plan.roles.len() == 1 => Ok(()),
            // A role that a fault has stopped is for `howdah fault restart`.
            failure = failed, if self.env.faults().is_none() => Err(failure),
            else => std::future::pending().await,
        }
    }

    pub fn clear_faults(&self) {
        self.env.faults().inspect(|faults| faults.clear());
    }

    /// The tasks of a paused role have to run in order to end.
    fn resume(&self, role: Role) {
        self.env.faults().inspect(|faults| faults.role(&role.to_string()).resume());
    }

    async fn start_each(&self, is_due: impl Fn(Role) -> bool) -> Result<(), ClusterError> {
        try_join_all(self.plan.roles.keys().filter(|role| is_due(**role)).map(|role| self.start(*role))).await.map(drop)
    }

    async fn stop_each(&self, is_due: impl Fn(Role) -> bool) -> Result<(), ClusterError> {
        join_all(self.plan.roles.keys().filter(|role| is_due(**role)).map(|role| self.stop(*role)))
            .await
            .into_iter()
            .collect()
    }

    async fn start(&self, role: Role) -> Result<(), ClusterError> {
        let (config, env) = (self.config(role)?.clone(), self.env.role(&role.to_string()));
        {
            let mut running = self.running.lock();
            if running.get(&role).is_some_and(|rival| rival.env.is_alive()) {
                return Err(ClusterError::new(format_args!("{role} is being started already")));
            }
            running.insert(role, Running { env: env.clone(), stage: Stage::Starting, handle: None });
        }
        env.metrics().counter("role_starts", "Starts of the role in this process").inc();
        let is_alone = self.plan.roles.len() == 1;
        let cause = match self.spawn_start(role, config, &env).await {
            Ok(Ok(handle)) => {
                if let Some(running) = self.running.lock().get_mut(&role).filter(|_| env.is_alive()) {
                    (running.stage, running.handle) = (Stage::Serving, handle.map(Arc::new));
                }
                return Ok(());
            }
            _ if is_alone && self.is_shut_down.get() => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(stopped) => env.failure().unwrap_or(stopped.to_string()),
        };
        env.kill().await;
        Err(ClusterError::new(format_args!("{role} did not start: {cause}")))
    }

    /// In a task of the role, so that a kill ends it. It is no `async fn`, since every crate that awaits one compiles
    /// a copy of all that it calls.
    fn spawn_start(&self, role: Role, config: RoleConfig, env: &Env) -> Task<Started> {
        let service = Port::all_of(role).into_iter().find_map(Port::service).unwrap_or(Service::NameNode);
        let (own, ports) = (self.plan.guarding(env, service), self.plan.ports.clone());
        let of_rest = self.plan.guarding(env, Service::Rest);
        let is_shut_down = self.is_shut_down.clone();
        env.spawn_spread(async move {
            let listener = |which: usize| ports.listener(&own, Port::all_of(role)[which]);
            let env = own.clone();
            let handle = match config {
                RoleConfig::DataNode(config) => {
                    let node = howdah_datanode::start(env, config, listener(0)?, listener(1)?).await?;
                    let (order, env) = (node.shutdown_order(), own.clone());
                    own.spawn(async move {
                        order.await;
                        is_shut_down.set(true);
                        drop(env.kill());
                    });
                    node.ready().await?;
                    Some(Handle::DataNode(node))
                }
                RoleConfig::NameNode(config) => {
                    Some(Handle::NameNode(howdah_namenode::start(env, *config, listener(0)?).await?))
                }
                RoleConfig::Secondary(config) => howdah_namenode::secondary::start(env, config).await.map(|()| None)?,
                RoleConfig::Master(config) if !config.peers.is_empty() => {
                    let ports = ports.clone();
                    let listen = move |env: &Env| ports.listener(env, Port::all_of(role)[0]).map_err(io::Error::other);
                    Some(Handle::Master(howdah_master::start_among_peers(env, config, listen).await?))
                }
                RoleConfig::Master(config) => {
                    // A Master that has lost its directory has a new id, and its former self's hold has to end first.
                    // Each start of the NameNode renews that hold, so starting this process again would never help.
                    let is_beside_namenode =
                        ports.address(Port::NameNode(0)).is_some_and(|it| it.to_string() == config.namenode);
                    let mut tries = 0..if is_beside_namenode { HOLD_SECONDS } else { 0 };
                    loop {
                        let started = howdah_master::start(env.clone(), config.clone(), listener(0)?).await;
                        match (started, tries.next()) {
                            (Err(held @ StartError::Held(_)), Some(0)) => log::warn!("waiting, since {held}"),
                            (Err(StartError::Held(_)), Some(_)) => env.sleep(Duration::from_secs(1)).await,
                            (started, _) => break Some(Handle::Master(started?)),
                        }
                    }
                }
                RoleConfig::RegionServer(config) => {
                    Some(Handle::RegionServer(howdah_regionserver::start(env, *config, listener(0)?).await?))
                }
                RoleConfig::Gateway(znodes, config) => {
                    zookeeper::start(env.clone(), znodes, listener(0)?);
                    thrift::start(env.clone(), config.tables.clone(), listener(1)?);
                    rest::start(of_rest, config, listener(2)?);
                    None
                }
            };
            Ok(handle)
        })
    }

    /// Once the DataNodes beside a NameNode have reported, no block that it still waits for is going to come.
    async fn safe_mode(&self) -> Option<String> {
        for handle in self.live_handles().filter(|_| self.plan.roles.contains_key(&Role::DataNode(0))) {
            if let Handle::NameNode(namenode) = &*handle
                && let Some(cause) = NameNode::safe_mode(namenode.actor()).await
            {
                return Some(cause);
            }
        }
        None
    }

    /// A lone Master is ready without RegionServers, which can join only once it is.
    async fn regions_open(&self) -> Result<(), ClusterError> {
        for handle in self.live_handles().filter(|_| self.plan.roles.contains_key(&Role::RegionServer(0))) {
            if let Handle::Master(master) = &*handle {
                master.ready().await;
            }
        }
        Ok(())
    }

    /// Waits until the running DataNodes have told a new NameNode what they hold.
    async fn blocks_reported(&self) -> Result<(), ClusterError> {
        for handle in self.live_handles() {
            if let Handle::DataNode(node) = &*handle {
                // The first try may be how the node finds out that its NameNode is gone.
                let report = || node.trigger_block_report(ReportKind::Full);
                report().or_else(|_| report()).await.map_err(ClusterError::new)?;
            }
        }
        Ok(())
    }

    pub fn is_running(&self, role: Role) -> bool {
        self.running.lock().get(&role).is_some_and(|running| running.env.is_alive())
    }

    /// None before the role's first start.
    pub fn stage(&self, role: Role) -> Option<(Env, Stage)> {
        self.running.lock().get(&role).map(|running| (running.env.clone(), running.stage))
    }

    pub fn live_handle(&self, role: Role) -> Option<Arc<Handle>> {
        self.running.lock().get(&role).filter(|running| running.env.is_alive())?.handle.clone()
    }

    fn live_handles(&self) -> impl Iterator<Item = Arc<Handle>> + use<> {
        Vec::from_iter(self.plan.roles.keys().filter_map(|role| self.live_handle(*role))).into_iter()
    }

    pub fn config(&self, role: Role) -> Result<&RoleConfig, ClusterError> {
        self.plan.roles.get(&role).ok_or_else(|| ClusterError::new(format_args!("this cluster has no {role}")))
    }
}
