//! The clusters to which this one replicates.

use std::collections::BTreeMap;
use std::time::Duration;

use howdah_protocol::hbase::peer_config::Families;
use howdah_protocol::hbase::{
    AddPeerRequest, DisablePeerRequest, EnablePeerRequest, IsPeerDrainedRequest, ListPeersRequest, PeerConfig,
    PeerDescription, PeerState, RemovePeerRequest, TextPair,
};
use howdah_table_model::TableName;

use super::{POLL_PAUSE, wire_name};
use crate::{Admin, Error, Result};

/// Another cluster, which gets the writes to the families whose `REPLICATION_SCOPE` is 1.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    pub id: String,
    /// `HOST,HOST:2181:/hbase` for its ZooKeeper, or on Howdah also `hbase+rpc://HOST:16000` for its Master.
    pub cluster_key: String,
    /// While it is not, the writes are kept for it.
    pub is_enabled: bool,
    /// It takes only these, if there are any.
    pub tables: Vec<String>,
    /// Those of a client of that cluster, such as `hadoop.token.files`.
    pub settings: BTreeMap<String, String>,
}

impl Peer {
    pub fn new(id: impl Into<String>, cluster_key: impl Into<String>) -> Self {
        let (id, cluster_key) = (id.into(), cluster_key.into());
        Self { id, cluster_key, is_enabled: true, tables: Vec::new(), settings: BTreeMap::new() }
    }
}

impl Admin {
    /// The peer gets the writes that begin after this has returned.
    pub async fn add_peer(&self, peer: &Peer) -> Result<()> {
        let whole = |table: &String| Ok(Families { table: Some(wire_name(table)?), families: Vec::new() });
        let config = PeerConfig {
            cluster_key: Some(peer.cluster_key.clone()),
            configuration: peer.settings.clone().into_iter().map(|(key, value)| TextPair { key, value }).collect(),
            replicates_all: Some(peer.tables.is_empty()),
            tables: peer.tables.iter().map(whole).collect::<Result<_>>()?,
            ..PeerConfig::default()
        };
        let state = PeerState { is_disabled: !peer.is_enabled };
        self.run_procedure(AddPeerRequest { id: peer.id.clone(), config, state }).await
    }

    /// It never gets the writes that still wait for it.
    pub async fn remove_peer(&self, id: &str) -> Result<()> {
        self.run_procedure(RemovePeerRequest { id: id.into() }).await
    }

    pub async fn enable_peer(&self, id: &str) -> Result<()> {
        self.run_procedure(EnablePeerRequest { id: id.into() }).await
    }

    pub async fn disable_peer(&self, id: &str) -> Result<()> {
        self.run_procedure(DisablePeerRequest { id: id.into() }).await
    }

    pub async fn list_peers(&self) -> Result<Vec<Peer>> {
        let describe = |PeerDescription { id, state, config }| {
            let tables = config.tables.iter().filter_map(|listed| TableName::from_wire(listed.table.as_ref()?).ok());
            Peer {
                is_enabled: !state.is_disabled,
                tables: tables.map(|table| table.to_string()).collect(),
                settings: config.configuration.iter().map(|pair| (pair.key.clone(), pair.value.clone())).collect(),
                ..Peer::new(id, config.cluster_key())
            }
        };
        Ok(self.ask_master(&ListPeersRequest::default()).await?.peers.into_iter().map(describe).collect())
    }

    /// Returns once the peer has every write that was acknowledged before this call. Only Howdah can tell.
    pub async fn drain_peer(&self, id: &str, within: Duration) -> Result<()> {
        let (env, mut request) = (&self.shared.env, IsPeerDrainedRequest { id: id.into(), stamp: None });
        let began = env.now();
        loop {
            let reply = self.ask_master(&request).await?;
            if reply.drained {
                return Ok(());
            } else if env.now() - began >= within {
                return Err(Error::unavailable(format!("the peer {id} still lacks writes")));
            }
            request.stamp = Some(reply.stamp);
            env.sleep(POLL_PAUSE).await;
        }
    }
}
