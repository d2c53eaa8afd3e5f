//! What the tables store goes missing or bad: that part is refused by name, the rest serves, and a salvage goes on.

use std::time::Duration;

use futures::TryStreamExt;
use howdah::table::{Admin, Get, Put, Scan, TableDescriptor};
use howdah::{Cluster, ClusterBuilder, Fault, Role};
use howdah_runtime::sim::Sim;

const ROWS: [&str; 3] = ["1", "2", "3"];

fn builder() -> ClusterBuilder {
    Cluster::builder().data_dir("/data")
}

/// The table `b` has flushed its rows. Then `a` has logged its own.
async fn two_tables(sim: &Sim, builder: ClusterBuilder) -> Cluster {
    let cluster = builder.start_on(&sim.env().role("cluster")).await.unwrap();
    for name in ["b", "a"] {
        admin(&cluster).create_table(&TableDescriptor::new(name).with_family("f")).await.unwrap();
    }
    fill(&cluster, "b").await;
    admin(&cluster).flush("b").await.unwrap();
    fill(&cluster, "a").await;
    cluster
}

async fn fill(cluster: &Cluster, name: &str) {
    for row in ROWS {
        let put = Put::new(row).column("f", "q", format!("value {row} of {name}"));
        cluster.tables().unwrap().table(name).unwrap().put(put).await.unwrap();
    }
}

fn admin(cluster: &Cluster) -> Admin {
    cluster.tables().unwrap().admin()
}

async fn rows(cluster: &Cluster, name: &str) -> String {
    let scanner = cluster.tables().unwrap().table(name).unwrap().scan(Scan::new()).await.unwrap();
    scanner.map_ok(|row| row.key().escape_ascii().to_string()).try_collect().await.unwrap()
}

async fn paths(cluster: &Cluster, directory: &str) -> Vec<String> {
    let paths = cluster.fs().list(directory).await.unwrap().into_iter().map(|entry| entry.path);
    paths.filter(|path| !path.ends_with("/.tabledesc")).collect()
}

async fn logs(cluster: &Cluster) -> Vec<String> {
    let mut files = paths(cluster, &paths(cluster, "/hbase/WALs").await[0]).await;
    files.retain(|path| path.ends_with(".wal"));
    files
}

async fn kill_tables(cluster: &Cluster) {
    cluster.role(Role::Master).kill().await.unwrap();
    cluster.role(Role::RegionServer(0)).kill().await.unwrap();
}

async fn start_tables(sim: &Sim, cluster: &Cluster) {
    cluster.role(Role::Master).restart().await.unwrap();
    cluster.role(Role::RegionServer(0)).restart().await.unwrap();
    sim.env().sleep(Duration::from_secs(5)).await;
}

async fn remove(cluster: &Cluster, path: &str) {
    assert!(cluster.fs().delete_recursive(path).await.unwrap());
}

/// The file system has nothing against the new bytes.
async fn rewrite(cluster: &Cluster, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
    cluster.fs().recover(path).await.unwrap();
    let mut bytes = cluster.fs().read(path).await.unwrap().to_vec();
    change(&mut bytes);
    cluster.fs().write(path, bytes).await.unwrap();
}

