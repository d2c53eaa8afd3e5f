//! Races between the NameNode's BlockManager and the DataNodes' IbrManagers, one in each script of this directory.
//!
//! Both are the real actors, on simulated time. The script plays the rest of each DataNode, and so decides what is on
//! its disk and when each report and heartbeat is sent. A file has one block, which the trace names by the file's path.
//!
//! | Command | What happens |
//! |---|---|
//! | `cluster nodes=N` | The nodes `dn0`, `dn1` and so on register, and report empty disks |
//! | `create PATH replication=N on=NODES` | A writer begins a file, with its pipeline on these nodes |
//! | `append PATH` | The writer reopens the block |
//! | `update-pipeline PATH on=NODES` | The writer goes on with these nodes, in a new generation |
//! | `complete PATH` | The writer closes the file |
//! | `write PATH replication=N on=NODES` | `create`, `received` and `ibr` on each node, and `complete` |
//! | `setrep PATH N`, `corrupt NODE PATH` | A client sets the replication, or meets a bad checksum |
//! | `receiving`, `received`, `deleted NODE PATH` | The node's replica changes, and its IbrManager is told |
//! | `lose NODE PATH` | The replica goes, and nobody is told |
//! | `replace-disk NODE` | The node has a new, empty storage, as its next heartbeat will say |
//! | `begin-ibr NODE` | The sender takes an incremental report, which is then in flight |
//! | `end-ibr NODE [lose=request\|reply]` | That report arrives and is acknowledged, unless one of the two is lost |
//! | `ibr NODE` | Both at once |
//! | `register NODE`, `full-report NODE` | The node registers again, or reports its whole disk |
//! | `heartbeat NODE` | The trace has the commands in the reply, which the node does not obey |
//! | `wait SECONDS` | Time passes, and the nodes are silent |
//! | `run SECONDS` | Time passes, and every node sends its heartbeats, obeys, and reports |
//! | `show PATH` | Where the NameNode sends readers, and which disks have the block |
//! | `stats` | The NameNode's counts of blocks in trouble |

mod cluster;

use howdah_protocol::hdfs::block_change::Status;
use howdah_runtime::script::{Command, Script};
use howdah_runtime::sim::Sim;

use cluster::{Cluster, Loss};

#[test]
fn scripts() {
    for script in Script::all_in(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/races")) {
        let traces = Sim::run(1, async |sim| {
            let (mut cluster, mut traces) = (Cluster::start(&sim).await, Vec::new());
            for command in script.commands() {
                play(&mut cluster, &command).await;
                traces.push(cluster.take_trace());
            }
            traces
        });
        script.check(&traces);
    }
}

async fn play(cluster: &mut Cluster, command: &Command) {
    let node = |name: &str| command.parse::<usize>(name.trim_start_matches("dn"));
    let number = |key| command.option::<u32>(key).unwrap_or_else(|| panic!("{command}: {key}= is missing"));
    let on: Vec<_> = command.option::<String>("on").iter().flat_map(|names| names.split(',')).map(node).collect();
    match (command.name(), &command.words()[..]) {
        ("cluster", []) => cluster.add_nodes(number("nodes")).await,
        ("create", [path]) => cluster.create(path, number("replication"), &on).await,
        ("append", [path]) => cluster.append(path).await,
        ("update-pipeline", [path]) => cluster.update_pipeline(path, &on).await,
        ("complete", [path]) => cluster.complete(path).await,
        ("write", [path]) => cluster.write(path, number("replication"), &on).await,
        ("setrep", [path, replication]) => cluster.set_replication(path, command.parse(replication)).await,
        ("corrupt", [name, path]) => cluster.report_corrupt(node(name), path).await,
        ("receiving", [name, path]) => cluster.change_replica(node(name), path, Status::Receiving).await,
        ("received", [name, path]) => cluster.change_replica(node(name), path, Status::Received).await,
        ("deleted", [name, path]) => cluster.change_replica(node(name), path, Status::Deleted).await,
        ("lose", [name, path]) => cluster.lose_replica(node(name), path),
        ("replace-disk", [name]) => cluster.replace_disk(node(name)),
        ("begin-ibr", [name]) => cluster.begin_ibr(node(name)).await,
        ("end-ibr", [name]) => {
            let loss = command.option::<String>("lose").map(|what| match &*what {
                "request" => Loss::Request,
                "reply" => Loss::Reply,
                _ => panic!("{command}: only a request or a reply can be lost"),
            });
            cluster.end_ibr(node(name), loss).await;
        }
        ("ibr", [name]) => cluster.ibr(node(name)).await,
        ("register", [name]) => cluster.register(node(name)).await,
        ("full-report", [name]) => cluster.full_report(node(name)).await,
        ("heartbeat", [name]) => drop(cluster.heartbeat(node(name)).await),
        ("wait", [seconds]) => cluster.wait(command.parse(seconds)).await,
        ("run", [seconds]) => cluster.run(command.parse(seconds)).await,
        ("show", [path]) => cluster.show(path).await,
        ("stats", []) => cluster.stats().await,
        _ => panic!("{command}: no such command"),
    }
}
