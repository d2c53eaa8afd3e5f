//! One life of the server, from its registration until the Master declares it dead: its lease, log and regions.
//!
//! All its tasks are in one scope, so they end together and leave nothing behind for the next life.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::Recipient;
use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::{
    CaptureRegionsRequest, CutRegionsRequest, OpenRegionsRequest, OpenRegionsResponse, RegionEpoch, RegisterResponse,
};
use howdah_protocol::hbase::exception::{NOT_SERVING_REGION, refusal};
use howdah_protocol::hbase::{SinkLoad, SnapshotRegion};
use howdah_runtime::lease::LeaseEvent;
use howdah_runtime::{Env, Watched};
use howdah_table_client::Connection;
use howdah_table_model::{RegionInfo, Schema};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedMutexGuard};

use crate::Config;
use crate::clock::HybridClock;
use crate::compactor::{Compactor, Reconsider};
use crate::flusher::Flusher;
use crate::hfile::BlockCache;
use crate::janitor::Janitor;
use crate::memory::Memory;
use crate::nonces::{Archive, NoncePool};
use crate::region::{Assignment, RegionHandle, Regions, Shared, capture_closed, read_report, recover, region_key};
use crate::replication::Source;
use crate::room::{self, Room};
use crate::server::{Connect, Lease};
use crate::service::Scanners;
use crate::wal::{CloseLog, ReadPointBound, RegionKey, Wal};

const CLOSED_REGIONS_AT_ONCE: usize = 16;

/// The last epoch at which a region was closed here. Its lock makes the orders for that region take turns.
type ClosedAt = Option<u64>;

pub struct Incarnation {
    pub start_code: u64,
    pub shared: Arc<Shared>,
    pub connect: Connect,
    pub regions: Regions,
    pub scanners: Scanners,
    pub lease: Arc<Lease>,
    /// Told when regions have been opened.
    pub opened: Watched<()>,
    /// Made when the first replicated writes have to be passed on.
    pub own_cluster: OnceCell<Connection>,
    pub sink: Mutex<SinkLoad>,
    turns: Mutex<BTreeMap<RegionKey, Arc<tokio::sync::Mutex<ClosedAt>>>>,
}

impl Incarnation {
    pub fn start(
        env: Env,
        connect: Connect,
        config: &Config,
        registration: &RegisterResponse,
        lease_events: Recipient<LeaseEvent<u64>>,
    ) -> Self {
        let (tuning, regions, files) = (config.tuning, Regions::default(), connect(&env));
        let (shares, log_directory) = (tuning.memory, &registration.log_directory);
        let (memory, lease) = (Memory::new(shares.memstores), Lease::new(&env, files.clone(), log_directory));
        let scanners = Scanners::start(&env, registration.serial, &tuning, lease_events);
        let cache = BlockCache::new(shares.cache);
        let archive = Archive::start(&env, files.clone(), cache.clone(), &config.root);
        let log_tail = Watched::default();
        let shared = Shared {
            root: config.root.clone(),
            log: log_directory.rsplit('/').next().unwrap_or_default().into(),
            tuning,
            clock: HybridClock::default(),
            max_skew: Duration::from_millis(registration.max_skew_millis),
            read_point_bound: ReadPointBound::new(&env, files.clone(), log_directory),
            cache,
            nonces: NoncePool::new(shares.nonces as usize, archive),
            wal: Wal::start(
                &env,
                files.clone(),
                log_directory.clone(),
                tuning,
                regions.clone(),
                lease.clone(),
                log_tail.clone(),
            ),
            log_tail,
            source: Source::default(),
            flusher: Flusher::start(&env, regions.clone(), memory.clone()),
            compactor: Compactor::start(&env, regions.clone()),
            janitor: Janitor::start(&env, files.clone(), log_directory.clone()),
            compacts: tuning.compactions_enabled.into(),
            pressure_eased: Watched::default(),
            room: Room::default(),
            memory,
            files,
            env,
        };
        let (start_code, shared) = (registration.start_code, Arc::new(shared));
        shared.env.spawn(room::watch(shared.clone(), regions.clone()));
        let now = shared.env.wall_millis();
        Self {
            start_code,
            sink: Mutex::new(SinkLoad { last_applied_millis: now, started_millis: Some(now), ..SinkLoad::default() }),
            shared,
            connect,
            regions,
            scanners,
            lease,
            opened: Watched::default(),
            own_cluster: OnceCell::new(),
            turns: Mutex::default(),
        }
    }

    /// A read checks this after it takes its read point: until the lease ends, no other server has the regions.
    pub fn check_lease(&self) -> Result<(), RemoteError> {
        self.lease.check()
    }

