//! Puts, deletes, increments and appends.

use std::collections::BTreeMap;

use howdah_table_client::{Append, Compare, Condition, Delete, Durability, Increment, Mutation, Put, RowMutations};
use howdah_table_model::LATEST_TIMESTAMP;

use super::{choice, reads, refuse};
use crate::tables::KeyBudget;
use crate::thrift::encoding::Value;
use crate::thrift::failure::Failure;
use crate::thrift::fields::{Struct, Structs};
use crate::thrift::{Call, Outcome, ttl_among};

const DURABILITIES: [(i32, Option<Durability>); 5] = [
    (0, None),
    (1, Some(Durability::SkipWal)),
    (2, Some(Durability::AsyncWal)),
    (3, Some(Durability::SyncWal)),
    (4, Some(Durability::FsyncWal)),
];

/// `TCompareOp` has the given value on the left, and [`Compare`] the stored one.
const COMPARISONS: [(i32, Compare); 6] = [
    (0, Compare::Greater),
    (1, Compare::GreaterOrEqual),
    (2, Compare::Equal),
    (3, Compare::NotEqual),
    (4, Compare::LessOrEqual),
    (5, Compare::Less),
];

/// Each kind of mutation has its attributes at `$id`, then its durability, then its visibility.
macro_rules! with_options {
    ($mutation:expr, $given:ident, $id:literal) => {{
        let mutation = durability($given, $id + 1)?.into_iter().fold($mutation, |it, level| it.durability(level));
        ttl_among(&$given.get($id)?.unwrap_or_default())?.into_iter().fold(mutation, |it, ttl| it.ttl(ttl))
    }};
}

fn durability(given: &Struct<'_>, id: usize) -> Result<Option<Durability>, Failure> {
    refuse(given, id + 1, "visibility labels")?;
    choice(given.get(id)?.unwrap_or(0), &DURABILITIES, "TDurability")
}

fn row_and_columns<'a>(given: &Struct<'a>, keys: &mut KeyBudget) -> Result<(&'a [u8], Structs<'a>), Failure> {
    let (row, columns): (&[u8], Structs<'_>) = (given.need(1, "row")?, given.need(2, "the list of columns")?);
    keys.spend(row, columns.left.max(1))?;
    Ok((row, columns))
}

/// Of a `TColumnValue`.
fn family_qualifier_and_value<'a>(cell: &Struct<'a>) -> Result<[&'a [u8]; 3], Failure> {
    if cell.get::<&[u8]>(5)?.is_some_and(|tags| !tags.is_empty()) {
        return Err("a cell's tags are not served".to_owned().into());
    }
    Ok([cell.need(1, "family")?, cell.need(2, "qualifier")?, cell.need(3, "value")?])
}

fn put_from(given: &Struct<'_>, keys: &mut KeyBudget) -> Result<Vec<Mutation>, Failure> {
    let ((row, cells), timestamp) = (row_and_columns(given, keys)?, given.get(3)?.unwrap_or(LATEST_TIMESTAMP));
    let mut put = with_options!(Put::new(row), given, 5);
    for cell in cells {
        let cell = cell?;
        let [family, qualifier, value] = family_qualifier_and_value(&cell)?;
        put = put.version(family, qualifier, cell.get(4)?.unwrap_or(timestamp), value);
    }
    Ok(vec![put.into()])
}

