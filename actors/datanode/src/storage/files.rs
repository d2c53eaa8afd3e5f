//! A replica's two files, and how much of them can be trusted after a crash.
//!
//! Data is always written before its checksums. So a crash may leave bytes that no checksum covers, and a last checksum
//! that is of a shorter chunk than the data file holds. A power loss may also leave checksums without their data, and
//! a last checksum that is part old and part new.

use std::io::{self, ErrorKind};

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_runtime::{Disk, File, Open};

use super::layout::{self, META_HEADER_BYTES, ReplicaPaths};

/// Of a pass over a whole file.
const PART_BYTES: u64 = 1 << 20;

pub struct ReplicaFiles {
    pub data: File,
    pub meta: File,
    pub checksum: Checksum,
}

/// How a stored checksum relates to the stored bytes of its chunk.
enum Coverage {
    /// It is of so many of them; 0 if it matches none.
    Prefix(usize),
    /// It was being changed between that of a prefix and that of them all.
    Torn,
}

impl ReplicaFiles {
    /// The checksum file comes first, so that no data file is ever without one.
    pub fn create(disk: &dyn Disk, paths: &ReplicaPaths, checksum: Checksum) -> io::Result<Self> {
        let meta = disk.open(&paths.meta, Open::CreateNew)?;
        let data = meta.write_all_at(&layout::meta_header(checksum), 0);
        let data = data.and_then(|()| disk.open(&paths.data, Open::CreateNew));
        Ok(Self { data: data.inspect_err(|_| drop(disk.remove_file(&paths.meta)))?, meta, checksum })
    }

