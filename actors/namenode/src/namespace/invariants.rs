//! What holds of a namespace between any two calls.

use std::collections::BTreeSet;

use super::{Checked, Namespace, ROOT, Slot, Writer, require};

impl Namespace {
    /// Names the first that is broken. It looks at every inode and block.
    pub fn check_invariants(&self) -> Checked {
        let (mut inodes, mut blocks) = (0, 0);
        for slot in self.tree.subtree(ROOT).chain(self.deleted_inodes()).chain(self.tree.garbage()) {
            inodes += 1;
            require(inodes <= self.tree.count(), "has an inode in two places")?;
            require(self.tree[slot].id < self.next_inode_id, "has an inode whose id was never issued")?;
            self.tree.check_children(slot)?;
            let present = self.tree.blocks(slot);
            let kept: BTreeSet<_> =
                self.held_blocks(slot).skip(present.len()).filter(|it| !present.contains(it)).collect();
            for &block in present.iter().chain(&kept) {
                self.check_block(slot, block)?;
                blocks += usize::from(self.blocks.get(block).file == slot);
            }
        }
        require(inodes == self.tree.count(), "has an inode that is in no directory")?;
        require(blocks == self.blocks.count(), "has a block that is in no file")?;
        self.check_open_files()?;
        self.check_snapshots()?;
        self.check_totals()?;
        self.check_quotas()
    }

    fn check_block(&self, file: Slot, slot: Slot) -> Checked {
        require(self.blocks.contains(slot), "has a file with a block that was removed")?;
        let block = self.blocks.get(slot);
        require(self.is_holder(file, slot), "has a block that names another file than its own")?;
        require(block.id.cast_signed() < self.next_block_id.cast_signed(), "has a block whose id was never issued")?;
        require(block.generation < self.next_generation, "has a block whose generation was never issued")?;
        let is_being_written = || self.last_block(block.file) == Some(slot) && self.blocks.has_pipeline(slot);
        require(block.committed || is_being_written(), "has a block without a length that nobody is writing")
    }

    fn check_open_files(&self) -> Checked {
        self.writers.check_invariants()?;
        for (id, writer) in self.writers.after(0) {
            let file = self.tree.find(id).filter(|file| !self.tree[*file].is_directory());
            let last = self.last_block(file.ok_or("has a lease on what is no file")?);
            let has_open_block = last.is_some_and(|block| !self.blocks.get(block).committed);
            require(*writer != Writer::Recovery || has_open_block, "has a recovery without an open block")?;
        }
        let is_in_open_file =
            |block| self.blocks.contains(block) && self.writers.of(self.tree[self.blocks.get(block).file].id).is_some();
        require(self.blocks.pipelines().all(|(block, _)| is_in_open_file(block)), "has a pipeline outside an open file")
    }

    fn check_totals(&self) -> Checked {
        let add_up = self.tree.subtree(ROOT).all(|inode| self.tree.below(inode) == self.sum_children(inode));
        require(add_up, "has a directory whose totals are wrong")?;
        require(self.correct_totals(ROOT) == self.walk_contents(ROOT), "has a history that its totals miss")
    }

    fn check_quotas(&self) -> Checked {
        self.quotas.iter().try_for_each(|(top, (_, used))| {
            require(self.tree.is_directory(*top), "has a quota on what is no directory")?;
            require(*used == self.walk_contents(*top).usage(), "has a quota whose count of what is used is wrong")
        })
    }
}
