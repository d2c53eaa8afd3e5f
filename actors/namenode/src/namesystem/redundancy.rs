//! Keeps each block at its replication: finds those that lack replicas, and those that have a surplus.
//!
//! A block is reviewed when something has happened to it, and all are when the nodes have changed. A block never
//! wants more replicas than there are nodes.

use std::collections::{BTreeSet, VecDeque};

use super::surplus::Verified;
use super::{Caller, Namesystem, SLICE};
use crate::datanodes::{Node, NodeIndex, Reach, Standing};
use crate::namespace::{Slot, StorageKey};

/// What had to be put off is looked at again after this many rounds.
const ROUNDS_BETWEEN_RETRIES: u64 = 10;

/// The most endangered first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    OneReplicaLeft,
    UnderAThird,
    Short,
    AllInOneRack,
    /// One of its replicas has to be read through before others are deleted.
    Verification,
}

#[derive(Default)]
pub struct Redundancy {
    /// With block ids.
    pub needy: BTreeSet<(Need, u64)>,
    pub reach: Reach,
    /// Something was put off, for want of room or of news.
    pub has_unfinished: bool,
    /// Blocks wait one round here, in which the rest of their pipeline reports.
    fresh: Vec<u64>,
    ripening: Vec<u64>,
    ripe: VecDeque<u64>,
    /// Whether each node was live, and in which standing and rack, at the last round.
    roll_call: Vec<(bool, Standing, String)>,
    is_survey_due: bool,
    survey: Option<Survey>,
    rounds: u64,
}

/// A review of every block.
struct Survey {
    next_slot: usize,
    /// Nodes being decommissioned that no block so far depends on.
    dispensable: BTreeSet<NodeIndex>,
}

impl Redundancy {
    pub fn is_surveying(&self) -> bool {
        self.survey.is_some() || !self.ripe.is_empty()
    }

    pub fn ask_for_survey(&mut self) {
        self.is_survey_due = true;
    }
}

impl Namesystem {
    /// One round, each `dfs.namenode.redundancy.interval.seconds`.
    pub fn repair(&mut self, caller: &Caller<'_>) {
        self.forget_finished_blocks();
        // Until the nodes are back, every block looks short.
        if caller.now < self.nodes_return_by {
            return;
        }
        if self.is_in_safe_mode() {
            return self.complain_of_safe_mode();
        }
        self.call_the_roll(caller);
        self.abandon_lost_copies(caller);
        let leaving = self.datanodes.all().iter().filter(|node| node.standing == Standing::Decommissioning);
        // Of a node that is up, the blocks must be known first.
        let is_accounted_for =
            |node: &&Node| self.datanodes.is_known(node, caller.now) || !self.datanodes.is_live(node, caller.now);
        let dispensable: BTreeSet<_> = leaving.filter(is_accounted_for).map(|node| node.index).collect();
        let state = &mut self.redundancy;
        state.rounds += 1;
        state.ripe.extend(std::mem::replace(&mut state.ripening, std::mem::take(&mut state.fresh)));
        state.is_survey_due |= state.has_unfinished && state.rounds.is_multiple_of(ROUNDS_BETWEEN_RETRIES);
        state.is_survey_due |= !dispensable.is_empty() && state.needy.is_empty() && self.copies.len() == 0;
        if state.is_survey_due && state.survey.is_none() {
            (state.is_survey_due, state.has_unfinished) = (false, false);
            state.survey = Some(Survey { next_slot: 0, dispensable });
        }
        self.begin_copy_round();
        self.salvage_blocks(caller);
        self.plan_copies(caller);
    }

    /// The file has been closed, or its blocks or its replication have changed.
    pub(super) fn review_file(&mut self, file: Slot) {
        let Self { namespace, redundancy, .. } = self;
        redundancy.fresh.extend(namespace.tree.blocks(file).iter().map(|block| namespace.blocks[*block].id));
    }

    pub(super) fn review_soon(&mut self, block: u64) {
        // Leaving safe mode reviews them all.
        if !self.is_in_safe_mode() {
            self.redundancy.fresh.push(block);
        }
    }

    pub(super) fn work_on_survey(&mut self, caller: &Caller<'_>) {
        if self.is_in_safe_mode() {
            self.redundancy.survey = None;
            return self.redundancy.ripe.clear();
        }
        let count = self.redundancy.ripe.len().min(SLICE);
        let mut blocks: Vec<_> =
            self.redundancy.ripe.drain(..count).filter_map(|id| self.namespace.blocks.find(id)).collect();
        let mut survey = self.redundancy.survey.take();
        if let Some(survey) = &mut survey {
            blocks.extend(self.namespace.blocks.within(survey.next_slot..survey.next_slot + SLICE));
            survey.next_slot += SLICE;
        }
        for block in blocks {
            self.review(caller, block, None);
            if let Some(survey) = &mut survey {
                self.salvage.hasten(self.namespace.blocks[block].id);
                survey.dispensable.retain(|node| !self.depends_on(caller, block, *node));
            }
        }
        match survey {
            Some(survey) if survey.next_slot < self.namespace.blocks.slot_limit() => {
                self.redundancy.survey = Some(survey)
            }
            finished => finished
                .into_iter()
                .flat_map(|survey| survey.dispensable)
                .for_each(|node| self.finish_decommissioning(node)),
        }
        if !self.redundancy.is_surveying() {
            self.plan_copies(caller);
        }
    }

