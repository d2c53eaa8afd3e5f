//! Replies that an actor gives after its handler has returned.

use std::sync::Arc;

use actix::dev::{MessageResponse, OneshotSender};
use actix::{Actor, Message};
use parking_lot::Mutex;

use crate::Env;

/// A handler's result: `type Result = Answer<T>`. Unlike a future in the actor's context, a reply that waits costs the
/// actor nothing, and whoever finishes the work can send it from any thread.
pub struct Answer<T>(Timing<T>);

enum Timing<T> {
    Now(T),
    Later(Arc<Mutex<Slot<T>>>),
}

/// Holds whichever comes first: the value, or the way to the caller.
enum Slot<T> {
    Empty,
    Value(T),
    Caller(OneshotSender<T>),
}

/// Sends a deferred [`Answer`]. If it is dropped instead, the caller gets a mailbox error.
pub struct Responder<T>(Arc<Mutex<Slot<T>>>);

impl<T> Answer<T> {
    pub fn now(value: T) -> Self {
        Self(Timing::Now(value))
    }

    pub fn later() -> (Self, Responder<T>) {
        let slot = Arc::new(Mutex::new(Slot::Empty));
        (Self(Timing::Later(slot.clone())), Responder(slot))
    }

    /// Answers with the output of a task of the role.
    pub fn spawn(env: &Env, work: impl Future<Output = T> + Send + 'static) -> Self
    where
        T: Send + 'static,
    {
        let (answer, responder) = Self::later();
        env.spawn(async move { responder.send(work.await) });
        answer
    }
}

impl<T> Responder<T> {
    pub fn send(self, value: T) {
        let mut slot = self.0.lock();
        match std::mem::replace(&mut *slot, Slot::Empty) {
            Slot::Caller(caller) => drop(caller.send(value)),
            _ => *slot = Slot::Value(value),
        }
    }
}

impl<A: Actor, M: Message> MessageResponse<A, M> for Answer<M::Result> {
    fn handle(self, _: &mut A::Context, caller: Option<OneshotSender<M::Result>>) {
        let Some(caller) = caller else { return };
        match self.0 {
            Timing::Now(value) => drop(caller.send(value)),
            Timing::Later(slot) => {
                let mut slot = slot.lock();
                match std::mem::replace(&mut *slot, Slot::Empty) {
                    Slot::Value(value) => drop(caller.send(value)),
                    _ => *slot = Slot::Caller(caller),
                }
            }
        }
    }
}
