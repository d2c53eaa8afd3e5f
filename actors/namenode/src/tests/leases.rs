use tokio::join;

use super::*;

async fn contest(rig: &Rig, path: &str) -> String {
    class_of(rig.call(Create { client: "rival".into(), ..creation(path) }).await)
}

async fn recover(rig: &Rig, path: &str) -> bool {
    rig.call(RecoverLease { path: path.into(), client: "rival".into() }).await.unwrap().result
}

/// The recovery that the node's next heartbeat is given.
pub async fn order_for(rig: &Rig, node: &Node) -> Option<RecoveringBlock> {
    rig.heartbeat(node).await.into_iter().find_map(|command| command.recover?.blocks.pop())
}

pub fn settlement(order: &RecoveringBlock, node: &Node, new_length: u64) -> CommitBlockSynchronization {
    CommitBlockSynchronization {
        block: order.block.block.clone(),
        new_generation: order.recovery_id,
        new_length,
        close_file: true,
        delete_block: new_length == 0,
        nodes: vec![node.registration.id.clone()],
        storage_ids: vec![node.name.clone()],
    }
}

#[test]
fn a_rival_is_kept_out_until_the_soft_limit_has_passed_since_the_last_renewal() {
    with_namenode(async |rig| {
        rig.nodes(1).await;
        rig.begin("/f").await;
        assert_eq!(class_of(rig.call(creation("/f")).await), "AlreadyBeingCreated");
        for pause in [59, 59, 100] {
            rig.wait(pause).await;
            rig.call(RenewLease { client: WRITER.into() }).await.unwrap();
            assert_eq!(contest(&rig, "/f").await, "AlreadyBeingCreated");
        }
        rig.wait(59).await;
        assert_eq!(contest(&rig, "/f").await, "AlreadyBeingCreated");
        rig.wait(2).await;
        assert_eq!(contest(&rig, "/f").await, "RecoveryInProgress");
        assert_eq!(class_of(rig.add_block("/f", None).await), "LeaseExpired");
    });
}

#[test]
fn the_hard_limit_closes_a_file_that_nobody_asked_for_and_a_restart_starts_it_afresh() {
    with_namenode(async |rig| {
        rig.call(creation("/f")).await.unwrap();
        rig.wait(1000).await;
        let rig = rig.after_power_loss().await;
        rig.wait(1199).await;
        assert!(!rig.is_closed("/f").await);
        rig.wait(2).await;
        assert!(rig.is_closed("/f").await);
    });
}

#[test]
fn a_recovery_runs_on_one_node_of_the_pipeline_and_closes_the_file_at_its_length() {
    with_namenode(async |rig| {
        rig.nodes(2).await;
        let block = rig.begin("/f").await;
        let nodes = rig.nodes(3).await;
        assert!(!recover(&rig, "/f").await);
        assert_eq!(order_for(&rig, &nodes[2]).await, None);
        let order = order_for(&rig, &nodes[1]).await.unwrap();
        assert_eq!((&order.block.block, nodes_of(&order.block)), (&block, vec!["dn0", "dn1"]));
        assert!(!recover(&rig, "/f").await);
        assert_eq!(order_for(&rig, &nodes[0]).await, None);
        assert_eq!(class_of(rig.complete("/f", Some(sized(&block, 90))).await), "LeaseExpired");

        for _ in 0..2 {
            rig.call(settlement(&order, &nodes[1], 77)).await.unwrap();
        }
        assert!(recover(&rig, "/f").await);
        let located = rig.locate("/f").await.unwrap();
        assert_eq!((located.file_length, located.blocks[0].block.generation), (77, order.recovery_id));
        assert_eq!(nodes_of(&located.blocks[0]), ["dn1"]);
    });
}

#[test]
fn a_silent_primary_is_replaced_and_its_late_commit_refused() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        rig.begin("/f").await;
        recover(&rig, "/f").await;
        let first = order_for(&rig, &nodes[0]).await.unwrap();
        rig.wait(10).await;
        assert_eq!(order_for(&rig, &nodes[0]).await, None);
        let second = order_for(&rig, &nodes[1]).await.unwrap();
        assert!(second.recovery_id > first.recovery_id);
        assert_eq!(class_of(rig.call(settlement(&first, &nodes[0], 50)).await), "IO");
        rig.call(settlement(&second, &nodes[1], 0)).await.unwrap();
        assert!(rig.is_closed("/f").await && rig.locate("/f").await.unwrap().blocks.is_empty());
    });
}

