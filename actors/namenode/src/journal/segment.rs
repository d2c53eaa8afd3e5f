//! One file of the journal. Integers are big-endian, and checksums are CRC32C.
//!
//! ```text
//! file   = "HOWDAHNN"  version u32  salt u64  checksum u32   batch*   zeros
//! batch  = number u64  length u32  checksum of body u32  checksum of salt and these three u32   body
//! ```
//!
//! A batch is synced before the next is written, so only the last can be torn. If a sound header follows a bad batch,
//! the file is damaged. The salt keeps a file name inside a body from passing for such a header. The zeros are written
//! ahead, so that a sync seldom has to record a new size.

use std::io;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use howdah_runtime::{Disk, File, Open};

const MAGIC: &[u8; 8] = b"HOWDAHNN";
const VERSION: u32 = 1;
const FILE_HEADER_BYTES: usize = 24;
const BATCH_HEADER_BYTES: usize = 20;
/// The step of both preallocation and reading.
const STRIDE: usize = 1 << 20;

pub struct Segment {
    file: File,
    path: PathBuf,
    salt: u64,
    next_batch: u64,
    end: u64,
    size: u64,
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

fn put_batch(bytes: &mut Vec<u8>, salt: u64, number: u64, body: &[u8]) -> io::Result<()> {
    let start = bytes.len();
    bytes.put_u64(number);
    bytes.put_u32(body.len().try_into().map_err(io::Error::other)?);
    bytes.put_u32(checksum(body));
    bytes.put_u32(header_checksum(salt, &bytes[start..]));
    bytes.put_slice(body);
    Ok(())
}

impl Segment {
    /// Makes the file, whole or not at all, with `first` as its first batch.
    pub fn create(disk: &dyn Disk, path: &Path, salt: u64, first: &[u8]) -> io::Result<()> {
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32(VERSION);
        bytes.put_u64(salt);
        bytes.put_u32(checksum(&bytes));
        put_batch(&mut bytes, salt, 1, first)?;
        disk.write_atomically(path, &bytes)
    }

    /// Gives each batch to `replay`, and cuts off a torn tail. A refused file is left untouched.
    pub fn open(disk: &dyn Disk, path: &Path, mut replay: impl FnMut(&[u8]) -> Result<(), String>) -> io::Result<Self> {
        let file = disk.open(path, Open::Write)?;
        let size = file.size()?;
        let mut window = Window { file: file.clone(), size, start: 0, bytes: Vec::new() };
        let mut segment = Self { file, path: path.into(), salt: 0, next_batch: 1, end: 0, size };
        segment.read_file_header(window.at(0, FILE_HEADER_BYTES)?)?;
        while let Some(header) = segment.batch_header(window.at(segment.end, BATCH_HEADER_BYTES)?) {
            let body_start = segment.end + BATCH_HEADER_BYTES as u64;
            let body = window.at(body_start, header.length)?;
            if header.number != segment.next_batch {
                return Err(
                    segment.damage(format!("batch {} stands where {} belongs", header.number, segment.next_batch))
                );
            }
            if body.len() != header.length || checksum(body) != header.checksum {
                break;
            }
            replay(body).map_err(|cause| segment.damage(cause))?;
            segment.next_batch += 1;
            segment.end = body_start + header.length as u64;
        }
        segment.cut_tail(&mut window)?;
        Ok(segment)
    }

    /// Returns once `body` is on disk. After an error, nothing more may be appended.
    pub fn append(&mut self, body: &[u8]) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(BATCH_HEADER_BYTES + body.len());
        put_batch(&mut bytes, self.salt, self.next_batch, body)?;
        let end = self.end + bytes.len() as u64;
        if end > self.size {
            // Doubling at first keeps the journal of a short-lived cluster small.
            let ahead = (end as usize).clamp(STRIDE / 16, STRIDE);
            bytes.resize(bytes.len() + ahead, 0);
            self.size = end + ahead as u64;
        }
        self.file.write_all_at(&bytes, self.end)?;
        self.file.sync()?;
        (self.end, self.next_batch) = (end, self.next_batch + 1);
        Ok(())
    }

    fn read_file_header(&mut self, header: &[u8]) -> io::Result<()> {
        let Some(mut fields) = header.strip_prefix(MAGIC).filter(|_| header.len() == FILE_HEADER_BYTES) else {
            return Err(self.damage("this is not the start of a journal"));
        };
        let (version, salt, stored_checksum) = (fields.get_u32(), fields.get_u64(), fields.get_u32());
        if stored_checksum != checksum(&header[..FILE_HEADER_BYTES - 4]) {
            return Err(self.damage("the header fails its checksum"));
        }
        if version != VERSION {
            let cause = format!(
                "{} has format version {version}, and this Howdah reads {VERSION}: use a newer one",
                self.path.display()
            );
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        (self.salt, self.end) = (salt, FILE_HEADER_BYTES as u64);
        Ok(())
    }

    fn batch_header(&self, bytes: &[u8]) -> Option<BatchHeader> {
        let (mut fields, mut stored_checksum) = bytes.get(..BATCH_HEADER_BYTES)?.split_at(BATCH_HEADER_BYTES - 4);
        (stored_checksum.get_u32() == header_checksum(self.salt, fields))
            .then(|| BatchHeader {
                number: fields.get_u64(),
                length: fields.get_u32() as usize,
                checksum: fields.get_u32(),
            })
            .filter(|header| header.number > 0)
    }

    fn cut_tail(&mut self, window: &mut Window) -> io::Result<()> {
        // The first batch was written with the file, so it cannot be torn.
        if self.next_batch == 1 {
            return Err(self.damage("the first batch fails its checksum"));
        }
        let mut is_torn = false;
        for start in (self.end..self.size).step_by(STRIDE) {
            let bytes = window.at(start, STRIDE + BATCH_HEADER_BYTES)?;
            if bytes.iter().all(|byte| *byte == 0) {
                continue;
            }
            is_torn = true;
            // No batch number reaches 2^48, which spares most places their checksum.
            let candidates =
                bytes.windows(BATCH_HEADER_BYTES).filter(|bytes| bytes[..2] == [0, 0] && bytes[2..8] != [0; 6]);
            if candidates.filter_map(|bytes| self.batch_header(bytes)).any(|header| header.number > self.next_batch) {
                return Err(self.damage("a batch fails its checksum, and sound ones follow it"));
            }
        }
        if is_torn {
            log::warn!("{}: cutting off an unfinished batch at offset {}", self.path.display(), self.end);
            self.file.set_size(self.end)?;
            self.size = self.end;
        }
        // A killed process may have left its last batch unsynced, and what was replayed is about to be relied on.
        self.file.sync()
    }

    fn damage(&self, cause: impl std::fmt::Display) -> io::Error {
        let text = format!("{} is damaged at offset {}: {cause}", self.path.display(), self.end);
        io::Error::new(io::ErrorKind::InvalidData, text)
    }
}

/// Reads a file front to back in large pieces.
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
