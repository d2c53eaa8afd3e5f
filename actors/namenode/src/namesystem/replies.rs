//! Calls that must not run twice.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::RETRIABLE;
use prost::Message;

use super::{Caller, Namesystem, Result};
use crate::namespace::RetryCache;
use crate::namespace::edit::Edit;

/// Begins a refusal, which goes on with its class, a space and its message. No protobuf message begins with it.
const REFUSAL: char = '\0';
/// A message can quote a path, and the cache's memory is bounded by its count.
const REFUSAL_CHARACTERS: usize = 300;

impl Namesystem {
    /// What the same call was answered before.
    pub fn earlier_reply<T: Message + Default>(&self, caller: &Caller<'_>) -> Option<Result<T>> {
        let body = self.namespace.replies.get(caller.context, self.reply_time(caller))?;
        let Some(refusal) = body.strip_prefix(&[REFUSAL as u8]) else { return T::decode(body).ok().map(Ok) };
        let (class, message) = str::from_utf8(refusal).ok()?.split_once(' ')?;
        Some(Err(RemoteError { class: class.to_owned().into(), message: message.into() }))
    }

    /// Why a call that has no earlier reply must not run.
    pub fn refuse_repeat(&self, caller: &Caller<'_>) -> Option<RemoteError> {
        self.namespace.replies.refusal(caller.context, self.reply_time(caller))
    }

    /// From now on, refuses the calls that the caller has given up on. They would overtake this one.
    pub fn fence_abandoned_calls(&mut self, caller: &Caller<'_>) {
        if let Some(fence) = self.namespace.replies.fence(caller.context, self.reply_time(caller)) {
            self.commit(Edit::Reply(fence));
        }
    }

    /// It goes into the transaction that has the call's edits.
    pub fn keep_reply(&mut self, caller: &Caller<'_>, result: &Result<impl Message>) {
        let body = match result {
            Ok(reply) => reply.encode_to_vec(),
            // It asks for the same call again.
            Err(error) if error.is(RETRIABLE) => return,
            Err(RemoteError { class, message }) => format!("{REFUSAL}{class} {message:.REFUSAL_CHARACTERS$}").into(),
        };
        if let Some(reply) = RetryCache::edit(caller.context, body, self.reply_time(caller)) {
            self.commit(Edit::Reply(reply));
        }
    }

    fn reply_time(&self, caller: &Caller<'_>) -> u64 {
        let (then, time) = self.reply_clock;
        time + (caller.now - then).as_millis() as u64
    }
}
