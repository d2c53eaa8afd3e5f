//! `howdah namenode`, `datanode` and the others: one role of a cluster, until a signal stops it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use howdah::{Cluster, Peers, Role, Root};

use crate::Outcome;
use crate::serve::{self, ReadyMessage};
use crate::settings::Settings;
use crate::up::DEFAULT_DATA;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a NameNode, which keeps the names of the files
    #[command(after_help = "Example:\n  howdah namenode --data /srv/name --listen 10.0.0.1 --secret-file secret")]
    Namenode {
        #[command(flatten)]
        peers: PeersFlag,
        #[command(flatten)]
        flags: Flags,
    },
    /// Run a SecondaryNameNode, which merges a NameNode's journal into an image
    #[command(after_help = "Example:\n  howdah secondary --data /srv/checkpoint --namenode 10.0.0.1:8020")]
    Secondary {
        #[command(flatten)]
        namenode: NameNodeFlag,
        #[command(flatten)]
        flags: Flags,
    },
    /// Run a DataNode, which keeps blocks
    #[command(
        after_help = "Example:\n  howdah datanode --data /srv/blocks --listen 10.0.0.2 --secret-file secret --namenode 10.0.0.1:8020"
    )]
    Datanode {
        /// A NameNode to serve, or those of a group with commas between; repeat it for several [default: that of the settings, or 127.0.0.1:8020]
        #[arg(long, value_name = "HOST:PORT", value_parser = parse_addresses)]
        namenode: Vec<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Run a Master, which keeps the tables' schemas and gives their regions to RegionServers
    #[command(
        after_help = "Example:\n  howdah master --data /srv/master --listen 10.0.0.1 --secret-file secret --namenode 10.0.0.1:8020"
    )]
    Master {
        #[command(flatten)]
        peers: PeersFlag,
        #[command(flatten)]
        storage: StorageFlags,
        #[command(flatten)]
        flags: Flags,
    },
    /// Run a RegionServer, which serves rows
    #[command(
        after_help = "Example:\n  howdah regionserver --listen 10.0.0.2 --secret-file secret --namenode 10.0.0.1:8020 --master 10.0.0.1:16000"
    )]
    Regionserver {
        #[command(flatten)]
        master: MasterFlag,
        #[command(flatten)]
        storage: StorageFlags,
        #[command(flatten)]
        flags: Flags,
    },
    /// Serve WebHDFS, ZooKeeper, Thrift and REST; given --namenode and no --master, WebHDFS alone
    #[command(
        after_help = "Example:\n  howdah gateway --listen 10.0.0.1 --secret-file secret --namenode 10.0.0.1:8020 --master 10.0.0.1:16000"
    )]
    Gateway {
        #[command(flatten)]
        master: MasterFlag,
        #[command(flatten)]
        storage: StorageFlags,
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

#[derive(clap::Args)]
pub struct PeersFlag {
    /// All the servers of this kind, this one too, in the same order on each
    #[arg(long, value_name = "HOST:PORT,...", value_parser = parse_addresses)]
    peers: Option<String>,
}

impl PeersFlag {
    fn group(self) -> Vec<String> {
        self.peers.iter().flat_map(|all| all.split(',')).map(String::from).collect()
    }
}

#[derive(clap::Args)]
pub struct NameNodeFlag {
    /// The NameNode, or those of a group with commas between [default: that of the settings, or 127.0.0.1:8020]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_addresses)]
    namenode: Option<String>,
}

#[derive(clap::Args)]
pub struct MasterFlag {
    /// The Master, or all with commas between [default: that of hbase.masters, or 127.0.0.1:16000]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_addresses)]
    master: Option<String>,
}

#[derive(clap::Args)]
pub struct StorageFlags {
    /// Where the tables are, on any HDFS [default: hbase.rootdir, or /hbase on the NameNode]
    #[arg(long, value_name = "hdfs://HOST:PORT/PATH")]
    root: Option<Root>,
    #[command(flatten)]
    namenode: NameNodeFlag,
}

impl StorageFlags {
    fn peers(self, master: Option<String>) -> Peers {
        Peers { namenodes: Vec::from_iter(self.namenode.namenode), master, root: self.root, ..Peers::default() }
    }
}

pub fn parse_address(text: &str) -> Result<String, &'static str> {
    let address = text.strip_prefix("hdfs://").unwrap_or(text).trim_end_matches('/');
    let is_sound = |(host, port): (&str, &str)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok();
    address.rsplit_once(':').is_some_and(is_sound).then(|| address.into()).ok_or("expected HOST:PORT")
}

fn parse_addresses(text: &str) -> Result<String, &'static str> {
    let addresses: Vec<_> = text.split(',').map(str::trim).map(parse_address).collect::<Result<_, _>>()?;
    (BTreeSet::from_iter(&addresses).len() == addresses.len()).then(|| addresses.join(",")).ok_or("one is given twice")
}

pub async fn run(command: Command, settings: Settings) -> Outcome {
    let serving = |namenodes| Peers { namenodes, ..Peers::default() };
    let (role, subject, mut peers, flags) = match command {
        Command::Namenode { peers, flags } => {
            (Role::NameNode, "The NameNode", Peers { group: peers.group(), ..Peers::default() }, flags)
        }
        Command::Secondary { namenode, flags } => {
            (Role::Secondary, "The Secondary", serving(Vec::from_iter(namenode.namenode)), flags)
        }
        Command::Datanode { namenode, flags } => (Role::DataNode(0), "The DataNode", serving(namenode), flags),
        Command::Master { peers, storage, flags } => {
            (Role::Master, "The Master", Peers { group: peers.group(), ..storage.peers(None) }, flags)
        }
        Command::Regionserver { master, storage, flags } => {
            (Role::RegionServer(0), "The RegionServer", storage.peers(master.master), flags)
        }
        Command::Gateway { master, storage, flags } => {
            (Role::Gateway, "The gateway", storage.peers(master.master), flags)
        }
    };
    peers.namenodes.sort();
    peers.namenodes.dedup();
    let master = peers.master.as_ref().map(|master| format!(" --hbase {master}")).unwrap_or_default();
    let root = peers.root.as_ref().map(|root| format!("--root {root}"));
    let data = flags.data.unwrap_or_else(|| Path::new(DEFAULT_DATA).join(role.to_string()));
    let builder = Cluster::builder().data_dir(data).alone(role).peers(peers);
    serve::run(flags.serving, builder, settings, |cluster| {
        let (hdfs, own) = (&cluster.endpoints().hdfs, cluster.advertised());
        let address = |key| own.iter().find(|(other, _)| *other == key).map_or("", |(_, address)| address);
        let [namenodes, ..] = cluster.machines();
        let next = match role {
            Role::NameNode if !namenodes.is_empty() => format!("howdah datanode --namenode {}", namenodes.join(",")),
            Role::NameNode => format!("howdah datanode --namenode {}", address("hdfs").trim_start_matches("hdfs://")),
            Role::Master => {
                let storage = root.unwrap_or_else(|| format!("--namenode {}", hdfs.trim_start_matches("hdfs://")));
                format!("howdah regionserver --master {} {storage}", address("hbase"))
            }
            Role::RegionServer(_) => format!("howdah table{master} list"),
            Role::Gateway => format!("curl '{}/webhdfs/v1/?op=LISTSTATUS'", address("http")),
            _ => format!("howdah fs --fs {hdfs} ls /"),
        };
        ReadyMessage { subject, last_line: format!("Try: {next}") }
    })
    .await
}
