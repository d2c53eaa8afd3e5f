//! What is kept for pinned read points, and for how long.

use std::time::Duration;

use howdah_protocol::hbase::Scan;

use super::rig::{Rig, Server, class, run, shown};
use crate::clock::Sequence;

const LEASE: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(600);
const MARGIN: Duration = Duration::from_secs(5);

async fn abandon_scanner(server: &Server) -> Scan {
    Scan { read_point: server.open_scanner(Scan::default(), 1).await.unwrap().message.read_point, ..Scan::default() }
}

async fn overwrite_and_compact(rig: &Rig, server: &Server, rows: &[&str], value: &str) {
    server.put(rows, value).await;
    server.flush().await.unwrap();
    server.compact(rig, true).await;
}

async fn rows_at(server: &Server, scan: &Scan) -> Vec<String> {
    shown(&server.open_scanner(scan.clone(), 99).await.unwrap().cells)
}

#[test]
fn a_flush_writes_history_only_for_a_pin_and_newer_reads_do_not_see_it() {
    run(&[], async |rig, server| {
        server.put(&["a", "a", "b"], "1").await;
        server.flush().await.unwrap();
        assert_eq!(rig.store_files(), 1);
        server.put(&["c"], "1").await;
        let old = abandon_scanner(&server).await;
        server.put(&["c"], "2").await;
        server.flush().await.unwrap();
        assert_eq!(
            (rows_at(&server, &old).await, rig.store_files()),
            (vec!["a=1".into(), "b=1".into(), "c=1".into()], 3)
        );
        assert_eq!(server.raw().await, ["a=1", "b=1", "c=2"]);
    });
}

#[test]
fn a_pin_that_comes_during_a_flush_gets_its_history() {
    run(&[], async |rig, server| {
        server.put(&["a", "a", "b"], "1").await;
        rig.files.state.update(|state| state.stalled = Some("/.tmp/"));
        server.region().flush_soon();
        rig.env.sleep(MARGIN).await;
        let old = abandon_scanner(&server).await;
        rig.files.state.update(|state| state.stalled = None);
        server.flush().await.unwrap();
        assert_eq!((rig.store_files(), rows_at(&server, &old).await.len()), (2, 2));
    });
}

#[test]
fn history_lasts_for_the_grace_period_after_the_lease_and_then_the_error_says_why() {
    for (waited, is_kept) in [(LEASE + GRACE - MARGIN, true), (LEASE + GRACE + MARGIN, false)] {
        run(&[], async |rig, server| {
            server.put(&["a", "b"], "1").await;
            let old = abandon_scanner(&server).await;
            overwrite_and_compact(&rig, &server, &["a", "b"], "2").await;
            rig.env.sleep(waited).await;
            if is_kept {
                return assert_eq!(rows_at(&server, &old).await, ["a=1", "b=1"]);
            }
            let error = server.open_scanner(old, 9).await.unwrap_err();
            assert!(error.message.contains("history is gone") && error.message.contains("howdah.scanner.grace"));
            assert_eq!(rig.store_files(), 1);
        });
    }
}

#[test]
fn a_pin_travels_with_its_region_however_long_that_stays_closed() {
    run(&[], async |rig, server| {
        server.put(&["a", "b"], "1").await;
        let old = abandon_scanner(&server).await;
        server.close(1).await;
        rig.env.sleep(3 * GRACE).await;
        let server = rig.replace(server, 2).await;
        overwrite_and_compact(&rig, &server, &["a", "b"], "2").await;
        assert_eq!(rows_at(&server, &old).await, ["a=1", "b=1"]);
    });
}

#[test]
fn after_a_crash_nothing_is_dropped_for_one_grace_period() {
    run(&[], async |rig, server| {
        server.put(&["a", "b"], "1").await;
        let old = abandon_scanner(&server).await;
        server.put(&["a"], "2").await;
        let server = rig.replace(server, 2).await;
        overwrite_and_compact(&rig, &server, &["b"], "3").await;
        rig.env.sleep(GRACE - MARGIN).await;
        assert_eq!(rig.store_files(), 3);
        rig.env.sleep(2 * MARGIN).await;
        assert_eq!(
            (class(server.open_scanner(old, 9).await), rig.store_files()),
            ("SnapshotExpiredException".into(), 1)
        );
    });
}

#[test]
fn a_read_point_stays_ahead_of_later_writes_on_a_server_whose_clock_is_behind() {
    for closes_first in [false, true] {
        run(&[], async |rig, server| {
            server.put(&["a"], "1").await;
            let ahead =
                Scan { read_point: Some(Sequence::first_of(rig.env.wall_millis() + 1900).0), ..Scan::default() };
            assert_eq!(rows_at(&server, &ahead).await, ["a=1"]);
            if closes_first {
                server.close(1).await;
            }
            let server = rig.replace(server, 2).await;
            server.put(&["a", "b"], "2").await;
            assert_eq!(rows_at(&server, &ahead).await, ["a=1"]);
        });
    }
}

#[test]
fn abandoned_scanners_cost_no_space_after_the_grace_period() {
    let sizes = |scanners_a_round: usize| {
        let mut sizes = (0, 0);
        run(&[], async |rig, server| {
            let rows: Vec<_> = (0..20).map(|row| format!("row {row}")).collect();
            let rows: Vec<_> = rows.iter().map(String::as_str).collect();
            let stored = || rig.files.matching("/data/").iter().map(|file| file.lock().len()).sum::<usize>();
            for round in 0..5 {
                server.put(&rows, &"x".repeat(1000)).await;
                for _ in 0..scanners_a_round {
                    abandon_scanner(&server).await;
                }
                overwrite_and_compact(&rig, &server, &rows, &round.to_string().repeat(1000)).await;
            }
            sizes.0 = stored();
            rig.env.sleep(LEASE + GRACE + MARGIN).await;
            server.compact(&rig, true).await;
            sizes.1 = stored();
        });
        sizes
    };
    let (without, with) = (sizes(0), sizes(40));
    assert!(with.0 > 5 * without.0 && with.1.abs_diff(without.1) * 100 <= without.1, "{with:?} and {without:?}");
}
