//! Snapshots of tables, on simulated time.

use std::cell::Cell;
use std::time::Duration;

use futures::TryStreamExt;
use howdah::table::{Admin, Connection, Delete, ErrorKind, Options, Put, Resource, Scan, TableDescriptor};
use howdah::{Auth, Cluster, ClusterBuilder, Role};
use howdah_protocol::hdfs::IssueCredentials;
use howdah_runtime::security::Login;
use howdah_runtime::sim::Sim;

const PASS: Duration = Duration::from_secs(130);

struct Rig {
    sim: Sim,
    cluster: Cluster,
    tables: Connection,
    admin: Admin,
}

fn builder() -> ClusterBuilder {
    Cluster::builder().data_dir("/data").regionservers(2)
}

/// With the table `t`, whose two regions have the rows `a` to `z` between them.
fn run(builder: ClusterBuilder, story: impl AsyncFnOnce(Rig)) {
    Sim::run(1, async |sim| {
        let cluster = builder.start_on(&sim.env().role("cluster")).await.unwrap();
        let tables = cluster.tables().unwrap();
        let rig = Rig { sim, cluster, admin: tables.admin(), tables };
        rig.admin.create_split_table(&TableDescriptor::new("t").with_family("f"), ["n"]).await.unwrap();
        rig.put("t", ALPHABET).await;
        story(rig).await;
    });
}

const ALPHABET: &str = "abcdefghijklmnopqrstuvwxyz";

impl Rig {
    async fn put(&self, table: &str, rows: &str) {
        let puts = rows.bytes().map(|row| Put::new([row]).column("f", "q", [row]));
        self.tables.table(table).unwrap().put_all(puts).await.unwrap();
    }

    async fn rows(&self, table: &str) -> String {
        let scanner = self.tables.table(table).unwrap().scan(Scan::new()).await.unwrap();
        scanner.map_ok(|row| row.key().escape_ascii().to_string()).try_collect().await.unwrap()
    }

    async fn split(&self, table: &str, key: &str) {
        let regions = self.admin.regions(table).await.unwrap();
        self.admin
            .split_region_at(regions.iter().rfind(|it| it.start_key() < key.as_bytes()).unwrap(), key)
            .await
            .unwrap();
    }

    async fn drop_table(&self, table: &str) {
        self.admin.disable_table(table).await.unwrap();
        self.admin.delete_table(table).await.unwrap();
    }

    /// Once the collector has had its turn.
    async fn archived_files(&self) -> u64 {
        self.sim.env().sleep(PASS).await;
        self.cluster.fs().content_summary("/hbase/archive").await.map_or(0, |summary| summary.files)
    }
}

#[test]
fn a_snapshot_outlives_compactions_splits_and_its_table_and_a_clone_outlives_the_snapshot() {
    run(builder(), async |rig| {
        rig.admin.snapshot("s", "t", None).await.unwrap();
        assert_eq!(rig.archived_files().await, 0);
        rig.tables.table("t").unwrap().delete(Delete::new("a")).await.unwrap();
        rig.admin.flush("t").await.unwrap();
        rig.admin.major_compact("t").await.unwrap();
        rig.split("t", "g").await;
        rig.drop_table("t").await;
        assert_eq!(rig.archived_files().await, 2);

        rig.admin.clone_snapshot("s", "copy").await.unwrap();
        assert_eq!(rig.admin.clone_snapshot("s", "copy").await.unwrap_err().kind(), ErrorKind::TableExists);
        rig.admin.delete_snapshot("s").await.unwrap();
        rig.cluster.role(Role::Master).restart().await.unwrap();
        assert_eq!((rig.archived_files().await, rig.rows("copy").await), (2, ALPHABET.into()));
        rig.admin.major_compact("copy").await.unwrap();
        assert_eq!((rig.archived_files().await, rig.rows("copy").await), (0, ALPHABET.into()));
    });
}

