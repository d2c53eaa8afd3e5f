//! The rows that a scan has yet to pass, in its direction.

use std::cmp::Ordering;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use bytes::Bytes;
use howdah_protocol::hbase;
use howdah_table_model::filter::after_prefix;
use howdah_table_model::{RegionInfo, TableName, meta_order};

use crate::locate::Rows;

#[derive(Clone, Debug)]
pub struct Range {
    pub start: Bound<Bytes>,
    pub stop: Bound<Bytes>,
    pub is_reversed: bool,
    order: fn(&[u8], &[u8]) -> Ordering,
}

impl Range {
    pub fn of(table: &TableName, scan: &hbase::Scan) -> Self {
        Self {
            start: bound(scan.start_row.clone().unwrap_or_default(), scan.include_start_row()),
            stop: bound(scan.stop_row.clone().unwrap_or_default(), scan.include_stop_row()),
            is_reversed: scan.reversed(),
            order: if table.is_meta() { meta_order } else { Ord::cmp },
        }
    }

    pub fn write_to(&self, scan: &mut hbase::Scan) {
        let spell = |bound: &Bound<Bytes>, edge_is_included| match bound {
            Included(row) => (Some(row.clone()), Some(true)),
            Excluded(row) => (Some(row.clone()), Some(false)),
            Unbounded => (None, Some(edge_is_included)),
        };
        (scan.start_row, scan.include_start_row) = spell(&self.start, true);
        (scan.stop_row, scan.include_stop_row) = spell(&self.stop, false);
    }

    /// `Less` if the scan meets `left` first.
    pub fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        if self.is_reversed { (self.order)(right, left) } else { (self.order)(left, right) }
    }

    pub fn keep_prefix(&mut self, prefix: &Bytes) {
        let after = after_prefix(prefix).unwrap_or_default();
        let (low, high) = (bound(prefix.clone(), true), bound(after.into(), false));
        let (start, stop) = if self.is_reversed { (high, low) } else { (low, high) };
        self.advance_to(start);
        if self.is_tighter(&stop, &self.stop, Ordering::Less) {
            self.stop = stop;
        }
    }

    /// Never goes back.
    pub fn advance_to(&mut self, start: Bound<Bytes>) {
        if self.is_tighter(&start, &self.start, Ordering::Greater) {
            self.start = start;
        }
    }

    /// What is left when the scan has passed a region, if anything is.
    pub fn after(&self, region: &RegionInfo) -> Option<Self> {
        let edge = if self.is_reversed { region.start_key() } else { region.end_key() };
        let mut rest = self.clone();
        rest.advance_to(bound(edge.clone(), !self.is_reversed));
        (!edge.is_empty() && !rest.is_empty()).then_some(rest)
    }

    pub fn is_empty(&self) -> bool {
        match (&self.start, &self.stop) {
            (Unbounded, _) | (_, Unbounded) => false,
            (Included(start), Included(stop)) => self.compare(start, stop).is_gt(),
            (Included(start) | Excluded(start), Included(stop) | Excluded(stop)) => self.compare(start, stop).is_ge(),
        }
    }

    pub fn ascending(&self) -> Rows<'_> {
        let (low, high) = if self.is_reversed { (&self.stop, &self.start) } else { (&self.start, &self.stop) };
        (row_of(low).unwrap_or_default(), high.as_ref().map(|row| &row[..]))
    }

    fn is_tighter(&self, new: &Bound<Bytes>, old: &Bound<Bytes>, inwards: Ordering) -> bool {
        match (row_of(new), row_of(old)) {
            (Some(row), Some(old)) if row == old => matches!(new, Excluded(_)),
            (Some(row), Some(old)) => self.compare(row, old) == inwards,
            (row, _) => row.is_some(),
        }
    }
}

/// An empty key is the edge of the table.
pub fn bound(row: Bytes, is_included: bool) -> Bound<Bytes> {
    match is_included {
        _ if row.is_empty() => Unbounded,
        true => Included(row),
        false => Excluded(row),
    }
}

pub fn row_of(bound: &Bound<Bytes>) -> Option<&[u8]> {
    match bound {
        Included(row) | Excluded(row) => Some(row),
        Unbounded => None,
    }
}
