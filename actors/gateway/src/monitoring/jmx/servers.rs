//! The beans of DataNodes, Masters and RegionServers, from their metrics.

use howdah_runtime::{Counter, Distribution, Gauge, Histogram, Metrics};
use howdah_table_client::ClusterStatus;
use serde_json::{Value, json};

use super::{Bean, VERSION};
use crate::monitoring::{Monitor, RoleHealth};

/// The metrics of one role.
struct Figures<'a> {
    role: &'a str,
    /// Those that were read for this request, and those that the role keeps.
    sources: [&'a Metrics; 2],
}

impl Figures<'_> {
    fn all<M: Clone + 'static>(&self, name: &str) -> impl Iterator<Item = M> {
        let series = Vec::from_iter(self.sources.iter().flat_map(|metrics| metrics.all::<M>(name)));
        series.into_iter().filter(|(labels, _)| labels.get("role") == self.role).map(|(_, metric)| metric)
    }

    fn gauge(&self, name: &str) -> Option<i64> {
        self.all::<Gauge>(name).map(|gauge| gauge.get()).next()
    }

    fn count(&self, name: &str) -> u64 {
        self.all::<Counter>(name).map(|counter| counter.get()).sum()
    }

    /// Under HBase's names, in milliseconds.
    fn calls(&self) -> Value {
        let calls: Distribution = self.all::<Histogram>("rpc_latency_seconds").map(|it| it.distribution()).sum();
        let millis = |share| (calls.quantile(share).unwrap_or(0.0) * 1e3).round() as u64;
        json!({
            "sentBytes": self.count("sent_bytes"),
            "receivedBytes": self.count("received_bytes"),
            "exceptions": self.count("rpc_errors"),
            "TotalCallTime_num_ops": calls.count(),
            "TotalCallTime_median": millis(0.5),
            "TotalCallTime_95th_percentile": millis(0.95),
            "TotalCallTime_99th_percentile": millis(0.99),
        })
    }
}

pub async fn beans(monitor: &Monitor) -> Vec<Bean> {
    let gauges = Metrics::default();
    let asking = async {
        let asked = monitor.config.has_master.then(|| monitor.ask_tables(|admin| async move { admin.status().await }));
        asked?.await.ok()
    };
    let (roles, tables) = tokio::join!(biased; (monitor.inspect)(gauges.clone()), asking);
    let mut beans = Vec::new();
    for role in roles.iter().filter(|role| role.is_running) {
        let figures = Figures { role: &role.name, sources: [&gauges, monitor.env.metrics()] };
        // Further servers of a kind are told apart as in Apache's mini clusters.
        let (kind, suffix) = match role.name.split_once('-') {
            None => (&*role.name, String::new()),
            Some((kind, "0")) => (kind, String::new()),
            Some((kind, number)) => (kind, format!("-{number}")),
        };
        beans.extend(match kind {
            "datanode" => of_datanode(role, &figures, &suffix),
            "regionserver" => of_regionserver(role, &figures, &suffix),
            "master" => of_master(role, &figures, &suffix, tables.as_ref()),
            _ => continue,
        });
    }
    beans
}

fn of_datanode(role: &RoleHealth, figures: &Figures<'_>, suffix: &str) -> Vec<Bean> {
    let address = role.address.as_deref().unwrap_or_default();
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let dataset = json!({
        "Capacity": figures.gauge("volume_capacity_bytes"),
        "DfsUsed": figures.gauge("volume_used_bytes"),
        "Remaining": figures.gauge("volume_remaining_bytes"),
        "NumFailedVolumes": figures.gauge("failed_volumes"),
    });
    let transfers = figures.gauge("transfer_connections");
    let info =
        json!({ "SoftwareVersion": VERSION, "DatanodeHostname": host, "DataPort": port, "XceiverCount": transfers });
    let activity = json!({
        "BytesRead": figures.count("sent_bytes"),
        "BytesWritten": figures.count("received_bytes"),
        "IncrementalBlockReportsNumOps": figures.count("ibr_reports"),
        "VolumeFailures": figures.gauge("failed_volumes"),
        "DataNodeActiveXceiversCount": transfers,
    });
    let bean = |name: String, attributes| Bean::new(format!("service=DataNode,name={name}"), [attributes]);
    vec![
        bean(format!("FSDatasetState{suffix}"), &dataset),
        bean(format!("DataNodeInfo{suffix}"), &info),
        bean(format!("DataNodeActivity-{}", address.replace(':', "-")), &activity),
    ]
}

fn of_regionserver(role: &RoleHealth, figures: &Figures<'_>, suffix: &str) -> Vec<Bean> {
    let [reads, writes] = ["region_reads", "region_writes"].map(|name| figures.gauge(name));
    let server = json!({
        "tag.serverName": role.address,
        "regionCount": figures.gauge("regions"),
        "storeCount": figures.gauge("stores"),
        "storeFileCount": figures.gauge("store_files"),
        "storeFileSize": figures.gauge("store_file_bytes"),
        "memStoreSize": figures.gauge("memstore_bytes"),
        "readRequestCount": reads,
        "writeRequestCount": writes,
        "totalRequestCount": reads.zip(writes).map(|(reads, writes)| reads.saturating_add(writes)),
        "activeScanners": figures.gauge("scanners"),
    });
    let bean = |sub, attributes| Bean::new(format!("service=HBase,name=RegionServer{suffix},sub={sub}"), [attributes]);
    vec![bean("Server", &server), bean("IPC", &figures.calls())]
}

fn of_master(role: &RoleHealth, figures: &Figures<'_>, suffix: &str, status: Option<&ClusterStatus>) -> Vec<Bean> {
    let bean =
        |sub, attributes: &Value| Bean::new(format!("service=HBase,name=Master{suffix},sub={sub}"), [attributes]);
    let mut beans = vec![bean("IPC", &figures.calls())];
    let Some(ClusterStatus { live_servers: live, dead_servers: dead, regions_in_transition, .. }) = status else {
        return beans;
    };
    let server = json!({
        "tag.isActiveMaster": role.is_active_master.to_string(),
        "tag.serverName": role.address,
        "tag.liveRegionServers": Vec::from_iter(live.iter().map(|it| &*it.address)).join(";"),
        "tag.deadRegionServers": dead.join(";"),
        "numRegionServers": live.len(),
        "numDeadRegionServers": dead.len(),
        "averageLoad": live.iter().map(|it| it.regions).sum::<usize>() as f64 / live.len().max(1) as f64,
        "clusterRequests": live.iter().flat_map(|it| [it.reads, it.writes]).fold(0, u64::saturating_add),
    });
    beans.extend([bean("Server", &server), bean("AssignmentManager", &json!({ "ritCount": regions_in_transition }))]);
    beans
}
