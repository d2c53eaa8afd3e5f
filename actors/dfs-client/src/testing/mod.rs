//! A scripted NameNode and three scripted DataNodes on the simulated Env. They hold one file, whatever its path.

mod datanode;
mod namenode;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hdfs::{DatanodeId, DatanodeInfo, LocatedBlocks};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Listener, Watched};

use crate::{Config, DfsClient, FileSystem};
pub use datanode::Behaviour;

pub const BLOCK_BYTES: usize = 16 << 10;
const NAMENODE_PORT: u16 = 8020;

/// Bytes that follow from their offsets.
pub fn contents(range: Range<usize>) -> Bytes {
    range.map(|offset| ((offset as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8).collect()
}

#[derive(Default)]
pub struct Script {
    /// What the servers were asked, in order.
    pub seen: Vec<String>,
    /// The next calls of these methods fail with these classes.
    pub refusals: VecDeque<(&'static str, &'static str)>,
    /// How many more times `complete` says no.
    pub incomplete: usize,
    pub manners: [Behaviour; 3],
    pub file_id: u64,
    pub blocks: Vec<Block>,
    /// Whether the last block is still being written.
    pub open: bool,
    /// Further fields of the answer to `getBlockLocations`.
    pub extras: LocatedBlocks,
    blocks_made: u64,
    generations_issued: u64,
}

pub struct Block {
    pub id: u64,
    pub nodes: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Script {
    /// Makes the file these bytes, in new blocks on these nodes.
    pub fn store(&mut self, bytes: &[u8], nodes: &[usize]) {
        self.blocks.clear();
        bytes.chunks(BLOCK_BYTES).for_each(|bytes| self.add_block(nodes.to_vec(), bytes));
    }

    fn add_block(&mut self, nodes: Vec<usize>, bytes: &[u8]) {
        self.blocks_made += 1;
        self.blocks.push(Block { id: self.blocks_made, nodes, bytes: bytes.to_vec() });
    }

    fn block(&mut self, id: u64) -> Option<&mut Block> {
        self.blocks.iter_mut().find(|block| block.id == id)
    }
}

fn node(index: usize) -> DatanodeInfo {
    let (transfer_port, ipc_port) = (9000 + index as u32, 9100 + index as u32);
    DatanodeId { ip: "127.0.0.1".into(), uuid: index.to_string(), transfer_port, ipc_port, ..DatanodeId::default() }
        .into()
}

fn listen(env: &Env, port: u16) -> Listener {
    env.listen(([127, 0, 0, 1], port).into()).unwrap()
}

pub struct Stage {
    pub sim: Sim,
    pub script: Watched<Script>,
    pub client: Env,
    pub fs: FileSystem,
}

impl Stage {
    pub fn run(story: impl AsyncFnOnce(Stage)) {
        Sim::run(1, async |sim| {
            let (env, script) = (sim.env().clone(), Watched::default());
            namenode::start(&env, &script);
            (0..3).for_each(|index| datanode::start(&env, &script, index));
            let client = env.role("client");
            let namenode = format!("127.0.0.1:{NAMENODE_PORT}");
            let fs = DfsClient::start(client.clone(), namenode, Config::new("ada")).file_system();
            story(Stage { sim, script, client, fs }).await;
            assert_eq!(env.failure(), None);
        });
    }

    pub async fn pass(&self, seconds: u64) {
        self.sim.env().sleep(Duration::from_secs(seconds)).await;
    }

    pub fn set_behaviour(&self, node: usize, behaviour: Behaviour) {
        self.script.update(|script| script.manners[node] = behaviour);
    }

    /// What the servers were asked that starts with one of these words.
    pub fn seen(&self, words: &[&str]) -> Vec<String> {
        let wanted = |line: &&String| words.iter().any(|word| line.starts_with(word));
        self.script.read(|script| script.seen.iter().filter(wanted).cloned().collect())
    }

    pub fn stored(&self) -> Vec<u8> {
        self.script.read(|script| script.blocks.iter().flat_map(|block| block.bytes.clone()).collect())
    }
}
