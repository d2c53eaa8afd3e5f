//! The Master by its messages, on paused time. Its work is written down instead of done.

mod access;
mod chaos;
mod recovery;
mod regions;
mod schemas;
mod script;
mod tables;
mod world;

use std::sync::Arc;
use std::time::Duration;

use actix::{Addr, Handler};
use bytes::Bytes;
use howdah_protocol::hbase::cluster::{HeartbeatRequest, HeartbeatResponse, Incarnation, RegisterRequest};
use howdah_protocol::hbase::get_procedure_result_response::State as Progress;
use howdah_protocol::hbase::{self, CreateTableRequest, GetProcedureResultRequest, ProcedureStarted, ServerName};
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Settings, Watched};
use howdah_table_model::{RegionInfo, Schema, TableName};
use parking_lot::Mutex;

use crate::actor::Master;
use crate::state::{Now, State};
use crate::{Config, MasterHandle, stored};
use world::World;

const LISTENER: &str = "0.0.0.0:1";

struct Rig {
    root: Env,
    env: Env,
    world: Arc<Mutex<World>>,
    term: u64,
    id: &'static str,
    master: Addr<Master>,
    ready: Watched<bool>,
    /// For the next Master.
    superusers: Option<Vec<String>>,
}

impl Rig {
    fn run(local_servers: &[&str], story: impl AsyncFnOnce(&mut Self)) {
        Sim::run(1, async |sim| {
            story(&mut Self::start(sim.env().clone(), Arc::default(), 1, "m", local_servers)).await
        });
    }

    fn start(root: Env, world: Arc<Mutex<World>>, term: u64, id: &'static str, local_servers: &[&str]) -> Self {
        Self::start_with(None, root, world, (term, id), local_servers)
    }

