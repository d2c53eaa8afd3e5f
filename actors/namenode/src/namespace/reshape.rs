//! The edits that change the blocks of a closed file.

use super::edit::{Join, Reopen, Shorten, Touch};
use super::{Applied, Block, Checked, Cut, NO_BLOCK, Namespace, Slot, Writer, require, successor};

impl Namespace {
    /// How many blocks hold the first `length` bytes of a file, and how much of the last of them if not all.
    pub fn extent(&self, file: Slot, length: u64) -> (usize, Option<u64>) {
        let (blocks, mut left) = (self.tree.blocks(file), length);
        for (count, block) in blocks.iter().enumerate() {
            match left.checked_sub(self.blocks.get(*block).length) {
                _ if left == 0 => return (count, None),
                None => return (count + 1, Some(left)),
                Some(rest) => left = rest,
            }
        }
        (blocks.len(), None)
    }

    pub(super) fn reopen(&mut self, reopen: &Reopen, applied: &mut Applied) -> Checked {
        let file = self.closed_file(reopen.file)?;
        self.writers.open(reopen.file, Writer::Client(reopen.client.as_str().into()));
        if reopen.nodes.is_empty() { Ok(()) } else { self.reopen_last_block(file, &reopen.nodes, applied) }
    }

    pub(super) fn shorten(&mut self, shorten: &Shorten, applied: &mut Applied) -> Checked {
        let file = self.closed_file(shorten.file)?;
        let (kept, cut) = self.extent(file, shorten.length);
        let mut dropped = Vec::new();
        while self.tree.blocks(file).len() > kept {
            dropped.extend(self.tree.pop_block(file));
        }
        self.tree.set_times(file, Some(shorten.time), None);
        if let Some(length) = cut {
            let source = shorten.copies.then(|| self.replace_by_copy(file)).transpose()?;
            self.writers.open_for_recovery(shorten.file, Some(Cut { length, source }));
            self.reopen_last_block(file, &shorten.nodes, applied)?;
        }
        // Last, so that the copy takes none of their slots, which the BlockManager has yet to clear.
        self.release_blocks(file, dropped, applied);
        Ok(())
    }

    /// Gives the former last block.
    fn replace_by_copy(&mut self, file: Slot) -> Checked<Slot> {
        let source = self.tree.pop_block(file).ok_or(NO_BLOCK)?;
        let (id, generation, length) = (self.next_block_id, self.next_generation, self.blocks.get(source).length);
        self.next_block_id = successor(id)?;
        self.use_generation(generation)?;
        let copy = self.blocks.insert(Block { id, generation, length, file, committed: false });
        self.tree.push_block(file, copy);
        Ok(source)
    }

    pub(super) fn join(&mut self, join: &Join, applied: &mut Applied) -> Checked {
        let file = self.closed_file(join.file)?;
        for id in &join.sources {
            let source = self.closed_file(*id)?;
            require(source != file, "it joins a file to itself")?;
            for block in self.tree.blocks(source).to_vec() {
                self.hand_over(block, file);
                self.tree.push_block(file, block);
            }
            self.remove(&Touch { id: *id, time: join.time }, applied)?;
        }
        self.tree.set_times(file, Some(join.time), None);
        Ok(())
    }

    fn closed_file(&self, id: u64) -> Checked<Slot> {
        let file = self.inode(id)?;
        require(!self.tree[file].is_directory(), "it takes a directory for a file")?;
        require(self.writers.of(id).is_none(), "the file is open").map(|()| file)
    }
}
