//! Mutate: one put, delete, increment or append, with or without a condition.

use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::Durability;
use howdah_table_model::CellRefs;

use super::mutation::{Batch, Unclaimed, is_delta};
use super::results::{counted, reply};
use super::write::{Outcome, Write};
use super::{Server, Target};
use crate::hfile::MAX_CELL_BYTES;
use crate::region::RegionHandle;
use crate::wal::Persistence;

impl Target {
    pub fn writable(&self) -> Result<&RegionHandle, RemoteError> {
        match self {
            Self::Region(region) if region.schema.read_only => {
                Err(refusal(format!("table {} is read only", region.schema.name)))
            }
            Self::Region(region) => Ok(region),
            Self::Meta => Err(refusal("hbase:meta shows the Master's catalog, and cannot be written")),
        }
    }
}

impl Server {
    pub async fn mutate(self, call: Call<WithCells<MutateRequest>>) -> Result<WithCells<MutateResponse>, RemoteError> {
        let request @ MutateRequest { region, mutation, condition, .. } = &call.request.message;
        let target = self.target(region)?;
        let mut write =
            Write { conditions: condition.as_slice(), ..self.write(target.writable()?, request.nonce_group()) };
        write.batch.add(mutation, Unclaimed::of(&call.request.cells).claim(mutation)?)?;
        let Outcome { processed, cells } = self.begin(&call.context, write).await?.finish().await?;
        let result = (processed && is_delta(mutation.kind())).then(|| counted(CellRefs(&cells).count() as u32));
        let response = MutateResponse { result, processed: Some(processed) };
        Ok(reply(response, cells, call.request.codec, |response| response.result.iter_mut().collect()))
    }

    /// A write of nothing yet, without a condition.
    pub(super) fn write<'a>(&self, region: &'a RegionHandle, nonce_group: u64) -> Write<'a> {
        let tuning = &self.incarnation.shared.tuning;
        let persistence = match tuning.durability {
            Durability::Fsync => Persistence::Synced,
            Durability::Flush => Persistence::Flushed,
        };
        let max_cell_bytes = region.schema.max_cell_bytes.map_or(tuning.max_cell_bytes, |own| own.min(MAX_CELL_BYTES));
        let batch = Batch::new(region.info(), &region.schema, max_cell_bytes, persistence);
        Write { region, batch, conditions: &[], spans_rows: false, nonce_group }
    }
}
