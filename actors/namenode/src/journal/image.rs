//! An image: the edits that make a namespace from nothing and then its term and members, framed as a segment is.
//!
//! Its batches count from 1 and it always has its end mark. Its salt is the last transaction that it covers, so an
//! image under the wrong name is refused.

use std::io;
use std::path::{Path, PathBuf};

use howdah_runtime::{Disk, Open};

use super::framing::{Batch, Magic, Reader, STRIDE, file_header, put_batch};
use super::state::{State, put_entry};
use crate::namespace::edit::{Edit, Identity};

const MAGIC: Magic = b"HOWDAHIM";

/// Leaves syncing to the caller.
pub fn write(disk: &dyn Disk, path: &Path, state: &State) -> io::Result<()> {
    let (file, mut edits, number) = (disk.open(path, Open::Create)?, state.namespace.image(), state.last.index);
    let mut position = Some(state.position());
    let (mut bytes, mut body, mut next, mut offset) = (file_header(MAGIC, number), Vec::new(), 1, 0);
    loop {
        body.clear();
        while body.len() < STRIDE
            && let Some(edit) = edits.next()
        {
            edit.append_to(&mut body);
        }
        if let Some(position) = position.take_if(|_| body.len() < STRIDE) {
            put_entry(&position, &mut body);
        }
        next = put_batch(&mut bytes, number, next, &body)?;
        file.write_all_at(&bytes, offset)?;
        if body.is_empty() {
            return Ok(());
        }
        // A long backlog of writes would hold up the journal's syncs on the same disk.
        file.start_writeback(offset, bytes.len() as u64);
        offset += bytes.len() as u64;
        bytes.clear();
    }
}

pub fn read(
    disk: &dyn Disk,
    path: PathBuf,
    number: u64,
    take: impl FnMut(Batch<'_>) -> Result<(), String>,
) -> io::Result<()> {
    let mut reader = Reader::open(disk, path, MAGIC, 1)?;
    if reader.salt != number {
        return Err(reader.damage(format!("it is the image of transaction {}", reader.salt)));
    }
    if reader.read(take)? == Some(reader.next) {
        Ok(())
    } else {
        Err(reader.damage("a batch is missing or fails its checksum"))
    }
}

/// From the first batch of an image or of the first segment.
pub fn identity(mut body: &[u8]) -> Result<Identity, String> {
    match Edit::take_from(&mut body)? {
        Edit::Format(identity) => Ok(identity),
        _ => Err("the first edit does not name the file system".into()),
    }
}
