//! The server's end of a connection: calls run side by side, and each is answered when it is done.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::pin;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

use super::calls::Calls;
use super::frames::{Frame, FrameReader, InboundFrame, Weigh};
use super::outbox::Outbox;
use crate::budget::{Claim, FREE_BYTES, Layer, StallDetector};
use crate::{ConnectionSlot, Env, Writer};

/// A connection is not read while it has this many calls running, or this many bytes of requests and unsent replies.
const MAX_CALLS: usize = 256;
const MAX_BYTES: usize = 64 << 20;

/// What to do about one frame.
pub enum FrameAction {
    /// Send this at once.
    Reply(Frame),
    /// Send this when it is ready.
    Call(BoxFuture<'static, Frame>),
    Silent,
    /// Send this and close the connection.
    Close(Frame),
    /// Close the connection without a word.
    Cut,
    /// Whatever this says when it is ready, which is none of the actions that wait.
    Later(BoxFuture<'static, FrameAction>),
}

impl FrameAction {
    /// The action that is left once the call has run.
    pub async fn settled(self) -> Self {
        match self {
            Self::Call(reply) => Self::Reply(reply.await),
            Self::Later(action) => action.await,
            action => action,
        }
    }
}

/// What a connection holds in memory, besides the claims of the calls that are running.
struct Backlog {
    outbox: Outbox,
    request_bytes: usize,
    /// Of the requests and replies that are each too small to be counted.
    small_bytes: usize,
    small: Claim,
    /// The claims of the other replies, each with how much will have been sent at its end.
    large: VecDeque<(u64, Claim)>,
    large_bytes: usize,
    sent: u64,
}

impl Backlog {
    fn push(&mut self, reply: Frame, claim: Option<Claim>) {
        let bytes = reply.body_len();
        self.outbox.push(reply);
        if let Some(claim) = claim.filter(|_| bytes > FREE_BYTES) {
            claim.set(bytes);
            self.large_bytes += bytes;
            self.large.push_back((self.sent + self.outbox.len() as u64, claim));
        }
    }

    fn note_sent(&mut self, bytes: usize) {
        self.sent += bytes as u64;
        while let Some((_, claim)) = self.large.front().filter(|(end, _)| *end <= self.sent) {
            self.large_bytes -= claim.bytes();
            self.large.pop_front();
        }
    }

    fn has_room(&self) -> bool {
        self.small.set(self.small_bytes + self.outbox.len().saturating_sub(self.large_bytes));
        self.request_bytes + self.outbox.len() < MAX_BYTES && !blocks_others(&self.small, &self.large)
    }
}

fn blocks_others(small: &Claim, large: &VecDeque<(u64, Claim)>) -> bool {
    small.blocks_others() || large.iter().any(|(_, claim)| claim.blocks_others())
}

/// Serves a connection until the client leaves. `on_frame` also gets the error for a frame past the limit, and may
/// answer that with [`FrameAction::Close`]. A call runs with its claim as the [current](Claim::current) one.
pub async fn answer_frames(
    env: &Env,
    (layer, weigh): (Layer, Weigh),
    frames: FrameReader,
    mut writer: Writer,
    mut on_frame: impl FnMut(io::Result<InboundFrame>) -> FrameAction,
) -> io::Result<()> {
    // As a stream, a frame that waits for memory keeps its place in the queue while other things happen.
    let mut frames = pin!(stream::unfold(frames, async |mut frames| {
        frames.next_claimed(env, layer, weigh).await.transpose().map(|frame| (frame, frames))
    }));
    let (mut calls, mut stall, slot) = (Calls::new(), StallDetector::new(env), ConnectionSlot::current());
    let (outbox, request_bytes, small_bytes, large, large_bytes, sent) = Default::default();
    let mut backlog = Backlog { outbox, request_bytes, small_bytes, small: env.claim(layer), large, large_bytes, sent };
    let small_part = |size| if size > FREE_BYTES / 2 { 0 } else { size };
    let mut is_closing = false;
    loop {
        let has_room = backlog.has_room() && calls.len() < MAX_CALLS && !is_closing;
        let is_sending = !backlog.outbox.is_empty();
        if is_closing && !is_sending {
            return Ok(());
        }
        slot.set_busy(calls.len() > 0);
        let stalled = poll_fn(|context| stall.poll_stalled(context, || blocks_others(&backlog.small, &backlog.large)));
        // In this order a reply counts before the next call is read, and the replies to a burst leave together.
        let (action, size, claim) = tokio::select! {
            biased;
            Some((action, size, claim)) = poll_fn(|context| calls.poll_next(context)) => {
                backlog.request_bytes -= size;
                backlog.small_bytes -= small_part(size);
                (action, 0, Some(claim))
            }
            frame = frames.next(), if has_room => match frame {
                None => return Ok(()),
                Some(Ok((frame, claim))) => {
                    let size = frame.bytes.len();
                    (on_frame(Ok(frame)), size, Some(claim))
                }
                Some(Err(error)) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
                Some(Err(too_long)) => match on_frame(Err(too_long)) {
                    last @ FrameAction::Close(_) => (last, 0, None),
                    _ => return Ok(()),
                },
            },
            written = backlog.outbox.send_some(&mut writer), if is_sending => {
                let written = written?;
                backlog.note_sent(written);
                if backlog.outbox.is_empty() { stall.restart() } else { stall.moved(written) }
                continue;
            }
            stalled = stalled, if is_sending => return Err(stalled.into()),
        };
        match action {
            FrameAction::Reply(reply) => backlog.push(reply, claim),
            FrameAction::Call(_) | FrameAction::Later(_) => {
                backlog.request_bytes += size;
                backlog.small_bytes += small_part(size);
                let claim = claim.unwrap_or_else(|| env.claim(layer));
                calls.push(Box::pin(claim.paying_for(action.settled()).map(move |action| (action, size, claim))));
            }
            FrameAction::Silent => {}
            FrameAction::Close(last) => {
                backlog.outbox.push(last);
                calls = Calls::new();
                is_closing = true;
            }
            FrameAction::Cut => return Ok(()),
        }
    }
}
