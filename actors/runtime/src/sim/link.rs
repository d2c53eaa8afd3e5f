//! One direction of the way between two simulated machines.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use super::Chance;
use super::pipe::Pipe;

pub struct Link {
    pub(super) chance: Arc<Chance>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    cuts: usize,
    slowest: Duration,
    waiting: Vec<Waker>,
    pipes: Vec<Weak<Mutex<Pipe>>>,
}

/// Keeps a link down until it is dropped.
pub struct Cut(Arc<Link>);

impl Link {
    pub(super) fn new(chance: Arc<Chance>) -> Arc<Self> {
        Arc::new(Self { chance, state: Mutex::default() })
    }

    /// As under TCP, what is sent meanwhile waits, and neither end learns of anything.
    pub fn cut(self: Arc<Self>) -> Cut {
        self.state.lock().cuts += 1;
        Cut(self)
    }

    /// Each delivery takes up to this much longer.
    pub fn slow_down(&self, slowest: Duration) {
        self.state.lock().slowest = slowest;
    }

    /// Breaks every connection, and drops what is on its way.
    pub fn reset(&self) {
        let pipes = std::mem::take(&mut self.state.lock().pipes);
        pipes.iter().filter_map(Weak::upgrade).for_each(|pipe| pipe.lock().reset());
    }

    pub(super) fn carry(&self, pipe: &Arc<Mutex<Pipe>>) {
        let pipes = &mut self.state.lock().pipes;
        pipes.retain(|pipe| pipe.strong_count() > 0);
        pipes.push(Arc::downgrade(pipe));
    }

    pub(super) fn delay(&self) -> Duration {
        match self.state.lock().slowest.as_millis() as u64 {
            0 => self.chance.delay(),
            most => self.chance.delay() + Duration::from_millis(self.chance.random.lock().u64(..=most)),
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.state.lock().cuts == 0
    }

    pub(super) fn poll_up(&self, context: &Context<'_>) -> Poll<()> {
        if self.is_up() {
            return Poll::Ready(());
        }
        self.state.lock().waiting.push(context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.cuts -= 1;
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
    }
}
