//! Samples for the ports: what Howdah's clients send, recorded, and requests in the protocols that it has no client for.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::BufMut;
use futures::TryStreamExt;
use howdah::Auth;
use howdah::fs::FileSystem;
use howdah::table::{
    Append, Condition, Connection, Delete, Get, Increment, Options, Put, RowMutations, Scan, TableDescriptor,
};
use howdah_dfs_client::DfsClient;
use howdah_protocol::hdfs::{self, DatanodeId, GetDatanodeInfo, GetVolumeReport};
use howdah_runtime::security::Login;
use howdah_runtime::{Env, Placement, Stream, ipc, process_user};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::ports::{GUARDED, HTTP, THRIFT, ZOOKEEPER, with_cluster};

type Recordings = Arc<Mutex<Vec<Vec<u8>>>>;

pub fn samples(ports: &[u16]) -> Vec<Vec<u8>> {
    match ports {
        THRIFT => thrift(),
        ZOOKEEPER => vec![zookeeper()],
        HTTP => http(),
        _ => recorded(ports),
    }
}

fn recorded(ports: &[u16]) -> Vec<Vec<u8>> {
    let recordings = Recordings::default();
    with_cluster(Auth::None, async |sim, cluster| {
        let taps = ports.iter().zip(0..).map(|(port, choice)| tap(sim.env(), *port, choice, recordings.clone()));
        let env = sim.env().with_aliases(BTreeMap::from_iter(taps));
        let fs = || DfsClient::another_on(env.clone(), &cluster.fs()).file_system();
        write_files(&fs()).await;
        change_names(&fs()).await;
        ask_as_servers(&env).await;
        let connect = async || howdah_table_client::connect_on(&env, "127.0.0.1:16000", Options::new()).await.unwrap();
        write_rows(&connect().await).await;
        read_rows(&connect().await).await;
        administer(&connect().await).await;
    });
    std::mem::take(&mut recordings.lock())
}

/// A recording answers another challenge, so it is refused, but only after each of its messages has been read.
pub fn handshakes() -> Vec<Vec<u8>> {
    let recordings = Recordings::default();
    with_cluster(Auth::Token, async |sim, cluster| {
        let taps = GUARDED.iter().zip(0..).map(|(port, choice)| tap(sim.env(), *port, choice, recordings.clone()));
        let login = Login::default().minting(cluster.guard().unwrap().secret().clone());
        let env = sim.env().with_aliases(BTreeMap::from_iter(taps)).with_login(login);
        DfsClient::another_on(env.clone(), &cluster.fs()).file_system().read("/d/file").await.unwrap();
        let tables = howdah_table_client::connect_on(&env, "127.0.0.1:16000", Options::new()).await.unwrap();
        tables.table("t").unwrap().get(Get::new("a")).await.unwrap();
    });
    let thrift = [&[3, 1][..], &sized(b"GSSAPI"), &[2], &sized(b"ticket")].concat();
    let http = b"\x04GET /jmx HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic YTpi\r\n\r\n".to_vec();
    std::mem::take(&mut *recordings.lock()).into_iter().chain([thrift, http]).collect()
}

/// Stands between the clients and a port.
fn tap(env: &Env, port: u16, choice: u8, recordings: Recordings) -> (String, SocketAddr) {
    let (listener, target) = (env.listen(([127, 0, 0, 1], 0).into()).unwrap(), format!("127.0.0.1:{port}"));
    let (alias, own) = ((target.clone(), listener.address()), env.clone());
    env.serve(listener, Placement::Home, move |mut client| {
        let (env, target, recordings) = (own.clone(), target.clone(), recordings.clone());
        async move {
            let Stream { mut reader, mut writer, .. } = env.connect(target).await?;
            env.spawn(async move { tokio::io::copy(&mut reader, &mut client.writer).await });
            let (number, mut piece) = (recordings.lock().len(), Vec::new());
            recordings.lock().push(vec![choice]);
            while client.reader.read_buf(&mut piece).await? > 0 {
                recordings.lock()[number].extend(&piece);
                writer.write_all(&std::mem::take(&mut piece)).await?;
            }
            Ok(())
        }
    });
    alias
}

pub async fn write_files(fs: &FileSystem) {
    fs.read("/d/file").await.unwrap();
    fs.checksum("/d/file").await.unwrap();
    fs.write("/d/new", vec![1; 1100]).await.unwrap();
    let mut file = fs.append("/d/new").await.unwrap();
    file.write_bytes("more".into()).await.unwrap();
    file.hsync().await.unwrap();
    file.publish_length().await.unwrap();
    fs.read("/d/new").await.unwrap();
    fs.recover("/d/new").await.unwrap();
    fs.truncate("/d/new", 100).await.unwrap();
    fs.concat("/d/file", &["/d/new"]).await.unwrap();
}

