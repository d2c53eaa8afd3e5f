use std::time::Duration;

use howdah_protocol::hdfs::block_change::Status::{Deleted, Received, Receiving};
use howdah_protocol::hdfs::block_list::ReportedReplica;
use howdah_protocol::hdfs::{Block, NO_DELETION_REPORT, ReplicaState};
use howdah_runtime::Settings;
use howdah_runtime::sim::Sim;

use super::*;
use crate::testing::Seen::{self, Handshake, Incremental, Register};
use crate::testing::{Client, GENERATION, MOMENT, NameNode, Node, POOL, namespace};

const BEAT: Duration = Duration::from_secs(3);
const BEAT_PLAIN: Seen = Seen::Heartbeat { asks_lease: false };
const BEAT_ASKING: Seen = Seen::Heartbeat { asks_lease: true };
const IBR: &str = "blockReceivedAndDeleted";
const INTERVAL: &str = "dfs.blockreport.incremental.intervalMsec";

struct Panic;

impl Message for Panic {
    type Result = ();
}

impl Handler<Panic> for BpServiceActor {
    type Result = ();

    fn handle(&mut self, _: Panic, _: &mut Context<Self>) {
        panic!("on purpose");
    }
}

/// A full report of finalized replicas that [`put`] wrote.
fn full(lease: u64, ids: &[u64]) -> Seen {
    let replica = |&id| ReportedReplica { id, generation: GENERATION, length: 4, state: ReplicaState::Finalized };
    Seen::Full { lease, replicas: ids.iter().map(replica).collect() }
}

async fn put(sim: &Sim, node: &Node, id: u64) {
    Client::put(sim, id, &[node], b"data").await;
}

/// Runs `story` on a DataNode that has just become ready.
fn registered(settings: Settings, story: impl AsyncFnOnce(&Sim, NameNode, Node)) {
    Sim::run(1, async |sim| {
        let namenode = NameNode::start(&sim);
        let node = Node::launch(&sim, "a", &[&namenode], &settings).await;
        node.handle.ready().await.unwrap();
        namenode.timed_calls();
        story(&sim, namenode, node).await;
    });
}

/// As [`registered`], with block 1 reported, and block 2 held back by an interval of an hour.
fn with_a_report_held_back(story: impl AsyncFnOnce(NameNode, Node)) {
    registered(Settings::default().with(INTERVAL, 3_600_000), async |sim, namenode, node| {
        put(sim, &node, 1).await;
        put(sim, &node, 2).await;
        assert_eq!(namenode.calls_after(MOMENT).await, [Incremental(vec![(1, Received)])]);
        story(namenode, node).await;
    });
}

#[test]
fn a_start_is_handshake_registration_heartbeat_and_full_report_with_no_wait() {
    Sim::run(1, async |sim| {
        let namenode = NameNode::start(&sim);
        Node::ready(&sim, "a", &namenode).await;
        assert!(sim.elapsed() < MOMENT);
        assert_eq!(namenode.calls_after(MOMENT).await, [Handshake, Register, BEAT_ASKING, full(77, &[])]);
    });
}

#[test]
fn an_idle_datanode_sends_a_heartbeat_every_three_seconds_and_nothing_else() {
    registered(Settings::default(), async |sim, namenode, _| {
        sim.env().sleep(3 * BEAT + MOMENT).await;
        let calls: Vec<_> = namenode.timed_calls().into_iter().map(|(at, call)| (at.as_secs(), call)).collect();
        assert_eq!(calls, [(3, BEAT_PLAIN), (6, BEAT_PLAIN), (9, BEAT_PLAIN)]);
    });
}

#[test]
fn a_full_report_follows_every_six_hours() {
    registered(Settings::default().with("dfs.heartbeat.interval", "5m"), async |sim, namenode, _| {
        sim.env().sleep(Duration::from_secs(12 * 3600 + 1)).await;
        let reports = namenode.timed_calls().into_iter().filter(|(_, call)| *call == full(77, &[]));
        let [first, second] = reports.map(|(at, _)| at.as_secs()).collect::<Vec<_>>()[..] else { panic!("not two") };
        assert_eq!(second - first, 6 * 3600);
    });
}

