//! A tour of both halves: files that outlive a DataNode, and a scan that keeps its snapshot.
//!
//! ```sh
//! cargo run --release --example tour -- --rows 100000 --mebibytes 64
//! ```

use std::error::Error;

use clap::Parser;
use futures::TryStreamExt;
use howdah::table::{Get, Put, Scan, TableDescriptor};
use howdah::{Bytes, Cluster, Role};

type Outcome = Result<(), Box<dyn Error>>;

/// Starts a temporary cluster, uses its files and tables, and checks each result.
#[derive(Parser)]
struct Flags {
    /// The size of the file
    #[arg(long, default_value_t = 3)]
    mebibytes: usize,
    /// The size of the table
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    rows: u32,
}

fn main() -> Outcome {
    let flags = Flags::parse();
    futures::executor::block_on(async {
        let cluster = Cluster::builder().datanodes(3).setting("dfs.blocksize", "1m").start().await?;
        println!("a cluster with three DataNodes is at {}", cluster.endpoints().hdfs);
        tables(&cluster, flags.rows).await?;
        files(&cluster, flags.mebibytes).await
    })
}

async fn tables(cluster: &Cluster, rows: u32) -> Outcome {
    let connection = cluster.tables()?;
    connection.admin().create_table(&TableDescriptor::new("herd").with_family("state")).await?;
    let table = connection.table("herd")?;
    let key = |number: u32| format!("elephant-{number:010}");
    let everyone = |mood| (0..rows).map(move |number| Put::new(key(number)).column("state", "mood", mood));
    table.put_all(everyone("calm")).await?;
    println!("wrote {rows} rows");

    let mut scanner = table.scan(Scan::new().caching(100)).await?;
    table.put_all(everyone("restless")).await?;
    connection.admin().flush("herd").await?;
    for number in 0..rows {
        let row = scanner.try_next().await?.ok_or("the scan ended early")?;
        check(row.key() == key(number).as_bytes(), "the rows come in order")?;
        check(row.value("state", "mood") == Some(b"calm"), "the scan sees no later write")?;
    }
    check(scanner.try_next().await?.is_none(), "the scan ends")?;
    println!("a scan kept its snapshot while every row was overwritten and flushed");

    table.put(Put::new("newborn").column("state", "mood", "curious")).await?;
    cluster.role(Role::RegionServer(0)).restart().await?;
    check(table.get(Get::new("newborn")).await?.is_some(), "the log brings the row back")?;
    println!("a row that was only in the log survived the death of its RegionServer");
    Ok(())
}

async fn files(cluster: &Cluster, mebibytes: usize) -> Outcome {
    let fs = cluster.fs();
    let contents: Bytes = (0..mebibytes << 20).map(|at| (at % 251) as u8).collect();
    let mut stream = fs.create("/tour/draft").await?;
    stream.write_bytes(contents.clone()).await?;
    stream.hflush().await?;
    check(fs.read("/tour/draft").await? == contents, "a reader sees what was flushed")?;
    println!("read {mebibytes} MiB from a file that is still open");

    stream.close().await?;
    fs.rename("/tour/draft", "/tour/final").await?;
    cluster.role(Role::DataNode(0)).kill().await?;
    cluster.role(Role::DataNode(1)).kill().await?;
    check(fs.read("/tour/final").await? == contents, "one replica is enough")?;
    println!("read it again with two of the three DataNodes dead");
    Ok(())
}

fn check(holds: bool, expectation: &str) -> Outcome {
    if holds { Ok(()) } else { Err(format!("expected that {expectation}").into()) }
}
