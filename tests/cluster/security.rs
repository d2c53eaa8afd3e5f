//! Who gets in, and who does not. tests/interop tries the same with stock clients, and with Kerberos.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use bytes::Bytes;
use howdah::fs::{ErrorKind, FileSystem};
use howdah::table::{self, Connection, Get, Options, Put, TableDescriptor};
use howdah::{Auth, Cluster, Peers, Role};
use howdah_dfs_client::DfsClient;
use howdah_protocol::hdfs::{self, CLIENT_PROTOCOL, Credentials, IssueCredentials, Token};
use howdah_protocol::{Rule, Scope};
use howdah_runtime::security::{Login, Method, Secret, Wire, connect_tls};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, hbase_rpc, ipc};
use howdah_security::{certificates, token};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const HOWDAH: &str = env!("CARGO_BIN_EXE_howdah");
const HOUR: Duration = Duration::from_secs(3600);
const NAMENODE: &str = "127.0.0.1:8020";
const MASTER: &str = "127.0.0.1:16000";

async fn start(sim: &Sim) -> Cluster {
    let builder = Cluster::builder().data_dir("/data").free_ports(false).auth(Auth::Token).faults(true);
    builder.start_on(&sim.env().role("machine")).await.unwrap()
}

async fn issue(cluster: &Cluster, user: &str, lifetime: Duration) -> Credentials {
    let request = IssueCredentials { user: user.into(), lifetime_millis: lifetime.as_millis() as u64, are_own: None };
    cluster.fs().client().call(request).await.unwrap()
}

fn showing(sim: &Sim, token: &Token) -> Env {
    sim.env().with_login(Login::default().showing(token.clone()))
}

fn files(env: &Env) -> FileSystem {
    DfsClient::start(env.clone(), NAMENODE, howdah_dfs_client::Config::new("ada")).file_system()
}

async fn tables(env: &Env) -> table::Result<Connection> {
    howdah_table_client::connect_on(env, MASTER, Options::new().user("ada")).await
}

/// The response, head and all.
async fn https(env: &Env, address: &str, path: &str, credentials: &Credentials, token: Option<&Token>) -> String {
    let trusted = certificates::to_pem(&credentials.authority);
    let mut stream =
        connect_tls(env.connect(address).await.unwrap(), "127.0.0.1", trusted.as_bytes(), None, env.wall_millis())
            .await
            .unwrap();
    let bearer = token.map(|token| format!("Authorization: Bearer {}\r\n", token::to_text(token))).unwrap_or_default();
    let request = format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{bearer}\r\n");
    let mut response = Vec::new();
    stream.writer.write_all(request.as_bytes()).await.unwrap();
    drop(stream.reader.read_to_end(&mut response).await);
    String::from_utf8_lossy(&response).into()
}

/// What a caller is told who sends no arguments.
async fn knock(sim: &Sim, method: &Method, credentials: &Credentials, token: Option<&Token>) -> String {
    let (env, address) = (token.map_or(sim.env().clone(), |token| showing(sim, token)), method.address.to_string());
    let outcome = match method.wire {
        Wire::HadoopIpc => {
            ipc::Client::new(&env, address, method.service, "ada").knock(method.service, method.name).await
        }
        Wire::HbaseRpc => hbase_rpc::Client::new(&env, "ada").knock(&address, method.service, method.name, HOUR).await,
        Wire::Http => {
            return https(&env, &address, &format!("/{}", method.name.trim_start_matches('/')), credentials, token)
                .await;
        }
    };
    outcome.err().map_or("served".into(), |error| error.to_string())
}

