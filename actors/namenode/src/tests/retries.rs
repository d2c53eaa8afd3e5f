use howdah_protocol::CallContext;

use super::*;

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
    let (mut cache, mut context) = (crate::retry_cache::RetryCache::default(), Call::local("", ()).context);
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        assert_eq!(delete_as(&rig, 5, "/f", false).await, Ok(true));
        rig.touch("/f").await.unwrap();
        for call_id in 6..6 + (1 << 16) {
            assert_eq!(delete_as(&rig, call_id, "/none", false).await, Ok(false));
        }
        assert!(delete_as(&rig, 5, "/f", false).await.unwrap_err().message.contains("in doubt"));
        assert_eq!(rig.paths().await, ["/f"]);
        assert_eq!(delete_as(&rig, 1 << 20, "/f", false).await, Ok(true));

        // Ids that have wrapped around are new ones, and a doubt ends with the ten minutes.
        context.client_id = vec![7; 16].into();
        for call_id in i32::MAX - (1 << 16)..=i32::MAX {
            context.call_id = call_id;
            cache.insert(&context, &(), rig.env.now());
        }
        let doubts = |cache: &crate::retry_cache::RetryCache| {
            [i32::MAX - (1 << 16), 0]
                .map(|call_id| cache.refusal(&CallContext { call_id, ..context.clone() }).is_some())
        };
        assert_eq!(doubts(&cache), [true, false]);
        cache.expire(rig.env.now() + 601 * SECOND);
        assert_eq!(doubts(&cache), [false, false]);
    });
}