#[test]
fn a_namenode_can_summon_a_heartbeat_and_its_restart_is_noticed_without_one() {
    Sim::run(1, async |sim| {
        let namenode = NameNode::start(&sim);
        namenode.script(|script| script.serves_await_commands = true);
        let settings = Settings::default().with("dfs.heartbeat.interval", "1h");
        Node::launch(&sim, "a", &[&namenode], &settings).await.handle.ready().await.unwrap();
        for pause in [1, 100] {
            namenode.calls_after(Duration::from_secs(pause)).await;
            namenode.script(|script| script.commands.push(Command::invalidate(POOL, Vec::new())));
            assert_eq!(namenode.calls_after(MOMENT).await, [BEAT_PLAIN]);
        }
        namenode.env.kill().await;
        let restarted = NameNode::start_on(&sim, namenode.address.port());
        assert_eq!(restarted.calls_after(3 * MOMENT).await, [Handshake, Register, BEAT_ASKING, full(77, &[])]);
    });
}

#[test]
fn the_full_report_waits_for_a_lease() {
    Sim::run(1, async |sim| {
        let namenode = NameNode::start(&sim);
        namenode.script(|script| script.lease = 0);
        let node = Node::launch(&sim, "a", &[&namenode], &Settings::default()).await;
        assert!(matches!(
            sim.env().timeout(BEAT + MOMENT, node.handle.ready()).await,
            Err(howdah_runtime::TimedOut(_))
        ));
        assert_eq!(namenode.calls_after(MOMENT).await, [Handshake, Register, BEAT_ASKING, BEAT_ASKING]);
        namenode.script(|script| script.lease = 5);
        assert_eq!(namenode.calls_after(2 * BEAT).await, [BEAT_ASKING, full(5, &[]), BEAT_PLAIN]);
    });
}

#[test]
fn a_finished_block_is_reported_at_once_and_an_open_one_after_the_next_heartbeat() {
    registered(Settings::default(), async |sim, namenode, node| {
        put(sim, &node, 1).await;
        assert_eq!(namenode.calls_after(MOMENT).await, [Incremental(vec![(1, Received)])]);
        let _open = Client::create(sim, 2, &[&node]).await;
        assert_eq!(namenode.calls_after(BEAT).await, [BEAT_PLAIN, Incremental(vec![(2, Receiving)])]);
    });
}

#[test]
fn the_interval_gathers_blocks_into_one_report() {
    registered(Settings::default().with(INTERVAL, 500), async |sim, namenode, node| {
        for id in 1..=3 {
            put(sim, &node, id).await;
        }
        sim.env().sleep(BEAT / 2).await;
        let [(first_at, _), (second_at, second)] = &namenode.timed_calls()[..] else { panic!("not two calls") };
        assert_eq!(*second, Incremental(vec![(2, Received), (3, Received)]));
        assert!((*second_at - *first_at).as_millis().abs_diff(500) <= 2);
    });
}

#[test]
fn a_heartbeat_sends_what_is_pending_whatever_the_interval() {
    with_a_report_held_back(async |namenode, _| {
        assert_eq!(namenode.calls_after(2 * BEAT).await, [BEAT_PLAIN, Incremental(vec![(2, Received)]), BEAT_PLAIN]);
    });
}

#[test]
fn a_trigger_sends_what_is_pending_and_makes_no_call_for_nothing() {
    with_a_report_held_back(async |namenode, node| {
        node.handle.trigger_block_report(ReportKind::Incremental).await.unwrap();
        assert_eq!(namenode.timed_calls()[0].1, Incremental(vec![(2, Received)]));
        node.handle.trigger_block_report(ReportKind::Incremental).await.unwrap();
        assert_eq!(namenode.calls_after(MOMENT).await, []);
    });
}

