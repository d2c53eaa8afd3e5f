use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::{
    BulkLoadRequest, CleanupBulkLoadRequest, Mutation, PrepareBulkLoadRequest, Scan, ScanRequest, bulk_load_request,
};
use howdah_table_model::{Cell, CellType, Key};

use super::memory_files::Fault;
use super::rig::{Rig, Server, class, delete, put, run, shown};
use super::row_operations::append;
use crate::clock::Sequence;
use crate::files::Files;
use crate::hfile::{FileOptions, HFileWriter, StoredCell};

/// A file with `family:q` of each row, whose sequence ids are from a clock far ahead.
fn hfile(rig: &Rig, family: &str, rows: &[&str]) -> Vec<u8> {
    hfile_with(family, rows, rig.env.wall_millis() as i64, &[])
}

fn hfile_with(family: &str, rows: &[&str], timestamp: i64, tags: &[u8]) -> Vec<u8> {
    let (mut writer, sequence) = (HFileWriter::new(FileOptions::default()), Sequence(1 << 62));
    for row in rows {
        let (row, family) = (row.as_bytes(), family.as_bytes());
        let key = Key { row, family, qualifier: b"q", timestamp, kind: CellType::Put };
        writer.append(StoredCell { key, encoded: Cell::new(key, family).unwrap().encoded(), tags, sequence });
    }
    writer.finish(sequence).into()
}

async fn store(rig: &Rig, path: &str, bytes: Vec<u8>) {
    rig.files.mkdirs(path.rsplit_once('/').unwrap().0).await.unwrap();
    let mut output = rig.files.create(path).await.unwrap();
    output.write(bytes.into()).await.unwrap();
    output.close().await.unwrap();
}

