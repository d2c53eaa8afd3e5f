//! The clusters to which this one replicates.

use std::time::Duration;

use howdah::table::{Admin, Peer};
use serde_json::json;

use super::{Failure, Outcome, Output};
use crate::fs::{layout, printable};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send another cluster all later writes to the families whose REPLICATION_SCOPE is 1
    #[command(after_help = "Examples:
  howdah table peer add west zk1,zk2,zk3:2181:/hbase
  howdah table peer add west hbase+rpc://10.1.0.1:16000 --disabled --set hadoop.token.files=/etc/howdah/west.token")]
    Add {
        id: String,
        /// The other cluster's ZooKeeper, or its Masters
        cluster_key: String,
        /// Keep the writes for it until it is enabled
        #[arg(long)]
        disabled: bool,
        /// Send only this table; may be repeated
        #[arg(long)]
        table: Vec<String>,
        /// A setting for the connections to it; may be repeated
        #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
        set: Vec<(String, String)>,
    },
    /// Print the peers, how far each lags, and why
    #[command(after_help = "Example:\n  howdah table peer list")]
    List,
    /// Send a peer what has been kept for it, and go on
    #[command(after_help = "Example:\n  howdah table peer enable west")]
    Enable { id: String },
    /// Keep a peer's writes instead of sending them
    #[command(after_help = "Example:\n  howdah table peer disable west")]
    Disable { id: String },
    /// Wait until a peer has every write that was acknowledged before now
    #[command(after_help = "Example:\n  howdah table peer drain west --timeout 60")]
    Drain {
        id: String,
        /// Give up after this time
        #[arg(long, value_name = "SECONDS")]
        timeout: Option<u64>,
    },
    /// Forget a peer, and the writes that wait for it
    #[command(after_help = "Example:\n  howdah table peer remove west")]
    Remove { id: String },
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("use KEY=VALUE")
}

pub async fn run(command: Command, admin: &Admin, output: &mut Output) -> Outcome {
    let (id, done) = match command {
        Command::List => return list(admin, output).await,
        Command::Add { id, cluster_key, disabled, table, set } => {
            let mut peer = Peer::new(&id, cluster_key);
            (peer.is_enabled, peer.tables, peer.settings) = (!disabled, table, set.into_iter().collect());
            admin.add_peer(&peer).await.map(|()| (id, "Added"))?
        }
        Command::Enable { id } => admin.enable_peer(&id).await.map(|()| (id, "Enabled"))?,
        Command::Disable { id } => admin.disable_peer(&id).await.map(|()| (id, "Disabled"))?,
        Command::Remove { id } => admin.remove_peer(&id).await.map(|()| (id, "Removed"))?,
        Command::Drain { id, timeout } => {
            let drained = admin.drain_peer(&id, timeout.map_or(Duration::MAX, Duration::from_secs)).await;
            drained
                .map(|()| (id, "Drained"))
                .map_err(|error| Failure::from(error).and("See `howdah table peer list`."))?
        }
    };
    Ok(output.line(&json!({"peer": id}), format!("{done} the peer {}.", printable(&id)))?)
}

async fn list(admin: &Admin, output: &mut Output) -> Outcome {
    let (peers, status) = (admin.list_peers().await?, admin.status().await?);
    let backlog = |peer: &Peer| status.backlogs.get(&peer.id).cloned().unwrap_or_default();
    let rows = Vec::from_iter(peers.iter().map(|peer| {
        let (state, backlog) = (if peer.is_enabled { "enabled" } else { "disabled" }, backlog(peer));
        let lag = format!("{:.1} s behind", backlog.lag.as_secs_f64());
        [
            printable(&peer.id),
            printable(&peer.cluster_key),
            state.into(),
            lag,
            printable(&backlog.failure.unwrap_or_default()),
        ]
    }));
    for (peer, line) in peers.iter().zip(layout::table(&rows, false)) {
        let backlog = backlog(peer);
        let object = json!({
            "peer": peer.id,
            "cluster_key": peer.cluster_key,
            "enabled": peer.is_enabled,
            "tables": peer.tables,
            "lag_millis": backlog.lag.as_millis() as u64,
            "log_files": backlog.log_files,
            "failure": backlog.failure,
        });
        output.line(&object, line.trim_end())?;
    }
    Ok(())
}
