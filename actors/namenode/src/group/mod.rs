//! The NameNodes of a file system are one Raft group, and a lone NameNode is a group of one.
//!
//! The leader decides each call at once, on a namespace that already has its earlier edits, and holds the reply until
//! all of those are committed. Followers apply committed edits, and take every DataNode's reports.
//!
//! | To see | Read |
//! |---|---|
//! | When a reply may leave | `proposer` |
//! | How any address serves any client | `relay` |
//! | How a group is founded, and joined | `joining` |
//! | How members and the leader are changed | `members` |
//!
//! # The states of a NameNode
//!
//! | State | It is left | For |
//! |---|---|---|
//! | Standby | when it is elected, and has applied its term's first transaction | Active |
//! | Active | when it hands over, or hears of a newer term | Standby |
//! | Standby | when another leader's transaction takes the place of an edit that it has applied | Reloading |
//! | Reloading | when it has read its journal again. DataNodes then register anew. | Standby |
//!
//! # A worked failure
//!
//! A leads B and C, and a client that is connected to B renames a file.
//!
//! 1. B passes the call to A, which applies the rename and its reply, and proposes both. Only B gets that transaction
//!    before A's machine dies.
//! 2. B's call fails, so B holds the client's. Nobody has seen the rename: A's readers were waiting for its commit too.
//! 3. If B is elected, its first transaction commits the rename. If C is, the rename is undone.
//! 4. B tries the call again, under the client's ids. The leader has the reply if and only if it has the rename, and so
//!    the file is renamed once.

mod config;
mod ha_service;
pub mod joining;
mod members;
mod peer_calls;
mod proposer;
mod raft;
mod relay;

use std::io;
use std::sync::Arc;

use actix::Addr;
use howdah_protocol::group::members::Member;
use howdah_protocol::group::presence::State as Presence;
use howdah_protocol::group::{Addressee, GROUP_PROTOCOL};
use howdah_protocol::{Call, CallContext, RemoteError, Rpc};
use howdah_runtime::ipc::Router;
use howdah_runtime::{Env, Watched, ipc};
use openraft::rt::{Instant, WatchReceiver};
use openraft::{RaftMetrics, ReadPolicy};
use prost::Message;
use tokio::sync::Mutex;

use crate::NameNode;
use crate::actor::Lead;
use crate::journal::Journal;
use crate::journal::opening::Opened;
use crate::journal::service::Service;
use crate::journal::state::Replay;
use crate::user_groups::check_superuser;
pub use config::Config;
pub use proposer::Proposer;
use raft::log_store::LogStore;
use raft::network::Network;
use raft::runtime::on_env;
use raft::state_machine::{StateMachine, position_of};
use raft::{Raft, Types};

type Result<T> = std::result::Result<T, RemoteError>;

/// One NameNode's part in its group.
pub struct Group {
    pub(crate) env: Env,
    pub config: crate::Config,
    identity: Addressee,
    raft: Raft,
    log: LogStore,
    pub namenode: Addr<NameNode>,
    pub images: Arc<Service>,
    leader: Watched<Option<Leader>>,
    /// Held while the members or the leader are changed.
    changing: Mutex<()>,
    /// Held while the leader's files are fetched.
    fetching: Mutex<()>,
}

/// One that has lately been heard from, or has heard from a majority.
#[derive(Clone)]
struct Leader {
    term: u64,
    address: Arc<str>,
    /// None if it is this NameNode.
    client: Option<ipc::Client>,
}

impl Group {
    /// Starts the Journal, the NameNode actor and Raft. A NameNode that is the only voter is active when this returns.
    pub async fn start(env: &Env, config: crate::Config, opened: Opened) -> io::Result<Arc<Self>> {
        // Raft's tasks run where they are started, and each change crosses several of them.
        let own = env.clone();
        let starting = env.spawn_home(move || on_env(&own.clone(), Self::start_here(own, config, opened)));
        starting.await.map_err(|stopped| env.failure().map_or(stopped.into(), io::Error::other))?
    }

