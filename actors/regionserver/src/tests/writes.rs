use std::time::Duration;

use futures::future::{join, join_all};
use howdah_protocol::hbase::mutation::{DeleteKind, Durability, Kind};
use howdah_protocol::hbase::*;
use howdah_table_model::{CellRef, CellType, Key, LATEST_TIMESTAMP, encode_cell};

use super::memory_files::SYNC_TIME;
use super::rig::{Rig, Server, class, delete, put, row, run, shown};

fn syncs_and_flushes(rig: &Rig) -> (usize, usize) {
    rig.files.state.read(|state| (state.syncs, state.flushes))
}

async fn put_kilobytes(server: &Server, rows: usize, kilobytes: usize) {
    for number in 0..rows {
        server.put(&[&format!("r{number:03}")], &"v".repeat(kilobytes << 10)).await;
    }
}

#[test]
fn writes_that_come_during_a_sync_share_the_next() {
    run(&[], async |rig, server| {
        let first = server.put(&["first"], "1");
        let others = async {
            rig.files.state.wait_for(|state| (state.syncs == 1).then_some(())).await;
            join_all((0..50).map(|number| server.mutate(put(&format!("r{number}"), "f", "1")))).await
        };
        assert!(join(first, others).await.1.iter().all(Result::is_ok));
        assert_eq!((syncs_and_flushes(&rig), server.everything().await.len()), ((2, 0), 51));
    });
}

#[test]
fn a_write_is_neither_answered_nor_visible_before_its_sync_and_no_read_waits_for_it() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        assert_eq!(server.get(row("a")).await.unwrap(), ["a=1"]);
        let write = async {
            server.put(&["a"], "2").await;
            rig.env.now()
        };
        let read = async {
            rig.files.state.wait_for(|state| (state.syncs == 2).then_some(())).await;
            let synced = rig.env.now() + SYNC_TIME;
            assert_eq!(server.get(row("a")).await.unwrap(), ["a=1"]);
            assert!(rig.env.now() < synced);
            synced
        };
        let (answered, synced) = join(write, read).await;
        assert!(answered >= synced);
    });
}

#[test]
fn a_mutations_own_durability_overrides_the_setting() {
    use Durability::*;
    let (synced, flushed, neither) = ((1, 0), (0, 1), (0, 0));
    let cases = [
        ("fsync", UseDefault, synced),
        ("fsync", SyncWal, synced),
        ("fsync", AsyncWal, flushed),
        ("fsync", SkipWal, neither),
        ("flush", UseDefault, flushed),
        ("flush", SyncWal, flushed),
        ("flush", FsyncWal, synced),
    ];
    for (setting, durability, expected) in cases {
        run(&[("howdah.durability", setting)], async |rig, server| {
            server.mutate(Mutation { durability: Some(durability.into()), ..put("a", "f", "1") }).await.unwrap();
            assert_eq!(syncs_and_flushes(&rig), expected, "{setting} {durability:?}");
            assert_eq!(server.everything().await, ["a=1"]);
        });
    }
}

#[test]
fn a_log_that_breaks_stops_the_role_and_the_write_is_not_acknowledged() {
    run(&[], async |rig, server| {
        rig.files.state.update(|state| state.broken = Some(".wal"));
        assert_eq!(class(server.mutate(put("a", "f", "1")).await), "ConnectionClosedException");
        assert!(server.env.failure().unwrap().contains("cannot write the log \"/hbase/WALs/1/"));
        assert!(!server.env.is_alive());
    });
}

#[test]
fn a_put_straight_after_a_delete_is_not_hidden_by_it() {
    run(&[], async |_, server| {
        let unlogged = |mutation| Mutation { durability: Some(Durability::SkipWal.into()), ..mutation };
        for _ in 0..50 {
            server.mutate(unlogged(delete("a"))).await.unwrap();
            assert!(server.everything().await.is_empty());
            server.mutate(unlogged(put("a", "f", "1"))).await.unwrap();
            assert_eq!(server.everything().await, ["a=1"]);
        }
    });
}

