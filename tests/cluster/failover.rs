//! Several NameNodes and Masters in one simulated process.

use std::time::Duration;

use futures::future::{join, join3, try_join_all};
use howdah::table::{Get, Put, TableDescriptor};
use howdah::{Cluster, ClusterBuilder, Fault, Role};
use howdah_runtime::sim::Sim;

const NAMENODES: [Role; 3] = [Role::NameNode, Role::NameNodePeer(1), Role::NameNodePeer(2)];

fn builder() -> ClusterBuilder {
    Cluster::builder().data_dir("/data").faults(true)
}

async fn start(sim: &Sim, builder: ClusterBuilder) -> Cluster {
    builder.start_on(&sim.env().role("machine")).await.unwrap()
}

#[test]
fn an_open_file_carries_on_while_each_namenode_dies_and_the_group_comes_back_on_other_ports() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, builder().namenodes(3).datanodes(3).regionservers(0)).await;
        let mut file = cluster.fs().create("/log").await.unwrap();
        for role in NAMENODES {
            cluster.role(role).kill().await.unwrap();
            file.write_bytes("line\n".into()).await.unwrap();
            file.hsync().await.unwrap();
            cluster.fs().write(&format!("/{role}"), "whole").await.unwrap();
            cluster.role(role).restart().await.unwrap();
        }
        file.close().await.unwrap();
        cluster.stop().await.unwrap();

        let refusal = builder().namenodes(1).start_on(&sim.env().role("machine")).await.unwrap_err().to_string();
        assert_eq!(refusal, "/data holds a group of 3 NameNodes, so it cannot start with 1");
        let fs = start(&sim, builder()).await;
        assert_eq!(fs.fs().read("/log").await.unwrap(), "line\n".repeat(3));
        assert_eq!(fs.fs().read("/namenode-2").await.unwrap(), "whole");
    });
}

#[test]
fn a_spare_finishes_the_procedure_of_a_master_that_dies_at_any_moment() {
    for millis in (0..60).step_by(6) {
        Sim::run(millis, async |sim| {
            let cluster = start(&sim, builder().masters(2)).await;
            let (tables, descriptor) = (cluster.tables().unwrap(), TableDescriptor::new("t").with_family("f"));
            let (admin, before) = (tables.admin(), tables.admin().status().await.unwrap());
            let killing = async {
                sim.env().sleep(Duration::from_millis(millis)).await;
                cluster.role(Role::Master).kill().await.unwrap();
            };
            join(admin.create_split_table(&descriptor, ["m"]), killing).await.0.unwrap();
            assert_eq!(admin.regions("t").await.unwrap().len(), 2);
            let after = admin.status().await.unwrap();
            assert_eq!((vec![after.master], after.backup_masters), (before.backup_masters, vec![]));
        });
    }
}

#[test]
fn a_new_client_waits_for_a_spare_to_take_over() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, builder().masters(2)).await;
        cluster.inject(Fault::pause(Role::NameNode)).await.unwrap();
        cluster.role(Role::Master).kill().await.unwrap();
        sim.env().sleep(Duration::from_secs(1)).await;
        let (env, masters) = (sim.env(), cluster.machines()[2].join(","));
        let resuming = async {
            env.sleep(Duration::from_secs(1)).await;
            cluster.inject(Fault::resume(Role::NameNode)).await.unwrap();
        };
        let connection = join(howdah_table_client::connect_on(env, &masters, Default::default()), resuming).await.0;
        assert_eq!(connection.unwrap().cluster_id(), cluster.tables().unwrap().cluster_id());
    });
}

#[test]
fn a_master_that_was_paused_comes_back_as_a_spare() {
    Sim::run(1, async |sim| {
        let cluster = start(&sim, builder().masters(2)).await;
        let (tables, admin) = (cluster.tables().unwrap(), cluster.tables().unwrap().admin());
        admin.create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        let (table, paused) = (tables.table("t").unwrap(), admin.status().await.unwrap().master);
        cluster.inject(Fault::pause(Role::Master)).await.unwrap();
        table.put(Put::new("row").column("f", "q", "v")).await.unwrap();
        sim.env().sleep(Duration::from_secs(10)).await;
        cluster.inject(Fault::resume(Role::Master)).await.unwrap();
        sim.env().sleep(Duration::from_secs(10)).await;
        assert_eq!(admin.status().await.unwrap().backup_masters, [paused]);
        assert!(table.get(Get::new("row")).await.unwrap().is_some());
    });
}

#[test]
fn files_and_rows_go_on_within_seconds_when_any_machine_goes_silent() {
    for (number, namenode) in NAMENODES.into_iter().enumerate() {
        Sim::run(number as u64, async |sim| {
            let cluster = start(&sim, builder().namenodes(3).masters(2).datanodes(3).regionservers(3)).await;
            let (fs, tables, keys) = (cluster.fs(), cluster.tables().unwrap(), ["a", "b", "c"]);
            tables.admin().create_split_table(&TableDescriptor::new("t").with_family("f"), ["b", "c"]).await.unwrap();
            let (table, mut log) = (tables.table("t").unwrap(), fs.create("/log").await.unwrap());
            let put_all = || try_join_all(keys.map(|key| table.put(Put::new(key).column("f", "q", "v"))));
            put_all().await.unwrap();
            log.write_bytes("one".into()).await.unwrap();
            log.hsync().await.unwrap();
            fs.write("/closed", "one").await.unwrap();

            let master = [Role::Master, Role::MasterPeer(1)].get(number).copied();
            let machine = [namenode, Role::DataNode(number), Role::RegionServer(number)];
            for role in machine.into_iter().chain(master) {
                cluster.inject(Fault::pause(role)).await.unwrap();
            }
            let began = sim.elapsed();
            log.write_bytes("two".into()).await.unwrap();
            let (rows, synced, read) = join3(put_all(), log.hsync(), fs.read("/closed")).await;
            assert_eq!((rows.unwrap().len(), synced.unwrap(), read.unwrap()), (3, (), "one".into()));
            assert!(sim.elapsed() - began < Duration::from_secs(15), "{:?}", sim.elapsed() - began);

            // By now the NameNode sends no writer to that DataNode.
            let began = sim.elapsed();
            fs.write("/new", "whole").await.unwrap();
            fs.append("/closed").await.unwrap().close().await.unwrap();
            assert!(sim.elapsed() - began < Duration::from_secs(1), "{:?}", sim.elapsed() - began);
            assert_eq!(fs.read("/log").await.unwrap(), "onetwo");
        });
    }
}
