//! DataNodes without disks. Each is an actor beside a real [`IbrManager`], with a connection of its own on which it makes
//! a real DataNode's calls, one at a time. It obeys no command.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use actix::{Actor, Addr, AsyncContext, AtomicResponse, Context, Handler, Message, WrapFuture};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use howdah_datanode::ibr::{Attach, IbrManager, ReplicaEvent, Report, TakeReport, Urgency, Wake};
use howdah_protocol::hdfs::block_change::Status;
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::*;
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, ipc, process_user};

use crate::files::FILE_BYTES;
use crate::{Outcome, REPLICAS};

const HEARTBEAT: Duration = Duration::from_secs(3);
const CONNECT_PAUSE: Duration = Duration::from_millis(5);
/// As many as either NameNode gives leases for.
const REPORTS_AT_ONCE: usize = 6;
const CAPACITY: u64 = 1 << 50;
/// Ports only tell the nodes apart: nothing listens on them, and nothing connects.
const FIRST_PORT: u32 = 20_000;
/// Both NameNodes number their blocks and generations from here.
const FIRST_BLOCK: (u64, u64) = ((1 << 30) + 1, 1001);

pub struct Fleet {
    nodes: Vec<(Arc<Link>, Addr<DataNode>)>,
}

struct Link {
    namenode: ipc::Client,
    registration: Registration,
    pool: String,
    storage: Arc<str>,
    changes: Addr<IbrManager>,
    incremental_reports: AtomicU64,
    full_reports: AtomicU64,
}

struct DataNode {
    env: Env,
    link: Arc<Link>,
}

struct ReportAll(StorageBlocks);

impl Message for ReportAll {
    type Result = Outcome;
}

impl Fleet {
    /// Waits for the NameNode to serve. Connections run on the thread that makes them, so call it from the fleet's.
    pub async fn join(env: Env, address: String, count: u16, interval: Duration) -> Outcome<Self> {
        let (env, address) = (&env, &address);
        let namespace = loop {
            match connect(env, address).call(VersionRequest {}).await {
                Err(CallError::Io(_)) => env.sleep(CONNECT_PAUSE).await,
                Err(CallError::Remote(starting)) if starting.is(exception::RETRIABLE) => env.sleep(CONNECT_PAUSE).await,
                reply => break reply?.info,
            }
        };
        let node = async |number: u16| {
            let link = Arc::new(Link::register(env, address, &namespace, number, interval).await?);
            let node = DataNode { env: env.clone(), link: link.clone() };
            Outcome::Ok((link, env.start_actor(|_| node)))
        };
        Ok(Self { nodes: try_join_all((0..count).map(node)).await? })
    }

    pub async fn report(&self, node: usize, holding: &StorageBlocks) -> Outcome {
        self.nodes[node].1.send(ReportAll(holding.clone())).await?
    }

    pub async fn report_all(&self, holdings: &[StorageBlocks]) -> Outcome {
        let reports = stream::iter(0..holdings.len()).map(|node| self.report(node, &holdings[node]));
        reports.buffer_unordered(REPORTS_AT_ONCE).try_collect().await
    }

    /// As if the node had been sent the block.
    pub fn store(&self, node: &DatanodeId, block: Block) {
        let (link, _) = &self.nodes[(node.transfer_port - FIRST_PORT) as usize];
        for status in [Status::Receiving, Status::Received] {
            link.changes.do_send(ReplicaEvent { storage: link.storage.clone(), block, status });
        }
    }

    /// Incremental and full ones.
    pub fn reports_sent(&self) -> (u64, u64) {
        let links = || self.nodes.iter().map(|(link, _)| link);
        (
            links().map(|link| link.incremental_reports.load(Relaxed)).sum(),
            links().map(|link| link.full_reports.load(Relaxed)).sum(),
        )
    }
}

/// For each of `count` nodes, its share of the first `blocks` that a NameNode issues.
pub fn holdings(count: usize, blocks: u64) -> Vec<StorageBlocks> {
    let replica = |number: u64| ReportedReplica {
        id: FIRST_BLOCK.0 + number,
        generation: FIRST_BLOCK.1 + number,
        length: FILE_BYTES,
        state: ReplicaState::Finalized,
    };
    let share = |node: usize| {
        let mut places: [u64; REPLICAS] = std::array::from_fn(|copy| ((node + copy) % count) as u64);
        places.sort_unstable();
        let numbers = (0..blocks).step_by(count).flat_map(|round| places.map(|place| round + place));
        let replicas: Vec<_> = numbers.filter(|number| *number < blocks).map(replica).collect();
        StorageBlocks::in_buffers(Storage::disk(&storage_of(node)), &replicas)
    };
    (0..count).map(share).collect()
}

fn storage_of(node: usize) -> String {
    format!("DS-{node}")
}

