//! Flushes and compactions against a model that knows which cells have been deleted.

use std::collections::BTreeSet;
use std::ops::Range;

use howdah_table_model::{CellType, Family, KeepDeleted, Key, Schema};

use super::visibility::Visibility;
use super::{Extent, FamilyQuery, Pruner};

const TIMES: [i64; 8] = [0, 1, 2, 3, 4, 5, 6, i64::MAX];

/// With the number of the write that brought it.
type Written = (Key<'static>, usize);

fn random_key(random: &mut fastrand::Rng) -> Key<'static> {
    use CellType::*;
    let kind =
        random.choice([Put, Put, Put, Put, Put, Delete, DeleteColumn, DeleteFamily, DeleteFamilyVersion]).unwrap();
    let qualifier = if matches!(kind, DeleteFamily | DeleteFamilyVersion) || random.bool() { &b""[..] } else { b"q" };
    Key { row: b"r", family: b"f", qualifier, timestamp: random.choice(TIMES).unwrap(), kind }
}

fn hides(marker: Key<'_>, put: Key<'_>) -> bool {
    match marker.kind {
        CellType::Delete => marker.qualifier == put.qualifier && marker.timestamp == put.timestamp,
        CellType::DeleteColumn => marker.qualifier == put.qualifier && marker.timestamp >= put.timestamp,
        CellType::DeleteFamilyVersion => marker.timestamp == put.timestamp,
        CellType::DeleteFamily => marker.timestamp >= put.timestamp,
        _ => false,
    }
}

fn merged(files: &[Vec<Written>]) -> Vec<Written> {
    let mut cells = files.concat();
    cells.sort_by_key(|(key, write)| (*key, std::cmp::Reverse(*write)));
    cells
}

/// As if the family's limits on versions and age had just been lifted, so that all shows which no marker hides.
fn readable(family: &Family, files: &[Vec<Written>], times: Range<i64>) -> Vec<Written> {
    let family = Family { max_versions: u32::MAX, ttl_seconds: None, ..family.clone() };
    let (query, mut visibility) =
        (FamilyQuery::new(&family, BTreeSet::new(), times, u32::MAX), Visibility::new(0, false));
    merged(files).into_iter().filter(|(key, _)| visibility.admits(*key, &[], &query)).collect()
}

#[test]
fn no_rewrite_of_any_files_brings_a_deleted_cell_back_whatever_the_familys_options() {
    let plain = Schema::plain(&"t".parse().unwrap(), &["f"]).unwrap().families.remove(0);
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let max_versions = random.u32(1..4);
        let family = Family {
            max_versions,
            min_versions: random.u32(..=max_versions),
            ttl_seconds: random.bool().then_some(1),
            keep_deleted: random.choice([KeepDeleted::No, KeepDeleted::Yes, KeepDeleted::UntilTtl]).unwrap(),
            ..plain.clone()
        };
        let (mut files, mut writes, mut now) = (Vec::<Vec<Written>>::new(), Vec::new(), 1000);
        for _ in 0..8 {
            let first = writes.len();
            writes.extend((0..random.usize(1..6)).map(|_| random_key(&mut random)));
            files.push(writes.iter().copied().zip(0..).skip(first).collect());
            now += random.i64(0..2);

            let start = random.usize(..files.len());
            let run = start..random.usize(start..files.len()) + 1;
            let mut cells = merged(&files[run.clone()]);
            let puts = cells.iter().filter(|(key, _)| key.kind == CellType::Put);
            let earliest_put = puts.map(|(key, _)| key.timestamp).min().unwrap_or(i64::MAX);
            let whole = Extent::Whole { earliest_put, keeps_markers_from: random.bool().then(|| random.i64(0..8)) };
            let mut pruner = Pruner::new(&family, if run.len() == files.len() { whole } else { Extent::Part }, now);
            cells.retain(|(key, _)| pruner.keeps(*key, false));
            files.splice(run, [cells]);

            for end in [3, 5, i64::MAX] {
                let sees_past = |marker: &Key<'_>| {
                    family.keep_deleted != KeepDeleted::No && end < i64::MAX && marker.timestamp >= end
                };
                for (put, write) in readable(&family, &files, 0..end) {
                    let deleter = writes[write..].iter().find(|marker| hides(**marker, put) && !sees_past(marker));
                    assert_eq!(deleter, None, "seed {seed}: {put:?} is back in {files:?} of {family:?}");
                }
            }
        }
    }
}