    pub async fn open_regions(&self, order: OpenRegionsRequest) -> Result<OpenRegionsResponse, RemoteError> {
        let (env, archives, schema) = (&self.shared.env, order.archives(), Arc::new(Schema::from_wire(order.schema)?));
        let (hold, arrived) = (Duration::from_millis(order.hold_millis.unwrap_or(0)), env.now());
        // Turns are taken in the order of the keys, so two orders never wait for each other.
        let (mut ordered, mut salvaged) = (BTreeMap::new(), Vec::new());
        for region in order.regions {
            let info = RegionInfo::from_wire(&region.info)?;
            let parents = region.parents.iter().map(RegionInfo::from_wire).collect::<Result<_, _>>()?;
            let (stays_closed, started, epoch) = (region.stays_closed(), region.started(), region.epoch);
            let barrier = region.barrier();
            let (key, dead_logs, salvage, links) = (region_key(&info), region.replay, region.salvage, region.links);
            salvaged.extend(salvage.as_ref().map(|salvage| (info.directory(&self.shared.root), salvage.id)));
            ordered.insert(
                key,
                Assignment {
                    info,
                    epoch,
                    barrier,
                    dead_logs,
                    parents,
                    links,
                    archives,
                    stays_closed,
                    started,
                    salvage,
                },
            );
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
                    self.close(&key, earlier, &mut closed_at).await;
                }
                assignments.push(assignment);
            }
            turns.push(closed_at);
        }
        let recovered = recover(&self.shared, &schema, assignments, &order.unclosed).await?;
        let left_to_hold = hold.saturating_sub(env.now() - arrived);
        if !left_to_hold.is_zero() {
            env.sleep(left_to_hold).await;
        }
        for region in recovered.into_iter().map(RegionHandle::start) {
            self.regions.insert(region.clone());
            self.shared.compactor.do_send(Reconsider(region_key(region.info())));
        }
        self.opened.set(());
        let reports = salvaged.iter().map(|(directory, id)| read_report(&*self.shared.files, directory, *id));
        Ok(OpenRegionsResponse { lost: try_join_all(reports).await?.concat() })
    }

    pub async fn close_regions(&self, regions: Vec<RegionEpoch>) -> Result<(), RemoteError> {
        let close = |region: RegionEpoch| async move {
            let key = region_key(&RegionInfo::from_wire(&region.info)?);
            self.close(&key, region.epoch, &mut *self.turn(key).await).await;
            Ok(())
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

    pub async fn cut_regions(&self, order: CutRegionsRequest) -> Result<(), RemoteError> {
        let (regions, hold) = (self.open_at(&order.regions)?, Duration::from_millis(order.hold_millis));
        try_join_all(regions.iter().map(|region| region.cut(order.cut, hold))).await?;
        // Otherwise another server might be answering writes to them already.
        self.check_lease()
    }

    pub async fn capture_regions(&self, order: CaptureRegionsRequest) -> Result<Vec<SnapshotRegion>, RemoteError> {
        if let Some(cut) = order.cut {
            return try_join_all(Vec::from_iter(self.open_at(&order.regions)?.iter().map(|it| it.capture(cut)))).await;
        }
        let schema = &Arc::new(Schema::from_wire(order.schema)?);
        let infos = order.regions.iter().map(|it| RegionInfo::from_wire(&it.info)).collect::<Result<Vec<_>, _>>()?;
        let captures = stream::iter(infos).map(|info| capture_closed(&self.shared, schema, info));
        Ok(captures.buffered(CLOSED_REGIONS_AT_ONCE).try_collect().await?)
    }

    fn open_at(&self, regions: &[RegionEpoch]) -> Result<Vec<Arc<RegionHandle>>, RemoteError> {
        let find = |wanted: &RegionEpoch| {
            let info = RegionInfo::from_wire(&wanted.info)?;
            let region = self.regions.get(info.encoded_name().as_bytes());
            region.filter(|region| region.epoch == wanted.epoch).ok_or_else(|| not_here(info.name()))
        };
        regions.iter().map(find).collect()
    }

    /// Closes the regions and the log. A region that cannot be flushed is left to the log, if that has all its writes.
    pub async fn stop(&self) -> Result<(), RemoteError> {
        let stop = |region: Arc<RegionHandle>| async move {
            tokio::select! {
                biased;
                () = region.close() => Ok(()),
                trouble = region.trouble() => match region.has_unlogged_writes() {
                    true => Err(RemoteError::io(format!("writes that skipped the log are lost: {trouble}"))),
                    false => Ok(()),
                },
            }
        };
        let outcomes = join_all(self.regions.all().into_iter().map(stop)).await;
        self.shared.wal.send(CloseLog).await?;
        outcomes.into_iter().collect()
    }

    async fn turn(&self, key: RegionKey) -> OwnedMutexGuard<ClosedAt> {
        let turn = self.turns.lock().entry(key).or_default().clone();
        turn.lock_owned().await
    }

    /// Ends the region's epochs up to `epoch`.
    async fn close(&self, key: &RegionKey, epoch: u64, closed_at: &mut ClosedAt) {
        if let Some(region) = self.regions.get(key).filter(|region| region.epoch <= epoch) {
            region.close().await;
            self.regions.remove(key);
        }
        *closed_at = Some(epoch).max(*closed_at);
    }
}

pub fn not_here(region: &[u8]) -> RemoteError {
    RemoteError::new(NOT_SERVING_REGION, format!("the region {} is not open on this server", region.escape_ascii()))
}
