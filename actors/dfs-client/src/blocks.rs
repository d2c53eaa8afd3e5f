//! What a file's blocks tell without being read: where they are, and their checksum.

use std::io;

use futures::{StreamExt, TryStreamExt, stream};
use howdah_protocol::hdfs::op_reply::ChecksumInfo;
use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::{BlockChecksum, ChecksumType, DatanodeId, GetBlockLocations, LocatedBlock, op_header};
use md5::{Digest, Md5};

use crate::connection::{Connection, SOCKET_TIMEOUT, refusal};
use crate::error::Result;
use crate::file_system::absolute;
use crate::read::{describe, locate, unless_last};
use crate::{DfsClient, Error, ErrorKind, FileSystem};

/// How many blocks of a file have their checksum asked for at once.
const PARALLEL_CHECKSUMS: usize = 8;

/// One block of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockLocation {
    /// Where in the file the block starts.
    pub offset: u64,
    pub length: u64,
    /// The `ip:port` of each DataNode with a replica, the nearest first.
    pub datanodes: Vec<String>,
    /// Every replica is known to be corrupt.
    pub is_corrupt: bool,
}

/// Hadoop's checksum of a file. Two files with the same bytes have the same one only if their blocks are alike too.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChecksum {
    /// Such as `MD5-of-0MD5-of-512CRC32C`.
    pub algorithm: String,
    pub bytes: Vec<u8>,
}

impl FileChecksum {
    fn of(blocks: &[ChecksumInfo]) -> Self {
        let mut digests: Vec<u8> = blocks.iter().flat_map(|block| &block.digest).copied().collect();
        // Java hashes all of the buffer that it has gathered them in.
        digests.resize(digests.len().next_power_of_two().max(32), 0);
        let (chunk_bytes, chunks) = match blocks {
            [] => (0, 0),
            [only] => (only.bytes_per_checksum, 0),
            [first, ..] => (first.bytes_per_checksum, first.chunks),
        };
        let crc = blocks.first().map_or(ChecksumType::Crc32, ChecksumInfo::kind).as_str_name();
        Self {
            algorithm: format!("MD5-of-{chunks}MD5-of-{chunk_bytes}{crc}"),
            bytes: [&chunk_bytes.to_be_bytes()[..], &chunks.to_be_bytes(), &Md5::digest(digests)].concat(),
        }
    }
}

impl FileSystem {
    pub async fn block_locations(&self, path: &str) -> Result<Vec<BlockLocation>> {
        let everything = GetBlockLocations { path: absolute(path)?, offset: 0, length: i64::MAX as u64 };
        let found = self.client.call(everything).await?.locations.ok_or_else(|| Error::not_found(path))?;
        let describe = |located: &LocatedBlock| BlockLocation {
            offset: located.offset,
            length: located.block.length(),
            datanodes: located.locations.iter().map(|node| node.id.link_name()).collect(),
            is_corrupt: located.corrupt,
        };
        Ok(found.blocks.iter().map(describe).collect())
    }

    /// The checksum of a closed file, which the DataNodes work out from the checksums that they store.
    pub async fn checksum(&self, path: &str) -> Result<FileChecksum> {
        let (blocks, _, None) = locate(&self.client, &absolute(path)?).await? else {
            return Err(Error::new(ErrorKind::Busy, format!("{path:?} has no checksum while it is being written")));
        };
        let client = self.client.clone();
        let asking = stream::iter(blocks).map(move |located| checksum_of_block(client.clone(), located));
        let task = self.client.env().spawn(asking.buffered(PARALLEL_CHECKSUMS).try_collect::<Vec<_>>());
        let blocks = task.abort_on_drop().await.map_err(|_| Error::stopped())??;
        let form = |block: &ChecksumInfo| (block.kind(), block.bytes_per_checksum);
        if blocks.iter().any(|block| block.kind() == ChecksumType::Null || form(block) != form(&blocks[0])) {
            return Err(Error::new(ErrorKind::Other, format!("the blocks of {path:?} lack a common kind of checksum")));
        }
        Ok(FileChecksum::of(&blocks))
    }
}

async fn checksum_of_block(client: DfsClient, located: LocatedBlock) -> Result<ChecksumInfo> {
    let (env, mut causes) = (client.env(), Vec::new());
    for node in &located.locations {
        let address = node.id.transfer_address().unwrap_or_default();
        let asking =
            env.await_peer(unless_last(&node.id, &located, &address), SOCKET_TIMEOUT, ask(&client, &node.id, &located));
        match asking.await.unwrap_or_else(|late| Err(late.into())) {
            Ok(checksum) => return Ok(checksum),
            Err(error) => causes.push(format!("{}: {error}", node.id.link_name())),
        }
    }
    let cause = format!("no DataNode gives the checksum of {}: {}", located.block, describe(&causes));
    Err(Error::new(ErrorKind::Unavailable, cause))
}

async fn ask(client: &DfsClient, node: &DatanodeId, located: &LocatedBlock) -> io::Result<ChecksumInfo> {
    let header = op_header::Base { block: located.block.clone(), token: Some(located.token.clone()) };
    let mut connection = Connection::open(client, &node.transfer_address()?, &located.token).await?;
    let mut reply = connection.request(&Op::Checksum(BlockChecksum { header, options: None })).await?;
    reply.checksum.take().ok_or_else(|| refusal(&reply))
}
