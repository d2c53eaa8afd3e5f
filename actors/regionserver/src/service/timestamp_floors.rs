//! The timestamps of a write while the hybrid clock is ahead of the wall clock.
//!
//! They follow the wall clock. But cells that were stamped by the fast clock would hide such a write, and the row clock
//! does not know them. So the write looks for them in its columns, and where it finds any it is stamped after them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_table_model::{CellType, Cells, Family, Key, LATEST_TIMESTAMP};

use super::mutation::{Batch, Change, is_delta};
use crate::region::RegionHandle;
use crate::row_clock::{self, LONGEST_LEAD_MILLIS};
use crate::store::{FamilyQuery, Pace, Query, ReadStep, RowRange, Rows};

/// Bounds the memory for a wide row.
const CELLS_AT_ONCE: u32 = 64;

pub struct TimestampFloors {
    pub now: i64,
    /// Only the rows that have cells from `now` on.
    rows: BTreeMap<Bytes, Newest>,
}

#[derive(Default)]
struct Newest {
    put: Option<i64>,
    marker: Option<i64>,
}

impl TimestampFloors {
    /// The caller has locked the rows.
    pub async fn find(region: &RegionHandle, batch: &Batch<'_>, wall_millis: u64) -> Result<Self, RemoteError> {
        let mut unstamped: BTreeMap<_, Vec<Key<'_>>> = BTreeMap::new();
        for change in &batch.changes {
            let keys = batch.cells[change.cells.clone()].iter().map(|cell| cell.key);
            let keys = keys.filter(|key| is_delta(change.kind) || key.timestamp == LATEST_TIMESTAMP);
            unstamped.entry(change.row).or_default().extend(keys);
        }
        let ((instant, stores), now) = (region.latest()?, wall_millis as i64);
        // Anything later has a client's own timestamp, which means what it says.
        let times = now..now.max(instant.timestamp()) + LONGEST_LEAD_MILLIS + 1;
        let mut floors = Self { now, rows: BTreeMap::new() };
        for (row, keys) in unstamped.into_iter().filter(|(_, keys)| !keys.is_empty()) {
            let families = region.schema.families.iter().filter_map(|family| rivals(family, &keys, times.clone()));
            let query = Query::new(RowRange::only(row), families.collect());
            let mut read =
                Rows::new(Query { batch: CELLS_AT_ONCE, with_tags: true, time: Some(now), ..query }, instant);
            loop {
                let mut block = Vec::new();
                let step = read.next(&stores, &mut block, Pace::default()).await?;
                Cells(block.into()).flatten().for_each(|cell| floors.note(cell.key()));
                if !matches!(step, ReadStep::Part(_)) {
                    break;
                }
            }
        }
        Ok(floors)
    }

    fn note(&mut self, key: Key<'_>) {
        let row = self.rows.entry(Bytes::copy_from_slice(key.row)).or_default();
        let newest = if key.kind == CellType::Put { &mut row.put } else { &mut row.marker };
        *newest = Some(key.timestamp).max(*newest);
    }

    /// The first time at which nothing stored hides the mutation.
    pub fn of(&self, change: &Change<'_>) -> i64 {
        let Some(Newest { put, marker }) = self.rows.get(change.row) else { return self.now };
        let past_put = put.map(|put| match is_delta(change.kind) {
            // It follows the cell that it finds. At this distance a busy counter gains no further lead.
            true => put - LONGEST_LEAD_MILLIS,
            false => row_clock::after(put, self.now),
        });
        past_put.into_iter().chain(marker.map(|marker| marker + 1)).fold(self.now, i64::max)
    }
}

/// Asks for the newest put and the markers that bear on those of `keys` that are of the family, if any are.
fn rivals(family: &Family, keys: &[Key<'_>], times: Range<i64>) -> Option<FamilyQuery> {
    let keys = || keys.iter().filter(|key| key.family == family.name.as_bytes());
    keys().next()?;
    let qualifiers = match keys().any(|key| matches!(key.kind, CellType::DeleteFamily | CellType::DeleteFamilyVersion))
    {
        true => BTreeSet::new(),
        // The markers of a whole family have the empty qualifier.
        false => keys().map(|key| Bytes::copy_from_slice(key.qualifier)).chain([Bytes::new()]).collect(),
    };
    Some(FamilyQuery::new(family, qualifiers, times, 1).into_raw(1))
}
