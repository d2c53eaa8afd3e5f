//! The stores against a model that keeps every write in a list and judges each cell by itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::executor::block_on;
use howdah_table_model::{Cell, CellType, Cells, Key, MAX_ROW_BYTES, Schema, encode_cell};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::clock::Sequence;
use crate::hfile::HFile;

const FAMILIES: [&str; 2] = ["f", "g"];
const QUALIFIERS: [&str; 4] = ["", "a", "a\0", "b"];
/// Two differ only past the prefix that the memstore compares first, and two only in its padding.
const ROWS: [&str; 4] = ["r", "r\0", "sixteen byte row 1", "sixteen byte row 2"];
const TIMES: i64 = 12;

struct Region {
    stores: Arc<Stores>,
    frozen_at: Sequence,
    writes: Vec<Cell>,
}

impl Region {
    fn new() -> Self {
        let stores = Arc::new(Stores(FAMILIES.map(|name| (name.into(), Store::default())).into()));
        Self { stores, frozen_at: Sequence::default(), writes: Vec::new() }
    }

    fn read_point(&self) -> Sequence {
        Sequence(Sequence::first_of(TIMES as u64).0 + self.writes.len() as u64)
    }

    fn write(&mut self, key: Key<'_>) {
        let sequence = Sequence(self.read_point().0 + 1);
        let cell = Cell::new(key, &sequence.0.to_be_bytes()).unwrap();
        let mut block = Vec::new();
        encode_cell(cell.view(), &mut block);
        self.stores.insert(&block.into(), sequence).unwrap();
        self.writes.push(cell);
    }

    /// Moves each frozen memstore to a file, and freezes each active one.
    fn flush_step(&mut self) {
        let mut stores = Stores::clone(&self.stores);
        for store in stores.0.values_mut() {
            let Some(memstore) = store.frozen.take() else { continue };
            let pieces: Vec<_> = memstore.to_hfile(100, self.frozen_at).collect();
            let (file, seen) = (HFile::in_memory(pieces.concat().into()).unwrap().into(), Sequence(0)..Sequence::NEVER);
            let (name, newest, readers) = (String::new(), self.frozen_at, Readers::default());
            store.add(ListedFile { file, reference: None, name, seen, newest, bytes: 0, major: false, readers });
        }
        self.stores = Arc::new(stores.frozen());
        self.frozen_at = self.read_point();
    }

    /// Joins the parts of the row. `cut_at` and `parks` must make no difference.
    fn next_row(&self, rows: &mut Rows, cut_at: Option<usize>, parks: bool) -> Option<Vec<Cell>> {
        let mut cells = Vec::new();
        loop {
            let mut block = Vec::new();
            let step = block_on(rows.next(&self.stores, &mut block, Pace { cut_at, deadline: None })).unwrap();
            let part: Vec<_> = Cells(block.into()).map(Result::unwrap).collect();
            assert_eq!(part.len(), step.cells() as usize);
            assert_eq!(part.is_empty(), step == ReadStep::End);
            cells.extend(part);
            if parks {
                rows.park();
            }
            if !matches!(step, ReadStep::Part(_)) {
                assert_eq!(cells.is_empty(), step == ReadStep::End);
                return (step != ReadStep::End).then_some(cells);
            }
        }
    }

    fn expected(&self, read: &Read) -> Vec<Vec<Cell>> {
        let mut newest_first: Vec<_> = self.writes.iter().rev().collect();
        newest_first.sort_by_key(|cell| cell.key());
        newest_first.dedup_by_key(|cell| cell.key());
        let (mut visible, mut returned) = (Vec::<Key>::new(), Vec::new());
        for cell in &newest_first {
            let key = cell.key();
            let Some(family) = read.families.iter().find(|family| family.name == key.family) else { continue };
            let same_family = |other: &Key| (other.row, other.family) == (key.row, key.family);
            let hides = |marker: Key| match marker.kind {
                _ if family.keeps_deleted_cells && marker.timestamp >= family.time_range.end => false,
                CellType::Delete => marker.qualifier == key.qualifier && marker.timestamp == key.timestamp,
                CellType::DeleteColumn => marker.qualifier == key.qualifier && marker.timestamp >= key.timestamp,
                CellType::DeleteFamilyVersion => marker.timestamp == key.timestamp,
                CellType::DeleteFamily => marker.timestamp >= key.timestamp,
                _ => false,
            };
            let is_live = |key: &Key| family.ttl_millis.is_none_or(|ttl| key.timestamp + ttl >= TIMES);
            let earlier: Vec<_> = visible.iter().copied().filter(same_family).collect();
            let newer: Vec<_> = earlier.iter().filter(|it| it.qualifier == key.qualifier).collect();
            let outlives_ttl = newer.len() < family.min_versions as usize
                || (family.min_versions > 0 && !family.qualifiers.is_empty() && newer.iter().copied().all(is_live));
            if key.kind == CellType::Put
                && read.range.contains(key.row)
                && (family.qualifiers.is_empty() || family.qualifiers.contains(key.qualifier))
                && family.time_range.contains(&key.timestamp)
                && !newest_first.iter().map(|cell| cell.key()).filter(same_family).any(hides)
                && newer.len() < family.max_versions as usize
                && (is_live(&key) || outlives_ttl)
            {
                returned.extend(family.window.contains(&(earlier.len() as u64)).then(|| Cell::clone(cell)));
                visible.push(key);
            }
        }
        let rows = returned.chunk_by(|left, right| left.key().row == right.key().row).map(<[Cell]>::to_vec);
        if read.reversed { rows.rev().collect() } else { rows.collect() }
    }
}

