//! A simulated machine with one role, which is started again whenever it stops, as a service manager would.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use howdah::{Cluster, ClusterBuilder, Role};
use howdah_runtime::Watched;
use howdah_runtime::faults::Faults;
use howdah_runtime::sim::Sim;

use crate::world::World;

pub const DATA: &str = "/data";
const RESTART_PAUSE: Duration = Duration::from_secs(1);

pub struct Machine {
    pub role: Role,
    pub sim: Sim,
    pub faults: Arc<Faults>,
    /// Present while the role serves.
    pub cluster: RefCell<Option<Cluster>>,
    /// Why it last stopped by itself.
    pub last_failure: RefCell<String>,
    pub has_had_disk_errors: Cell<bool>,
    /// How many faults keep it down.
    holds: Watched<usize>,
    has_process: Watched<bool>,
}

impl Machine {
    pub fn new(role: Role, sim: Sim) -> Self {
        let (cluster, last_failure, has_had_disk_errors, holds, has_process) = Default::default();
        Self { role, sim, faults: Arc::default(), cluster, last_failure, has_had_disk_errors, holds, has_process }
    }

    /// Of the NameNode or the Master.
    pub fn address(&self) -> String {
        format!("{}:{}", self.sim.ip(), if self.role == Role::NameNode { 8020 } else { 16000 })
    }

    pub fn is_serving(&self) -> bool {
        self.cluster.borrow().is_some()
    }

    pub async fn keep_running(&self, world: &World, common: &ClusterBuilder) {
        let builder = common.clone().alone(self.role).data_dir(DATA).listen(self.sim.ip()).free_ports(false);
        loop {
            self.holds.wait_for(|holds| (*holds == 0).then_some(())).await;
            self.has_process.set(true);
            let process = self.sim.env().role("process").with_faults(&self.faults);
            let life = async {
                match builder.clone().start_on(&process).await {
                    Ok(cluster) => self.cluster.replace(Some(cluster)),
                    Err(error) => return error.to_string(),
                };
                process.failed().await
            };
            let failure = tokio::select! {
                biased;
                () = self.holds.wait_for(|holds| (*holds > 0).then_some(())) => None,
                failure = life => Some(failure),
            };
            let ended = process.kill();
            self.cluster.take();
            // Paused tasks have to run in order to end.
            self.faults.clear();
            ended.await;
            self.has_process.set(false);
            if let Some(failure) = failure {
                log::info!("{} is to be restarted: {failure}", self.role);
                world.count("roles that stopped by themselves");
                self.last_failure.replace(failure);
                self.sim.env().sleep(RESTART_PAUSE).await;
            }
        }
    }

    /// As `kill -9`. It stays down until [`Self::release`].
    pub async fn kill(&self) {
        self.holds.update(|holds| *holds += 1);
        self.has_process.wait_for(|has_process| (!has_process).then_some(())).await;
    }

    pub fn release(&self) {
        self.holds.update(|holds| *holds -= 1);
    }
}
