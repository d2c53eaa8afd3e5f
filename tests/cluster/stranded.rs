//! Files whose open last block no DataNode at hand has, on the simulated Env.

use std::path::{Path, PathBuf};
use std::time::Duration;

use howdah::fs::ErrorKind;
use howdah::{Bytes, Cluster, Role};
use howdah_dfs_client::DfsClient;
use howdah_protocol::hdfs::GiveUpLastBlock;
use howdah_runtime::sim::Sim;

use crate::files::contents;

const BLOCK_BYTES: usize = 4096;
const LENGTH: usize = BLOCK_BYTES + 1000;
const A_MINUTE: Duration = Duration::from_secs(60);

/// `/log` has a finished block and an open one, whose writer has synced it and died.
async fn start(sim: &Sim) -> Cluster {
    let builder = Cluster::builder().data_dir("/data").regionservers(0).setting("dfs.blocksize", BLOCK_BYTES);
    let builder = builder.setting("dfs.namenode.fs-limits.min-block-size", 0);
    let cluster = builder.start_on(&sim.env().role("machine")).await.unwrap();
    let process = sim.env().role("writer");
    let mut log = DfsClient::another_on(process.clone(), &cluster.fs()).file_system().create("/log").await.unwrap();
    log.write_bytes(Bytes::from(contents(LENGTH))).await.unwrap();
    log.hsync().await.unwrap();
    process.kill().await;
    cluster
}

/// Starts the DataNode and the NameNode again, so that neither remembers where the open block was.
async fn restart_with(sim: &Sim, cluster: &Cluster, rename: fn(PathBuf) -> [PathBuf; 2]) {
    let (disk, current) = (sim.env().disk(), Path::new("/data/datanode-0/current"));
    let pool = disk.list(current).unwrap().into_iter().find(|entry| entry.is_dir).unwrap().name;
    for role in [Role::DataNode(0), Role::NameNode] {
        cluster.role(role).kill().await.unwrap();
    }
    let pool = current.join(pool);
    for open_replicas in [pool.join("current/rbw"), pool.join("synced")] {
        let [from, to] = rename(open_replicas);
        drop(disk.remove_dir_all(&to));
        drop(disk.rename(&from, &to));
    }
    let restarts = [Role::NameNode, Role::DataNode(0)].map(async |role| cluster.role(role).restart().await.unwrap());
    futures::future::join_all(restarts).await;
    sim.env().sleep(A_MINUTE).await;
}

async fn lose_open_block(sim: &Sim, cluster: &Cluster) {
    restart_with(sim, cluster, |path| [path.clone(), path.with_extension("away")]).await;
    let fs = cluster.fs();
    assert_eq!(fs.recover("/log").await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(fs.stats().await.unwrap().missing_blocks, 1);
    assert_eq!(fs.read("/log").await.unwrap_err().kind(), ErrorKind::Unavailable);
    let finished = fs.open("/log").await.unwrap().read_at(0, BLOCK_BYTES).await.unwrap();
    assert!(finished == contents(BLOCK_BYTES));
}

#[test]
fn a_recovery_waits_for_a_replica_that_its_node_has_started_without() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim).await;
        lose_open_block(&sim, &cluster).await;
        let opened_meanwhile = cluster.fs().open("/log").await.unwrap();
        restart_with(&sim, &cluster, |path| [path.with_extension("away"), path]).await;
        cluster.fs().recover("/log").await.unwrap();
        assert!(cluster.fs().read("/log").await.unwrap() == contents(LENGTH));
        assert!(opened_meanwhile.read_at(0, LENGTH).await.unwrap() == contents(LENGTH));
    });
}

#[test]
fn an_operator_closes_the_file_without_its_last_block() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim).await;
        lose_open_block(&sim, &cluster).await;
        assert!(cluster.fs().client().call(GiveUpLastBlock { path: "/log".into() }).await.unwrap().result);
        assert!(cluster.fs().read("/log").await.unwrap() == contents(BLOCK_BYTES));
        assert_eq!(cluster.fs().stats().await.unwrap().missing_blocks, 0);
    });
}
