//! The file system client against DataNodes that die or hold wrong bytes.

use std::path::{Path, PathBuf};

use howdah::fs::{ErrorKind, OutputStream};
use howdah::{Cluster, Role};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::files::{MIB, contents, small_blocks};

async fn cluster_with_file(datanodes: usize, bytes: &[u8]) -> Cluster {
    let cluster = Cluster::builder().datanodes(datanodes).regionservers(0).start().await.unwrap();
    flushed(&cluster, "/file", datanodes, bytes).await.close().await.unwrap();
    cluster
}

async fn flushed(cluster: &Cluster, path: &str, replicas: usize, bytes: &[u8]) -> OutputStream {
    let mut file = cluster.fs().create_with(path, small_blocks().replication(replicas as u16)).await.unwrap();
    file.write_all(bytes).await.unwrap();
    file.hflush().await.unwrap();
    file
}

fn block_files(directory: &Path) -> Vec<PathBuf> {
    let is_block =
        |path: &Path| path.extension().is_none() && path.file_name().unwrap().to_str().unwrap().starts_with("blk_");
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { block_files(&path) } else { vec![path] })
        .filter(|path| is_block(path))
        .collect()
}

fn flip_a_bit(cluster: &Cluster, datanode: usize, offset: usize) {
    let [block] = &block_files(&cluster.data_dir().join(Role::DataNode(datanode).to_string()))[..] else {
        panic!("the DataNode should hold one block");
    };
    let mut bytes = std::fs::read(block).unwrap();
    bytes[offset] ^= 1;
    std::fs::write(block, bytes).unwrap();
}

#[tokio::test]
async fn a_read_goes_on_for_as_long_as_one_replica_lives() {
    let bytes = contents(12 * MIB);
    let cluster = cluster_with_file(3, &bytes).await;
    let (mut file, mut read) = (cluster.fs().open("/file").await.unwrap(), vec![0; 1000]);
    file.read_exact(&mut read).await.unwrap();

    cluster.role(Role::DataNode(0)).kill().await.unwrap();
    cluster.role(Role::DataNode(1)).kill().await.unwrap();
    file.read_to_end(&mut read).await.unwrap();
    assert!(read == bytes);

    cluster.role(Role::DataNode(2)).kill().await.unwrap();
    assert_eq!(file.read_at(0, 1).await.unwrap_err().kind(), ErrorKind::Unavailable);
    cluster.role(Role::DataNode(0)).restart().await.unwrap();
    assert!(file.read_at(0, bytes.len()).await.unwrap() == bytes);
}

#[tokio::test]
async fn replicas_that_are_each_corrupt_somewhere_still_give_the_whole_file() {
    let bytes = contents(MIB);
    let cluster = cluster_with_file(2, &bytes).await;
    flip_a_bit(&cluster, 0, 0);
    flip_a_bit(&cluster, 1, MIB - 1);

    assert!(cluster.fs().read("/file").await.unwrap() == bytes);
    assert_eq!(cluster.fs().stats().await.unwrap().corrupt_blocks, 1);
}

#[tokio::test]
async fn a_corrupt_only_replica_is_an_error_and_never_wrong_bytes() {
    let bytes = contents(10_000);
    let cluster = cluster_with_file(1, &bytes).await;
    flip_a_bit(&cluster, 0, 9000);

    assert_eq!(cluster.fs().read("/file").await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(cluster.fs().open("/file").await.unwrap().read_at(0, 8000).await.unwrap() == bytes[..8000]);
}

#[tokio::test]
async fn a_new_file_does_without_a_datanode_that_is_down() {
    let cluster = cluster_with_file(3, b"").await;
    cluster.role(Role::DataNode(1)).kill().await.unwrap();

    let bytes = contents(2 * MIB + 1);
    flushed(&cluster, "/new", 3, &bytes).await.close().await.unwrap();
    assert!(cluster.fs().read("/new").await.unwrap() == bytes);
}

#[tokio::test]
async fn a_writer_outlives_a_restart_of_the_namenode() {
    let (cluster, bytes) = (cluster_with_file(1, b"closed").await, contents(2 * MIB));
    let mut log = flushed(&cluster, "/log", 1, &bytes[..100]).await;
    cluster.role(Role::NameNode).kill().await.unwrap();

    log.write_all(&bytes[100..]).await.unwrap();
    let (closed, restarted) = futures::future::join(log.close(), cluster.role(Role::NameNode).restart()).await;
    assert!(closed.is_ok() && restarted.is_ok(), "{closed:?}, {restarted:?}");
    assert!(cluster.fs().read("/log").await.unwrap() == bytes);
}
