use howdah_table_model::BloomKind;

use super::*;
use crate::hfile::cells::{Layout, put_vlong, take_vlong};
use crate::store::RowRange;

#[test]
fn a_file_gives_back_its_cells_at_every_depth_of_index_and_with_every_codec() {
    for (count, levels) in [(1, 1), (100, 2), (700, 3)] {
        for compression in COMPRESSIONS {
            let file = HFile::in_memory(write(&cells(count), FileOptions { compression, ..small_blocks() })).unwrap();
            assert_eq!((file.index_levels(), file.cells()), (levels, count));
            assert_eq!((file.first_key(), file.last_key()), (put(&row(0)), put(&row(2 * count - 2))));
            assert_eq!(read_all(&file, true).unwrap(), cells(count));
            block_on(file.verify(b"f")).unwrap();
        }
    }
}

#[test]
fn a_block_of_many_chunks_is_packed_and_comes_back() {
    let cells = [stored(put(b"r"), &b"some text ".repeat(50_000))];
    for compression in &COMPRESSIONS[1..] {
        let bytes = write(&cells, FileOptions { compression: *compression, ..FileOptions::default() });
        assert!(bytes.len() < 50_000, "{compression:?}");
        assert_eq!(read_all(&HFile::in_memory(bytes).unwrap(), true).unwrap(), cells);
    }
}

#[test]
fn zstd_is_read_as_a_bare_frame_too() {
    let frame = zstd::bulk::compress(b"payload", 1).unwrap();
    assert_eq!(codec::decompress(Compression::Zstd, frame.into(), 7).unwrap(), "payload");
}

#[test]
fn equal_keys_that_overflow_a_block_are_all_found() {
    let mut cells = vec![stored(put(b"r"), &vec![0; 6 << 20]); 4];
    cells.iter_mut().zip([4, 3, 2, 1]).for_each(|(cell, sequence)| cell.2 = Sequence(sequence));
    let file = HFile::in_memory(write(&cells, small_blocks())).unwrap();
    assert_eq!(file.root().len(), 2);
    let mut cursor = FileCursor::new(&file.into(), true);
    block_on(cursor.seek(put(b"r"), None)).unwrap();
    assert_eq!(cursor.cell().unwrap().sequence, Sequence(4));
}

#[test]
fn a_marker_for_all_earlier_versions_bears_on_all_earlier_times() {
    for (kind, start) in [(CellType::Delete, 7), (CellType::DeleteColumn, 0), (CellType::DeleteFamily, 0)] {
        let cells = [stored(Key { kind, ..put(b"a") }, b""), stored(Key { timestamp: 9, ..put(b"b") }, b"")];
        let file = HFile::in_memory(write(&cells, small_blocks())).unwrap();
        assert_eq!((file.time_range(), file.earliest_put()), (start..=9, 9));
    }
}

#[test]
fn a_bloom_filter_passes_all_that_is_there_and_little_else() {
    for (bloom, strange_rows, strange_columns) in [
        (BloomKind::None, 2_000..2_001, 2_000..2_001),
        (BloomKind::Row, 0..40, 2_000..2_001),
        (BloomKind::RowCol, 0..80, 0..80),
    ] {
        let file = HFile::in_memory(write(&cells(2_000), FileOptions { bloom, ..small_blocks() })).unwrap();
        let passes = |parity: u64, qualifier: &'static str| {
            (0..2_000_u64)
                .filter(|it| block_on(file.may_hold(&row(2 * it + parity), &[qualifier.into()])).unwrap())
                .count()
        };
        assert_eq!(passes(0, "q"), 2_000);
        assert!(strange_rows.contains(&passes(1, "q")), "{bloom:?}");
        assert!(strange_columns.contains(&passes(0, "other")), "{bloom:?}");
    }
}

#[test]
fn the_size_and_the_middle_are_those_of_the_rows_that_count() {
    let file = HFile::in_memory(write(&cells(2_000), small_blocks())).unwrap();
    let part = |start, stop| StoreFile {
        rows: RowRange { start: row(start).into(), stop: Some(row(stop).into()) },
        ..file.clone().into()
    };
    assert_eq!(block_on(part(0, 4_000).size()).unwrap(), file.size());
    for (start, stop) in [(0, 4_000), (1_000, 3_000), (3_000, 3_100)] {
        let middle = block_on(part(start, stop).middle_row()).unwrap().unwrap();
        let tenth = (stop - start) / 10;
        assert!((row(start + 4 * tenth)..row(start + 6 * tenth)).contains(&middle.to_vec()), "{middle:?}");
        let share = block_on(part(start, stop).size()).unwrap() * 4_000 / file.size();
        assert!((8 * tenth..12 * tenth).contains(&share), "{share}");
    }
    assert_eq!(block_on(part(2, 3).middle_row()).unwrap(), None);
    assert!(part(4_000, 5_000).is_empty() && block_on(part(4_000, 5_000).size()).unwrap() == 0);
}

#[test]
fn one_wide_row_has_no_middle() {
    let cells: Vec<_> = (0..100).map(|it| stored(Key { qualifier: &row(it), ..put(b"wide") }, b"")).collect();
    let file = StoreFile::from(HFile::in_memory(write(&cells, small_blocks())).unwrap());
    assert_eq!(block_on(file.middle_row()).unwrap(), None);
}

/// The puts `r1/f:q/7=v`, `r1/f:q/5=v` and `r2/f:q/5=w` in each encoding. Each has the tag `Fx`, compressed, but in the
/// last.
pub const ENCODED: [&[u8]; 3] = [
    b"\0\x02\0\0\0\x5d\
      \x10\x01\0\0\x02r1\x01fq\0\0\0\0\0\0\0\x07\x04v\x04\xff\x02Fx\
      \x02\x01\x0e\x05\x04v\x04\0\0\
      \x0d\x01\x032\x01fq\0\0\0\0\0\0\0\x05\x04w\0",
    b"\0\x03\0\0\0\x5d\x01f\
      \0\x10\x01\0\0\x02r1q\x07\x04v\x04\xff\x02Fx\
      \x0f\x07\x02v\x04\0\0\
      \x07\x032q\x05w\0",
    b"\0\x04\0\0\0\x5d\
      \0\x10\x01\0\0\x02r1\x01fq\0\0\0\0\0\0\0\x07\x04v\x04\xff\x02Fx\
      \x7f\x07\x05\x04\0\0\
      \x3f\x032q\x05w\0",
];
pub const TAGS_ONLY: Layout = Layout { tags: true, sequences: false };

#[test]
fn each_encoding_gives_the_plain_cells() {
    let mut plain = Vec::new();
    for (row, timestamp, value, tags) in
        [(b"r1", 7, b"v", &b"\0\x04\0\x02Fx"[..]), (b"r1", 5, b"v", b"\0\x04\0\x02Fx"), (b"r2", 5, b"w", b"\0\0")]
    {
        plain.extend([Cell::new(Key { timestamp, ..put(row) }, value).unwrap().encoded(), tags].concat());
    }
    let row_index =
        [b"\0\x07", &plain[..], b"\0\0\0\x02\0\0\0\0\0\0\0\x3e", &(plain.len() as u32).to_be_bytes()].concat();
    for payload in ENCODED.into_iter().chain([&row_index[..]]) {
        assert_eq!(encoding::decode(payload, TAGS_ONLY, true).unwrap(), plain, "encoding {}", payload[1]);
    }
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
