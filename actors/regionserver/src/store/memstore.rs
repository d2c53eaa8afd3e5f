//! The cells of one family that are in no file yet.
//!
//! A cell stays in the buffer of the write that brought it; the memstore only orders references to runs of them, which
//! never overlap. The lock is held for inserting or taking a few references, so neither side waits long for the other.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use howdah_table_model::Key;
use parking_lot::RwLock;

use super::run::Run;
use crate::hfile::{CellBounds, RowPrefix, StoredCell};

/// A cursor takes few runs after a seek, which may be all that a get needs, and more each time that it runs out.
const BATCH_RUNS: (usize, usize) = (4, 256);
const BATCH_BYTES: usize = 64 << 10;
/// The count of references to a buffer, and the allocator's heads of both.
const BUFFER_OVERHEAD_BYTES: usize = 64;

#[derive(Default)]
pub struct Memstore(RwLock<BTreeSet<Run>>);

impl Memstore {
    /// The memory that a write takes: its buffer, and an entry a run in tree nodes that may be half empty.
    pub fn cost(runs: usize, buffer_bytes: usize) -> usize {
        BUFFER_OVERHEAD_BYTES + buffer_bytes + runs * 2 * size_of::<Run>()
    }

    /// Gives the number of runs that this adds. Of two cells with one key and sequence id, the later stays.
    pub(super) fn insert(&self, run: Run) -> usize {
        let mut runs = self.0.write();
        let count = runs.len();
        if runs.range(run.first_cell()..).next().is_none_or(|next| run.precedes(next)) {
            runs.insert(run);
            return 1;
        }
        for cell in run.single_cells() {
            if let Some(host) = runs.range(&cell..).next().filter(|next| !cell.precedes(next)).cloned() {
                runs.remove(&host);
                runs.extend(host.around(&cell).into_iter().flatten());
            }
            runs.insert(cell);
        }
        runs.len() - count
    }

    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }
}

/// A place among the cells of a memstore. It may miss those that come after it was made.
pub struct MemstoreCursor {
    /// Weak, so that an idle scanner does not keep a flushed memstore alive.
    memstore: Weak<Memstore>,
    batch: Vec<Run>,
    /// Whether no cell before the stop row follows the batch.
    is_last_batch: bool,
    position: usize,
    /// Of a cell in the run at `position`, if the batch has one there.
    bounds: Option<CellBounds>,
    /// Where that cell ends in its run.
    next_offset: usize,
}

impl MemstoreCursor {
    /// The caller keeps `memstore` alive while it moves the cursor.
    pub fn new(memstore: &Arc<Memstore>) -> Self {
        let memstore = Arc::downgrade(memstore);
        Self { memstore, batch: Vec::new(), is_last_batch: false, position: 0, bounds: None, next_offset: 0 }
    }

