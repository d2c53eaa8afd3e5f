//! Regions that split, merge and move while their servers are killed, paused, replaced or lose power, on the real roles in a simulation.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures::future::{join, join_all, join3};
use futures::{StreamExt, TryStreamExt};
use howdah::table::{Admin, Delete, Get, Increment, Put, Row, Scan, Table, TableDescriptor};
use howdah::{Cluster, ClusterBuilder, Fault, Role};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Settings};

const DATA: &str = "/data";
const WRITERS: [&str; 4] = ["a", "b", "y", "z"];
const ROWS_PER_WRITER: u64 = 8;

/// So small that at any moment a log is rolling or a region is flushing.
fn busy_cluster(datanodes: usize, regionservers: usize) -> ClusterBuilder {
    (Cluster::builder().data_dir(DATA).datanodes(datanodes).regionservers(regionservers))
        .setting("hbase.hregion.memstore.flush.size", "4k")
        .setting("howdah.wal.roll.size", "3k")
}

/// Two regions with two families each.
async fn create_table(cluster: &Cluster) -> Table {
    let descriptor = TableDescriptor::new("t").with_family("f").with_family("g");
    cluster.tables().unwrap().admin().create_split_table(&descriptor, ["m"]).await.unwrap();
    table(cluster)
}

fn table(cluster: &Cluster) -> Table {
    cluster.tables().unwrap().table("t").unwrap()
}

fn put(row: &str, value: u64) -> Put {
    Put::new(row).column("f", "q", value.to_string()).column("g", "q", value.to_string())
}

/// A row's key and value. Its two families were written together, so they agree.
fn entry(row: Row) -> (String, u64) {
    assert_eq!(row.value("f", "q"), row.value("g", "q"), "{row:?}");
    let text = |bytes| str::from_utf8(bytes).unwrap();
    (text(row.key()).into(), text(row.value("f", "q").unwrap()).parse().unwrap())
}

async fn contents(table: &Table) -> BTreeMap<String, u64> {
    table.scan(Scan::new()).await.unwrap().map_ok(entry).try_collect().await.unwrap()
}

/// Overwrites and deletes its own rows, one call at a time, and remembers what it was told.
struct Writer {
    name: &'static str,
    acknowledged: BTreeMap<String, u64>,
    /// The rows as they would be after the call that has no answer.
    attempted: BTreeMap<String, u64>,
    calls: u64,
}

impl Writer {
    fn new(name: &'static str) -> Self {
        Self { name, acknowledged: BTreeMap::new(), attempted: BTreeMap::new(), calls: 0 }
    }

    async fn write(&mut self, env: &Env, table: &Table, calls: u64) {
        for _ in 0..calls {
            self.calls += 1;
            let row = format!("{}{}", self.name, env.random() % ROWS_PER_WRITER);
            if env.random().is_multiple_of(5) {
                self.attempted.remove(&row);
                table.delete(Delete::new(&row)).await.unwrap();
            } else {
                self.attempted.insert(row.clone(), self.calls);
                table.put(put(&row, self.calls)).await.unwrap();
            }
            self.acknowledged = self.attempted.clone();
        }
    }

    /// What has been read once must stay, so it counts as acknowledged from here on.
    fn check(&mut self, contents: &BTreeMap<String, u64>) {
        let mut found = contents.clone();
        found.retain(|row, _| row.starts_with(self.name));
        if found != self.attempted {
            assert_eq!(found, self.acknowledged);
        }
        (self.acknowledged, self.attempted) = (found.clone(), found);
    }
}

fn moment(env: &Env, within_millis: u64) -> Duration {
    Duration::from_millis(env.random() % within_millis)
}

#[test]
fn power_loss_while_writing_flushing_or_recovering_loses_no_acknowledged_write() {
    for seed in 0..6 {
        Sim::run(seed, async |sim| {
            let (env, mut writers) = (sim.env(), WRITERS.map(Writer::new));
            let builder = busy_cluster(1 + seed as usize % 2 * 2, 1 + seed as usize % 3 / 2);
            for life in 0..4 {
                let machine = env.role("machine");
                let cluster = builder.clone().start_on(&machine).await.unwrap();
                let table = if life == 0 { create_table(&cluster).await } else { table(&cluster) };
                let found = contents(&table).await;
                writers.iter_mut().for_each(|writer| writer.check(&found));
                let writing = join_all(writers.iter_mut().map(|writer| writer.write(env, &table, u64::MAX)));
                env.timeout(Duration::from_millis(50) + moment(env, 200), writing).await.unwrap_err();
                assert_eq!(machine.failure(), None);
                machine.kill().await;
                sim.power_loss(DATA);

                let machine = env.role("machine");
                drop(env.timeout(moment(env, 200), builder.clone().start_on(&machine)).await);
                machine.kill().await;
                sim.power_loss(DATA);
            }
            assert!(writers.iter().all(|writer| writer.calls > 20));
        });
    }
}

