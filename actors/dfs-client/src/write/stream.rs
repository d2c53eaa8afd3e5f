//! The caller's end of a file that is being written.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, io};

use bytes::Bytes;
use howdah_protocol::hdfs::{Append, AppendReply, Fsync, create_flag};
use tokio::io::AsyncWrite;

use super::CreateOptions;
use super::packet_queue::{CHECKSUM, FlushTarget, PACKET_BYTES, PacketQueue};
use super::route::Route;
use super::shared_queue::SharedQueue;
use super::streamer::{DataStreamer, WrittenFile};
use crate::error::Result;
use crate::{DfsClient, Error, ErrorKind};

/// A file, open for writing. Writes are buffered: only a flush or the close says that they have arrived.
///
/// As an [`AsyncWrite`], `flush` is [`hflush`](Self::hflush) and `shutdown` is [`close`](Self::close). Dropping the
/// stream closes the file in the background, where nobody hears of an error.
///
/// If a DataNode fails, the stream goes on with the others, and takes in another as soon as there is one. If all are
/// gone for 30 seconds, or the file is taken away, the stream ends with [`ErrorKind::Broken`]. Closing or dropping it
/// then has the cluster close the file, with at least what was flushed.
pub struct OutputStream {
    client: DfsClient,
    file: WrittenFile,
    queue: Arc<SharedQueue>,
    /// Where in the file the packet queue's positions count from.
    base: u64,
}

impl OutputStream {
    pub(crate) async fn create(client: DfsClient, path: String, options: CreateOptions) -> Result<Self> {
        let request = options.request(&client, path.clone()).await?;
        let (block_size, claim) = (request.block_size, request.claim);
        let replication = request.replication as usize;
        let id = client.call(request).await?.status.and_then(|status| status.file_id);
        let file = WrittenFile { path, id, replication, block_size, claim };
        let queue = Arc::new(SharedQueue::new(PacketQueue::new(block_size, options.sync_blocks)));
        DataStreamer::start(client.clone(), file.clone(), queue.clone(), None);
        Ok(Self { client, file, queue, base: 0 })
    }

    pub(crate) async fn append(client: DfsClient, path: String) -> Result<Self> {
        let request = Append { path: path.clone(), client: client.name().to_owned(), flags: Some(create_flag::APPEND) };
        let AppendReply { block, status } = client.call(request).await?;
        let status = status.unwrap_or_default();
        let replication = status.replication() as usize;
        let unfinished = block.map(|block| Route::of(block, replication));
        let (block_size, origin) = (status.block_size(), unfinished.as_ref().map_or(0, |route| route.block.length()));
        let fits = origin < block_size && block_size.is_multiple_of(CHECKSUM.chunk_bytes() as u64);
        let Some(base) = status.length.checked_sub(origin).filter(|_| fits) else {
            let cause =
                format!("cannot append to {path:?}, with its blocks of {block_size} bytes and a last of {origin}");
            // One lease covers all the client's files, so it may never lapse.
            if let Err(error) = client.file_system().recover_lease(&path).await {
                log::debug!("cannot have {path:?} closed again: {error}");
            }
            return Err(Error::new(ErrorKind::Other, cause));
        };
        let file = WrittenFile { path, id: status.file_id, replication, block_size, claim: None };
        let queue = Arc::new(SharedQueue::new(PacketQueue::appending(block_size, origin)));
        DataStreamer::start(client.clone(), file.clone(), queue.clone(), unfinished);
        Ok(Self { client, file, queue, base })
    }

    /// The file's length with all that has been written.
    pub fn position(&self) -> u64 {
        self.base + self.queue.look(PacketQueue::written)
    }

    /// Writes without copying. It waits only while the DataNodes are several MiB behind, and if it is cancelled then,
    /// none of the bytes are written.
    pub async fn write_bytes(&mut self, mut bytes: Bytes) -> Result<()> {
        poll_fn(|context| self.poll_room(context, |packets| packets.write(std::mem::take(&mut bytes)))).await
    }

    /// Sends all that is written so far. The future says when it is in the operating system of each DataNode, and
    /// visible to new readers.
    ///
    /// The sending does not wait for the future to be polled, and the future does not borrow the stream, so writing
    /// can go on while any number of flushes are under way.
    pub fn hflush(&mut self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.reach(self.queue.request(PacketQueue::flush))
    }

    /// Like [`hflush`](Self::hflush), and the bytes are on the disk of each DataNode.
    ///
    /// It cannot reach a block that ended before the stream's first `hsync`. [`CreateOptions::sync_blocks`] covers
    /// those, as does a Howdah cluster at its default durability.
    pub fn hsync(&mut self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.reach(self.queue.request(PacketQueue::sync))
    }

    /// Flushes, and tells the NameNode the length, so that `status` and listings show it before the file is closed.
    pub async fn publish_length(&mut self) -> Result<()> {
        self.hflush().await?;
        let last_block_length = self.queue.look(PacketQueue::sent_in_block).cast_signed();
        let request = Fsync {
            last_block_length: Some(last_block_length).filter(|&length| length > 0),
            ..self.file.fsync(&self.client)
        };
        self.client.call(request).await.map(drop)
    }

    /// Flushes, and returns when the NameNode has recorded the file as complete.
    pub async fn close(self) -> Result<()> {
        poll_fn(|context| self.poll_close(context)).await
    }

    fn reach(&self, target: FlushTarget) -> impl Future<Output = Result<()>> + Send + use<> {
        let queue = self.queue.clone();
        async move { queue.reach(target).await }
    }

    fn poll_room<R>(&self, context: &Context<'_>, write: impl FnOnce(&mut PacketQueue) -> R) -> Poll<Result<R>> {
        self.queue.poll(context, |state| match &state.outcome {
            Some(Err(failure)) => Some(Err(failure.clone())),
            _ if state.packets.is_closing() => {
                Some(Err(Error::new(ErrorKind::InvalidInput, format!("{:?} is closed", self.file.path))))
            }
            _ => state.packets.has_room().then(|| Ok(write(&mut state.packets))),
        })
    }

    fn poll_close(&self, context: &Context<'_>) -> Poll<Result<()>> {
        if !self.queue.look(PacketQueue::is_closing) {
            self.queue.request(PacketQueue::close);
        }
        self.queue.poll(context, |state| state.outcome.clone())
    }
}

impl AsyncWrite for OutputStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let taken = &bytes[..bytes.len().min(PACKET_BYTES)];
        self.poll_room(context, |packets| packets.write_copy(taken)).map_ok(|()| taken.len()).map_err(Into::into)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let target = self.queue.request(PacketQueue::flush);
        self.queue.poll(context, |state| state.outcome_of(target)).map_err(Into::into)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_close(context).map_err(Into::into)
    }
}

impl Drop for OutputStream {
    fn drop(&mut self) {
        self.queue.request(PacketQueue::close);
    }
}

impl fmt::Debug for OutputStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputStream").field("path", &self.file.path).finish_non_exhaustive()
    }
}
