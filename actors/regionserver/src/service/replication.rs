//! The sink of another cluster's replication.
//!
//! A source sends any region's writes to any server, so each is passed on as a client would. Cells keep their timestamps
//! and kinds, and so a batch that is sent twice does no harm.

use std::collections::BTreeMap;
use std::time::Duration;

use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::{Acknowledged, ReplicateRequest, WithCells};
use howdah_protocol::{Call, RemoteError};
use howdah_table_client::{Mutation, Options, connect_on};
use howdah_table_model::{Cell, Cells, encode_cluster_ids, objection_to_tags};

use super::Server;
use super::refusals::not_served;

/// The family of the markers that Apache logs beside the writes.
const MARKERS: &[u8] = b"METAFAMILY";
const BULK_LOAD_MARKER: &[u8] = b"HBASE::BULK_LOAD";
/// Below the minute after which a source sends the batch again.
const PATIENCE: Duration = Duration::from_secs(45);

impl Server {
    /// Answered once every write is as durable as its table asks.
    pub(super) async fn replicate(
        self,
        Call { request, context }: Call<WithCells<ReplicateRequest>>,
    ) -> Result<Acknowledged, RemoteError> {
        let (env, own_address) = (&self.incarnation.shared.env, context.arrived_on.to_string());
        let connect = || connect_on(env, &own_address, Options::new().operation_timeout(PATIENCE));
        let connection = self.incarnation.own_cluster.get_or_try_init(connect).await;
        let connection = connection.map_err(|error| RemoteError::io(error.to_string()))?;
        let entries = &request.message.entries;
        let written = entries.last().map_or(0, |entry| entry.key.write_millis);
        let cells: u64 = entries.iter().map(|entry| u64::from(entry.cell_count().unsigned_abs())).sum();
        for (name, mutations) in by_table(request)? {
            let failure = |error| RemoteError::io(format!("cannot replicate into {name}: {error}"));
            let outcomes = connection.table(&name).map_err(failure)?.batch(mutations).await;
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop)).map_err(failure)?;
        }
        let (now, mut load) = (env.wall_millis(), self.incarnation.sink.lock());
        (load.last_applied_millis, load.last_age_millis) = (now, now.saturating_sub(written));
        *load.cells_applied.get_or_insert(0) += cells;
        Ok(Acknowledged {})
    }
}

fn by_table(request: WithCells<ReplicateRequest>) -> Result<BTreeMap<String, Vec<Mutation>>, RemoteError> {
    let (mut tables, mut block) = (BTreeMap::<_, Vec<_>>::new(), Cells(request.cells));
    for entry in request.message.entries {
        if !entry.inline_cells.is_empty() {
            return Err(not_served("replication without a cell codec"));
        }
        let mut cells = Vec::new();
        for _ in 0..entry.cell_count() {
            let cell = block.next().ok_or_else(|| refusal("the cell block has fewer cells than the request says"))?;
            cells.extend(admitted(cell.map_err(|error| refusal(format!("the cell block is malformed: {error}")))?)?);
        }
        let cluster_ids = encode_cluster_ids(&entry.key.cluster_ids).into();
        tables.entry(entry.key.table).or_default().extend(Mutation::repeating(&cells, cluster_ids));
    }
    Ok(tables)
}

/// None for a marker that changes no row.
fn admitted(cell: Cell) -> Result<Option<Cell>, RemoteError> {
    match (cell.key(), objection_to_tags(cell.tags())) {
        (key, _) if key.family == MARKERS && key.qualifier == BULK_LOAD_MARKER => Err(refusal(
            "Howdah does not fetch bulk-loaded files: turn hbase.replication.bulkload.enabled off, and load them here too",
        )),
        (key, _) if key.family == MARKERS => Ok(None),
        (key, Some(objection)) => Err(refusal(format!("cannot take the cell {key:?}, {objection}"))),
        _ => Ok(Some(cell)),
    }
}
