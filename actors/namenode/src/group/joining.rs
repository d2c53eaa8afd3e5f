//! The start of a NameNode that has peers.
//!
//! | It has | It |
//! |---|---|
//! | A member's journal | Goes on as that member |
//! | None, or a damaged one | Fetches the leader's, under a new id, and asks for the vote of whoever had its address |
//! | None, and is the first of the peers | Makes a new file system, if all the others say that they never had one |
//! | A lone NameNode's journal | Founds the group on that, if all the others say the same |
//!
//! So an empty disk never outvotes a full one: while any peer is silent, no file system is begun.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use howdah_protocol::Call;
use howdah_protocol::group::presence::State;
use howdah_protocol::group::{Admit, GROUP_PROTOCOL, Presence, Probe};
use howdah_protocol::hdfs::exception::{ACCESS_CONTROL, ILLEGAL_ARGUMENT};
use howdah_runtime::ipc::{self, Router};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Backoff, Env, Watched};

use super::Group;
use crate::Config;
use crate::journal::fetch::fetch_state;
use crate::journal::opening::{self, Opened, Start};
use crate::journal::state::lone_id;

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const LOOKS: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
/// Of the first request to be admitted. It doubles, so a silent peer costs little and a slow catch-up still ends.
const ADMISSION_PATIENCE: Duration = Duration::from_secs(2);

/// `None` if nothing answers there.
pub(super) async fn probe(env: &Env, config: &Config, address: &str) -> Option<Presence> {
    let client = ipc::Client::new(env, address, GROUP_PROTOCOL, &config.superuser);
    client.with_timeout(PROBE_TIMEOUT).call(Probe {}).await.ok()
}

/// What the port serves until the NameNode has a journal.
pub fn stopgap(state: &Watched<State>) -> Router {
    let state = state.clone();
    Router::stopgap().route(move |_: Call<Probe>| {
        std::future::ready(Ok(Presence { state: state.get().into(), ..Presence::default() }))
    })
}

async fn open(env: &Env, config: &Config, start: Start) -> io::Result<Opened> {
    let (opener, config) = (env.clone(), config.clone());
    env.blocking(move || opening::open(&opener, &config, start)).await
}

/// The journal of a NameNode without peers. It may leave a group only once no other member runs.
pub async fn open_alone(env: &Env, config: &Config) -> io::Result<Opened> {
    if config.journal.leave_group_at > 0
        && let Ok(Opened { replay, .. }) = open(env, config, Start::Member).await
    {
        let pool = &replay.state.namespace.identity().pool;
        for member in replay.latest_members().members.iter().filter(|member| !member.address.is_empty()) {
            if probe(env, config, &member.address).await.and_then(|it| it.identity).is_some_and(|it| it.pool == *pool) {
                let address = &member.address;
                return Err(io::Error::other(format!(
                    "the NameNode at {address} still runs: stop it before this one leaves"
                )));
            }
        }
    }
    open(env, config, Start::Alone).await
}

