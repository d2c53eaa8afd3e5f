use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::executor::block_on;
use howdah_table_model::{Cell, CellType, Key};
use parking_lot::Mutex;

use super::cells::{put_vlong, take_vlong};
use super::summary::{TRAILER_BYTES, Trailer};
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
    fn open(&self) -> io::Result<Arc<HFile>> {
        block_on(HFile::open("/file".into(), Box::new(self.clone()))).map(Arc::new)
    }
}

impl HFile {
    pub fn in_memory(bytes: Bytes) -> io::Result<Arc<Self>> {
        Memory { bytes, ..Memory::default() }.open()
    }
}

fn row(number: u64) -> Vec<u8> {
    format!("row{number:06}").into_bytes()
}

fn cells(count: u64) -> Vec<(Cell, Sequence)> {
    let cell = |number| {
        let key = Key { row: &row(number), family: b"f", qualifier: b"q", timestamp: 7, kind: CellType::Put };
        (Cell::new(key, &number.to_be_bytes()).unwrap(), Sequence(number << 40))
    };
    (0..count).map(cell).collect()
}

/// Small blocks, so that few cells make a deep index.
fn write(cells: &[(Cell, Sequence)]) -> Bytes {
    let mut writer = HFileWriter::new(100);
    writer.index_block_bytes = 100;
    let mut pieces = Vec::new();
    for (cell, sequence) in cells {
        writer.append(StoredCell { key: cell.key(), encoded: cell.encoded(), sequence: *sequence });
        pieces.extend(writer.take(1000));
    }
    pieces.push(writer.finish(Sequence(1 << 60)));
    pieces.concat().into()
}

fn read(mut blocks: FileBlocks) -> io::Result<Vec<(Cell, Sequence)>> {
    let mut cells = Vec::new();
    while let Some(block) = block_on(blocks.next())? {
        let mut start = 0;
        while let Some(bounds) = CellBounds::parse(&block, start)? {
            let cell = bounds.cell(&block);
            cells.push((Cell::decode(block.slice_ref(cell.encoded)).unwrap(), cell.sequence));
            start = bounds.end;
        }
    }
    Ok(cells)
}

#[test]
fn a_file_gives_back_its_cells_at_every_depth_of_index() {
    for (count, levels) in [(1, 1), (100, 2), (2_000, 3)] {
        let bytes = write(&cells(count));
        assert_eq!(Trailer::parse(&bytes[bytes.len() - TRAILER_BYTES..]).unwrap().index_levels, levels);
        let file = HFile::in_memory(bytes).unwrap();
        assert_eq!(file.flushed_through(), Sequence(1 << 60));
        assert_eq!(read(file.blocks(b"", None, 4096)).unwrap(), cells(count));
    }
}

#[test]
fn one_row_costs_one_small_read_and_a_walk_few_large_ones() {
    let memory = Memory { bytes: write(&cells(2_000)), ..Memory::default() };
    let file = memory.open().unwrap();

    memory.reads.lock().clear();
    let mut blocks = file.blocks(&row(1_000), Some(&row(1_001)), 1 << 20);
    blocks.skip_to(Key::first_on_row(&row(1_000)));
    assert_eq!(read(blocks).unwrap(), cells(2_000)[999..1_002]);
    assert_eq!(read(file.blocks(&row(2_000), None, 1 << 20)).unwrap(), []);
    assert_eq!(memory.reads.lock().len(), 1);

    memory.reads.lock().clear();
    read(file.blocks(b"", None, 1 << 20)).unwrap();
    assert_eq!(memory.reads.lock().len(), 6);
}

#[test]
fn a_flipped_bit_gives_an_error_that_names_the_file_or_changes_nothing() {
    let (cells, bytes) = (cells(60), write(&cells(60)));
    let trailer_offset = bytes.len() - TRAILER_BYTES;
    for position in (0..trailer_offset + 100).chain(bytes.len() - 4..bytes.len()) {
        let mut flipped = bytes.to_vec();
        flipped[position] ^= 1 << (position % 8);
        match HFile::in_memory(flipped.into()).and_then(|file| read(file.blocks(b"", None, 4096))) {
            Ok(read) => assert!(position >= trailer_offset && read == cells, "byte {position}"),
            Err(error) => assert!(error.to_string().contains("\"/file\""), "{error}"),
        }
    }
}

#[test]
fn a_newer_version_is_refused() {
    let mut bytes = write(&cells(1)).to_vec();
    *bytes.last_mut().unwrap() = 4;
    assert_eq!(HFile::in_memory(bytes.into()).err().unwrap().kind(), io::ErrorKind::Unsupported);
}

#[test]
fn numbers_are_hadoop_vlongs() {
    let cases: [(u64, &[u8]); 4] =
        [(127, b"\x7f"), (128, b"\x8f\x80"), (256, b"\x8e\x01\x00"), (1 << 62, b"\x88\x40\0\0\0\0\0\0\0")];
    for (value, mut bytes) in cases {
        let mut out = Vec::new();
        put_vlong(value, &mut out);
        assert_eq!(out, bytes);
        assert_eq!(take_vlong(&mut bytes), Some(value));
    }
}
