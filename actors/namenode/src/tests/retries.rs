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