/// One for each timestamp up to which its columns are to go.
fn deletes_from(given: &Struct<'_>, keys: &mut KeyBudget) -> Result<Vec<Mutation>, Failure> {
    let (row, columns): (&[u8], Option<Structs<'_>>) = (given.need(1, "row")?, given.get(2)?);
    keys.spend(row, columns.map_or(1, |columns| columns.left.max(1)))?;
    ttl_among(&given.get(6)?.unwrap_or_default())?;
    let whole_row = durability(given, 7)?.into_iter().fold(Delete::new(row), Delete::durability);
    let of_row = given.get(3)?.unwrap_or(LATEST_TIMESTAMP);
    let Some(columns) = columns.filter(|columns| columns.left > 0) else {
        return Ok(vec![whole_row.up_to(of_row).into()]);
    };
    let (kind, mut deletes) = (given.get(4)?.unwrap_or(1), BTreeMap::new());
    for column in columns {
        let column = column?;
        let (family, qualifier): (&[u8], &[u8]) = (column.need(1, "family")?, column.get(2)?.unwrap_or_default());
        let timestamp = column.get(3)?.unwrap_or(of_row);
        let bound = matches!(kind, 1 | 2).then_some(timestamp);
        let delete = deletes.remove(&bound).unwrap_or_else(|| whole_row.clone());
        deletes.insert(
            bound,
            match (kind, timestamp) {
                (0, LATEST_TIMESTAMP) => delete.newest_version(family, qualifier),
                (0, timestamp) => delete.version(family, qualifier, timestamp),
                (1, timestamp) => delete.column(family, qualifier).up_to(timestamp),
                (2, timestamp) => delete.family(family).up_to(timestamp),
                (3, LATEST_TIMESTAMP) => return Err("DELETE_FAMILY_VERSION takes a timestamp".to_owned().into()),
                (3, timestamp) => delete.family_version(family, timestamp),
                _ => return Err(format!("{kind} is no TDeleteType").into()),
            },
        );
    }
    Ok(deletes.into_values().map(Mutation::from).collect())
}

fn check_row(mutation: &Struct<'_>, row: &[u8]) -> Result<(), Failure> {
    match mutation.need::<&[u8]>(1, "row")? == row {
        true => Ok(()),
        false => Err(format!("a mutation is not of the row \"{}\"", row.escape_ascii()).into()),
    }
}

/// The last argument of `method`.
fn row_mutations(method: &str, given: &Struct<'_>) -> Result<RowMutations, Failure> {
    let (keys, mut mutations) = (&mut KeyBudget::default(), Vec::new());
    match method {
        "put" | "checkAndPut" => mutations = put_from(given, keys)?,
        "deleteSingle" | "checkAndDelete" => mutations = deletes_from(given, keys)?,
        _ => {
            for either in given.need::<Structs<'_>>(2, "mutations")? {
                let either = either?;
                let id = if either.kind_of(1).is_some() { 1 } else { 2 };
                let one: Struct<'_> = either.need(id, "a mutation's put or delete")?;
                check_row(&one, given.need(1, "row")?)?;
                mutations.extend(if id == 1 { put_from(&one, keys) } else { deletes_from(&one, keys) }?);
            }
        }
    }
    Ok(mutations.into_iter().fold(RowMutations::new(), RowMutations::with))
}

impl Call<'_> {
    pub(super) async fn write_row(&mut self, method: &str) -> Outcome {
        let (table, mutations) = (self.table().await?, row_mutations(method, &self.next("the mutation")?)?);
        table.mutate_row(mutations).await?;
        Ok(None)
    }

    pub(super) async fn write_rows(&mut self, deletes: bool) -> Outcome {
        let (table, mut keys) = (self.table().await?, KeyBudget::default());
        let (mut mutations, mut atomic) = (Vec::new(), Vec::new());
        for given in self.next::<Structs<'_>>("the list of mutations")? {
            let parts = if deletes { deletes_from(&given?, &mut keys) } else { put_from(&given?, &mut keys) }?;
            // The actions of a batch can fail one by one.
            match parts.len() {
                1 => mutations.extend(parts),
                _ => atomic.push(parts.into_iter().fold(RowMutations::new(), RowMutations::with)),
            }
        }
        table.batch(mutations).await.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        for parts in atomic {
            table.mutate_row(parts).await?;
        }
        // The deletes that failed, of which there are none without an exception.
        Ok(deletes.then(|| Value::structs([])))
    }

    pub(super) async fn write_if(&mut self, method: &str) -> Outcome {
        let (table, row): (_, &[u8]) = (self.table().await?, self.next("row")?);
        let (family, qualifier): (&[u8], &[u8]) = (self.next("family")?, self.next("qualifier")?);
        let compare = self.next_if(method == "checkAndMutate", "compareOp")?.unwrap_or(2);
        let value: &[u8] = self.next_or_default()?;
        let condition = Condition::compare(family, qualifier, choice(compare, &COMPARISONS, "TCompareOp")?, value);
        let given: Struct<'_> = self.next("the mutation")?;
        let mutations = row_mutations(method, &given)?;
        check_row(&given, row)?;
        Ok(Some(Value::Bool(table.check_and_mutate(condition, mutations).await?.passed)))
    }

    pub(super) async fn change_values(&mut self, appends: bool) -> Outcome {
        let (table, given): (_, Struct<'_>) = (self.table().await?, self.next("the mutation")?);
        let (given, (row, columns)) = (&given, row_and_columns(&given, &mut KeyBudget::default())?);
        let returns_row = given.get(if appends { 6 } else { 7 })?.unwrap_or(true);
        let row = if appends {
            let mut append = with_options!(Append::new(row), given, 3);
            for cell in columns {
                let [family, qualifier, value] = family_qualifier_and_value(&cell?)?;
                append = append.column(family, qualifier, value);
            }
            table.append(append).await?
        } else {
            let mut increment = with_options!(Increment::new(row), given, 4);
            for column in columns {
                let column = column?;
                let (family, qualifier): (&[u8], &[u8]) = (column.need(1, "family")?, column.need(2, "qualifier")?);
                increment = increment.column(family, qualifier, column.get(3)?.unwrap_or(1));
            }
            table.increment(increment).await?
        };
        Ok(Some(reads::result(returns_row.then_some(&row))))
    }
}
