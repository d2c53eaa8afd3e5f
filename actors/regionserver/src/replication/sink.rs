//! A peer's RegionServers, any of which takes any table's writes.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use howdah_protocol::hbase::{PeerConfig, ReplicateRequest, Uuid, WithCells};
use howdah_runtime::security::Login;
use howdah_runtime::{Env, Settings, hbase_rpc, process_user};
use howdah_table_client::{Options, connect_on, zookeeper};
use howdah_table_model::{ClusterKey, parse_cluster_id};

/// Above the time for which Howdah's sink tries, so that a batch has ended there before it is sent again.
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sink {
    /// With the credentials for the peer. Those of this cluster's servers are never shown to another.
    env: Env,
    client: hbase_rpc::Client,
    servers: Vec<String>,
    pub cluster_id: Uuid,
}

impl Sink {
    pub async fn find(env: &Env, config: &PeerConfig) -> io::Result<Self> {
        let settings = config.configuration.iter().fold(Settings::default(), |all, it| all.with(&it.key, &it.value));
        let (disk, path) = (env.disk(), settings.text(Login::TOKEN_FILES).map(PathBuf::from));
        let token_file = env.blocking(move || path.map(|path| disk.read(&path)).transpose()).await?;
        let env = env.with_login(env.login().for_peer(&settings, token_file.as_deref()).map_err(io::Error::other)?);
        let (cluster_id, servers) = match ClusterKey::parse(config.cluster_key()).map_err(io::Error::other)? {
            ClusterKey::ZooKeeper { quorum, parent } => {
                let found = zookeeper::look_up(&env, &quorum, parent).await.map_err(io::Error::other)?;
                (found.cluster_id, found.regionservers)
            }
            ClusterKey::Registries(addresses) => {
                let asking = async {
                    let peer = connect_on(&env, addresses, Options::new().operation_timeout(LOOKUP_TIMEOUT)).await?;
                    let servers = peer.admin().status().await?.live_servers.into_iter().map(|server| server.address);
                    Ok::<_, howdah_table_client::Error>((peer.cluster_id().to_owned(), servers.collect()))
                };
                asking.await.map_err(io::Error::other)?
            }
        };
        let cluster_id = parse_cluster_id(&cluster_id).ok_or_else(|| io::Error::other("its cluster id is no UUID"))?;
        let client = hbase_rpc::Client::new(&env, &env.login().user().map_or_else(process_user, String::from));
        Ok(Self { env, client, servers, cluster_id })
    }

    /// When this returns, the writes are as durable there as their tables ask.
    pub async fn send(&self, batch: &WithCells<ReplicateRequest>) -> io::Result<()> {
        let place = self.env.random().checked_rem(self.servers.len() as u64);
        let server = &self.servers[place.ok_or_else(|| io::Error::other("it has no RegionServer"))? as usize];
        let outcome = self.client.call(server, batch, BATCH_TIMEOUT).await;
        // Apache's errors go on with a stack trace.
        let first_line = |error: String| error.lines().next().unwrap_or_default().chars().take(500).collect::<String>();
        outcome.map(drop).map_err(|error| io::Error::other(format!("{server}: {}", first_line(error.to_string()))))
    }
}
