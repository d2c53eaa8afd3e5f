//! The calls that change rows.

use std::time::Duration;

use howdah_table_client::{Append, Condition, Delete, Durability, Increment, Mutation, Put, RowMutations, Table};
use howdah_table_model::LATEST_TIMESTAMP;

use super::encoding::Value;
use super::failure::Failure;
use super::fields::{Struct, Structs};
use super::{Call, Outcome, done, reads};
use crate::tables::{Column, KeyBudget, Tables};

/// Neighbours of one kind among the mutations of a row.
enum Change {
    Put(Put),
    Delete(Delete),
}

impl Change {
    /// In the order of the mutations. A delete takes every version through `timestamp`.
    fn gather<'a>(
        row: &[u8],
        mutations: impl IntoIterator<Item = super::decoding::Result<Struct<'a>>>,
        timestamp: Option<i64>,
        ttl: Option<Duration>,
    ) -> Result<Vec<Mutation>, Failure> {
        let timestamp = timestamp.unwrap_or(LATEST_TIMESTAMP);
        let (mut changes, mut is_logged) = (Vec::new(), false);
        for mutation in mutations {
            let mutation = mutation?;
            let (column, deletes) = (Column(mutation.need(2, "a mutation's column")?), mutation.get(1)? == Some(true));
            is_logged |= mutation.get(4)?.unwrap_or(true);
            let change = match changes.pop_if(|last| matches!(last, Self::Delete(_)) == deletes) {
                Some(change) => change,
                None if deletes => Self::Delete(Delete::new(row).up_to(timestamp)),
                None => Self::Put(ttl.into_iter().fold(Put::new(row), Put::ttl)),
            };
            changes.push(match change {
                Self::Delete(delete) => Self::Delete(column.add_to(delete)),
                Self::Put(put) => {
                    let ((family, qualifier), value) = (column.single()?, mutation.get::<&[u8]>(3)?);
                    Self::Put(put.version(family, qualifier, timestamp, value.unwrap_or_default()))
                }
            });
        }
        let finish = |change| match change {
            Self::Put(put) if is_logged => put.into(),
            Self::Put(put) => put.durability(Durability::SkipWal).into(),
            Self::Delete(delete) if is_logged => delete.into(),
            Self::Delete(delete) => delete.durability(Durability::SkipWal).into(),
        };
        Ok(changes.into_iter().map(finish).collect())
    }
}

/// What a call that can be very large asks for. It borrows nothing, so the call's message can go before it is made.
pub struct Write {
    table: String,
    changes: Vec<Mutation>,
    is_one_row: bool,
}

impl Write {
    pub async fn make(self, tables: &Tables) -> Outcome {
        let table = tables.table(&self.table).await?;
        if !self.is_one_row {
            return done(table.batch(self.changes).await.into_iter().try_for_each(|outcome| outcome.map(drop)));
        }
        if !self.changes.is_empty() {
            table.mutate_row(self.changes.into_iter().fold(RowMutations::new(), RowMutations::with)).await?;
        }
        Ok(None)
    }
}

