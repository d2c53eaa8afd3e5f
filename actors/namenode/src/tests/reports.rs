use howdah_protocol::hdfs::ReplicaState::{Finalized, Rbw, Rwr};

use super::*;

async fn holders(rig: &Rig, path: &str) -> String {
    nodes_of(&rig.locate(path).await.unwrap().blocks[0]).join(" ")
}

#[test]
fn an_unknown_node_is_told_to_register_and_one_of_another_cluster_is_refused() {
    with_namenode(async |rig| {
        let mut node = rig.nodes(1).await.remove(0);
        let rig = rig.after_power_loss().await;
        assert_eq!(rig.heartbeat(&node).await, [Command::register()]);
        node.registration.storage.cluster_id = "CID-other".into();
        let refusal = rig.call(RegisterDatanode { registration: node.registration }).await.unwrap_err();
        assert!(refusal.message.contains("belongs to the cluster CID-other"), "{refusal}");
    });
}

#[test]
fn a_node_on_every_address_is_named_by_the_one_that_the_client_came_by() {
    with_namenode(async |rig| {
        let mut node = rig.nodes(1).await.remove(0);
        node.registration.id.ip = "0.0.0.0".into();
        node.registration = rig.call(RegisterDatanode { registration: node.registration }).await.unwrap().registration;
        rig.write("/f", &[node]).await;
        let mut call = Call::local(SUPERUSER, GetPackedLocations { path: "/f".into(), offset: 0, length: 1 });
        call.context.arrived_on = "127.0.0.9:8020".parse().unwrap();
        let located = unpack(rig.namenode.send(call).await.unwrap().unwrap());
        assert_eq!(located.blocks[0].locations[0].id.ip, "127.0.0.9");
    });
}

#[test]
fn full_reports_rebuild_the_block_map_and_drop_what_they_leave_out() {
    with_namenode(async |rig| {
        let block = rig.write("/f", &rig.nodes(1).await).await;
        let rig = rig.after_power_loss().await;
        let nodes = rig.nodes(5).await;
        assert_eq!(rig.call(GetFsStats {}).await.unwrap().missing_blocks, 1);
        for node in &nodes {
            rig.report_all(node, &[(&block, Finalized)]).await;
        }
        assert_eq!(holders(&rig, "/f").await, "dn0 dn1 dn2 dn3 dn4");
        rig.report_all(&nodes[1], &[]).await;
        rig.report(&nodes[4], Status::Deleted, &block).await;
        rig.report(&nodes[0], Status::Deleted, &block).await;
        assert_eq!(holders(&rig, "/f").await, "dn2 dn3");
        let stats = rig.call(GetFsStats {}).await.unwrap();
        assert_eq!((stats.missing_blocks, stats.under_replicated, stats.capacity), (0, 1, 5 << 31));
    });
}

#[test]
fn a_report_from_before_a_registration_is_refused_when_it_arrives_after_it() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        rig.write("/f", &nodes).await;
        let again = RegisterDatanode { registration: nodes[0].registration.clone() };
        let mut again = Call::local(rig.user, again);
        again.context.client_id = vec![7; 16].into();
        rig.namenode.send(again).await.unwrap().unwrap();

        let Node { registration, pool, name } = &nodes[0];
        let storages = vec![StorageBlocks::in_buffers(Storage::disk(name), &[])];
        let late = BlockReport { registration: registration.clone(), pool: pool.clone(), storages, context: None };
        assert!(rig.call(late).await.unwrap_err().message.contains("must register"));
        assert_eq!(holders(&rig, "/f").await, "dn0");
    });
}

#[test]
fn only_a_whole_replica_of_the_right_generation_is_listed() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(4).await;
        let block = rig.write("/f", &nodes).await;
        let stale = PoolBlock { generation: block.generation - 1, ..block.clone() };
        rig.report_all(&nodes[0], &[(&stale, Finalized)]).await;
        rig.report_all(&nodes[1], &[(&sized(&block, 99), Rwr)]).await;
        rig.report_all(&nodes[2], &[(&block, Rwr)]).await;
        // A report that was overtaken by the replica's own.
        rig.report_all(&nodes[3], &[(&sized(&block, 0), Rbw)]).await;
        assert_eq!(holders(&rig, "/f").await, "dn2 dn3");
        rig.wait(10).await;
        assert_eq!(rig.deletions(&nodes[0]).await, [(stale.id, stale.generation)]);
        assert_eq!(rig.deletions(&nodes[1]).await, [(block.id, block.generation)]);
        assert_eq!(rig.deletions(&nodes[3]).await, []);
    });
}

#[test]
fn a_stale_replica_is_kept_while_it_is_the_only_one() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let block = rig.write("/f", &nodes).await;
        rig.report_all(&nodes[0], &[(&PoolBlock { generation: block.generation - 1, ..block }, Finalized)]).await;
        rig.wait(20).await;
        assert_eq!(rig.deletions(&nodes[0]).await, []);
    });
}

