mod dormancy;
mod replay;
mod snapshots;

use std::collections::BTreeSet;
use std::time::Duration;

use howdah_protocol::hbase::exception::YOU_ARE_DEAD;
use howdah_protocol::hbase::{Scan, ScanRequest, ScanResponse, WithCells};

use crate::clock::Sequence;
use crate::tests::rig::{Server, class, delete, put, run, shown};

const NO_REPLAY: (&str, &str) = ("howdah.scanner.replay", "false");
const ROWS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Writes the rows, and opens a scanner that has given the first.
async fn opened(server: &Server) -> ScanResponse {
    server.put(&ROWS, "1").await;
    let reply = server.open_scanner(Scan::default(), 1).await.unwrap();
    assert_eq!(shown(&reply.cells), ["a=1"]);
    reply.message
}

fn next(opened: &ScanResponse, call_seq: u64, rows: u32) -> ScanRequest {
    let (scanner_id, next_call_seq) = (opened.scanner_id, Some(call_seq));
    ScanRequest { scanner_id, next_call_seq, number_of_rows: Some(rows), ..Default::default() }
}

/// Whether the region, and the scan, may have more rows.
fn more(reply: &WithCells<ScanResponse>) -> (Option<bool>, Option<bool>) {
    (reply.message.more_results_in_region, reply.message.more_results)
}

fn open_scanners(server: &Server) -> i64 {
    server.env.metrics().gauge("scanners", "").get()
}

#[test]
fn calls_numbered_from_zero_give_each_row_once() {
    run(&[], async |_, server| {
        let scanner = opened(&server).await;
        assert_eq!(scanner.lease_millis, Some(60_000));
        let first = server.scan(next(&scanner, 0, 2)).await.unwrap();
        assert_eq!((shown(&first.cells), more(&first)), (vec!["b=1".into(), "c=1".into()], (Some(true), Some(true))));
        let last = server.scan(next(&scanner, 1, 9)).await.unwrap();
        assert_eq!((shown(&last.cells), more(&last)), (vec!["d=1".into(), "e=1".into()], (Some(false), Some(true))));
    });
}

#[test]
fn a_wrong_number_is_refused_with_both_numbers_and_moves_nothing() {
    run(&[], async |_, server| {
        let scanner = opened(&server).await;
        server.scan(next(&scanner, 0, 1)).await.unwrap();
        for wrong in [2, 7] {
            let error = server.scan(next(&scanner, wrong, 1)).await.unwrap_err();
            assert_eq!(error.class, "org.apache.hadoop.hbase.exceptions.OutOfOrderScannerNextException");
            assert!(error.message.contains(&format!("expected nextCallSeq 1, but received {wrong}")), "{error}");
        }
        assert_eq!(shown(&server.scan(next(&scanner, 1, 1)).await.unwrap().cells), ["c=1"]);
    });
}

#[test]
fn without_replay_a_repeat_of_the_last_call_is_out_of_order_and_not_an_empty_success() {
    run(&[NO_REPLAY], async |_, server| {
        let scanner = opened(&server).await;
        server.scan(next(&scanner, 0, 9)).await.unwrap();
        assert_eq!(class(server.scan(next(&scanner, 0, 9)).await), "OutOfOrderScannerNextException");
    });
}

#[test]
fn without_replay_a_call_that_overlaps_another_is_refused() {
    run(&[NO_REPLAY], async |_, server| {
        let scanner = opened(&server).await;
        server.flush().await.unwrap();
        let calls = [0, 0, 1].map(|call_seq| server.scan(next(&scanner, call_seq, 1)));
        let mut outcomes = futures::future::join_all(calls).await.into_iter();
        assert_eq!(shown(&outcomes.next().unwrap().unwrap().cells), ["b=1"]);
        assert_eq!(outcomes.map(class).collect::<Vec<_>>(), ["LeaseException"; 2]);
    });
}

#[test]
fn without_replay_a_scanner_that_is_idle_for_its_lease_is_gone() {
    run(&[NO_REPLAY], async |rig, server| {
        let scanner = opened(&server).await;
        for call_seq in 0..2 {
            rig.env.sleep(Duration::from_secs(59)).await;
            server.scan(next(&scanner, call_seq, 1)).await.unwrap();
        }
        assert_eq!(open_scanners(&server), 1);
        rig.env.sleep(Duration::from_secs(61)).await;
        assert_eq!(open_scanners(&server), 0);
        assert_eq!(class(server.scan(next(&scanner, 2, 1)).await), "UnknownScannerException");
    });
}

#[test]
fn a_renewal_takes_a_number_and_keeps_the_lease_but_gives_no_row() {
    run(&[], async |rig, server| {
        let scanner = opened(&server).await;
        rig.env.sleep(Duration::from_secs(40)).await;
        let renewal = server.scan(ScanRequest { renew: Some(true), ..next(&scanner, 0, 9) }).await.unwrap();
        assert_eq!((renewal.cells.len(), more(&renewal)), (0, (None, None)));
        rig.env.sleep(Duration::from_secs(40)).await;
        assert_eq!(shown(&server.scan(next(&scanner, 1, 1)).await.unwrap().cells), ["b=1"]);
    });
}

#[test]
fn a_close_frees_the_scanner_and_reads_first_if_it_asks_for_rows() {
    run(&[], async |_, server| {
        for (rows, expected) in [(0, &[][..]), (1, &["b=1"])] {
            let scanner = opened(&server).await;
            let close = ScanRequest { close_scanner: Some(true), ..next(&scanner, 0, rows) };
            assert_eq!(shown(&server.scan(close).await.unwrap().cells), expected);
            assert_eq!(open_scanners(&server), 0);
        }
    });
}

