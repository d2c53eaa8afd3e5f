//! Get: one row, as of now.

use std::ops::Bound;

use howdah_protocol::hbase::{Get, GetRequest, GetResponse, RowResult, WithCells};
use howdah_protocol::{Call, CallContext, RemoteError};

use super::meta::MetaRows;
use super::query::Selection;
use super::refusals::check_row;
use super::results::{counted, reply};
use super::{Server, Target};
use crate::region::RegionHandle;
use crate::store::{FamilyQuery, Query, RowRange, Rows};

impl Server {
    pub async fn get(self, call: Call<WithCells<GetRequest>>) -> Result<WithCells<GetResponse>, RemoteError> {
        let (GetRequest { region, get }, mut block) = (&call.request.message, Vec::new());
        let result = Some(self.get_row(&call.context, &self.target(region)?, get, &mut block).await?);
        Ok(reply(GetResponse { result }, block, call.request.codec, |reply| reply.result.iter_mut().collect()))
    }

    /// Appends the row's cells to `block`, and nothing if it fails.
    pub(super) async fn get_row(
        &self,
        context: &CallContext,
        target: &Target,
        get: &Get,
        block: &mut Vec<u8>,
    ) -> Result<RowResult, RemoteError> {
        let (selection, start) = (Selection::of_get(get), block.len());
        let cells = match target {
            Target::Meta => {
                let row = || Bound::Included(get.row.clone());
                let mut rows = MetaRows::new(&self.catalog, &selection, (row(), row()), false, context.arrived_on)?;
                rows.next(block).unwrap_or(0)
            }
            Target::Region(region) => {
                check_row(region.info(), &get.row)?;
                let families = selection.families(&region.schema)?;
                self.read_row(region, &get.row, families, block).await.inspect_err(|_| block.truncate(start))?
            }
        };
        if get.existence_only() {
            block.truncate(start);
            return Ok(RowResult { exists: Some(cells > 0), ..RowResult::default() });
        }
        Ok(counted(cells))
    }

    pub(super) async fn read_row(
        &self,
        region: &RegionHandle,
        row: &[u8],
        families: Vec<FamilyQuery>,
        block: &mut Vec<u8>,
    ) -> Result<u32, RemoteError> {
        let max_row_bytes = self.incarnation.shared.tuning.max_row_bytes;
        let mut rows = Rows::new(Query { range: RowRange::only(row), families, max_row_bytes }, region.read_point());
        self.incarnation.check_lease()?;
        Ok(rows.next(&region.stores()?, block).await?.unwrap_or(0))
    }
}
