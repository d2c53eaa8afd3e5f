//! Filters that compare a part of a cell, or replace its value.

use std::collections::BTreeSet;

use bytes::Bytes;
use howdah_protocol::hbase::CompareOperator;

use super::comparator::Comparison;
use super::decode::Decoded;
use super::messages::{self, Arguments};
use super::{Capabilities, FilterError, Rule, Value, Verdict};
use crate::Key;

pub enum Part {
    Family,
    Qualifier,
    Value,
}

pub fn compare(arguments: &Arguments, part: Part) -> Decoded {
    let comparison = Comparison::decode(arguments, &arguments.read::<messages::Compare>()?.comparison)?;
    Ok(Box::new(Compare { part, comparison }))
}

struct Compare {
    part: Part,
    comparison: Comparison,
}

impl Rule for Compare {
    fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        let (bytes, otherwise) = match self.part {
            Part::Family => (key.family, Verdict::NextRow),
            Part::Qualifier => (key.qualifier, Verdict::Skip),
            Part::Value => (value, Verdict::Skip),
        };
        Ok(Verdict::include_or(self.comparison.holds_for(bytes)?, otherwise))
    }
}

struct Column {
    family: Bytes,
    qualifier: Bytes,
}

impl Column {
    fn new(family: Option<Bytes>, qualifier: Option<Bytes>) -> Self {
        Self { family: family.unwrap_or_default(), qualifier: qualifier.unwrap_or_default() }
    }

    fn holds(&self, key: Key<'_>) -> bool {
        self.qualifier == key.qualifier && self.family == key.family
    }
}

fn tested_column(arguments: &Arguments, message: messages::ColumnValue) -> Result<(Column, Comparison), FilterError> {
    let comparison = messages::Comparison { operator: message.operator, comparator: Some(message.comparator) };
    Ok((Column::new(message.family, message.qualifier), Comparison::decode(arguments, &comparison)?))
}

pub fn column_value(arguments: &Arguments) -> Decoded {
    let (column, comparison) = tested_column(arguments, arguments.read()?)?;
    Ok(Box::new(ColumnValue { column, comparison, found: false }))
}

/// Passes only the matching cells of one column.
struct ColumnValue {
    column: Column,
    comparison: Comparison,
    found: bool,
}

impl Rule for ColumnValue {
    fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        if !self.column.holds(key) {
            return Ok(if self.found { Verdict::NextRow } else { Verdict::NextColumn });
        }
        self.found = true;
        Ok(Verdict::include_or(self.comparison.holds_for(value)?, Verdict::Skip))
    }

    fn reset(&mut self) {
        self.found = false;
    }

    fn needs_family(&self, family: &[u8]) -> bool {
        self.column.family == family
    }
}

pub fn single_column_value(arguments: &Arguments) -> Decoded {
    SingleColumnValue::decode(arguments, arguments.read()?, false)
}

pub fn single_column_value_exclude(arguments: &Arguments) -> Decoded {
    SingleColumnValue::decode(arguments, arguments.read::<messages::ColumnValueExclude>()?.column_value, true)
}

/// Passes whole rows, by the value of one column.
struct SingleColumnValue {
    column: Column,
    comparison: Comparison,
    requires_column: bool,
    latest_version_only: bool,
    drops_column: bool,
    /// `None` until the row shows the column.
    matched: Option<bool>,
}

impl SingleColumnValue {
    fn decode(arguments: &Arguments, message: messages::ColumnValue, drops_column: bool) -> Decoded {
        if message.operator() == CompareOperator::NoOp {
            return Err(arguments.invalid("NO_OP compares nothing"));
        }
        let (requires_column, latest_version_only) = (message.filter_if_missing(), message.latest_version_only());
        let (column, comparison) = tested_column(arguments, message)?;
        Ok(Box::new(Self { column, comparison, requires_column, latest_version_only, drops_column, matched: None }))
    }
}

impl Rule for SingleColumnValue {
    fn capabilities(&self) -> Capabilities {
        Capabilities { drops_cells: self.drops_column, ..Capabilities::JUDGES_ROWS }
    }

    fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        let settled = self.matched.is_some_and(|matched| matched || self.latest_version_only);
        if !settled && self.column.holds(key) {
            self.matched = Some(self.comparison.holds_for(value)?);
        }
        Ok(Verdict::include_or(self.matched != Some(false) || !self.latest_version_only, Verdict::NextRow))
    }

    fn keeps_cell(&self, key: Key<'_>) -> bool {
        !(self.drops_column && self.column.holds(key))
    }

    fn rejects_row(&mut self) -> bool {
        self.matched.map_or(self.requires_column, |matched| !matched)
    }

    fn reset(&mut self) {
        self.matched = None;
    }

    fn needs_family(&self, family: &[u8]) -> bool {
        !self.requires_column || self.column.family == family
    }
}

pub fn dependent_column(arguments: &Arguments) -> Decoded {
    let message: messages::DependentColumn = arguments.read()?;
    let compares = message.comparison.comparator.is_some();
    Ok(Box::new(DependentColumn {
        comparison: compares.then(|| Comparison::decode(arguments, &message.comparison)).transpose()?,
        drops_column: message.drops_column(),
        column: Column::new(message.family, message.qualifier),
        timestamps: BTreeSet::new(),
    }))
}

/// Passes the cells that share a timestamp with a matching cell of one column.
struct DependentColumn {
    column: Column,
    comparison: Option<Comparison>,
    drops_column: bool,
    timestamps: BTreeSet<i64>,
}

impl Rule for DependentColumn {
    fn capabilities(&self) -> Capabilities {
        Capabilities { drops_cells: true, ..Capabilities::JUDGES_ROWS }
    }

    fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        if !self.column.holds(key) {
            return Ok(Verdict::Include);
        }
        let matches = self.comparison.as_ref().map_or(Ok(true), |comparison| comparison.holds_for(value))?;
        if matches {
            self.timestamps.insert(key.timestamp);
        }
        Ok(Verdict::include_or(matches && !self.drops_column, Verdict::Skip))
    }

    fn keeps_cell(&self, key: Key<'_>) -> bool {
        self.timestamps.contains(&key.timestamp)
    }

    fn reset(&mut self) {
        self.timestamps.clear();
    }
}

pub fn key_only(arguments: &Arguments) -> Decoded {
    Ok(Box::new(KeyOnly(arguments.read()?)))
}

struct KeyOnly(messages::KeyOnly);

impl Rule for KeyOnly {
    fn capabilities(&self) -> Capabilities {
        Capabilities { transforms: true, ..Capabilities::NONE }
    }

    fn judge(&mut self, _: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        Ok(Verdict::Include)
    }

    fn transform<'a>(&self, value: Value<'a>) -> Value<'a> {
        if self.0.length_as_value { Value::Length((value.len() as u32).to_be_bytes()) } else { Value::Bytes(&[]) }
    }
}