fn request(rig: &Rig, files: &[(&'static str, &str)]) -> BulkLoadRequest {
    let file = |(family, path): &(&'static str, &str)| bulk_load_request::File {
        family: Bytes::from(*family),
        path: path.to_string(),
    };
    BulkLoadRequest { region: rig.region.specifier(), files: files.iter().map(file).collect(), ..Default::default() }
}

async fn load(rig: &Rig, server: &Server, files: &[(&'static str, &str)]) -> Result<bool, RemoteError> {
    Ok(server.call(request(rig, files)).await?.loaded)
}

#[test]
fn files_of_two_families_appear_at_once_for_new_reads_only_and_outlive_the_server() {
    run(&[], async |rig, server| {
        server.put(&["a", "b"], "old").await;
        let scanner_id = server.open_scanner(Scan::default(), 1).await.unwrap().message.scanner_id;
        store(&rig, "/in/one", hfile(&rig, "f", &["b", "c"])).await;
        store(&rig, "/in/two", hfile(&rig, "g", &["c"])).await;
        assert_eq!(load(&rig, &server, &[("f", "hdfs://any:1/in/one"), ("g", "/in/two")]).await, Ok(true));
        assert!(rig.files.matching("/in/").is_empty());

        let rest = ScanRequest { scanner_id, number_of_rows: Some(9), ..Default::default() };
        assert_eq!(shown(&server.scan(rest).await.unwrap().cells), ["b=old"]);
        server.put(&["d"], "new").await;
        let all = ["a=old", "b=f", "c=f", "c=g", "d=new"];
        assert_eq!(server.everything().await, all);
        assert_eq!(rig.replace(server, 2).await.everything().await, all);
    });
}

#[test]
fn one_bad_file_stops_the_whole_load_and_none_is_moved() {
    run(&[], async |rig, server| {
        let mut flipped = hfile(&rig, "g", &["a"]);
        flipped[40] ^= 1;
        store(&rig, "/in/good", hfile(&rig, "f", &["a"])).await;
        store(&rig, "/in/flipped", flipped).await;
        store(&rig, "/in/stranger", hfile(&rig, "h", &["a"])).await;
        store(&rig, "/in/wide", hfile(&rig, "g", &["a", "zz"])).await;
        store(&rig, "/in/empty", Vec::new()).await;
        for (path, tag) in [("/tagged/acl", 1), ("/tagged/labels", 2), ("/tagged/pointer", 5)] {
            store(&rig, path, hfile_with("g", &["a"], 1, &[0, 1, 70, 0, 2, tag, 0])).await;
        }
        for (path, cause) in [
            ("/tagged/acl", "ACL is not served"),
            ("/tagged/labels", "visibility labels are not served"),
            ("/tagged/pointer", "MOB file"),
            ("/in/flipped", "a block fails its checksum"),
            ("/in/stranger", "not of the family"),
            ("/in/empty", "too short to be an HFile"),
            ("/in/absent", "there is no file"),
            ("/in/good", "twice"),
            ("file:/in/wide", "not on the file system of the tables"),
            ("/in/../hbase/data/t", "not the plain path"),
            ("/hbase/data/default/t/region/g/file", "belongs to a table"),
        ] {
            let error = load(&rig, &server, &[("f", "/in/good"), ("g", path)]).await.unwrap_err();
            assert!(error.message.contains(cause) && error.message.contains(path), "{error}");
            assert_eq!(class::<()>(Err(error)), "DoNotRetryIOException");
        }
        assert_eq!(class(load(&rig, &server, &[("h", "/in/stranger")]).await), "NoSuchColumnFamilyException");
        assert_eq!(load(&rig, &server, &[("f", "/in/good"), ("g", "/in/wide")]).await, Ok(false));
        assert_eq!((rig.files.matching("/in/").len(), server.everything().await.len()), (5, 0));
    });
}

#[test]
fn a_copy_leaves_the_original_and_cleanup_removes_only_a_tokens_directory() {
    run(&[], async |rig, server| {
        let prepare = PrepareBulkLoadRequest { table: rig.region.table().to_wire(), region: None };
        let token = server.call(prepare).await.unwrap().token;
        store(&rig, "/in/one", hfile(&rig, "f", &["a"])).await;
        let copy =
            BulkLoadRequest { copy: Some(true), token: Some(token.clone()), ..request(&rig, &[("f", "/in/one")]) };
        assert!(server.call(copy).await.unwrap().loaded);
        assert_eq!((rig.files.matching("/in/").len(), rig.files.matching("/staging/").len()), (1, 0));

        store(&rig, &format!("{token}/left"), Vec::new()).await;
        let clean = |token: &str| server.call(CleanupBulkLoadRequest { token: token.into(), region: None });
        for other in ["/hbase", "/hbase/staging/", "/hbase/staging/../data"] {
            assert_eq!(class(clean(other).await), "DoNotRetryIOException");
        }
        clean(&token).await.unwrap();
        assert!(rig.files.matching("/staging/").is_empty());
        assert_eq!(server.everything().await, ["a=f"]);
    });
}

#[test]
fn a_failed_load_gives_its_files_back_although_a_step_of_that_fails_too() {
    for after in 0..30 {
        run(&[], async |rig, server| {
            store(&rig, "/in/sound", hfile(&rig, "f", &["a"])).await;
            store(&rig, "/in/unopenable", Vec::new()).await;
            rig.files.state.update(|state| state.fault = Some((after, Fault::Refuse)));
            let paths = ["/in/sound", "/in/unopenable"];
            server.region().bulk_load(paths.map(|path| ("f".into(), path.into())).into()).await.unwrap_err();
            assert_eq!(rig.files.paths("/in/"), paths, "a fault after {after} operations");
        });
    }
}

#[test]
fn a_loaded_cell_with_the_last_timestamp_shows_outlives_compactions_and_its_ttl_and_can_be_changed_and_deleted() {
    for family in ["f", "g"] {
        run(&[], async |rig, server| {
            server.mutate(put("a", family, "old")).await.unwrap();
            store(&rig, "/in/one", hfile_with(family, &["a"], i64::MAX, &[])).await;
            assert_eq!(load(&rig, &server, &[(family, "/in/one")]).await, Ok(true));
            assert_eq!(server.everything().await, [format!("a={family}")]);
            server.compact(&rig, true).await;
            rig.env.sleep(std::time::Duration::from_secs(60)).await;
            let families = put("a", family, "+").families;
            server.mutate(Mutation { families: families.clone(), ..append("a", "") }).await.unwrap();
            assert_eq!(server.everything().await, [format!("a={family}+")]);
            server.mutate(Mutation { families, ..delete("a") }).await.unwrap();
            assert_eq!(server.everything().await, [""; 0]);
        });
    }
}
