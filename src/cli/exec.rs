//! `howdah exec`: a temporary cluster for one command.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::ffi::OsString;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use howdah::client_conf::Variables;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::{Cause, Origin};
use tokio::sync::mpsc;

use crate::settings::Settings;
use crate::{Outcome, up};

/// As `env`, `timeout` and `docker run` have them.
const NO_CLUSTER: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: u8 = 128;

#[derive(clap::Args)]
#[group(id = "exec")]
#[command(after_help = "\
The command gets HADOOP_CONF_DIR and HBASE_CONF_DIR, and the endpoints in HOWDAH_HDFS, HOWDAH_HTTP, HOWDAH_ZOOKEEPER,
HOWDAH_HBASE, HOWDAH_THRIFT and HOWDAH_REST. With --auth it also gets the superuser's credentials, or a ticket of a
temporary KDC. The exit status is the command's, or 125 if the cluster did not start.

Examples:
  howdah exec -- pytest
  howdah exec --auth kerberos -- hadoop fs -ls /
  howdah exec --from fixtures/cluster --faults -- mvn verify")]
pub struct Flags {
    #[command(flatten)]
    cluster: up::Flags,
    /// The command and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// `given_conf` is the directory that `settings` came from.
pub async fn run(flags: Flags, settings: Settings, given_conf: Option<PathBuf>) -> ExitCode {
    ExitCode::from(supervise(flags, settings, given_conf).await.unwrap_or_else(|error| {
        eprintln!("howdah: {error}");
        NO_CLUSTER
    }))
}

async fn supervise(
    Flags { cluster: mut flags, command }: Flags,
    settings: Settings,
    given_conf: Option<PathBuf>,
) -> Outcome<u8> {
    (flags.temp, flags.serving.free_ports) = (true, true);
    let mut signals = watch_signals()?;
    let (cluster, ready_file) = tokio::select! {
        biased;
        Some(origin) = signals.recv() => return Ok(SIGNALLED + origin.signal as u8),
        started = flags.serving.start(flags.builder(), settings) => started?,
    };
    let conf = tempfile::Builder::new().prefix("howdah-conf-").permissions(Permissions::from_mode(0o700)).tempdir()?;
    let variables = cluster.write_client_conf(conf.path()).await?;
    given_conf.iter().try_for_each(|given| link_other_site_files(given, conf.path()))?;

    let mut child = Command::new(&command[0]);
    Variables::TO_REMOVE.iter().fold(&mut child, Command::env_remove).args(&command[1..]).envs(variables.values);
    let status = match child.spawn() {
        Ok(child) => wait(child, &mut signals).await?,
        Err(error) => {
            eprintln!("howdah: cannot run {:?}: {error}", command[0]);
            if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
        }
    };
    drop(ready_file);
    if flags.keeps_data() {
        cluster.stop().await?;
    }
    Ok(status)
}

/// Such as `mapred-site.xml`, with what it may include. Scripts are left out, since they name another machine's paths.
fn link_other_site_files(given: &Path, conf: &Path) -> io::Result<()> {
    for entry in std::fs::read_dir(std::path::absolute(given)?)? {
        let entry = entry?;
        let link = conf.join(entry.file_name());
        if link.extension().is_some_and(|it| it == "xml") && !link.exists() {
            std::os::unix::fs::symlink(entry.path(), link)?;
        }
    }
    Ok(())
}

fn watch_signals() -> io::Result<mpsc::Receiver<Origin>> {
    let mut signals = SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || signals.forever().try_for_each(|origin| sender.blocking_send(origin)));
    Ok(receiver)
}

/// The child is reaped only here, so its id cannot pass to another process while signals are sent to it.
async fn wait(mut child: std::process::Child, signals: &mut mpsc::Receiver<Origin>) -> io::Result<u8> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status.code().map_or(SIGNALLED + status.signal().unwrap_or(0) as u8, |code| code as u8));
        }
        let origin = signals.recv().await.ok_or(io::ErrorKind::BrokenPipe)?;
        // A terminal sends Ctrl-C to the command too, and a second one would cut its clean-up short.
        let has_it = matches!(origin.signal, SIGINT | SIGQUIT) && origin.cause == Cause::Kernel;
        if let Some(signal) = Signal::from_named_raw(origin.signal).filter(|_| origin.signal != SIGCHLD && !has_it) {
            kill_process(Pid::from_child(&child), signal)?;
        }
    }
}
