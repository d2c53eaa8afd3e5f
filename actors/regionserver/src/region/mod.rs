//! An open region. Its actor orders the writes and the changes of its files. Reads take a snapshot from its handle and
//! go on alone, and so do flushes and compactions.

mod actor;
mod admission;
mod bulk_load;
mod capture;
mod compaction;
mod contents;
mod core;
mod cut;
mod directory;
mod eras;
mod flush;
mod handle;
mod links;
mod log_needs;
mod manifest;
mod marks;
mod messages;
mod opening;
mod pin;
mod recovery;
mod rewrite;
mod salvage;
mod state;
mod writes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix::Addr;
use howdah_runtime::{Env, Watched};
use howdah_table_model::{RegionInfo, Schema};

pub use actor::Region;
pub use capture::capture_closed;
pub use compaction::Compaction;
pub use flush::FlushJob;
pub use handle::{RegionHandle, Regions};
pub use links::check_links;
pub use messages::{Logged, Origin};
pub use pin::Pin;
pub use recovery::{Assignment, recover};
pub use salvage::read_report;
pub use writes::write_in_doubt;

use crate::clock::{HybridClock, Sequence};
use crate::compactor::{Compactor, ReconsiderAll};
use crate::config::Tuning;
use crate::files::Files;
use crate::flusher::Flusher;
use crate::hfile::BlockCache;
use crate::janitor::Janitor;
use crate::memory::Memory;
use crate::nonces::NoncePool;
use crate::replication::Source;
use crate::room::Room;
use crate::wal::{ReadPointBound, RegionKey, Tail, Wal};
use directory::RegionDirectory;

/// What the regions of one server have in common.
pub struct Shared {
    pub env: Env,
    pub files: Arc<dyn Files>,
    pub root: String,
    /// The name of this incarnation's log directory.
    pub log: String,
    pub tuning: Tuning,
    pub clock: HybridClock,
    /// Between the Master's clock and any server's.
    pub max_skew: Duration,
    pub read_point_bound: Arc<ReadPointBound>,
    pub memory: Arc<Memory>,
    pub room: Room,
    pub cache: BlockCache,
    pub janitor: Janitor,
    pub nonces: NoncePool,
    pub wal: Addr<Wal>,
    pub log_tail: Watched<Tail>,
    pub source: Source,
    pub flusher: Addr<Flusher>,
    pub compactor: Addr<Compactor>,
    pub compacts: AtomicBool,
    /// Wakes the writers that are held back, whenever the cause may have gone.
    pub pressure_eased: Watched<()>,
}

impl Shared {
    pub fn log_directory(&self) -> String {
        format!("{}/WALs/{}", self.root.trim_end_matches('/'), self.log)
    }

    pub fn tick(&self) -> Sequence {
        self.clock.tick(self.env.wall_millis())
    }

    /// The time by which TTL is judged.
    pub fn time(&self) -> i64 {
        self.tick().time(self.env.wall_millis())
    }

    /// Turns the start of compactions on or off, and says whether it was on.
    pub fn switch_compactions(&self, on: bool) -> bool {
        let was_on = self.compacts.swap(on, Ordering::Relaxed);
        self.compactor.do_send(ReconsiderAll);
        self.pressure_eased.set(());
        was_on
    }

    fn flush_bytes(&self, schema: &Schema) -> usize {
        schema.flush_bytes.unwrap_or(self.tuning.flush_bytes) as usize
    }
}

pub fn region_key(info: &RegionInfo) -> RegionKey {
    let mut key = RegionKey::default();
    key.iter_mut().zip(info.encoded_name().bytes()).for_each(|(slot, digit)| *slot = digit);
    key
}
