//! Cuts a connection's bytes into messages, whether each has a frame or not.
//!
//! Without a frame a message starts with its protocol's magic byte, or in the oldest form with the length of the
//! method's name and then a letter. A frame starts with a length, which is never so large and never followed by one.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use howdah_runtime::budget::{Claim, Layer, Overload, StallDetector};
use howdah_runtime::{Env, Reader, Writer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::decoding::{Cursor, Fault, Walk};
use super::encoding::{BINARY_MAGIC, Envelope};
use super::sasl::{Frames, Front};
use crate::tables::Config;

const FRAME_HEAD_BYTES: usize = 4;
const READ_BYTES: usize = 16 << 10;
/// A write is there as the message or the call that it becomes, as cells, and as the copy that the server reads.
const COPIES_OF_A_MESSAGE: usize = 3;
/// How long half a message may stand still. Between messages a connection may be idle for ever.
const STALL_LIMIT: Duration = Duration::from_secs(600);
/// How long a refused sender gets to finish sending, so that it can read why.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Received {
    Message(Envelope, Bytes),
    /// Nothing further can be read. There is an envelope if the fault lies behind it.
    Refused(Option<Envelope>, String),
    /// Nothing further can be read.
    Overloaded(Envelope, Overload),
    Closed,
}

pub struct Transport {
    env: Env,
    reader: Reader,
    writer: Writer,
    /// After SASL, the messages lie inside these.
    frames: Option<Frames>,
    buffer: BytesMut,
    max_bytes: usize,
    /// That of each message in turn, until its reply has left.
    pub claim: Claim,
    stall: StallDetector,
}

/// How far the message at the front of the buffer has been read.
struct Progress {
    envelope: Envelope,
    body_start: usize,
    frame_end: Option<usize>,
    walk: Walk,
    walked: usize,
}

impl Progress {
    fn begin(bytes: &[u8]) -> Result<Self, Fault> {
        let &[first, second, third, fourth, fifth, ..] = bytes else { return Err(Fault::Short(1)) };
        let is_framed = first < BINARY_MAGIC && !(first == 0 && fifth.is_ascii_alphabetic());
        let frame_end = FRAME_HEAD_BYTES + u32::from_be_bytes([first, second, third, fourth]) as usize;
        let (envelope, body) = Cursor::open(&bytes[if is_framed { FRAME_HEAD_BYTES } else { 0 }..], is_framed)?;
        let body_start = bytes.len() - body.rest.len();
        let frame_end = is_framed.then_some(frame_end);
        Ok(Self { envelope, body_start, frame_end, walk: Walk::of_struct(), walked: body_start })
    }

    /// Where the message ends.
    fn end(&mut self, bytes: &[u8]) -> Result<usize, Fault> {
        match self.frame_end {
            Some(end) if end > bytes.len() => Err(Fault::Short(end - bytes.len())),
            Some(end) if end < self.body_start => Err(Fault::Malformed("a frame is shorter than its message".into())),
            Some(end) => Ok(end),
            None => {
                let mut cursor = Cursor { protocol: self.envelope.protocol, rest: &bytes[self.walked..] };
                let outcome = self.walk.finish(&mut cursor);
                self.walked = bytes.len() - cursor.rest.len();
                outcome.map(|()| self.walked)
            }
        }
    }
}

/// That of the message with which `bytes` begin.
pub fn envelope_of(bytes: &[u8]) -> Result<Envelope, Fault> {
    Progress::begin(bytes).map(|progress| progress.envelope)
}

impl Transport {
    pub fn new(env: Env, reader: Reader, writer: Writer, frames: Option<Frames>, max_bytes: usize) -> Self {
        Self {
            claim: env.claim(Layer::Gateway),
            stall: StallDetector::new(&env),
            env,
            reader,
            writer,
            frames,
            buffer: BytesMut::new(),
            max_bytes,
        }
    }

