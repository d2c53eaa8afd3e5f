//! The replies to calls that must not run twice, for a client that lost one and asks again.
//!
//! Under load a reply has to go before its time. A client numbers its calls in order, so the highest number that has
//! gone stands for them all: a call up to that number may have run, and is refused instead of run again.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::exception::RETRIABLE;
use howdah_protocol::{CallContext, RemoteError};

/// Hadoop's `dfs.namenode.retrycache.expirytime.millis`.
const LIFETIME: Duration = Duration::from_secs(600);
/// Under 20 MiB. A client repeats a call within seconds, so under load the oldest can go early.
const MAX_REPLIES: usize = 1 << 16;
/// Of whose calls some have gone early. Under 150 MiB, and reached by 1,700 new clients a second.
const MAX_CLIENTS: usize = 1 << 20;

type ClientId = [u8; 16];
type CallKey = (ClientId, i32);

#[derive(Default)]
pub struct RetryCache {
    replies: HashMap<CallKey, Box<dyn Any>>,
    by_age: VecDeque<(Instant, CallKey)>,
    /// The highest call whose reply went early, and when the last such call ran.
    forgotten: HashMap<ClientId, (i32, Instant)>,
    /// Each of those clients once, with the time from which its lifetime was last counted.
    to_review: VecDeque<(Instant, ClientId)>,
}

/// Call ids wrap around at 31 bits.
fn is_up_to(call: i32, highest: i32) -> bool {
    highest.wrapping_sub(call) & i32::MAX < 1 << 30
}

/// None for a call that its client cannot name again.
fn key(context: &CallContext) -> Option<CallKey> {
    Some((context.client_id[..].try_into().ok()?, context.call_id))
}

impl RetryCache {
    pub fn get<T: Clone + 'static>(&self, context: &CallContext) -> Option<T> {
        self.replies.get(&key(context)?)?.downcast_ref().cloned()
    }

    /// Why a call that has no reply here must not run.
    pub fn refusal(&self, context: &CallContext) -> Option<RemoteError> {
        let (client, call) = key(context)?;
        match self.forgotten.get(&client) {
            Some((highest, _)) if is_up_to(call, *highest) => Some(RemoteError::io(
                "the outcome of this call is in doubt: it may have run already, and the NameNode no longer has its reply",
            )),
            None if self.forgotten.len() >= MAX_CLIENTS => {
                Some(RemoteError::new(RETRIABLE, "too many clients have made changes in the last ten minutes"))
            }
            _ => None,
        }
    }

    pub fn insert<T: Clone + 'static>(&mut self, context: &CallContext, reply: &T, now: Instant) {
        let Some(key) = key(context) else { return };
        self.replies.insert(key, Box::new(reply.clone()));
        self.by_age.push_back((now, key));
        self.expire(now);
    }

    pub fn expire(&mut self, now: Instant) {
        let is_old = |since: Instant| now - since > LIFETIME;
        while let Some(&(since, key @ (client, call))) =
            self.by_age.front().filter(|(since, _)| is_old(*since) || self.by_age.len() > MAX_REPLIES)
        {
            self.replies.remove(&key);
            self.by_age.pop_front();
            if !is_old(since) {
                let (highest, last_ran) = self.forgotten.entry(client).or_insert_with(|| {
                    self.to_review.push_back((since, client));
                    (call, since)
                });
                (*highest, *last_ran) = (if is_up_to(call, *highest) { *highest } else { call }, since);
            }
        }
        while let Some(&(_, client)) = self.to_review.front().filter(|(since, _)| is_old(*since)) {
            self.to_review.pop_front();
            match self.forgotten.get(&client) {
                Some(&(_, last_ran)) if !is_old(last_ran) => self.to_review.push_back((last_ran, client)),
                _ => drop(self.forgotten.remove(&client)),
            }
        }
    }
}
