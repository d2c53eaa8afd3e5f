//! Incremental block reports: the changes to replicas that one NameNode has yet to hear of.
//!
//! The [`IbrManager`] outlives its sender, and keeps a report until it is acknowledged. So nothing is lost when a
//! send fails or the sender dies.

mod pending;
#[cfg(test)]
mod tests;

use std::time::Duration;

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, Recipient, SpawnHandle};
use howdah_protocol::hdfs::StorageChanges;
use howdah_runtime::{Counter, Env, Gauge, Histogram};

use pending::PendingReports;
pub use pending::{ReplicaEvent, Urgency};

pub struct IbrManager {
    env: Env,
    pending: PendingReports,
    sender: Option<Recipient<Wake>>,
    timer: Option<SpawnHandle>,
    reports: Counter,
    entries: Counter,
    latency: Histogram,
    backlog: Gauge,
}

/// Tells the sender that a report is due.
pub struct Wake;

impl Message for Wake {
    type Result = ();
}

/// Names the sender, in place of any earlier one.
pub struct Attach(pub Recipient<Wake>);

impl Message for Attach {
    type Result = ();
}

/// Asks for a report to send. There is none if nothing is pending, or nothing is due.
pub struct TakeReport(pub Urgency);

impl Message for TakeReport {
    type Result = Option<Report>;
}

/// Asks how many changes the NameNode has not acknowledged.
pub struct GetBacklog;

impl Message for GetBacklog {
    type Result = usize;
}

pub struct Report {
    pub storages: Vec<StorageChanges>,
    pub receipt: Receipt,
}

/// Stands for a report in flight. If it is dropped unacknowledged, for whatever reason, the entries go back.
pub struct Receipt {
    manager: Addr<IbrManager>,
    number: u64,
    acknowledged: bool,
}

struct Settle {
    number: u64,
    acknowledged: bool,
}

impl Message for Settle {
    type Result = ();
}

impl Receipt {
    pub fn acknowledge(mut self) {
        self.acknowledged = true;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.manager.do_send(Settle { number: self.number, acknowledged: self.acknowledged });
    }
}

impl IbrManager {
    pub fn start(env: &Env, namenode: &str, interval: Duration) -> Addr<Self> {
        let metrics = env.metrics().with_label("namenode", namenode);
        let manager = Self {
            env: env.clone(),
            pending: PendingReports::new(interval),
            sender: None,
            timer: None,
            reports: metrics.counter("ibr_reports", "Incremental block reports that the NameNode acknowledged"),
            entries: metrics.counter("ibr_entries", "Changes to replicas in those reports"),
            latency: metrics.histogram("ibr_latency_seconds", "From taking a report to its acknowledgement"),
            backlog: metrics.gauge("ibr_backlog", "Changes to replicas that the NameNode has not acknowledged"),
        };
        manager.backlog.set(0);
        env.start_actor(|_| manager)
    }

    fn wake_sender(&self) {
        if let Some(sender) = &self.sender {
            sender.do_send(Wake);
        }
    }

    /// Sets the timer if a report will fall due. The due time only ever moves later, so a running timer is never late.
    fn watch_due_time(&mut self, context: &mut Context<Self>) {
        let wait = self.pending.time_until_due(self.env.now()).filter(|wait| !wait.is_zero());
        let (Some(wait), None) = (wait, self.timer) else { return };
        self.timer = Some(context.run_later(wait, |manager, context| {
            manager.timer = None;
            match manager.pending.time_until_due(manager.env.now()) {
                Some(Duration::ZERO) => manager.wake_sender(),
                _ => manager.watch_due_time(context),
            }
        }));
    }
}

impl Actor for IbrManager {
    type Context = Context<Self>;
}

impl Handler<ReplicaEvent> for IbrManager {
    type Result = ();

    fn handle(&mut self, event: ReplicaEvent, context: &mut Context<Self>) {
        // In this order, a report that falls due between the two readings of the clock still wakes the sender.
        let wakes = self.pending.record(event);
        self.backlog.set(self.pending.backlog() as i64);
        self.watch_due_time(context);
        if wakes && self.pending.is_due(self.env.now()) {
            self.wake_sender();
        }
    }
}

impl Handler<Attach> for IbrManager {
    type Result = ();

    fn handle(&mut self, Attach(sender): Attach, _: &mut Context<Self>) {
        self.sender = Some(sender);
    }
}

impl Handler<TakeReport> for IbrManager {
    type Result = Option<Report>;

    fn handle(&mut self, TakeReport(urgency): TakeReport, context: &mut Context<Self>) -> Option<Report> {
        self.watch_due_time(context);
        let (number, storages) = self.pending.begin(urgency, self.env.now())?;
        Some(Report { storages, receipt: Receipt { manager: context.address(), number, acknowledged: false } })
    }
}

impl Handler<GetBacklog> for IbrManager {
    type Result = usize;

    fn handle(&mut self, _: GetBacklog, _: &mut Context<Self>) -> usize {
        self.pending.backlog()
    }
}

impl Handler<Settle> for IbrManager {
    type Result = ();

    fn handle(&mut self, Settle { number, acknowledged }: Settle, context: &mut Context<Self>) {
        if !acknowledged {
            self.pending.put_back(number);
        } else if let Some(delivered) = self.pending.acknowledge(number, self.env.now()) {
            self.reports.inc();
            self.entries.inc_by(delivered.entries as u64);
            self.latency.observe(delivered.latency);
        }
        self.backlog.set(self.pending.backlog() as i64);
        self.watch_due_time(context);
    }
}
