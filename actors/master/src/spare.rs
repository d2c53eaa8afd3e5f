//! A Master with peers: it is a spare while one of them is active, and takes over when that one is gone.
//!
//! Taking a live Master for gone costs time and nothing else, because the rename of the term's directory fences it. That
//! rename also lets only one of several spares succeed.
//!
//! | State | It is left | For |
//! |---|---|---|
//! | Spare | when the active one's port refuses, or no peer has been active for a while | Active, if its rename succeeds |
//! | Active | when it finds that it has been replaced | Spare, with twice the patience |

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::Addr;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use howdah_dfs_client::{DfsClient, FileSystem};
use howdah_protocol::hbase::cluster::{Directory, GetDirectoryRequest};
use howdah_protocol::hbase::exception::SERVER_NOT_RUNNING_YET;
use howdah_protocol::hbase::get_cluster_status_request::Part;
use howdah_protocol::hbase::{Body, GetClusterStatusRequest, ServerName};
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::hbase_rpc::{Client, Router};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, Listener, Placement, Watched};
use howdah_table_model::{RegistryCall, name_nameless, route_registry};

use crate::actor::Master;
use crate::lock::{Claim, current_term};
use crate::{Config, MasterHandle, StartError, Takeover};

const LOOK_PERIOD: Duration = Duration::from_millis(250);
const CALL_TIMEOUT: Duration = Duration::from_secs(1);
/// For an active Master that is silent, or one that has taken over and does not serve yet.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_PATIENCE: Duration = Duration::from_secs(60);

pub type Listen = Box<dyn Fn(&Env) -> io::Result<Listener> + Send + Sync>;

pub struct Spare {
    env: Env,
    config: Arc<Config>,
    listen: Listen,
    health: MasterHandle,
    fs: FileSystem,
    peers: Client,
    /// The active Master's, while one answers.
    directory: Watched<Option<Directory>>,
    patience: Duration,
}

/// The term that a spare may have to end.
struct Vigil {
    /// With its Master's id. None in a new cluster.
    term: Option<(u64, String)>,
    /// Where that Master has answered.
    address: Option<String>,
    heard: Instant,
}

impl Spare {
    pub fn new(env: &Env, config: Config, listen: Listen, health: MasterHandle) -> Self {
        let fs = DfsClient::start(env.clone(), &config.namenode, config.dfs.for_upkeep()).file_system();
        let (peers, directory) = (Client::new(env, "master"), Watched::default());
        Self { env: env.clone(), config: config.into(), listen, health, fs, peers, directory, patience: FIRST_PATIENCE }
    }

    /// Ends only with an error. `has_begun` is set once this Master serves, as the active one or as a spare.
    pub async fn run(mut self, has_begun: Watched<bool>) -> Result<(), StartError> {
        loop {
            let waiting = self.env.role(self.env.name());
            self.router().serve(&waiting, (self.listen)(&waiting)?, Placement::Home);
            let (active, takeover) = self.await_takeover(&has_begun).await?;
            // That closes its connections too, on which a spare would go on refusing.
            waiting.kill().await;
            self.health.ready.set(false);
            takeover.serve(&active, (self.listen)(&active)?, self.health.clone());
            log::info!("this Master is the active one");
            has_begun.set(true);

            self.health.is_replaced.wait_for(|is_replaced| is_replaced.then_some(())).await;
            log::warn!("another Master has taken over, and this one is a spare again");
            active.kill().await;
            self.health.is_active.set(false);
            self.health.is_replaced.set(false);
            self.health.trouble.set(None);
            self.directory.set(None);
            // Two that cannot reach each other would otherwise take turns for as long as that lasts.
            self.patience = LONGEST_PATIENCE.min(self.patience * 2);
        }
    }

