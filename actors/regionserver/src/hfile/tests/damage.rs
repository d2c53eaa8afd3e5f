use std::ops::Range;

use howdah_table_model::BloomKind;

use super::format::{ENCODED, TAGS_ONLY};
use super::*;
use crate::crc32c;
use crate::hfile::cells::DataBlock;
use crate::hfile::summary::TRAILER_BYTES;

const CHECKSUM_TYPE_OFFSET: usize = 24;
const HEADER_BYTES: usize = 33;

/// Does all that can be done with a file.
fn exercise(bytes: Vec<u8>) -> io::Result<Vec<Stored>> {
    let file = HFile::in_memory(bytes.into())?;
    let mut cursor = FileCursor::new(&file.clone().into(), true);
    for row in (0..80).step_by(8).map(row) {
        block_on(file.may_hold(&row, &["q".into()]))?;
        block_on(cursor.row_before(Some(&row)))?;
        block_on(cursor.seek(put(&row), None))?;
    }
    block_on(StoreFile::from(file.clone()).middle_row())?;
    block_on(file.verify(b"f"))?;
    read_all(&file, true)
}

/// Each block of a file whose blocks have one checksum each, without that.
fn blocks(bytes: &[u8]) -> Vec<Range<usize>> {
    let block_at = |start: usize| {
        let covered = u32::from_be_bytes(bytes[start + 29..][..4].try_into().unwrap());
        (start < bytes.len() - TRAILER_BYTES).then_some(start..start + covered as usize)
    };
    std::iter::successors(block_at(0), |block| block_at(block.end + 4)).collect()
}

fn two_levels(compression: Compression) -> Bytes {
    let options = FileOptions { block_bytes: 60, compression, bloom: BloomKind::RowCol, ..small_blocks() };
    write(&cells(36), options)
}

#[test]
fn a_flipped_bit_gives_an_error_that_names_the_file() {
    let bytes = two_levels(Compression::None);
    assert_eq!(exercise(bytes.to_vec()).unwrap(), cells(36));
    for position in (0..bytes.len() - TRAILER_BYTES + 120).chain(bytes.len() - 10..bytes.len()) {
        let mut flipped = bytes.to_vec();
        flipped[position] ^= 1 << (position % 8);
        match exercise(flipped) {
            // A smaller block is still one chunk to check, and the magic of a bloom index only hides the filter.
            Ok(read) => assert!(read == cells(36) && blocks(&bytes).last().unwrap().contains(&position), "{position}"),
            Err(error) => assert!(error.to_string().contains("\"/file\""), "{error}"),
        }
    }
}

#[test]
fn damage_under_a_true_checksum_gives_an_error_or_cells_in_order() {
    for compression in COMPRESSIONS {
        let bytes = two_levels(compression);
        let blocks = blocks(&bytes);
        // The first data block, and all from the last leaf of the index on.
        for block in blocks[..1].iter().chain(&blocks[blocks.len() - 5..]) {
            for position in block.clone().step_by(if compression == Compression::None { 1 } else { 5 }) {
                let mut changed = bytes.to_vec();
                changed[position] ^= [0x01, 0x80, 0xff][position % 3];
                let checksum = crc32c(&changed[block.clone()]);
                changed[block.end..][..4].copy_from_slice(&checksum.to_be_bytes());
                match exercise(changed) {
                    Ok(read) => assert!(read.is_sorted_by_key(|cell| cell.0.key())),
                    Err(error) => assert!(error.to_string().contains("\"/file\""), "{error}"),
                }
            }
        }
    }
}

#[test]
fn a_seek_that_a_false_index_leaves_short_of_its_key_is_an_error() {
    let options = FileOptions { block_bytes: 1, ..FileOptions::default() };
    let file_of = |rows: [u64; 3]| write(&rows.map(|number| stored(put(&row(number)), b"v")), options);
    let (data, index) = (file_of([10, 11, 12]), file_of([10, 20, 30]));
    let data_end = blocks(&data)[3].start;
    let file = HFile::in_memory([&data[..data_end], &index[data_end..]].concat().into()).unwrap();
    let mut cursor = FileCursor::new(&StoreFile::from(file), true);
    let error = block_on(cursor.seek(put(&row(15)), None)).unwrap_err();
    assert!(error.to_string().ends_with("or its index is false"), "{error}");
}

