//! A full disk is a state that a cluster lives in, and leaves, without a restart.

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::join_all;
use howdah::table::{Put, Scan, TableDescriptor};
use howdah::{Cluster, ClusterBuilder, Fault, Role};
use howdah_runtime::sim::Sim;
use howdah_runtime::{File, Open};

const MIB: u64 = 1 << 20;
const ROW_BYTES: usize = 100_000;
/// For every role to have measured its disk, and told the others.
const A_WHILE: Duration = Duration::from_secs(10);

fn builder() -> ClusterBuilder {
    Cluster::builder().data_dir("/data").faults(true)
}

/// With the file `/kept`, and the tables `t` and `other`.
async fn start(sim: &Sim, builder: ClusterBuilder, mebibytes: u64) -> Cluster {
    sim.set_capacity(Some(mebibytes * MIB));
    let cluster = builder.start_on(&sim.env().role("cluster")).await.unwrap();
    cluster.fs().write("/kept", "kept").await.unwrap();
    for table in ["t", "other"] {
        create(&cluster, table).await.unwrap();
    }
    cluster
}

async fn create(cluster: &Cluster, table: &str) -> howdah::table::Result<()> {
    cluster.tables().unwrap().admin().create_table(&TableDescriptor::new(table).with_family("f")).await
}

async fn put(cluster: &Cluster, table: &str, row: usize, bytes: usize) -> howdah::table::Result<()> {
    let put = Put::new(format!("{row:06}")).column("f", "q", vec![7; bytes]);
    cluster.tables().unwrap().table(table)?.put(put).await
}

async fn count(cluster: &Cluster, table: &str) -> usize {
    let rows = cluster.tables().unwrap().table(table).unwrap().scan(Scan::new()).await.unwrap();
    rows.try_fold(0, async |count, _| Ok(count + 1)).await.unwrap()
}

async fn drop_table(cluster: &Cluster, table: &str) {
    let admin = cluster.tables().unwrap().admin();
    admin.disable_table(table).await.unwrap();
    admin.delete_table(table).await.unwrap();
}

/// As another program would, to the last byte.
fn take_all_space(sim: &Sim, ballast: &File) {
    let free = sim.env().disk().space("/".as_ref()).unwrap().available;
    ballast.allocate(ballast.size().unwrap() + free).unwrap();
}

fn ballast(sim: &Sim) -> File {
    sim.env().disk().open("/ballast".as_ref(), Open::Create).unwrap()
}

#[track_caller]
fn assert_no_space<T>(outcome: Result<T, impl ToString>) {
    let error = outcome.err().expect("it is refused").to_string();
    assert!(error.contains("No space left"), "{error}");
}

async fn assert_refuses_writes_and_serves_reads(sim: &Sim, cluster: &Cluster) {
    let began = sim.env().now();
    assert_no_space(cluster.fs().write("/refused", "x").await);
    assert_no_space(put(cluster, "other", 999, 1).await);
    assert_no_space(create(cluster, "refused").await);
    assert!(sim.env().now() - began < Duration::from_secs(3));
    assert_eq!(cluster.fs().read("/kept").await.unwrap(), "kept");
    cluster.fs().delete("/refused").await.unwrap();
}

async fn assert_writes_resume(sim: &Sim, cluster: &Cluster) {
    sim.env().sleep(A_WHILE).await;
    cluster.fs().write("/resumed", vec![1; MIB as usize]).await.unwrap();
    put(cluster, "other", 1000, ROW_BYTES).await.unwrap();
    assert_eq!(sim.env().failure(), None);
}

#[test]
fn a_nearly_full_disk_takes_small_writes() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, builder().datanodes(3), 32).await;
        assert_writes_resume(&sim, &cluster).await;
        assert_eq!(cluster.fs().block_locations("/resumed").await.unwrap()[0].datanodes.len(), 3);
        sim.env().sleep(A_WHILE).await;
        // The three share the disk, and each byte goes to all of them.
        let room = cluster.fs().room().await.unwrap().remaining();
        assert!((1..=sim.env().disk().space("/".as_ref()).unwrap().available / 3).contains(&room), "{room}");
    });
}

#[test]
fn a_disk_full_of_files_is_left_by_deleting_one() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, builder(), 24).await;
        put(&cluster, "t", 0, ROW_BYTES).await.unwrap();
        assert_no_space(cluster.fs().write("/large", Bytes::from(vec![1; 24 * MIB as usize])).await);
        // The tables give back what their log held.
        sim.env().sleep(A_WHILE).await;
        for number in 0.. {
            if let refused @ Err(_) = cluster.fs().write(&format!("/rest/{number}"), vec![1; 100_000]).await {
                assert_no_space(refused);
                // What was set aside for the writes in progress comes back.
                sim.env().sleep(A_WHILE).await;
                if cluster.fs().room().await.unwrap().remaining() == 0 {
                    break;
                }
            }
        }
        assert_refuses_writes_and_serves_reads(&sim, &cluster).await;
        assert_eq!(count(&cluster, "t").await, 1);
        assert!(cluster.fs().delete("/large").await.unwrap());
        assert_writes_resume(&sim, &cluster).await;
    });
}

