//! The server's end of a connection: calls run side by side, and each is answered when it is done.

use std::io;

use bytes::{Buf, Bytes};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::io::AsyncWriteExt;

use super::frames::{Frame, FrameReader, Outbox};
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
        let has_room = calls.len() < MAX_CALLS && request_bytes + outbox.remaining() < MAX_BYTES;
        // In this order a burst of calls is dispatched whole, and its replies leave together.
        tokio::select! {
            biased;
            frame = frames.next(), if has_room => {
                let frame = match frame.transpose() {
                    None => return Ok(()),
                    Some(Err(error)) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
                    Some(frame) => frame,
                };
                let size = frame.as_ref().ok().map(Bytes::len);
                match (on_frame(frame), size) {
                    (Step::Close(farewell), _) => {
                        outbox.push(farewell);
                        return writer.write_all_buf(&mut outbox).await;
                    }
                    (_, None) => return Ok(()),
                    (Step::Reply(reply), _) => outbox.push(reply),
                    (Step::Call(call), Some(size)) => {
                        request_bytes += size;
                        calls.push(call.map(move |reply| (reply, size)));
                    }
                    (Step::Silent, _) => {}
                }
            }
            Some((reply, size)) = calls.next() => {
                request_bytes -= size;
                outbox.push(reply);
            }
            written = writer.write_buf(&mut outbox), if outbox.has_remaining() => drop(written?),
        }
    }
}
