//! `chmod`, `chown`, `chgrp` and `setrep`.

use std::time::Duration;

use super::mode::ModeChange;
use super::paths::Entry;
use super::shell::Shell;
use crate::Outcome;

/// Between two looks at a file's replicas.
const REPLICATION_PAUSE: Duration = Duration::from_millis(250);
/// Hadoop looks every ten seconds, and prints a dot each time.
const LOOKS_A_DOT: u32 = 40;
const FEWER_WARNING: &str = "\nWARNING: the waiting time may be long for DECREASING the number of replications.\n";

/// Change the mode of paths
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah fs chmod 1777 /tmp\n  howdah fs chmod -R go+rX /reports")]
pub struct Chmod {
    /// Everything below, too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Such as 640, or u+x,go-w
    #[arg(allow_hyphen_values = true)]
    mode: ModeChange,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Chmod {
    pub async fn run(self, shell: &Shell) -> Outcome {
        if self.mode.names_a_class_twice() {
            shell.note(
                "as in Hadoop, only the last clause for each of u, g and o counts: run chmod again for the others",
            );
        }
        let change = async |Entry { status, .. }: &Entry| match self.mode.apply(status.permission, status.is_dir) {
            mode if mode == status.permission => Ok(()),
            mode => Ok(shell.fs.set_permission(&status.path, mode).await?),
        };
        shell.visit(&self.paths, self.recursive, change).await
    }
}

/// Change the owner of paths, their group, or both
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs chown -R ada:staff /user/ada")]
pub struct Chown {
    /// Everything below, too
    #[arg(short = 'R', long)]
    recursive: bool,
    #[arg(value_name = "[OWNER][:GROUP]", value_parser = parse_owners)]
    owners: (String, String),
    #[arg(required = true)]
    paths: Vec<String>,
}

fn parse_owners(text: &str) -> Result<(String, String), &'static str> {
    let (owner, group) = text.split_once(':').unwrap_or((text, ""));
    let is_sound = !(owner.is_empty() && group.is_empty() || group.contains(':') || text.contains(char::is_control));
    is_sound.then(|| (owner.into(), group.into())).ok_or("expected OWNER, OWNER:GROUP or :GROUP")
}

impl Chown {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let change = async |Entry { status, .. }: &Entry| {
            // Only the superuser may name an owner, so one that would stay the same is left out.
            let owner = Some(self.owners.0.as_str()).filter(|owner| !owner.is_empty() && *owner != status.owner);
            let group = Some(self.owners.1.as_str()).filter(|group| !group.is_empty() && *group != status.group);
            if owner.or(group).is_none() { Ok(()) } else { Ok(shell.fs.set_owner(&status.path, owner, group).await?) }
        };
        shell.visit(&self.paths, self.recursive, change).await
    }
}

/// Change the group of paths
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs chgrp -R staff /reports")]
pub struct Chgrp {
    /// Everything below, too
    #[arg(short = 'R', long)]
    recursive: bool,
    #[arg(value_parser = |group: &str| parse_owners(&format!(":{group}")).map_err(|_| "expected a group's name"))]
    group: (String, String),
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Chgrp {
    pub async fn run(self, shell: &Shell) -> Outcome {
        Chown { recursive: self.recursive, owners: self.group, paths: self.paths }.run(shell).await
    }
}

/// Set how many replicas files have, in whole trees
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs setrep -w 2 /archive")]
pub struct Setrep {
    /// Wait until every block has that many, which takes that many DataNodes
    #[arg(short, long)]
    wait: bool,
    /// It holds anyway.
    #[arg(short = 'R', hide = true)]
    recursive: bool,
    #[arg(value_parser = clap::value_parser!(u16).range(1..=32767))]
    replicas: u16,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Setrep {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let mut awaited = Vec::new();
        let change = async |entry: &Entry| {
            if entry.status.is_dir {
                return Ok(());
            }
            shell.fs.set_replication(entry.path(), self.replicas).await?;
            awaited.extend(self.wait.then(|| (entry.shown.clone(), entry.path().to_owned())));
            shell.remark(format_args!("Replication {} set: {}", self.replicas, entry.shown))
        };
        shell.visit(&self.paths, true, change).await?;
        for (shown, path) in awaited {
            shell.show(&format!("Waiting for {} ...", shell.for_screen(shown)))?;
            let is_done = shell.tolerate(self.wait_for(shell, &path).await)?.is_some();
            shell.show(if is_done { " done\n" } else { "\n" })?;
        }
        Ok(())
    }

    async fn wait_for(&self, shell: &Shell, path: &str) -> Outcome {
        let (wanted, mut has_warned) = (usize::from(self.replicas), false);
        for look in (0..LOOKS_A_DOT).cycle() {
            let mut counts = shell.fs.block_locations(path).await?.into_iter().map(|block| block.datanodes.len());
            let Some(count) = counts.find(|count| *count != wanted) else { break };
            if count > wanted && !std::mem::replace(&mut has_warned, true) {
                shell.show(FEWER_WARNING)?;
            }
            if look == 0 {
                shell.show(".")?;
            }
            tokio::time::sleep(REPLICATION_PAUSE).await;
        }
        Ok(())
    }
}
