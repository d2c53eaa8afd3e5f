//! `howdah namenode`, `secondary` and `datanode`: one role of a cluster, until a signal stops it.

use std::path::{Path, PathBuf};

use howdah::{Cluster, Role};

use crate::Outcome;
use crate::serve::{self, Greeting};
use crate::settings::Settings;
use crate::up::DEFAULT_DATA;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a NameNode, which keeps the names of the files
    Namenode(Flags),
    /// Run a SecondaryNameNode, which merges a NameNode's journal into an image
    Secondary {
        /// Its NameNode [default: that of the settings, or 127.0.0.1:8020]
        #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
        namenode: Option<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Run a DataNode, which keeps blocks
    Datanode {
        /// A NameNode to serve; repeat it for several [default: that of the settings, or 127.0.0.1:8020]
        #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
        namenode: Vec<String>,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(clap::Args)]
#[group(id = "role")]
pub struct Flags {
    /// Keep the data here [default: where `howdah up` keeps this role's]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    serving: serve::Flags,
}

fn parse_address(text: &str) -> Result<String, &'static str> {
    let address = text.strip_prefix("hdfs://").unwrap_or(text).trim_end_matches('/');
    let is_sound = |(host, port): (&str, &str)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok();
    address.rsplit_once(':').is_some_and(is_sound).then(|| address.into()).ok_or("expected HOST:PORT")
}

pub async fn run(command: Command, settings: Settings) -> Outcome {
    let (role, subject, mut namenodes, flags) = match command {
        Command::Namenode(flags) => (Role::NameNode, "The NameNode", Vec::new(), flags),
        Command::Secondary { namenode, flags } => (Role::Secondary, "The Secondary", Vec::from_iter(namenode), flags),
        Command::Datanode { namenode, flags } => (Role::DataNode(0), "The DataNode", namenode, flags),
    };
    namenodes.sort();
    namenodes.dedup();
    let data = flags.data.unwrap_or_else(|| Path::new(DEFAULT_DATA).join(role.to_string()));
    let builder = Cluster::builder().data_dir(data).alone(role, namenodes);
    serve::run(flags.serving, builder, settings, |cluster| {
        let (hdfs, addresses) = (&cluster.endpoints().hdfs, cluster.addresses(role));
        let (endpoints, last_line) = if role == Role::NameNode {
            (vec![("hdfs", hdfs.clone())], format!("Try: howdah datanode --namenode {}", addresses[0]))
        } else {
            let ports = ["datanode", "datanode_ipc"].into_iter().zip(addresses.iter().map(ToString::to_string));
            (ports.collect(), format!("Try: howdah fs --fs {hdfs} ls /"))
        };
        Greeting { subject, endpoints, last_line }
    })
    .await
}
