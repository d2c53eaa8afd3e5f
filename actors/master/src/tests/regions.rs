use howdah_protocol::hbase::exception::*;
use howdah_protocol::hbase::{
    AssignRegionRequest, BalanceRequest, GetClusterStatusRequest, IsSplitOrMergeEnabledRequest, MoveRegionRequest,
    Reshaping, SetBalancerRunningRequest, SetSplitOrMergeEnabledRequest, UnassignRegionRequest,
};

use super::*;

#[test]
fn a_region_splits_by_size_and_one_without_a_middle_is_left_until_it_has_grown() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.carry_out(create("t", &[])).await;
        rig.world.lock().file_bytes = 256 << 20;
        assert_eq!(rig.pass(5).await, [""; 0]);
        rig.world.lock().file_bytes += 1;
        assert_eq!(rig.pass(5).await, ["flush a: @1", "find key"]);
        assert!(rig.failure_of(split(&rig.region(""), None)).await.unwrap().contains("NOT splittable"));
        rig.world.lock().middle = Some("m".into());
        rig.world.lock().file_bytes = 10 << 30;
        rig.pass(5).await;
        ["", "m"].into_iter().for_each(|key| rig.compact_region(key));
        assert_eq!(rig.pass(5).await, ["delete parent"]);
        assert_eq!(rig.layout(), ["@a", "m@a"]);
    });
}

#[test]
fn a_move_is_answered_when_it_is_done_and_an_unassigned_region_stays_closed() {
    Rig::run(&[], async |rig| {
        let ((_, b), region) = (rig.two_servers().await, || rig.region("").specifier());
        let destination = Some(ServerName { start_code: b.start_code, ..Default::default() });
        rig.call(MoveRegionRequest { region: region(), destination }).await.unwrap();
        assert_eq!(rig.done(), ["flush a: @1", "close a: @1", "open b: @2"]);
        rig.call(MoveRegionRequest { region: region(), destination: None }).await.unwrap();
        assert_eq!(rig.layout(), ["@a", "x@b"]);

        let region = region();
        rig.call(UnassignRegionRequest { region: region.clone() }).await.unwrap();
        rig.restart(&[]).await;
        rig.pass(5).await;
        assert_eq!((rig.layout(), rig.ready.get()), (vec!["x@b".into()], true));
        rig.call(AssignRegionRequest { region }).await.unwrap();
        assert_eq!(rig.layout(), ["@a", "x@b"]);
    });
}

#[test]
fn a_new_server_gets_its_share_of_each_table_a_few_regions_at_a_time() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        let split_keys = (1..80_u8).map(|key| vec![key].into()).collect();
        rig.carry_out(CreateTableRequest { split_keys, ..create("t", &[]) }).await;
        for table in ["u", "v"] {
            rig.carry_out(create(table, &[])).await;
        }
        rig.join("b").await;
        assert!(rig.pass(2).await.iter().all(|work| work.matches(" ").count() <= 17));
        let moved = |layout: &[String]| layout.iter().filter(|region| region.ends_with("@b")).count();
        assert_eq!((moved(&rig.layout()[..80]), moved(&rig.layout()[80..])), (40, 1));
        assert_eq!(rig.pass(600).await, [""; 0]);
    });
}

#[test]
fn the_switches_hold_across_a_restart() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.carry_out(create("t", &["x"])).await;
        assert!(rig.call(SetBalancerRunningRequest { on: false }).await.unwrap().on);
        let switches = vec![Reshaping::Split.into()];
        assert_eq!(rig.call(SetSplitOrMergeEnabledRequest { on: false, switches }).await.unwrap().were_on, [true]);
        rig.restart(&[]).await;
        rig.join("b").await;
        rig.world.lock().file_bytes = u64::MAX;
        assert_eq!(rig.pass(400).await, ["open a: @1 x@1"]);
        assert!(rig.call(IsSplitOrMergeEnabledRequest { switch: Reshaping::Merge.into() }).await.unwrap().on);
        assert_eq!(
            rig.call(split(&rig.region(""), Some("m"))).await,
            Err(refusal("the cluster's Split switch is off"))
        );
        assert!(!rig.call(BalanceRequest::default()).await.unwrap().ran);
        let trial = rig.call(BalanceRequest { dry_run: Some(true), ..Default::default() }).await.unwrap();
        assert_eq!((trial.moves_calculated(), trial.moves_executed(), rig.pass(1).await.len()), (1, 0, 0));
    });
}

#[test]
fn a_request_about_regions_that_does_not_fit_gets_the_class_that_clients_expect() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.carry_out(create("t", &["m", "x"])).await;
        let [first, middle, last] = ["", "m", "x"].map(|key| rig.region(key));
        let stranger = RegionInfo::new(first.table().clone(), Bytes::new(), Bytes::new(), 1);
        let outcomes = [
            (rig.call(split(&middle, Some("m"))).await, DO_NOT_RETRY),
            (rig.call(split(&middle, Some("x"))).await, DO_NOT_RETRY),
            (rig.call(split(&stranger, None)).await, UNKNOWN_REGION),
            (rig.call(merge(&[first.clone(), last.clone()])).await, MERGE_REFUSAL),
            (rig.call(merge(&[last.clone(), last.clone()])).await, MERGE_REFUSAL),
            (rig.call(merge(&[last])).await, MERGE_REFUSAL),
        ];
        for (outcome, class) in outcomes {
            assert_eq!(outcome.unwrap_err().class, class);
        }
        rig.fail(Some("close"));
        rig.call(split(&first, Some("c"))).await.unwrap();
        assert_eq!(rig.call(merge(&[first, middle])).await.unwrap_err().class, PLEASE_HOLD);
    });
}

#[test]
fn the_status_names_live_and_dead_servers_and_the_regions_on_their_way() {
    Rig::run(&[], async |rig| {
        let (a, b) = rig.two_servers().await;
        rig.world.lock().file_bytes = 3 << 20;
        rig.fail(Some("open"));
        rig.kill("a");
        rig.pass(2).await;
        let status = rig.call(GetClusterStatusRequest::default()).await.unwrap().status;
        assert_eq!(
            (status.live_servers[0].name.start_code, status.dead_servers[0].start_code),
            (b.start_code, a.start_code)
        );
        let loads = &status.live_servers[0].load.regions;
        assert_eq!((loads.len(), &loads[0].region, loads[0].file_mib()), (1, &rig.region("x").specifier(), 3));
        assert_eq!(status.transitions[0].region, rig.region("").specifier());
    });
}
