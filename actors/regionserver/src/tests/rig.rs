use std::future::ready;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::cluster::*;
use howdah_protocol::hbase::exception::{CLOCK_OUT_OF_SYNC, YOU_ARE_DEAD};
use howdah_protocol::hbase::mutation::{FamilyValues, Kind, Value};
use howdah_protocol::hbase::{self, *};
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::hbase_rpc::{Client, Router};
use howdah_runtime::sim::Sim;
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, Placement, Settings, Watched};
use howdah_table_model::{CellRefs, RegionInfo, Schema};

use super::memory_files::MemoryFiles;
use crate::region::RegionHandle;
use crate::{Config, RegionServerHandle};

pub const SERVER_LEASE: Duration = Duration::from_secs(15);
const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// The scripted Master's mind. An incarnation's start code is its serial number.
#[derive(Default)]
pub struct Master {
    pub registrations: u32,
    /// Heartbeats are refused with this class.
    pub refusal: Option<&'static str>,
    /// The start code of the last heartbeat that was given a lease.
    pub leased_to: u64,
}

/// One table of one region, with the families `f` and `g`.
pub struct Rig {
    pub env: Env,
    pub files: MemoryFiles,
    pub master: Watched<Master>,
    pub region: RegionInfo,
    pub schema: TableSchema,
    config: Config,
}

pub struct Server {
    pub env: Env,
    pub handle: RegionServerHandle,
    pub start_code: u64,
    region: RegionInfo,
    schema: TableSchema,
    pub address: String,
    client: Client,
}

/// Runs a story that starts with the region open at epoch 1.
pub fn run(settings: &[(&str, &str)], story: impl AsyncFnOnce(Rig, Server)) {
    Sim::run(1, async |sim| {
        let rig = Rig::new(sim.env(), settings);
        let server = rig.start().await.unwrap();
        server.open(1, &[]).await.unwrap();
        story(rig, server).await;
    });
}

impl Rig {
    pub fn new(env: &Env, settings: &[(&str, &str)]) -> Self {
        let table = "t".parse().unwrap();
        let mut schema = Schema::plain(&table, &["f", "g"]).unwrap().wire().clone();
        let option = |key: &'static str, value: &'static str| BytesPair { key: key.into(), value: value.into() };
        schema.families[1].attributes = vec![option("VERSIONS", "3"), option("TTL", "30")];
        let region = RegionInfo::new(table, Bytes::new(), "zz".into(), env.wall_millis());
        let (master, listener) = (Watched::default(), env.listen(SocketAddr::from(ANY_PORT)).unwrap());
        let settings = settings.iter().fold(Settings::default(), |all, (key, value)| all.with(*key, value));
        let config = Config::from_settings(&settings, "rs", "", "/hbase", &listener.address().to_string()).unwrap();
        scripted_master(&master, &region).serve(env, listener, Placement::Spread);
        Self { env: env.clone(), files: MemoryFiles::new(env), master, region, schema, config }
    }

    pub async fn start(&self) -> std::io::Result<Server> {
        let (env, files) = (self.env.role("regionserver"), self.files.clone());
        let listener = env.listen(SocketAddr::from(ANY_PORT))?;
        let address = listener.address().to_string();
        let connect = Arc::new(move |_: &Env| Arc::new(files.clone()) as _);
        let handle = crate::start_on(env.clone(), self.config.clone(), listener, connect).await?;
        let (region, schema, client) = (self.region.clone(), self.schema.clone(), Client::new(&self.env, "test"));
        let start_code = self.master.read(|master| master.registrations.into());
        Ok(Server { env, handle, start_code, region, schema, address, client })
    }

    /// Kills `server`, and opens the region on a new one from its log.
    pub async fn replace(&self, server: Server, epoch: u64) -> Server {
        server.env.kill().await;
        let next = self.start().await.unwrap();
        next.open(epoch, &[server.start_code]).await.unwrap();
        next
    }

    pub fn store_files(&self) -> usize {
        ["/f/", "/g/"].iter().map(|family| self.files.matching(family).len()).sum()
    }

    pub fn log_files(&self) -> usize {
        self.files.matching(".wal").len()
    }
}

pub fn log_directory(start_code: u64) -> String {
    format!("/hbase/WALs/{start_code}")
}

fn scripted_master(master: &Watched<Master>, region: &RegionInfo) -> Router {
    let (registrar, leaser) = (master.clone(), master.clone());
    let regions = vec![catalog::Region { info: region.to_wire(), epoch: 1, server: Some(1), ..Default::default() }];
    let server = ServerName { host: "server".into(), port: 1, start_code: 1 };
    let catalog = Catalog {
        term: 1,
        version: 1,
        directory: Directory {
            cluster_id: "cluster".into(),
            master: server.clone(),
            servers: vec![server],
            spares: Vec::new(),
        },
        tables: vec![catalog::Table { name: region.table().to_wire(), state: 0, regions }],
        ..Default::default()
    };
    let register = move |_: Call<RegisterRequest>| {
        let serial = registrar.update(|master| {
            master.refusal.take_if(|class| *class == YOU_ARE_DEAD);
            master.registrations += 1;
            master.registrations
        });
        let (start_code, log_directory) = (serial.into(), log_directory(serial.into()));
        ready(Ok(RegisterResponse {
            start_code,
            log_directory,
            heartbeat_millis: 3000,
            max_skew_millis: 1000,
            serial,
            lease_millis: SERVER_LEASE.as_millis() as u64,
            report_millis: 3000,
        }))
    };
    let heartbeat = move |call: Call<HeartbeatRequest>| {
        ready(leaser.update(|master| match master.refusal {
            Some(CLOCK_OUT_OF_SYNC) => Err(RemoteError::new(CLOCK_OUT_OF_SYNC, "its clock is off")),
            Some(class) => Err(RemoteError::new(class, "no lease")),
            None => {
                master.leased_to = call.request.server.start_code;
                Ok(HeartbeatResponse {
                    lease_millis: SERVER_LEASE.as_millis() as u64,
                    catalog: Some(catalog.clone()),
                    passed: Vec::new(),
                })
            }
        }))
    };
    Router::default().route(register).route(heartbeat)
}

