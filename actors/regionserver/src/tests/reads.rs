use bytes::Bytes;
use howdah_protocol::hbase::*;
use howdah_table_model::{CellRefs, CellType, RegionInfo, filter};

use super::rig::{class, delete, put, row, run, shown};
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
fn a_reversed_scan_keeps_to_its_bounds_and_a_get_finds_the_row_before() {
    run(&[], async |_, server| {
        server.put(&["a", "c", "e"], "").await;
        server.flush().await.unwrap();
        server.put(&["b", "d"], "").await;
        server.mutate(delete("e")).await.unwrap();
        for (scan, expected) in [(between("", ""), "d=c=b=a="), (between("c", "a"), "c=b="), (between("a", "c"), "")] {
            let reply = server.open_scanner(Scan { reversed: Some(true), ..scan }, 9).await.unwrap();
            assert_eq!(shown(&reply.cells).concat(), expected);
        }
        for (key, expected) in [("c", "c="), ("cc", "c="), ("x", "d="), ("A", "")] {
            assert_eq!(
                server.get(Get { closest_row_before: Some(true), ..row(key) }).await.unwrap().concat(),
                expected
            );
        }
    });
}

#[test]
fn a_raw_scan_shows_markers_and_what_they_hide() {
    run(&[], async |_, server| {
        server.put(&["a"], "1").await;
        server.mutate(delete("a")).await.unwrap();
        let cells = server.open_scanner(raw(), 9).await.unwrap().cells;
        let kinds: Vec<_> = CellRefs(&cells).flatten().map(|cell| cell.key.kind).collect();
        assert_eq!(kinds, [CellType::DeleteFamily, CellType::Put, CellType::DeleteFamily]);
    });
}

#[test]
fn filters_judge_cells_and_rows_in_both_directions() {
    run(&[], async |_, server| {
        for (key, value) in [("a", "1"), ("b", "2"), ("bb", "1"), ("c", "2")] {
            server.put(&[key], value).await;
            server.mutate(put(key, "g", "g")).await.unwrap();
        }
        let cases = [
            ("ValueFilter(=, 'binary:2')", "b=2c=2", "c=2b=2"),
            ("PrefixFilter('b') AND FirstKeyOnlyFilter() AND KeyOnlyFilter()", "b=bb=", "bb=b="),
            ("SingleColumnValueFilter('f', 'q', =, 'binary:1')", "a=1a=gbb=1bb=g", "bb=1bb=ga=1a=g"),
            // The family that the filter needs is the later one, and the other is read on demand.
            (
                "SingleColumnValueFilter('g', 'q', =, 'binary:g', true, true)",
                "a=1a=gb=2b=gbb=1bb=gc=2c=g",
                "c=2c=gbb=1bb=gb=2b=ga=1a=g",
            ),
            ("SingleColumnValueExcludeFilter('f', 'q', =, 'binary:2', true, true)", "b=gc=g", "c=gb=g"),
            ("PageFilter(1)", "a=1a=g", "c=2c=g"),
            ("WHILE RowFilter(!=, 'binary:b')", "a=1a=g", "c=2c=gbb=1bb=g"),
        ];
        for (text, forwards, backwards) in cases {
            for (reversed, expected) in [(false, forwards), (true, backwards)] {
                let reply = server.open_scanner(Scan { reversed: Some(reversed), ..filtered(text) }, 9).await.unwrap();
                assert_eq!(shown(&reply.cells).concat(), expected, "{text}");
            }
        }
    });
}

