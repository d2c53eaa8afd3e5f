//! The loss of a NameNode's directory, on the real roles in a simulation.

use std::time::Duration;

use howdah::Cluster;
use howdah_runtime::sim::Sim;

#[test]
fn a_cluster_goes_on_from_its_secondarys_checkpoint_once_later_blocks_are_given_up() {
    Sim::run(1, async |sim| {
        let (builder, disk) = (Cluster::builder().data_dir("/data").regionservers(0), sim.env().disk());
        let start = async |builder: howdah::ClusterBuilder| {
            let machine = sim.env().role("machine");
            let started = builder.start_on(&machine).await;
            if started.is_err() {
                machine.kill().await;
            }
            started
        };
        let cluster = start(builder.clone()).await.unwrap();
        cluster.fs().write("/before", "kept").await.unwrap();
        sim.env().sleep(Duration::from_secs(61)).await;
        cluster.fs().write("/after", "lost").await.unwrap();
        cluster.stop().await.unwrap();
        disk.remove_dir_all("/data/namenode".as_ref()).unwrap();
        disk.rename("/data/secondary".as_ref(), "/data/namenode".as_ref()).unwrap();

        let refusal = start(builder.clone()).await.unwrap_err().to_string();
        assert!(refusal.contains("-D howdah.namenode.discard-newer-blocks=true"), "{refusal}");

        let cluster = start(builder.setting("howdah.namenode.discard-newer-blocks", true)).await.unwrap();
        let fs = cluster.fs();
        fs.write("/new", "fresh").await.unwrap();
        assert_eq!(fs.read("/before").await.unwrap(), "kept");
        assert_eq!(fs.read("/new").await.unwrap(), "fresh");
        assert!(!fs.exists("/after").await.unwrap());
    });
}