#[test]
fn each_delete_of_the_latest_version_takes_the_next_newest() {
    run(&[], async |_, server| {
        for value in ["1", "2", "3"] {
            server.mutate(put("a", "g", value)).await.unwrap();
        }
        let mut two_versions = Mutation { kind: Some(Kind::Delete.into()), ..put("a", "g", "") };
        let values = &mut two_versions.families[0].values;
        values[0].set_delete_kind(DeleteKind::OneVersion);
        values.push(values[0].clone());
        server.mutate(two_versions).await.unwrap();
        assert_eq!(server.get(Get { max_versions: Some(9), ..row("a") }).await.unwrap(), ["a=1"]);
    });
}

#[test]
fn a_wrong_or_unserved_mutation_is_refused_by_name_and_writes_nothing() {
    run(&[("hbase.server.keyvalue.maxsize", "1k")], async |_, server| {
        let good = || put("a", "f", "1");
        let ttl = vec![NamedBytes { name: "_ttl".into(), value: None }];
        let cases = [
            (Mutation { kind: Some(Kind::Increment.into()), ..good() }, "DoNotRetry", "amount for a/f:q is not a long"),
            (Mutation { kind: Some(9), ..good() }, "DoNotRetry", "9 is not a kind of mutation"),
            (Mutation { attributes: ttl, ..good() }, "DoNotRetry", "a TTL has 8 bytes"),
            (Mutation { timestamp: Some(u64::MAX), ..good() }, "DoNotRetry", "negative timestamp"),
            (Mutation { cell_count: Some(1), ..good() }, "DoNotRetry", "fewer cells"),
            (put("", "f", "1"), "DoNotRetry", "a row key"),
            (put("a", "f", &"v".repeat(1024)), "DoNotRetry", "over the limit of 1024"),
            (put("a", "h", "1"), "NoSuchColumnFamily", "\"h\""),
            (put("zzz", "f", "1"), "WrongRegion", "\"zzz\""),
        ];
        for (mutation, class, cause) in cases {
            let error = server.mutate(mutation).await.unwrap_err();
            assert!(error.class.contains(class) && error.message.contains(cause), "{error}");
        }
        assert!(server.everything().await.is_empty());
    });
}

/// A region, whether its part is atomic, and the row and family of each Put.
type Part<'a> = (RegionSpecifier, bool, &'a [(&'a str, &'a str)]);

