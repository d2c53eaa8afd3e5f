//! A block that is being written keeps its replicas through restarts, and its bytes through damage to one of them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::TryStreamExt;
use howdah::fs::ErrorKind;
use howdah::table::{Put, Scan, TableDescriptor};
use howdah::{Cluster, Role};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Open};
use tokio::io::AsyncWriteExt;

use crate::files::contents;

/// With the process that holds it.
async fn start(sim: &Sim, datanodes: usize, regionservers: usize) -> (Cluster, Env) {
    let (builder, process) = (Cluster::builder().data_dir("/data"), sim.env().role("process"));
    (builder.datanodes(datanodes).regionservers(regionservers).start_on(&process).await.unwrap(), process)
}

async fn crash(sim: &Sim, cluster: Cluster, process: Env) {
    process.kill().await;
    drop(cluster);
    // Disk jobs that are under way still hold their directories.
    sim.env().sleep(Duration::from_millis(5)).await;
}

async fn with_table(sim: &Sim) -> (Cluster, Env) {
    let (cluster, process) = start(sim, 3, 1).await;
    cluster.tables().unwrap().admin().create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
    (cluster, process)
}

async fn put(cluster: &Cluster, rows: std::ops::Range<usize>) {
    let table = cluster.tables().unwrap().table("t").unwrap();
    for row in rows {
        table.put(Put::new(row.to_string()).column("f", "q", "v")).await.unwrap();
    }
}

async fn rows(cluster: &Cluster) -> usize {
    let scanner = cluster.tables().unwrap().table("t").unwrap().scan(Scan::new()).await.unwrap();
    scanner.try_collect::<Vec<_>>().await.unwrap().len()
}

/// The data file of a DataNode's one open replica.
fn open_replica(sim: &Sim, datanode: usize) -> PathBuf {
    let (disk, current) = (sim.env().disk(), PathBuf::from(format!("/data/datanode-{datanode}/current")));
    let pool = disk.list(&current).unwrap().into_iter().find(|entry| entry.is_dir).unwrap();
    let rbw = current.join(pool.name).join("current/rbw");
    let [data, _checksums] = &disk.list(&rbw).unwrap()[..] else { panic!("one block should be open") };
    rbw.join(&data.name)
}

fn cut_in_half(sim: &Sim, path: &Path) {
    let file = sim.env().disk().open(path, Open::Write).unwrap();
    file.set_size(file.size().unwrap() / 2).unwrap();
}

fn flip_the_last_bit(sim: &Sim, path: &Path) {
    let (disk, bytes) = (sim.env().disk(), sim.env().disk().read(path).unwrap());
    let last = bytes.len() - 1;
    disk.open(path, Open::Write).unwrap().write_all_at(&[bytes[last] ^ 1], last as u64).unwrap();
}

#[test]
fn one_damaged_replica_of_the_log_costs_no_row() {
    for (datanode, damage) in [(0, cut_in_half as fn(&Sim, &Path)), (1, flip_the_last_bit)] {
        Sim::run(1, async |sim| {
            let (cluster, process) = with_table(&sim).await;
            put(&cluster, 0..200).await;
            crash(&sim, cluster, process).await;
            damage(&sim, &open_replica(&sim, datanode));
            assert_eq!(rows(&start(&sim, 3, 1).await.0).await, 200);
        });
    }
}

#[test]
fn readers_get_all_that_was_flushed_before_and_after_a_recovery_whichever_replica_is_cut() {
    let bytes = contents(10_000);
    for (datanode, syncs) in [0, 1, 2].into_iter().flat_map(|datanode| [(datanode, false), (datanode, true)]) {
        Sim::run(1, async |sim| {
            let (cluster, process) = start(&sim, 3, 0).await;
            let mut log = cluster.fs().create("/log").await.unwrap();
            log.write_all(&bytes).await.unwrap();
            if syncs { log.hsync().await } else { log.hflush().await }.unwrap();
            crash(&sim, cluster, process).await;
            cut_in_half(&sim, &open_replica(&sim, datanode));

            let (cluster, _process) = start(&sim, 3, 0).await;
            assert!(cluster.fs().read("/log").await.unwrap() == bytes);
            cluster.fs().recover("/log").await.unwrap();
            for other in (0..3).filter(|other| *other != datanode) {
                cluster.role(Role::DataNode(other)).kill().await.unwrap();
            }
            assert!(cluster.fs().read("/log").await.unwrap() == bytes);
        });
    }
}

#[test]
fn synced_bytes_that_the_only_replica_has_lost_are_refused_and_the_rest_is_read() {
    let bytes = contents(10_000);
    Sim::run(1, async |sim| {
        let (cluster, process) = start(&sim, 1, 0).await;
        let mut log = cluster.fs().create("/log").await.unwrap();
        log.write_all(&bytes).await.unwrap();
        log.hsync().await.unwrap();
        crash(&sim, cluster, process).await;
        cut_in_half(&sim, &open_replica(&sim, 0));

        let (cluster, _process) = start(&sim, 1, 0).await;
        let fs = cluster.fs();
        fs.recover("/log").await.unwrap();
        assert_eq!(fs.status("/log").await.unwrap().length, 10_000);
        sim.env().sleep(Duration::from_secs(1)).await;
        assert_eq!(fs.stats().await.unwrap().missing_blocks, 1);
        assert_eq!(fs.read("/log").await.unwrap_err().kind(), ErrorKind::Corrupt);
        assert!(fs.open("/log").await.unwrap().read_at(0, 4096).await.unwrap() == bytes[..4096]);
    });
}

#[test]
fn the_log_gets_restarted_datanodes_back_and_outlives_the_third() {
    for pause in [Duration::ZERO, Duration::from_secs(3)] {
        Sim::run(1, async |sim| {
            let (cluster, process) = with_table(&sim).await;
            for datanode in [0, 1] {
                put(&cluster, datanode * 20..datanode * 20 + 10).await;
                cluster.role(Role::DataNode(datanode)).stop().await.unwrap();
                put(&cluster, datanode * 20 + 10..datanode * 20 + 20).await;
                cluster.role(Role::DataNode(datanode)).restart().await.unwrap();
                sim.env().sleep(pause).await;
            }
            put(&cluster, 40..60).await;
            let short = u64::from(pause.is_zero());
            assert_eq!(cluster.fs().stats().await.unwrap().under_replicated_blocks, short);
            crash(&sim, cluster, process).await;
            sim.env().disk().remove_dir_all("/data/datanode-2".as_ref()).unwrap();
            assert_eq!(rows(&start(&sim, 3, 1).await.0).await, 60);
        });
    }
}

#[test]
fn an_open_block_counts_as_short_until_its_writer_has_the_node_again() {
    Sim::run(1, async |sim| {
        let (cluster, _process) = start(&sim, 3, 0).await;
        let mut log = cluster.fs().create("/log").await.unwrap();
        log.write_all(b"idle from here on").await.unwrap();
        log.hsync().await.unwrap();
        let counts_after = async |seconds| {
            sim.env().sleep(Duration::from_secs(seconds)).await;
            let stats = cluster.fs().stats().await.unwrap();
            (stats.under_replicated_blocks, stats.short_pipelines)
        };
        cluster.role(Role::DataNode(0)).kill().await.unwrap();
        log.write_all(b", nearly").await.unwrap();
        log.hsync().await.unwrap();
        assert_eq!(counts_after(100).await, (1, 1));
        cluster.role(Role::DataNode(0)).restart().await.unwrap();
        assert_eq!(counts_after(2).await, (0, 0));
    });
}
