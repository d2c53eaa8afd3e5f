//! When files are flushed, compacted and deleted, and what writers and readers feel of it.

use std::time::Duration;

use howdah_protocol::hbase::cluster::{OpenRegionsRequest, open_regions_request};
use howdah_protocol::hbase::{BytesPair, CompactionState, Mutation, TextPair};
use howdah_table_model::RegionInfo;

use super::memory_files::Fault;
use super::rig::{Rig, Server, class, delete, put, row, run};
use super::row_operations::{count, increment};
use crate::files::Files;

const A_WHILE: Duration = Duration::from_secs(15);

async fn write_files(server: &Server, rows: &[&str]) {
    for row in rows {
        server.put(&[row], "1").await;
        server.flush().await.unwrap();
    }
}

async fn reopen(rig: &Rig, server: Server, epoch: u64) -> Server {
    server.close(epoch - 1).await;
    rig.replace(server, epoch).await
}

#[test]
fn three_files_become_one_unless_the_table_or_the_family_says_otherwise() {
    run(&[], async |mut rig, server| {
        write_files(&server, &["a", "b", "c"]).await;
        rig.env.sleep(A_WHILE).await;
        assert_eq!((rig.store_files(), server.everything().await.len()), (1, 3));

        rig.schema.families[0].configuration =
            vec![TextPair { key: "hbase.hstore.compaction.min".into(), value: "5".into() }];
        let server = reopen(&rig, server, 2).await;
        write_files(&server, &["d", "e", "f"]).await;
        rig.env.sleep(A_WHILE).await;
        assert_eq!(rig.store_files(), 4);

        rig.schema.attributes = vec![BytesPair { key: "COMPACTION_ENABLED".into(), value: "false".into() }];
        let server = reopen(&rig, server, 3).await;
        write_files(&server, &["g"; 20]).await;
        server.compact(&rig, true).await;
        assert_eq!(rig.store_files(), 24);
    });
}

#[test]
fn a_major_compaction_comes_by_itself_after_its_period_and_drops_markers() {
    run(&[("hbase.hregion.majorcompaction", "100s")], async |rig, server| {
        write_files(&server, &["a"]).await;
        server.put(&["b"], "1").await;
        server.mutate(delete("a")).await.unwrap();
        server.flush().await.unwrap();
        rig.env.sleep(Duration::from_secs(45)).await;
        assert_eq!(server.raw().await, ["a=", "a=1", "b=1"]);
        rig.env.sleep(Duration::from_secs(120)).await;
        let files = rig.files.paths("/f/");
        assert_eq!((server.raw().await, files.len()), (vec!["b=1".into()], 1));
        rig.env.sleep(Duration::from_secs(500)).await;
        assert_eq!(rig.files.paths("/f/"), files);
    });
}

#[test]
fn an_old_write_is_flushed_and_a_file_goes_when_all_its_cells_have_expired() {
    run(&[("hbase.regionserver.optionalcacheflushinterval", "10s")], async |rig, server| {
        server.mutate(put("a", "g", "1")).await.unwrap();
        rig.env.sleep(A_WHILE).await;
        assert_eq!(rig.store_files(), 1);
        rig.env.sleep(2 * A_WHILE).await;
        assert_eq!(rig.store_files(), 0);
    });
}

#[test]
fn writers_are_refused_while_compactions_are_behind_and_go_on_when_they_catch_up() {
    run(&[("hbase.hstore.blockingStoreFiles", "4")], async |rig, server| {
        let shared = server.handle.service.incarnation().unwrap().shared.clone();
        shared.switch_compactions(false);
        write_files(&server, &["a", "b", "c", "d"]).await;
        rig.files.state.update(|state| state.stalled = Some("/.tmp/"));
        shared.switch_compactions(true);
        let error = server.mutate(put("e", "f", "1")).await.unwrap_err();
        assert!(error.class.ends_with("RegionTooBusyException") && error.message.contains("blockingStoreFiles"));
        assert_eq!((server.everything().await.len(), server.region().load().compaction()), (4, CompactionState::Minor));
        rig.files.state.update(|state| state.stalled = None);
        server.put(&["e"], "1").await;
    });
}

#[test]
fn a_file_is_deleted_only_when_the_reads_that_began_with_it_have_ended() {
    run(&[], async |rig, server| {
        write_files(&server, &["a", "b"]).await;
        let read = server.region().snapshot().unwrap();
        server.compact(&rig, true).await;
        assert_eq!(rig.store_files(), 3);
        drop(read);
        rig.env.sleep(A_WHILE).await;
        assert_eq!(rig.store_files(), 1);
    });
}