#[test]
fn writers_go_on_while_regionservers_are_killed_and_restarted() {
    for seed in 0..4 {
        Sim::run(seed, async |sim| {
            let (env, mut writers) = (sim.env(), WRITERS.map(Writer::new));
            let cluster = busy_cluster(1, 2).start_on(env).await.unwrap();
            let table = create_table(&cluster).await;
            let restarts = async {
                for _ in 0..4 {
                    env.sleep(moment(env, 200)).await;
                    cluster.role(Role::RegionServer(env.random() as usize % 2)).restart().await.unwrap();
                }
            };
            join(join_all(writers.iter_mut().map(|writer| writer.write(env, &table, 60))), restarts).await;
            let found = contents(&table).await;
            writers.iter_mut().for_each(|writer| writer.check(&found));
            assert_eq!(env.failure(), None);
        });
    }
}

#[test]
fn a_scan_keeps_its_snapshot_when_its_server_dies_and_its_regions_move() {
    Sim::run(1, async |sim| {
        let cluster = Cluster::builder().data_dir(DATA).regionservers(2).start_on(sim.env()).await.unwrap();
        let table = create_table(&cluster).await;
        let rows = ["a", "b", "c", "d"];
        table.put_all(rows.map(|row| put(row, 1))).await.unwrap();
        let mut scanner = table.scan(Scan::new().caching(1)).await.unwrap().map(|row| entry(row.unwrap()));
        assert_eq!(scanner.next().await, Some(("a".into(), 1)));
        table.put_all(rows.map(|row| put(row, 2))).await.unwrap();

        cluster.role(Role::RegionServer(0)).restart().await.unwrap();
        cluster.role(Role::RegionServer(1)).kill().await.unwrap();
        assert_eq!(scanner.collect::<Vec<_>>().await, ["b", "c", "d"].map(|row| (row.into(), 1)));
        assert_eq!(contents(&table).await, rows.map(|row| (row.into(), 2)).into());
    });
}

#[test]
fn a_server_that_is_replaced_while_it_runs_acknowledges_no_write() {
    Sim::run(1, async |sim| {
        let env = sim.env();
        let cluster = Cluster::builder().data_dir(DATA).start_on(env).await.unwrap();
        let table = create_table(&cluster).await;
        table.put(put("a", 1)).await.unwrap();

        // The Master takes this for a restart, so the first server is replaced while it still has its lease.
        let entries = env.disk().list(&cluster.data_dir().join("regionserver-0")).unwrap();
        let id = entries.iter().find_map(|entry| entry.name.strip_prefix("id.")).unwrap().to_owned();
        let endpoints = cluster.endpoints();
        let (namenode, master) = (endpoints.hdfs.trim_start_matches("hdfs://"), endpoints.hbase.unwrap().to_string());
        let config = howdah_regionserver::Config::from_settings(&Settings::default(), &id, namenode, "/hbase", &master);
        let listener = env.listen(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        howdah_regionserver::start(env.role("successor"), config.unwrap(), listener).await.unwrap();
        env.sleep(Duration::from_secs(1)).await;

        // The client still has the first server's address.
        table.put(put("b", 2)).await.unwrap();
        assert!(env.failure().unwrap().contains("another server has started under the id"));
        assert_eq!(contents(&table).await, [("a".into(), 1), ("b".into(), 2)].into());
    });
}

#[test]
fn a_stopped_cluster_comes_back_with_its_rows_and_without_its_old_logs() {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir(DATA);
        let cluster = builder.clone().start_on(&sim.env().role("first")).await.unwrap();
        let unlogged = put("z", 2).durability(howdah::table::Durability::SkipWal);
        create_table(&cluster).await.put_all([put("a", 1)]).await.unwrap();
        table(&cluster).put(unlogged).await.unwrap();
        cluster.stop().await.unwrap();
        sim.power_loss(DATA);

        let cluster = builder.start_on(&sim.env().role("second")).await.unwrap();
        assert_eq!(contents(&table(&cluster)).await, [("a".into(), 1), ("z".into(), 2)].into());
        sim.env().sleep(Duration::from_secs(10)).await;
        assert_eq!(cluster.fs().list("/hbase/WALs").await.unwrap().len(), 1);
    });
}

async fn servers_of(admin: &Admin) -> Vec<String> {
    admin.regions("t").await.unwrap().iter().map(|region| region.server().unwrap().into()).collect()
}

