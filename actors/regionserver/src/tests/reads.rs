use bytes::Bytes;
use howdah_protocol::hbase::*;
use howdah_table_model::{CellRefs, RegionInfo, filter};

use super::rig::{class, put, row, run, shown};
use crate::service::reply;

fn between(start: &'static str, stop: &'static str) -> Scan {
    Scan { start_row: Some(start.into()), stop_row: Some(stop.into()), ..Scan::default() }
}

pub fn filtered(text: &str) -> Scan {
    Scan { filter: Some(filter::parse(text.as_bytes()).unwrap()), ..Scan::default() }
}

fn raw() -> Scan {
    let attributes = vec![NamedBytes { name: "_raw_".into(), value: Some(vec![0xFF].into()) }];
    Scan { attributes, ..Scan::default() }
}

#[test]
fn a_scan_keeps_to_its_bounds() {
    run(&[], async |_, server| {
        server.put(&["a", "b", "c"], "").await;
        let cases = [
            (between("", ""), "a=b=c="),
            (between("b", ""), "b=c="),
            (between("a", "c"), "a=b="),
            (Scan { include_start_row: Some(false), include_stop_row: Some(true), ..between("a", "c") }, "b=c="),
            (between("b", "b"), "b="),
            (Scan { include_stop_row: Some(false), ..between("b", "b") }, ""),
            (between("c", "a"), ""),
        ];
        for flushed in [false, true] {
            for (scan, expected) in cases.clone() {
                assert_eq!(shown(&server.open_scanner(scan, 9).await.unwrap().cells).concat(), expected);
            }
            assert_eq!(server.flush().await.unwrap(), !flushed);
        }
    });
}

#[test]
fn a_get_selects_families_versions_and_times() {
    run(&[], async |rig, server| {
        let now = rig.env.wall_millis();
        for (family, age) in [("f", 1), ("g", 1), ("g", 2), ("g", 3), ("g", 4)] {
            let mutation = put("a", family, &format!("{family}{age}"));
            server.mutate(Mutation { timestamp: Some(now - age), ..mutation }).await.unwrap();
        }
        let versions = || Get { max_versions: Some(9), ..row("a") };
        let older = TimeRange { from: Some(now - 3), to: Some(now - 1) };
        let older_in_g = vec![FamilyTimeRange { family: "g".into(), range: older }];
        let cases = [
            (row("a"), "a=f1a=g1"),
            (versions(), "a=f1a=g1a=g2a=g3"),
            (Get { columns: vec![Column { family: "g".into(), qualifiers: vec![] }], ..row("a") }, "a=g1"),
            (Get { time_range: Some(older), ..versions() }, "a=g2a=g3"),
            (Get { family_time_ranges: older_in_g, ..row("a") }, "a=f1a=g2"),
            (row("b"), ""),
        ];
        for (get, expected) in cases {
            assert_eq!(server.get(get).await.unwrap().concat(), expected);
        }
    });
}

#[test]
fn a_get_of_existence_brings_no_cell() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        for (key, exists) in [("a", true), ("b", false)] {
            let get = Get { existence_only: Some(true), ..row(key) };
            let reply = server.call(WithCells::from(GetRequest { region: rig.region.specifier(), get })).await.unwrap();
            assert_eq!((reply.message.result.unwrap().exists, reply.cells.len()), (Some(exists), 0));
        }
    });
}

#[test]
fn a_client_without_a_codec_gets_its_cells_in_the_message() {
    run(&[], async |_, server| {
        server.put(&["a", "b"], "1").await;
        let block = server.open_scanner(Scan::default(), 9).await.unwrap().cells.to_vec();
        let results = [0, 2].map(|count| RowResult { cell_count: Some(count), ..Default::default() });
        let inline = reply(results, block, false, |results| results.iter_mut().collect());
        let rows = inline
            .message
            .map(|result| (result.cell_count, result.cells.iter().flat_map(|it| it.row.clone()).collect()));
        assert_eq!(rows, [(None, vec![]), (None, vec![Bytes::from("a"), "b".into()])]);
        assert!(inline.cells.is_empty());
    });
}

#[test]
fn a_read_that_makes_no_sense_is_refused_with_the_cause() {
    run(&[], async |_, server| {
        let unknown = Some(Filter { class: "com.example.OwnFilter".into(), arguments: None });
        let columns = vec![Column { family: "f".into(), qualifiers: vec!["q".into()] }];
        let cases = [
            (Scan { filter: unknown, ..Scan::default() }, "OwnFilter"),
            (Scan { batch_size: Some(5), ..filtered("PageFilter(1)") }, "both a batch and a filter"),
            (Scan { columns, ..raw() }, "raw scan"),
        ];
        for (scan, name) in cases {
            let error = server.open_scanner(scan, 1).await.unwrap_err();
            assert!(error.is(exception::DO_NOT_RETRY) && error.message.contains(name), "{error}");
        }
        let columns = vec![Column { family: "h".into(), qualifiers: vec![] }];
        assert_eq!(class(server.get(Get { columns, ..row("a") }).await), "NoSuchColumnFamilyException");
    });
}

#[test]
fn a_reversed_scan_of_meta_finds_the_region_of_a_row() {
    run(&[], async |rig, server| {
        let columns = vec![Column { family: "info".into(), qualifiers: vec!["server".into()] }];
        let scan = Some(Scan { reversed: Some(true), columns, ..between("t,row,99999999999999", "t") });
        let region = Some(RegionInfo::meta().specifier());
        let reply = server.scan(ScanRequest {
            region,
            scan,
            close_scanner: Some(true),
            number_of_rows: Some(1),
            ..Default::default()
        });
        let cells = reply.await.unwrap().cells;
        let found: Vec<_> = CellRefs(&cells).flatten().map(|cell| (cell.key.row, cell.value)).collect();
        assert_eq!(found, [(&rig.region.name()[..], &b"server:1"[..])]);
    });
}

#[test]
fn the_server_names_its_cluster_and_its_regions() {
    run(&[], async |rig, server| {
        assert_eq!(server.call(GetClusterIdRequest {}).await.unwrap().cluster_id, "cluster");
        assert_eq!(server.call(GetOnlineRegionRequest {}).await.unwrap().regions, [rig.region.to_wire()]);
    });
}
