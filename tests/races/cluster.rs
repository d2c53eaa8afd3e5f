//! What the scripts' commands do.

use std::collections::BTreeMap;
use std::time::Duration;

use actix::{Actor, Addr, Context, Handler};
use howdah_datanode::ibr::{IbrManager, ReplicaEvent, Report, TakeReport, Urgency};
use howdah_namenode::{Config, NameNode};
use howdah_protocol::hdfs::block_change::Status;
use howdah_protocol::hdfs::block_command::Action;
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::*;
use howdah_protocol::{Call, Rpc};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Settings};
use prost::Message as _;

const USER: &str = "root";
const WRITER: &str = "writer";
const HEARTBEAT_SECONDS: u64 = 3;
/// What a writer adds to a block each time that it has it open.
const WRITTEN_BYTES: u64 = 100;

pub struct Cluster {
    env: Env,
    namenode: Addr<NameNode>,
    pool: String,
    nodes: Vec<Node>,
    /// By path, each file's block as its writer will leave it.
    files: BTreeMap<String, Block>,
    trace: Vec<String>,
}

/// A DataNode with one storage.
struct Node {
    name: String,
    storage: String,
    registration: Registration,
    disk: BTreeMap<u64, ReportedReplica>,
    ibr_manager: Addr<IbrManager>,
    in_flight: Option<Report>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Request,
    Reply,
}

impl Cluster {
    pub async fn start(sim: &Sim) -> Self {
        let (env, settings) = (sim.env().clone(), Settings::default().with("howdah.balancer.threshold", 0));
        let config = Config::from_settings(&settings, "/name".into(), USER).unwrap();
        let listener = env.listen("127.0.0.1:8020".parse().unwrap()).unwrap();
        let namenode = howdah_namenode::start(env.role("namenode"), config, listener).await.unwrap().actor().clone();
        Self { env, namenode, pool: String::new(), nodes: Vec::new(), files: BTreeMap::new(), trace: Vec::new() }
    }

    pub fn take_trace(&mut self) -> String {
        std::mem::take(&mut self.trace).join("\n")
    }

    pub async fn add_nodes(&mut self, count: u32) {
        let info = self.call(VersionRequest {}).await.info;
        self.pool = info.pool;
        for number in 0..count {
            let (name, node) = (format!("dn{number}"), self.nodes.len());
            let id = DatanodeId {
                ip: "127.0.0.1".into(),
                uuid: name.clone(),
                transfer_port: 9000 + number,
                ..Default::default()
            };
            let registration = Registration { id, storage: info.storage.clone(), ..Default::default() };
            let ibr_manager = IbrManager::start(&self.env.role(&name), "namenode", Duration::ZERO);
            let storage = name.clone();
            self.nodes.push(Node { name, storage, registration, disk: BTreeMap::new(), ibr_manager, in_flight: None });
            self.register(node).await;
            self.heartbeat(node).await;
            self.full_report(node).await;
        }
    }

    pub async fn create(&mut self, path: &str, replication: u32, pipeline: &[usize]) {
        let (path, client, flags) = (path.to_owned(), WRITER.to_owned(), create_flag::CREATE);
        let creation = Create { path: path.clone(), client: client.clone(), flags, ..Default::default() };
        self.call(Create { replication, block_size: 1 << 20, ..creation }).await;
        let others = (0..self.nodes.len()).filter(|node| !pipeline.contains(node));
        let excluded = others.map(|node| self.id_of(node).into()).collect();
        let block =
            self.call(AddBlock { path: path.clone(), client, excluded, ..Default::default() }).await.block.block;
        self.files.insert(path, Block::new(block.id, block.generation, WRITTEN_BYTES));
    }

    pub async fn append(&mut self, path: &str) {
        let reply = self.call(Append { path: path.into(), client: WRITER.into(), ..Default::default() }).await;
        let block = reply.block.unwrap().block;
        self.files.insert(path.into(), Block::new(block.id, block.generation, block.length() + WRITTEN_BYTES));
    }

