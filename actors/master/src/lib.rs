//! The Master: it owns the tables' schemas, gives regions to RegionServers, and recovers those of a dead one.
//!
//! `State` decides, `Master` is the actor around it, and `Worker` does what was decided, on the file system and on
//! the RegionServers. Start with `region_state` for the life of a region, and `durable` for when a decision is safe.

mod access;
mod actor;
mod balancer;
mod calls;
mod commands;
mod config;
mod draining;
mod durable;
mod fixed_answers;
mod grants;
mod invariants;
mod layout;
mod listing;
mod lock;
mod membership;
mod namespaces;
mod parts;
mod permissions;
mod plan;
mod procedures;
mod publication;
mod rebuild;
mod region;
mod region_orders;
mod region_state;
mod replication;
mod room;
mod snapshots;
mod spare;
mod split_merge;
mod state;
mod status;
mod stored;
mod tables;
#[cfg(test)]
mod tests;
mod tracked;
mod work;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use howdah_dfs_client::{DfsClient, FileSystem};
use howdah_protocol::hbase::ServerName;
use howdah_runtime::{Env, Listener, Placement, Task, Watched, hbase_rpc};

pub use config::Config;
pub use lock::StartError;

use actor::Master;
use lock::{Claim, MasterLock};
use snapshots::{SnapshotDirectory, SnapshotService};
use spare::Spare;
use state::{Now, Record, State};
use work::Worker;

const DESCRIPTION_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct MasterHandle {
    ready: Watched<bool>,
    trouble: Watched<Option<String>>,
    is_active: Watched<bool>,
    is_replaced: Watched<bool>,
}

impl MasterHandle {
    /// Waits until a RegionServer is up, every region that should and can be open is open, and clients can find them.
    pub async fn ready(&self) {
        self.ready.wait_for(|ready| ready.then_some(())).await;
    }

    /// A spare is not.
    pub fn is_active(&self) -> bool {
        self.is_active.read(|is_active| *is_active)
    }

    /// Completes "the Master ...", if there are regions that [`Self::ready`] has given up waiting for.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.read(Option::clone)
    }
}

/// Takes over the tables under the configured root, and serves on `listener` until `env` is killed.
pub async fn start(env: Env, config: Config, listener: Listener) -> Result<MasterHandle, StartError> {
    let health = MasterHandle::default();
    let describing = Takeover::make(&env, config, Claim::IfFree).await?.serve(&env, listener, health.clone());
    // Or a test that counts blocks, or breaks the next write, could meet these writes.
    let _ = env.timeout(DESCRIPTION_WAIT, describing).await;
    Ok(health)
}

/// Like [`start`], for a Master with peers. It returns once this one or another is active. `listen` binds its port, anew
/// each time that it turns from a spare into the active one or back.
pub async fn start_among_peers(
    env: Env,
    config: Config,
    listen: impl Fn(&Env) -> io::Result<Listener> + Send + Sync + 'static,
) -> Result<MasterHandle, StartError> {
    let (health, has_begun) = (MasterHandle::default(), Watched::new(false));
    let running = Spare::new(&env, config, Box::new(listen), health.clone()).run(has_begun.clone());
    let role = env.clone();
    env.spawn(async move {
        tokio::select! {
            biased;
            // In the scope of one of its turns.
            _ = role.failed() => drop(role.kill()),
            Err(error) = running => role.fail(error),
        }
    });
    has_begun.wait_for(|has_begun| has_begun.then_some(())).await;
    Ok(health)
}

/// A Master that has fenced its predecessor, and has its record.
struct Takeover {
    config: Config,
    fs: FileSystem,
    lock: MasterLock,
    record: Record,
}

impl Takeover {
    async fn make(env: &Env, config: Config, claim: Claim) -> Result<Self, StartError> {
        layout::check_id(&config.id)?;
        let fs = DfsClient::start(env.clone(), config.namenode.clone(), config.dfs.for_upkeep()).file_system();
        let (lock, record) = MasterLock::acquire(env, &fs, &config.root, &config.id, claim).await?;
        let record = match record {
            Ok(record) => record,
            Err(loss) => rebuild::from_files(env, &fs, &config, &loss).await?,
        };
        Ok(Self { config, fs, lock, record })
    }

    /// The task describes the root for Apache's tools.
    fn serve(self, env: &Env, listener: Listener, health: MasterHandle) -> Task<()> {
        let (Self { config, fs, lock, record }, address) = (self, listener.address());
        health.is_active.set(true);
        let own_host = || if address.ip().is_unspecified() { String::new() } else { address.ip().to_string() };
        let name = ServerName {
            host: config.advertised_host.clone().unwrap_or_else(own_host),
            port: config.advertised_port.unwrap_or(address.port()).into(),
            start_code: env.wall_millis(),
        };
        let (peers, cleaner_period) = (config.peers.clone(), config.cleaner_period);
        let snapshots = SnapshotDirectory { fs: fs.clone(), root: config.root.clone() };
        let mut state = State::new(config, record, lock.term(), name, Now::read(env));
        state.grants.lock_confirmed = lock.requested_at;
        state.superusers = env.guard().map(|guard| guard.superusers().cloned().collect());
        let describing = env.spawn(layout::describe_root(fs.clone(), state.config.root.clone()));
        let servers = hbase_rpc::Client::new(env, "master");
        let worker = Arc::new(Worker {
            env: env.clone(),
            fs: fs.clone(),
            lock,
            servers,
            snapshots,
            has_garbage: Watched::default(),
        });
        let performer = worker.clone();
        let master = Master::start(env, state, health, move |work| performer.clone().perform_boxed(work));
        let snapshots = SnapshotService::new(worker, master.clone());
        let router = snapshots.route(permissions::route(fixed_answers::route(calls::router(&master)), env, &master));
        env.spawn(snapshots.collect(cleaner_period));
        let router = spare::add_to_status(router, env, peers, master.clone());
        room::guard_creation(router, env, fs, master).serve(env, listener, Placement::Home);
        describing
    }
}
