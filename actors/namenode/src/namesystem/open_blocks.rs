//! Open blocks that no responsive DataNode has.
//!
//! A node that lacks a replica may never have got it, or may have lost it with a disk, and cannot tell which. The
//! NameNode can, since a writer records a length with its first flush of each block. A block with such a length is never
//! taken for empty: its readers get an error, and its recovery waits until a replica is back or an operator gives it up.

use std::collections::{BTreeMap, BTreeSet};

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::{GiveUpLastBlock, Verdict};

use super::access::WRITE;
use super::{Awaited, Caller, Namesystem, Result};
use crate::block_manager::PipelineNode;
use crate::datanodes::Node;
use crate::namespace::Slot;
use crate::namespace::edit::{Edit, LastBlock};

#[derive(Default)]
pub struct OpenBlocks {
    /// By block id, the client and the number of the call that added it.
    added_by: BTreeMap<u64, (Vec<u8>, i32)>,
    /// The ids of those that may be dropped whatever they have held.
    pub(super) given_up: BTreeSet<u64>,
}

impl OpenBlocks {
    pub fn note_addition(&mut self, block: u64, caller: &Caller<'_>) {
        self.added_by.insert(block, (caller.context.client_id.to_vec(), caller.context.call_id));
    }

    /// Whether the call was sent before the one that added the block, and has been overtaken by it.
    pub fn is_older_than(&self, block: u64, caller: &Caller<'_>) -> bool {
        let is_later = |(client, call): &(Vec<u8>, i32)| {
            !client.is_empty() && caller.context.client_id == *client && caller.context.call_id < *call
        };
        self.added_by.get(&block).is_some_and(is_later)
    }
}

impl Namesystem {
    /// Closes the file with what the responsive nodes have of its last block. Says whether it is closed; the caller
    /// repeats the call until it is.
    pub fn give_up_last_block(&mut self, caller: &Caller<'_>, request: &GiveUpLastBlock) -> Result<Verdict> {
        let file = self.resolve_file(caller, &request.path)?;
        self.check(caller, file, WRITE)?;
        self.recover(caller, file);
        // A node that has yet to say what it holds may hold just this.
        let have_all_reported = caller.now >= self.nodes_return_by
            && self.responsive_nodes(caller).all(|node| self.datanodes.is_fully_reported(node, caller.now));
        if let Some(block) = self.namespace.last_block(file)
            && self.writer_of(file).is_some()
            && have_all_reported
        {
            self.do_without_absent_nodes(caller, block);
        }
        Ok(self.writer_of(file).is_none().into())
    }

    /// Refuses to drop a block of which a recovery has found nothing, unless that shows that it never had a byte.
    pub(super) fn check_never_written(&self, caller: &Caller<'_>, block: Slot) -> Result<()> {
        let (stored, pipeline, view) =
            (self.namespace.blocks.get(block), self.block_manager.pipeline(block), self.view(caller));
        let is_unsure = |member: &&PipelineNode| member.responsive(&view).is_none() || member.lacks_a_disk(&view);
        // Not every client records its flushes, so the word of a few does not show it.
        let is_shown = stored.length == 0 && pipeline.iter().filter(is_unsure).count() <= pipeline.len() / 2;
        if is_shown || self.open_blocks.given_up.contains(&stored.id) {
            return Ok(());
        }
        Err(RemoteError::io(format!(
            "no DataNode at hand has {}, the open last block of {:?}. Bring back its DataNodes with all their \
             directories, or close the file without it by `howdah admin recover --give-up`",
            stored.to_wire(),
            self.namespace.tree.path(stored.file)
        )))
    }

    pub(super) fn forget_finished_blocks(&mut self) {
        let blocks = &self.namespace.blocks;
        let is_open = |id: &u64| blocks.find(*id).is_some_and(|block| !blocks.get(block).committed);
        self.open_blocks.added_by.retain(|id, _| is_open(id));
        self.open_blocks.given_up.retain(is_open);
    }

    /// Makes a pipeline of the nodes with the newest replicas that are left, or drops the block if there are none.
    fn do_without_absent_nodes(&mut self, caller: &Caller<'_>, block: Slot) {
        let (stored, file) = (self.as_edit(block), self.namespace.blocks.get(block).file);
        let (pipeline, view) = (self.block_manager.pipeline(block), self.view(caller));
        let source = self.namespace.readable(block);
        let has_source =
            |node: &Node| self.block_manager.live_replicas(&view, source).any(|it| node.storages.contains(&it));
        let generation_on = |node: &Node| match source == block {
            true => self.block_manager.generation_on(&view, block, node),
            // A truncate's copy can be made wherever its source is.
            false => has_source(node).then_some(stored.generation),
        };
        let newest = self.responsive_nodes(caller).filter_map(generation_on).max();
        let keepers = self.responsive_nodes(caller).filter(|node| generation_on(node) == newest);
        let nodes: Vec<_> = keepers.map(|node| node.id.uuid.clone()).collect();
        let is_as_before = pipeline.len() == nodes.len()
            && pipeline.iter().all(|member| nodes.iter().any(|uuid| *member.uuid == *uuid));
        if self.open_blocks.given_up.insert(stored.id) {
            let (user, path) = (&caller.context.user, self.namespace.tree.path(file));
            log::warn!("{user:?} gives up what the DataNodes at hand lack of the last block of {path:?}");
        }
        match newest {
            None => {
                self.commit(Edit::DropBlock(stored.file));
                self.close(caller.wall_millis, file);
            }
            Some(generation) if is_as_before && generation == stored.generation => {}
            Some(generation) => {
                self.recoveries.remove(&stored.file);
                self.commit(Edit::UpdateBlock(LastBlock { generation, nodes, ..stored }));
                self.effects.wakeups.push(Awaited::Command);
            }
        }
    }

    fn responsive_nodes(&self, caller: &Caller<'_>) -> impl Iterator<Item = &Node> {
        self.datanodes.all_live(caller.now).filter(|node| !self.datanodes.is_stale(node, caller.now))
    }
}
