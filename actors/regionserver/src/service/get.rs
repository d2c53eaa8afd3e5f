//! Get: one row, as of now.

use std::ops::Bound;
use std::sync::Arc;

use howdah_protocol::hbase::{Get, GetRequest, GetResponse, RowResult, WithCells};
use howdah_protocol::{Call, CallContext, RemoteError};

use super::access::Narrowed;
use super::query::Selection;
use super::refusals::check_row;
use super::results::{counted, reply};
use super::{Server, Target};
use crate::clock::Sequence;
use crate::region::RegionHandle;
use crate::store::{Pace, Query, RowRange, Rows, Stores};

impl Server {
    pub async fn get(self, call: Call<WithCells<GetRequest>>) -> Result<WithCells<GetResponse>, RemoteError> {
        let (GetRequest { region, get }, mut block) = (&call.request.message, Vec::new());
        let result = Some(self.get_row(&call.context, &self.target(region)?, get, &mut block).await?);
        // Clients before 1.3 ignore the cell block of this one reply. They are also the ones that state no timeout.
        let codec = call.request.codec && call.context.deadline.is_some();
        Ok(reply(GetResponse { result }, block, codec, |reply| reply.result.iter_mut().collect()))
    }

    /// Appends the row's cells to `block`, and nothing if it fails.
    pub(super) async fn get_row(
        &self,
        context: &CallContext,
        target: &Target,
        get: &Get,
        block: &mut Vec<u8>,
    ) -> Result<RowResult, RemoteError> {
        let start = block.len();
        let cells = match target {
            Target::Meta => {
                let row = || Bound::Included(get.row.clone());
                let low = if get.closest_row_before() { Bound::Unbounded } else { row() };
                self.meta_rows(&Selection::of_get(get), (low, row()), context.arrived_on)?.next(block)?.cells()
            }
            Target::Region(region) => {
                let narrowed =
                    self.restricted(context, "Get").map(|caller| caller.narrow(&region.schema, &get.columns));
                let query = match narrowed.transpose()?.flatten() {
                    Some(Narrowed { columns, .. }) => self.query_of(region, &Get { columns, ..get.clone() })?,
                    None => self.query_of(region, get)?,
                };
                self.read_first(query, region.snapshot()?, block).await?
            }
        };
        if get.existence_only() {
            block.truncate(start);
            return Ok(RowResult { exists: Some(cells > 0), ..RowResult::default() });
        }
        Ok(counted(cells))
    }

    /// For a row that the caller has locked: it shows the writes in flight too, and the cells keep their tags.
    pub(super) async fn read_latest(
        &self,
        region: &RegionHandle,
        draft: Option<&Arc<Stores>>,
        get: &Get,
        block: &mut Vec<u8>,
    ) -> Result<u32, RemoteError> {
        let mut latest = region.latest()?;
        if let Some(draft) = draft {
            latest.1 = draft.clone();
        }
        self.read_first(Query { with_tags: true, ..self.query_of(region, get)? }, latest, block).await
    }

    fn query_of(&self, region: &RegionHandle, get: &Get) -> Result<Query, RemoteError> {
        check_row(region.info(), &get.row)?;
        let (shared, mut range) = (&self.incarnation.shared, RowRange::only(&get.row));
        if get.closest_row_before() {
            range.start = region.info().start_key().clone();
        }
        let query = Selection::of_get(get).query(self, &region.schema, range)?;
        Ok(Query { max_row_bytes: shared.tuning.max_row_bytes, ..query })
    }

    async fn read_first(
        &self,
        query: Query,
        (read_point, stores): (Sequence, Arc<Stores>),
        block: &mut Vec<u8>,
    ) -> Result<u32, RemoteError> {
        self.incarnation.check_lease()?;
        let time = Some(read_point.time(self.incarnation.shared.env.wall_millis()));
        let (mut rows, start) = (Rows::new(Query { time, ..query }, read_point), block.len());
        Ok(rows.next(&stores, block, Pace::default()).await.inspect_err(|_| block.truncate(start))?.cells())
    }
}
