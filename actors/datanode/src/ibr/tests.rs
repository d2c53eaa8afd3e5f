use std::sync::Arc;

use howdah_protocol::hdfs::Block;
use howdah_protocol::hdfs::block_change::Status::{self, Deleted, Received, Receiving};
use howdah_runtime::sim::Sim;
use parking_lot::Mutex;

use super::*;

/// Notes the milliseconds at which it is woken.
struct Sender(Sim, Arc<Mutex<Vec<u128>>>);

impl Actor for Sender {
    type Context = Context<Self>;
}

impl Handler<Wake> for Sender {
    type Result = ();

    fn handle(&mut self, _: Wake, _: &mut Context<Self>) {
        self.1.lock().push(self.0.elapsed().as_millis());
    }
}

struct Bench {
    sim: Sim,
    manager: Addr<IbrManager>,
    wakes: Arc<Mutex<Vec<u128>>>,
}

fn with_interval(millis: u64, story: impl AsyncFnOnce(Bench)) {
    Sim::run(1, async |sim| {
        let manager = IbrManager::start(sim.env(), "nn", Duration::from_millis(millis));
        let sender = Sender(sim.clone(), Arc::default());
        let wakes = sender.1.clone();
        manager.do_send(Attach(sim.env().start_actor(|_| sender).recipient()));
        story(Bench { sim, manager, wakes }).await;
    });
}

impl Bench {
    fn event(&self, id: u64, status: Status) {
        self.event_on("disk", Block::new(id, 1, 0), status);
    }

    fn event_on(&self, storage: &str, block: Block, status: Status) {
        self.manager.do_send(ReplicaEvent { storage: storage.into(), block, status });
    }

    async fn take(&self, urgency: Urgency) -> Option<Report> {
        self.manager.send(TakeReport(urgency)).await.unwrap()
    }

    /// Takes a report and acknowledges it at once.
    async fn deliver(&self, urgency: Urgency) -> Option<Vec<(u64, Status)>> {
        let Report { storages, receipt } = self.take(urgency).await?;
        receipt.acknowledge();
        Some(storages.iter().flat_map(|it| &it.changes).map(|change| (change.block.id, change.status())).collect())
    }

    /// Lets time pass until `millis`, and returns the wake-ups since it was last asked.
    async fn wakes_by(&self, millis: u64) -> Vec<u128> {
        self.sim.env().sleep(Duration::from_millis(millis) - self.sim.elapsed()).await;
        std::mem::take(&mut self.wakes.lock())
    }

    /// Starts the interval at time 0.
    async fn first_report(&self) {
        self.event(0, Receiving);
        self.deliver(Urgency::IfDue).await.unwrap();
    }
}

#[test]
fn entries_are_filed_by_storage_and_the_newest_of_a_block_wins_whatever_its_generation() {
    with_interval(0, async |bench| {
        bench.event_on("left", Block::new(1, 5, 0), Receiving);
        bench.event_on("left", Block::new(1, 5, 9), Received);
        bench.event_on("emptied", Block::new(2, 6, 9), Received);
        bench.event_on("right", Block::new(2, 5, 0), Deleted);
        let storages = bench.take(Urgency::Now).await.unwrap().storages;
        let entries: Vec<_> = storages.iter().map(|it| (&it.storage_id[..], it.changes.clone())).collect();
        let only = |block, status: Status| vec![howdah_protocol::hdfs::BlockChange { block, status: status.into() }];
        assert_eq!(
            entries,
            [("left", only(Block::new(1, 5, 9), Received)), ("right", only(Block::new(2, 5, 0), Deleted))]
        );
    });
}

#[test]
fn received_sets_the_flag_and_wakes_the_sender() {
    with_interval(0, async |bench| {
        bench.event(1, Received);
        assert_eq!(bench.wakes_by(60_000).await, [0]);
        assert_eq!(bench.deliver(Urgency::IfDue).await.unwrap(), [(1, Received)]);
    });
}

#[test]
fn receiving_sets_the_flag_and_wakes_nobody() {
    with_interval(0, async |bench| {
        bench.event(1, Receiving);
        assert_eq!(bench.wakes_by(60_000).await, []);
        assert_eq!(bench.deliver(Urgency::IfDue).await.unwrap(), [(1, Receiving)]);
    });
}

#[test]
fn deleted_does_neither_and_rides_with_the_next_report() {
    with_interval(100, async |bench| {
        bench.first_report().await;
        bench.event(1, Deleted);
        assert_eq!(bench.wakes_by(60_000).await, []);
        assert_eq!(bench.deliver(Urgency::IfDue).await, None);
        bench.event(2, Received);
        assert_eq!(bench.deliver(Urgency::IfDue).await.unwrap(), [(1, Deleted), (2, Received)]);
    });
}

