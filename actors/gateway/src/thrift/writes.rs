//! The calls that change rows.

use std::time::Duration;

use howdah_table_client::{Append, Condition, Delete, Durability, Increment, Put, Table};
use howdah_table_model::LATEST_TIMESTAMP;

use super::encoding::Value;
use super::failure::Failure;
use super::fields::{Struct, Structs};
use super::{Call, Outcome, done, reads};
use crate::tables::{Allowance, Column};

/// What the mutations of one row come to.
struct Changes {
    put: Option<Put>,
    delete: Option<Delete>,
}

impl Changes {
    /// A delete takes every version through `timestamp`.
    fn gather<'a>(
        row: &[u8],
        mutations: impl IntoIterator<Item = super::decoding::Result<Struct<'a>>>,
        timestamp: Option<i64>,
        ttl: Option<Duration>,
    ) -> Result<Self, Failure> {
        let timestamp = timestamp.unwrap_or(LATEST_TIMESTAMP);
        let (mut put, mut delete, mut is_logged) = (None, None, false);
        for mutation in mutations {
            let mutation = mutation?;
            let column = Column(mutation.need(2, "a mutation's column")?);
            is_logged |= mutation.get(4)?.unwrap_or(true);
            if mutation.get(1)? == Some(true) {
                delete = Some(column.add_to(delete.unwrap_or_else(|| Delete::new(row).up_to(timestamp))));
            } else {
                let ((family, qualifier), value) = (column.single()?, mutation.get::<&[u8]>(3)?.unwrap_or_default());
                put = Some(put.unwrap_or_else(|| Put::new(row)).version(family, qualifier, timestamp, value));
            }
        }
        if let Some(ttl) = ttl {
            put = put.map(|put| put.ttl(ttl));
        }
        if !is_logged {
            put = put.map(|put| put.durability(Durability::SkipWal));
            delete = delete.map(|delete| delete.durability(Durability::SkipWal));
        }
        Ok(Self { put, delete })
    }
}

impl Call<'_> {
    /// As in Apache, the deletes go first here and last in `mutateRows`.
    pub async fn mutate_row(&mut self, is_timed: bool) -> Outcome {
        let (table, row, mutations): (_, &[u8], Structs<'_>) =
            (self.table_name()?, self.next("row")?, self.next("mutations")?);
        Allowance::default().spend(row, mutations.left)?;
        let changes = Changes::gather(row, mutations, self.next_if(is_timed, "timestamp")?, self.attributes()?)?;
        let table = self.service.tables.table(table).await?;
        if let Some(delete) = changes.delete {
            table.delete(delete).await?;
        }
        if let Some(put) = changes.put {
            table.put(put).await?;
        }
        Ok(None)
    }

    pub async fn mutate_rows(&mut self, is_timed: bool) -> Outcome {
        let (table, batches): (_, Structs<'_>) = (self.table_name()?, self.next("rowBatches")?);
        let (timestamp, ttl) = (self.next_if(is_timed, "timestamp")?, self.attributes()?);
        let (mut puts, mut deletes, mut allowance) = (Vec::new(), Vec::new(), Allowance::default());
        for batch in batches {
            let batch = batch?;
            let mutations: Structs<'_> = batch.need(2, "a batch's mutations")?;
            let row: &[u8] = batch.need(1, "a batch's row")?;
            allowance.spend(row, mutations.left)?;
            let changes = Changes::gather(row, mutations, timestamp, ttl)?;
            puts.extend(changes.put);
            deletes.extend(changes.delete);
        }
        let table = self.service.tables.table(table).await?;
        table.put_all(puts).await?;
        done(table.batch(deletes).await.into_iter().try_for_each(|outcome| outcome.map(drop)))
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
        Ok((self.service.tables.table(given.need(1, "table")?).await?, increment))
    }

    pub async fn append(&mut self) -> Outcome {
        let given: Struct<'_> = self.next("append")?;
        let (columns, values): (Vec<&[u8]>, Vec<&[u8]>) = (given.need(3, "columns")?, given.need(4, "values")?);
        if columns.len() != values.len() {
            return Err(format!("an append has {} columns and {} values", columns.len(), values.len()).into());
        }
        let row: &[u8] = given.need(2, "row")?;
        Allowance::default().spend(row, columns.len())?;
        let mut append = Append::new(row);
        for (column, value) in columns.into_iter().zip(values) {
            let (family, qualifier) = Column(column).single()?;
            append = append.column(family, qualifier, value);
        }
        let table = self.service.tables.table(given.need(1, "table")?).await?;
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
        let changes = Changes::gather(row, [Ok(self.next("mput")?)], None, self.attributes()?)?;
        let put = changes.put.ok_or_else(|| "checkAndPut cannot delete".to_owned())?;
        Ok(Some(Value::Bool(table.check_and_mutate(condition, put).await?.passed)))
    }
}
