//! When each mutation of one write is stamped, so that those of a row take effect in their order.
//!
//! A marker hides the puts of its own millisecond, even later ones. So a mutation is stamped at the first time at which
//! no earlier one hides it or escapes it, and the write keeps its rows locked until the clock has reached the last.

use std::collections::BTreeMap;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_table_model::{CellType, Key, LATEST_TIMESTAMP};

use super::mutation::{Batch, is_delta};
use crate::row_clock::LONGEST_LEAD_MILLIS;

/// The write waits this long with its rows locked, and must still end within a client's usual timeout.
const LONGEST_SPAN_MILLIS: i64 = 10_000;

/// A row and a family, with a qualifier if only that column is meant.
type Scope<'a> = (&'a [u8], &'a [u8], Option<&'a [u8]>);

pub struct TimestampPlan<'a> {
    first: i64,
    /// The latest timestamps that the mutations so far have given.
    puts: BTreeMap<Scope<'a>, i64>,
    markers: BTreeMap<Scope<'a>, i64>,
    /// The last mutation that deletes all of a scope. A put before that needs no time of its own unless something
    /// reads it, so a row that is replaced many times over costs one millisecond.
    last_deletes: BTreeMap<Scope<'a>, usize>,
}

impl<'a> TimestampPlan<'a> {
    /// Nothing that was written before hides a cell of `batch` from the time `first` on.
    pub fn new(batch: &Batch<'a>, first: i64) -> Self {
        let mut last_deletes = BTreeMap::new();
        if !batch.reads() {
            for (index, change) in batch.changes.iter().enumerate() {
                let keys = batch.cells[change.cells.clone()].iter().map(|cell| cell.key);
                last_deletes.extend(keys.filter(deletes_all).map(|key| (scope(key), index)));
            }
        }
        Self { first, puts: BTreeMap::new(), markers: BTreeMap::new(), last_deletes }
    }

    /// For the mutation at `index`. The cells of all before it have been noted. Its row may have a later
    /// `floor` than the batch.
    pub fn time_of(&self, batch: &Batch<'a>, index: usize, floor: Option<i64>) -> Result<i64, RemoteError> {
        let change = &batch.changes[index];
        let is_delta = is_delta(change.kind);
        let earliest = |key: Key<'a>| {
            let (newest_put, scopes) = (self.puts.get(&scope(key)).copied(), [scope(key), family(key)]);
            if key.kind != CellType::Put {
                return newest_put;
            }
            if scopes.iter().any(|scope| self.last_deletes.get(scope) > Some(&index)) {
                return None;
            }
            let past_markers = scopes.iter().filter_map(|scope| self.markers.get(scope)).map(|marker| marker + 1);
            // An increment or append follows the cell that it finds, whatever its time.
            past_markers.chain(newest_put.filter(|_| !is_delta)).max()
        };
        let keys = batch.cells[change.cells.clone()].iter().map(|cell| cell.key);
        let unstamped = keys.filter(|key| is_delta || key.timestamp == LATEST_TIMESTAMP);
        let first = floor.unwrap_or(self.first);
        match unstamped.filter_map(earliest).fold(first, i64::max) {
            time if time - first <= LONGEST_SPAN_MILLIS => Ok(time),
            _ => Err(refusal(format!(
                "a batch can delete and write a column of \"{}\" in turn up to {LONGEST_SPAN_MILLIS} times",
                change.row.escape_ascii()
            ))),
        }
    }

    /// Takes note of a cell as it is to be stored, by a mutation of the time `time`.
    pub fn note(&mut self, key: Key<'a>, time: i64) {
        // Any other timestamp is a client's own, and means what it says.
        if !(self.first..=time + LONGEST_LEAD_MILLIS).contains(&key.timestamp) {
            return;
        }
        let (latest, scopes) = match key.kind {
            CellType::Put => (&mut self.puts, &[scope(key), family(key)][..]),
            _ => (&mut self.markers, &[scope(key)][..]),
        };
        for scope in scopes {
            let latest = latest.entry(*scope).or_default();
            *latest = key.timestamp.max(*latest);
        }
    }
}

fn deletes_all(key: &Key<'_>) -> bool {
    matches!(key.kind, CellType::DeleteColumn | CellType::DeleteFamily) && key.timestamp == LATEST_TIMESTAMP
}

fn scope(key: Key<'_>) -> Scope<'_> {
    match key.kind {
        CellType::DeleteFamily | CellType::DeleteFamilyVersion => family(key),
        _ => (key.row, key.family, Some(key.qualifier)),
    }
}

fn family(key: Key<'_>) -> Scope<'_> {
    (key.row, key.family, None)
}
