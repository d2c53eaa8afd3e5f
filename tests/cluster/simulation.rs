//! The real roles on the simulated Env.

use std::time::Duration;

use futures::TryStreamExt;
use futures::future::join_all;
use howdah::fs::CreateOptions;
use howdah::table::{Put, Scan, TableDescriptor};
use howdah::{Bytes, Cluster, Role};
use howdah_runtime::Watched;
use howdah_runtime::sim::Sim;

const DATA: &str = "/data";

async fn start(sim: &Sim) -> Cluster {
    let builder = Cluster::builder().data_dir(DATA).datanodes(3).regionservers(2);
    builder.setting("dfs.namenode.fs-limits.min-block-size", 0).start_on(&sim.env().role("machine")).await.unwrap()
}

fn contents(length: usize) -> Bytes {
    (0..length).map(|at| (at % 251) as u8).collect()
}

fn trace_of(seed: u64) -> Vec<String> {
    Sim::run(seed, async |sim| {
        sim.begin_trace();
        let cluster = start(&sim).await;
        let (fs, tables) = (cluster.fs(), cluster.tables().unwrap());
        tables.admin().create_split_table(&TableDescriptor::new("t").with_family("f"), ["5"]).await.unwrap();
        let table = tables.table("t").unwrap();
        join_all((0..10).map(async |number| {
            fs.write(&format!("/files/{number}"), contents(number * 9000)).await.unwrap();
            table.put(Put::new(number.to_string()).column("f", "q", "v")).await.unwrap();
        }))
        .await;
        cluster.role(Role::RegionServer(0)).restart().await.unwrap();
        sim.env().sleep(Duration::from_secs(100)).await;
        assert_eq!(table.scan(Scan::new()).await.unwrap().try_collect::<Vec<_>>().await.unwrap().len(), 10);
        assert_eq!(fs.read("/files/9").await.unwrap(), contents(81_000));
        cluster.stop().await.unwrap();
        sim.trace()
    })
}

#[test]
fn one_seed_gives_one_trace() {
    let (first, again) = (trace_of(7), trace_of(7));
    assert!(first.len() > 1000);
    assert_eq!(first.iter().zip(&again).find(|(one, other)| one != other), None);
    assert_eq!(first.len(), again.len());
    assert!(first != trace_of(8));
}

/// Files `0..closed` are closed, and the log has `synced` bytes.
#[derive(Clone, Copy, Default)]
struct Acknowledged {
    closed: usize,
    synced: usize,
}

#[test]
fn a_power_loss_at_any_moment_keeps_every_closed_file_and_every_synced_byte() {
    let expected = contents(1 << 20);
    for seed in 0..25 {
        Sim::run(seed, async |sim| {
            let (cluster, acknowledged) = (start(&sim).await, Watched::new(Acknowledged::default()));
            let (fs, writers) = (cluster.fs(), sim.env().role("writers"));
            let mut log = fs.create_with("/log", CreateOptions::new().block_size(4096)).await.unwrap();
            let (bytes, progress) = (expected.clone(), acknowledged.clone());
            writers.spawn(async move {
                for end in (700..).step_by(700) {
                    log.write_bytes(bytes.slice(end - 700..end)).await.unwrap();
                    log.hsync().await.unwrap();
                    progress.update(|progress| progress.synced = end);
                }
            });
            let (bytes, progress) = (expected.clone(), acknowledged.clone());
            writers.spawn(async move {
                for number in 0.. {
                    fs.write(&format!("/files/{number}"), bytes.slice(..number * 300)).await.unwrap();
                    progress.update(|progress| progress.closed = number + 1);
                }
            });
            acknowledged.wait_for(|progress| (progress.closed > 0 && progress.synced > 0).then_some(())).await;
            sim.env().sleep(Duration::from_millis(sim.env().random() % 200)).await;
            drop(cluster);
            writers.kill().await;
            sim.env().sleep(Duration::from_millis(5)).await;
            sim.power_loss(DATA);

            let (cluster, Acknowledged { closed, synced }) = (start(&sim).await, acknowledged.get());
            let fs = cluster.fs();
            for number in 0..closed {
                assert!(fs.read(&format!("/files/{number}")).await.unwrap() == expected.slice(..number * 300));
            }
            for is_recovered in [false, true] {
                if is_recovered {
                    fs.recover("/log").await.unwrap();
                }
                let log = fs.read("/log").await.unwrap();
                assert!(log.len() >= synced && expected.starts_with(&log), "{} of {synced} bytes", log.len());
            }
        });
    }
}
