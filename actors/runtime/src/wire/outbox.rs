//! Bytes that wait for the socket, so that one system call sends many frames.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::AsyncWriteExt;

use super::Frame;
use crate::Writer;

/// Up to this size a copy costs less than another slice in the system call.
const MAX_COPIED_BYTES: usize = 4 << 10;
const MAX_SLICES: usize = 64;

#[derive(Default)]
pub(super) struct Outbox {
    parts: VecDeque<Bytes>,
    /// The small parts that came after all of `parts`.
    gathered: BytesMut,
    bytes: usize,
}

impl Outbox {
    pub fn push(&mut self, frame: Frame) {
        let (head, tail) = frame.into_parts();
        self.push_raw(head);
        self.push_raw(tail);
    }

    pub fn push_raw(&mut self, part: impl AsRef<[u8]> + Into<Bytes>) {
        let length = part.as_ref().len();
        self.bytes += length;
        if length <= MAX_COPIED_BYTES {
            return self.gathered.extend_from_slice(part.as_ref());
        }
        if !self.gathered.is_empty() {
            self.parts.push_back(self.gathered.split().freeze());
        }
        self.parts.push_back(part.into());
    }

    /// Before anything has been sent.
    pub fn put_first(&mut self, part: Bytes) {
        self.bytes += part.len();
        self.parts.push_front(part);
    }

    pub fn len(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// One write, which can be cancelled without losing bytes.
    pub async fn send_some(&mut self, writer: &mut Writer) -> io::Result<usize> {
        let written = if self.parts.is_empty() {
            writer.write(&self.gathered).await?
        } else {
            let parts = self.parts.iter().map(|part| &part[..]).chain([&self.gathered[..]]);
            let slices: Vec<_> = parts.take(MAX_SLICES).map(IoSlice::new).collect();
            writer.write_vectored(&slices).await?
        };
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.advance(written);
        Ok(written)
    }

    fn advance(&mut self, mut count: usize) {
        self.bytes -= count;
        while let Some(part) = self.parts.front_mut() {
            if count < part.len() {
                return part.advance(count);
            }
            count -= part.len();
            self.parts.pop_front();
        }
        self.gathered.advance(count);
        // So that an idle connection does not keep the room that a burst took.
        if self.gathered.is_empty() && count > 4 * MAX_COPIED_BYTES {
            self.gathered = BytesMut::new();
        }
    }
}
