//! Writers whose DataNodes die, on the real roles in a simulation.

use std::time::Duration;

use futures::TryStreamExt;
use futures::future::join;
use howdah::fs::{CreateOptions, ErrorKind, OutputStream};
use howdah::table::{Put, Scan, TableDescriptor};
use howdah::{Cluster, Role};
use howdah_runtime::sim::Sim;
use tokio::io::AsyncWriteExt;

use crate::files::contents;

async fn start(sim: &Sim, datanodes: usize, regionservers: usize) -> Cluster {
    let builder = Cluster::builder().data_dir("/data").datanodes(datanodes).regionservers(regionservers);
    builder.setting("dfs.namenode.fs-limits.min-block-size", 0).start_on(sim.env()).await.unwrap()
}

async fn pause_up_to(sim: &Sim, millis: u64) {
    sim.env().sleep(Duration::from_millis(sim.env().random() % millis)).await;
}

async fn synced_log(cluster: &Cluster) -> OutputStream {
    let mut log = cluster.fs().create("/log").await.unwrap();
    log.write_all(b"kept").await.unwrap();
    log.hsync().await.unwrap();
    log
}

/// Small blocks and no wait for most flushes, so that a death can fall in any stage of a block.
async fn write_file(sim: &Sim, cluster: &Cluster, bytes: &[u8]) {
    let mut file = cluster.fs().create_with("/file", CreateOptions::new().block_size(8192)).await.unwrap();
    for piece in bytes.chunks(700) {
        file.write_all(piece).await.unwrap();
        match sim.env().random() % 3 {
            0 => file.hsync().await.unwrap(),
            _ => drop(file.hflush()),
        }
    }
    file.close().await.unwrap();
}

#[test]
fn a_file_is_whole_whenever_all_but_one_of_its_datanodes_die() {
    let bytes = contents(30_000);
    for seed in 0..30 {
        Sim::run(seed, async |sim| {
            let cluster = start(&sim, 3, 0).await;
            let deaths = async {
                for victim in [seed % 3, (seed + 1) % 3] {
                    pause_up_to(&sim, 50).await;
                    cluster.role(Role::DataNode(victim as usize)).kill().await.unwrap();
                }
            };
            join(write_file(&sim, &cluster, &bytes), deaths).await;
            assert!(cluster.fs().read("/file").await.unwrap() == bytes);
        });
    }
}

#[test]
fn a_writer_waits_for_its_only_datanode_and_the_namenode_to_restart() {
    let bytes = contents(30_000);
    for seed in 0..30 {
        Sim::run(seed, async |sim| {
            let cluster = start(&sim, 1, 0).await;
            let outage = async {
                sim.env().sleep(Duration::from_millis(15)).await;
                pause_up_to(&sim, 60).await;
                cluster.role(Role::DataNode(0)).kill().await.unwrap();
                pause_up_to(&sim, 5000).await;
                if seed % 3 == 0 {
                    cluster.role(Role::NameNode).restart().await.unwrap();
                }
                cluster.role(Role::DataNode(0)).restart().await.unwrap();
            };
            join(write_file(&sim, &cluster, &bytes), outage).await;
            assert!(cluster.fs().read("/file").await.unwrap() == bytes);
        });
    }
}

#[test]
fn a_spare_datanode_takes_the_place_of_a_dead_one_with_all_that_was_written() {
    for survivor in 0..4 {
        Sim::run(1, async |sim| {
            let cluster = start(&sim, 4, 0).await;
            let mut log = synced_log(&cluster).await;
            for victim in (0..4).filter(|node| *node != survivor) {
                cluster.role(Role::DataNode(victim)).kill().await.unwrap();
                log.write_all(b"!").await.unwrap();
                log.hsync().await.unwrap();
            }
            log.close().await.unwrap();
            assert_eq!(cluster.fs().read("/log").await.unwrap(), "kept!!!");
        });
    }
}

#[test]
fn an_append_does_without_a_datanode_of_the_last_block() {
    for victim in 0..3 {
        Sim::run(1, async |sim| {
            let cluster = start(&sim, 3, 0).await;
            synced_log(&cluster).await.close().await.unwrap();
            cluster.role(Role::DataNode(victim)).kill().await.unwrap();
            let mut log = cluster.fs().append("/log").await.unwrap();
            log.write_all(b" and more").await.unwrap();
            log.close().await.unwrap();
            cluster.role(Role::DataNode(victim)).restart().await.unwrap();
            assert_eq!(cluster.fs().read("/log").await.unwrap(), "kept and more");
        });
    }
}

#[test]
fn an_append_makes_up_the_replicas_that_its_last_block_lacks() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, 3, 0).await;
        let mut log = synced_log(&cluster).await;
        let away = [1, 2].map(|node| cluster.role(Role::DataNode(node)));
        for node in &away {
            node.kill().await.unwrap();
        }
        log.write_all(b" alone").await.unwrap();
        log.close().await.unwrap();
        for node in &away {
            node.restart().await.unwrap();
        }
        let mut log = cluster.fs().append("/log").await.unwrap();
        log.write_all(b" and together").await.unwrap();
        log.hsync().await.unwrap();
        cluster.role(Role::DataNode(0)).kill().await.unwrap();
        assert_eq!(cluster.fs().read("/log").await.unwrap(), "kept alone and together");
    });
}

#[test]
fn a_stream_breaks_when_its_last_datanode_stays_away_and_what_was_synced_is_kept() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, 1, 0).await;
        let mut log = synced_log(&cluster).await;
        cluster.role(Role::DataNode(0)).kill().await.unwrap();
        log.write_all(b" and lost").await.unwrap();
        assert_eq!(log.hsync().await.unwrap_err().kind(), ErrorKind::Broken);
        cluster.role(Role::DataNode(0)).restart().await.unwrap();
        cluster.fs().recover("/log").await.unwrap();
        assert_eq!(cluster.fs().read("/log").await.unwrap(), "kept");
    });
}

#[test]
fn a_regionserver_keeps_its_log_through_the_death_of_a_datanode() {
    for seed in 0..6 {
        Sim::run(seed, async |sim| {
            let cluster = start(&sim, 3, 1).await;
            let (fs, tables) = (cluster.fs(), cluster.tables().unwrap());
            tables.admin().create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
            let table = tables.table("t").unwrap();
            // A RegionServer that gives up comes back under another name.
            let servers = async || Vec::from_iter(fs.list("/hbase/WALs").await.unwrap().into_iter().map(|it| it.path));
            let before = servers().await;
            let writes = async {
                for row in 0..40 {
                    table.put(Put::new(row.to_string()).column("f", "q", "v")).await.unwrap();
                }
            };
            let death = async {
                pause_up_to(&sim, 100).await;
                cluster.role(Role::DataNode(seed as usize % 3)).kill().await.unwrap();
            };
            join(writes, death).await;
            sim.env().sleep(Duration::from_secs(100)).await;
            assert_eq!(servers().await, before);

            cluster.role(Role::RegionServer(0)).restart().await.unwrap();
            assert_eq!(table.scan(Scan::new()).await.unwrap().try_collect::<Vec<_>>().await.unwrap().len(), 40);
            assert_eq!(sim.env().failure(), None);
        });
    }
}
