//! The checksum of a block, or of its first bytes, from which clients make that of a file. It comes from the stored
//! checksums; only a last partial chunk is read.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::hdfs::BlockChecksumOptions;
use howdah_protocol::hdfs::block_checksum_options::Kind;
use howdah_protocol::hdfs::op_reply::ChecksumInfo;
use md5::{Digest, Md5};

use super::{Replica, ReplicaError, ReplicaReader};

/// The checksums of this much data are read at once.
const PART_BYTES: u64 = 8 << 20;

impl Replica {
    /// Covers `length` bytes, or all that readers may see if that is less.
    pub fn digest(self: &Arc<Self>, kind: Kind, length: u64) -> Result<ChecksumInfo, ReplicaError> {
        let visible = self.status().visible;
        let length = length.min(visible);
        let reader = ReplicaReader::open(self, 0..length)?;
        let checksum = reader.checksum();
        let digest = match kind {
            Kind::Md5OfCrcs => {
                let (mut md5, mut last_sum) = (Md5::new(), Vec::new());
                checksum.compute(&walk(&reader, length, |sums| md5.update(sums))?, &mut last_sum);
                Bytes::copy_from_slice(&md5.chain_update(last_sum).finalize())
            }
            Kind::CompositeCrc => {
                let mut composer = checksum.composer().ok_or_else(|| self.conflict("has no CRCs to compose".into()))?;
                let rest = walk(&reader, length, |sums| composer.add_whole_chunks(sums))?;
                Bytes::copy_from_slice(&composer.finish(&rest))
            }
        };
        Ok(ChecksumInfo {
            bytes_per_checksum: checksum.chunk_bytes() as u32,
            // Of the whole block, as Apache counts them: clients put the number in the name of the algorithm.
            chunks: checksum.sums_length(visible) / 4,
            digest,
            kind: Some(checksum.kind().into()),
            options: Some(BlockChecksumOptions { kind: Some(kind.into()), stripe_length: None }),
        })
    }
}

/// Hands over the checksums of the whole chunks within `length`, and returns the data that follows them.
fn walk(reader: &ReplicaReader, length: u64, mut take: impl FnMut(&[u8])) -> io::Result<Vec<u8>> {
    let whole = reader.checksum().chunk_start(length);
    for part in reader.parts(PART_BYTES) {
        take(&reader.sums(part.start..part.end.min(whole))?);
    }
    let (_, mut rest) = reader.verified(whole..reader.range().end)?;
    rest.truncate((length - whole) as usize);
    Ok(rest)
}
