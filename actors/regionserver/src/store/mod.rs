//! The cells of a region, and how a read finds the visible ones.
//!
//! Nothing here changes a stored cell or drops one. A write adds cells under a sequence id, a flush moves them from a
//! memstore to a file, and a read at a given read point gives the same rows before and after either.

mod memstore;
mod merge;
mod rows;
mod sieve;
mod visibility;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use howdah_table_model::{CellError, Cells};

pub use memstore::Memstore;
pub use rows::{Pace, Query, ReadError, RowCounts, RowRange, Rows, Step};
pub use sieve::{Move, Sieve, framed_cells};
pub use visibility::FamilyQuery;
pub use walk::Route;

use crate::clock::Sequence;
use crate::hfile::HFile;

/// Where the cells of one family are.
#[derive(Clone, Default)]
pub struct Store {
    active: Arc<Memstore>,
    /// Takes no more writes, and is on its way to a file.
    pub frozen: Option<Arc<Memstore>>,
    files: Vec<Arc<HFile>>,
    /// The files hold every write to the family up to here.
    flushed_through: Sequence,
}

impl Store {
    pub fn sources(&self, merge: &mut merge::Merge, _: Sequence, wanted: merge::Wanted<'_>) {
        self.files.iter().for_each(|file| merge.add_file(&file.clone().into(), wanted.clone()));
        self.frozen.iter().chain([&self.active]).for_each(|memstore| merge.add_memstore(memstore));
    }

    pub fn add(&mut self, file: Arc<HFile>) {
        self.flushed_through = self.flushed_through.max(file.flushed_through());
        self.files.push(file);
    }
}

/// A region's stores by family. A flush replaces the whole value, so a reader keeps a consistent one without a lock.
#[derive(Clone)]
pub struct Stores(pub BTreeMap<Bytes, Store>);

impl Stores {
    /// Adds the cells of one write, but for those that a family's files hold already. Gives the memory that they take.
    pub fn insert(&self, cells: &Bytes, sequence: Sequence) -> Result<usize, CellError> {
        let mut inserted = 0;
        for cell in Cells(cells.clone()) {
            let cell = cell?;
            if let Some(store) = self.0.get(cell.key().family).filter(|store| store.flushed_through < sequence) {
                store.active.insert(cell, sequence);
                inserted += 1;
            }
        }
        Ok(if inserted == 0 { 0 } else { Memstore::cost(inserted, cells.len()) })
    }

    /// The same cells, with those in memory set aside for a flush. No other flush may be under way.
    pub fn frozen(&self) -> Self {
        let mut stores = self.clone();
        for store in stores.0.values_mut().filter(|store| !store.active.is_empty()) {
            store.frozen = Some(std::mem::take(&mut store.active));
        }
        stores
    }

    /// The same cells, with the frozen ones in their new files.
    pub fn flushed(&self, files: Vec<(Bytes, Arc<HFile>)>) -> Self {
        let mut stores = self.clone();
        for (family, file) in files {
            let store = stores.0.entry(family).or_default();
            store.frozen = None;
            store.add(file);
        }
        stores
    }

    /// The last write that is in any file.
    pub fn last_flushed(&self) -> Sequence {
        self.0.values().map(|store| store.flushed_through).max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
