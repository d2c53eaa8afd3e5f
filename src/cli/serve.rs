//! What every server process does: it starts, says that it is ready, and runs until a signal or a failure.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use howdah::{Auth, Cluster, ClusterBuilder};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::Outcome;
use crate::settings::Settings;

const DESCRIPTORS_AT_START: i32 = 1024;

#[derive(clap::Args)]
pub struct Flags {
    /// Take free ports instead of Apache's
    #[arg(long)]
    pub free_ports: bool,
    /// Write the endpoints to this file, as JSON, once they are ready
    #[arg(long, value_name = "FILE")]
    ready_file: Option<PathBuf>,
    /// The IP address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
    listen: IpAddr,
    /// The name or IP address that clients are told [default: the one that each came by]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// Tell clients OUTER for the port INNER, to which it is forwarded; repeat it for each
    #[arg(long, value_name = "INNER=OUTER", value_parser = parse_port_pair)]
    advertise_port: Vec<(u16, u16)>,
    /// How clients prove who they are [default: kerberos if the settings say so, token beyond loopback, or none]
    #[arg(long, value_name = "none|token|kerberos")]
    auth: Option<Auth>,
    /// What servers prove themselves to each other with; the same on each machine [default for a lone up: its own]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// Let the cluster be broken on purpose, through the HTTP port: see `howdah fault`
    #[arg(long)]
    faults: bool,
}

fn parse_port_pair(text: &str) -> Result<(u16, u16), &'static str> {
    let port = |text: &str| text.parse().ok().filter(|port| *port > 0);
    let pair = text.split_once('=').and_then(|(inner, outer)| port(inner).zip(port(outer)));
    pair.ok_or("expected two ports, such as 9866=19866")
}

impl Flags {
    pub async fn start(
        &self,
        builder: ClusterBuilder,
        settings: Settings,
    ) -> Outcome<(Cluster, Option<ReadyFile<'_>>)> {
        // Many systems start a process with room for only 1024 sockets and files. Where this fails, that is what it
        // has.
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        // Once a process has threads, Linux stalls it for milliseconds each time that its table of descriptors doubles.
        let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), DESCRIPTORS_AT_START - 1);

        let builder = builder.listen(self.listen).free_ports(self.free_ports).faults(self.faults);
        let builder = self.auth.into_iter().fold(builder, ClusterBuilder::auth);
        let builder = self.secret_file.iter().fold(builder, ClusterBuilder::secret_file);
        let builder = self.advertise.iter().fold(builder, ClusterBuilder::advertise);
        let builder = self.advertise_port.iter().fold(builder, |builder, pair| builder.advertise_port(pair.0, pair.1));
        let builder = settings.iter().fold(builder, |builder, (key, value)| builder.setting(key, value));
        let mut ready_file = self.ready_file.as_deref().map(ReadyFile::claim).transpose()?;
        let cluster = builder.start().await?;
        let conf = write_client_conf(&cluster, ready_file.is_some()).await;
        ready_file.iter_mut().for_each(|file| file.conf = conf.clone());
        ready_file.iter().try_for_each(|file| file.publish(&cluster, cluster.safe_mode()))?;
        Ok((cluster, ready_file))
    }
}

/// Gives the full path of the directory. The cluster can do without it, and the disk may be full.
async fn write_client_conf(cluster: &Cluster, has_ready_file: bool) -> Option<PathBuf> {
    let is_needed = has_ready_file || cluster.guard().is_some() || !cluster.machines()[0].is_empty();
    let directory = std::path::absolute(cluster.client_conf_dir()).ok().filter(|_| is_needed && cluster.is_whole())?;
    cluster.write_client_conf(&directory).await.inspect_err(|error| log::warn!("{error}")).ok().map(|_| directory)
}

/// What a process says once it is ready, around its endpoints.
pub struct ReadyMessage {
    /// Who is ready.
    pub subject: &'static str,
    pub last_line: String,
}

