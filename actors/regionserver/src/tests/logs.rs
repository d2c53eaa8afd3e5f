//! When a log file ends, and what a write waits for beside it.

use std::time::Duration;

use howdah_protocol::hbase::cluster::{OpenRegionsRequest, open_regions_request};

use super::rig::{class, log_directory, put, row, run};
use crate::files::Files;

#[test]
fn a_log_that_never_fills_goes_by_age() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        server.flush().await.unwrap();
        rig.env.sleep(Duration::from_secs(3590)).await;
        assert_eq!(rig.log_files(), 1);
        rig.env.sleep(Duration::from_secs(20)).await;
        assert_eq!((rig.log_files(), rig.files.marks()), (0, 0));
    });
}

#[test]
fn a_write_is_neither_seen_nor_answered_before_its_mark_is_made() {
    run(&[], async |rig, server| {
        rig.files.state.update(|state| state.stalled_marks = true);
        let mut write = Box::pin(server.mutate(put("a", "f", "1")));
        rig.env.timeout(Duration::from_secs(5), &mut write).await.unwrap_err();
        assert!(server.everything().await.is_empty());
        rig.files.state.update(|state| state.stalled_marks = false);
        write.await.unwrap();
        assert_eq!(server.everything().await, ["a=1"]);
        assert_eq!(rig.files.marks(), 1);
    });
}

#[test]
fn an_open_log_that_has_lost_a_marked_write_is_refused_only_if_that_was_synced() {
    for durability in ["fsync", "flush"] {
        run(&[("howdah.durability", durability)], async |rig, server| {
            server.put(&["a"], "1").await;
            server.env.kill().await;
            rig.files.matching(".wal")[0].lock().clear();
            let refusal = rig.start().await.unwrap().open(2, &[1]).await.err();
            assert_eq!(
                refusal.map(|it| it.message.contains("has lost its end")),
                (durability == "fsync").then_some(true)
            );
        });
    }
}

#[test]
fn a_log_that_cannot_be_closed_keeps_a_region_waiting_only_if_it_has_unflushed_writes() {
    for has_flushed in [false, true] {
        run(&[], async |rig, server| {
            server.put(&["a"], "1").await;
            if has_flushed {
                server.flush().await.unwrap();
            }
            server.env.kill().await;
            let (server, unclosed) = (rig.start().await.unwrap(), vec![log_directory(1)]);
            let (info, replay) = (rig.region.to_wire(), unclosed.clone());
            let regions = vec![open_regions_request::Region { info, epoch: 2, replay, ..Default::default() }];
            let (to, schema) = (server.addressee(), rig.schema.clone());
            let outcome = server
                .call(OpenRegionsRequest { to, schema, regions, hold_millis: None, unclosed, archives: None })
                .await;
            assert_eq!(outcome.err().map(|it| it.message.contains("cannot be closed")), (!has_flushed).then_some(true));
            server.open(3, &[1]).await.unwrap();
            assert_eq!(server.everything().await, ["a=1"]);
        });
    }
}

#[test]
fn a_log_that_the_order_does_not_name_is_missed_and_failed_opens_leave_no_pile_of_temporary_directories() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        server.env.kill().await;
        let server = rig.start().await.unwrap();
        for epoch in 2..9 {
            let error = server.open(epoch, &[]).await.unwrap_err();
            assert!(error.message.contains("/WALs/1-dead/0000000000000000.wal\": it is missing"), "{error}");
        }
        assert_eq!(class(server.get(row("a")).await), "NotServingRegionException");
        assert_eq!(rig.files.list(&format!("{}/.tmp", rig.region.directory("/hbase"))).await.unwrap().len(), 2);
        server.open(9, &[1]).await.unwrap();
        assert_eq!(server.everything().await, ["a=1"]);
    });
}