/// Waits for as long as it takes to have a journal that the group can go on from. `own` is what the peers are told.
pub async fn open_among_peers(env: &Env, config: &Config, own: &Watched<State>) -> io::Result<Opened> {
    let (mut lone, lack) = match open(env, config, Start::Member).await {
        Ok(opened) if lone_id(opened.replay.latest_members()).is_none() => return Ok(opened),
        Ok(opened) => (Some(opened), io::Error::other("it is to found a group on its file system")),
        Err(lack) if matches!(lack.kind(), ErrorKind::NotFound | ErrorKind::InvalidData) => (None, lack),
        Err(error) => return Err(error),
    };
    let is_empty = lack.kind() == ErrorKind::NotFound;
    own.set(if is_empty { State::Empty } else { State::Waiting });
    let may_found = lone.is_some() || (is_empty && config.group.peers[0] == config.group.own_address);
    let (mut looks, mut said) = (LOOKS, String::new());
    loop {
        // A lone NameNode has yet to be started again, with its peers.
        let state = |presence: Presence| if presence.is_alone() { State::Waiting } else { presence.state() };
        let look = async |address| (address, probe(env, config, address).await.map(state));
        let peers = join_all(config.group.others().map(look)).await;
        let find = |states: &[State]| peers.iter().find(|(_, state)| state.is_some_and(|it| states.contains(&it)));
        if may_found && peers.iter().all(|(_, state)| *state == Some(State::Empty)) {
            own.set(State::Starting);
            if lone.is_none() {
                drop(open(env, config, Start::Alone).await?);
            }
            return match lone.take() {
                Some(opened) => Ok(opened),
                None => open(env, config, Start::Member).await,
            };
        }
        let members = [State::Leader, State::Follower, State::Leaderless, State::Waiting];
        if let (Some(_), Some((address, _))) = (&lone, find(&members)) {
            return Err(io::Error::other(format!(
                "this NameNode and the one at {address} each have or had a file system, and a group has one. Empty the \
                 data directory of the one that is to be given up"
            )));
        }
        let describe = |(address, state): &(&str, Option<State>)| {
            format!("{address} is {}", state.map_or("down".into(), |it| it.as_str_name().to_lowercase()))
        };
        let mut cause = Vec::from_iter(peers.iter().map(describe)).join(", ");
        if let Some((address, _)) = find(&[State::Leader]) {
            match copy_from(env, config, address).await {
                // It would be taken for this NameNode's own, and there would be two leaders of one file system.
                Ok(state) if lone_id(&state.members).is_some() => cause = format!("{address} has no group yet"),
                Ok(state) => {
                    log::info!("this NameNode has fetched the namespace from {address}, since {lack}");
                    return open(env, config, Start::Copy(state.into())).await;
                }
                Err(CallError::Remote(error)) if error.is(ACCESS_CONTROL) => return Err(io::Error::other(error)),
                Err(error) => cause = format!("it cannot fetch the namespace from {address}: {error}"),
            }
        }
        if std::mem::replace(&mut said, cause) != said {
            log::info!("this NameNode waits, since {lack}, and {said}");
        }
        looks.wait(env).await;
    }
}

async fn copy_from(env: &Env, config: &Config, leader: &str) -> Result<crate::journal::state::State, CallError> {
    let (opener, own) = (env.clone(), config.clone());
    let directory = env.blocking(move || opening::any_directory(&opener, &own)).await?;
    fetch_state(env, leader, &config.superuser, Arc::new(directory)).await
}

impl Group {
    /// The founder has to have an address before another fetches its journal, or that one would take itself for it.
    pub async fn take_address(self: &Arc<Self>) -> io::Result<()> {
        let (group, id) = (self.clone(), self.identity.id);
        if self.metrics(|it| it.membership_config.get_node(&id).is_some_and(String::is_empty)) {
            let change = async move { group.set_address(id, group.config.group.own_address.clone()).await };
            self.spawn(change).await?.map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Returns once this NameNode has a vote and has caught up, which takes a leader.
    pub async fn join(&self) -> io::Result<()> {
        let (config, mut looks, mut patience) = (&self.config.group, LOOKS, ADMISSION_PATIENCE);
        let (newcomer, is_new) = (self.identity.clone(), self.log.ballot().is_new);
        let request = Admit { newcomer, address: config.own_address.clone(), is_new };
        let mut said = String::new();
        // Itself first: a member knows its leader, which need not be among the peers that it was given.
        for address in [config.own_address.as_str()].into_iter().chain(config.others()).cycle() {
            if address == config.own_address && self.presence() == State::Leaderless {
                looks.wait(&self.env).await;
                continue;
            }
            let cause = match self.client(address).with_timeout(patience).call(request.clone()).await {
                Ok(_) => break,
                Err(CallError::Remote(error)) if error.is(ILLEGAL_ARGUMENT) || error.is(ACCESS_CONTROL) => {
                    return Err(io::Error::other(error.message));
                }
                Err(CallError::Remote(error)) => error.message,
                Err(CallError::Io(error)) if error.kind() == ErrorKind::TimedOut => {
                    patience = (patience * 2).min(8 * ADMISSION_PATIENCE);
                    continue;
                }
                Err(CallError::Io(_)) => "its peers are not up".into(),
            };
            if std::mem::replace(&mut said, cause) != said {
                log::info!("this NameNode waits to join its group: {said}");
            }
            looks.wait(&self.env).await;
        }
        if is_new {
            self.log.amend_ballot(|ballot| ballot.is_new = false).await?;
        }
        while self.catch_up().await.is_err() {
            looks.wait(&self.env).await;
        }
        Ok(())
    }
}
