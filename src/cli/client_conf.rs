//! The `*-site.xml` files by which stock clients find a cluster.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use howdah::Cluster;

use crate::settings::{SITE_FILES, Settings};
use crate::{Outcome, locate};

/// Besides those that find the tables, these would lead Apache's tools to the cluster that the user's files came from.
const PLACES: [&str; 3] = ["dfs.namenode.servicerpc-address", "hbase.rootdir", "hbase.wal.dir"];

const NAMESERVICE: &str = "howdah";
const PROXY_PROVIDER: &str = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
const FAILOVER_DEFAULTS: [(&str, &str); 10] = [
    // Java otherwise gives up a file when no further DataNode can take a dead one's place, as on three machines.
    ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
    // Any NameNode that is up serves, so there is no election to sleep through.
    ("dfs.client.failover.sleep.base.millis", "50"),
    ("dfs.client.failover.max.attempts", "30"),
    // Only a timeout tells a client that a machine has gone silent, and Apache's are a minute or more.
    ("ipc.client.rpc-timeout.ms", "8000"),
    ("ipc.client.connect.timeout", "2000"),
    // A writer adds 5 s for each node, and so outwaits its DataNodes, which name the mirror that has failed.
    ("dfs.client.socket-timeout", "8000"),
    ("hbase.rpc.timeout", "8000"),
    ("hbase.client.meta.read.rpc.timeout", "2000"),
    ("hbase.ipc.client.socket.timeout.connect", "2000"),
    ("zookeeper.session.timeout", "6000"),
];

/// Gives the full path of their directory.
pub fn write_beside_data(cluster: &Cluster, settings: Settings) -> Outcome<PathBuf> {
    let directory = std::path::absolute(cluster.client_conf_dir())?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
    made.map_err(|error| format!("cannot make {}: {error}", directory.display()))?;
    write(&directory, cluster, settings).map(|()| directory)
}

/// The user's settings go to the clients too, but for those that say where the cluster is.
pub fn write(directory: &Path, cluster: &Cluster, mut settings: Settings) -> Outcome {
    settings.retain(|key, _| !locate::table_keys().chain(PLACES).any(|place| place == unscoped(key)));
    settings.retain(|key, _| !unscoped(key).starts_with("howdah."));
    settings.entry("dfs.replication".into()).or_insert(cluster.replication().to_string());
    for (key, url) in cluster.advertised() {
        let address = url.rsplit('/').next().unwrap_or_default();
        let (host, port) = address.rsplit_once(':').unwrap_or_default();
        let places: &[_] = match key {
            "hdfs" => &[("fs.defaultFS", &*url), ("dfs.namenode.rpc-address", address)],
            "http" => &[("dfs.namenode.http-address", address)],
            "zookeeper" => &[("hbase.zookeeper.quorum", host), ("hbase.zookeeper.property.clientPort", port)],
            "hbase" => &[("hbase.masters", address), ("hbase.client.bootstrap.servers", address)],
            _ => &[],
        };
        settings.retain(|key, _| !places.iter().any(|(place, _)| *place == unscoped(key)));
        settings.extend(places.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    }
    let [namenodes, http, masters] = cluster.machines();
    if !namenodes.is_empty() {
        name_nameservice(namenodes, http, &mut settings);
    }
    if !masters.is_empty() {
        let mut hosts = Vec::from_iter(masters.iter().filter_map(|address| Some(address.rsplit_once(':')?.0)));
        hosts.dedup();
        settings.insert("hbase.zookeeper.quorum".into(), hosts.join(","));
        settings.extend(["hbase.masters", "hbase.client.bootstrap.servers"].map(|key| (key.into(), masters.join(","))));
    }
    for name in SITE_FILES {
        let properties = settings.iter().filter(|(key, _)| site_file_of(key) == name).map(|(key, value)| {
            format!("  <property><name>{}</name><value>{}</value></property>\n", escape(unscoped(key)), escape(value))
        });
        let xml =
            format!("<?xml version=\"1.0\"?>\n<configuration>\n{}</configuration>\n", String::from_iter(properties));
        let path = directory.join(name);
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(xml.as_bytes()))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}

/// So that a client goes on through any machine's failure.
fn name_nameservice(namenodes: &[String], http: &[String], settings: &mut Settings) {
    let is_address = |key: &str| {
        ["dfs.namenode.rpc-address", "dfs.namenode.http-address", "dfs.ha."].iter().any(|it| key.starts_with(it))
    };
    settings.retain(|key, _| !is_address(unscoped(key)));
    let mut set = |key: &str, value: &str| {
        settings.retain(|other, _| unscoped(other) != key);
        settings.insert(key.into(), value.into());
    };
    let ids = Vec::from_iter((1..=namenodes.len()).map(|number| format!("nn{number}")));
    set("fs.defaultFS", &format!("hdfs://{NAMESERVICE}"));
    set("dfs.nameservices", NAMESERVICE);
    set(&format!("dfs.ha.namenodes.{NAMESERVICE}"), &ids.join(","));
    for (kind, addresses) in [("rpc", namenodes), ("http", http)] {
        ids.iter()
            .zip(addresses)
            .for_each(|(id, it)| set(&format!("dfs.namenode.{kind}-address.{NAMESERVICE}.{id}"), it));
    }
    set(&format!("dfs.client.failover.proxy.provider.{NAMESERVICE}"), PROXY_PROVIDER);
    // `hdfs haadmin -failover` insists on one. Raft needs none.
    set("dfs.ha.fencing.methods", "shell(true)");
    for (key, value) in FAILOVER_DEFAULTS {
        if !settings.keys().any(|other| unscoped(other) == key) {
            settings.insert(key.into(), value.into());
        }
    }
}

fn unscoped(key: &str) -> &str {
    howdah_runtime::Settings::unscoped(key)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Each part's defaults override the site files that are read before them, so a key has to be in its own.
fn site_file_of(key: &str) -> &'static str {
    let [core, hdfs, hbase] = SITE_FILES;
    match key.split('.').next() {
        Some("dfs") => hdfs,
        Some("hbase" | "hfile" | "zookeeper" | "howdah") => hbase,
        _ => core,
    }
}
