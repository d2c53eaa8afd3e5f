//! One life of the server, from its registration until the Master declares it dead: its lease, log and regions.
//!
//! All its tasks are in one scope, so they end together and leave nothing behind for the next life.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::Recipient;
use futures::future::try_join_all;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::{OpenRegionsRequest, RegionEpoch, RegisterResponse};
use howdah_protocol::hbase::exception::{NOT_SERVING_REGION, refusal};
use howdah_runtime::Env;
use howdah_runtime::lease::LeaseEvent;
use howdah_table_model::{RegionInfo, Schema};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::Config;
use crate::clock::HybridClock;
use crate::files::Files;
use crate::flusher::Flusher;
use crate::memory::Memory;
use crate::region::{Assignment, RegionHandle, Regions, Shared, recover, region_key};
use crate::server::Lease;
use crate::service::Scanners;
use crate::wal::{CloseLog, RegionKey, Wal};

/// The last epoch at which a region was closed here. Its lock makes the orders for that region take turns.
type ClosedAt = Option<u64>;

pub struct Incarnation {
    pub start_code: u64,
    /// Between the Master's clock and any server's.
    pub max_skew: Duration,
    pub shared: Arc<Shared>,
    pub regions: Regions,
    pub scanners: Scanners,
    pub lease: Arc<Lease>,
    turns: Mutex<BTreeMap<RegionKey, Arc<tokio::sync::Mutex<ClosedAt>>>>,
}

impl Incarnation {
    pub fn start(
        env: Env,
        files: Arc<dyn Files>,
        config: &Config,
        registration: &RegisterResponse,
        lease_events: Recipient<LeaseEvent<u64>>,
    ) -> Self {
        let (tuning, regions) = (config.tuning, Regions::default());
        let memory = Arc::new(Memory::new(tuning.memory_budget));
        let wal = Wal::start(&env, files.clone(), registration.log_directory.clone(), tuning, regions.clone());
        let flusher = Flusher::start(&env, regions.clone(), memory.clone());
        let (root, clock) = (config.root.clone(), HybridClock::default());
        Self {
            start_code: registration.start_code,
            max_skew: Duration::from_millis(registration.max_skew_millis),
            regions,
            scanners: Scanners::start(&env, registration.serial, &tuning, lease_events),
            lease: Lease::new(&env, files.clone(), &registration.log_directory),
            turns: Mutex::default(),
            shared: Arc::new(Shared { env, files, root, tuning, clock, memory, wal, flusher }),
        }
    }

    /// A read checks this after it takes its read point: until the lease ends, no other server has the regions.
    pub fn check_lease(&self) -> Result<(), RemoteError> {
        self.lease.check()
    }

    pub async fn open_regions(&self, order: OpenRegionsRequest) -> Result<(), RemoteError> {
        let schema = Arc::new(Schema::from_wire(order.schema)?);
        // Turns are taken in the order of the keys, so two orders never wait for each other.
        let mut ordered = BTreeMap::new();
        for region in order.regions {
            let info = RegionInfo::from_wire(&region.info)?;
            ordered.insert(region_key(&info), Assignment { info, epoch: region.epoch, dead_logs: region.replay });
        }
        let (mut turns, mut assignments) = (Vec::new(), Vec::new());
        for (key, assignment) in ordered {
            let mut closed_at = self.turn(key).await;
            let open_at = self.regions.get(&key).map(|region| region.epoch);
            if Some(assignment.epoch) <= *closed_at || Some(assignment.epoch) < open_at {
                let name = assignment.info.name().escape_ascii();
                return Err(refusal(format!("epoch {} of the region {name} is over", assignment.epoch)));
            }
            if open_at != Some(assignment.epoch) {
                if let Some(earlier) = open_at {
                    self.close(&key, earlier, &mut closed_at).await?;
                }
                assignments.push(assignment);
            }
            turns.push(closed_at);
        }
        for recovered in recover(&self.shared, &schema, assignments).await? {
            self.regions.insert(RegionHandle::start(&self.shared, schema.clone(), recovered));
        }
        Ok(())
    }

    pub async fn close_regions(&self, regions: Vec<RegionEpoch>) -> Result<(), RemoteError> {
        let close = |region: RegionEpoch| async move {
            let key = region_key(&RegionInfo::from_wire(&region.info)?);
            self.close(&key, region.epoch, &mut *self.turn(key).await).await
        };
        try_join_all(regions.into_iter().map(close)).await.map(drop)
    }

    pub async fn flush_regions(&self, regions: Vec<RegionEpoch>) -> Result<(), RemoteError> {
        let flush = |region: RegionEpoch| async move {
            let info = RegionInfo::from_wire(&region.info)?;
            let closed_at = self.turn(region_key(&info)).await;
            match self.regions.get(info.encoded_name().as_bytes()) {
                Some(region) => region.flush().await,
                None if Some(region.epoch) <= *closed_at => Ok(()),
                None => Err(not_here(info.name())),
            }
        };
        try_join_all(regions.into_iter().map(flush)).await.map(drop)
    }

    pub async fn stop(&self) -> Result<(), RemoteError> {
        let stop = |region: Arc<RegionHandle>| async move {
            region.stop_serving().await?;
            if region.has_unlogged_writes() { region.flush().await } else { Ok(()) }
        };
        try_join_all(self.regions.all().into_iter().map(stop)).await?;
        Ok(self.shared.wal.send(CloseLog).await?)
    }

    async fn turn(&self, key: RegionKey) -> OwnedMutexGuard<ClosedAt> {
        let turn = self.turns.lock().entry(key).or_default().clone();
        turn.lock_owned().await
    }

    /// Ends the region's epochs up to `epoch`.
    async fn close(&self, key: &RegionKey, epoch: u64, closed_at: &mut ClosedAt) -> Result<(), RemoteError> {
        if let Some(region) = self.regions.get(key).filter(|region| region.epoch <= epoch) {
            region.stop_serving().await?;
            region.flush().await?;
            self.regions.remove(key);
        }
        *closed_at = Some(epoch).max(*closed_at);
        Ok(())
    }
}

pub fn not_here(region: &[u8]) -> RemoteError {
    RemoteError::new(NOT_SERVING_REGION, format!("the region {} is not open on this server", region.escape_ascii()))
}
