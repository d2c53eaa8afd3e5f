//! Replies that are lost, late or too large.

use std::time::Duration;

use futures::future::join;
use howdah_protocol::hbase::mutation::Value;
use howdah_protocol::hbase::{Scan, ScanRequest, ScanResponse, WithCells};

use super::{more, next, open_scanners, opened};
use crate::tests::reads::filtered;
use crate::tests::rig::{Rig, Server, class, put, run, shown};

fn stall_reads(rig: &Rig, stalled: bool) {
    rig.files.state.update(|state| state.stalled_reads = stalled);
}

async fn cells(server: &Server, request: ScanRequest) -> String {
    shown(&server.scan(request).await.unwrap().cells).concat()
}

fn renew(scanner: &ScanResponse, call_seq: u64) -> ScanRequest {
    ScanRequest { renew: Some(true), ..next(scanner, call_seq, 0) }
}

fn kept_bytes(server: &Server) -> i64 {
    server.env.metrics().gauge("scanner_replay_bytes", "").get()
}

#[test]
fn a_repeated_call_gets_the_same_reply_and_an_older_one_is_out_of_order() {
    run(&[], async |_, server| {
        let scanner = opened(&server).await;
        for (call_seq, expected) in [(0, ["b=1", "c=1"]), (1, ["d=1", "e=1"])] {
            let first = server.scan(next(&scanner, call_seq, 2)).await.unwrap();
            assert_eq!((shown(&first.cells), more(&first).0), (expected.map(Into::into).into(), Some(call_seq == 0)));
            for _ in 0..2 {
                let again = server.scan(next(&scanner, call_seq, 2)).await.unwrap();
                assert_eq!((&again.message, &again.cells), (&first.message, &first.cells));
            }
        }
        assert_eq!(open_scanners(&server), 0);
        assert_eq!(class(server.scan(next(&scanner, 0, 2)).await), "OutOfOrderScannerNextException");
    });
}

#[test]
fn a_repeat_waits_for_the_call_that_is_still_reading() {
    run(&[], async |rig, server| {
        let scanner = opened(&server).await;
        server.flush().await.unwrap();
        stall_reads(&rig, true);
        let calls = join(cells(&server, next(&scanner, 0, 1)), cells(&server, next(&scanner, 0, 1)));
        let release = async {
            rig.env.sleep(Duration::from_secs(30)).await;
            stall_reads(&rig, false);
        };
        assert_eq!(join(calls, release).await.0, ("b=1".into(), "b=1".into()));
        assert_eq!(cells(&server, next(&scanner, 1, 1)).await, "c=1");
    });
}

#[test]
fn a_call_whose_connection_breaks_still_ends_and_is_given_to_the_repeat() {
    run(&[], async |rig, server| {
        let scanner = opened(&server).await;
        server.flush().await.unwrap();
        stall_reads(&rig, true);
        let (doomed, address) = (rig.env.role("client"), server.address.clone());
        let (client, request) = (howdah_runtime::hbase_rpc::Client::new(&doomed, "test"), next(&scanner, 0, 1));
        doomed.spawn(async move { client.call(&address, &WithCells::from(request), Duration::from_secs(60)).await });
        rig.env.sleep(Duration::from_secs(1)).await;
        doomed.kill().await;
        rig.env.sleep(Duration::from_secs(1)).await;
        stall_reads(&rig, false);
        assert_eq!(cells(&server, next(&scanner, 0, 9)).await, "b=1");
    });
}

#[test]
fn a_renewal_and_a_batch_never_answer_for_each_other() {
    run(&[], async |_, server| {
        let scanner = opened(&server).await;
        for _ in 0..2 {
            server.scan(renew(&scanner, 0)).await.unwrap();
        }
        assert_eq!(cells(&server, next(&scanner, 0, 1)).await, "b=1");
        assert_eq!(class(server.scan(renew(&scanner, 0)).await), "OutOfOrderScannerNextException");
        assert_eq!(cells(&server, next(&scanner, 0, 1)).await, "b=1");
        assert_eq!(cells(&server, next(&scanner, 1, 1)).await, "c=1");
    });
}

#[test]
fn kept_batches_stay_within_their_budget_and_one_that_made_way_is_read_again() {
    run(&[("howdah.scanner.replay.budget", "1k")], async |rig, server| {
        let mut scanners = Vec::new();
        for _ in 0..20 {
            scanners.push(opened(&server).await);
            server.scan(next(scanners.last().unwrap(), 0, 1)).await.unwrap();
            assert!((1..=1024).contains(&kept_bytes(&server)));
        }
        assert_eq!(cells(&server, next(&scanners[19], 0, 1)).await, "b=1");
        assert_eq!(cells(&server, next(&scanners[0], 0, 1)).await, "b=1");
        assert_eq!(cells(&server, next(&scanners[0], 1, 1)).await, "c=1");
        rig.env.sleep(Duration::from_secs(61)).await;
        assert_eq!(kept_bytes(&server), 0);
    });
}