#[test]
fn the_limit_of_rows_ends_the_scan_and_the_result_size_ends_only_the_reply() {
    run(&[], async |_, server| {
        let scanner = opened(&server).await;
        let limited = server.scan(ScanRequest { limit_of_rows: Some(2), ..next(&scanner, 0, 9) }).await.unwrap();
        assert_eq!((shown(&limited.cells).len(), more(&limited).1), (2, Some(false)));
        let small = server.open_scanner(Scan { max_result_size: Some(1), ..Scan::default() }, 9).await.unwrap();
        assert_eq!((shown(&small.cells).len(), more(&small)), (1, (Some(true), Some(true))));
    });
}

#[test]
fn no_id_is_given_twice_even_after_a_restart() {
    run(&[], async |rig, mut server| {
        let mut ids = BTreeSet::new();
        for epoch in 2..5 {
            let scanners = [opened(&server).await, opened(&server).await];
            assert!(scanners.iter().all(|scanner| ids.insert(scanner.scanner_id)));
            server = rig.replace(server, epoch).await;
            assert_eq!(class(server.scan(next(&scanners[0], 0, 1)).await), "LeaseException");
        }
    });
}

#[test]
fn a_scanner_that_ends_after_its_incarnation_does_not_count_in_the_next() {
    run(&[], async |rig, mut server| {
        let id = opened(&server).await.scanner_id.unwrap();
        let former = server.handle.service.incarnation().unwrap();
        rig.master.update(|master| master.refusal = Some(YOU_ARE_DEAD));
        rig.master.wait_for(|master| (master.leased_to == 2).then_some(())).await;
        assert!(former.scanners.expire_now(id));
        server.start_code = 2;
        server.open(2, &[1]).await.unwrap();
        opened(&server).await;
        assert_eq!(open_scanners(&server), 1);
    });
}

#[test]
fn a_scanner_sees_no_later_write_before_or_after_a_flush() {
    run(&[], async |_, server| {
        let scanner = opened(&server).await;
        server.put(&["b", "bb", "d"], "2").await;
        server.mutate(delete("e")).await.unwrap();
        assert_eq!(shown(&server.scan(next(&scanner, 0, 2)).await.unwrap().cells), ["b=1", "c=1"]);
        assert!(server.flush().await.unwrap());
        server.put(&["cc"], "3").await;
        assert_eq!(shown(&server.scan(next(&scanner, 1, 9)).await.unwrap().cells), ["d=1", "e=1"]);
        assert_eq!(server.everything().await, ["a=1", "b=2", "bb=2", "c=1", "cc=3", "d=2"]);
    });
}

#[test]
fn a_scan_that_reopens_at_its_read_point_gets_its_snapshot_after_a_crash() {
    run(&[], async |rig, server| {
        let read_point = opened(&server).await.read_point;
        server.put(&ROWS, "2").await;
        let server = rig.replace(server, 2).await;
        server.put(&["f"], "3").await;
        let reply = server.open_scanner(Scan { read_point, ..Scan::default() }, 9).await.unwrap();
        assert_eq!(shown(&reply.cells), ROWS.map(|row| format!("{row}=1")));
    });
}

#[test]
fn a_read_point_from_a_faster_clock_hides_the_writes_that_follow_it() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        let read_point = Some(Sequence::first_of(rig.env.wall_millis() + 1500).0);
        for later in ["b", "c"] {
            let reply = server.open_scanner(Scan { read_point, ..Scan::default() }, 9).await.unwrap();
            assert_eq!(shown(&reply.cells), ["a=1"]);
            server.put(&[later], "2").await;
        }
        assert_eq!(server.everything().await, ["a=1", "b=2", "c=2"]);
    });
}

#[test]
fn a_familys_ttl_is_judged_at_the_read_point() {
    run(&[], async |rig, server| {
        server.mutate(put("a", "g", "1")).await.unwrap();
        let scanner = server.open_scanner(Scan::default(), 0).await.unwrap().message;
        rig.env.sleep(Duration::from_secs(31)).await;
        assert_eq!(shown(&server.scan(next(&scanner, 0, 9)).await.unwrap().cells), ["a=1"]);
        assert!(server.everything().await.is_empty());
    });
}

#[test]
fn without_replay_a_scanner_of_a_region_that_was_closed_sends_its_client_elsewhere() {
    run(&[NO_REPLAY], async |_, server| {
        let scanner = opened(&server).await;
        server.close(1).await;
        server.open(2, &[]).await.unwrap();
        assert_eq!(class(server.scan(next(&scanner, 0, 1)).await), "NotServingRegionException");
        assert_eq!(open_scanners(&server), 0);
    });
}

#[test]
fn a_damaged_store_file_ends_the_scanner_and_names_the_file() {
    run(&[], async |rig, server| {
        server.put(&ROWS, "1").await;
        let scan = Scan { include_stop_row: Some(false), ..Scan::default() };
        let scanner = server.open_scanner(scan, 1).await.unwrap().message;
        server.flush().await.unwrap();
        rig.files.matching("/f/")[0].lock()[50] ^= 1;
        let error = server.scan(next(&scanner, 0, 1)).await.unwrap_err();
        assert!(error.class.ends_with("LeaseException") && error.message.contains("/hbase/data/"), "{error}");
    });
}
