//! The edits that change the blocks of a closed file.

use super::edit::{Join, Reopen, Shorten};
use super::{Applied, Checked, NO_BLOCK, Namespace, Slot, Writer, require};

impl Namespace {
    /// How many blocks hold the first `length` bytes of a file, and how much of the last of them if not all.
    pub fn extent(&self, file: Slot, length: u64) -> (usize, Option<u64>) {
        let (blocks, mut left) = (self.tree.blocks(file), length);
        for (count, block) in blocks.iter().enumerate() {
            match left.checked_sub(self.blocks[*block].length) {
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
        while self.tree.blocks(file).len() > kept {
            let block = self.tree.pop_block(file).ok_or(NO_BLOCK)?;
            applied.removed_blocks.push(self.blocks.remove(block));
        }
        self.tree.set_times(file, Some(shorten.time), None);
        if cut.is_some() {
            self.writers.open_for_recovery(shorten.file, cut);
            self.reopen_last_block(file, &shorten.nodes, applied)?;
        }
        Ok(())
    }

    pub(super) fn join(&mut self, join: &Join) -> Checked {
        let file = self.closed_file(join.file)?;
        for id in &join.sources {
            let source = self.closed_file(*id)?;
            require(source != file, "it joins a file to itself")?;
            self.count_out(source);
            for block in self.tree.blocks(source).to_vec() {
                self.blocks.get_mut(block).file = file;
                self.tree.push_block(file, block);
            }
            self.tree.detach(source, join.time)?;
            self.tree.free(source);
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
