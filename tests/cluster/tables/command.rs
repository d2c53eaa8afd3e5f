//! `howdah table`.

use std::process::Command;

use howdah::Cluster;

/// What the command printed: its output if it succeeded, and otherwise its complaint.
fn table(address: impl ToString, words: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_howdah"));
    let done = command.arg("table").args(words.split(' ')).args(["--hbase", &address.to_string()]).output().unwrap();
    let [output, complaint] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if done.status.success() { Ok(output) } else { Err(complaint) }
}

#[test]
fn rows_with_any_bytes_are_written_and_read_back_in_the_same_spelling() {
    let cluster = Cluster::builder().start_blocking().unwrap();
    let run = |words| table(cluster.endpoints().hbase.unwrap(), words);
    assert_eq!(run("create t f g --split m --versions 2"), Ok("".into()));
    run("put t ada f:born 1815 g:a:b café --timestamp 7").unwrap();
    run("put t ada f:born 1816 --timestamp 8").unwrap();
    run(r"put t z\x00\xff f: \x5C\x0a --timestamp 9").unwrap();

    assert_eq!(run("get t ada").unwrap(), "ada\tf:born\t8\t1816\nada\tg:a:b\t7\tcafé\n");
    assert_eq!(run("get t ada f --versions 2").unwrap(), "ada\tf:born\t8\t1816\nada\tf:born\t7\t1815\n");
    assert_eq!(run("scan t --prefix z").unwrap(), "z\\x00\\xFF\tf:\t9\t\\x5C\\x0A\n");
    let json = r#"{"row":"ada","cells":[{"family":"f","qualifier":"born","timestamp":8,"value":"1816"}]}"#;
    assert_eq!(run("scan t f:born --limit 1 --json").unwrap().trim_end(), json);

    assert!(run("get t bob").unwrap_err().contains("table t has no row bob"));
    assert!(run("scan missing").unwrap_err().contains("table missing does not exist"));
    assert!(run("put t ada f:born 1 f:died").unwrap_err().contains("each column needs a value"));
    assert!(run("put t ada born 1").unwrap_err().contains("FAMILY:QUALIFIER"));
    assert!(run(r"get t a\x4").unwrap_err().contains("two hex digits"));
}

#[test]
fn without_a_cluster_it_says_how_to_start_one() {
    let cluster = Cluster::builder().start_blocking().unwrap();
    futures::executor::block_on(cluster.role(howdah::Role::Master).kill()).unwrap();
    assert!(table(cluster.endpoints().hbase.unwrap(), "scan t").unwrap_err().contains("howdah up"));
}
