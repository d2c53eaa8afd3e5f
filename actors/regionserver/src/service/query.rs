//! Turns a Get or a Scan into a query.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::{self, Column, FamilyTimeRange, Get, NamedBytes, Scan, TimeRange};
use howdah_table_model::Schema;
use howdah_table_model::filter::Filter;

use super::Server;
use super::refusals::{family_index, refuse_attributes};
use crate::store::{FamilyQuery, Query, Route, RowRange};

/// What a Get and a Scan have in common.
pub struct Selection<'a> {
    columns: &'a [Column],
    attributes: &'a [NamedBytes],
    filter: Option<&'a hbase::Filter>,
    time_range: Option<TimeRange>,
    family_time_ranges: &'a [FamilyTimeRange],
    max_versions: u32,
    family_limit: Option<u32>,
    family_offset: u32,
    families_on_demand: bool,
    cache_blocks: bool,
    reversed: bool,
    batch: u32,
}

macro_rules! selection {
    ($read:expr, $reversed:expr, $batch:expr) => {
        Selection {
            columns: &$read.columns,
            attributes: &$read.attributes,
            filter: $read.filter.as_ref(),
            time_range: $read.time_range,
            family_time_ranges: &$read.family_time_ranges,
            max_versions: $read.max_versions(),
            family_limit: $read.family_limit,
            family_offset: $read.family_offset(),
            families_on_demand: $read.load_families_on_demand.unwrap_or(true),
            cache_blocks: $read.cache_blocks(),
            reversed: $reversed,
            batch: $batch,
        }
    };
}

impl<'a> Selection<'a> {
    pub fn of_get(get: &'a Get) -> Self {
        selection!(get, get.closest_row_before(), u32::MAX)
    }

    pub fn of_scan(scan: &'a Scan) -> Self {
        selection!(scan, scan.reversed(), scan.batch_size.filter(|cells| *cells as i32 > 0).unwrap_or(u32::MAX))
    }

    pub(super) fn query(&self, server: &Server, schema: &Schema, range: RowRange) -> Result<Query, RemoteError> {
        let (client, env) = (server.client_version, &server.incarnation.shared.env);
        let filter = self.filter.map(|it| Filter::decode_from(client, it, self.reversed, env.random())).transpose()?;
        if self.batch != u32::MAX && filter.as_ref().is_some_and(Filter::judges_rows) {
            return Err(refusal("a scan cannot have both a batch and a filter that judges whole rows"));
        }
        Ok(Query {
            route: Route { range, reversed: self.reversed, cache_blocks: self.cache_blocks },
            filter,
            families_on_demand: self.families_on_demand,
            batch: self.batch,
            ..Query::new(RowRange::default(), self.families(schema)?)
        })
    }

    fn families(&self, schema: &Schema) -> Result<Vec<FamilyQuery>, RemoteError> {
        refuse_attributes(self.attributes)?;
        if self.max_versions == 0 {
            return Err(refusal("a read must ask for at least one version"));
        }
        let raw = self.attributes.iter().rfind(|it| it.name == "_raw_").is_some_and(|it| it.value() != [0]);
        let offset = u64::from(self.family_offset);
        let window = offset..self.family_limit.map_or(u64::MAX, |limit| offset + u64::from(limit));

        let query = |(index, qualifiers): (usize, BTreeSet<_>)| {
            if raw && !qualifiers.is_empty() {
                return Err(refusal("a raw scan can name families, but no columns"));
            }
            let family = &schema.families[index];
            let own_range = self.family_time_ranges.iter().rfind(|own| own.family == family.name);
            let range = time_range(own_range.map(|own| own.range).or(self.time_range).unwrap_or_default())?;
            let query = FamilyQuery {
                window: window.clone(),
                ..FamilyQuery::new(family, qualifiers, range, self.max_versions)
            };
            Ok(if raw { query.into_raw(self.max_versions) } else { query })
        };
        wanted_columns(schema, self.columns)?.into_iter().map(query).collect()
    }
}

/// By each family's place in the schema. No qualifiers stand for all of them.
#[inline]
pub fn wanted_columns(schema: &Schema, columns: &[Column]) -> Result<BTreeMap<usize, BTreeSet<Bytes>>, RemoteError> {
    let mut wanted: BTreeMap<usize, BTreeSet<Bytes>> = BTreeMap::new();
    if columns.is_empty() {
        wanted.extend((0..schema.families.len()).map(|index| (index, BTreeSet::new())));
    }
    for column in columns {
        let qualifiers = wanted.entry(family_index(schema, &column.family)?).or_default();
        // As in Java's Get, naming the whole family undoes the columns named before.
        if column.qualifiers.is_empty() {
            qualifiers.clear();
        }
        qualifiers.extend(column.qualifiers.iter().cloned());
    }
    Ok(wanted)
}

fn time_range(range: TimeRange) -> Result<Range<i64>, RemoteError> {
    let (from, to) = (range.from() as i64, range.to.map_or(i64::MAX, |to| to as i64));
    match 0 <= from && from <= to {
        true => Ok(from..to),
        false => Err(refusal(format!("the time range [{from}, {to}) is negative or ends before it starts"))),
    }
}

/// The low and the high end of a scan's rows, whichever way it goes.
pub fn scan_bounds(scan: &Scan) -> (Bound<Bytes>, Bound<Bytes>) {
    let bound = |row: &Option<Bytes>, included| match row.clone().filter(|row| !row.is_empty()) {
        Some(row) if included => Bound::Included(row),
        Some(row) => Bound::Excluded(row),
        None => Bound::Unbounded,
    };
    // Clients that predate the flag ask for one row by starting and stopping at it.
    let include_stop = scan.include_stop_row.unwrap_or(scan.start_row == scan.stop_row);
    let (start, stop) = (bound(&scan.start_row, scan.include_start_row()), bound(&scan.stop_row, include_stop));
    if scan.reversed() { (stop, start) } else { (start, stop) }
}

pub fn scan_range(scan: &Scan) -> RowRange {
    let (low, high) = scan_bounds(scan);
    let start = match low {
        Bound::Included(row) => row,
        Bound::Excluded(row) => RowRange::after(&row),
        Bound::Unbounded => Bytes::new(),
    };
    let stop = match high {
        Bound::Included(row) => Some(RowRange::after(&row)),
        Bound::Excluded(row) => Some(row),
        Bound::Unbounded => None,
    };
    RowRange { start, stop }
}