    async fn start_here(env: Env, config: crate::Config, opened: Opened) -> io::Result<Arc<Self>> {
        // If this member has a new address, all may have, and then only a leader could note that.
        let is_here =
            |it: &Member| it.id == opened.ballot.id && ["", &config.group.own_address].contains(&&*it.address);
        let has_moved = !opened.ballot.is_new && !opened.replay.latest_members().members.iter().any(is_here);
        let other_places = config.group.others().filter(|_| has_moved).map(String::from).collect();
        let Opened { replay: Replay { state, window, .. }, ballot, files, .. } = opened;
        let (committed, room, applied) = (Watched::new(state.last.index), Watched::default(), position_of(&state));
        let identity = Addressee { pool: state.namespace.identity().pool.clone(), id: ballot.id };
        let journal = Journal::start(&env, files, window.clone(), committed.clone(), room.clone()).await?;
        let namenode = NameNode::start(&env, config.clone(), state.namespace, room);
        let images = Service::start(&env, config.clone(), journal.clone(), namenode.clone());

        let log = LogStore::new(journal.clone(), window, ballot, config.group.has_peers());
        let (user, own_address) = (config.superuser.clone(), config.group.own_address.clone());
        let network = Network { env: env.clone(), user, pool: identity.pool.clone(), own_address, other_places };
        let machine = StateMachine {
            env: env.clone(),
            namenode: namenode.clone(),
            journal,
            images: images.clone(),
            committed,
            applied,
        };
        let raft = Raft::new(ballot.id, config.group.for_raft(), network, log.clone(), machine);
        let raft = raft.await.map_err(io::Error::other)?;
        // Raft's metrics are blank until its first turn.
        let has_members = |now: &RaftMetrics<Types>| now.membership_config.voter_ids().next().is_some();
        raft.wait(None).metrics(has_members, "start").await.map_err(io::Error::other)?;

        let (leader, changing, fetching) = Default::default();
        let group = Arc::new(Self { env, config, identity, raft, log, namenode, images, leader, changing, fetching });
        group.spawn(group.clone().watch_leader());
        group.spawn(group.clone().purge_log());
        if group.is_only_voter() {
            group.leader.wait_for(|leader| leader.as_ref().map(drop)).await;
            group.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.map_err(io::Error::other)?;
        }
        Ok(group)
    }

    pub fn route(self: &Arc<Self>, router: Router) -> Router {
        let routes = members::route(ha_service::route(Routes(router, self.clone())));
        if self.config.group.has_peers() { peer_calls::route(routes).0 } else { routes.0 }
    }

    /// Why this NameNode cannot serve clients.
    pub fn trouble(&self) -> Option<String> {
        let is_voter = self.voters().contains(&self.identity.id);
        match self.presence() {
            Presence::Leaderless => Some("has no leader: most of the NameNodes are down or out of reach".into()),
            _ => (!is_voter).then(|| "has no vote in its group yet".into()),
        }
    }

    fn presence(&self) -> Presence {
        self.leader.read(|leader| match leader {
            None => Presence::Leaderless,
            Some(Leader { client: None, .. }) => Presence::Leader,
            Some(Leader { client: Some(_), .. }) => Presence::Follower,
        })
    }

    fn metrics<T>(&self, look: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        look(&self.raft.metrics().borrow_watched())
    }

    fn voters(&self) -> Vec<u64> {
        self.raft.voter_ids().collect()
    }

    fn is_only_voter(&self) -> bool {
        self.voters() == [self.identity.id]
    }

    fn client(&self, address: &str) -> ipc::Client {
        ipc::Client::new(&self.env, address, GROUP_PROTOCOL, &self.config.superuser)
    }

    fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> howdah_runtime::Task<T> {
        self.env.spawn(on_env(&self.env, task))
    }

