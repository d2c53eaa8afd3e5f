//! Moving all regions off a RegionServer, and letting it have them again.

use howdah::table::{Admin, ServerStatus};
use howdah_protocol::hbase::{DecommissionServersRequest, RecommissionServerRequest, ServerName};
use serde_json::json;

use super::output::{Output, shown};
use super::{Outcome, Verdict, wait_until};

/// Move a RegionServer's regions away, and give it no more until it restarts
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah admin drain 10.0.0.7:16020\n  howdah admin drain 10.0.0.7:16020 --undo")]
pub struct Flags {
    #[arg(value_name = "HOST:PORT")]
    server: String,
    /// Let it have regions again
    #[arg(long)]
    undo: bool,
    /// Stop waiting after this long, with status 3
    #[arg(long, value_name = "SECONDS", conflicts_with = "undo")]
    timeout: Option<u64>,
}

impl Flags {
    pub async fn run(self, admin: &Admin, out: &mut Output) -> Outcome {
        let ServerStatus { start_code, .. } = self.find(admin).await?;
        let (host, port) = self.server.rsplit_once(':').unwrap_or_default();
        let server =
            ServerName { host: host.trim_matches(['[', ']']).into(), port: port.parse().unwrap_or(0), start_code };
        let is_done = match self.undo {
            true => admin.ask_master(&RecommissionServerRequest { server, regions: Vec::new() }).await.map(|_| true)?,
            false => {
                admin.ask_master(&DecommissionServersRequest { servers: vec![server], offload: true }).await?;
                let is_served_elsewhere = async || Outcome::Ok(admin.status().await?.regions_in_transition == 0);
                wait_until(self.timeout, async || {
                    Ok(self.find(admin).await?.regions == 0 && is_served_elsewhere().await?)
                })
                .await?
            }
        };
        let (regions, state) =
            (self.find(admin).await?.regions, if self.undo { "takes more" } else { "takes no more" });
        let object = json!({"address": self.server, "regions": regions, "takes_regions": self.undo});
        out.print(format_args!("{} has {regions} region(s), and {state}.", shown(&self.server)), object)?;
        Ok(Verdict::good_if(is_done))
    }

    async fn find(&self, admin: &Admin) -> Outcome<ServerStatus> {
        let found = admin.status().await?.live_servers.into_iter().find(|server| server.address == self.server);
        Ok(found.ok_or(format!(
            "no live RegionServer is at {:?}; `howdah admin report --tables` lists them",
            self.server
        ))?)
    }
}
