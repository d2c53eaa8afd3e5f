//! What reads ask of the file system and of the cache.

use std::time::Duration;

use howdah_runtime::budget::Layer;
use howdah_runtime::sim::Sim;

use super::*;
use crate::store::RowRange;

const CELLS: u64 = 4_000;

fn large_file() -> Memory {
    let cells: Vec<_> = (0..CELLS).map(|number| stored(put(&row(number)), &[0; 1_000])).collect();
    Memory::of(write(&cells, FileOptions { block_bytes: 4_000, index_block_bytes: 4_000, ..FileOptions::default() }))
}

fn get(file: &Arc<HFile>, number: u64) {
    let (row, mut cursor) = (row(number), FileCursor::new(&file.clone().into(), true));
    let stop = RowRange::after(&row);
    cursor.set_read_ahead(1 << 20);
    block_on(cursor.seek(Key::first_on_row(&row), Some(&stop))).unwrap();
    assert_eq!(cursor.cell().unwrap().key.row, row);
    if !cursor.step() {
        block_on(cursor.refill(Some(&stop))).unwrap();
    }
}

#[test]
fn a_row_costs_a_leaf_and_one_block_wherever_it_lies_in_that_and_then_nothing() {
    let memory = large_file();
    for number in 2_000..2_008 {
        let file = Arc::new(memory.open().unwrap().cached_in(&BlockCache::new(1 << 20)));
        let reads = memory.reads_of(|| get(&file, number));
        assert!(reads.len() == 2 && reads.iter().all(|size| *size < 5_000), "{reads:?}");
        assert_eq!(memory.reads_of(|| get(&file, number)), [0; 0]);
    }
}

#[test]
fn an_open_reads_only_the_end_and_a_walk_makes_few_large_reads() {
    let memory = large_file();
    assert!(memory.reads_of(|| drop(memory.open())).iter().sum::<u64>() < 6_000);
    let file = Arc::new(memory.open().unwrap());
    let reads = memory.reads_of(|| drop(read_all(&file, false)));
    assert!(reads.len() < 30 && reads.iter().sum::<u64>() < file.size() * 21 / 20, "{reads:?}");
}

/// How many rows a walk in a call finds in order, and then its error. It rests after 1,000 rows, as between two calls.
fn walk_in_a_call(memory: &Memory, after_the_rest: impl Fn()) -> (u64, Option<io::Error>) {
    let (file, mut found) = (Arc::new(memory.open().unwrap()), 0);
    let outcome = Sim::run(1, async |sim| {
        let walk = async {
            let mut cursor = FileCursor::new(&file.clone().into(), true);
            cursor.set_read_ahead(128 << 10);
            cursor.seek(Key::first_on_row(b""), None).await?;
            while cursor.cell().is_some_and(|cell| cell.key.row == row(found)) {
                found += 1;
                if found == 1_000 {
                    sim.env().sleep(Duration::from_secs(1)).await;
                    after_the_rest();
                }
                cursor.advance().await?;
            }
            Ok(())
        };
        sim.env().claim(Layer::Tables).paying_for(walk).await
    });
    (found, outcome.err())
}

#[test]
fn a_calls_walk_is_read_ahead_once_and_meets_damage_only_where_it_is() {
    let cells: Vec<_> = (0..CELLS).map(|number| stored(put(&row(number)), &[0; 1_000])).collect();
    let memory = Memory::of(write(&cells, FileOptions { block_bytes: 4_000, ..FileOptions::default() }));
    let (length, read) = (memory.length(), || memory.reads.lock().iter().sum::<u64>());
    let (found, error) = walk_in_a_call(&memory, || assert!(read() > length / 4 + (256 << 10), "{}", read()));
    assert!(found == CELLS && error.is_none() && read() < length * 21 / 20, "{found}, {error:?}, {}", read());

    let mut damaged = memory.bytes.to_vec();
    damaged[length as usize / 2] ^= 1;
    let (found, error) = walk_in_a_call(&Memory::of(damaged), || {});
    assert!(found.abs_diff(CELLS / 2) < 40 && error.unwrap().to_string().contains("checksum"), "{found}");
}

#[test]
fn a_long_scan_leaves_the_blocks_in_use_in_the_cache() {
    let (memory, cache) = (large_file(), BlockCache::new(512 << 10));
    let file = Arc::new(memory.open().unwrap().cached_in(&cache));
    let gets = || (0..CELLS).step_by(100).for_each(|number| get(&file, number));
    (0..2).for_each(|_| gets());
    assert_eq!(read_all(&file, true).unwrap().len() as u64, CELLS);
    assert!((256 << 10..=512 << 10).contains(&cache.used_bytes()));
    assert_eq!(memory.reads_of(gets), [0; 0]);
}

#[test]
fn the_cache_takes_no_data_from_a_walk_that_keeps_none_and_holds_none_of_a_closed_file() {
    let cache = BlockCache::new(64 << 20);
    let file = Arc::new(large_file().open().unwrap().cached_in(&cache));
    read_all(&file, false).unwrap();
    assert!(cache.used_bytes() < file.size() / 50);
    read_all(&file, true).unwrap();
    assert!(cache.used_bytes() > file.size());
    drop(file);
    assert_eq!(cache.used_bytes(), 0);
}
