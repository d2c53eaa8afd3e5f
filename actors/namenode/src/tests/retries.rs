use futures::{StreamExt, stream};
use howdah_protocol::CallContext;

use super::*;
use crate::namespace::edit::Edit;
use crate::namespace::{Namespace, RetryCache};

/// As the call with this id of one client.
async fn delete_as(rig: &Rig, call_id: i32, path: &str, recursive: bool) -> Result<bool> {
    let mut call = Call::local(SUPERUSER, Delete { path: path.into(), recursive });
    (call.context.client_id, call.context.call_id) = (vec![7; 16].into(), call_id);
    Ok(rig.namenode.send(call).await??.result)
}

#[test]
fn a_repeated_call_gets_its_first_reply_for_ten_minutes_and_does_not_run_again() {
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        assert_eq!(delete_as(&rig, 1, "/f", false).await, Ok(true));
        assert_eq!(delete_as(&rig, 2, "/f", false).await, Ok(false));
        rig.touch("/f").await.unwrap();
        rig.wait(590).await;
        assert_eq!(delete_as(&rig, 1, "/f", false).await, Ok(true));
        assert_eq!(rig.paths().await, ["/f"]);
        rig.wait(20).await;
        assert_eq!(delete_as(&rig, 2, "/f", false).await, Ok(true));
    });
}

#[test]
fn a_call_that_failed_runs_again() {
    with_namenode(async |rig| {
        rig.touch("/d/f").await.unwrap();
        assert_eq!(class_of(delete_as(&rig, 1, "/d", false).await), "PathIsNotEmptyDirectory");
        rig.delete("/d/f", false).await.unwrap();
        assert_eq!(delete_as(&rig, 1, "/d", false).await, Ok(true));
    });
}

#[test]
fn a_repeated_call_whose_reply_made_way_for_others_is_in_doubt_and_does_not_run_again() {
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        assert_eq!(delete_as(&rig, 5, "/f", false).await, Ok(true));
        rig.touch("/f").await.unwrap();
        let others = stream::iter(6..6 + (1 << 16)).map(|call_id| delete_as(&rig, call_id, "/none", false));
        assert!(others.buffered(100).all(async |reply| reply == Ok(false)).await);
        assert!(delete_as(&rig, 5, "/f", false).await.unwrap_err().message.contains("in doubt"));
        assert_eq!(rig.paths().await, ["/f"]);
        assert_eq!(delete_as(&rig, 1 << 20, "/f", false).await, Ok(true));
    });
}

#[test]
fn ids_that_have_wrapped_around_are_new_ones_and_a_doubt_outlives_an_image_but_not_its_ten_minutes() {
    let call = |call_id| CallContext { client_id: vec![7; 16].into(), call_id, ..CallContext::local("") };
    let (mut namespace, mut restored) = (Namespace::default(), Namespace::default());
    for call_id in i32::MAX - (1 << 16)..=i32::MAX {
        namespace.apply(&Edit::Reply(RetryCache::edit(&call(call_id), Vec::new(), 5).unwrap())).unwrap();
    }
    namespace.image().for_each(|edit| drop(restored.apply(&edit).unwrap()));
    for cache in [&namespace.replies, &restored.replies] {
        let doubts = |now| [i32::MAX - (1 << 16), 0].map(|call_id| cache.refusal(&call(call_id), now).is_some());
        assert_eq!((doubts(5), doubts(601_000)), ([true, false], [false, false]));
        assert_eq!(cache.get(&call(i32::MAX), 5), Some(&[][..]));
    }
}

#[test]
fn a_reply_outlives_a_restart() {
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        assert_eq!(delete_as(&rig, 1, "/f", false).await, Ok(true));
        rig.touch("/f").await.unwrap();
        let rig = rig.after_power_loss().await;
        assert_eq!((delete_as(&rig, 1, "/f", false).await, rig.paths().await), (Ok(true), vec!["/f".into()]));
    });
}
