//! The caller's end of a file that is being read.

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures::{Stream, stream};
use howdah_runtime::AbortOnDrop;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncSeek, ReadBuf};
use tokio::sync::mpsc;

use super::layout::Layout;
use super::range::RangeReader;
use crate::error::Result;
use crate::{DfsClient, Error};

/// Packets read before the caller asks for them: 1 MiB of Apache's.
const READ_AHEAD_PACKETS: usize = 16;
/// Up to here, reading through a gap is quicker than a new connection.
const SKIP_BYTES: u64 = 256 << 10;

/// A file, open for reading, with the length that it had at the open.
///
/// Every byte is checked against its checksum, and a replica that fails is replaced by another without the caller
/// noticing. After an error the position is unchanged, and the read can be tried again.
pub struct InputStream {
    layout: Arc<Layout>,
    position: u64,
    /// Starts with the first sequential read after an open or a seek.
    ahead: Option<ReadAhead>,
}

struct ReadAhead {
    /// Where in the file `current` starts: not after the stream's position.
    offset: u64,
    current: Bytes,
    packets: mpsc::Receiver<Result<Bytes>>,
    _task: AbortOnDrop<()>,
}

impl InputStream {
    pub(crate) async fn open(client: DfsClient, path: String) -> Result<Self> {
        Ok(Self { layout: Arc::new(Layout::fetch(client, path).await?), position: 0, ahead: None })
    }

    pub fn length(&self) -> u64 {
        self.layout.length
    }

    /// Reads `length` bytes at `offset`, or fewer where the file ends. It leaves the stream's position alone, and any
    /// number can run at once.
    pub async fn read_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        let end = self.length().min(offset.saturating_add(length as u64));
        let reader = RangeReader::new(self.layout.clone(), offset.min(end)..end);
        self.layout.client.env().spawn(reader.collect()).abort_on_drop().await.map_err(|_| Error::stopped())?
    }

    /// Like [`InputStream::read_at`], in pieces as they arrive and without a copy. It ends at its first error.
    pub fn chunks(&self, offset: u64, length: u64) -> impl Stream<Item = Result<Bytes>> + Send + Unpin + use<> {
        let end = self.length().min(offset.saturating_add(length));
        let start = offset.min(end);
        let (mut ahead, mut left) = (ReadAhead::start(&self.layout, start..end), end - start);
        stream::poll_fn(move |context| {
            if left == 0 {
                return Poll::Ready(None);
            }
            let piece = ready!(ahead.poll_packet(context));
            left = piece.as_ref().map_or(0, |piece| left - piece.len() as u64);
            Poll::Ready(Some(piece))
        })
    }

    /// Makes the read-ahead's current bytes start at the position, which is before the end.
    fn poll_advance(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let ahead = self.ahead.get_or_insert_with(|| ReadAhead::start(&self.layout, self.position..self.layout.length));
        loop {
            let skipped = (self.position - ahead.offset).min(ahead.current.len() as u64);
            ahead.current.advance(skipped as usize);
            ahead.offset += skipped;
            if !ahead.current.is_empty() {
                return Poll::Ready(Ok(()));
            }
            ahead.current = ready!(ahead.poll_packet(context))?;
        }
    }
}

impl ReadAhead {
    fn start(layout: &Arc<Layout>, range: Range<u64>) -> Self {
        let (offset, mut reader) = (range.start, RangeReader::new(layout.clone(), range));
        let (sender, packets) = mpsc::channel(READ_AHEAD_PACKETS);
        let task = layout.client.env().spawn(async move {
            while let Some(packet) = reader.next().await.transpose() {
                let failed = packet.is_err();
                if sender.send(packet).await.is_err() || failed {
                    break;
                }
            }
        });
        Self { offset, current: Bytes::new(), packets, _task: task.abort_on_drop() }
    }

    /// Only while bytes of the range are still to come.
    fn poll_packet(&mut self, context: &mut Context<'_>) -> Poll<Result<Bytes>> {
        self.packets.poll_recv(context).map(|packet| packet.unwrap_or_else(|| Err(Error::stopped())))
    }
}

impl AsyncBufRead for InputStream {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let stream = self.get_mut();
        if stream.position >= stream.length() {
            return Poll::Ready(Ok(&[]));
        }
        ready!(stream.poll_advance(context)).inspect_err(|_| stream.ahead = None)?;
        Poll::Ready(Ok(stream.ahead.as_ref().map_or(&[], |ahead| &ahead.current)))
    }

    fn consume(mut self: Pin<&mut Self>, amount: usize) {
        self.position += amount as u64;
    }
}

impl AsyncRead for InputStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let bytes = ready!(self.as_mut().poll_fill_buf(context))?;
        let amount = bytes.len().min(out.remaining());
        out.put_slice(&bytes[..amount]);
        self.consume(amount);
        Poll::Ready(Ok(()))
    }
}

/// A position past the end is allowed, and reads nothing.
impl AsyncSeek for InputStream {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.length().checked_add_signed(distance),
        };
        let target = target.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "a seek to before the start"))?;
        self.ahead.take_if(|ahead| {
            target.checked_sub(ahead.offset).is_none_or(|gap| gap > ahead.current.len() as u64 + SKIP_BYTES)
        });
        self.position = target;
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}

impl std::fmt::Debug for InputStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("InputStream").field("path", &self.layout.path).finish_non_exhaustive()
    }
}