    pub async fn update_pipeline(&mut self, path: &str, pipeline: &[usize]) {
        let (old_block, client) = (self.block_of(path), WRITER.to_owned());
        let renewal = UpdateBlockForPipeline { block: old_block.clone(), client: client.clone() };
        let new_block = self.call(renewal).await.block.block;
        self.files.insert(path.into(), new_block.block());
        let nodes = pipeline.iter().map(|node| self.id_of(*node)).collect();
        self.call(UpdatePipeline { old_block, new_block, client, nodes, ..Default::default() }).await;
    }

    pub async fn complete(&mut self, path: &str) {
        let last = Some(self.block_of(path));
        let is_closed =
            self.call(Complete { path: path.into(), client: WRITER.into(), last, file_id: None }).await.result;
        self.trace.push(if is_closed { "closed" } else { "not replicated yet" }.into());
    }

    pub async fn write(&mut self, path: &str, replication: u32, holders: &[usize]) {
        self.create(path, replication, holders).await;
        for &node in holders {
            self.change_replica(node, path, Status::Received).await;
            self.ibr(node).await;
        }
        self.trace.clear();
        self.complete(path).await;
    }

    pub async fn set_replication(&self, path: &str, replication: u32) {
        self.call(SetReplication { path: path.into(), replication }).await;
    }

    pub async fn report_corrupt(&self, node: usize, path: &str) {
        let accused =
            LocatedBlock { block: self.block_of(path), locations: vec![self.id_of(node).into()], ..Default::default() };
        self.call(ReportBadBlocks { blocks: vec![accused] }).await;
    }

    pub async fn change_replica(&mut self, node: usize, path: &str, status: Status) {
        self.change(node, self.files[path], status).await;
    }

    pub fn lose_replica(&mut self, node: usize, path: &str) {
        self.nodes[node].disk.remove(&self.files[path].id);
    }

    pub fn replace_disk(&mut self, node: usize) {
        self.nodes[node].storage.push('+');
        self.nodes[node].disk.clear();
    }

    pub async fn begin_ibr(&mut self, node: usize) {
        let report = self.nodes[node].ibr_manager.send(TakeReport(Urgency::Now)).await.unwrap();
        for change in report.iter().flat_map(|report| &report.storages).flat_map(|storage| &storage.changes) {
            self.trace.push(format!("dn{node} reports {:?} {}", change.status(), self.name_of(change.block)));
        }
        self.nodes[node].in_flight = report;
    }

    pub async fn end_ibr(&mut self, node: usize, loss: Option<Loss>) {
        let Some(Report { storages, receipt }) = self.nodes[node].in_flight.take() else { return };
        if loss != Some(Loss::Request) {
            let (registration, pool) = (self.nodes[node].registration.clone(), self.pool.clone());
            self.call(BlockReceivedAndDeleted { registration, pool, storages }).await;
        }
        if loss.is_none() {
            receipt.acknowledge();
        }
    }

    pub async fn ibr(&mut self, node: usize) {
        self.begin_ibr(node).await;
        self.end_ibr(node, None).await;
    }

    pub async fn register(&self, node: usize) {
        self.call(RegisterDatanode { registration: self.nodes[node].registration.clone() }).await;
    }

    pub async fn full_report(&self, node: usize) {
        let Node { storage, registration, disk, .. } = &self.nodes[node];
        let storages = vec![StorageBlocks::in_buffers(Storage::disk(storage), &Vec::from_iter(disk.values().copied()))];
        self.call(BlockReport { registration: registration.clone(), pool: self.pool.clone(), storages, context: None })
            .await;
    }

