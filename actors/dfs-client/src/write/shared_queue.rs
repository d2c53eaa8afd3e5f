//! Where a stream and its DataStreamer meet: the packet queue under a lock, and a way for each side to wake the other.

use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::packet_queue::{FlushTarget, PacketQueue};
use crate::error::Result;
use crate::{Error, ErrorKind};

pub(super) struct SharedQueue {
    state: Mutex<State>,
    /// Wakes the streamer.
    work: Notify,
    /// Wakes the part of it that has the lease confirmed.
    lease_needed: Notify,
    /// Wakes the flushes.
    progress: Notify,
}

pub(super) struct State {
    pub packets: PacketQueue,
    /// Set once: the file is closed, or the stream has failed.
    pub outcome: Option<Result<()>>,
    /// The stream's owner, if it waits.
    owner: Option<Waker>,
}

impl State {
    /// A target that was reached stays reached, whatever fails afterwards.
    pub fn outcome_of(&self, target: FlushTarget) -> Option<Result<()>> {
        if self.packets.has_reached(target) && (self.packets.is_leased(target) || matches!(self.outcome, Some(Ok(()))))
        {
            return Some(Ok(()));
        }
        let too_late = |()| Err(Error::new(ErrorKind::InvalidInput, "the file was closed before it was synced"));
        self.outcome.clone().map(|outcome| outcome.and_then(too_late))
    }
}

impl SharedQueue {
    pub fn new(packets: PacketQueue) -> Self {
        let state = Mutex::new(State { packets, outcome: None, owner: None });
        Self { state, work: Notify::new(), lease_needed: Notify::new(), progress: Notify::new() }
    }

    pub fn look<R>(&self, look: impl FnOnce(&PacketQueue) -> R) -> R {
        look(&self.state.lock().packets)
    }

    /// For the owner: asks something of the streamer.
    pub fn request<R>(&self, change: impl FnOnce(&mut PacketQueue) -> R) -> R {
        let mut state = self.state.lock();
        let (result, needs_lease) = (change(&mut state.packets), state.packets.needs_lease());
        drop(state);
        self.work.notify_one();
        if needs_lease {
            self.lease_needed.notify_one();
        }
        result
    }

    /// For the owner: tries `step`, and if that gives nothing, has the owner woken at the next progress.
    pub fn poll<R>(&self, context: &Context<'_>, step: impl FnOnce(&mut State) -> Option<R>) -> Poll<R> {
        let mut state = self.state.lock();
        let Some(result) = step(&mut state) else {
            state.owner = Some(context.waker().clone());
            return Poll::Pending;
        };
        if state.packets.is_data_due() {
            drop(state);
            self.work.notify_one();
        }
        Poll::Ready(result)
    }

    /// For any number of flushes at once.
    pub async fn reach(&self, target: FlushTarget) -> Result<()> {
        loop {
            let progress = self.progress.notified();
            if let Some(outcome) = self.state.lock().outcome_of(target) {
                return outcome;
            }
            progress.await;
        }
    }

    /// For the streamer: waits until `pick` finds something to do.
    pub async fn work<R>(&self, mut pick: impl FnMut(&mut PacketQueue) -> Option<R>) -> R {
        loop {
            if let Some(work) = pick(&mut self.state.lock().packets) {
                return work;
            }
            self.work.notified().await;
        }
    }

    /// Waits until a flush needs the lease confirmed and some of it has arrived. Gives the open block's length so far.
    pub async fn lease_needed(&self) -> u64 {
        while !self.look(PacketQueue::needs_lease) {
            self.lease_needed.notified().await;
        }
        loop {
            let progress = self.progress.notified();
            match self.look(PacketQueue::flushed_in_block) {
                0 => progress.await,
                length => return length,
            }
        }
    }

    /// For the streamer: records progress, and wakes all who may wait for it.
    pub fn report<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let (result, owner, more_to_send) = (change(&mut state), state.owner.take(), state.packets.has_work());
        drop(state);
        owner.into_iter().for_each(Waker::wake);
        self.progress.notify_waiters();
        if more_to_send {
            self.work.notify_one();
        }
        result
    }
}
