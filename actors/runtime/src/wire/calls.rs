//! The running calls of a connection.

use std::task::{Context, Poll, ready};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

/// Many connections have one call at a time. That one is polled directly, since a set gives each of its futures a
/// waker of its own, and wakes the task once more after polling them all.
pub(super) struct Calls<F> {
    lone: Option<F>,
    several: FuturesUnordered<F>,
}

impl<F: Future + Unpin> Calls<F> {
    pub fn new() -> Self {
        Self { lone: None, several: FuturesUnordered::new() }
    }

    pub fn len(&self) -> usize {
        usize::from(self.lone.is_some()) + self.several.len()
    }

    pub fn push(&mut self, call: F) {
        match self.len() {
            0 => self.lone = Some(call),
            _ => self.several.extend(self.lone.take().into_iter().chain([call])),
        }
    }

    /// The outcome of any that has ended, or `None` if none runs.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<F::Output>> {
        match &mut self.lone {
            Some(call) => {
                let outcome = ready!(call.poll_unpin(context));
                self.lone = None;
                Poll::Ready(Some(outcome))
            }
            None if self.several.is_empty() => Poll::Ready(None),
            None => self.several.poll_next_unpin(context),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use futures::channel::oneshot;

    use super::*;

    #[test]
    fn a_call_that_waits_holds_up_no_later_one_and_still_ends() {
        let (mut calls, [(first, slow), (second, quick)]) = (Calls::new(), [(); 2].map(|()| oneshot::channel()));
        let next = |calls: &mut Calls<_>| poll_fn(|context| calls.poll_next(context)).now_or_never();
        calls.push(slow);
        assert_eq!(next(&mut calls), None);
        calls.push(quick);
        second.send(2).unwrap();
        assert_eq!((next(&mut calls), calls.len()), (Some(Some(Ok(2))), 1));
        first.send(1).unwrap();
        assert_eq!([next(&mut calls), next(&mut calls)], [Some(Some(Ok(1))), Some(None)]);
    }
}
