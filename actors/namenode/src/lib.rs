//! Howdah's NameNode, and its Secondary.
//!
//! `namespace` is what the journal can rebuild, changed only by applying edits. `block_manager` owns what DataNodes
//! have reported of their replicas, and decides which are copied and which deleted. `namesystem` decides each call from
//! the two. The [`NameNode`] actor does what it decides.

mod actor;
mod block_manager;
mod config;
mod datanodes;
mod groups;
mod journal;
mod namespace;
mod namesystem;
mod operator;
mod parking;
mod retry_cache;
pub mod secondary;
mod service;

use std::io;

use actix::Addr;
use howdah_runtime::{Env, Listener, Placement, Watched};

pub use actor::NameNode;
pub use config::Config;
use journal::Journal;
pub use journal::Surroundings;

/// For the benchmarks of hot loops.
#[doc(hidden)]
pub mod internals {
    pub use crate::journal::image::apply as apply_batch;
    pub use crate::namespace::edit::{Edit, Make};
    pub use crate::namespace::{Namespace, ROOT, ROOT_ID};
}

/// Replays the journal, or begins one in an empty directory, and serves clients and DataNodes on `listener`.
pub async fn start(env: Env, config: Config, listener: Listener) -> io::Result<Addr<NameNode>> {
    let (namenode, journal) = open(&env, config.clone()).await?;
    let router = operator::route(service::router(&namenode), &namenode);
    let router = journal::service::route(router, &env, config, journal, namenode.clone());
    router.serve(&env, listener, Placement::Home);
    Ok(namenode)
}

async fn open(env: &Env, config: Config) -> io::Result<(Addr<NameNode>, Addr<Journal>)> {
    let room = Watched::default();
    let (namespace, journal) = Journal::open(env, &config, room.clone()).await?;
    Ok((NameNode::start(env, config, namespace, journal.clone(), room), journal))
}

#[cfg(test)]
mod tests;
