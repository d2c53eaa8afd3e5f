use super::leases::{order_for, settlement};
use super::*;

pub const FULL: u64 = 1 << 20;

/// Adds blocks of these lengths to an open file, and closes it.
pub async fn fill(rig: &Rig, path: &str, mut last: Option<PoolBlock>, lengths: &[u64], nodes: &[Node]) -> Result<()> {
    for length in lengths {
        let block = sized(&rig.add_block(path, last).await?.block, *length);
        for node in nodes {
            rig.report(node, Status::Received, &block).await;
        }
        last = Some(block);
    }
    rig.complete(path, last).await.map(drop)
}

/// A closed file with blocks of these lengths.
pub async fn store(rig: &Rig, path: &str, lengths: &[u64], nodes: &[Node]) -> Vec<PoolBlock> {
    rig.call(creation(path)).await.unwrap();
    fill(rig, path, None, lengths, nodes).await.unwrap();
    blocks_of(rig, path).await
}

pub async fn append(rig: &Rig, path: &str, flags: u32) -> Result<AppendReply> {
    rig.call(Append { path: path.into(), client: WRITER.into(), flags: Some(create_flag::APPEND | flags) }).await
}

pub async fn truncate(rig: &Rig, path: &str, length: u64) -> Result<bool> {
    Ok(rig.call(Truncate { path: path.into(), length, client: WRITER.into() }).await?.result)
}

pub async fn concat(rig: &Rig, target: &str, sources: &[&str]) -> Result<Empty> {
    rig.call(Concat { target: target.into(), sources: sources.iter().map(|path| String::from(*path)).collect() }).await
}

async fn blocks_of(rig: &Rig, path: &str) -> Vec<PoolBlock> {
    rig.locate(path).await.unwrap().blocks.into_iter().map(|located| located.block).collect()
}

async fn lengths_of(rig: &Rig, path: &str) -> Vec<u64> {
    blocks_of(rig, path).await.iter().map(PoolBlock::length).collect()
}

#[test]
fn an_append_continues_the_last_block_under_a_new_generation_on_the_nodes_that_have_it() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        let old = store(&rig, "/f", &[FULL, 100], &nodes).await.remove(1);
        rig.nodes(3).await;
        let last = append(&rig, "/f", 0).await.unwrap().block.unwrap();
        assert_eq!((&last.block, last.offset, nodes_of(&last)), (&old, FULL, vec!["dn0", "dn1"]));
        assert!(last.storage_ids.iter().all(|id| id.starts_with("dn")));
        assert_eq!(class_of(append(&rig, "/f", 0).await), "AlreadyBeingCreated");

        let request = UpdateBlockForPipeline { block: old.clone(), client: WRITER.into() };
        let new_block = rig.call(request).await.unwrap().block.block;
        let (ids, grown) = (vec![nodes[0].registration.id.clone()], sized(&new_block, 250));
        let update =
            UpdatePipeline { client: WRITER.into(), old_block: old, new_block, nodes: ids, storage_ids: vec![] };
        rig.call(update).await.unwrap();
        rig.report(&nodes[0], Status::Received, &grown).await;
        assert!(rig.complete("/f", Some(grown.clone())).await.unwrap());
        let last = rig.locate("/f").await.unwrap().last_block.unwrap();
        assert_eq!((&last.block, nodes_of(&last)), (&grown, vec!["dn0"]));
    });
}

#[test]
fn an_append_may_keep_the_generation_and_may_write_nothing() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let block = rig.write("/f", &nodes).await;
        append(&rig, "/f", 0).await.unwrap();
        assert!(rig.complete("/f", Some(block.clone())).await.unwrap());

        append(&rig, "/f", 0).await.unwrap();
        assert_eq!(class_of(rig.complete("/f", Some(sized(&block, 99))).await), "IO");
        assert!(!rig.complete("/f", Some(sized(&block, 150))).await.unwrap());
        rig.report(&nodes[0], Status::Received, &sized(&block, 150)).await;
        assert!(rig.complete("/f", Some(sized(&block, 150))).await.unwrap());
    });
}

