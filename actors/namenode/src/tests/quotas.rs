use super::reshaping::{FULL, append, concat, fill, store, truncate};
use super::*;

pub const NONE: u64 = u64::MAX;
const KEEP: u64 = i64::MAX as u64;

pub async fn set_quota(rig: &Rig, path: &str, names: u64, space: u64) -> Result<Empty> {
    rig.call(SetQuota { path: path.into(), names, space, storage_type: None }).await
}

async fn usage(rig: &Rig, path: &str) -> QuotaUsage {
    rig.call(GetQuotaUsage { path: path.into() }).await.unwrap().usage
}

#[test]
fn a_name_quota_counts_the_directory_itself_and_a_refusal_makes_no_parents() {
    with_namenode(async |rig| {
        rig.touch("/q/a").await.unwrap();
        rig.touch("/out/b").await.unwrap();
        set_quota(&rig, "/q", 3, KEEP).await.unwrap();
        assert_eq!(class_of(rig.mkdirs("/q/d/e", 0o755).await), "NSQuotaExceeded");
        assert_eq!(class_of(rig.rename("/out", "/q").await), "NSQuotaExceeded");
        rig.touch("/q/c").await.unwrap();
        assert_eq!(class_of(rig.rename2("/out/b", "/q/b", false).await), "NSQuotaExceeded");
        rig.rename2("/out/b", "/q/a", true).await.unwrap();
        assert_eq!(rig.rename("/q/c", "/q/d").await, Ok(true));
        assert_eq!(usage(&rig, "/q").await, QuotaUsage { names: 3, quota: 3, space_consumed: 0, space_quota: NONE });
        set_quota(&rig, "/q", NONE, KEEP).await.unwrap();
        rig.touch("/q/e").await.unwrap();
    });
}

#[test]
fn a_space_quota_counts_every_replica_and_an_open_block_as_full() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        store(&rig, "/q/a", &[100], &nodes).await;
        set_quota(&rig, "/q", KEEP, 3 * FULL + 300).await.unwrap();
        let block = rig.begin("/q/b").await;
        assert_eq!(usage(&rig, "/q").await.space_consumed, 3 * FULL + 300);
        assert_eq!(class_of(append(&rig, "/q/a", 0).await), "DSQuotaExceeded");
        assert_eq!(class_of(rig.call(SetReplication { path: "/q/a".into(), replication: 4 }).await), "DSQuotaExceeded");
        rig.report(&nodes[0], Status::Received, &sized(&block, 50)).await;
        assert_eq!(class_of(rig.add_block("/q/b", Some(sized(&block, 50))).await), "DSQuotaExceeded");
        fill(&rig, "/q/b", Some(sized(&block, 50)), &[], &nodes).await.unwrap();
        rig.call(SetReplication { path: "/q/b".into(), replication: 1 }).await.unwrap();
        assert_eq!(usage(&rig, "/q").await.space_consumed, 350);

        set_quota(&rig, "/q", KEEP, 449).await.unwrap();
        assert_eq!(class_of(concat(&rig, "/q/a", &["/q/b"]).await), "DSQuotaExceeded");
        concat(&rig, "/q/b", &["/q/a"]).await.unwrap();
        assert_eq!(usage(&rig, "/q").await.space_consumed, 150);
        assert_eq!(truncate(&rig, "/q/b", 10).await, Ok(false));
    });
}

#[test]
fn only_a_superuser_sets_a_quota_and_only_on_a_directory() {
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        assert_eq!(class_of(set_quota(&rig.by("eve"), "/", 9, 9).await), "AccessControl");
        assert_eq!(class_of(set_quota(&rig, "/f", 9, 9).await), "PathIsNotDirectory");
        assert_eq!(class_of(set_quota(&rig, "/", NONE - 1, 9).await), "IllegalArgument");
        let by_type = SetQuota { path: "/".into(), names: KEEP, space: 9, storage_type: Some(StorageType::Ssd.into()) };
        assert_eq!(class_of(rig.call(by_type).await), "UnsupportedOperation");
        assert_eq!(usage(&rig, "/").await, QuotaUsage { names: 2, quota: KEEP, space_consumed: 0, space_quota: NONE });
    });
}
