//! `howdah up`: a whole cluster, until a signal stops it.

use std::path::PathBuf;

use howdah::{Cluster, ClusterBuilder, Peers, Root};

use crate::Outcome;
use crate::serve::{self, ReadyMessage};
use crate::settings::Settings;

pub const DEFAULT_DATA: &str = "howdah-data";
pub const EXAMPLES: &str = "\
Examples:
  howdah up
  howdah up --temp --free-ports --datanodes 3 -D dfs.blocksize=1m
  howdah up --data /srv/howdah --listen 0.0.0.0";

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
    /// How many RegionServers; 0 leaves the tables out
    #[arg(long, value_name = "N", default_value_t = 1)]
    regionservers: usize,
    /// Keep the tables on another HDFS
    #[arg(long, value_name = "hdfs://HOST:PORT/PATH")]
    root: Option<Root>,
    #[command(flatten)]
    pub serving: serve::Flags,
}

impl Flags {
    pub fn keeps_data(&self) -> bool {
        self.data.is_some() || self.root.is_some()
    }

    pub fn builder(&self) -> ClusterBuilder {
        let peers = Peers { root: self.root.clone(), ..Peers::default() };
        let builder = Cluster::builder().regionservers(self.regionservers).peers(peers);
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
    let builder = flags.builder().bear_safe_mode();
    serve::run(flags.serving, builder, settings, |cluster| ReadyMessage {
        subject: "Howdah",
        last_line: format!(
            "The console is at the http address.\nTry: howdah fs --fs {} ls /",
            cluster.endpoints().hdfs
        ),
    })
    .await
}
