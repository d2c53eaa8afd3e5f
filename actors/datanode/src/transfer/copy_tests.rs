use howdah_protocol::hdfs::block_change::Status::Received;
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{Block, Command, OpHeader, Token, TransferBlock, WriteBlock};
use howdah_runtime::sim::Sim;

use super::*;
use crate::testing::*;

/// A node that takes no orders, so that those of the NameNode reach the one that is meant.
async fn separate_node(sim: &Sim, name: &str) -> (NameNode, Node) {
    let namenode = NameNode::start(sim);
    let node = Node::ready(sim, name, &namenode).await;
    (namenode, node)
}

fn order(namenode: &NameNode, blocks: impl IntoIterator<Item = Block>, targets: &[&Node]) {
    let targets: Vec<_> = targets.iter().map(|node| (node.handle.id().clone().into(), "DS-any".to_owned())).collect();
    let copies = blocks.into_iter().map(|block| (block, targets.clone())).collect();
    namenode.script(|script| script.commands.push(Command::transfer(POOL, copies)));
}

async fn transfer(sim: &Sim, source: &Node, target: &Node) -> OpReply {
    let header = OpHeader::new(block(1), Token::default(), "writer");
    let request = TransferBlock { header, targets: vec![target.handle.id().clone().into()], ..Default::default() };
    Client::connect(sim, source).await.ask(Op::Transfer(request)).await
}

/// Starts a copy as a DataNode does, with the first 512 bytes of 1000.
async fn half_a_copy(sim: &Sim, target: &Node) -> Client {
    let mut request = write_request(1, &[]);
    (request.header.client, request.header.base.block.length) = (String::new(), Some(1000));
    let (mut source, mut op) = (Client::connect(sim, target).await, Vec::new());
    Op::Write(request).put(&mut op);
    source.0.output.send(&op).await.unwrap();
    source.send(packet(0, 0, &content(512), Mark::Plain)).await;
    sim.env().sleep(MOMENT).await;
    source
}

fn temporary_files(sim: &Sim, directory: &str) -> usize {
    sim.env().disk().list(format!("/{directory}/current/{POOL}/tmp").as_ref()).map_or(0, |files| files.len())
}

#[test]
fn an_ordered_copy_reaches_each_target_is_reported_and_outlives_a_power_loss() {
    Sim::run(1, async |sim| {
        let ((orders, a), (_, b)) = (separate_node(&sim, "a").await, separate_node(&sim, "b").await);
        let (reports, c) = separate_node(&sim, "c").await;
        let data = content(700_000);
        Client::put(&sim, 1, &[&a], &data).await;
        order(&orders, [Block::new(1, GENERATION, 700_000)], &[&b, &c]);
        assert!(reports.calls_after(A_BEAT).await.contains(&Seen::Incremental(vec![(1, Received)])));
        c.env.kill().await;
        sim.power_loss("/c");
        for node in [&b, &Node::ready(&sim, "c", &reports).await] {
            assert!(Client::get(&sim, node, 1).await.unwrap() == data);
        }
    });
}

#[test]
fn a_whole_replica_that_a_start_found_unfinished_is_copied_too() {
    Sim::run(1, async |sim| {
        let ((orders, a), (_, b)) = (separate_node(&sim, "a").await, separate_node(&sim, "b").await);
        Client::create(&sim, 1, &[&a]).await.write(0, b"data", Mark::Plain).await;
        a.env.kill().await;
        let _restarted = Node::ready(&sim, "a", &orders).await;
        order(&orders, [Block::new(1, GENERATION, 4)], &[&b]);
        sim.env().sleep(A_BEAT).await;
        assert_eq!(Client::get(&sim, &b, 1).await.unwrap(), b"data");
    });
}

#[test]
fn a_source_reports_its_replica_if_that_is_corrupt_or_short_and_the_target_keeps_nothing() {
    Sim::run(1, async |sim| {
        let ((namenode, a), (_, b)) = (separate_node(&sim, "a").await, separate_node(&sim, "b").await);
        for id in 1..=3 {
            Client::put(&sim, id, &[&a], &content(600_000)).await;
        }
        damage(&sim, "a", 1, 599_999);
        let out_of_date = Block::new(3, GENERATION - 1, 700_000);
        order(&namenode, [Block::new(1, GENERATION, 600_000), Block::new(2, GENERATION, 600_001), out_of_date], &[&b]);
        assert_eq!(namenode.damage_after(2 * A_BEAT).await, [2, 1]);
        for id in 1..=3 {
            Client::assert_refused(&sim, &b, id, "has no replica").await;
        }
        assert_eq!(temporary_files(&sim, "b"), 0);
    });
}

