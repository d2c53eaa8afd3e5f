//! Issuing, listing and revoking credentials.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::path::PathBuf;

use howdah::client_conf::{Access, ClientConf};
use howdah::fs::FileSystem;
use howdah_protocol::Scope;
use howdah_protocol::hdfs::{GetServerDefaults, IssueCredentials, ListTokens, RevokeToken, TokenRecord, is_host_name};
use howdah_runtime::security::{Login, Secret};
use serde_json::json;

use super::output::Output;
use super::{Addresses, Outcome, Verdict};
use crate::fs::printable;
use crate::locate;
use crate::settings::Settings;
use crate::table::Status;

const DAY_MILLIS: f64 = 24.0 * 3600.0 * 1000.0;

/// Give a user credentials, list those that hold, or revoke some
#[derive(clap::Args)]
#[command(after_help = "\
DIR gets the cluster's addresses as this command has them: from the HOWDAH_ variables, or else Apache's ports.

Examples:
  howdah admin credentials ada --out ada          # then, as ada: . ada/env
  howdah admin credentials --list
  howdah admin credentials --revoke 1234567")]
#[command(group = clap::ArgGroup::new("what").required(true).args(["user", "list", "revoke"]))]
pub struct Flags {
    #[arg(requires = "out")]
    user: Option<String>,
    /// Write them to this directory, with site files and `env`
    #[arg(long, value_name = "DIR", requires = "user")]
    out: Option<PathBuf>,
    /// How long they last
    #[arg(long, value_name = "N", default_value_t = 365.0, conflicts_with_all = ["list", "revoke"])]
    days: f64,
    /// The name or IP address by which the user comes to a cluster of one machine
    #[arg(long, value_name = "HOST", requires = "user")]
    host: Option<String>,
    /// List credentials and delegation tokens
    #[arg(long)]
    list: bool,
    /// End these, their open connections, and the tokens that were obtained with them
    #[arg(long, value_name = "ID")]
    revoke: Option<u32>,
    /// Come in by the servers' secret, for the first credentials or when all are lost
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl Flags {
    pub async fn run(self, addresses: &Addresses, settings: &Settings, out: &mut Output) -> Outcome {
        let url = locate::file_system(addresses.fs.clone(), settings)?;
        let mut builder = crate::fs::builder(&url, settings);
        if let Some(path) = &self.secret_file {
            let secret = std::fs::read(path).map_err(|error| error.to_string()).and_then(|it| Secret::parse(&it));
            let secret = secret.map_err(|cause| format!("cannot use the secret file {}: {cause}", path.display()))?;
            builder = builder.login(Login::default().minting(secret));
        }
        let fs = builder.connect().await?;
        if let Some(id) = self.revoke {
            fs.client().call(RevokeToken { id }).await?;
            out.print(format_args!("{id} is revoked."), json!({"revoked": id}))?;
        } else if let Some((user, directory)) = self.user.clone().zip(self.out.as_ref()) {
            let (mut conf, cluster_id) = self.describe(&fs, &url, addresses, settings).await?;
            if cluster_id.is_none() {
                out.note("No Master answers, so these are for the files alone. --hbase names one.");
            }
            let request = IssueCredentials { user, lifetime_millis: (self.days * DAY_MILLIS) as u64, are_own: None };
            let credentials = fs.client().call(request).await?;
            let (id, until) = (credentials.claims.id, credentials.claims.max_date);
            conf.access = Access::Credentials(credentials.into(), cluster_id);
            if let Err(error) = conf.for_any_user().write(directory) {
                fs.client().call(RevokeToken { id }).await?;
                return Err(error.to_string().into());
            }
            let script = std::path::Path::new(".").join(directory).join("env");
            let text = format!("The credentials {id} last until {}. Use them by: . {}", date(until), script.display());
            out.print(text, json!({"id": id, "expires": until}))?;
        } else {
            list(&fs, out).await?;
        }
        Ok(Verdict::Good)
    }

    /// With the id of the tables' cluster, if there are tables.
    async fn describe(
        &self,
        fs: &FileSystem,
        url: &str,
        addresses: &Addresses,
        settings: &Settings,
    ) -> Outcome<(ClientConf, Option<String>)> {
        let host = self.host.as_deref().map(|it| if it.contains(':') { format!("[{it}]") } else { it.into() });
        if self.host.as_ref().is_some_and(|it| !is_host_name(it) && it.parse::<std::net::IpAddr>().is_err()) {
            return Err("--host takes a name or an IP address, without a port".into());
        }
        let told = |address: &str| match (&host, address.rsplit_once(':')) {
            (Some(host), Some((_, port))) => format!("{host}:{port}"),
            _ => address.to_owned(),
        };
        let beside = |address: &str, key: &str, usual: u16| {
            let named = std::env::var(format!("HOWDAH_{key}")).unwrap_or_default();
            let port = named.rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(usual);
            format!("{}:{port}", address.rsplit_once(':').unwrap_or_default().0)
        };
        let resolved = howdah_dfs_client::addresses::resolve(url, &crate::settings::typed(settings))?;
        let namenodes = Vec::from_iter(resolved.split(',').map(told));
        let http = Vec::from_iter(namenodes.iter().map(|it| beside(it, "HTTP", 9870)));
        let mut endpoints =
            vec![("hdfs", format!("hdfs://{}", namenodes[0])), ("http", format!("https://{}", http[0]))];

        let is_named = addresses.hbase.is_some() || std::env::var_os("HOWDAH_HBASE").is_some();
        let guess =
            (!is_named).then(|| Vec::from_iter(resolved.split(',').map(|it| beside(it, "HBASE", 16000))).join(","));
        let masters = locate::tables(addresses.hbase.clone().or(guess), settings).await?;
        let cluster_id = match crate::table::connect(Some(masters.clone()), settings).await {
            Err(failure) if failure.status == Status::Unavailable && !is_named => None,
            tables => Some(tables?.cluster_id().to_owned()),
        };
        let masters = Vec::from_iter(masters.split(',').filter(|_| cluster_id.is_some()).map(told));
        if let Some(master) = masters.first() {
            let [zookeeper, thrift, rest] =
                [("ZOOKEEPER", 2181), ("THRIFT", 9090), ("REST", 8080)].map(|(key, usual)| beside(master, key, usual));
            endpoints.extend([("zookeeper", zookeeper), ("hbase", master.clone()), ("thrift", thrift)]);
            endpoints.push(("rest", format!("https://{rest}")));
        }
        let replication = fs.client().call(GetServerDefaults {}).await?.defaults.replication;
        let mut settings = settings.clone();
        settings.entry("dfs.replication".into()).or_insert(replication.to_string());
        let machines = [namenodes, http, masters].map(|group| if group.len() > 1 { group } else { Vec::new() });
        Ok((ClientConf { endpoints, machines, settings, access: Access::Open, root: None }, cluster_id))
    }
}

async fn list(fs: &FileSystem, out: &mut Output) -> Outcome<()> {
    let mut after = 0;
    while let page @ [_, ..] = &fs.client().call(ListTokens { after }).await?.tokens[..] {
        for TokenRecord { claims, expiry, .. } in page {
            let kind = if claims.scope() == Scope::Everything { "credentials" } else { "delegation" };
            let text = format!("{:>10}  {kind:11}  until {}  {}", claims.id, date(*expiry), printable(&claims.user));
            let (id, user, issued) = (claims.id, &claims.user, claims.issued);
            out.print(text, json!({"id": id, "kind": kind, "user": user, "issued": issued, "expires": expiry}))?;
            after = id;
        }
    }
    Ok(())
}

fn date(millis: u64) -> String {
    jiff::Timestamp::from_millisecond(millis as i64).map_or(millis.to_string(), |time| format!("{time:.0}"))
}
