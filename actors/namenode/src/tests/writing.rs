use tokio::join;

use super::*;

#[test]
fn a_file_of_two_blocks_is_found_by_range_where_its_replicas_were_reported() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(4).await;
        let first = sized(&rig.begin("/f").await, 1 << 20);
        rig.report(&nodes[0], Status::Received, &first).await;
        let second = rig.add_block("/f", Some(first.clone())).await.unwrap();
        assert_eq!((second.offset, second.locations.len(), second.storage_ids.len()), (1 << 20, 3, 3));
        let open = rig.locate("/f").await.unwrap();
        assert_eq!((open.file_length, open.under_construction, open.last_block_complete), (1 << 20, true, false));
        assert_eq!(nodes_of(&open.last_block.unwrap()), nodes_of(&second));

        let second = sized(&second.block, 5);
        for node in &nodes {
            rig.report(node, Status::Received, &second).await;
        }
        assert_eq!(rig.complete("/f", Some(second.clone())).await, Ok(true));
        let closed = rig.locate("/f").await.unwrap();
        assert_eq!(
            (closed.file_length, closed.under_construction, closed.last_block_complete),
            ((1 << 20) + 5, false, true)
        );
        assert_eq!(
            closed.blocks.iter().map(nodes_of).collect::<Vec<_>>(),
            [vec!["dn0"], vec!["dn0", "dn1", "dn2", "dn3"]]
        );
        for (offset, length, expected) in [(0, 1 << 20, vec![first]), (1 << 20, 1, vec![second]), (2 << 20, 1, vec![])]
        {
            let found = unpack(rig.call(GetPackedLocations { path: "/f".into(), offset, length }).await.unwrap());
            assert_eq!(found.blocks.into_iter().map(|located| located.block).collect::<Vec<_>>(), expected);
        }
    });
}

#[test]
fn complete_waits_for_the_report_it_needs_while_other_calls_are_served() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let block = sized(&rig.begin("/f").await, 100);
        let began = rig.sim.elapsed();
        let (closed, ()) = join!(biased; rig.complete("/f", Some(block.clone())), async {
            rig.mkdirs("/meanwhile", 0o755).await.unwrap();
            assert!(!rig.is_closed("/f").await);
            rig.wait(1).await;
            rig.report(&nodes[0], Status::Received, &block).await;
        });
        assert_eq!(closed, Ok(true));
        assert!(rig.sim.elapsed() - began < SECOND + SECOND / 100);
    });
}

#[test]
fn complete_gives_up_after_two_seconds_and_can_be_repeated() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let block = sized(&rig.begin("/f").await, 100);
        rig.report(&nodes[0], Status::Received, &sized(&block, 99)).await;
        assert_eq!(rig.complete("/f", Some(block.clone())).await, Ok(false));
        assert_eq!(rig.sim.elapsed().as_secs(), 2);
        rig.report(&nodes[0], Status::Received, &block).await;
        assert_eq!(rig.complete("/f", Some(block.clone())).await, Ok(true));
        assert_eq!(rig.complete("/f", Some(block)).await, Ok(true));
        assert_eq!(class_of(rig.complete("/f", None).await), "LeaseExpired");
    });
}

#[test]
fn add_block_waits_for_the_block_before_the_previous_one() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let first = sized(&rig.begin("/f").await, 1 << 20);
        let second = sized(&rig.add_block("/f", Some(first.clone())).await.unwrap().block, 1 << 20);
        assert_eq!(class_of(rig.add_block("/f", Some(second.clone())).await), "NotReplicatedYet");
        assert_eq!(rig.sim.elapsed().as_secs(), 2);
        let (third, ()) = join!(biased; rig.add_block("/f", Some(second)), async {
            rig.wait(1).await;
            rig.report(&nodes[0], Status::Received, &first).await;
        });
        assert_eq!((third.unwrap().offset, rig.sim.elapsed().as_secs()), (2 << 20, 3));
    });
}

#[test]
fn just_after_a_start_add_block_waits_for_the_datanodes_to_come_back() {
    with_namenode(async |rig| {
        rig.call(creation("/f")).await.unwrap();
        assert_eq!(class_of(rig.add_block("/f", None).await), "NotReplicatedYet");
        let (block, _) = join!(biased; rig.add_block("/f", None), rig.nodes(1));
        assert_eq!((nodes_of(&block.unwrap()), rig.sim.elapsed().as_secs()), (vec!["dn0"], 2));

        let rig = rig.after_power_loss().await;
        rig.wait(9).await;
        rig.call(creation("/g")).await.unwrap();
        assert_eq!(class_of(rig.add_block("/g", None).await), "IO");
    });
}

#[test]
fn an_add_block_that_is_repeated_after_a_restart_gets_no_single_replica() {
    with_namenode(async |rig| {
        rig.nodes(3).await;
        rig.call(Create { replication: 3, ..creation("/f") }).await.unwrap();
        let first = rig.add_block("/f", None).await.unwrap();

        let rig = rig.after_power_loss().await;
        rig.nodes(1).await;
        assert_eq!(class_of(rig.add_block("/f", None).await), "NotReplicatedYet");
        rig.nodes(3).await;
        let again = rig.add_block("/f", None).await.unwrap();
        assert_eq!((again.block.id, again.locations.len()), (first.block.id, 3));
    });
}