#[test]
fn after_a_full_block_or_on_request_an_append_begins_a_new_block() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        store(&rig, "/f", &[FULL], &nodes).await;
        assert_eq!(append(&rig, "/f", 0).await.unwrap().block, None);
        assert!(rig.complete("/f", None).await.unwrap());
        append(&rig, "/f", 0).await.unwrap();
        assert_eq!(rig.add_block("/f", None).await.unwrap().block, rig.add_block("/f", None).await.unwrap().block);
        fill(&rig, "/f", None, &[10], &nodes).await.unwrap();

        let last = append(&rig, "/f", create_flag::NEW_BLOCK).await.unwrap().block.unwrap();
        assert_eq!((last.block.length(), last.locations.len()), (10, 0));
        assert_eq!(class_of(rig.add_block("/f", None).await), "IO");
        fill(&rig, "/f", Some(last.block), &[20], &nodes).await.unwrap();
        assert_eq!(lengths_of(&rig, "/f").await, [FULL, 10, 20]);
    });
}

#[test]
fn a_writer_is_told_of_no_more_replicas_than_there_are_nodes() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        assert_eq!(rig.call(creation("/new")).await.unwrap().status.unwrap().replication(), 2);
        rig.write("/f", &nodes).await;
        assert_eq!(append(&rig, "/f", 0).await.unwrap().status.unwrap().replication(), 2);
        assert_eq!(rig.status("/f").await.unwrap().replication(), 3);
    });
}

#[test]
fn a_block_without_a_replica_is_not_reopened() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        rig.write("/f", &nodes).await;
        rig.report_all(&nodes[0], &[]).await;
        assert_eq!([class_of(append(&rig, "/f", 0).await), class_of(truncate(&rig, "/f", 50).await)], ["IO"; 2]);
        assert!(rig.is_closed("/f").await);
        assert_eq!(class_of(append(&rig, "/", 0).await), "FileAlreadyExists");
        assert_eq!(class_of(append(&rig, "/none", 0).await), "FileNotFound");
    });
}

#[test]
fn the_recovery_of_an_append_keeps_the_old_bytes_while_a_node_that_had_them_is_away() {
    with_namenode(async |rig| {
        rig.write("/f", &rig.nodes(2).await).await;
        append(&rig, "/f", 0).await.unwrap();
        let rig = rig.after_power_loss().await;
        let nodes = rig.nodes(1).await;
        rig.call(RecoverLease { path: "/f".into(), client: "rival".into() }).await.unwrap();
        rig.wait(10).await;
        let none_found = settlement(&order_for(&rig, &nodes[0]).await.unwrap(), &nodes[0], 0);
        assert_eq!(class_of(rig.call(none_found).await), "IO");
        assert_eq!((rig.is_closed("/f").await, rig.status("/f").await.unwrap().length), (false, 100));
    });
}

#[test]
fn a_truncate_between_blocks_is_done_at_once() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let blocks = store(&rig, "/f", &[FULL, 10, 20], &nodes).await;
        for wrong in [FULL + 31, u64::MAX] {
            assert_eq!(class_of(truncate(&rig, "/f", wrong).await), "HadoopIllegalArgument");
        }
        for _ in 0..2 {
            assert_eq!(truncate(&rig, "/f", FULL + 10).await, Ok(true));
        }
        assert_eq!(rig.deletions(&nodes[0]).await, [(blocks[2].id, blocks[2].generation)]);
        assert_eq!(truncate(&rig, "/f", 0).await, Ok(true));
        assert!(rig.is_closed("/f").await && lengths_of(&rig, "/f").await.is_empty());
    });
}

#[test]
fn an_append_waits_for_the_reports_that_came_too_late_for_the_close() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(3).await;
        let block = store(&rig, "/f", &[100], &nodes[..1]).await.remove(0);
        let late_reports = async {
            for node in &nodes[1..] {
                rig.sim.env().sleep(SECOND / 2).await;
                rig.report(node, Status::Received, &block).await;
            }
        };
        let (reply, ()) = tokio::join!(append(&rig, "/f", 0), late_reports);
        assert_eq!(nodes_of(&reply.unwrap().block.unwrap()), ["dn0", "dn1", "dn2"]);

        // Reports that never come only delay it.
        store(&rig, "/g", &[100], &nodes[..1]).await;
        assert_eq!(nodes_of(&append(&rig, "/g", 0).await.unwrap().block.unwrap()), ["dn0"]);
    });
}

