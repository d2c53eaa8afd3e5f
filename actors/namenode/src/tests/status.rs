//! The figures for monitoring.

use howdah_protocol::status::node_status::Liveness;
use howdah_protocol::status::{CountBlocks, GetStatus};

use super::*;

#[test]
fn a_silent_node_turns_stale_and_then_dead_for_any_user_to_see() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let registration = nodes[0].registration.clone();
        let (failed_volumes, unreported_changes) = (Some(2), Some(7));
        rig.call(Heartbeat { registration, failed_volumes, unreported_changes, ..Heartbeat::default() }).await.unwrap();
        rig.call(creation("/open/file")).await.unwrap();
        for (seconds, liveness) in [(0, Liveness::Live), (31, Liveness::Stale), (600, Liveness::Dead)] {
            rig.wait(seconds).await;
            let status = rig.by("nobody").call(GetStatus {}).await.unwrap();
            assert_eq!((status.inodes, status.open_files, status.safe_mode), (3, 1, None));
            let node = &status.nodes[0];
            assert_eq!((node.liveness(), node.failed_volumes, node.unreported_changes), (liveness, 2, Some(7)));
        }
    });
}

#[test]
fn slices_add_up_to_the_count_of_all_blocks() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        for file in 0..4100 {
            rig.write(&format!("/{file}"), &nodes).await;
        }
        let first = rig.call(CountBlocks { from: 0 }).await.unwrap();
        let second = rig.call(CountBlocks { from: first.next.unwrap() }).await.unwrap();
        assert_eq!((first.counts.under_replicated, second.counts.under_replicated, second.next), (4096, 4, None));
        let beyond = rig.call(CountBlocks { from: u64::MAX }).await.unwrap();
        assert_eq!((beyond.counts.under_replicated, beyond.next), (0, None));
    });
}
