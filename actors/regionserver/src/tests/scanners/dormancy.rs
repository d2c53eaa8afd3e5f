//! Scanners whose leases end, and clients that cannot get their snapshot back.

use std::time::Duration;

use howdah_protocol::hbase::{Scan, ScanRequest, ScanResponse, WithCells};
use howdah_runtime::hbase_rpc::Client;

use super::replay::put_wide;
use super::snapshots::{GRACE, LEASE, MOMENT, overwrite};
use super::{ROWS, next, open_scanners, opened};
use crate::tests::reads::filtered;
use crate::tests::rig::{class, delete, run, shown};

/// Each cell, with a `;` after each whole row, and whether the region has more.
fn content(reply: &WithCells<ScanResponse>) -> (String, bool) {
    let (mut cells, message) = (shown(&reply.cells).into_iter(), &reply.message);
    let result = |(count, is_part): (&u32, &bool)| {
        cells.by_ref().take(*count as usize).collect::<String>() + if *is_part { "" } else { ";" }
    };
    let results = message.cells_per_result.iter().zip(&message.partial_flags).map(result);
    (results.collect(), message.more_results_in_region() && message.more_results())
}

#[test]
fn a_scanner_that_sleeps_past_its_lease_before_each_call_and_each_repeat_gives_what_any_other_would() {
    let filters = [
        "PageFilter(3)",
        "PageFilter(2) OR ColumnPrefixFilter('2')",
        "WHILE RowFilter(!=, 'binary:c')",
        "ColumnCountGetFilter(2) OR PrefixFilter('d')",
        "ColumnPaginationFilter(2, 1)",
        "SingleColumnValueFilter('f', '3', =, 'binary:3', true, true)",
    ];
    let plain = [None, Some(2)].map(|batch_size| Scan { batch_size, ..Scan::default() });
    run(&[], async |rig, server| {
        for scan in plain.into_iter().chain(filters.map(filtered)) {
            for (reversed, max_result_size) in [(false, 1), (true, 1), (false, 100), (true, 100), (false, 1000)] {
                for (row, columns) in ROWS.into_iter().zip([3, 1, 5, 4, 2]) {
                    server.mutate(delete(row)).await.unwrap();
                    put_wide(&server, row, columns).await;
                }
                let scan = Scan { reversed: Some(reversed), ..scan.clone() };
                let expected = content(&server.open_scanner(scan.clone(), 99).await.unwrap()).0;
                let scan = Scan { max_result_size: Some(max_result_size), ..scan };
                let scanner = server.open_scanner(scan.clone(), 0).await.unwrap().message;
                let (mut given, mut call_seq, mut has_more) = (String::new(), 0, true);
                while has_more {
                    let call = async || {
                        server.put(&["a", "cc", "e"], "2").await;
                        rig.env.sleep(LEASE + MOMENT).await;
                        assert_eq!(server.env.metrics().gauge("scanner_replay_bytes", "").get(), 0);
                        assert_eq!(open_scanners(&server), 0);
                        let request = ScanRequest { handles_partials: Some(true), ..next(&scanner, call_seq, 2) };
                        content(&server.scan(request).await.unwrap())
                    };
                    let batch = call().await;
                    assert_eq!(call().await, batch, "{scan:?}");
                    (given, call_seq, has_more) = (given + &batch.0, call_seq + 1, batch.1);
                }
                assert_eq!(given, expected, "{scan:?}");
                server.flush().await.unwrap();
            }
        }
    });
}

#[test]
fn a_scanner_lies_dormant_for_the_grace_period_and_then_its_scan_fails() {
    run(&[], async |rig, server| {
        let scanner = opened(&server).await;
        overwrite(&server).await;
        rig.env.sleep(LEASE + GRACE - MOMENT).await;
        assert_eq!(shown(&server.scan(next(&scanner, 0, 2)).await.unwrap().cells), ["b=1", "c=1"]);
        assert_eq!(open_scanners(&server), 1);
        rig.env.sleep(LEASE + GRACE + MOMENT).await;
        let error = server.scan(next(&scanner, 1, 2)).await.unwrap_err();
        assert!(error.class.ends_with("LeaseException") && error.message.contains("has lost its snapshot"), "{error}");
        let reopened = server.open_scanner(Scan { read_point: scanner.read_point, ..Scan::default() }, 9).await;
        assert_eq!(class(reopened), "SnapshotExpiredException");
    });
}

#[test]
fn no_more_scanners_lie_dormant_than_may_be_open() {
    run(&[("howdah.scanner.max", "1")], async |rig, server| {
        let mut scanners = Vec::new();
        for _ in 0..2 {
            scanners.push(opened(&server).await);
            rig.env.sleep(LEASE + MOMENT).await;
        }
        assert_eq!(class(server.scan(next(&scanners[0], 0, 1)).await), "LeaseException");
        assert_eq!(shown(&server.scan(next(&scanners[1], 0, 1)).await.unwrap().cells), ["b=1"]);
    });
}

#[test]
fn a_call_may_skip_the_numbers_of_renewals_that_can_have_been_lost() {
    run(&[], async |rig, server| {
        let scanner = opened(&server).await;
        rig.env.sleep(LEASE + MOMENT).await;
        assert_eq!(class(server.scan(next(&scanner, 9, 1)).await), "OutOfOrderScannerNextException");
        assert_eq!(shown(&server.scan(next(&scanner, 2, 1)).await.unwrap().cells), ["b=1"]);
        assert_eq!(shown(&server.scan(next(&scanner, 3, 1)).await.unwrap().cells), ["c=1"]);
    });
}

#[test]
fn a_client_that_numbers_no_calls_outlasts_its_lease_but_is_told_when_a_batch_may_be_missing() {
    run(&[], async |rig, server| {
        let unnumbered = ScanRequest { next_call_seq: None, ..next(&opened(&server).await, 0, 1) };
        for expected in ["b=1", "c=1"] {
            overwrite(&server).await;
            rig.env.sleep(LEASE + MOMENT).await;
            assert_eq!(shown(&server.scan(unnumbered.clone()).await.unwrap().cells), [expected]);
        }
        let (reconnected, request) = (Client::new(&rig.env, "test"), WithCells::from(unnumbered));
        let error = reconnected.call(&server.address, &request, Duration::from_secs(60)).await.unwrap_err();
        assert!(error.to_string().ends_with("so a batch may be missing"), "{error}");
    });
}
