//! The nodes that are expected to have each block of an open file, and whether any of them can serve it.
//!
//! The journal names a pipeline's nodes. This adds what they have said since, and any node that reports a newer
//! generation: that one belongs to a pipeline which its writer has set up and is about to record.

use std::collections::BTreeMap;
use std::sync::Arc;

use howdah_protocol::hdfs::Block;

use super::replicas::ReplicaState;
use super::{BlockManager, View};
use crate::datanodes::{Node, NodeIndex, StorageKey};
use crate::namespace::{Blocks, Slot};

#[derive(Clone, Debug)]
pub struct PipelineNode {
    pub uuid: Arc<str>,
    pub storage: Option<StorageKey>,
    /// A finished replica, reported before there was a committed block to compare it with.
    pub finished: Option<Block>,
}

impl PipelineNode {
    pub fn is(&self, node: &Node) -> bool {
        *self.uuid == node.id.uuid
    }

    /// The node is up, without a directory in which the replica may be.
    pub fn lacks_a_disk(&self, view: &View<'_>) -> bool {
        view.datanodes.live(&self.uuid, view.now).is_some_and(|node| match self.storage {
            Some(storage) => !node.storages.contains(&storage),
            None => node.failed_volumes > 0,
        })
    }

    /// The node, unless it is stale or dead.
    pub fn responsive<'a>(&self, view: &View<'a>) -> Option<&'a Node> {
        view.datanodes.live(&self.uuid, view.now).filter(|node| !view.is_stale(node))
    }
}

#[derive(Default)]
pub struct Pipelines {
    by_block: BTreeMap<Slot, Vec<PipelineNode>>,
    /// The next generation when each node last registered. Its full report has settled whether it has older blocks.
    registered_at: BTreeMap<NodeIndex, u64>,
}

impl Pipelines {
    pub fn new(blocks: &Blocks) -> Self {
        let mut pipelines = Self::default();
        blocks.pipelines().for_each(|(block, uuids)| pipelines.replace(block, uuids));
        pipelines
    }

    /// Keeps what is known of the nodes that stay.
    pub fn replace(&mut self, block: Slot, uuids: &[Arc<str>]) {
        let former = self.remove(block);
        let node = |uuid: &Arc<str>| {
            let known = former.iter().find(|known| known.uuid == *uuid).cloned();
            known.unwrap_or_else(|| PipelineNode { uuid: uuid.clone(), storage: None, finished: None })
        };
        self.by_block.insert(block, uuids.iter().map(node).collect());
    }

    pub fn remove(&mut self, block: Slot) -> Vec<PipelineNode> {
        self.by_block.remove(&block).unwrap_or_default()
    }

    /// Notes what a node has of the block, if that has a pipeline.
    pub fn note(&mut self, block: Slot, node: &Node, storage: StorageKey, finished: Option<Block>) {
        let (Some(pipeline), storage) = (self.by_block.get_mut(&block), Some(storage)) else { return };
        match pipeline.iter_mut().find(|known| known.is(node)) {
            Some(known) => (known.storage, known.finished) = (storage, finished),
            None => pipeline.push(PipelineNode { uuid: node.id.uuid.as_str().into(), storage, finished }),
        }
    }

    pub fn note_registration(&mut self, node: NodeIndex, next_generation: u64) {
        self.registered_at.insert(node, next_generation);
    }

    /// Where the block was reported finished with just this generation and length.
    pub fn finished_as(&self, block: Slot, shape: Block) -> impl Iterator<Item = StorageKey> {
        self.of(block).iter().filter(move |node| node.finished == Some(shape)).filter_map(|node| node.storage)
    }

    pub fn check_invariants(&self, blocks: &Blocks) {
        assert_eq!(self.by_block.len(), blocks.pipelines().count(), "the pipelines are those of the journal");
        for (block, recorded) in blocks.pipelines() {
            let expected = self.of(block).iter().map(|node| &node.uuid);
            assert!(expected.take(recorded.len()).eq(recorded), "a pipeline begins with the nodes in the journal");
        }
    }

    fn of(&self, block: Slot) -> &[PipelineNode] {
        self.by_block.get(&block).map_or(&[], Vec::as_slice)
    }
}

impl BlockManager {
    /// Empty unless the block was written, or reopened, since its file was last closed.
    pub fn pipeline(&self, block: Slot) -> &[PipelineNode] {
        self.pipelines.of(block)
    }

    /// The NameNode has just made these storages the block's pipeline. If it reopened the block, they all have it as
    /// `finished`, and count again if it ends as it was.
    pub fn expect_replicas(&mut self, view: &View<'_>, block: Slot, storages: &[StorageKey], finished: Option<Block>) {
        storages.iter().for_each(|storage| self.pipelines.note(block, view.node_of(*storage), *storage, finished));
    }

    /// The block is not complete, and no node of its pipeline can serve it.
    pub fn is_pipeline_lost(&self, view: &View<'_>, block: Slot) -> bool {
        !self.is_complete(view, block) && self.pipeline(block).iter().all(|node| !self.may_serve(view, block, node))
    }

    /// The generation in which a responsive node has an open block, or may be taken to. Never above the block's own.
    pub fn generation_on(&self, view: &View<'_>, block: Slot, node: &Node) -> Option<u64> {
        let stored = view.block(block).generation;
        if self.pipeline(block).iter().any(|member| member.is(node) && self.may_serve(view, block, member)) {
            return Some(stored);
        }
        // Generation 0 is that of data without checksums.
        self.reported_generation(view, block, node).filter(|it| *it > 0).map(|it| it.min(stored))
    }

    fn may_serve(&self, view: &View<'_>, block: Slot, member: &PipelineNode) -> bool {
        let (Some(node), stored) = (member.responsive(view), view.block(block)) else { return false };
        let is_reported = self.reported_generation(view, block, node) >= Some(stored.generation);
        let is_left_out = stored.length() > 0
            && view.is_fully_reported(node)
            && self.pipelines.registered_at.get(&node.index) > Some(&stored.generation);
        is_reported || !(is_left_out || member.lacks_a_disk(view))
    }

    /// Of the node's replica, if that is on a storage that still works.
    fn reported_generation(&self, view: &View<'_>, block: Slot, node: &Node) -> Option<u64> {
        let (_, state) = self.replicas.of(block).find(|(storage, _)| node.storages.contains(storage))?;
        Some(if let ReplicaState::Uncounted(it) = state { it.generation } else { view.block(block).generation })
    }
}
