//! Replication peers, and the Master's part in shipping logs to them.
//!
//! RegionServers ship. The Master gives each dead server's log to a live one, keeps it until every peer has it, and
//! tells all servers how far all queues have come, so that a region's writes arrive in order across its moves.

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::{Orphan, Passed, Peer, QueueReport, catalog_stamp};
use howdah_protocol::hbase::exception::{PEER_NOT_FOUND, refusal};
use howdah_protocol::hbase::{
    AddPeerRequest, IsPeerDrainedRequest, IsPeerDrainedResponse, PeerConfig, PeerDescription, QueueLoad,
};
use howdah_table_model::check_peer_config;
use prost::Message;

use crate::layout::{fenced, log_directory};
use crate::listing::whole_match;
use crate::membership::Logs;
use crate::procedures::Task;
use crate::state::{Now, StartCode, State, Switch};

/// Each peer has a queue on each server, which holds a batch in memory.
const MAX_PEERS: usize = 32;
const MAX_ID_BYTES: usize = 255;
/// Every catalog carries it.
const MAX_CONFIG_BYTES: usize = 256 << 10;

impl State {
    pub fn add_peer(&mut self, AddPeerRequest { id, config, state }: AddPeerRequest, serial: u64) -> Outcome {
        self.check_peer_change(Some(&config))?;
        if !(1..=MAX_ID_BYTES).contains(&id.len()) || id.contains(|it: char| it == '-' || it.is_control()) {
            return Err(refusal(format!("a peer's id has 1 to {MAX_ID_BYTES} bytes of text without '-'")));
        }
        let description = PeerDescription { id: id.clone(), state, config };
        match self.record.peers.get(&id) {
            // The call has no nonce, so this may be a retry.
            Some(peer) if peer.description == description => {}
            Some(_) => return Err(refusal(format!("Replication peer {id} already exists"))),
            None if self.record.peers.len() >= MAX_PEERS => {
                return Err(refusal(format!("a cluster can have at most {MAX_PEERS} peers")));
            }
            None => {
                let (since, earlier_logs) = (self.stamp() + 1, self.record.dead.keys().copied().collect());
                self.record.edit().peers.insert(id, Peer { description, serial, since, earlier_logs });
            }
        }
        Ok(None)
    }

    pub fn remove_peer(&mut self, id: &str) -> Outcome {
        self.peer(id).and(self.check_peer_change(None))?;
        self.record.edit().peers.remove(id);
        Ok(None)
    }

    pub fn switch_peer(&mut self, id: &str, on: bool) -> Outcome {
        self.peer(id).and(self.check_peer_change(None))?;
        self.record.edit().peers.entry(id.into()).and_modify(|peer| peer.description.state.is_disabled = !on);
        Ok(None)
    }

    pub fn update_peer(&mut self, id: &str, config: PeerConfig) -> Outcome {
        self.check_peer_change(Some(&config))?;
        if self.peer(id)?.description.config.cluster_key() != config.cluster_key() {
            return Err(refusal("Changing the cluster key on an existing peer is not allowed: add another peer"));
        }
        self.record.edit().peers.entry(id.into()).and_modify(|peer| peer.description.config = config);
        Ok(None)
    }

    pub fn peer(&self, id: &str) -> Result<&Peer, RemoteError> {
        self.record.peers.get(id).ok_or_else(|| RemoteError::new(PEER_NOT_FOUND, format!("there is no peer {id}")))
    }

    pub fn list_peers(&self, regex: Option<&str>) -> Result<Vec<PeerDescription>, RemoteError> {
        let regex = regex.map(whole_match).transpose()?;
        let peers = self.record.peers.iter().filter(|(id, _)| regex.as_ref().is_none_or(|regex| regex.is_match(id)));
        Ok(peers.map(|(_, peer)| peer.description.clone()).collect())
    }

    pub fn is_peer_drained(&mut self, request: &IsPeerDrainedRequest) -> Result<IsPeerDrainedResponse, RemoteError> {
        let passed = self.passed(self.peer(&request.id)?.serial);
        let stamp = request.stamp.unwrap_or_else(|| {
            // That makes a new catalog, which a queue passes only once it has shipped what was logged before.
            self.record.edit();
            self.stamp() + 1
        });
        Ok(IsPeerDrainedResponse { drained: passed >= stamp, stamp })
    }

    /// Of the catalog that was published last.
    pub fn stamp(&self) -> u64 {
        catalog_stamp(self.catalog.term, self.catalog.version)
    }

