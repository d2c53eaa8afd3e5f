//! The tables' loops, on rows shaped as YCSB's: inserting into a memstore, and reading from one or from a cached file.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use criterion::{BatchSize, Criterion, Throughput};
use futures::FutureExt;
use futures::executor::block_on;
use howdah_regionserver::internals::*;
use howdah_table_model::filter::{self, Filter};
use howdah_table_model::{CellRef, CellType, Key, Schema, TableName, encode_cell};

const ROWS: u64 = 20_000;
const FIELDS: u32 = 10;
const WRITTEN: Sequence = Sequence(1);

fn row(number: u64) -> String {
    format!("user{}", number.wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

fn cell_block(rows: Range<u64>, fields: Range<u32>, timestamp: i64) -> Bytes {
    let mut block = Vec::new();
    for row in rows.map(row) {
        for qualifier in fields.clone().map(|field| format!("field{field}")) {
            let (row, qualifier) = (row.as_bytes(), qualifier.as_bytes());
            let key = Key { row, family: b"f", qualifier, timestamp, kind: CellType::Put };
            encode_cell(CellRef { key, value: &[0; 100] }, &mut block);
        }
    }
    block.into()
}

fn holding(store: Store) -> Arc<Stores> {
    Arc::new(Stores([("f".into(), store)].into()))
}

struct InMemory(Bytes);

impl Input for InMemory {
    fn length(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Pending<'_, Bytes> {
        std::future::ready(Ok(self.0.slice(range.start as usize..range.end as usize))).boxed()
    }
}

async fn flushed(stores: &Stores, cache: &BlockCache) -> Arc<Stores> {
    let (mut merge, mut writer) = (Merge::new(RowRange::default(), false), HFileWriter::new(FileOptions::default()));
    stores.0.values().for_each(|store| store.sources(&mut merge, WRITTEN, Wanted::ALL));
    merge.seek(Key::first_on_row(b"")).await.unwrap();
    while let Some(cell) = merge.cell() {
        writer.append(cell);
        merge.advance().await.unwrap();
    }
    let file = HFile::open(String::new(), Box::new(InMemory(writer.finish(WRITTEN)))).await.unwrap();
    let mut store = Store::default();
    store.add(ListedFile {
        file: Arc::new(file.cached_in(cache)).into(),
        reference: None,
        name: String::new(),
        seen: WRITTEN..Sequence::NEVER,
        newest: WRITTEN,
        bytes: 0,
        major: false,
        readers: Default::default(),
    });
    holding(store)
}

pub fn inserts(criterion: &mut Criterion) {
    let block = cell_block(0..ROWS, 0..FIELDS, 0);
    criterion.benchmark_group("memstore").throughput(Throughput::Elements(ROWS)).bench_function("insert", |timer| {
        let insert = |stores: &mut Arc<Stores>| stores.insert(&block, WRITTEN).unwrap();
        timer.iter_batched_ref(|| holding(Store::default()), insert, BatchSize::LargeInput);
    });
}

pub fn reads(criterion: &mut Criterion) {
    let schema = Schema::plain(&TableName::new("default", "t").unwrap(), &["f"]).unwrap();
    let count_passed = |stores: &Arc<Stores>, range: RowRange, filter: Option<Filter>| {
        let family = FamilyQuery::new(&schema.families[0], BTreeSet::new(), 0..i64::MAX, 1);
        let (mut rows, mut block, mut count) =
            (Rows::new(Query { filter, ..Query::new(range, vec![family]) }, WRITTEN), Vec::new(), 0);
        block_on(async {
            while rows.next(stores, &mut block, Pace::default()).await.unwrap() == ReadStep::Row(FIELDS) {
                block.clear();
                count += 1;
            }
        });
        count
    };
    let count_rows = |stores: &Arc<Stores>, range: RowRange| count_passed(stores, range, None);
    let in_memory = holding(Store::default());
    in_memory.insert(&cell_block(0..ROWS, 0..FIELDS, 0), WRITTEN).unwrap();
    let in_a_file = block_on(flushed(&in_memory, &BlockCache::new(1 << 30)));
    for (name, stores) in [("memstore", &in_memory), ("file", &in_a_file)] {
        let (mut group, mut random) = (criterion.benchmark_group(name), fastrand::Rng::with_seed(1));
        group.bench_function("get", |timer| {
            timer.iter(|| assert_eq!(count_rows(stores, RowRange::only(row(random.u64(..ROWS)).as_bytes())), 1));
        });
        group.throughput(Throughput::Elements(ROWS));
        group.bench_function("scan", |timer| timer.iter(|| assert_eq!(count_rows(stores, RowRange::default()), ROWS)));
    }
    criterion.benchmark_group("file").throughput(Throughput::Elements(ROWS)).bench_function("filtered scan", |timer| {
        let written = filter::parse(b"SingleColumnValueFilter('f', 'field0', =, 'binary:other')").unwrap();
        let none = || Some(Filter::decode(&written, false, 0).unwrap());
        timer.iter(|| assert_eq!(count_passed(&in_a_file, RowRange::default(), none()), 0));
    });
    for timestamp in 1..1000 {
        in_memory.insert(&cell_block(0..1, 0..FIELDS, timestamp), WRITTEN).unwrap();
    }
    criterion.bench_function("memstore/get a row with many versions", |timer| {
        timer.iter(|| assert_eq!(count_rows(&in_memory, RowRange::only(row(0).as_bytes())), 1));
    });
}