    /// Tells the NameNode actor when it leads, and the relay where the leader is.
    async fn watch_leader(self: Arc<Self>) {
        let (mut changes, config, metrics) = (self.raft.server_metrics(), &self.config.group, self.env.metrics());
        let is_leader_gauge = metrics.gauge("namenode_is_leader", "1 while this NameNode leads its group");
        let term_gauge = metrics.gauge("namenode_term", "Raft's term, which rises with each election");
        let mut led = None;
        loop {
            let now = self.metrics(Clone::clone);
            if let Err(fatal) = &now.running_state {
                return self.env.fail(fatal);
            }
            let term = now.current_term;
            let leads = now.state.is_leader().then_some(term);
            if std::mem::replace(&mut led, leads) != leads {
                self.namenode.do_send(Lead(leads.map(|term| Proposer::new(&self, term))));
            }
            self.note_leader(term, self.leader_in(&now));
            is_leader_gauge.set((self.presence() == Presence::Leader).into());
            term_gauge.set(term as i64);
            if leads.is_some() && now.membership_config.get_joint_config().len() > 1 {
                self.spawn(self.clone().finish_change_of_members());
            }
            // Silence is no event, so a group has to look for it.
            let changed = match config.has_peers() {
                true => self.env.timeout(config.heartbeat_interval(), changes.changed()).await.unwrap_or(Ok(())),
                false => changes.changed().await,
            };
            if changed.is_err() {
                let cause = self.metrics(|it| it.running_state.clone().err()).map(|fatal| fatal.to_string());
                return self.env.fail(cause.unwrap_or("Raft has stopped".into()));
            }
        }
    }

    /// The id and the address of a leader that is not silent.
    fn leader_in<'a>(&self, now: &'a RaftMetrics<Types>) -> Option<(u64, &'a str)> {
        let is_recent = |then: &openraft::type_config::alias::SerdeInstantOf<Types>| {
            then.elapsed() < self.config.group.silence_limit()
        };
        let is_heard = match now.state.is_leader() {
            // One that has just been elected has had no acknowledgement yet.
            true => self.is_only_voter() || now.last_quorum_acked.as_ref().is_none_or(is_recent),
            false => now.last_leader_contact.as_ref().is_some_and(is_recent),
        };
        let id = now.current_leader.filter(|_| is_heard)?;
        Some((id, now.membership_config.get_node(&id)?))
    }

    fn note_leader(&self, term: u64, leader: Option<(u64, &str)>) {
        let now = leader.map(|(_, address)| (term, address));
        if self.leader.read(|known| known.as_ref().map(|it| (it.term, &*it.address)) == now) {
            return;
        }
        match leader {
            _ if !self.config.group.has_peers() => {}
            Some((id, _)) if id == self.identity.id => log::info!("this NameNode leads in term {term}"),
            Some((_, address)) => log::info!("the NameNode {address} leads in term {term}"),
            None => log::info!("this NameNode has no leader"),
        }
        self.leader.set(leader.map(|(id, address)| Leader {
            term,
            address: address.into(),
            client: (id != self.identity.id).then(|| self.client(address)),
        }));
    }

    async fn purge_log(self: Arc<Self>) {
        let mut snapshots = self.raft.watch_snapshot_progress();
        while snapshots.changed().await.is_ok() {
            let last = self.log.excess(self.config.group.log_bytes());
            let _ = self.raft.trigger().purge_log(last).await;
        }
    }
}

struct Routes(Router, Arc<Group>);

impl Routes {
    fn for_anyone<R, F>(self, handle: fn(Arc<Group>, Call<R>) -> F) -> Self
    where
        R: Rpc<Reply: Message> + Message + Default,
        F: Future<Output = Result<R::Reply>> + Send + 'static,
    {
        let group = self.1.clone();
        Self(self.0.route(move |call| on_env(&group.env, handle(group.clone(), call))), self.1)
    }

    fn for_superuser<R, F>(self, handle: fn(Arc<Group>, CallContext, R) -> F) -> Self
    where
        R: Rpc<Reply: Message> + Message + Default,
        F: Future<Output = Result<R::Reply>> + Send + 'static,
    {
        let group = self.1.clone();
        let checked = move |Call { context, request }: Call<R>| {
            let group = group.clone();
            on_env(&group.env.clone(), async move {
                check_superuser(&group.env, &group.config, &context).await?;
                handle(group, context, request).await
            })
        };
        Self(self.0.route(checked), self.1)
    }
}

fn failure(error: impl std::fmt::Display) -> RemoteError {
    RemoteError::io(error.to_string())
}