#[test]
fn every_method_and_route_of_every_port_gives_its_declared_answer() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim).await;
        let (ada, methods) = (issue(&cluster, "ada", HOUR).await, cluster.guard().unwrap().methods());
        for method in &methods {
            let to_stranger = knock(&sim, method, &ada, None).await;
            let is_refused = to_stranger.contains("howdah admin credentials USER");
            assert_eq!(is_refused, method.rule != Rule::Anyone, "{method:?}: {to_stranger}");

            let to_ada = knock(&sim, method, &ada, Some(&ada.token)).await;
            let is_refused = to_ada.contains("Access denied for user ada: ") && to_ada.contains(" is only for ");
            assert_eq!(is_refused, ![Rule::Anyone, Rule::User].contains(&method.rule), "{method:?}: {to_ada}");
            assert!(!to_ada.contains("howdah admin credentials USER"), "{method:?}: {to_ada}");
        }
        let ports = BTreeSet::from_iter(methods.iter().map(|method| method.address.port()));
        assert_eq!(ports, [8020, 8080, 9867, 9870, 16000, 16020].into());
        let open = BTreeSet::from_iter(methods.iter().filter(|it| it.rule == Rule::Anyone).map(|it| match it.wire {
            Wire::Http => it.name,
            _ => it.service,
        }));
        assert_eq!(open, ["/healthz", "/readyz", "ClientMetaService", "ConnectionRegistryService"].into());
    });
}

#[test]
fn the_ports_without_a_router_serve_no_stranger_either() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim).await;
        cluster.tables().unwrap().admin().create_table(&TableDescriptor::new("hidden").with_family("f")).await.unwrap();
        let read_block = b"\0\x1c\x51\0".to_vec();
        let table_names = b"\x80\x01\0\x01\0\0\0\x0dgetTableNames\0\0\0\0\0".to_vec();
        for (port, request) in [(9866, read_block), (9090, table_names)] {
            let (mut stream, mut answer) = (sim.env().connect(format!("127.0.0.1:{port}")).await.unwrap(), Vec::new());
            stream.writer.write_all(&request).await.unwrap();
            drop(stream.reader.read_to_end(&mut answer).await);
            let answer = String::from_utf8_lossy(&answer);
            assert!(answer.contains("credentials") && !answer.contains("hidden"), "{port}: {answer}");
        }
    });
}

/// By each wire.
async fn refusals(sim: &Sim, token: &Token, credentials: &Credentials) -> [String; 3] {
    let env = showing(sim, token);
    let of_files = files(&env).list("/").await.unwrap_err();
    let of_tables = async { tables(&env).await?.admin().list_tables().await }.await.unwrap_err();
    assert_eq!((of_files.kind(), of_tables.kind()), (ErrorKind::PermissionDenied, table::ErrorKind::PermissionDenied));
    let of_http = https(&env, "127.0.0.1:9870", "/metrics", credentials, Some(token)).await;
    assert!(of_http.starts_with("HTTP/1.1 401"), "{of_http}");
    [of_files.to_string(), of_tables.to_string(), of_http]
}

#[test]
fn expired_revoked_altered_and_foreign_tokens_are_refused() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim).await;
        let (brief, revoked) = (issue(&cluster, "ada", HOUR / 60).await, issue(&cluster, "ada", HOUR).await);
        let sound = issue(&cluster, "ada", HOUR).await;
        for credentials in [&brief, &revoked, &sound] {
            files(&showing(&sim, &credentials.token)).list("/").await.unwrap();
        }
        cluster.fs().client().call(hdfs::RevokeToken { id: revoked.claims.id }).await.unwrap();
        sim.env().sleep(HOUR / 50).await;

        let mut renamed = sound.token.identifier.to_vec();
        renamed[2] = b'i';
        let altered = Token { identifier: renamed.into(), ..sound.token.clone() };
        let other_secret = Secret::parse(&[b'x'; 32]).unwrap();
        let as_server = hdfs::Claims { scope: Scope::Server.into(), id: 0, ..sound.claims.clone() };
        for (token, cause) in [
            (brief.token, "expired"),
            (revoked.token, "revoked"),
            (altered, "not one of this cluster's"),
            (other_secret.token(&sound.claims), "not one of this cluster's"),
            (other_secret.token(&as_server), "not one of this cluster's"),
        ] {
            let said = refusals(&sim, &token, &sound).await;
            assert!(said.iter().all(|text| text.contains(cause)), "{cause}: {said:?}");
        }
    });
}