    pub(super) fn review(&mut self, caller: &Caller<'_>, block: Slot, verified: Option<Verified>) {
        if !self.is_settled(block) || self.is_in_safe_mode() {
            return;
        } else if self.sound_replicas(caller, block).next().is_none() {
            return self.consider_salvage(caller, block);
        }
        let is_silent = |storage| self.datanodes.is_stale(self.datanodes.node_of(storage), caller.now);
        if self.sound_replicas(caller, block).all(is_silent) {
            return self.redundancy.has_unfinished = true;
        }
        let id = self.namespace.blocks[block].id;
        self.forget_counted(block);
        if let Some(need) = self.need(caller, block) {
            self.redundancy.needy.insert((need, id));
        }
        self.trim(caller, block, verified);
    }

    /// What the block still lacks once the copies under way have arrived.
    pub(super) fn need(&self, caller: &Caller<'_>, block: Slot) -> Option<Need> {
        let serving = || self.serving(caller, block).map(|storage| self.datanodes.node_of(storage));
        let coming = self.copies.targets(self.namespace.blocks[block].id).count();
        let (count, wanted) = (serving().count() + coming, self.wanted(block));
        if count >= wanted {
            let is_spread = || serving().zip(serving().skip(1)).any(|(one, other)| one.rack != other.rack);
            (self.redundancy.reach.racks > 1 && wanted > 1 && coming == 0 && !is_spread()).then_some(Need::AllInOneRack)
        } else if self.sound_replicas(caller, block).count() + coming <= 1 {
            Some(Need::OneReplicaLeft)
        } else {
            Some(if count * 3 < wanted { Need::UnderAThird } else { Need::Short })
        }
    }

    /// No writer will change it.
    pub(super) fn is_settled(&self, block: Slot) -> bool {
        let blocks = &self.namespace.blocks;
        blocks[block].committed
            && (blocks.holders(block).is_empty() || self.namespace.last_block(blocks[block].file) != Some(block))
    }

    /// The replicas that count towards the block's replication.
    pub(super) fn serving(&self, caller: &Caller<'_>, block: Slot) -> impl Iterator<Item = StorageKey> {
        self.sound_replicas(caller, block)
            .filter(|storage| self.datanodes.node_of(*storage).standing == Standing::InService)
    }

    pub(super) fn replication(&self, block: Slot) -> usize {
        self.namespace.tree.attributes(self.namespace.blocks[block].file).replication.max(1).into()
    }

    pub(super) fn wanted(&self, block: Slot) -> usize {
        self.replication(block).min(self.redundancy.reach.nodes).max(1)
    }

    fn depends_on(&self, caller: &Caller<'_>, block: Slot, node: NodeIndex) -> bool {
        let (blocks, uuid) = (&self.namespace.blocks, &self.datanodes.all()[node].id.uuid);
        if !self.is_settled(block) {
            return blocks.holders(block).iter().any(|holder| holder.node == *uuid);
        }
        let is_holder = blocks.replicas(block).any(|storage| self.datanodes.node_of(storage).index == node);
        let is_dependable =
            |storage: &StorageKey| self.datanodes.is_known(self.datanodes.node_of(*storage), caller.now);
        is_holder && self.serving(caller, block).filter(is_dependable).count() < self.wanted(block)
    }

    fn finish_decommissioning(&mut self, node: NodeIndex) {
        let node = self.datanodes.at_mut(node);
        if node.standing == Standing::Decommissioning {
            node.standing = Standing::Decommissioned;
            log::info!("the DataNode {} is decommissioned, and can be stopped", node.id.link_name());
        }
    }

    fn call_the_roll(&mut self, caller: &Caller<'_>) {
        let nodes = self.datanodes.all();
        let roll: Vec<_> = nodes
            .iter()
            .map(|node| (self.datanodes.is_live(node, caller.now), node.standing, node.rack.clone()))
            .collect();
        for ((node, now), before) in nodes.iter().zip(&roll).zip(&self.redundancy.roll_call) {
            if before.0 && !now.0 {
                log::warn!(
                    "the DataNode {} is dead; its blocks will be copied from their other replicas",
                    node.id.link_name()
                );
            }
        }
        self.redundancy.is_survey_due |= roll != self.redundancy.roll_call;
        (self.redundancy.roll_call, self.redundancy.reach) = (roll, self.datanodes.reach(caller.now));
    }
}