#[test]
fn a_repeated_add_block_gets_the_same_block_and_an_abandoned_one_is_deleted() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        let block = rig.begin("/f").await;
        assert_eq!(rig.add_block("/f", None).await.unwrap().block, block);
        assert_eq!(class_of(rig.add_block("/f", Some(PoolBlock { id: 7, ..block.clone() })).await), "IO");

        let abandon = AbandonBlock { block: block.clone(), path: "/f".into(), client: WRITER.into(), file_id: None };
        rig.call(abandon.clone()).await.unwrap();
        let excluded = vec![nodes[0].registration.id.clone().into()];
        let next = rig
            .call(AddBlock { path: "/f".into(), client: WRITER.into(), excluded, ..AddBlock::default() })
            .await
            .unwrap()
            .block;
        assert_eq!((next.block.id, nodes_of(&next)), (block.id + 1, vec!["dn1"]));
        rig.call(abandon).await.unwrap();
        assert_eq!(rig.deletions(&nodes[1]).await, [(block.id, block.generation)]);
    });
}

#[test]
fn a_block_that_fits_nowhere_is_refused_with_each_nodes_cause() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(3).await;
        for _ in 0..2 {
            rig.wait(400).await;
            rig.heartbeat_with_room(&nodes[1], 0).await;
            rig.heartbeat(&nodes[2]).await;
        }
        rig.call(creation("/f")).await.unwrap();
        let excluded = vec![nodes[2].registration.id.clone().into()];
        let refusal = rig
            .call(AddBlock { path: "/f".into(), client: WRITER.into(), excluded, ..AddBlock::default() })
            .await
            .unwrap_err();
        let causes = "127.0.0.1:9000 is dead; 127.0.0.1:9001 has a full disk; 127.0.0.1:9002 is excluded by the client";
        assert!(refusal.message.ends_with(causes), "{refusal}");
    });
}

#[test]
fn create_refuses_what_it_cannot_honour_and_overwrites_only_when_told_to() {
    with_namenode(async |rig| {
        rig.touch("/d/f").await.unwrap();
        for (request, class) in [
            (creation("/d"), "FileAlreadyExists"),
            (creation("/d/f"), "FileAlreadyExists"),
            (creation("/d/f/g"), "ParentNotDirectory"),
            (Create { create_parent: false, ..creation("/e/f") }, "FileNotFound"),
            (Create { flags: create_flag::OVERWRITE, ..creation("/d/g") }, "FileNotFound"),
            (Create { block_size: 512, ..creation("/d/g") }, "IO"),
            (Create { replication: 513, ..creation("/d/g") }, "IO"),
            (Create { erasure_coding_policy: Some("RS-6-3-1024k".into()), ..creation("/d/g") }, "UnsupportedOperation"),
        ] {
            assert_eq!(class_of(rig.call(request.clone()).await), class, "{request:?}");
        }
        let old = rig.status("/d/f").await.unwrap().file_id;
        let new =
            rig.call(Create { flags: create_flag::CREATE | create_flag::OVERWRITE, ..creation("/d/f") }).await.unwrap();
        assert!(new.status.unwrap().file_id > old);
        assert_eq!(rig.paths().await, ["/d", "/d/f"]);
    });
}

#[test]
fn an_open_file_is_followed_by_its_id_through_a_rename_and_lost_with_a_delete() {
    with_namenode(async |rig| {
        rig.nodes(1).await;
        let file_id = rig.call(creation("/d/f")).await.unwrap().status.unwrap().file_id;
        rig.rename("/d", "/e").await.unwrap();
        rig.call(AddBlock { path: "/d/f".into(), client: WRITER.into(), file_id, ..AddBlock::default() })
            .await
            .unwrap();
        let fsync = Fsync { path: "/d/f".into(), client: WRITER.into(), last_block_length: Some(40), file_id };
        rig.call(fsync.clone()).await.unwrap();
        assert_eq!(rig.status("/e/f").await.unwrap().length, 40);
        assert_eq!(class_of(rig.call(Fsync { client: "stranger".into(), ..fsync.clone() }).await), "LeaseExpired");
        rig.delete("/e", true).await.unwrap();
        rig.call(creation("/d/f")).await.unwrap();
        assert_eq!(class_of(rig.call(fsync).await), "FileNotFound");
    });
}

#[test]
fn a_new_generation_counts_only_once_the_pipeline_is_updated() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        let old_block = rig.begin("/f").await;
        let issued =
            rig.call(UpdateBlockForPipeline { block: old_block.clone(), client: WRITER.into() }).await.unwrap();
        assert_eq!(rig.locate("/f").await.unwrap().last_block.unwrap().block, old_block);

        let new_block = sized(&issued.block.block, 100);
        rig.report(&nodes[0], Status::Received, &sized(&old_block, 100)).await;
        rig.report(&nodes[1], Status::Received, &new_block).await;
        let survivors = vec![nodes[1].registration.id.clone()];
        let update = UpdatePipeline {
            client: WRITER.into(),
            old_block,
            new_block: new_block.clone(),
            nodes: survivors,
            storage_ids: vec![],
        };
        let twice = UpdatePipeline { nodes: vec![nodes[1].registration.id.clone(); 2], ..update.clone() };
        assert_eq!(class_of(rig.call(twice).await), "IO");
        rig.call(update).await.unwrap();
        assert_eq!(rig.complete("/f", Some(new_block)).await, Ok(true));
        assert_eq!(nodes_of(&rig.locate("/f").await.unwrap().blocks[0]), ["dn1"]);
    });
}
