//! `howdah up`, as a process.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use futures::executor::block_on;
use howdah::fs::FileSystem;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub struct Up {
    process: Child,
    pub greeting: String,
}

impl Up {
    pub fn start(home: &Path, flags: &[&str]) -> Self {
        Self::spawn(home, &[&["up"], flags].concat()).greeted()
    }

    /// Any server, with its ready file in `home`.
    pub fn spawn(home: &Path, arguments: &[&str]) -> Self {
        Self::spawn_by(Command::new(env!("CARGO_BIN_EXE_howdah")), home, arguments)
    }

    pub fn spawn_by(mut command: Command, home: &Path, arguments: &[&str]) -> Self {
        command.args(arguments).args(["--free-ports", "--ready-file", "ready.json"]);
        command.current_dir(home).env("TMPDIR", home).env_remove("HOWDAH_LOG");
        let process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { process, greeting: String::new() }
    }

    /// Returns when it has greeted, or ended.
    pub fn greeted(mut self) -> Self {
        let mut stdout = BufReader::new(self.process.stdout.take().unwrap());
        while !self.greeting.contains("Try: ") && stdout.read_line(&mut self.greeting).unwrap() > 0 {}
        self
    }

    /// Waits for it to end by itself.
    pub fn exit_code(mut self) -> Option<i32> {
        self.process.wait().unwrap().code()
    }

    /// The exit code, and what was logged.
    pub fn end(mut self, signal: Signal) -> (Option<i32>, String) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        let mut log = String::new();
        self.process.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        (self.process.wait().unwrap().code(), log)
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn ready(home: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(home.join("ready.json")).unwrap()).unwrap()
}

pub fn connect(home: &Path) -> FileSystem {
    block_on(FileSystem::connect(ready(home)["hdfs"].as_str().unwrap())).unwrap()
}

#[test]
fn it_needs_no_set_up_stops_quietly_on_a_signal_and_carries_on_from_its_data() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    for (signal, path) in [(Signal::TERM, "/first"), (Signal::KILL, "/second"), (Signal::INT, "/third")] {
        let up = Up::start(home, &[]);
        for key in ["hdfs", "zookeeper", "hbase"] {
            assert!(up.greeting.contains(ready(home)[key].as_str().unwrap()), "{}", up.greeting);
        }
        block_on(connect(home).write(path, path)).unwrap();
        assert_eq!(block_on(connect(home).read("/first")).unwrap(), "/first");
        let (code, log) = up.end(signal);
        if signal != Signal::KILL {
            assert_eq!((code, log.contains("WARN") || log.contains("ERROR")), (Some(0), false), "{log}");
            assert!(!home.join("ready.json").exists());
        }
    }
    assert!(home.join("howdah-data/namenode").is_dir());
}

