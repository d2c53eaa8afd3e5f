//! Several changes to one row as one, and the condition that they may depend on.

use bytes::Bytes;
use howdah_protocol::hbase::{self, CompareOperator, MultiRequest, MultiResponse, RegionAction, WithCells};
use howdah_table_model::RegionInfo;
use prost::Message;

use crate::row::CellReader;
use crate::{Error, Filter, Mutation, Result, Row, Table};

const BINARY_COMPARATOR: &str = "org.apache.hadoop.hbase.filter.BinaryComparator";

/// Mutations of one row, which readers see all at once or not at all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RowMutations(Vec<Mutation>);

impl RowMutations {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, mutation: impl Into<Mutation>) -> Self {
        self.0.push(mutation.into());
        self
    }

    fn row(&self) -> Result<Bytes> {
        let row = &self.0.first().ok_or_else(|| Error::invalid("there is no mutation to make"))?.row;
        self.0.iter().try_for_each(Mutation::check)?;
        match self.0.iter().find(|other| other.row != row) {
            Some(other) => Err(Error::invalid(format!(
                "only the mutations of one row can be atomic, but these have \"{}\" and \"{}\"",
                row.escape_ascii(),
                other.row.escape_ascii()
            ))),
            None => Ok(row.clone()),
        }
    }
}

impl<M: Into<Mutation>> From<M> for RowMutations {
    fn from(mutation: M) -> Self {
        Self::new().with(mutation)
    }
}

/// How a stored value has to stand to a given one, in the order of their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compare {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

/// What has to be true of a row for [`Table::check_and_mutate`] to change it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Condition {
    wire: hbase::Condition,
}

impl Condition {
    /// The column has no value, or an empty one.
    pub fn absent(family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Self {
        Self::equals(family, qualifier, b"")
    }

    pub fn equals(family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self::compare(family, qualifier, Compare::Equal, value)
    }

    /// The column's newest value stands so to `value`: with [`Compare::Less`], the stored one is less. A column that
    /// has no value equals the empty value, and fails every comparison with another.
    pub fn compare(
        family: impl AsRef<[u8]>,
        qualifier: impl AsRef<[u8]>,
        compare: Compare,
        value: impl AsRef<[u8]>,
    ) -> Self {
        // The protocol has the given value on the left.
        let operator = match compare {
            Compare::Less => CompareOperator::Greater,
            Compare::LessOrEqual => CompareOperator::GreaterOrEqual,
            Compare::Equal => CompareOperator::Equal,
            Compare::NotEqual => CompareOperator::NotEqual,
            Compare::GreaterOrEqual => CompareOperator::LessOrEqual,
            Compare::Greater => CompareOperator::Less,
        };
        let operand = FirstField { bytes: value.as_ref().to_vec() }.encode_to_vec();
        let arguments = Some(FirstField { bytes: operand }.encode_to_vec().into());
        let wire = hbase::Condition {
            family: Some(Bytes::copy_from_slice(family.as_ref())),
            qualifier: Some(Bytes::copy_from_slice(qualifier.as_ref())),
            operator: Some(operator.into()),
            comparator: Some(hbase::Comparator { class: BINARY_COMPARATOR.into(), arguments }),
            ..Default::default()
        };
        Self { wire }
    }

    /// Some cell of the row passes the filter.
    pub fn matches(filter: Filter) -> Self {
        Self { wire: hbase::Condition { filter: Some(filter.0), ..Default::default() } }
    }
}

/// A comparator's operand is the first field of its first field.
#[derive(Message)]
struct FirstField {
    #[prost(bytes, required, tag = "1")]
    bytes: Vec<u8>,
}

/// The outcome of [`Table::check_and_mutate`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Checked {
    /// Whether the condition held, and so the row was changed.
    pub passed: bool,
    /// The new values of what was incremented or appended to.
    pub row: Option<Row>,
}

pub(crate) async fn run(table: &Table, condition: Option<Condition>, mut mutations: RowMutations) -> Result<Checked> {
    let row = mutations.row()?;
    mutations.0.iter_mut().for_each(|mutation| mutation.draw_nonce(&table.shared.env));
    let cells: Bytes = mutations.0.iter().map(|mutation| &mutation.block[..]).collect::<Vec<_>>().concat().into();
    let condition = condition.map(|condition| hbase::Condition { row: row.clone(), ..condition.wire });
    let request = |region: &RegionInfo| {
        let action = |(mutation, index): (&Mutation, u32)| hbase::Action {
            index: Some(index),
            mutation: Some(mutation.wire()),
            ..Default::default()
        };
        let region = RegionAction {
            region: region.specifier(),
            atomic: Some(true),
            actions: mutations.0.iter().zip(0..).map(action).collect(),
            condition: condition.clone(),
        };
        let nonce_group = Some(table.shared.nonce_group);
        WithCells::new(MultiRequest { regions: vec![region], nonce_group, condition: None }, cells.clone())
    };
    let (checked, unknown_outcome) = table.change_row(&row, request, read_reply).await?;
    match unknown_outcome {
        Some(cause) if condition.is_some() && !checked.passed => Err(Error::unavailable(format!(
            "the condition does not hold now, perhaps because an earlier try made the change: {cause}"
        ))),
        _ => Ok(checked),
    }
}

fn read_reply(reply: WithCells<MultiResponse>) -> Result<Checked> {
    let region = reply.message.regions.into_iter().next().ok_or_else(|| Error::bad_reply("it names no region"))?;
    if let Some(exception) = region.exception.or_else(|| region.results.iter().find_map(|it| it.exception.clone())) {
        return Err(Error::remote(exception.into()));
    }
    let first = region.results.into_iter().next().and_then(|first| first.result).unwrap_or_default();
    let passed = region.processed.or(reply.message.processed).unwrap_or_default();
    Ok(Checked { passed, row: CellReader::new(reply.cells).result(&first)? })
}