#[test]
fn a_truncate_just_after_a_start_does_not_outdate_the_replicas_of_nodes_that_are_not_back() {
    with_namenode(async |rig| {
        let block = store(&rig, "/f", &[100], &rig.nodes(2).await).await.remove(0);
        let rig = rig.after_power_loss().await;
        let first = rig.nodes(1).await.remove(0);
        rig.report_all(&first, &[(&block, ReplicaState::Finalized)]).await;
        let second_returns = async {
            rig.sim.env().sleep(3 * SECOND).await;
            rig.report_all(&rig.nodes(2).await[1], &[(&block, ReplicaState::Finalized)]).await;
        };
        assert_eq!(tokio::join!(truncate(&rig, "/f", 60), second_returns).0, Ok(false));
        assert_eq!(nodes_of(&rig.locate("/f").await.unwrap().last_block.unwrap()), ["dn0", "dn1"]);
    });
}

#[test]
fn a_truncate_inside_a_block_is_a_recovery_that_outlives_a_restart() {
    with_namenode(async |rig| {
        let blocks = store(&rig, "/f", &[100, 20], &rig.nodes(1).await).await;
        assert_eq!(truncate(&rig, "/f", 60).await, Ok(false));
        let rig = rig.after_power_loss().await;
        let nodes = rig.nodes(1).await;
        rig.report_all(&nodes[0], &[(&blocks[0], ReplicaState::Finalized)]).await;
        assert_eq!(truncate(&rig, "/f", 60).await, Ok(false));
        assert_eq!(class_of(truncate(&rig, "/f", 50).await), "AlreadyBeingCreated");
        assert_eq!(class_of(append(&rig, "/f", 0).await), "RecoveryInProgress");
        assert_eq!(rig.status("/f").await.unwrap().length, 100);

        // The node's first heartbeat was given an attempt, which has run out by then.
        rig.wait(13).await;
        let order = order_for(&rig, &nodes[0]).await.unwrap();
        assert_eq!(order.block.block, blocks[0]);
        assert_eq!(order.truncate_to, Some(Block::new(blocks[0].id, order.recovery_id, 60)));
        for wrong in [0, 100] {
            assert_eq!(class_of(rig.call(settlement(&order, &nodes[0], wrong)).await), "IO");
        }
        rig.call(settlement(&order, &nodes[0], 60)).await.unwrap();
        assert_eq!((lengths_of(&rig, "/f").await, truncate(&rig, "/f", 60).await), (vec![60], Ok(true)));
    });
}

#[test]
fn concat_moves_blocks_in_order_and_deletes_none() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        for (path, lengths) in [("/a", &[1][..]), ("/b", &[FULL, 2]), ("/c", &[3])] {
            store(&rig, path, lengths, &nodes).await;
        }
        concat(&rig, "/a", &["/c", "/b"]).await.unwrap();
        assert_eq!((rig.paths().await, lengths_of(&rig, "/a").await), (vec!["/a".into()], vec![1, 3, FULL, 2]));
        assert_eq!(rig.deletions(&nodes[0]).await, []);
        let last = append(&rig, "/a", 0).await.unwrap().block.unwrap().block;
        assert!(rig.complete("/a", Some(last)).await.unwrap());
    });
}

#[test]
fn a_concat_with_one_unfit_source_changes_nothing() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        for path in ["/a", "/b", "/d/far"] {
            rig.write(path, &nodes).await;
        }
        rig.touch("/empty").await.unwrap();
        rig.begin("/open").await;
        rig.call(Create { block_size: 2 * FULL, ..creation("/coarse") }).await.unwrap();
        fill(&rig, "/coarse", None, &[1], &nodes).await.unwrap();
        let before = rig.everything().await;
        for unfit in ["/a", "/b", "/d/far", "/empty", "/open", "/coarse"] {
            assert_eq!(class_of(concat(&rig, "/a", &["/b", unfit]).await), "HadoopIllegalArgument", "{unfit}");
        }
        assert_eq!(class_of(concat(&rig, "/open", &["/b"]).await), "HadoopIllegalArgument");
        assert_eq!(class_of(concat(&rig, "/a", &["/b", "/d"]).await), "FileNotFound");
        assert_eq!(class_of(concat(&rig, "/a", &[]).await), "IllegalArgument");
        assert_eq!(rig.everything().await, before);
    });
}
