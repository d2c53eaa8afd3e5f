//! The files that a checkpoint has left on disk, since no edit touches them. A namespace that serves has none.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::{Checked, Namespace, Slot, require};

#[derive(Default)]
pub struct Omitted {
    by_directory: BTreeMap<Slot, usize>,
    /// The ids of the directories whose files were needed after all. With any, the namespace may be wrong.
    missed: Mutex<BTreeSet<u64>>,
}

impl Omitted {
    #[inline]
    pub fn count(&self, directory: Slot) -> usize {
        self.by_directory.get(&directory).copied().unwrap_or(0)
    }

    pub fn take_missed(&mut self) -> BTreeSet<u64> {
        std::mem::take(self.missed.get_mut())
    }

    /// Something looks at all the entries of this directory.
    #[inline]
    pub(super) fn miss(&self, directory: Slot, id: u64) {
        if self.count(directory) > 0 {
            self.missed.lock().insert(id);
        }
    }

    /// Its slot is new, and the directory that had it is gone.
    pub(super) fn clear(&mut self, slot: Slot) {
        self.by_directory.remove(&slot);
    }
}

impl Namespace {
    pub fn omit_file_in(&mut self, directory: u64) -> Checked {
        let directory = self.inode(directory)?;
        *self.omitted.by_directory.entry(directory).or_default() += 1;
        require(self.tree[directory].is_directory(), "it takes a file for a directory")
    }
}
