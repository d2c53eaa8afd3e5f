//! `/readyz` and the console through each kind of trouble, in a simulation.

use std::time::Duration;

use futures::future::join;
use howdah::table::TableDescriptor;
use howdah::{Cluster, Fault, Role};
use howdah_protocol::hdfs::set_safe_mode::Action;
use howdah_protocol::hdfs::{CLIENT_PROTOCOL, SetSafeMode};
use howdah_runtime::http::testing::Client;
use howdah_runtime::sim::Sim;
use howdah_runtime::{ipc, process_user};

const MINUTE: Duration = Duration::from_secs(60);

struct Probe {
    sim: Sim,
    address: std::net::SocketAddr,
}

impl Probe {
    async fn start(sim: &Sim) -> (Cluster, Self) {
        let cluster = Cluster::builder().data_dir("/data").faults(true).start_on(sim.env()).await.unwrap();
        cluster.tables().unwrap().admin().create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        let address = cluster.endpoints().http.trim_start_matches("http://").parse().unwrap();
        (cluster, Self { sim: sim.clone(), address })
    }

    async fn get(&self, path: &str) -> (u16, String) {
        let mut client = Client::connect(self.sim.env(), self.address).await.unwrap();
        let reply = client.request(&format!("GET {path}"), &[], b"").await.unwrap();
        (reply.status, reply.text())
    }

    async fn finds_after(&self, wait: Duration, reason: &str) {
        self.sim.env().sleep(wait).await;
        let (status, text) = self.get("/readyz").await;
        assert!(status == if reason == "ready" { 200 } else { 503 } && text.contains(reason), "{reason} in {text}");
        assert_eq!(self.get("/healthz").await.0, 200);
    }
}

#[test]
fn readyz_names_what_the_file_system_lacks() {
    Sim::run(1, async |sim| {
        let (cluster, probe) = Probe::start(&sim).await;
        probe.finds_after(Duration::ZERO, "ready").await;
        let address = cluster.endpoints().hdfs.trim_start_matches("hdfs://");
        let namenode = ipc::Client::new(sim.env(), address, CLIENT_PROTOCOL, &process_user());
        for (action, reason) in [(Action::Enter, "is in safe mode"), (Action::Leave, "ready")] {
            namenode.call(SetSafeMode { action: action.into() }).await.unwrap();
            probe.finds_after(Duration::ZERO, reason).await;
        }
        cluster.role(Role::DataNode(0)).kill().await.unwrap();
        probe.finds_after(MINUTE, "namenode has no DataNode that it hears from\ndatanode-0 is down\n").await;
        cluster.role(Role::DataNode(0)).restart().await.unwrap();
        cluster.role(Role::NameNode).kill().await.unwrap();
        probe.finds_after(MINUTE, "namenode is down\ndatanode-0 is not registered with the NameNode at").await;
        let restart = sim.env().spawn({
            let node = cluster.role(Role::DataNode(0));
            async move { node.restart().await }
        });
        probe.finds_after(MINUTE, "datanode-0 is starting").await;
        restart.abort();
    });
}

#[test]
fn readyz_names_what_the_tables_lack() {
    Sim::run(1, async |sim| {
        let (cluster, probe) = Probe::start(&sim).await;
        cluster.role(Role::RegionServer(0)).kill().await.unwrap();
        probe.finds_after(MINUTE, "master has regions that are not open").await;
        cluster.role(Role::RegionServer(0)).restart().await.unwrap();
        probe.finds_after(MINUTE, "ready").await;
        assert!(probe.get("/").await.1.contains("All is well"));
        for role in [Role::Master, Role::NameNode] {
            cluster.inject(Fault::pause(role)).await.unwrap();
        }
        probe.finds_after(MINUTE, "regionserver-0 has no lease").await;
        let server = cluster.role(Role::RegionServer(0));
        let _ = join(server.stop(), probe.finds_after(Duration::from_secs(1), "regionserver-0 is stopping")).await;
    });
}

#[test]
fn every_page_answers_with_the_cause_while_a_role_is_paused() {
    for (role, page, cause) in [
        (Role::NameNode, "datanodes", "does not answer"),
        (Role::NameNode, "files", "does not answer"),
        (Role::Master, "tables", "Cannot learn of the tables"),
        (Role::Master, "scanners", "Cannot learn of the tables"),
        (Role::RegionServer(0), "scanners", "Cannot list the scanners"),
        (Role::DataNode(0), "actors", ") is not answering: a fault has paused it"),
    ] {
        Sim::run(1, async |sim| {
            let (cluster, probe) = Probe::start(&sim).await;
            cluster.inject(Fault::pause(role)).await.unwrap();
            let paused = ") is not answering: a fault has paused it";
            for (path, expected) in [(&*format!("/console/{page}"), cause), ("/", paused), ("/metrics", "# EOF")] {
                let (status, text) = sim.env().timeout(Duration::from_secs(7), probe.get(path)).await.expect(path);
                assert!(status == 200 && text.contains(expected), "{expected} in {text}");
            }
        });
    }
}
