//! `howdah up`: a whole cluster, until a signal stops it.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use howdah::{Cluster, ClusterBuilder, Endpoints};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::Outcome;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Flags {
    /// Keep the data here
    #[arg(long, value_name = "DIR", default_value = "howdah-data")]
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
    /// Take free ports instead of Apache's
    #[arg(long)]
    free_ports: bool,
    /// Write the endpoints to this file, as JSON, once the cluster is ready
    #[arg(long, value_name = "FILE")]
    ready_file: Option<PathBuf>,
    /// The IP address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
    listen: IpAddr,
}

impl Flags {
    fn builder(&self, settings: Settings) -> ClusterBuilder {
        let mut builder =
            Cluster::builder().regionservers(self.regionservers).listen(self.listen).free_ports(self.free_ports);
        if !self.temp {
            builder = builder.data_dir(&self.data);
        }
        if let Some(count) = self.datanodes {
            builder = builder.datanodes(count);
        }
        settings.into_iter().fold(builder, |builder, (key, value)| builder.setting(key, value))
    }
}

pub async fn run(flags: Flags, settings: Settings) -> Outcome {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut asked_to_stop = async || tokio::select! { biased; _ = interrupt.recv() => (), _ = terminate.recv() => () };
    // Many systems start a process with room for only 1024 sockets and files. Where this fails, that is what it has.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let ready_file = flags.ready_file.as_deref().map(ReadyFile::claim).transpose()?;
    let cluster = tokio::select! {
        biased;
        () = asked_to_stop() => return Ok(()),
        cluster = flags.builder(settings).start() => cluster?,
    };
    ready_file.iter().try_for_each(|file| file.publish(cluster.endpoints()))?;
    // Nobody may be reading, and that is no reason to stop serving.
    let _ = greet(&cluster, &mut io::stdout());
    tokio::select! {
        biased;
        failure = cluster.failure() => return Err(failure.into()),
        () = asked_to_stop() => drop(ready_file),
    }
    tokio::select! {
        biased;
        stopped = cluster.stop() => Ok(stopped?),
        () = asked_to_stop() => Ok(()),
    }
}

fn greet(cluster: &Cluster, out: &mut impl Write) -> io::Result<()> {
    let Endpoints { hdfs, zookeeper, hbase, .. } = cluster.endpoints();
    writeln!(out, "Howdah is ready, with its data in {}", cluster.data_dir().display())?;
    writeln!(out, "  hdfs       {hdfs}")?;
    if let Some((zookeeper, hbase)) = zookeeper.zip(*hbase) {
        writeln!(out, "  zookeeper  {zookeeper}\n  hbase      {hbase}")?;
    }
    writeln!(out, "Try: howdah fs --fs {hdfs} ls /")
}

/// Exists only while the cluster is ready.
struct ReadyFile<'a>(&'a Path);

impl<'a> ReadyFile<'a> {
    /// Removes what a killed process left, which would tell of a cluster that is not there.
    fn claim(path: &'a Path) -> Outcome<Self> {
        match std::fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(format!("cannot replace {}: {error}", path.display()).into())
            }
            _ => Ok(Self(path)),
        }
    }

    fn publish(&self, endpoints: &Endpoints) -> Outcome {
        let mut served = serde_json::json!({ "hdfs": endpoints.hdfs });
        for (key, address) in [("zookeeper", endpoints.zookeeper), ("hbase", endpoints.hbase)] {
            if let Some(address) = address {
                served[key] = address.to_string().into();
            }
        }
        let mut draft = self.0.as_os_str().to_owned();
        draft.push(".tmp");
        let written = std::fs::write(&draft, format!("{served}\n")).and_then(|()| std::fs::rename(&draft, self.0));
        written.map_err(|error| format!("cannot write {}: {error}", self.0.display()).into())
    }
}

impl Drop for ReadyFile<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.0);
    }
}
