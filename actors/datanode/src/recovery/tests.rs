use std::time::Duration;

use howdah_protocol::hdfs::ReplicaState::Rwr;
use howdah_protocol::hdfs::{Command, GetReplicaVisibleLength, Status};
use howdah_runtime::Open;
use howdah_runtime::sim::Sim;

use super::*;
use crate::testing::{Client, GENERATION, Mark, NameNode, Node, POOL, Seen, block, cluster, content, write_request};

fn recovering(recovery_id: u64, nodes: &[&Node]) -> RecoveringBlock {
    let locations = nodes.iter().map(|node| node.handle.id().clone().into()).collect();
    RecoveringBlock {
        recovery_id,
        block: LocatedBlock { block: block(1), locations, ..LocatedBlock::default() },
        ..RecoveringBlock::default()
    }
}

/// Has whichever node sends the next heartbeat lead a recovery, and returns what it commits.
async fn recover(namenode: &NameNode, recovery_id: u64, nodes: &[&Node]) -> Option<CommitBlockSynchronization> {
    order(namenode, recovering(recovery_id, nodes)).await
}

async fn order(namenode: &NameNode, recovering: RecoveringBlock) -> Option<CommitBlockSynchronization> {
    namenode.script(|script| script.commands.push(Command::recover(vec![recovering])));
    let calls = namenode.calls_after(Duration::from_secs(4)).await;
    calls.into_iter().find_map(|call| if let Seen::Commit(commit) = call { Some(commit) } else { None })
}

async fn call<R: Rpc<Reply: Message + Default> + Message>(
    sim: &Sim,
    node: &Node,
    request: R,
) -> Result<R::Reply, RemoteError> {
    node.call_as(sim, "test", request).await
}

/// Leaves an open replica of block 1 on one node.
async fn flush(sim: &Sim, node: &Node, length: usize) -> Client {
    let mut client = Client::create(sim, 1, &[node]).await;
    client.write(0, &content(length), Mark::Plain).await;
    client
}

fn ids(nodes: &[&Node]) -> Vec<DatanodeId> {
    nodes.iter().map(|node| node.handle.id().clone()).collect()
}

#[test]
fn recovery_fences_the_writer_and_cuts_the_live_replicas_to_one_length() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, c]) = cluster(&sim).await;
        let mut writers = [flush(&sim, &a, 2000).await, flush(&sim, &b, 700).await, flush(&sim, &c, 600).await];
        c.env.kill().await;
        let commit = recover(&namenode, 1005, &[&a, &b, &c]).await.unwrap();
        assert_eq!((commit.new_generation, commit.new_length, commit.close_file), (1005, 700, true));
        assert_eq!((commit.nodes, commit.storage_ids.len(), commit.delete_block), (ids(&[&a, &b]), 2, false));
        assert_eq!(writers[1].try_write(512, &content(900)[512..], Mark::Plain).await, [Status::Error]);
        for node in [&a, &b] {
            assert_eq!(Client::get(&sim, node, 1).await.unwrap(), content(700));
        }
    });
}

#[test]
fn a_replica_that_is_shorter_than_a_finalized_one_is_replaced_by_a_copy() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, c]) = cluster(&sim).await;
        Client::put(&sim, 1, &[&a], &content(900)).await;
        let _writers = [flush(&sim, &b, 900).await, flush(&sim, &c, 512).await];
        let commit = recover(&namenode, 1005, &[&a, &b, &c]).await.unwrap();
        assert_eq!((commit.new_length, commit.nodes), (900, ids(&[&a, &b])));
        assert_eq!(Client::get(&sim, &c, 1).await.unwrap(), content(900));
    });
}

#[test]
fn a_block_without_bytes_is_dropped_but_not_one_whose_nodes_are_all_down() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, c]) = cluster(&sim).await;
        let _writer = flush(&sim, &a, 0).await;
        c.env.kill().await;
        assert_eq!(recover(&namenode, 1005, &[&c]).await, None);
        assert!(recover(&namenode, 1006, &[&a, &b]).await.unwrap().delete_block);
    });
}

#[test]
fn only_a_second_attempt_leaves_a_block_on_one_node_while_another_is_silent() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, _]) = cluster(&sim).await;
        let _writers = (flush(&sim, &a, 100).await, flush(&sim, &b, 100).await);
        let (first, second) = (recovering(1005, &[&a, &b]), recovering(1006, &[&a, &b]));
        b.env.kill().await;
        assert_eq!(order(&namenode, RecoveringBlock { is_first_attempt: Some(true), ..first }).await, None);
        let commit = order(&namenode, second).await.unwrap();
        assert_eq!((commit.new_length, commit.nodes), (100, vec![a.handle.id().clone()]));
    });
}

