//! The source of replication. A *queue* ships one log to one peer: this server's own, or a dead server's.
//!
//! A row's writes arrive in their order, also when its region has moved. The Master's catalogs are the clock for that:
//!
//! - Each replicated write is logged with a *barrier*, the stamp of the catalog under which its region was opened. The
//!   region's former owners logged all their writes before that catalog was published.
//! - A queue has *passed* a stamp once it has shipped all that was logged before that catalog was published.
//! - A write is shipped only when every queue of its peer has passed its barrier.
//!
//! A queue that waits has passed the barrier that it waits at, so the one with the earliest can always go on.

mod cursor;
mod queue;
mod sink;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use howdah_protocol::hbase::Uuid;
use howdah_protocol::hbase::cluster::{Catalog, Passed, Peer, QueueReport, catalog_stamp};
use howdah_runtime::{AbortOnDrop, Watched};
use howdah_table_model::Schema;
use parking_lot::Mutex;
use prost::Message;

use crate::region::Shared;
use crate::server::Lease;
use crate::wal::Released;
use queue::Queue;

/// What is logged with a write that peers may want.
#[derive(Message)]
struct Route {
    #[prost(string, tag = "1")]
    table: String,
    /// Those that are replicated.
    #[prost(string, repeated, tag = "2")]
    families: Vec<String>,
    /// Of a catalog that was published before the write, and no earlier than the barrier.
    #[prost(uint64, tag = "3")]
    stamp: u64,
    #[prost(uint64, tag = "4")]
    barrier: u64,
    /// The other clusters that have the write already.
    #[prost(message, repeated, tag = "5")]
    cluster_ids: Vec<Uuid>,
}

/// What the Master has said.
#[derive(Default)]
struct Orders {
    /// Of the catalog.
    stamp: u64,
    /// By their serials.
    peers: BTreeMap<u64, Arc<Peer>>,
    /// The stamp that all of each peer's queues have passed.
    passed: BTreeMap<u64, u64>,
}

/// A peer's serial, and the start code of the server that wrote the log.
type QueueKey = (u64, u64);
type Running = (Watched<QueueReport>, AbortOnDrop<()>);

#[derive(Default)]
pub struct Source {
    orders: Watched<Orders>,
    cluster_id: OnceLock<String>,
    queues: Mutex<BTreeMap<QueueKey, Running>>,
}

impl Source {
    /// Empty unless some peer may want the write.
    pub fn route(&self, schema: &Schema, barrier: u64, cluster_ids: Vec<Uuid>) -> Bytes {
        let mut families = schema.families.iter().filter(|family| family.is_replicated).peekable();
        let stamp = families.peek().and_then(|_| self.orders.read(|it| (!it.peers.is_empty()).then_some(it.stamp)));
        let Some(stamp) = stamp else { return Bytes::new() };
        let (table, families) = (schema.name.to_string(), families.map(|family| family.name.clone()).collect());
        Route { table, families, stamp: stamp.max(barrier), barrier, cluster_ids }.encode_to_vec().into()
    }

    /// Starts and ends queues, so that they are those that the catalog gives to the server with this start code.
    pub fn follow(&self, catalog: &Catalog, own: u64, shared: &Arc<Shared>, lease: &Arc<Lease>) {
        self.cluster_id.get_or_init(|| catalog.directory.cluster_id.clone());
        let orphans = catalog.orphans.iter().filter(|orphan| orphan.shipper == own);
        let logs = BTreeMap::from_iter(orphans.map(|it| (it.log, Some(&it.directory))).chain([(own, None)]));
        let peers = BTreeMap::from_iter(catalog.peers.iter().map(|peer| (peer.serial, Arc::new(peer.clone()))));
        let mut queues = self.queues.lock();
        for ((peer, log), _) in
            queues.extract_if(.., |(peer, log), _| !peers.contains_key(peer) || !logs.contains_key(log))
        {
            if log == own {
                shared.log_tail.update(|tail| tail.kept_from.remove(&peer));
                shared.wal.do_send(Released);
                shared.env.spawn(cursor::remove(shared.clone(), peer));
            }
        }
        // A new queue keeps the log from before the first write that is routed for it.
        let mut started = Vec::new();
        for (peer, (&log, &orphan)) in peers.values().flat_map(|peer| logs.iter().map(move |log| (peer, log))) {
            if !queues.contains_key(&(peer.serial, log)) && !peer.earlier_logs.contains(&log) {
                started.push(((peer.serial, log), Queue::new(shared, lease, peer, log, orphan)));
            }
        }
        self.orders.update(|orders| {
            orders.passed.retain(|peer, _| peers.contains_key(peer));
            (orders.stamp, orders.peers) = (catalog_stamp(catalog.term, catalog.version), peers);
        });
        for (key, queue) in started {
            queues.insert(key, (queue.report.clone(), shared.env.spawn(queue.run()).abort_on_drop()));
        }
    }

    /// What was once passed stays so, whatever a Master that has just started knows.
    pub fn note_passed(&self, marks: &[Passed]) {
        for Passed { peer, stamp } in marks {
            if self.orders.read(|orders| orders.passed.get(peer) < Some(stamp)) {
                self.orders.update(|orders| orders.passed.insert(*peer, *stamp));
            }
        }
    }

    pub fn reports(&self, now_millis: u64) -> Vec<QueueReport> {
        let mut reports = Vec::from_iter(self.queues.lock().values().map(|(report, _)| report.get()));
        for load in reports.iter_mut().map(|report| &mut report.load) {
            load.lag_millis = load.next_write_millis.map_or(0, |written| now_millis.saturating_sub(written).max(1));
        }
        reports
    }
}
