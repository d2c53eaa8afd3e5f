//! Which groups each user is in, as the machine last said.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Config;

/// Hadoop's `hadoop.security.groups.cache.secs`.
const LIFETIME: Duration = Duration::from_secs(300);
/// Anyone can claim any name, so the cache starts over at this size.
const MAX_USERS: usize = 10_000;

pub type Groups = Arc<[String]>;

pub struct GroupCache {
    /// Without an expiry where a setting fixes them.
    users: HashMap<Arc<str>, (Groups, Option<Instant>)>,
    fixed: HashMap<Arc<str>, (Groups, Option<Instant>)>,
}

impl GroupCache {
    pub fn new(config: &Config) -> Self {
        let fixed =
            config.fixed_groups.iter().map(|(user, groups)| (user.as_str().into(), (groups.as_slice().into(), None)));
        // No group could add to a superuser's rights.
        let fixed: HashMap<_, _> =
            fixed.chain([(config.superuser.as_str().into(), (Groups::default(), None))]).collect();
        Self { users: fixed.clone(), fixed }
    }

    pub fn get(&self, user: &str, now: Instant) -> Option<Groups> {
        let (groups, expiry) = self.users.get(user)?;
        expiry.is_none_or(|expiry| now < expiry).then(|| groups.clone())
    }

    pub fn insert(&mut self, user: Arc<str>, groups: Groups, now: Instant) {
        if self.users.len() >= self.fixed.len() + MAX_USERS {
            self.users.clone_from(&self.fixed);
        }
        self.users.insert(user, (groups, Some(now + LIFETIME)));
    }
}