#[test]
fn revoking_ends_open_connections_and_the_tokens_that_were_obtained() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim).await;
        let (root, admin) = (issue(&cluster, cluster.fs().user(), HOUR).await, cluster.tables().unwrap().admin());
        admin.create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        cluster.fs().write("/file", vec![1; 1 << 20]).await.unwrap();
        let env = showing(&sim, &root.token);
        let (fs, table) = (files(&env), tables(&env).await.unwrap().table("t").unwrap());
        let delegated = fs.client().call(hdfs::GetDelegationToken::default()).await.unwrap().token.unwrap();
        let of_job = files(&showing(&sim, &delegated));
        let open = of_job.open("/file").await.unwrap();
        assert_eq!(open.read_at(0, 1).await.unwrap().len(), 1);
        table.put(Put::new("r").column("f", "q", "v")).await.unwrap();
        let further = of_job.client().call(hdfs::GetDelegationToken::default()).await.unwrap_err();
        assert!(further.to_string().contains("a delegation token cannot obtain"), "{further}");

        cluster.fs().client().call(hdfs::RevokeToken { id: root.claims.id }).await.unwrap();
        sim.env().sleep(Duration::from_secs(2)).await;
        assert_eq!(fs.list("/").await.unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(of_job.list("/").await.unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(table.get(Get::new("r")).await.unwrap_err().kind(), table::ErrorKind::PermissionDenied);
        let unread = open.read_at(500_000, 1).await.unwrap_err();
        assert!(unread.to_string().contains("revoked"), "{unread}");
    });
}

#[test]
fn a_block_token_is_good_for_its_own_block_alone() {
    Sim::run(1, async |sim| {
        let (cluster, mut blocks) = (start(&sim).await, Vec::new());
        for path in ["/one", "/other"] {
            cluster.fs().write(path, "bytes").await.unwrap();
            let request = hdfs::GetBlockLocations { path: path.into(), offset: 0, length: 1 };
            blocks.push(cluster.fs().client().call(request).await.unwrap().locations.unwrap().blocks.remove(0));
        }
        let datanode =
            ipc::Client::new(&showing(&sim, &blocks[0].token), "127.0.0.1:9867", hdfs::CLIENT_DATANODE_PROTOCOL, "ada");
        let length_of = |located: &hdfs::LocatedBlock| {
            datanode.call(hdfs::GetReplicaVisibleLength { block: located.block.clone() })
        };
        assert_eq!(length_of(&blocks[0]).await.unwrap().length, 5);
        let refusal = length_of(&blocks[1]).await.unwrap_err().to_string();
        assert!(refusal.contains("another block"), "{refusal}");
        let namenode = ipc::Client::new(&showing(&sim, &blocks[0].token), NAMENODE, CLIENT_PROTOCOL, "ada");
        let refusal = namenode.call(hdfs::GetServerDefaults {}).await.unwrap_err().to_string();
        assert!(refusal.contains("not one of this cluster's"), "{refusal}");
    });
}

#[test]
fn credentials_and_their_revocation_outlive_a_restart_and_the_keys_of_their_day() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim).await;
        let (kept, revoked) = (issue(&cluster, "ada", 100 * HOUR).await, issue(&cluster, "ada", 100 * HOUR).await);
        cluster.fs().write("/file", "bytes").await.unwrap();
        cluster.fs().client().call(hdfs::SaveNamespace::default()).await.unwrap();
        cluster.fs().client().call(hdfs::RevokeToken { id: revoked.claims.id }).await.unwrap();
        cluster.stop().await.unwrap();
        sim.env().sleep(40 * HOUR).await;

        let _cluster = start(&sim).await;
        assert_eq!(files(&showing(&sim, &kept.token)).read("/file").await.unwrap(), Bytes::from("bytes"));
        assert!(refusals(&sim, &revoked.token, &kept).await.iter().all(|text| text.contains("revoked")));
    });
}

