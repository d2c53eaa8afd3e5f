//! An image: the edits that make a namespace from nothing and then its term and members, framed as a segment is.
//!
//! Its batches count from 1 and it always has its end mark. Its salt is the last transaction that it covers, so an
//! image under the wrong name is refused.

use std::io;
use std::path::{Path, PathBuf};

use howdah_protocol::group::Entry;
use howdah_runtime::{Disk, File, Open};

use super::framing::{Batch, Magic, Reader, STRIDE, file_header, put_batch};
use super::state::{State, put_entry};
use crate::namespace::edit::{Edit, Identity};

const MAGIC: Magic = b"HOWDAHIM";

/// Leaves syncing to the caller.
pub fn write(disk: &dyn Disk, path: &Path, state: &State) -> io::Result<()> {
    let mut image = Writer::create(disk, path, state)?;
    state.namespace.image().try_for_each(|edit| image.put(edit))?;
    image.finish()
}

pub struct Writer {
    file: File,
    /// The transaction that it is the image of.
    number: u64,
    position: Entry,
    /// The records of the batch that is being filled, and the number of the first.
    body: Vec<u8>,
    next: u64,
    unwritten: Vec<u8>,
    offset: u64,
}

impl Writer {
    /// The edits of the namespace are the caller's to put.
    pub fn create(disk: &dyn Disk, path: &Path, state: &State) -> io::Result<Self> {
        let (file, number, position) = (disk.open(path, Open::Create)?, state.last.index, state.position());
        Ok(Self { file, number, position, body: Vec::new(), next: 1, unwritten: file_header(MAGIC, number), offset: 0 })
    }

    pub fn put(&mut self, edit: Edit) -> io::Result<()> {
        edit.append_to(&mut self.body);
        self.end_batch_if_full()
    }

    /// One of another image.
    pub fn put_record(&mut self, record: &[u8]) -> io::Result<()> {
        self.body.extend_from_slice(record);
        self.end_batch_if_full()
    }

    pub fn finish(mut self) -> io::Result<()> {
        put_entry(&self.position, &mut self.body);
        self.end_batch()?;
        // The end mark is a batch of none.
        self.end_batch()
    }

    fn end_batch_if_full(&mut self) -> io::Result<()> {
        if self.body.len() < STRIDE { Ok(()) } else { self.end_batch() }
    }

    fn end_batch(&mut self) -> io::Result<()> {
        self.next = put_batch(&mut self.unwritten, self.number, self.next, &self.body)?;
        self.file.write_all_at(&self.unwritten, self.offset)?;
        // A long backlog of writes would hold up the journal's syncs on the same disk.
        self.file.start_writeback(self.offset, self.unwritten.len() as u64);
        self.offset += self.unwritten.len() as u64;
        self.unwritten.clear();
        self.body.clear();
        Ok(())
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
