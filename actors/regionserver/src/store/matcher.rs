//! Decides what a read returns of each row, and where its walk goes next. It does no I/O.
//!
//! The filter is asked what Apache would ask it, in the same order, because many filters have state.

use bytes::BufMut;
use howdah_table_model::filter::{Filter, FilterError, Hint, Verdict};
use howdah_table_model::{CellRef, Key, encode_cell, encode_tagged_cell};

use super::visibility::{FamilyQuery, Visibility};
use crate::hfile::StoredCell;

/// A seek costs about as much as this many steps.
pub const STEPS_BEFORE_SEEK: u32 = 8;

/// Where the walk over a family goes after a cell.
pub enum MatchCode {
    Next,
    Seek(Box<Hint>),
    /// To the family's next row.
    LeaveRow,
}

pub struct ScanMatcher {
    filter: Option<Filter>,
    reversed: bool,
    with_tags: bool,
    visibility: Visibility,
    /// Whether the filter has refused the row by its key. It is asked at the row's first cell.
    key_rejected: Option<bool>,
    /// Follows every column, for a filter that is asked only at the first live cell. It would otherwise end a scan at a
    /// deleted row until that is compacted away, and one snapshot would give two results.
    liveness: Option<Visibility>,
    /// The cells that this family has given in this row, in its window or before it.
    family_cells: u64,
    passed_over: u32,
    /// A row with one long column mostly has more, so after the first seek in it no steps are tried.
    patience: u32,
}

impl ScanMatcher {
    pub fn new(filter: Option<Filter>, now: i64, reversed: bool, with_tags: bool) -> Self {
        let visibility = Visibility::new(now, filter.is_some());
        Self {
            liveness: filter.as_ref().is_some_and(Filter::remembers_keys).then(|| Visibility::new(now, true)),
            filter,
            reversed,
            with_tags,
            visibility,
            key_rejected: None,
            family_cells: 0,
            passed_over: 0,
            patience: STEPS_BEFORE_SEEK,
        }
    }

    pub fn is_filtered(&self) -> bool {
        self.filter.is_some()
    }