#[test]
fn no_order_of_the_rows_in_a_block_makes_a_seek_fall_short_or_turn_back() {
    let sorted = write(&[10, 20, 30, 40].map(|number| stored(put(&row(number)), b"v")), FileOptions::default());
    let (block, mut errors) = (blocks(&sorted)[0].clone(), 0);
    let cell_bytes = (block.len() - HEADER_BYTES) / 4;
    for (one, other) in [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)] {
        let mut bytes = sorted.to_vec();
        let mut cells: Vec<_> = bytes[block.start + HEADER_BYTES..block.end].chunks_mut(cell_bytes).collect();
        let [one, other] = cells.get_disjoint_mut([one, other]).unwrap();
        one.swap_with_slice(other);
        let checksum = crc32c(&bytes[block.clone()]);
        bytes[block.end..][..4].copy_from_slice(&checksum.to_be_bytes());
        let file = StoreFile::from(HFile::in_memory(bytes.into()).unwrap());
        for (steps, wanted) in (0..4).flat_map(|steps| [15, 25, 35].map(|number| (steps, row(number)))) {
            let mut cursor = FileCursor::new(&file, true);
            block_on(cursor.seek(Key::first_on_row(b""), None)).unwrap();
            let mut passed = Vec::from_iter(cursor.cell().map(|cell| cell.key.row.to_vec()));
            while passed.len() <= steps && cursor.step() {
                passed.push(cursor.cell().unwrap().key.row.to_vec());
            }
            let goes_forward = cursor.cell().unwrap().key < put(&wanted);
            match block_on(cursor.seek(put(&wanted), None)).map(|()| cursor.cell()) {
                Ok(Some(StoredCell { key, .. })) => {
                    assert!(key >= put(&wanted) && !(goes_forward && passed.contains(&key.row.to_vec())));
                }
                Ok(None) => {}
                Err(_) => errors += 1,
            }
            let before = block_on(cursor.row_before(Some(&wanted))).unwrap_or_default();
            assert!(before.is_none_or(|row| *row < *wanted));
        }
    }
    assert!(errors > 0);
}

#[test]
fn a_block_does_not_pass_for_one_without_checksums() {
    let mut bytes = two_levels(Compression::None).to_vec();
    bytes[CHECKSUM_TYPE_OFFSET] = 0;
    assert!(exercise(bytes).unwrap_err().to_string().ends_with("at offset 0: a block fails its checksum"));
}

#[test]
fn every_cut_and_change_of_an_encoded_block_gives_an_error_or_few_bytes() {
    for payload in ENCODED {
        let cuts = (0..payload.len()).map(|length| payload[..length].to_vec());
        let changes = (0..payload.len())
            .flat_map(|at| (0..=255).map(move |byte| [&payload[..at], &[byte], &payload[at + 1..]].concat()));
        for damaged in cuts.chain(changes) {
            let block =
                encoding::decode(&damaged, TAGS_ONLY, true).and_then(|plain| DataBlock::check(plain, TAGS_ONLY));
            assert!(block.map_or(0, |block| block.bytes.len()) < 500);
        }
    }
}

#[test]
fn no_codec_unpacks_more_or_less_than_the_header_says() {
    for compression in COMPRESSIONS {
        let mut packed = Vec::new();
        codec::compress(compression, &[0; 100_000], &mut packed);
        for size in [1, 99_999, 100_001, MAX_BLOCK_BYTES] {
            let error = codec::decompress(compression, packed.clone().into(), size).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{compression:?} {size}");
        }
    }
}

#[test]
fn a_newer_version_and_what_is_no_hfile_are_refused() {
    let mut bytes = write(&cells(1), small_blocks()).to_vec();
    *bytes.last_mut().unwrap() = 4;
    assert_eq!(exercise(bytes).unwrap_err().kind(), io::ErrorKind::Unsupported);
    assert!(exercise(b"a,b\r\n".to_vec()).unwrap_err().to_string().ends_with("too short to be an HFile"));
    assert!(exercise(vec![b'x'; 9_000]).unwrap_err().to_string().ends_with("trailer of an HFile of version 3"));
}
