//! Which cells of one family in one row a read may return, before any filter sees them.
//!
//! Cells come in their order, so a marker comes before all that it hides. A put is admitted if it has not expired (or
//! is among the family's minimum versions), no marker hides it, it lies in the time range and in a wanted column, no
//! later write has the same key, and its column has not yet given enough versions.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use bytes::Bytes;
use howdah_table_model::{CellType, Family, KeepDeleted, Key, cell_ttl};

use crate::hfile::Plain;

/// What a read wants of one family, together with the family's own rules.
#[derive(Clone, Debug)]
pub struct FamilyQuery {
    pub name: Bytes,
    /// Empty for all of them.
    pub qualifiers: BTreeSet<Bytes>,
    pub time_range: Range<i64>,
    /// Of a column, returned.
    pub max_versions: u32,
    /// Of a column, shown to a filter, which may pass over some.
    pub filtered_versions: u32,
    pub min_versions: u32,
    pub ttl_millis: Option<i64>,
    /// A marker after the time range hides nothing, so the past can be read as it was.
    pub keeps_deleted_cells: bool,
    /// Markers hide nothing, and are returned themselves.
    pub raw: bool,
    /// Which of the cells that a row would give are returned, counted from zero.
    pub window: Range<u64>,
}

impl FamilyQuery {
    pub fn new(family: &Family, qualifiers: BTreeSet<Bytes>, time_range: Range<i64>, versions: u32) -> Self {
        Self {
            name: family.name.clone().into(),
            qualifiers,
            time_range,
            max_versions: versions.min(family.max_versions),
            filtered_versions: family.max_versions,
            min_versions: family.min_versions,
            ttl_millis: family.ttl_seconds.map(|seconds| i64::from(seconds) * 1000),
            keeps_deleted_cells: family.keep_deleted != KeepDeleted::No,
            raw: false,
            window: 0..u64::MAX,
        }
    }

    /// Whether it wants each cell of a plain row.
    #[inline]
    pub fn wants_all(&self, plain: Plain, now: i64) -> bool {
        self.qualifiers.is_empty()
            && self.window == (0..u64::MAX)
            && self.max_versions > 0
            && plain.earliest >= self.time_range.start
            && !is_after(plain.latest, &self.time_range)
            && self.ttl_millis.is_none_or(|ttl| plain.earliest >= now.saturating_sub(ttl))
    }

    pub fn of_every_column(&self) -> Self {
        let (name, time_range, window) = (self.name.clone(), self.time_range.clone(), self.window.clone());
        Self { name, qualifiers: BTreeSet::new(), time_range, window, ..*self }
    }

    /// Shows what is stored, whatever the family says of versions and their age.
    pub fn into_raw(self, versions: u32) -> Self {
        Self { raw: true, max_versions: versions, filtered_versions: u32::MAX, ttl_millis: None, ..self }
    }
}

/// As in Apache, the range of all time has no end, although it is written with one. Only a bulk load can store a cell
/// at that last timestamp, which in a write asks for the server's.
#[inline]
pub fn is_after(timestamp: i64, range: &Range<i64>) -> bool {
    timestamp >= range.end && (range.start > 0 || range.end < i64::MAX)
}

/// Follows the cells of one family in one row.
pub struct Visibility {
    /// The time at which expiry is judged.
    pub now: i64,
    filtered: bool,
    family_deleted_through: Option<i64>,
    /// In the order of the cells, which is the latest first.
    family_deleted_versions: Vec<i64>,
    /// Whether `qualifier` and `column` are of this family and row.
    started: bool,
    qualifier: Vec<u8>,
    column: Column,
}

#[derive(Default)]
struct Column {
    /// No later cell of the column can be returned.
    finished: bool,
    /// No later column is wanted.
    last: bool,
    deleted_version: Option<i64>,
    /// Another cell like this one was overwritten by it.
    previous: Option<(i64, CellType)>,
    versions: u32,
    passed_filter: u32,
}

impl Visibility {
    pub fn new(now: i64, filtered: bool) -> Self {
        Self {
            now,
            filtered,
            family_deleted_through: None,
            family_deleted_versions: Vec::new(),
            started: false,
            qualifier: Vec::new(),
            column: Column::default(),
        }
    }

