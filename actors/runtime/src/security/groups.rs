//! Which groups each user is in, as the machine last said.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{SettingError, Settings};

/// Anyone may be able to claim any name, so the cache starts over at this size.
const MAX_USERS: usize = 10_000;

pub type Groups = Arc<[String]>;

#[derive(Clone, Debug)]
pub struct GroupCache {
    /// By a setting.
    fixed: BTreeMap<String, Groups>,
    /// Each with its expiry.
    learnt: HashMap<Arc<str>, (Groups, Instant)>,
}

impl GroupCache {
    /// Hadoop's `hadoop.security.groups.cache.secs`.
    pub const LIFETIME: Duration = Duration::from_secs(300);

    pub fn from_settings(settings: &Settings, superuser: &str) -> Result<Self, SettingError> {
        const KEY: &str = "hadoop.user.group.static.mapping.overrides";
        let mut fixed = BTreeMap::new();
        for entry in settings.text(KEY).unwrap_or_default().split(';').map(str::trim).filter(|it| !it.is_empty()) {
            let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
            settings.require(KEY, !user.is_empty(), "a list such as ada=staff,ops;bob=staff")?;
            let groups = groups.split(',').map(str::trim).filter(|group| !group.is_empty());
            fixed.insert(user.trim().into(), groups.map(String::from).collect());
        }
        // No group could add to a superuser's rights.
        fixed.insert(superuser.into(), Groups::default());
        Ok(Self { fixed, learnt: HashMap::new() })
    }

    pub fn get(&self, user: &str, now: Instant) -> Option<Groups> {
        let learnt = || self.learnt.get(user).filter(|(_, expiry)| now < *expiry).map(|(groups, _)| groups);
        self.fixed.get(user).or_else(learnt).cloned()
    }

    pub fn forget(&mut self) {
        self.learnt.clear();
    }

    pub fn insert(&mut self, user: Arc<str>, groups: Groups, now: Instant) {
        if self.learnt.len() >= MAX_USERS {
            self.learnt.clear();
        }
        self.learnt.insert(user, (groups, now + Self::LIFETIME));
    }
}
