//! What segments and images have in common. Integers are big-endian, and checksums are CRC32C.
//!
//! ```text
//! file   = magic (8)  version u32  salt u64  checksum u32   batch*   end mark?
//! batch  = number u64  length u32  checksum of body u32  checksum of salt and these three u32   body
//! ```
//!
//! A batch has the number of its first record. The end mark is a batch of none, with the number at which the next file
//! goes on. The salt keeps a file name inside a body from passing for a batch's header.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use howdah_runtime::{Disk, File, Open};

/// In version 1, every record is a bare edit.
pub const VERSION: u32 = 2;
const FILE_HEADER_BYTES: usize = 24;
const BATCH_HEADER_BYTES: usize = 20;
/// The step of reading, copying and preallocation.
pub const STRIDE: usize = 1 << 20;

pub type Magic = &'static [u8; 8];

pub struct Batch<'a> {
    /// The numbers of its first record and its last.
    pub first: u64,
    pub last: u64,
    pub body: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The part from record `first` to `last`, if there is any.
    pub fn within(&self, first: u64, last: u64) -> Option<Self> {
        let (first, last) = (first.max(self.first), last.min(self.last));
        let after = |number: u64| (self.first..number).try_fold(self.body, |rest, _| skip_record(rest));
        (first <= last).then_some(())?;
        let (start, cut) = (after(first)?, if last < self.last { after(last + 1)?.len() } else { 0 });
        Some(Self { first, last, body: &start[..start.len() - cut] })
    }
}

struct BatchHeader {
    number: u64,
    length: usize,
    checksum: u32,
}

fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

fn header_checksum(salt: u64, fields: &[u8]) -> u32 {
    let mut salted = [0; 8 + BATCH_HEADER_BYTES - 4];
    salted[..8].copy_from_slice(&salt.to_be_bytes());
    salted[8..].copy_from_slice(fields);
    checksum(&salted)
}

/// Each record is one length-delimited field of the body.
fn skip_record(mut body: &[u8]) -> Option<&[u8]> {
    prost::encoding::decode_key(&mut body).ok()?;
    let length = prost::decode_length_delimiter(&mut body).ok()?;
    body.get(length..)
}

fn count_records(mut body: &[u8]) -> Option<u64> {
    let mut count = 0;
    while !body.is_empty() {
        (body, count) = (skip_record(body)?, count + 1);
    }
    Some(count)
}

pub fn file_header(magic: Magic, salt: u64) -> Vec<u8> {
    let mut bytes = magic.to_vec();
    bytes.put_u32(VERSION);
    bytes.put_u64(salt);
    bytes.put_u32(checksum(&bytes));
    bytes
}

/// Gives the number of the next batch.
pub fn put_batch(bytes: &mut Vec<u8>, salt: u64, number: u64, body: &[u8]) -> io::Result<u64> {
    bytes.reserve(BATCH_HEADER_BYTES + body.len());
    let start = bytes.len();
    bytes.put_u64(number);
    bytes.put_u32(body.len().try_into().map_err(io::Error::other)?);
    bytes.put_u32(checksum(body));
    bytes.put_u32(header_checksum(salt, &bytes[start..]));
    bytes.put_slice(body);
    Ok(number + count_records(body).ok_or_else(|| io::Error::other("a batch is not a list of records"))?)
}

/// Reads a file front to back, and changes nothing. Damage is `InvalidData`, and another version `Unsupported`.
pub struct Reader {
    window: Window,
    pub path: PathBuf,
    pub version: u32,
    pub salt: u64,
    /// The number that the next batch must have.
    pub next: u64,
    /// Where the last of the sound batches begins, and where it ends.
    pub last_start: u64,
    pub end: u64,
}

/// What follows the sound batches.
#[derive(Default)]
pub struct Tail {
    pub is_blank: bool,
    /// The highest number of a sound header in it.
    pub highest: u64,
}