#[test]
fn a_temporary_cluster_without_tables_names_only_its_file_system_and_leaves_nothing() {
    let home = tempfile::tempdir().unwrap();
    let up = Up::start(home.path(), &["--temp", "--regionservers", "0"]);
    assert_eq!(ready(home.path()).as_object().unwrap().keys().collect::<Vec<_>>(), ["conf", "hdfs", "http"]);
    assert_eq!(up.end(Signal::TERM), (Some(0), String::new()));
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[test]
fn settings_come_from_site_files_and_flags_and_the_ignored_ones_are_named_once() {
    let home = tempfile::tempdir().unwrap();
    let site = "\u{feff}<?xml version=\"1.0\"?>\r\n<?xml-stylesheet href=\"configuration.xsl\"?>\r\n<!-- ours -->\r\n\
        <configuration>\r\n\r\n\
        <property><name>size</name><value>2</value><description>In <b>MiB</b></description></property>\r\n\
        <property>\r\n  <name> dfs.blocksize </name>\r\n  <value>${size}m</value><final>true</final>\r\n</property>\r\n\
        <property><name>dfs.replication</name><value>5</value></property>\r\n\
        <property><name>dfs.namenode.handler.count</name><value>9</value></property>\r\n</configuration>\r\n";
    std::fs::write(home.path().join("hdfs-site.xml"), site).unwrap();
    std::fs::write(home.path().join("core-site.xml"), "<configuration/>").unwrap();
    let up = Up::start(home.path(), &["--temp", "--conf", ".", "-D", "dfs.replication=2"]);
    let fs = connect(home.path());
    block_on(fs.write("/f", "x")).unwrap();
    let status = block_on(fs.status("/f")).unwrap();
    assert_eq!((status.block_size, status.replication), (2 << 20, 2));
    let (_, log) = up.end(Signal::TERM);
    assert_eq!(log.matches(r#"no effect here: ["dfs.namenode.handler.count"]"#).count(), 1, "{log}");
}

#[test]
fn a_site_file_that_cannot_be_honoured_is_refused_by_name() {
    let home = tempfile::tempdir().unwrap();
    for (site, cause) in [
        (&b"<configuration><property><name>a</name></configuration>"[..], "expected 'property' tag"),
        (b"<configuration><include href='more.xml'/></configuration>", "more.xml: No such file"),
        (b"<configuration><include href='hbase-site.xml'/></configuration>", "in a circle"),
        (b"<configuration><include href='ftp:///x'><fallback/></include></configuration>", "no local file"),
        (b"<configuration>\n<propety><name>a</name></propety></configuration>", "line 2: <name> is in no <property>"),
        (b"<configuration><property><value>1</value></property></configuration>", "line 1: a property has no <name>"),
        (b"<configuration><property><name>a</name><vaule>1</vaule></property></configuration>", "in place of <value>"),
        (b"<configuration><property><name>a</name><value/><name>b</name></property></configuration>", "twice"),
        (b"<configuration/><property><name>a</name><value>1</value></property>", "not well-formed XML"),
        (b"", "it has no <configuration>"),
        (b"<?xml version='1.0'?>\n<!-- to come -->\n", "it has no <configuration>"),
        (b"<project/>", "<project> in place of <configuration>"),
        (b"\xff\xfe<\0", "UTF-8"),
    ] {
        std::fs::write(home.path().join("hbase-site.xml"), site).unwrap();
        let (code, log) = Up::start(home.path(), &["--temp", "--conf", "."]).end(Signal::CONT);
        assert_eq!(code, Some(1));
        assert!(log.starts_with("howdah: ./hbase-site.xml: ") && log.contains(cause), "{log}");
    }
}

#[test]
fn references_and_final_values_mean_what_they_do_to_hadoop() {
    let home = tempfile::tempdir().unwrap();
    let core = r#"<configuration>
        <property><name>base</name><value><![CDATA[a&b]]></value><final>true</final><source>x</source></property>
        <property name="role" value="base"/>
        <property><name>java.only</name><value>${java.only}/${nothing}</value></property></configuration>"#;
    let hdfs = "<configuration>
        <property><name>base</name><value>overridden</value></property>
        <property><tag>HDFS</tag><name>dfs.namenode.name.dir</name><display-name>Names</display-name><tag>X</tag>
          <value>file://${user.dir}/${${role}}/${env.HOWDAH_UNSET:-${user.name}}/${env.CARGO_PKG_NAME-other}</value>
        </property></configuration>";
    std::fs::write(home.path().join("core-site.xml"), core).unwrap();
    std::fs::write(home.path().join("hdfs-site.xml"), hdfs).unwrap();
    let (code, log) = Up::start(home.path(), &["--regionservers", "0", "--conf", "."]).end(Signal::TERM);
    assert_eq!(code, Some(0), "{log}");
    let user = uzers::get_current_username().unwrap();
    assert!(home.path().join("a&b").join(user).join("howdah/namenode/current").is_dir());
}

#[test]
fn a_setting_that_is_read_may_not_keep_a_reference() {
    let home = tempfile::tempdir().unwrap();
    for value in ["${nothing}/data", "${env.HOWDAH_UNSET}/data", "${circle}", "${unclosed"] {
        let definition = format!("dfs.datanode.data.dir={value}");
        let flags = ["-D", &definition, "-D", "circle=x${dfs.datanode.data.dir}"];
        let (code, log) = Up::start(home.path(), &flags).end(Signal::CONT);
        assert_eq!(code, Some(1));
        assert!(log.contains(&format!("dfs.datanode.data.dir is {value:?}, but must be filled in")), "{log}");
    }
}
