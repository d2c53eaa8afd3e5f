//! Taking DataNodes out of service, and back into it.

use std::time::Duration;

use howdah::fs::FileSystem;
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::hdfs::list_open_files::Selection;
use howdah_protocol::hdfs::{EvictWriters, SetExcluded};

use super::datanodes::{self, Datanode};
use super::output::{Output, shown};
use super::{Outcome, Verdict, is_not_served, leases, namenode, wait_until};
use crate::table::Failure;

const EXAMPLES: &str = "\
Examples:
  howdah admin decommission 10.0.0.7:9866 --wait
  howdah admin decommission node7 node8 --evict-writers

A node can be stopped once it is decommissioned. Running the command again does no harm, and shows how far it is.";

/// Have the blocks of DataNodes copied to others, so that they can be stopped for good
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Decommission {
    #[command(flatten)]
    leaving: Leaving,
}

/// Let DataNodes be stopped for a while, copying only the blocks that no other node has
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah admin maintenance 10.0.0.7:9866 --for 2h --wait")]
pub struct Maintenance {
    #[command(flatten)]
    leaving: Leaving,
    /// They are in service again after this time, such as 30m or 2h, unless they are recommissioned sooner
    #[arg(long = "for", value_name = "TIME", value_parser = crate::table::parse_time)]
    time: Duration,
}

#[derive(clap::Args)]
struct Leaving {
    /// HOST:PORT, a host that has one DataNode, or a UUID
    #[arg(required = true, value_name = "DATANODE")]
    names: Vec<String>,
    /// Break the pipelines of open files, such as the tables' logs, so that their writers go on with other nodes
    #[arg(long)]
    evict_writers: bool,
    /// Return only when they can be stopped
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long, with status 3
    #[arg(long, requires = "wait", value_name = "SECONDS")]
    timeout: Option<u64>,
}

/// Put DataNodes back in service, during or after their decommissioning or maintenance
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah admin recommission 10.0.0.7:9866")]
pub struct Recommission {
    /// HOST:PORT, a host that has one DataNode, or a UUID
    #[arg(required = true, value_name = "DATANODE")]
    names: Vec<String>,
}

impl Decommission {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        self.leaving.run(None, fs, out).await
    }
}

impl Maintenance {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        self.leaving.run(Some(self.time), fs, out).await
    }
}

impl Leaving {
    async fn run(self, time: Option<Duration>, fs: &FileSystem, out: &mut Output) -> Outcome {
        let mut nodes = set_excluded(fs, &self.names, true, time).await?;
        let goal = time.map_or(Standing::Decommissioned, |_| Standing::InMaintenance);
        let are_done = |nodes: &[Datanode]| nodes.iter().all(|node| node.is(goal));
        for node in nodes.iter().filter(|node| self.evict_writers && node.is_live) {
            fs.client().call_datanode(&node.info.id, EvictWriters {}).await.map_err(|error| node.blame(error))?;
        }
        if !are_done(&nodes) {
            name_obstacles(fs, self.evict_writers, out).await?;
        }
        let look = async || {
            update(fs, &mut nodes).await?;
            match nodes.iter().find(|node| node.is(Standing::InService)) {
                Some(node) => Err(format!("{} has been put back in service", shown(node.address())).into()),
                None => Ok(are_done(&nodes)),
            }
        };
        let is_good = !self.wait || wait_until(self.timeout, look).await?;
        print(&nodes, out)?;
        Ok(Verdict::good_if(is_good))
    }
}

impl Recommission {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        print(&set_excluded(fs, &self.names, false, None).await?, out)?;
        Ok(Verdict::Good)
    }
}

/// Gives the nodes as they are afterwards.
async fn set_excluded(
    fs: &FileSystem,
    names: &[String],
    excluded: bool,
    time: Option<Duration>,
) -> Outcome<Vec<Datanode>> {
    let mut nodes = datanodes::named(fs, names).await?;
    if excluded {
        let is_named = |other: &Datanode| nodes.iter().any(|node| node.info.id.uuid == other.info.id.uuid);
        let stays = |node: &Datanode| node.is_live && node.is(Standing::InService) && !is_named(node);
        // The NameNode would refuse only the last of them.
        if nodes.len() > 1 && !datanodes::all(fs).await?.iter().any(stays) {
            return Err("no live DataNode would stay in service to take their blocks; start one first".into());
        }
    }
    for node in &nodes {
        let (is_excluded, maintenance_millis) =
            (!node.is(Standing::InService), time.map(|time| time.as_millis() as u64));
        match fs
            .client()
            .call(SetExcluded { datanode_uuid: node.info.id.uuid.clone(), excluded, maintenance_millis })
            .await
        {
            Err(error) if is_not_served(&error) && is_excluded == excluded => {}
            Err(error) if is_not_served(&error) => return Err(needs_the_file(node, excluded)),
            outcome => drop(outcome?),
        }
    }
    update(fs, &mut nodes).await.map(|()| nodes)
}

fn needs_the_file(node: &Datanode, excluded: bool) -> Failure {
    let (address, (verb, preposition)) =
        (shown(node.address()), if excluded { ("Put", "in") } else { ("Take", "out of") });
    Failure::from("only Howdah's NameNode can be told this over the network").and(format_args!(
        "{verb} {address} {preposition} the file of dfs.hosts.exclude on the NameNode's machine, and run \
         `howdah admin refresh-nodes`."
    ))
}

/// A node that a restarted NameNode does not know yet stays as it was last seen.
async fn update(fs: &FileSystem, nodes: &mut [Datanode]) -> Outcome<()> {
    for fresh in datanodes::all(fs).await? {
        if let Some(node) = nodes.iter_mut().find(|node| node.info.id.uuid == fresh.info.id.uuid) {
            *node = fresh;
        }
    }
    Ok(())
}

async fn name_obstacles(fs: &FileSystem, has_evicted: bool, out: &mut Output) -> Outcome<()> {
    if namenode::is_in_safe_mode(fs).await? {
        out.note("no block is copied while the NameNode is in safe mode");
    }
    if let files @ [first, ..] = &leases::list(fs, "/", Selection::BlockingDecommission).await?[..] {
        let advice = if has_evicted { "" } else { " --evict-writers makes their writers move on." };
        out.note(format_args!(
            "decommissioning waits for the writers of {} open file(s), such as {}\n\
             `howdah admin open-files --blocking-decommission` lists them.{advice}",
            files.len(),
            shown(&first.path)
        ));
    }
    Ok(())
}

fn print(nodes: &[Datanode], out: &mut Output) -> Outcome<()> {
    out.list(nodes, datanodes::HEADINGS, Datanode::row, Datanode::object)
}
