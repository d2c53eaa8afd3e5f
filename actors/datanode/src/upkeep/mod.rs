//! The background work on each directory. Each has tasks of its own, so a disk that hangs holds up no other.

mod scrubber;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use howdah_runtime::Env;

use crate::bp_service::HeartbeatNow;
use crate::handle::Service;
use crate::storage::{Store, Volume};
use crate::{Config, ReportKind};
use scrubber::Scrubber;

/// A bad sector can stall its disk for seconds each time that it is tried.
const UNREAD_RETRY_PAUSE: Duration = Duration::from_secs(60);

pub fn start(env: &Env, config: &Arc<Config>, store: &Arc<Store>, services: &[Arc<Service>]) {
    let scrubbed = env.metrics().counter("scrubbed_bytes", "Bytes of replicas that were checked in the background");
    for volume in store.volumes() {
        env.spawn(watch(env.clone(), config.clone(), store.clone(), volume.clone()));
        env.spawn(retry_unread(env.clone(), store.clone(), volume.clone(), services.to_vec()));
        env.spawn(report_space_changes(volume.clone(), services.to_vec()));
        if let Some(pace) = config.scrubbing {
            let (store, volume, scrubbed) = (store.clone(), volume.clone(), scrubbed.clone());
            env.spawn(Scrubber { env: env.clone(), pace, store, volume, scrubbed }.run());
        }
    }
}

/// Examines a volume once for each heartbeat, until it fails.
async fn watch(env: Env, config: Arc<Config>, store: Arc<Store>, volume: Arc<Volume>) {
    let cause = loop {
        env.sleep(config.heartbeat_interval).await;
        let examined = volume.clone();
        let outcome = env.timeout(config.disk_check_timeout, env.blocking(move || examined.examine())).await;
        if let Err(cause) = outcome.unwrap_or_else(|late| Err(late.into())) {
            break cause;
        }
    };
    if env.is_alive()
        && let Err(cause) = store.drop_volume(&volume, cause)
    {
        let (root, key) = (volume.root.display(), "dfs.datanode.failed.volumes.tolerated");
        env.fail(format_args!("{root} has failed, which is one directory more than {key} allows: {cause}"));
    }
}

/// A disk can fill many times over between two heartbeats.
async fn report_space_changes(volume: Arc<Volume>, services: Vec<Arc<Service>>) {
    let mut told = volume.room.to_report.get();
    loop {
        told = volume.room.to_report.wait_for(|&room| (room != told).then_some(room)).await;
        // One that is down sends a heartbeat as it returns.
        join_all(services.iter().map(async |service| service.actor.address().await.do_send(HeartbeatNow))).await;
    }
}

/// Loads the replicas that the disk failed on at the start, once it can, and tells the NameNodes.
async fn retry_unread(env: Env, store: Arc<Store>, volume: Arc<Volume>, services: Vec<Arc<Service>>) {
    while !volume.health.has_failed() {
        env.sleep(UNREAD_RETRY_PAUSE).await;
        for pool in store.pools() {
            let volume = volume.clone();
            if env.blocking(move || pool.load_unread(&volume)).await.unwrap_or(false) {
                // A service that fails reports in full anyway.
                join_all(services.iter().map(|service| service.report(ReportKind::Full))).await;
            }
        }
    }
}
