//! Replication, with Howdah as the peer and as the source.

use std::time::Duration;

use futures::TryStreamExt;
use howdah::table::{Admin, Backlog, Durability, FamilyDescriptor, Peer, Put, Resource, Scan, TableDescriptor};
use howdah::{Auth, Cluster, Role};
use howdah_protocol::hbase::replicate_request::{Entry, Key as EntryKey};
use howdah_protocol::hbase::{ReplicateRequest, WithCells};
use howdah_protocol::hdfs::IssueCredentials;
use howdah_runtime::hbase_rpc;
use howdah_runtime::security::Login;
use howdah_runtime::sim::Sim;
use howdah_table_model::{CellRef, CellType, Key, encode_tagged_cell, ttl_tag};

/// The row, the family, the kind and the tags of each cell.
fn batch(table: &str, time: i64, cells: &[(&str, &str, CellType, &[u8])]) -> WithCells<ReplicateRequest> {
    let mut block = Vec::new();
    for &(row, family, kind, tags) in cells {
        let key = Key { row: row.as_bytes(), family: family.as_bytes(), qualifier: b"q", timestamp: time, kind };
        encode_tagged_cell(CellRef { key, value: b"" }, tags, &mut block);
    }
    let entry = Entry {
        key: EntryKey { table: table.into(), ..EntryKey::default() },
        cell_count: Some(cells.len() as i32),
        ..Entry::default()
    };
    WithCells::new(ReplicateRequest { entries: vec![entry] }, block.into())
}

#[test]
fn cells_reach_any_servers_regions_as_they_are_and_only_from_who_may_write_everywhere() {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir("/data").regionservers(2).free_ports(false).auth(Auth::Token);
        let cluster = builder.start_on(&sim.env().role("cluster")).await.unwrap();
        let (tables, now) = (cluster.tables().unwrap(), sim.env().wall_millis().cast_signed());
        tables.admin().create_split_table(&TableDescriptor::new("t").with_family("f"), ["n"]).await.unwrap();
        let request = IssueCredentials { user: "source".into(), lifetime_millis: 3_600_000, are_own: None };
        let env =
            sim.env().with_login(Login::default().showing(cluster.fs().client().call(request).await.unwrap().token));
        let source = hbase_rpc::Client::new(&env, "source");
        let send = async |batch| {
            source.call("127.0.0.1:16020", &batch, Duration::from_secs(60)).await.map_err(|it| it.to_string())
        };

        let (put, brief) = (CellType::Put, ttl_tag(5000));
        let cells = [("a", "f", put, &[][..]), ("b", "f", put, &brief), ("x", "f", put, &[]), ("y", "f", put, &[])];
        assert!(send(batch("t", now, &cells)).await.unwrap_err().contains("AccessDenied"));
        tables.admin().grant("source", "W", &Resource::Global).await.unwrap();
        send(batch("t", now, &[("x", "f", CellType::Delete, &[]), ("", "METAFAMILY", put, &[])])).await.unwrap();
        send(batch("t", now, &cells)).await.unwrap();
        for expected in [&["a", "b", "y"][..], &["a", "y"]] {
            let rows: Vec<_> = tables.table("t").unwrap().scan(Scan::new()).await.unwrap().try_collect().await.unwrap();
            assert_eq!(Vec::from_iter(rows.iter().map(|row| row.key().escape_ascii().to_string())), expected);
            assert_eq!(rows[0].cells()[0].timestamp(), now);
            sim.env().sleep(Duration::from_secs(6)).await;
        }
        assert!(send(batch("none", now, &cells)).await.unwrap_err().contains("cannot replicate into none"));
        assert!(send(batch("t", now, &[("a", "f", put, b"\0\x02\x02x")])).await.unwrap_err().contains("visibility"));
    });
}

const PATIENCE: Duration = Duration::from_secs(120);

/// A cluster on a machine of its own with the table `t`, whose family `f` is replicated and `local` is not.
async fn site(machine: &Sim, auth: Auth) -> (Cluster, String) {
    let builder = Cluster::builder().data_dir("/data").listen(machine.ip()).regionservers(2).free_ports(false);
    let builder = builder.auth(auth).setting("howdah.wal.roll.size", "1k");
    let cluster = builder.start_on(&machine.env().role("cluster")).await.unwrap();
    let replicated = FamilyDescriptor::new("f").with_option("REPLICATION_SCOPE", 1);
    let table = TableDescriptor::new("t").with_family(replicated).with_family("local");
    admin(&cluster).create_table(&table).await.unwrap();
    (cluster, format!("{}:2181:/hbase", machine.ip()))
}

fn admin(cluster: &Cluster) -> Admin {
    cluster.tables().unwrap().admin()
}

async fn put(cluster: &Cluster, put: Put) {
    cluster.tables().unwrap().table("t").unwrap().put(put).await.unwrap();
}

