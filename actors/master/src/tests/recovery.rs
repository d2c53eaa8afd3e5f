use howdah_protocol::hbase::GetClusterStatusRequest;
use howdah_protocol::hbase::cluster::{DrainRequest, LeaveRequest, RegionLoad, Report};
use howdah_protocol::hbase::exception::{CLOCK_OUT_OF_SYNC, DO_NOT_RETRY, YOU_ARE_DEAD};

use super::*;

const RECOVERY: [&str; 4] = ["fence a", "recover a", "open b: @2+a", "delete logs a"];

fn hold(rig: &Rig) -> Duration {
    rig.world.lock().hold.unwrap().0
}

#[test]
fn a_killed_servers_regions_are_recovered_at_once_and_serve_one_lease_after_the_fence() {
    Rig::run(&[], async |rig| {
        let ((a, _), killed) = (rig.two_servers().await, rig.root.now());
        assert_eq!(rig.heartbeat(&a).await.unwrap().lease_millis, 2_000);
        rig.kill("a");
        assert_eq!(rig.pass(1).await, RECOVERY);
        let (hold, serving) = rig.world.lock().hold.unwrap();
        assert!(hold >= Duration::from_secs(2) && serving < killed + Duration::from_secs(3));
        assert_eq!(rig.heartbeat(&a).await.unwrap_err().class, YOU_ARE_DEAD);
    });
}

#[test]
fn a_process_that_restarts_with_fewer_servers_waits_for_no_lease() {
    Rig::run(&["a", "b"], async |rig| {
        rig.two_servers().await;
        rig.world.lock().alive.clear();
        rig.restart(&["a"]).await;
        let began = rig.root.now();
        rig.join("a").await;
        rig.ready.wait_for(|ready| ready.then_some(())).await;
        assert!(rig.root.now() - began < Duration::from_millis(50) && hold(rig).is_zero());
        assert_eq!(rig.layout(), ["@a", "x@a"]);
    });
}

#[test]
fn a_new_cluster_is_ready_after_one_save_which_has_the_address_of_its_server() {
    Rig::run(&["a"], async |rig| {
        let a = rig.join("a").await;
        rig.ready.wait_for(|ready| ready.then_some(())).await;
        assert_eq!(rig.world.lock().catalog.directory.servers[0].start_code, a.start_code);
        rig.pass(1).await;
        assert_eq!(rig.world.lock().saves, 1);
        let stored = stored::decode(rig.world.lock().record.as_ref().unwrap(), &[]).unwrap();
        assert!(stored.servers[&a.start_code].contact.is_some());
    });
}

#[test]
fn a_restarted_master_goes_on_naming_the_servers_that_it_has_not_heard_from() {
    Rig::run(&[], async |rig| {
        let (a, _) = rig.two_servers().await;
        rig.pause("a");
        rig.restart(&[]).await;
        assert_eq!(rig.pass(1).await, ["open b: x@1"]);
        let catalog = rig.world.lock().catalog.clone();
        assert_eq!((catalog.term, catalog.directory.servers[1].start_code), (2, a.start_code));
        assert_eq!(catalog.tables[0].regions[0].server, Some(a.start_code));
    });
}

#[test]
fn a_master_of_another_id_outwaits_any_lease_that_the_old_one_could_have_granted() {
    Rig::run(&[], async |rig| {
        let (a, b) = rig.two_servers().await;
        rig.fail(Some("confirm"));
        rig.pass(31).await;
        assert_eq!(rig.heartbeat(&a).await.unwrap().lease_millis, 0);
        rig.kill("a");
        rig.id = "other";
        rig.restart(&[]).await;
        let took_over = rig.root.now();
        rig.pass(2).await;
        assert!(rig.world.lock().hold.unwrap().1 >= took_over + Duration::from_secs(30));
        assert_eq!(rig.heartbeat(&b).await.unwrap().lease_millis, 0);
        rig.pass(30).await;
        assert_eq!(rig.heartbeat(&b).await.unwrap().lease_millis, 2_000);
    });
}

#[test]
fn a_server_that_stops_hands_its_regions_over_unless_it_is_the_last() {
    Rig::run(&[], async |rig| {
        let (a, b) = rig.two_servers().await;
        assert!(rig.call(DrainRequest { server: a.clone() }).await.unwrap().drained);
        rig.call(LeaveRequest { server: a }).await.unwrap();
        let mut done = rig.pass(1).await;
        done.retain(|work| !["fence a", "delete logs a"].contains(&work.as_str()));
        assert_eq!(done, ["flush a: @1", "close a: @1", "open b: @2"]);
        assert!(rig.call(DrainRequest { server: b }).await.unwrap().drained);
        assert_eq!(rig.pass(1).await, [""; 0]);
    });
}

#[test]
fn a_region_that_cannot_open_holds_nothing_up_says_why_and_opens_once_it_can() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.world.lock().broken = Some("m");
        let failure = rig.failure_of(create("t", &["m", "x"])).await.unwrap();
        assert!(failure.starts_with("the region t,m,") && failure.ends_with("cannot be opened: a file is damaged"));
        rig.root.timeout(Duration::from_millis(50), rig.ready.wait_for(|ready| ready.then_some(()))).await.unwrap();
        assert_eq!(rig.layout(), ["@a", "x@a"]);
        assert_eq!(rig.world.lock().catalog.tables[0].regions[1].failure(), "a file is damaged");

        rig.carry_out(order!(DisableTableRequest, "t")).await;
        assert!(rig.failure_of(order!(EnableTableRequest, "t")).await.is_some());
        rig.world.lock().broken = None;
        rig.pass(11).await;
        assert_eq!(rig.layout(), ["@a", "m@a", "x@a"]);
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
        let register = |id: &str, wall_millis| {
            rig.call(RegisterRequest { id: id.into(), nonce: 1, wall_millis, ..Default::default() })
        };
        assert_eq!(register("b", now + 30_001).await.unwrap_err().class, CLOCK_OUT_OF_SYNC);
        assert_eq!(register("../b", now).await.unwrap_err().class, DO_NOT_RETRY);
        let late = HeartbeatRequest { server, wall_millis: now - 30_001, ..Default::default() };
        assert_eq!(rig.call(late).await.unwrap_err().class, CLOCK_OUT_OF_SYNC);
    });
}

#[test]
fn a_registration_that_its_successors_has_overtaken_expires_nobody() {
    Rig::run(&[], async |rig| {
        let overtaken =
            RegisterRequest { id: "a".into(), nonce: 1, wall_millis: rig.root.wall_millis() - 1, ..Default::default() };
        let successor = rig.register("a", 2).await;
        assert_eq!(rig.call(overtaken).await.unwrap_err().message, "\"a\" has registered since");
        assert!(rig.heartbeat(&successor).await.is_ok());
    });
}

#[test]
fn reported_counts_do_not_overflow_their_sum() {
    Rig::run(&[], async |rig| {
        let server = rig.register("a", 1).await;
        let load = |region: &str| RegionLoad { region: region.into(), reads: u64::MAX, ..Default::default() };
        let mut request = heartbeat(&rig.root, &rig.world.lock(), &server);
        request.report = Some(Report { regions: vec![load("x"), load("y")] });
        rig.call(request).await.unwrap();
        let status = rig.call(GetClusterStatusRequest::default()).await.unwrap().status;
        assert_eq!(status.live_servers[0].load.requests, Some(u64::MAX));
    });
}
