//! Counts the bytes that pass through a port, at one addition a system call.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Counter, Metrics};
use crate::env::net::{Accepted, Acceptor};
use crate::{File, Listener, Reader, SocketWriter, Stream, Writer};

impl Listener {
    /// Counts what its connections receive and send.
    pub fn metered(self, metrics: &Metrics) -> Self {
        let acceptor = MeteredAcceptor {
            inner: self.acceptor,
            received: metrics.counter("received_bytes", "Bytes that a port has received"),
            sent: metrics.counter("sent_bytes", "Bytes that a port has sent"),
        };
        Self { acceptor: Box::new(acceptor), ..self }
    }
}

struct MeteredAcceptor {
    inner: Box<dyn Acceptor>,
    received: Counter,
    sent: Counter,
}

impl Acceptor for MeteredAcceptor {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<Accepted>> {
        let (received, sent) = (self.received.clone(), self.sent.clone());
        let meter = |Stream { reader, writer, local, peer }| Stream {
            reader: Box::new(Metered { inner: reader, bytes: received }),
            writer: Box::new(Metered { inner: writer, bytes: sent }),
            local,
            peer,
        };
        self.inner.accept().map_ok(|accepted| Box::new(|| accepted().map(meter)) as Accepted).boxed()
    }
}

struct Metered<T> {
    inner: T,
    bytes: Counter,
}

impl<T> Metered<T> {
    fn count(&self, bytes: usize) -> usize {
        self.bytes.inc_by(bytes as u64);
        bytes
    }
}

impl AsyncRead for Metered<Reader> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        Pin::new(&mut self.inner).poll_read(context, into).map_ok(|()| {
            self.count(into.filled().len() - before);
        })
    }
}

impl AsyncWrite for Metered<Writer> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(context, bytes).map_ok(|written| self.count(written))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write_vectored(context, slices).map_ok(|written| self.count(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}

impl SocketWriter for Metered<Writer> {
    fn send_file<'a>(
        &'a mut self,
        header: &'a [u8],
        file: &'a File,
        offset: u64,
        length: usize,
    ) -> BoxFuture<'a, io::Result<()>> {
        // Counting first spares a second box. It is off by one packet if the peer hangs up.
        self.count(header.len() + length);
        self.inner.send_file(header, file, offset, length)
    }
}
