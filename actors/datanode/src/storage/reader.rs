//! Reads a replica as it was at one moment, whatever is added to it later.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_runtime::{File, Open};

use super::files::{ReplicaFiles, mismatch_at};
use super::{Replica, ReplicaError};

pub struct ReplicaReader {
    files: ReplicaFiles,
    /// What was asked for, widened to whole chunks as far as the replica has them.
    range: Range<u64>,
    /// The checksum of the range's last chunk, if that is partial: a writer may replace the one in the file.
    last_sum: Option<Vec<u8>>,
}

impl ReplicaReader {
    pub fn open(replica: &Arc<Replica>, wanted: Range<u64>) -> Result<Self, ReplicaError> {
        let locked = replica.lock()?;
        if wanted.end > locked.length {
            return Err(replica.conflict(format!("has {} bytes, and bytes {wanted:?} were asked for", locked.length)));
        }
        let files = locked.open(Open::Read)?;
        let end = wanted.end.next_multiple_of(files.checksum.chunk_bytes() as u64).min(locked.length);
        let mut reader = Self { range: files.checksum.chunk_start(wanted.start)..end, files, last_sum: None };
        let last_chunk = reader.checksum().chunk_start(end)..end;
        if !last_chunk.is_empty() {
            reader.last_sum = Some(reader.sums(last_chunk)?);
        }
        Ok(reader)
    }

    pub fn checksum(&self) -> Checksum {
        self.files.checksum
    }

    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    pub fn data(&self) -> &File {
        &self.files.data
    }

    /// The range in parts of whole chunks, each of about `bytes`.
    pub fn parts(&self, bytes: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let (step, end) = (bytes.next_multiple_of(self.checksum().chunk_bytes() as u64), self.range.end);
        self.range().step_by(step as usize).map(move |start| start..end.min(start + step))
    }

    /// The checksums and the data of a part, which match.
    pub fn verified(&self, part: Range<u64>) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let (sums, mut data) = (self.sums(part.clone())?, vec![0; (part.end - part.start) as usize]);
        self.files.data.read_exact_at(&mut data, part.start)?;
        self.checksum().verify(&data, &sums).map_err(|mismatch| mismatch_at(part.start + mismatch.offset as u64))?;
        Ok((sums, data))
    }

    /// The checksums of a part of the range that starts at a chunk.
    pub fn sums(&self, part: Range<u64>) -> io::Result<Vec<u8>> {
        let mut sums = vec![0; self.checksum().sums_length(part.end - part.start) as usize];
        self.files.meta.read_exact_at(&mut sums, self.files.sum_position(part.start))?;
        if let Some(last_sum) = self.last_sum.as_ref().filter(|_| part.end == self.range.end && !part.is_empty()) {
            sums.truncate(sums.len() - last_sum.len());
            sums.extend(last_sum);
        }
        Ok(sums)
    }
}
