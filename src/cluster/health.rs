//! Whether each role of this process is ready, and if not, why.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use howdah_gateway::monitoring::{RoleHealth, TIMEOUT};
use howdah_protocol::Call;
use howdah_protocol::hbase::RegionMetrics;
use howdah_protocol::status::node_status::Liveness;
use howdah_protocol::status::{GetRoom, GetStatus};
use howdah_runtime::{Env, Metrics};

use super::Role;
use super::ports::Port;
use super::role_set::{Handle, RoleSet, Stage};

/// A split or a move is over sooner, and is no reason to take a Master out of service.
const REGION_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn inspect(role_set: Arc<RoleSet>, gauges: Metrics) -> Vec<RoleHealth> {
    let (role_set, gauges) = (&*role_set, &gauges);
    let look = |role: Role| async move {
        let name = role.to_string();
        let trouble = trouble(role_set, role, gauges.with_label("role", &name)).await;
        let port = Port::all_of(role).into_iter().next().filter(|_| role != Role::Gateway);
        let address = port.map(|port| role_set.plan.ports.advertised(port));
        let is_active_master =
            role_set.live_handle(role).is_some_and(|it| matches!(&*it, Handle::Master(it) if it.is_active()));
        RoleHealth { name, address, is_running: role_set.is_running(role), is_active_master, trouble }
    };
    join_all(role_set.plan.roles.keys().copied().map(look)).await
}

async fn trouble(role_set: &RoleSet, role: Role, gauges: Metrics) -> Option<String> {
    let Some((env, stage)) = role_set.stage(role) else { return Some("is starting".into()) };
    let is_paused = env.faults().is_some_and(|faults| faults.role(env.name()).is_paused());
    Some(match (stage, role) {
        _ if !env.is_alive() => env.failure().map_or("is down".into(), |cause| format!("is down: {cause}")),
        _ if is_paused => "is not answering: a fault has paused it".into(),
        (Stage::Stopping, _) => "is stopping".into(),
        (Stage::Starting, Role::DataNode(_)) => "is starting, and is not registered with its NameNode yet".into(),
        (Stage::Starting, Role::RegionServer(_)) => "is starting, and has no lease from the Master yet".into(),
        (Stage::Starting, _) if role.is_namenode() && !role_set.plan.machines.namenodes.is_empty() => {
            "is starting, and waits for its peers".into()
        }
        (Stage::Starting, _) => "is starting".into(),
        (Stage::Serving, _) => {
            let handle = role_set.live_handle(role)?;
            match role_set.env.timeout(TIMEOUT, ask(&role_set.env, &handle, &gauges)).await {
                Ok(trouble) => trouble?,
                Err(late) => format!("is not answering: {late}"),
            }
        }
    })
}

async fn ask(env: &Env, handle: &Handle, gauges: &Metrics) -> Option<String> {
    let set = |name, help, value: usize| gauges.gauge(name, help).set(value as i64);
    match handle {
        Handle::NameNode(namenode) if namenode.trouble().is_some() => namenode.trouble(),
        Handle::NameNode(namenode) => match namenode.actor().send(Call::local("", GetStatus {})).await {
            Ok(Ok(status)) => match status.safe_mode {
                Some(cause) => Some(format!("refuses changes: {cause}")),
                None if status.nodes.iter().any(|node| node.liveness() == Liveness::Live) => {
                    let room = namenode.actor().send(Call::local("", GetRoom {})).await.ok()?.ok()?;
                    room.shortage.map(|cause| format!("refuses writes: {cause}"))
                }
                None => Some("has no DataNode that it hears from".into()),
            },
            _ => Some("is down".into()),
        },
        Handle::DataNode(node) => {
            set("failed_volumes", "Directories of the DataNode that have failed", node.failed_volumes());
            let [capacity, used, remaining] = node.capacity_used_and_remaining().map(|bytes| bytes as usize);
            set("volume_capacity_bytes", "Size of the DataNode's disks", capacity);
            set("volume_used_bytes", "What replicas take of that", used);
            set("volume_remaining_bytes", "What is left", remaining);
            node.trouble().map(|cause| format!("is {cause}"))
        }
        Handle::Master(master) => {
            let opened = env.timeout(REGION_TIMEOUT, master.ready()).await;
            master.trouble().or(opened.err().map(|_| "has regions that are not open, or no RegionServer".into()))
        }
        Handle::RegionServer(server) => match server.load() {
            Ok(load) => {
                set("regions", "Regions that are open on the server", load.regions.len());
                let sum = |figure: fn(&RegionMetrics) -> u64| load.regions.iter().map(figure).sum::<u64>() as usize;
                set("stores", "Families of those regions", sum(|it| it.stores().into()));
                set("store_files", "Store files of those regions", sum(|it| it.files().into()));
                set("store_file_bytes", "Their size", sum(RegionMetrics::file_bytes));
                set("region_reads", "Reads of those regions, since each was opened", sum(RegionMetrics::reads));
                set("region_writes", "Writes to those regions, since each was opened", sum(RegionMetrics::writes));
                set("memstore_bytes", "Memory of writes that are not in store files yet", load.memstore_bytes);
                set("memstore_limit_bytes", "The size of the memstores at which writes wait", load.memstore_limit);
                None
            }
            Err(refusal) => Some(format!("has no lease: {}", refusal.message)),
        },
    }
}