impl Call<'_> {
    pub fn mutate_row(&mut self, is_timed: bool) -> Result<Write, Failure> {
        let (table, row, mutations): (_, &[u8], Structs<'_>) =
            (self.table_name()?, self.next("row")?, self.next("mutations")?);
        KeyBudget::default().spend(row, mutations.left)?;
        let changes = Change::gather(row, mutations, self.next_if(is_timed, "timestamp")?, self.attributes()?)?;
        Ok(Write { table: table.into(), changes, is_one_row: true })
    }

    pub fn mutate_rows(&mut self, is_timed: bool) -> Result<Write, Failure> {
        let (table, batches): (_, Structs<'_>) = (self.table_name()?, self.next("rowBatches")?);
        let (timestamp, ttl) = (self.next_if(is_timed, "timestamp")?, self.attributes()?);
        let (mut changes, mut allowance) = (Vec::new(), KeyBudget::default());
        for batch in batches {
            let batch = batch?;
            let mutations: Structs<'_> = batch.need(2, "a batch's mutations")?;
            let row: &[u8] = batch.need(1, "a batch's row")?;
            allowance.spend(row, mutations.left)?;
            changes.extend(Change::gather(row, mutations, timestamp, ttl)?);
        }
        Ok(Write { table: table.into(), changes, is_one_row: false })
    }

    pub async fn delete_all(&mut self, has_column: bool, is_timed: bool) -> Outcome {
        let (table, row): (_, &[u8]) = (self.table().await?, self.next("row")?);
        let mut delete = Delete::new(row);
        if let Some(column) = self.next_if(has_column, "column")? {
            delete = Column(column).add_to(delete);
        }
        if let Some(timestamp) = self.next_if(is_timed, "timestamp")? {
            delete = delete.up_to(timestamp);
        }
        self.attributes()?;
        done(table.delete(delete).await)
    }

    pub async fn atomic_increment(&mut self) -> Outcome {
        let (table, row): (_, &[u8]) = (self.table().await?, self.next("row")?);
        let (family, qualifier) = Column(self.next("column")?).parts();
        let qualifier = qualifier.unwrap_or_default();
        let row = table.increment(Increment::new(row).column(family, qualifier, self.next("value")?)).await?;
        let count = row.counter(family, qualifier).ok_or_else(|| "the server returned no counter".to_owned())?;
        Ok(Some(Value::i64(count)))
    }

    pub async fn increment(&mut self) -> Outcome {
        let given = self.next("increment")?;
        let (table, increment) = self.read_increment(&given).await?;
        done(table.increment(increment).await.map(drop))
    }

    /// A malformed one among them stops all, so that a corrected call counts nothing twice.
    pub async fn increment_rows(&mut self) -> Outcome {
        let mut increments = Vec::new();
        for given in self.next::<Structs<'_>>("increments")? {
            increments.push(self.read_increment(&given?).await?);
        }
        for (table, increment) in increments {
            table.increment(increment).await?;
        }
        Ok(None)
    }

    async fn read_increment(&self, given: &Struct<'_>) -> Result<(Table, Increment), Failure> {
        let (family, qualifier) = Column(given.need(3, "column")?).single()?;
        let increment =
            Increment::new(given.need::<&[u8]>(2, "row")?).column(family, qualifier, given.need(4, "ammount")?);
        Ok((self.tables.table(given.need(1, "table")?).await?, increment))
    }

    pub async fn append(&mut self) -> Outcome {
        let given: Struct<'_> = self.next("append")?;
        let (columns, values): (Vec<&[u8]>, Vec<&[u8]>) = (given.need(3, "columns")?, given.need(4, "values")?);
        if columns.len() != values.len() {
            return Err(format!("an append has {} columns and {} values", columns.len(), values.len()).into());
        }
        let row: &[u8] = given.need(2, "row")?;
        KeyBudget::default().spend(row, columns.len())?;
        let mut append = Append::new(row);
        for (column, value) in columns.into_iter().zip(values) {
            let (family, qualifier) = Column(column).single()?;
            append = append.column(family, qualifier, value);
        }
        let table = self.tables.table(given.need(1, "table")?).await?;
        Ok(Some(reads::cells(table.append(append).await?.cells())))
    }

    pub async fn check_and_put(&mut self) -> Outcome {
        let (table, row) = (self.table().await?, self.next("row")?);
        let (family, qualifier) = Column(self.next("column")?).single()?;
        // This method has no fourth argument.
        let condition = match self.arguments.get::<&[u8]>(5)? {
            Some(value) => Condition::equals(family, qualifier, value),
            None => Condition::absent(family, qualifier),
        };
        self.next_id = 6;
        let mutation: Struct<'_> = self.next("mput")?;
        if mutation.get(1)? == Some(true) {
            return Err("checkAndPut cannot delete".to_owned().into());
        }
        let put = Change::gather(row, [Ok(mutation)], None, self.attributes()?)?.remove(0);
        Ok(Some(Value::Bool(table.check_and_mutate(condition, put).await?.passed)))
    }
}
