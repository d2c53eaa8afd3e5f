//! `Cluster` as programs use it.

use std::net::TcpListener;

use futures::TryStreamExt;
use futures::executor::block_on;
use futures::future::join_all;
use howdah::table::{Get, Put, Scan, TableDescriptor};
use howdah::{Cluster, Role};

async fn fill(cluster: &Cluster, mark: &str) {
    cluster.fs().write("/mark", mark.to_owned()).await.unwrap();
    let tables = cluster.tables().unwrap();
    tables.admin().create_table(&TableDescriptor::new("marks").with_family("f")).await.unwrap();
    tables.table("marks").unwrap().put(Put::new(mark).column("f", "q", mark)).await.unwrap();
}

async fn check(cluster: &Cluster, mark: &str) {
    assert_eq!(cluster.fs().read("/mark").await.unwrap(), mark);
    let scanner = cluster.tables().unwrap().table("marks").unwrap().scan(Scan::new()).await.unwrap();
    let rows: Vec<_> = scanner.try_collect().await.unwrap();
    assert_eq!(rows.iter().map(|row| row.key()).collect::<Vec<_>>(), [mark.as_bytes()]);
}

/// Each holds its own data under the same names, all at the same time.
async fn three_clusters_keep_apart() {
    let clusters =
        join_all((1..=3).map(async |datanodes| Cluster::builder().datanodes(datanodes).start().await.unwrap())).await;
    let marked = || clusters.iter().zip(["one", "two", "three"]);
    join_all(marked().map(|(cluster, mark)| fill(cluster, mark))).await;
    join_all(marked().map(|(cluster, mark)| check(cluster, mark))).await;
}

#[actix::test]
async fn clusters_run_at_once_under_actix() {
    three_clusters_keep_apart().await;
}

#[tokio::test]
async fn clusters_run_at_once_under_tokio() {
    tokio::spawn(three_clusters_keep_apart()).await.unwrap();
}

#[test]
fn clusters_run_at_once_from_plain_code() {
    let clusters = ["one", "two", "three"].map(|mark| (Cluster::builder().start_blocking().unwrap(), mark));
    std::thread::scope(|threads| {
        for (cluster, mark) in &clusters {
            threads.spawn(move || block_on(fill(cluster, mark)));
        }
    });
    clusters.iter().for_each(|(cluster, mark)| block_on(check(cluster, mark)));
}

#[tokio::test]
async fn a_dropped_cluster_frees_its_ports_and_data_and_its_clients_fail_at_once() {
    // No other test uses this address, so none can take a freed port.
    let cluster = Cluster::builder().listen([127, 0, 0, 77].into()).start().await.unwrap();
    fill(&cluster, "mark").await;
    let (endpoints, data) = (cluster.endpoints().clone(), cluster.data_dir().to_owned());
    let (fs, tables, master) = (cluster.fs(), cluster.tables().unwrap(), cluster.role(Role::Master));
    drop(cluster);

    assert!(!data.exists());
    let namenode = endpoints.hdfs.trim_start_matches("hdfs://").parse().unwrap();
    for address in [namenode, endpoints.hbase.unwrap(), endpoints.zookeeper.unwrap()] {
        TcpListener::bind(address).unwrap();
    }
    assert_eq!(fs.read("/mark").await.unwrap_err().kind(), howdah::fs::ErrorKind::Unavailable);
    let refusal = tables.table("marks").unwrap().get(Get::new("mark")).await.unwrap_err();
    assert_eq!(refusal.kind(), howdah::table::ErrorKind::Unavailable);
    assert_eq!(master.restart().await.unwrap_err().to_string(), "the cluster has stopped");
}

#[tokio::test]
async fn a_data_directory_serves_one_cluster_at_a_time_and_keeps_its_datanodes() {
    let data = tempfile::tempdir().unwrap();
    let builder = || Cluster::builder().data_dir(data.path());
    let first = builder().datanodes(2).setting("dfs.replication", 1).start().await.unwrap();
    fill(&first, "kept").await;
    assert!(builder().start().await.unwrap_err().to_string().ends_with("another server is using this directory"));
    first.stop().await.unwrap();

    let refusal = builder().datanodes(1).start().await.unwrap_err().to_string();
    assert!(refusal.ends_with("holds the blocks of 2 DataNodes, so it cannot start with 1"), "{refusal}");
    check(&builder().start().await.unwrap(), "kept").await;
}

#[tokio::test]
async fn each_role_can_be_ended_and_restarted_without_loss() {
    let cluster = Cluster::builder().listen([127, 0, 0, 78].into()).start().await.unwrap();
    fill(&cluster, "mark").await;
    let table = cluster.tables().unwrap().table("marks").unwrap();
    for role in [Role::Gateway, Role::Master, Role::RegionServer(0), Role::Secondary, Role::NameNode, Role::DataNode(0)]
    {
        for is_graceful in [true, false] {
            let handle = cluster.role(role);
            if is_graceful { handle.stop().await } else { handle.kill().await }.unwrap();
            handle.restart().await.unwrap();
            check(&cluster, "mark").await;
            cluster.fs().write("/after", "a restart").await.unwrap();
            table.put(Put::new("mark").column("f", "after", role.to_string())).await.unwrap();
        }
    }
    assert_eq!(cluster.role(Role::DataNode(1)).kill().await.unwrap_err().to_string(), "this cluster has no datanode-1");
}

#[test]
fn a_cluster_that_cannot_start_says_why() {
    for (builder, cause) in [
        (Cluster::builder().setting("dfs.blocksize", "big"), r#"the setting dfs.blocksize is "big""#),
        (Cluster::builder().datanodes(0), "tables need a DataNode"),
        (Cluster::builder().datanodes(1000), "one process runs at most 64"),
        (Cluster::builder().data_dir("/dev/null/data"), "/dev/null/data: "),
    ] {
        let refusal = builder.start_blocking().unwrap_err().to_string();
        assert!(refusal.starts_with(cause), "{refusal}");
    }
}