fn connect(env: &Env, address: &str) -> ipc::Client {
    ipc::Client::new(env, address, DATANODE_PROTOCOL, &process_user())
}

impl Link {
    async fn register(
        env: &Env,
        address: &str,
        namespace: &NamespaceInfo,
        number: u16,
        interval: Duration,
    ) -> Outcome<Self> {
        let (port, uuid) = (FIRST_PORT + u32::from(number), env.random_uuid());
        let (ip, host) = ("127.0.0.1".into(), "localhost".into());
        let layout_version = DATANODE_LAYOUT_VERSION.cast_unsigned();
        let registration = Registration {
            id: DatanodeId { ip, host, uuid, transfer_port: port, http_port: port, ipc_port: port },
            storage: StorageInfo { layout_version, ..namespace.storage.clone() },
            keys: BlockKeys::default(),
            software_version: SOFTWARE_VERSION.into(),
        };
        let namenode = connect(env, address);
        let link = Self {
            registration: namenode.call(RegisterDatanode { registration }).await?.registration,
            namenode,
            pool: namespace.pool.clone(),
            storage: storage_of(number.into()).into(),
            changes: IbrManager::start(env, &number.to_string(), interval),
            incremental_reports: AtomicU64::new(0),
            full_reports: AtomicU64::new(0),
        };
        link.heartbeat().await.map(|()| link)
    }

    async fn heartbeat(&self) -> Outcome {
        let usage = StorageUsage {
            storage_id: self.storage.to_string(),
            capacity: Some(CAPACITY),
            remaining: Some(CAPACITY),
            storage: Some(Storage::disk(&self.storage)),
            ..StorageUsage::default()
        };
        let registration = self.registration.clone();
        self.namenode.call(Heartbeat { registration, storages: vec![usage], ..Heartbeat::default() }).await?;
        self.report_changes(Urgency::Now).await
    }

    async fn report_changes(&self, urgency: Urgency) -> Outcome {
        let Some(Report { storages, receipt }) = self.changes.send(TakeReport(urgency)).await? else { return Ok(()) };
        let (registration, pool) = (self.registration.clone(), self.pool.clone());
        self.namenode.call(BlockReceivedAndDeleted { registration, pool, storages }).await?;
        receipt.acknowledge();
        self.incremental_reports.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Without a lease, as when an operator forces it. So the NameNode cannot make the nodes take turns.
    async fn report_all(&self, holding: StorageBlocks, report_id: i64) -> Outcome {
        let (registration, pool) = (self.registration.clone(), self.pool.clone());
        let context = Some(block_report::Context { total_calls: 1, this_call: 0, report_id, lease: Some(0) });
        self.namenode.call(BlockReport { registration, pool, storages: vec![holding], context }).await?;
        self.full_reports.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Keeps open the call that Howdah's DataNodes do. Apache's NameNode refuses it.
    async fn await_commands(self: Arc<Self>) -> Outcome {
        loop {
            match self.namenode.call(AwaitCommands { datanode_uuid: self.registration.id.uuid.clone() }).await {
                Ok(wanted) if wanted.result => self.heartbeat().await?,
                Ok(_) => {}
                Err(CallError::Remote(_)) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl DataNode {
    /// A failed call ends the whole fleet, and so the work.
    fn must<F: Future<Output = Outcome>>(&self, call: F) -> impl Future<Output = ()> + use<F> {
        let env = self.env.clone();
        async move { call.await.unwrap_or_else(|error| env.fail(error)) }
    }

    fn beat(&mut self, context: &mut Context<Self>) {
        let link = self.link.clone();
        context.wait(self.must(async move { link.heartbeat().await }).into_actor(self));
        context.run_later(HEARTBEAT, Self::beat);
    }
}

impl Actor for DataNode {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.link.changes.do_send(Attach(context.address().recipient()));
        self.env.spawn(self.must(self.link.clone().await_commands()));
        context.run_later(HEARTBEAT.mul_f64(self.env.random() as f64 / u64::MAX as f64), Self::beat);
    }
}

impl Handler<Wake> for DataNode {
    type Result = ();

    fn handle(&mut self, _: Wake, context: &mut Context<Self>) {
        let link = self.link.clone();
        context.wait(self.must(async move { link.report_changes(Urgency::IfDue).await }).into_actor(self));
    }
}

impl Handler<ReportAll> for DataNode {
    type Result = AtomicResponse<Self, Outcome>;

    fn handle(&mut self, ReportAll(holding): ReportAll, _: &mut Context<Self>) -> Self::Result {
        let (link, id) = (self.link.clone(), self.env.random().cast_signed());
        AtomicResponse::new(Box::pin(async move { link.report_all(holding, id).await }.into_actor(self)))
    }
}