#[test]
fn the_blocks_of_a_deleted_file_go_and_go_again_if_they_are_reported() {
    with_settings(Settings::default().with("dfs.block.invalidate.limit", 1), async |rig| {
        let nodes = rig.nodes(1).await;
        let blocks = [rig.write("/a", &nodes).await, rig.write("/b", &nodes).await];
        rig.delete("/a", false).await.unwrap();
        rig.delete("/b", false).await.unwrap();
        for block in &blocks {
            assert_eq!(rig.deletions(&nodes[0]).await, [(block.id, block.generation)]);
        }
        rig.report_all(&nodes[0], &[(&blocks[0], Finalized)]).await;
        assert_eq!(rig.deletions(&nodes[0]).await, [(blocks[0].id, blocks[0].generation)]);
        assert_eq!(rig.deletions(&nodes[0]).await, []);
    });
}

#[test]
fn after_a_start_a_reader_waits_for_other_nodes_if_the_first_has_a_corrupt_replica() {
    with_namenode(async |rig| {
        let block = rig.write("/f", &rig.nodes(2).await).await;
        let rig = rig.after_power_loss().await;
        let nodes = rig.nodes(2).await;
        rig.report_all(&nodes[0], &[(&block, Finalized)]).await;
        let locations = vec![nodes[0].registration.id.clone().into()];
        let blocks = vec![LocatedBlock { block: block.clone(), locations, ..Default::default() }];
        rig.call(ReportBadBlocks { blocks }).await.unwrap();
        assert!(rig.locate("/f").await.unwrap_err().is(exception::RETRIABLE));
        rig.report_all(&nodes[1], &[(&block, Finalized)]).await;
        assert_eq!(holders(&rig, "/f").await, "dn1");
    });
}

#[test]
fn a_corrupt_replica_is_listed_only_when_all_are() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        let block = rig.write("/f", &nodes).await;
        for (accused, listed, corrupt) in [(&nodes[0], "dn1", false), (&nodes[1], "dn0 dn1", true)] {
            let locations = vec![accused.registration.id.clone().into()];
            rig.call(ReportBadBlocks {
                blocks: vec![LocatedBlock { block: block.clone(), locations, ..Default::default() }],
            })
            .await
            .unwrap();
            assert_eq!(holders(&rig, "/f").await, listed);
            assert_eq!(rig.locate("/f").await.unwrap().blocks[0].corrupt, corrupt);
        }
    });
}

#[test]
fn a_silent_node_is_listed_last_and_then_not_at_all() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        rig.write("/a", &nodes).await;
        rig.write("/b", &nodes).await;
        for (seconds, expected) in [(31, vec!["dn1", "dn0"]), (600, vec!["dn1"])] {
            rig.wait(seconds).await;
            rig.heartbeat(&nodes[1]).await;
            for path in ["/a", "/b"] {
                let located = rig.locate(path).await.unwrap();
                assert_eq!(located.blocks[0].locations.iter().map(|node| &node.id.uuid).collect::<Vec<_>>(), expected);
            }
        }
    });
}

#[test]
fn only_so_many_nodes_may_send_a_full_report_and_the_next_is_called_when_one_is_done() {
    with_settings(Settings::default().with("dfs.namenode.max.full.block.report.leases", 1), async |rig| {
        let nodes = rig.nodes(2).await;
        let is_granted = async |node: &Node| {
            let heartbeat = Heartbeat {
                registration: node.registration.clone(),
                request_report_lease: Some(true),
                ..Default::default()
            };
            rig.call(heartbeat).await.unwrap().report_lease.is_some()
        };
        assert!(is_granted(&nodes[0]).await && !is_granted(&nodes[1]).await);
        let (called, ()) = tokio::join!(biased; rig.call(AwaitCommands { datanode_uuid: "dn1".into() }), rig.report_all(&nodes[0], &[]));
        assert_eq!((called, rig.sim.elapsed().as_secs()), (Ok(true.into()), 0));
        assert!(is_granted(&nodes[1]).await);
    });
}

#[test]
fn calls_are_served_in_the_middle_of_a_long_report_and_what_they_add_outlasts_it() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let (kept, lost) = (rig.write("/kept", &nodes).await, rig.write("/lost", &nodes).await);
        let late = rig.write("/late", &nodes).await;
        rig.report(&nodes[0], Status::Deleted, &late).await;
        let (long, is_done) = (vec![(&kept, Finalized); 100_000], std::cell::Cell::new(false));
        tokio::join!(biased; async { rig.report_all(&nodes[0], &long).await; is_done.set(true) }, async {
            for _ in 0..3 {
                assert_eq!(rig.locate("/lost").await.unwrap().blocks[0].block, lost);
            }
            rig.report(&nodes[0], Status::Received, &late).await;
            assert!(!is_done.get());
        });
        assert_eq!(
            [holders(&rig, "/kept").await, holders(&rig, "/lost").await, holders(&rig, "/late").await],
            ["dn0", "", "dn0"]
        );
    });
}

#[test]
fn a_replica_of_a_deleted_file_goes_in_the_generation_that_its_node_has() {
    with_namenode(async |rig| {
        let (nodes, old) = (rig.nodes(1).await, rig.begin("/f").await);
        let new = rig.call(UpdateBlockForPipeline { block: old, client: WRITER.into() }).await.unwrap().block.block;
        rig.report(&nodes[0], Status::Receiving, &new).await;
        rig.delete("/f", false).await.unwrap();
        assert_eq!(rig.deletions(&nodes[0]).await, [(new.id, new.generation)]);
    });
}
