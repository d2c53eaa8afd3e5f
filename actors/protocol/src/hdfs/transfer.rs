//! The framing on a DataNode's transfer port. Fixed-width integers are big-endian.
//!
//! ```text
//! op       version (2) | code (1) | delimited message
//! packet   4 + checksums + data (4) | header length (2) | PacketHeader | checksums | data
//! others   a delimited message: OpReply, PipelineAck, ReadStatus
//! ```
//!
//! Each `take` function removes one item from the front of a buffer, or returns `None` and leaves the buffer alone
//! if the item has not all arrived. An item over its limit is refused as soon as its length is known.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message;

use super::{BlockChecksum, Malformed, OpReply, PacketHeader, ReadBlock, Status, TransferBlock, WriteBlock};

pub const VERSION: u16 = 28;
pub const OP_WRITE_BLOCK: u8 = 80;
pub const OP_READ_BLOCK: u8 = 81;
pub const OP_BLOCK_CHECKSUM: u8 = 85;
pub const OP_TRANSFER_BLOCK: u8 = 86;

/// Hadoop's limit on a packet.
pub const MAX_PACKET_BYTES: usize = 16 << 20;
/// Ample for the largest delimited message, a write op that lists a long pipeline.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// The sequence number of a packet that only keeps an idle pipeline open.
pub const HEARTBEAT_SEQUENCE: i64 = -1;
/// The sequence number of an ack that reports a failure and answers no packet.
pub const UNKNOWN_SEQUENCE: i64 = -2;

const LENGTHS_BYTES: usize = 6;
/// The most that [`put_packet_header`] writes.
pub const MAX_PACKET_HEADER_BYTES: usize = LENGTHS_BYTES + 27;

/// What a connection asks of a DataNode.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Write(WriteBlock),
    Read(ReadBlock),
    Checksum(BlockChecksum),
    Transfer(TransferBlock),
    /// The code of any other op.
    Other(u8),
}

impl Op {
    pub fn put(&self, out: &mut impl BufMut) {
        out.put_u16(VERSION);
        match self {
            Self::Write(write) => put_op(OP_WRITE_BLOCK, write, out),
            Self::Read(read) => put_op(OP_READ_BLOCK, read, out),
            Self::Checksum(checksum) => put_op(OP_BLOCK_CHECKSUM, checksum, out),
            Self::Transfer(transfer) => put_op(OP_TRANSFER_BLOCK, transfer, out),
            Self::Other(code) => put_op(*code, &(), out),
        }
    }

    pub fn take(buffer: &mut BytesMut) -> Result<Option<Self>, Malformed> {
        let Some((&[high, low, code], rest)) = buffer.split_first_chunk() else { return Ok(None) };
        let version = u16::from_be_bytes([high, low]);
        if version != VERSION {
            return Err(Malformed(format!("data transfer version {version} is not served, only {VERSION}")));
        }
        let Some((body, length)) = delimited(rest)? else { return Ok(None) };
        let op = match code {
            OP_WRITE_BLOCK => Self::Write(Message::decode(body)?),
            OP_READ_BLOCK => Self::Read(Message::decode(body)?),
            OP_BLOCK_CHECKSUM => Self::Checksum(Message::decode(body)?),
            OP_TRANSFER_BLOCK => Self::Transfer(Message::decode(body)?),
            other => Self::Other(other),
        };
        buffer.advance(3 + length);
        Ok(Some(op))
    }
}

fn put_op(code: u8, message: &impl Message, out: &mut impl BufMut) {
    out.put_u8(code);
    put_message(message, out);
}

pub fn put_message(message: &impl Message, out: &mut impl BufMut) {
    prost::encoding::encode_varint(message.encoded_len() as u64, out);
    message.encode_raw(out);
}

pub fn take_message<M: Message + Default>(buffer: &mut BytesMut) -> Result<Option<M>, Malformed> {
    let Some((body, length)) = delimited(buffer)? else { return Ok(None) };
    let message = M::decode(body)?;
    buffer.advance(length);
    Ok(Some(message))
}

/// The body of the delimited message that `bytes` starts with, and the length of prefix and body together.
fn delimited(bytes: &[u8]) -> Result<Option<(&[u8], usize)>, Malformed> {
    const LONGEST_VARINT: usize = 10;
    if bytes.len() < LONGEST_VARINT && bytes.iter().all(|byte| byte & 0x80 != 0) {
        return Ok(None);
    }
    let mut rest = bytes;
    let length = prost::decode_length_delimiter(&mut rest)?;
    if length > MAX_MESSAGE_BYTES {
        return Err(Malformed(format!("a message of {length} bytes is over the limit of {MAX_MESSAGE_BYTES}")));
    }
    Ok(rest.get(..length).map(|body| (body, bytes.len() - rest.len() + length)))
}

/// Writes all of a packet that comes before its checksums.
pub fn put_packet_header(header: &PacketHeader, sums_length: usize, out: &mut impl BufMut) {
    out.put_u32(4 + sums_length as u32 + header.data_length.cast_unsigned());
    out.put_u16(header.encoded_len() as u16);
    header.encode_raw(out);
}

/// A packet as received. Its offset is not negative, and its parts share one allocation.
#[derive(Clone, Debug)]
pub struct Packet {
    pub header: PacketHeader,
    pub sums: Bytes,
    pub data: Bytes,
    /// The whole packet, to pass down a pipeline.
    pub frame: Bytes,
}

