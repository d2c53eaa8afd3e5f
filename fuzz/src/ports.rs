//! Inputs for sockets go to a whole simulated cluster, with some files and a table. An input's first byte picks the port.

use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use howdah::table::{Put, TableDescriptor};
use howdah::{Auth, Cluster};
use howdah_runtime::Env;
use howdah_runtime::sim::Sim;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub const HADOOP_RPC: &[u16] = &[8020, 9867];
pub const HBASE_RPC: &[u16] = &[16020, 16000];
pub const BLOCK_TRANSFER: &[u16] = &[9866];
pub const THRIFT: &[u16] = &[9090];
pub const ZOOKEEPER: &[u16] = &[2181];
pub const HTTP: &[u16] = &[8080, 9870];
pub const GUARDED: &[u16] = &[8020, 16020, 9866, 9090, 9870];

/// Then a new one is started, since inputs may have deleted everything. A start costs as much as this many inputs.
const INPUTS_A_CLUSTER: usize = 50;
const PATIENCE: Duration = Duration::from_millis(500);

struct Link {
    inputs: Sender<(u16, Vec<u8>)>,
    were_answered: Receiver<bool>,
}

/// Says whether anything came back.
pub fn send(ports: &[u16], input: &[u8]) -> bool {
    static LINK: LazyLock<Mutex<Link>> = LazyLock::new(|| Mutex::new(start_thread(Auth::None)));
    send_over(&LINK, ports, input)
}

pub fn send_to_secured(input: &[u8]) -> bool {
    static LINK: LazyLock<Mutex<Link>> = LazyLock::new(|| Mutex::new(start_thread(Auth::Token)));
    send_over(&LINK, GUARDED, input)
}

fn send_over(link: &Mutex<Link>, ports: &[u16], input: &[u8]) -> bool {
    let (Some((choice, bytes)), link) = (input.split_first(), link.lock()) else { return false };
    link.inputs.send((ports[usize::from(*choice) % ports.len()], bytes.into())).expect("the cluster's thread runs");
    link.were_answered.recv().expect("the cluster's thread runs")
}

/// The same cluster each time, down to its ids, so that a recorded conversation fits it.
pub fn with_cluster<T>(auth: Auth, story: impl AsyncFnOnce(&Sim, Cluster) -> T) -> T {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir("/data").free_ports(false).auth(auth);
        let builder = builder.setting("dfs.namenode.fs-limits.min-block-size", 0).setting("dfs.blocksize", 1024);
        let cluster = builder.start_on(&sim.env().role("cluster")).await.unwrap();
        cluster.fs().write("/d/file", vec![7; 1500]).await.unwrap();
        let tables = cluster.tables().unwrap();
        tables.admin().create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        let puts = ["a", "b", "c"].map(|row| Put::new(row).column("f", "q", row));
        tables.table("t").unwrap().put_all(puts).await.unwrap();
        story(&sim, cluster).await
    })
}

fn start_thread(auth: Auth) -> Link {
    let ((inputs, arrivals), (answers, were_answered)) = (channel(), channel());
    std::thread::spawn(move || {
        loop {
            with_cluster(auth, async |sim, _cluster| {
                for (port, bytes) in arrivals.iter().take(INPUTS_A_CLUSTER) {
                    answers.send(converse(sim.env(), port, bytes).await).expect("the link is kept");
                }
            });
        }
    });
    Link { inputs, were_answered }
}

async fn converse(env: &Env, port: u16, bytes: Vec<u8>) -> bool {
    let (Ok(mut stream), mut reply) = (env.connect(format!("127.0.0.1:{port}")).await, Vec::new()) else {
        return false;
    };
    let exchange =
        async { tokio::join!(biased; stream.writer.write_all(&bytes), stream.reader.read_to_end(&mut reply)) };
    drop(env.timeout(PATIENCE, exchange).await);
    !reply.is_empty()
}