    /// Gives each block of the reply's commands, with the node to copy it to unless it is to be deleted.
    pub async fn heartbeat(&mut self, node: usize) -> Vec<(Block, Option<usize>)> {
        let Node { storage, registration, .. } = &self.nodes[node];
        let (capacity, remaining) = (Some(1 << 31), Some(1 << 30));
        let storages = vec![StorageUsage { storage_id: storage.clone(), capacity, remaining, ..Default::default() }];
        let reply = self.call(Heartbeat { registration: registration.clone(), storages, ..Default::default() }).await;
        let mut orders = Vec::new();
        for command in reply.commands.into_iter().map(|command| command.blocks.expect("a command about blocks")) {
            for (at, &block) in command.blocks.iter().enumerate() {
                let target = (command.action() == Action::Transfer).then(|| &command.targets[at].nodes[0].id.uuid);
                self.trace.push(match target {
                    Some(target) => format!("dn{node} is told to copy {} to {target}", self.name_of(block)),
                    None => format!("dn{node} is told to delete {}", self.name_of(block)),
                });
                orders.push((block, self.nodes.iter().position(|node| Some(&node.name) == target)));
            }
        }
        orders
    }

    pub async fn wait(&self, seconds: u64) {
        self.env.sleep(Duration::from_secs(seconds)).await;
    }

    pub async fn run(&mut self, seconds: u64) {
        for _ in 0..seconds / HEARTBEAT_SECONDS {
            self.wait(HEARTBEAT_SECONDS).await;
            for node in 0..self.nodes.len() {
                self.ibr(node).await;
                for (block, target) in self.heartbeat(node).await {
                    let has_it = self.nodes[node].disk.contains_key(&block.id);
                    assert!(has_it || target.is_none(), "dn{node} is told to copy a block that it lacks");
                    let (changed, status) = target.map_or((node, Status::Deleted), |target| (target, Status::Received));
                    self.change(changed, block, status).await;
                    self.ibr(changed).await;
                }
            }
        }
    }

    pub async fn show(&mut self, path: &str) {
        let reply = self.call(GetPackedLocations { path: path.into(), offset: 0, length: i64::MAX as u64 }).await;
        let located = LocatedBlocks::decode(reply.locations.unwrap()).unwrap().last_block.unwrap();
        let mut listed: Vec<_> = located.locations.iter().map(|node| &*node.id.uuid).collect();
        listed.sort();
        let holders = self.nodes.iter().filter(|node| node.disk.contains_key(&located.block.id));
        let (holders, remark) =
            (Vec::from_iter(holders.map(|node| &*node.name)), if located.corrupt { " as corrupt" } else { "" });
        self.trace.push(format!("listed [{}]{remark}, on disk [{}]", listed.join(" "), holders.join(" ")));
    }

    pub async fn stats(&mut self) {
        let FsStats { missing_blocks, corrupt_blocks, under_replicated, .. } = self.call(GetFsStats {}).await;
        self.trace
            .push(format!("missing={missing_blocks} corrupt={corrupt_blocks} under-replicated={under_replicated}"));
    }

    async fn change(&mut self, node: usize, block: Block, status: Status) {
        let Node { storage, disk, ibr_manager, .. } = &mut self.nodes[node];
        let replica =
            |state| ReportedReplica { id: block.id, generation: block.generation, length: block.length(), state };
        match status {
            Status::Receiving => disk.insert(block.id, replica(ReplicaState::Rbw)),
            Status::Received => disk.insert(block.id, replica(ReplicaState::Finalized)),
            Status::Deleted => disk.remove(&block.id),
        };
        ibr_manager.send(ReplicaEvent { storage: storage.as_str().into(), block, status }).await.unwrap();
    }

    async fn call<R: Rpc>(&self, request: R) -> R::Reply
    where
        NameNode: Handler<Call<R>> + Actor<Context = Context<NameNode>>,
    {
        self.namenode.send(Call::local(USER, request)).await.unwrap().unwrap()
    }

    fn id_of(&self, node: usize) -> DatanodeId {
        self.nodes[node].registration.id.clone()
    }

    fn block_of(&self, path: &str) -> PoolBlock {
        self.files[path].in_pool(&self.pool)
    }

    /// With its generation, if that is not the file's latest.
    fn name_of(&self, block: Block) -> String {
        let (path, latest) = self.files.iter().find(|(_, it)| it.id == block.id).expect("a block of a script's file");
        if block.generation == latest.generation {
            path.clone()
        } else {
            format!("{path} of generation {}", block.generation)
        }
    }
}
