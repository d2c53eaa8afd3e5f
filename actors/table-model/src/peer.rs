//! Replication peers: where they are, which writes they take, and which clusters have a write already.

use bytes::Buf;
use howdah_protocol::hbase::peer_config::Families;
use howdah_protocol::hbase::{PeerConfig, Uuid};

use crate::{Invalid, TableName};

/// The attribute of a mutation that lists the clusters which have it already.
pub const CLUSTER_IDS_ATTRIBUTE: &str = "_cs.id";
const DEFAULT_ENDPOINT: &str = "org.apache.hadoop.hbase.replication.regionserver.HBaseInterClusterReplicationEndpoint";
const ENTRY_FILTERS: &str = "hbase.replication.source.custom.walentryfilters";

/// The way into another cluster. Addresses are `host:port`.
#[derive(Debug, PartialEq, Eq)]
pub enum ClusterKey<'a> {
    ZooKeeper {
        quorum: Vec<String>,
        parent: &'a str,
    },
    /// With commas between them.
    Registries(&'a str),
}

impl<'a> ClusterKey<'a> {
    pub fn parse(key: &'a str) -> Result<Self, Invalid> {
        let has_port = |it: &str| it.rsplit_once(':').is_some_and(|it| !it.0.is_empty() && it.1.parse::<u16>().is_ok());
        let parsed = match key.strip_prefix("hbase+rpc://") {
            Some(servers) => servers.split(',').all(has_port).then_some(Self::Registries(servers)),
            None => key.split_once(":/").filter(|(hosts, _)| has_port(hosts)).map(|(hosts, _)| {
                // The last host's port is also that of those which name none.
                let port = hosts.rsplit(':').next().unwrap_or_default();
                let address = |host: &str| if has_port(host) { host.into() } else { format!("{host}:{port}") };
                Self::ZooKeeper { quorum: hosts.split(',').map(address).collect(), parent: &key[hosts.len() + 1..] }
            }),
        };
        parsed.ok_or_else(|| {
            Invalid(format!("{key:?} is not a cluster key: use HOST,HOST:2181:/hbase, or hbase+rpc://HOST:16000"))
        })
    }
}

/// Refuses what is malformed, contradicts itself, or is not served.
pub fn check_peer_config(config: &PeerConfig) -> Result<(), Invalid> {
    let filters = config.configuration.iter().find(|pair| pair.key == ENTRY_FILTERS).map_or("", |pair| &pair.value);
    if let Some(class) = [config.endpoint(), filters].into_iter().find(|it| !["", DEFAULT_ENDPOINT].contains(it)) {
        return Err(Invalid(format!("{class} is not served: Howdah runs no Java class")));
    }
    ClusterKey::parse(config.cluster_key())?;
    for listed in config.tables.iter().chain(&config.excluded_tables) {
        TableName::from_wire(&listed.table.clone().unwrap_or_default())?;
    }
    match config.replicates_all() {
        true if !config.tables.is_empty() || !config.namespaces.is_empty() => {
            Err(Invalid("a peer that takes all tables cannot list the tables or namespaces that it takes".into()))
        }
        false if !config.excluded_tables.is_empty() || !config.excluded_namespaces.is_empty() => {
            Err(Invalid("only a peer that takes all tables can exclude some".into()))
        }
        _ => Ok(()),
    }
}

/// Whether the peer takes the writes to this family, provided that the family has a `REPLICATION_SCOPE`.
pub fn peer_takes(config: &PeerConfig, table: &TableName, family: &[u8]) -> bool {
    let (namespaces, tables) = match config.replicates_all() {
        true => (&config.excluded_namespaces, &config.excluded_tables),
        false => (&config.namespaces, &config.tables),
    };
    let covers = |listed: &Families| {
        listed.table.as_ref().is_some_and(|it| it.namespace == table.namespace() && it.qualifier == table.qualifier())
            && (listed.families.is_empty() || listed.families.iter().any(|it| it == family))
    };
    let is_listed = namespaces.iter().any(|it| it == table.namespace()) || tables.iter().any(covers);
    is_listed != config.replicates_all()
}

pub fn parse_cluster_id(text: &str) -> Option<Uuid> {
    let bits = u128::from_str_radix(&text.replace('-', ""), 16).ok()?;
    Some(Uuid { low: bits as u64, high: (bits >> 64) as u64 })
}

/// The value of [`CLUSTER_IDS_ATTRIBUTE`].
pub fn encode_cluster_ids(ids: &[Uuid]) -> Vec<u8> {
    let halves = ids.iter().flat_map(|id| [id.high, id.low]).flat_map(u64::to_be_bytes);
    (ids.len() as u32).to_be_bytes().into_iter().chain(halves).collect()
}

pub fn decode_cluster_ids(mut value: &[u8]) -> Option<Vec<Uuid>> {
    let count = value.try_get_u32().ok().filter(|count| u64::from(*count) * 16 == value.len() as u64)?;
    Some((0..count).map(|_| Uuid { high: value.get_u64(), low: value.get_u64() }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_names_a_quorum_or_registries() {
        let quorum = ["a:2181", "b:7", "c:2181"].map(String::from).into();
        assert_eq!(ClusterKey::parse("a,b:7,c:2181:/x/y"), Ok(ClusterKey::ZooKeeper { quorum, parent: "/x/y" }));
        assert_eq!(ClusterKey::parse("hbase+rpc://a:1,b:2"), Ok(ClusterKey::Registries("a:1,b:2")));
        for key in ["", "a:/hbase", "a:2181", "a:2181:hbase", ":1:/x", "hbase+rpc://a", "hbase+zk://a:1/x"] {
            assert!(ClusterKey::parse(key).is_err(), "{key}");
        }
    }

    #[test]
    fn the_lists_include_or_exclude() {
        let table = |name: &str| name.parse::<TableName>().unwrap();
        let tables = vec![Families { table: Some(table("t").to_wire()), families: vec!["f".into()] }];
        let namespaces = vec!["n".into()];
        let taken = |config: &PeerConfig| {
            [("t", "f"), ("t", "g"), ("n:t", "g"), ("u", "f")].map(|it| peer_takes(config, &table(it.0), it.1.as_ref()))
        };
        let (excluded_tables, excluded_namespaces) = (tables.clone(), namespaces.clone());
        let all_but = PeerConfig { excluded_tables, excluded_namespaces, ..PeerConfig::default() };
        assert_eq!(taken(&all_but), [false, true, false, true]);
        let only = PeerConfig { replicates_all: Some(false), tables, namespaces, ..PeerConfig::default() };
        assert_eq!(taken(&only), [true, false, true, false]);
    }

    #[test]
    fn cluster_ids_are_laid_out_as_java_does() {
        let id = parse_cluster_id("00000000-0000-0001-0000-000000000002").unwrap();
        let value = encode_cluster_ids(&[id]);
        assert_eq!(value, b"\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02");
        assert_eq!((decode_cluster_ids(&value), decode_cluster_ids(&value[..19])), (Some(vec![id]), None));
    }
}
