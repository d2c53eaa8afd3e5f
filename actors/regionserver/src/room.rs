//! Refuses writes while the file system is full.
//!
//! A write is in its memstore before it is in the log, and cannot be taken back. So it is refused beforehand, from an
//! allowance that each look at the free space renews. Before it calls the file system full, the server flushes and lets
//! its logs go, which frees both them and the space that the DataNodes set aside for their flush.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::status;
use howdah_runtime::Watched;
use tokio::sync::Notify;

use crate::region::{RegionHandle, Regions, Shared};
use crate::wal::CloseLog;

/// Of the disk, for a byte of a write: its record, the space for its flush, and the slack that goes with that.
const COST: u64 = 4;
/// Others fill the disk too, so there is a look after each so many bytes. A write may overdraw by as much, which the
/// DataNodes' reserve covers.
const STRIDE: u64 = 1 << 20;
const LOOK_INTERVAL: Duration = Duration::from_secs(3);
const LOOK_INTERVAL_WHEN_FULL: Duration = Duration::from_millis(500);
/// For the NameNode's answer, for the writes in flight, and for the DataNodes to delete the logs.
const PATIENCE: Duration = Duration::from_secs(1);
const FLUSH_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Room {
    /// Bytes of writes that may still come in.
    allowance: AtomicU64,
    /// A writer waits for a new allowance.
    is_awaited: AtomicBool,
    wake: Notify,
    /// The number of the last look, and what it saw.
    seen: Watched<(u64, status::Room)>,
}

fn allowance_in(room: &status::Room) -> u64 {
    if room.shortage.is_some() { 0 } else { room.remaining.map_or(u64::MAX, |bytes| bytes / COST + STRIDE / 16) }
}

impl Room {
    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.seen.read(|(_, room)| room.remaining.is_none_or(|remaining| remaining >= bytes))
    }

    pub async fn admit(&self, bytes: u64) -> Result<(), RemoteError> {
        let fits = |allowance: u64| allowance > 0 && bytes.saturating_sub(STRIDE) <= allowance;
        let mut has_waited = false;
        loop {
            let take = |allowance: u64| fits(allowance).then(|| allowance.saturating_sub(bytes));
            if let Ok(before) = self.allowance.fetch_update(Relaxed, Relaxed, take) {
                if before % STRIDE < bytes {
                    self.wake.notify_one();
                }
                return Ok(());
            }
            let (look, room) = self.seen.get();
            if let Some(cause) = room.shortage {
                return Err(refusal(cause));
            } else if has_waited && !fits(allowance_in(&room)) {
                let (left, needed) = (room.remaining(), bytes * COST);
                return Err(refusal(format!(
                    "No space left: the disks have {left} bytes, and this write needs {needed}"
                )));
            }
            self.is_awaited.store(true, Relaxed);
            self.wake.notify_one();
            self.seen.wait_for(|(latest, _)| (*latest > look).then_some(())).await;
            has_waited = true;
        }
    }
}

/// Keeps the server's allowance up to date, for as long as it lives.
pub async fn watch(shared: Arc<Shared>, regions: Regions) {
    let (Shared { env, room, memory, wal, .. }, mut was_full) = (&*shared, false);
    loop {
        // The free space does not show writes that are only in memory, so only a look after those are stored can
        // raise the allowance.
        let renews = room.is_awaited.swap(false, Relaxed) || room.allowance.load(Relaxed) == 0;
        if renews {
            let _ = env.timeout(PATIENCE, join_all(regions.all().into_iter().map(store_writes))).await;
        }
        let mut seen = look(&shared).await;
        if seen.shortage.is_some() && !was_full {
            room.allowance.store(0, Relaxed);
            seen = make_room(&shared, &regions).await;
        }
        match &seen.shortage {
            Some(cause) if !was_full => log::warn!("{} refuses writes. {cause}", env.name()),
            None if was_full => log::info!("{} takes writes again", env.name()),
            _ => {}
        }
        was_full = seen.shortage.is_some();
        match renews {
            true => room.allowance.store(allowance_in(&seen), Relaxed),
            false => _ = room.allowance.fetch_min(allowance_in(&seen), Relaxed),
        }
        room.seen.update(|latest| *latest = (latest.0 + 1, seen));
        let interval = if was_full { LOOK_INTERVAL_WHEN_FULL } else { LOOK_INTERVAL };
        let is_quiet = env.timeout(interval, room.wake.notified()).await.is_err();
        // What the logs hold is then more than what is free, and writers of files may want it.
        if is_quiet && !was_full && !room.has_room_for(memory.used() as u64) {
            regions.all().iter().for_each(|region| region.flush_soon());
            wal.do_send(CloseLog);
        }
    }
}

async fn store_writes(region: Arc<RegionHandle>) -> Result<(), RemoteError> {
    if region.has_unlogged_writes() { region.flush().await } else { region.await_visible().await }
}

/// A NameNode that does not answer holds up no write.
async fn look(shared: &Shared) -> status::Room {
    shared.env.timeout(PATIENCE, shared.files.room()).await.ok().and_then(Result::ok).unwrap_or_default()
}

async fn make_room(shared: &Shared, regions: &Regions) -> status::Room {
    let (env, regions) = (&shared.env, regions.all());
    let flush_all = async {
        join_all(regions.iter().map(|region| region.flush())).await;
        shared.wal.send(CloseLog).await
    };
    let _ = env.timeout(FLUSH_PATIENCE, flush_all).await;
    let deadline = env.now() + PATIENCE;
    loop {
        let seen = look(shared).await;
        if seen.shortage.is_none() || env.now() >= deadline {
            return seen;
        }
        env.sleep(PATIENCE / 50).await;
    }
}