async fn values(cluster: &Cluster) -> Vec<String> {
    let scanner = cluster.tables().unwrap().table("t").unwrap().scan(Scan::new()).await.unwrap();
    let rows: Vec<_> = scanner.try_collect().await.unwrap();
    rows.iter().flat_map(|row| row.cells()).map(|cell| cell.value().escape_ascii().to_string()).collect()
}

async fn log_files(cluster: &Cluster) -> Vec<String> {
    let mut files = Vec::new();
    for directory in cluster.fs().list("/hbase/WALs").await.unwrap() {
        files.extend(cluster.fs().list(&directory.path).await.unwrap().into_iter().map(|file| file.path));
    }
    files.into_iter().filter(|path| path.ends_with(".wal")).collect()
}

async fn failure(sim: &Sim, cluster: &Cluster) -> String {
    sim.env().sleep(Duration::from_secs(30)).await;
    let backlog = admin(cluster).status().await.unwrap().backlogs.remove("peer").unwrap();
    assert!(backlog.lag > Duration::from_secs(20), "{backlog:?}");
    backlog.failure.unwrap()
}

#[test]
fn a_peer_gets_the_later_writes_to_replicated_families_even_those_that_ask_to_skip_the_log() {
    Sim::run(1, async |sim| {
        let ((source, _), (peer, key)) =
            (site(&sim.machine(1), Auth::None).await, site(&sim.machine(2), Auth::None).await);
        put(&source, Put::new("a").column("f", "q", "early")).await;
        admin(&source).add_peer(&Peer::new("peer", &key)).await.unwrap();
        put(&source, Put::new("b").column("f", "q", "shipped").column("local", "q", "kept")).await;
        put(&source, Put::new("c").column("f", "q", "unlogged").durability(Durability::SkipWal)).await;
        put(&source, Put::new("d").column("f", "q", "brief").ttl(Duration::from_secs(30))).await;
        admin(&source).drain_peer("peer", PATIENCE).await.unwrap();
        assert_eq!(values(&peer).await, ["shipped", "unlogged", "brief"]);
        sim.env().sleep(Duration::from_secs(31)).await;
        assert_eq!(values(&peer).await, ["shipped", "unlogged"]);
        assert_eq!(admin(&source).list_peers().await.unwrap(), [Peer::new("peer", key)]);
        assert_eq!(admin(&source).status().await.unwrap().backlogs["peer"], Backlog::default());
    });
}

#[test]
fn logs_are_kept_until_shipped_and_arrive_in_order_after_moves_and_deaths() {
    Sim::run(2, async |sim| {
        let ((source, _), (peer, key)) =
            (site(&sim.machine(1), Auth::None).await, site(&sim.machine(2), Auth::None).await);
        let admin = admin(&source);
        admin.add_peer(&Peer::new("peer", key)).await.unwrap();
        admin.disable_peer("peer").await.unwrap();
        for round in 0..6 {
            // The first logs are the longest, so they would arrive last.
            for number in 0..60 / (round + 1) {
                put(&source, Put::new("r").version("f", "q", 1, format!("{round}.{number}"))).await;
            }
            if round % 3 == 2 {
                for server in [0, 1].map(|number| source.role(Role::RegionServer(number))) {
                    server.kill().await.unwrap();
                    server.restart().await.unwrap();
                }
            }
            admin.flush("t").await.unwrap();
            admin.move_region(&admin.regions("t").await.unwrap()[0], None).await.unwrap();
        }
        assert!(admin.drain_peer("peer", Duration::from_secs(10)).await.is_err());
        assert!(log_files(&source).await.len() > 15 && values(&peer).await.is_empty());
        admin.enable_peer("peer").await.unwrap();
        admin.drain_peer("peer", PATIENCE).await.unwrap();
        assert_eq!(values(&peer).await, ["5.9"]);
        sim.env().sleep(Duration::from_secs(5)).await;
        assert_eq!(log_files(&source).await, [""; 0]);
    });
}

#[test]
fn a_write_goes_round_a_ring_once() {
    Sim::run(3, async |sim| {
        let mut sites = Vec::new();
        for number in 1..=3 {
            sites.push(site(&sim.machine(number), Auth::None).await);
        }
        for (place, (cluster, _)) in sites.iter().enumerate() {
            admin(cluster).add_peer(&Peer::new("peer", &sites[(place + 1) % 3].1)).await.unwrap();
        }
        // So that a batch has both a site's own write and one that it passes on.
        admin(&sites[1].0).disable_peer("peer").await.unwrap();
        put(&sites[0].0, Put::new("r").column("f", "q", "once")).await;
        put(&sites[1].0, Put::new("s").column("f", "q", "too")).await;
        sim.env().sleep(Duration::from_secs(10)).await;
        admin(&sites[1].0).enable_peer("peer").await.unwrap();
        sim.env().sleep(Duration::from_secs(60)).await;
        for (cluster, _) in &sites {
            let writes: u64 = admin(cluster).status().await.unwrap().live_servers.iter().map(|it| it.writes).sum();
            assert_eq!((values(cluster).await, writes), (vec!["once".into(), "too".into()], 2));
        }
    });
}

