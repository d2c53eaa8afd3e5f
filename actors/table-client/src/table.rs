//! Reading and writing the rows of one table.

use std::convert::identity;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::Rpc;
use howdah_protocol::hbase::{Body, MutateRequest, WithCells};
use howdah_table_model::{RegionInfo, TableName};

use crate::connection::Shared;
use crate::query::check_row;
use crate::row::CellReader;
use crate::{
    Action, Append, Checked, Condition, Delete, Error, Get, Increment, Mutation, Put, Result, ResultScanner, Row,
    RowMutations, Scan, atomic, batch,
};

/// A handle on a table, which is cheap to make and to clone.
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
        Row::from_reply(self.call_for_row(&get.wire.row, |region| get.request(region), identity).await?)
    }

    /// Whether [`Self::get`] would find a row. No cell is sent.
    pub async fn exists(&self, mut get: Get) -> Result<bool> {
        check_row(&get.wire.row)?;
        get.wire.existence_only = Some(true);
        let reply = self.call_for_row(&get.wire.row, |region| get.request(region), identity).await?;
        Ok(reply.message.result.is_some_and(|result| result.exists()))
    }

    pub async fn put(&self, put: Put) -> Result<()> {
        self.mutate(put.into()).await.map(drop)
    }

    pub async fn delete(&self, delete: Delete) -> Result<()> {
        self.mutate(delete.into()).await.map(drop)
    }

    /// Gives the new values, which [`Row::counter`] reads.
    pub async fn increment(&self, increment: Increment) -> Result<Row> {
        self.mutate(increment.into()).await?.ok_or_else(new_values_are_missing)
    }

    /// Gives the new values.
    pub async fn append(&self, append: Append) -> Result<Row> {
        self.mutate(append.into()).await?.ok_or_else(new_values_are_missing)
    }

    /// Gives the new values of what was incremented or appended to.
    pub async fn mutate_row(&self, mutations: RowMutations) -> Result<Option<Row>> {
        Ok(atomic::run(self, None, mutations).await?.row)
    }

    /// Makes a mutation, or [`RowMutations`], if the condition holds for their row. No other write comes between.
    ///
    /// "Not passed" means that nothing was changed. If a lost reply leaves that in doubt, the outcome is an error of
    /// the kind [`Unavailable`](crate::ErrorKind::Unavailable).
    pub async fn check_and_mutate(&self, condition: Condition, mutations: impl Into<RowMutations>) -> Result<Checked> {
        atomic::run(self, Some(condition), mutations.into()).await
    }

    /// Sends many actions in a few calls, and gives the outcome of each, in their order: a row for a get that found
    /// one, an increment or an append. They succeed or fail one by one. On Howdah, the mutations of a row keep their
    /// order.
    pub async fn batch(&self, actions: impl IntoIterator<Item: Into<Action>>) -> Vec<Result<Option<Row>>> {
        batch::run(self, actions.into_iter().map(Into::into).collect()).await
    }

    /// A batch of gets that gives the first error.
    pub async fn get_all(&self, gets: impl IntoIterator<Item = Get>) -> Result<Vec<Option<Row>>> {
        self.batch(gets).await.into_iter().collect()
    }

    /// A batch of puts that gives the first error. The other puts may have been made.
    pub async fn put_all(&self, puts: impl IntoIterator<Item = Put>) -> Result<()> {
        self.batch(puts).await.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// Opens a scan, whose snapshot is taken before this returns. [`ResultScanner`] says what it promises.
    pub async fn scan(&self, scan: Scan) -> Result<ResultScanner> {
        ResultScanner::open(self.clone(), scan).await
    }

    /// Carries on the scan that gave this [token](ResultScanner::token), in this process or another.
    pub async fn resume(&self, token: &str) -> Result<ResultScanner> {
        ResultScanner::resume(self.clone(), token).await
    }

    async fn mutate(&self, mut mutation: Mutation) -> Result<Option<Row>> {
        mutation.check()?;
        mutation.draw_nonce(&self.shared.env);
        let cells = Bytes::from(std::mem::take(&mut mutation.block));
        let request = |region: &RegionInfo| {
            let (region, nonce_group) = (region.specifier(), Some(self.shared.nonce_group));
            let message = MutateRequest { region, mutation: mutation.wire(), condition: None, nonce_group };
            WithCells::new(message, cells.clone())
        };
        let (reply, _) = self.change_row(&mutation.row, request, Ok).await?;
        CellReader::new(reply.cells).result(&reply.message.result.unwrap_or_default())
    }

    /// Like [`Self::call_for_row`], for a write. Also gives the error of an earlier try that may have run.
    pub(crate) async fn change_row<R, T>(
        &self,
        row: &[u8],
        request: impl Fn(&RegionInfo) -> R,
        read: impl Fn(R::Reply) -> Result<T>,
    ) -> Result<(T, Option<Error>)>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let mut unknown_outcome: Option<Error> = None;
        let watch = |reply: Result<R::Reply>| {
            let outcome = reply.and_then(&read);
            if let Some(error) = outcome.as_ref().err().filter(|error| error.may_have_run()) {
                unknown_outcome = Some(error.clone());
            }
            outcome
        };
        let outcome = self.call_for_row(row, request, watch).await;
        match (outcome, unknown_outcome) {
            (Err(error), Some(unknown_outcome)) => Err(error.after(&unknown_outcome)),
            (outcome, unknown_outcome) => Ok((outcome?, unknown_outcome)),
        }
    }

    /// Calls the server of `row` until `read` makes of the outcome a success, or an error that will not pass.
    async fn call_for_row<R, T>(
        &self,
        row: &[u8],
        request: impl Fn(&RegionInfo) -> R,
        mut read: impl FnMut(Result<R::Reply>) -> Result<T>,
    ) -> Result<T>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let (shared, mut attempts) = (&self.shared, self.shared.attempts());
        loop {
            let attempt = async {
                let location = shared.locate(&self.name, row, &attempts).await?;
                let outcome = read(shared.call(&location.address, &request(&location.region), &attempts).await);
                outcome.inspect_err(|error| shared.locations.forget_if_transient(&location, error))
            };
            match attempt.await {
                Ok(reply) => return Ok(reply),
                Err(error) => shared.retry_after(error, &mut attempts).await?,
            }
        }
    }
}

fn new_values_are_missing() -> Error {
    Error::new(crate::ErrorKind::Other, "the change was made, but its new values have since been replaced or expired")
}
