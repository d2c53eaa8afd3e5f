//! `howdah up`: a whole cluster, until a signal stops it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use howdah::{Cluster, ClusterBuilder, Peers, Root};
use howdah_protocol::hdfs::is_host_name;

use crate::Outcome;
use crate::serve::{self, ReadyMessage};
use crate::settings::Settings;

pub const DEFAULT_DATA: &str = "howdah-data";
pub const EXAMPLES: &str = "\
Examples:
  howdah up
  howdah up --temp --free-ports --datanodes 3 -D dfs.blocksize=1m
  howdah up --data /srv/howdah --listen 0.0.0.0
  howdah up --peers 10.0.0.1,10.0.0.2,10.0.0.3 --listen 10.0.0.1 --secret-file /etc/howdah/secret";

#[derive(clap::Args)]
#[group(id = "up")]
pub struct Flags {
    /// Keep the data here [default for up: howdah-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Keep the data in a temporary directory, and remove it at the end
    #[arg(long, conflicts_with = "data")]
    pub temp: bool,
    /// Start a temporary cluster from a copy of this data directory
    #[arg(long, value_name = "DIR", conflicts_with_all = ["data", "root"])]
    from: Option<PathBuf>,
    /// How many DataNodes [default: as many as the data has, or 1]
    #[arg(long, value_name = "N")]
    datanodes: Option<usize>,
    /// How many RegionServers; 0 leaves the tables out [default: as many as last time, or 1]
    #[arg(long, value_name = "N")]
    regionservers: Option<usize>,
    /// How many NameNodes, to try a failover in one process [default: as many as the data has, or 1]
    #[arg(long, value_name = "N", conflicts_with_all = ["peers", "join"])]
    namenodes: Option<usize>,
    /// How many Masters, of which all but one are spares
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with_all = ["peers", "join"])]
    masters: usize,
    /// Keep the tables on another HDFS
    #[arg(long, value_name = "hdfs://HOST:PORT/PATH")]
    root: Option<Root>,
    /// Be one of these machines, of which any may fail; give the same list on each
    #[arg(long, value_name = "HOST,...", value_parser = parse_hosts, conflicts_with_all = ["temp", "from"])]
    peers: Option<String>,
    /// Add this machine's DataNode, RegionServer and gateway to the cluster that HOST belongs to
    #[arg(long, value_name = "HOST", value_parser = parse_hosts, conflicts_with_all = ["temp", "from", "peers"])]
    join: Option<String>,
    #[command(flatten)]
    pub serving: serve::Flags,
}

fn parse_hosts(text: &str) -> Result<String, &'static str> {
    let hosts = Vec::from_iter(text.split(',').map(str::trim));
    if !hosts.iter().all(|host| host.parse::<IpAddr>().is_ok() || is_host_name(host)) {
        return Err("expected names or IP addresses, without ports");
    }
    (BTreeSet::from_iter(&hosts).len() == hosts.len()).then(|| hosts.join(",")).ok_or("one is given twice")
}

impl Flags {
    pub fn keeps_data(&self) -> bool {
        self.data.is_some() || self.root.is_some()
    }

    pub fn builder(&self) -> ClusterBuilder {
        let group = self.peers.iter().flat_map(|all| all.split(',')).map(String::from).collect();
        let peers = Peers { root: self.root.clone(), group, join: self.join.clone(), ..Peers::default() };
        let builder = Cluster::builder().masters(self.masters).peers(peers);
        let builder = self.regionservers.into_iter().fold(builder, ClusterBuilder::regionservers);
        let builder = self.namenodes.into_iter().fold(builder, ClusterBuilder::namenodes);
        let builder = self.datanodes.into_iter().fold(builder, ClusterBuilder::datanodes);
        match (&self.data, &self.from) {
            (Some(data), _) => builder.data_dir(data),
            (None, Some(original)) => builder.copy_of(original),
            (None, None) if self.temp => builder,
            (None, None) => builder.data_dir(DEFAULT_DATA),
        }
    }
}

pub async fn run(flags: Flags, settings: Settings) -> Outcome {
    let builder = flags.builder().bear_safe_mode().steady_ports();
    serve::run(flags.serving, builder, settings, |cluster| ReadyMessage {
        subject: "Howdah",
        last_line: format!(
            "The console is at the http address.\nTry: howdah fs --fs {} ls /",
            cluster.endpoints().hdfs
        ),
    })
    .await
}
