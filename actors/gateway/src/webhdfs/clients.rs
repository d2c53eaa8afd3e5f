//! A client for each user who has called lately, since a connection to the NameNode belongs to one user.

use std::collections::VecDeque;

use howdah_dfs_client::DfsClient;
use howdah_runtime::Env;
use parking_lot::Mutex;

use super::Config;

/// A client that is pushed out lives on until its requests end.
const MAX_CLIENTS: usize = 128;

pub(super) struct Clients {
    pub env: Env,
    config: Config,
    /// With their users, the last used first.
    recent: Mutex<VecDeque<(String, DfsClient)>>,
}

impl Clients {
    pub fn new(env: Env, config: Config) -> Self {
        Self { env, config, recent: Mutex::default() }
    }

    pub fn namenode(&self) -> &str {
        &self.config.namenode
    }

    pub fn of(&self, user: Option<&str>) -> DfsClient {
        let user = user.unwrap_or(&self.config.client.user);
        let mut recent = self.recent.lock();
        let known = recent.iter().position(|(known, _)| known == user).and_then(|place| recent.remove(place));
        let (user, client) = known.unwrap_or_else(|| {
            let config = howdah_dfs_client::Config { user: user.into(), ..self.config.client.clone() };
            (user.into(), DfsClient::start(self.env.clone(), self.namenode(), config))
        });
        recent.truncate(MAX_CLIENTS - 1);
        recent.push_front((user, client.clone()));
        client
    }
}
