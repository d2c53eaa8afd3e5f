//! Ports, and the addresses that clients are told.

use std::net::{IpAddr, TcpListener};

use howdah::table::{Get, Put, TableDescriptor};
use howdah::{Cluster, ClusterBuilder};
use howdah_protocol::hdfs::{CLIENT_PROTOCOL, GetBlockLocations};
use howdah_runtime::ipc;
use howdah_runtime::sim::Sim;

/// With Apache's ports, which are free in a simulation.
fn usual() -> ClusterBuilder {
    Cluster::builder().data_dir("/data").free_ports(false)
}

#[test]
fn a_cluster_works_inside_though_the_addresses_that_it_advertises_lead_nowhere_from_there() {
    Sim::run(1, async |sim| {
        let mapped = usual().datanodes(2).advertise("outside.invalid").advertise_port(9866, 1).advertise_port(16020, 2);
        let cluster = mapped.advertise_port(8020, 3).start_on(sim.env()).await.unwrap();
        let tables = cluster.tables().unwrap();
        tables.admin().create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        tables.table("t").unwrap().put(Put::new("r").column("f", "q", "v")).await.unwrap();
        assert!(tables.table("t").unwrap().get(Get::new("r")).await.unwrap().is_some());
        cluster.fs().write("/file", "bytes").await.unwrap();
        assert_eq!(cluster.fs().read("/file").await.unwrap(), "bytes");

        let namenode = ipc::Client::new(sim.env(), "127.0.0.1:8020", CLIENT_PROTOCOL, "ada");
        let found = namenode.call(GetBlockLocations { path: "/file".into(), offset: 0, length: 1 }).await.unwrap();
        let mut told: Vec<_> =
            found.locations.unwrap().blocks[0].locations.iter().map(|it| it.id.link_name()).collect();
        told.sort();
        assert_eq!(told, ["outside.invalid:1", "outside.invalid:9876"]);
        assert_eq!(cluster.advertised()[0], ("hdfs", "hdfs://outside.invalid:3".into()));
    });
}

#[test]
fn advertising_that_cannot_work_is_refused_with_the_flag() {
    for (builder, cause) in [
        (usual().advertise("0.0.0.0"), "--advertise takes the name or IP address"),
        (usual().advertise("host:80"), "--advertise takes the name or IP address"),
        (usual().advertise_port(1234, 5), "--advertise-port 1234=5: the ports here are [8020, 9866,"),
        (usual().advertise_port(9866, 8020), "the address of both hdfs and datanode"),
    ] {
        let error = Sim::run(1, async |sim| builder.start_on(sim.env()).await.unwrap_err().to_string());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_port_in_use_is_named_with_the_flag_and_the_setting() {
    // No other test uses this address, so Apache's ports are free on it.
    let ip = IpAddr::from([127, 0, 0, 78]);
    let taken = TcpListener::bind((ip, 0)).unwrap();
    let address = taken.local_addr().unwrap();
    let builder = Cluster::builder().listen(ip).free_ports(false).setting("dfs.namenode.rpc-address", address);
    let error = builder.start_blocking().unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot listen for hdfs on {address}: ")), "{error}");
    assert!(error.ends_with("pass --free-ports, or set dfs.namenode.rpc-address"), "{error}");
}
