//! The habits in which the Go client `tsuna/gohbase` differs from Java's.

use bytes::Bytes;
use howdah_protocol::hbase::mutation::{DeleteKind, Kind};
use howdah_protocol::hbase::*;
use howdah_table_model::{CellRef, CellRefs, CellType, Key, LATEST_TIMESTAMP, RegionInfo, encode_cell};

use super::rig::{class, put, row, run, shown};
use super::row_operations::{condition, count, increment, send};

fn between(start: &[u8], stop: &[u8]) -> Scan {
    Scan { start_row: Some(start.to_vec().into()), stop_row: Some(stop.to_vec().into()), ..Scan::default() }
}

/// It names the region in every call, and numbers none.
fn scan_call(region: &RegionInfo, rows: u32) -> ScanRequest {
    ScanRequest {
        region: Some(region.specifier()),
        number_of_rows: Some(rows),
        close_scanner: Some(false),
        handles_partials: Some(true),
        handles_heartbeats: Some(true),
        ..Default::default()
    }
}

#[test]
fn it_finds_a_region_with_one_call_that_also_closes_and_takes_the_row_key_for_its_name() {
    run(&[], async |rig, server| {
        let find = async |table: &str, row: &[u8]| {
            let columns = vec![Column { family: "info".into(), qualifiers: vec![] }];
            let start = [table.as_bytes(), b",", row, b",:"].concat();
            let scan = Some(Scan { reversed: Some(true), columns, ..between(&start, table.as_bytes()) });
            let request = ScanRequest { scan, close_scanner: Some(true), ..scan_call(&RegionInfo::meta(), 1) };
            server.scan(request).await.unwrap()
        };
        for row in [&b""[..], b"a,b", b"\0", b"z"] {
            let reply = find("t", row).await;
            let cells: Vec<_> = CellRefs(&reply.cells).map(Result::unwrap).collect();
            assert_eq!(reply.message.cells_per_result, [cells.len() as u32]);
            assert_eq!(reply.message.partial_flags, [false]);
            assert!(cells.iter().all(|cell| cell.key.row == rig.region.name()));
            let value = |name: &str| cells.iter().find(|cell| cell.key.qualifier == name.as_bytes()).unwrap().value;
            assert!(value("regioninfo").starts_with(b"PBUF") && value("server") == b"server:1");
        }
        assert!(find("u", b"a").await.cells.is_empty());
    });
}

#[test]
fn it_probes_a_region_with_a_key_that_may_lie_outside_and_takes_that_refusal_for_an_answer() {
    run(&[], async |rig, server| {
        let probe = async |start: &[u8]| {
            let get = Get { row: [start, &[0; 17]].concat().into(), existence_only: Some(true), ..Get::default() };
            server.call(WithCells::from(GetRequest { region: rig.region.specifier(), get })).await
        };
        assert_eq!(probe(b"").await.unwrap().message.result.unwrap().exists, Some(false));
        assert_eq!(class(probe(b"zz").await), "WrongRegionException");
    });
}

#[test]
fn it_scans_without_sequence_numbers_and_reads_a_missing_flag_as_false() {
    run(&[], async |rig, server| {
        server.put(&["a", "b", "c"], "1").await;
        let mut request = ScanRequest { scan: Some(between(b"", b"")), ..scan_call(&rig.region, 2) };
        for (rows, more) in [(&["a=1", "b=1"][..], true), (&["c=1"], false)] {
            let WithCells { message, cells, .. } = server.scan(request).await.unwrap();
            assert_eq!(shown(&cells), rows);
            assert_eq!((message.more_results_in_region, message.more_results), (Some(more), Some(true)));
            assert_eq!((message.cells_per_result.len(), message.partial_flags.len()), (rows.len(), rows.len()));
            assert!(message.results.is_empty() && message.scanner_id != Some(u64::MAX));
            request = ScanRequest { scanner_id: message.scanner_id, ..scan_call(&rig.region, 2) };
        }
        // A call that is sent again after the end must not give rows twice.
        let again = server.scan(request).await.unwrap();
        assert!(again.cells.is_empty() && !again.message.more_results_in_region());
    });
}

