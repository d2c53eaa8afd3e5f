//! The NameNode, driven by its messages on paused time.

mod acls;
mod checkpoints;
mod group;
mod journal;
mod journal_damage;
mod large_trees;
mod leases;
mod memory;
mod migration;
mod names;
mod open_blocks;
mod operator;
mod permissions;
mod placement;
mod protected;
mod quotas;
mod redundancy;
mod replay;
mod reports;
mod reshaping;
mod retries;
mod safe_mode;
mod snapshots;
mod status;
mod trash;
mod writing;
mod xattrs;

use std::time::Duration;

use actix::{Actor, Addr, Context, Handler};
use howdah_protocol::hdfs::block_change::Status;
use howdah_protocol::hdfs::*;
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Settings};

use crate::{Config, NameNode};

const DIRECTORY: &str = "/name";
const SUPERUSER: &str = "root";
const WRITER: &str = "writer";
const SECOND: Duration = Duration::from_secs(1);

type Result<T> = std::result::Result<T, RemoteError>;

#[derive(Clone)]
struct Rig {
    sim: Sim,
    settings: Settings,
    env: Env,
    namenode: Addr<NameNode>,
    user: &'static str,
}

/// Plays a DataNode with one storage.
struct Node {
    name: String,
    registration: Registration,
    pool: String,
}

fn with_namenode(story: impl AsyncFnOnce(Rig)) {
    with_settings(Settings::default(), story);
}

fn with_settings(settings: Settings, story: impl AsyncFnOnce(Rig)) {
    Sim::run(1, async |sim| story(Rig::open(sim, settings).await.unwrap()).await);
}

/// The simple name of the exception.
fn class_of<T: std::fmt::Debug>(result: Result<T>) -> String {
    result.unwrap_err().class.rsplit(['.', '$']).next().unwrap().trim_end_matches("Exception").into()
}

fn creation(path: &str) -> Create {
    Create {
        path: path.into(),
        permission: Permission { bits: 0o644 },
        client: WRITER.into(),
        flags: create_flag::CREATE,
        create_parent: true,
        replication: 3,
        block_size: 1 << 20,
        ..Create::default()
    }
}

fn sized(block: &PoolBlock, length: u64) -> PoolBlock {
    PoolBlock { length: Some(length), ..block.clone() }
}

fn nodes_of(block: &LocatedBlock) -> Vec<&str> {
    let mut names: Vec<_> = block.locations.iter().map(|node| &*node.id.uuid).collect();
    names.sort();
    names
}

impl Rig {
    async fn open(sim: Sim, mut settings: Settings) -> std::io::Result<Self> {
        // Most stories restart with no DataNode to report their blocks.
        settings.set_default("dfs.namenode.safemode.threshold-pct", 0);
        let env = sim.env().role("namenode");
        let config = Config::from_settings(&settings, DIRECTORY.into(), SUPERUSER)?;
        let namenode = crate::open(&env, config).await?.actor().clone();
        Ok(Self { sim, settings, env, namenode, user: SUPERUSER })
    }

    async fn after_power_loss(&self) -> Self {
        self.env.kill().await;
        self.sim.power_loss(DIRECTORY);
        Self::open(self.sim.clone(), self.settings.clone()).await.unwrap()
    }

    fn by(&self, user: &'static str) -> Self {
        Self { user, ..self.clone() }
    }

    async fn call<R: Rpc>(&self, request: R) -> Result<R::Reply>
    where
        NameNode: Handler<Call<R>> + Actor<Context = Context<NameNode>>,
    {
        self.namenode.send(Call::local(self.user, request)).await?
    }

    async fn wait(&self, seconds: u32) {
        self.sim.env().sleep(seconds * SECOND).await;
    }

    async fn mkdirs(&self, path: &str, bits: u32) -> Result<Verdict> {
        self.call(Mkdirs {
            path: path.into(),
            permission: Permission { bits },
            create_parent: true,
            ..Mkdirs::default()
        })
        .await
    }

    /// An empty closed file.
    async fn touch(&self, path: &str) -> Result<()> {
        self.call(creation(path)).await?;
        self.complete(path, None).await.map(|closed| assert!(closed))
    }

    async fn add_block(&self, path: &str, previous: Option<PoolBlock>) -> Result<LocatedBlock> {
        Ok(self
            .call(AddBlock { path: path.into(), client: WRITER.into(), previous, ..AddBlock::default() })
            .await?
            .block)
    }

    async fn complete(&self, path: &str, last: Option<PoolBlock>) -> Result<bool> {
        Ok(self.call(Complete { path: path.into(), client: WRITER.into(), last, file_id: None }).await?.result)
    }

    /// An open file with one block, of which nothing is reported.
    async fn begin(&self, path: &str) -> PoolBlock {
        self.call(creation(path)).await.unwrap();
        self.add_block(path, None).await.unwrap().block
    }

    /// A closed file with one block of 100 bytes.
    async fn write(&self, path: &str, nodes: &[Node]) -> PoolBlock {
        let block = sized(&self.begin(path).await, 100);
        for node in nodes {
            self.report(node, Status::Received, &block).await;
        }
        assert!(self.complete(path, Some(block.clone())).await.unwrap());
        block
    }

    async fn delete(&self, path: &str, recursive: bool) -> Result<bool> {
        Ok(self.call(Delete { path: path.into(), recursive }).await?.result)
    }