impl Server {
    pub async fn call<R: Rpc<Reply: Body> + Body + Sync>(&self, request: R) -> Result<R::Reply, RemoteError> {
        self.client.call(&self.address, &request, Duration::from_secs(60)).await.map_err(|error| match error {
            CallError::Remote(error) => error,
            CallError::Io(error) if error.kind() == std::io::ErrorKind::TimedOut => {
                RemoteError::new("SocketTimeoutException", error.to_string())
            }
            CallError::Io(error) => RemoteError::new("ConnectionClosedException", error.to_string()),
        })
    }

    pub fn addressee(&self) -> Addressee {
        Addressee { server: Incarnation { id: "rs".into(), start_code: self.start_code }, term: 1 }
    }

    pub async fn open(&self, epoch: u64, dead: &[u64]) -> Result<OpenRegionsResponse, RemoteError> {
        let replay = dead.iter().map(|start_code| log_directory(*start_code)).collect();
        let regions =
            vec![open_regions_request::Region { info: self.region.to_wire(), epoch, replay, ..Default::default() }];
        self.call(OpenRegionsRequest {
            to: self.addressee(),
            schema: self.schema.clone(),
            regions,
            hold_millis: None,
            unclosed: vec![],
            archives: None,
        })
        .await
    }

    pub async fn close(&self, epoch: u64) {
        let regions = vec![RegionEpoch { info: self.region.to_wire(), epoch }];
        self.call(CloseRegionsRequest { to: self.addressee(), regions }).await.unwrap();
    }

    pub async fn flush(&self) -> Result<bool, RemoteError> {
        let request = FlushRegionRequest { region: self.region.specifier(), ..Default::default() };
        Ok(self.call(request).await?.flushed())
    }

    /// The one region that is open.
    pub fn region(&self) -> Arc<RegionHandle> {
        self.handle.service.incarnation().unwrap().regions.all().remove(0)
    }

    /// Asks for a compaction, and gives it the time that it needs.
    pub async fn compact(&self, rig: &Rig, major: bool) {
        self.region().compact(None, major);
        rig.env.sleep(Duration::from_millis(500)).await;
    }

    pub async fn mutate(&self, mutation: Mutation) -> Result<(), RemoteError> {
        let request = MutateRequest { region: self.region.specifier(), mutation, ..Default::default() };
        self.call(WithCells::from(request)).await.map(drop)
    }

    /// Writes `f:q` of each row.
    pub async fn put(&self, rows: &[&str], value: &str) {
        for row in rows {
            self.mutate(put(row, "f", value)).await.unwrap();
        }
    }

    pub async fn get(&self, get: hbase::Get) -> Result<Vec<String>, RemoteError> {
        Ok(shown(&self.call(WithCells::from(GetRequest { region: self.region.specifier(), get })).await?.cells))
    }

    pub async fn open_scanner(&self, scan: Scan, rows: u32) -> Result<WithCells<ScanResponse>, RemoteError> {
        let region = Some(self.region.specifier());
        self.scan(ScanRequest { region, scan: Some(scan), number_of_rows: Some(rows), ..Default::default() }).await
    }

    pub async fn scan(&self, request: ScanRequest) -> Result<WithCells<ScanResponse>, RemoteError> {
        self.call(WithCells::from(request)).await
    }

    /// Markers and every version too.
    pub async fn raw(&self) -> Vec<String> {
        shown(&self.open_scanner(raw_scan(), u32::MAX).await.unwrap().cells)
    }

    pub async fn everything(&self) -> Vec<String> {
        shown(&self.open_scanner(Scan::default(), u32::MAX).await.unwrap().cells)
    }
}

fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

pub fn put(row: &str, family: &str, value: &str) -> Mutation {
    let values = vec![Value { qualifier: Some("q".into()), value: Some(bytes(value)), ..Default::default() }];
    let families = vec![FamilyValues { family: bytes(family), values }];
    Mutation { row: Some(bytes(row)), kind: Some(Kind::Put.into()), families, ..Default::default() }
}

pub fn delete(row: &str) -> Mutation {
    Mutation { row: Some(bytes(row)), kind: Some(Kind::Delete.into()), ..Default::default() }
}

pub fn raw_scan() -> Scan {
    let attributes = vec![NamedBytes { name: "_raw_".into(), value: Some(vec![0xFF].into()) }];
    Scan { attributes, max_versions: Some(99), ..Scan::default() }
}

pub fn row(row: &str) -> hbase::Get {
    hbase::Get { row: bytes(row), ..Default::default() }
}

/// Each cell of a block as `row=value`.
pub fn shown(block: &[u8]) -> Vec<String> {
    let cells = CellRefs(block).map(Result::unwrap);
    cells.map(|cell| format!("{}={}", cell.key.row.escape_ascii(), cell.value.escape_ascii())).collect()
}

/// The class of the error that a call ended with, without its package.
pub fn class<T: std::fmt::Debug>(outcome: Result<T, RemoteError>) -> String {
    outcome.unwrap_err().class.rsplit('.').next().unwrap().into()
}