#[test]
fn files_that_splits_and_merges_have_cut_keep_only_their_rows() {
    run(builder().setting("hbase.regionserver.compaction.enabled", false), async |rig| {
        for key in ["d", "h", "k"] {
            rig.split("t", key).await;
        }
        rig.admin.merge_regions(&rig.admin.regions("t").await.unwrap()[3..]).await.unwrap();
        rig.admin.snapshot("first", "t", None).await.unwrap();
        rig.admin.clone_snapshot("first", "copy").await.unwrap();
        rig.split("copy", "b").await;
        rig.admin.disable_table("copy").await.unwrap();
        rig.admin.snapshot("second", "copy", None).await.unwrap();
        rig.admin.delete_table("copy").await.unwrap();
        rig.drop_table("t").await;
        rig.admin.delete_snapshot("first").await.unwrap();
        rig.archived_files().await;
        rig.admin.restore_snapshot("second").await.unwrap();
        assert_eq!((rig.rows("copy").await, rig.admin.regions("copy").await.unwrap().len()), (ALPHABET.into(), 5));
    });
}

#[test]
fn a_restore_brings_back_rows_schema_and_regions_unless_a_file_is_missing() {
    run(builder(), async |rig| {
        rig.admin.snapshot("s", "t", None).await.unwrap();
        rig.put("t", "0").await;
        rig.split("t", "g").await;
        rig.admin.snapshot("damaged", "t", None).await.unwrap();
        rig.admin.modify_table(&TableDescriptor::new("t").with_family("other")).await.unwrap();
        assert_eq!(rig.admin.restore_snapshot("s").await.unwrap_err().kind(), ErrorKind::TableNotDisabled);
        rig.admin.disable_table("t").await.unwrap();
        rig.admin.restore_snapshot("s").await.unwrap();

        let (fs, manifest) = (rig.cluster.fs(), "/hbase/.hbase-snapshot/damaged/data.manifest");
        let (files, sound) = (rig.archived_files().await, fs.read(manifest).await.unwrap());
        fs.write(manifest, sound.slice(..sound.len() - 1)).await.unwrap();
        assert!(rig.admin.restore_snapshot("damaged").await.unwrap_err().to_string().contains("damaged is damaged"));
        rig.admin.delete_snapshot("s").await.unwrap();
        assert_eq!(rig.archived_files().await, files);

        rig.admin.enable_table("t").await.unwrap();
        assert_eq!((rig.rows("t").await, rig.admin.regions("t").await.unwrap().len()), (ALPHABET.into(), 2));
        fs.write(manifest, sound).await.unwrap();
        fs.delete_recursive("/hbase/archive").await.unwrap();
        assert!(rig.admin.clone_snapshot("damaged", "copy").await.unwrap_err().to_string().contains("is missing"));
    });
}

#[test]
fn a_restore_leaves_the_table_alone_if_a_file_cannot_be_opened() {
    run(builder(), async |rig| {
        rig.admin.snapshot("s", "t", None).await.unwrap();
        rig.drop_table("t").await;
        rig.admin.create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        rig.put("t", "0").await;
        rig.admin.disable_table("t").await.unwrap();
        let fs = rig.cluster.fs();
        let mut file = fs.status("/hbase/archive").await.unwrap();
        while file.is_dir {
            file = fs.list(&file.path).await.unwrap().remove(0);
        }
        fs.write(&file.path, vec![0; file.length as usize]).await.unwrap();
        assert!(rig.admin.restore_snapshot("s").await.unwrap_err().to_string().contains("s is damaged"));
        rig.admin.enable_table("t").await.unwrap();
        assert_eq!(rig.rows("t").await, "0");
    });
}

#[test]
fn a_snapshot_goes_when_its_time_is_over() {
    run(builder(), async |rig| {
        rig.admin.snapshot("brief", "t", Some(PASS + PASS / 4)).await.unwrap();
        rig.admin.snapshot("lasting", "t", None).await.unwrap();
        for left in [2, 1] {
            rig.archived_files().await;
            assert_eq!(rig.admin.list_snapshots().await.unwrap().len(), left);
        }
    });
}

