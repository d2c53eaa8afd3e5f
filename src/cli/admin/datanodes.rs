//! The DataNodes as their NameNode knows them, and orders to them.

use futures::{StreamExt, stream};
use howdah::fs::FileSystem;
use howdah_dfs_client::DfsClient;
use howdah_protocol::group::GetMembers;
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::hdfs::get_datanode_report::Selection;
use howdah_protocol::hdfs::{DatanodeInfo, GetDatanodeReport, RefreshNodes, TriggerBlockReport};
use serde_json::{Value, json};

use super::output::{Output, or_dash, shown, size};
use super::{Outcome, Verdict};
use crate::table::Failure;

const CALLS_AT_ONCE: usize = 16;
pub const HEADINGS: [&str; 9] = ["DATANODE", "STATE", "SERVICE", "RACK", "CAPACITY", "USED", "FREE", "BLOCKS", "UUID"];

pub struct Datanode {
    pub info: DatanodeInfo,
    pub is_live: bool,
}

impl Datanode {
    pub fn address(&self) -> String {
        self.info.id.link_name()
    }

    pub fn is(&self, wanted: Standing) -> bool {
        self.info.standing() == wanted
    }

    pub fn service(&self) -> &'static str {
        match self.info.standing() {
            Standing::InService => "in-service",
            Standing::Decommissioning => "decommissioning",
            Standing::Decommissioned => "decommissioned",
            Standing::EnteringMaintenance => "entering-maintenance",
            Standing::InMaintenance => "maintenance",
        }
    }

    pub fn row(&self) -> [String; 9] {
        let info = &self.info;
        [
            shown(self.address()),
            if self.is_live { "live" } else { "dead" }.into(),
            self.service().into(),
            shown(info.rack()),
            size(info.capacity()),
            size(info.used()),
            size(info.remaining()),
            or_dash(info.replicas),
            shown(&info.id.uuid),
        ]
    }

    pub fn object(&self) -> Value {
        let info = &self.info;
        json!({
            "address": self.address(),
            "host": info.id.host,
            "uuid": info.id.uuid,
            "live": self.is_live,
            "service": self.service(),
            "rack": info.rack,
            "capacity": info.capacity(),
            "used": info.used(),
            "remaining": info.remaining(),
            "blocks": info.replicas,
            "last_contact_millis": info.last_update(),
        })
    }

    pub fn blame(&self, error: howdah::fs::Error) -> Failure {
        Failure::from(error).at(format_args!("the DataNode {}", shown(self.address())))
    }

    fn answers_to(&self, name: &str) -> bool {
        let id = &self.info.id;
        let on_host =
            |host: &String| [host.clone(), format!("{host}:{}", id.transfer_port), format!("{host}:{}", id.ipc_port)];
        let mut names = [&id.ip, &id.host].into_iter().flat_map(on_host).chain([id.uuid.clone()]);
        names.any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// The live ones first, each kind in the order of their addresses.
pub async fn all(fs: &FileSystem) -> Outcome<Vec<Datanode>> {
    let mut nodes = Vec::new();
    for (selection, is_live) in [(Selection::Live, true), (Selection::Dead, false)] {
        let mut found = fs.client().call(GetDatanodeReport { selection: selection.into() }).await?.nodes;
        found.sort_by_key(|info| (info.id.ip.clone(), info.id.transfer_port));
        nodes.extend(found.into_iter().map(|info| Datanode { info, is_live }));
    }
    Ok(nodes)
}

/// Fails unless each name fits just one node.
pub async fn named(fs: &FileSystem, names: &[String]) -> Outcome<Vec<Datanode>> {
    let mut nodes = all(fs).await?;
    for name in names {
        let fitting: Vec<_> = nodes.iter().filter(|node| node.answers_to(name)).collect();
        let spelled = |node: &&Datanode| format!("{} ({})", shown(node.address()), shown(&node.info.id.uuid));
        match fitting.len() {
            0 => return Err(format!("no DataNode is called {name:?}; `howdah admin report` lists them").into()),
            1 => {}
            _ => {
                let choices = fitting.iter().map(spelled).collect::<Vec<_>>().join(", ");
                return Err(format!("{name:?} fits several DataNodes; name one by its port or UUID: {choices}").into());
            }
        }
    }
    nodes.retain(|node| names.iter().any(|name| node.answers_to(name)));
    Ok(nodes)
}

pub async fn refresh(fs: &FileSystem, out: &mut Output) -> Outcome {
    fs.client().call(RefreshNodes {}).await?;
    // Each NameNode of a group reads the files of its own machine, and one that is down does so when it starts.
    let members = fs.client().call(GetMembers {}).await.map(|list| list.members).unwrap_or_default();
    for member in members.iter().filter(|member| !member.address.is_empty() && member.presence.is_some()) {
        DfsClient::visiting(fs, Some(&format!("hdfs://{}", member.address)), None)?.call(RefreshNodes {}).await?;
    }
    out.list(&all(fs).await?, HEADINGS, Datanode::row, Datanode::object)?;
    Ok(Verdict::Good)
}

/// Have DataNodes report their blocks now
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  howdah admin block-report\n  howdah admin block-report --incremental 10.0.0.7:9866"
)]
pub struct BlockReport {
    /// HOST:PORT, a host that has one DataNode, or a UUID [default: all that are live]
    #[arg(value_name = "DATANODE")]
    names: Vec<String>,
    /// Send only the changes that are waiting, not the list of all blocks
    #[arg(long)]
    incremental: bool,
}

impl BlockReport {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        let nodes = match &self.names[..] {
            [] => all(fs).await?.into_iter().filter(|node| node.is_live).collect(),
            names => named(fs, names).await?,
        };
        if nodes.is_empty() {
            return Err("no DataNode is live; start one with `howdah datanode`".into());
        }
        let request = TriggerBlockReport { incremental: self.incremental, namenode: None };
        let kind = if self.incremental { "incremental" } else { "full" };
        let calls =
            nodes.iter().map(async |node| (node, fs.client().call_datanode(&node.info.id, request.clone()).await));
        let (mut replies, mut failures) = (stream::iter(calls).buffered(CALLS_AT_ONCE), Vec::new());
        while let Some((node, reply)) = replies.next().await {
            let address = node.address();
            match reply {
                Ok(_) => out.print(
                    format_args!("{} will send its {kind} report.", shown(&address)),
                    json!({"address": address, "report": kind}),
                )?,
                Err(error) => failures.push(node.blame(error)),
            }
        }
        failures.into_iter().reduce(|all, next| all.and(next.message)).map_or(Ok(Verdict::Good), Err)
    }
}
