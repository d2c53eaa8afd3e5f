//! Refuses new tables while the file system is full. Their manifests would come out of the DataNodes' reserve, which
//! the dropping of a table needs.

use std::time::Duration;

use actix::Addr;
use howdah_dfs_client::FileSystem;
use howdah_protocol::Call;
use howdah_protocol::hbase::CreateTableRequest;
use howdah_protocol::hbase::exception::refusal;
use howdah_runtime::Env;
use howdah_runtime::hbase_rpc::Router;

use crate::actor::Master;

/// A NameNode that does not answer is the Master's to wait for.
const PATIENCE: Duration = Duration::from_secs(1);

/// Takes the place of the call's plain route.
pub fn guard_creation(router: Router, env: &Env, fs: FileSystem, master: Addr<Master>) -> Router {
    let env = env.clone();
    router.route(move |call: Call<CreateTableRequest>| {
        let (env, fs, master) = (env.clone(), fs.clone(), master.clone());
        async move {
            match env.timeout(PATIENCE, fs.room()).await.ok().and_then(|room| room.ok()?.shortage) {
                Some(cause) => Err(refusal(cause)),
                None => master.send(call).await?,
            }
        }
    })
}
