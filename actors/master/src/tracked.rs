//! A map that knows which of its entries have changed. With it a save, a catalog and a plan cost what has changed, and
//! not what the cluster has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

/// Counts the changes of one map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(u64);

#[derive(Debug)]
pub struct Tracked<K, V> {
    entries: BTreeMap<K, V>,
    /// When each key last changed, and the same the other way round. Both have keys that were removed.
    stamps: BTreeMap<K, Stamp>,
    by_stamp: BTreeMap<Stamp, K>,
    latest: Stamp,
    forgotten: Stamp,
    /// Those that have changed since they were last found at rest.
    restless: BTreeSet<K>,
}

impl<K, V> Default for Tracked<K, V> {
    fn default() -> Self {
        let (entries, stamps, by_stamp, latest, forgotten, restless) = Default::default();
        Self { entries, stamps, by_stamp, latest, forgotten, restless }
    }
}

impl<K: Ord + Clone, V> Tracked<K, V> {
    /// Counts as a change.
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.contains_key(key).then(|| self.touch(key))?;
        self.entries.get_mut(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.touch(&key);
        self.entries.insert(key, value);
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let value = self.entries.remove(key)?;
        self.touch(key);
        self.restless.remove(key);
        Some(value)
    }

    pub fn stamp(&self) -> Stamp {
        self.latest
    }

    /// In the order of their changes. One that was removed has no value.
    pub fn changed_since(&self, stamp: Stamp) -> impl Iterator<Item = (&K, Option<&V>)> + Clone {
        self.by_stamp.range(Stamp(stamp.0 + 1)..).map(|(_, key)| (key, self.entries.get(key)))
    }

    /// Nobody will ask for the changes up to this stamp, except by asking for all that there is.
    pub fn forget_removals_through(&mut self, stamp: Stamp) {
        let new = std::mem::replace(&mut self.forgotten, stamp).min(stamp)..=stamp;
        for (_, key) in self.by_stamp.extract_if(new, |_, key| !self.entries.contains_key(key)) {
            self.stamps.remove(&key);
        }
    }

    pub fn restless(&self) -> impl Iterator<Item = (&K, &V)> {
        self.restless.iter().map(|key| (key, &self.entries[key]))
    }

    pub fn settle(&mut self, is_at_rest: impl Fn(&V) -> bool) {
        self.restless.retain(|key| !is_at_rest(&self.entries[key]));
    }

    fn touch(&mut self, key: &K) {
        self.latest.0 += 1;
        if let Some(former) = self.stamps.insert(key.clone(), self.latest) {
            self.by_stamp.remove(&former);
        }
        self.by_stamp.insert(self.latest, key.clone());
        self.restless.insert(key.clone());
    }
}

impl<K, V> Deref for Tracked<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl<K: Ord + Clone, V> FromIterator<(K, V)> for Tracked<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut tracked = Self::default();
        entries.into_iter().for_each(|(key, value)| tracked.insert(key, value));
        tracked
    }
}
