//! The server's timestamps, given so that a write is never hidden by one that came before it.
//!
//! Two things would hide it. A marker hides the puts of its own millisecond, even later ones. And each increment or
//! append is stamped after the cell that it replaces, so a busy counter runs ahead of the clock. A write that either
//! would hide waits for the clock, and a counter's lead is kept short so that the wait is.

use std::collections::BTreeMap;

use bytes::Bytes;
use howdah_table_model::{Cell, CellType, Key};
use parking_lot::Mutex;

use crate::clock::Sequence;

pub const LONGEST_LEAD_MILLIS: i64 = 10;
/// A cell that is further ahead has a client's timestamp, and not that of a server whose clock is a little fast.
const OWN_LEAD_MILLIS: i64 = 1000;
/// With more recent cells than this in a row, it is cheaper to wait for them all than to see which matter.
const MOST_COMPARED: usize = 256;

/// The timestamp of an increment or append that replaces a cell of the time `old`.
pub fn after(old: i64, now: i64) -> i64 {
    match old.saturating_sub(now) {
        LONGEST_LEAD_MILLIS..=OWN_LEAD_MILLIS => old,
        _ => now.max(old.saturating_add(1)),
    }
}

/// From when nothing that was stamped up to `stored` hides a write. A region that opens knows no recent cells.
pub fn clear_of_all(stored: Sequence) -> Sequence {
    Sequence::first_of((stored.timestamp() + LONGEST_LEAD_MILLIS + 1) as u64).max(stored)
}

/// The cells of one region that the server stamped, and that may hide a write that it stamps now.
#[derive(Default)]
pub struct RowClock(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    pruned_at: i64,
    by_row: BTreeMap<Bytes, Vec<Cell>>,
}

impl RowClock {
    /// The first time from `now` at which nothing recent hides any of `keys`, whatever their timestamps say.
    pub fn earliest<'a>(&self, keys: impl Iterator<Item = Key<'a>>, now: i64) -> i64 {
        let mut recent = self.0.lock();
        recent.prune(now);
        if recent.by_row.is_empty() {
            return now;
        }
        let mut earliest = now;
        for key in keys {
            earliest = match recent.by_row.get(key.row).map_or(&[][..], Vec::as_slice) {
                cells if cells.len() > MOST_COMPARED => return now + LONGEST_LEAD_MILLIS,
                cells => cells.iter().filter_map(|cell| clear_of(cell.key(), key)).fold(earliest, i64::max),
            };
        }
        earliest
    }

    /// Takes note of the cells of a write that was stamped at `now`.
    pub fn stamped(&self, cells: impl Iterator<Item = Cell>, now: i64) {
        let hides = |key: Key<'_>| match key.kind {
            CellType::Put => (1..=LONGEST_LEAD_MILLIS).contains(&key.timestamp.saturating_sub(now)),
            _ => key.timestamp == now,
        };
        for cell in cells.filter(|cell| hides(cell.key())) {
            let (key, mut recent) = (cell.key(), self.0.lock());
            let cells = recent.by_row.entry(cell.encoded().slice_ref(key.row)).or_default();
            if cells.len() > MOST_COMPARED || !cells.iter().any(|known| known.key() == key) {
                cells.push(cell);
            }
        }
    }
}

impl Recent {
    fn prune(&mut self, now: i64) {
        if self.pruned_at < now {
            self.pruned_at = now;
            self.by_row.retain(|_, cells| {
                cells.retain(|cell| cell.key().timestamp >= now);
                !cells.is_empty()
            });
        }
    }
}

/// From when `new` takes effect in spite of `recent`, if the two meet at all.
fn clear_of(recent: Key<'_>, new: Key<'_>) -> Option<i64> {
    let covers_family = |key: Key<'_>| matches!(key.kind, CellType::DeleteFamily | CellType::DeleteFamilyVersion);
    let meet = recent.family == new.family
        && (recent.qualifier == new.qualifier || covers_family(recent) || covers_family(new));
    match (recent.kind, new.kind) {
        (CellType::Put, _) if meet => Some(recent.timestamp),
        (_, CellType::Put) if meet => Some(recent.timestamp + 1),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(qualifier: &str, timestamp: i64, kind: CellType) -> Key<'_> {
        Key { row: b"r", family: b"f", qualifier: qualifier.as_bytes(), timestamp, kind }
    }

    #[test]
    fn a_counter_leads_the_clock_by_little_unless_a_client_put_it_far_ahead() {
        let stamps = [50, 99, 100, 109, 110, 5000, i64::MAX].map(|old| after(old, 100));
        assert_eq!(stamps, [100, 100, 101, 110, 110, 5001, i64::MAX]);
    }

    #[test]
    fn a_write_waits_only_for_what_would_hide_it() {
        let clock = RowClock::default();
        let recent = [key("counter", 105, CellType::Put), key("gone", 100, CellType::DeleteColumn)];
        clock.stamped(recent.map(|key| Cell::new(key, b"").unwrap()).into_iter(), 100);
        let earliest = |qualifier, kind, now| clock.earliest([key(qualifier, 0, kind)].into_iter(), now);
        assert_eq!(earliest("other", CellType::Put, 100), 100);
        assert_eq!(earliest("gone", CellType::Put, 100), 101);
        assert_eq!(earliest("gone", CellType::DeleteColumn, 100), 100);
        assert_eq!(earliest("counter", CellType::Put, 100), 105);
        assert_eq!(earliest("", CellType::DeleteFamily, 103), 105);
        assert_eq!(earliest("counter", CellType::Put, 106), 106);
        assert!(clock.0.lock().by_row.is_empty());
    }
}
