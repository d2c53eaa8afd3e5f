//! Open blocks that no DataNode at hand has.
//!
//! A node that lacks a replica may never have got it, or may have lost it with a disk, and cannot tell which. The
//! NameNode can, since a writer records a length with its first flush of each block. A block with such a length is never
//! taken for empty: its readers get an error, and its recovery waits until a replica is back or an operator gives it up.

use std::collections::{BTreeMap, BTreeSet};

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::{GiveUpLastBlock, Verdict};

use super::access::WRITE;
use super::{Awaited, Caller, Namesystem, Result};
use crate::datanodes::{Node, NodeIndex};
use crate::namespace::edit::{Edit, LastBlock};
use crate::namespace::{Holder, Slot};

#[derive(Default)]
pub struct OpenBlocks {
    /// The next generation when each node last registered. Its full report has settled whether it has older blocks.
    registered_at: BTreeMap<NodeIndex, u64>,
    /// By block id, the client and the number of the call that added it.
    added_by: BTreeMap<u64, (Vec<u8>, i32)>,
    /// The ids of those that may be dropped whatever they have held.
    given_up: BTreeSet<u64>,
}

impl OpenBlocks {
    pub fn note_registration(&mut self, node: NodeIndex, next_generation: u64) {
        self.registered_at.insert(node, next_generation);
    }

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
    /// Closes the file with what the nodes at hand have of its last block. Says whether it is closed; the caller repeats
    /// the call until it is.
    pub fn give_up_last_block(&mut self, caller: &Caller<'_>, request: &GiveUpLastBlock) -> Result<Verdict> {
        let file = self.resolve_file(caller, &request.path)?;
        self.check(caller, file, WRITE)?;
        self.recover(caller, file);
        // A node that has yet to say what it holds may hold just this.
        let have_all_reported = caller.now >= self.nodes_return_by
            && self.nodes_at_hand(caller).all(|node| self.datanodes.is_known(node, caller.now));
        if let Some(block) = self.namespace.last_block(file)
            && self.writer_of(file).is_some()
            && have_all_reported
        {
            self.do_without_absent_nodes(caller, block);
        }
        Ok(self.writer_of(file).is_none().into())
    }

    /// The block is not complete, and no node of its pipeline can serve it.
    pub(super) fn is_stranded(&self, caller: &Caller<'_>, block: Slot) -> bool {
        !self.is_complete(caller, block)
            && self.namespace.blocks.holders(block).iter().all(|holder| !self.may_serve(caller, block, holder))
    }

    /// Refuses to drop a block of which a recovery has found nothing, unless that shows that it never had a byte.
    pub(super) fn check_never_written(&self, caller: &Caller<'_>, block: Slot) -> Result<()> {
        let (stored, holders) = (&self.namespace.blocks[block], self.namespace.blocks.holders(block));
        let is_unsure = |holder: &&Holder| self.at_hand(caller, holder).is_none() || self.lacks_a_disk(caller, holder);
        // Not every client records its flushes, so the word of a few does not show it.
        let is_shown = stored.length == 0 && holders.iter().filter(is_unsure).count() <= holders.len() / 2;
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

    /// The node is up, without a directory in which the replica may be.
    pub(super) fn lacks_a_disk(&self, caller: &Caller<'_>, holder: &Holder) -> bool {
        self.datanodes.live(&holder.node, caller.now).is_some_and(|node| match holder.storage {
            Some(storage) => !node.storages.contains(&storage),
            None => node.failed_volumes > 0,
        })
    }

    pub(super) fn forget_finished_blocks(&mut self) {
        let blocks = &self.namespace.blocks;
        let is_open = |id: &u64| blocks.find(*id).is_some_and(|block| !blocks[block].committed);
        self.open_blocks.added_by.retain(|id, _| is_open(id));
        self.open_blocks.given_up.retain(is_open);
    }

    /// Makes a pipeline of the nodes with the newest replicas that are left, or drops the block if there are none.
    fn do_without_absent_nodes(&mut self, caller: &Caller<'_>, block: Slot) {
        let (stored, file) = (self.as_edit(block), self.namespace.blocks[block].file);
        let holders = self.namespace.blocks.holders(block);
        let generation_on = |node: &Node| {
            if holders.iter().any(|holder| holder.node == node.id.uuid && self.may_serve(caller, block, holder)) {
                return Some(stored.generation);
            }
            // Generation 0 is that of data without checksums.
            self.reported_generation(stored.id, node).filter(|it| *it > 0).map(|it| it.min(stored.generation))
        };
        let newest = self.nodes_at_hand(caller).filter_map(generation_on).max();
        let keepers = self.nodes_at_hand(caller).filter(|node| generation_on(node) == newest);
        let nodes: Vec<_> = keepers.map(|node| node.id.uuid.clone()).collect();
        let is_as_before = holders.len() == nodes.len() && holders.iter().all(|holder| nodes.contains(&holder.node));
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
                self.effects.news.push(Awaited::Command);
            }
        }
    }

    fn may_serve(&self, caller: &Caller<'_>, block: Slot, holder: &Holder) -> bool {
        let (Some(node), stored) = (self.at_hand(caller, holder), &self.namespace.blocks[block]) else { return false };
        let is_reported = self.reported_generation(stored.id, node) >= Some(stored.generation)
            || self.namespace.blocks.replicas(block).any(|storage| node.storages.contains(&storage));
        let is_left_out = stored.length > 0
            && self.datanodes.is_known(node, caller.now)
            && self.open_blocks.registered_at.get(&node.index) > Some(&stored.generation);
        is_reported || !(is_left_out || self.lacks_a_disk(caller, holder))
    }

    /// Of a replica that the map does not count, as an open block's are.
    fn reported_generation(&self, block: u64, node: &Node) -> Option<u64> {
        let leftover = self.leftovers.get(&(block, node.index))?;
        node.storages.contains(&leftover.storage).then_some(leftover.replica.generation)
    }

    fn at_hand(&self, caller: &Caller<'_>, holder: &Holder) -> Option<&Node> {
        self.datanodes.live(&holder.node, caller.now).filter(|node| !self.datanodes.is_stale(node, caller.now))
    }

    fn nodes_at_hand(&self, caller: &Caller<'_>) -> impl Iterator<Item = &Node> {
        self.datanodes.all_live(caller.now).filter(|node| !self.datanodes.is_stale(node, caller.now))
    }
}
