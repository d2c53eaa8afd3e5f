//! Starts on a data directory that has lost something, and temporary clusters beside a real one.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::executor::block_on;
use howdah::table::{Get, Put, TableDescriptor};
use howdah::{Cluster, ClusterBuilder};
use howdah_protocol::hdfs::{CLIENT_PROTOCOL, GetDatanodeReport, ShutdownDatanode, get_datanode_report};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, TimedOut, ipc, process_user};
use rustix::process::Signal;

use crate::roles::files_below;
use crate::up::{Up, connect, ready};

fn eventually(holds: impl Fn() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("it did not come about in a minute");
}

/// Runs `howdah` with the words of `line`, and gives its output.
fn howdah(line: &str) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_howdah")).args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The command that a greeting quotes.
fn advice(up: &Up) -> &str {
    up.greeting.split('`').find_map(|quoted| quoted.strip_prefix("howdah ")).expect(&up.greeting)
}

fn refusal(home: &Path, arguments: &[&str]) -> String {
    let (code, log) = Up::spawn(home, arguments).greeted().end(Signal::CONT);
    assert_eq!(code, Some(1), "{log}");
    log
}

fn write_and_stop(builder: ClusterBuilder) {
    let cluster = builder.regionservers(0).start_blocking().unwrap();
    block_on(cluster.fs().write("/real", "kept")).unwrap();
    block_on(cluster.stop()).unwrap();
}

#[test]
fn up_stays_up_in_safe_mode_and_its_advice_brings_the_tables_back() {
    let home = tempfile::tempdir().unwrap();
    let (home, hbase) = (home.path(), || ready(home.path())["hbase"].as_str().unwrap().to_owned());
    let up = Up::start(home, &[]);
    block_on(connect(home).write("/sound", "kept")).unwrap();
    block_on(connect(home).write("/lost", "doomed")).unwrap();
    howdah(&format!("table --hbase {} create herd f", hbase()));
    assert_eq!(up.end(Signal::TERM).0, Some(0));
    let (replica, _) = files_below(home).into_iter().find(|(_, bytes)| bytes == b"doomed").unwrap();
    fs::remove_file(replica).unwrap();

    let failed = Cluster::builder().data_dir(home.join("howdah-data")).start_blocking().unwrap_err().to_string();
    assert!(failed.contains("/lost") && failed.contains("`howdah up` stays up"), "{failed}");
    assert_eq!(Up::start(home, &[]).end(Signal::TERM).0, Some(0));

    let up = Up::start(home, &[]);
    assert!(ready(home)["trouble"].as_str().unwrap().contains("/lost"));
    assert_eq!(block_on(connect(home).read("/sound")).unwrap(), "kept");
    howdah(advice(&up));
    eventually(|| ready(home).get("trouble").is_none());
    assert!(howdah(&format!("table --hbase {} list", hbase())).contains("herd"));
    assert_eq!(up.end(Signal::TERM).0, Some(0));
}

#[test]
fn a_lost_namenode_is_not_formatted_and_the_messages_lead_back_to_the_checkpoint() {
    let home = tempfile::tempdir().unwrap();
    let (home, data) = (home.path(), home.path().join("howdah-data"));
    let up = Up::start(home, &["--regionservers", "0", "-D", "dfs.namenode.checkpoint.period=20ms"]);
    block_on(connect(home).write("/before", "kept")).unwrap();
    eventually(|| {
        fs::read(data.join("secondary/acknowledged")).ok() == fs::read(data.join("namenode/acknowledged")).ok()
    });
    up.end(Signal::TERM);
    let up = Up::start(home, &["--regionservers", "0"]);
    block_on(connect(home).write("/after", "lost")).unwrap();
    up.end(Signal::TERM);

    fs::remove_dir_all(data.join("namenode")).unwrap();
    assert!(refusal(home, &["namenode"]).contains("there is no journal in howdah-data/namenode"));
    let log = refusal(home, &["up", "--regionservers", "0"]);
    assert!(!data.join("namenode").exists());
    let up = Up::start(home, &["--regionservers", "0", "-D", log.trim().rsplit_once(" -D ").expect(&log).1]);
    howdah(advice(&up));
    block_on(connect(home).write("/new", "fresh")).unwrap();
    assert_eq!(block_on(connect(home).read("/before")).unwrap(), "kept");
    assert!(!block_on(connect(home).exists("/after")).unwrap());
}

