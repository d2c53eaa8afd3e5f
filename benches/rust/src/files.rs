//! The NameNode's clients. They make a writer's calls, and send no byte of any block.

use std::num::NonZero;
use std::time::Duration;

use futures::future::try_join_all;
use howdah_protocol::hdfs::*;
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, ipc, process_user};

use crate::datanode::Fleet;
use crate::{Outcome, REPLICAS};

pub const FILE_BYTES: u64 = 4096;
const FILES_A_DIRECTORY: u64 = 1000;
const WRITERS_A_CONNECTION: u64 = 128;
const UNPACED_WRITERS: u64 = 512;
/// A paced writer begins a file this often. No `complete` takes as long, so none holds up the next file.
const WRITER_PERIOD: Duration = Duration::from_secs(2);
const READERS: u32 = 32;
const READER_PAUSE: Duration = Duration::from_millis(10);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
const FILES_CHECKED: u64 = 200;
const PROBE_PAUSE: Duration = Duration::from_millis(1);
const TOP: &str = "/files";

pub struct Clients<'a> {
    env: &'a Env,
    address: &'a str,
    files: u64,
}

/// Its name has 20 bytes.
fn path(file: u64) -> String {
    format!("{TOP}/{}/part-{file:015}", file / FILES_A_DIRECTORY)
}

impl<'a> Clients<'a> {
    pub fn new(env: &'a Env, address: &'a str, files: u64) -> Self {
        Self { env, address, files }
    }

    fn connect(&self) -> ipc::Client {
        ipc::Client::new(self.env, self.address, CLIENT_PROTOCOL, &process_user())
    }

    /// Gives how long each `complete` took.
    pub async fn write(&self, fleet: &Fleet, rate: Option<NonZero<u32>>) -> Outcome<Vec<Duration>> {
        let writers = rate.map_or(UNPACED_WRITERS, |rate| u64::from(rate.get()) * WRITER_PERIOD.as_secs());
        let connections: Vec<_> = (0..writers.div_ceil(WRITERS_A_CONNECTION)).map(|_| self.connect()).collect();
        let began = self.env.now();
        let writer = async |number: u64| {
            let (connection, mut latencies) = (number / WRITERS_A_CONNECTION, Vec::new());
            for file in (number..self.files).step_by(writers as usize) {
                if let Some(rate) = rate {
                    let due = began + Duration::from_secs(file) / rate.get();
                    self.env.sleep(due.saturating_duration_since(self.env.now())).await;
                }
                let client = format!("writer-{connection}");
                latencies.push(self.write_one(&connections[connection as usize], client, fleet, path(file)).await?);
            }
            Outcome::Ok(latencies)
        };
        Ok(try_join_all((0..writers).map(writer)).await?.concat())
    }

    async fn write_one(
        &self,
        namenode: &ipc::Client,
        client: String,
        fleet: &Fleet,
        path: String,
    ) -> Outcome<Duration> {
        let create = Create {
            path: path.clone(),
            permission: Permission { bits: 0o644 },
            client: client.clone(),
            flags: create_flag::CREATE,
            create_parent: true,
            replication: REPLICAS as u32,
            block_size: 128 << 20,
            ..Create::default()
        };
        let file_id = namenode.call(create).await?.status.and_then(|status| status.file_id);
        let add_block = AddBlock { path: path.clone(), client: client.clone(), file_id, ..AddBlock::default() };
        let located = namenode.call(add_block).await?.block;
        let block = PoolBlock { length: Some(FILE_BYTES), ..located.block };
        located.locations.iter().for_each(|node| fleet.store(&node.id, block.block()));
        let (complete, began) = (Complete { path, client, last: Some(block), file_id }, self.env.now());
        while !namenode.call(complete.clone()).await?.result {
            self.env.sleep(RETRY_PAUSE).await;
        }
        Ok(self.env.now() - began)
    }

    /// Ends when the NameNode has left safe mode and made a directory.
    pub async fn first_change(&self) -> Outcome {
        let (namenode, permission) = (self.connect(), Permission { bits: 0o755 });
        let mkdirs = Mkdirs { path: format!("/started-{}", self.env.random()), permission, ..Mkdirs::default() };
        loop {
            match namenode.call(mkdirs.clone()).await {
                Err(CallError::Remote(refusal)) if refusal.message.contains("safe mode") => {
                    self.env.sleep(RETRY_PAUSE).await;
                }
                made => return Ok(made.map(drop)?),
            }
        }
    }

    pub async fn check_replicas(&self) -> Outcome {
        let namenode = self.connect();
        for file in (0..FILES_CHECKED).map(|_| self.env.random() % self.files) {
            let found = namenode.call(GetBlockLocations { path: path(file), offset: 0, length: FILE_BYTES }).await?;
            let blocks = found.locations.unwrap_or_default().blocks;
            if !matches!(&blocks[..], [only] if only.locations.len() == REPLICAS) {
                return Err(format!("{} is not one block on {REPLICAS} DataNodes: {blocks:?}", path(file)).into());
            }
        }
        Ok(())
    }

    pub async fn sum_all(&self) -> Outcome {
        let files = self.connect().call(GetContentSummary { path: TOP.into() }).await?.summary.files;
        if files == self.files { Ok(()) } else { Err(format!("the summary has {files} files").into()) }
    }

    pub async fn delete_all(&self) -> Outcome {
        let is_deleted = self.connect().call(Delete { path: TOP.into(), recursive: true }).await?.result;
        if is_deleted { Ok(()) } else { Err("there was nothing to delete".into()) }
    }

    /// Asks for the root's status with hardly a pause, so that no stall goes unseen. Gives how long each call took.
    pub async fn probe(&self, length: Duration) -> Outcome<Vec<Duration>> {
        let (namenode, until, mut latencies) = (self.connect(), self.env.now() + length, Vec::new());
        while self.env.now() < until {
            let began = self.env.now();
            namenode.call(GetFileInfo { path: "/".into() }).await?;
            latencies.push(self.env.now() - began);
            self.env.sleep(PROBE_PAUSE).await;
        }
        Ok(latencies)
    }

    /// Gives how long each lookup took.
    pub async fn look_up(&self, length: Duration) -> Outcome<Vec<Duration>> {
        let until = self.env.now() + length;
        let reader = async |number: u32| {
            let (namenode, mut latencies) = (self.connect(), Vec::new());
            namenode.call(GetServerDefaults {}).await?;
            self.env.sleep(READER_PAUSE * number / READERS).await;
            while latencies.is_empty() || self.env.now() < until {
                let (path, began) = (path(self.env.random() % self.files), self.env.now());
                let status = namenode.call(GetFileInfo { path: path.clone() }).await?.status;
                latencies.push(self.env.now() - began);
                if status.is_none_or(|status| status.length != FILE_BYTES) {
                    return Err(format!("{path} is missing, or has the wrong length").into());
                }
                self.env.sleep(READER_PAUSE).await;
            }
            Outcome::Ok(latencies)
        };
        Ok(try_join_all((0..READERS).map(reader)).await?.concat())
    }
}
