//! `howdah exec`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use futures::executor::block_on;
use howdah::Cluster;
use rustix::process::{Pid, Signal, kill_process};

const HOWDAH: &str = env!("CARGO_BIN_EXE_howdah");

/// Runs a shell script in which `$0` is the binary, with temporary files in `home`.
fn exec(home: &Path, flags: &[&str], script: &str) -> Command {
    let mut command = Command::new(HOWDAH);
    command.arg("exec").args(flags).args(["--", "sh", "-c", script, HOWDAH]).env("TMPDIR", home);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn outcome(mut command: Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_command_is_told_of_the_cluster_and_its_status_comes_back_and_nothing_stays() {
    let home = tempfile::tempdir().unwrap();
    let script =
        r#"cat "$HADOOP_CONF_DIR"/core-site.xml "$HBASE_CONF_DIR"/hbase-site.xml; env | grep ^HOWDAH_; exit 7"#;
    let (code, said) = outcome(exec(home.path(), &["-D", "note=a<b&c"], script));
    assert_eq!(code, Some(7), "{said}");
    let variable = |key| said.lines().find_map(|line| line.strip_prefix(&format!("HOWDAH_{key}="))).unwrap();
    for value in [variable("HDFS"), variable("HBASE"), variable("ZOOKEEPER").split_once(':').unwrap().1, "a&lt;b&amp;c"]
    {
        assert!(said.contains(&format!("<value>{value}</value>")), "{value} in {said}");
    }
    assert!(["HTTP", "THRIFT", "REST"].into_iter().all(|key| variable(key).contains("127.0.0.1:")));
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[test]
fn its_own_failures_have_statuses_of_their_own() {
    let home = tempfile::tempdir().unwrap();
    let (code, said) = outcome(exec(home.path(), &["--from", "/nowhere"], "true"));
    assert!(code == Some(125) && said.contains("/nowhere: it is not a data directory"), "{said}");
    let mut missing = Command::new(HOWDAH);
    missing.args(["exec", "--", "no-such-program"]);
    assert_eq!(outcome(missing).0, Some(127));
}

#[test]
fn a_signal_reaches_the_command_while_the_cluster_still_serves() {
    let home = tempfile::tempdir().unwrap();
    let waiting = "echo waiting; while :; do sleep 0.05; done";
    let trapping = format!(r#"trap '"$0" fs --fs "$HOWDAH_HDFS" ls / && exit 3' INT; {waiting}"#);
    for (script, signal, code) in [(&*trapping, Signal::INT, 3), (waiting, Signal::TERM, 143)] {
        let mut process = exec(home.path(), &[], script).spawn().unwrap();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&process), signal).unwrap();
        assert_eq!(process.wait_with_output().unwrap().status.code(), Some(code));
        assert_eq!(home.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn many_start_at_once_from_one_directory_and_none_changes_it() {
    let (home, original) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let from = ["--from", original.path().to_str().unwrap()];
    let cluster = Cluster::builder().data_dir(original.path()).datanodes(2).start_blocking().unwrap();
    block_on(cluster.fs().write("/seed", "same")).unwrap();
    let (code, said) = outcome(exec(home.path(), &from, "true"));
    assert!(code == Some(125) && said.contains("a server is using it"), "{said}");
    block_on(cluster.stop()).unwrap();

    let script = r#""$0" fs --fs "$HOWDAH_HDFS" put "$HADOOP_CONF_DIR"/core-site.xml /new && "$0" fs --fs "$HOWDAH_HDFS" cat /seed"#;
    let running: Vec<_> = (0..4).map(|_| exec(home.path(), &from, script).spawn().unwrap()).collect();
    for output in running.into_iter().map(|process| process.wait_with_output().unwrap()) {
        assert_eq!(output.stdout, b"same", "{}", String::from_utf8_lossy(&output.stderr));
    }
    let cluster = Cluster::builder().data_dir(original.path()).start_blocking().unwrap();
    assert_eq!(block_on(cluster.fs().status("/new")).unwrap_err().kind(), howdah::fs::ErrorKind::NotFound);
}