    /// The cell that the last move found.
    #[inline]
    pub fn cell(&self) -> Option<StoredCell<'_>> {
        Some(self.bounds.as_ref()?.cell(&self.batch[self.position].cells))
    }

    #[inline]
    pub fn row_prefix(&self) -> Option<RowPrefix> {
        self.bounds.as_ref().map(|bounds| bounds.row_prefix)
    }

    /// Moves to the next cell, if that is at hand.
    #[inline]
    pub fn step(&mut self) -> bool {
        match self.batch.get(self.position..) {
            Some([run, ..]) if self.next_offset < run.cells.len() => self.stand_at(self.position, self.next_offset),
            Some([_, _, ..]) => self.stand_at(self.position + 1, 0),
            _ => false,
        }
    }

    /// Makes the next step leave out what the run has left of this row.
    pub fn pass_row(&mut self) {
        self.next_offset = usize::MAX;
    }

    /// Moves to the next cell after [`Self::step`] found none.
    pub fn refill(&mut self, stop: Option<&[u8]>) {
        let runs = (2 * self.batch.len()).min(BATCH_RUNS.1);
        self.bounds = None;
        if let Some(last) = self.batch.pop().filter(|_| !self.is_last_batch) {
            self.fill(&last, runs, stop);
            self.stand_at(0, 0);
        }
    }

    /// Moves to the first cell at or after `key`, which must be after the cell that the cursor stands on, if any.
    pub fn seek(&mut self, key: Key<'_>, stop: Option<&[u8]>) {
        let mut position = self.batch.partition_point(|run| run.last_key() < key);
        if self.bounds.is_none() || (position == self.batch.len() && !self.is_last_batch) {
            self.fill(&Run::before(key), BATCH_RUNS.0, stop);
            position = 0;
        }
        self.stand_at(position, self.batch.get(position).map_or(0, |run| run.offset_past(|other| other < key)));
    }

    /// The last row before `limit`. The cursor then stands nowhere.
    pub fn row_before(&mut self, limit: Option<&[u8]>) -> Option<Bytes> {
        self.bounds = None;
        let end = limit.map_or(Bound::Unbounded, |row| Bound::Excluded(Run::before(Key::first_on_row(row))));
        let memstore = self.memstore();
        let runs = memstore.0.read();
        runs.range((Bound::Unbounded, end)).next_back().map(|run| Bytes::copy_from_slice(run.last_key().row))
    }

    fn fill(&mut self, after: &Run, runs: usize, stop: Option<&[u8]>) {
        self.batch.clear();
        self.is_last_batch = true;
        let (memstore, mut bytes) = (self.memstore(), 0);
        let stop = stop.map(|row| (RowPrefix::of(row), row));
        for run in memstore.0.read().range::<Run, _>((Bound::Excluded(after), Bound::Unbounded)) {
            if stop.is_some_and(|(prefix, row)| {
                run.row_prefix.cmp(&prefix).then_with(|| run.last_key().row.cmp(row)).is_ge()
            }) {
                break;
            }
            if self.batch.len() == runs || bytes >= BATCH_BYTES {
                self.is_last_batch = false;
                break;
            }
            bytes += run.cells.len();
            self.batch.push(run.clone());
        }
    }

    #[inline]
    fn stand_at(&mut self, position: usize, offset: usize) -> bool {
        let found = self.batch.get(position).map(|run| run.bounds_at(offset));
        (self.position, self.bounds, self.next_offset) = (position, found.map(|it| it.0), found.map_or(0, |it| it.1));
        found.is_some()
    }

    fn memstore(&self) -> Arc<Memstore> {
        self.memstore.upgrade().expect("a reader holds the stores that it reads")
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BTreeMap;

    use howdah_table_model::{CellRef, CellType, encode_cell};

    use super::*;
    use crate::clock::Sequence;

    impl Memstore {
        pub fn insert_cells<'a>(&self, cells: impl IntoIterator<Item = CellRef<'a>>, sequence: Sequence) -> usize {
            let mut block = Vec::new();
            cells.into_iter().for_each(|cell| encode_cell(cell, &mut block));
            let mut block = Bytes::from(block);
            std::iter::from_fn(|| (!block.is_empty()).then(|| self.insert(Run::take(&mut block, sequence).unwrap())))
                .sum()
        }
    }

    static NAMES: [[u8; 1]; 256] = {
        let (mut names, mut name) = ([[0]; 256], 0);
        while name < names.len() {
            names[name] = [name as u8];
            name += 1;
        }
        names
    };

    fn key(row: u8, column: u8, timestamp: i64) -> Key<'static> {
        let [row, qualifier] = [row, column].map(|name| &NAMES[usize::from(name)][..]);
        Key { row, family: b"f", qualifier, timestamp, kind: CellType::Put }
    }

    #[test]
    fn a_new_row_is_one_entry_and_a_write_into_it_splits_that() {
        let (memstore, cell) = (Memstore::default(), |column| CellRef { key: key(1, column, 0), value: b"" });
        assert_eq!(memstore.insert_cells((0..10).map(cell), Sequence(1)), 1);
        assert_eq!(memstore.insert_cells([cell(5)], Sequence(2)), 2);
        assert_eq!(memstore.insert_cells([cell(5)], Sequence(3)), 1);
    }

    #[test]
    fn writes_of_any_shape_give_what_a_tree_of_cells_gives() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (memstore, mut model) = (Arc::<Memstore>::default(), BTreeMap::new());
            for sequence in (1..12).map(Sequence) {
                let (mut row, mut column, least_step) = (random.u8(..4), random.u8(..40), random.i8(-2..=1));
                let cells = (0..random.usize(..[3, 12, 70][seed as usize % 3])).map(|serial| {
                    column = column.saturating_add_signed(random.i8(least_step..3));
                    row = if random.u8(..20) == 0 { random.u8(..4) } else { row };
                    CellRef { key: key(row, column, random.i64(0..2)), value: &NAMES[serial] }
                });
                let noted = cells.inspect(|cell| _ = model.insert((cell.key, Reverse(sequence)), cell.value));
                memstore.insert_cells(noted, sequence);
            }
            let (mut cursor, mut left) = (MemstoreCursor::new(&memstore), model.iter().peekable());
            cursor.seek(Key::first_on_row(b""), None);
            while let Some((&(at, sequence), value)) = left.next() {
                let cell = cursor.cell().unwrap();
                assert_eq!((cell.key, cell.sequence, cell.value()), (at, sequence.0, *value), "seed {seed}");
                if random.u8(..8) == 0 {
                    let to = key(at.row[0], at.qualifier[0] + random.u8(1..9), 1);
                    while left.next_if(|((key, _), _)| *key < to).is_some() {}
                    cursor.seek(to, None);
                } else if !cursor.step() {
                    cursor.refill(None);
                }
            }
            assert!(cursor.cell().is_none(), "seed {seed}");
        }
    }
}
