//! The compression of a block's payload. GZ is a gzip stream; the others are in Hadoop's block framing:
//!
//! ```text
//! payload = groups
//! group   = u32 size uncompressed, then (u32 size, compressed chunk) until so many bytes have come out
//! ```

use std::io::{self, Read, Write};

use bytes::{Buf, BufMut, Bytes};
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use howdah_table_model::Compression;

use super::{buffer_for, damaged, unsupported};

/// Hadoop's decompressors have buffers of 256 KiB, which a chunk must fit both packed and unpacked.
const CHUNK_BYTES: usize = 128 << 10;
/// Neither Snappy nor LZ4 can make more than this of one byte.
const MAX_EXPANSION: usize = 256;
/// Hadoop's native codec writes bare frames. As the size of a group, their magic would be over the limit on blocks.
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// The number by which a trailer names the codec.
pub fn number(compression: Compression) -> u32 {
    match compression {
        Compression::Gz => 1,
        Compression::None => 2,
        Compression::Snappy => 3,
        Compression::Lz4 => 4,
        Compression::Zstd => 6,
    }
}

pub fn from_number(number: u32) -> io::Result<Compression> {
    match number {
        0 => Err(unsupported("LZO compression")),
        1 => Ok(Compression::Gz),
        2 => Ok(Compression::None),
        3 => Ok(Compression::Snappy),
        4 => Ok(Compression::Lz4),
        5 => Err(unsupported("BZIP2 compression")),
        6 => Ok(Compression::Zstd),
        other => Err(unsupported(&format!("the compression codec {other}"))),
    }
}

pub fn compress(compression: Compression, payload: &[u8], out: &mut Vec<u8>) {
    let outcome = match compression {
        Compression::None => out.write_all(payload),
        Compression::Gz => {
            let mut encoder = GzEncoder::new(out, flate2::Compression::default());
            encoder.write_all(payload).and_then(|()| encoder.try_finish())
        }
        Compression::Snappy => frame(payload, out, |chunk| Ok(snap::raw::Encoder::new().compress_vec(chunk)?)),
        Compression::Lz4 => frame(payload, out, |chunk| Ok(lz4_flex::block::compress(chunk))),
        Compression::Zstd => frame(payload, out, |chunk| zstd::bulk::compress(chunk, zstd::DEFAULT_COMPRESSION_LEVEL)),
    };
    outcome.expect("compressing into memory does not fail");
}

fn frame(payload: &[u8], out: &mut Vec<u8>, pack: fn(&[u8]) -> io::Result<Vec<u8>>) -> io::Result<()> {
    out.put_u32(payload.len() as u32);
    for chunk in payload.chunks(CHUNK_BYTES) {
        let packed = pack(chunk)?;
        out.put_u32(packed.len() as u32);
        out.put_slice(&packed);
    }
    Ok(())
}

/// Gives exactly `size` bytes, and never unpacks more than one beyond them.
pub fn decompress(compression: Compression, stored: Bytes, size: usize) -> io::Result<Bytes> {
    let unpack_with = |unpack: &dyn Fn(&mut Vec<u8>) -> io::Result<()>| {
        let mut out = buffer_for(size);
        unpack(&mut out).map_err(|error| damaged(format!("a {compression:?} block cannot be unpacked: {error}")))?;
        out.shrink_to_fit();
        io::Result::Ok(Bytes::from(out))
    };
    let payload = match compression {
        Compression::None => stored,
        Compression::Gz => unpack_with(&|out| read_up_to(MultiGzDecoder::new(&stored[..]), size, out))?,
        Compression::Snappy => unpack_with(&|out| unframe(&stored, size, out, unpack_snappy))?,
        Compression::Lz4 => unpack_with(&|out| unframe(&stored, size, out, unpack_lz4))?,
        Compression::Zstd if stored.starts_with(ZSTD_MAGIC) => unpack_with(&|out| unpack_zstd(&stored, size, out))?,
        Compression::Zstd => unpack_with(&|out| unframe(&stored, size, out, unpack_zstd))?,
    };
    if payload.len() == size { Ok(payload) } else { Err(damaged("a block is not of the size that its header says")) }
}

/// Appends what a chunk holds, which should be no more than the given number of bytes.
type Unpack = fn(&[u8], usize, &mut Vec<u8>) -> io::Result<()>;

fn unframe(mut stored: &[u8], size: usize, out: &mut Vec<u8>, unpack: Unpack) -> io::Result<()> {
    while out.len() < size {
        let group_end = size.min(out.len() + stored.try_get_u32()? as usize);
        while out.len() < group_end {
            let length = stored.try_get_u32()? as usize;
            let chunk = stored.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?;
            unpack(chunk, group_end - out.len(), out)?;
        }
    }
    Ok(())
}

fn unpack_snappy(chunk: &[u8], room: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let room = room.min(snap::raw::decompress_len(chunk)?).min(chunk.len() * MAX_EXPANSION);
    fill(room, out, |space| Ok(snap::raw::Decoder::new().decompress(chunk, space)?))
}

fn unpack_lz4(chunk: &[u8], room: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let room = room.min(chunk.len() * MAX_EXPANSION);
    fill(room, out, |space| lz4_flex::block::decompress_into(chunk, space).map_err(damaged))
}

fn unpack_zstd(chunk: &[u8], room: usize, out: &mut Vec<u8>) -> io::Result<()> {
    read_up_to(zstd::Decoder::with_buffer(chunk)?, room, out)
}

fn fill(room: usize, out: &mut Vec<u8>, unpack: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<()> {
    let start = out.len();
    out.resize(start + room, 0);
    let length = unpack(&mut out[start..])?;
    out.truncate(start + length);
    Ok(())
}

/// One byte more shows that there is too much.
fn read_up_to(decoder: impl Read, room: usize, out: &mut Vec<u8>) -> io::Result<()> {
    decoder.take(room as u64 + 1).read_to_end(out).map(drop)
}