#[test]
fn nothing_is_formatted_in_emptied_name_directories_or_where_forgotten_settings_lead() {
    let [data, disks] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let plain = Cluster::builder().data_dir(data.path()).regionservers(0);
    let configured = (plain.clone())
        .setting("dfs.namenode.name.dir", format!("{0}/a,{0}/b", disks.path().display()))
        .setting("dfs.datanode.data.dir", disks.path().display());
    write_and_stop(configured.clone());
    let is_refused = |builder: &ClusterBuilder| {
        let refusal = builder.clone().start_blocking().unwrap_err().to_string();
        assert!(refusal.contains("shows that the file system existed"), "{refusal}");
    };
    is_refused(&plain);

    let empty = |disk: &str| {
        fs::remove_dir_all(disks.path().join(disk).join("namenode")).unwrap();
        fs::create_dir(disks.path().join(disk).join("namenode")).unwrap();
    };
    empty("a");
    assert_eq!(block_on(configured.clone().start_blocking().unwrap().fs().read("/real")).unwrap(), "kept");
    ["a", "b"].into_iter().for_each(empty);
    is_refused(&configured);
}

#[test]
fn any_one_removed_datanode_directory_of_three_is_filled_again() {
    for number in 0..3 {
        Sim::run(1, async |sim| {
            let builder = Cluster::builder().data_dir("/data");
            let cluster = builder.clone().datanodes(3).start_on(&sim.env().role("machine")).await.unwrap();
            let tables = cluster.tables().unwrap();
            tables.admin().create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
            tables.table("t").unwrap().put(Put::new("row").column("f", "q", "v")).await.unwrap();
            cluster.fs().write("/file", "kept").await.unwrap();
            drop(cluster);
            sim.env().sleep(Duration::from_secs(1)).await;
            sim.env().disk().remove_dir_all(format!("/data/datanode-{number}").as_ref()).unwrap();

            let cluster = builder.start_on(&sim.env().role("machine")).await.unwrap();
            assert!(cluster.tables().unwrap().table("t").unwrap().get(Get::new("row")).await.unwrap().is_some());
            sim.env().sleep(Duration::from_secs(60)).await;
            assert_eq!(cluster.fs().block_locations("/file").await.unwrap()[0].datanodes.len(), 3);
        });
    }
}

#[test]
fn the_tables_come_back_without_the_directories_of_the_master_and_the_regionserver() {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir("/data");
        let cluster = builder.clone().start_on(&sim.env().role("machine")).await.unwrap();
        cluster.tables().unwrap().admin().create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        cluster.stop().await.unwrap();
        for role in ["/data/master", "/data/regionserver-0"] {
            sim.env().disk().remove_dir_all(role.as_ref()).unwrap();
        }
        let cluster = builder.start_on(&sim.env().role("machine")).await.unwrap();
        assert_eq!(cluster.tables().unwrap().admin().list_tables().await.unwrap(), ["t"]);
    });
}

#[test]
fn a_temporary_cluster_writes_in_no_directory_that_a_setting_names() {
    let [plain, real, disks] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let on = |builder: ClusterBuilder, place: &str| {
        let keys = ["dfs.namenode.name.dir", "dfs.namenode.checkpoint.dir", "dfs.datanode.data.dir"];
        keys.into_iter().fold(builder, |builder, key| builder.setting(key, place))
    };
    let absolute = format!("file://{}", disks.path().display());
    write_and_stop(Cluster::builder().data_dir(plain.path()));
    write_and_stop(on(Cluster::builder().data_dir(real.path()), &absolute));
    let before = files_below(disks.path());

    for place in [&absolute, &format!("../{}", disks.path().file_name().unwrap().display())] {
        for (builder, has_file) in [(Cluster::builder(), false), (Cluster::builder().copy_of(plain.path()), true)] {
            let cluster = on(builder, place).regionservers(0).start_blocking().unwrap();
            assert_eq!(block_on(cluster.fs().exists("/real")).unwrap(), has_file);
            block_on(cluster.fs().write("/temporary", "gone")).unwrap();
        }
    }
    let copy = Cluster::builder().copy_of(real.path());
    for builder in [on(copy.clone(), &absolute), copy] {
        let refusal = builder.start_blocking().unwrap_err().to_string();
        assert!(refusal.ends_with("elsewhere, by dfs.datanode.data.dir and dfs.namenode.name.dir"), "{refusal}");
    }
    assert!(files_below(disks.path()) == before);
}

