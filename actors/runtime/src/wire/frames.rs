//! Reading and writing frames.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::AsyncReadExt;

use crate::budget::{Claim, Layer, Overload, StallDetector};
use crate::{Env, Reader};

const LENGTH_BYTES: usize = 4;
/// The least room offered to a read.
const MIN_READ: usize = 2 << 10;
const BUFFER_BYTES: usize = 16 << 10;
/// Memory taken on a sender's word alone. Beyond it, the buffer only doubles what has really arrived.
const TRUSTED_BYTES: usize = 4 << 20;

/// The memory that serving a frame takes, from its first bytes and its length.
pub type Weigh = fn(&[u8], usize) -> usize;

/// A frame that has come to a server.
pub struct InboundFrame {
    /// Only the first bytes, if it is refused.
    pub bytes: Bytes,
    pub refusal: Option<Overload>,
}

/// An outgoing frame: its length and messages, then bulk bytes that are sent without a copy.
#[derive(Debug)]
pub struct Frame {
    head: Vec<u8>,
    tail: Bytes,
}

impl Default for Frame {
    fn default() -> Self {
        let mut head = Vec::with_capacity(1 << 10);
        head.extend([0; LENGTH_BYTES]);
        Self { head, tail: Bytes::new() }
    }
}

impl Frame {
    /// Adds a message, with its length before it as a varint.
    pub fn message(mut self, message: &impl prost::Message) -> Self {
        let length = message.encoded_len();
        self.head.reserve(length + prost::length_delimiter_len(length));
        prost::encoding::encode_varint(length as u64, &mut self.head);
        message.encode_raw(&mut self.head);
        self
    }

    /// Ends the frame with these bytes.
    pub fn tail(self, tail: Bytes) -> Self {
        Self { tail, ..self }
    }

    pub fn body_len(&self) -> usize {
        self.head.len() - LENGTH_BYTES + self.tail.len()
    }

    pub fn into_vec(self) -> Vec<u8> {
        let (mut head, tail) = self.into_parts();
        head.extend_from_slice(&tail);
        head
    }

    pub(super) fn into_parts(mut self) -> (Vec<u8>, Bytes) {
        let length = (self.body_len() as u32).to_be_bytes();
        self.head[..LENGTH_BYTES].copy_from_slice(&length);
        (self.head, self.tail)
    }
}

/// Reads frames. Its calls can be cancelled without losing bytes. A frame shares the read buffer, so copy what is
/// kept for long.
pub struct FrameReader {
    reader: Reader,
    buffer: BytesMut,
    max_frame_bytes: usize,
    /// What is yet to come of a frame that is not wanted.
    unwanted: usize,
}

impl FrameReader {
    pub fn new(reader: Reader, max_frame_bytes: usize) -> Self {
        Self { reader, buffer: BytesMut::new(), max_frame_bytes, unwanted: 0 }
    }

    /// The next frame's body, or `None` if the peer closed between frames. One past the limit is `InvalidData`.
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let Some(length) = self.announce().await? else { return Ok(None) };
        self.fill(LENGTH_BYTES + length).await?;
        Ok(Some(self.take(length)))
    }

    /// Like [`Self::next`], once there is memory for the frame. It cannot be cancelled.
    ///
    /// A frame needs twice its length, for itself and for what is made of it. `weigh` can only make it wait for more.
    pub async fn next_claimed(
        &mut self,
        env: &Env,
        layer: Layer,
        weigh: Weigh,
    ) -> io::Result<Option<(InboundFrame, Claim)>> {
        let Some(length) = self.announce().await? else { return Ok(None) };
        let claim = env.claim(layer);
        if length > BUFFER_BYTES {
            let weight = weigh(self.head(length), length).min(env.memory_budget()).max(2 * length);
            if let Err(refusal) = claim.grow_to(weight).await {
                let bytes = Bytes::copy_from_slice(self.head(length));
                self.skip(length);
                return Ok(Some((InboundFrame { bytes, refusal: Some(refusal) }, claim)));
            }
            let (wanted, mut stall) = (LENGTH_BYTES + length, StallDetector::new(env));
            self.trust(length);
            while self.buffer.len() < wanted {
                let read = stall.watch(&claim, self.read()).await??;
                stall.moved(read);
            }
        }
        Ok(Some((InboundFrame { bytes: self.take(length), refusal: None }, claim)))
    }

    /// The length of the next frame, once its [head](Self::head) has come.
    pub(super) async fn announce(&mut self) -> io::Result<Option<usize>> {
        while self.unwanted > 0 {
            self.fill(self.unwanted.min(4 * BUFFER_BYTES)).await?;
            let dropped = self.unwanted.min(self.buffer.len());
            self.buffer.advance(dropped);
            self.unwanted -= dropped;
        }
        match self.fill(LENGTH_BYTES).await {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && self.buffer.is_empty() => return Ok(None),
            other => other?,
        }
        let length = (&self.buffer[..]).get_u32() as usize;
        if length > self.max_frame_bytes {
            let cause = format!("a frame of {length} bytes is over the limit of {}", self.max_frame_bytes);
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        self.fill(LENGTH_BYTES + length.min(BUFFER_BYTES)).await?;
        Ok(Some(length))
    }

    /// The first bytes of the frame that was announced.
    pub(super) fn head(&self, length: usize) -> &[u8] {
        &self.buffer[LENGTH_BYTES..][..length.min(BUFFER_BYTES)]
    }

    /// Passes over the frame that was announced.
    pub(super) fn skip(&mut self, length: usize) {
        self.unwanted = LENGTH_BYTES + length;
    }

    fn take(&mut self, length: usize) -> Bytes {
        self.buffer.advance(LENGTH_BYTES);
        let frame = self.buffer.split_to(length).freeze();
        if length > 4 * BUFFER_BYTES {
            // An idle connection must not keep the room of its largest frame.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        frame
    }

    /// Makes room for all of the frame that was announced, which somebody has claimed memory for.
    pub(super) fn trust(&mut self, length: usize) {
        self.buffer.reserve((LENGTH_BYTES + length).saturating_sub(self.buffer.len()));
    }

    async fn fill(&mut self, wanted: usize) -> io::Result<()> {
        while self.buffer.len() < wanted {
            let missing = wanted - self.buffer.len();
            let spare = self.buffer.capacity() - self.buffer.len();
            if spare < missing.min(TRUSTED_BYTES / 2) || (self.buffer.is_empty() && spare < MIN_READ) {
                self.buffer.reserve(missing.min(TRUSTED_BYTES.max(self.buffer.len())).max(BUFFER_BYTES));
            }
            self.read().await?;
        }
        Ok(())
    }

    async fn read(&mut self) -> io::Result<usize> {
        match self.reader.read_buf(&mut self.buffer).await? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed the connection")),
            read => Ok(read),
        }
    }
}
