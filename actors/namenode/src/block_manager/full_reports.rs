//! Full block reports. Leases let only a few come at once, and each is worked off in slices between other calls.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use howdah_protocol::hdfs::block_list::ReportedReplica;

use super::{BlockManager, SLICE, View};
use crate::datanodes::{NodeIndex, StorageKey};
use crate::parking::Awaited;

/// Hadoop's `dfs.namenode.full.block.report.lease.length.ms`.
const LEASE_LENGTH: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct FullReports {
    /// When each ends.
    leases: BTreeMap<NodeIndex, Instant>,
    refused_a_lease: BTreeSet<NodeIndex>,
    jobs: BTreeMap<StorageKey, Job>,
}

/// First takes in the replicas, and then sweeps the blocks for those that the report left out.
struct Job {
    replicas: std::vec::IntoIter<ReportedReplica>,
    next_slot: usize,
}

impl FullReports {
    pub fn release_lease(&mut self, node: NodeIndex) {
        self.leases.remove(&node);
    }

    fn has_lease_for(&self, view: &View<'_>, node: NodeIndex) -> bool {
        let is_in_use = |(holder, ends): &(&NodeIndex, &Instant)| {
            **holder != node && view.now < **ends && !view.is_stale(&view.datanodes.all()[**holder])
        };
        self.leases.iter().filter(is_in_use).count() < view.config.replicas.report_leases
    }
}

impl BlockManager {
    pub fn grant_report_lease(&mut self, view: &View<'_>, node: NodeIndex, is_asked_for: bool) -> Option<u64> {
        self.full_reports.refused_a_lease.remove(&node);
        if !is_asked_for {
            return None;
        }
        if !self.full_reports.has_lease_for(view, node) {
            self.full_reports.refused_a_lease.insert(node);
            return None;
        }
        self.full_reports.leases.insert(node, view.now + LEASE_LENGTH);
        Some(self.random.u64(1..))
    }

    /// The node was refused a lease, and would get one now.
    pub fn is_report_lease_due(&self, view: &View<'_>, node: NodeIndex) -> bool {
        self.full_reports.refused_a_lease.contains(&node) && self.full_reports.has_lease_for(view, node)
    }

    pub fn release_report_lease(&mut self, node: NodeIndex) {
        self.full_reports.release_lease(node);
        // It has every node's call looked at again.
        self.wakeups.extend((!self.full_reports.refused_a_lease.is_empty()).then_some(Awaited::Command));
    }

    pub fn begin_report(&mut self, storage: StorageKey, replicas: Vec<ReportedReplica>) {
        self.replicas.begin_confirming(storage);
        self.full_reports.jobs.insert(storage, Job { replicas: replicas.into_iter(), next_slot: 0 });
    }

    pub fn has_reports(&self) -> bool {
        !self.full_reports.jobs.is_empty()
    }

    pub fn has_report_of(&self, storage: StorageKey) -> bool {
        self.full_reports.jobs.contains_key(&storage)
    }

    /// The caller gives each replica to [`Self::on_replica`], and then calls [`Self::end_report_slice`].
    pub fn next_report_slice(&mut self) -> Option<(StorageKey, Vec<ReportedReplica>)> {
        let (storage, job) = self.full_reports.jobs.iter_mut().next()?;
        Some((*storage, job.replicas.by_ref().take(SLICE).collect()))
    }

    /// Says whether the storage's report is done.
    pub fn end_report_slice(&mut self, view: &View<'_>, storage: StorageKey) -> bool {
        let (job, blocks) = (self.full_reports.jobs.get_mut(&storage), &view.namespace.blocks);
        let Some(job) = job.filter(|job| job.replicas.len() == 0) else { return false };
        if self.replicas.may_have_unconfirmed(storage) && job.next_slot < blocks.slot_limit() {
            for block in blocks.within(job.next_slot..job.next_slot + SLICE) {
                if self.replicas.is_unconfirmed(block, storage) {
                    self.replicas.remove(block, blocks.get(block).length, storage);
                }
            }
            job.next_slot += SLICE;
            return false;
        }
        self.full_reports.jobs.remove(&storage);
        self.replicas.end_confirming(storage);
        self.ask_for_rescan();
        self.wakeups.extend([Awaited::Report(view.node_of(storage).index), Awaited::MoreReplicas]);
        true
    }
}
