//! Which groups each user is in, as the machine last said.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::exception::ACCESS_CONTROL;
use howdah_protocol::{CallContext, RemoteError};
use howdah_runtime::Env;

use crate::Config;

/// Hadoop's `hadoop.security.groups.cache.secs`.
const LIFETIME: Duration = Duration::from_secs(300);
/// Anyone can claim any name, so the cache starts over at this size.
const MAX_USERS: usize = 10_000;

pub type Groups = Arc<[String]>;

pub struct GroupCache {
    /// By a setting.
    fixed: HashMap<Arc<str>, Groups>,
    /// Each with its expiry.
    learnt: HashMap<Arc<str>, (Groups, Instant)>,
}

impl GroupCache {
    pub fn new(config: &Config) -> Self {
        let mut fixed: HashMap<Arc<str>, Groups> =
            config.fixed_groups.iter().map(|(user, groups)| (user.as_str().into(), groups.as_slice().into())).collect();
        // No group could add to a superuser's rights.
        fixed.insert(config.superuser.as_str().into(), Groups::default());
        Self { fixed, learnt: HashMap::new() }
    }

    pub fn get(&self, user: &str, now: Instant) -> Option<Groups> {
        let learnt = || self.learnt.get(user).filter(|(_, expiry)| now < *expiry).map(|(groups, _)| groups);
        self.fixed.get(user).or_else(learnt).cloned()
    }

    pub fn insert(&mut self, user: Arc<str>, groups: Groups, now: Instant) {
        if self.learnt.len() >= MAX_USERS {
            self.learnt.clear();
        }
        self.learnt.insert(user, (groups, now + LIFETIME));
    }
}

/// For the calls that do not pass the NameNode actor, and its cache.
pub async fn check_superuser(
    env: &Env,
    config: &Config,
    CallContext { user, .. }: &CallContext,
) -> Result<(), RemoteError> {
    if !config.permissions_enabled || **user == config.superuser {
        return Ok(());
    }
    let is_member = match config.fixed_groups.get(&**user) {
        Some(fixed) => fixed.contains(&config.supergroup),
        None => env.groups_of(user).await?.contains(&config.supergroup),
    };
    let cause = || format!("Access denied for user {user}. Superuser privilege is required");
    is_member.then_some(()).ok_or_else(|| RemoteError::new(ACCESS_CONTROL, cause()))
}