#[test]
fn a_secured_peer_is_shown_the_token_that_its_settings_name() {
    Sim::run(4, async |sim| {
        let machine = sim.machine(1);
        let ((source, _), (peer, key)) = (site(&machine, Auth::Token).await, site(&sim.machine(2), Auth::Token).await);
        let mut entry = Peer::new("peer", key);
        entry.settings.insert("hadoop.token.files".into(), "/peer.token".into());
        admin(&source).add_peer(&entry).await.unwrap();
        put(&source, Put::new("r").column("f", "q", "v")).await;
        assert!(failure(&sim, &source).await.contains("peer.token"));

        let request = IssueCredentials { user: "source".into(), lifetime_millis: 3_600_000, are_own: None };
        let file = howdah_security::token::to_file(&[peer.fs().client().call(request).await.unwrap().token]);
        machine.env().disk().write_atomically("/peer.token".as_ref(), &file).unwrap();
        assert!(failure(&sim, &source).await.contains("Insufficient permissions"));
        admin(&peer).grant("source", "W", &Resource::Global).await.unwrap();
        admin(&source).drain_peer("peer", PATIENCE).await.unwrap();
        assert_eq!(values(&peer).await, ["v"]);
    });
}

#[test]
fn a_queue_that_cannot_go_on_says_why_and_its_logs_go_with_its_peer() {
    Sim::run(5, async |sim| {
        let ((source, own_key), (peer, key)) =
            (site(&sim.machine(1), Auth::None).await, site(&sim.machine(2), Auth::None).await);
        let admin = admin(&source);
        for (id, key, cause) in [("a-b", &*key, "without '-'"), ("peer", "nowhere", "is not a cluster key")] {
            assert!(admin.add_peer(&Peer::new(id, key)).await.unwrap_err().to_string().contains(cause));
        }
        self::admin(&peer).disable_table("t").await.unwrap();
        for (key, cause) in [(&own_key, "this very cluster"), (&key, "cannot replicate into t"), (&key, "is missing")] {
            admin.add_peer(&Peer::new("peer", key)).await.unwrap();
            put(&source, Put::new("r").column("f", "q", [0; 2000])).await;
            admin.flush("t").await.unwrap();
            let [kept] = &log_files(&source).await[..] else { panic!("one file is to be kept") };
            if cause == "is missing" {
                source.fs().delete(kept).await.unwrap();
            }
            assert!(failure(&sim, &source).await.contains(cause));
            admin.remove_peer("peer").await.unwrap();
            sim.env().sleep(Duration::from_secs(1)).await;
            assert_eq!(log_files(&source).await, [""; 0]);
        }
    });
}

#[test]
fn a_new_peer_is_held_up_by_neither_an_earlier_log_nor_writes_for_others_nor_a_large_write() {
    Sim::run(6, async |sim| {
        let ((source, _), (peer, key)) =
            (site(&sim.machine(1), Auth::None).await, site(&sim.machine(2), Auth::None).await);
        let (admin, mut stuck) = (admin(&source), Peer::new("stuck", &key));
        stuck.is_enabled = false;
        admin.add_peer(&stuck).await.unwrap();
        put(&source, Put::new("a").column("f", "q", [0; 2000])).await;
        admin.flush("t").await.unwrap();
        let [kept] = &log_files(&source).await[..] else { panic!("one file is to be kept") };
        source.fs().write(kept, "damaged").await.unwrap();
        for server in [0, 1] {
            source.role(Role::RegionServer(server)).restart().await.unwrap();
        }

        let other = FamilyDescriptor::new("f").with_option("REPLICATION_SCOPE", 1);
        admin.create_table(&TableDescriptor::new("other").with_family(other)).await.unwrap();
        let mut only_t = Peer::new("peer", &key);
        only_t.tables = vec!["t".into()];
        admin.add_peer(&only_t).await.unwrap();
        let other = source.tables().unwrap().table("other").unwrap();
        let _writing = sim
            .env()
            .spawn(async move { while other.put(Put::new("r").column("f", "q", "")).await.is_ok() {} })
            .abort_on_drop();
        put(&source, ["x", "y", "z"].iter().fold(Put::new("b"), |put, it| put.column("f", it, vec![b'v'; 3 << 20])))
            .await;
        admin.drain_peer("peer", PATIENCE).await.unwrap();
        assert_eq!(Vec::from_iter(values(&peer).await.iter().map(String::len)), [3 << 20; 3]);
    });
}
