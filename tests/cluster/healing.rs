//! The NameNode and real DataNodes mend replication together, at the default intervals, on the simulated Env.

use std::path::Path;
use std::time::Duration;

use howdah::{Bytes, Cluster, Role};
use howdah_runtime::sim::Sim;

const FILES: usize = 12;
const BLOCK_BYTES: usize = 4096;
/// Two to a file.
const BLOCKS: usize = 2 * FILES;
const NODES: usize = 4;

fn contents(file: usize) -> Bytes {
    (0..2 * BLOCK_BYTES).map(|at| (at / 7 + file) as u8).collect()
}

async fn start(sim: &Sim, datanodes: usize) -> Cluster {
    let builder =
        Cluster::builder().data_dir("/data").datanodes(datanodes).regionservers(0).setting("dfs.replication", 2);
    let builder = builder.setting("dfs.namenode.fs-limits.min-block-size", 0).setting("dfs.blocksize", BLOCK_BYTES);
    builder.start_on(&sim.env().role("machine")).await.unwrap()
}

async fn write_all(cluster: &Cluster) {
    for file in 0..FILES {
        cluster.fs().write(&format!("/{file}"), contents(file)).await.unwrap();
    }
}

async fn check_all(cluster: &Cluster) {
    for file in 0..FILES {
        assert!(cluster.fs().read(&format!("/{file}")).await.unwrap() == contents(file));
    }
}

/// How many replicas are on the disk of each node.
fn replicas(sim: &Sim) -> [usize; NODES] {
    let count = |node| {
        let (mut count, mut ahead) = (0, vec![Path::new("/data").join(Role::DataNode(node).to_string())]);
        while let Some(directory) = ahead.pop() {
            for entry in sim.env().disk().list(&directory).unwrap() {
                count += usize::from(entry.name.ends_with(".meta"));
                ahead.extend(entry.is_dir.then(|| directory.join(entry.name)));
            }
        }
        count
    };
    std::array::from_fn(count)
}

#[test]
fn files_outlive_the_death_of_all_nodes_but_one_in_turn_and_the_excess_goes_when_they_return() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, NODES).await;
        write_all(&cluster).await;
        for node in 1..NODES {
            cluster.role(Role::DataNode(node)).kill().await.unwrap();
            sim.env().sleep(Duration::from_secs(650)).await;
            check_all(&cluster).await;
        }
        assert_eq!(replicas(&sim)[0], BLOCKS);
        for node in 1..NODES {
            cluster.role(Role::DataNode(node)).restart().await.unwrap();
        }
        sim.env().sleep(Duration::from_secs(60)).await;
        assert_eq!(replicas(&sim).iter().sum::<usize>(), 2 * BLOCKS);
        assert_eq!(cluster.fs().stats().await.unwrap().under_replicated_blocks, 0);
        check_all(&cluster).await;
    });
}

#[test]
fn new_nodes_get_their_share() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, 2).await;
        write_all(&cluster).await;
        cluster.stop().await.unwrap();
        let cluster = start(&sim, NODES).await;
        sim.env().sleep(Duration::from_secs(60)).await;
        let (counts, share) = (replicas(&sim), 2 * BLOCKS / NODES);
        assert!(
            counts.iter().all(|count| count.abs_diff(share) <= 1) && counts.iter().sum::<usize>() == 2 * BLOCKS,
            "{counts:?}"
        );
        check_all(&cluster).await;
    });
}
