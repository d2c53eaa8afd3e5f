use std::time::Duration;

use futures::future::join;
use howdah_protocol::hbase::cluster::{Addressee, FlushRegionsRequest};
use howdah_protocol::hbase::exception::{CLOCK_OUT_OF_SYNC, PLEASE_HOLD, YOU_ARE_DEAD};
use howdah_protocol::hbase::mutation::Durability;
use howdah_protocol::hbase::{Mutation, Scan};
use howdah_runtime::sim::Sim;

use super::rig::{Rig, SERVER_LEASE, class, delete, put, row, run};
use crate::clock::Sequence;
use crate::files::Files;

#[test]
fn a_region_opens_with_the_logged_writes_in_store_files() {
    run(&[], async |rig, server| {
        server.put(&["a", "b"], "1").await;
        server.flush().await.unwrap();
        server.put(&["c"], "2").await;
        server.mutate(delete("a")).await.unwrap();
        let server = rig.replace(server, 2).await;
        rig.files.delete("/hbase/WALs/1").await.unwrap();
        assert_eq!(rig.replace(server, 3).await.everything().await, ["b=1", "c=2"]);
    });
}

#[test]
fn a_log_whose_writes_are_all_in_files_adds_no_file() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        server.flush().await.unwrap();
        assert_eq!((rig.replace(server, 2).await.everything().await, rig.store_files()), (vec!["a=1".into()], 1));
    });
}

#[test]
fn a_crash_between_the_files_of_two_families_loses_neither() {
    run(&[], async |rig, server| {
        server.mutate(put("a", "g", "g")).await.unwrap();
        server.mutate(put("a", "f", "f")).await.unwrap();
        let one_file = async {
            while rig.store_files() == 0 {
                rig.env.sleep(Duration::from_millis(1)).await;
            }
            server.env.kill().await;
        };
        assert_eq!(class(join(server.flush(), one_file).await.0), "ConnectionClosedException");
        assert_eq!(rig.store_files(), 1);
        assert_eq!(rig.replace(server, 2).await.everything().await, ["a=f", "a=g"]);
        assert_eq!((rig.store_files(), rig.files.matching("/.tmp/").len()), (2, 0));
    });
}

#[test]
fn a_torn_tail_is_passed_over() {
    run(&[], async |rig, server| {
        server.put(&["a", "b"], "1").await;
        rig.files.matching(".wal")[0].lock().pop();
        assert_eq!(rig.replace(server, 2).await.everything().await, ["a=1"]);
    });
}

#[test]
fn other_damage_keeps_the_region_closed_and_names_the_file_and_offset() {
    let cut: fn(&mut Vec<u8>) = |log| log.truncate(20);
    for (damage, cause) in [(cut, "cut short at offset 20"), (|log| log[70] ^= 1, "offset 12 fails its checksum")] {
        run(&[("howdah.wal.roll.size", "1")], async |rig, server| {
            server.put(&["a", "b"], "1").await;
            server.env.kill().await;
            damage(&mut rig.files.matching(".wal")[0].lock());
            let server = rig.start().await.unwrap();
            let error = server.open(2, &[1]).await.unwrap_err();
            assert!(error.message.contains("/WALs/1/0000000000000000-") && error.message.contains(cause), "{error}");
            assert_eq!(class(server.get(row("b")).await), "NotServingRegionException");
        });
    }
}

#[test]
fn a_replay_that_fails_leaves_none_of_its_files() {
    let settings = [("hbase.hregion.memstore.flush.size", "100"), ("hbase.hregion.memstore.block.multiplier", "100")];
    run(&settings, async |rig, server| {
        rig.files.state.update(|state| state.broken = Some("/.tmp/"));
        server.put(&["a", "b"], "1").await;
        server.env.kill().await;
        rig.files.state.update(|state| state.broken = None);
        *rig.files.matching(".wal")[0].lock().last_mut().unwrap() ^= 1;
        let error = rig.start().await.unwrap().open(2, &[1]).await.unwrap_err();
        assert!(error.message.contains("fails its checksum"), "{error}");
        assert_eq!(rig.store_files(), 0);
    });
}

