//! A connection of the transfer protocol. Every wait on it has a time limit.

use std::io;
use std::ops::Range;
use std::time::Duration;

use bytes::BytesMut;
use howdah_protocol::hdfs::Malformed;
use howdah_protocol::hdfs::transfer::{self, Op, Packet};
use howdah_runtime::{Env, File, Reader, Stream, Writer};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const MESSAGE_BUFFER_BYTES: usize = 1 << 10;
/// A buffer for packets holds a whole number of them, within these sizes, so that few are moved when it is full.
const PACKET_BUFFER_BYTES: Range<usize> = 16 << 10..512 << 10;
const PACKETS_A_BUFFER: usize = 8;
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
    buffer: BytesMut,
    /// The length of the latest packet: the best guess at the next.
    packet_bytes: usize,
}

pub struct Output {
    env: Env,
    writer: Writer,
    timeout: Duration,
}

impl Connection {
    pub fn new(env: &Env, stream: Stream, read_timeout: Duration, write_timeout: Duration) -> Self {
        let Stream { reader, writer, .. } = stream;
        Self {
            input: Input { env: env.clone(), reader, timeout: read_timeout, buffer: BytesMut::new(), packet_bytes: 0 },
            output: Output { env: env.clone(), writer, timeout: write_timeout },
        }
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
    pub async fn has_more(&mut self, patience: Duration) -> io::Result<bool> {
        if !self.buffer.is_empty() {
            return Ok(true);
        }
        self.buffer.reserve(MESSAGE_BUFFER_BYTES);
        Ok(self.env.timeout(patience, self.reader.read_buf(&mut self.buffer)).await.unwrap_or(Ok(0))? > 0)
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
            // A long packet gets its room as its bytes come, not on its sender's word.
            let least = self.buffer.len() + 1;
            let most = least.next_power_of_two().max(PACKET_BUFFER_BYTES.end);
            let expected = Packet::frame_length(&self.buffer)?.unwrap_or(self.packet_bytes).clamp(least, most);
            if self.buffer.capacity() < expected {
                let count = (PACKET_BUFFER_BYTES.end / expected).clamp(1, PACKETS_A_BUFFER);
                self.buffer.reserve((count * expected).max(PACKET_BUFFER_BYTES.start) - self.buffer.len());
            }
            self.fill().await?;
        }
    }

    async fn next<T>(&mut self, take: fn(&mut BytesMut) -> Result<Option<T>, Malformed>) -> io::Result<T> {
        loop {
            if let Some(item) = take(&mut self.buffer)? {
                return Ok(item);
            }
            self.buffer.reserve(MESSAGE_BUFFER_BYTES);
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        match self.env.timeout(self.timeout, self.reader.read_buf(&mut self.buffer)).await?? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer hung up")),
            _ => Ok(()),
        }
    }
}

impl Output {
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.env.timeout(self.timeout, self.writer.write_all(bytes)).await?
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
            let mut input = Input { env, reader: Box::new(near), timeout: LINGER, buffer, packet_bytes: 0 };
            far.write_all(&[1, 0, 0, 0, 0, 25]).await.unwrap();
            assert_eq!(input.packets().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
            assert!(input.buffer.capacity() <= PACKET_BUFFER_BYTES.end);
        });
    }
}
