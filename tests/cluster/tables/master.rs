//! The Master on a simulated cluster, with a real file system under it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join;
use howdah::table::{Get, Options, Put, TableDescriptor};
use howdah::{Cluster, Role};
use howdah_master::{Config, StartError};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Settings};
use howdah_table_client::connect_on;

async fn cluster(sim: &Sim, regionservers: usize) -> Cluster {
    Cluster::builder()
        .data_dir("/data")
        .regionservers(regionservers)
        .start_on(&sim.env().role("cluster"))
        .await
        .unwrap()
}

/// A Master beside the cluster's own roles, and its address.
async fn master(sim: &Sim, cluster: &Cluster, id: &str) -> Result<(Env, String), StartError> {
    let (env, namenode) = (sim.env().role(id), cluster.endpoints().hdfs.trim_start_matches("hdfs://"));
    let listener = env.listen(([127, 0, 0, 1], 0).into()).unwrap();
    let (config, address) = (Config::from_settings(&Settings::default(), id, namenode, "/hbase"), listener.address());
    // The cluster's RegionServers share its process, or it would take them for gone with their former Master.
    let logs = cluster.fs().list("/hbase/WALs").await.unwrap_or_default();
    let mut config = config.unwrap();
    config.local_servers = logs.iter().map(|entry| entry.name().split(',').next().unwrap().to_owned()).collect();
    howdah_master::start(env.clone(), config, listener).await?;
    Ok((env, address.to_string()))
}

async fn names(cluster: &Cluster, directory: &str) -> Vec<String> {
    cluster.fs().list(directory).await.unwrap().iter().map(|entry| entry.name().into()).collect()
}

fn descriptor(name: &str) -> TableDescriptor {
    TableDescriptor::new(name).with_family("f")
}

#[test]
fn another_master_is_kept_out_until_the_first_ones_lease_has_run_out() {
    Sim::run(1, async |sim| {
        let cluster = cluster(&sim, 0).await;
        let (first, _) = master(&sim, &cluster, "first").await.unwrap();
        sim.env().sleep(Duration::from_secs(300)).await;
        assert!(matches!(master(&sim, &cluster, "second").await, Err(StartError::Held(_))));
        first.kill().await;
        assert!(matches!(master(&sim, &cluster, "second").await, Err(StartError::Held(_))));
        sim.env().sleep(Duration::from_secs(61)).await;
        master(&sim, &cluster, "second").await.unwrap();
        assert_eq!(names(&cluster, "/hbase/master").await, ["2,second", "lock"]);
    });
}

#[test]
fn the_first_record_is_on_every_datanode_when_a_new_cluster_has_started() {
    for (seed, datanodes) in (1..=8).zip([1, 3].into_iter().cycle()) {
        Sim::run(seed, async |sim| {
            let builder = Cluster::builder().data_dir("/data").datanodes(datanodes);
            let cluster = builder.start_on(&sim.env().role("cluster")).await.unwrap();
            let term = format!("/hbase/master/{}", names(&cluster, "/hbase/master").await[0]);
            // A save that had failed would have taken the first number.
            assert_eq!(names(&cluster, &term).await, ["record.1"]);
            for path in [&format!("{term}/record.1"), "/hbase/hbase.version"] {
                assert_eq!(cluster.fs().block_locations(path).await.unwrap()[0].datanodes.len(), datanodes);
            }
        });
    }
}

#[test]
fn a_master_waits_for_a_namenode_that_is_away_and_then_for_the_end_of_its_safe_mode() {
    Sim::run(1, async |sim| {
        let cluster = cluster(&sim, 1).await;
        cluster.tables().unwrap().admin().create_table(&descriptor("before")).await.unwrap();
        let below = [Role::NameNode, Role::DataNode(0)].map(|role| cluster.role(role));
        for role in &below {
            role.kill().await.unwrap();
        }
        let bring_back = async {
            for role in &below {
                sim.env().sleep(Duration::from_secs(100)).await;
                role.restart().await.unwrap();
            }
        };
        join(cluster.role(Role::Master).restart(), bring_back).await.0.unwrap();
        assert_eq!(cluster.tables().unwrap().admin().list_tables().await.unwrap(), ["before"]);
    });
}

