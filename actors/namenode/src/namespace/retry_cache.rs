//! The replies to calls that must not run twice, for a client that lost one and asks again. They are edits like any
//! other, so a restarted NameNode and a new leader have them too.
//!
//! Times are on the cache's own clock, in milliseconds. Each leader goes on from the latest time that is stored, so no
//! jump of a wall clock ends a reply early.
//!
//! Under load a reply has to go before its time. A client numbers its calls in order, so the highest number that has
//! gone stands for them all: a call up to that number may have run, and is refused instead of run again.

use std::collections::{HashMap, VecDeque};

use howdah_protocol::hdfs::exception::RETRIABLE;
use howdah_protocol::{CallContext, RemoteError};

use super::edit::Reply;
use super::{Checked, require};

/// Hadoop's `dfs.namenode.retrycache.expirytime.millis`.
const LIFETIME: u64 = 600_000;
/// Under 20 MiB. A client repeats a call within seconds, so under load the oldest can go early.
const MAX_REPLIES: usize = 1 << 16;
/// Of whose calls some have gone early. Under 150 MiB, and reached by 1,700 new clients a second.
const MAX_CLIENTS: usize = 1 << 20;

type ClientId = [u8; 16];
type CallKey = (ClientId, i32);

#[derive(Default)]
pub struct RetryCache {
    /// Each with its time.
    replies: HashMap<CallKey, (u64, Box<[u8]>)>,
    by_age: VecDeque<(u64, CallKey)>,
    /// The highest call whose reply went early, and when the last such call ran.
    forgotten: HashMap<ClientId, (i32, u64)>,
    /// Each of those clients once, with the time from which its lifetime was last counted.
    to_review: VecDeque<(u64, ClientId)>,
    latest: u64,
}

/// Call ids wrap around at 31 bits.
fn is_up_to(call: i32, highest: i32) -> bool {
    highest.wrapping_sub(call) & i32::MAX < 1 << 30
}

fn is_old(since: u64, now: u64) -> bool {
    now.saturating_sub(since) > LIFETIME
}

/// None for a call that its client cannot name again.
fn key(context: &CallContext) -> Option<CallKey> {
    let client = context.client_id[..].try_into().ok()?;
    // A kept reply is given before any check of rights, and the Go client's id shows in the name of its lease.
    Some((
        if context.proof.is_some() { howdah_security::id_of_user(client, &context.user) } else { client },
        context.call_id,
    ))
}

impl RetryCache {
    /// The edit that keeps a reply, if its client can ask for it again.
    pub fn edit(context: &CallContext, body: Vec<u8>, now: u64) -> Option<Reply> {
        key(context).map(|(client, call)| Reply { client: client.into(), call, time: now, body: Some(body) })
    }

    /// The edit that counts the client's abandoned calls among those that may have run, unless they are already.
    pub fn fence(&self, context: &CallContext, now: u64) -> Option<Reply> {
        let (call, (client, _)) = (context.abandoned?, key(context)?);
        let is_fenced = self.forgotten.get(&client).is_some_and(|(highest, _)| is_up_to(call, *highest));
        (!is_fenced).then(|| Reply { client: client.into(), call, time: now, body: None })
    }

    pub fn latest_time(&self) -> u64 {
        self.latest
    }

    pub fn get(&self, context: &CallContext, now: u64) -> Option<&[u8]> {
        self.replies.get(&key(context)?).filter(|(since, _)| !is_old(*since, now)).map(|(_, body)| &body[..])
    }

    /// Why a call that has no reply here must not run.
    pub fn refusal(&self, context: &CallContext, now: u64) -> Option<RemoteError> {
        let (client, call) = key(context)?;
        let is_crowded = || self.forgotten.len() >= MAX_CLIENTS && !is_old(self.to_review[0].0, now);
        match self.forgotten.get(&client) {
            Some(&(highest, last_ran)) if is_up_to(call, highest) && !is_old(last_ran, now) => Some(RemoteError::io(
                "the outcome of this call is in doubt: it may have run already, and the NameNode no longer has its reply",
            )),
            None if is_crowded() => {
                Some(RemoteError::new(RETRIABLE, "too many clients have made changes in the last ten minutes"))
            }
            _ => None,
        }
    }

    pub(super) fn insert(&mut self, Reply { client, call, time, body }: &Reply) -> Checked {
        let client = client[..].try_into().map_err(|_| "a client's id does not have 16 bytes")?;
        require(time.cast_signed() >= 0, "its time has over 63 bits")?;
        self.latest = self.latest.max(*time);
        match body {
            Some(body) => {
                self.replies.insert((client, *call), (*time, body[..].into()));
                self.by_age.push_back((*time, (client, *call)));
            }
            None => self.forget((client, *call), *time),
        }
        self.expire();
        Ok(())
    }

    /// Inserted in order into an empty cache, these give one that answers as this does.
    pub(super) fn image(&self) -> impl Iterator<Item = Reply> {
        let forgotten = self.to_review.iter().filter_map(|(_, client)| {
            let &(call, time) = self.forgotten.get(client)?;
            Some(Reply { client: client.into(), call, time, body: None })
        });
        forgotten.chain(self.by_age.iter().filter_map(|&(time, (client, call))| {
            let (_, body) = self.replies.get(&(client, call)).filter(|(since, _)| *since == time)?;
            Some(Reply { client: client.into(), call, time, body: Some(body.to_vec()) })
        }))
    }

    fn expire(&mut self) {
        let now = self.latest;
        while let Some(&(since, key)) =
            self.by_age.front().filter(|(since, _)| is_old(*since, now) || self.by_age.len() > MAX_REPLIES)
        {
            self.by_age.pop_front();
            // A call that was repeated after its ten minutes has run again, and has a newer reply.
            if self.replies.get(&key).is_some_and(|(time, _)| *time == since) {
                self.replies.remove(&key);
            }
            if !is_old(since, now) {
                self.forget(key, since);
            }
        }
        while let Some(&(_, client)) = self.to_review.front().filter(|(since, _)| is_old(*since, now)) {
            self.to_review.pop_front();
            match self.forgotten.get(&client) {
                Some(&(_, last_ran)) if !is_old(last_ran, now) => self.to_review.push_back((last_ran, client)),
                _ => drop(self.forgotten.remove(&client)),
            }
        }
    }

    fn forget(&mut self, (client, call): CallKey, ran: u64) {
        let (highest, last_ran) = self.forgotten.entry(client).or_insert_with(|| {
            self.to_review.push_back((ran, client));
            (call, ran)
        });
        (*highest, *last_ran) = (if is_up_to(call, *highest) { *highest } else { call }, ran);
    }
}