#[test]
fn a_full_report_first_sends_what_is_pending() {
    with_a_report_held_back(async |namenode, node| {
        node.handle.trigger_block_report(ReportKind::Full).await.unwrap();
        assert_eq!(namenode.calls_after(MOMENT).await, [Incremental(vec![(2, Received)]), full(0, &[1, 2])]);
    });
}

#[test]
fn blocks_that_finish_during_a_send_go_together_in_the_next() {
    registered(Settings::default(), async |sim, namenode, node| {
        namenode.script(|script| script.holding = Some(IBR));
        for id in 1..=3 {
            put(sim, &node, id).await;
        }
        assert_eq!(namenode.calls_after(MOMENT).await, [Incremental(vec![(1, Received)])]);
        namenode.script(|script| script.holding = None);
        assert_eq!(namenode.calls_after(MOMENT).await, [Incremental(vec![(2, Received), (3, Received)])]);
    });
}

#[test]
fn after_a_failed_report_it_registers_again_and_sends_heartbeat_incremental_and_full_report() {
    registered(Settings::default(), async |sim, namenode, node| {
        namenode.script(|script| script.failing = Some(IBR));
        put(sim, &node, 1).await;
        let report = Incremental(vec![(1, Received)]);
        assert_eq!(namenode.calls_after(MOMENT).await, std::slice::from_ref(&report));
        namenode.script(|script| script.failing = None);
        assert_eq!(namenode.calls_after(2 * MOMENT).await, [Handshake, Register, BEAT_ASKING, report, full(77, &[1])]);
    });
}

#[test]
fn a_panic_with_a_report_in_flight_loses_no_entry() {
    registered(Settings::default(), async |sim, namenode, node| {
        namenode.script(|script| script.holding = Some(IBR));
        put(sim, &node, 1).await;
        put(sim, &node, 2).await;
        assert_eq!(namenode.calls_after(MOMENT).await, [Incremental(vec![(1, Received)])]);

        node.handle.services[0].actor.address().await.send(Panic).await.unwrap_err();
        namenode.script(|script| script.holding = None);
        let again = Incremental(vec![(1, Received), (2, Received)]);
        assert_eq!(
            namenode.calls_after(3 * MOMENT).await,
            [Handshake, Register, BEAT_ASKING, again, full(77, &[1, 2])]
        );

        put(sim, &node, 3).await;
        assert_eq!(namenode.calls_after(MOMENT).await, [Incremental(vec![(3, Received)])]);
    });
}

#[test]
fn restarts_back_off_until_the_namenode_answers() {
    Sim::run(1, async |sim| {
        let namenode = NameNode::start(&sim);
        namenode.script(|script| script.failing = Some("versionRequest"));
        let node = Node::launch(&sim, "a", &[&namenode], &Settings::default()).await;
        sim.env().sleep(Duration::from_secs(10)).await;
        let pauses: Vec<_> = namenode.timed_calls().windows(2).map(|it| (it[1].0 - it[0].0).as_millis()).collect();
        assert!(pauses.len() >= 8, "{pauses:?}");
        // Jitter takes up to half off each bound, and the call itself adds a few milliseconds.
        let bounds = [50, 100, 200, 400, 800, 1600].into_iter().chain(std::iter::repeat(3000));
        assert!(pauses.iter().zip(bounds).all(|(pause, bound)| (bound / 2..bound + 10).contains(pause)), "{pauses:?}");
        namenode.script(|script| script.failing = None);
        node.handle.ready().await.unwrap();
    });
}

#[test]
fn told_to_register_it_does_so_at_once_but_does_not_spin() {
    registered(Settings::default(), async |_, namenode, _| {
        namenode.script(|script| script.commands.push(Command::register()));
        assert_eq!(
            namenode.calls_after(BEAT + MOMENT).await,
            [BEAT_PLAIN, Handshake, Register, BEAT_ASKING, full(77, &[])]
        );
        namenode.script(|script| script.forgetful = true);
        let registrations = namenode.calls_after(2 * BEAT).await.into_iter().filter(|call| *call == Register);
        // One at once, and one after each pause that fits in a beat: five of the longest, or six of the shortest.
        assert!(matches!(registrations.count(), 6 | 7));
    });
}

