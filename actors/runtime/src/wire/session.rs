//! The server's end of a connection: calls run side by side, and each is answered when it is done.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::frames::{Frame, FrameReader};
use super::outbox::Outbox;
use crate::{Env, Writer};

/// A connection is not read while it has this many calls running, or this many bytes of requests and unsent replies.
const MAX_CALLS: usize = 256;
const MAX_BYTES: usize = 64 << 20;
/// While the connections of a port have this many together, each may have only its small share, and one whose client
/// takes nothing is closed.
const MAX_PORT_BYTES: usize = 512 << 20;
const SMALL_SHARE: usize = 64 << 10;
const STALL_LIMIT: Duration = Duration::from_secs(1);

/// The bytes of requests and unsent replies that the connections of one port hold, beyond their small shares.
#[derive(Clone, Default)]
pub struct Backlog(Arc<AtomicUsize>);

struct Share {
    port: Backlog,
    counted: usize,
}

impl Share {
    /// Says whether a connection that holds so much may take more.
    fn hold(&mut self, bytes: usize) -> bool {
        let counted = bytes.saturating_sub(SMALL_SHARE);
        if counted != self.counted {
            self.port.0.fetch_add(counted.wrapping_sub(std::mem::replace(&mut self.counted, counted)), Relaxed);
        }
        counted == 0 || (bytes < MAX_BYTES && !self.is_port_full())
    }

    fn is_port_full(&self) -> bool {
        self.port.0.load(Relaxed) >= MAX_PORT_BYTES
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.hold(0);
    }
}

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
    env: &Env,
    port: &Backlog,
    mut frames: FrameReader,
    mut writer: Writer,
    mut on_frame: impl FnMut(io::Result<Bytes>) -> Step,
) -> io::Result<()> {
    let mut calls = FuturesUnordered::new();
    let mut request_bytes = 0;
    let mut outbox = Outbox::default();
    let mut share = Share { port: port.clone(), counted: 0 };
    loop {
        let has_room = share.hold(request_bytes + outbox.len()) && calls.len() < MAX_CALLS;
        // In this order a reply counts before the next call is read, and the replies to a burst leave together.
        let (step, size) = tokio::select! {
            biased;
            Some((step, size)) = calls.next() => {
                request_bytes -= size;
                (step, 0)
            }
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
            written = outbox.send_some(&mut writer), if !outbox.is_empty() => (written.map(|()| Step::Silent)?, 0),
            () = async { env.sleep(STALL_LIMIT).await }, if outbox.len() > SMALL_SHARE => {
                (if share.is_port_full() { Step::Cut } else { Step::Silent }, 0)
            }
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