    async fn rename(&self, source: &str, target: &str) -> Result<bool> {
        Ok(self.call(Rename { source: source.into(), target: target.into() }).await?.result)
    }

    async fn rename2(&self, source: &str, target: &str, overwrite: bool) -> Result<Empty> {
        self.call(Rename2 { source: source.into(), target: target.into(), overwrite, to_trash: None }).await
    }

    async fn status(&self, path: &str) -> Option<FileStatus> {
        self.call(GetFileInfo { path: path.into() }).await.unwrap().status.map(|status| *status)
    }

    async fn list(&self, path: &str, start_after: &str) -> Result<Option<Listing>> {
        let start_after = start_after.to_owned().into();
        self.listing(GetPackedListing { path: path.into(), start_after, need_locations: false }).await
    }

    async fn listing(&self, request: GetPackedListing) -> Result<Option<Listing>> {
        Ok(self.call(request).await?.listing.map(|listing| prost::Message::decode(listing).unwrap()))
    }

    async fn locate(&self, path: &str) -> Result<LocatedBlocks> {
        self.call(GetPackedLocations { path: path.into(), offset: 0, length: i64::MAX as u64 }).await.map(unpack)
    }

    async fn is_closed(&self, path: &str) -> bool {
        self.call(IsFileClosed { path: path.into() }).await.unwrap().result
    }

    /// Every path below the root, with its status.
    async fn everything(&self) -> Vec<(String, FileStatus)> {
        let (mut found, mut ahead) = (Vec::new(), vec![String::new()]);
        while let Some(directory) = ahead.pop() {
            for entry in self.list(&format!("{directory}/"), "").await.unwrap().unwrap().entries {
                let path = format!("{directory}/{}", String::from_utf8_lossy(&entry.name));
                let status = self.status(&path).await.map(|status| FileStatus { name: entry.name.clone(), ..status });
                assert_eq!(status.as_ref(), Some(&entry), "a listing is encoded apart");
                ahead.extend((entry.kind() == file_status::Kind::Directory).then(|| path.clone()));
                found.push((path, entry));
            }
        }
        found.sort_by(|one, other| one.0.cmp(&other.0));
        found
    }

    async fn paths(&self) -> Vec<String> {
        self.everything().await.into_iter().map(|(path, _)| path).collect()
    }

    /// Registers the nodes `dn0`, `dn1` and so on.
    async fn nodes(&self, count: u32) -> Vec<Node> {
        let info = self.call(VersionRequest {}).await.unwrap().info;
        let mut nodes = Vec::new();
        for number in 0..count {
            let name = format!("dn{number}");
            let id = DatanodeId {
                ip: "127.0.0.1".into(),
                uuid: name.clone(),
                transfer_port: 9000 + number,
                ..DatanodeId::default()
            };
            let registration = Registration { id, storage: info.storage.clone(), ..Registration::default() };
            let registration = self.call(RegisterDatanode { registration }).await.unwrap().registration;
            let node = Node { name, registration, pool: info.pool.clone() };
            self.heartbeat(&node).await;
            nodes.push(node);
        }
        nodes
    }

    async fn heartbeat(&self, node: &Node) -> Vec<Command> {
        self.heartbeat_with_room(node, 1 << 30).await
    }

    async fn heartbeat_with_room(&self, node: &Node, room: u64) -> Vec<Command> {
        let usage = StorageUsage {
            storage_id: node.name.clone(),
            capacity: Some(1 << 31),
            remaining: Some(room),
            ..Default::default()
        };
        let heartbeat =
            Heartbeat { registration: node.registration.clone(), storages: vec![usage], ..Heartbeat::default() };
        self.call(heartbeat).await.unwrap().commands
    }

    /// The ids and generations that the next heartbeat is told to delete.
    async fn deletions(&self, node: &Node) -> Vec<(u64, u64)> {
        let commands = self.heartbeat(node).await.into_iter().filter_map(|command| command.blocks);
        let commands = commands.filter(|command| command.action() == block_command::Action::Invalidate);
        commands.flat_map(|command| command.blocks).map(|block| (block.id, block.generation)).collect()
    }

    async fn report(&self, node: &Node, status: Status, block: &PoolBlock) {
        let changes = vec![BlockChange { block: block.block(), status: status.into() }];
        let storages = vec![StorageChanges { storage_id: node.name.clone(), changes, storage: None }];
        self.call(BlockReceivedAndDeleted {
            registration: node.registration.clone(),
            pool: node.pool.clone(),
            storages,
        })
        .await
        .unwrap();
    }

    async fn report_all(&self, node: &Node, replicas: &[(&PoolBlock, ReplicaState)]) {
        let describe = |&(block, state): &(&PoolBlock, ReplicaState)| block_list::ReportedReplica {
            id: block.id,
            generation: block.generation,
            length: block.length(),
            state,
        };
        let storages = vec![StorageBlocks::in_buffers(
            Storage::disk(&node.name),
            &replicas.iter().map(describe).collect::<Vec<_>>(),
        )];
        self.call(BlockReport {
            registration: node.registration.clone(),
            pool: node.pool.clone(),
            storages,
            context: None,
        })
        .await
        .unwrap();
    }
}

fn unpack(reply: PackedLocationsReply) -> LocatedBlocks {
    prost::Message::decode(reply.locations.unwrap()).unwrap()
}
