//! Howdah's NameNode.
//!
//! `namespace` is what the journal can rebuild, changed only by applying edits. `namesystem` decides each call from
//! that and from what DataNodes have reported. The [`NameNode`] actor does what it decides.

mod actor;
mod config;
mod datanodes;
mod groups;
mod journal;
mod namespace;
mod namesystem;
mod parking;
mod retry_cache;
mod service;

use std::io;

use actix::Addr;
use howdah_runtime::{Env, Listener, Placement};

pub use actor::NameNode;
pub use config::Config;

/// Replays the journal, or begins one in an empty directory, and serves clients and DataNodes on `listener`.
pub async fn start(env: Env, config: Config, listener: Listener) -> io::Result<Addr<NameNode>> {
    let namenode = open(&env, config).await?;
    service::router(&namenode).serve(&env, listener, Placement::Home);
    Ok(namenode)
}

async fn open(env: &Env, config: Config) -> io::Result<Addr<NameNode>> {
    let (opener, settings) = (env.clone(), config.clone());
    let (namespace, segment, lock) = env.blocking(move || journal::directory::open(&opener, &settings)).await?;
    Ok(NameNode::start(env, config, namespace, journal::Journal::start(env, segment, lock)))
}

#[cfg(test)]
mod tests;