#[test]
fn directories_inside_the_data_directory_are_copied_with_it() {
    let real = tempfile::tempdir().unwrap();
    let on = |builder: ClusterBuilder| {
        builder.setting("dfs.namenode.name.dir", "a,b").setting("dfs.datanode.data.dir", "a,b")
    };
    write_and_stop(on(Cluster::builder().data_dir(real.path())));
    let cluster = on(Cluster::builder().copy_of(real.path())).start_blocking().unwrap();
    assert_eq!(block_on(cluster.fs().read("/real")).unwrap(), "kept");
}

#[test]
fn a_datanode_that_is_shut_down_ends_alone_and_is_no_failure() {
    let [whole, lone] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (env, _threads) = Env::real(1).unwrap();
    let shut_down = |address: &str| {
        let client = ipc::Client::new(&env, address, CLIENT_PROTOCOL, &process_user());
        block_on(client.call(ShutdownDatanode::default())).unwrap();
        eventually(|| {
            std::net::TcpStream::connect(address).is_err_and(|it| it.kind() == std::io::ErrorKind::ConnectionRefused)
        });
    };
    let up = Up::start(whole.path(), &["--datanodes", "2", "--regionservers", "0"]);
    let fs = connect(whole.path());
    let report = GetDatanodeReport { selection: get_datanode_report::Selection::All.into() };
    shut_down(&format!("127.0.0.1:{}", block_on(fs.client().call(report)).unwrap().nodes[0].id.ipc_port));
    block_on(fs.write("/after", "served")).unwrap();

    let node =
        Up::spawn(lone.path(), &["datanode", "--namenode", ready(whole.path())["hdfs"].as_str().unwrap()]).greeted();
    shut_down(ready(lone.path())["datanode_ipc"].as_str().unwrap());
    assert_eq!(node.exit_code(), Some(0));
    assert!(!lone.path().join("ready.json").exists());
    assert_eq!(up.end(Signal::TERM).0, Some(0));
}

#[test]
fn the_process_outlasts_tables_that_lose_their_only_datanode_to_a_shutdown() {
    Sim::run(1, async |sim| {
        let cluster = Cluster::builder().data_dir("/data").start_on(sim.env()).await.unwrap();
        let (tables, fs) = (cluster.tables().unwrap(), cluster.fs());
        tables.admin().create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        let report = GetDatanodeReport { selection: get_datanode_report::Selection::All.into() };
        let address = format!("127.0.0.1:{}", fs.client().call(report).await.unwrap().nodes[0].id.ipc_port);
        let node = ipc::Client::new(sim.env(), address, CLIENT_PROTOCOL, &process_user());
        node.call(ShutdownDatanode::default()).await.unwrap();
        sim.env().sleep(Duration::from_secs(1)).await;

        let table = tables.table("t").unwrap();
        let writing = async {
            let written = sim.env().timeout(Duration::from_secs(300), table.put(Put::new("r").column("f", "q", "v")));
            assert!(!matches!(written.await, Ok(Ok(()))));
        };
        let (ended, ()) =
            futures::future::join(sim.env().timeout(Duration::from_secs(300), cluster.ended()), writing).await;
        assert!(matches!(ended, Err(TimedOut(_))) && fs.exists("/hbase").await.unwrap(), "{ended:?}");
    });
}
