//! The segment that takes the journal's new batches.
//!
//! A batch is synced before the next is written, so only the last can be torn. If a sound header follows a bad batch,
//! the file is damaged. Zeros are written ahead, so that a sync seldom has to record a new size. The end mark is
//! written once the next segment is on disk, so it tells of one that has gone missing. From that one's first
//! transaction on, what this one holds no longer counts.

use std::io;
use std::iter::repeat_n;
use std::path::Path;

use howdah_runtime::{Disk, File, Open, Reserve, is_out_of_space};

use super::framing::{Magic, Reader, STRIDE, file_header, put_batch};

pub const MAGIC: Magic = b"HOWDAHNN";
static ZEROS: [u8; STRIDE / 16] = [0; _];

pub struct Segment {
    file: File,
    salt: u64,
    pub next: u64,
    end: u64,
    size: u64,
}

/// Where the newest segment goes on.
pub struct Resumption {
    reader: Reader,
    is_torn: bool,
}

impl Resumption {
    /// `reader` has given its last batch, and found no end mark.
    pub fn after(mut reader: Reader) -> io::Result<Self> {
        // The very first batch was written with its file, so it cannot be torn.
        if reader.next == 1 {
            return Err(reader.damage("the first batch fails its checksum"));
        }
        let tail = reader.tail()?;
        if tail.highest > reader.next {
            return Err(reader.damage("a batch fails its checksum, and sound ones follow it"));
        }
        Ok(Self { reader, is_torn: !tail.is_blank })
    }

    pub fn version(&self) -> u32 {
        self.reader.version
    }

    /// The last transaction.
    pub fn last(&self) -> u64 {
        self.reader.next - 1
    }
}

impl Segment {
    /// Makes the file, whole or not at all. `edits` may be none.
    pub fn create(disk: &dyn Disk, path: &Path, salt: u64, first: u64, edits: &[u8]) -> io::Result<Self> {
        let mut bytes = file_header(MAGIC, salt);
        let next = if edits.is_empty() { first } else { put_batch(&mut bytes, salt, first, edits)? };
        disk.write_atomically(path, &bytes)?;
        let end = bytes.len() as u64;
        Ok(Self { file: disk.open(path, Open::Write)?, salt, next, end, size: end })
    }

    /// Cuts off a torn tail.
    pub fn resume(disk: &dyn Disk, Resumption { reader, is_torn }: &Resumption) -> io::Result<Self> {
        let file = disk.open(&reader.path, Open::Write)?;
        if *is_torn {
            log::warn!("{}: cutting off an unfinished batch at offset {}", reader.path.display(), reader.end);
            file.set_size(reader.end)?;
        }
        // The last batch is about to be relied on, and may be only in memory. If its sync failed, the system takes its
        // pages for written, and would pass over them.
        let mut last_batch = vec![0; (reader.end - reader.last_start) as usize];
        file.read_exact_at(&mut last_batch, reader.last_start)?;
        file.write_all_at(&last_batch, reader.last_start)?;
        file.sync()?;
        Ok(Self { size: file.size()?, file, salt: reader.salt, next: reader.next, end: reader.end })
    }

    /// Returns once `edits`, which must not be empty, are on disk. After an error nothing more may be appended, except
    /// that the same edits may be tried again if it was for want of space.
    pub fn append(&mut self, edits: &[u8], reserve: &Reserve) -> io::Result<()> {
        let mut bytes = Vec::new();
        let next = put_batch(&mut bytes, self.salt, self.next, edits)?;
        let end = self.end + bytes.len() as u64;
        // Doubling at first keeps the journal of a short-lived cluster small.
        let pieces = if end > self.size { (end as usize).clamp(ZEROS.len(), STRIDE) / ZEROS.len() } else { 0 };
        let write = |pieces: usize| {
            let parts = Vec::from_iter([&bytes[..]].into_iter().chain(repeat_n(&ZEROS[..], pieces)));
            self.file.write_parts_at(&parts, self.end).and_then(|()| self.file.sync()).map(|()| pieces)
        };
        let pieces = match write(pieces) {
            // The zeros are not worth any of the reserve.
            Err(error) if is_out_of_space(&error) => reserve.spend(0, || write(0)),
            outcome => outcome,
        }?;
        self.size = self.size.max(end + (pieces * ZEROS.len()) as u64);
        (self.end, self.next) = (end, next);
        Ok(())
    }

    /// `successor` is the first transaction of the next segment.
    pub fn seal(&self, successor: u64) -> io::Result<()> {
        let mut mark = Vec::new();
        put_batch(&mut mark, self.salt, successor, &[])?;
        self.file.write_all_at(&mark, self.end)?;
        self.file.set_size(self.end + mark.len() as u64)?;
        self.file.sync()
    }
}