fn find(bytes: &[u8], text: &str) -> usize {
    bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

/// Only `name` is closed, for a cause that has `words`. Gives what its salvage has lost.
async fn salvage_only(cluster: &Cluster, name: &str, words: &str) -> String {
    let failed = admin(cluster).failed_regions().await.unwrap();
    let [(region, Some(cause))] = &failed[..] else { panic!("{words}: {failed:?}") };
    assert!(cause.contains(words) && cause.contains(&format!("howdah admin salvage {name}")), "{cause}");
    let refusal = cluster.tables().unwrap().table(name).unwrap().get(Get::new("1")).await.unwrap_err();
    assert!(refusal.to_string().contains(words), "{refusal}");
    assert_eq!(rows(cluster, if name == "a" { "b" } else { "a" }).await, "123");
    let lost = admin(cluster).salvage(region).await.unwrap().join("\n");
    assert!(lost.contains(words) && lost.contains("Lost: "), "{lost}");
    assert_eq!(admin(cluster).failed_regions().await.unwrap(), []);
    lost
}

#[test]
fn a_log_that_is_missing_or_cut_closes_only_the_region_that_needs_it() {
    for (harm, left) in [("first", "23"), ("middle", "13"), ("last", "12"), ("directory", ""), ("cut", "12")] {
        Sim::run(1, async |sim| {
            let cluster = two_tables(&sim, builder().setting("howdah.wal.roll.size", "1")).await;
            kill_tables(&cluster).await;
            let logs = logs(&cluster).await;
            match harm {
                "directory" => remove(&cluster, "/hbase/WALs").await,
                "cut" => rewrite(&cluster, &logs[2], |log| log.truncate(12)).await,
                _ => {
                    remove(&cluster, &logs[["first", "middle", "last"].iter().position(|it| *it == harm).unwrap()])
                        .await
                }
            }
            start_tables(&sim, &cluster).await;
            salvage_only(&cluster, "a", if harm == "cut" { "cut short" } else { ".wal\": it is missing" }).await;
            assert_eq!(rows(&cluster, "a").await, left, "{harm}");

            kill_tables(&cluster).await;
            start_tables(&sim, &cluster).await;
            assert_eq!(rows(&cluster, "a").await, left, "{harm}");
            assert_eq!(paths(&cluster, "/hbase/WALs").await.len(), 1);
        });
    }
}

#[test]
fn a_bad_byte_in_a_log_costs_one_record_and_closes_no_other_region() {
    // In the value and in the header. Only a sound header spares a region that has unflushed writes in the file too.
    for (before_value, b_writes) in [(0, true), (60, false)] {
        Sim::run(1, async |sim| {
            let cluster = two_tables(&sim, builder()).await;
            if b_writes {
                fill(&cluster, "b").await;
            }
            kill_tables(&cluster).await;
            let flip = |log: &mut Vec<u8>| {
                let at = find(log, "value 2 of a") - before_value;
                log[at] ^= 1;
            };
            rewrite(&cluster, &logs(&cluster).await[0], flip).await;
            start_tables(&sim, &cluster).await;
            let lost = salvage_only(&cluster, "a", "fails its checksum").await;
            assert_eq!((lost.contains("Lost: one write"), rows(&cluster, "a").await), (b_writes, "13".into()));
        });
    }
}

#[test]
fn a_region_that_lacks_its_directory_its_manifest_or_a_file_is_not_taken_for_empty() {
    let harms = [
        ("table", "is missing", ""),
        ("region", "is missing", ""),
        ("/.manifest-", "is missing", "123"),
        ("/f", "cannot open the store file", ""),
    ];
    for (harm, words, left) in harms {
        Sim::run(1, async |sim| {
            let cluster = two_tables(&sim, builder()).await;
            cluster.role(Role::RegionServer(0)).stop().await.unwrap();
            kill_tables(&cluster).await;
            let region = paths(&cluster, "/hbase/data/default/b").await.remove(0);
            let path = match harm {
                "table" => "/hbase/data/default/b".into(),
                "region" => region,
                _ => {
                    paths(&cluster, &region).await.into_iter().find(|it| it[region.len()..].starts_with(harm)).unwrap()
                }
            };
            remove(&cluster, &path).await;
            start_tables(&sim, &cluster).await;
            assert!(!cluster.fs().exists(&path).await.unwrap());
            salvage_only(&cluster, "b", words).await;
            assert_eq!(rows(&cluster, "b").await, left, "{harm}");
            fill(&cluster, "b").await;
            assert_eq!(rows(&cluster, "b").await, "123");
        });
    }
}

#[test]
fn a_salvage_of_an_open_region_sets_aside_the_file_that_fails_its_reads() {
    Sim::run(1, async |sim| {
        let cluster = two_tables(&sim, builder()).await;
        cluster.tables().unwrap().table("b").unwrap().put(Put::new("4").column("f", "q", "v")).await.unwrap();
        kill_tables(&cluster).await;
        let directory = paths(&cluster, "/hbase/data/default/b").await.remove(0);
        let flip = |file: &mut Vec<u8>| {
            let at = find(file, "value 2 of b");
            file[at] ^= 1;
        };
        rewrite(&cluster, &paths(&cluster, &format!("{directory}/f")).await[0], flip).await;
        start_tables(&sim, &cluster).await;
        let region = admin(&cluster).region_reports(Some("b")).await.unwrap().remove(0).info;
        let lost = admin(&cluster).salvage(&region).await.unwrap();
        assert!(matches!(&lost[..], [only] if only.contains("from the row \"1\" to \"3\"")), "{lost:?}");
        assert_eq!(rows(&cluster, "b").await, "4");
        assert_eq!(paths(&cluster, &format!("{directory}/.salvaged")).await.len(), 2);
        assert_eq!(admin(&cluster).salvage(&region).await.unwrap(), [""; 0]);
    });
}

#[test]
fn a_master_without_its_record_finds_the_tables_and_holds_them_until_they_are_salvaged() {
    for (harm, words) in [("record", "was missing"), ("directory", "was missing"), ("bytes", "was damaged")] {
        Sim::run(1, async |sim| {
            let cluster = two_tables(&sim, builder().setting("hbase.regionserver.compaction.enabled", false)).await;
            admin(&cluster).split_region_at(&admin(&cluster).regions("b").await.unwrap()[0], "2").await.unwrap();
            sim.env().sleep(Duration::from_secs(1)).await;
            // The RegionServer runs on, with the term of the Master that it knew.
            cluster.role(Role::Master).restart().await.unwrap();
            sim.env().sleep(Duration::from_secs(2)).await;
            cluster.role(Role::Master).kill().await.unwrap();
            let record = paths(&cluster, &paths(&cluster, "/hbase/master").await[0]).await.remove(0);
            match harm {
                "record" => remove(&cluster, &record).await,
                "directory" => remove(&cluster, "/hbase/master").await,
                _ => rewrite(&cluster, &record, |bytes| bytes[20] ^= 1).await,
            }
            for _ in 0..2 {
                cluster.role(Role::Master).restart().await.unwrap();
                sim.env().sleep(Duration::from_secs(5)).await;
            }
            let refusal = cluster.tables().unwrap().table("a").unwrap().get(Get::new("1")).await.unwrap_err();
            assert!(refusal.to_string().contains(words), "{refusal}");
            let failed = admin(&cluster).failed_regions().await.unwrap();
            assert_eq!(failed.len(), 3);
            for (region, _) in failed {
                assert_eq!(admin(&cluster).salvage(&region).await.unwrap(), [""; 0]);
            }
            sim.env().sleep(Duration::from_secs(10)).await;
            assert_eq!([rows(&cluster, "a").await, rows(&cluster, "b").await], ["123", "123"]);
        });
    }
}

#[test]
fn the_values_of_a_table_that_is_dropped_or_truncated_leave_the_log() {
    for drops in [true, false] {
        Sim::run(1, async |sim| {
            let cluster = two_tables(&sim, builder()).await;
            admin(&cluster).disable_table("b").await.unwrap();
            sim.env().sleep(Duration::from_secs(1)).await;
            assert_eq!(logs(&cluster).await.len(), 1);
            match drops {
                true => admin(&cluster).delete_table("b").await.unwrap(),
                false => admin(&cluster).truncate_table("b").await.unwrap(),
            }
            sim.env().sleep(Duration::from_secs(1)).await;
            assert_eq!((logs(&cluster).await, rows(&cluster, "a").await), (vec![], "123".into()));
        });
    }
}

#[test]
fn a_damaged_replica_in_the_servers_own_process_costs_no_row() {
    for damaged in 0..2 {
        Sim::run(1, async |sim| {
            let cluster = two_tables(&sim, builder().datanodes(2).faults(true)).await;
            let region = paths(&cluster, "/hbase/data/default/b").await.remove(0);
            let file = paths(&cluster, &format!("{region}/f")).await.remove(0);
            cluster.inject(Fault::corrupt(&file, 50, Some(Role::DataNode(damaged)))).await.unwrap();
            assert_eq!(rows(&cluster, "b").await, "123");
            let is_used = |line: &str| line.starts_with("howdah_short_circuit_reads_total") && !line.ends_with(" 0");
            assert!(cluster.metrics().lines().any(is_used));
        });
    }
}