#[test]
fn a_disk_full_of_rows_keeps_them_through_a_restart_and_is_left_by_dropping_their_table() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, builder(), 24).await;
        let fill = async |writer: usize| {
            for rows in 0.. {
                if let refused @ Err(_) = put(&cluster, "t", writer * 1000 + rows, ROW_BYTES).await {
                    assert_no_space(refused);
                    return rows;
                }
            }
            unreachable!()
        };
        let rows: usize = join_all((0..8).map(fill)).await.into_iter().sum();
        assert!(rows * ROW_BYTES > 15 * MIB as usize, "only {rows} rows fit");
        assert_refuses_writes_and_serves_reads(&sim, &cluster).await;

        cluster.stop().await.unwrap();
        take_all_space(&sim, &ballast(&sim));
        let cluster = builder().start_on(sim.env()).await.unwrap();
        assert_eq!(count(&cluster, "t").await, rows);
        drop_table(&cluster, "t").await;
        assert_writes_resume(&sim, &cluster).await;
    });
}

#[test]
fn rows_that_are_only_in_the_log_are_recovered_on_a_disk_that_another_program_has_filled() {
    Sim::run(1, async |sim| {
        let env = sim.env().role("first");
        sim.set_capacity(Some(80 * MIB));
        let cluster = builder().start_on(&env).await.unwrap();
        cluster.fs().write("/kept", "kept").await.unwrap();
        for table in ["t", "other"] {
            create(&cluster, table).await.unwrap();
        }
        for row in 0..100 {
            put(&cluster, "t", row, ROW_BYTES).await.unwrap();
        }
        env.kill().await;
        drop(cluster);
        take_all_space(&sim, &ballast(&sim));
        let cluster = builder().start_on(sim.env()).await.unwrap();
        assert_eq!(count(&cluster, "t").await, 100);
    });
}

#[test]
fn under_a_program_that_takes_every_freed_byte_tables_are_truncated_and_dropped() {
    Sim::run(1, async |sim| {
        let (cluster, ballast) = (start(&sim, builder(), 80).await, ballast(&sim));
        for row in 0..100 {
            put(&cluster, "t", row, ROW_BYTES).await.unwrap();
        }
        let greedy = async {
            loop {
                take_all_space(&sim, &ballast);
                sim.env().sleep(Duration::from_millis(100)).await;
            }
        };
        let user = async {
            sim.env().sleep(A_WHILE).await;
            // The flush has left some of the space that was set aside for it.
            assert_no_space(cluster.fs().write("/large", vec![1; 20 * MIB as usize]).await);
            sim.env().sleep(A_WHILE).await;
            assert_refuses_writes_and_serves_reads(&sim, &cluster).await;
            assert_eq!(count(&cluster, "t").await, 100);
            let admin = cluster.tables().unwrap().admin();
            admin.disable_table("t").await.unwrap();
            admin.truncate_table("t").await.unwrap();
            assert_eq!(count(&cluster, "t").await, 0);
            drop_table(&cluster, "t").await;
        };
        tokio::select! { biased; () = greedy => {}, () = user => {} }
        ballast.set_size(0).unwrap();
        assert_writes_resume(&sim, &cluster).await;
    });
}

#[test]
fn a_write_that_the_log_has_no_room_for_ends_no_role() {
    Sim::run(1, async |sim| {
        let (cluster, ballast) = (start(&sim, builder(), 80).await, ballast(&sim));
        put(&cluster, "t", 0, 1).await.unwrap();
        take_all_space(&sim, &ballast);
        assert_no_space(put(&cluster, "t", 1, 8 * MIB as usize).await);
        assert_eq!(count(&cluster, "t").await, 1);
        drop_table(&cluster, "t").await;
        ballast.set_size(0).unwrap();
        assert_writes_resume(&sim, &cluster).await;
    });
}

#[test]
fn a_namenode_whose_own_disk_is_full_takes_only_what_frees_space() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, builder(), 1024).await;
        cluster.inject(Fault::fill_disk(Role::NameNode)).await.unwrap();
        // The segment has zeros ahead, which last for a while.
        let name = |number| format!("/many/{number:0200}");
        let mut made = 0;
        while cluster.fs().mkdirs(&name(made)).await.is_ok() {
            made += 1;
        }
        assert_no_space(cluster.fs().mkdirs("/more").await);
        sim.env().sleep(A_WHILE).await;
        assert_refuses_writes_and_serves_reads(&sim, &cluster).await;
        assert!(cluster.fs().delete(&name(0)).await.unwrap());
        drop_table(&cluster, "t").await;

        cluster.role(Role::NameNode).restart().await.unwrap();
        assert_eq!(cluster.fs().list("/many").await.unwrap().len(), made - 1);
        cluster.inject(Fault::clear()).await.unwrap();
        assert_writes_resume(&sim, &cluster).await;
    });
}
