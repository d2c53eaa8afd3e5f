//! The walk against a sorted list.

use std::cmp::Reverse;

use futures::executor::block_on;
use howdah_table_model::{BloomKind, Cell, CellRef, CellType};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::clock::Sequence;
use crate::hfile::{FileOptions, HFile, HFileWriter};

const ROWS: [&str; 7] = ["a", "a\0", "ab", "b", "sixteen byte row 1", "sixteen byte row 2", "z"];
const QUALIFIERS: [&str; 4] = ["", "a", "a\0", "bb"];

type Stored = (Key<'static>, Reverse<Sequence>);

#[derive(Clone, Debug)]
struct Source {
    keys: Vec<Key<'static>>,
    /// With its bloom filter, its rows, and whether it was bulk-loaded.
    file: Option<(BloomKind, RowRange, bool)>,
}

fn key() -> impl Strategy<Value = Key<'static>> {
    (select(&ROWS[..]), select(&QUALIFIERS[..]), 0..4_i64).prop_map(|(row, qualifier, timestamp)| Key {
        row: row.as_bytes(),
        family: b"f",
        qualifier: qualifier.as_bytes(),
        timestamp,
        kind: CellType::Put,
    })
}

fn rows() -> impl Strategy<Value = RowRange> {
    let row = || select(&ROWS[..]).prop_map(Bytes::from);
    prop_oneof![
        3 => Just(RowRange::default()),
        1 => row().prop_map(|row| RowRange::only(&row)),
        2 => (row(), prop::option::of(row())).prop_map(|(start, stop)| RowRange { start, stop }),
    ]
}

fn sources() -> impl Strategy<Value = Vec<Source>> {
    let file = (select(&[BloomKind::None, BloomKind::Row, BloomKind::RowCol][..]), rows(), any::<bool>());
    let keys = prop_oneof![vec(key(), 1..5), vec(key(), 1..120)];
    vec((keys, prop::option::weighted(0.7, file)).prop_map(|(keys, file)| Source { keys, file }), 0..5)
}

fn holds(rows: &RowRange, row: &[u8]) -> bool {
    rows.start <= row && rows.stop.as_deref().is_none_or(|stop| row < stop)
}

fn file_of(cells: &[Stored], bloom: BloomKind) -> StoreFile {
    let mut writer =
        HFileWriter::new(FileOptions { block_bytes: 70, index_block_bytes: 1, bloom, ..FileOptions::default() });
    for (key, sequence) in cells {
        let cell = Cell::new(*key, b"").unwrap();
        writer.append(StoredCell { key: *key, encoded: cell.encoded(), tags: &[], sequence: sequence.0 });
    }
    HFile::in_memory(writer.finish(Sequence(1 << 60))).unwrap().into()
}

impl Memstore {
    pub fn to_hfile(self: &Arc<Self>, block_bytes: usize, through: Sequence) -> impl Iterator<Item = Bytes> {
        let mut writer = HFileWriter::new(FileOptions { block_bytes, ..FileOptions::default() });
        let mut merge = Merge::new(RowRange::default(), false);
        merge.add_memstore(self);
        block_on(merge.seek(Key::first_on_row(b""))).unwrap();
        while let Some(cell) = merge.cell() {
            writer.append(cell);
            block_on(merge.advance()).unwrap();
        }
        std::iter::once(writer.finish(through))
    }
}

/// The merge, the memstores to keep alive, and the cells that it should give.
fn open(sources: &[Source], rows: &RowRange) -> (Merge, Vec<Arc<Memstore>>, Vec<Stored>) {
    let (mut merge, mut memstores, mut all) = (Merge::new(rows.clone(), true), Vec::new(), Vec::new());
    for (source, first) in sources.iter().zip((1_000..).step_by(1_000)) {
        let mut cells: Vec<_> =
            source.keys.iter().zip(first..).map(|(key, it)| (*key, Reverse(Sequence(it)))).collect();
        cells.sort();
        if let Some((bloom, clip, loaded)) = &source.file {
            let sequence = loaded.then_some(Sequence(first - 1));
            merge.add_file(&StoreFile { rows: clip.clone(), sequence, ..file_of(&cells, *bloom) }, Wanted::ALL);
            cells.retain(|cell| holds(clip, cell.0.row));
            cells.iter_mut().for_each(|cell| cell.1 = sequence.map_or(cell.1, Reverse));
        } else {
            let memstore = Arc::<Memstore>::default();
            cells
                .iter()
                .for_each(|(key, sequence)| _ = memstore.insert_cells([CellRef { key: *key, value: b"" }], sequence.0));
            merge.add_memstore(&memstore);
            memstores.push(memstore);
        }
        all.extend(cells.into_iter().filter(|cell| holds(rows, cell.0.row)));
    }
    all.sort();
    (merge, memstores, all)
}

