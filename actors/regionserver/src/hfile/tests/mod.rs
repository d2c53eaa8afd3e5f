mod cost;
mod damage;
mod format;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::executor::block_on;
use howdah_table_model::{Cell, CellType, Compression, Key};
use parking_lot::Mutex;

use super::*;
use crate::clock::Sequence;
use crate::files::{Input, Pending};

/// A file in memory that notes the size of each read.
#[derive(Clone, Default)]
struct Memory {
    bytes: Bytes,
    reads: Arc<Mutex<Vec<u64>>>,
}

impl Input for Memory {
    fn length(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Pending<'_, Bytes> {
        self.reads.lock().push(range.end - range.start);
        async move { Ok(self.bytes.slice(range.start as usize..range.end as usize)) }.boxed()
    }
}

impl Memory {
    fn of(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), ..Self::default() }
    }

    /// The sizes of the reads that `work` makes.
    fn reads_of(&self, work: impl FnOnce()) -> Vec<u64> {
        self.reads.lock().clear();
        work();
        self.reads.lock().clone()
    }

    fn open(&self) -> io::Result<HFile> {
        block_on(HFile::open("/file".into(), Box::new(self.clone())))
    }
}

impl HFile {
    pub fn in_memory(bytes: Bytes) -> io::Result<Arc<Self>> {
        Memory::of(bytes).open().map(Arc::new)
    }
}

const COMPRESSIONS: [Compression; 5] =
    [Compression::None, Compression::Gz, Compression::Snappy, Compression::Lz4, Compression::Zstd];

/// A cell, its tags and its sequence id.
type Stored = (Cell, Vec<u8>, Sequence);

/// Small blocks, so that few cells make a deep index.
fn small_blocks() -> FileOptions {
    FileOptions { block_bytes: 100, index_block_bytes: 100, ..FileOptions::default() }
}

fn row(number: u64) -> Vec<u8> {
    format!("row{number:06}").into_bytes()
}

fn put(row: &[u8]) -> Key<'_> {
    Key { row, family: b"f", qualifier: b"q", timestamp: 7, kind: CellType::Put }
}

fn stored(key: Key<'_>, value: &[u8]) -> Stored {
    (Cell::new(key, value).unwrap(), Vec::new(), Sequence(1))
}

/// In the rows with even numbers.
fn cells(count: u64) -> Vec<Stored> {
    let cell = |number: u64| {
        let tags = b"\0\x02\x46x".repeat(number as usize % 3);
        (Cell::new(put(&row(2 * number)), &number.to_be_bytes()).unwrap(), tags, Sequence(number << 40))
    };
    (0..count).map(cell).collect()
}

fn write(cells: &[Stored], options: FileOptions) -> Bytes {
    let mut writer = HFileWriter::new(options);
    let mut pieces = Vec::new();
    for (cell, tags, sequence) in cells {
        writer.append(StoredCell { key: cell.key(), encoded: cell.encoded(), tags, sequence: *sequence });
        pieces.extend(writer.take(1000));
    }
    pieces.push(writer.finish(Sequence(1 << 60)));
    pieces.concat().into()
}

fn read_all(file: &Arc<HFile>, keeps_blocks: bool) -> io::Result<Vec<Stored>> {
    let (mut cursor, mut cells) = (FileCursor::new(&file.clone().into(), keeps_blocks), Vec::new());
    cursor.set_read_ahead(1 << 20);
    block_on(cursor.seek(Key::first_on_row(b""), None))?;
    while let Some(cell) = cursor.cell() {
        cells.push((Cell::decode(Bytes::copy_from_slice(cell.encoded)).unwrap(), cell.tags.into(), cell.sequence));
        if !cursor.step() {
            block_on(cursor.refill(None))?;
        }
    }
    Ok(cells)
}