#[test]
fn a_killed_servers_regions_serve_again_within_five_seconds_and_it_gets_its_share_back() {
    Sim::run(1, async |sim| {
        let cluster = busy_cluster(1, 2).start_on(sim.env()).await.unwrap();
        let (table, admin) = (create_table(&cluster).await, cluster.tables().unwrap().admin());
        table.put_all([put("a", 1), put("z", 2)]).await.unwrap();
        cluster.role(Role::RegionServer(0)).kill().await.unwrap();
        let killed = sim.elapsed();
        assert_eq!(contents(&table).await, [("a".into(), 1), ("z".into(), 2)].into());
        assert!((2..4).contains(&(sim.elapsed() - killed).as_secs()), "{:?}", sim.elapsed() - killed);

        cluster.role(Role::RegionServer(0)).restart().await.unwrap();
        sim.env().sleep(Duration::from_secs(2)).await;
        let servers = servers_of(&admin).await;
        assert_ne!(servers[0], servers[1]);
    });
}

#[test]
fn a_server_that_stops_hands_its_regions_over_without_a_pause_and_the_last_one_just_stops() {
    Sim::run(1, async |sim| {
        let (env, mut writers) = (sim.env(), WRITERS.map(Writer::new));
        let cluster = busy_cluster(1, 2).start_on(env).await.unwrap();
        let (table, began) = (create_table(&cluster).await, sim.elapsed());
        let writing = join_all(writers.iter_mut().map(|writer| writer.write(env, &table, 20)));
        join(writing, cluster.role(Role::RegionServer(0)).stop()).await.1.unwrap();
        cluster.role(Role::RegionServer(1)).stop().await.unwrap();
        cluster.role(Role::RegionServer(0)).restart().await.unwrap();
        let found = contents(&table).await;
        writers.iter_mut().for_each(|writer| writer.check(&found));
        assert!(sim.elapsed() - began < Duration::from_secs(2), "{:?}", sim.elapsed() - began);
    });
}

/// Two clients know the paused server's address, and have a call on its way there when it wakes.
#[test]
fn a_paused_server_that_wakes_serves_no_stale_read_acknowledges_no_lost_write_and_rejoins() {
    for master_stays_up in [true, false] {
        Sim::run(1, async |sim| {
            let (env, paused) = (sim.env(), Role::RegionServer(0));
            let cluster = busy_cluster(1, 2).faults(true).start_on(env).await.unwrap();
            let (stale, admin) = (create_table(&cluster).await, cluster.tables().unwrap().admin());
            stale.put_all([put("a", 1), put("z", 1)]).await.unwrap();
            cluster.inject(Fault::pause(paused)).await.unwrap();
            env.sleep(Duration::from_secs(13)).await;
            let address = cluster.endpoints().hbase.unwrap().to_string();
            let fresh = howdah_table_client::connect_on(env, &address, Default::default()).await.unwrap();
            fresh.table("t").unwrap().put_all([put("a", 2), put("z", 2)]).await.unwrap();
            if !master_stays_up {
                cluster.role(Role::Master).kill().await.unwrap();
            }

            let read = async |row: &str| entry(stale.get(Get::new(row)).await.unwrap().unwrap()).1;
            let waking = async {
                env.sleep(Duration::from_millis(100)).await;
                cluster.inject(Fault::resume(paused)).await.unwrap();
            };
            let (values, written, ()) =
                join3(join(read("a"), read("z")), stale.put_all([put("b", 3), put("y", 3)]), waking).await;
            assert_eq!((values, written.is_ok()), ((2, 2), true));
            cluster.role(Role::Master).restart().await.unwrap();
            env.sleep(Duration::from_secs(3)).await;
            let servers = servers_of(&admin).await;
            assert_ne!(servers[0], servers[1]);
            assert_eq!(Vec::from_iter(contents(&stale).await.into_values()), [2, 3, 3, 2]);
            assert_eq!(env.failure(), None);
        });
    }
}

/// Otherwise it could wake, and have a write acknowledged that the replay has missed.
#[test]
fn a_paused_server_has_its_log_closed_in_the_recovery_of_its_regions() {
    Sim::run(1, async |sim| {
        let env = sim.env();
        let builder = Cluster::builder().data_dir(DATA).regionservers(2).faults(true);
        let cluster = builder.start_on(env).await.unwrap();
        create_table(&cluster).await.put_all([put("a", 1), put("z", 1)]).await.unwrap();
        cluster.inject(Fault::pause(Role::RegionServer(0))).await.unwrap();
        let (fs, mut was_closed) = (cluster.fs(), false);
        // The directory is renamed for the recovery, and deleted after it.
        let directories = async || Vec::from_iter(fs.list("/hbase/WALs").await.unwrap().into_iter().map(|it| it.path));
        let living = directories().await;
        let fenced = loop {
            match directories().await.into_iter().find(|path| !living.contains(path)) {
                Some(fenced) => break fenced,
                None => env.sleep(Duration::from_millis(1)).await,
            }
        };
        let log = fs.list(&fenced).await.unwrap().pop().unwrap().path;
        while let Ok(is_closed) = fs.is_file_closed(&log).await {
            was_closed |= is_closed;
            env.sleep(Duration::from_millis(1)).await;
        }
        assert!(was_closed, "{log} was replayed while it was open");
        cluster.inject(Fault::resume(Role::RegionServer(0))).await.unwrap();
        assert_eq!(contents(&table(&cluster)).await.len(), 2);
    });
}

