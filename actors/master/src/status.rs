//! What the Master tells of the cluster. Sizes and counts are those of each server's last report.

use std::cell::Ref;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use howdah_protocol::hbase::cluster::RegionLoad;
use howdah_protocol::hbase::cluster_status::region_state::State as Stage;
use howdah_protocol::hbase::cluster_status::{
    LiveServer, Load, RegionCounts, RegionState, TableCounts, Transition, Version,
};
use howdah_protocol::hbase::get_cluster_status_request::Part;
use howdah_protocol::hbase::{ClusterIdResponse, ClusterStatus, CompactionTime, GetClusterStatusRequest};
use howdah_table_model::{reachable, region_metrics};

use crate::region::{Demand, Intent, Region};
use crate::state::{State, Switch, Table};

/// The release of Apache HBase whose behaviour is followed. Tools choose their calls by it.
const VERSION: &str = concat!("2.6.0-howdah-", env!("CARGO_PKG_VERSION"));

impl State {
    pub fn status(&self, request: &GetClusterStatusRequest, arrived_on: SocketAddr) -> ClusterStatus {
        let wants = |part: Part| request.parts.is_empty() || request.parts.contains(&part.into());
        let (directory, name) = (&self.catalog.directory, |server| reachable(server, arrived_on));
        let counts = |table: &Table| TableCounts { table: table.schema.name.to_wire(), counts: counts(table) };
        ClusterStatus {
            version: wants(Part::Version).then(|| Version { text: VERSION.into() }),
            cluster_id: wants(Part::ClusterId).then(|| ClusterIdResponse { cluster_id: directory.cluster_id.clone() }),
            master: wants(Part::Master).then(|| name(&directory.master)),
            backup_masters: Vec::new(),
            balancer_on: wants(Part::Balancer).then(|| self.is_on(Switch::Balancer)),
            live_servers: if wants(Part::LiveServers) { self.live_servers(arrived_on) } else { Vec::new() },
            server_names: directory.servers.iter().filter(|_| wants(Part::ServerNames)).map(name).collect(),
            dead_servers: self
                .recently_dead
                .iter()
                .filter(|_| wants(Part::DeadServers))
                .map(|it| name(&it.1))
                .collect(),
            transitions: self.unsettled_regions().filter(|_| wants(Part::Transitions)).filter_map(transition).collect(),
            tables: self.record.tables.values().filter(|_| wants(Part::RegionCounts)).map(counts).collect(),
        }
    }

    /// Names the first of the regions that should serve and cannot be opened.
    pub fn trouble(&self) -> Option<String> {
        let mut troubled = self.unsettled_regions().filter_map(|region| Some((region, region.trouble()?)));
        let ((first, cause), others) = (troubled.next()?, troubled.count());
        Some(format!("has {} region(s) that cannot be opened. The first is {}: {cause}", others + 1, first.name()))
    }

    /// The earliest among the regions.
    pub fn last_major_compaction<'a>(&self, regions: impl IntoIterator<Item = &'a Region>) -> CompactionTime {
        let times = regions.into_iter().filter_map(|region| Some(self.load(region)?.last_major_compaction_millis));
        CompactionTime { millis: times.min().unwrap_or(0) as i64 }
    }

    fn live_servers(&self, arrived_on: SocketAddr) -> Vec<LiveServer> {
        let mut servers = BTreeMap::new();
        for (start_code, server) in &self.record.servers {
            let Some(contact) = &server.contact else { continue };
            let loads = server.loads.borrow();
            let counts = loads.values().flat_map(|load| [load.reads, load.writes]);
            let requests = Some(counts.fold(0, u64::saturating_add));
            let (reported_millis, sink) = (Some(server.reported_millis.get()), server.sink.get());
            let load = Load { requests, reported_millis, sink, http_port: server.http_port.get(), ..Load::default() };
            servers.insert(*start_code, LiveServer { name: reachable(&contact.name, arrived_on), load });
        }
        for region in self.regions().filter(|region| region.is_open()) {
            let Some(server) = region.server().and_then(|server| servers.get_mut(&server)) else { continue };
            server
                .load
                .regions
                .push(region_metrics(&region.info, self.load(region).as_deref().unwrap_or(&Default::default())));
        }
        for (server, queue) in self.queue_loads() {
            servers.entry(server).and_modify(|server| server.load.queues.push(queue));
        }
        servers.into_values().collect()
    }

    pub fn load(&self, region: &Region) -> Option<Ref<'_, RegionLoad>> {
        self.record.servers.get(&region.server()?)?.load_of(region)
    }
}

fn transition(region: &Region) -> Option<Transition> {
    let stage = match region.intent {
        _ if region.trouble().is_some() => Stage::FailedOpen,
        _ if !region.is_in_transition() => return None,
        Some(Intent::Split(_)) => Stage::Splitting,
        Some(Intent::Merge) => Stage::Merging,
        _ if region.is_open() => Stage::Closing,
        _ => Stage::Opening,
    };
    let failure = region.trouble().map(String::from);
    let state = RegionState { region: region.info.to_wire(), state: stage.into(), failure };
    Some(Transition { region: region.info.specifier(), state })
}

fn counts(table: &Table) -> RegionCounts {
    let count = |test: &dyn Fn(&Region) -> bool| table.regions.iter().filter(|region| test(region)).count() as u32;
    let (total, open) = (table.regions.len() as u32, count(&Region::is_steady));
    let in_transition = count(&|region| table.demand() == Demand::Serve && transition(region).is_some());
    RegionCounts { open, split: 0, closed: total.saturating_sub(open + in_transition), in_transition, total }
}
