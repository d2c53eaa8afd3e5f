//! A connection that gives up on a stalled client, but never on an idle one.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use crate::budget::{Claim, FREE_BYTES, StallDetector};
use crate::{Env, Reader, TimedOut, Writer};

/// From the first byte of a request to the end of its headers.
const HEAD_LIMIT: Duration = Duration::from_secs(30);
/// How long a client may go on sending after the last response.
const LINGER_LIMIT: Duration = Duration::from_secs(30);

/// Where a connection is in its series of requests.
pub(super) struct Exchanges {
    /// Counts the beginning and the end of each, so it is even between two.
    steps: AtomicU64,
    is_body_unread: AtomicBool,
    /// That of each request in turn, until its response has left.
    pub claim: Claim,
    /// Of whole responses. The next request can be answered before the last one's has left.
    unsent_bytes: AtomicUsize,
}

impl Exchanges {
    pub fn new(claim: Claim) -> Self {
        Self {
            steps: AtomicU64::new(0),
            is_body_unread: AtomicBool::new(false),
            claim,
            unsent_bytes: AtomicUsize::new(0),
        }
    }

    pub fn hold_response(&self, bytes: usize) {
        self.claim.set(self.unsent_bytes.fetch_add(bytes, Relaxed) + bytes);
    }

    pub fn begin(self: &Arc<Self>) -> Exchange {
        self.steps.fetch_add(1, Relaxed);
        Exchange(self.clone())
    }

    pub fn set_body_unread(&self, is_unread: bool) {
        self.is_body_unread.store(is_unread, Relaxed);
    }
}

/// From the end of a request's headers to the end of its response.
pub(super) struct Exchange(Arc<Exchanges>);

impl Exchange {
    pub fn exchanges(&self) -> Arc<Exchanges> {
        self.0.clone()
    }

    pub fn is_body_unread(&self) -> bool {
        self.0.is_body_unread.load(Relaxed)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.steps.fetch_add(1, Relaxed);
    }
}

pub(super) struct Socket {
    env: Env,
    reader: Reader,
    writer: Writer,
    exchanges: Arc<Exchanges>,
    stall_limit: Duration,
    /// With the step at which the head began.
    head_timer: Option<(u64, BoxFuture<'static, ()>)>,
    write_timer: Option<BoxFuture<'static, ()>>,
    stall: StallDetector,
}

impl Socket {
    pub fn new(env: Env, reader: Reader, writer: Writer, exchanges: Arc<Exchanges>, stall_limit: Duration) -> Self {
        Self {
            stall: StallDetector::new(&env),
            env,
            reader,
            writer,
            exchanges,
            stall_limit,
            head_timer: None,
            write_timer: None,
        }
    }

    /// Most clients send a whole body before they read. Closing on what they still send would reset the connection,
    /// and they would never see why they were refused.
    pub async fn close(mut self) {
        self.exchanges.claim.set(0);
        if self.writer.shutdown().await.is_ok() {
            let _ = self.env.timeout(LINGER_LIMIT, tokio::io::copy(&mut self.reader, &mut tokio::io::sink())).await;
        }
    }

    fn time_write(&mut self, context: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(outcome) = &written {
            self.write_timer = None;
            self.stall.moved(*outcome.as_ref().unwrap_or(&0));
            return written;
        }
        let claim = &self.exchanges.claim;
        if claim.bytes() > FREE_BYTES
            && let Poll::Ready(stalled) = self.stall.poll_stalled(context, || claim.blocks_others())
        {
            return Poll::Ready(Err(stalled.into()));
        }
        ready!(self.write_timer.get_or_insert_with(|| self.env.sleep(self.stall_limit).boxed()).poll_unpin(context));
        self.write_timer = None;
        Poll::Ready(Err(TimedOut(self.stall_limit).into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let step = this.exchanges.steps.load(Relaxed);
        this.head_timer.take_if(|(began, _)| *began != step);
        let read = Pin::new(&mut this.reader).poll_read(context, buffer);
        match (&read, &mut this.head_timer) {
            (Poll::Ready(_), None) if step.is_multiple_of(2) => {
                this.head_timer = Some((step, this.env.sleep(HEAD_LIMIT).boxed()));
            }
            (Poll::Pending, Some((_, timer))) => {
                ready!(timer.poll_unpin(context));
                this.head_timer = None;
                return Poll::Ready(Err(TimedOut(HEAD_LIMIT).into()));
            }
            _ => {}
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.writer).poll_write(context, bytes);
        self.time_write(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.writer).poll_write_vectored(context, slices);
        self.time_write(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.writer.is_write_vectored()
    }

    /// hyper calls it when all that it had to send has been written.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stall.restart();
        if self.exchanges.steps.load(Relaxed).is_multiple_of(2) {
            self.exchanges.unsent_bytes.store(0, Relaxed);
            self.exchanges.claim.set(0);
        }
        Pin::new(&mut self.writer).poll_flush(context)
    }

    /// Left to [`Socket::close`].
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
