//! The Master by its messages, on paused time. Its work is written down instead of done.

mod recovery;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use actix::{Addr, Handler};
use bytes::Bytes;
use howdah_protocol::hbase::cluster::{self, HeartbeatRequest, HeartbeatResponse, Incarnation, RegisterRequest};
use howdah_protocol::hbase::get_procedure_result_response::State as Progress;
use howdah_protocol::hbase::{self, CreateTableRequest, GetProcedureResultRequest, ProcedureStarted, ServerName};
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Settings, Watched};
use howdah_table_model::{Schema, TableName};
use parking_lot::Mutex;

use crate::actor::Master;
use crate::state::{Now, State};
use crate::work::{Work, WorkError};
use crate::{Config, stored};

/// What outlives a Master.
#[derive(Default)]
struct World {
    record: Option<Bytes>,
    catalog: cluster::Catalog,
    /// Work that was done, but for saves and catalogs.
    done: Vec<String>,
    /// Work fails while its description starts with this.
    failing: Option<&'static str>,
    replaced: bool,
}

impl World {
    fn perform(&mut self, work: Work) -> Result<(), WorkError> {
        let short = |path: &str| path.rsplit('/').next().unwrap().split(',').next().unwrap().to_owned();
        let named = |info: &hbase::RegionInfo, epoch| format!(" {}@{epoch}", info.start_key().escape_ascii());
        let plain = |regions: &[cluster::RegionEpoch]| -> String {
            regions.iter().map(|region| named(&region.info, region.epoch)).collect()
        };
        let description = match &work {
            Work::Save(_) => "save".into(),
            Work::ConfirmTenure if self.replaced => return Err(WorkError::Replaced),
            Work::ConfirmTenure => "confirm".into(),
            Work::Update(_, request) => format!("update {}", request.to.server.id),
            Work::Fence(path) => format!("fence {}", short(path)),
            Work::DeleteLogs(path) => format!("delete logs {}", short(path)),
            Work::DeleteTable(path) => format!("delete {path}"),
            Work::Close(_, request) => format!("close {}:{}", request.to.server.id, plain(&request.regions)),
            Work::Flush(_, request) => format!("flush {}:{}", request.to.server.id, plain(&request.regions)),
            Work::Open(_, request) => {
                let words = request.regions.iter().flat_map(|region| {
                    let logs = region.replay.iter().map(|path| format!("+{}", short(path)));
                    [named(&region.info, region.epoch)].into_iter().chain(logs)
                });
                format!("open {}:{}", request.to.server.id, words.collect::<String>())
            }
        };
        if self.failing.is_some_and(|prefix| description.starts_with(prefix)) {
            return Err(WorkError::Server(RemoteError::io("as asked").into()));
        }
        match work {
            Work::Save(record) => self.record = Some(record),
            Work::Update(_, request) => self.catalog = request.catalog,
            Work::ConfirmTenure => {}
            _ => self.done.push(description),
        }
        Ok(())
    }
}

struct Rig {
    root: Env,
    env: Env,
    world: Arc<Mutex<World>>,
    term: u64,
    master: Addr<Master>,
    ready: Watched<bool>,
}

impl Rig {
    fn run(local_servers: &[&str], story: impl AsyncFnOnce(&mut Self)) {
        Sim::run(1, async |sim| story(&mut Self::start(sim.env().clone(), Arc::default(), 1, local_servers)).await);
    }

    fn start(root: Env, world: Arc<Mutex<World>>, term: u64, local_servers: &[&str]) -> Self {
        let env = root.role("master");
        let local_servers = local_servers.iter().map(|id| id.to_string()).collect();
        let config = Config { local_servers, ..Config::from_settings(&Settings::default(), "m", "", "/h").unwrap() };
        let record = world.lock().record.as_ref().map(|bytes| stored::decode(bytes).unwrap()).unwrap_or_default();
        let state = State::new(config, record, term, ServerName::default(), Now::read(&env));
        let (shared, timers) = (world.clone(), env.clone());
        let (master, ready) = Master::start(&env, state, move |work| {
            let (world, pause) = (shared.clone(), timers.sleep(Duration::from_millis(1)));
            Box::pin(async move {
                pause.await;
                world.lock().perform(work)
            })
        });
        Self { root, env, world, term, master, ready }
    }

    /// `kill -9`, and a new Master on what was stored, for which nothing fails.
    async fn restart(&mut self, local_servers: &[&str]) {
        self.env.kill().await;
        self.fail(None);
        *self = Self::start(self.root.clone(), self.world.clone(), self.term + 1, local_servers);
    }

    fn fail(&self, prefix: Option<&'static str>) {
        self.world.lock().failing = prefix;
    }

    async fn call<R: Rpc>(&self, request: R) -> Result<R::Reply, RemoteError>
    where
        Master: Handler<Call<R>>,
    {
        self.master.send(Call::local("ada", request)).await.unwrap()
    }

    async fn register(&self, id: &str, nonce: u64) -> Incarnation {
        let request = RegisterRequest { id: id.into(), nonce, wall_millis: self.root.wall_millis() };
        Incarnation { id: id.into(), start_code: self.call(request).await.unwrap().start_code }
    }

    async fn heartbeat(&self, server: &Incarnation) -> Result<HeartbeatResponse, RemoteError> {
        let (server, wall_millis, listen_address) = (server.clone(), self.root.wall_millis(), "0.0.0.0:1".into());
        self.call(HeartbeatRequest { server, wall_millis, listen_address, ..Default::default() }).await
    }

    async fn join(&self, id: &str) -> Incarnation {
        let server = self.register(id, self.root.random()).await;
        self.heartbeat(&server).await.unwrap();
        server
    }

    /// Lets time pass while these servers send heartbeats, and gives the work done since the last look.
    async fn pass(&self, seconds: u64, alive: &[&Incarnation]) -> Vec<String> {
        for _ in 0..seconds {
            for server in alive {
                self.heartbeat(server).await.unwrap();
            }
            self.root.sleep(Duration::from_secs(1)).await;
        }
        self.done()
    }

    fn done(&self) -> Vec<String> {
        std::mem::take(&mut self.world.lock().done)
    }

    async fn progress(&self, ProcedureStarted { id }: ProcedureStarted) -> Progress {
        self.call(GetProcedureResultRequest { id }).await.unwrap().state()
    }

    /// Runs a procedure to its end, and gives the work done since the last look.
    async fn carry_out<R: Rpc<Reply = ProcedureStarted>>(&self, request: R) -> Vec<String>
    where
        Master: Handler<Call<R>>,
    {
        assert_eq!(self.progress(self.call(request).await.unwrap()).await, Progress::Finished);
        self.done()
    }
}

fn name(table: &str) -> hbase::TableName {
    table.parse::<TableName>().unwrap().to_wire()
}

fn create(table: &str, split_keys: &[&'static str]) -> CreateTableRequest {
    let schema = Schema::plain(&table.parse().unwrap(), &["f"]).unwrap().wire().clone();
    CreateTableRequest {
        schema,
        split_keys: split_keys.iter().map(|key| Bytes::from(*key)).collect(),
        ..Default::default()
    }
}

/// `order!(DisableTableRequest, "t")`
macro_rules! order {
    ($request:ident, $table:expr) => {
        howdah_protocol::hbase::$request { table: super::name($table), ..Default::default() }
    };
}
use order;
