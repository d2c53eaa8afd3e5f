//! As much of ZooKeeper's protocol as a reader of HBase's znodes needs.
//!
//! Every packet is behind a 4-byte length, which is not part of what this module reads and writes. Integers are
//! big-endian; a string or buffer is a 4-byte length and its bytes.

use bytes::{Buf, BufMut, Bytes, TryGetError};

use super::PROTOBUF_MAGIC;

/// ZooKeeper's `jute.maxbuffer`.
pub const MAX_PACKET_BYTES: usize = (1 << 20) - 1;
const PASSWORD: [u8; 16] = [0; 16];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a ZooKeeper packet ends before its fields do")]
pub struct Truncated;

impl From<TryGetError> for Truncated {
    fn from(_: TryGetError) -> Self {
        Self
    }
}

/// The first packet of a connection.
#[derive(Debug, PartialEq, Eq)]
pub struct Connect {
    pub timeout_millis: i32,
    /// Zero asks for a new session.
    pub session: i64,
}

impl Connect {
    pub fn decode(mut packet: Bytes) -> Result<Self, Truncated> {
        let (_protocol, _last_zxid) = (packet.try_get_i32()?, packet.try_get_i64()?);
        Ok(Self { timeout_millis: packet.try_get_i32()?, session: packet.try_get_i64()? })
    }

    /// The reply that grants this session.
    pub fn encode_grant(&self) -> Vec<u8> {
        let mut packet = Vec::new();
        packet.put_i32(0);
        packet.put_i32(self.timeout_millis);
        packet.put_i64(self.session);
        put_buffer(&mut packet, &PASSWORD);
        // Clients leave a server that calls itself read-only.
        packet.put_u8(0);
        packet
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub xid: i32,
    pub operation: Operation,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Operation {
    Read {
        what: Read,
        path: Bytes,
        watch: bool,
    },
    /// Those that the session had on an earlier connection. `Exists` stands for a node that was absent.
    SetWatches(Vec<(Read, Bytes)>),
    Ping,
    Close,
    Other {
        opcode: i32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Exists,
    Data,
    Children,
    ChildrenAndStat,
}

impl Request {
    pub fn decode(mut packet: Bytes) -> Result<Self, Truncated> {
        let (xid, opcode) = (packet.try_get_i32()?, packet.try_get_i32()?);
        let mut read = |what| {
            let path = take_buffer(&mut packet)?;
            Ok::<_, Truncated>(Operation::Read { what, path, watch: packet.try_get_u8()? != 0 })
        };
        let operation = match opcode {
            3 => read(Read::Exists)?,
            4 => read(Read::Data)?,
            8 => read(Read::Children)?,
            12 => read(Read::ChildrenAndStat)?,
            11 => Operation::Ping,
            101 | 105 => {
                let (_last_zxid, mut watches) = (packet.try_get_i64()?, Vec::new());
                for what in [Read::Data, Read::Exists, Read::Children] {
                    for _ in 0..packet.try_get_i32()? {
                        watches.push((what, take_buffer(&mut packet)?));
                    }
                }
                Operation::SetWatches(watches)
            }
            -11 => Operation::Close,
            _ => Operation::Other { opcode },
        };
        Ok(Self { xid, operation })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok = 0,
    Unimplemented = -6,
    NoNode = -101,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Created = 1,
    Deleted = 2,
    DataChanged = 3,
    ChildrenChanged = 4,
}

impl Event {
    /// The packet that fires a watch.
    pub fn encode(self, path: &[u8]) -> Vec<u8> {
        const NOTIFICATION_XID: i32 = -1;
        const CONNECTED: i32 = 3;
        let mut packet = encode_status(NOTIFICATION_XID, Status::Ok);
        packet.put_i32(self as i32);
        packet.put_i32(CONNECTED);
        put_buffer(&mut packet, path);
        packet
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Znode {
    pub data: Vec<u8>,
    pub children: Vec<String>,
}

impl Znode {
    /// A leaf in HBase's wrapping: 0xFF, a buffer that names the writer, `PBUF` and the message.
    pub fn holding(message: &impl prost::Message) -> Self {
        let mut data = vec![0xFF];
        put_buffer(&mut data, b"howdah");
        data.put_slice(PROTOBUF_MAGIC);
        data.extend(message.encode_to_vec());
        Self { data, children: Vec::new() }
    }

    /// The successful reply to a read of this node.
    pub fn encode_reply(&self, xid: i32, what: Read) -> Vec<u8> {
        let mut packet = encode_status(xid, Status::Ok);
        match what {
            Read::Exists => {}
            Read::Data => put_buffer(&mut packet, &self.data),
            Read::Children | Read::ChildrenAndStat => {
                packet.put_u32(self.children.len() as u32);
                self.children.iter().for_each(|child| put_buffer(&mut packet, child.as_bytes()));
            }
        }
        if what != Read::Children {
            // A Stat. No history is kept, so its transaction ids, times, versions and owner are zero.
            packet.put_bytes(0, 52);
            packet.put_u32(self.data.len() as u32);
            packet.put_u32(self.children.len() as u32);
            packet.put_i64(0);
        }
        packet
    }
}

/// A reply without a body. Its transaction id is zero, so a client may go on with any other server.
pub fn encode_status(xid: i32, status: Status) -> Vec<u8> {
    let mut packet = Vec::new();
    packet.put_i32(xid);
    packet.put_i64(0);
    packet.put_i32(status as i32);
    packet
}

fn take_buffer(packet: &mut Bytes) -> Result<Bytes, Truncated> {
    let length = usize::try_from(packet.try_get_i32()?).ok().filter(|length| *length <= packet.len());
    Ok(packet.split_to(length.ok_or(Truncated)?))
}

fn put_buffer(packet: &mut Vec<u8>, bytes: &[u8]) {
    packet.put_u32(bytes.len() as u32);
    packet.put_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    const GET_DATA: &[u8] = b"\0\0\0\x07\0\0\0\x04\0\0\0\x06/hbase\0";

    #[test]
    fn a_read_is_decoded_and_every_prefix_of_it_is_refused() {
        let operation = Operation::Read { what: Read::Data, path: "/hbase".into(), watch: false };
        assert_eq!(Request::decode(GET_DATA.into()), Ok(Request { xid: 7, operation }));
        for length in 0..GET_DATA.len() {
            assert_eq!(Request::decode(GET_DATA[..length].into()), Err(Truncated));
        }
    }

    #[test]
    fn data_is_wrapped_and_followed_by_a_stat_of_68_bytes() {
        let node = Znode::holding(&crate::hbase::ClusterIdZnode { cluster_id: "c".into() });
        assert_eq!(node.data, b"\xFF\0\0\0\x06howdahPBUF\x0A\x01c");
        assert_eq!(node.encode_reply(1, Read::Data).len(), 16 + 4 + node.data.len() + 68);
    }
}