#[test]
fn a_slow_scan_sends_a_heartbeat_with_a_cursor_and_goes_on_from_there() {
    run(&[], async |rig, server| {
        let rows: Vec<_> = (0..200).map(|number| format!("r{number:03}")).collect();
        server.put(&rows.iter().map(String::as_str).collect::<Vec<_>>(), "1").await;
        server.put(&["z"], "rare").await;
        server.flush().await.unwrap();
        for takes_heartbeats in [true, false] {
            let scan = Scan {
                need_cursor: Some(true),
                cache_blocks: Some(false),
                ..filtered("ValueFilter(=, 'binary:rare')")
            };
            let scanner = server.open_scanner(scan, 0).await.unwrap().message;
            stall_reads(&rig, true);
            let request = ScanRequest { handles_heartbeats: Some(takes_heartbeats), ..next(&scanner, 0, 9) };
            let release = async {
                rig.env.sleep(Duration::from_secs(6)).await;
                stall_reads(&rig, false);
            };
            let mut reply = join(server.scan(request), release).await.0.unwrap();
            assert_eq!(reply.message.heartbeat(), takes_heartbeats);
            if takes_heartbeats {
                assert_eq!((reply.cells.len(), more(&reply)), (0, (Some(true), Some(true))));
                assert!(rows[1..].iter().any(|row| reply.message.cursor.as_ref().unwrap().row() == row.as_bytes()));
                reply = server.scan(next(&scanner, 1, 9)).await.unwrap();
            }
            assert_eq!(shown(&reply.cells), ["z=rare"]);
        }
    });
}

pub async fn put_wide(server: &Server, row: &str, columns: u8) {
    let mut mutation = put(row, "f", "");
    let value =
        |column| Value { qualifier: Some(vec![column].into()), value: Some(vec![column].into()), ..Value::default() };
    mutation.families[0].values = (b'1'..b'1' + columns).map(value).collect();
    server.mutate(mutation).await.unwrap();
}

#[test]
fn a_large_row_comes_in_parts_of_one_snapshot_and_counts_once_against_the_limit() {
    run(&[], async |_, server| {
        put_wide(&server, "a", 3).await;
        put_wide(&server, "b", 3).await;
        let small = Scan { max_result_size: Some(1), ..Scan::default() };
        assert_eq!(server.open_scanner(small.clone(), 9).await.unwrap().message.cells_per_result, [3]);
        let scanner = server.open_scanner(small.clone(), 0).await.unwrap().message;
        let last = ScanRequest { handles_partials: Some(true), close_scanner: Some(true), ..next(&scanner, 0, 9) };
        assert_eq!(server.scan(last).await.unwrap().message.cells_per_result, [3]);
        let scanner = server.open_scanner(small, 0).await.unwrap().message;
        for (call_seq, (cell, is_part)) in [("a=1", true), ("a=2", true), ("a=3", false)].into_iter().enumerate() {
            let request = next(&scanner, call_seq as u64, 9);
            let reply = server.scan(ScanRequest { handles_partials: Some(true), limit_of_rows: Some(1), ..request });
            let reply = reply.await.unwrap();
            assert_eq!((shown(&reply.cells).concat(), &reply.message.partial_flags[..]), (cell.into(), &[is_part][..]));
            assert_eq!(more(&reply).1, Some(is_part));
            put_wide(&server, "a", 5).await;
            server.flush().await.unwrap();
        }
    });
}

#[test]
fn a_batch_cuts_rows_and_a_filter_that_judges_rows_keeps_them_whole() {
    run(&[], async |rig, server| {
        put_wide(&server, "a", 5).await;
        put_wide(&server, "b", 2).await;
        let reply = server.open_scanner(Scan { batch_size: Some(2), ..Scan::default() }, 9).await.unwrap().message;
        assert_eq!((reply.cells_per_result, reply.partial_flags), (vec![2, 2, 1, 2], vec![true, true, false, false]));
        let (region, scan) = (rig.region.specifier(), Scan { max_result_size: Some(1), ..filtered("PageFilter(9)") });
        let open =
            ScanRequest { region: Some(region), scan: Some(scan), handles_partials: Some(true), ..Default::default() };
        assert_eq!(server.scan(open).await.unwrap().message.cells_per_result, [5]);
    });
}
