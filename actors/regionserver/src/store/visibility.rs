//! Which cells of a row a read returns.
//!
//! Cells come in their order, so a marker comes before all that it hides. A put is returned if no marker hides it, it
//! lies in the time range and in a wanted column, no later write has the same key, it has not expired (or is among the
//! family's minimum versions), and its column has not yet given enough versions.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use bytes::Bytes;
use howdah_table_model::{CellType, Key};

/// What a read wants of one family, together with the family's own rules.
#[derive(Clone, Debug)]
pub struct FamilyQuery {
    pub name: Bytes,
    /// Empty for all of them.
    pub qualifiers: BTreeSet<Bytes>,
    pub time_range: Range<i64>,
    pub max_versions: u32,
    pub min_versions: u32,
    pub ttl_millis: Option<i64>,
    /// A marker after the time range hides nothing, so the past can be read as it was.
    pub keeps_deleted_cells: bool,
}

/// Follows the cells of one family in one row.
#[derive(Default)]
pub struct Visibility {
    family_deleted_through: Option<i64>,
    family_deleted_versions: Vec<i64>,
    qualifier: Vec<u8>,
    column: Option<Column>,
}

struct Column {
    /// No later cell of the column can be returned.
    finished: bool,
    /// A put with this timestamp is deleted, or was overwritten.
    hidden_version: Option<i64>,
    versions: u32,
}

impl Visibility {
    pub fn start_family(&mut self) {
        self.family_deleted_through = None;
        self.family_deleted_versions.clear();
        self.column = None;
    }

    /// Whether the next cell of the family is returned by a read at the time `now`.
    #[inline]
    pub fn admits(&mut self, key: Key<'_>, query: &FamilyQuery, now: i64) -> bool {
        let column = match &mut self.column {
            Some(column) if self.qualifier == key.qualifier => column,
            column => {
                key.qualifier.clone_into(&mut self.qualifier);
                let wanted = query.qualifiers.is_empty() || query.qualifiers.contains(key.qualifier);
                column.insert(Column { finished: !wanted, hidden_version: None, versions: 0 })
            }
        };
        let timestamp = key.timestamp;
        let after_range = timestamp >= query.time_range.end;
        match key.kind {
            _ if after_range && (key.kind == CellType::Put || query.keeps_deleted_cells) => {}
            CellType::DeleteFamily => self.family_deleted_through = self.family_deleted_through.max(Some(timestamp)),
            CellType::DeleteFamilyVersion => self.family_deleted_versions.push(timestamp),
            CellType::DeleteColumn => column.finished = true,
            CellType::Delete => column.hidden_version = Some(timestamp),
            CellType::Minimum | CellType::Maximum => {}
            CellType::Put => {
                let expired = query.ttl_millis.is_some_and(|ttl| timestamp < now.saturating_sub(ttl));
                column.finished |= column.versions >= query.max_versions
                    || timestamp < query.time_range.start
                    || Some(timestamp) <= self.family_deleted_through
                    || (expired && column.versions >= query.min_versions);
                let hidden = column.finished
                    || column.hidden_version.replace(timestamp) == Some(timestamp)
                    || self.family_deleted_versions.contains(&timestamp);
                column.versions += u32::from(!hidden);
                return !hidden;
            }
        }
        false
    }

    /// If the rest of the current column is of no use: the next family and qualifier that can be.
    pub fn next_useful_column(&self, query: &FamilyQuery) -> Option<(Vec<u8>, Vec<u8>)> {
        // The family's markers lie among the cells of the empty qualifier, and none may be missed.
        if self.qualifier.is_empty() || !self.column.as_ref()?.finished {
            return None;
        }
        let successor = |name: &[u8]| [name, &[0]].concat();
        let mut later = query.qualifiers.range::<[u8], _>((Bound::Excluded(&self.qualifier[..]), Bound::Unbounded));
        Some(match later.next() {
            Some(wanted) => (query.name.to_vec(), wanted.to_vec()),
            None if query.qualifiers.is_empty() => (query.name.to_vec(), successor(&self.qualifier)),
            None => (successor(&query.name), Vec::new()),
        })
    }
}
