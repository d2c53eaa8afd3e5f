//! The background work on each directory. Each has tasks of its own, so a disk that hangs holds up no other.

mod scrubber;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use howdah_runtime::Env;

use crate::Config;
use crate::storage::{Store, Volume};
use scrubber::Scrubber;

pub fn start(env: &Env, config: &Arc<Config>, store: &Arc<Store>) {
    let scrubbed = env.metrics().counter("scrubbed_bytes", "Bytes of replicas that were checked in the background");
    for volume in store.volumes() {
        env.spawn(watch(env.clone(), config.clone(), store.clone(), volume.clone()));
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
