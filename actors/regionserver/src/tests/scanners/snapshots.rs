//! How long the history of a scan is kept, and how many scanners there may be.

use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::{ListScannersRequest, PinSnapshotRequest, Scan, ScanRequest};

use super::{ROWS, next, open_scanners, opened};
use crate::tests::reads::filtered;
use crate::tests::rig::{Rig, Server, class, run, shown};

pub const LEASE: Duration = Duration::from_secs(60);
pub const GRACE: Duration = Duration::from_secs(600);
pub const MOMENT: Duration = Duration::from_secs(5);
const SNAPSHOT: &str = "a=1b=1c=1d=1e=1";

pub async fn overwrite(server: &Server) {
    server.put(&ROWS, "2").await;
    server.flush().await.unwrap();
    compact(server).await;
}

async fn compact(server: &Server) {
    let region = server.handle.service.incarnation().unwrap().regions.all().remove(0);
    region.compact(None, true);
    server.env.sleep(Duration::from_secs(1)).await;
}

/// Reads all at `read_point`, and leaves no pin of its own behind.
async fn reopen(server: &Server, read_point: Option<u64>) -> Result<String, RemoteError> {
    let reply = server.open_scanner(Scan { read_point, ..Scan::default() }, 9).await?;
    server.scan(ScanRequest { close_scanner: Some(true), ..next(&reply.message, 0, 0) }).await?;
    Ok(shown(&reply.cells).concat())
}

fn stored_bytes(rig: &Rig) -> usize {
    rig.files.matching("/f/").iter().map(|file| file.lock().len()).sum()
}

#[test]
fn a_lost_scanner_can_be_reopened_for_the_grace_period_and_then_the_error_says_why() {
    // In the second story the scanner has given its last batch, which nothing shows to have arrived.
    for rows in [1, 9] {
        run(&[], async |rig, server| {
            let scanner = opened(&server).await;
            server.scan(next(&scanner, 0, rows)).await.unwrap();
            rig.env.sleep(LEASE + MOMENT).await;
            overwrite(&server).await;
            rig.env.sleep(GRACE - 3 * MOMENT).await;
            assert_eq!(reopen(&server, scanner.read_point).await.unwrap(), SNAPSHOT);
            rig.env.sleep(3 * MOMENT).await;
            let error = reopen(&server, scanner.read_point).await.unwrap_err();
            assert!(error.message.contains("howdah.scanner.grace"), "{error}");
        });
    }
}

#[test]
fn a_scan_that_its_client_has_closed_or_got_in_one_reply_keeps_no_history() {
    run(&[], async |rig, server| {
        let closed = opened(&server).await;
        server.scan(ScanRequest { close_scanner: Some(true), ..next(&closed, 0, 0) }).await.unwrap();
        let short = server.open_scanner(Scan::default(), 9).await.unwrap().message;
        overwrite(&server).await;
        rig.env.sleep(MOMENT).await;
        for read_point in [closed.read_point, short.read_point] {
            assert_eq!(class(reopen(&server, read_point).await), "SnapshotExpiredException");
        }
    });
}

#[test]
fn a_reopened_scan_keeps_its_history_in_case_the_only_reply_is_lost() {
    run(&[], async |rig, server| {
        let read_point = opened(&server).await.read_point;
        overwrite(&server).await;
        rig.env.sleep(LEASE + GRACE - MOMENT).await;
        server.open_scanner(Scan { read_point, ..Scan::default() }, 9).await.unwrap();
        rig.env.sleep(GRACE).await;
        assert_eq!(reopen(&server, read_point).await.unwrap(), SNAPSHOT);
    });
}

#[test]
fn a_scanner_that_cannot_reach_its_regions_next_owner_reads_on_for_a_time_and_can_then_be_reopened() {
    run(&[], async |rig, server| {
        let scanner = opened(&server).await;
        server.put(&ROWS, "2").await;
        server.close(1).await;
        let other = rig.start().await.unwrap();
        other.open(2, &[]).await.unwrap();
        overwrite(&other).await;
        let renew = |call_seq| server.scan(ScanRequest { renew: Some(true), ..next(&scanner, call_seq, 0) });
        for call_seq in 0..5 {
            rig.env.sleep(LEASE - MOMENT).await;
            renew(call_seq).await.unwrap();
        }
        assert_eq!(shown(&server.scan(next(&scanner, 5, 2)).await.unwrap().cells), ["b=1", "c=1"]);
        rig.env.sleep(LEASE - MOMENT).await;
        assert_eq!(class(renew(6).await), "LeaseException");
        assert_eq!(reopen(&other, scanner.read_point).await.unwrap(), SNAPSHOT);
    });
}

#[test]
fn a_reopened_page_filter_goes_on_counting() {
    run(&[], async |_, server| {
        server.put(&ROWS, "1").await;
        for (reversed, given, rest) in [(false, "b", "c=1"), (true, "d", "c=1")] {
            let page = Scan { reversed: Some(reversed), ..filtered("PageFilter(3)") };
            let scanner = server.open_scanner(page.clone(), 2).await.unwrap().message;
            assert!(server.handle.expire_scanner(scanner.scanner_id()));
            let later = Scan { start_row: Some(given.into()), include_start_row: Some(false), ..page };
            let reopened = server.open_scanner(Scan { read_point: scanner.read_point, ..later.clone() }, 9).await;
            assert_eq!(shown(&reopened.unwrap().cells).concat(), rest);
            assert_eq!(shown(&server.open_scanner(later, 9).await.unwrap().cells).len(), 3);
        }
    });
}