#[test]
fn an_invalidated_replica_is_deleted_unless_it_is_newer_and_reported_unless_the_namenode_declines() {
    registered(Settings::default(), async |sim, namenode, node| {
        for id in 1..=3 {
            put(sim, &node, id).await;
        }
        namenode.calls_after(MOMENT).await;
        let blocks =
            [(1, GENERATION, 4), (2, GENERATION, NO_DELETION_REPORT), (3, GENERATION - 1, 4), (4, GENERATION, 4)];
        let blocks = blocks.map(|(id, generation, length)| Block::new(id, generation, length));
        namenode.script(|script| script.commands.push(Command::invalidate(POOL, blocks.into())));
        let mut calls = namenode.calls_after(2 * BEAT).await;
        calls.retain(|call| *call != BEAT_PLAIN);
        assert_eq!(calls, [Incremental(vec![(1, Deleted)])]);
        node.handle.trigger_block_report(ReportKind::Full).await.unwrap();
        assert_eq!(namenode.calls_after(MOMENT).await, [full(0, &[3])]);
    });
}

#[test]
fn a_full_report_leaves_out_a_replica_whose_deletion_still_waits_for_the_disk() {
    for seed in 0..20 {
        Sim::run(seed, async |sim| {
            let namenode = NameNode::start(&sim);
            let node = Node::ready(&sim, "a", &namenode).await;
            put(&sim, &node, 1).await;
            put(&sim, &node, 2).await;
            node.env.kill().await;
            let blocks = vec![Block::new(1, GENERATION, 4), Block::new(2, GENERATION - 1, 4)];
            namenode.script(|script| script.commands.push(Command::invalidate(POOL, blocks)));
            Node::ready(&sim, "a", &namenode).await;
            let last_report =
                namenode.calls_after(MOMENT).await.into_iter().rfind(|it| matches!(it, Seen::Full { .. }));
            assert_eq!(last_report, Some(full(77, &[2])), "seed {seed}");
        });
    }
}

#[test]
fn a_standby_namenode_is_not_obeyed() {
    registered(Settings::default(), async |sim, namenode, node| {
        put(sim, &node, 1).await;
        let command = Command::invalidate(POOL, vec![Block::new(1, GENERATION, 4)]);
        namenode.script(|script| (script.state, script.commands) = (HaState::Standby, vec![command]));
        namenode.calls_after(2 * BEAT).await;
        assert_eq!(Client::get(sim, &node, 1).await.unwrap(), b"data");
    });
}

#[test]
fn a_namenode_that_hangs_delays_no_report_to_another() {
    Sim::run(1, async |sim| {
        let (hung, sound) = (NameNode::start(&sim), NameNode::start(&sim));
        let node = Node::launch(&sim, "a", &[&hung, &sound], &Settings::default()).await;
        node.handle.ready().await.unwrap();
        hung.script(|script| script.holding = Some(IBR));
        for id in 1..=2 {
            put(&sim, &node, id).await;
            assert_eq!(sound.calls_after(MOMENT).await.last(), Some(&Incremental(vec![(id, Received)])));
        }
        hung.script(|script| script.holding = None);
        assert_eq!(hung.calls_after(MOMENT).await.last(), Some(&Incremental(vec![(2, Received)])));
    });
}

#[test]
fn a_namenode_of_another_cluster_stops_the_datanode_with_the_cause() {
    registered(Settings::default(), async |sim, namenode, node| {
        node.env.kill().await;
        namenode.script(|script| script.namespace = namespace("theirs"));
        let node = Node::launch(sim, "a", &[&namenode], &Settings::default()).await;
        let error = node.handle.ready().await.unwrap_err().to_string();
        assert!(
            error.ends_with(r#"has clusterID "ours", not "theirs": the directory belongs to another cluster"#),
            "{error}"
        );
        assert_eq!(namenode.calls_after(BEAT).await, [Handshake]);
    });
}
