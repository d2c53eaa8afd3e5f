//! The replies to calls that must not run twice, for a client that lost one and asks again.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use howdah_protocol::CallContext;

/// Hadoop's `dfs.namenode.retrycache.expirytime.millis`.
const LIFETIME: Duration = Duration::from_secs(600);
/// Under 20 MiB. A client repeats a call within seconds, so under load the oldest can go early.
const MAX_REPLIES: usize = 1 << 16;

type CallKey = ([u8; 16], i32);

#[derive(Default)]
pub struct RetryCache {
    replies: HashMap<CallKey, Box<dyn Any>>,
    by_age: VecDeque<(Instant, CallKey)>,
}

/// None for a call that its client cannot name again.
fn key(context: &CallContext) -> Option<CallKey> {
    Some((context.client_id[..].try_into().ok()?, context.call_id))
}

impl RetryCache {
    pub fn get<T: Clone + 'static>(&self, context: &CallContext) -> Option<T> {
        self.replies.get(&key(context)?)?.downcast_ref().cloned()
    }

    pub fn insert<T: Clone + 'static>(&mut self, context: &CallContext, reply: &T, now: Instant) {
        let Some(key) = key(context) else { return };
        self.replies.insert(key, Box::new(reply.clone()));
        self.by_age.push_back((now, key));
        self.expire(now);
    }

    pub fn expire(&mut self, now: Instant) {
        while let Some((_, key)) =
            self.by_age.front().filter(|(since, _)| now - *since > LIFETIME || self.by_age.len() > MAX_REPLIES)
        {
            self.replies.remove(key);
            self.by_age.pop_front();
        }
    }
}
