//! One ordered walk over several memstores and files: by key, and the newest write first among equal keys.
//! HBase's `KeyValueHeap` has this job.
//!
//! A walk begins with [`Merge::seek`] and goes forward, or takes its rows one by one from [`Merge::previous_row`].
//! A merge whose step failed, or was dropped half-way, must not be used again.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Range;
use std::sync::Arc;
use std::{io, mem};

use bytes::Bytes;
use howdah_table_model::Key;

use super::RowRange;
use super::memstore::{Memstore, MemstoreCursor};
use super::visibility::is_after;
use crate::hfile::{FileCursor, PlainRow, RowPrefix, StoreFile, StoredCell};

/// One merge shares this among its files, within the limits for each.
const READ_AHEAD_BYTES: u64 = 4 << 20;
const FILE_READ_AHEAD_BYTES: (u64, u64) = (128 << 10, 1 << 20);

/// What a read looks for in a family. A file may be left out that has nothing of it, and no marker that bears on it.
#[derive(Clone)]
pub struct Wanted<'a> {
    /// None means all.
    pub qualifiers: &'a BTreeSet<Bytes>,
    pub times: Range<i64>,
}

impl Wanted<'static> {
    pub const ALL: Self = Self { qualifiers: &BTreeSet::new(), times: i64::MIN..i64::MAX };
}

pub struct Merge {
    rows: RowRange,
    caches_blocks: bool,
    /// Those that stand on a cell.
    standing: BinaryHeap<Box<Cursor>>,
    /// All, before the walk begins. In a reversed walk, those that wait for an earlier row.
    #[expect(clippy::vec_box, reason = "they move to and from the heap")]
    waiting: Vec<Box<Cursor>>,
    direction: Option<Direction>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Reversed,
}

impl Merge {
    /// It gives only cells of `rows`. If those are a single row, it asks the files' bloom filters first.
    pub fn new(rows: RowRange, caches_blocks: bool) -> Self {
        Self { rows, caches_blocks, standing: BinaryHeap::new(), waiting: Vec::new(), direction: None }
    }

    /// The caller keeps `memstore` alive while it moves the merge.
    pub fn add_memstore(&mut self, memstore: &Arc<Memstore>) {
        self.add(Cells::Memstore(MemstoreCursor::new(memstore)), self.rows.clone());
    }

    pub fn add_file(&mut self, file: &StoreFile, wanted: Wanted<'_>) {
        let (rows, times) = (self.rows.clone().within(&file.rows), file.file.time_range());
        if is_after(*times.start(), &wanted.times) || *times.end() < wanted.times.start || file.lacks(&rows) {
            return;
        }
        let asks_for_columns = rows.single_row().is_some() && file.file.has_bloom_of_columns();
        let qualifiers = if asks_for_columns { wanted.qualifiers.iter().cloned().collect() } else { Vec::new() };
        self.add(Cells::File(FileCursor::new(file, self.caches_blocks), qualifiers), rows);
    }