#[test]
fn it_renews_and_closes_a_scanner_without_sequence_numbers() {
    run(&[], async |rig, server| {
        server.put(&["a", "b", "c"], "1").await;
        let open = ScanRequest { scan: Some(between(b"", b"")), ..scan_call(&rig.region, 1) };
        let scanner_id = server.scan(open).await.unwrap().message.scanner_id;
        let next = |rows| ScanRequest { scanner_id, ..scan_call(&rig.region, rows) };
        assert!(server.scan(ScanRequest { renew: Some(true), ..next(1) }).await.unwrap().cells.is_empty());
        assert_eq!(shown(&server.scan(next(1)).await.unwrap().cells), ["b=1"]);
        assert!(server.scan(ScanRequest { close_scanner: Some(true), ..next(0) }).await.unwrap().cells.is_empty());
    });
}

#[test]
fn its_bounds_say_nothing_of_their_ends_and_it_enters_a_region_backwards_by_a_padded_key() {
    run(&[], async |_, server| {
        server.put(&["a", "b", "c", "zy"], "").await;
        let before_zz = [&b"zy"[..], &[0xFF; 8]].concat();
        let cases = [
            (between(b"b", b"b"), "b="),
            (between(b"a", b"c"), "a=b="),
            (Scan { reversed: Some(true), ..between(&before_zz, b"a") }, "zy=c=b="),
        ];
        for (scan, expected) in cases {
            assert_eq!(shown(&server.open_scanner(scan, i32::MAX as u32).await.unwrap().cells).concat(), expected);
        }
    });
}

#[test]
fn its_batches_number_their_actions_from_one_and_need_a_result_for_each() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        let (mut actions, mut block) = (vec![Action { get: Some(row("a")), ..Default::default() }], Vec::new());
        for (kind, row) in [(Kind::Put, "b"), (Kind::Append, "b"), (Kind::Put, "zzz")] {
            let timestamp = LATEST_TIMESTAMP;
            let key = Key { row: row.as_bytes(), family: b"f", qualifier: b"q", timestamp, kind: CellType::Put };
            encode_cell(CellRef { key, value: b"2" }, &mut block);
            let (row, kind) = (Some(Bytes::from(row)), Some(kind.into()));
            let mutation = Some(Mutation { row, kind, cell_count: Some(1), ..Default::default() });
            actions.push(Action { mutation, ..Default::default() });
        }
        (1..).zip(&mut actions).for_each(|(index, action)| action.index = Some(index));
        let regions = vec![RegionAction { region: rig.region.specifier(), actions, ..Default::default() }];
        let request = WithCells::new(MultiRequest { regions, ..Default::default() }, block.into());
        let reply = server.call(request).await.unwrap();
        let results = &reply.message.regions[0].results;
        let forms = Vec::from_iter(results.iter().map(|it| (it.index(), it.result.is_some(), it.exception.is_some())));
        assert_eq!(forms, [(1, true, false), (2, true, false), (3, true, false), (4, false, true)]);
        assert_eq!(results[2].result.as_ref().unwrap().cells[0].value(), b"22");
        assert!(!results[3].exception.as_ref().unwrap().value().is_empty());
        assert_eq!(shown(&reply.cells), ["a=1"]);
    });
}

#[test]
fn it_sends_no_nonces_and_needs_processed_in_the_answer_to_a_check() {
    run(&[], async |rig, server| {
        for expected in [1, 2] {
            assert_eq!(count(&rig, &server, increment("a", 1)).await, expected);
        }
        let (region, condition) = (rig.region.specifier(), Some(condition("b", "1", CompareOperator::Equal)));
        let request = MutateRequest { region, mutation: put("b", "f", "2"), condition, nonce_group: None };
        assert_eq!(server.call(WithCells::from(request)).await.unwrap().message.processed, Some(false));
    });
}

#[test]
fn it_deletes_a_family_by_a_value_with_an_empty_qualifier() {
    run(&[], async |rig, server| {
        server.put(&["a"], "f").await;
        server.mutate(put("a", "g", "g")).await.unwrap();
        let mut delete = Mutation { kind: Some(Kind::Delete.into()), ..put("a", "f", "") };
        delete.families[0].values[0].qualifier = Some(Bytes::new());
        delete.families[0].values[0].set_delete_kind(DeleteKind::Family);
        send(&rig, &server, None, delete).await.unwrap();
        assert_eq!(server.everything().await, ["a=g"]);
    });
}
