//! Calls that must not run twice.

use howdah_protocol::RemoteError;
use prost::Message;

use super::{Caller, Namesystem};
use crate::namespace::RetryCache;
use crate::namespace::edit::Edit;

impl Namesystem {
    /// What the same call was answered before.
    pub fn earlier_reply<T: Message + Default>(&self, caller: &Caller<'_>) -> Option<T> {
        T::decode(self.namespace.replies.get(caller.context, self.reply_time(caller))?).ok()
    }

    /// Why a call that has no earlier reply must not run.
    pub fn refuse_repeat(&self, caller: &Caller<'_>) -> Option<RemoteError> {
        self.namespace.replies.refusal(caller.context, self.reply_time(caller))
    }

    /// It goes into the transaction that has the call's edits.
    pub fn keep_reply(&mut self, caller: &Caller<'_>, reply: &impl Message) {
        if let Some(reply) = RetryCache::edit(caller.context, || reply.encode_to_vec(), self.reply_time(caller)) {
            self.commit(Edit::Reply(reply));
        }
    }

    fn reply_time(&self, caller: &Caller<'_>) -> u64 {
        let (then, time) = self.reply_clock;
        time + (caller.now - then).as_millis() as u64
    }
}
