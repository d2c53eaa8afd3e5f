//! Where a client finds a block.

use std::cmp::Reverse;

use howdah_protocol::hdfs::{LocatedBlock, LocatedBlocks, StorageType};

use super::{Caller, Namesystem};
use crate::datanodes::{Node, Standing};
use crate::namespace::{Flaw, Slot, StorageKey};

impl Namesystem {
    /// Replicas on live nodes that have no flaw.
    pub(super) fn sound_replicas(&self, caller: &Caller<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        self.live_replicas(caller, block).filter(move |storage| self.namespace.blocks.flaw(block, *storage).is_none())
    }

    pub(super) fn flawed_replicas(
        &self,
        caller: &Caller<'_>,
        block: Slot,
        flaw: Flaw,
    ) -> impl Iterator<Item = StorageKey> {
        self.live_replicas(caller, block)
            .filter(move |storage| self.namespace.blocks.flaw(block, *storage) == Some(flaw))
    }

    pub(super) fn live_replicas(&self, caller: &Caller<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        let is_live = |storage: &StorageKey| self.datanodes.is_live(self.datanodes.node_of(*storage), caller.now);
        self.namespace.blocks.replicas(block).filter(is_live)
    }

    /// The live nodes of an open block's pipeline.
    pub(super) fn pipeline_width(&self, caller: &Caller<'_>, block: Slot) -> usize {
        let holders = self.namespace.blocks.holders(block).iter();
        holders.filter(|holder| self.datanodes.live(&holder.node, caller.now).is_some()).count()
    }

    /// Its length is fixed, and it has no pipeline any more or enough replicas to do without.
    pub(super) fn is_complete(&self, caller: &Caller<'_>, block: Slot) -> bool {
        let blocks = &self.namespace.blocks;
        let has_enough = || self.sound_replicas(caller, block).count() >= self.config.min_replication.into();
        blocks[block].committed && (blocks.holders(block).is_empty() || has_enough())
    }

    /// The blocks that overlap a range of a file.
    pub(super) fn locate_range(&self, caller: &Caller<'_>, file: Slot, offset: u64, length: u64) -> LocatedBlocks {
        let (mut blocks, mut start, mut last) = (Vec::new(), 0u64, None);
        for &block in self.namespace.tree.blocks(file) {
            let end = start.saturating_add(self.namespace.blocks[block].length);
            if if blocks.is_empty() { end > offset } else { start < offset.saturating_add(length) } {
                blocks.push(self.locate(caller, block, start));
            }
            (last, start) = (Some((block, start)), end);
        }
        let last_block_complete = last.is_some_and(|(block, _)| self.is_complete(caller, block));
        let last_block = last.map(|(block, start)| {
            let listed = blocks.last().filter(|listed| listed.block.id == self.namespace.blocks[block].id);
            listed.cloned().unwrap_or_else(|| self.locate(caller, block, start))
        });
        LocatedBlocks {
            file_length: last.filter(|_| !last_block_complete).map_or(start, |(_, start)| start),
            blocks,
            under_construction: self.namespace.writers.of(self.namespace.tree[file].id).is_some(),
            last_block,
            last_block_complete,
            ..LocatedBlocks::default()
        }
    }

    /// A complete block is where its replicas are, and any other where its pipeline is.
    fn locate(&self, caller: &Caller<'_>, block: Slot, offset: u64) -> LocatedBlock {
        if self.is_stranded(caller, block) {
            return self.located(caller, block, offset, std::iter::empty());
        } else if !self.is_complete(caller, block) {
            return self.locate_pipeline(caller, block, offset);
        }
        let mut replicas: Vec<_> = self.sound_replicas(caller, block).collect();
        let mut corrupt = false;
        if replicas.is_empty() {
            // The damage may lie outside the part that the reader wants.
            let is_live = |it: &StorageKey| self.datanodes.is_live(self.datanodes.node_of(*it), caller.now);
            replicas
                .extend(self.flawed_replicas(caller, block, Flaw::Corrupt).chain(self.misfits(block).filter(is_live)));
            corrupt = !replicas.is_empty();
        }
        // Readers take the first, so each block starts at another node.
        let turn = self.namespace.blocks[block].id as usize % replicas.len().max(1);
        replicas.rotate_left(turn);
        replicas.sort_by_key(|storage| {
            let node = self.datanodes.node_of(*storage);
            (
                self.datanodes.is_stale(node, caller.now),
                node.standing == Standing::Decommissioned,
                node.id.ip.parse() != Ok(caller.context.peer.ip()),
            )
        });
        let places = replicas.into_iter().map(|storage| (self.datanodes.node_of(storage), Some(storage)));
        LocatedBlock { corrupt, ..self.located(caller, block, offset, places) }
    }

    pub(super) fn locate_pipeline(&self, caller: &Caller<'_>, block: Slot, offset: u64) -> LocatedBlock {
        let mut holders = Vec::from_iter(self.namespace.blocks.holders(block));
        // Readers take the length from the first node that tells one, and a replica that a restart found may have been
        // cut. So those still being written come first, then the longest, and last those that are not reported yet.
        holders.sort_by_key(|holder| (holder.storage.is_none(), holder.finished.map(|it| Reverse(it.length()))));
        let places = holders
            .into_iter()
            .filter_map(|holder| Some((self.datanodes.live(&holder.node, caller.now)?, holder.storage)));
        self.located(caller, block, offset, places)
    }

    pub(super) fn located<'a>(
        &self,
        caller: &Caller<'_>,
        block: Slot,
        offset: u64,
        places: impl Iterator<Item = (&'a Node, Option<StorageKey>)>,
    ) -> LocatedBlock {
        let block = self.namespace.blocks[block].to_wire().in_pool(&self.namespace.identity.pool);
        let mut located = LocatedBlock { block, offset, ..LocatedBlock::default() };
        for (node, storage) in places {
            located.locations.push(self.datanodes.describe(node, caller.context));
            located.cached.push(false);
            located.storage_types.push(StorageType::Disk.into());
            located.storage_ids.push(storage.map(|key| self.datanodes.storage(key).id.clone()).unwrap_or_default());
        }
        located
    }
}
