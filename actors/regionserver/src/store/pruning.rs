//! Which cells a flush or a compaction keeps.
//!
//! Raw scans, and deletes that uncover an older version, show what was kept. So these are Apache's rules, for a store
//! that has no scanner open, but for one: a marker goes only with all that it hides, so no deleted cell comes back.

use howdah_table_model::{CellType, Family, KeepDeleted, Key};

/// How much of a family is being rewritten.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// Markers stay, since they may hide cells elsewhere.
    Part,
    /// Every file. None of them has a put with a timestamp before `earliest_put`. Markers from `keeps_markers_from` on
    /// stay, for puts that arrive late.
    Whole { earliest_put: i64, keeps_markers_from: Option<i64> },
}

/// Judges the cells of one family, in their order.
pub struct Pruner {
    extent: Extent,
    max_versions: u32,
    min_versions: u32,
    keep_deleted: KeepDeleted,
    oldest_unexpired: i64,
    row: Vec<u8>,
    family_deleted_through: Option<i64>,
    /// In the order of the cells, which is the latest first.
    family_deleted_versions: Vec<i64>,
    qualifier: Vec<u8>,
    column: Column,
}

#[derive(Default)]
struct Column {
    finished: bool,
    deleted: bool,
    deleted_version: Option<i64>,
    last_counted: Option<(i64, CellType)>,
    versions: u32,
}

enum Verdict {
    Keep,
    Drop,
    DropRestOfColumn,
}

impl Pruner {
    pub fn new(family: &Family, extent: Extent, now_millis: i64) -> Self {
        Self {
            extent,
            max_versions: family.max_versions,
            min_versions: family.min_versions,
            keep_deleted: family.keep_deleted,
            oldest_unexpired: family.ttl_seconds.map_or(i64::MIN, |ttl| now_millis - i64::from(ttl) * 1000),
            row: Vec::new(),
            family_deleted_through: None,
            family_deleted_versions: Vec::new(),
            qualifier: Vec::new(),
            column: Column::default(),
        }
    }

    /// `outlived` says that the cell's own TTL has run out.
    pub fn keeps(&mut self, key: Key<'_>, outlived: bool) -> bool {
        let new_row = self.row != key.row;
        if new_row {
            key.row.clone_into(&mut self.row);
            self.family_deleted_through = None;
            self.family_deleted_versions.clear();
        }
        if new_row || self.qualifier != key.qualifier {
            key.qualifier.clone_into(&mut self.qualifier);
            self.column = Column::default();
        }
        let has_lapsed = self.min_versions == 0 && self.is_expired(key);
        // Versions and expiry do not excuse such a marker: the newer versions may be deleted, and the TTL raised.
        let may_hide_others = match self.extent {
            _ if key.kind == CellType::Put => false,
            Extent::Part => true,
            Extent::Whole { keeps_markers_from, .. } => {
                keeps_markers_from.is_some_and(|from| key.timestamp >= from) && !has_lapsed
            }
        };
        let verdict = match key.kind {
            _ if outlived => Verdict::Drop,
            _ if may_hide_others => self.keep_marker(key),
            _ if self.column.finished => Verdict::Drop,
            _ if has_lapsed => Verdict::DropRestOfColumn,
            CellType::Put => self.judge_put(key),
            _ => self.judge_marker(key),
        };
        // The family's markers lie among the cells of the empty qualifier, and each is judged for itself.
        self.column.finished |= matches!(verdict, Verdict::DropRestOfColumn) && !key.qualifier.is_empty();
        matches!(verdict, Verdict::Keep)
    }

    fn is_expired(&self, key: Key<'_>) -> bool {
        key.timestamp < self.oldest_unexpired
    }

    fn judge_put(&mut self, key: Key<'_>) -> Verdict {
        let version = Some(key.timestamp);
        if version <= self.family_deleted_through {
            Verdict::DropRestOfColumn
        } else if self.family_deleted_versions.binary_search_by(|deleted| key.timestamp.cmp(deleted)).is_ok() {
            Verdict::Drop
        } else if self.column.deleted {
            Verdict::DropRestOfColumn
        } else if self.column.deleted_version == version {
            Verdict::Drop
        } else {
            self.count(key)
        }
    }

    /// It goes only if a marker that was kept hides all that it does, from every read.
    fn keep_marker(&mut self, key: Key<'_>) -> Verdict {
        let is_covered = self.column.deleted || Some(key.timestamp) <= self.family_deleted_through;
        if is_covered && self.column.finished && self.keep_deleted == KeepDeleted::No {
            return Verdict::Drop;
        }
        self.note_marker(key);
        Verdict::Keep
    }

    /// Every put that the marker hides is among the cells that follow.
    fn judge_marker(&mut self, key: Key<'_>) -> Verdict {
        self.note_marker(key);
        match self.extent {
            _ if !self.spares_cells(key) => Verdict::Drop,
            Extent::Whole { earliest_put, .. } if key.timestamp < earliest_put => Verdict::DropRestOfColumn,
            _ => self.count(key),
        }
    }

    fn spares_cells(&self, marker: Key<'_>) -> bool {
        match self.keep_deleted {
            KeepDeleted::No => false,
            KeepDeleted::Yes => true,
            KeepDeleted::UntilTtl => !self.is_expired(marker),
        }
    }