#[test]
fn a_snapshot_has_no_gap_although_the_servers_clocks_differ() {
    Sim::run(1, async |sim| {
        let [one, other] = [1, 2].map(|number| sim.machine(number));
        let start = async |machine: &Sim, builder: ClusterBuilder| {
            builder
                .data_dir("/data")
                .auth(Auth::None)
                .listen(machine.ip())
                .start_on(&machine.env().role("machine"))
                .await
                .unwrap()
        };
        let first = start(&one, Cluster::builder()).await;
        other.set_clock_error(-5000);
        let (namenode, master) =
            (first.endpoints().hdfs.replace("hdfs://", ""), first.endpoints().hbase.unwrap().to_string());
        let peers = howdah::Peers { namenodes: vec![namenode], master: Some(master), ..Default::default() };
        let _second = start(&other, Cluster::builder().alone(Role::RegionServer(0)).peers(peers)).await;
        let tables = first.tables().unwrap();
        let rig = Rig { sim, cluster: first, admin: tables.admin(), tables };
        rig.admin.create_split_table(&TableDescriptor::new("t").with_family("f"), ["n"]).await.unwrap();
        assert!(rig.admin.status().await.unwrap().live_servers.iter().all(|server| server.regions == 1));

        let (key, is_done) = (|number: usize| format!("{}{number:04},", ['a', 'z'][number % 2]), Cell::new(false));
        let write = async {
            for number in (0..).take_while(|_| !is_done.get()) {
                rig.tables.table("t").unwrap().put(Put::new(key(number)).column("f", "q", "")).await.unwrap();
            }
        };
        let take = async {
            for number in 0..6 {
                rig.admin.snapshot(&format!("s{number}"), "t", None).await.unwrap();
            }
            is_done.set(true);
        };
        tokio::join!(biased; write, take);
        for name in (0..6).map(|number| format!("s{number}")) {
            rig.admin.clone_snapshot(&name, &name).await.unwrap();
            let rows = rig.rows(&name).await;
            let mut expected = Vec::from_iter((0..rows.matches(',').count()).map(key));
            expected.sort();
            assert_eq!(rows, expected.concat());
        }
        assert!(rig.rows("s0").await.len() < rig.rows("s5").await.len());
    });
}

#[test]
fn a_snapshot_shows_its_rows_to_nobody_who_may_not_administer_its_table() {
    run(builder().free_ports(false).auth(Auth::Token), async |rig| {
        let admin_of = async |user: &str| {
            let request = IssueCredentials { user: user.into(), lifetime_millis: 3_600_000, are_own: None };
            let token = rig.cluster.fs().client().call(request).await.unwrap().token;
            let env = rig.sim.env().with_login(Login::default().showing(token));
            howdah_table_client::connect_on(&env, "127.0.0.1:16000", Options::new().user(user)).await.unwrap().admin()
        };
        let (ada, eve) = (admin_of("ada").await, admin_of("eve").await);
        rig.admin.grant("ada", "A", &Resource::Table("t".into())).await.unwrap();
        rig.admin.grant("eve", "RWC", &Resource::Global).await.unwrap();
        ada.snapshot("s", "t", None).await.unwrap();
        assert_eq!(ada.list_snapshots().await.unwrap()[0].owner.as_deref(), Some("ada"));
        assert_eq!(eve.list_snapshots().await.unwrap(), []);
        for refused in [
            eve.snapshot("other", "t", None).await,
            eve.clone_snapshot("s", "copy").await,
            eve.delete_snapshot("s").await,
            ada.clone_snapshot("s", "copy").await,
        ] {
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::PermissionDenied);
        }
        ada.disable_table("t").await.unwrap();
        ada.restore_snapshot("s").await.unwrap();
        ada.delete_snapshot("s").await.unwrap();
    });
}
