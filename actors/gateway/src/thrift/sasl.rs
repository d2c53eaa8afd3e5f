//! Thrift's SASL transport, with Kerberos.
//!
//! ```text
//! a step of the handshake    a byte of status, 4 bytes of length, and a mechanism's name, a token or a cause
//! a frame, from then on      4 bytes of length, and a part of the calls or the replies, wrapped if that was agreed
//! ```

use std::io;

use bytes::{Buf, BytesMut};
use howdah_runtime::security::sasl::{Accepted, Exchange, frame, read_frame};
use howdah_runtime::security::{Denied, Guard};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Reader, Stream};
use howdah_security::layer::Layer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The statuses. A connection without SASL begins with the first only if it announces a frame of 16 to 32 MiB.
pub const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const COMPLETE: u8 = 5;

const MECHANISM: &[u8] = b"GSSAPI";
const LENGTH_BYTES: usize = 4;
/// More than Kerberos adds to what it wraps.
const WRAPPING_BYTES: usize = 1 << 10;

fn step(status: u8, payload: &[u8]) -> Vec<u8> {
    [vec![status], frame(payload)].concat()
}

pub fn refusal(cause: &str) -> Vec<u8> {
    step(BAD, cause.as_bytes())
}

/// A client that has nothing more to send marks its last token as complete.
async fn read_token(reader: &mut Reader) -> Result<Vec<u8>, CallError> {
    match reader.read_u8().await? {
        OK | COMPLETE => Ok(read_frame(reader).await?),
        status => Err(Denied(format!("the client has left SASL, with the status {status}")).into()),
    }
}

struct ServerEnd<'a>(&'a mut Stream);

impl Exchange for ServerEnd<'_> {
    async fn send(&mut self, token: Vec<u8>) -> Result<(), CallError> {
        Ok(self.0.writer.write_all(&step(OK, &token)).await?)
    }

    async fn receive(&mut self) -> Result<Vec<u8>, CallError> {
        read_token(&mut self.0.reader).await
    }
}

/// The server's end, after the byte [`START`].
pub async fn accept(guard: &Guard, stream: &mut Stream, is_tls: bool) -> Result<Accepted, CallError> {
    if read_frame(&mut stream.reader).await? != MECHANISM {
        return Err(Denied::from("the only SASL mechanism of this port is GSSAPI").into());
    }
    let ticket = read_token(&mut stream.reader).await?;
    let accepted = guard.accept_kerberos(&mut ServerEnd(stream), ticket, is_tls).await?;
    stream.writer.write_all(&step(COMPLETE, &accepted.last_token)).await?;
    Ok(accepted)
}

/// The frames of one connection. A call may lie in several, but a reply has one: Python's clients count on that.
pub struct Frames {
    layer: Option<Layer>,
    /// What has arrived and is not yet opened.
    pub arrived: BytesMut,
}

/// The first frame of those that arrive.
#[derive(Debug, PartialEq, Eq)]
pub enum Front {
    Opened(BytesMut),
    /// It takes at least so many bytes in all.
    Short(usize),
}

impl Frames {
    pub fn new(layer: Option<Layer>) -> Self {
        Self { layer, arrived: BytesMut::new() }
    }

    pub fn open(&mut self, max_bytes: usize) -> io::Result<Front> {
        let Ok(length) = (&self.arrived[..]).try_get_u32() else { return Ok(Front::Short(LENGTH_BYTES)) };
        let length = length as usize;
        if length > max_bytes + WRAPPING_BYTES {
            let cause = format!("a frame of {length} bytes is over the limit of {max_bytes}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        } else if self.arrived.len() < LENGTH_BYTES + length {
            return Ok(Front::Short(LENGTH_BYTES + length));
        }
        self.arrived.advance(LENGTH_BYTES);
        let content = self.arrived.split_to(length);
        if self.arrived.len() < length {
            // An idle connection must not keep the room of its largest frame.
            self.arrived = self.arrived[..].into();
        }
        match &mut self.layer {
            Some(layer) => layer.receiving.unwrap(content).map(Front::Opened),
            None => Ok(Front::Opened(content)),
        }
    }

    pub fn enclose(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        let mut frame = [&[0; LENGTH_BYTES], message].concat();
        if let Some(layer) = &mut self.layer {
            layer.sending.wrap(&mut frame, LENGTH_BYTES)?;
        }
        let length = u32::try_from(frame.len() - LENGTH_BYTES).map_err(io::Error::other)?;
        frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        Ok(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_opens_once_it_is_whole_and_one_over_the_limit_is_refused_by_its_length() {
        let mut frames = Frames::new(None);
        let bytes = frames.enclose(b"call").unwrap();
        for (count, &byte) in bytes.iter().enumerate() {
            assert_eq!(frames.open(4).unwrap(), Front::Short(if count < LENGTH_BYTES { 4 } else { 8 }));
            frames.arrived.extend([byte]);
        }
        frames.arrived.extend([0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff]);
        assert_eq!(frames.open(4).unwrap(), Front::Opened("call".into()));
        assert_eq!(frames.open(4).unwrap(), Front::Opened("".into()));
        assert_eq!(frames.open(4).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