impl Packet {
    /// The whole length of the packet that `bytes` starts with, once enough has arrived to tell.
    pub fn frame_length(bytes: &[u8]) -> Result<Option<usize>, Malformed> {
        Ok(lengths(bytes)?.map(|(header, body)| LENGTHS_BYTES + header + body))
    }

    pub fn take(buffer: &mut BytesMut) -> Result<Option<Self>, Malformed> {
        let Some((header_length, body_length)) = lengths(buffer)? else { return Ok(None) };
        let body_start = LENGTHS_BYTES + header_length;
        if buffer.len() < body_start + body_length {
            return Ok(None);
        }
        let frame = buffer.split_to(body_start + body_length).freeze();
        let header = PacketHeader::decode(&frame[LENGTHS_BYTES..body_start])?;
        let sums_length = usize::try_from(header.data_length).ok().and_then(|data| body_length.checked_sub(data));
        let Some(sums_length) = sums_length.filter(|_| header.offset >= 0) else {
            return Err(Malformed(format!("{header:?} does not describe a packet of {body_length} bytes")));
        };
        let data_start = body_start + sums_length;
        Ok(Some(Self { header, sums: frame.slice(body_start..data_start), data: frame.slice(data_start..), frame }))
    }

    /// Where in the block the data starts.
    pub fn offset(&self) -> u64 {
        self.header.offset.cast_unsigned()
    }

    pub fn end(&self) -> u64 {
        self.offset() + self.data.len() as u64
    }
}

/// The lengths of a packet's header, and of its checksums and data together.
fn lengths(mut bytes: &[u8]) -> Result<Option<(usize, usize)>, Malformed> {
    let (Ok(announced), Ok(header)) = (bytes.try_get_u32(), bytes.try_get_u16()) else { return Ok(None) };
    match (announced as usize).checked_sub(4) {
        Some(body) if body <= MAX_PACKET_BYTES => Ok(Some((header.into(), body))),
        _ => Err(Malformed(format!("a packet length of {announced} is not between 4 and {MAX_PACKET_BYTES}"))),
    }
}

impl OpReply {
    /// Java's DataNodes expect the empty link name.
    pub fn success() -> Self {
        Self { status: Status::Success.into(), first_bad_link: Some(String::new()), ..Self::default() }
    }

    pub fn failure(status: Status, message: impl Into<String>) -> Self {
        Self { status: status.into(), message: Some(message.into()), ..Self::default() }
    }

    /// Unlike `status()`, this takes no unknown status for a success.
    pub fn is_success(&self) -> bool {
        self.status == i32::from(Status::Success)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(header: PacketHeader, body: &[u8]) -> BytesMut {
        let mut bytes = BytesMut::new();
        bytes.put_u32(4 + body.len() as u32);
        bytes.put_u16(header.encoded_len() as u16);
        header.encode_raw(&mut bytes);
        bytes.put_slice(body);
        bytes
    }

    #[test]
    fn a_packet_is_taken_only_once_it_is_whole() {
        let header = PacketHeader { offset: 512, sequence: 3, last: false, data_length: 2, sync: Some(true) };
        let mut whole = BytesMut::new();
        put_packet_header(&header, 4, &mut whole);
        assert_eq!(whole.len(), MAX_PACKET_HEADER_BYTES);
        whole.put_slice(b"sumsda");
        assert_eq!(whole, packet(header, b"sumsda"));
        for cut in 0..whole.len() {
            assert!(Packet::take(&mut whole[..cut].into()).unwrap().is_none());
        }
        let taken = Packet::take(&mut whole).unwrap().unwrap();
        assert_eq!((taken.header, &taken.sums[..], &taken.data[..]), (header, &b"sums"[..], &b"da"[..]));
        assert!(whole.is_empty());
    }

    #[test]
    fn impossible_packets_are_refused() {
        for (offset, data_length) in [(0, -1), (0, 7), (-1, 2)] {
            let header = PacketHeader { offset, data_length, ..PacketHeader::default() };
            let Malformed(cause) = Packet::take(&mut packet(header, b"sumsda")).unwrap_err();
            assert!(cause.contains("does not describe a packet of"), "{cause}");
        }
        for (lengths, announced) in [([0, 0, 0, 3, 0, 0], 3), ([0xFF; 6], u32::MAX)] {
            let cause = format!("a packet length of {announced} is not between 4 and {MAX_PACKET_BYTES}");
            assert_eq!(Packet::frame_length(&lengths), Err(Malformed(cause)));
        }
    }

    #[test]
    fn an_op_is_taken_only_once_it_is_whole() {
        let mut read = ReadBlock { offset: 5, length: 9, ..ReadBlock::default() };
        read.header.client = "c".repeat(200);
        let op = Op::Read(read);
        let mut whole = BytesMut::new();
        op.put(&mut whole);
        assert_eq!(whole[..3], [0, 28, 81]);
        for cut in 0..whole.len() {
            assert_eq!(Op::take(&mut whole[..cut].into()), Ok(None));
        }
        assert_eq!(Op::take(&mut whole), Ok(Some(op)));
        assert!(whole.is_empty());
    }

    #[test]
    fn another_version_or_an_oversized_message_is_refused_at_once() {
        assert_eq!(
            Op::take(&mut b"GET"[..].into()).unwrap_err().0,
            "data transfer version 18245 is not served, only 28"
        );
        let Malformed(cause) = take_message::<OpReply>(&mut [0xFF, 0xFF, 0xFF, 0x7F][..].into()).unwrap_err();
        assert_eq!(cause, format!("a message of 268435455 bytes is over the limit of {MAX_MESSAGE_BYTES}"));
    }
}