impl Reader {
    pub fn open(disk: &dyn Disk, path: PathBuf, magic: Magic, first: u64) -> io::Result<Self> {
        let file = disk.open(&path, Open::Read)?;
        let mut window = Window { size: file.size()?, file, start: 0, bytes: Vec::new() };
        let header = window.at(0, FILE_HEADER_BYTES)?;
        let Some(mut fields) = header.strip_prefix(magic).filter(|_| header.len() == FILE_HEADER_BYTES) else {
            return Err(damage(&path, 0, "it does not begin as such a file does"));
        };
        let (version, salt, stored_checksum) = (fields.get_u32(), fields.get_u64(), fields.get_u32());
        if stored_checksum != checksum(&header[..FILE_HEADER_BYTES - 4]) {
            return Err(damage(&path, 0, "the header fails its checksum"));
        }
        if !(1..=VERSION).contains(&version) {
            let path = path.display();
            let cause =
                format!("{path} has format version {version}, and this Howdah reads up to {VERSION}: use a newer one");
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        let end = FILE_HEADER_BYTES as u64;
        Ok(Self { window, path, version, salt, next: first, last_start: end, end })
    }

    /// Gives each sound batch to `take`, and then the number of the end mark, if that followed them.
    pub fn read(&mut self, mut take: impl FnMut(Batch<'_>) -> Result<(), String>) -> io::Result<Option<u64>> {
        while let Some(header) = batch_header(self.salt, self.window.at(self.end, BATCH_HEADER_BYTES)?) {
            if header.length == 0 && header.number <= self.next {
                return Ok(Some(header.number));
            } else if header.number != self.next {
                return Err(self.damage(format!("batch {} stands where {} belongs", header.number, self.next)));
            }
            let body_start = self.end + BATCH_HEADER_BYTES as u64;
            let body = self.window.at(body_start, header.length)?;
            if body.len() != header.length || checksum(body) != header.checksum {
                break;
            }
            let Some(next) = count_records(body).and_then(|count| count.checked_add(self.next)) else {
                return Err(self.damage("a batch is not a list of records"));
            };
            let batch = Batch { first: self.next, last: next - 1, body };
            take(batch).map_err(|cause| self.damage(cause))?;
            (self.next, self.last_start, self.end) = (next, self.end, body_start + header.length as u64);
        }
        Ok(None)
    }

    pub fn tail(&mut self) -> io::Result<Tail> {
        let (salt, mut tail) = (self.salt, Tail { is_blank: true, highest: 0 });
        for start in (self.end..self.window.size).step_by(STRIDE) {
            let bytes = self.window.at(start, STRIDE + BATCH_HEADER_BYTES)?;
            if bytes.iter().all(|byte| *byte == 0) {
                continue;
            }
            // No number reaches 2^48, which spares most places their checksum.
            let candidates =
                bytes.windows(BATCH_HEADER_BYTES).filter(|bytes| bytes[..2] == [0, 0] && bytes[2..8] != [0; 6]);
            let numbers = candidates.filter_map(|bytes| batch_header(salt, bytes)).map(|header| header.number);
            tail = Tail { is_blank: false, highest: numbers.fold(tail.highest, u64::max) };
        }
        Ok(tail)
    }

    pub fn damage(&self, cause: impl Display) -> io::Error {
        damage(&self.path, self.end, cause)
    }
}

fn damage(path: &Path, offset: u64, cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{} is damaged at offset {offset}: {cause}", path.display()))
}

fn batch_header(salt: u64, bytes: &[u8]) -> Option<BatchHeader> {
    let (mut fields, mut stored_checksum) = bytes.get(..BATCH_HEADER_BYTES)?.split_at(BATCH_HEADER_BYTES - 4);
    (stored_checksum.get_u32() == header_checksum(salt, fields))
        .then(|| BatchHeader {
            number: fields.get_u64(),
            length: fields.get_u32() as usize,
            checksum: fields.get_u32(),
        })
        .filter(|header| header.number > 0)
}

struct Window {
    file: File,
    size: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    /// Fewer bytes where the file ends.
    fn at(&mut self, offset: u64, length: usize) -> io::Result<&[u8]> {
        let left = self.size.saturating_sub(offset) as usize;
        let length = length.min(left);
        if offset < self.start || offset + length as u64 > self.start + self.bytes.len() as u64 {
            self.bytes.resize(length.max(STRIDE).min(left), 0);
            self.file.read_exact_at(&mut self.bytes, offset)?;
            self.start = offset;
        }
        Ok(&self.bytes[(offset - self.start) as usize..][..length])
    }
}