    #[inline]
    pub fn cell(&self) -> Option<StoredCell<'_>> {
        self.standing.peek()?.cell()
    }

    /// The rest of the row that it stands in, if that is plain and all in one file.
    #[inline]
    pub fn plain_row(&self) -> Option<PlainRow<'_>> {
        let (first, others) = self.standing.as_slice().split_first()?;
        let Cells::File(cells, _) = &first.cells else { return None };
        let is_in_row = |other: &Cursor| {
            other.row_prefix() == first.row_prefix()
                && other.cell().map(|cell| cell.key.row) == first.cell().map(|cell| cell.key.row)
        };
        cells.plain_row().filter(|_| !others.iter().any(|other| is_in_row(other)))
    }

    /// Does what [`Self::advance`] does if the next cell is at hand, and otherwise nothing.
    #[inline]
    pub fn step(&mut self) -> bool {
        let Some(mut cursor) = self.standing.peek_mut() else { return true };
        let stepped = match &mut cursor.cells {
            Cells::Memstore(cells) => cells.step(),
            Cells::File(cells, _) => cells.step(),
        };
        if stepped {
            Self::settle(cursor, self.direction, &mut self.waiting);
        }
        stepped
    }

    #[inline]
    pub async fn advance(&mut self) -> io::Result<()> {
        if self.step() { Ok(()) } else { Box::pin(self.refill()).await }
    }

    /// Advances by one cell or more, and leaves out none of a later row.
    pub async fn hurry_through_row(&mut self) -> io::Result<()> {
        match self.standing.peek_mut().as_mut().map(|cursor| &mut cursor.cells) {
            Some(Cells::Memstore(cells)) => cells.pass_row(),
            Some(Cells::File(cells, _)) => cells.pass_row(),
            None => {}
        }
        self.advance().await
    }

    /// Moves forward to the first cell at or after `key`.
    pub async fn seek(&mut self, key: Key<'_>) -> io::Result<()> {
        if self.direction.is_none() {
            self.begin(Direction::Forward).await?;
            for mut cursor in mem::take(&mut self.waiting) {
                let start = cursor.rows.start.clone();
                cursor.seek(key.max(Key::first_on_row(&start))).await?;
                self.standing.extend(cursor.is_standing().then_some(cursor));
            }
        }
        while self.cell().is_some_and(|cell| cell.key < key)
            && let Some(mut cursor) = self.standing.peek_mut()
        {
            cursor.seek(key).await?;
            Self::settle(cursor, self.direction, &mut self.waiting);
        }
        Ok(())
    }

    /// Moves to the first cell of the last row before `limit`, if there is one. Until the next call, whose limit must
    /// be no later, the walk ends with that row.
    pub async fn previous_row(&mut self, limit: Option<&[u8]>) -> io::Result<bool> {
        if self.direction.is_none() {
            self.begin(Direction::Reversed).await?;
        }
        self.waiting.extend(self.standing.drain());
        for cursor in &mut self.waiting {
            cursor.find_row_before(limit).await?;
        }
        self.waiting.retain(|cursor| cursor.previous_row.is_some());
        let Some(row) = self.waiting.iter().flat_map(|cursor| cursor.previous_row.clone()).max() else {
            return Ok(false);
        };
        let stop = RowRange::after(&row);
        while let Some(position) = self.waiting.iter().position(|it| it.previous_row.as_ref() == Some(&row)) {
            let mut cursor = self.waiting.swap_remove(position);
            (cursor.rows.stop, cursor.previous_row) = (Some(stop.clone()), None);
            cursor.seek(Key::first_on_row(&row)).await?;
            if cursor.is_standing() { self.standing.push(cursor) } else { self.waiting.push(cursor) }
        }
        Ok(true)
    }

    fn add(&mut self, cells: Cells, rows: RowRange) {
        self.waiting.push(Box::new(Cursor { cells, rows, rank: self.waiting.len(), previous_row: None }));
    }

    async fn begin(&mut self, direction: Direction) -> io::Result<()> {
        self.direction = Some(direction);
        let (least, most) = FILE_READ_AHEAD_BYTES;
        let read_ahead = (READ_AHEAD_BYTES / self.waiting.len().max(1) as u64).clamp(least, most);
        for position in (0..self.waiting.len()).rev() {
            let Cursor { cells: Cells::File(cells, qualifiers), rows, .. } = &mut *self.waiting[position] else {
                continue;
            };
            cells.set_read_ahead(if direction == Direction::Forward { read_ahead } else { 0 });
            if let Some(row) = rows.single_row()
                && !cells.file().may_hold(row, qualifiers).await?
            {
                self.waiting.swap_remove(position);
            }
        }
        Ok(())
    }

    async fn refill(&mut self) -> io::Result<()> {
        let Some(mut cursor) = self.standing.peek_mut() else { return Ok(()) };
        let Cursor { cells, rows, .. } = &mut **cursor;
        match cells {
            Cells::Memstore(cells) => {
                // A long walk must not hog its thread.
                tokio::task::coop::consume_budget().await;
                cells.refill(rows.stop.as_deref());
            }
            Cells::File(cells, _) => cells.refill(rows.stop.as_deref()).await?,
        }
        Self::settle(cursor, self.direction, &mut self.waiting);
        Ok(())
    }

    /// Puts the first cursor where it belongs after a move.
    #[inline]
    fn settle(cursor: PeekMut<'_, Box<Cursor>>, direction: Option<Direction>, waiting: &mut impl Extend<Box<Cursor>>) {
        if !cursor.is_standing() {
            let cursor = PeekMut::pop(cursor);
            waiting.extend((direction == Some(Direction::Reversed)).then_some(cursor));
        }
    }
}

enum Cells {
    Memstore(MemstoreCursor),
    /// With the qualifiers to ask its bloom filter for.
    File(FileCursor, Vec<Bytes>),
}

struct Cursor {
    cells: Cells,
    rows: RowRange,
    /// Of two cells with one key and sequence id, as two files of one bulk load can have, that of the later comes
    /// first.
    rank: usize,
    /// Where a reversed walk will need this cursor next, once that is known.
    previous_row: Option<Bytes>,
}

impl Cursor {
    #[inline]
    fn cell(&self) -> Option<StoredCell<'_>> {
        match &self.cells {
            Cells::Memstore(cells) => cells.cell(),
            Cells::File(cells, _) => cells.cell(),
        }
    }

    #[inline]
    fn row_prefix(&self) -> Option<RowPrefix> {
        match &self.cells {
            Cells::Memstore(cells) => cells.row_prefix(),
            Cells::File(cells, _) => cells.row_prefix(),
        }
    }

    #[inline]
    fn is_standing(&self) -> bool {
        let Some(prefix) = self.row_prefix() else { return false };
        let is_before = |stop| prefix < RowPrefix::of(stop) || self.cell().is_some_and(|cell| cell.key.row < stop);
        self.rows.stop.as_deref().is_none_or(is_before)
    }

    async fn seek(&mut self, key: Key<'_>) -> io::Result<()> {
        let stop = self.rows.stop.as_deref();
        match &mut self.cells {
            Cells::Memstore(cells) => {
                tokio::task::coop::consume_budget().await;
                cells.seek(key, stop);
                Ok(())
            }
            Cells::File(cells, _) => cells.seek(key, stop).await,
        }
    }

    async fn find_row_before(&mut self, limit: Option<&[u8]>) -> io::Result<()> {
        if self.previous_row.as_deref().is_some_and(|row| limit.is_none_or(|limit| row < limit)) {
            return Ok(());
        }
        let limit = limit.into_iter().chain(self.rows.stop.as_deref()).min();
        let row = match &mut self.cells {
            Cells::Memstore(cells) => cells.row_before(limit),
            Cells::File(cells, _) => cells.row_before(limit).await?,
        };
        self.previous_row = row.filter(|row| *row >= self.rows.start);
        Ok(())
    }
}

/// The heap gives its greatest first, so the cursor on the earlier cell is the greater.
impl Ord for Cursor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.row_prefix().cmp(&self.row_prefix()).then_with(|| {
            let (Some(ours), Some(theirs)) = (self.cell(), other.cell()) else { return Ordering::Equal };
            theirs.key.cmp(&ours.key).then((ours.sequence, self.rank).cmp(&(theirs.sequence, other.rank)))
        })
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

#[cfg(test)]
mod tests;
