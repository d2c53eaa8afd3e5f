//! Full block reports. Leases let only a few come at once, and each is worked off in slices between other calls.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::{BlockReport, BlockReportReply};

use super::{Awaited, Caller, Namesystem, Outcome, Result, SLICE};
use crate::datanodes::NodeIndex;
use crate::namespace::StorageKey;

/// Hadoop's `dfs.namenode.full.block.report.lease.length.ms`.
const LEASE_LENGTH: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct FullReports {
    /// When each ends.
    leases: BTreeMap<NodeIndex, Instant>,
    refused_a_lease: BTreeSet<NodeIndex>,
    jobs: BTreeMap<StorageKey, Job>,
}

/// First takes in the replicas, and then looks for those that the report left out.
struct Job {
    replicas: std::vec::IntoIter<ReportedReplica>,
    next_slot: usize,
}

impl FullReports {
    pub fn has_backlog(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn release_lease(&mut self, node: NodeIndex) {
        self.leases.remove(&node);
    }
}

impl Namesystem {
    /// Answered once the report is worked off, so the node's next one cannot overtake it.
    pub fn block_report(&mut self, caller: &Caller<'_>, request: &BlockReport) -> Result<Outcome<BlockReportReply>> {
        let node = self.reporting_node(caller, &request.registration, &request.pool)?;
        let mut storages = Vec::new();
        for report in &request.storages {
            let storage = self.datanodes.storage_key(&request.registration.id.uuid, &report.storage.id)?;
            if !caller.is_repeat {
                self.begin_report(storage, report.replicas()?);
            }
            storages.push(storage);
        }
        let is_pending = storages.iter().any(|storage| self.full_reports.jobs.contains_key(storage));
        if !is_pending
            && request.context.is_none_or(|context| context.this_call.saturating_add(1) >= context.total_calls)
        {
            self.full_reports.release_lease(node);
            self.effects.news.push(Awaited::Command);
        }
        Ok(Outcome { result: Ok(BlockReportReply { command: None }), awaited: is_pending.then_some(Awaited::Report) })
    }

    pub(super) fn grant_report_lease(
        &mut self,
        caller: &Caller<'_>,
        node: NodeIndex,
        is_asked_for: bool,
    ) -> Option<u64> {
        self.full_reports.refused_a_lease.remove(&node);
        if !is_asked_for {
            return None;
        }
        if !self.has_report_lease_for(caller, node) {
            self.full_reports.refused_a_lease.insert(node);
            return None;
        }
        self.full_reports.leases.insert(node, caller.now + LEASE_LENGTH);
        Some(self.random.u64(1..))
    }

    pub(super) fn is_report_lease_due(&self, caller: &Caller<'_>, node: NodeIndex) -> bool {
        self.full_reports.refused_a_lease.contains(&node) && self.has_report_lease_for(caller, node)
    }

    pub(super) fn begin_report(&mut self, storage: StorageKey, replicas: Vec<ReportedReplica>) {
        self.namespace.blocks.begin_audit(storage);
        self.full_reports.jobs.insert(storage, Job { replicas: replicas.into_iter(), next_slot: 0 });
    }

    pub(super) fn work_on_reports(&mut self, caller: &Caller<'_>) {
        let Some((storage, mut job)) = self.full_reports.jobs.pop_first() else { return };
        job.replicas.by_ref().take(SLICE).for_each(|replica| self.on_replica(caller, storage, replica));
        let blocks = &mut self.namespace.blocks;
        let is_to_sweep = blocks.may_have_unconfirmed(storage) && job.next_slot < blocks.slot_limit();
        if job.replicas.len() == 0 && !is_to_sweep {
            blocks.end_audit(storage);
            self.datanodes.mark_reported(storage);
            self.redundancy.ask_for_survey();
            return self.effects.news.push(Awaited::Report);
        }
        if job.replicas.len() == 0 {
            let gone = blocks
                .within(job.next_slot..job.next_slot + SLICE)
                .filter(|block| blocks.is_unconfirmed(*block, storage));
            for block in gone.collect::<Vec<_>>() {
                blocks.remove_replica(block, storage);
            }
            job.next_slot += SLICE;
        }
        self.full_reports.jobs.insert(storage, job);
    }

    fn has_report_lease_for(&self, caller: &Caller<'_>, node: NodeIndex) -> bool {
        let is_in_use = |(holder, ends): &(&NodeIndex, &Instant)| {
            **holder != node
                && caller.now < **ends
                && !self.datanodes.is_stale(&self.datanodes.all()[**holder], caller.now)
        };
        self.full_reports.leases.iter().filter(is_in_use).count() < self.config.replicas.report_leases
    }
}
