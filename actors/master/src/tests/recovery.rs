use howdah_protocol::hbase::exception::{CLOCK_OUT_OF_SYNC, DO_NOT_RETRY, YOU_ARE_DEAD};

use super::*;

/// Servers `a` and `b`, each with one region of table `t`.
async fn two_servers(rig: &Rig) -> (Incarnation, Incarnation) {
    let servers = (rig.join("a").await, rig.join("b").await);
    assert_eq!(rig.carry_out(create("t", &["x"])).await, ["open a: @1", "open b: x@1"]);
    servers
}

#[test]
fn a_silent_servers_regions_move_only_after_its_lease_and_its_logs_go_last() {
    Rig::run(&[], async |rig| {
        let (a, b) = two_servers(rig).await;
        assert_eq!(rig.heartbeat(&a).await.unwrap().lease_millis, 15_000);
        assert_eq!(rig.pass(15, &[&b]).await, [""; 0]);
        assert_eq!(rig.pass(4, &[&b]).await, ["fence a", "open b: @2+a", "delete logs a"]);
        assert_eq!(rig.heartbeat(&a).await.unwrap_err().class, YOU_ARE_DEAD);
    });
}

#[test]
fn a_restarted_server_replaces_its_former_self_at_once_but_a_repeated_registration_does_not() {
    Rig::run(&[], async |rig| {
        let (former, _) = two_servers(rig).await;
        let a = rig.register("a", 7).await;
        assert_eq!(rig.register("a", 7).await, a);
        assert_eq!(rig.heartbeat(&former).await.unwrap_err().class, YOU_ARE_DEAD);
        assert_eq!(rig.pass(1, &[]).await, ["fence a"]);
        assert!(!rig.ready.get());
        assert_eq!(rig.pass(1, &[&a]).await, ["open a: @2+a", "delete logs a"]);
        assert!(rig.ready.get());
    });
}

#[test]
fn no_region_opens_before_the_logs_are_fenced_and_none_of_them_is_deleted_before_it_opens() {
    Rig::run(&[], async |rig| {
        let (_, b) = two_servers(rig).await;
        rig.fail(Some("fence"));
        assert_eq!(rig.pass(30, &[&b]).await, [""; 0]);
        rig.fail(Some("open"));
        assert_eq!(rig.pass(5, &[&b]).await, ["fence a"]);
        let c = rig.join("c").await;
        assert_eq!(rig.pass(30, &[&c]).await, ["fence b"]);
        rig.restart(&[]).await;
        let expected = ["fence a", "fence b", "open c: @3+a+b x@2+b", "delete logs a", "delete logs b"];
        assert_eq!(rig.pass(1, &[&c]).await, expected);
    });
}

#[test]
fn a_table_whose_server_dies_while_it_is_being_disabled_is_replayed_first() {
    Rig::run(&[], async |rig| {
        let (_, b) = two_servers(rig).await;
        rig.fail(Some("close a"));
        let procedure = rig.call(order!(DisableTableRequest, "t")).await.unwrap();
        let expected = ["close b: x@1", "fence a", "open b: @2+a", "delete logs a", "close b: @2"];
        assert_eq!(rig.pass(20, &[&b]).await, expected);
        assert_eq!(rig.progress(procedure).await, Progress::Finished);
    });
}

#[test]
fn a_process_that_restarts_with_fewer_servers_waits_for_no_lease() {
    Rig::run(&["a", "b"], async |rig| {
        two_servers(rig).await;
        rig.restart(&["a"]).await;
        let began = rig.root.now();
        rig.join("a").await;
        rig.ready.wait_for(|ready| ready.then_some(())).await;
        assert!(rig.root.now() - began < Duration::from_millis(50));
        let opened = rig.done().concat();
        assert!(opened.contains(" @2+a") && opened.contains(" x@2+b") && !opened.contains("open b"), "{opened}");
    });
}

#[test]
fn a_new_master_outwaits_any_lease_that_the_old_one_could_have_granted() {
    Rig::run(&[], async |rig| {
        let (a, b) = two_servers(rig).await;
        rig.fail(Some("confirm"));
        rig.pass(20, &[&a, &b]).await;
        assert!(rig.heartbeat(&a).await.unwrap().lease_millis <= 10_000);
        rig.restart(&[]).await;
        assert_eq!(rig.pass(29, &[&b]).await, ["open b: x@1"]);
        assert_eq!(rig.pass(5, &[&b]).await, ["fence a", "open b: @2+a", "delete logs a"]);
    });
}

#[test]
fn a_replaced_master_stops() {
    Rig::run(&[], async |rig| {
        rig.world.lock().replaced = true;
        assert!(rig.env.failed().await.contains("another Master has taken over"));
    });
}

#[test]
fn a_server_with_a_wrong_clock_or_an_unsafe_id_is_refused() {
    Rig::run(&[], async |rig| {
        let (server, now) = (rig.join("a").await, rig.root.wall_millis());
        let register = |id: &str, wall_millis| rig.call(RegisterRequest { id: id.into(), nonce: 1, wall_millis });
        assert_eq!(register("b", now + 30_001).await.unwrap_err().class, CLOCK_OUT_OF_SYNC);
        assert_eq!(register("../b", now).await.unwrap_err().class, DO_NOT_RETRY);
        let late = HeartbeatRequest { server, wall_millis: now - 30_001, ..Default::default() };
        assert_eq!(rig.call(late).await.unwrap_err().class, CLOCK_OUT_OF_SYNC);
    });
}
