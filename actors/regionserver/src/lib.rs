//! Howdah's RegionServer: it serves the rows of the regions that the Master gives it, and keeps them on a file system.
//!
//! ```text
//! RegionServer ─ registers, holds the lease and the catalog, takes the Master's orders
//!   └─ Incarnation ─▶ Region ─▶ Wal, Flusher, Compactor ─▶ Files
//! service ─ clients' calls: writes go to a Region; reads take a snapshot of its stores, and cross no mailbox
//! ```

mod clock;
mod compactor;
mod config;
mod files;
mod flusher;
mod hfile;
mod incarnation;
mod janitor;
mod memory;
pub mod migrate;
mod nonces;
mod region;
mod replication;
mod room;
mod row_clock;
mod row_locks;
mod server;
mod service;
mod store;
mod wal;

use std::io;
use std::sync::Arc;

use actix::Addr;
use howdah_dfs_client::DfsClient;
use howdah_protocol::RemoteError;
use howdah_runtime::{Env, Listener, Placement};
use howdah_table_model::RegionInfo;

pub use config::{Config, Tuning, size_caches};
pub use service::ScannerStatus;

use server::{Connect, RegionServer, Retire};
use service::Service;

/// For the benchmarks of hot loops, and the fuzz targets.
#[doc(hidden)]
pub mod internals {
    pub use crate::clock::Sequence;
    pub use crate::files::{Input, Pending};
    pub use crate::hfile::{BlockCache, FileOptions, HFile, HFileWriter};
    pub use crate::store::{
        FamilyQuery, ListedFile, Merge, Pace, Query, ReadStep, RowRange, Rows, Store, Stores, Wanted,
    };
    pub use crate::wal::{Edit, Record, RecordReader, put_file_header};
}

/// Declares an actor's messages and their results.
macro_rules! messages {
    ($($message:ty => $result:ty),+) => {$(
        impl actix::Message for $message {
            type Result = $result;
        }
    )+};
}
pub(crate) use messages;

/// A running RegionServer. It lives as long as its Env, whatever becomes of this handle.
pub struct RegionServerHandle {
    env: Env,
    service: Service,
    server: Addr<RegionServer>,
}

/// What a serving RegionServer holds.
pub struct Load {
    pub regions: Vec<howdah_protocol::hbase::RegionMetrics>,
    pub memstore_bytes: usize,
    pub memstore_limit: usize,
}

/// Returns once the Master has given the server its first lease, and waits for as long as the Master is down.
pub async fn start(env: Env, config: Config, listener: Listener) -> io::Result<RegionServerHandle> {
    let (namenode, dfs) = (config.namenode.clone(), config.dfs.for_upkeep());
    let connect = move |env: &Env| Arc::new(DfsClient::start(env.clone(), &namenode, dfs.clone()).file_system()) as _;
    start_on(env, config, listener, Arc::new(connect)).await
}

async fn start_on(env: Env, config: Config, listener: Listener, connect: Connect) -> io::Result<RegionServerHandle> {
    let service = Service::default();
    let (server, admitted) = RegionServer::start(&env, config, listener.address(), connect, service.clone());
    RegionServer::route(&server, service.router()).serve(&env, listener, Placement::Spread);
    // A broken log ends its incarnation, and with that the whole role.
    let role = env.clone();
    env.spawn(async move {
        role.failed().await;
        drop(role.kill());
    });
    match admitted.await {
        Ok(()) => Ok(RegionServerHandle { env, service, server }),
        Err(_) => Err(io::Error::other(env.failure().unwrap_or_else(|| "the RegionServer was stopped".into()))),
    }
}

impl RegionServerHandle {
    /// Fails as a read would, while the server has no lease.
    pub fn load(&self) -> Result<Load, RemoteError> {
        let incarnation = self.service.incarnation()?;
        incarnation.check_lease()?;
        let (regions, memory) = (incarnation.regions.all(), &incarnation.shared.memory);
        let regions = regions.iter().map(|it| howdah_table_model::region_metrics(it.info(), &it.load())).collect();
        Ok(Load { regions, memstore_bytes: memory.used(), memstore_limit: memory.budget() })
    }

    /// The regions that it would answer a read of now.
    pub fn served(&self) -> Vec<RegionInfo> {
        let serving = self.service.incarnation().ok().filter(|incarnation| incarnation.check_lease().is_ok());
        serving.iter().flat_map(|incarnation| incarnation.regions.all()).map(|region| region.info().clone()).collect()
    }

    /// The open scanners, oldest first.
    pub fn scanners(&self) -> Vec<ScannerStatus> {
        self.service.incarnation().map(|incarnation| incarnation.scanners.list()).unwrap_or_default()
    }

    /// Ends a scanner as the end of its lease would. Says whether there was one.
    pub fn expire_scanner(&self, id: u64) -> bool {
        self.service.incarnation().is_ok_and(|incarnation| incarnation.scanners.expire_now(id))
    }

    /// Does that to every open scanner, and gives their number.
    pub fn expire_scanners(&self) -> usize {
        self.scanners().iter().filter(|scanner| self.expire_scanner(scanner.id)).count()
    }

    /// Ends the role. It closes its regions, so the next start replays nothing.
    pub async fn stop(&self) -> io::Result<()> {
        let outcome = match self.server.send(Retire).await {
            Ok(Some(graceful_stop)) => graceful_stop.run(&self.env).await.map_err(io::Error::other),
            _ => Ok(()),
        };
        self.env.kill().await;
        outcome
    }
}

fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, bytes) as u32
}

#[cfg(test)]
mod tests;