#[test]
fn a_replaced_master_changes_nothing_and_stops() {
    Sim::run(1, async |sim| {
        let cluster = cluster(&sim, 1).await;
        let admin = cluster.tables().unwrap().admin();
        admin.create_table(&descriptor("before")).await.unwrap();
        let entries = sim.env().disk().list(&cluster.data_dir().join("master")).unwrap();
        let id = entries.iter().find_map(|entry| entry.name.strip_prefix("id.")).unwrap();
        let (_, successor) = master(&sim, &cluster, id).await.unwrap();

        // The client still has the first Master's address, and gets through only once it has found the successor.
        admin.create_table(&descriptor("late")).await.unwrap();
        assert!(cluster.failure().await.to_string().contains("another Master has taken over"));
        assert_eq!(names(&cluster, "/hbase/master").await, [&format!("2,{id}"), "lock"]);
        let admin = connect_on(sim.env(), &successor, Options::new()).await.unwrap().admin();
        assert_eq!(admin.list_tables().await.unwrap(), ["before", "late"]);
    });
}

#[test]
fn a_record_in_parts_is_read_whole_and_a_lost_part_is_written_again() {
    Sim::run(1, async |sim| {
        let cluster = cluster(&sim, 1).await;
        let (connection, mut tables) =
            (cluster.tables().unwrap(), Vec::from_iter((0..60).map(|it| format!("{it:0200}"))));
        let admin = connection.admin();
        for table in &tables {
            admin.create_table(&descriptor(table)).await.unwrap();
        }
        // A later file has to say that it is gone.
        let first = tables.remove(0);
        admin.disable_table(&first).await.unwrap();
        admin.delete_table(&first).await.unwrap();
        for _ in 0..2 {
            cluster.role(Role::Master).restart().await.unwrap();
            assert_eq!(admin.list_tables().await.unwrap(), tables);
            connection.table(&tables[0]).unwrap().put(Put::new("r").column("f", "q", "v")).await.unwrap();
        }

        let lose_a_part = async || {
            let term = format!("/hbase/master/{}", names(&cluster, "/hbase/master").await[0]);
            let part = names(&cluster, &term).await.into_iter().find(|name| name.starts_with("part.")).unwrap();
            cluster.fs().delete(&format!("{term}/{part}")).await.unwrap();
        };
        lose_a_part().await;
        sim.env().sleep(Duration::from_secs(70)).await;
        cluster.role(Role::Master).restart().await.unwrap();
        assert!(connection.table(&tables[0]).unwrap().get(Get::new("r")).await.unwrap().is_some());

        // Now the tables are found in their own files.
        cluster.role(Role::Master).kill().await.unwrap();
        lose_a_part().await;
        cluster.role(Role::Master).restart().await.unwrap();
        assert_eq!(admin.list_tables().await.unwrap(), tables);
    });
}

#[test]
fn a_record_of_a_newer_version_is_refused_untouched() {
    Sim::run(1, async |sim| {
        let cluster = cluster(&sim, 0).await;
        cluster.fs().write("/hbase/master/4,m/record.1", &b"HWDHMSTR\0\0\0\x06 and more"[..]).await.unwrap();
        let refusal = master(&sim, &cluster, "m").await.map(drop).unwrap_err().to_string();
        assert_eq!(refusal, "cannot use /hbase/master/4,m/record.1: it has format version 6; this Howdah reads 5");
        assert_eq!(names(&cluster, "/hbase/master").await, ["4,m"]);
    });
}

