//! The frame around every block.
//!
//! ```text
//! 8 bytes magic, u32 size of payload and checksums, u32 size of payload uncompressed,
//! i64 offset of the previous block of its kind, u8 checksum type, u32 bytes per checksum,
//! u32 size of header and payload, payload, u32 checksum of each chunk of header and payload
//! ```

use std::{io, mem};

use bytes::{Buf, BufMut, Bytes};
use crc_fast::CrcAlgorithm;
use howdah_table_model::Compression;

use super::cells::Plain;
use super::prefix_index::PrefixIndex;
use super::{MAX_BLOCK_BYTES, codec, damaged};
use crate::crc32c;

const HEADER_BYTES: usize = 33;
const BYTES_PER_CHECKSUM: usize = 16 << 10;
const CHECKSUM_BYTES: usize = 4;
const NO_CHECKSUM: u8 = 0;
const CRC32: u8 = 1;
const CRC32C: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlockKind {
    Data,
    EncodedData,
    LeafIndex,
    IntermediateIndex,
    RootIndex,
    Bloom,
    BloomIndex,
    FileInfo,
}

impl BlockKind {
    const COUNT: usize = Self::FileInfo as usize + 1;

    pub fn magic(self) -> &'static [u8; 8] {
        match self {
            Self::Data => b"DATABLK*",
            Self::EncodedData => b"DATABLKE",
            Self::LeafIndex => b"IDXLEAF2",
            Self::IntermediateIndex => b"IDXINTE2",
            Self::RootIndex => b"IDXROOT2",
            Self::Bloom => b"BLMFBLK2",
            Self::BloomIndex => b"BLMFMET2",
            Self::FileInfo => b"FILEINF2",
        }
    }
}

/// Where a block lies in its file, with its frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub offset: u64,
    pub size: u32,
}

impl Location {
    pub const BYTES: usize = 8 + 4;

    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { offset: bytes.try_get_u64().ok()?, size: bytes.try_get_u32().ok()? })
    }

    pub fn put(self, out: &mut Vec<u8>) {
        out.put_u64(self.offset);
        out.put_u32(self.size);
    }

    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.size.into())
    }
}

/// A checked payload, and where each of its cells or index entries starts.
#[derive(Default)]
pub struct Block {
    pub bytes: Bytes,
    pub starts: Box<[u32]>,
    /// In a data block, the position of each row's first cell.
    pub rows: Box<[u32]>,
    /// To the rows of a data block, or to the entries of an index of those.
    pub prefix_index: PrefixIndex,
    pub plain: Option<Plain>,
}

impl Block {
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.starts) + size_of_val(&*self.rows) + self.prefix_index.size()
    }
}

/// The bytes of a file that is being written.
pub struct BlockWriter {
    pub compression: Compression,
    pub pending: Vec<u8>,
    /// The size of the blocks so far, were none compressed.
    pub uncompressed_bytes: u64,
    taken: u64,
    last_offsets: [Option<u64>; BlockKind::COUNT],
}

impl BlockWriter {
    pub fn new(compression: Compression) -> Self {
        Self { compression, pending: Vec::new(), uncompressed_bytes: 0, taken: 0, last_offsets: Default::default() }
    }

    pub fn offset(&self) -> u64 {
        self.taken + self.pending.len() as u64
    }

    pub fn last_offset(&self, kind: BlockKind) -> Option<u64> {
        self.last_offsets[kind as usize]
    }

    pub fn take(&mut self) -> Bytes {
        self.taken += self.pending.len() as u64;
        let next = Vec::with_capacity(self.pending.len().min(2 << 20) * 9 / 8);
        mem::replace(&mut self.pending, next).into()
    }

    pub fn put(&mut self, kind: BlockKind, payload: &[u8]) -> Location {
        let offset = self.offset();
        let previous_offset = self.last_offsets[kind as usize].replace(offset);
        self.uncompressed_bytes += (HEADER_BYTES + payload.len()) as u64;

        let out = &mut self.pending;
        let start = out.len();
        out.put_bytes(0, HEADER_BYTES);
        codec::compress(self.compression, payload, out);
        let (end, covered) = (out.len(), out.len() - start);
        let size = covered + covered.div_ceil(BYTES_PER_CHECKSUM) * CHECKSUM_BYTES;

        let mut header = &mut out[start..];
        header.put_slice(kind.magic());
        header.put_u32((size - HEADER_BYTES) as u32);
        header.put_u32(payload.len() as u32);
        header.put_i64(previous_offset.map_or(-1, |offset| offset as i64));
        header.put_u8(CRC32C);
        header.put_u32(BYTES_PER_CHECKSUM as u32);
        header.put_u32(covered as u32);
        for chunk in (start..end).step_by(BYTES_PER_CHECKSUM) {
            out.put_u32(crc32c(&out[chunk..end.min(chunk + BYTES_PER_CHECKSUM)]));
        }
        Location { offset, size: size as u32 }
    }
}

/// Verifies the block at the front of `bytes`, takes it off, and gives its payload uncompressed.
pub fn take_block(kind: BlockKind, compression: Compression, bytes: &mut Bytes) -> io::Result<Bytes> {
    let cut_short = || damaged("a block is cut short");
    let (magic, mut header) = bytes.get(..HEADER_BYTES).ok_or_else(cut_short)?.split_at(kind.magic().len());
    if magic != kind.magic() {
        return Err(damaged(format!("a {kind:?} block starts with \"{}\"", magic.escape_ascii())));
    }
    let (size, uncompressed_size) = (HEADER_BYTES + header.get_u32() as usize, header.get_u32() as usize);
    header.advance(8);
    let (checksum_type, chunk_bytes, covered) = (header.get_u8(), header.get_u32() as usize, header.get_u32() as usize);
    let checksum_of: fn(&[u8]) -> u32 = match checksum_type {
        NO_CHECKSUM => |_| 0,
        CRC32 => |chunk| crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, chunk) as u32,
        CRC32C => crc32c,
        other => return Err(damaged(format!("a block has the checksum type {other}"))),
    };
    let (data, checksums) =
        bytes.get(..size).and_then(|block| block.split_at_checked(covered)).ok_or_else(cut_short)?;
    if covered < HEADER_BYTES || chunk_bytes == 0 || checksums.len() != covered.div_ceil(chunk_bytes) * CHECKSUM_BYTES {
        return Err(damaged("the sizes in a block's header disagree"));
    }
    let mut chunks = data.chunks(chunk_bytes).zip(checksums.chunks(CHECKSUM_BYTES));
    if chunks.any(|(chunk, checksum)| checksum_of(chunk).to_be_bytes() != checksum) {
        return Err(damaged("a block fails its checksum"));
    }
    check_size(uncompressed_size)?;
    codec::decompress(compression, bytes.split_to(size).slice(HEADER_BYTES..covered), uncompressed_size)
}

pub fn check_size(bytes: usize) -> io::Result<()> {
    match bytes {
        ..=MAX_BLOCK_BYTES => Ok(()),
        _ => Err(damaged(format!("a block of {bytes} bytes is over the limit of {MAX_BLOCK_BYTES}"))),
    }
}