#[test]
fn a_write_after_a_restart_wins_although_the_clock_is_behind_the_stored_writes() {
    run(&[], async |rig, server| {
        let read_point = Some(Sequence::first_of(rig.env.wall_millis() + 1900).0);
        server.open_scanner(Scan { read_point, ..Scan::default() }, 1).await.unwrap();
        server.put(&["a"], "1").await;
        let server = rig.replace(server, 2).await;
        assert_eq!(server.everything().await, ["a=1"]);
        server.put(&["a"], "2").await;
        assert_eq!(rig.replace(server, 3).await.everything().await, ["a=2"]);
    });
}

#[test]
fn a_stored_instant_that_would_overflow_the_clock_keeps_the_region_closed() {
    run(&[], async |rig, server| {
        server.env.kill().await;
        drop(rig.files.create("/hbase/WALs/1/clock-ffffffffffffffff").await.unwrap());
        let error = rig.start().await.unwrap().open(2, &[1]).await.unwrap_err();
        assert!(error.message.contains("/hbase/WALs/1") && error.message.contains("no clock gives"), "{error}");
    });
}

#[test]
fn a_stop_flushes_and_leaves_no_log() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        server.mutate(Mutation { durability: Some(Durability::SkipWal.into()), ..put("b", "f", "2") }).await.unwrap();
        server.handle.stop().await.unwrap();
        assert_eq!((rig.store_files(), rig.log_files()), (1, 0));
        assert_eq!(rig.replace(server, 2).await.everything().await, ["a=1", "b=2"]);
    });
}

#[test]
fn a_stop_that_cannot_flush_fails_only_if_a_write_skipped_the_log() {
    for (durability, is_safe) in [(Durability::UseDefault, true), (Durability::SkipWal, false)] {
        run(&[], async |rig, server| {
            server.mutate(Mutation { durability: Some(durability.into()), ..put("a", "f", "1") }).await.unwrap();
            rig.files.state.update(|state| state.broken = Some("/.tmp/"));
            assert_eq!(server.handle.stop().await.is_ok(), is_safe);
            rig.files.state.update(|state| state.broken = None);
            assert_eq!(rig.replace(server, 2).await.everything().await.len(), usize::from(is_safe));
        });
    }
}

#[test]
fn a_delete_hides_no_later_put_where_the_region_opens_under_a_slower_clock() {
    Sim::run(1, async |sim| {
        let server = Rig::new(sim.env(), &[]).start().await.unwrap();
        server.open(1, &[]).await.unwrap();
        sim.set_clock_error(5000);
        server.put(&["a"], "1").await;
        sim.set_clock_error(0);
        server.mutate(delete("a")).await.unwrap();
        server.close(1).await;
        server.open(2, &[]).await.unwrap();
        server.put(&["a"], "2").await;
        assert_eq!(server.everything().await, ["a=2"]);
    });
}

#[test]
fn a_close_flushes_and_its_epoch_cannot_be_opened_again() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        server.open(1, &[]).await.unwrap();
        assert_eq!(rig.store_files(), 0);
        server.close(1).await;
        assert_eq!(class(server.mutate(put("a", "f", "2")).await), "NotServingRegionException");
        assert_eq!(class(server.open(1, &[]).await), "DoNotRetryIOException");
        server.open(2, &[]).await.unwrap();
        server.close(1).await;
        assert_eq!(server.everything().await, ["a=1"]);
    });
}

#[test]
fn a_replaced_server_can_commit_no_store_file_and_cannot_claim_the_region_back() {
    run(&[], async |rig, replaced| {
        replaced.put(&["a"], "1").await;
        rig.files.state.update(|state| state.stalled = Some("/.tmp/1-"));
        let take_over = async {
            rig.env.sleep(Duration::from_secs(1)).await;
            rig.start().await.unwrap().open(3, &[1]).await.unwrap();
            rig.files.state.update(|state| state.stalled = None);
        };
        assert_eq!(class(join(replaced.flush(), take_over).await.0), "SocketTimeoutException");
        assert_eq!(rig.store_files(), 1);
        let error = rig.start().await.unwrap().open(2, &[]).await.unwrap_err();
        assert!(error.message.contains("the later epoch 3"), "{error}");
    });
}

