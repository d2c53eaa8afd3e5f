//! A connection of the transfer protocol. Every wait on it has a time limit.

use std::io;
use std::ops::Range;
use std::time::Duration;

use bytes::BytesMut;
use howdah_protocol::hdfs::transfer::{self, Op, Packet};
use howdah_protocol::hdfs::{DatanodeId, Malformed, OpHeader};
use howdah_runtime::budget::{Claim, Layer, StallDetector};
use howdah_runtime::{Env, File, Reader, Stream, Writer};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const MESSAGE_BUFFER_BYTES: usize = 1 << 10;
/// A buffer for packets holds a whole number of them, within these sizes, so that few are moved when it is full.
const PACKET_BUFFER_BYTES: Range<usize> = 16 << 10..512 << 10;
const PACKETS_A_BUFFER: usize = 8;
/// A writer that is silent for so long gives up its buffer.
const PAUSE: Duration = Duration::from_secs(1);
/// How long a peer that has been told of a failure gets to hang up.
const LINGER: Duration = Duration::from_secs(5);

pub struct Connection {
    pub input: Input,
    pub output: Output,
}

pub struct Input {
    env: Env,
    reader: Reader,
    timeout: Duration,
    /// The peer's address, if a wait is to end once the peer has gone silent.
    probed: Option<String>,
    buffer: BytesMut,
    /// The length of the latest packet: the best guess at the next.
    packet_bytes: usize,
    /// For the buffer of the latest packets. Without it, that holds just one.
    pub memory: Option<Claim>,
}

pub struct Output {
    env: Env,
    writer: Writer,
    timeout: Duration,
    probed: Option<String>,
}

impl Connection {
    pub fn new(env: &Env, stream: Stream, read_timeout: Duration, write_timeout: Duration) -> Self {
        let Stream { reader, writer, .. } = stream;
        Self {
            input: Input {
                env: env.clone(),
                reader,
                timeout: read_timeout,
                probed: None,
                buffer: BytesMut::new(),
                packet_bytes: 0,
                memory: None,
            },
            output: Output { env: env.clone(), writer, timeout: write_timeout, probed: None },
        }
    }

    /// For an op with this header.
    pub async fn open(
        env: &Env,
        node: &DatanodeId,
        header: &OpHeader,
        timeout: Duration,
        is_probed: bool,
    ) -> io::Result<Self> {
        let address = node.transfer_address()?;
        let probed = is_probed.then(|| address.clone());
        let connecting = async {
            let stream = env.connect(address).await?;
            match env.guard() {
                Some(guard) => Box::pin(guard.secure_transfer(stream, &header.base)).await,
                None => Ok(stream),
            }
        };
        let stream = env.await_peer(probed.as_deref(), timeout, connecting).await??;
        let mut connection = Self::new(env, stream, timeout, timeout);
        (connection.input.probed, connection.output.probed) = (probed.clone(), probed);
        Ok(connection)
    }

    /// Closing with input unread would reset the connection, and the peer might never read why it ended.
    pub async fn close_gently(&mut self) -> io::Result<()> {
        self.output.writer.shutdown().await?;
        let Input { env, reader, .. } = &mut self.input;
        env.timeout(LINGER, tokio::io::copy(reader, &mut tokio::io::sink())).await?.map(drop)
    }
}

impl Input {
    /// Waits for a byte. False if the peer hangs up or stays silent.
    pub async fn has_more(&mut self, timeout: Duration) -> io::Result<bool> {
        if !self.buffer.is_empty() {
            return Ok(true);
        }
        self.buffer.reserve(MESSAGE_BUFFER_BYTES);
        let reading = self.env.await_peer(self.probed.as_deref(), timeout, self.reader.read_buf(&mut self.buffer));
        Ok(reading.await.unwrap_or(Ok(0))? > 0)
    }

    pub async fn op(&mut self) -> io::Result<Op> {
        self.next(Op::take).await
    }

    pub async fn message<M: Message + Default>(&mut self) -> io::Result<M> {
        self.next(transfer::take_message).await
    }

