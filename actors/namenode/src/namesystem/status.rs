//! What monitoring and the console ask. Neither call takes longer for a larger namespace.

use howdah_protocol::status::node_status::Liveness;
use howdah_protocol::status::{BlockCounts, CountBlocks, GetStatus, NameNodeStatus, NodeStatus};

use super::{Caller, Namesystem, Result};
use crate::block_manager::SLICE;
use crate::datanodes::Node;

impl Namesystem {
    pub fn get_status(&self, caller: &Caller<'_>, _: &GetStatus) -> Result<NameNodeStatus> {
        Ok(NameNodeStatus {
            safe_mode: self.explain_safe_mode(),
            awaits_acceptance: self.namespace.origin().map(|origin| origin.kept_below.is_some()),
            cluster_id: self.namespace.identity().cluster_id.clone(),
            pool: self.namespace.identity().pool.clone(),
            inodes: self.namespace.tree.count() as u64,
            blocks: self.namespace.blocks.count() as u64,
            open_files: self.namespace.writers.count() as u64,
            nodes: self.datanodes.all().iter().map(|node| self.node_status(caller, node)).collect(),
        })
    }

    pub fn count_blocks(&self, caller: &Caller<'_>, request: &CountBlocks) -> Result<BlockCounts> {
        let limit = self.namespace.blocks.slot_limit();
        let start = request.from.min(limit as u64) as usize;
        let end = limit.min(start + SLICE);
        let counts = self.count_shortfalls(caller, self.namespace.blocks.within(start..end));
        Ok(BlockCounts { counts, next: (end < limit).then_some(end as u64) })
    }

    fn node_status(&self, caller: &Caller<'_>, node: &Node) -> NodeStatus {
        let liveness = match (self.datanodes.is_live(node, caller.now), self.datanodes.is_stale(node, caller.now)) {
            (false, _) => Liveness::Dead,
            (true, true) => Liveness::Stale,
            (true, false) => Liveness::Live,
        };
        NodeStatus {
            info: self.report_on(caller, node),
            liveness: liveness.into(),
            silent_millis: node.silence(caller.now).map(|silence| silence.as_millis() as u64),
            failed_volumes: node.failed_volumes,
            unreported_changes: node.unreported_changes,
            pending_deletions: self.block_manager.pending_deletions(node) as u64,
        }
    }
}