    fn note_marker(&mut self, key: Key<'_>) {
        let version = Some(key.timestamp);
        match key.kind {
            _ if self.spares_cells(key) => {}
            CellType::DeleteFamily => self.family_deleted_through = self.family_deleted_through.max(version),
            CellType::DeleteFamilyVersion => self.family_deleted_versions.push(key.timestamp),
            CellType::DeleteColumn => self.column.deleted = true,
            _ => self.column.deleted_version = version,
        }
    }

    /// A marker is no version, but it goes with the versions that it lies among, unless it hides other columns too.
    fn count(&mut self, key: Key<'_>) -> Verdict {
        let counted = Some((key.timestamp, key.kind));
        if self.column.last_counted == counted {
            return Verdict::Drop;
        }
        self.column.versions = self.column.versions.saturating_add((key.kind == CellType::Put).into());
        let allowed = if self.is_expired(key) { self.min_versions } else { self.max_versions };
        let covers_family = matches!(key.kind, CellType::DeleteFamily | CellType::DeleteFamilyVersion);
        if self.column.versions > allowed && !covers_family {
            return Verdict::DropRestOfColumn;
        }
        self.column.last_counted = counted;
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use howdah_table_model::Schema;

    use super::*;

    const WHOLE: Extent = Extent::Whole { earliest_put: 0, keeps_markers_from: None };

    fn family(max_versions: u32, min_versions: u32, expired_before: u32, keep_deleted: KeepDeleted) -> (Family, i64) {
        let plain = Schema::plain(&"t".parse().unwrap(), &["f"]).unwrap().families.remove(0);
        let family = Family { max_versions, min_versions, ttl_seconds: Some(1), keep_deleted, ..plain };
        (family, 1000 + i64::from(expired_before))
    }

    /// A cell is `qualifier:`, its kind and its timestamp. The kind `X` is a put that has outlived its own TTL.
    fn kept((family, now): &(Family, i64), extent: Extent, cells: &str) -> String {
        let mut pruner = Pruner::new(family, extent, *now);
        let keeps = |cell: &&str| {
            let (qualifier, rest) = cell.split_once(':').unwrap();
            let (letter, timestamp) = rest.split_at(1);
            let kind = match letter {
                "P" | "X" => CellType::Put,
                "D" => CellType::Delete,
                "C" => CellType::DeleteColumn,
                "F" => CellType::DeleteFamily,
                _ => CellType::DeleteFamilyVersion,
            };
            let (qualifier, timestamp) = (qualifier.as_bytes(), timestamp.parse().unwrap());
            pruner.keeps(Key { row: b"r", family: b"f", qualifier, timestamp, kind }, letter == "X")
        };
        cells.split(' ').filter(keeps).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn deleted_cells_go_at_once_and_their_markers_only_when_every_file_is_rewritten() {
        let (family, cells) = (family(9, 0, 0, KeepDeleted::No), ":V8 :F2 a:P9 a:P8 a:D7 a:P7 a:P6 a:P2 b:C5 b:P4");
        assert_eq!(kept(&family, Extent::Part, cells), ":V8 :F2 a:P9 a:D7 a:P6 b:C5");
        assert_eq!(kept(&family, WHOLE, cells), "a:P9 a:P6");
    }

    #[test]
    fn only_live_puts_count_as_versions_and_markers_behind_an_excess_one_stay_for_other_files() {
        let family = family(2, 0, 0, KeepDeleted::No);
        let cells = "a:X9 a:P8 a:P8 a:D7 a:P7 a:P6 a:D5 a:P4 a:D3 b:P1";
        assert_eq!(kept(&family, Extent::Part, cells), "a:P8 a:D7 a:P6 a:D5 a:D3 b:P1");
        assert_eq!(kept(&family, Extent::Part, ":P9 :P8 :P7 :F6 a:P5"), ":P9 :P8 :F6");
    }

    #[test]
    fn the_minimum_of_versions_outlives_the_ttl() {
        let cells = "a:P6 a:D4 a:P4 a:P3 a:P2";
        assert_eq!(kept(&family(9, 0, 5, KeepDeleted::No), Extent::Part, cells), "a:P6 a:D4");
        assert_eq!(kept(&family(9, 2, 5, KeepDeleted::No), Extent::Part, cells), "a:P6 a:D4 a:P3");
    }

    #[test]
    fn kept_deleted_cells_count_as_versions_and_a_marker_goes_once_no_put_is_older() {
        let family = family(2, 0, 0, KeepDeleted::Yes);
        assert_eq!(kept(&family, WHOLE, "a:C9 a:P8 a:D7 a:P7 a:P6 a:D5"), "a:C9 a:P8 a:D7 a:P7");
        assert_eq!(kept(&family, WHOLE, ":P9 :P8 :P7 :F6 :V5 a:P5"), ":P9 :P8 :F6 :V5 a:P5");
        assert_eq!(
            kept(&family, Extent::Whole { earliest_put: 4, keeps_markers_from: None }, ":F3 a:D4 a:P4 b:C3"),
            "a:D4 a:P4"
        );
    }

    #[test]
    fn deleted_cells_that_are_kept_until_the_ttl_go_when_their_marker_expires() {
        let cells = "a:C6 a:P3 b:C4 b:P3";
        assert_eq!(kept(&family(9, 1, 5, KeepDeleted::UntilTtl), WHOLE, cells), "a:C6 a:P3");
        assert_eq!(kept(&family(9, 1, 5, KeepDeleted::Yes), WHOLE, cells), cells);
    }
}