#[derive(Clone, Debug)]
struct Read {
    range: RowRange,
    families: Vec<FamilyQuery>,
    reversed: bool,
    batch: u32,
    cut_at: Option<usize>,
    parks: bool,
}

#[derive(Clone, Debug)]
enum Event {
    /// Many copies make the runs that a read seeks over.
    Write(Key<'static>, usize),
    Flush,
    Open(Read),
    ReadRow,
}

fn key() -> impl Strategy<Value = Key<'static>> {
    use CellType::*;
    let kind = prop_oneof![8 => Just(Put), 1 => select(vec![Delete, DeleteColumn, DeleteFamily, DeleteFamilyVersion])];
    (select(&ROWS[..]), select(&FAMILIES[..]), select(&QUALIFIERS[..]), 0..TIMES, kind).prop_map(
        |(row, family, qualifier, timestamp, kind)| {
            let qualifier = if matches!(kind, DeleteFamily | DeleteFamilyVersion) { "" } else { qualifier };
            Key { row: row.as_bytes(), family: family.as_bytes(), qualifier: qualifier.as_bytes(), timestamp, kind }
        },
    )
}

fn family_query(name: &'static str) -> impl Strategy<Value = Option<FamilyQuery>> {
    let qualifiers = btree_set(select(&QUALIFIERS[..]).prop_map(Bytes::from), 0..3);
    let time_range = prop_oneof![Just(0..i64::MAX), (0..TIMES / 2, 0..TIMES).prop_map(|(from, to)| from..to)];
    let window = prop_oneof![3 => Just(0..u64::MAX), 1 => (0..3_u64, 3..5_u64).prop_map(|(from, to)| from..to)];
    let parts = (qualifiers, time_range, 1..4_u32, 0..2_u32, prop::option::of(0..TIMES), any::<bool>(), window);
    let query = parts.prop_map(
        |(qualifiers, time_range, max_versions, min_versions, ttl_millis, keeps_deleted_cells, window)| FamilyQuery {
            qualifiers,
            time_range,
            max_versions,
            min_versions,
            ttl_millis,
            keeps_deleted_cells,
            window,
            ..whole_family(name)
        },
    );
    prop::option::weighted(0.8, query)
}

fn event() -> impl Strategy<Value = Event> {
    let row = || select(&ROWS[..]).prop_map(Bytes::from);
    let range = prop_oneof![
        Just(RowRange::default()),
        row().prop_map(|row| RowRange::only(&row)),
        (row(), prop::option::of(row())).prop_map(|(start, stop)| RowRange { start, stop }),
    ];
    let batch = prop_oneof![Just(u32::MAX), 1..4_u32];
    let read = (range, FAMILIES.map(family_query), any::<[bool; 2]>(), batch, prop::option::of(1..200_usize));
    let read = read.prop_map(|(range, families, [reversed, parks], batch, cut_at)| Read {
        range,
        families: families.into_iter().flatten().collect(),
        reversed,
        batch,
        cut_at,
        parks,
    });
    prop_oneof![
        20 => (key(), prop_oneof![4 => Just(1), 1 => Just(20)]).prop_map(|(key, copies)| Event::Write(key, copies)),
        1 => Just(Event::Flush),
        2 => read.prop_map(Event::Open),
        1 => Just(Event::ReadRow),
    ]
}

