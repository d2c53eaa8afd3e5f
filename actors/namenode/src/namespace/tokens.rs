//! The tokens that have been issued, without their passwords.
//!
//! Servers ask after a token by its id, so a new one with the same id would make a revoked one good again. Its record
//! therefore stays, with an expiry of 0, for as long as anything can name that id.

use std::collections::{BTreeMap, BTreeSet};

use howdah_protocol::Scope;
use howdah_protocol::hdfs::{Claims, TokenRecord};

/// A token for the tables has the id of the credentials that it was obtained with, and lasts this long.
const HBASE_TOKEN_MILLIS: u64 = 7 * 24 * 3600 * 1000;

fn last_use(claims: &Claims) -> (u64, u32) {
    (claims.max_date + if claims.scope() == Scope::Everything { HBASE_TOKEN_MILLIS } else { 0 }, claims.id)
}

#[derive(Default)]
pub struct Tokens {
    by_id: BTreeMap<u32, TokenRecord>,
    by_last_use: BTreeSet<(u64, u32)>,
    counts_by_user: BTreeMap<String, usize>,
}

impl Tokens {
    pub fn get(&self, id: u32) -> Option<&TokenRecord> {
        self.by_id.get(&id)
    }

    /// Unless it has expired, or has ended with the credentials by which it was obtained.
    pub fn valid(&self, id: u32, now: u64) -> Option<&TokenRecord> {
        let unexpired = |id| self.by_id.get(&id).filter(|record| now < record.expiry);
        unexpired(id).filter(|record| record.parent == 0 || unexpired(record.parent).is_some())
    }

    pub fn after(&self, id: u32) -> impl Iterator<Item = &TokenRecord> {
        self.by_id.range(id..).map(|(_, record)| record).filter(move |record| record.claims.id != id)
    }

    pub fn past_use(&self, now: u64) -> impl Iterator<Item = u32> {
        self.by_last_use.range(..=(now, u32::MAX)).map(|(_, id)| *id)
    }

    pub fn count_of(&self, user: &str) -> usize {
        self.counts_by_user.get(user).copied().unwrap_or(0)
    }

    /// In the place of any with its id.
    pub(super) fn insert(&mut self, record: &TokenRecord) {
        self.remove(record.claims.id);
        self.by_last_use.insert(last_use(&record.claims));
        *self.counts_by_user.entry(record.claims.user.clone()).or_default() += 1;
        self.by_id.insert(record.claims.id, record.clone());
    }

    pub(super) fn remove(&mut self, id: u32) {
        let Some(TokenRecord { claims, .. }) = self.by_id.remove(&id) else { return };
        self.by_last_use.remove(&last_use(&claims));
        match self.count_of(&claims.user) - 1 {
            0 => self.counts_by_user.remove(&claims.user),
            left => self.counts_by_user.insert(claims.user, left),
        };
    }
}
