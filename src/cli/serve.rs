//! What every server process does: it starts, says that it is ready, and runs until a signal or a failure.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use howdah::{Cluster, ClusterBuilder};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::Outcome;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Flags {
    /// Take free ports instead of Apache's
    #[arg(long)]
    free_ports: bool,
    /// Write the endpoints to this file, as JSON, once they are ready
    #[arg(long, value_name = "FILE")]
    ready_file: Option<PathBuf>,
    /// The IP address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
    listen: IpAddr,
}

/// What a process says once it is ready.
pub struct Greeting {
    /// Who is ready.
    pub subject: &'static str,
    /// By their keys in the ready file.
    pub endpoints: Vec<(&'static str, String)>,
    pub last_line: String,
}

pub async fn run(
    flags: Flags,
    builder: ClusterBuilder,
    settings: Settings,
    greeting: impl FnOnce(&Cluster) -> Greeting,
) -> Outcome {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut asked_to_stop = async || tokio::select! { biased; _ = interrupt.recv() => (), _ = terminate.recv() => () };
    // Many systems start a process with room for only 1024 sockets and files. Where this fails, that is what it has.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let builder = builder.listen(flags.listen).free_ports(flags.free_ports);
    let builder = settings.into_iter().fold(builder, |builder, (key, value)| builder.setting(key, value));
    let ready_file = flags.ready_file.as_deref().map(ReadyFile::claim).transpose()?;
    let cluster = tokio::select! {
        biased;
        () = asked_to_stop() => return Ok(()),
        cluster = builder.start() => cluster?,
    };
    let greeting = greeting(&cluster);
    ready_file.iter().try_for_each(|file| file.publish(&greeting))?;
    // Nobody may be reading, and that is no reason to stop serving.
    let _ = greeting.print(cluster.data_dir(), &mut io::stdout());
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

impl Greeting {
    fn print(&self, data: &Path, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{} is ready, with its data in {}", self.subject, data.display())?;
        let width = self.endpoints.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
        self.endpoints.iter().try_for_each(|(key, address)| writeln!(out, "  {key:width$}  {address}"))?;
        writeln!(out, "{}", self.last_line)
    }
}

/// Exists only while the process is ready.
struct ReadyFile<'a>(&'a Path);

impl<'a> ReadyFile<'a> {
    /// Removes what a killed process left, which would tell of a server that is not there.
    fn claim(path: &'a Path) -> Outcome<Self> {
        match std::fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(format!("cannot replace {}: {error}", path.display()).into())
            }
            _ => Ok(Self(path)),
        }
    }

    fn publish(&self, greeting: &Greeting) -> Outcome {
        let served = serde_json::to_string(&greeting.endpoints.iter().cloned().collect::<BTreeMap<_, _>>())?;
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
