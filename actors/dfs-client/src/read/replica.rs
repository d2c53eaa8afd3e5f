//! One read of a range of one replica.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::{Op, Packet};
use howdah_protocol::hdfs::{
    ChecksumType, DatanodeId, LocatedBlock, Malformed, OpHeader, OpReply, ReadBlock, ReadStatus, Status, Token,
};
use howdah_runtime::TimedOut;

use crate::DfsClient;
use crate::connection::{Connection, SOCKET_TIMEOUT, refusal};

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("checksum mismatch in the chunk at byte {0} of the block")]
    Corrupt(u64),
    #[error(transparent)]
    Silent(#[from] TimedOut),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Fault {
    /// The node has refused the range or broken off, as it does if its replica has been cut.
    pub fn may_be_a_cut(&self) -> bool {
        use io::ErrorKind::{ConnectionReset, Other, UnexpectedEof};
        matches!(self, Self::Io(error) if matches!(error.kind(), Other | UnexpectedEof | ConnectionReset))
    }
}

impl From<Malformed> for Fault {
    fn from(error: Malformed) -> Self {
        Self::Io(error.into())
    }
}

pub(super) struct ReplicaReader {
    address: String,
    /// Another replica could be read instead, so a node that goes silent is not waited for.
    is_probed: bool,
    connection: Connection,
    checksum: Checksum,
    /// Where the next packet starts. The DataNode sends whole chunks, so at first that may be before `wanted`.
    next_offset: u64,
    /// What is yet to be handed on, in the block.
    wanted: Range<u64>,
    /// Where the last packet's first bad chunk starts, once the chunks before it have been handed on.
    corrupt_at: Option<u64>,
}

impl ReplicaReader {
    /// `wanted` is not empty.
    pub async fn open(
        client: &DfsClient,
        located: &LocatedBlock,
        node: &DatanodeId,
        wanted: Range<u64>,
        is_probed: bool,
    ) -> Result<Self, Fault> {
        let (address, length) = (node.transfer_address()?, wanted.end - wanted.start);
        let header = OpHeader::new(located.block.clone(), located.token.clone(), client.name());
        let op = Op::Read(ReadBlock { header, offset: wanted.start, length, send_checksums: None });
        let asking = request(client, &address, &op, &located.token, length);
        let (connection, reply) =
            client.env().await_peer(is_probed.then_some(&address), SOCKET_TIMEOUT, asking).await??;
        let Some(info) = reply.read.filter(|_| reply.is_success()) else { return Err(refusal(&reply).into()) };
        let checksum = Checksum::try_from(info.checksum)?;
        if info.chunk_offset != checksum.chunk_start(wanted.start) {
            return Err(unexpected(format!("it offers byte {} for byte {}", info.chunk_offset, wanted.start)));
        }
        Ok(Self { address, is_probed, connection, checksum, next_offset: info.chunk_offset, wanted, corrupt_at: None })
    }

    pub fn is_done(&self) -> bool {
        self.wanted.is_empty()
    }

    /// The next bytes of the range, verified and not empty.
    pub async fn next(&mut self, client: &DfsClient) -> Result<Bytes, Fault> {
        if let Some(offset) = self.corrupt_at {
            return Err(Fault::Corrupt(offset));
        }
        self.connection.incoming.expect(self.wanted.end - self.wanted.start);
        let packet = self.packet(client).await??;
        let (start, end) = (packet.offset(), packet.end());
        if start != self.next_offset || end <= self.wanted.start {
            return Err(unexpected(format!("it sent bytes {start} to {end} where {} was due", self.wanted.start)));
        }
        // Another replica may be damaged earlier in the same packet.
        self.corrupt_at = self.checksum.verify(&packet.data, &packet.sums).err().map(|bad| start + bad.offset as u64);
        let used = self.wanted.start..self.corrupt_at.unwrap_or(end).min(self.wanted.end);
        if used.is_empty() {
            return Err(Fault::Corrupt(used.end));
        }
        (self.next_offset, self.wanted.start) = (end, used.end);
        Ok(packet.data.slice((used.start - start) as usize..(used.end - start) as usize))
    }

    /// Ends a read that is done, so that its connection can take another. If that fails, the connection is dropped.
    pub async fn recycle(mut self, client: &DfsClient) {
        let status = if self.checksum.kind() == ChecksumType::Null { Status::Success } else { Status::ChecksumOk };
        self.connection.incoming.expect(0);
        if let Ok(Ok(packet)) = self.packet(client).await
            && packet.header.last
            && self.connection.send(&ReadStatus { status: status.into() }).await.is_ok()
        {
            client.pool().put(self.address, self.connection);
        }
    }

    async fn packet(&mut self, client: &DfsClient) -> Result<io::Result<Packet>, TimedOut> {
        let probed = self.is_probed.then_some(&*self.address);
        client.env().await_peer(probed, SOCKET_TIMEOUT, self.connection.incoming.packet()).await
    }
}

/// A pooled connection that turns out to be closed says nothing about its DataNode, so a new one is tried next.
async fn request(
    client: &DfsClient,
    address: &str,
    op: &Op,
    token: &Token,
    length: u64,
) -> io::Result<(Connection, OpReply)> {
    let ask = async |mut connection: Connection| {
        connection.incoming.expect(length);
        connection.request(op).await.map(|reply| (connection, reply))
    };
    if let Some(pooled) = client.pool().take(address)
        && let Ok(answered) = ask(pooled).await
    {
        return Ok(answered);
    }
    ask(Connection::open(client, address, token).await?).await
}

fn unexpected(cause: String) -> Fault {
    io::Error::new(io::ErrorKind::InvalidData, cause).into()
}
