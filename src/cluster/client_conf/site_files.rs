//! The `*-site.xml` files by which stock clients find a cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use howdah_security::certificates::TRUST_STORE_PASSWORD;

use super::{Access, ClientConf, Files, credentials};

type Settings = BTreeMap<String, String>;

/// Later ones win.
pub const SITE_FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "hbase-site.xml"];

/// These would lead Apache's tools to the cluster that the user's files came from.
const PLACES: [&str; 10] = [
    "dfs.namenode.servicerpc-address",
    "hbase.rootdir",
    "hbase.wal.dir",
    "hbase.masters",
    "hbase.master.hostname",
    "hbase.client.bootstrap.servers",
    "hbase.client.zookeeper.quorum",
    "hbase.zookeeper.quorum",
    "hbase.client.zookeeper.property.clientPort",
    "hbase.zookeeper.property.clientPort",
];

/// With these a client shows its token, and only over what is encrypted.
const WITH_CREDENTIALS: [(&str, &str); 9] = [
    // Java takes this in any case, and shows its token anyway. hdfs-native shows its own unless the word is "simple".
    ("hadoop.security.authentication", "SIMPLE"),
    ("hadoop.rpc.protection", "privacy"),
    ("dfs.data.transfer.protection", "privacy"),
    ("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding"),
    // Without it, HBase's client ignores its token. With a token, it needs no KDC.
    ("hbase.security.authentication", "kerberos"),
    ("hbase.client.netty.tls.enabled", "true"),
    // TLS protects the connection, so SASL need not as well.
    ("hbase.rpc.protection", "authentication,privacy"),
    ("hbase.rpc.tls.truststore.type", "JKS"),
    ("hbase.rpc.tls.truststore.password", TRUST_STORE_PASSWORD),
];

pub(super) const NAMESERVICE: &str = "howdah";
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

pub(super) fn of(conf: &ClientConf) -> Files {
    let mut settings = conf.settings.clone();
    settings.retain(|key, _| !PLACES.contains(&unscoped(key)));
    settings.retain(|key, _| !unscoped(key).starts_with("howdah."));
    for (key, url) in &conf.endpoints {
        let address = url.rsplit('/').next().unwrap_or_default();
        let (host, port) = address.rsplit_once(':').unwrap_or_default();
        let places: &[_] = match *key {
            "hdfs" => &[("fs.defaultFS", &**url), ("dfs.namenode.rpc-address", address)],
            "http" => &[("dfs.namenode.http-address", address)],
            "zookeeper" => &[("hbase.zookeeper.quorum", host), ("hbase.zookeeper.property.clientPort", port)],
            "hbase" => &[("hbase.masters", address), ("hbase.client.bootstrap.servers", address)],
            _ => &[],
        };
        settings.retain(|key, _| !places.iter().any(|(place, _)| *place == unscoped(key)));
        settings.extend(places.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    }
    let [namenodes, http, masters] = &conf.machines;
    if !namenodes.is_empty() {
        name_nameservice(namenodes, http, &mut settings);
    }
    if let Some((files, root)) = settings.get("fs.defaultFS").zip(conf.root.as_ref()) {
        settings.insert("hbase.rootdir".into(), format!("{files}{root}"));
    }
    if !masters.is_empty() {
        let mut hosts = Vec::from_iter(masters.iter().filter_map(|address| Some(address.rsplit_once(':')?.0)));
        hosts.dedup();
        settings.insert("hbase.zookeeper.quorum".into(), hosts.join(","));
        settings.extend(["hbase.masters", "hbase.client.bootstrap.servers"].map(|key| (key.into(), masters.join(","))));
    }
    if let Access::Credentials(..) = conf.access {
        WITH_CREDENTIALS.iter().for_each(|(key, value)| set(&mut settings, key, value));
        set(&mut settings, "hbase.rpc.tls.truststore.location", &credentials::trust_store());
        // Java otherwise picks a token by the IP address that a name has on the client's machine.
        if conf.addresses("hdfs", namenodes).iter().any(|address| address.parse::<SocketAddr>().is_err()) {
            set(&mut settings, "hadoop.security.token.service.use_ip", "false");
        }
    }
    if conf.endpoint("http").is_some_and(|url| url.starts_with("https:")) {
        let plain = settings.iter().filter(|(key, _)| key.starts_with("dfs.namenode.http-address"));
        settings
            .extend(Settings::from_iter(plain.map(|(key, value)| (key.replacen("http", "https", 1), value.clone()))));
        set(&mut settings, "dfs.http.policy", "HTTPS_ONLY");
    }
    let properties = |name| settings.iter().filter(move |(key, _)| site_file_of(key) == name);
    SITE_FILES.map(|name| (name, xml(properties(name).map(|(key, value)| (unscoped(key), &**value))).into())).into()
}

pub(super) fn xml<'a>(properties: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let line =
        |(key, value)| format!("  <property><name>{}</name><value>{}</value></property>\n", escape(key), escape(value));
    format!("<?xml version=\"1.0\"?>\n<configuration>\n{}</configuration>\n", String::from_iter(properties.map(line)))
}

fn set(settings: &mut Settings, key: &str, value: &str) {
    settings.retain(|other, _| unscoped(other) != key);
    settings.insert(key.into(), value.into());
}

/// So that a client goes on through any machine's failure.
fn name_nameservice(namenodes: &[String], http: &[String], settings: &mut Settings) {
    let is_address = |key: &str| {
        ["dfs.namenode.rpc-address", "dfs.namenode.http-address", "dfs.namenode.https-address", "dfs.ha."]
            .iter()
            .any(|it| key.starts_with(it))
    };
    settings.retain(|key, _| !is_address(unscoped(key)));
    let mut set = |key: &str, value: &str| set(settings, key, value);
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
