//! A connection inside a security layer. To its users it is a [`Stream`] like any other.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use howdah_security::layer::{Layer, Unwrap, Wrap};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::{Reader, SocketWriter, Stream, Writer};

const LENGTH_BYTES: usize = 4;
/// Wrapped, it stays within the 64 KiB that Java takes.
const MESSAGE_BYTES: usize = 65_000;
/// How much is wrapped for one write, and the least and the most that one read asks for.
const WRITE_BYTES: usize = 4 * MESSAGE_BYTES;
const READ_BYTES: (usize, usize) = (2 << 10, 256 << 10);

/// How wrapped messages are told apart.
#[derive(Clone, Copy)]
pub enum Framing {
    /// The cipher is a stream.
    None,
    /// Each is behind four bytes of length, and no longer than this.
    Length(usize),
    /// Each is inside a frame of the protocol, which is behind four bytes of length.
    Enclosed { max_bytes: usize, enclose: fn(Vec<u8>) -> Vec<u8>, open: fn(BytesMut) -> io::Result<BytesMut> },
}

pub fn protect(stream: Stream, layer: Option<Layer>, framing: Framing) -> Stream {
    let Some(Layer { sending, receiving }) = layer else { return stream };
    let (wrapped, plain, read_bytes) = (BytesMut::new(), BytesMut::new(), READ_BYTES.0);
    let reader = Unwrapping { reader: stream.reader, layer: receiving, framing, wrapped, plain, read_bytes };
    let writer = Wrapping { writer: stream.writer, layer: sending, framing, wrapped: Vec::new(), sent: 0 };
    Stream { reader: Box::new(reader), writer: unbuffered(writer), ..stream }
}

/// Puts back what was read to tell one protocol from another.
pub fn unread(bytes: &[u8], stream: Stream) -> Stream {
    Stream { reader: Box::new(AsyncReadExt::chain(io::Cursor::new(bytes.to_vec()), stream.reader)), ..stream }
}

struct Unwrapping {
    reader: Reader,
    layer: Box<dyn Unwrap>,
    framing: Framing,
    wrapped: BytesMut,
    plain: BytesMut,
    /// It follows the traffic, so that a quiet connection keeps little memory.
    read_bytes: usize,
}

impl Unwrapping {
    fn take_message(&mut self) -> io::Result<Option<BytesMut>> {
        let (Framing::Length(max_bytes) | Framing::Enclosed { max_bytes, .. }) = self.framing else {
            return Ok((!self.wrapped.is_empty()).then(|| self.wrapped.split()));
        };
        let Ok(length) = (&self.wrapped[..]).try_get_u32().map(|length| length as usize) else { return Ok(None) };
        // Java wraps a whole call at once, whatever its size.
        if length > max_bytes + MESSAGE_BYTES {
            return Err(io::Error::other(format!("a message of {length} bytes is over the limit of {max_bytes}")));
        } else if self.wrapped.len() < LENGTH_BYTES + length {
            return Ok(None);
        }
        self.wrapped.advance(LENGTH_BYTES);
        let message = self.wrapped.split_to(length);
        if length > READ_BYTES.1 {
            self.wrapped = self.wrapped[..].into();
        }
        if let Framing::Enclosed { open, .. } = self.framing { open(message).map(Some) } else { Ok(Some(message)) }
    }
}

impl AsyncRead for Unwrapping {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (this, before) = (self.get_mut(), out.filled().len());
        while out.remaining() > 0 {
            if !this.plain.is_empty() {
                out.put_slice(&this.plain.split_to(this.plain.len().min(out.remaining())));
                continue;
            }
            // While it shares the buffer, that cannot be used again.
            this.plain = BytesMut::new();
            if let Some(message) = this.take_message()? {
                this.plain = this.layer.unwrap(message)?;
                continue;
            } else if out.filled().len() > before {
                break;
            }
            this.wrapped.reserve(this.read_bytes);
            let read = ready!(pin!(this.reader.read_buf(&mut this.wrapped)).poll(context))?;
            this.read_bytes = (2 * read).clamp(READ_BYTES.0, READ_BYTES.1);
            if read == 0 {
                return Poll::Ready(this.wrapped.is_empty().then_some(()).ok_or(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Holds what it has wrapped until it is flushed.
struct Wrapping {
    writer: Writer,
    layer: Box<dyn Wrap>,
    framing: Framing,
    wrapped: Vec<u8>,
    sent: usize,
}

impl Wrapping {
    /// Takes one message off the front of `slices`.
    fn wrap_message(&mut self, slices: &mut &mut [IoSlice<'_>], length: usize) -> io::Result<()> {
        let start = self.wrapped.len();
        let body = start + if matches!(self.framing, Framing::Length(_)) { LENGTH_BYTES } else { 0 };
        self.wrapped.resize(body, 0);
        while self.wrapped.len() < body + length {
            let count = slices[0].len().min(body + length - self.wrapped.len());
            self.wrapped.extend(&slices[0][..count]);
            IoSlice::advance_slices(slices, count);
        }
        self.layer.wrap(&mut self.wrapped, body)?;
        match self.framing {
            Framing::None => {}
            Framing::Length(_) => {
                let length = (self.wrapped.len() - body) as u32;
                self.wrapped[start..body].copy_from_slice(&length.to_be_bytes());
            }
            Framing::Enclosed { enclose, .. } => {
                let frame = enclose(self.wrapped.split_off(start));
                self.wrapped.extend(frame);
            }
        }
        Ok(())
    }
}

impl AsyncWrite for Wrapping {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let (this, mut slices) = (self.get_mut(), &mut slices.to_vec()[..]);
        let taken = slices.iter().map(|slice| slice.len()).sum::<usize>().min(WRITE_BYTES);
        this.wrapped.reserve(taken + 512);
        for start in (0..taken).step_by(MESSAGE_BYTES) {
            this.wrap_message(&mut slices, MESSAGE_BYTES.min(taken - start))?;
        }
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.sent < this.wrapped.len() {
            match ready!(Pin::new(&mut this.writer).poll_write(context, &this.wrapped[this.sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => this.sent += written,
            }
        }
        (this.wrapped, this.sent) = (Vec::new(), 0);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}

/// Nobody flushes a [`Writer`], so a write to this one ends only once its bytes have left `writer`. A write that is
/// cancelled has to be repeated with the same bytes, or the connection given up, as after half a plain write.
pub(super) fn unbuffered(writer: impl AsyncWrite + Send + Sync + Unpin + 'static) -> Writer {
    Box::new(Unbuffered { writer, taken: 0 })
}

struct Unbuffered<W> {
    writer: W,
    /// Of the write that is under way.
    taken: usize,
}

impl<W: AsyncWrite + Send + Sync + Unpin> SocketWriter for Unbuffered<W> {}

impl<W: AsyncWrite + Unpin> AsyncWrite for Unbuffered<W> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.taken == 0 {
            self.taken = ready!(Pin::new(&mut self.writer).poll_write_vectored(context, slices))?;
        } else if slices.iter().map(|slice| slice.len()).sum::<usize>() < self.taken {
            return Poll::Ready(Err(io::Error::other("an earlier write was given up halfway")));
        }
        ready!(Pin::new(&mut self.writer).poll_flush(context))?;
        Poll::Ready(Ok(std::mem::take(&mut self.taken)))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
