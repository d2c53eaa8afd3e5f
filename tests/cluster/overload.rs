//! `howdah up` under crowds of clients that are silent, stall or never read, with and without descriptors to spare.

use std::io::ErrorKind::{BrokenPipe, ConnectionReset, WouldBlock};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::executor::block_on;
use howdah::fs::FileSystem;
use howdah::table::{Connection, Get, Put, TableDescriptor};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::up::{Up, connect, ready};

/// What a client has sent to each kind of port when it stalls: a part of its first message.
const BEGINNINGS: [(&str, &[u8]); 7] = [
    ("hdfs", b"hrpc\x09\0\0\0\x10\0\0part"),
    ("datanode", b"\0\x1c\x50\x7fpart"),
    ("hbase", b"HBas\0\x50\0\0\x10\0part"),
    ("regionserver", b"HBas\0\x50\0\0\x10\0part"),
    ("zookeeper", b"\0\0\0\x2cpart"),
    ("thrift", b"\x80\x01\0\x01\0\0\0\x06get"),
    ("http", b"GET /metrics HTTP/1.1\r\nHost: "),
];

struct Crowded {
    home: tempfile::TempDir,
    up: Up,
    fs: FileSystem,
    tables: Connection,
}

impl Crowded {
    fn start(descriptors: u32) -> Self {
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
        let (home, mut shell) = (tempfile::tempdir().unwrap(), Command::new("sh"));
        shell.args(["-c", &format!(r#"ulimit -n {descriptors} && exec "$0" "$@""#), env!("CARGO_BIN_EXE_howdah")]);
        let up = Up::spawn_by(shell, home.path(), &["up", "--temp", "-Dhowdah.wal.roll.size=1k"]).greeted();
        let (fs, tables) = clients(home.path());
        block_on(tables.admin().create_table(&TableDescriptor::new("t").with_family("f"))).unwrap();
        block_on(fs.write("/first", "bytes")).unwrap();
        Self { home, up, fs, tables }
    }

    fn address(&self, key: &str) -> String {
        match key {
            "datanode" => block_on(self.fs.block_locations("/first")).unwrap().remove(0).datanodes.remove(0),
            "regionserver" => block_on(self.tables.admin().regions("t")).unwrap()[0].server().unwrap().into(),
            _ => ready(self.home.path())[key].as_str().unwrap().rsplit('/').next().unwrap().into(),
        }
    }

    /// Half of them say nothing at all.
    fn crowd(&self, each_port: usize) -> Vec<TcpStream> {
        let ports = BEGINNINGS.map(|(key, beginning)| (self.address(key), beginning));
        let stall = |(number, (address, beginning)): (usize, &(String, &[u8]))| {
            let mut stream = TcpStream::connect(address).unwrap();
            // It may have been closed already, to make room.
            let _ = stream.write_all(&beginning[..number % 2 * beginning.len()]);
            stream
        };
        ports.iter().cycle().take(each_port * ports.len()).enumerate().map(stall).collect()
    }

    /// New clients roll logs, flush, and write and read files.
    fn serves(&self, round: usize) {
        let ((fs, tables), name) = (clients(self.home.path()), format!("/{round}"));
        block_on(async {
            let table = tables.table("t").unwrap();
            table.put(Put::new(&name).column("f", "q", [0; 2000])).await.unwrap();
            tables.admin().flush("t").await.unwrap();
            assert!(table.exists(Get::new(&name)).await.unwrap());
            fs.write(&name, name.clone()).await.unwrap();
            assert_eq!(fs.read(&name).await.unwrap(), name);
        });
    }

    fn metrics(&self) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(self.address("http")).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn ends_well(self) {
        let (code, log) = self.up.end(Signal::TERM);
        assert_eq!((code, log.contains("ERROR") || log.contains("Too many open files")), (Some(0), false), "{log}");
    }
}

fn clients(home: &Path) -> (FileSystem, Connection) {
    (connect(home), block_on(Connection::connect(ready(home)["hbase"].as_str().unwrap())).unwrap())
}

#[test]
fn thousands_that_stall_keep_nobody_from_being_served() {
    let cluster = Crowded::start(8192);
    let _crowd = cluster.crowd(400);
    cluster.serves(0);
    assert!(!cluster.metrics().contains("connections_evicted"));
    cluster.ends_well();
}

#[test]
fn more_clients_than_descriptors_give_way_to_those_that_work() {
    let (cluster, mut crowds) = (Crowded::start(256), Vec::new());
    for round in 0..3 {
        crowds.push(cluster.crowd(60));
        cluster.serves(round);
    }
    assert!(cluster.metrics().contains("connections_evicted"));
    cluster.ends_well();
}

#[test]
fn clients_that_ask_without_end_and_never_read_are_not_read_either() {
    let cluster = Crowded::start(1024);
    block_on(cluster.fs.write("/large", vec![0; 8 << 20])).unwrap();
    let request = b"GET /webhdfs/v1/large?op=OPEN&data=true HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(1000);
    let deaf = |_| {
        let mut stream = TcpStream::connect(cluster.address("http")).unwrap();
        stream.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
        let error = (0..1000).find_map(|_| stream.write_all(&request).err()).expect("the server stops reading");
        // The write times out, unless the server has cut off this client first.
        assert!(matches!(error.kind(), WouldBlock | ConnectionReset | BrokenPipe), "{error}");
        stream
    };
    let crowd: Vec<_> = (0..8).map(deaf).collect();
    cluster.serves(0);
    drop(crowd);
    cluster.ends_well();
}