#[test]
fn a_timer_wakes_the_sender_once_when_the_interval_has_passed() {
    with_interval(100, async |bench| {
        bench.first_report().await;
        bench.event(1, Received);
        assert_eq!(bench.wakes_by(99).await, []);
        bench.event(2, Received);
        assert_eq!(bench.deliver(Urgency::IfDue).await, None);
        assert_eq!(bench.wakes_by(60_000).await, [100]);
        assert_eq!(bench.deliver(Urgency::IfDue).await.unwrap(), [(1, Received), (2, Received)]);
    });
}

#[test]
fn the_interval_counts_from_when_the_last_successful_report_began() {
    with_interval(100, async |bench| {
        bench.event(1, Receiving);
        let slow = bench.take(Urgency::IfDue).await.unwrap();
        bench.wakes_by(30).await;
        slow.receipt.acknowledge();
        bench.event(2, Received);
        bench.wakes_by(60).await;
        drop(bench.take(Urgency::Now).await.unwrap());
        assert_eq!(bench.wakes_by(60_000).await, [100]);
    });
}

#[test]
fn a_forced_report_ignores_flag_and_interval_and_starts_the_interval_anew() {
    with_interval(100, async |bench| {
        bench.first_report().await;
        bench.event(1, Deleted);
        assert_eq!(bench.deliver(Urgency::Now).await.unwrap(), [(1, Deleted)]);
        bench.event(2, Received);
        bench.wakes_by(40).await;
        assert_eq!(bench.deliver(Urgency::Now).await.unwrap(), [(2, Received)]);
        bench.event(3, Received);
        assert_eq!(bench.wakes_by(60_000).await, [140]);
    });
}

#[test]
fn nothing_pending_means_no_report_even_when_forced() {
    with_interval(0, async |bench| {
        assert_eq!(bench.deliver(Urgency::Now).await, None);
        bench.first_report().await;
        assert_eq!(bench.deliver(Urgency::Now).await, None);
    });
}

#[test]
fn a_failed_report_goes_back_except_where_a_newer_event_came_meanwhile() {
    with_interval(0, async |bench| {
        bench.event(1, Received);
        bench.event(2, Received);
        let report = bench.take(Urgency::IfDue).await.unwrap();
        bench.event_on("other", Block::new(2, 1, 0), Deleted);
        drop(report);
        assert_eq!(bench.deliver(Urgency::IfDue).await.unwrap(), [(1, Received), (2, Deleted)]);
    });
}

#[test]
fn a_failure_sets_the_flag_even_for_deletions_alone() {
    with_interval(0, async |bench| {
        bench.event(1, Deleted);
        drop(bench.take(Urgency::Now).await.unwrap());
        assert_eq!(bench.deliver(Urgency::IfDue).await.unwrap(), [(1, Deleted)]);
    });
}

#[test]
fn events_during_a_send_wake_the_sender_and_survive_the_acknowledgement() {
    with_interval(0, async |bench| {
        bench.event(1, Receiving);
        let report = bench.take(Urgency::IfDue).await.unwrap();
        bench.event(1, Received);
        assert_eq!(bench.wakes_by(10).await, [0]);
        report.receipt.acknowledge();
        assert_eq!(bench.deliver(Urgency::IfDue).await.unwrap(), [(1, Received)]);
    });
}

#[test]
fn a_late_receipt_of_a_replaced_sender_settles_nothing() {
    with_interval(0, async |bench| {
        bench.event(1, Received);
        let stale = bench.take(Urgency::Now).await.unwrap();
        let current = bench.take(Urgency::Now).await.unwrap();
        stale.receipt.acknowledge();
        drop(current);
        assert_eq!(bench.deliver(Urgency::IfDue).await.unwrap(), [(1, Received)]);
    });
}

#[test]
fn only_acknowledged_reports_count_in_the_metrics() {
    with_interval(0, async |bench| {
        bench.event(1, Received);
        bench.event(2, Deleted);
        drop(bench.take(Urgency::Now).await);
        let report = bench.take(Urgency::Now).await.unwrap();
        bench.wakes_by(250).await;
        let gauge = bench.sim.env().metrics().with_label("namenode", "nn").gauge("ibr_backlog", "");
        let backlog = async || (bench.manager.send(GetBacklog).await.unwrap(), gauge.get());
        assert_eq!(backlog().await, (2, 2));
        report.receipt.acknowledge();
        bench.wakes_by(300).await;
        assert_eq!(backlog().await, (0, 0));
        let metrics = bench.sim.env().metrics().render();
        for (series, value) in [("reports_total", "1"), ("entries_total", "2"), ("latency_seconds_sum", "0.25")] {
            assert!(metrics.contains(&format!("howdah_ibr_{series}{{namenode=\"nn\"}} {value}\n")), "{metrics}");
        }
    });
}