/// Files with one put to a column, as a compaction leaves them, and reads of whole families. A little else comes between.
fn plain_events() -> impl Strategy<Value = Vec<Event>> {
    (vec(key(), 30), vec(event(), 0..4), vec(event(), 40)).prop_map(|(mut keys, between, mut later)| {
        keys.sort_by_key(|key| (key.row, key.family, key.qualifier));
        keys.dedup_by_key(|key| (key.row, key.family, key.qualifier));
        later.retain_mut(|event| match event {
            Event::Open(read) => {
                read.families.iter_mut().for_each(|family| family.qualifiers.clear());
                true
            }
            Event::Write(key, _) => key.timestamp == 0,
            Event::Flush | Event::ReadRow => true,
        });
        let puts = keys.into_iter().map(|key| Event::Write(Key { kind: CellType::Put, ..key }, 1));
        puts.chain([Event::Flush]).chain(between).chain([Event::Flush]).chain(later).collect()
    })
}

fn play(events: Vec<Event>) -> Result<(), TestCaseError> {
    let mut region = Region::new();
    let mut reads = Vec::new();
    for event in events {
        match event {
            Event::Write(key, copies) => (0..copies).for_each(|_| region.write(key)),
            Event::Flush => region.flush_step(),
            Event::Open(read) => {
                let mut query = Query { batch: read.batch, ..Query::new(read.range.clone(), read.families.clone()) };
                query.route.reversed = read.reversed;
                reads.push((region.expected(&read).into_iter(), Rows::new(query, region.read_point()), read));
            }
            Event::ReadRow => {
                for (expected, rows, read) in &mut reads {
                    prop_assert_eq!(region.next_row(rows, read.cut_at, read.parks), expected.next());
                }
            }
        }
    }
    for (expected, mut rows, read) in reads {
        let found: Vec<_> = std::iter::from_fn(|| region.next_row(&mut rows, read.cut_at, read.parks)).collect();
        prop_assert_eq!(found, expected.collect::<Vec<_>>());
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn a_read_gives_the_models_rows_at_its_read_point_whatever_is_written_or_flushed_later(events in vec(event(), 1..200)) {
        play(events)?;
    }

    #[test]
    fn rows_that_are_copied_whole_are_the_models_too(events in plain_events()) {
        play(events)?;
    }
}

fn whole_family(name: &str) -> FamilyQuery {
    let schema = Schema::plain(&"t".parse().unwrap(), &[name]).unwrap();
    FamilyQuery::new(&schema.families[0], BTreeSet::new(), 0..i64::MAX, 1)
}

fn everything(range: RowRange, max_row_bytes: usize) -> Query {
    Query { max_row_bytes, ..Query::new(range, vec![whole_family("f")]) }
}

fn put(row: &[u8]) -> Key<'_> {
    Key { row, family: b"f", qualifier: b"q", timestamp: 1, kind: CellType::Put }
}

#[test]
fn an_idle_read_does_not_keep_a_flushed_memstore_alive() {
    let mut region = Region::new();
    ROWS.iter().for_each(|row| region.write(put(row.as_bytes())));
    let memstore = Arc::downgrade(&region.stores.0[&b"f"[..]].active);
    let mut rows = Rows::new(everything(RowRange::default(), usize::MAX), region.read_point());
    region.next_row(&mut rows, None, false).unwrap();
    region.flush_step();
    region.flush_step();
    assert_eq!(memstore.strong_count(), 0);
    assert_eq!(region.next_row(&mut rows, None, false).unwrap()[0].key().row, ROWS[1].as_bytes());
}

#[test]
fn a_start_row_longer_than_any_key_starts_after_its_prefix() {
    let mut region = Region::new();
    region.write(put(&[b'a'; MAX_ROW_BYTES]));
    region.write(put(b"b"));
    let range = RowRange { start: vec![b'a'; 100_000].into(), stop: None };
    let mut rows = Rows::new(everything(range, usize::MAX), region.read_point());
    assert_eq!(region.next_row(&mut rows, None, false).unwrap()[0].key().row, b"b");
}

#[test]
fn a_row_over_the_limit_is_an_error() {
    let mut region = Region::new();
    region.write(put(b"wide"));
    let mut rows = Rows::new(everything(RowRange::default(), 10), region.read_point());
    let error = block_on(rows.next(&region.stores, &mut Vec::new(), Pace::default())).unwrap_err();
    assert_eq!(error.to_string(), "the row \"wide\" is over the limit of 10 bytes");
}
