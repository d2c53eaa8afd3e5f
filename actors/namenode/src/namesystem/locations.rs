//! Where a client finds a block.

use std::cmp::Reverse;

use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::{LocatedBlock, LocatedBlocks, StorageType};

use super::{Caller, Namesystem};
use crate::block_manager::PipelineNode;
use crate::datanodes::{Node, Standing, StorageKey};
use crate::namespace::{InodeView, Slot};

impl Namesystem {
    pub(super) fn is_complete(&self, caller: &Caller<'_>, block: Slot) -> bool {
        self.block_manager.is_complete(&self.view(caller), block)
    }

    /// The blocks that overlap a range of a file, for a caller that may read it.
    pub(super) fn locate_range(
        &self,
        caller: &Caller<'_>,
        file: InodeView<'_>,
        offset: u64,
        length: u64,
    ) -> LocatedBlocks {
        let (mut blocks, mut start, mut last) = (Vec::new(), 0u64, None);
        let locate = |block, start, length| {
            let mut located = self.locate(caller, block, start);
            located.block.length = Some(length);
            self.allowing(caller, Mode::Read, located)
        };
        for (block, its_length) in file.blocks().map(|(block, length)| (self.namespace.readable(block), length)) {
            let end = start.saturating_add(its_length);
            if if blocks.is_empty() { end > offset } else { start < offset.saturating_add(length) } {
                blocks.push(locate(block, start, its_length));
            }
            (last, start) = (Some((block, start, its_length)), end);
        }
        // A snapshot has a fixed part of a block that is still being written.
        let last_block_complete =
            last.is_some_and(|(block, ..)| file.snapshot.is_some() || self.is_complete(caller, block));
        let last_block = last.map(|(block, start, length)| {
            let listed = blocks.last().filter(|listed| listed.block.id == self.namespace.blocks.get(block).id);
            Box::new(listed.cloned().unwrap_or_else(|| locate(block, start, length)))
        });
        LocatedBlocks {
            file_length: last.filter(|_| !last_block_complete).map_or(start, |(_, start, _)| start),
            blocks,
            under_construction: file.snapshot.is_none() && self.writer_of(file.slot).is_some(),
            last_block,
            last_block_complete,
            ..LocatedBlocks::default()
        }
    }

    /// A complete block is where its replicas are, and any other where its pipeline is.
    fn locate(&self, caller: &Caller<'_>, block: Slot, offset: u64) -> LocatedBlock {
        let (block_manager, view) = (&self.block_manager, &self.view(caller));
        if block_manager.is_pipeline_lost(view, block) {
            return self.located(caller, block, offset, std::iter::empty());
        } else if !block_manager.is_complete(view, block) {
            return self.locate_pipeline(caller, block, offset);
        }
        let mut replicas: Vec<_> = block_manager.live_replicas(view, block).collect();
        let mut corrupt = false;
        if replicas.is_empty() {
            // The damage may lie outside the part that the reader wants.
            let is_live = |it: &StorageKey| self.datanodes.is_live(self.datanodes.node_of(*it), caller.now);
            replicas.extend(block_manager.corrupt_replicas(view, block));
            replicas.extend(block_manager.mismatched_replicas(view, block).filter(is_live));
            corrupt = !replicas.is_empty();
        }
        // Readers take the first, so each block starts at another node.
        let turn = self.namespace.blocks.get(block).id as usize % replicas.len().max(1);
        replicas.rotate_left(turn);
        replicas.sort_by_key(|storage| {
            let node = self.datanodes.node_of(*storage);
            (
                self.datanodes.is_overdue(node, caller.now),
                matches!(node.standing, Standing::Decommissioned | Standing::InMaintenance),
                node.id.ip.parse() != Ok(caller.context.peer.ip()),
            )
        });
        let places = replicas.into_iter().map(|storage| (self.datanodes.node_of(storage), Some(storage)));
        LocatedBlock { corrupt, ..self.located(caller, block, offset, places) }
    }

    /// One silent node holds up a whole pipeline. But a block must not come to rest on a single disk, so the overdue
    /// nodes stay unless two others do.
    pub(super) fn without_overdue<'a, T>(
        &self,
        caller: &Caller<'_>,
        mut pipeline: Vec<T>,
        node_of: impl Fn(&T) -> Option<&'a Node>,
    ) -> Vec<T> {
        let is_punctual = |member: &T| node_of(member).is_some_and(|node| !self.datanodes.is_overdue(node, caller.now));
        if pipeline.iter().filter(|member| is_punctual(member)).count() >= self.config.min_replication.max(2).into() {
            pipeline.retain(is_punctual);
        }
        pipeline
    }

    pub(super) fn locate_pipeline(&self, caller: &Caller<'_>, block: Slot, offset: u64) -> LocatedBlock {
        self.locate_on(caller, block, offset, self.block_manager.pipeline(block).iter().collect())
    }

    pub(super) fn locate_on(
        &self,
        caller: &Caller<'_>,
        block: Slot,
        offset: u64,
        mut pipeline: Vec<&PipelineNode>,
    ) -> LocatedBlock {
        // Readers take the length from the first node that tells one, and a replica that a restart found may have been
        // cut. So those still being written come first, then the longest, and last those that are not reported yet.
        pipeline.sort_by_key(|member| (member.storage.is_none(), member.finished.map(|it| Reverse(it.length()))));
        let places = pipeline
            .into_iter()
            .filter_map(|member| Some((self.datanodes.live(&member.uuid, caller.now)?, member.storage)));
        self.located(caller, block, offset, places)
    }

    pub(super) fn located<'a>(
        &self,
        caller: &Caller<'_>,
        block: Slot,
        offset: u64,
        places: impl Iterator<Item = (&'a Node, Option<StorageKey>)>,
    ) -> LocatedBlock {
        let block = self.namespace.blocks.get(block).to_wire().in_pool(&self.namespace.identity().pool);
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
