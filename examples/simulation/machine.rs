//! A simulated machine with one role, which is started again whenever it stops, as a service manager would.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use howdah::fs::FileSystem;
use howdah::{Cluster, ClusterBuilder, Role};
use howdah_runtime::Watched;
use howdah_runtime::faults::Faults;
use howdah_runtime::sim::Sim;

use crate::world::{World, file_system};

pub const DATA: &str = "/data";
const RESTART_PAUSE: Duration = Duration::from_secs(1);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Machine {
    pub role: Role,
    pub sim: Sim,
    pub faults: Arc<Faults>,
    /// Present while the role serves.
    pub cluster: RefCell<Option<Cluster>>,
    /// Why it last stopped by itself.
    pub last_failure: RefCell<String>,
    pub has_had_disk_errors: Cell<bool>,
    /// Its next start is on other ports than the usual ones.
    pub has_free_ports: Cell<bool>,
    /// How many faults keep it down.
    holds: Watched<usize>,
    has_process: Watched<bool>,
}

impl Machine {
    pub fn new(role: Role, sim: Sim) -> Self {
        let (faults, cluster, last_failure, has_had_disk_errors, has_free_ports, holds, has_process) =
            Default::default();
        Self { role, sim, faults, cluster, last_failure, has_had_disk_errors, has_free_ports, holds, has_process }
    }

    /// Of the NameNode or the Master.
    pub fn address(&self) -> String {
        format!("{}:{}", self.sim.ip(), if self.role == Role::NameNode { 8020 } else { 16000 })
    }

    /// A client on a NameNode's machine that knows of no other, and so stays with it when it is cut off.
    pub fn own_client(&self, world: &World) -> FileSystem {
        file_system(&world.client_env(&self.sim), self.address())
    }

    pub fn is_serving(&self) -> bool {
        self.cluster.borrow().is_some()
    }

    pub async fn serves_within(&self, limit: Duration) -> bool {
        let serving = async {
            while !self.is_serving() {
                self.sim.env().sleep(Duration::from_millis(100)).await;
            }
        };
        self.sim.env().timeout(limit, serving).await.is_ok()
    }

    /// Every file on its disk.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let (disk, mut files, mut ahead) = (self.sim.env().disk(), Vec::new(), vec![PathBuf::from(DATA)]);
        while let Some(directory) = ahead.pop() {
            for entry in disk.list(&directory)? {
                if entry.is_dir { &mut ahead } else { &mut files }.push(directory.join(&entry.name));
            }
        }
        Ok(files)
    }

    pub async fn keep_running(&self, world: &World, common: ClusterBuilder) {
        let builder = common.alone(self.role).data_dir(DATA).listen(self.sim.ip());
        loop {
            self.holds.wait_for(|holds| (*holds == 0).then_some(())).await;
            self.has_process.set(true);
            let process = self.sim.env().role("process").with_faults(&self.faults);
            let life = async {
                match builder.clone().free_ports(self.has_free_ports.get()).start_on(&process).await {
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
                log::info!("{self} is to be restarted: {failure}");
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

    /// As a service manager does it: SIGTERM, and `kill -9` if that takes too long.
    pub async fn stop(&self) {
        if let Some(cluster) = self.cluster.take() {
            drop(self.sim.env().timeout(STOP_TIMEOUT, cluster.stop()).await);
        }
        self.kill().await;
    }

    pub fn release(&self) {
        self.holds.update(|holds| *holds -= 1);
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.role, self.sim.ip())
    }
}
