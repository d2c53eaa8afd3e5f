//! The frame around every block.
//!
//! ```text
//! 8 bytes magic, u32 size of payload and checksums, u32 size of payload uncompressed,
//! i64 offset of the previous block of its kind, u8 checksum type, u32 bytes per checksum,
//! u32 size of header and payload, payload, u32 CRC32C of each chunk of header and payload
//! ```

use std::io;

use bytes::{Buf, BufMut, Bytes};

use super::{damaged, unsupported};
use crate::crc32c;

pub const HEADER_BYTES: usize = 33;
const BYTES_PER_CHECKSUM: usize = 16 << 10;
const CHECKSUM_BYTES: usize = 4;
const CRC32C: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    Data,
    LeafIndex,
    IntermediateIndex,
    RootIndex,
    FileInfo,
}

impl BlockKind {
    pub const COUNT: usize = Self::FileInfo as usize + 1;

    fn magic(self) -> &'static [u8; 8] {
        match self {
            Self::Data => b"DATABLK*",
            Self::LeafIndex => b"IDXLEAF2",
            Self::IntermediateIndex => b"IDXINTE2",
            Self::RootIndex => b"IDXROOT2",
            Self::FileInfo => b"FILEINF2",
        }
    }
}

pub fn put_block(kind: BlockKind, previous_offset: Option<u64>, payload: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    let covered = HEADER_BYTES + payload.len();
    let checksums = covered.div_ceil(BYTES_PER_CHECKSUM) * CHECKSUM_BYTES;
    out.put_slice(kind.magic());
    out.put_u32((payload.len() + checksums) as u32);
    out.put_u32(payload.len() as u32);
    out.put_i64(previous_offset.map_or(-1, |offset| offset as i64));
    out.put_u8(CRC32C);
    out.put_u32(BYTES_PER_CHECKSUM as u32);
    out.put_u32(covered as u32);
    out.put_slice(payload);
    let end = out.len();
    for chunk in (start..end).step_by(BYTES_PER_CHECKSUM) {
        out.put_u32(crc32c(&out[chunk..end.min(chunk + BYTES_PER_CHECKSUM)]));
    }
}

/// Verifies the block at the front of `bytes`, takes it off, and gives its payload.
pub fn take_block(kind: BlockKind, bytes: &mut Bytes) -> io::Result<Bytes> {
    let cut_short = || damaged("a block is cut short");
    let (magic, mut header) = bytes.get(..HEADER_BYTES).ok_or_else(cut_short)?.split_at(kind.magic().len());
    if magic != kind.magic() {
        return Err(damaged(format!("a {kind:?} block starts with \"{}\"", magic.escape_ascii())));
    }
    let size = HEADER_BYTES + header.get_u32() as usize;
    header.advance(4 + 8);
    let (checksum_type, chunk_bytes, covered) = (header.get_u8(), header.get_u32() as usize, header.get_u32() as usize);
    if checksum_type != CRC32C {
        return Err(unsupported("a checksum other than CRC32C"));
    }
    let (data, checksums) =
        bytes.get(..size).and_then(|block| block.split_at_checked(covered)).ok_or_else(cut_short)?;
    if covered < HEADER_BYTES || chunk_bytes == 0 || checksums.len() != covered.div_ceil(chunk_bytes) * CHECKSUM_BYTES {
        return Err(damaged("the sizes in a block's header disagree"));
    }
    let mut chunks = data.chunks(chunk_bytes).zip(checksums.chunks(CHECKSUM_BYTES));
    if chunks.any(|(chunk, checksum)| crc32c(chunk).to_be_bytes() != checksum) {
        return Err(damaged("a block fails its checksum"));
    }
    Ok(bytes.split_to(size).slice(HEADER_BYTES..covered))
}
