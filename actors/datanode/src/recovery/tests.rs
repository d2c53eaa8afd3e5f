use std::time::Duration;

use howdah_protocol::hdfs::ReplicaState::{Finalized, Rbw, Rwr};
use howdah_protocol::hdfs::{Command, GetReplicaVisibleLength, LocatedBlock, Status};
use howdah_runtime::sim::Sim;

use super::*;
use crate::testing::{Client, GENERATION, Mark, NameNode, Node, Seen, block, cluster, content};

fn recovering(recovery_id: u64, nodes: &[&Node]) -> RecoveringBlock {
    let locations = nodes.iter().map(|node| node.handle.id().clone().into()).collect();
    RecoveringBlock {
        recovery_id,
        block: LocatedBlock { block: block(1), locations, ..LocatedBlock::default() },
        truncate_to: None,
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
fn the_best_state_decides_the_length_and_then_the_shortest() {
    let agreed = |replicas: &[(ReplicaState, u64)]| agreed_length(replicas.iter().copied(), 0);
    assert_eq!(agreed(&[(Rbw, 5), (Finalized, 9), (Rwr, 1)]), Some(9));
    assert_eq!(agreed(&[(Rbw, 9), (Rwr, 1), (Rbw, 5)]), Some(5));
    assert_eq!(agreed(&[(Rwr, 9), (Rwr, 5)]), Some(5));
    assert_eq!(agreed(&[]), None);
}

#[test]
fn a_replica_that_has_lost_bytes_neither_shortens_the_others_nor_holds_them_up() {
    assert_eq!(agreed_length([(Finalized, 5), (Finalized, 9)].into_iter(), 0), Some(9));
    assert_eq!(agreed_length([(Rwr, 9), (Rwr, 5), (Rwr, 8)].into_iter(), 7), Some(8));
    assert_eq!(agreed_length([(Finalized, 5), (Rbw, 9)].into_iter(), 7), Some(9));
    assert_eq!(agreed_length([(Rwr, 6), (Rwr, 5)].into_iter(), 7), Some(5));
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
fn a_replica_that_is_shorter_than_a_finalized_one_is_left_out() {
    Sim::run(1, async |sim| {
        let (namenode, [a, b, c]) = cluster(&sim).await;
        Client::put(&sim, 1, &[&a], &content(900)).await;
        let _writers = [flush(&sim, &b, 900).await, flush(&sim, &c, 512).await];
        let commit = recover(&namenode, 1005, &[&a, &b, &c]).await.unwrap();
        assert_eq!((commit.new_length, commit.nodes), (900, ids(&[&a, &b])));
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
