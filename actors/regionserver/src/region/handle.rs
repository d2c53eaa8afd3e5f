//! An open region as the rest of the server sees it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use actix::Addr;
use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::RegionLoad;
use howdah_table_model::{RegionInfo, Schema};
use parking_lot::{Mutex, RwLock};
use tokio::sync::oneshot;

use super::actor::Region;
use super::compaction::Compactions;
use super::core::Core;
use super::messages::{AwaitVisible, Flush, FlushSoon, Origin, Stop, Write};
use super::recovery::Recovered;
use super::region_key;
use super::state::State;
use super::writes::write_in_doubt;
use crate::clock::Sequence;
use crate::memory::Credit;
use crate::nonces::Nonces;
use crate::row_clock::RowClock;
use crate::row_locks::{RowGuard, RowLocks};
use crate::store::{Store, Stores};
use crate::wal::{Edit, Persistence, RegionKey};

pub struct RegionHandle {
    pub schema: Arc<Schema>,
    pub epoch: u64,
    pub row_locks: RowLocks,
    pub row_clock: RowClock,
    pub nonces: Nonces,
    pub(super) core: Arc<Core>,
    pub(super) actor: Addr<Region>,
    pub(super) compactions: Compactions,
    /// While writes are slowed: when those that were admitted have had their time.
    pub(super) paced_until: Mutex<Instant>,
}

impl RegionHandle {
    pub fn start(Recovered { core, epoch, barrier }: Recovered) -> Arc<Self> {
        let (env, region) = (&core.shared.env, Region::new(core.clone(), barrier));
        Arc::new(Self {
            schema: core.schema.clone(),
            epoch,
            row_locks: RowLocks::default(),
            row_clock: RowClock::default(),
            nonces: core.nonces.clone(),
            actor: env.start_actor(|_| region),
            compactions: Compactions::new(&core),
            paced_until: Mutex::new(env.now()),
            core,
        })
    }

    pub fn info(&self) -> &RegionInfo {
        &self.core.info
    }

    /// Every write that has been answered, and none that is in flight. The stores keep their files from being deleted.
    pub fn snapshot(&self) -> Result<(Sequence, Arc<Stores>), RemoteError> {
        self.core.while_open(|state| (state.read_point(&self.core.shared), state.stores_for_read()))
    }

    /// Shows the writes in flight too, so it is only for rows that the caller has locked.
    pub fn latest(&self) -> Result<(Sequence, Arc<Stores>), RemoteError> {
        self.core.while_open(|state| (self.core.shared.tick(), state.stores()))
    }

    /// The write is queued by this call, and `rows` is dropped once it is in the memstores.
    pub fn write(
        &self,
        edit: Edit,
        origin: Origin,
        persistence: Persistence,
        credit: Credit,
        rows: RowGuard,
    ) -> impl Future<Output = Result<(), RemoteError>> + use<> {
        let (done, outcome) = oneshot::channel();
        self.actor.do_send(Write { edit, persistence, origin, credit, rows, done });
        async move { outcome.await.unwrap_or_else(|_| Err(write_in_doubt("its region was given up"))) }
    }

    /// Ends when the writes that were queued before this call are visible.
    pub fn await_visible(&self) -> impl Future<Output = Result<(), RemoteError>> + use<> {
        let ((done, outcome), core) = (oneshot::channel(), self.core.clone());
        self.actor.do_send(AwaitVisible(done));
        async move { outcome.await.unwrap_or_else(|_| Err(core.closed())) }
    }

    pub fn active_bytes(&self) -> usize {
        self.core.read(State::active_bytes)
    }

    /// The last write that is in a file.
    pub fn last_flushed(&self) -> Sequence {
        self.core.read(|state| state.contents().flushed_through())
    }

    pub async fn flush(&self) -> Result<(), RemoteError> {
        self.actor.send(Flush).await.map_err(|_| self.core.closed())
    }

    pub fn flush_soon(&self) {
        self.actor.do_send(FlushSoon);
    }

    pub fn load(&self) -> RegionLoad {
        let (compaction, now) = (self.compactions.state().into(), self.core.shared.env.wall_millis());
        self.core.read(|state| {
            let (contents, (reads, writes)) = (state.contents(), state.reads_and_writes());
            let files = || contents.stores().0.values().flat_map(Store::current);
            RegionLoad {
                region: self.info().encoded_name().into(),
                epoch: self.epoch,
                stores: self.schema.families.len() as u32,
                files: files().count() as u32,
                file_bytes: files().map(|file| file.bytes).sum(),
                memstore_bytes: state.memstore_bytes() as u64,
                reads,
                writes,
                compaction,
                last_major_compaction_millis: contents.major_compaction_millis().min(now),
                references: contents.references().cloned().collect(),
            }
        })
    }

    /// The middle row of the largest file that has one inside the region.
    pub async fn split_key(&self) -> Result<Option<Bytes>, RemoteError> {
        let stores = self.core.while_open(|state| state.stores())?;
        let mut files: Vec<_> = stores.0.values().flat_map(Store::current).collect();
        files.sort_by_key(|listed| std::cmp::Reverse(listed.bytes));
        for listed in files {
            let middle = listed.file.middle_row().await.map_err(|error| RemoteError::io(error.to_string()))?;
            if let Some(row) = middle.filter(|row| row > self.info().start_key() && self.info().contains(row)) {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Refuses new reads and writes, and stores all that the next owner needs, for however long that takes.
    pub async fn close(&self) {
        self.core.update(State::close);
        self.core.shared.pressure_eased.set(());
        // The actor stops only after an earlier close, or with the whole role.
        if self.await_visible().await.is_ok() && self.flush().await.is_ok() {
            self.core.commit_until_done(true).await;
            self.actor.do_send(Stop);
        }
    }

    /// Ends when a flush or a commit has failed, with the cause.
    pub async fn trouble(&self) -> String {
        self.core.trouble.wait_for(Option::clone).await
    }

    /// Whether some write is in neither the log nor a file.
    pub fn has_unlogged_writes(&self) -> bool {
        self.core.read(State::has_unlogged_writes)
    }
}

/// The regions of a server, by encoded name. Clones share them.
#[derive(Clone, Default)]
pub struct Regions(Arc<RwLock<BTreeMap<RegionKey, Arc<RegionHandle>>>>);

impl Regions {
    pub fn get(&self, encoded_name: &[u8]) -> Option<Arc<RegionHandle>> {
        self.0.read().get(encoded_name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<RegionHandle>> {
        self.0.read().values().cloned().collect()
    }

    pub fn insert(&self, region: Arc<RegionHandle>) {
        self.0.write().insert(region_key(region.info()), region);
    }

    pub fn remove(&self, key: &RegionKey) {
        self.0.write().remove(key);
    }
}