pub async fn run(
    flags: Flags,
    builder: ClusterBuilder,
    settings: Settings,
    greeting: impl FnOnce(&Cluster) -> ReadyMessage,
) -> Outcome {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut asked_to_stop = async || tokio::select! { biased; _ = interrupt.recv() => (), _ = terminate.recv() => () };
    let (cluster, ready_file) = tokio::select! {
        biased;
        () = asked_to_stop() => return Ok(()),
        started = flags.start(builder, settings) => started?,
    };
    tokio::select! {
        biased;
        ended = cluster.ended() => ended?,
        failure = announce(&cluster, ready_file.as_ref(), greeting(&cluster)) => return failure,
        () = asked_to_stop() => {}
    }
    drop(ready_file);
    tokio::select! {
        biased;
        stopped = cluster.stop() => Ok(stopped?),
        () = asked_to_stop() => Ok(()),
    }
}

/// Says what is served, and says it again when that changes. Returns only an error. Nobody may be reading, and that is
/// no reason to stop serving.
async fn announce(cluster: &Cluster, ready_file: Option<&ReadyFile<'_>>, greeting: ReadyMessage) -> Outcome {
    let mut trouble = None;
    if let Some(cause) = cluster.safe_mode() {
        let admin = format!("howdah admin --fs {}", cluster.endpoints().hdfs);
        let advice = cause.replace("howdah admin", &admin);
        let last_line = format!("{advice}\nFiles can be read. The rest starts when safe mode ends.\nTry: {admin} fsck");
        let _ = ReadyMessage { last_line, ..greeting }.print("is in safe mode", cluster, &mut io::stdout());
        // The files that keep the tables from starting can be mended only while the file system is served.
        trouble = cluster.outlast_safe_mode().await.err().map(|error| error.to_string());
        // The token for the tables names their id, which was not known.
        write_client_conf(cluster, ready_file.is_some()).await;
        ready_file.iter().try_for_each(|file| file.publish(cluster, trouble.as_deref()))?;
    }
    match trouble {
        Some(cause) => log::error!("{cause}. The file system goes on without the tables, until the next start"),
        None => drop(greeting.print("is ready", cluster, &mut io::stdout())),
    }
    std::future::pending().await
}

impl ReadyMessage {
    fn print(&self, state: &str, cluster: &Cluster, out: &mut impl Write) -> io::Result<()> {
        let (data, endpoints) = (Some(cluster.data_dir()).filter(|data| data.exists()), cluster.advertised());
        let place = data.map(|data| format!(", with its data in {}", data.display())).unwrap_or_default();
        writeln!(out, "{} {state}{place}", self.subject)?;
        let width = endpoints.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
        endpoints.iter().try_for_each(|(key, address)| writeln!(out, "  {key:width$}  {address}"))?;
        if cluster.guard().is_some() && cluster.is_whole() {
            let script = Path::new(".").join(cluster.client_conf_dir()).join("env");
            writeln!(out, "Clients need credentials. A shell here gets its settings by: . {}", script.display())?;
        }
        writeln!(out, "{}", self.last_line)
    }
}

/// Exists only while the process serves.
pub struct ReadyFile<'a> {
    path: &'a Path,
    /// The directory of the site files for clients.
    conf: Option<PathBuf>,
}

impl<'a> ReadyFile<'a> {
    /// Removes what a killed process left, which would tell of a server that is not there.
    fn claim(path: &'a Path) -> Outcome<Self> {
        match std::fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(format!("cannot replace {}: {error}", path.display()).into())
            }
            _ => Ok(Self { path, conf: None }),
        }
    }

    /// `trouble` is why only part of the cluster serves.
    fn publish(&self, cluster: &Cluster, trouble: Option<&str>) -> Outcome {
        let entries = cluster.advertised().into_iter().chain(trouble.map(|cause| ("trouble", cause.into())));
        let entries = entries.chain(self.conf.iter().map(|conf| ("conf", conf.display().to_string())));
        let served = serde_json::to_string(&BTreeMap::from_iter(entries))?;
        let mut draft = self.path.as_os_str().to_owned();
        draft.push(".tmp");
        let written = std::fs::write(&draft, format!("{served}\n")).and_then(|()| std::fs::rename(&draft, self.path));
        written.map_err(|error| format!("cannot write {}: {error}", self.path.display()).into())
    }
}

impl Drop for ReadyFile<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.path);
    }
}