#[test]
fn a_server_whose_log_directory_is_gone_starts_no_log() {
    run(&[], async |rig, server| {
        rig.files.rename("/hbase/WALs/1", "/hbase/WALs/dead").await.unwrap();
        assert_eq!(class(server.mutate(put("a", "f", "1")).await), "RegionServerAbortedException");
        assert_eq!(rig.log_files(), 0);
    });
}

#[test]
fn without_the_master_a_server_serves_until_its_log_directory_is_taken() {
    run(&[], async |rig, server| {
        rig.master.update(|master| master.refusal = Some(PLEASE_HOLD));
        rig.env.sleep(20 * SERVER_LEASE).await;
        server.put(&["a"], "1").await;
        assert_eq!(server.everything().await, ["a=1"]);
        rig.files.rename("/hbase/WALs/1", "/hbase/WALs/dead").await.unwrap();
        rig.env.sleep(SERVER_LEASE).await;
        assert_eq!(class(server.get(row("a")).await), "ServerNotRunningYetException");
        assert_eq!(
            class(server.call(howdah_protocol::hbase::GetMetaRegionLocationsRequest {}).await),
            "ServerNotRunningYetException"
        );
        rig.master.update(|master| master.refusal = None);
        rig.master.wait_for(|master| (master.leased_to == 2).then_some(())).await;
        assert_eq!(rig.env.failure(), None);
    });
}

#[test]
fn a_server_that_reaches_nobody_serves_no_row_after_its_lease_and_a_call_waits_for_the_renewal() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        rig.master.update(|master| master.refusal = Some(PLEASE_HOLD));
        rig.files.state.update(|files| files.halted = true);
        rig.env.sleep(SERVER_LEASE).await;
        assert_eq!(class(server.get(row("a")).await), "NotServingRegionException");
        assert_eq!(class(server.open_scanner(Default::default(), 1).await), "NotServingRegionException");
        assert_eq!(class(server.mutate(put("a", "f", "2")).await), "NotServingRegionException");
        let renewal = async {
            rig.env.sleep(Duration::from_secs(1)).await;
            rig.files.state.update(|files| files.halted = false);
            rig.master.update(|master| master.refusal = None);
        };
        assert_eq!(join(server.get(row("a")), renewal).await.0.unwrap(), ["a=1"]);
    });
}

#[test]
fn a_write_that_awaits_the_log_when_its_server_is_declared_dead_is_not_called_unmade() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        rig.files.state.update(|files| files.halted = true);
        rig.master.update(|master| master.refusal = Some(YOU_ARE_DEAD));
        assert_eq!(class(server.mutate(put("a", "f", "2")).await), "RegionServerAbortedException");
    });
}

#[test]
fn a_server_that_is_declared_dead_drops_its_regions_and_begins_a_new_life() {
    run(&[], async |rig, mut server| {
        server.put(&["a"], "1").await;
        rig.master.update(|master| master.refusal = Some(YOU_ARE_DEAD));
        rig.master.wait_for(|master| (master.leased_to == 2).then_some(())).await;
        rig.env.sleep(Duration::from_millis(100)).await;
        assert_eq!((class(server.get(row("a")).await), rig.store_files()), ("NotServingRegionException".into(), 0));
        assert_eq!(class(server.open(2, &[1]).await), "DoNotRetryIOException");
        server.start_code = 2;
        server.open(2, &[1]).await.unwrap();
        assert_eq!(server.everything().await, ["a=1"]);
    });
}

#[test]
fn an_order_from_a_replaced_master_is_refused() {
    run(&[], async |_, server| {
        let order = |term| FlushRegionsRequest { to: Addressee { term, ..server.addressee() }, regions: vec![] };
        server.call(order(2)).await.unwrap();
        assert_eq!(class(server.call(order(1)).await), "DoNotRetryIOException");
    });
}

#[test]
fn a_server_whose_clock_the_master_refuses_does_not_start() {
    Sim::run(1, async |sim| {
        let rig = Rig::new(sim.env(), &[]);
        rig.master.update(|master| master.refusal = Some(CLOCK_OUT_OF_SYNC));
        let error = rig.start().await.err().unwrap();
        assert!(error.to_string().contains("its clock is off"), "{error}");
    });
}