/// Makes the moves, each a seek or else a step, and then steps to the end.
fn follow(merge: &mut Merge, mut left: &[Stored], moves: &[Option<Key<'_>>]) {
    for step in moves.iter().chain(std::iter::repeat(&None)) {
        assert_eq!(merge.cell().map(|cell| (cell.key, Reverse(cell.sequence))), left.first().copied());
        match step {
            _ if left.is_empty() => return,
            Some(key) => block_on(merge.seek(*key)).unwrap(),
            None => block_on(merge.advance()).unwrap(),
        }
        left = &left[step.map_or(1, |key| left.partition_point(|cell| cell.0 < key))..];
    }
}

fn moves() -> impl Strategy<Value = Vec<Option<Key<'static>>>> {
    let on_row = key().prop_map(|key| Key::first_on_row(key.row));
    let on_column = key().prop_map(|key| Key { timestamp: i64::MAX, kind: CellType::Maximum, ..key });
    vec(prop::option::weighted(0.15, prop_oneof![key(), on_row, on_column]), 0..30)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn steps_and_seeks_follow_the_list(sources in sources(), rows in rows(), moves in moves()) {
        let (mut merge, _memstores, all) = open(&sources, &rows);
        block_on(merge.seek(Key::first_on_row(b""))).unwrap();
        follow(&mut merge, &all, &moves);
    }

    #[test]
    fn a_reversed_walk_gives_each_row_forward(sources in sources(), rows in rows(), moves in moves(), jumps: u8) {
        let (mut merge, _memstores, mut all) = open(&sources, &rows);
        let mut limit = None;
        for turn in 0.. {
            all.retain(|cell| limit.is_none_or(|limit| cell.0.row < limit));
            prop_assert_eq!(block_on(merge.previous_row(limit)).unwrap(), !all.is_empty());
            let Some(row) = all.chunk_by(|left, right| left.0.row == right.0.row).next_back() else { break };
            limit = Some(row[0].0.row);
            if jumps >> turn & 1 == 0 {
                follow(&mut merge, row, &moves);
            } else {
                // Leaves the row at its first cell, and passes over the one before it.
                limit = ROWS.iter().map(|row| row.as_bytes()).rfind(|it| Some(*it) < limit).or(limit);
            }
        }
    }
}

fn first_kind(file: &StoreFile, wanted: Wanted<'_>) -> Option<CellType> {
    let mut merge = Merge::new(RowRange::only(b"r"), true);
    merge.add_file(file, wanted);
    block_on(merge.seek(Key::first_on_row(b"r"))).unwrap();
    merge.cell().map(|cell| cell.key.kind)
}

#[test]
fn a_file_is_passed_over_for_other_times_and_columns_unless_a_marker_bears_on_them() {
    let other = BTreeSet::from(["other".into()]);
    for (kind, qualifier, bears) in [(CellType::Put, "q", false), (CellType::DeleteFamily, "", true)] {
        let key = Key { row: b"r", family: b"f", qualifier: qualifier.as_bytes(), timestamp: 10, kind };
        let file = file_of(&[(key, Reverse(Sequence(1)))], BloomKind::RowCol);
        assert_eq!(first_kind(&file, Wanted { times: 10..11, ..Wanted::ALL }), Some(kind));
        assert_eq!(first_kind(&file, Wanted { times: 11..20, ..Wanted::ALL }), None);
        assert_eq!(first_kind(&file, Wanted { times: 0..10, ..Wanted::ALL }), bears.then_some(kind));
        assert_eq!(first_kind(&file, Wanted { qualifiers: &other, times: 0..20 }), bears.then_some(kind));
    }
}

#[test]
fn a_row_longer_than_any_key_can_be_sought_both_ways() {
    let (long, memstore) = (vec![b'a'; 100_000], Arc::<Memstore>::default());
    for row in [&long[..32_767], b"b"] {
        memstore.insert_cells(
            [CellRef { key: Key { kind: CellType::Put, ..Key::first_on_row(row) }, value: b"" }],
            Sequence(1),
        );
    }
    let [mut forward, mut reversed] = [(); 2].map(|()| Merge::new(RowRange::default(), true));
    forward.add_memstore(&memstore);
    block_on(forward.seek(Key::first_on_row(&long))).unwrap();
    assert_eq!(forward.cell().unwrap().key.row, b"b");
    reversed.add_memstore(&memstore);
    block_on(reversed.previous_row(Some(&long))).unwrap();
    assert_eq!(reversed.cell().unwrap().key.row.len(), 32_767);
}
