//! Removing a tree. One that no snapshot sees leaves the namespace at once, and its rows are freed a slice at a time.
//!
//! Until then it is *garbage*, which no path, id, edit or image leads to. So freeing it needs no edit.

use super::edit::Touch;
use super::{Applied, Checked, Namespace, Slot, require};

/// About a millisecond's worth.
const INODES_AT_ONCE: usize = 2048;

impl Namespace {
    /// Frees a slice of it.
    pub fn free_garbage(&mut self, applied: &mut Applied) {
        for _ in 0..INODES_AT_ONCE {
            let Some(inode) = self.tree.take_garbage() else { break };
            let blocks = self.tree.take_blocks(inode);
            self.release_blocks(inode, blocks, applied);
            self.tree.free(inode);
        }
    }

    pub(super) fn remove(&mut self, removal: &Touch, applied: &mut Applied) -> Checked {
        let top = self.inode(removal.id)?;
        let (parent, is_garbage) = (self.tree[top].parent, self.can_be_garbage(top));
        self.count_out(top);
        self.preserve(parent);
        self.tree.detach(top, removal.time)?;
        if is_garbage {
            return self.discard(top, applied);
        }
        // Children first, since only their ancestors can tell which snapshots see them.
        for inode in Vec::from_iter(self.tree.subtree(top)).into_iter().rev() {
            require(self.snapshots.of_kind(inode, false).next().is_none(), "it has snapshots")?;
            if self.omitted.count(inode) > 0 && self.is_in_snapshot(inode) {
                self.omitted.miss(inode, self.tree[inode].id);
            }
            self.delete(inode, applied);
        }
        if self.tree.find(removal.id).is_some() {
            self.count_in(top);
        }
        Ok(())
    }

    /// To find out, and to discard it, takes a look at the side tables. That pays only for a tree that is larger.
    fn can_be_garbage(&self, top: Slot) -> bool {
        let side_tables = self.writers.count() + self.quotas.len() + self.snapshots.size();
        self.tree.below(top).names() > side_tables
            && !self.is_in_snapshot(top)
            && !self.inodes_with_histories().chain(self.snapshots.tops()).any(|it| self.tree.is_within(it, top))
    }

    fn discard(&mut self, top: Slot, applied: &mut Applied) -> Checked {
        let open_files = self.writers.after(0).filter_map(|(id, _)| self.tree.find(id));
        // Their leases and pipelines must end with this edit.
        for file in Vec::from_iter(open_files.filter(|file| self.tree.is_within(*file, top))) {
            self.tree.detach(file, 0)?;
            self.delete(file, applied);
        }
        self.quotas.retain(|directory, _| !self.tree.is_within(*directory, top));
        self.snapshots.retain_snapshottable(|directory| !self.tree.is_within(directory, top));
        self.tree.discard(top);
        self.free_garbage(applied);
        Ok(())
    }
}