pub async fn change_names(fs: &FileSystem) {
    fs.mkdirs("/d/e/f").await.unwrap();
    fs.rename("/d/e/f", "/d/g").await.unwrap();
    fs.set_acl("/d/g", "user::rwx,user:ada:r-x,group::r--,other::---").await.unwrap();
    fs.set_xattr("/d/g", "user.name", "value").await.unwrap();
    fs.set_name_quota("/d", Some(100)).await.unwrap();
    fs.set_owner("/d/g", Some("ada"), Some("staff")).await.unwrap();
    fs.set_replication("/d/file", 2).await.unwrap();
    fs.list("/d").await.unwrap();
    fs.content_summary("/d").await.unwrap();
    fs.delete_recursive("/d/e").await.unwrap();
}

/// Most are refused, and are there for the names of their methods and the shapes of their arguments.
async fn ask_as_servers(env: &Env) {
    let client = |port: u16, protocol| ipc::Client::new(env, format!("127.0.0.1:{port}"), protocol, &process_user());
    let namenode = client(8020, hdfs::DATANODE_PROTOCOL);
    let info = namenode.call(hdfs::VersionRequest {}).await.unwrap().info;
    let (ip, host, uuid) = ("127.0.0.1".into(), "other".into(), "other".into());
    let registration = hdfs::Registration {
        id: DatanodeId { ip, host, uuid, transfer_port: 1, http_port: 2, ipc_port: 3 },
        storage: hdfs::StorageInfo { layout_version: hdfs::DATANODE_LAYOUT_VERSION.cast_unsigned(), ..info.storage },
        keys: hdfs::BlockKeys::default(),
        software_version: hdfs::SOFTWARE_VERSION.into(),
    };
    let (block, pool) = (hdfs::Block::new((1 << 30) + 1, 1001, 1024), info.pool);
    let replica = hdfs::block_list::ReportedReplica {
        id: block.id,
        generation: block.generation,
        length: block.length(),
        state: hdfs::ReplicaState::Finalized,
    };
    drop(namenode.call(hdfs::RegisterDatanode { registration: registration.clone() }).await);
    drop(namenode.call(hdfs::Heartbeat { registration: registration.clone(), ..Default::default() }).await);
    for encode in [hdfs::StorageBlocks::in_buffers, hdfs::StorageBlocks::in_longs] {
        let (storages, registration) = (vec![encode(hdfs::Storage::disk("s"), &[replica])], registration.clone());
        drop(namenode.call(hdfs::BlockReport { registration, pool: pool.clone(), storages, context: None }).await);
    }
    let changes = vec![hdfs::BlockChange { block, status: hdfs::block_change::Status::Deleted.into() }];
    let storages = vec![hdfs::StorageChanges { storage_id: "s".into(), changes, storage: None }];
    drop(namenode.call(hdfs::BlockReceivedAndDeleted { registration, pool, storages }).await);
    drop(namenode.call(hdfs::CommitBlockSynchronization::default()).await);

    let secondary = client(8020, hdfs::NAMENODE_PROTOCOL);
    drop(secondary.call(hdfs::RollEditLog::default()).await);
    drop(secondary.call(hdfs::ReadJournalFile::default()).await);
    drop(secondary.call(hdfs::PutImage::default()).await);
    let datanode = client(9867, hdfs::INTER_DATANODE_PROTOCOL);
    drop(datanode.call(hdfs::InitReplicaRecovery::default()).await);
    drop(datanode.call(hdfs::UpdateReplicaUnderRecovery::default()).await);
    let datanode = client(9867, hdfs::CLIENT_DATANODE_PROTOCOL);
    drop((datanode.call(GetDatanodeInfo {}).await, datanode.call(GetVolumeReport {}).await));
}

async fn write_rows(tables: &Connection) {
    let table = tables.table("t").unwrap();
    table.put(Put::new("d").column("f", "q", "v")).await.unwrap();
    table.increment(Increment::new("n").column("f", "n", 1)).await.unwrap();
    table.put_all(["e", "f"].map(|row| Put::new(row).version("f", "q", 5, "v"))).await.unwrap();
    let mutations = RowMutations::new().with(Append::new("a").column("f", "q", "x")).with(Delete::new("a").family("f"));
    drop(table.check_and_mutate(Condition::equals("f", "q", "a"), mutations).await.unwrap());
}

async fn read_rows(tables: &Connection) {
    let (table, filter) = (tables.table("t").unwrap(), "PrefixFilter('b') OR ValueFilter(=, 'regexstring:c+')");
    table.get(Get::new("b").column("f", "q").versions(2).time_range(0..i64::MAX)).await.unwrap();
    for scan in [Scan::new().caching(1).resumable(), Scan::new().reversed().filter(filter.parse().unwrap())] {
        table.scan(scan).await.unwrap().try_collect::<Vec<_>>().await.unwrap();
    }
}

