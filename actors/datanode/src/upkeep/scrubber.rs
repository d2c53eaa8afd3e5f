//! Reads the finalized replicas of one volume at a gentle pace, to find damage while sound replicas are left.
//!
//! A pass starts at a random block, so a DataNode that restarts often still gets round to all of them without storing
//! its place. A replica whose reading failed does not wait for the pass.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hdfs::ReplicaState;
use howdah_runtime::{Counter, Env};

use crate::config::Scrubbing;
use crate::storage::{Pool, Replica, ReplicaError, ReplicaReader, Store, Volume};

/// Leaves the disk to loading the pools and reporting them.
const FIRST_PASS_DELAY: Duration = Duration::from_secs(600);
const PART_BYTES: u64 = 512 << 10;
/// Opening a replica costs a disk about as much as reading this.
const SEEK_BYTES: u64 = 16 << 10;

pub struct Scrubber {
    pub env: Env,
    pub pace: Scrubbing,
    pub store: Arc<Store>,
    pub volume: Arc<Volume>,
    pub scrubbed: Counter,
}

impl Scrubber {
    pub async fn run(self) {
        tokio::join!(biased; self.scrub_suspects(), self.scrub_in_passes());
    }

    async fn scrub_suspects(&self) {
        while !self.volume.health.has_failed() {
            if let Some(replica) = self.volume.health.next_suspect().await {
                self.scrub(replica).await;
            }
        }
    }

    async fn scrub_in_passes(&self) {
        self.env.sleep(FIRST_PASS_DELAY.min(self.pace.period)).await;
        while !self.volume.health.has_failed() {
            let began = self.env.now();
            for pool in self.store.pools() {
                let Some((first, last)) = pool.ids().map(RangeInclusive::into_inner) else { continue };
                let middle = first + self.env.random() % (last - first).max(1);
                self.scrub_range(&pool, middle.saturating_add(1), last).await;
                self.scrub_range(&pool, first, middle).await;
            }
            self.env.sleep(self.pace.period.saturating_sub(self.env.now() - began)).await;
        }
    }

    async fn scrub_range(&self, pool: &Pool, first: u64, last: u64) {
        let mut next = Some(first);
        while let Some(replica) = next.and_then(|from| pool.first_within(from..=last)) {
            next = replica.id().checked_add(1);
            if Arc::ptr_eq(replica.volume(), &self.volume) {
                self.scrub(replica).await;
            }
            // Passing over a long run of other volumes' replicas must not keep the actors from their thread.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn scrub(&self, replica: Arc<Replica>) {
        let status = replica.status();
        if status.state == ReplicaState::Finalized
            && !status.damaged
            && let Err(error) = self.read_through(&replica).await
        {
            log::debug!("{} was not scrubbed to its end: {error}", replica.block());
        }
    }

    async fn read_through(&self, replica: &Arc<Replica>) -> Result<(), ReplicaError> {
        let (block, held) = (replica.block(), replica.clone());
        let opening = move || Ok(held.read_or_mark_damaged(block, || ReplicaReader::open(&held, 0..block.length())));
        let reader = self.env.blocking(opening).await?;
        self.rest_after(SEEK_BYTES).await;
        let reader = Arc::new(reader?);
        for part in reader.parts(PART_BYTES) {
            let (bytes, replica, reader) = (part.end - part.start, replica.clone(), reader.clone());
            let outcome = self
                .env
                .blocking(move || Ok(replica.read_or_mark_damaged(block, || Ok(reader.verified(part).map(drop)?))));
            outcome.await??;
            self.scrubbed.inc_by(bytes);
            self.rest_after(bytes).await;
        }
        Ok(())
    }

    async fn rest_after(&self, bytes: u64) {
        self.env.sleep(Duration::from_secs_f64(bytes as f64 / self.pace.bytes_per_second as f64)).await;
    }
}
