//! `howdah up`: a whole cluster, until a signal stops it.

use std::path::PathBuf;

use howdah::{Cluster, Endpoints};

use crate::Outcome;
use crate::serve::{self, Greeting};
use crate::settings::Settings;

pub const DEFAULT_DATA: &str = "howdah-data";

#[derive(clap::Args)]
#[group(id = "up")]
pub struct Flags {
    /// Keep the data here
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// Keep the data in a temporary directory, and remove it at the end
    #[arg(long, conflicts_with = "data")]
    temp: bool,
    /// How many DataNodes [default: as many as the data has, or 1]
    #[arg(long, value_name = "N")]
    datanodes: Option<usize>,
    /// How many RegionServers; 0 leaves the tables out
    #[arg(long, value_name = "N", default_value_t = 1)]
    regionservers: usize,
    #[command(flatten)]
    serving: serve::Flags,
}

pub async fn run(flags: Flags, settings: Settings) -> Outcome {
    let mut builder = Cluster::builder().regionservers(flags.regionservers);
    if !flags.temp {
        builder = builder.data_dir(flags.data);
    }
    if let Some(count) = flags.datanodes {
        builder = builder.datanodes(count);
    }
    serve::run(flags.serving, builder, settings, |cluster| {
        let Endpoints { hdfs, zookeeper, hbase, .. } = cluster.endpoints();
        let mut endpoints = vec![("hdfs", hdfs.clone())];
        endpoints.extend(zookeeper.map(|address| ("zookeeper", address.to_string())));
        endpoints.extend(hbase.map(|address| ("hbase", address.to_string())));
        Greeting { subject: "Howdah", endpoints, last_line: format!("Try: howdah fs --fs {hdfs} ls /") }
    })
    .await
}