#[test]
fn a_while_filter_ends_at_a_row_without_the_wanted_column_and_never_at_a_deleted_one() {
    run(&[], async |rig, server| {
        server.put(&["a", "b", "c", "d", "e"], "1").await;
        server.mutate(delete("b")).await.unwrap();
        server.mutate(delete("d")).await.unwrap();
        let mut other_column = put("d", "f", "2");
        other_column.families[0].values[0].qualifier = Some("z".into());
        rig.env.sleep(std::time::Duration::from_secs(1)).await;
        server.mutate(other_column).await.unwrap();
        let columns = vec![Column { family: "f".into(), qualifiers: vec!["q".into()] }];
        for _is_compacted in [false, true] {
            for (last, expected) in [("b", "a=1c=1e=1"), ("d", "a=1c=1")] {
                let scan = filtered(&format!("WHILE RowFilter(!=, 'binary:{last}') AND PageFilter(9)"));
                let reply = server.open_scanner(Scan { columns: columns.clone(), ..scan }, 9).await.unwrap();
                assert_eq!(shown(&reply.cells).concat(), expected, "{last}");
            }
            server.flush().await.unwrap();
            server.compact(&rig, true).await;
        }
    });
}

#[test]
fn a_prefix_filter_skips_to_its_rows_as_the_metrics_show() {
    run(&[], async |rig, server| {
        let rows: Vec<_> = (0..100).map(|number| format!("r{number:02}")).collect();
        server.put(&rows.iter().map(String::as_str).collect::<Vec<_>>(), "1").await;
        for reversed in [false, true] {
            let scan = Some(Scan { reversed: Some(reversed), ..filtered("PrefixFilter('r5')") });
            let open = ScanRequest { region: Some(rig.region.specifier()), scan, ..Default::default() };
            let reply = server.scan(ScanRequest { number_of_rows: Some(99), track_metrics: Some(true), ..open }).await;
            let ScanResponse { cells_per_result, metrics, .. } = reply.unwrap().message;
            let counts = metrics.unwrap().counts;
            assert_eq!(
                (cells_per_result.len(), counts[0].name(), counts[1].name()),
                (10, "ROWS_SCANNED", "ROWS_FILTERED")
            );
            // As on Apache, the row that ends the scan counts as filtered and not as scanned.
            assert!(counts[0].value() <= 12 && counts[0].value() - counts[1].value() == 9, "{counts:?}");
        }
    });
}

#[test]
fn a_hint_from_the_empty_qualifier_does_not_pass_the_familys_marker() {
    run(&[], async |_, server| {
        server.mutate(Mutation { timestamp: Some(1), ..put("a", "f", "deleted") }).await.unwrap();
        server.mutate(Mutation { timestamp: Some(2), ..delete("a") }).await.unwrap();
        let mut nameless = Mutation { timestamp: Some(3), ..put("a", "f", "") };
        nameless.families[0].values[0].qualifier = Some(Bytes::new());
        server.mutate(nameless).await.unwrap();
        assert!(server.open_scanner(filtered("ColumnPrefixFilter('q')"), 9).await.unwrap().cells.is_empty());
    });
}

#[test]
fn meta_takes_filters_and_batches() {
    run(&[], async |rig, server| {
        let read = async |scan| {
            let open =
                ScanRequest { region: Some(RegionInfo::meta().specifier()), scan: Some(scan), ..Default::default() };
            server.scan(ScanRequest { number_of_rows: Some(99), ..open }).await.unwrap()
        };
        let by_name = filtered(&format!("RowFilter(=, 'substring:{}')", rig.region.encoded_name()));
        let whole = read(by_name.clone()).await;
        assert_eq!(whole.message.cells_per_result.len(), 1);
        assert!(CellRefs(&whole.cells).flatten().all(|cell| cell.key.row == rig.region.name()));
        let parts = read(Scan { batch_size: Some(1), ..by_name }).await;
        assert_eq!(parts.cells, whole.cells);
        assert_eq!(parts.message.cells_per_result, vec![1; whole.message.cells_per_result[0] as usize]);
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
        assert_eq!(
            server.call(GetOnlineRegionRequest {}).await.unwrap().regions,
            [howdah_table_model::RegionInfo::meta().to_wire(), rig.region.to_wire()]
        );
    });
}
