//! Mutate, and the way of every write: memory is reserved, timestamps are filled in, and the cells go to their region.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::rpc::MAX_FRAME_BYTES;
use howdah_protocol::hbase::{MutateRequest, MutateResponse, WithCells};
use howdah_protocol::{Call, CallContext, RemoteError};
use howdah_runtime::Durability;
use howdah_table_model::{CellRef, CellRefs, CellType, LATEST_TIMESTAMP, encode_cell};

use super::mutation::{Batch, Unclaimed};
use super::query::family_query;
use super::refusals::{family_index, not_served};
use super::{Server, Target};
use crate::region::RegionHandle;
use crate::store::Memstore;
use crate::wal::{Edit, Persistence};

impl Target {
    pub fn writable(&self) -> Result<&RegionHandle, RemoteError> {
        match self {
            Self::Region(region) => Ok(region),
            Self::Meta => Err(refusal("hbase:meta shows the Master's catalog, and cannot be written")),
        }
    }
}

impl Server {
    pub async fn mutate(self, call: Call<WithCells<MutateRequest>>) -> Result<WithCells<MutateResponse>, RemoteError> {
        let MutateRequest { region, mutation, condition, .. } = &call.request.message;
        if condition.is_some() {
            return Err(not_served("checkAndMutate"));
        }
        let target = self.target(region)?;
        let region = target.writable()?;
        let mut batch = self.batch(region);
        batch.add(mutation, Unclaimed::of(&call.request.cells).claim(mutation)?)?;
        self.write(&call.context, region, batch).await?;
        Ok(MutateResponse { result: None, processed: Some(true) }.into())
    }

    pub(super) fn batch<'a>(&self, region: &'a RegionHandle) -> Batch<'a> {
        let tuning = &self.incarnation.shared.tuning;
        let persistence = match tuning.durability {
            Durability::Fsync => Persistence::Synced,
            Durability::Flush => Persistence::Flushed,
        };
        Batch::new(region.info(), &region.schema, tuning.max_cell_bytes, persistence)
    }

    pub(super) async fn write(
        &self,
        context: &CallContext,
        region: &RegionHandle,
        Batch { mut cells, persistence, .. }: Batch<'_>,
    ) -> Result<(), RemoteError> {
        if cells.is_empty() {
            return Ok(());
        }
        let shared = &self.incarnation.shared;
        let bytes = cells.iter().map(|cell| size_of::<u32>() + cell.encoded_len()).sum();
        // Inline cells share their row key on the wire, so a small request can stand for any amount of them.
        if bytes > MAX_FRAME_BYTES {
            return Err(refusal(format!("a write of {bytes} bytes of cells is over the limit of {MAX_FRAME_BYTES}")));
        }
        let time_left = context.deadline.map_or(Duration::MAX, |deadline| deadline - shared.env.now());
        let credit = region.admit(Memstore::cost(cells.len(), bytes), time_left).await?;
        self.aim_version_deletes(region, &mut cells).await?;
        let now = region.timestamp_for(&cells).await;
        let mut block = Vec::with_capacity(bytes);
        for mut cell in cells {
            if cell.key.timestamp == LATEST_TIMESTAMP {
                cell.key.timestamp = now;
            }
            encode_cell(cell, &mut block);
        }
        self.incarnation.check_lease()?;
        let rows = region.row_locks.for_blind_write(&[]).await;
        region.write(Edit::new(block.into()), persistence, credit, rows).await
    }

    /// A delete of one version that states no timestamp means the newest; the second on a column, the next; and so on.
    async fn aim_version_deletes(&self, region: &RegionHandle, cells: &mut [CellRef<'_>]) -> Result<(), RemoteError> {
        let mut by_column: BTreeMap<_, Vec<&mut i64>> = BTreeMap::new();
        for CellRef { key, .. } in cells {
            if key.kind == CellType::Delete && key.timestamp == LATEST_TIMESTAMP {
                by_column.entry((key.row, key.family, key.qualifier)).or_default().push(&mut key.timestamp);
            }
        }
        for ((row, family, qualifier), timestamps) in by_column {
            let family = &region.schema.families[family_index(&region.schema, family)?];
            let qualifiers = [Bytes::copy_from_slice(qualifier)].into();
            let query = family_query(family, qualifiers, 0..i64::MAX, timestamps.len() as u32);
            let mut versions = Vec::new();
            self.read_row(region, row, vec![query], &mut versions).await?;
            for (timestamp, version) in timestamps.into_iter().zip(CellRefs(&versions).flatten()) {
                *timestamp = version.key.timestamp;
            }
        }
        Ok(())
    }
}
