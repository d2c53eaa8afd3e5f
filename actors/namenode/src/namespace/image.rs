//! A namespace as the shortest list of edits that builds it.

use std::collections::BTreeSet;
use std::iter::once;

use super::edit::{Counters, Decommission, Edit, LastBlock, Make, Quota, Restore};
use super::{Block, Checked, Cut, NO_BLOCK, Namespace, ROOT, ROOT_ID, Slot, Writer, require, successor};

impl Namespace {
    /// Applied in order to an empty namespace, these give one equal to this.
    pub fn image(&self) -> impl Iterator<Item = Edit> {
        self.image_of_inodes(|_| true).chain(self.image_of_the_rest())
    }

    /// The first part of an image, with the inodes that are wanted. Each comes after its directory.
    pub fn image_of_inodes(&self, is_wanted: impl Fn(Slot) -> bool) -> impl Iterator<Item = Edit> {
        let inodes = self.tree.find(ROOT_ID).into_iter().flat_map(|root| self.tree.subtree(root));
        let inodes = inodes.chain(self.deleted_inodes()).filter(move |inode| is_wanted(*inode));
        once(Edit::Format(self.identity.clone()))
            .chain(self.origin.clone().map(Edit::Origin))
            .chain(inodes.map(|inode| self.record(inode)))
    }

    pub fn image_of_the_rest(&self) -> impl Iterator<Item = Edit> {
        let counters = Counters {
            inode_id: self.next_inode_id,
            block_id: self.next_block_id,
            generation: self.next_generation,
            snapshot_id: self.snapshots.next_id(),
        };
        let order = |(node, &until): (&String, _)| {
            Edit::Decommission(Decommission { node: node.clone(), is_undone: false, until })
        };
        self.image_of_snapshots()
            .chain(self.decommissioned.iter().map(order))
            .chain(self.replies.image().map(Edit::Reply))
            .chain(self.tokens.after(0).map(|record| Edit::Token(record.clone().into())))
            .chain(once(Edit::Counters(counters)))
    }

    pub(super) fn restore(&mut self, restore: &Restore) -> Checked {
        let has_blocks = !restore.blocks.is_empty() || !restore.kept_blocks.is_empty();
        require(restore.inode.file.is_some() || !has_blocks, "it gives a directory blocks")?;
        let inode = self.make(&restore.inode)?;
        if restore.is_deleted {
            require(inode != ROOT && restore.quota.is_none(), "it is deleted, and is the root or has a quota")?;
            self.tree.restore_deleted(inode, &restore.inode.name);
        } else {
            self.attach(inode, &restore.inode, 0)?;
        }
        self.raise_counters(Counters { inode_id: successor(restore.inode.id)?, ..Counters::default() });
        self.tree.set_times(inode, None, Some(restore.accessed));
        self.tree.set_xattrs(inode, restore.xattrs.clone());
        for stored in &restore.blocks {
            let block = self.restore_block(inode, stored)?;
            self.tree.push_block(inode, block);
        }
        restore.kept_blocks.iter().try_for_each(|stored| self.restore_block(inode, stored).map(drop))?;
        if restore.in_recovery {
            let is_unleased_file = restore.inode.file.as_ref().is_some_and(|file| file.client.is_empty());
            require(is_unleased_file, "it recovers a directory, or a file that a client has open")?;
            let source = restore.cut_source.map(|id| self.blocks.find(id).ok_or(NO_BLOCK)).transpose()?;
            self.writers.open_for_recovery(restore.inode.id, restore.cut.map(|length| Cut { length, source }));
        }
        self.count_in(inode);
        self.set_quota(inode, restore.quota.unwrap_or_default());
        Ok(())
    }

    pub(super) fn restore_block(&mut self, file: Slot, stored: &LastBlock) -> Checked<Slot> {
        require(self.blocks.find(stored.id).is_none(), "another block has the same id")?;
        // Before Hadoop 2.1 ids were random, so half of them are negative.
        let (block_id, generation) = (successor(stored.id.cast_signed().max(0) as u64)?, successor(stored.generation)?);
        self.raise_counters(Counters { block_id, generation, ..Counters::default() });
        let LastBlock { id, generation, length, committed, .. } = *stored;
        let block = self.blocks.insert(Block { id, generation, length, file, committed });
        self.blocks.set_pipeline(block, &stored.nodes);
        Ok(block)
    }

    pub(super) fn end_image(&mut self, counters: Counters) {
        self.raise_counters(counters);
        if self.snapshots.has_histories() {
            self.count_all_anew();
        }
    }

    /// None ever falls, so no id that is in use is issued again.
    fn raise_counters(&mut self, least: Counters) {
        self.next_inode_id = self.next_inode_id.max(least.inode_id);
        self.next_block_id = self.next_block_id.max(least.block_id);
        self.next_generation = self.next_generation.max(least.generation);
        self.snapshots.raise_next_id(least.snapshot_id);
    }

    pub fn record(&self, slot: Slot) -> Edit {
        let inode = &self.tree[slot];
        let (writer, mut make) = (
            self.writers.of(inode.id),
            self.tree.attributes(slot).to_edit(self.tree.modified(slot), !inode.is_directory()),
        );
        if let (Some(Writer::Client(client)), Some(file)) = (writer, &mut make.file) {
            file.client = String::from(&**client);
        }
        let present = self.tree.blocks(slot);
        let mut kept: BTreeSet<_> =
            self.held_blocks(slot).skip(present.len()).filter(|it| self.blocks.get(*it).file == slot).collect();
        present.iter().for_each(|block| _ = kept.remove(block));
        let mut kept = Vec::from_iter(kept);
        kept.sort_by_key(|block| self.blocks.get(*block).id);
        let block = |slot: &Slot| {
            let block = self.blocks.get(*slot);
            LastBlock {
                file: 0,
                id: block.id,
                generation: block.generation,
                length: block.length,
                committed: block.committed,
                nodes: self.blocks.pipeline(*slot).iter().map(|uuid| String::from(&**uuid)).collect(),
            }
        };
        Edit::Restore(Box::new(Restore {
            inode: Make {
                id: inode.id,
                parent: self.tree.lineage(slot).nth(1).map_or(0, |parent| self.tree[parent].id),
                name: String::from_utf8_lossy(inode.name()).into_owned(),
                ..make
            },
            accessed: self.tree.accessed(slot),
            blocks: present.iter().map(block).collect(),
            kept_blocks: kept.iter().map(block).collect(),
            is_deleted: inode.is_deleted(),
            cut_source: self.writers.source_of(inode.id).map(|source| self.blocks.get(source).id),
            in_recovery: writer == Some(&Writer::Recovery),
            cut: self.writers.cut_of(inode.id),
            xattrs: self.tree.xattrs(slot).to_vec(),
            quota: Some(self.quota(slot)).filter(|quota| *quota != Quota::default()),
        }))
    }
}