    async fn await_takeover(&mut self, has_begun: &Watched<bool>) -> Result<(Env, Takeover), StartError> {
        let mut vigil = Vigil { term: None, address: None, heard: self.env.now() };
        loop {
            let (active, refusers) = self.look_for_active().await;
            self.health.ready.set(active.as_ref().is_some_and(|(_, directory)| !directory.servers.is_empty()));
            let (address, directory) = active.unzip();
            let is_same_master = self
                .directory
                .read(|known| known.as_ref().map(|it| &it.master) == directory.as_ref().map(|it| &it.master));
            self.directory.set(directory);
            if address.is_some() {
                has_begun.set(true);
                vigil.heard = self.env.now();
            }
            if (address.is_none() || !is_same_master || vigil.address.is_none())
                && let Ok(term) = current_term(&self.fs, &self.config.root).await
            {
                if term != vigil.term || address.is_some() {
                    vigil = Vigil { term, address: address.clone(), heard: self.env.now() };
                }
                if address.is_none() && self.is_over(&vigil, &refusers) {
                    let (active, claim) =
                        (self.env.role(self.env.name()), Claim::Succeed(vigil.term.as_ref().map(|it| it.0)));
                    match Takeover::make(&active, Config::clone(&self.config), claim).await {
                        Ok(takeover) => return Ok((active, takeover)),
                        Err(StartError::Held(_) | StartError::FileSystem(_)) => active.kill().await,
                        Err(error) => return Err(error),
                    }
                }
            }
            self.env.sleep(LOOK_PERIOD).await;
        }
    }

    fn is_over(&self, vigil: &Vigil, refusers: &[&str]) -> bool {
        let silence = self.env.now() - vigil.heard;
        match &vigil.term {
            // The peers of a new cluster go in the order of their list.
            None => silence >= FIRST_PATIENCE * self.config.rank as u32,
            Some((_, id)) if *id == self.config.id => true,
            Some(_) => silence >= self.patience || vigil.address.as_deref().is_some_and(|it| refusers.contains(&it)),
        }
    }

    /// The first peer to answer as the active one; or else those that are down or spares for certain.
    async fn look_for_active(&self) -> (Option<(String, Directory)>, Vec<&str>) {
        let ask = async |peer| (peer, self.peers.call(peer, &GetDirectoryRequest {}, CALL_TIMEOUT).await);
        let mut answers: FuturesUnordered<_> = self.config.peers.iter().map(String::as_str).map(ask).collect();
        let mut refusers = Vec::new();
        while let Some((peer, answer)) = answers.next().await {
            match answer {
                Ok(mut directory) => {
                    name_nameless(&mut directory, peer);
                    return (Some((peer.into(), directory)), refusers);
                }
                Err(CallError::Io(error)) if error.kind() != io::ErrorKind::ConnectionRefused => {}
                Err(_) => refusers.push(peer),
            }
        }
        (None, refusers)
    }

    /// Clients look for the Master again only after this class, and may have any Master for their registry.
    fn router(&self) -> Router {
        route_registry!(route_to_directory(Router::refusing_with(refusal()), &self.directory))
    }
}

pub fn name(address: &str) -> ServerName {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    ServerName { host: host.trim_matches(['[', ']']).into(), port: port.parse().unwrap_or_default(), start_code: 0 }
}

/// Takes the place of the call's plain route, and adds the peers that answer as spares.
pub fn add_to_status(router: Router, env: &Env, peers: Vec<String>, master: Addr<Master>) -> Router {
    let client = Client::new(env, "master");
    router.route(move |call: Call<GetClusterStatusRequest>| {
        let (client, mut peers, master) = (client.clone(), peers.clone(), master.clone());
        peers.retain(|_| call.request.parts.is_empty() || call.request.parts.contains(&Part::BackupMasters.into()));
        async move {
            let ask = async |peer: &String| match client.call(peer, &GetDirectoryRequest {}, CALL_TIMEOUT).await {
                Err(CallError::Remote(error)) if error.is(SERVER_NOT_RUNNING_YET) => Some(name(peer)),
                _ => None,
            };
            let spares = join_all(peers.iter().map(ask)).await;
            let mut reply = master.send(call).await??;
            reply.status.backup_masters.extend(spares.into_iter().flatten());
            Ok(reply)
        }
    })
}

fn refusal() -> RemoteError {
    RemoteError::new(SERVER_NOT_RUNNING_YET, "this Master is a spare")
}

fn route_to_directory<R: RegistryCall<Reply: Body> + Body>(
    router: Router,
    directory: &Watched<Option<Directory>>,
) -> Router {
    // Other spares take an answer to this one for that of an active Master.
    if R::METHOD == GetDirectoryRequest::METHOD {
        return router;
    }
    let directory = directory.clone();
    router.route(move |call: Call<R>| {
        let answer = directory.read(|known| known.as_ref().map(|known| R::answer(known, call.context.arrived_on)));
        std::future::ready(answer.ok_or_else(refusal))
    })
}