    fn start_with(
        superusers: Option<Vec<String>>,
        root: Env,
        world: Arc<Mutex<World>>,
        (term, id): (u64, &'static str),
        local_servers: &[&str],
    ) -> Self {
        let env = root.role("master");
        let local_servers = local_servers.iter().map(|id| id.to_string()).collect();
        let config = Config { local_servers, ..Config::from_settings(&Settings::default(), id, "", "/h").unwrap() };
        let record = world.lock().record.as_ref().map(|bytes| stored::decode(bytes, &[]).unwrap()).unwrap_or_default();
        let mut state = State::new(config, record, term, ServerName::default(), Now::read(&env));
        state.superusers.clone_from(&superusers);
        let (shared, timers) = (world.clone(), env.clone());
        let health = MasterHandle::default();
        let ready = health.ready.clone();
        let master = Master::start(&env, state, health, move |work| {
            let (world, env) = (shared.clone(), timers.clone());
            Box::pin(async move {
                env.sleep(Duration::from_millis(1)).await;
                world.lock().perform(work, env.now())
            })
        });
        let (servers, clock, addressee) = (world.clone(), env.clone(), master.clone());
        env.spawn(async move {
            loop {
                let beats: Vec<_> = {
                    let world = servers.lock();
                    world.alive.values().map(|server| heartbeat(&clock, &world, server)).collect()
                };
                beats.into_iter().for_each(|request| addressee.do_send(Call::local("ada", request)));
                clock.sleep(Duration::from_millis(500)).await;
            }
        });
        Self { root, env, world, term, id, master, ready, superusers }
    }

    /// `kill -9`, and a new Master on what was stored, for which nothing fails.
    async fn restart(&mut self, local_servers: &[&str]) {
        self.env.kill().await;
        self.fail(None);
        let (root, world) = (self.root.clone(), self.world.clone());
        *self = Self::start_with(self.superusers.take(), root, world, (self.term + 1, self.id), local_servers);
    }

    fn fail(&self, prefix: Option<&str>) {
        self.world.lock().failing = prefix.map(String::from);
    }

    async fn call<R: Rpc>(&self, request: R) -> Result<R::Reply, RemoteError>
    where
        Master: Handler<Call<R>>,
    {
        self.master.send(Call::local("ada", request)).await.unwrap()
    }

    async fn register(&self, id: &str, nonce: u64) -> Incarnation {
        let request = RegisterRequest {
            id: id.into(),
            nonce,
            wall_millis: self.root.wall_millis(),
            listen_address: Some(LISTENER.into()),
            ..Default::default()
        };
        Incarnation { id: id.into(), start_code: self.call(request).await.unwrap().start_code }
    }

    async fn heartbeat(&self, server: &Incarnation) -> Result<HeartbeatResponse, RemoteError> {
        let request = heartbeat(&self.root, &self.world.lock(), server);
        self.call(request).await
    }

    /// Starts a server, which sends heartbeats until it is killed or paused.
    async fn join(&self, id: &str) -> Incarnation {
        let server = self.register(id, self.root.random()).await;
        self.world.lock().alive.insert(id.into(), server.clone());
        self.heartbeat(&server).await.unwrap();
        server
    }

    fn kill(&self, id: &str) {
        self.world.lock().alive.remove(id);
    }

    fn pause(&self, id: &str) {
        self.kill(id);
        self.world.lock().paused.insert(id.into());
    }

    /// Lets time pass, and gives the work done since the last look.
    async fn pass(&self, seconds: u64) -> Vec<String> {
        self.root.sleep(Duration::from_secs(seconds)).await;
        self.done()
    }

    fn layout(&self) -> Vec<String> {
        self.world.lock().layout()
    }

    /// The region of the first table that starts at `key`, as clients see it.
    fn region(&self, key: &str) -> RegionInfo {
        let regions = &self.world.lock().catalog.tables[0].regions;
        RegionInfo::from_wire(&regions.iter().find(|it| it.info.start_key() == key.as_bytes()).unwrap().info).unwrap()
    }

    /// It has no more files of its parents.
    fn compact_region(&self, key: &str) {
        let region = self.region(key);
        self.world.lock().regions.get_mut(region.encoded_name()).unwrap().references.clear();
    }

    /// Servers `a` and `b`, each with one region of table `t`.
    async fn two_servers(&self) -> (Incarnation, Incarnation) {
        let servers = (self.join("a").await, self.join("b").await);
        assert_eq!(self.carry_out(create("t", &["x"])).await, ["open a: @1", "open b: x@1"]);
        servers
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
        assert_eq!(self.failure_of(request).await, None);
        self.done()
    }

    async fn failure_of<R: Rpc<Reply = ProcedureStarted>>(&self, request: R) -> Option<String>
    where
        Master: Handler<Call<R>>,
    {
        let ProcedureStarted { id } = self.call(request).await.unwrap();
        let result = self.call::<GetProcedureResultRequest>(GetProcedureResultRequest { id }).await.unwrap();
        assert_eq!(result.state(), Progress::Finished);
        result.failure.map(|failure| failure.cause.message)
    }
}

fn heartbeat(env: &Env, world: &World, server: &Incarnation) -> HeartbeatRequest {
    let (wall_millis, listen_address, report) = (env.wall_millis(), LISTENER.into(), Some(world.report(server)));
    let takes_changes = Some(true);
    HeartbeatRequest {
        server: server.clone(),
        wall_millis,
        listen_address,
        report,
        takes_changes,
        ..Default::default()
    }
}

fn split(region: &RegionInfo, key: Option<&str>) -> hbase::SplitRegionRequest {
    hbase::SplitRegionRequest {
        region: region.to_wire(),
        key: key.map(|key| key.to_owned().into()),
        ..Default::default()
    }
}

fn merge(regions: &[RegionInfo]) -> hbase::MergeRegionsRequest {
    hbase::MergeRegionsRequest { regions: regions.iter().map(RegionInfo::specifier).collect(), ..Default::default() }
}

fn name(table: &str) -> hbase::TableName {
    table.parse::<TableName>().unwrap().to_wire()
}

fn create(table: &str, split_keys: &[&str]) -> CreateTableRequest {
    let schema = Schema::plain(&table.parse().unwrap(), &["f"]).unwrap().wire().clone();
    CreateTableRequest {
        schema,
        split_keys: split_keys.iter().map(|key| key.to_string().into()).collect(),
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
