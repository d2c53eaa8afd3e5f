//! Connections to DataNodes' transfer ports, and the pool of those that can take another read.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use howdah_protocol::hdfs::transfer::{self, Op, Packet};
use howdah_protocol::hdfs::{Malformed, OpReply, Token};
use howdah_runtime::security::transfer::{show_block_token, show_key};
use howdah_runtime::{Env, Reader, Writer};
use parking_lot::Mutex;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::DfsClient;

/// Hadoop's `dfs.client.socket-timeout`.
pub(crate) const SOCKET_TIMEOUT: Duration = Duration::from_secs(60);
/// A DataNode closes a connection after 4 idle seconds.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
const MAX_IDLE_CONNECTIONS: usize = 64;
/// Many acks or replies.
const SMALL_BUFFER_BYTES: usize = 1 << 10;
const LARGE_BUFFER_BYTES: u64 = 512 << 10;

pub(crate) struct Connection {
    pub incoming: Incoming,
    pub writer: Writer,
}

impl Connection {
    /// For an op with this token.
    pub async fn open(client: &DfsClient, address: &str, token: &Token) -> io::Result<Self> {
        let (env, key) = (client.env(), client.encryption_key().await?);
        let mut stream = env.connect(address).await?;
        if let Some(key) = key {
            stream = Box::pin(show_key(env, stream, &key)).await.inspect_err(|error| client.doubt_key(error))?;
        // Apache's DataNodes take a port that only root can have for proof enough.
        } else if !token.identifier.is_empty() && env.login().protects_transfers() && stream.peer.port() >= 1024 {
            stream = Box::pin(show_block_token(env, stream, token)).await?;
        }
        Ok(Self { incoming: Incoming::new(stream.reader), writer: stream.writer })
    }

    pub async fn request(&mut self, op: &Op) -> io::Result<OpReply> {
        let mut bytes = Vec::with_capacity(256);
        op.put(&mut bytes);
        self.writer.write_all(&bytes).await?;
        self.incoming.message().await
    }

    pub async fn send(&mut self, message: &impl Message) -> io::Result<()> {
        self.writer.write_all(&message.encode_length_delimited_to_vec()).await
    }
}

/// What a DataNode's refusal says.
pub(crate) fn refusal(reply: &OpReply) -> io::Error {
    io::Error::other(format!("refused with status {}: {:?}", reply.status, reply.message()))
}

/// The reading half of a connection.
pub(crate) struct Incoming {
    reader: Reader,
    buffer: BytesMut,
    buffer_bytes: usize,
}

impl Incoming {
    pub fn new(reader: Reader) -> Self {
        Self { reader, buffer: BytesMut::new(), buffer_bytes: SMALL_BUFFER_BYTES }
    }

    /// Sizes buffers for packets with this much data in all. Their data goes to the caller as slices of a buffer, so
    /// a small read must not get a large one.
    pub fn expect(&mut self, data_bytes: u64) {
        let data_bytes = data_bytes.min(LARGE_BUFFER_BYTES) as usize;
        self.buffer_bytes = data_bytes + data_bytes / 64 + 2 * SMALL_BUFFER_BYTES;
    }

    pub async fn message<M: Message + Default>(&mut self) -> io::Result<M> {
        self.next(transfer::take_message, |_| Ok(None)).await
    }

    pub async fn packet(&mut self) -> io::Result<Packet> {
        self.next(Packet::take, Packet::frame_length).await
    }

    pub async fn next<T>(
        &mut self,
        take: fn(&mut BytesMut) -> Result<Option<T>, Malformed>,
        length: fn(&[u8]) -> Result<Option<usize>, Malformed>,
    ) -> io::Result<T> {
        loop {
            if let Some(item) = take(&mut self.buffer)? {
                return Ok(item);
            }
            // Making room for all of an item at once means that only what has come of it so far is moved.
            let missing = length(&self.buffer)?.map_or(1, |length| length - self.buffer.len());
            if self.buffer.capacity() - self.buffer.len() < missing {
                self.buffer.reserve(missing.max(self.buffer_bytes));
            }
            if self.reader.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"));
            }
        }
    }
}

/// Idle connections, the longest idle first. The other end may have closed any of them.
pub(crate) struct Pool {
    env: Env,
    idle: Mutex<VecDeque<(Instant, String, Connection)>>,
}

impl Pool {
    pub fn new(env: Env) -> Self {
        Self { env, idle: Mutex::default() }
    }

    pub fn take(&self, address: &str) -> Option<Connection> {
        let (now, mut idle) = (self.env.now(), self.idle.lock());
        let expired = idle.partition_point(|(since, ..)| *since + IDLE_LIMIT <= now);
        idle.drain(..expired);
        let newest = idle.iter().rposition(|(_, to, _)| to == address)?;
        idle.remove(newest).map(|(.., connection)| connection)
    }

    pub fn put(&self, address: String, mut connection: Connection) {
        // Bytes that nobody asked for would be taken for the next reply.
        if std::mem::take(&mut connection.incoming.buffer).is_empty() {
            let mut idle = self.idle.lock();
            if idle.len() == MAX_IDLE_CONNECTIONS {
                idle.pop_front();
            }
            idle.push_back((self.env.now(), address, connection));
        }
    }
}
