//! A namespace as the shortest list of edits that builds it.

use std::iter::once;

use super::edit::{Counters, Decommission, Edit, LastBlock, Make, NewFile, Quota, Restore};
use super::{Block, Checked, Namespace, ROOT, ROOT_ID, Slot, Writer, require, successor};

impl Namespace {
    /// Applied in order to an empty namespace, these give one equal to this.
    pub fn image(&self) -> impl Iterator<Item = Edit> {
        let inodes = self.tree.find(ROOT_ID).into_iter().flat_map(|root| self.tree.subtree(root));
        let counters =
            Counters { inode_id: self.next_inode_id, block_id: self.next_block_id, generation: self.next_generation };
        let order = |node: &String| Edit::Decommission(Decommission { node: node.clone(), is_undone: false });
        once(Edit::Format(self.identity.clone()))
            .chain(inodes.map(|inode| Edit::Restore(Box::new(self.record(inode)))))
            .chain(self.decommissioned.iter().map(order))
            .chain(self.replies.image().map(Edit::Reply))
            .chain(self.tokens.after(0).map(|record| Edit::Token(record.clone().into())))
            .chain(once(Edit::Counters(counters)))
    }

    pub(super) fn restore(&mut self, restore: &Restore) -> Checked {
        require(restore.inode.file.is_some() || restore.blocks.is_empty(), "it gives a directory blocks")?;
        let inode = self.make(&restore.inode, 0)?;
        self.raise_counters(Counters { inode_id: successor(restore.inode.id)?, ..Counters::default() });
        self.tree.set_times(inode, None, Some(restore.accessed));
        self.tree.set_xattrs(inode, restore.xattrs.clone());
        for stored in &restore.blocks {
            require(self.blocks.find(stored.id).is_none(), "another block has the same id")?;
            let (block_id, generation) = (successor(stored.id)?, successor(stored.generation)?);
            self.raise_counters(Counters { inode_id: 0, block_id, generation });
            let LastBlock { id, generation, length, committed, .. } = *stored;
            let block = self.blocks.insert(Block { id, generation, length, file: inode, committed });
            self.tree.push_block(inode, block);
            self.blocks.set_pipeline(block, &stored.nodes);
        }
        if restore.in_recovery {
            let is_unleased_file = restore.inode.file.as_ref().is_some_and(|file| file.client.is_empty());
            require(is_unleased_file, "it recovers a directory, or a file that a client has open")?;
            self.writers.open_for_recovery(restore.inode.id, restore.cut);
        }
        self.count_in(inode);
        self.set_quota(inode, restore.quota.unwrap_or_default());
        Ok(())
    }

    /// None ever falls, so no id that is in use is issued again.
    pub(super) fn raise_counters(&mut self, least: Counters) {
        self.next_inode_id = self.next_inode_id.max(least.inode_id);
        self.next_block_id = self.next_block_id.max(least.block_id);
        self.next_generation = self.next_generation.max(least.generation);
    }

    fn record(&self, slot: Slot) -> Restore {
        let (inode, attributes) = (&self.tree[slot], self.tree.attributes(slot));
        let writer = self.writers.of(inode.id);
        let file = (!inode.is_directory()).then(|| NewFile {
            replication: attributes.replication.into(),
            block_size: attributes.block_size,
            client: if let Some(Writer::Client(client)) = writer { String::from(&**client) } else { String::new() },
        });
        let block = |slot: &Slot| {
            let block = &self.blocks[*slot];
            LastBlock {
                file: 0,
                id: block.id,
                generation: block.generation,
                length: block.length,
                committed: block.committed,
                nodes: self.blocks.pipeline(*slot).iter().map(|uuid| String::from(&**uuid)).collect(),
            }
        };
        Restore {
            inode: Make {
                id: inode.id,
                parent: if slot == ROOT { 0 } else { self.tree[inode.parent].id },
                name: String::from_utf8_lossy(inode.name()).into_owned(),
                owner: String::from(&*attributes.owner),
                group: String::from(&*attributes.group),
                mode: attributes.mode.into(),
                time: inode.modified,
                file,
                acl: attributes.acl.clone(),
            },
            accessed: inode.accessed,
            blocks: self.tree.blocks(slot).iter().map(block).collect(),
            in_recovery: writer == Some(&Writer::Recovery),
            cut: self.writers.cut_of(inode.id),
            xattrs: self.tree.xattrs(slot).to_vec(),
            quota: Some(self.quota(slot)).filter(|quota| *quota != Quota::default()),
        }
    }
}
