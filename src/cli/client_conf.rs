//! The `*-site.xml` files by which stock clients find a cluster.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::path::Path;

use howdah::Cluster;

use crate::settings::{SITE_FILES, Settings};
use crate::{Outcome, locate};

/// Besides those that find the tables, these would lead Apache's tools to the cluster that the user's files came from.
const PLACES: [&str; 3] = ["dfs.namenode.servicerpc-address", "hbase.rootdir", "hbase.wal.dir"];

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
    for name in SITE_FILES {
        let properties = settings.iter().filter(|(key, _)| site_file_of(key) == name).map(|(key, value)| {
            format!("  <property><name>{}</name><value>{}</value></property>\n", escape(unscoped(key)), escape(value))
        });
        let xml =
            format!("<?xml version=\"1.0\"?>\n<configuration>\n{}</configuration>\n", String::from_iter(properties));
        let path = directory.join(name);
        std::fs::write(&path, xml).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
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