    #[inline]
    pub fn start_family(&mut self) {
        (self.family_deleted_through, self.started) = (None, false);
        self.family_deleted_versions.clear();
    }

    /// Whether it has seen a cell of this family and row.
    #[inline]
    pub fn is_started(&self) -> bool {
        self.started
    }

    #[inline]
    pub fn admits(&mut self, key: Key<'_>, tags: &[u8], query: &FamilyQuery) -> bool {
        if !self.started || self.qualifier != key.qualifier {
            self.start_column(key.qualifier, query);
        }
        let timestamp = key.timestamp;
        if !tags.is_empty() && cell_ttl(tags).is_some_and(|ttl| timestamp.saturating_add(ttl) < self.now) {
            return false;
        }
        let after_range = is_after(timestamp, &query.time_range);
        if key.kind != CellType::Put && !query.raw {
            if !(after_range && query.keeps_deleted_cells) {
                self.note_marker(key);
            }
            return false;
        }
        let column = &mut self.column;
        let expired = query.ttl_millis.is_some_and(|ttl| timestamp < self.now.saturating_sub(ttl));
        column.finished |= timestamp < query.time_range.start
            || Some(timestamp) <= self.family_deleted_through
            || (expired && query.min_versions == 0);
        if column.finished
            || after_range
            || column.deleted_version == Some(timestamp)
            || self.family_deleted_versions.binary_search_by(|deleted| timestamp.cmp(deleted)).is_ok()
            || column.previous.replace((timestamp, key.kind)) == Some((timestamp, key.kind))
        {
            return false;
        }
        column.versions += u32::from(key.kind == CellType::Put);
        let most = if self.filtered { query.filtered_versions } else { query.max_versions };
        if query.qualifiers.is_empty() {
            let surplus = column.versions > most || (expired && column.versions > query.min_versions);
            // In a raw read, markers may still follow the last version.
            column.finished = surplus || (column.versions == most && !query.raw);
            !surplus
        } else {
            // As in Apache, a column that is asked for by name also gives the expired version that ends it.
            column.finished = column.versions >= most || (expired && column.versions >= query.min_versions);
            true
        }
    }

    #[inline]
    fn start_column(&mut self, qualifier: &[u8], query: &FamilyQuery) {
        qualifier.clone_into(&mut self.qualifier);
        (self.started, self.column) = (true, Column::default());
        if let Some(last) = query.qualifiers.last() {
            self.column.finished = !query.qualifiers.contains(qualifier);
            self.column.last = &last[..] <= qualifier;
        }
    }

    fn note_marker(&mut self, Key { timestamp, kind, .. }: Key<'_>) {
        match kind {
            CellType::DeleteFamily => self.family_deleted_through = self.family_deleted_through.max(Some(timestamp)),
            CellType::DeleteFamilyVersion => self.family_deleted_versions.push(timestamp),
            CellType::DeleteColumn => self.column.finished = true,
            CellType::Delete => self.column.deleted_version = Some(timestamp),
            CellType::Put | CellType::Minimum | CellType::Maximum => {}
        }
    }

    /// Counts the admitted cell as one that the filter has passed, and says whether its column has room for it.
    pub fn has_room_after_filter(&mut self, query: &FamilyQuery) -> bool {
        self.column.passed_filter += 1;
        let has_room = self.column.passed_filter <= query.max_versions;
        self.column.finished |= !has_room;
        has_room
    }

    pub fn finish_column(&mut self) {
        self.column.finished = true;
    }

    #[inline]
    pub fn is_family_finished(&self) -> bool {
        self.column.finished && self.column.last
    }

    /// If the rest of the current column is of no use: the next qualifier that can be.
    pub fn next_useful_column(&self, query: &FamilyQuery) -> Option<Vec<u8>> {
        // The family's markers lie among the cells of the empty qualifier. One that hides all earlier versions hides
        // the rest of those too, and before such a one none may be missed.
        let is_finished =
            if self.qualifier.is_empty() { self.family_deleted_through.is_some() } else { self.column.finished };
        if !is_finished {
            return None;
        }
        let mut later = query.qualifiers.range::<[u8], _>((Bound::Excluded(&self.qualifier[..]), Bound::Unbounded));
        Some(later.next().map_or_else(|| [&self.qualifier[..], &[0]].concat(), |wanted| wanted.to_vec()))
    }
}