async fn administer(tables: &Connection) {
    let admin = tables.admin();
    admin.create_split_table(&TableDescriptor::new("u").with_family("f"), ["m"]).await.unwrap();
    admin.flush("t").await.unwrap();
    admin.major_compact("t").await.unwrap();
    admin.split_region_at(&admin.regions("t").await.unwrap()[0], "c").await.unwrap();
    admin.merge_regions(&admin.regions("t").await.unwrap()).await.unwrap();
    admin.modify_table(&admin.describe("t").await.unwrap().with_family("g")).await.unwrap();
    admin.status().await.unwrap();
    admin.disable_table("u").await.unwrap();
    admin.delete_table("u").await.unwrap();
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn thrift() -> Vec<Vec<u8>> {
    let text = |field: u8, text: &str| [&[11, 0, field][..], &sized(text.as_bytes())].concat();
    let number = |field: u8, number: u8| vec![8, 0, field, 0, 0, 0, number];
    let record = |field: u8, fields: &[Vec<u8>]| [&[12, 0, field][..], &fields.concat(), &[0]].concat();
    let list_of_one =
        |field: u8, fields: &[Vec<u8>]| [&[15, 0, field, 12, 0, 0, 0, 1][..], &fields.concat(), &[0]].concat();
    let call = |method: &str, fields: &[Vec<u8>]| {
        [&[0x80, 1, 0, 1][..], &sized(method.as_bytes()), &[0; 4], &fields.concat(), &[0]].concat()
    };
    let (table, row) = (text(1, "t"), text(2, "a"));
    let calls = [
        call("getRow", &[table.clone(), row.clone()]),
        call("mutateRow", &[table.clone(), row, list_of_one(3, &[text(2, "f:q"), text(3, "v")])]),
        call("createTable", &[text(1, "u"), list_of_one(2, &[text(1, "f:"), number(2, 3)])]),
        [
            call("scannerOpenWithScan", &[table, record(2, &[text(1, "a"), number(5, 1), text(6, "KeyOnlyFilter()")])]),
            call("scannerGetList", &[number(1, 1), number(2, 2)]),
        ]
        .concat(),
        b"\x82\x21\x00\x06getRow\x18\x01t\x18\x01a\x00".into(),
    ];
    calls.iter().flat_map(|call| [[&[0], &call[..]].concat(), [vec![0], sized(call)].concat()]).collect()
}

fn zookeeper() -> Vec<u8> {
    let mut bytes = [vec![0], sized(&[&[0; 14][..], &[0x27, 0x10], &[0; 8], &sized(&[0; 16]), &[0]].concat())].concat();
    for (opcode, path) in [(3, "/hbase"), (4, "/hbase/master"), (8, "/"), (12, "/hbase"), (11, ""), (-11, "")] {
        let mut packet = vec![0, 0, 0, 1];
        packet.put_i32(opcode);
        bytes.extend(sized(&[packet, sized(path.as_bytes()), vec![0]].concat()));
    }
    bytes
}

fn http() -> Vec<Vec<u8>> {
    let user = process_user();
    let requests = [
        (0, "GET /t/a/f:q/0,9?v=2".to_owned(), ""),
        (0, "GET /t/multiget?row=a&row=b".into(), ""),
        (0, "PUT /t/a".into(), r#"{"Row":[{"key":"YQ==","Cell":[{"column":"Zjpx","timestamp":5,"$":"dg=="}]}]}"#),
        (0, "PUT /t/scanner".into(), r#"{"batch":1,"filter":"{\"type\":\"PrefixFilter\",\"value\":\"YQ==\"}"}"#),
        (0, "PUT /u/schema".into(), r#"{"name":"u","ColumnSchema":[{"name":"f","VERSIONS":"2"}]}"#),
        (1, format!("GET /webhdfs/v1/d/file?op=OPEN&offset=1&length=9&user.name={user}"), ""),
        (
            1,
            format!("PUT /webhdfs/v1/d/new?op=CREATE&data=true&blocksize=1024&permission=644&user.name={user}"),
            "text",
        ),
        (1, format!("PUT /webhdfs/v1/d?op=SETACL&aclspec=user::rwx,group::r-x,other::---&user.name={user}"), ""),
        (1, "GET /jmx?qry=Hadoop:service=NameNode,name=*".into(), ""),
    ];
    let encode = |(choice, line, body): (u8, String, &str)| {
        let headers = "Host: localhost\r\nAccept: application/json\r\nContent-Type: application/json";
        let request = format!("{line} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        [&[choice], request.as_bytes()].concat()
    };
    requests.map(encode).into()
}
