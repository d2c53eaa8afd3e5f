//! The former names of settings, which Hadoop and HBase still read.

/// Each with today's name. Only those of keys that Howdah reads, refuses or sets for clients are here.
const FORMER_NAMES: [(&str, &str); 29] = [
    ("dfs.access.time.precision", "dfs.namenode.accesstime.precision"),
    ("dfs.balance.bandwidthPerSec", "dfs.datanode.balance.bandwidthPerSec"),
    ("dfs.block.size", "dfs.blocksize"),
    ("dfs.data.dir", "dfs.datanode.data.dir"),
    ("dfs.encryption.key.provider.uri", "hadoop.security.key.provider.path"),
    ("dfs.federation.nameservice.id", "dfs.nameservice.id"),
    ("dfs.federation.nameservices", "dfs.nameservices"),
    ("dfs.http.address", "dfs.namenode.http-address"),
    ("dfs.https.need.client.auth", "dfs.client.https.need-auth"),
    ("dfs.max-repl-streams", "dfs.namenode.replication.max-streams"),
    ("dfs.name.dir", "dfs.namenode.name.dir"),
    ("dfs.namenode.replication.interval", "dfs.namenode.redundancy.interval.seconds"),
    ("dfs.namenode.replication.pending.timeout-sec", "dfs.namenode.reconstruction.pending.timeout-sec"),
    ("dfs.permissions", "dfs.permissions.enabled"),
    ("dfs.permissions.supergroup", "dfs.permissions.superusergroup"),
    ("dfs.replication.interval", "dfs.namenode.redundancy.interval.seconds"),
    ("dfs.replication.min", "dfs.namenode.replication.min"),
    ("dfs.replication.pending.timeout.sec", "dfs.namenode.reconstruction.pending.timeout-sec"),
    ("dfs.safemode.threshold.pct", "dfs.namenode.safemode.threshold-pct"),
    ("dfs.secondary.http.address", "dfs.namenode.secondary.http-address"),
    ("dfs.socket.timeout", "dfs.client.socket-timeout"),
    ("dfs.umaskmode", "fs.permissions.umask-mode"),
    ("fs.checkpoint.dir", "dfs.namenode.checkpoint.dir"),
    ("fs.checkpoint.period", "dfs.namenode.checkpoint.period"),
    ("fs.default.name", "fs.defaultFS"),
    ("hbase.regionserver.lease.period", "hbase.client.scanner.timeout.period"),
    ("heartbeat.recheck.interval", "dfs.namenode.heartbeat.recheck-interval"),
    ("slave.host.name", "dfs.datanode.hostname"),
    ("topology.script.file.name", "net.topology.script.file.name"),
];

pub fn current_name(key: &str) -> &str {
    FORMER_NAMES.iter().find(|(former, _)| *former == key).map_or(key, |(_, current)| current)
}