#[test]
fn a_server_with_the_wrong_secret_or_none_is_not_taken_in() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim).await;
        sim.env().disk().write_atomically(Path::new("/wrong"), &[b'x'; 32]).unwrap();
        let peers = Peers { namenodes: vec![NAMENODE.into()], master: Some(MASTER.into()), ..Peers::default() };
        for (role, has_secret) in [(Role::DataNode(0), true), (Role::DataNode(0), false), (Role::RegionServer(0), true)]
        {
            let builder = Cluster::builder().alone(role).data_dir(format!("/{role}")).peers(peers.clone());
            let builder = if has_secret { builder.secret_file("/wrong") } else { builder };
            let process = sim.env().role("stranger");
            let started = sim.env().timeout(Duration::from_secs(60), builder.start_on(&process)).await;
            assert!(!matches!(started, Ok(Ok(_))), "{role}");
            process.kill().await;
        }
        let report = hdfs::GetDatanodeReport { selection: hdfs::get_datanode_report::Selection::All.into() };
        assert_eq!(cluster.fs().client().call(report).await.unwrap().nodes.len(), 1);
        assert_eq!(cluster.tables().unwrap().admin().status().await.unwrap().live_servers.len(), 1);
    });
}

#[test]
fn beyond_loopback_a_cluster_asks_for_tokens_and_its_machines_for_a_secret() {
    Sim::run(1, async |sim| {
        let machine = sim.machine(1);
        let builder = Cluster::builder().data_dir("/data").listen(machine.ip());
        let refusal = builder.clone().alone(Role::NameNode).start_on(machine.env()).await.unwrap_err().to_string();
        assert!(refusal.contains("--secret-file FILE") && refusal.contains("--auth none"), "{refusal}");
        let cluster = builder.start_on(machine.env()).await.unwrap();
        assert!(cluster.guard().is_some() && cluster.endpoints().http.starts_with("https://"));
    });
}

#[tokio::test]
async fn the_library_writes_credentials_that_its_clients_take() {
    let builder =
        Cluster::builder().auth(Auth::Token).setting("fs.s3a.secret.key", "hush").setting("fs.trash.interval", 7);
    let (cluster, directory) = (builder.start().await.unwrap(), tempfile::tempdir().unwrap());
    cluster.write_credentials("ada", HOUR, directory.path()).await.unwrap();
    let site_file = std::fs::read_to_string(directory.path().join("core-site.xml")).unwrap();
    assert!(site_file.contains("fs.trash.interval") && !site_file.contains("hush"), "{site_file}");
    let (builder, file) = (|| FileSystem::builder(&cluster.endpoints().hdfs), directory.path().join("hadoop.tokens"));
    assert_eq!(builder().connect().await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    let fs = builder().setting("hadoop.token.files", file.display()).connect().await.unwrap();
    assert_eq!(fs.user(), "ada");
    assert_eq!(fs.write("/mine", "").await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!(fs.list("/hbase").await.unwrap_err().kind(), ErrorKind::PermissionDenied);
}

#[test]
fn the_commands_issue_use_list_and_revoke_credentials() {
    let home = tempfile::tempdir().unwrap();
    let script = r#"set -e
        id=$("$0" admin credentials ada --out first --json | sed 's/.*"id":\([0-9]*\).*/\1/')
        mv first ada
        "$0" fs mkdir -p /user/ada; "$0" fs chown ada /user/ada
        "$0" table create t f; "$0" table put t row f:q value
        as_ada() { (. ada/env; "$0" "$@" 2>&1 || echo "status $?"); }
        echo text | as_ada fs put - note; as_ada fs cat note
        as_ada table get t row; "$0" table grant ada R t; as_ada table get t row
        as_ada fault list; "$0" fault list; as_ada admin credentials eve --out eve
        "$0" admin credentials --list; "$0" admin credentials --revoke "$id"; as_ada fs ls"#;
    let mut command = Command::new(HOWDAH);
    command.args(["exec", "--auth", "token", "--faults", "--", "bash", "-c", script, HOWDAH]).current_dir(&home);
    let output = command.output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{said}");
    let mut rest = &said[..];
    let only_superuser = "is only for a superuser";
    for expected in [
        "text\n",
        "Insufficient permissions",
        "value",
        only_superuser,
        only_superuser,
        " ada\n",
        "is revoked",
        "has been revoked",
    ] {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("{expected} in {said}")).1;
    }
    assert!(!PathBuf::from(home.path()).join("eve").exists());
}