#[test]
fn a_flush_that_fails_at_any_step_leaves_only_the_file_of_its_next_try() {
    for fault in [Fault::Refuse, Fault::LoseAnswer] {
        for after in 0..5 {
            run(&[], async |rig, server| {
                server.put(&["a"], "1").await;
                rig.files.state.update(|state| state.fault = Some((after, fault)));
                server.flush().await.unwrap();
                assert_eq!((rig.store_files(), rig.files.matching("/.tmp/").len()), (1, 0), "{fault:?} after {after}");
                assert_eq!(server.everything().await, ["a=1"]);
            });
        }
    }
}

#[test]
fn a_dropped_family_loses_its_files_and_its_logged_cells_for_good() {
    run(&[], async |mut rig, server| {
        write_files(&server, &["a"]).await;
        server.put(&["b"], "1").await;
        server.mutate(put("c", "g", "1")).await.unwrap();
        let dropped = rig.schema.families.remove(0);
        let without = rig.replace(server, 2).await;
        assert_eq!(rig.files.paths("/f/").len(), 0);
        without.env.kill().await;
        rig.schema.families.push(dropped);
        let server = rig.start().await.unwrap();
        server.open(3, &[1, 2]).await.unwrap();
        assert_eq!(server.everything().await, ["c=1"]);
    });
}

#[test]
fn a_region_whose_manifest_is_damaged_or_gone_stays_closed_and_keeps_its_files() {
    run(&[], async |rig, server| {
        write_files(&server, &["a"]).await;
        server.close(1).await;
        let manifest = rig.files.paths(".manifest-").remove(0);
        rig.files.matching(&manifest)[0].lock()[20] ^= 1;
        let error = server.open(2, &[]).await.unwrap_err();
        assert!(error.message.contains(&manifest) && error.message.contains("checksum"), "{error}");
        rig.files.delete(&manifest).await.unwrap();
        assert!(server.open(3, &[]).await.unwrap_err().message.contains("no manifest"));
        assert_eq!((class(server.get(row("a")).await), rig.store_files()), ("NotServingRegionException".into(), 1));
    });
}

#[test]
fn a_child_starts_only_from_a_parent_that_was_closed_and_keeps_its_nonces_and_compacts_its_share_away() {
    run(&[], async |mut rig, server| {
        server.put(&["a", "b", "c"], "1").await;
        let once = || Mutation { nonce: Some(1), ..increment("n", 1) };
        assert_eq!(count(&rig, &server, once()).await, 1);
        let child = RegionInfo::new(rig.region.table().clone(), "b".into(), "zz".into(), rig.region.id() + 1);
        let open = async |epoch| {
            let (info, parents) = (child.to_wire(), vec![rig.region.to_wire()]);
            let regions = vec![open_regions_request::Region { info, epoch, parents, ..Default::default() }];
            let (to, schema) = (server.addressee(), rig.schema.clone());
            server
                .call(OpenRegionsRequest { to, schema, regions, hold_millis: None, unclosed: vec![], archives: None })
                .await
        };
        assert!(open(1).await.unwrap_err().message.contains("was not closed"));
        server.close(1).await;
        open(2).await.unwrap();
        assert_eq!(server.region().load().references, [rig.region.encoded_name()]);
        rig.env.sleep(A_WHILE).await;
        let load = server.region().load();
        assert_eq!((load.references.len(), load.files, rig.store_files()), (0, 1, 2));
        rig.region = child;
        assert_eq!(count(&rig, &server, once()).await, 1);
    });
}

#[test]
fn a_bulk_load_that_is_cut_short_anywhere_loads_every_file_or_gives_every_file_back() {
    for fault in [Fault::Halt, Fault::Refuse, Fault::LoseAnswer] {
        for after in 0..20 {
            run(&[], async |rig, server| {
                write_files(&server, &["a", "b"]).await;
                rig.files.mkdirs("/staged").await.unwrap();
                let mut staged = Vec::new();
                for (number, content) in rig.files.matching("/f/").into_iter().enumerate() {
                    let (path, bytes) = (format!("/staged/{number}"), content.lock().clone());
                    rig.files.create(&path).await.unwrap().write(bytes.into()).await.unwrap();
                    staged.push(("f".into(), path));
                }
                for row in ["a", "b"] {
                    server.mutate(delete(row)).await.unwrap();
                }
                server.flush().await.unwrap();
                server.compact(&rig, true).await;
                rig.files.state.update(|state| state.fault = Some((after, fault)));
                let outcome = rig.env.timeout(A_WHILE, server.region().bulk_load(staged)).await;
                server.env.kill().await;
                rig.files.state.update(|state| (state.fault, state.halted) = (None, false));
                let found = (rig.replace(server, 2).await.everything().await.len(), rig.files.paths("/staged/").len());
                match outcome {
                    Ok(Ok(())) => assert_eq!(found, (2, 0)),
                    Ok(Err(_)) => assert_eq!(found, (0, 2)),
                    Err(_) => assert!(found == (2, 0) || found == (0, 2), "{found:?} after {after}"),
                }
            });
        }
    }
}
