//! Open blocks whose nodes are away or have lost them, and the lengths that are recorded of open blocks.

use super::leases::{order_for, settlement};
use super::*;

const FULL: u64 = 1 << 20;

fn fsync(length: i64) -> Fsync {
    Fsync { path: "/f".into(), client: WRITER.into(), last_block_length: Some(length), file_id: None }
}

/// Begins `/f`, and gives its finished first block and its open second.
async fn two_blocks(rig: &Rig, nodes: &[Node]) -> [PoolBlock; 2] {
    let first = sized(&rig.begin("/f").await, FULL);
    for node in nodes {
        rig.report(node, Status::Received, &first).await;
    }
    [first.clone(), rig.add_block("/f", Some(first)).await.unwrap().block]
}

async fn recover(rig: &Rig) {
    rig.call(RecoverLease { path: "/f".into(), client: "rival".into() }).await.unwrap();
}

async fn give_up(rig: &Rig) -> bool {
    rig.call(GiveUpLastBlock { path: "/f".into() }).await.unwrap().result
}

#[test]
fn a_late_fsync_that_lands_on_the_next_block_does_not_keep_the_writer_from_closing() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let [_, old_block] = two_blocks(&rig, &nodes).await;
        rig.call(fsync(1_000_000)).await.unwrap();
        let renewal = UpdateBlockForPipeline { block: old_block.clone(), client: WRITER.into() };
        let new_block = sized(&rig.call(renewal).await.unwrap().block.block, 10);
        let (client, ids) = (WRITER.into(), vec![nodes[0].registration.id.clone()]);
        let update =
            UpdatePipeline { client, old_block, new_block: new_block.clone(), nodes: ids, storage_ids: vec![] };
        rig.call(update).await.unwrap();
        rig.call(fsync(1_000_000)).await.unwrap();
        rig.report(&nodes[0], Status::Received, &sized(&new_block, 70)).await;
        assert_eq!(rig.complete("/f", Some(sized(&new_block, 70))).await, Ok(true));
        assert_eq!(rig.status("/f").await.unwrap().length, FULL + 70);
    });
}

#[test]
fn an_fsync_that_was_sent_before_its_blocks_addition_records_nothing() {
    fn numbered<R>(call_id: i32, request: R) -> Call<R> {
        let mut call = Call::local(SUPERUSER, request);
        (call.context.client_id, call.context.call_id) = ("jvm".into(), call_id);
        call
    }
    with_namenode(async |rig| {
        rig.nodes(1).await;
        rig.call(creation("/f")).await.unwrap();
        let addition = AddBlock { path: "/f".into(), client: WRITER.into(), ..AddBlock::default() };
        rig.namenode.send(numbered(8, addition)).await.unwrap().unwrap();
        for (call_id, length, recorded) in [(7, 900, 0), (9, 40, 40)] {
            rig.namenode.send(numbered(call_id, fsync(length))).await.unwrap().unwrap();
            assert_eq!(rig.status("/f").await.unwrap().length, recorded);
        }
    });
}

#[test]
fn a_block_is_not_dropped_on_the_word_of_a_node_that_has_lost_the_disk_that_it_was_on() {
    with_namenode(async |rig| {
        let node = rig.nodes(1).await.remove(0);
        rig.begin("/f").await;
        recover(&rig).await;
        let with_new_disk = Node { name: "new".into(), registration: node.registration.clone(), pool: node.pool };
        let none_found = settlement(&order_for(&rig, &with_new_disk).await.unwrap(), &with_new_disk, 0);
        assert!(rig.call(none_found).await.unwrap_err().message.contains("recover --give-up"));
        assert!(!rig.is_closed("/f").await);
    });
}

#[test]
fn a_block_whose_writer_records_every_first_flush_is_dropped_if_it_has_recorded_none() {
    for recorded in [0, 40] {
        with_namenode(async |rig| {
            let (node, client) = (rig.nodes(1).await.remove(0), format!("{HOWDAH_CLIENT}1"));
            rig.call(Create { client: client.clone(), ..creation("/f") }).await.unwrap();
            rig.call(AddBlock { path: "/f".into(), client: client.clone(), ..AddBlock::default() }).await.unwrap();
            rig.call(Fsync { client, ..fsync(recorded) }).await.unwrap();
            recover(&rig).await;
            let with_new_disk = Node { name: "new".into(), registration: node.registration.clone(), pool: node.pool };
            let none_found = settlement(&order_for(&rig, &with_new_disk).await.unwrap(), &with_new_disk, 0);
            assert_eq!([rig.call(none_found).await.is_ok(), rig.is_closed("/f").await], [recorded == 0; 2]);
        });
    }
}

#[test]
fn a_reader_gets_the_finished_blocks_and_misses_the_last_only_if_it_had_bytes() {
    for recorded in [0, 40] {
        with_namenode(async |rig| {
            two_blocks(&rig, &rig.nodes(1).await).await;
            rig.call(fsync(recorded)).await.unwrap();
            rig.wait(31).await;
            let located = rig.locate("/f").await.unwrap();
            assert_eq!((located.file_length, located.last_block_complete), (FULL + recorded as u64, recorded > 0));
            assert_eq!(located.blocks.iter().map(nodes_of).collect::<Vec<_>>(), [vec!["dn0"], vec![]]);
            let lost = rig.call(ListCorruptFileBlocks { path: "/".into(), ..Default::default() }).await.unwrap();
            assert_eq!(lost.page.files, ["/f"]);
        });
    }
}

#[test]
fn giving_up_recovers_the_newest_replica_at_hand_though_it_has_left_the_pipeline() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        let [first, old_block] = two_blocks(&rig, &nodes).await;
        let renewal = UpdateBlockForPipeline { block: old_block.clone(), client: WRITER.into() };
        let new_block = sized(&rig.call(renewal).await.unwrap().block.block, 90);
        let (client, ids) = (WRITER.into(), vec![nodes[1].registration.id.clone()]);
        let update =
            UpdatePipeline { client, old_block: old_block.clone(), new_block, nodes: ids, storage_ids: vec![] };
        rig.call(update).await.unwrap();
        assert_eq!(class_of(rig.by("eve").call(GiveUpLastBlock { path: "/f".into() }).await), "AccessControl");

        rig.wait(31).await;
        assert_eq!(order_for(&rig, &nodes[0]).await, None);
        assert!(!give_up(&rig).await, "dn0 has not reported");
        let held = [(&first, ReplicaState::Finalized), (&sized(&old_block, 50), ReplicaState::Rwr)];
        rig.report_all(&nodes[0], &held).await;
        assert!(!give_up(&rig).await);
        let order = order_for(&rig, &nodes[0]).await.unwrap();
        assert_eq!((order.block.block.generation, nodes_of(&order.block)), (old_block.generation, vec!["dn0"]));
        assert!(!give_up(&rig).await);
        rig.call(settlement(&order, &nodes[0], 50)).await.unwrap();
        assert!(give_up(&rig).await);
        assert_eq!(rig.after_power_loss().await.status("/f").await.unwrap().length, FULL + 50);
    });
}
