//! Holds writers back when flushes or compactions fall behind: first to a steady rate, then altogether.

use std::sync::atomic::Ordering;
use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::REGION_TOO_BUSY;

use super::RegionHandle;
use crate::memory::Credit;

/// After this, or half of the time that its caller has left, a write that is held back is told to try again.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Of a region that is slowed. Flushes and compactions outrun this on any disk.
const SLOWED_BYTES_PER_SECOND: f64 = (32 << 20) as f64;
/// Timers are no finer than this, so shorter delays are added up.
const SHORTEST_DELAY: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pressure {
    None,
    Slow,
    Stop(&'static str),
}

impl RegionHandle {
    /// Waits until the region can take a write that needs so much memory.
    pub async fn admit(&self, bytes: usize, time_left: Duration) -> Result<Credit, RemoteError> {
        let (shared, patience) = (&self.core.shared, LONGEST_WAIT.min(time_left / 2));
        shared.room.admit(bytes as u64).await?;
        let admission = async {
            let mut pressure = self.pressure()?;
            if let Pressure::Stop(_) = pressure {
                let eased = |_: &()| Some(self.pressure()).filter(|it| !matches!(it, Ok(Pressure::Stop(_))));
                pressure = shared.pressure_eased.wait_for(eased).await?;
            }
            if pressure == Pressure::Slow {
                self.pace(bytes, patience / 2).await;
            }
            Ok(shared.memory.reserve(bytes).await)
        };
        shared.env.timeout(patience, admission).await.unwrap_or_else(|_| Err(self.too_busy()))
    }

    fn pressure(&self) -> Result<Pressure, RemoteError> {
        let shared = &self.core.shared;
        let memstore_limit = shared.flush_bytes(&self.schema).saturating_mul(shared.tuning.block_multiplier);
        // To wait for a compaction that does not fit would leave the rest of the disk unused.
        let compacts = self.may_compact() && !self.compactions.lack_room.load(Ordering::Relaxed);
        self.core.while_open(|state| {
            let of_files =
                state.contents().stores().0.values().zip(&self.compactions.policies).map(|(store, policy)| match store
                    .current()
                    .count()
                {
                    _ if !compacts || !policy.can_unblock() => Pressure::None,
                    files if files >= policy.blocking_files => Pressure::Stop(
                        "too many store files (hbase.hstore.blockingStoreFiles), as compactions are behind",
                    ),
                    files if files > policy.min_files.max(policy.blocking_files / 4 * 3) => Pressure::Slow,
                    _ => Pressure::None,
                });
            let of_memory = match state.memstore_bytes() {
                bytes if bytes >= memstore_limit => {
                    Pressure::Stop("full memstores (hbase.hregion.memstore.block.multiplier), as flushes are behind")
                }
                _ if shared.memory.is_nearly_full() => Pressure::Slow,
                _ => Pressure::None,
            };
            of_files.fold(of_memory, Pressure::max)
        })
    }

    async fn pace(&self, bytes: usize, longest: Duration) {
        let env = &self.core.shared.env;
        let delay = {
            let (mut until, now) = (self.paced_until.lock(), env.now());
            let start = (*until).clamp(now, now + longest);
            *until = start + Duration::from_secs_f64(bytes as f64 / SLOWED_BYTES_PER_SECOND);
            start - now
        };
        if delay >= SHORTEST_DELAY {
            env.sleep(delay).await;
        }
    }

    fn too_busy(&self) -> RemoteError {
        let cause = match self.pressure() {
            Ok(Pressure::Stop(cause)) => cause,
            _ => "no memory left on its server (howdah.memory.budget), as flushes are behind",
        };
        let trouble = self.core.trouble.get().map(|trouble| format!(": {trouble}")).unwrap_or_default();
        RemoteError::new(REGION_TOO_BUSY, format!("{} has {cause}{trouble}", self.info().name().escape_ascii()))
    }
}