    pub async fn receive(&mut self) -> io::Result<Received> {
        self.claim.set(0);
        self.stall.restart();
        let mut progress = loop {
            match Progress::begin(&self.buffer) {
                Ok(progress) => break progress,
                Err(Fault::Short(_)) if self.fill().await?? => {}
                Err(Fault::Short(_)) => return Ok(Received::Closed),
                Err(Fault::Malformed(cause)) => return Ok(Received::Refused(None, cause)),
            }
        };
        let cause = loop {
            let (least, is_whole) = match progress.end(&self.buffer) {
                Ok(end) => (end, true),
                Err(Fault::Short(missing)) => (self.buffer.len() + missing, false),
                Err(Fault::Malformed(cause)) => break cause,
            };
            if least > self.max_bytes {
                let (limit, key) = (self.max_bytes, Config::MAX_REQUEST);
                break format!("a request of at least {least} bytes is over the limit of {limit} ({key})");
            }
            if let Err(overload) = self.stall.grow(&self.claim, COPIES_OF_A_MESSAGE * least).await {
                return Ok(Received::Overloaded(progress.envelope, overload));
            }
            if is_whole {
                let mut message = self.buffer.split_to(least).freeze();
                message.advance(progress.body_start);
                if least > READ_BYTES {
                    // An idle connection must not keep the room of its largest request.
                    self.buffer = BytesMut::from(&self.buffer[..]);
                }
                return Ok(Received::Message(progress.envelope, message));
            }
            self.buffer.reserve(least - self.buffer.len() + READ_BYTES);
            match self.fill().await? {
                Ok(true) => {}
                Ok(false) => return Ok(Received::Closed),
                Err(stalled) => return Ok(Received::Overloaded(progress.envelope, stalled)),
            }
        };
        Ok(Received::Refused(Some(progress.envelope), cause))
    }

    /// Reads some more, and tells whether there was any.
    async fn fill(&mut self) -> io::Result<Result<bool, Overload>> {
        while let Some(frames) = &mut self.frames {
            let least = match frames.open(self.max_bytes)? {
                Front::Opened(content) => {
                    self.buffer.unsplit(content);
                    return Ok(Ok(true));
                }
                Front::Short(least) => least,
            };
            // An idle connection holds no claim.
            if !frames.arrived.is_empty() {
                if let Err(overload) = self.stall.grow(&self.claim, COPIES_OF_A_MESSAGE * least).await {
                    return Ok(Err(overload));
                }
                frames.arrived.reserve(least - frames.arrived.len() + READ_BYTES);
            }
            match self.read().await? {
                Ok(true) => {}
                end => return Ok(end),
            }
        }
        self.read().await
    }

    async fn read(&mut self) -> io::Result<Result<bool, Overload>> {
        let has_no_message = self.buffer.is_empty();
        let arrived = self.frames.as_mut().map_or(&mut self.buffer, |frames| &mut frames.arrived);
        let is_idle = has_no_message && arrived.is_empty();
        arrived.reserve(READ_BYTES);
        let read = self.stall.watch(&self.claim, self.reader.read_buf(arrived));
        Ok(match if is_idle { read.await } else { self.env.timeout(STALL_LIMIT, read).await? } {
            Ok(read) => Ok(read.inspect(|read| self.stall.moved(*read))? > 0),
            Err(stalled) => Err(stalled),
        })
    }

    pub async fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let frame = self.frames.as_mut().map(|frames| frames.enclose(message)).transpose()?;
        let mut bytes = frame.as_deref().unwrap_or(message);
        self.claim.set(message.len() + frame.as_ref().map_or(0, Vec::len));
        self.stall.restart();
        while !bytes.is_empty() {
            let write = self.stall.watch(&self.claim, self.writer.write_buf(&mut bytes));
            match self.env.timeout(STALL_LIMIT, write).await??? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => self.stall.moved(written),
            }
        }
        Ok(())
    }

    /// Closing a socket that has unread bytes would reset it, and lose the last words.
    pub async fn close_with(mut self, last_words: &[u8]) -> io::Result<()> {
        self.buffer = BytesMut::new();
        self.send(last_words).await?;
        self.writer.shutdown().await?;
        self.env.timeout(CLOSE_TIMEOUT, tokio::io::copy(&mut self.reader, &mut tokio::io::sink())).await?.map(drop)
    }
}
