//! Which cluster a client command goes to. Where the settings name one, it goes there or nowhere.

use howdah_dfs_client::addresses;
use howdah_runtime::Env;
use howdah_table_client::zookeeper;

use crate::settings::{Settings, typed};
use crate::table::{Failure, Status};

const USUAL_HOST: &str = "127.0.0.1";
const BOOTSTRAP_SERVERS: &str = "hbase.client.bootstrap.servers";
const MASTERS: [&str; 2] = ["hbase.masters", "hbase.master.hostname"];
/// The first of each is for clusters that give their clients an ensemble of their own.
const QUORUM: [&str; 2] = ["hbase.client.zookeeper.quorum", "hbase.zookeeper.quorum"];
const QUORUM_PORT: [&str; 2] = ["hbase.client.zookeeper.property.clientPort", "hbase.zookeeper.property.clientPort"];

/// The URL of the file system.
pub fn file_system(flag: Option<String>, settings: &Settings) -> Result<String, String> {
    if let Some(url) = flag {
        return Ok(url);
    }
    let settings = typed(settings);
    let configured = match addresses::default_fs(&settings) {
        None => addresses::of_servers(&settings)?.map(|address| format!("hdfs://{address}")),
        url => url,
    };
    settings.require_filled_in().map_err(|error| error.to_string())?;
    let address = |url| addresses::resolve(url, &settings);
    match (std::env::var("HOWDAH_HDFS").ok(), configured) {
        (Some(variable), Some(url)) if address(&variable) != address(&url) => {
            Err(format!("HOWDAH_HDFS names {variable}, and the settings name {url}: choose with --fs"))
        }
        (variable, url) => Ok(url.or(variable).unwrap_or(format!("hdfs://{USUAL_HOST}:8020"))),
    }
}

/// Servers that know the cluster of the tables, with commas between.
pub async fn tables(flag: Option<String>, settings: &Settings) -> Result<String, Failure> {
    if let Some(address) = flag {
        return Ok(address);
    }
    let settings = typed(settings);
    let first_set = |keys: &[&'static str]| keys.iter().copied().find(|key| settings.text(key).is_some());
    let hosts = |keys, port: u16| {
        let with_port = |host: &str| if host.contains(':') { host.into() } else { format!("{host}:{port}") };
        first_set(keys).map(|key| Vec::from_iter(settings.list(key).into_iter().map(with_port)))
    };
    let master_port = settings.number("hbase.master.port", 16000)?;
    let (bootstrap, masters) = (hosts(&[BOOTSTRAP_SERVERS], master_port), hosts(&MASTERS, master_port));
    let quorum_port = first_set(&QUORUM_PORT).map(|key| settings.number(key, 0)).transpose()?;
    let usual_quorum = vec![format!("{USUAL_HOST}:{}", quorum_port.unwrap_or(2181))];
    let quorum = hosts(&QUORUM, quorum_port.unwrap_or(2181)).or(quorum_port.map(|_| usual_quorum.clone()));
    let parent = settings.text("zookeeper.znode.parent").unwrap_or("/hbase");
    let registry = settings.text("hbase.client.registry.impl").unwrap_or_default();
    settings.require_filled_in()?;

    if let Ok(variable) = std::env::var("HOWDAH_HBASE") {
        let servers = Vec::from_iter(bootstrap.into_iter().chain(masters).flatten());
        let named = if servers.is_empty() { quorum.unwrap_or_default() } else { servers };
        if !named.is_empty() && !variable.split(',').any(|server| named.iter().any(|it| it == server)) {
            let named = named.join(",");
            return Err(
                format!("HOWDAH_HBASE names {variable}, and the settings name {named}: choose with --hbase").into()
            );
        }
        return Ok(variable);
    }
    let (servers, quorum) = match registry.rsplit('.').next() {
        Some("ZKConnectionRegistry") => (None, quorum.or(Some(usual_quorum))),
        Some("MasterRegistry") => (masters, quorum),
        _ => (bootstrap.or(masters), quorum),
    };
    match (servers, quorum) {
        (Some(servers), _) => Ok(servers.join(",")),
        (None, Some(quorum)) => {
            let (env, _threads) = Env::real(1)?;
            let found = zookeeper::look_up(&env, &quorum, parent).await.map_err(|cause| {
                Failure::new(Status::Unavailable, cause)
                    .and("Name the Master with --hbase HOST:PORT, or in hbase.masters.")
            });
            Ok(found?.registries.join(","))
        }
        (None, None) => Ok(format!("{USUAL_HOST}:{master_port}")),
    }
}
