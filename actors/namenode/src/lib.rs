//! Howdah's NameNode, and its Secondary.
//!
//! `namespace` is what the journal can rebuild, changed only by applying edits. `block_manager` owns what DataNodes
//! have reported of their replicas, and decides which are copied and which deleted. `namesystem` decides each call from
//! the two. The [`NameNode`] actor does what it decides, and `group` has the other NameNodes agree to it.

mod actor;
mod block_manager;
mod config;
mod datanodes;
mod group;
mod journal;
pub mod migrate;
mod namespace;
mod namesystem;
mod operator;
mod parking;
pub mod secondary;
mod service;
mod user_groups;

use std::io;
use std::sync::Arc;

use actix::Addr;
use howdah_protocol::group::presence::State;
use howdah_runtime::ipc::Router;
use howdah_runtime::{Env, Listener, Placement, Watched};

pub use actor::NameNode;
pub use config::Config;
use group::{Group, joining};
pub use journal::Surroundings;

/// For the benchmarks of hot loops.
#[doc(hidden)]
pub mod internals {
    pub use crate::journal::state::apply_edits as apply_batch;
    pub use crate::namespace::edit::{Edit, Make};
    pub use crate::namespace::{Namespace, ROOT, ROOT_ID};
}

/// A running NameNode. It lives as long as its [`Env`], whatever becomes of this.
pub struct Handle {
    group: Arc<Group>,
    is_new: bool,
}

impl Handle {
    pub fn actor(&self) -> &Addr<NameNode> {
        &self.group.namenode
    }

    /// Whether it has no peers and has just formatted the file system, so that no DataNode can have a block of it.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// What keeps it from serving as a member of its group.
    pub fn trouble(&self) -> Option<String> {
        self.group.trouble()
    }

    /// If it leads, has another take over. That spares clients an election when it is stopped.
    pub async fn hand_over(&self) -> io::Result<()> {
        self.group.clone().step_down().await.map_err(|error| io::Error::other(error.message))
    }
}

/// Replays the journal, or begins one in an empty directory, and serves clients and DataNodes on `listener`.
///
/// With peers, this returns once the NameNode is a member of a group that has a leader.
pub async fn start(env: Env, config: Config, listener: Listener) -> io::Result<Handle> {
    let config = Config { guard: env.guard().cloned(), ..config };
    if !config.group.has_peers() {
        let handle = open(&env, config).await?;
        router(&handle.group).serve(&env, listener, Placement::Home);
        return Ok(handle);
    }
    let state = Watched::new(State::Starting);
    let serving = joining::stopgap(&state).serve(&env, listener, Placement::Home);
    let opened = joining::open_among_peers(&env, &config, &state).await?;
    let group = Group::start(&env, config, opened).await?;
    group.take_address().await?;
    serving.switch_to(router(&group));
    group.join().await.map(|()| Handle { group, is_new: false })
}

async fn open(env: &Env, config: Config) -> io::Result<Handle> {
    let opened = joining::open_alone(env, &config).await?;
    Ok(Handle { is_new: opened.is_new, group: Group::start(env, config, opened).await? })
}

fn router(group: &Arc<Group>) -> Router {
    let router = operator::route(service::router(group), group);
    group.route(journal::service::route(router, group.images.clone()))
}

#[cfg(test)]
mod tests;