#[test]
fn a_root_of_apache_hbase_is_refused_untouched() {
    Sim::run(1, async |sim| {
        let cluster = cluster(&sim, 0).await;
        cluster.fs().write("/hbase/hbase.version", "8").await.unwrap();
        assert!(matches!(master(&sim, &cluster, "m").await, Err(StartError::Foreign(_))));
        assert_eq!(names(&cluster, "/hbase").await, ["hbase.version"]);
    });
}

#[test]
fn the_servers_follow_a_master_that_comes_back_on_another_port() {
    Sim::run(1, async |sim| {
        let cluster = cluster(&sim, 2).await;
        cluster.role(Role::Master).kill().await.unwrap();
        let id = names(&cluster, "/hbase/master").await[0].split_once(',').unwrap().1.to_owned();
        let (_, address) = master(&sim, &cluster, &id).await.unwrap();
        sim.env().sleep(Duration::from_secs(20)).await;
        let admin = connect_on(sim.env(), &address, Options::new()).await.unwrap().admin();
        admin.create_table(&descriptor("t")).await.unwrap();
        assert_eq!(admin.status().await.unwrap().live_servers.len(), 2);
    });
}

#[test]
fn a_new_client_reads_and_writes_while_the_master_is_down() {
    Sim::run(1, async |sim| {
        let cluster = cluster(&sim, 2).await;
        let connection = cluster.tables().unwrap();
        connection.admin().create_table(&descriptor("t")).await.unwrap();
        cluster.role(Role::Master).kill().await.unwrap();
        sim.env().sleep(Duration::from_secs(120)).await;
        let table = connection.table("t").unwrap();
        table.put(Put::new("r").column("f", "q", "v")).await.unwrap();
        assert!(table.get(Get::new("r")).await.unwrap().is_some());
    });
}

/// Takes tables through their lives while roles are killed and restarted at random moments.
#[test]
fn tables_live_their_lives_through_restarts_and_leave_no_files_behind() {
    for seed in 0..3 {
        Sim::run(seed, async |sim| {
            let (cluster, env) = (cluster(&sim, 2).await, sim.env());
            let (connection, finished) = (cluster.tables().unwrap(), std::cell::Cell::new(false));
            let admin = connection.admin();
            let work = async {
                for round in 0..3 {
                    admin.create_split_table(&descriptor("t"), ["m"]).await.unwrap();
                    let table = connection.table("t").unwrap();
                    assert_eq!(table.get(Get::new("a")).await.unwrap(), None);
                    table.put_all(["a", "z"].map(|row| Put::new(row).column("f", "q", [round]))).await.unwrap();
                    admin.disable_table("t").await.unwrap();
                    admin.enable_table("t").await.unwrap();
                    admin.flush("t").await.unwrap();
                    for row in ["a", "z"] {
                        assert_eq!(
                            table.get(Get::new(row)).await.unwrap().unwrap().value("f", "q"),
                            Some(&[round][..])
                        );
                    }
                    admin.disable_table("t").await.unwrap();
                    admin.delete_table("t").await.unwrap();
                }
                finished.set(true);
            };
            let trouble = async {
                let roles = [Role::Master, Role::Master, Role::RegionServer(0), Role::RegionServer(1)];
                let mut struck = BTreeSet::new();
                while !finished.get() {
                    env.sleep(Duration::from_millis(env.random() % 200)).await;
                    let role = roles[env.random() as usize % roles.len()];
                    cluster.role(role).restart().await.unwrap();
                    struck.insert(role);
                }
                assert!(struck.len() > 1);
            };
            join(work, trouble).await;
            admin.create_table(&descriptor("last")).await.unwrap();
            env.sleep(Duration::from_secs(1)).await;
            assert!(!names(&cluster, "/hbase/data/default").await.contains(&"t".into()));
            assert_eq!(names(&cluster, "/hbase/WALs").await.len(), 2);
            let term = names(&cluster, "/hbase/master").await.remove(0);
            assert_eq!(names(&cluster, &format!("/hbase/master/{term}")).await.len(), 1);
        });
    }
}
