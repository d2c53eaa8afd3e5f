//! The calls that read rows by their keys, and the forms in which cells are returned.

use futures::TryStreamExt;
use howdah_table_client::{Cell, Row};

use super::encoding::{Type, Value};
use super::failure::Failure;
use super::{Call, Outcome};
use crate::tables::{Selection, column_of};

/// A read's timestamp is an upper bound, and is itself left out.
pub fn selection(columns: Vec<&[u8]>, before: Option<i64>) -> Result<Selection, Failure> {
    let selection = Selection { columns: columns.into_iter().map(Vec::from).collect(), ..Selection::default() };
    Ok(selection.with_times(0, before.unwrap_or(i64::MAX))?)
}

impl Call<'_> {
    pub async fn get_cells(&mut self, is_timed: bool, has_versions: bool) -> Outcome {
        let (table, row, column) = (self.table().await?, self.next("row")?, self.next("column")?);
        let selection = selection(vec![column], self.next_if(is_timed, "timestamp")?)?;
        let selection = selection.with_versions(self.next_if(has_versions, "numVersions")?.unwrap_or(1).into())?;
        self.attributes()?;
        let row = self.memory.row(table.get(selection.get(row))).await?;
        Ok(Some(cells(row.as_ref().map_or(&[], Row::cells))))
    }

    pub async fn get_rows(&mut self, is_many: bool, has_columns: bool, is_timed: bool) -> Outcome {
        let table = self.table().await?;
        let keys: Vec<&[u8]> = if is_many { self.next("rows")? } else { vec![self.next("row")?] };
        let columns = if has_columns { self.next_or_default()? } else { Vec::new() };
        let selection = selection(columns, self.next_if(is_timed, "timestamp")?)?;
        self.attributes()?;
        let rows = selection.read_rows(&table, &keys, &mut self.memory).await?;
        Ok(Some(Value::structs(rows.iter().map(|row| row_result(row, false)))))
    }

    /// HBase 2 dropped this call, but happybase still carries it.
    pub async fn get_row_or_before(&mut self) -> Outcome {
        let (table, row): (_, &[u8]) = (self.table().await?, self.next("row")?);
        let scan = selection(vec![self.next("family")?], None)?.scan().reversed().start_at(row).limit(1);
        let row = self.memory.row(async { table.scan(scan).await?.try_next().await }).await?;
        Ok(Some(cells(row.as_ref().map_or(&[], Row::cells))))
    }
}

pub fn cells(cells: &[Cell]) -> Value {
    Value::structs(cells.iter().map(cell))
}

fn cell(cell: &Cell) -> Value {
    Value::record([Value::binary(cell.value()), Value::i64(cell.timestamp())])
}

/// A sorted row has its columns in a list, since most languages' maps forget their order.
pub fn row_result(row: &Row, is_sorted: bool) -> Value {
    let columns = row.cells().iter().map(|it| (column_of(it), cell(it)));
    let columns = match is_sorted {
        true => (3, Value::structs(columns.map(|(name, cell)| Value::record([Value::Binary(name), cell])))),
        false => (2, Value::Map(Type::Struct, columns.collect())),
    };
    Value::Struct(vec![(1, Value::binary(row.key())), columns])
}
