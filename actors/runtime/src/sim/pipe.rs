//! One direction of a simulated connection. It delivers in order, after its link's delay.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

use super::digest;
use super::link::Link;
use crate::{Reader, SocketWriter, Writer};

/// Bytes on their way before a writer has to wait.
const WINDOW: usize = 256 << 10;

#[derive(Default)]
pub struct Pipe {
    segments: VecDeque<(Instant, Bytes)>,
    bytes: usize,
    reader_gone: bool,
    writer_gone: bool,
    is_reset: bool,
    waiting_reader: Option<Waker>,
    waiting_writer: Option<Waker>,
}

/// The writer hears by the link `back` that the reader has gone.
pub fn pipe(link: &Arc<Link>, back: &Arc<Link>, ports: (u16, u16)) -> (Reader, Writer) {
    let pipe = Arc::new(Mutex::new(Pipe::default()));
    link.carry(&pipe);
    back.carry(&pipe);
    let timer = Box::pin(tokio::time::sleep_until(Instant::now()));
    let reader = PipeReader { pipe: pipe.clone(), link: link.clone(), timer };
    (Box::new(reader), Box::new(PipeWriter { pipe, link: link.clone(), back: back.clone(), ports }))
}

impl Pipe {
    pub fn reset(&mut self) {
        self.is_reset = true;
        wake(&mut self.waiting_reader);
        wake(&mut self.waiting_writer);
    }
}

fn wake(waiting: &mut Option<Waker>) {
    waiting.take().into_iter().for_each(Waker::wake);
}

struct PipeReader {
    pipe: Arc<Mutex<Pipe>>,
    link: Arc<Link>,
    timer: Pin<Box<Sleep>>,
}

impl AsyncRead for PipeReader {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        ready!(this.link.poll_up(context));
        let pipe = &mut *this.pipe.lock();
        if pipe.is_reset {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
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
    link: Arc<Link>,
    back: Arc<Link>,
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
        if pipe.writer_gone || ((pipe.reader_gone || pipe.is_reset) && self.back.is_up()) {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        if pipe.bytes >= WINDOW {
            ready!(self.back.poll_up(context));
            pipe.waiting_writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        let bytes = &bytes[..bytes.len().min(WINDOW)];
        if !bytes.is_empty() {
            self.link.chance.record(format_args!("send {:?} {} {:x}", self.ports, bytes.len(), digest(bytes)));
            pipe.segments.push_back((Instant::now() + self.link.delay(), Bytes::copy_from_slice(bytes)));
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
