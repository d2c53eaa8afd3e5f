use std::path::Path;
use std::time::Duration;

use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::{Block, Command};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Open, Settings};

use crate::ReportKind;
use crate::testing::*;

const TOLERATED: &str = "dfs.datanode.failed.volumes.tolerated";
const PERIOD: &str = "dfs.datanode.scan.period.hours";
const MINUTE: Duration = Duration::from_secs(60);

fn running(directories: &[&str], settings: Settings, story: impl AsyncFnOnce(&Sim, NameNode, Node)) {
    Sim::run(1, async |sim| {
        let namenode = NameNode::start(&sim);
        let node = Node::launch_on(&sim, directories, &[&namenode], &settings).await;
        node.handle.ready().await.unwrap();
        story(&sim, namenode, node).await;
    });
}

fn replicas_in(sim: &Sim, directory: &str) -> usize {
    sim.env().disk().list(finalized(directory).as_ref()).map_or(0, |files| files.len() / 2)
}

#[test]
fn each_pass_finds_the_damage_since_the_last_and_reports_it_once() {
    running(&["/a"], Settings::default().with(PERIOD, 1), async |sim, namenode, node| {
        for id in 1..=4 {
            Client::put(sim, id, &[&node], &content(1300)).await;
        }
        damage(sim, "a", 1, 1299);
        assert_eq!(namenode.damage_after(11 * MINUTE).await, [1]);
        sim.env().disk().remove_file(format!("{}/blk_4", finalized("a")).as_ref()).unwrap();
        assert_eq!(namenode.damage_after(58 * MINUTE).await, [0; 0]);
        assert_eq!(namenode.damage_after(2 * MINUTE).await, [4]);
    });
}

#[test]
fn the_scrubber_keeps_to_its_rate() {
    let settings = Settings::default().with("dfs.block.scanner.volume.bytes.per.second", "8k");
    running(&["/a"], settings, async |sim, namenode, node| {
        Client::put(sim, 1, &[&node], &content(1 << 20)).await;
        damage(sim, "a", 1, 1_000_000);
        assert_eq!(namenode.damage_after(11 * MINUTE).await, [0; 0]);
        assert_eq!(namenode.damage_after(MINUTE / 5).await, [1]);
    });
}

#[test]
fn a_negative_period_turns_the_scrubber_off() {
    running(&["/a"], Settings::default().with(PERIOD, -1), async |sim, namenode, node| {
        Client::put(sim, 1, &[&node], b"data").await;
        damage(sim, "a", 1, 0);
        assert_eq!(namenode.damage_after(20 * MINUTE).await, [0; 0]);
    });
}

#[test]
fn a_replica_whose_read_failed_is_reported_at_once_and_after_each_full_report_until_it_is_deleted() {
    running(&["/a"], Settings::default(), async |sim, namenode, node| {
        Client::put(sim, 1, &[&node], &content(1300)).await;
        let data = sim.env().disk().open(format!("{}/blk_1", finalized("a")).as_ref(), Open::Write);
        data.unwrap().set_size(1000).unwrap();
        Client::assert_refused(sim, &node, 1, "unexpected end of file").await;
        assert_eq!(namenode.damage_after(2 * A_BEAT).await, [1]);
        node.handle.trigger_block_report(ReportKind::Full).await.unwrap();
        namenode.script(|script| script.commands.push(Command::invalidate(POOL, vec![Block::new(1, GENERATION, 0)])));
        assert_eq!(namenode.damage_after(A_BEAT).await, [1]);
        node.handle.trigger_block_report(ReportKind::Full).await.unwrap();
        assert_eq!(namenode.damage_after(A_BEAT).await, [0; 0]);
    });
}

#[test]
fn a_full_directory_is_passed_over_and_used_again_when_it_has_room() {
    running(&["/a", "/b"], Settings::default(), async |sim, namenode, node| {
        sim.set_full(Some(Path::new("/a")));
        for id in 1..=4 {
            Client::put(sim, id, &[&node], b"data").await;
        }
        assert_eq!([replicas_in(sim, "a"), replicas_in(sim, "b")], [0, 4]);
        sim.env().sleep(2 * A_BEAT).await;
        let heartbeat = namenode.latest_heartbeat();
        assert_eq!((heartbeat.storages[0].remaining(), heartbeat.failed_volumes()), (0, 0));

        sim.set_full(None);
        sim.env().sleep(A_BEAT).await;
        for id in 5..=6 {
            Client::put(sim, id, &[&node], b"data").await;
        }
        assert_eq!([replicas_in(sim, "a"), replicas_in(sim, "b")], [1, 5]);
    });
}

#[test]
fn reserved_space_is_not_used() {
    running(&["/a"], Settings::default().with("dfs.datanode.du.reserved", "1t"), async |sim, _, node| {
        let reply = Client::connect(sim, &node).await.ask(Op::Write(write_request(1, &[]))).await;
        assert_eq!(reply.message(), "the disk of /a is full");
    });
}

#[test]
fn a_failed_directory_is_named_and_dropped_and_one_too_many_stops_the_node() {
    running(&["/a", "/b", "/c"], Settings::default().with(TOLERATED, 1), async |sim, namenode, node| {
        for id in 1..=3 {
            Client::put(sim, id, &[&node], b"data").await;
        }
        sim.env().disk().remove_dir_all(Path::new("/a")).unwrap();
        sim.env().sleep(2 * A_BEAT).await;
        let heartbeat = namenode.latest_heartbeat();
        assert_eq!((heartbeat.storages.len(), heartbeat.failed_volumes()), (2, 1));
        assert_eq!(heartbeat.volume_failures.unwrap().directories, ["/a"]);
        node.handle.trigger_block_report(ReportKind::Full).await.unwrap();
        let Some((_, Seen::Full { replicas, .. })) = namenode.timed_calls().pop() else { panic!("no full report") };
        assert_eq!(replicas.iter().map(|replica| replica.id).collect::<Vec<_>>(), [2, 3]);
        let refusal = Client::get(sim, &node, 1).await.unwrap_err();
        assert!(format!("{refusal:?}").contains("/a has failed"), "{refusal:?}");
        Client::put(sim, 1, &[&node], b"again").await;
        assert_eq!(Client::get(sim, &node, 1).await.unwrap(), b"again");

        sim.env().disk().remove_dir_all(Path::new("/b")).unwrap();
        assert!(
            node.env.failed().await.contains(&format!("/b has failed, which is one directory more than {TOLERATED}"))
        );
    });
}

#[test]
fn a_directory_that_is_broken_at_the_start_counts_as_failed() {
    Sim::run(1, async |sim| {
        sim.env().disk().create_dir_all(Path::new("/a/current/VERSION")).unwrap();
        let namenode = NameNode::start(&sim);
        let node = Node::launch_on(&sim, &["/a", "/b"], &[&namenode], &Settings::default().with(TOLERATED, -1)).await;
        node.handle.ready().await.unwrap();
        assert_eq!(namenode.latest_heartbeat().volume_failures.unwrap().directories, ["/a"]);
        Client::put(&sim, 1, &[&node], b"data").await;
    });
}