    /// Whether the filter will pass nothing more.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.filter.as_ref().is_some_and(Filter::is_done)
    }

    /// Whether nothing of a row can be returned before all of it has been seen.
    pub fn needs_whole_rows(&self) -> bool {
        self.filter.as_ref().is_some_and(Filter::judges_rows)
    }

    /// Whether the family must be read to judge a row.
    pub fn needs_family(&self, name: &[u8]) -> bool {
        self.filter.as_ref().is_none_or(|filter| !filter.judges_rows() || filter.needs_family(name))
    }

    #[inline]
    pub fn start_family(&mut self) {
        self.visibility.start_family();
        self.liveness.iter_mut().for_each(Visibility::start_family);
        (self.family_cells, self.passed_over, self.patience) = (0, 0, STEPS_BEFORE_SEEK);
    }

    /// Whether it has no need to see the family's cells in this row one by one: it has no filter, and has seen none yet.
    #[inline]
    pub fn takes_plain_rows(&self) -> bool {
        self.filter.is_none() && !self.visibility.is_started()
    }

    /// The time at which expiry is judged.
    pub fn now(&self) -> i64 {
        self.visibility.now
    }

    /// Appends the family's next cell to `block` if it is to be returned.
    #[inline]
    pub fn offer(
        &mut self,
        cell: StoredCell<'_>,
        query: &FamilyQuery,
        block: &mut Vec<u8>,
    ) -> Result<MatchCode, FilterError> {
        let mut wanted = self.visibility.admits(cell.key, cell.tags, query);
        let mut asked = None;
        if self.filter.is_some() {
            if let (Some(liveness), None, false) = (&mut self.liveness, self.key_rejected, wanted)
                && !liveness.admits(cell.key, cell.tags, &query.of_every_column())
            {
                return Ok(MatchCode::Next);
            }
            (wanted, asked) = self.ask_filter(cell, wanted, query)?;
        }
        if wanted {
            (self.family_cells, self.passed_over) = (self.family_cells + 1, 0);
            if self.family_cells > query.window.start {
                self.append(cell, block);
                if self.family_cells >= query.window.end {
                    return Ok(MatchCode::LeaveRow);
                }
            }
        }
        if let Some(asked) = asked {
            return Ok(asked);
        }
        if self.visibility.is_family_finished() {
            return Ok(MatchCode::LeaveRow);
        }
        self.passed_over += u32::from(!wanted);
        Ok(if self.passed_over > self.patience { self.skip_column(cell.key, query) } else { MatchCode::Next })
    }

    /// Whether the cell is still wanted, and the move that the filter insists on.
    fn ask_filter(
        &mut self,
        cell: StoredCell<'_>,
        admitted: bool,
        query: &FamilyQuery,
    ) -> Result<(bool, Option<MatchCode>), FilterError> {
        let Some(filter) = &mut self.filter else { return Ok((admitted, None)) };
        if self.key_rejected.is_none() {
            self.key_rejected = Some(filter.rejects_row_key(cell.key.row)?);
        }
        // The cells of a rejected row are judged too: that is how a filter gets to give its hint.
        if !admitted || filter.is_done() {
            return Ok((false, None));
        }
        let verdict = filter.judge(cell.key, cell.value())?;
        if matches!(verdict, Verdict::NextColumn | Verdict::IncludeAndNextColumn) {
            self.visibility.finish_column();
        }
        Ok(match verdict {
            Verdict::Include | Verdict::IncludeAndNextColumn => (self.visibility.has_room_after_filter(query), None),
            Verdict::IncludeAndNextRow => (self.visibility.has_room_after_filter(query), Some(MatchCode::LeaveRow)),
            Verdict::Skip | Verdict::NextColumn => (false, None),
            Verdict::NextRow => (false, Some(MatchCode::LeaveRow)),
            Verdict::Seek => {
                let hint = filter.hint(cell.key).map(Box::new);
                (false, hint.and_then(|hint| self.follow(hint, cell.key)))
            }
        })
    }

    /// A hint that does not lead onwards is ignored.
    fn follow(&mut self, hint: Box<Hint>, from: Key<'_>) -> Option<MatchCode> {
        let to = hint.key();
        let leads_on = if to.row != from.row {
            (to.row < from.row) == self.reversed
        } else if (to.family, to.qualifier) == (from.family, from.qualifier) {
            to > from && !self.reversed && !from.qualifier.is_empty()
        } else {
            if to > from && from.qualifier.is_empty() {
                // A seek from here could pass the family's markers, and bring deleted cells back.
                self.visibility.finish_column();
                return None;
            }
            to > from
        };
        leads_on.then_some(MatchCode::Seek(hint))
    }

    #[cold]
    fn skip_column(&mut self, from: Key<'_>, query: &FamilyQuery) -> MatchCode {
        let Some(qualifier) = self.visibility.next_useful_column(query) else { return MatchCode::Next };
        (self.passed_over, self.patience) = (0, 0);
        MatchCode::Seek(Hint::column(from, &qualifier).into())
    }

    #[inline]
    fn append(&self, cell: StoredCell<'_>, block: &mut Vec<u8>) {
        match &self.filter {
            _ if self.key_rejected == Some(true) => {}
            Some(filter) if filter.transforms() => {
                encode_cell(CellRef { key: cell.key, value: &filter.transform(cell.value()) }, block);
            }
            _ if self.with_tags => encode_tagged_cell(CellRef { key: cell.key, value: cell.value() }, cell.tags, block),
            _ => {
                block.put_u32(cell.encoded.len() as u32);
                block.put_slice(cell.encoded);
            }
        }
    }

    /// Lets the filter judge the `cells` that the row has in `block` from `start` on. Gives the number that it leaves,
    /// unless the row is refused.
    #[inline]
    pub fn judge_row(&mut self, block: &mut Vec<u8>, start: usize, mut cells: u32) -> Option<u32> {
        if cells == 0 {
            return None;
        }
        let Some(filter) = &mut self.filter else { return Some(cells) };
        if filter.drops_cells() {
            let row = block.split_off(start);
            cells = 0;
            for (_, cell) in framed_cells(&row).filter(|(key, _)| filter.keeps_cell(*key)) {
                block.put_slice(cell);
                cells += 1;
            }
        }
        (cells == 0 || !filter.rejects_row()).then_some(cells)
    }

    #[inline]
    pub fn end_row(&mut self) {
        if let (Some(filter), Some(_)) = (&mut self.filter, self.key_rejected.take()) {
            filter.reset();
        }
    }
}

/// The cells of a block that a matcher has written: the key of each, and its bytes with their length before them.
pub fn framed_cells(mut block: &[u8]) -> impl Iterator<Item = (Key<'_>, &[u8])> {
    std::iter::from_fn(move || {
        let (length, rest) = block.split_first_chunk::<4>()?;
        let key = CellRef::decode(rest).ok()?.0.key;
        Some((key, block.split_off(..length.len() + u32::from_be_bytes(*length) as usize)?))
    })
}
