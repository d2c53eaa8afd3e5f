//! Turns a Get or a Scan into a query, and refuses each option that is not served.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::{Column, FamilyTimeRange, Filter, Get, NamedBytes, Scan, TimeRange};
use howdah_table_model::{Family, Schema};

use super::refusals::{family_index, not_served, refuse_attributes};
use crate::store::{FamilyQuery, RowRange};

/// What a Get and a Scan have in common.
pub struct Selection<'a> {
    columns: &'a [Column],
    attributes: &'a [NamedBytes],
    filter: Option<&'a Filter>,
    time_range: Option<TimeRange>,
    family_time_ranges: &'a [FamilyTimeRange],
    max_versions: u32,
    /// Each of the other options that are not served, and whether it is asked for.
    unserved: [(&'static str, bool); 3],
}

macro_rules! selection {
    ($read:expr, $unserved:expr) => {
        Selection {
            columns: &$read.columns,
            attributes: &$read.attributes,
            filter: $read.filter.as_ref(),
            time_range: $read.time_range,
            family_time_ranges: &$read.family_time_ranges,
            max_versions: $read.max_versions(),
            unserved: [
                ("setMaxResultsPerColumnFamily", $read.family_limit.is_some()),
                ("setRowOffsetPerColumnFamily", $read.family_offset() > 0),
                $unserved,
            ],
        }
    };
}

impl<'a> Selection<'a> {
    pub fn of_get(get: &'a Get) -> Self {
        selection!(get, ("closestRowBefore", get.closest_row_before()))
    }

    pub fn of_scan(scan: &'a Scan) -> Self {
        selection!(scan, ("Scan.setBatch", scan.batch_size() > 0))
    }

    pub fn families(&self, schema: &Schema) -> Result<Vec<FamilyQuery>, RemoteError> {
        if let Some(filter) = self.filter {
            return Err(not_served(format_args!("the filter {:?}", filter.class)));
        }
        if let Some((option, _)) = self.unserved.iter().find(|(_, asked)| *asked) {
            return Err(not_served(option));
        }
        refuse_attributes(self.attributes)?;
        if self.max_versions == 0 {
            return Err(refusal("a read must ask for at least one version"));
        }

        let mut wanted: BTreeMap<usize, BTreeSet<Bytes>> = BTreeMap::new();
        if self.columns.is_empty() {
            wanted.extend((0..schema.families.len()).map(|index| (index, BTreeSet::new())));
        }
        for column in self.columns {
            let qualifiers = wanted.entry(family_index(schema, &column.family)?).or_default();
            // As in Java's Get, naming the whole family undoes the columns named before.
            if column.qualifiers.is_empty() {
                qualifiers.clear();
            }
            qualifiers.extend(column.qualifiers.iter().cloned());
        }
        let query = |(index, qualifiers): (usize, _)| {
            let family = &schema.families[index];
            let own_range = self.family_time_ranges.iter().rfind(|own| own.family == family.name);
            let range = time_range(own_range.map(|own| own.range).or(self.time_range).unwrap_or_default())?;
            Ok(family_query(family, qualifiers, range, self.max_versions))
        };
        wanted.into_iter().map(query).collect()
    }
}

pub fn family_query(
    family: &Family,
    qualifiers: BTreeSet<Bytes>,
    time_range: Range<i64>,
    versions: u32,
) -> FamilyQuery {
    FamilyQuery {
        name: family.name.clone().into(),
        qualifiers,
        time_range,
        max_versions: versions.min(family.max_versions),
        min_versions: family.min_versions,
        ttl_millis: family.ttl_seconds.map(|seconds| i64::from(seconds) * 1000),
        keeps_deleted_cells: family.keep_deleted != howdah_table_model::KeepDeleted::No,
    }
}

fn time_range(range: TimeRange) -> Result<Range<i64>, RemoteError> {
    let (from, to) = (range.from() as i64, range.to.map_or(i64::MAX, |to| to as i64));
    match 0 <= from && from <= to {
        true => Ok(from..to),
        false => Err(refusal(format!("the time range [{from}, {to}) is negative or ends before it starts"))),
    }
}

/// Where a scan starts and where it stops, in the direction that it goes.
pub fn scan_bounds(scan: &Scan) -> (Bound<Bytes>, Bound<Bytes>) {
    let bound = |row: &Option<Bytes>, included| match row.clone().filter(|row| !row.is_empty()) {
        Some(row) if included => Bound::Included(row),
        Some(row) => Bound::Excluded(row),
        None => Bound::Unbounded,
    };
    // Clients that predate the flag ask for one row by starting and stopping at it.
    let include_stop = scan.include_stop_row.unwrap_or(scan.start_row == scan.stop_row);
    (bound(&scan.start_row, scan.include_start_row()), bound(&scan.stop_row, include_stop))
}

pub fn scan_range(scan: &Scan) -> Result<RowRange, RemoteError> {
    if scan.reversed() {
        return Err(not_served("a reversed scan"));
    }
    let (start, stop) = scan_bounds(scan);
    let start = match start {
        Bound::Included(row) => row,
        Bound::Excluded(row) => RowRange::after(&row),
        Bound::Unbounded => Bytes::new(),
    };
    let stop = match stop {
        Bound::Included(row) => Some(RowRange::after(&row)),
        Bound::Excluded(row) => Some(row),
        Bound::Unbounded => None,
    };
    Ok(RowRange { start, stop })
}