#[test]
fn a_writer_that_comes_after_its_block_was_dropped_is_refused() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, _]) = cluster(&sim).await;
        assert!(recover(&namenode, 1005, &[&a, &b]).await.unwrap().delete_block);
        for node in [&a, &b] {
            let reply = Client::connect(&sim, node).await.ask(Op::Write(write_request(1, &[]))).await;
            assert!(!reply.is_success() && reply.message().contains("held by a later recovery"), "{reply:?}");
        }
        Client::put(&sim, 2, &[&a, &b], &content(10)).await;
    });
}

#[test]
fn a_later_recovery_takes_over_from_an_earlier_one() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, _]) = cluster(&sim).await;
        let _writers = [flush(&sim, &a, 10).await, flush(&sim, &b, 10).await];
        call(&sim, &a, InitReplicaRecovery { block: recovering(1006, &[]) }).await.unwrap();
        assert_eq!(recover(&namenode, 1005, &[&a, &b]).await, None);
        let update =
            UpdateReplicaUnderRecovery { block: block(1), recovery_id: 1005, new_length: 1, new_block_id: None };
        assert_eq!(call(&sim, &a, update).await.unwrap_err().message, "blk_1_1001 is not held by recovery 1005");
        assert_eq!(recover(&namenode, 1007, &[&a, &b]).await.unwrap().new_length, 10);
    });
}

#[test]
fn flushed_bytes_stay_visible_across_a_restart_and_are_recovered() {
    Sim::run(1, async |sim| {
        let namenode = NameNode::start(&sim);
        let node = Node::ready(&sim, "a", &namenode).await;
        let visible = async |node, block| call(&sim, node, GetReplicaVisibleLength { block }).await.map(|it| it.length);
        assert!(visible(&node, block(1)).await.unwrap_err().is(exception::REPLICA_NOT_FOUND));
        let _writer = flush(&sim, &node, 700).await;
        assert_eq!(visible(&node, block(1)).await, Ok(700));

        node.env.kill().await;
        let restarted = Node::ready(&sim, "a", &namenode).await;
        assert_eq!(restarted.handle.id().uuid, node.handle.id().uuid);
        let Some((_, Seen::Full { replicas, .. })) = namenode.timed_calls().pop() else { panic!("no full report") };
        assert_eq!((replicas[0].state, replicas[0].generation, replicas[0].length), (Rwr, GENERATION, 700));
        assert_eq!(visible(&restarted, block(1)).await, Ok(700));
        assert_eq!(Client::get(&sim, &restarted, 1).await.unwrap(), content(700));
        assert_eq!(recover(&namenode, 1005, &[&restarted]).await.unwrap().new_length, 700);
    });
}

#[test]
fn a_truncate_cuts_finalized_replicas_and_finishes_one_that_was_half_done() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, c]) = cluster(&sim).await;
        Client::put(&sim, 1, &[&a, &b, &c], &content(2000)).await;
        let truncate = async |id, length, nodes: &[&Node]| {
            let truncate_to = Some(Block::new(1, id, length));
            order(&namenode, RecoveringBlock { truncate_to, ..recovering(id, nodes) }).await
        };
        assert_eq!(truncate(1004, 2001, &[&a, &b, &c]).await, None);
        truncate(1005, 700, &[&a]).await.unwrap();
        let commit = truncate(1006, 700, &[&a, &b, &c]).await.unwrap();
        assert_eq!((commit.new_generation, commit.new_length, commit.nodes), (1006, 700, ids(&[&a, &b, &c])));
        for node in [&a, &b, &c] {
            assert_eq!(Client::get(&sim, node, 1).await.unwrap(), content(700));
        }
    });
}

#[test]
fn a_truncate_into_a_copy_leaves_the_original_whole_and_can_be_repeated() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, c]) = cluster(&sim).await;
        Client::put(&sim, 1, &[&a, &b, &c], &content(2000)).await;
        for id in [1005, 1006] {
            let truncate_to = Some(Block::new(2, id, 700));
            let commit =
                order(&namenode, RecoveringBlock { truncate_to, ..recovering(id, &[&a, &b, &c]) }).await.unwrap();
            assert_eq!((commit.block.id, commit.new_length, commit.nodes), (1, 700, ids(&[&a, &b, &c])));
        }
        for node in [&a, &b, &c] {
            assert_eq!(Client::get(&sim, node, 1).await.unwrap(), content(2000));
            assert_eq!(Client::get(&sim, node, 2).await.unwrap(), content(700));
        }
    });
}

#[test]
fn a_block_that_had_bytes_is_not_dropped_while_a_node_that_may_hold_them_is_down() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, _]) = cluster(&sim).await;
        Client::put(&sim, 1, &[&b], b"data").await;
        b.env.kill().await;
        let mut appended = recovering(1005, &[&a, &b]);
        appended.block.block.length = Some(4);
        assert_eq!(order(&namenode, appended).await, None);
    });
}