#[test]
fn a_region_with_a_damaged_file_says_so_and_the_rest_of_the_cluster_starts() {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir(DATA);
        let cluster = builder.clone().start_on(&sim.env().role("first")).await.unwrap();
        create_table(&cluster).await.put_all([put("a", 1), put("z", 2)]).await.unwrap();
        let admin = cluster.tables().unwrap().admin();
        admin.flush("t").await.unwrap();
        let family = format!("/hbase/data/default/t/{}/f", admin.regions("t").await.unwrap()[0].encoded_name());
        let file = cluster.fs().list(&family).await.unwrap().remove(0).path;
        let sound = cluster.fs().read(&file).await.unwrap();
        cluster.fs().write(&file, "not a store file").await.unwrap();
        cluster.stop().await.unwrap();

        let cluster = builder.start_on(&sim.env().role("second")).await.unwrap();
        assert!(table(&cluster).get(Get::new("z")).await.unwrap().is_some());
        let refusal = table(&cluster).get(Get::new("a")).await.unwrap_err().to_string();
        assert!(refusal.contains("cannot be opened") && refusal.contains(&file), "{refusal}");
        cluster.fs().write(&file, sound).await.unwrap();
        assert_eq!(contents(&table(&cluster)).await.len(), 2);
    });
}

/// A request may be refused, as its region can have changed since it was listed.
async fn reshape_at_random(env: &Env, admin: &Admin) -> bool {
    let regions = admin.regions("t").await.unwrap();
    let regions = &regions[env.random() as usize % regions.len()..];
    let key = format!("{}{}", WRITERS[env.random() as usize % WRITERS.len()], env.random() % ROWS_PER_WRITER);
    let outcome = match env.random() % 5 {
        0 => admin.split_region(&regions[0]).await,
        1 => admin.split_region_at(&regions[0], key).await,
        2 => admin.merge_regions(&regions[..regions.len().min(2)]).await,
        3 => admin.move_region(&regions[0], None).await,
        _ => admin.modify_table(&admin.describe("t").await.unwrap().with_option("round", key)).await,
    };
    outcome.is_ok()
}

#[test]
fn splits_merges_and_moves_under_load_and_restarts_lose_nothing_and_leave_no_parent_behind() {
    for seed in 0..3 {
        Sim::run(seed, async |sim| {
            let (env, mut writers) = (sim.env(), WRITERS.map(Writer::new));
            let builder = busy_cluster(1, 2).setting("howdah.scanner.grace", "1s");
            let cluster = builder.start_on(env).await.unwrap();
            let (table, admin) = (create_table(&cluster).await, cluster.tables().unwrap().admin());
            let (reshaped, mut counted) = (Cell::new(0), 0);
            let is_running = || reshaped.get() < 12;
            let reshaping = async {
                while is_running() {
                    reshaped.set(reshaped.get() + u32::from(reshape_at_random(env, &admin).await));
                }
            };
            let restarts = async {
                while is_running() {
                    env.sleep(moment(env, 400)).await;
                    let roles = [Role::Master, Role::RegionServer(0), Role::RegionServer(1)];
                    cluster.role(roles[env.random() as usize % roles.len()]).restart().await.unwrap();
                }
            };
            let writing = async {
                while is_running() {
                    let counting = table.increment(Increment::new("n").column("f", "n", 1));
                    let round = join_all(writers.iter_mut().map(|writer| writer.write(env, &table, 1)));
                    counted += 1;
                    assert_eq!(join(counting, round).await.0.unwrap().counter("f", "n"), Some(counted));
                }
            };
            join3(reshaping, restarts, writing).await;
            table.delete(Delete::new("n")).await.unwrap();
            let found = contents(&table).await;
            writers.iter_mut().for_each(|writer| writer.check(&found));

            env.sleep(Duration::from_secs(150)).await;
            let mut directories = cluster.fs().list("/hbase/data/default/t").await.unwrap();
            directories.retain(|entry| !entry.path.ends_with("/.tabledesc"));
            assert_eq!(directories.len(), admin.regions("t").await.unwrap().len(), "seed {seed}");
            assert_eq!((contents(&table).await, env.failure()), (found, None));
        });
    }
}
