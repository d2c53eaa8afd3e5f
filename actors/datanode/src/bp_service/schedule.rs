//! Decides which call a DataNode makes to its NameNode next.

use crate::ibr::Urgency;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DueCall {
    Heartbeat {
        request_lease: bool,
    },
    IncrementalReport(Urgency),
    /// Lease 0 is none, which a NameNode accepts for a report that an operator forced.
    FullReport {
        lease: u64,
    },
}

/// What a registered DataNode owes its NameNode. Timers and triggers mark things as due, and [`Schedule::next`] hands
/// them out in passes: heartbeat, incremental report, full report. A heartbeat that is always due, because it takes
/// longer than its interval, therefore holds up no report.
pub struct Schedule {
    heartbeat_due: bool,
    incremental: Option<Urgency>,
    full_due: bool,
    full_forced: bool,
    lease: Option<u64>,
    /// What is left of the current pass.
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Heartbeat,
    Incremental,
    /// The full report to make, once the incremental one has made way for it.
    Full(Option<u64>),
}

impl Schedule {
    /// A NameNode knows nothing of a DataNode that has just registered.
    pub fn after_registration() -> Self {
        let stage = Stage::Heartbeat;
        Self { heartbeat_due: true, incremental: None, full_due: true, full_forced: false, lease: None, stage }
    }

    pub fn heartbeat_due(&mut self) {
        self.heartbeat_due = true;
    }

    pub fn incremental_report_due(&mut self, urgency: Urgency) {
        if self.incremental != Some(Urgency::Now) {
            self.incremental = Some(urgency);
        }
    }

    /// The report waits for a lease, which the next heartbeat asks for.
    pub fn full_report_due(&mut self) {
        self.full_due = true;
    }

    pub fn force_full_report(&mut self) {
        self.full_forced = true;
    }

    pub fn lease_granted(&mut self, lease: u64) {
        if lease != 0 {
            self.lease = Some(lease);
        }
    }

    pub fn awaits_lease(&self) -> bool {
        self.full_due && self.lease.is_none()
    }

    pub fn is_idle(&self) -> bool {
        let is_full_report_next =
            self.full_forced || self.lease.is_some() || matches!(self.stage, Stage::Full(Some(_)));
        !self.heartbeat_due && self.incremental.is_none() && !is_full_report_next
    }

    /// Call it when the previous call has succeeded, or when something has become due while there was none.
    pub fn next(&mut self) -> Option<DueCall> {
        // The rest of this pass and all of the next: whatever is due lies within them.
        (0..5).find_map(|_| self.advance())
    }

    fn advance(&mut self) -> Option<DueCall> {
        match self.stage {
            Stage::Heartbeat => {
                self.stage = Stage::Incremental;
                std::mem::take(&mut self.heartbeat_due).then(|| {
                    self.incremental = Some(Urgency::Now);
                    DueCall::Heartbeat { request_lease: self.full_due }
                })
            }
            Stage::Incremental => {
                let full = self.lease.take().or(std::mem::take(&mut self.full_forced).then_some(0));
                if full.is_some() {
                    self.full_due = false;
                    self.full_forced = false;
                    self.incremental = Some(Urgency::Now);
                }
                self.stage = Stage::Full(full);
                self.incremental.take().map(DueCall::IncrementalReport)
            }
            Stage::Full(full) => {
                self.stage = Stage::Heartbeat;
                full.map(|lease| DueCall::FullReport { lease })
            }
        }
    }
}