#[test]
fn a_snapshot_is_kept_from_its_first_round_and_while_it_is_renewed() {
    run(&[], async |rig, server| {
        server.put(&ROWS, "1").await;
        let first = PinSnapshotRequest { id: 7, regions: vec![rig.region.specifier()], ..Default::default() };
        let own_clock = server.call(first.clone()).await.unwrap().read_point;
        // Another server's clock is later, and a flush comes between the two.
        server.put(&["a"], "1").await;
        server.flush().await.unwrap();
        let read_point = Some(server.call(PinSnapshotRequest::default()).await.unwrap().read_point);
        assert!(read_point > Some(own_clock));
        overwrite(&server).await;
        let renewal = PinSnapshotRequest { read_point, ..first.clone() };
        for _ in 0..20 {
            assert_eq!(server.call(renewal.clone()).await.unwrap().keep_millis, 60_000);
            // As if it had been on its way all this time.
            server.call(first.clone()).await.unwrap();
            rig.env.sleep(LEASE - MOMENT).await;
        }
        assert_eq!(reopen(&server, read_point).await.unwrap(), SNAPSHOT);
        server.call(PinSnapshotRequest { release: Some(true), ..renewal.clone() }).await.unwrap();
        rig.env.sleep(MOMENT).await;
        assert_eq!(class(server.call(renewal).await), "SnapshotExpiredException");
    });
}

#[test]
fn ten_thousand_abandoned_scanners_are_freed_and_then_their_history() {
    run(&[], async |rig, server| {
        server.put(&ROWS, "1").await;
        overwrite(&server).await;
        rig.env.sleep(MOMENT).await;
        let without_scanners = stored_bytes(&rig);
        for _ in 0..10 {
            let opens = (0..1000).map(|_| server.open_scanner(Scan::default(), 1));
            futures::future::try_join_all(opens).await.unwrap();
            overwrite(&server).await;
        }
        assert_eq!((open_scanners(&server), server.handle.scanners().len()), (10_000, 10_000));
        rig.env.sleep(LEASE + MOMENT).await;
        assert_eq!((open_scanners(&server), server.handle.scanners().len()), (0, 0));
        assert!(stored_bytes(&rig) > 5 * without_scanners);
        rig.env.sleep(GRACE).await;
        compact(&server).await;
        rig.env.sleep(MOMENT).await;
        assert!(stored_bytes(&rig).abs_diff(without_scanners) * 20 <= without_scanners);
    });
}

#[test]
fn past_the_limit_no_scanner_is_kept_but_short_scans_go_on() {
    run(&[("howdah.scanner.max", "2")], async |_, server| {
        let scanners = [opened(&server).await, opened(&server).await];
        let error = server.open_scanner(Scan::default(), 1).await.unwrap_err();
        assert!(error.class.ends_with("DoNotRetryIOException") && error.message.contains("howdah.scanner.max"));
        assert_eq!(server.everything().await.concat(), SNAPSHOT);
        server.scan(next(&scanners[0], 0, 9)).await.unwrap();
        opened(&server).await;
    });
}

#[test]
fn the_open_scanners_can_be_listed_and_expired() {
    run(&[], async |rig, server| {
        let scanner = opened(&server).await;
        server.scan(next(&scanner, 0, 2)).await.unwrap();
        rig.env.sleep(Duration::from_millis(9500)).await;
        let [status] = &server.handle.scanners()[..] else { panic!("one scanner is open") };
        assert_eq!(
            (status.id, status.read_point, &status.region),
            (scanner.scanner_id(), scanner.read_point, &rig.region)
        );
        assert_eq!((&*status.user, &status.position[..], status.next_call_seq), ("test", &b"c"[..], 1));
        assert_eq!(status.lease_left.as_secs(), 50);
        assert_eq!(server.handle.expire_scanners(), 1);
        assert_eq!(class(server.scan(next(&scanner, 1, 1)).await), "UnknownScannerException");
    });
}

#[test]
fn a_list_of_scanners_comes_in_bounded_pages_and_counts_a_repeated_batch_once() {
    run(&[], async |rig, server| {
        let first = opened(&server).await;
        for _ in 0..2 {
            server.scan(next(&first, 0, 2)).await.unwrap();
        }
        for _ in 0..1001 {
            server.open_scanner(Scan::default(), 1).await.unwrap();
        }
        let list = async |limit, after| server.call(ListScannersRequest { limit, after, skip: None }).await.unwrap();
        let page = list(u32::MAX, None).await;
        assert_eq!((page.scanners.len(), page.total), (1000, 1002));
        let oldest = &page.scanners[0];
        assert_eq!((oldest.id, oldest.read_point), (first.scanner_id(), first.read_point));
        assert_eq!((&*oldest.table, &*oldest.region), (rig.region.table().as_str(), rig.region.encoded_name()));
        assert_eq!((&*oldest.user, &oldest.position[..], oldest.next_call_seq), ("test", &b"c"[..], 1));
        assert_eq!((oldest.rows_sent, page.scanners[1].rows_sent), (3, 1));
        let rest = list(u32::MAX, Some(page.scanners[999].id)).await;
        assert_eq!((rest.scanners.len(), rest.total), (2, 1002));
        assert_eq!(list(1, None).await.scanners.len(), 1);
    });
}
