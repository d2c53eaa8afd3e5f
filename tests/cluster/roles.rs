//! The file system's roles, each as its own process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::executor::block_on;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::up::{Up, connect, ready};

fn homes<const N: usize>() -> [TempDir; N] {
    [(); N].map(|()| tempfile::tempdir().unwrap())
}

fn start(home: &TempDir, arguments: &[&str]) -> Up {
    Up::spawn(home.path(), arguments).greeted()
}

fn address(home: &TempDir) -> String {
    ready(home.path())["hdfs"].as_str().unwrap().strip_prefix("hdfs://").unwrap().into()
}

/// What a process that refuses to start says.
fn refusal(home: &TempDir, arguments: &[&str]) -> String {
    let (code, log) = start(home, arguments).end(Signal::CONT);
    assert_eq!(code, Some(1), "{log}");
    log
}

pub fn files_below(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => [(path.into(), std::fs::read(path).unwrap())].into(),
    }
}

#[test]
fn roles_start_in_any_order_and_up_carries_on_from_their_data() {
    let [name, data, second] = homes();
    let first = start(&name, &["namenode"]);
    let namenode = address(&name);
    assert_eq!(first.end(Signal::TERM), (Some(0), String::new()));

    let directory = name.path().join("howdah-data/datanode-0");
    let datanode =
        Up::spawn(data.path(), &["datanode", "--namenode", &namenode, "--data", directory.to_str().unwrap()]);
    let secondary = Up::spawn(second.path(), &["secondary", "-D", &format!("fs.defaultFS=hdfs://{namenode}/")]);
    let again = start(&name, &["namenode", "-D", &format!("dfs.namenode.rpc-address={namenode}")]);
    let (datanode, secondary) = (datanode.greeted(), secondary.greeted());
    assert_eq!(address(&name), namenode);
    assert_eq!(
        ready(data.path()).as_object().unwrap().keys().collect::<Vec<_>>(),
        ["datanode", "datanode_ipc", "http"]
    );
    block_on(connect(name.path()).write("/file", "kept")).unwrap();
    for role in [secondary, datanode, again] {
        assert_eq!(role.end(Signal::TERM).0, Some(0));
    }

    let _up = start(&name, &["up", "--regionservers", "0"]);
    assert_eq!(block_on(connect(name.path()).read("/file")).unwrap(), "kept");
}

#[test]
fn a_second_process_on_a_directory_and_a_node_of_another_cluster_are_refused_and_change_nothing() {
    let [ours, theirs, rival] = homes();
    let (up, _other) = (start(&ours, &["up", "--regionservers", "0"]), start(&theirs, &["namenode"]));
    block_on(connect(ours.path()).write("/file", "kept")).unwrap();
    let data = ours.path().join("howdah-data");
    let directory = |name| data.join(name).to_str().unwrap().to_owned();
    for (role, name) in [("namenode", "namenode"), ("secondary", "secondary"), ("datanode", "datanode-0")] {
        let log = refusal(&rival, &[role, "--data", &directory(name)]);
        assert!(log.contains(&format!("{}: another server is using this directory", directory(name))), "{log}");
    }
    up.end(Signal::TERM);

    let before = files_below(&data);
    // A NameNode's directory has the form of a Secondary's.
    for (role, name) in [("secondary", "namenode"), ("datanode", "datanode-0")] {
        let log = refusal(&rival, &[role, "--data", &directory(name), "--namenode", &address(&theirs)]);
        assert!(log.contains("belongs to another cluster"), "{log}");
    }
    assert!(refusal(&rival, &["namenode", "--data", &directory("datanode-0")]).contains("but no journal"));
    assert!(files_below(&data) == before);
}

#[test]
fn one_datanode_serves_the_namenodes_of_one_cluster_from_the_directories_that_it_is_given() {
    let [one, two, data] = homes();
    let _namenodes = [&one, &two].map(|home| start(home, &["namenode", "-D", "howdah.cluster.id=CID-shared"]));
    let disks = format!("dfs.datanode.data.dir=[DISK]file://{0}/a,{0}/b", data.path().display());
    let _datanode =
        start(&data, &["datanode", "--namenode", &address(&one), "--namenode", &address(&two), "-D", &disks]);
    for home in [&one, &two] {
        block_on(connect(home.path()).write("/file", address(home))).unwrap();
        assert_eq!(block_on(connect(home.path()).read("/file")).unwrap(), address(home));
    }
    assert!(["a", "b"].iter().all(|disk| data.path().join(disk).join("current/VERSION").exists()));
    assert!(refusal(&data, &["datanode", "-D", "dfs.datanode.data.dir=[SSD]c"]).contains("no storage type but [DISK]"));
}