    pub fn open(disk: &dyn Disk, paths: &ReplicaPaths, mode: Open) -> io::Result<Self> {
        let (data, meta) = (disk.open(&paths.data, mode)?, disk.open(&paths.meta, mode)?);
        let mut header = [0; META_HEADER_BYTES];
        meta.read_exact_at(&mut header, 0)?;
        let checksum = layout::parse_meta_header(header)?;
        // No checksum covers the header, and one flipped bit there would turn all checking off.
        if checksum.sum_bytes() == 0 && meta.size()? > META_HEADER_BYTES as u64 {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "it has checksums, and its header says it has none",
            ));
        }
        Ok(Self { data, meta, checksum })
    }

    /// Where in the checksum file the checksum of the chunk that holds `offset` is.
    pub fn sum_position(&self, offset: u64) -> u64 {
        layout::meta_length(self.checksum, self.checksum.chunk_start(offset))
    }

    pub fn sync(&self) -> io::Result<()> {
        // With both under way, one commit of the file system's journal can serve the two.
        self.meta.start_writeback(0, 0);
        self.data.sync()?;
        self.meta.sync()
    }

    /// Syncs the data, and only then its checksums. `rewrites` is for files whose sync may have failed: Linux then
    /// keeps the bytes in its cache as if they were on disk, and passes the next sync without writing them.
    pub fn sync_in_order(&self, rewrites: bool) -> io::Result<()> {
        for file in [&self.data, &self.meta] {
            let (size, mut part) = (if rewrites { file.size()? } else { 0 }, Vec::new());
            for start in (0..size).step_by(PART_BYTES as usize) {
                part.resize((size - start).min(PART_BYTES) as usize, 0);
                file.read_exact_at(&mut part, start)?;
                file.write_all_at(&part, start)?;
            }
            file.sync()?;
        }
        Ok(())
    }

    /// The length up to the last byte that a checksum vouches for. Mends a torn checksum.
    ///
    /// It searches from the end, so that a start is quick. Damage further in is for [`Self::verify`] to find.
    pub fn salvage(&self) -> io::Result<u64> {
        let (size, chunk_bytes) = (self.data.size()?, self.checksum.chunk_bytes() as u64);
        let sums_length = self.meta.size()?.saturating_sub(META_HEADER_BYTES as u64);
        let Some(sums) = sums_length.checked_div(self.checksum.sum_bytes() as u64) else { return Ok(size) };
        for start in (0..sums.min(size.div_ceil(chunk_bytes))).rev().map(|index| index * chunk_bytes) {
            match self.examine(start)? {
                (_, Coverage::Prefix(0)) => {}
                (_, Coverage::Prefix(length)) => return Ok(start + length as u64),
                (chunk, Coverage::Torn) => {
                    self.write_sum(start, &chunk)?;
                    return Ok(start + chunk.len() as u64);
                }
            }
        }
        Ok(0)
    }

    /// Checks the first `length` bytes against their checksums.
    pub fn verify(&self, length: u64) -> io::Result<()> {
        let step = PART_BYTES.next_multiple_of(self.checksum.chunk_bytes() as u64);
        let (whole_chunks, mut data, mut sums) = (self.checksum.chunk_start(length), Vec::new(), Vec::new());
        for start in (0..whole_chunks).step_by(step as usize) {
            data.resize(step.min(whole_chunks - start) as usize, 0);
            sums.resize(self.checksum.sums_length(data.len() as u64) as usize, 0);
            self.data.read_exact_at(&mut data, start)?;
            self.meta.read_exact_at(&mut sums, self.sum_position(start))?;
            self.checksum.verify(&data, &sums).map_err(|mismatch| mismatch_at(start + mismatch.offset as u64))?;
        }
        self.tail(length).map(drop)
    }

    /// Whether both files end where a replica of `length` bytes does.
    pub fn end_at(&self, length: u64) -> io::Result<bool> {
        Ok(self.data.size()? == length && self.meta.size()? == layout::meta_length(self.checksum, length))
    }

    /// Like [`Self::cut`], for a replica that is known to be damaged. What it lacks of `length` becomes zeros that fail
    /// their checksums, so that readers are refused those bytes and get the others.
    pub fn resize_damaged(&self, length: u64) -> io::Result<()> {
        if self.checksum.sum_bytes() == 0 && self.data.size()? < length {
            return Err(io::Error::new(ErrorKind::InvalidData, "it was cut, and has no checksums to show where"));
        }
        match self.cut(length) {
            Err(error) if is_damage(&error) => self.meta.set_size(layout::meta_length(self.checksum, length))?,
            cut => return cut.map(drop),
        }
        self.data.set_size(length)?;
        self.sync()
    }

    /// Durably shortens both files, which are synced, to `length`, and returns the bytes of the last chunk if it is
    /// partial. A crash meanwhile leaves at least `length` to salvage.
    pub fn cut(&self, length: u64) -> io::Result<Vec<u8>> {
        // A new checksum must not pass damaged bytes off as sound.
        let (start, tail) = (self.checksum.chunk_start(length), self.tail(length)?);
        self.meta.set_size(layout::meta_length(self.checksum, length))?;
        self.write_sum(start, &tail)?;
        self.meta.sync()?;
        self.data.set_size(length)?;
        self.data.sync()?;
        Ok(tail)
    }

    /// What the first `length` bytes have of a last, partial chunk, if its checksum vouches for that.
    fn tail(&self, length: u64) -> io::Result<Vec<u8>> {
        let start = self.checksum.chunk_start(length);
        match (length - start) as usize {
            0 => Ok(Vec::new()),
            kept => match self.examine(start)? {
                (chunk, Coverage::Prefix(covered)) if covered >= kept => Ok(chunk[..kept].to_vec()),
                _ => Err(mismatch_at(start)),
            },
        }
    }

    fn write_sum(&self, start: u64, chunk: &[u8]) -> io::Result<()> {
        let mut sum = Vec::new();
        self.checksum.compute(chunk, &mut sum);
        self.meta.write_all_at(&sum, self.sum_position(start))
    }

    /// Reads what the data file has of the chunk at `start`.
    fn examine(&self, start: u64) -> io::Result<(Vec<u8>, Coverage)> {
        let length = self.data.size()?.saturating_sub(start).min(self.checksum.chunk_bytes() as u64);
        let (mut chunk, mut sum) = (vec![0; length as usize], vec![0; self.checksum.sum_bytes()]);
        self.data.read_exact_at(&mut chunk, start)?;
        self.meta.read_exact_at(&mut sum, self.sum_position(start))?;
        let coverage = match self.checksum.verify(&chunk, &sum) {
            Ok(()) => Coverage::Prefix(chunk.len()),
            Err(_) => coverage(&self.checksum.of_each_prefix(&chunk), &sum),
        };
        Ok((chunk, coverage))
    }
}

pub fn mismatch_at(chunk_start: u64) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the chunk at byte {chunk_start} does not match its checksum"))
}

/// The disk works, and a replica's files are not as they were written. Any other error may pass.
pub fn is_damage(error: &io::Error) -> bool {
    use ErrorKind::{InvalidData, NotFound, UnexpectedEof, Unsupported};
    matches!(error.kind(), InvalidData | NotFound | UnexpectedEof | Unsupported)
}

fn coverage(prefixes: &[[u8; 4]], stored: &[u8]) -> Coverage {
    if let Some(index) = prefixes.iter().rposition(|sum| sum == stored) {
        return Coverage::Prefix(index + 1);
    }
    let is_splice = |head: &[u8; 4], rest: &[u8; 4]| {
        (1..4).any(|cut| stored.starts_with(&head[..cut]) && stored.ends_with(&rest[cut..]))
    };
    match prefixes.last() {
        Some(whole) if prefixes.iter().any(|sum| is_splice(whole, sum) || is_splice(sum, whole)) => Coverage::Torn,
        _ => Coverage::Prefix(0),
    }
}
