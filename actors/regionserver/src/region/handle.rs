//! An open region as the rest of the server sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::NOT_SERVING_REGION;
use howdah_table_model::{CellRef, CellType, LATEST_TIMESTAMP, RegionInfo, Schema};
use parking_lot::{Mutex, RwLock};

use super::recovery::Recovered;
use super::writes::InFlight;
use super::{Flush, FlushSoon, Region, Settle, Shared, Write, region_key};
use crate::clock::Sequence;
use crate::memory::Credit;
use crate::store::Stores;
use crate::wal::{Edit, Persistence, RegionKey};

/// What the actor tells readers, so that they need not ask it.
pub struct Published {
    info: RegionInfo,
    state: Mutex<State>,
}

struct State {
    open: bool,
    stores: Arc<Stores>,
    oldest_in_flight: Option<Sequence>,
    last_unlogged: Sequence,
    active_bytes: usize,
}

impl Published {
    /// The id is taken under the lock, so no reader can get a later read point and miss the write.
    pub(super) fn begin_write(&self, shared: &Shared, skips_log: bool) -> Sequence {
        let mut state = self.state.lock();
        let sequence = shared.tick();
        state.oldest_in_flight.get_or_insert(sequence);
        if skips_log {
            state.last_unlogged = sequence;
        }
        sequence
    }

    pub(super) fn end_write(&self, oldest_in_flight: Option<Sequence>, active_bytes: usize) {
        let mut state = self.state.lock();
        (state.oldest_in_flight, state.active_bytes) = (oldest_in_flight, active_bytes);
    }

    pub(super) fn replace_stores(&self, stores: Arc<Stores>, active_bytes: usize) -> Arc<Stores> {
        let mut state = self.state.lock();
        state.active_bytes = active_bytes;
        std::mem::replace(&mut state.stores, stores)
    }

    pub(super) fn stores(&self) -> Arc<Stores> {
        self.state.lock().stores.clone()
    }

    pub(super) fn check_open(&self) -> Result<(), RemoteError> {
        let closed = || RemoteError::new(NOT_SERVING_REGION, format!("{} is closed", self.info.name().escape_ascii()));
        self.state.lock().open.then_some(()).ok_or_else(closed)
    }
}

pub struct RegionHandle {
    pub schema: Arc<Schema>,
    pub epoch: u64,
    shared: Arc<Shared>,
    published: Arc<Published>,
    actor: Addr<Region>,
    /// The rows that got a delete marker from the clock in its latest millisecond.
    just_deleted: Mutex<(i64, BTreeSet<Vec<u8>>)>,
}

impl RegionHandle {
    pub fn start(shared: &Arc<Shared>, schema: Arc<Schema>, recovered: Recovered) -> Arc<Self> {
        let Recovered { assignment, directory, stores, .. } = recovered;
        shared.clock.observe(stores.last_flushed().max(Sequence::first_of(assignment.info.id())));
        let state = State {
            open: true,
            stores: Arc::new(stores),
            oldest_in_flight: None,
            last_unlogged: Sequence::default(),
            active_bytes: 0,
        };
        let published = Arc::new(Published { info: assignment.info, state: Mutex::new(state) });
        let region = Region {
            shared: shared.clone(),
            published: published.clone(),
            key: region_key(&published.info),
            directory: Arc::new(directory),
            flush_bytes: shared.flush_bytes(&schema),
            in_flight: InFlight::new(),
            active: None,
            frozen: None,
            next_flush: None,
        };
        let actor = shared.env.start_actor(|_| region);
        let (shared, epoch) = (shared.clone(), assignment.epoch);
        Arc::new(Self { schema, epoch, shared, published, actor, just_deleted: Mutex::default() })
    }

    pub fn info(&self) -> &RegionInfo {
        &self.published.info
    }

    /// A read point that shows every write that has been answered, and none that is in flight.
    pub fn read_point(&self) -> Sequence {
        let state = self.published.state.lock();
        state.oldest_in_flight.map_or_else(|| self.shared.tick(), Sequence::previous)
    }

    /// Makes `read_point` final here: the writes up to it are visible, and later ones will come after it.
    pub async fn reach(&self, read_point: Sequence) -> Result<(), RemoteError> {
        self.shared.clock.observe(read_point);
        self.actor.send(Settle).await?
    }

    /// They hold all that a read point taken before this call shows.
    pub fn stores(&self) -> Result<Arc<Stores>, RemoteError> {
        self.published.check_open().map(|()| self.published.stores())
    }

    /// The timestamp for those of `cells` that ask for the server's.
    ///
    /// A marker hides the puts of its own millisecond, even later ones. So a put to a row that was just deleted waits
    /// for the next millisecond.
    pub async fn timestamp_for(&self, cells: &[CellRef<'_>]) -> i64 {
        let unstamped = || cells.iter().map(|cell| cell.key).filter(|key| key.timestamp == LATEST_TIMESTAMP);
        loop {
            let now = {
                let (deleted_at, rows) = &mut *self.just_deleted.lock();
                let now = self.shared.tick().timestamp();
                if std::mem::replace(deleted_at, now) != now {
                    rows.clear();
                }
                if rows.is_empty() || !unstamped().any(|key| key.kind == CellType::Put && rows.contains(key.row)) {
                    rows.extend(unstamped().filter(|key| key.kind != CellType::Put).map(|key| key.row.to_vec()));
                    return now;
                }
                now
            };
            self.shared.env.sleep(Duration::from_millis(1)).await;
            self.shared.clock.observe(Sequence::first_of(now as u64 + 1));
        }
    }

    pub async fn write(&self, edit: Edit, persistence: Persistence, credit: Credit) -> Result<(), RemoteError> {
        self.actor.send(Write { edit, persistence, credit }).await?
    }

    pub fn active_bytes(&self) -> usize {
        self.published.state.lock().active_bytes
    }

    pub async fn flush(&self) -> Result<(), RemoteError> {
        Ok(self.actor.send(Flush).await?)
    }

    pub fn flush_soon(&self) {
        self.actor.do_send(FlushSoon);
    }

    /// Refuses new reads and writes, and waits for the writes in flight.
    pub async fn stop_serving(&self) -> Result<(), RemoteError> {
        self.published.state.lock().open = false;
        self.actor.send(Settle).await?
    }

    /// Whether some write is in neither the log nor a file.
    pub fn has_unlogged_writes(&self) -> bool {
        let state = self.published.state.lock();
        state.last_unlogged > state.stores.last_flushed()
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
