//! The server's end of a connection: calls run side by side, and each is answered when it is done.

use std::io;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::frames::{Frame, FrameReader};
use super::outbox::Outbox;
use crate::Writer;

/// A connection is not read while it has this many calls running, or this many bytes of requests and unsent replies.
const MAX_CALLS: usize = 256;
const MAX_BYTES: usize = 64 << 20;

/// What to do about one frame.
pub enum Step {
    /// Send this at once.
    Reply(Frame),
    /// Send this when it is ready.
    Call(BoxFuture<'static, Frame>),
    Silent,
    /// Send this and close the connection.
    Close(Frame),
    /// Close the connection without a word.
    Cut,
    /// Whatever this says when it is ready, which is none of the steps that wait.
    Later(BoxFuture<'static, Step>),
}

impl Step {
    /// The step that is left once the call has run.
    pub async fn settled(self) -> Self {
        match self {
            Self::Call(reply) => Self::Reply(reply.await),
            Self::Later(step) => step.await,
            step => step,
        }
    }
}

/// Serves a connection until the client leaves. `on_frame` also gets the error for a frame past the limit, and may
/// answer that with [`Step::Close`].
pub async fn answer_frames(
    mut frames: FrameReader,
    mut writer: Writer,
    mut on_frame: impl FnMut(io::Result<Bytes>) -> Step,
) -> io::Result<()> {
    let mut calls = FuturesUnordered::new();
    let mut request_bytes = 0;
    let mut outbox = Outbox::default();
    loop {
        let has_room = calls.len() < MAX_CALLS && request_bytes + outbox.len() < MAX_BYTES;
        // In this order a burst of calls is dispatched whole, and its replies leave together.
        let (step, size) = tokio::select! {
            biased;
            frame = frames.next(), if has_room => match frame.transpose() {
                None => return Ok(()),
                Some(Ok(frame)) => {
                    let size = frame.len();
                    (on_frame(Ok(frame)), size)
                }
                Some(Err(error)) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
                Some(Err(too_long)) => match on_frame(Err(too_long)) {
                    farewell @ Step::Close(_) => (farewell, 0),
                    _ => return Ok(()),
                },
            },
            Some((step, size)) = calls.next() => {
                request_bytes -= size;
                (step, 0)
            }
            written = outbox.send_some(&mut writer), if !outbox.is_empty() => (written.map(|()| Step::Silent)?, 0),
        };
        match step {
            Step::Reply(reply) => outbox.push(reply),
            Step::Call(_) | Step::Later(_) => {
                request_bytes += size;
                calls.push(step.settled().map(move |step| (step, size)));
            }
            Step::Silent => {}
            Step::Close(farewell) => {
                outbox.push(farewell);
                return outbox.send_all(&mut writer).await;
            }
            Step::Cut => return Ok(()),
        }
    }
}
