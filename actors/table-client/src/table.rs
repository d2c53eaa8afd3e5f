//! Reading and writing the rows of one table.

use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::Rpc;
use howdah_protocol::hbase::{Body, MutateRequest, WithCells};
use howdah_table_model::{RegionInfo, TableName};

use crate::connection::Shared;
use crate::mutation::Mutation;
use crate::query::check_row;
use crate::{Action, Delete, Get, Put, Result, ResultScanner, Row, Scan, batch};

#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) shared: Arc<Shared>,
    pub(crate) name: TableName,
}

impl Table {
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// `None` if the row has no cell that was asked for.
    pub async fn get(&self, get: Get) -> Result<Option<Row>> {
        check_row(&get.wire.row)?;
        Row::from_reply(self.call_for_row(&get.wire.row, |region| get.request(region)).await?)
    }

    pub async fn put(&self, put: Put) -> Result<()> {
        self.mutate(put.0).await
    }

    pub async fn delete(&self, delete: Delete) -> Result<()> {
        self.mutate(delete.0).await
    }

    /// Sends many actions in a few calls, and gives the outcome of each, in their order: a row for a get that found
    /// one. They succeed or fail one by one, and may run in any order.
    pub async fn batch(&self, actions: impl IntoIterator<Item: Into<Action>>) -> Vec<Result<Option<Row>>> {
        batch::run(self, actions.into_iter().map(Into::into).collect()).await
    }

    /// A batch of puts that gives the first error. The other puts may have been made.
    pub async fn put_all(&self, puts: impl IntoIterator<Item = Put>) -> Result<()> {
        self.batch(puts).await.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// Opens a scan. It sees each region as it was when the scan reached it: the first, before this returns.
    pub async fn scan(&self, scan: Scan) -> Result<ResultScanner> {
        ResultScanner::open(self.clone(), scan).await
    }

    async fn mutate(&self, mut mutation: Mutation) -> Result<()> {
        mutation.check()?;
        let cells = Bytes::from(std::mem::take(&mut mutation.block));
        let request = |region: &RegionInfo| {
            let message = MutateRequest { region: region.specifier(), mutation: mutation.wire(), ..Default::default() };
            WithCells::new(message, cells.clone())
        };
        self.call_for_row(&mutation.row, request).await.map(drop)
    }

    async fn call_for_row<R>(&self, row: &[u8], request: impl Fn(&RegionInfo) -> R) -> Result<R::Reply>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let (shared, mut attempts) = (&self.shared, self.shared.attempts());
        loop {
            let attempt = async {
                let location = shared.locate(&self.name, row, &attempts).await?;
                shared.call_at(&location, &request(&location.region), &attempts).await
            };
            match attempt.await {
                Ok(reply) => return Ok(reply),
                Err(error) => shared.retry_after(error, &mut attempts).await?,
            }
        }
    }
}
