use howdah_protocol::hdfs::ReplicaState::Finalized;
use howdah_protocol::hdfs::set_safe_mode::Action;
use tokio::join;

use super::*;

/// Just restarted, with the files `/a` and `/b` and one node that has not reported their blocks.
fn after_restart(story: impl AsyncFnOnce(Rig, Node, [PoolBlock; 2])) {
    with_settings(Settings::default().with("dfs.namenode.safemode.threshold-pct", 0.999), async |rig| {
        let nodes = rig.nodes(1).await;
        let blocks = [rig.write("/a", &nodes).await, rig.write("/b", &nodes).await];
        rig.begin("/open").await;
        let rig = rig.after_power_loss().await;
        let node = rig.nodes(1).await.remove(0);
        story(rig, node, blocks).await;
    });
}

async fn set(rig: &Rig, action: Action) -> Result<bool> {
    Ok(rig.call(SetSafeMode { action: action.into() }).await?.result)
}

#[test]
fn a_change_waits_for_the_blocks_and_goes_through_the_moment_they_are_reported() {
    after_restart(async |rig, node, [a, b]| {
        let (made, ()) = join!(biased; rig.mkdirs("/d", 0o755), async {
            rig.report_all(&node, &[(&a, Finalized)]).await;
            rig.wait(5).await;
            assert_eq!((set(&rig, Action::Get).await, rig.status("/d").await), (Ok(true), None));
            rig.report(&node, Status::Received, &b).await;
        });
        assert_eq!((made, rig.sim.elapsed().as_secs()), (Ok(true.into()), 5));
    });
}

#[test]
fn blocks_that_never_come_are_named_by_file_with_the_way_forward() {
    after_restart(async |rig, node, [a, _]| {
        rig.report_all(&node, &[(&a, Finalized)]).await;
        let refusal = rig.delete("/b", false).await.unwrap_err();
        assert!(refusal.is(exception::SAFE_MODE) && refusal.message.contains(r#"1 block(s) of ["/b"]"#), "{refusal}");
        assert!(refusal.message.contains("howdah admin safemode leave"));
        assert_eq!(NameNode::safe_mode(&rig.namenode).await, Some(refusal.message));
        assert_eq!(class_of(set(&rig.by("eve"), Action::Leave).await), "AccessControl");
        assert_eq!(set(&rig, Action::Leave).await, Ok(false));
        assert_eq!(rig.delete("/b", false).await, Ok(true));
    });
}

#[test]
fn in_safe_mode_nothing_is_deleted_or_closed() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        rig.write("/f", &nodes).await;
        rig.delete("/f", false).await.unwrap();
        rig.call(creation("/open")).await.unwrap();
        assert_eq!(set(&rig, Action::Enter).await, Ok(true));
        assert_eq!(class_of(rig.touch("/g").await), "SafeMode");
        for _ in 0..3 {
            rig.wait(500).await;
            assert_eq!(rig.heartbeat(&nodes[0]).await, []);
        }
        assert!(!rig.is_closed("/open").await);
        set(&rig, Action::Leave).await.unwrap();
        assert_eq!(rig.deletions(&nodes[0]).await.len(), 1);
        rig.wait(1200).await;
        assert!(rig.is_closed("/open").await);
    });
}

#[test]
fn in_safe_mode_a_read_leaves_the_access_time_alone() {
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        let before = rig.status("/f").await;
        set(&rig, Action::Enter).await.unwrap();
        rig.wait(3700).await;
        rig.locate("/f").await.unwrap();
        assert_eq!(rig.status("/f").await, before);
    });
}

#[test]
fn blocks_newer_than_the_journal_are_kept_until_an_operator_gives_them_up() {
    for by_setting in [false, true] {
        with_settings(Settings::default().with("howdah.namenode.discard-newer-blocks", by_setting), async |rig| {
            let nodes = rig.nodes(1).await;
            let known = rig.write("/f", &nodes).await;
            let newer = PoolBlock { id: known.id + 5, generation: known.generation + 9, ..known.clone() };
            let report = [(&known, Finalized), (&newer, Finalized)];
            rig.report_all(&nodes[0], &report).await;
            assert_eq!(rig.deletions(&nodes[0]).await, []);
            if !by_setting {
                assert!(
                    rig.touch("/g")
                        .await
                        .unwrap_err()
                        .message
                        .contains(&format!("{newer}, which are newer than its journal"))
                );
                assert_eq!(class_of(set(&rig, Action::Leave).await), "SafeMode");
                assert_eq!(set(&rig, Action::ForceExit).await, Ok(false));
            }
            let next = rig.begin("/g").await;
            assert!(next.id > newer.id && next.generation > newer.generation);
            rig.report_all(&nodes[0], &report).await;
            assert_eq!(rig.deletions(&nodes[0]).await, [(newer.id, newer.generation)]);
        });
    }
}
