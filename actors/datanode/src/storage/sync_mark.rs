//! How much of an open replica was synced.
//!
//! A power loss may cut what was not synced, so a start cannot tell from a replica's files alone whether it has lost
//! bytes that were promised. Its mark tells. A mark is written after the sync that it speaks of, and is not synced
//! itself. So it is exact after a kill, and may be behind or missing after a power loss, but is never ahead.
//!
//! ```text
//! u32 version (1) | u64 generation | u64 length | the header of the checksum file | u32 CRC32C of all before it
//! ```

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use bytes::{Buf, BufMut};
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_runtime::Open;

use super::layout::{self, META_HEADER_BYTES};
use super::slice::Slice;

const VERSION: u32 = 1;
const BODY_BYTES: usize = 20 + META_HEADER_BYTES;

#[derive(Clone, Copy)]
pub struct SyncMark {
    pub generation: u64,
    pub length: u64,
    pub checksum: Checksum,
}

impl SyncMark {
    /// A failure leaves the mark behind the truth, as a power loss may, so it does not fail the writer.
    pub fn write(self, slice: &Slice, id: u64) {
        let mut bytes = Vec::new();
        bytes.put_u32(VERSION);
        bytes.put_u64(self.generation);
        bytes.put_u64(self.length);
        bytes.put_slice(&layout::meta_header(self.checksum));
        Checksum::CRC32C.compute(&bytes.clone(), &mut bytes);
        let (disk, path) = (&slice.volume.disk, path(slice, id));
        let create = |_| slice.volume.ensure_directory(&slice.marks).and_then(|()| disk.open(&path, Open::CreateNew));
        if let Err(error) = disk.open(&path, Open::Write).or_else(create).and_then(|it| it.write_all_at(&bytes, 0)) {
            log::debug!("cannot note how much of block {id} is synced: {error}");
        }
    }

    /// `None` too if it is torn.
    pub fn read(slice: &Slice, id: u64) -> io::Result<Option<Self>> {
        Ok(if_found(slice.volume.disk.read(&path(slice, id)))?.and_then(|bytes| Self::parse(&bytes)))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut body, sum) = bytes.split_at_checked(BODY_BYTES).filter(|(_, sum)| sum.len() == 4)?;
        Checksum::CRC32C.verify(body, sum).ok().filter(|()| body.get_u32() == VERSION)?;
        let (generation, length) = (body.get_u64(), body.get_u64());
        Some(Self { generation, length, checksum: layout::parse_meta_header(body.try_into().ok()?).ok()? })
    }

    /// The blocks that have one.
    pub fn list(slice: &Slice) -> io::Result<BTreeSet<u64>> {
        let entries = if_found(slice.volume.disk.list(&slice.marks))?.unwrap_or_default();
        Ok(entries.iter().filter_map(|entry| entry.name.parse().ok()).collect())
    }

    pub fn remove(slice: &Slice, id: u64) -> io::Result<()> {
        if_found(slice.volume.disk.remove_file(&path(slice, id))).map(drop)
    }

    /// Before a replica is cut: a mark that a power loss brought back would take the cut for damage.
    pub fn remove_durably(slice: &Slice, id: u64) -> io::Result<()> {
        Self::remove(slice, id)?;
        if_found(slice.volume.disk.sync_dir(&slice.marks)).map(drop)
    }
}

fn path(slice: &Slice, id: u64) -> PathBuf {
    slice.marks.join(id.to_string())
}

pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