    /// Takes a server's reports, and gives how far each peer's queues have all come.
    pub fn note_queues(&mut self, reports: Vec<QueueReport>) -> Vec<Passed> {
        for report in reports {
            // A queue's new shipper starts without knowing that.
            let passed = self.queues.get(&(report.peer, report.log)).map_or(0, |it| it.passed).max(report.passed);
            self.queues.insert((report.peer, report.log), QueueReport { passed, ..report });
        }
        let record = &self.record;
        self.queues.retain(|(peer, log), _| {
            record.peers.values().any(|it| it.serial == *peer)
                && (record.servers.contains_key(log) || record.dead.contains_key(log))
        });
        record.peers.values().map(|peer| Passed { peer: peer.serial, stamp: self.passed(peer.serial) }).collect()
    }

    /// Whether some peer may still lack writes from the log of this dead server.
    pub fn is_unshipped(&self, log: StartCode) -> bool {
        self.record.peers.values().any(|peer| self.passed_in(peer.serial, log) < QueueReport::ALL)
    }

    /// A server that was only taken for dead ships until its lease ends, so its queues wait for that.
    pub fn assign_orphans(&mut self, now: Now) {
        let has_stopped = |server: StartCode| match self.record.dead.contains_key(&server) {
            true => self.lease_left(server, now).is_zero(),
            false => !self.record.servers.contains_key(&server),
        };
        let orphans = self.record.dead.iter().filter(|(log, dead)| {
            matches!(dead.logs.get(), Logs::Closed(_))
                && self.is_unshipped(**log)
                && has_stopped(**log)
                && dead.shipper.is_none_or(has_stopped)
        });
        for log in Vec::from_iter(orphans.map(|(log, _)| *log)) {
            let servers = Vec::from_iter(self.assignable_servers());
            let Some(place) = log.checked_rem(servers.len() as u64) else { return };
            self.record.edit().dead.entry(log).and_modify(|dead| dead.shipper = Some(servers[place as usize]));
        }
    }

    pub fn orphans(&self) -> Vec<Orphan> {
        let assigned = self.record.dead.iter().filter_map(|(&log, dead)| {
            let directory = fenced(&log_directory(&self.config.root, &dead.id, log));
            Some(Orphan { log, directory, shipper: dead.shipper? })
        });
        assigned.collect()
    }

    /// The unfinished queues, each with a live server to show it under.
    pub fn queue_loads(&self) -> Vec<(StartCode, QueueLoad)> {
        let mut loads = Vec::new();
        for (id, peer) in &self.record.peers {
            let load = |log| self.queues.get(&(peer.serial, log)).map(|report| report.load.clone());
            loads.extend(self.record.servers.keys().filter_map(|log| Some((*log, load(*log)?))));
            for (&log, dead) in &self.record.dead {
                let shipper = dead.shipper.filter(|it| self.record.servers.contains_key(it));
                let running = Some(shipper.is_some());
                let load =
                    QueueLoad { peer: id.clone(), recovered: Some(true), running, ..load(log).unwrap_or_default() };
                let shown_under = shipper.or(self.assignable_servers().next());
                loads.extend(
                    shown_under.filter(|_| self.passed_in(peer.serial, log) < QueueReport::ALL).zip(Some(load)),
                );
            }
        }
        loads
    }

    fn passed(&self, peer: u64) -> u64 {
        let logs = self.record.servers.keys().chain(self.record.dead.keys());
        logs.map(|log| self.passed_in(peer, *log)).min().unwrap_or(0)
    }

    fn passed_in(&self, peer: u64, log: StartCode) -> u64 {
        if self.record.peers.values().any(|it| it.serial == peer && it.earlier_logs.contains(&log)) {
            return QueueReport::ALL;
        }
        self.queues.get(&(peer, log)).map_or(0, |report| report.passed)
    }

    fn check_peer_change(&self, config: Option<&PeerConfig>) -> Result<(), RemoteError> {
        if !self.is_on(Switch::PeerModification) {
            return Err(refusal("changes to peers are switched off: see peer_modification_switch"));
        }
        if config.is_some_and(|config| config.encoded_len() > MAX_CONFIG_BYTES) {
            return Err(refusal(format!("a peer's configuration can have at most {MAX_CONFIG_BYTES} bytes")));
        }
        Ok(config.map_or(Ok(()), check_peer_config)?)
    }
}

type Outcome = Result<Task, RemoteError>;
