//! `howdah bench`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use futures::TryStreamExt;
use howdah::Cluster;
use howdah::table::{Put, Scan};

fn bench(cluster: &Cluster, words: &str) -> Command {
    let (mut command, endpoints) = (Command::new(env!("CARGO_BIN_EXE_howdah")), cluster.endpoints());
    command.args(["bench", "--json", "--fs", &endpoints.hdfs, "--hbase", &endpoints.hbase.unwrap().to_string()]);
    command.args(words.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

async fn assert_nothing_is_left(cluster: &Cluster) {
    assert_eq!(cluster.fs().list("/benchmarks").await.unwrap_or_default(), []);
    assert_eq!(cluster.tables().unwrap().admin().list_tables().await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn each_work_runs_after_those_that_it_needs_and_counts_what_it_did() {
    let cluster = Cluster::builder().start().await.unwrap();
    let works = "mkdirs delete stat locate list read ycsb-a ycsb-b ycsb-c ycsb-f first-scan scan filtered-scan";
    let sizes = "--files 25 --shuffled --entries 10 --mebibytes 2 --rows 1100 --clients 3 --connections 2 --scanners 2";
    let output = bench(&cluster, &format!("{works} {sizes} --seconds 0.01")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let reports: Vec<serde_json::Value> =
        output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    let ran: Vec<_> = reports.iter().map(|report| report["work"].as_str().unwrap()).collect();
    assert_eq!(
        ran.join(" "),
        "mkdirs create rename delete small-files stat locate list write read load \
         ycsb-a ycsb-b ycsb-c ycsb-f first-scan scan filtered-scan"
    );
    let count = |work| reports[ran.iter().position(|it| *it == work).unwrap()]["count"].as_u64().unwrap();
    assert_eq!(
        ["mkdirs", "delete", "small-files", "write", "load", "first-scan"].map(count),
        [25, 25, 25, 6, 1100, 1100]
    );
    assert!(count("scan") >= 3 * 1100 && count("scan") % 1100 == 0);
    assert_nothing_is_left(&cluster).await;

    let refused = bench(&cluster, "scan load").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("load can run only once"), "{refused:?}");
}

#[tokio::test]
async fn a_wrong_value_ends_the_run() {
    let cluster = Cluster::builder().start().await.unwrap();
    let mut running = bench(&cluster, "ycsb-c --rows 1 --clients 1 --seconds 60").spawn().unwrap();
    BufReader::new(running.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let tables = cluster.tables().unwrap();
    let table = tables.table(&tables.admin().list_tables().await.unwrap()[0]).unwrap();
    let row = table.scan(Scan::new()).await.unwrap().try_next().await.unwrap().unwrap();
    assert_eq!(row.key(), b"user6284781860667377211", "the first key of YCSB");
    let mut value = row.value("f", "field7").unwrap().to_vec();
    value[99] ^= 1;
    table.put(Put::new(row.key()).column("f", "field7", value)).await.unwrap();

    let output = running.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains("the row user6284781860667377211 is wrong"), "{said}");
    assert_nothing_is_left(&cluster).await;
}