#[test]
fn only_a_few_copies_run_at_once_and_heartbeats_count_them_all() {
    Sim::run(1, async |sim| {
        let (namenode, a) = separate_node(&sim, "a").await;
        let (silent, listener) = (sim.env().role("silent"), sim.env().listen(([127, 0, 0, 1], 0).into()).unwrap());
        let mut target = a.handle.id().clone();
        target.transfer_port = listener.address().port().into();
        let callers = Watched::new(Vec::new());
        let held = callers.clone();
        silent.serve(listener, Placement::Home, move |stream| {
            held.update(|streams| streams.push(stream));
            std::future::ready(Ok(()))
        });
        Client::put(&sim, 1, &[&a], b"data").await;
        let copies = vec![(Block::new(1, GENERATION, 4), vec![(target.into(), String::new())]); 6];
        namenode.script(|script| script.commands.push(Command::transfer(POOL, copies)));
        for (running, left) in [(copy::CONCURRENT_COPIES, 6), (2, 2), (0, 0)] {
            sim.env().sleep(2 * A_BEAT).await;
            assert_eq!(namenode.latest_heartbeat().copies_in_progress(), left);
            assert_eq!(callers.update(std::mem::take).len(), running);
        }
    });
}

#[test]
fn a_copy_is_not_served_until_it_is_whole_and_one_that_is_cut_off_leaves_nothing() {
    Sim::run(1, async |sim| {
        let (namenode, a) = separate_node(&sim, "a").await;
        let mut source = half_a_copy(&sim, &a).await;
        Client::assert_refused(&sim, &a, 1, "has no replica").await;
        source.send(packet(1, 512, &[], Mark::Last)).await;
        assert!(source.0.input.message::<OpReply>().await.unwrap().message().ends_with("did not arrive whole"));
        assert_eq!(temporary_files(&sim, "a"), 0);

        let _source = half_a_copy(&sim, &a).await;
        assert_eq!(temporary_files(&sim, "a"), 2);
        a.env.kill().await;
        let a = Node::ready(&sim, "a", &namenode).await;
        Client::assert_refused(&sim, &a, 1, "has no replica").await;
        assert_eq!(temporary_files(&sim, "a"), 0);
    });
}

#[test]
fn a_node_that_joins_a_pipeline_gets_the_open_replica_and_the_writer_goes_on() {
    on_three_nodes(async |sim, [a, b, c]| {
        let data = content(3000);
        let mut old = Client::create(sim, 1, &[a, b]).await;
        old.write(0, &data[..700], Mark::Plain).await;
        b.env.kill().await;
        assert_eq!(old.try_write(512, &data[512..2048], Mark::Plain).await, [Status::Success, Status::Error]);
        assert!(transfer(sim, a, b).await.message().starts_with("the copy failed: cannot connect"));
        assert!(transfer(sim, a, c).await.is_success());

        let mut new = Client::connect(sim, a).await;
        let (stage, min_bytes_received, max_bytes_received) = (Stage::StreamingRecovery.into(), 700, 2048);
        let request = WriteBlock { stage, min_bytes_received, max_bytes_received, ..write_request(1, &[c]) };
        assert!(new.ask(Op::Write(WriteBlock { new_generation: 1002, ..request })).await.is_success());
        new.write(512, &data[512..], Mark::Last).await;
        assert_eq!(Client::get(sim, c, 1).await.unwrap(), data);
    });
}

#[test]
fn a_copy_replaces_a_stale_replica_and_fences_its_writer_but_leaves_a_sound_one() {
    on_three_nodes(async |sim, [a, b, c]| {
        let mut stale = Client::create(sim, 1, &[b]).await;
        stale.write(0, b"da", Mark::Plain).await;
        Client::put(sim, 1, &[a], b"data").await;
        assert!(transfer(sim, a, b).await.is_success());
        assert_eq!(stale.try_write(0, b"dawn", Mark::Last).await, [Status::Error]);
        assert_eq!(Client::get(sim, b, 1).await.unwrap(), b"data");
        assert!(transfer(sim, a, b).await.message().contains("already has a replica of blk_1_1001"));

        let mut newer = Client::connect(sim, c).await;
        assert!(newer.ask(Op::Write(WriteBlock { new_generation: 1002, ..write_request(1, &[]) })).await.is_success());
        newer.write(0, b"new", Mark::Last).await;
        assert!(!transfer(sim, a, c).await.is_success());
        assert!(transfer(sim, c, a).await.is_success());
        assert_eq!(Client::get(sim, a, 1).await.unwrap(), b"new");
        assert_eq!(sim.env().disk().list(finalized("a").as_ref()).unwrap().len(), 2);
    });
}
