//! One timer for an actor with many deadlines.

use std::time::Instant;

use actix::{Actor, AsyncContext, Context, SpawnHandle};

/// Rings at the earliest deadline it was given. It is never put back, so deadlines that move later or go away cost
/// nothing; whoever it wakes looks at what is due, and sets it again.
#[derive(Default)]
pub struct Alarm(Option<(Instant, SpawnHandle)>);

impl Alarm {
    /// `ring` must call [`Alarm::rang`].
    pub fn set<A: Actor<Context = Context<A>>>(
        &mut self,
        context: &mut Context<A>,
        now: Instant,
        deadline: Instant,
        ring: fn(&mut A, &mut Context<A>),
    ) {
        if self.0.is_some_and(|(set_for, _)| set_for <= deadline) {
            return;
        }
        if let Some((_, later)) = self.0.replace((deadline, context.run_later(deadline - now, ring))) {
            context.cancel_future(later);
        }
    }

    pub fn rang(&mut self) {
        self.0 = None;
    }
}