    /// All packets that have arrived, and at least one. None follows one that is marked as last.
    pub async fn packets(&mut self) -> io::Result<Vec<Packet>> {
        let mut packets = Vec::new();
        loop {
            while let Some(packet) = Packet::take(&mut self.buffer)? {
                self.packet_bytes = packet.frame.len();
                let last = packet.header.last;
                packets.push(packet);
                if last {
                    return Ok(packets);
                }
            }
            if !packets.is_empty() {
                return Ok(packets);
            }
            let announced = Packet::frame_length(&self.buffer)?;
            match announced {
                // A long packet gets its room once its bytes come, not on its sender's word.
                Some(length) if length > PACKET_BUFFER_BYTES.end && self.buffer.len() >= PACKET_BUFFER_BYTES.start => {
                    self.fill_long_packet(length).await?;
                    continue;
                }
                _ => self.make_room(announced.unwrap_or(self.packet_bytes)),
            }
            let pause = PAUSE.min(self.timeout / 2);
            if !self.buffer.is_empty() {
                self.fill(self.timeout).await?;
            } else if !self.has_more(pause).await? {
                (self.buffer, self.memory) = (BytesMut::with_capacity(MESSAGE_BUFFER_BYTES), None);
                self.fill(self.timeout - pause).await?;
            }
        }
    }

    /// A packet of a usual size never waits for memory: pipelines cross each other, and the tables' logs are among
    /// them.
    fn make_room(&mut self, packet_bytes: usize) {
        let expected = packet_bytes.min(PACKET_BUFFER_BYTES.end).max(self.buffer.len() + 1);
        if self.buffer.capacity() < expected {
            let count = (PACKET_BUFFER_BYTES.end / expected).clamp(1, PACKETS_A_BUFFER);
            let ample = (count * expected).max(PACKET_BUFFER_BYTES.start);
            let before = std::mem::replace(&mut self.memory, self.env.spare_memory(ample));
            let size = if self.memory.is_some() { ample } else { expected };
            if before.is_some_and(|before| before.bytes() > 2 * size) {
                // It would be used again, with all its room.
                self.buffer = BytesMut::from(&self.buffer[..]);
            }
            self.buffer.reserve(size - self.buffer.len());
        }
    }

    async fn fill_long_packet(&mut self, length: usize) -> io::Result<()> {
        // The last one's claim has to be free to go, or this one could wait for it.
        self.memory = None;
        let (claim, mut pace) = (self.env.claim(Layer::Files), StallDetector::new(&self.env));
        // The node before this one may be in this process, and hold the memory until this one has read its packet.
        if !matches!(self.env.timeout(PAUSE, claim.grow_to(length)).await, Ok(Ok(()))) {
            claim.set(length);
        }
        let mut whole = BytesMut::with_capacity(length);
        whole.extend_from_slice(&self.buffer);
        self.buffer = whole;
        while self.buffer.len() < length {
            let read = pace.watch(&claim, self.fill(self.timeout)).await??;
            pace.moved(read);
        }
        self.memory = Some(claim);
        Ok(())
    }

    async fn next<T>(&mut self, take: fn(&mut BytesMut) -> Result<Option<T>, Malformed>) -> io::Result<T> {
        loop {
            if let Some(item) = take(&mut self.buffer)? {
                return Ok(item);
            }
            self.buffer.reserve(MESSAGE_BUFFER_BYTES);
            self.fill(self.timeout).await?;
        }
    }

    async fn fill(&mut self, timeout: Duration) -> io::Result<usize> {
        match self.env.await_peer(self.probed.as_deref(), timeout, self.reader.read_buf(&mut self.buffer)).await?? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer hung up")),
            read => Ok(read),
        }
    }
}

impl Output {
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.env.await_peer(self.probed.as_deref(), self.timeout, self.writer.write_all(bytes)).await?
    }

    pub async fn send_message(&mut self, message: &impl Message) -> io::Result<()> {
        self.send(&message.encode_length_delimited_to_vec()).await
    }

    pub async fn send_file(&mut self, header: &[u8], file: &File, part: Range<u64>) -> io::Result<()> {
        let sending = self.writer.send_file(header, file, part.start, (part.end - part.start) as usize);
        self.env.timeout(self.timeout, sending).await?
    }
}

#[cfg(test)]
mod tests {
    use howdah_runtime::sim::Sim;

    use super::*;

    #[test]
    fn a_packet_that_is_only_announced_takes_no_more_than_a_usual_buffer() {
        Sim::run(1, async |sim| {
            let (near, mut far) = tokio::io::duplex(64);
            let (env, buffer) = (sim.env().clone(), BytesMut::new());
            let mut input = Input {
                env,
                reader: Box::new(near),
                timeout: LINGER,
                probed: None,
                buffer,
                packet_bytes: 0,
                memory: None,
            };
            far.write_all(&[1, 0, 0, 0, 0, 25]).await.unwrap();
            assert_eq!(input.packets().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
            assert!(input.buffer.capacity() <= PACKET_BUFFER_BYTES.end);
        });
    }
}