/// A Multi of one cell a mutation, each in the cell block. Gives what happened to each action or region.
async fn multi(server: &Server, regions: &[Part<'_>]) -> Vec<String> {
    let (mut request, mut block) = (MultiRequest::default(), Vec::new());
    for (region, atomic, puts) in regions {
        let mut actions = Vec::new();
        for (row, family) in *puts {
            let (family, timestamp) = (family.as_bytes(), LATEST_TIMESTAMP);
            let key = Key { row: row.as_bytes(), family, qualifier: b"", timestamp, kind: CellType::Put };
            encode_cell(CellRef { key, value: b"1" }, &mut block);
            let mutation = Mutation { kind: Some(Kind::Put.into()), cell_count: Some(1), ..Default::default() };
            actions.push(Action { mutation: Some(mutation), ..Default::default() });
        }
        request.regions.push(RegionAction { region: region.clone(), atomic: Some(*atomic), actions, condition: None });
    }
    let outcome = |exception: Option<NamedBytes>| exception.map(|exception| class(Err::<(), _>(exception.into())));
    let reply = server.call(WithCells::new(request, block.into())).await.unwrap().message;
    let of_region = |region: RegionActionResult| {
        let actions = region.results.into_iter().map(|action| outcome(action.exception).unwrap_or("ok".into()));
        outcome(region.exception).into_iter().chain(actions)
    };
    reply.regions.into_iter().flat_map(of_region).collect()
}

#[test]
fn a_multi_passes_over_the_cells_of_what_it_refuses_and_logs_the_rest_together() {
    run(&[], async |rig, server| {
        let elsewhere = RegionSpecifier { value: "other".into(), ..rig.region.specifier() };
        let here = [("b", "f"), ("c", "h"), ("d", "g")];
        let outcomes =
            multi(&server, &[(elsewhere, false, &[("a", "f")]), (rig.region.specifier(), false, &here)]).await;
        assert_eq!(outcomes, ["NotServingRegionException", "ok", "NoSuchColumnFamilyException", "ok"]);
        assert_eq!(server.everything().await, ["b=1", "d=1"]);
        assert_eq!(syncs_and_flushes(&rig), (1, 0));
    });
}

#[test]
fn an_atomic_batch_writes_all_or_nothing() {
    run(&[], async |rig, server| {
        let region = rig.region.specifier();
        let outcomes = multi(&server, &[(region.clone(), true, &[("a", "f"), ("a", "h")])]).await;
        assert_eq!((outcomes, server.everything().await), (vec!["NoSuchColumnFamilyException".into()], vec![]));
        assert_eq!(multi(&server, &[(region, true, &[("a", "f"), ("a", "g")])]).await, ["ok", "ok"]);
        assert_eq!(server.everything().await, ["a=1", "a=1"]);
    });
}

#[test]
fn gets_that_do_not_fit_a_reply_are_to_be_asked_again() {
    run(&[("hbase.server.scanner.max.result.size", "1")], async |rig, server| {
        server.put(&["a", "b"], "1").await;
        let actions = ["a", "b"].map(|key| Action { get: Some(row(key)), ..Default::default() }).into();
        let regions = vec![RegionAction { region: rig.region.specifier(), actions, ..Default::default() }];
        let reply = server.call(WithCells::from(MultiRequest { regions, ..Default::default() })).await.unwrap();
        assert_eq!(shown(&reply.cells), ["a=1"]);
        let exception = reply.message.regions[0].results[1].exception.as_ref().unwrap();
        assert_eq!(exception.name, exception::MULTI_RESULT_TOO_LARGE);
    });
}

#[test]
fn a_region_flushes_at_its_size_and_a_log_file_goes_only_once_that_is_on_disk() {
    run(&[("hbase.hregion.memstore.flush.size", "40k"), ("howdah.wal.roll.size", "10k")], async |rig, server| {
        rig.files.state.update(|state| state.stalled = Some("/.tmp/"));
        put_kilobytes(&server, 5, 10).await;
        rig.env.sleep(Duration::from_secs(1)).await;
        assert_eq!((rig.store_files(), rig.log_files(), server.everything().await.len()), (0, 5, 5));
        rig.files.state.update(|state| state.stalled = None);
        rig.env.sleep(Duration::from_secs(1)).await;
        assert_eq!((rig.store_files(), rig.log_files(), server.everything().await.len()), (1, 1, 5));
    });
}

#[test]
fn a_region_that_keeps_too_many_log_files_alive_is_flushed() {
    run(&[("hbase.regionserver.maxlogs", "3"), ("howdah.wal.roll.size", "1k")], async |rig, server| {
        put_kilobytes(&server, 4, 1).await;
        rig.env.sleep(Duration::from_secs(1)).await;
        assert_eq!((rig.store_files(), rig.log_files()), (1, 0));
    });
}

#[test]
fn writers_are_held_back_while_flushes_are_behind_and_go_on_after() {
    run(&[("howdah.memory.budget", "1872k")], async |rig, server| {
        rig.files.state.update(|state| state.stalled = Some("/.tmp/"));
        put_kilobytes(&server, 10, 100).await;
        let one_more = || server.mutate(put("z", "f", &"v".repeat(100 << 10)));
        assert_eq!(class(one_more().await), "RegionTooBusyException");
        let unstall = async {
            rig.env.sleep(Duration::from_secs(5)).await;
            rig.files.state.update(|state| state.stalled = None);
        };
        join(one_more(), unstall).await.0.unwrap();
        put_kilobytes(&server, 3, 2048).await;
        assert_eq!(server.everything().await.len(), 11);
    });
}

#[test]
fn a_flush_that_fails_is_tried_again_and_leaves_nothing_behind() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        rig.files.state.update(|state| state.broken = Some("/.tmp/"));
        let mend = async {
            rig.env.sleep(Duration::from_secs(20)).await;
            assert_eq!(server.everything().await, ["a=1"]);
            rig.files.state.update(|state| state.broken = None);
        };
        assert!(join(server.flush(), mend).await.0.unwrap());
        assert_eq!((rig.store_files(), rig.files.matching("/.tmp/").len()), (1, 0));
        assert!(!server.flush().await.unwrap());
    });
}

#[test]
fn a_small_request_that_stands_for_a_huge_write_is_refused() {
    run(&[], async |_, server| {
        let mut mutation = put(&"r".repeat(30_000), "f", "");
        mutation.families[0].values.resize(10_000, Default::default());
        let error = server.mutate(mutation).await.unwrap_err();
        assert!(error.message.ends_with("is over the limit of 268435456"), "{error}");
    });
}