#[test]
fn flushed_bytes_are_not_dropped_on_the_word_of_one_node_that_has_lost_them() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, c]) = cluster(&sim).await;
        let _writers = [flush(&sim, &b, 10).await, flush(&sim, &c, 10).await];
        b.env.kill().await;
        c.env.kill().await;
        assert_eq!(recover(&namenode, 1005, &[&a, &b, &c]).await, None);
    });
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    Cut(&'static str, u64),
    Flip(&'static str, u64),
    Delete(&'static [&'static str]),
}

const DATA: &str = "blk_1";
const META: &str = "blk_1_1001.meta";
const DAMAGES: [Damage; 11] = [
    Damage::Cut(DATA, 1000),
    Damage::Cut(DATA, 1024),
    Damage::Cut(META, 11),
    Damage::Cut(META, 3),
    Damage::Flip(DATA, 100),
    Damage::Flip(DATA, 1999),
    Damage::Flip(META, 22),
    Damage::Delete(&[DATA]),
    Damage::Delete(&[META]),
    Damage::Delete(&[DATA, META]),
    Damage::Flip(META, 1),
];

/// Kills the nodes with 2,000 bytes of block 1 open, damages the replica of "a", and starts them again.
async fn crash_with(sim: &Sim, names: &[&str], mark: Mark, damage: Damage) -> (NameNode, Vec<Node>) {
    let (namenode, disk) = (NameNode::start(sim), sim.env().disk());
    let nodes = join_all(names.iter().map(|name| Node::ready(sim, name, &namenode))).await;
    Client::create(sim, 1, &Vec::from_iter(&nodes)).await.write(0, &content(2000), mark).await;
    join_all(nodes.iter().map(|node| node.env.kill())).await;
    let path = |name| std::path::PathBuf::from(format!("/a/current/{POOL}/current/rbw/{name}"));
    match damage {
        Damage::Cut(name, size) => disk.open(&path(name), Open::Write).unwrap().set_size(size).unwrap(),
        Damage::Flip(name, at) => {
            let byte = disk.read(&path(name)).unwrap()[at as usize];
            disk.open(&path(name), Open::Write).unwrap().write_all_at(&[byte ^ 4], at).unwrap();
        }
        Damage::Delete(names) => names.iter().for_each(|name| disk.remove_file(&path(name)).unwrap()),
    }
    let nodes = join_all(names.iter().map(|name| Node::ready(sim, name, &namenode))).await;
    (namenode, nodes)
}

#[test]
fn a_damaged_replica_costs_the_sound_ones_no_byte() {
    for (damage, mark) in DAMAGES.into_iter().flat_map(|damage| [(damage, Mark::Sync), (damage, Mark::Plain)]) {
        Sim::run(1, async |sim| {
            let (namenode, nodes) = crash_with(&sim, &["a", "b", "c"], mark, damage).await;
            let commit = recover(&namenode, 1005, &Vec::from_iter(&nodes)).await.unwrap();
            assert_eq!(commit.new_length, 2000, "{damage:?}");
            // Without a mark, data that has lost its checksum file is of no known generation, and takes no part.
            let is_left_out = matches!((damage, mark), (Damage::Delete([META]), Mark::Plain));
            for node in &nodes[usize::from(is_left_out)..] {
                assert!(Client::get(&sim, node, 1).await.unwrap() == content(2000), "{damage:?} {mark:?}");
            }
        });
    }
}

#[test]
fn an_only_replica_that_has_lost_synced_bytes_keeps_its_length_and_is_reported() {
    for damage in DAMAGES {
        Sim::run(1, async |sim| {
            let (namenode, nodes) = crash_with(&sim, &["a"], Mark::Sync, damage).await;
            let commit = recover(&namenode, 1005, &[&nodes[0]]).await.unwrap();
            assert_eq!((commit.new_length, commit.delete_block), (2000, false), "{damage:?}");
            let is_header = matches!(damage, Damage::Flip(META, 1));
            let told = call(&sim, &nodes[0], GetReplicaVisibleLength { block: block(1) }).await;
            match told.map_err(|error| error.message) {
                Ok(told) => assert!(is_header && told.length == 2000, "{damage:?}"),
                Err(cause) => assert!(!is_header && cause.ends_with("blk_1_1001 is damaged"), "{damage:?}: {cause}"),
            }
        });
    }
}

#[test]
fn a_replica_that_may_have_been_cut_waits_for_the_absent_nodes() {
    for mark in [Mark::Sync, Mark::Plain] {
        Sim::run(1, async |sim| {
            let (namenode, nodes) = crash_with(&sim, &["a", "b"], mark, Damage::Cut(DATA, 1000)).await;
            nodes[1].env.kill().await;
            assert_eq!(recover(&namenode, 1005, &Vec::from_iter(&nodes)).await, None);
            let alone = RecoveringBlock { absent_nodes: Some(1), ..recovering(1006, &[&nodes[0]]) };
            assert_eq!(order(&namenode, alone).await, None);
            let back = Node::ready(&sim, "b", &namenode).await;
            assert_eq!(recover(&namenode, 1007, &[&nodes[0], &back]).await.unwrap().new_length, 2000);
        });
    }
}
