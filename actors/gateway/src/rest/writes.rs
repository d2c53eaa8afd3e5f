//! Puts and deletes, with or without a check, appends and increments.

use howdah_protocol::rest::{self, cell_set};
use howdah_runtime::http::{Response, StatusCode};
use howdah_table_client::{Append, Condition, Delete, Increment, Put, RowMutations, Table};
use serde::Deserialize;

use super::cell_set::CellSet;
use super::exchange::{Exchange, Refusal, Reply, ok};
use super::forms::{BINARY, Given, MODELS};
use super::json::{Base64, Loose, or};
use super::row_spec::RowSpec;
use crate::tables::{Column, KeyBudget};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenSet {
    #[serde(rename = "Row")]
    rows: Vec<GivenRow>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenRow {
    key: Option<Base64>,
    #[serde(rename = "Cell")]
    cells: Vec<GivenCell>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenCell {
    column: Option<Base64>,
    timestamp: Option<Loose<i64>>,
    #[serde(rename = "$")]
    value: Option<Base64>,
}

impl Given for GivenSet {
    const ROOT: &str = "CellSet";
    const NESTING: u32 = 2;
    type Wire = rest::CellSet;

    fn from_wire(wire: Self::Wire) -> Self {
        let cell = |it: cell_set::Cell| GivenCell {
            column: it.column.map(Into::into),
            timestamp: it.timestamp.map(Loose),
            value: it.value.map(Into::into),
        };
        let row = |it: cell_set::Row| GivenRow {
            key: it.key.map(Into::into),
            cells: it.cells.into_iter().map(cell).collect(),
        };
        Self { rows: wire.rows.into_iter().map(row).collect() }
    }
}

/// A row of the body, with what it leaves out taken from the path.
struct Change {
    row: Vec<u8>,
    cells: Vec<NewCell>,
}

struct NewCell {
    column: Vec<u8>,
    timestamp: i64,
    value: Vec<u8>,
}

impl GivenRow {
    fn complete(self, path: &RowSpec, allowance: &mut KeyBudget) -> Result<Change, Refusal> {
        let row: Vec<u8> = match self.key {
            Some(key) => key.0,
            None => path.row()?.into(),
        };
        allowance.spend(&row, self.cells.len().max(1))?;
        for column in path.columns.iter().take(self.cells.len()) {
            allowance.spend(column, 1)?;
        }
        let mut columns = path.columns.iter().cloned();
        let cells = self.cells.into_iter().map(|GivenCell { column, timestamp, value }| {
            let column = column.map(|column| column.0).or_else(|| columns.next());
            Ok(NewCell {
                column: column.ok_or_else(|| Refusal::bad("a cell has no column, in the body or in the path"))?,
                timestamp: or(timestamp, path.timestamp()?),
                value: value.unwrap_or_default().0,
            })
        });
        Ok(Change { row, cells: cells.collect::<Result<_, Refusal>>()? })
    }
}

impl Change {
    fn fold<M>(&self, start: M, add: impl Fn(M, &[u8], &[u8], &NewCell) -> Result<M, Refusal>) -> Result<M, Refusal> {
        self.cells.iter().try_fold(start, |mutation, cell| {
            let (family, qualifier) = Column(&cell.column).single()?;
            add(mutation, family, qualifier, cell)
        })
    }

    fn put(&self) -> Result<Put, Refusal> {
        self.fold(Put::new(&self.row), |put, family, qualifier, cell| {
            Ok(put.version(family, qualifier, cell.timestamp, &cell.value))
        })
    }

    fn append(&self) -> Result<Append, Refusal> {
        self.fold(Append::new(&self.row), |append, family, qualifier, cell| {
            Ok(append.column(family, qualifier, &cell.value))
        })
    }

    fn increment(&self) -> Result<Increment, Refusal> {
        self.fold(Increment::new(&self.row), |increment, family, qualifier, cell| {
            let amount = str::from_utf8(&cell.value).ok().and_then(|digits| digits.parse().ok());
            let amount = amount.ok_or_else(|| Refusal::bad("an increment's value is its amount in decimal digits"))?;
            Ok(increment.column(family, qualifier, amount))
        })
    }

    /// A family goes up to the cell's timestamp; of a column, only that version, or the newest.
    fn deletes(&self) -> RowMutations {
        self.cells.iter().fold(RowMutations::new(), |deletes, cell| {
            deletes.with(match Column(&cell.column).parts() {
                (family, None) => Delete::new(&self.row).family(family).up_to(cell.timestamp),
                (family, Some(qualifier)) => Delete::new(&self.row).version(family, qualifier, cell.timestamp),
            })
        })
    }

    /// The last cell is the value to check for.
    async fn apply_if_equal(mut self, table: &Table, deletes: bool) -> Reply {
        let checked = self.cells.pop().ok_or_else(|| Refusal::bad("there is no cell to check"))?;
        let (family, qualifier) = Column(&checked.column).single()?;
        let mutations = match (deletes, self.cells.is_empty()) {
            (false, true) => return Err(Refusal::bad("check=put takes the cells to put, and then the cell to check")),
            (false, false) => self.put()?.into(),
            (true, true) => Delete::new(&self.row).column(family, qualifier).into(),
            (true, false) => self.deletes(),
        };
        let outcome = table.check_and_mutate(Condition::equals(family, qualifier, &checked.value), mutations).await?;
        Ok(if outcome.passed { ok() } else { Response::new(StatusCode::NOT_MODIFIED) })
    }
}

impl Exchange<'_> {
    pub async fn write(&mut self, table: &str, path: &[&str]) -> Reply {
        let path = RowSpec::parse(path, self.key_encoding()?)?;
        if self.has_body_of(BINARY) {
            return self.write_raw(table, &path).await;
        }
        let check = self.parameters.parsed::<String>("check")?.unwrap_or_default();
        let returns_row = self.parameters.parsed("rr")? == Some(true);
        let mut allowance = KeyBudget::default();
        let rows = self.given::<GivenSet>().await?.rows.into_iter().map(|row| row.complete(&path, &mut allowance));
        let mut changes = rows.collect::<Result<Vec<_>, _>>()?;
        let table = self.table(table).await?;
        if check.is_empty() {
            let puts = changes.into_iter().map(|change| change.put()).collect::<Result<Vec<_>, _>>()?;
            table.put_all(puts).await?;
            return Ok(ok());
        }
        let change =
            changes.pop().filter(|_| changes.is_empty()).ok_or_else(|| Refusal::bad("check= takes one row"))?;
        let form = returns_row.then(|| self.choose(&MODELS)).transpose()?;
        let row = match check.as_str() {
            "put" | "delete" => return change.apply_if_equal(&table, check == "delete").await,
            "append" => table.append(change.append()?).await?,
            "increment" => table.increment(change.increment()?).await?,
            _ => {
                return Err(Refusal::bad(format_args!("check={check:?} is none of put, delete, append and increment")));
            }
        };
        form.map_or_else(|| Ok(ok()), |form| CellSet::reply(form, &[row]))
    }

    /// The body is one cell's value. Headers outrank the path.
    async fn write_raw(&mut self, table: &str, path: &RowSpec) -> Reply {
        let header = |name| self.request.headers.get(name).map(|value| value.as_bytes().to_vec());
        let row = header("x-row").map_or_else(|| path.row().map(Vec::from), Ok)?;
        let column = match (header("x-column"), &path.columns[..]) {
            (Some(column), _) => column,
            (None, [column]) => column.clone(),
            _ => return Err(Refusal::bad("a raw value takes one column, in the path or in X-Column")),
        };
        let timestamp = match header("x-timestamp") {
            Some(text) => {
                String::from_utf8_lossy(&text).parse().map_err(|_| Refusal::bad("X-Timestamp is no number"))?
            }
            None => path.timestamp()?,
        };
        let (family, qualifier) = Column(&column).single()?;
        let put = Put::new(row).version(family, qualifier, timestamp, self.body().await?);
        self.table(table).await?.put(put).await?;
        Ok(ok())
    }

    pub async fn delete(&mut self, table: &str, path: &[&str]) -> Reply {
        let path = RowSpec::parse(path, self.key_encoding()?)?;
        KeyBudget::default().spend(path.row()?, path.columns.len())?;
        let delete = path.columns.iter().fold(Delete::new(path.row()?), |delete, column| Column(column).add_to(delete));
        self.table(table).await?.delete(delete.up_to(path.timestamp()?)).await?;
        Ok(ok())
    }
}
