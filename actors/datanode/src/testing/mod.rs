//! What the tests share: DataNodes on the simulated world, a scripted NameNode, and a bare client.

mod client;
mod namenode;

use std::time::Duration;

use bytes::BytesMut;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::{self, Packet};
use howdah_protocol::hdfs::{Block, NamespaceInfo, PacketHeader, PoolBlock, StorageInfo};
use howdah_protocol::{RemoteError, Rpc};
use howdah_runtime::sim::Sim;
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, Open, Settings, ipc};
use prost::Message;

use crate::{Config, Handle};
pub use client::{Client, write_request};
pub use namenode::{NameNode, Seen};

pub const POOL: &str = "BP-1-127.0.0.1-1";
pub const GENERATION: u64 = 1001;
/// Longer than any exchange on the simulated network, and shorter than any timer.
pub const MOMENT: Duration = Duration::from_millis(40);
/// Time for one heartbeat, and for what follows from it.
pub const A_BEAT: Duration = Duration::from_secs(4);

pub fn namespace(cluster: &str) -> NamespaceInfo {
    let storage = StorageInfo { namespace_id: 7, cluster_id: cluster.into(), ..StorageInfo::default() };
    NamespaceInfo { pool: POOL.into(), storage, capabilities: Some(1), ..NamespaceInfo::default() }
}

pub fn block(id: u64) -> PoolBlock {
    Block::new(id, GENERATION, 0).in_pool(POOL)
}

/// Bytes in which a shift by any number of chunks shows.
pub fn content(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Plain,
    Sync,
    Last,
}

pub fn packet(sequence: i64, offset: usize, data: &[u8], mark: Mark) -> Packet {
    packet_under(Checksum::CRC32C, sequence, offset, data, mark)
}

pub fn packet_under(checksum: Checksum, sequence: i64, offset: usize, data: &[u8], mark: Mark) -> Packet {
    let (last, sync) = (mark == Mark::Last, Some(mark == Mark::Sync));
    let header = PacketHeader { offset: offset as i64, sequence, last, data_length: data.len() as i32, sync };
    let mut frame = BytesMut::new();
    transfer::put_packet_header(&header, checksum.sums_length(data.len() as u64) as usize, &mut frame);
    checksum.compute(data, &mut frame);
    frame.extend_from_slice(data);
    Packet::take(&mut frame).unwrap().unwrap()
}

pub fn config(settings: &Settings, directories: &[&str]) -> Config {
    Config::from_settings(settings, directories.iter().map(Into::into).collect(), Vec::new()).unwrap()
}

/// Where the DataNode on `directory` keeps the finalized replicas of the blocks up to 255.
pub fn finalized(directory: &str) -> String {
    format!("/{directory}/current/{POOL}/current/finalized/subdir0/subdir0")
}

/// Changes a byte of a finalized replica behind its DataNode's back.
pub fn damage(sim: &Sim, directory: &str, id: u64, offset: u64) {
    let file = sim.env().disk().open(format!("{}/blk_{id}", finalized(directory)).as_ref(), Open::Write);
    file.unwrap().write_all_at(&[255], offset).unwrap();
}

pub struct Node {
    pub env: Env,
    pub handle: Handle,
}

impl Node {
    /// Starts a DataNode on the directory `/name`.
    pub async fn launch(sim: &Sim, name: &str, namenodes: &[&NameNode], settings: &Settings) -> Self {
        Self::launch_on(sim, &[&format!("/{name}")], namenodes, settings).await
    }

    pub async fn launch_on(sim: &Sim, directories: &[&str], namenodes: &[&NameNode], settings: &Settings) -> Self {
        let env = sim.env().role(&directories[0][1..]);
        let namenodes = namenodes.iter().map(|namenode| namenode.address.to_string()).collect();
        let config = Config { namenodes, ..config(settings, directories) };
        let [transfer, ipc] = [(); 2].map(|()| env.listen(([127, 0, 0, 1], 0).into()).unwrap());
        Self { handle: crate::start(env.clone(), config, transfer, ipc).await.unwrap(), env }
    }

    pub async fn ready(sim: &Sim, name: &str, namenode: &NameNode) -> Self {
        let node = Self::launch(sim, name, &[namenode], &Settings::default()).await;
        node.handle.ready().await.unwrap();
        node
    }

    pub async fn call_as<R>(&self, sim: &Sim, user: &str, request: R) -> Result<R::Reply, RemoteError>
    where
        R: Rpc<Reply: Message + Default> + Message,
    {
        let client = ipc::Client::new(sim.env(), self.handle.id().ipc_address().unwrap(), R::SERVICE, user);
        client.call(request).await.map_err(|error| match error {
            CallError::Remote(error) => error,
            CallError::Io(error) => panic!("no answer: {error}"),
        })
    }
}

pub fn on_three_nodes(story: impl AsyncFnOnce(&Sim, [&Node; 3])) {
    Sim::run(1, async |sim| story(&sim, cluster(&sim).await.1.each_ref()).await);
}

/// A NameNode and three DataNodes, in the directories `/a`, `/b` and `/c`.
pub async fn cluster(sim: &Sim) -> (NameNode, [Node; 3]) {
    let namenode = NameNode::start(sim);
    let ready = |name| Node::ready(sim, name, &namenode);
    let nodes = [ready("a").await, ready("b").await, ready("c").await];
    (namenode, nodes)
}
