//! One simulated host's network: ports, and pipes that deliver in order after a delay.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep};

use super::{Chance, digest};
use crate::env::net::{Accepted, Acceptor, SocketWriter};
use crate::{Listener, Stream};

/// Bytes on their way before a writer has to wait.
const WINDOW: usize = 256 << 10;
const FIRST_FREE_PORT: u16 = 32_768;
const BACKLOG: usize = 4096;

pub struct SimNet {
    chance: Arc<Chance>,
    listeners: Mutex<BTreeMap<u16, mpsc::Sender<Stream>>>,
    ports_given: AtomicU16,
}

impl SimNet {
    pub fn new(chance: Arc<Chance>) -> Arc<Self> {
        Arc::new(Self { chance, listeners: Mutex::default(), ports_given: AtomicU16::new(0) })
    }

    fn free_port(&self) -> u16 {
        FIRST_FREE_PORT | self.ports_given.fetch_add(1, Ordering::Relaxed)
    }

    pub fn listen(&self, mut address: SocketAddr) -> io::Result<Listener> {
        if address.port() == 0 {
            address.set_port(self.free_port());
        }
        let mut listeners = self.listeners.lock();
        if listeners.get(&address.port()).is_some_and(|backlog| !backlog.is_closed()) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        let (backlog, arrivals) = mpsc::channel(BACKLOG);
        listeners.insert(address.port(), backlog);
        Ok(Listener { address, acceptor: Box::new(arrivals) })
    }

    pub async fn connect(self: Arc<Self>, address: String) -> io::Result<Stream> {
        let server: SocketAddr = address.replace("localhost", "127.0.0.1").parse().map_err(io::Error::other)?;
        tokio::time::sleep(self.chance.delay()).await;
        let client = SocketAddr::from((Ipv4Addr::LOCALHOST, self.free_port()));
        let (server_reader, client_writer) = self.pipe(client, server);
        let (client_reader, server_writer) = self.pipe(server, client);
        let accepted = Stream { reader: server_reader, writer: server_writer, local: server, peer: client };
        let listeners = self.listeners.lock();
        listeners
            .get(&server.port())
            .and_then(|backlog| backlog.try_send(accepted).ok())
            .ok_or(io::ErrorKind::ConnectionRefused)?;
        Ok(Stream { reader: client_reader, writer: client_writer, local: client, peer: server })
    }

    fn pipe(&self, from: SocketAddr, to: SocketAddr) -> (Box<PipeReader>, Box<PipeWriter>) {
        let pipe = Arc::new(Mutex::new(Pipe::default()));
        let reader = PipeReader { pipe: pipe.clone(), timer: Box::pin(tokio::time::sleep_until(Instant::now())) };
        (Box::new(reader), Box::new(PipeWriter { pipe, chance: self.chance.clone(), ports: (from.port(), to.port()) }))
    }
}

impl Acceptor for mpsc::Receiver<Stream> {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<Accepted>> {
        Box::pin(async {
            let stream = self.recv().await.ok_or(io::ErrorKind::NotConnected)?;
            Ok(Box::new(move || Ok(stream)) as Accepted)
        })
    }
}

#[derive(Default)]
struct Pipe {
    segments: VecDeque<(Instant, Bytes)>,
    bytes: usize,
    reader_gone: bool,
    writer_gone: bool,
    waiting_reader: Option<Waker>,
    waiting_writer: Option<Waker>,
}

fn wake(waiting: &mut Option<Waker>) {
    waiting.take().into_iter().for_each(Waker::wake);
}

struct PipeReader {
    pipe: Arc<Mutex<Pipe>>,
    timer: Pin<Box<Sleep>>,
}

impl AsyncRead for PipeReader {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let pipe = &mut *this.pipe.lock();
        let Some((due, segment)) = pipe.segments.front_mut() else {
            pipe.waiting_reader = Some(context.waker().clone());
            return if pipe.writer_gone { Poll::Ready(Ok(())) } else { Poll::Pending };
        };
        if *due > Instant::now() {
            this.timer.as_mut().reset(*due);
            ready!(this.timer.as_mut().poll(context));
        }
        let taken = segment.split_to(segment.len().min(buffer.remaining()));
        if segment.is_empty() {
            pipe.segments.pop_front();
        }
        buffer.put_slice(&taken);
        pipe.bytes -= taken.len();
        wake(&mut pipe.waiting_writer);
        Poll::Ready(Ok(()))
    }
}

impl Drop for PipeReader {
    fn drop(&mut self) {
        let mut pipe = self.pipe.lock();
        pipe.reader_gone = true;
        wake(&mut pipe.waiting_writer);
    }
}

struct PipeWriter {
    pipe: Arc<Mutex<Pipe>>,
    chance: Arc<Chance>,
    ports: (u16, u16),
}

impl PipeWriter {
    fn close(&self) {
        let mut pipe = self.pipe.lock();
        pipe.writer_gone = true;
        wake(&mut pipe.waiting_reader);
    }
}

impl AsyncWrite for PipeWriter {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut pipe = self.pipe.lock();
        if pipe.reader_gone || pipe.writer_gone {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        if pipe.bytes >= WINDOW {
            pipe.waiting_writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        let bytes = &bytes[..bytes.len().min(WINDOW)];
        if !bytes.is_empty() {
            self.chance.record(format_args!("send {:?} {} {:x}", self.ports, bytes.len(), digest(bytes)));
            pipe.segments.push_back((Instant::now() + self.chance.delay(), Bytes::copy_from_slice(bytes)));
            pipe.bytes += bytes.len();
            wake(&mut pipe.waiting_reader);
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.close();
        Poll::Ready(Ok(()))
    }
}

impl SocketWriter for PipeWriter {}

impl Drop for PipeWriter {
    fn drop(&mut self) {
        self.close();
    }
}