#[test]
fn a_node_that_awaits_commands_hears_of_a_recovery_at_once() {
    with_namenode(async |rig| {
        rig.nodes(1).await;
        rig.begin("/f").await;
        let wait = async || {
            (rig.call(AwaitCommands { datanode_uuid: "dn0".into() }).await.unwrap().result, rig.sim.elapsed().as_secs())
        };
        assert_eq!(wait().await, (false, 30));
        let (woken, _) = join!(biased; wait(), async {
            rig.wait(5).await;
            recover(&rig, "/f").await
        });
        assert_eq!(woken, (true, 35));
    });
}

#[test]
fn after_a_restart_an_open_block_is_not_taken_for_empty_while_its_nodes_are_away() {
    with_namenode(async |rig| {
        rig.nodes(1).await;
        let block = rig.begin("/f").await;
        let rig = rig.after_power_loss().await;
        assert_eq!(class_of(rig.locate("/f").await), "Retriable");
        assert!(!recover(&rig, "/f").await);
        rig.wait(3600).await;

        let rig = rig.after_power_loss().await;
        let info = rig.call(VersionRequest {}).await.unwrap().info;
        let id = DatanodeId { ip: "127.0.0.1".into(), uuid: "dn0".into(), ..DatanodeId::default() };
        let registration = Registration { id, storage: info.storage, ..Registration::default() };
        rig.call(RegisterDatanode { registration: registration.clone() }).await.unwrap();
        let node = Node { name: "dn0".into(), registration, pool: info.pool };
        assert_eq!(order_for(&rig, &node).await.unwrap().block.block, block);
    });
}

#[test]
fn just_after_a_restart_a_recovery_waits_for_its_whole_pipeline_but_not_for_ever() {
    for second_returns in [true, false] {
        with_namenode(async |rig| {
            let nodes = rig.nodes(2).await;
            rig.begin("/f").await;
            let rig = rig.after_power_loss().await;
            rig.nodes(1).await;
            recover(&rig, "/f").await;
            assert_eq!(order_for(&rig, &nodes[0]).await, None);
            if second_returns {
                rig.call(RegisterDatanode { registration: nodes[1].registration.clone() }).await.unwrap();
            } else {
                rig.wait(10).await;
            }
            let order = order_for(&rig, &nodes[0]).await.unwrap();
            assert_eq!(order.block.locations.len(), 1 + usize::from(second_returns));
        });
    }
}

#[test]
fn a_late_report_cannot_close_a_file_behind_the_back_of_its_recovery() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let block = sized(&rig.begin("/f").await, 100);
        assert_eq!(rig.complete("/f", Some(block.clone())).await, Ok(false));
        recover(&rig, "/f").await;
        let order = order_for(&rig, &nodes[0]).await.unwrap();
        rig.report(&nodes[0], Status::Received, &block).await;
        assert!(!recover(&rig, "/f").await);
        rig.call(settlement(&order, &nodes[0], 100)).await.unwrap();
        assert_eq!(rig.locate("/f").await.unwrap().blocks[0].block.generation, order.recovery_id);
    });
}

#[test]
fn a_copy_outside_the_pipeline_has_no_say_in_a_recovery_unless_a_newer_pipeline_has_it() {
    with_namenode(async |rig| {
        rig.nodes(1).await;
        let block = rig.begin("/f").await;
        let nodes = rig.nodes(3).await;
        let renewal = UpdateBlockForPipeline { block: block.clone(), client: WRITER.into() };
        let renewed = rig.call(renewal).await.unwrap().block.block;
        rig.report(&nodes[1], Status::Receiving, &sized(&block, 10)).await;
        rig.report(&nodes[2], Status::Receiving, &sized(&renewed, 20)).await;
        recover(&rig, "/f").await;
        assert_eq!(order_for(&rig, &nodes[1]).await, None);
        assert_eq!(nodes_of(&order_for(&rig, &nodes[0]).await.unwrap().block), ["dn0", "dn2"]);
    });
}
