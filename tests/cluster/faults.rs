//! Faults made on purpose: by the library in a simulation, and by the command line over HTTP.

use std::process::Command;
use std::time::Duration;

use futures::executor::block_on;
use howdah::{CallFault, Cluster, Fault, Role};
use howdah_runtime::sim::Sim;

const MINUTE: Duration = Duration::from_secs(60);

async fn breakable(sim: &Sim, datanodes: usize) -> Cluster {
    Cluster::builder().data_dir("/data").datanodes(datanodes).faults(true).start_on(sim.env()).await.unwrap()
}

fn fault(cluster: &Cluster, words: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_howdah"));
    let output =
        command.arg("fault").args(words.split(' ')).env("HOWDAH_HTTP", &cluster.endpoints().http).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

#[test]
fn without_the_flag_no_fault_can_be_reached() {
    let cluster = Cluster::builder().regionservers(0).start_blocking().unwrap();
    assert!(block_on(cluster.inject(Fault::pause(Role::NameNode))).unwrap_err().to_string().contains("--faults"));
    assert!(fault(&cluster, "kill namenode").unwrap_err().contains("--faults"));
    block_on(cluster.fs().write("/still", "there")).unwrap();
}

#[test]
fn the_command_arms_lists_and_clears_faults_and_names_what_is_wrong_with_one() {
    let cluster = Cluster::builder().regionservers(0).faults(true).start_blocking().unwrap();
    let rule = "fail calls of create with my.Trouble, at namenode, after the first 1, 1 in all";
    let armed = fault(&cluster, "fail create --exception my.Trouble --role namenode --skip 1 --count 1");
    assert_eq!(armed.unwrap().trim(), rule);
    let outcomes = ["/a", "/b", "/c"].map(|path| block_on(cluster.fs().write(path, "x")).is_ok());
    assert_eq!(outcomes, [true, false, true]);
    fault(&cluster, "kill secondary").unwrap();
    fault(&cluster, "pause datanode-0").unwrap();
    assert_eq!(
        fault(&cluster, "list").unwrap(),
        format!("{rule}: struck 1\ndatanode-0 is paused\nsecondary is down\n")
    );
    fault(&cluster, "clear").unwrap();
    fault(&cluster, "restart secondary").unwrap();
    assert_eq!(fault(&cluster, "list").unwrap(), "no fault is in force\n");
    for (words, cause) in [
        ("drop addblock", "is it addBlock?"),
        ("pause datanode-1", "has no datanode-1"),
        ("panic namenode", "no sender"),
        ("corrupt /a --offset 1", "has no byte 1"),
        ("drop create --chance 2", "between 0 and 1"),
    ] {
        let error = fault(&cluster, words).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_order_with_a_misspelt_field_is_refused() {
    let parse = |json| serde_json::from_str::<howdah::Order>(json).map(drop).map_err(|error| error.to_string());
    assert_eq!(parse(r#"{"fault":"drop","method":"create","count":1}"#), Ok(()));
    assert!(parse(r#"{"fault":"drop","method":"create","cont":1}"#).unwrap_err().contains("unknown field `cont`"));
}

#[test]
fn a_delayed_reply_and_a_paused_namenode_hold_a_client_up_for_as_long_as_they_last() {
    Sim::run(1, async |sim| {
        let cluster = breakable(&sim, 1).await;
        let began = sim.elapsed();
        cluster.inject(CallFault::delay("create", Duration::from_secs(3)).reply().count(1)).await.unwrap();
        cluster.fs().write("/file", "x").await.unwrap();
        assert_eq!((sim.elapsed() - began).as_secs(), 3);
        cluster.inject(Fault::pause(Role::NameNode)).await.unwrap();
        let unanswered = sim.env().timeout(Duration::from_secs(5), cluster.fs().status("/file")).await;
        assert!(matches!(unanswered, Err(howdah_runtime::TimedOut(_))));
        cluster.inject(Fault::resume(Role::NameNode)).await.unwrap();
        assert_eq!(cluster.fs().read("/file").await.unwrap(), "x");
    });
}

#[test]
fn a_corrupt_replica_is_never_read_as_data() {
    Sim::run(1, async |sim| {
        let cluster = breakable(&sim, 2).await;
        for (path, damaged) in [("/one", 0..1), ("/both", 0..2)] {
            cluster.fs().write(path, "precious").await.unwrap();
            for number in damaged {
                cluster.inject(Fault::corrupt(path, 3, Some(Role::DataNode(number)))).await.unwrap();
            }
        }
        assert_eq!(cluster.fs().read("/one").await.unwrap(), "precious");
        assert!(cluster.fs().read("/both").await.unwrap_err().to_string().contains("checksum"));
    });
}

#[test]
fn a_full_disk_refuses_blocks_until_it_is_cleared() {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir("/data").regionservers(0).faults(true);
        let cluster = builder.start_on(sim.env()).await.unwrap();
        cluster.inject(Fault::fill_disk(Role::DataNode(0))).await.unwrap();
        let refusal = cluster.fs().write("/first", "x").await.unwrap_err().to_string();
        assert!(refusal.contains("No space left"), "{refusal}");
        cluster.inject(Fault::clear()).await.unwrap();
        sim.env().sleep(MINUTE).await;
        cluster.fs().write("/second", "x").await.unwrap();
    });
}

#[test]
fn a_sender_that_panics_is_restarted() {
    Sim::run(1, async |sim| {
        let cluster = breakable(&sim, 1).await;
        cluster.inject(Fault::panic_senders(Role::DataNode(0))).await.unwrap();
        cluster.fs().write("/file", "x").await.unwrap();
        sim.env().sleep(MINUTE).await;
        let is_restart = |line: &&str| line.starts_with("howdah_actor_restarts_total") && line.ends_with(" 1");
        assert_eq!(cluster.metrics().lines().filter(is_restart).count(), 1);
    });
}

#[test]
fn a_writer_whose_lease_is_ended_keeps_what_it_flushed_and_cannot_go_on() {
    Sim::run(1, async |sim| {
        let cluster = breakable(&sim, 1).await;
        let mut file = cluster.fs().create("/log").await.unwrap();
        file.write_bytes("kept".into()).await.unwrap();
        file.hflush().await.unwrap();
        cluster.inject(Fault::expire_lease("/log")).await.unwrap();
        sim.env().sleep(MINUTE).await;
        let refusal = file.write_bytes("lost".into()).await.and(file.close().await).unwrap_err();
        assert_eq!(refusal.kind(), howdah::fs::ErrorKind::Broken);
        assert_eq!(cluster.fs().read("/log").await.unwrap(), "kept");
    });
}
